//! Who on the host holds each socket and pipe, and which sockets are joined.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::awaited::Holder;
use super::unix_peers::{UnixPeers, unix_peers};
use crate::inspect::refusals::Refusal;
use crate::model::{Link, Pid};
use crate::process::{Named, Process, TcpSocket, Thread, open_files};

const SURVEY_TIME: Duration = Duration::from_millis(500);
/// When an outage makes every call wait, surveys take one part in this many of a core.
const PARTS_OF_A_CORE: u32 = 20;
const MOST_NAMESPACES: usize = 64;

/// The other end of what a thread waits for.
#[derive(Default)]
pub struct Peer {
    pub holders: Vec<Holder>,
    /// For people.
    pub through: String,
    /// It made the connection.
    pub is_client: bool,
    /// Its address, if no socket of this host has that.
    pub elsewhere: Option<SocketAddr>,
}

pub struct Survey {
    /// It had time for every process.
    pub is_whole: bool,
    sockets: HashMap<u64, Vec<Pid>>,
    /// Any path may be a named pipe's. The flag is whether the end is for writing.
    pipes: HashMap<(Named, bool), Vec<Pid>>,
    /// It is kept for longer, the more it has cost.
    expiry: Mutex<Instant>,
    /// A process of each.
    namespaces: Mutex<Option<HashMap<u64, Pid>>>,
    networks: Mutex<HashMap<u64, Arc<Network>>>,
}

#[derive(Default)]
struct Network {
    tcp: Vec<TcpSocket>,
    unix: UnixPeers,
}

impl Peer {
    pub fn held_by(holders: Vec<Holder>, through: impl Into<String>) -> Self {
        Self { holders, through: through.into(), ..Self::default() }
    }
}

impl Survey {
    pub fn recent() -> Arc<Self> {
        Self::recent_with(&[])
    }

    /// One that was taken before any of these sockets was opened is too old, however recent.
    pub fn recent_with(sockets: &[u64]) -> Arc<Self> {
        static LAST: Mutex<Option<Arc<Survey>>> = Mutex::new(None);
        let lacks_one = |survey: &Self| {
            survey.is_whole && sockets.iter().any(|inode| !survey.sockets.contains_key(inode))
        };
        let mut last = lock(&LAST);
        last.take_if(|survey| *lock(&survey.expiry) < Instant::now() || lacks_one(survey));
        last.get_or_insert_with(|| Self::take().into()).clone()
    }

    pub fn take() -> Self {
        let (mut sockets, mut pipes) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        let began = Instant::now();
        for file in open_files().take_while(|_| began.elapsed() < SURVEY_TIME) {
            let holders = match file.named() {
                Some(Named::Socket(inode)) => sockets.entry(inode).or_default(),
                Some(name @ (Named::Pipe(_) | Named::Path(_))) => {
                    pipes.entry((name, file.is_writable())).or_default()
                }
                Some(Named::Pidfd) | None => continue,
            };
            holders.extend(Some(file.pid).filter(|pid| holders.last() != Some(pid)));
        }
        let expiry = Mutex::new(began + PARTS_OF_A_CORE * began.elapsed());
        let is_whole = began.elapsed() < SURVEY_TIME;
        Self { is_whole, sockets, pipes, expiry, namespaces: Mutex::default(), networks: Mutex::default() }
    }

    fn charged<T>(&self, work: impl FnOnce() -> T) -> T {
        let (began, result) = (Instant::now(), work());
        *lock(&self.expiry) += PARTS_OF_A_CORE * began.elapsed();
        result
    }

    pub fn pipe_peer(&self, name: &Named, writes: bool) -> Peer {
        Peer::held_by(holders(self.pipes.get(&(name.clone(), !writes))), Link::PIPE)
    }

    pub fn socket_peer(&self, thread: Thread, inode: u64, deadline: Instant) -> Peer {
        let own = self.network(thread);
        if let Some(peer) = own.unix.get(&inode) {
            return Peer {
                is_client: peer.is_client,
                ..Peer::held_by(holders(self.sockets.get(&peer.inode)), Link::UNIX_SOCKET)
            };
        }
        let Some(socket) = own.tcp.iter().find(|socket| socket.inode == inode && !socket.is_listening())
        else {
            return Peer::default();
        };
        let is_client = own.listeners(socket.local).next().is_some();
        let others = (!socket.remote.ip().is_loopback()).then(|| self.other_networks()).into_iter().flatten();
        let others = others.take_while(|_| Instant::now() < deadline);
        let found = std::iter::once(own.clone()).chain(others).find_map(|network| {
            let twin =
                network.tcp.iter().find(|twin| (twin.local, twin.remote) == (socket.remote, socket.local))?;
            // Until it is accepted it has no inode, and is its listener's.
            let inodes =
                if twin.inode == 0 { network.listeners(twin.local).collect() } else { vec![twin.inode] };
            Some(inodes.iter().flat_map(|inode| holders(self.sockets.get(inode))).collect())
        });
        let is_absent = found.is_none() && Instant::now() < deadline;
        let elsewhere = Some(socket.remote).filter(|remote| is_absent && !remote.ip().is_loopback());
        Peer {
            is_client,
            elsewhere,
            ..Peer::held_by(found.unwrap_or_default(), format!("{} {}", Link::TCP, socket.remote))
        }
    }

    fn network(&self, thread: Thread) -> Arc<Network> {
        let Ok(namespace) = thread.network_namespace() else { return Arc::default() };
        let read = || Network {
            tcp: thread.tcp_sockets().collect(),
            unix: unix_peers(&namespace.file).map_err(Refusal::note).unwrap_or_default(),
        };
        lock(&self.networks).entry(namespace.id).or_insert_with(|| self.charged(read).into()).clone()
    }

    /// Of the host's containers.
    fn other_networks(&self) -> impl Iterator<Item = Arc<Network>> {
        let list = || {
            let pids: std::collections::HashSet<Pid> = self.sockets.values().flatten().copied().collect();
            let id_of =
                |pid| Some((Process::open(pid).ok()?.live_thread().ok()?.network_namespace().ok()?.id, pid));
            pids.into_iter().filter_map(id_of).collect()
        };
        let pids: Vec<Pid> =
            lock(&self.namespaces).get_or_insert_with(|| self.charged(list)).values().copied().collect();
        pids.into_iter()
            .take(MOST_NAMESPACES)
            .filter_map(|pid| Some(self.network(Process::open(pid).ok()?.live_thread().ok()?)))
    }
}

impl Network {
    fn listeners(&self, address: SocketAddr) -> impl Iterator<Item = u64> {
        let serves = move |own: SocketAddr| {
            own.port() == address.port() && (own.ip().is_unspecified() || own.ip() == address.ip())
        };
        self.tcp
            .iter()
            .filter(move |socket| socket.is_listening() && serves(socket.local))
            .map(|socket| socket.inode)
    }
}

fn holders(pids: Option<&Vec<Pid>>) -> Vec<Holder> {
    pids.into_iter().flatten().map(|&pid| Holder { pid, tid: None }).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_survey_from_before_a_socket_was_opened_is_taken_again() {
        let earlier = Survey::recent();
        *lock(&earlier.expiry) += Duration::from_secs(60);
        let (_peer, socket) = UnixStream::pair().unwrap();
        let inode = rustix::fs::fstat(&socket).unwrap().st_ino;
        // A survey leaves out loopmon's own process.
        let mut holder = Command::new("cat").stdin(OwnedFd::from(socket)).spawn().unwrap();
        let later = Survey::recent_with(&[inode]);
        holder.kill().and_then(|()| holder.wait()).unwrap();
        // One that ran out of time promises nothing.
        assert!(later.sockets.contains_key(&inode) || !later.is_whole);
    }
}
