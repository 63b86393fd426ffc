//! Finds suspects in a CPU-bound Go program, where no thread stays with one piece of work.

use std::sync::Arc;
use std::time::Duration;

use loopmon_core::schedule::BackOff;
use loopmon_symbols::Symbols;

use super::mailbox::Mailbox;
use super::{Note, Request};
use crate::agent::Examiner;
use crate::model::Tid;
use crate::process::Process;

/// While one goroutine stays the busiest, a search leads to no look, and the next may be a hang.
const INTERVAL_DURING_A_LONG_CALL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct GoroutineSearch {
    next: Duration,
    back_off: BackOff,
    last_found: Option<u64>,
}

impl GoroutineSearch {
    /// `since` is `None` while the process is not CPU-bound.
    pub fn start_if_due(
        &mut self,
        process: &Arc<Process>,
        since: Option<Duration>,
        now: Duration,
        symbols: &Arc<Symbols>,
        mailbox: &Mailbox,
    ) {
        let Some(since) = since else { return *self = Self::default() };
        if now >= self.next {
            self.next = now + self.back_off.next_wait();
            let (process, symbols) = (process.clone(), symbols.clone());
            let _ = mailbox.spawn("search", move || {
                let found = busiest(&process, &symbols);
                Request::Note(process, Note::FoundGoroutine { found, since })
            });
        }
    }

    /// Whether a goroutine's work explains the process's counters. It keeps several threads waking.
    pub fn has_found(&self) -> bool {
        self.last_found.is_some()
    }

    pub fn note_found(&mut self, g: u64, now: Duration) {
        if self.last_found.replace(g) == Some(g) {
            self.next = self.next.min(now + INTERVAL_DURING_A_LONG_CALL);
        }
    }
}

fn busiest(process: &Process, symbols: &Symbols) -> Option<(u64, Tid)> {
    let thread = process.live_thread().ok()?;
    Some((Examiner::new(process, symbols).ok()?.busiest_goroutine(thread)?, thread.tid))
}
