//! Where each process of a job stands, with no verdict.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use loopmon_symbols::Symbols;

use crate::inspect::{self, Language};
use crate::model::{Frame, Pid, own_frame};
use crate::process::{Modules, Process, descendants};

/// A CI that has asked a job to stop kills it some seconds later.
const TIME: Duration = Duration::from_millis(2500);
const MOST_THREADS: usize = 64;

pub struct Whereabouts {
    pub pid: Pid,
    pub command: String,
    /// Those in the program's own code first. Threads that stand alike share an entry.
    pub places: Vec<Place>,
}

pub struct Place {
    pub who: String,
    pub others: usize,
    pub stack: Vec<Frame>,
}

/// Of the job's processes, the latest first. With `stuck`, only of that one and those that started it.
pub fn of(keeper: &Process, stuck: Option<Pid>, captures: bool) -> Vec<Whereabouts> {
    let (mut members, mut wanted) = (descendants(keeper).unwrap_or_default(), stuck);
    members.reverse();
    members.retain(|member| {
        let is_wanted = wanted.is_none_or(|pid| pid == member.pid());
        wanted =
            wanted.map(|pid| if is_wanted { member.stat().map_or(pid, |stat| Pid(stat.ppid)) } else { pid });
        is_wanted
    });
    let ((sender, found), deadline) = (mpsc::channel(), Instant::now() + TIME);
    // A read can block for good, so nobody joins this thread.
    let _ = std::thread::Builder::new().name("whereabouts".into()).spawn(move || {
        let symbols = Symbols::default();
        let members = members.iter().take_while(|_| Instant::now() < deadline);
        members
            .filter_map(|member| of_process(member, &symbols, captures, deadline))
            .try_for_each(|one| sender.send(one))
    });
    std::iter::from_fn(|| found.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok())
        .collect()
}

fn of_process(
    process: &Process,
    symbols: &Symbols,
    captures: bool,
    deadline: Instant,
) -> Option<Whereabouts> {
    let modules = Modules::with_perf_map(process.live_thread().ok()?).ok()?;
    let language = Language::of(process, &modules, symbols);
    let groups =
        inspect::list_goroutines(process, symbols, deadline).map(|list| list.groups).unwrap_or_default();
    let is_go = !groups.is_empty();
    let mut places: Vec<Place> = (groups.into_iter().filter(|group| !group.stack.is_empty()))
        .map(|group| Place {
            who: format!("goroutine {} ({})", group.id, group.state),
            others: group.count.saturating_sub(1) as usize,
            stack: group.stack,
        })
        .collect();
    let threads = process.threads().ok()?.into_iter().take(MOST_THREADS);
    for thread in threads.filter(|thread| !is_go || thread.system_call().is_ok_and(|call| call.is_none())) {
        let read = inspect::thread_stack(thread, &modules, &language, symbols, captures);
        match places.iter_mut().find(|place| place.stack == read.stack) {
            Some(alike) => alike.others += 1,
            None => {
                let name = read.thread_name.or_else(|| thread.name().ok()).unwrap_or_default();
                places.push(Place {
                    who: format!("thread {} ({name})", thread.tid),
                    others: 0,
                    stack: read.stack,
                });
            }
        }
    }
    places.sort_by_key(|place| own_frame(&place.stack).is_none_or(|frame| frame.file.is_none()));
    Some(Whereabouts { pid: process.pid(), command: process.name().ok()?, places })
}
