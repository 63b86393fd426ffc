//! Has a JVM load `java_agent.c`, through the attach mechanism that `jcmd` uses.
//!
//! The JVM's `/tmp` is hostile, so no link in it is followed, and every file is made anew.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use loopmon_core::Checked;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, getsockopt, socket, sockopt};
use rustix::fs::{AtFlags, Mode, OFlags, openat, unlinkat};

use super::exchange::{ANSWER_TIME, Exchange, wait_for};
use crate::process::{Process, monotonic_now};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/java_agent.so"));
const LONGEST_ANSWER: u64 = 1024;
/// What the agent returns where the thread is no longer in the method.
const NOT_IN_METHOD: &str = "2";
/// The same where it was run after its deadline, by when the last check is no longer worth anything.
const TOO_LATE: &str = "3";
const LONGEST_DELAY: Duration = Duration::from_secs(1);

/// Its files are removed when it is dropped.
pub struct JavaAgent<'a> {
    process: &'a Process,
    inner_pid: i32,
    folder: OwnedFd,
    files: Vec<String>,
}

pub struct Request {
    stream: Exchange<UnixStream>,
    /// The command, but for its deadline.
    parts: [String; 2],
}

impl<'a> JavaAgent<'a> {
    pub fn new(process: &'a Process) -> Result<Self> {
        let folder = process.live_thread()?.temporary_folder().context("its /tmp cannot be opened")?;
        Ok(Self {
            process,
            inner_pid: process.inner_pid()?.unwrap_or(process.pid().0),
            folder,
            files: Vec::new(),
        })
    }

    pub fn is_listening(&self) -> bool {
        self.open_stream().is_ok()
    }

    /// SIGQUIT must follow. A JVM that finds this file then listens, and does not dump its threads.
    pub fn ask_to_listen(&mut self) -> Result<()> {
        self.create(format!(".attach_pid{}", self.inner_pid), &[])
    }

    /// `method` is a full name, such as `java.util.HashMap.get`.
    pub fn connect(&mut self, thread: u64, method: &str) -> Result<Request> {
        let (class, method) = method
            .rsplit_once('.')
            .filter(|_| !method.contains('\0'))
            .context("its method has no plain name")?;
        let stream =
            wait_for(ANSWER_TIME, || self.open_stream().ok()).context("the JVM refuses to be attached to")?;
        let name = self.library_name();
        if !self.has_library(&name) {
            self.create(name.clone(), LIBRARY)?;
        }
        let parts = [
            format!("1\0load\0/tmp/{name}\0true\0{thread} "),
            format!(" L{};{method}\0", class.replace('.', "/")),
        ];
        Ok(Request { stream: Exchange::new(stream), parts })
    }

    /// For a request that has been sent.
    pub fn outcome(&mut self, request: Request) -> Result<Checked> {
        let (name, mut answer) = (self.library_name(), Vec::new());
        self.files.retain(|file| *file != name);
        // The JVM may yet load the file, so no other user must get the chance to put one in its place.
        if request
            .stream
            .take(LONGEST_ANSWER)
            .read_to_end(&mut answer)
            .is_err_and(|error| error.kind() == std::io::ErrorKind::TimedOut)
        {
            return Ok(Checked::Sent);
        }
        self.files.push(name);
        let answer = String::from_utf8_lossy(&answer).replace("return code:", "");
        match answer.split_whitespace().collect::<Vec<_>>()[..] {
            ["0", "0"] => Ok(Checked::Sent),
            ["0", TOO_LATE] => Ok(Checked::Unsure("the JVM took too long".into())),
            ["0", NOT_IN_METHOD] => {
                bail!("the JVM does not show that method on the thread, which may be a virtual one")
            }
            [] => bail!("the JVM refuses to be attached to"),
            [_, ref words @ ..] => bail!("the JVM would not run loopmon's agent: {}", words.join(" ")),
        }
    }

    /// It stays the same, so that the JVM maps the library only once.
    fn library_name(&self) -> String {
        format!(".loopmon-{}-{}.so", env!("CARGO_PKG_VERSION"), self.inner_pid)
    }

    /// Left by a request that got no answer.
    fn has_library(&self, name: &str) -> bool {
        let found =
            openat(&self.folder, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
        found.ok().and_then(|handle| File::from(handle).metadata().ok()).is_some_and(|file| {
            file.is_file()
                && (file.uid(), file.nlink(), file.len())
                    == (nix::unistd::geteuid().as_raw(), 1, LIBRARY.len() as u64)
        })
    }

    fn open_stream(&self) -> Result<UnixStream> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let handle =
            File::from(openat(&self.folder, format!(".java_pid{}", self.inner_pid), flags, Mode::empty())?);
        ensure!(handle.metadata()?.file_type().is_socket(), "it is no socket");
        // A listener that never accepts would hold a blocking `connect` for good.
        let own = socket(
            AddressFamily::Unix,
            SockType::Stream,
            SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK,
            None,
        )?;
        connect(own.as_raw_fd(), &UnixAddr::new(&*format!("/proc/self/fd/{}", handle.as_raw_fd()))?)?;
        ensure!(getsockopt(&own, sockopt::PeerCredentials)?.pid() == self.process.pid().0, "it is another's");
        Ok(own.into())
    }

    fn create(&mut self, name: String, contents: &[u8]) -> Result<()> {
        let _ = unlinkat(&self.folder, &name, AtFlags::empty());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let created = openat(&self.folder, &name, flags, Mode::empty());
        let mut file = File::from(created.context("no file can be made in its /tmp")?);
        self.files.push(name);
        file.write_all(contents).and_then(|()| file.set_permissions(Permissions::from_mode(0o444)))?;
        Ok(())
    }
}

impl Drop for JavaAgent<'_> {
    fn drop(&mut self) {
        self.files.iter().for_each(|name| _ = unlinkat(&self.folder, name, AtFlags::empty()));
    }
}

impl Request {
    pub fn send(&mut self) -> Result<()> {
        let command = self.parts.join(&(monotonic_now() + LONGEST_DELAY).as_nanos().to_string());
        self.stream.start_afresh();
        self.stream.write_all(command.as_bytes()).context("the JVM refuses to be attached to")
    }
}
