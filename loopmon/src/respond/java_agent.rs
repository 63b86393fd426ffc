//! Has a JVM load `java_agent.c`, through the attach mechanism that `jcmd` uses.
//!
//! The JVM's `/tmp` is hostile, so no link in it is followed, and every file is made anew.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail, ensure};
use loopmon_core::Checked;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, getsockopt, socket, sockopt};
use rustix::fs::{AtFlags, Mode, OFlags, openat, unlinkat};

use super::cancel::{ANSWER_TIME, wait_for};
use crate::process::Process;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/java_agent.so"));
const LONGEST_ANSWER: u64 = 1024;
/// What the agent returns where the thread is no longer in the method.
const NOT_IN_METHOD: &str = "2";

/// Its files are removed when it is dropped.
pub struct JavaAgent<'a> {
    process: &'a Process,
    inner_pid: i32,
    folder: OwnedFd,
    files: Vec<String>,
}

pub struct Request {
    stream: UnixStream,
    text: String,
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

    pub fn connect(&mut self, thread: u64, method: &str) -> Result<Request> {
        ensure!(!method.contains('\0'), "its method has no plain name");
        let stream = wait_for(|| self.open_stream().ok()).context("the JVM refuses to be attached to")?;
        // The name stays the same, so that the JVM maps it only once.
        let name = format!(".loopmon-{}-{}.so", env!("CARGO_PKG_VERSION"), self.inner_pid);
        let text = format!("1\0load\0/tmp/{name}\0true\0{thread} {method}\0");
        self.create(name, LIBRARY)?;
        Ok(Request { stream, text })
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
    pub fn send(&self) -> Result<()> {
        (&self.stream).write_all(self.text.as_bytes()).context("the JVM refuses to be attached to")
    }

    pub fn outcome(self) -> Result<Checked> {
        let mut answer = Vec::new();
        self.stream.set_nonblocking(false).and_then(|()| self.stream.set_read_timeout(Some(ANSWER_TIME)))?;
        // It may yet do as it was asked, so a JVM that is slow to answer counts as having been tried.
        if self
            .stream
            .take(LONGEST_ANSWER)
            .read_to_end(&mut answer)
            .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        {
            return Ok(Checked::Sent);
        }
        let answer = String::from_utf8_lossy(&answer).replace("return code:", "");
        match answer.split_whitespace().collect::<Vec<_>>()[..] {
            ["0", "0"] => Ok(Checked::Sent),
            ["0", NOT_IN_METHOD] => {
                bail!("the JVM does not show that method on the thread, which may be a virtual one")
            }
            [] => bail!("the JVM refuses to be attached to"),
            [_, ref words @ ..] => bail!("the JVM would not run loopmon's agent: {}", words.join(" ")),
        }
    }
}
