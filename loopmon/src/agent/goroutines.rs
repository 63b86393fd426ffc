//! Finds suspects in a CPU-bound Go program, where no thread stays with one piece of work.

use std::sync::Arc;
use std::time::Duration;

use loopmon_symbols::Symbols;

use super::Core;
use super::examine::Examiner;
use super::mailbox::Message;
use super::member::Member;
use super::suspect::{BackOff, Suspect};
use crate::model::{Tid, Verdict, Worker};
use crate::process::Process;

#[derive(Default)]
pub struct GoroutineSearch {
    next: Duration,
    back_off: BackOff,
}

impl Member {
    /// `since` is `None` while the process is not CPU-bound.
    pub(super) fn seek_busy_goroutine(&mut self, since: Option<Duration>, now: Duration, core: &mut Core) {
        let is_bound = since.is_some();
        for suspect in self.suspects.values_mut().filter(|suspect| suspect.is_cpu_bound) {
            suspect.is_cpu_bound = is_bound && suspect.verdict != Some(Verdict::Blocked);
            if !is_bound {
                suspect.look_now();
            }
        }
        self.drop_spent_suspects(core);
        let Some(since) = since else { return self.goroutine_search = GoroutineSearch::default() };
        if now >= self.goroutine_search.next {
            self.goroutine_search.next = now + self.goroutine_search.back_off.next();
            let (process, symbols) = (self.process.clone(), core.symbols.clone());
            let _ = core.mailbox.spawn("search", move |_| {
                let found = busiest(&process, &symbols);
                Message::FoundGoroutine { process, found, since }
            });
        }
    }

    /// One that has been examined, and is no loop, makes way for it.
    pub(super) fn suspect_goroutine(&mut self, g: u64, tid: Tid, since: Duration, core: &mut Core) {
        for suspect in self.suspects.values_mut().filter(|suspect| suspect.verdict.is_some()) {
            suspect.is_cpu_bound &= suspect.case.is_some();
        }
        let suspect = || Suspect::new(tid, self.cpu.first_since(since).unwrap_or_default());
        self.suspects.entry(Worker::Goroutine(g)).or_insert_with(suspect).is_cpu_bound = true;
        self.drop_spent_suspects(core);
    }
}

fn busiest(process: &Arc<Process>, symbols: &Symbols) -> Option<(u64, Tid)> {
    let thread = process.live_thread().ok()?;
    Some((Examiner::new(process, symbols).ok()?.busiest_goroutine(thread)?, thread.tid))
}
