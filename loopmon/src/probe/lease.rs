//! Makes whoever opens a probed file for writing wait until its probes are gone.
//!
//! A uprobe belongs to an inode and an offset, not to a mapping. The kernel copies the instruction once, and
//! plants the trap again whenever the process maps that inode. So a file that is overwritten in place and
//! loaded again would run old instructions, or get a trap in the middle of a new one. News of the write would
//! come too late, but a read lease holds the writer in `open` until its last descriptor is closed.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak, mpsc};

use loopmon_symbols::Module;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::signal::{SigSet, Signal};

use super::detach::{Link, Links};

/// Announces a writer. Unlike the default, `SIGIO`, a stray one does nothing.
const WRITER_SIGNAL: Signal = Signal::SIGURG;

/// A file, with the lease without which it takes no probe.
pub struct LeasedModule {
    module: Module,
    lease: Result<Arc<Lease>, NoLease>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoLease {
    #[error("it is open for writing, and a probe would corrupt any code that is written there")]
    BeingWritten,
    #[error(
        "loopmon needs CAP_LEASE to take its probes out before another user's file is overwritten; \
         give it that capability"
    )]
    NotPermitted,
    #[error(
        "it can be overwritten without notice, and a probe would then corrupt it; run it from a local \
         file system, with fs.leases-enable = 1"
    )]
    Unsupported,
    #[error("it cannot be guarded against being overwritten: {0}")]
    Other(Errno),
    #[error("it has nothing to probe")]
    NotNeeded,
}

pub(super) struct Lease {
    is_broken: AtomicBool,
    /// `None` once it is broken.
    held: Mutex<Option<Held>>,
}

struct Held {
    /// Each link shares this descriptor, so the lease ends just after the last probe.
    file: Arc<File>,
    attachments: Vec<Weak<Links>>,
}

impl LeasedModule {
    /// Read the file only after this, so that what was read is true for as long as the lease lasts.
    pub fn new(module: Module) -> Self {
        Self { lease: Lease::take(&module.file), module }
    }

    pub fn release(&mut self) {
        self.lease = Err(NoLease::NotNeeded);
    }

    pub fn refusal(&self) -> Option<NoLease> {
        self.lease.as_ref().err().copied()
    }

    /// A writer has come, so its probes are gone or going, and it takes no more.
    pub fn is_broken(&self) -> bool {
        self.lease.as_ref().is_ok_and(|lease| lease.is_broken.load(Ordering::SeqCst))
    }

    /// Whether the writer for which it was refused has finished.
    pub fn could_be_leased_now(&self) -> bool {
        self.refusal() == Some(NoLease::BeingWritten) && Lease::take(&self.file).is_ok()
    }

    pub(super) fn lease(&self) -> Result<&Arc<Lease>, NoLease> {
        self.lease.as_ref().map_err(|&refusal| refusal)
    }
}

impl Deref for LeasedModule {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.module
    }
}

impl Lease {
    fn take(file: &File) -> Result<Arc<Self>, NoLease> {
        let other = |error: io::Error| NoLease::Other(Errno::try_from(error).unwrap_or(Errno::EIO));
        // A lease belongs to an open file, and the given one is shared with the symbol reader.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).map_err(other)?;
        if is_unsealed_memfd(&file, &path) {
            return Err(NoLease::Unsupported);
        }
        let inode = file.metadata().map(|status| (status.dev(), status.ino())).map_err(other)?;

        // Locked from before the lease exists, so that the keeper cannot miss it when it is signalled.
        let mut register = register();
        let keeper = register.keeper().map_err(other)?;
        register.entries.retain(|entry| entry.file.strong_count() > 0);
        // Probes at one offset share the kernel's copy of the instruction, so the old must all go first.
        let mut earlier = register.entries.iter().filter(|entry| entry.inode == inode);
        if earlier.any(Entry::has_met_writer) {
            return Err(NoLease::BeingWritten);
        }
        set_read_lease(&file, keeper).map_err(|errno| match errno {
            Errno::EAGAIN => NoLease::BeingWritten,
            Errno::EACCES => NoLease::NotPermitted,
            Errno::EINVAL => NoLease::Unsupported,
            errno => NoLease::Other(errno),
        })?;
        let file = Arc::new(file);
        let held = Held { file: file.clone(), attachments: Vec::new() };
        let lease = Arc::new(Self { is_broken: AtomicBool::new(false), held: Mutex::new(Some(held)) });
        register.entries.push(Entry { inode, file: Arc::downgrade(&file), lease: Arc::downgrade(&lease) });
        Ok(lease)
    }

    /// How many links a writer would have to wait for.
    pub fn link_count(&self) -> usize {
        self.held().as_ref().map_or(0, |held| Arc::strong_count(&held.file) - 1)
    }

    /// Adds the link that `attach` makes to `links`, which are detached when a writer comes.
    pub fn attach<L: Send + 'static>(
        &self,
        links: &Arc<Links>,
        attach: impl FnOnce() -> anyhow::Result<L>,
    ) -> anyhow::Result<()> {
        // A break waits for this lock, and so finds the new link.
        let mut held = self.held();
        let held = held.as_mut().ok_or(NoLease::BeingWritten)?;
        let link: Link = Box::new((attach()?, held.file.clone()));
        if links.push(link) == 1 {
            held.attachments.retain(|links| links.strong_count() > 0);
            held.attachments.push(Arc::downgrade(links));
        }
        Ok(())
    }

    fn give_way(&self) {
        self.is_broken.store(true, Ordering::SeqCst);
        let held = self.held().take();
        for links in held.iter().flat_map(|held| &held.attachments).filter_map(Weak::upgrade) {
            links.detach_in_background();
        }
    }

    fn held(&self) -> MutexGuard<'_, Option<Held>> {
        self.held.lock().expect("attaching does not panic")
    }
}

/// The descriptor that made a memfd can write to it, and the kernel does not count that as a writer.
fn is_unsealed_memfd(file: &File, path: &str) -> bool {
    let is_memfd = std::fs::read_link(path).is_ok_and(|name| name.to_string_lossy().starts_with("/memfd:"));
    is_memfd
        && !fcntl(file, FcntlArg::F_GET_SEALS).is_ok_and(|seals| seals & SealFlag::F_SEAL_WRITE.bits() != 0)
}

fn set_read_lease(file: &File, keeper: libc::pid_t) -> Result<(), Errno> {
    const F_SETSIG: libc::c_int = 10;
    const F_SETOWN_EX: libc::c_int = 15;
    const F_OWNER_TID: libc::c_int = 0;
    let (descriptor, owner) = (file.as_raw_fd(), [F_OWNER_TID, keeper]);
    // SAFETY: the one pointer is to the two integers of an `f_owner_ex`, which the kernel only reads.
    unsafe {
        Errno::result(libc::fcntl(descriptor, F_SETSIG, WRITER_SIGNAL as libc::c_int))?;
        Errno::result(libc::fcntl(descriptor, F_SETOWN_EX, &raw const owner))?;
        Errno::result(libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK)).map(drop)
    }
}

/// Every lease of this process.
struct Register {
    keeper: Option<libc::pid_t>,
    entries: Vec<Entry>,
}

struct Entry {
    inode: (u64, u64),
    file: Weak<File>,
    lease: Weak<Lease>,
}

fn register() -> MutexGuard<'static, Register> {
    static REGISTER: Mutex<Register> = Mutex::new(Register { keeper: None, entries: Vec::new() });
    REGISTER.lock().expect("nothing panics under this lock")
}

impl Register {
    /// The thread that answers writers. It does nothing else, so that none waits for a busy event loop.
    fn keeper(&mut self) -> io::Result<libc::pid_t> {
        if let Some(keeper) = self.keeper {
            return Ok(keeper);
        }
        let (ready, started) = mpsc::channel();
        std::thread::Builder::new().name("leases".into()).spawn(move || {
            let signals = SigSet::from(WRITER_SIGNAL);
            let _ = ready.send(signals.thread_block().map(|()| nix::unistd::gettid().as_raw()));
            loop {
                signals.wait().expect("the signal is valid");
                answer_writers();
            }
        })?;
        Ok(*self.keeper.insert(started.recv().map_err(io::Error::other)??))
    }
}

/// Signals merge, so every lease is asked.
fn answer_writers() {
    let wanted = |entry: &Entry| entry.lease.upgrade().filter(|_| entry.has_met_writer());
    let leases: Vec<_> = register().entries.iter().filter_map(wanted).collect();
    leases.iter().for_each(|lease| lease.give_way());
}

impl Entry {
    /// From the moment that a writer waits, the kernel gives the lease's type as `F_UNLCK`.
    fn has_met_writer(&self) -> bool {
        // SAFETY: the request takes no argument.
        let kind = |file: Arc<File>| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETLEASE) };
        self.file.upgrade().is_some_and(|file| kind(file) != libc::F_RDLCK)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn leased(file: File) -> LeasedModule {
        LeasedModule::new(Module { file, path: "library".into(), root: None })
    }

    /// Stands for a link, and reports how long the file is once it has been slow to detach.
    struct SlowLink(File, mpsc::Sender<u64>);

    impl Drop for SlowLink {
        fn drop(&mut self) {
            std::thread::sleep(Duration::from_millis(50));
            self.1.send(self.0.metadata().unwrap().len()).unwrap();
        }
    }

    #[test]
    fn a_writer_waits_for_the_links_and_no_more_are_made() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("library");
        // In a child: another test's fork would inherit a descriptor of ours, and count as a writer.
        let write = std::process::Command::new("sh").args(["-c", r#"printf old >"$0""#]).arg(&path).status();
        assert!(write.unwrap().success());
        let (module, links) = (leased(File::open(&path).unwrap()), Arc::default());
        let (report, lengths) = mpsc::channel();
        module.lease().unwrap().attach(&links, || Ok(SlowLink(File::open(&path)?, report))).unwrap();

        std::fs::write(&path, "longer").unwrap();

        assert_eq!(lengths.try_recv(), Ok(3));
        assert!(module.is_broken());
        assert!(module.lease().unwrap().attach(&links, || Ok(())).is_err());
    }

    #[test]
    fn a_file_that_can_be_written_already_gets_no_lease() {
        let open = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(leased(File::open(open.path()).unwrap()).refusal(), Some(NoLease::BeingWritten));

        let memfd = nix::sys::memfd::memfd_create("code", nix::sys::memfd::MFdFlags::MFD_CLOEXEC).unwrap();
        assert_eq!(leased(memfd.into()).refusal(), Some(NoLease::Unsupported));
    }
}
