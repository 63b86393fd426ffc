//! Whether a path is missing, as a thread would find it.

use std::io;
use std::path::Path;

use nix::fcntl::OFlag;
use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::Thread;

impl Thread<'_> {
    /// It asks only the kernel's cache of names, so no file system can hold it up. A path that the thread
    /// keeps trying is in there. False in any doubt.
    pub fn finds_missing(&self, path: &Path) -> bool {
        let (start, scope) =
            if path.is_absolute() { ("root", ResolveFlags::IN_ROOT) } else { ("cwd", ResolveFlags::BENEATH) };
        let (Ok(start), Ok(status)) =
            (self.process.open_with(self.path(start), OFlag::O_PATH), self.status())
        else {
            return false;
        };
        let look_up = || {
            let resolve = scope | ResolveFlags::CACHED | ResolveFlags::NO_MAGICLINKS;
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            (!nix::unistd::geteuid().is_root()
                || become_for_good(status.fuid, status.fgid, &status.groups).is_ok())
                && rustix::fs::openat2(start, path, flags, Mode::empty(), resolve).err()
                    == Some(rustix::io::Errno::NOENT)
        };
        // On a thread of its own, which gives up root so as not to see more than the target can.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("lookup".into()).spawn_scoped(scope, look_up);
            thread.is_ok_and(|thread| thread.join().unwrap_or(false))
        })
    }
}

/// Raw calls, since libc's would change every thread of loopmon. The real id stays, so the user cannot
/// signal this thread.
fn become_for_good(user: u32, group: u32, groups: &[u32]) -> io::Result<()> {
    const UNCHANGED: u32 = u32::MAX;
    // SAFETY: the kernel reads as many ids as the slice holds, and the other calls take no pointers.
    let is_done = unsafe {
        libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) == 0
            && libc::syscall(libc::SYS_setresgid, UNCHANGED, group, UNCHANGED) == 0
            && libc::syscall(libc::SYS_setresuid, UNCHANGED, user, UNCHANGED) == 0
    };
    if is_done { Ok(()) } else { Err(io::Error::last_os_error()) }
}
