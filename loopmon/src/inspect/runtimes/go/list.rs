//! Lists the program's goroutines, with their frames named.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use loopmon_runtimes::{Linker, Pages};
use loopmon_symbols::Symbols;

use crate::inspect::name_addresses;
use crate::model::{Frame, GoroutineGroup, Goroutines};
use crate::process::{Modules, Process};

const MOST_GROUPS: usize = 100;
const LONGEST_WALK: Duration = Duration::from_secs(2);
/// The runtime starts its monitor and a thread for the scheduler before the program runs.
const FEWEST_THREADS: i64 = 3;

/// `None` unless it is a Go program. Nothing is paused.
pub fn list_goroutines(process: &Process, symbols: &Symbols, deadline: Instant) -> Option<Goroutines> {
    process.stat().ok().filter(|stat| stat.num_threads >= FEWEST_THREADS)?;
    let thread = process.live_thread().ok()?;
    let (modules, pages): (_, Arc<dyn Pages>) = (Modules::of(thread).ok()?, Arc::new(thread.memory().ok()?));
    // The other half is for the names.
    let time = LONGEST_WALK.min(deadline.saturating_duration_since(Instant::now()) / 2);
    let linker = Linker::new(thread, &modules, symbols).ok()?;
    let census = loopmon_runtimes::go::goroutines(&linker, &pages, Instant::now() + time)?;

    let instructions = |group: &loopmon_runtimes::go::Group| -> Vec<u64> {
        group.frames.iter().enumerate().map(|(depth, frame)| frame.pc - u64::from(depth > 0)).collect()
    };
    let mut addresses: Vec<u64> = census.groups.iter().flat_map(instructions).collect();
    addresses.sort_unstable();
    addresses.dedup();
    let names = name_addresses(&addresses, &modules, symbols);
    let named = |address| names[addresses.partition_point(|&other| other < address)].clone();
    let groups = census.groups.iter().map(|group| GoroutineGroup {
        id: group.id,
        count: group.count,
        state: group.state.clone(),
        stack: instructions(group).into_iter().flat_map(named).collect(),
    });
    let mut groups: Vec<_> = groups.filter(|group| !is_runtimes_own(&group.stack)).collect();
    groups.sort_by_key(|group| (Reverse(group.count), group.id));
    let dropped = groups.split_off(groups.len().min(MOST_GROUPS));
    let left_out = dropped.iter().fold(census.left_out, |sum, group| sum.saturating_add(group.count));
    Some(Goroutines { groups, left_out })
}

/// Go's own dumps leave out the collector's goroutines too.
fn is_runtimes_own(stack: &[Frame]) -> bool {
    let is_runtimes =
        |frame: &Frame| frame.function.as_ref().is_some_and(|name| name.starts_with("runtime."));
    !stack.is_empty() && stack.iter().all(is_runtimes)
}
