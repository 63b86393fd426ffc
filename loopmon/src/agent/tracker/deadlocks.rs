//! Decides when to search one process for a deadlock, so that idle processes cost next to nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use loopmon_core::News;
use loopmon_symbols::Symbols;
use nix::time::{ClockId, clock_gettime};

use super::mailbox::Mailbox;
use super::{Note, Request};
use crate::inspect::deadlock::{self, Sleepers};
use crate::model::{CpuSample, Tid, Worker};
use crate::process::Process;

const INTERVAL: Duration = Duration::from_millis(850);
/// A search can miss, as when a goroutine was running, so the same waits are searched again after this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
const LONGEST_SEARCH: Duration = Duration::from_secs(10);
/// The surveys and searches of one process take one part in this many of a core, after a burst.
const PARTS_OF_A_CORE: u32 = 300;
const BURST: Duration = Duration::from_millis(600);

#[derive(Default)]
pub struct DeadlockSearch {
    /// The survey that is under way has it.
    sleepers: Option<Box<Sleepers>>,
    is_under_way: bool,
    next: Duration,
    next_retry: Duration,
    paid_at: Duration,
    /// The process's, at the last survey.
    cpu_time: Option<Duration>,
}

pub struct Searched {
    sleepers: Box<Sleepers>,
    cause: Option<(Worker, Tid)>,
    cost: Duration,
}

impl DeadlockSearch {
    pub fn start_if_due(
        &mut self,
        process: &Arc<Process>,
        now: CpuSample,
        symbols: &Arc<Symbols>,
        mailbox: &Mailbox,
    ) {
        // A process that has not run has the same waits as before.
        let has_news = self.cpu_time != Some(now.process)
            || self.sleepers.as_ref().is_some_and(|known| known.has_unsearched());
        if self.is_under_way || now.at < self.next || !has_news {
            return;
        }
        let mut sleepers = self.sleepers.take().unwrap_or_default();
        if now.at >= self.next_retry {
            self.next_retry = now.at + RETRY_INTERVAL;
            sleepers.forget_searches();
        }
        (self.cpu_time, self.next) = (Some(now.process), now.at + INTERVAL);
        let (process, symbols) = (process.clone(), symbols.clone());
        let job = move || {
            let cause = sleepers.survey(&process, &symbols).then(|| search(&process, &symbols)).flatten();
            let cost = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Into::into);
            Request::Note(process, Note::Searched(Searched { sleepers, cause, cost }))
        };
        self.is_under_way = mailbox.spawn("waits", job).is_ok();
    }

    pub fn finish(&mut self, searched: Searched, now: Duration) -> Option<News> {
        (self.sleepers, self.is_under_way) = (Some(searched.sleepers), false);
        self.paid_at = self.paid_at.max(now) + PARTS_OF_A_CORE * searched.cost;
        self.next = self.next.max(self.paid_at.saturating_sub(PARTS_OF_A_CORE * BURST));
        searched.cause.map(|(worker, tid)| News::Deadlocked { worker, tid })
    }
}

fn search(process: &Process, symbols: &Symbols) -> Option<(Worker, Tid)> {
    let found = deadlock::find(&[process.pid()], symbols, false, Instant::now() + LONGEST_SEARCH);
    let mut causes =
        found.deadlocks.into_iter().filter(|(id, deadlock)| id.0 == process.pid() && deadlock.is_cause);
    causes.next().map(|((_, worker), deadlock)| (worker, deadlock.parties[0].tid))
}
