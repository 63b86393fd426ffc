//! Follows a wait to whoever holds the other end, across processes. Nothing here touches a thread.

mod awaited;
mod survey;
mod unix_peers;

pub use unix_peers::in_network;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::awaited::{Awaited, Holder};
pub(super) use self::awaited::{awaited_children, polled_descriptors};
use self::survey::Peer;
pub(super) use self::survey::Survey;
pub(super) use self::unix_peers::{try_network_namespaces, try_socket_diagnostics};
use crate::model::{Chain, ChainEnd, Link, Pid, Tid};
use crate::process::{Named, Process, Thread, ThreadState};

const LONGEST_CHAIN: usize = 12;
const MOST_CALLERS: usize = 16;
const MOST_DESCRIPTORS: usize = 1024;
const SEARCH_TIME: Duration = Duration::from_millis(300);

struct Search {
    survey: Arc<Survey>,
    deadline: Instant,
    path: Vec<Link>,
    visited: HashSet<Tid>,
    /// Where the search is for the callers of one thread, that thread.
    goal: Option<(Pid, Tid)>,
}

/// `None` unless the thread waits on something that another thread or host holds.
pub fn chain_from(thread: Thread) -> Option<Chain> {
    let awaited = awaited::of(thread);
    (!awaited.is_empty()).then(|| Search::new(Survey::recent(), None).follow(thread, &awaited))?
}

/// For a thread that keeps trying these descriptors, and never sleeps on them.
pub fn chain_through(thread: Thread, descriptors: impl Iterator<Item = i32>) -> Option<Chain> {
    let awaited: Vec<_> = descriptors.filter_map(|number| Awaited::descriptor(thread, number)).collect();
    (!awaited.is_empty()).then(|| Search::new(Survey::recent(), None).follow(thread, &awaited))?
}

/// The chains that end at this thread, the longest first.
pub fn chains_to(goal: Thread) -> Vec<Chain> {
    let socket = |number| match goal.named(number)? {
        Named::Socket(inode) => Some(inode),
        _ => None,
    };
    // An incident may rest on this one look, and its caller may have connected a moment ago.
    let sockets: Vec<u64> =
        goal.descriptors().into_iter().flatten().take(MOST_DESCRIPTORS).filter_map(socket).collect();
    let mut search = Search::new(Survey::recent_with(&sockets), Some((goal.process.pid(), goal.tid)));
    let (mut pending, mut tried, mut chains) =
        (vec![goal.process.pid()], HashSet::new(), Vec::<Chain>::new());
    while let Some(pid) =
        pending.pop().filter(|_| Instant::now() < search.deadline && chains.len() < MOST_CALLERS)
    {
        let Some(process) = tried.insert(pid).then(|| open(pid)).flatten() else { continue };
        let (threads, deadline) = (process.threads().unwrap_or_default(), search.deadline);
        let waiting = threads
            .into_iter()
            .take_while(|_| Instant::now() < deadline)
            .filter(|thread| thread.tid != goal.tid);
        let found = waiting.filter_map(|thread| {
            search.visited.clear();
            search.follow(thread, &awaited::of(thread)).filter(|chain| chain.end == ChainEnd::Running)
        });
        let found: Vec<_> = found.take(MOST_CALLERS).collect();
        if pid == goal.process.pid() || !found.is_empty() {
            pending.extend(search.neighbours(&process));
        }
        chains.extend(found);
    }
    let mut chains = real_callers(chains);
    chains.truncate(MOST_CALLERS);
    chains
}

/// Each process once, by its surest chain.
fn real_callers(mut chains: Vec<Chain>) -> Vec<Chain> {
    // Whoever started a service waits on its output or its exit, and is no client of it.
    let is_by_owner = |link: &Link| [Some(Link::PIPE), Some(Link::EXIT)].contains(&link.through.as_deref());
    chains.retain(|chain| !chain.links.iter().any(is_by_owner));
    chains.sort_by_key(|chain| (chain.links[0].pid, chain.is_guess(), chain.links.len()));
    chains.dedup_by_key(|chain| chain.links[0].pid);
    chains.sort_by_key(|chain| (std::cmp::Reverse(chain.links.len()), chain.summary.clone()));
    chains
}

impl Search {
    fn new(survey: Arc<Survey>, goal: Option<(Pid, Tid)>) -> Self {
        Self {
            survey,
            deadline: Instant::now() + SEARCH_TIME,
            path: Vec::new(),
            visited: HashSet::new(),
            goal,
        }
    }

    /// Its parent, and whoever shares a socket or a pipe with it.
    fn neighbours(&self, process: &Process) -> Vec<Pid> {
        let Ok(thread) = process.live_thread() else { return Vec::new() };
        let numbers =
            thread.descriptors().into_iter().flatten().take_while(|_| Instant::now() < self.deadline);
        let peers = numbers
            .filter_map(|number| Awaited::descriptor(thread, number))
            .flat_map(|end| self.peer(thread, &end).holders);
        peers.map(|holder| holder.pid).chain(process.stat().map(|stat| Pid(stat.ppid))).collect()
    }

    fn follow(&mut self, thread: Thread, awaited: &[Awaited]) -> Option<Chain> {
        (!awaited.is_empty()).then(|| self.path = vec![link(thread, None, false)])?;
        self.onward(thread, awaited)
    }

    fn peer(&self, thread: Thread, awaited: &Awaited) -> Peer {
        match *awaited {
            Awaited::Socket(inode) => self.survey.socket_peer(thread, inode, self.deadline),
            Awaited::Pipe { ref name, writes } => self.survey.pipe_peer(name, writes),
            Awaited::Child(pid) => Peer::held_by(vec![Holder { pid, tid: None }], Link::EXIT),
            Awaited::Thread(tid, how) => {
                Peer::held_by(vec![Holder { pid: thread.process.pid(), tid: Some(tid) }], how)
            }
        }
    }

    /// The most telling way on from the last thread of the path.
    fn onward(&mut self, thread: Thread, awaited: &[Awaited]) -> Option<Chain> {
        let is_event_loop = awaited.len() > 1;
        let mut ways = Vec::new();
        let deadline = self.deadline;
        for awaited in awaited.iter().take_while(|_| Instant::now() < deadline) {
            let mut peer = self.peer(thread, awaited);
            // An event loop also listens to its clients, its input and itself, and is not waiting for those.
            if is_event_loop {
                let children = matches!(awaited, Awaited::Pipe { .. }).then(|| thread.process.children());
                peer.holders.retain(|holder| {
                    !peer.is_client
                        && holder.pid != thread.process.pid()
                        && children.as_ref().is_none_or(|children| children.contains(&holder.pid))
                });
                peer.elsewhere.take_if(|_| peer.is_client);
            }
            ways.extend(
                peer.elsewhere.map(|address| Chain::new(self.path.clone(), ChainEnd::Elsewhere { address })),
            );
            for holder in &peer.holders {
                let Some(process) = (Instant::now() < self.deadline).then(|| open(holder.pid)).flatten()
                else {
                    continue;
                };
                let way = self.enter(&process, holder.tid, &peer.through, is_event_loop);
                ways.extend(way.and_then(|way| self.with_doubt(way, &peer.holders)));
            }
        }
        ways.into_iter().rev().max_by_key(Chain::rank)
    }

    /// Where several hold the other end, it is a guess unless the chain leads through them all, as through a
    /// parent and the child that it waits for.
    fn with_doubt(&self, mut way: Chain, holders: &[Holder]) -> Option<Chain> {
        let onward = &mut way.links[self.path.len()..];
        if holders.iter().all(|holder| onward.iter().any(|link| link.pid == holder.pid)) {
            return Some(way);
        }
        onward[0].is_guess = true;
        (way.end != ChainEnd::Cycle).then(|| Chain::new(way.links, way.end))
    }

    /// Any of a process's threads may be the one that owes the answer.
    fn enter(&mut self, process: &Process, tid: Option<Tid>, through: &str, is_guess: bool) -> Option<Chain> {
        let threads =
            tid.map_or_else(|| process.threads().unwrap_or_default(), |tid| vec![process.thread(tid)]);
        let is_guess =
            is_guess || threads.len() > 1 && threads.iter().any(|thread| self.is_on_path(thread.tid));
        let mut best: Option<Chain> = None;
        for &thread in &threads {
            if Instant::now() > self.deadline
                || best.as_ref().is_some_and(|best| best.end == ChainEnd::Running)
            {
                break;
            }
            let is_cycle = self.is_on_path(thread.tid);
            self.path.push(link(thread, Some(through), is_guess));
            let chain = if is_cycle {
                // Where it could be some other wait, an idle master and its worker would look the same.
                self.path
                    .iter()
                    .all(|link| !link.is_guess)
                    .then(|| Chain::new(self.path.clone(), ChainEnd::Cycle))
            } else {
                self.arrive(thread)
            };
            self.path.pop();
            best = chain.into_iter().chain(best).max_by_key(Chain::rank);
        }
        best
    }

    fn arrive(&mut self, thread: Thread) -> Option<Chain> {
        let is_running = match self.goal {
            Some(goal) => goal == (thread.process.pid(), thread.tid),
            None => thread.state().ok()? == ThreadState::Running,
        };
        if is_running {
            return Some(Chain::new(self.path.clone(), ChainEnd::Running));
        }
        let may_go_on = self.visited.insert(thread.tid) && self.path.len() < LONGEST_CHAIN;
        let further = may_go_on.then(|| self.onward(thread, &awaited::of(thread))).flatten();
        let further = further.filter(|chain| chain.end != ChainEnd::Waiting || !chain.is_guess());
        further.or_else(|| Some(Chain::new(self.path.clone(), ChainEnd::Waiting)))
    }

    fn is_on_path(&self, tid: Tid) -> bool {
        self.path.iter().any(|link| link.tid == tid)
    }
}

fn open(pid: Pid) -> Option<Process> {
    Process::open(pid).ok().filter(|process| !process.is_loopmons_own())
}

fn link(thread: Thread, through: Option<&str>, is_guess: bool) -> Link {
    let (pid, command) = (thread.process.pid(), program_name(thread.process));
    Link { pid, tid: thread.tid, command, through: through.map(Into::into), is_guess }
}

/// An interpreter goes by its script, or every link might read `python3`.
fn program_name(process: &Process) -> String {
    let script =
        process.arguments().into_iter().skip(1).find(|word| !word.starts_with('-')).and_then(|path| {
            let (stem, extension) = path.rsplit('/').next()?.rsplit_once('.')?;
            ["py", "js", "mjs", "rb", "pl", "php", "jar", "sh"].contains(&extension).then(|| stem.to_owned())
        });
    let name = process.name().unwrap_or_default();
    let is_interpreter = ["python", "node", "ruby", "perl", "php", "java", "sh", "bash"]
        .iter()
        .any(|known| name.starts_with(known));
    script.filter(|_| is_interpreter).unwrap_or(name)
}
