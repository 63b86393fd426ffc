//! Notices cheaply when a worker has settled into a wait that could be a deadlock's.

use std::collections::HashSet;
use std::sync::Arc;

use loopmon_runtimes::go::{List, waits};
use loopmon_runtimes::{Linker, Memory};
use loopmon_symbols::Symbols;

use super::census::Census;
use super::descriptors::Call;
use super::futex::Futex;
use super::reading::Flavour;
use crate::model::Tid;
use crate::process::{Modules, Process, SystemCall, Thread};

/// A worker and where it waits. One that keeps coming back to the same place, as a pool's threads do, is no news.
type Place = [u64; 3];

/// What the surveys of one process remember.
#[derive(Default)]
pub struct Sleepers {
    census: Census,
    flavour: Option<Flavour>,
    goroutines: Option<Option<List>>,
    last: HashSet<Place>,
    /// Those of them that have been searched for a deadlock, and how many workers there were then.
    searched: (HashSet<Place>, usize),
}

impl Sleepers {
    /// Returns whether a search is called for: a new wait has lasted since the survey before, or a worker that
    /// could have ended one has gone.
    pub fn survey(&mut self, process: &Process, symbols: &Symbols) -> bool {
        let (places, workers) = self.read(process, symbols).unwrap_or_default();
        let settled: HashSet<Place> = places.intersection(&self.last).copied().collect();
        let (searched, before) = std::mem::replace(&mut self.searched, (settled, workers));
        self.last = places;
        !self.searched.0.is_subset(&searched) || workers < before && !self.searched.0.is_empty()
    }

    /// The next survey will call for a search even if the process does not run meanwhile.
    pub fn has_unsearched(&self) -> bool {
        self.last.len() > self.searched.0.len()
    }

    /// Makes every lasting wait news again.
    pub fn forget_searches(&mut self) {
        (self.searched.0, self.flavour) = Default::default();
    }

    fn read(&mut self, process: &Process, symbols: &Symbols) -> Option<(HashSet<Place>, usize)> {
        if self.flavour != Some(Flavour::Go) {
            self.census.update(process)?;
        }
        // A runtime is loaded before it starts any thread.
        if self.flavour.is_none() && self.census.thread_count() > 1 {
            let first = process.live_thread().ok()?;
            self.flavour = Some(Flavour::of(first, &first.maps().ok()?));
        }
        if self.flavour == Some(Flavour::Go) {
            return self.read_goroutines(process.live_thread().ok()?, symbols);
        }
        let place = |(tid, call): (Tid, SystemCall)| {
            let may_last = match Futex::of(call) {
                Some(futex) => !futex.has_timeout || self.flavour == Some(Flavour::Jvm),
                None => Call::of(call).is_some(),
            };
            may_last.then_some([tid.0 as u64, call.sp, call.arguments[0]])
        };
        Some((self.census.sleepers().filter_map(place).collect(), self.census.thread_count()))
    }

    fn read_goroutines(&mut self, thread: Thread, symbols: &Symbols) -> Option<(HashSet<Place>, usize)> {
        let find = || List::find(&Linker::new(thread, &Modules::of(thread).ok()?, symbols).ok()?);
        let (list, memory) =
            ((*self.goroutines.get_or_insert_with(find))?, Memory::new(Arc::new(thread.memory().ok()?)));
        let all = list.records(&memory)?;
        let waiting =
            all.iter().filter(|(_, record)| waits::is_for_another(list, record.status, &memory).is_some());
        Some((waiting.map(|(_, of)| [of.id, of.pc, of.stack.end.wrapping_sub(of.sp)]).collect(), all.len()))
    }
}
