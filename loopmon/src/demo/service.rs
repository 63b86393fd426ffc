//! A pre-forking HTTP service. The master accepts each connection and lends it to an idle worker.
//!
//! It keeps its own copy until the worker is done, so it can answer for a worker that was ended.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::signalfd::SignalFd;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, alarm, fork, getpid, getppid};

use super::worker;

/// Ends an endless request that nothing else has.
const LONGEST_REQUEST_SECONDS: u32 = 120;

/// Serves on a loopback port, which it writes to `port_file`, until SIGTERM or until the thread that
/// started this process ends. It forks, so the process must have no other thread.
pub fn run(port: u16, port_file: Option<&Path>, workers: usize) -> anyhow::Result<()> {
    ensure!(workers > 0, "the sample service needs at least one worker");
    let stop_signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    stop_signals.thread_block()?;
    for fatal in [Signal::SIGTERM, Signal::SIGALRM] {
        // SAFETY: the default action runs no code. It replaces an "ignore" that may have been inherited.
        unsafe { signal(fatal, SigHandler::SigDfl) }?;
    }
    end_with_parent(getppid(), Signal::SIGTERM)?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}"))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let mut master = Master { listener, stop: SignalFd::new(&stop_signals)?, workers: Vec::new() };
    master.fork_workers(workers)?;
    if let Some(file) = port_file {
        publish(file, port).with_context(|| format!("cannot write the port to {}", file.display()))?;
    }

    while master.attend()? {
        master.fork_workers(workers)?;
    }
    master.workers.into_iter().for_each(Worker::end);
    Ok(())
}

fn end_with_parent(parent: Pid, signal: Signal) -> anyhow::Result<()> {
    prctl::set_pdeathsig(signal)?;
    ensure!(getppid() == parent, "the process that started the sample service is gone");
    Ok(())
}

/// The file appears whole, so that a reader never sees half a number.
fn publish(port_file: &Path, port: u16) -> io::Result<()> {
    let folder = port_file.parent().unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    write!(draft, "{port}")?;
    draft.persist(port_file)?;
    Ok(())
}

struct Master {
    listener: TcpListener,
    stop: SignalFd,
    workers: Vec<Worker>,
}

struct Worker {
    pid: Pid,
    /// Carries a connection to the worker, and a byte back when it is done. It closes when the worker dies.
    channel: UnixStream,
    connection: Option<TcpStream>,
}

impl Master {
    fn fork_workers(&mut self, count: usize) -> anyhow::Result<()> {
        while self.workers.len() < count {
            let (master, (ours, theirs)) = (getpid(), UnixStream::pair()?);
            // SAFETY: the master has one thread, so the child inherits no lock that is held.
            match unsafe { fork() }.context("cannot start a worker")? {
                ForkResult::Parent { child } => {
                    self.workers.push(Worker { pid: child, channel: ours, connection: None });
                }
                ForkResult::Child => {
                    // The other workers' connections must not stay open for this one's sake.
                    self.workers.clear();
                    drop(ours);
                    let failed = work(master, &theirs).is_err();
                    // SAFETY: it ends the child at once, without the master's destructors.
                    unsafe { libc::_exit(failed.into()) }
                }
            }
        }
        Ok(())
    }

    /// Waits for news and deals with it. False once it is time to stop.
    fn attend(&mut self) -> anyhow::Result<bool> {
        let any_idle = self.workers.iter().any(|worker| worker.connection.is_none());
        let accepting = if any_idle { PollFlags::POLLIN } else { PollFlags::empty() };
        let mut waits = vec![
            PollFd::new(self.stop.as_fd(), PollFlags::POLLIN),
            PollFd::new(self.listener.as_fd(), accepting),
        ];
        waits
            .extend(self.workers.iter().map(|worker| PollFd::new(worker.channel.as_fd(), PollFlags::POLLIN)));
        match poll(&mut waits, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error).context("cannot wait for connections"),
        }
        let ready: Vec<_> = waits.iter().map(|wait| wait.any().unwrap_or(true)).collect();

        for index in (0..self.workers.len()).rev().filter(|index| ready[2 + index]) {
            match self.workers[index].channel.read_exact(&mut [0]) {
                Ok(()) => self.workers[index].connection = None,
                Err(_) => self.workers.remove(index).end(),
            }
        }
        if ready[1]
            && let Some(idle) = self.workers.iter_mut().find(|worker| worker.connection.is_none())
            && let Ok((connection, _)) = self.listener.accept()
        {
            idle.lend(connection);
        }
        Ok(!ready[0])
    }
}

impl Worker {
    fn lend(&mut self, connection: TcpStream) {
        let rights = [ControlMessage::ScmRights(&[connection.as_raw_fd()])];
        let message = [IoSlice::new(&[0])];
        if sendmsg::<()>(self.channel.as_raw_fd(), &message, &rights, MsgFlags::MSG_NOSIGNAL, None).is_err() {
            // Its channel closes, and then the client hears of it.
            let _ = kill(self.pid, Signal::SIGKILL);
        }
        self.connection = Some(connection);
    }

    fn end(self) {
        // The pid is still this worker's, because it has not been reaped.
        let _ = kill(self.pid, Signal::SIGKILL);
        let _ = waitpid(self.pid, None);
        if let Some(connection) = self.connection {
            let _ =
                worker::reply(&connection, worker::UNAVAILABLE, "the request was ended before it finished");
        }
    }
}

/// A worker's life.
fn work(master: Pid, mut channel: &UnixStream) -> anyhow::Result<()> {
    end_with_parent(master, Signal::SIGKILL)?;
    SigSet::empty().thread_set_mask()?;
    while let Some(connection) = receive(channel)? {
        alarm::set(LONGEST_REQUEST_SECONDS);
        // A client that has gone is no reason to stop.
        let _ = worker::serve(&connection);
        alarm::cancel();
        channel.write_all(&[0])?;
    }
    Ok(())
}

/// `None` once the master is gone.
fn receive(channel: &UnixStream) -> nix::Result<Option<TcpStream>> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(channel.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::empty())?;
    let descriptor = message.cmsgs()?.find_map(|control| match control {
        ControlMessageOwned::ScmRights(descriptors) => descriptors.first().copied(),
        _ => None,
    });
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(descriptor.map(|descriptor| unsafe { TcpStream::from_raw_fd(descriptor) }))
}

#[cfg(test)]
mod tests;
