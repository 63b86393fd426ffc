//! Finds the interpreted function that holds a loop.
//!
//! The calls around it stand still for as long as the loop lasts, so it is the outermost call whose position
//! moves. Positions are single words, which can be read many thousands of times while the thread runs on.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use loopmon_runtimes::Reader;

use super::ThreadReader;
use crate::model::{Frame, Position};
use crate::process::{Memory, Thread};

/// The most of the thread's CPU time that is watched, and how long that may take.
const WATCHED_WORK: Duration = Duration::from_millis(40);
const LONGEST_WATCH: Duration = Duration::from_secs(1);
const SHORTEST_WATCH: Duration = Duration::from_millis(5);
/// The holder is away from its call for only a small share of the time, so it takes many glimpses to see
/// it move. On a crowded host they come slowly.
const GLIMPSES: u32 = 1000;
/// A short loop is often seen at the same place a few times in a row.
const REPEATS_BY_CHANCE: u32 = 8;
/// While nothing moves, the thread is not running, and may need this very CPU.
const SHORTEST_NAP: Duration = Duration::from_micros(10);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// A generator that native code drives is on the stack for only part of the time.
const TRIES: usize = 3;

#[derive(Default)]
pub struct Holder {
    /// `None` where the loop is in native code, which is then the place to name.
    pub place: Option<Frame>,
    /// Where its call, and each call around it, stand for as long as the loop lasts.
    pub positions: Vec<Position>,
}

/// A call whose position can be watched.
struct Call {
    cursor: u64,
    position: u64,
}

impl ThreadReader<'_> {
    /// Where the loop is for the program's author, given where it is in the machine's code. `None` unless every
    /// call has a cursor. `work` is enough of the thread's CPU time to see the whole loop.
    pub fn watch_cursors(
        &self,
        native: &Frame,
        work: Duration,
        deadline: Instant,
        longest_pause: &mut Duration,
    ) -> Option<Holder> {
        let (interpreter, thread) = (self.reader, self.thread);
        let memory = interpreter.evaluator().and_then(|_| thread.memory().ok())?;
        let is_evaluators = native.function.as_deref() == interpreter.evaluator();
        let mut attempt = || {
            let (_, mut sample) = self.sample(None, longest_pause)?;
            sample.calls.list.reverse();
            let watchable =
                |call: &loopmon_runtimes::Call| Some(Call { cursor: call.cursor?, position: call.position? });
            let calls: Vec<Call> = sample.calls.list.iter().map(watchable).collect::<Option<_>>()?;
            let loop_in = |depth: usize, seen| {
                Some((depth, self.code(&sample.calls.list[depth], &sample)?.loop_around(seen)?))
            };
            let moving = outermost_moving(interpreter, &calls, thread, &memory, work, deadline);
            let still = moving.as_ref().map_or(calls.len(), |(depth, _)| *depth);
            // A loop that mostly sleeps may never be seen to move.
            let unseen = || {
                (0..still)
                    .rev()
                    .find_map(|depth| loop_in(depth, calls[depth].position..=calls[depth].position))
            };
            let found = moving
                .and_then(|(depth, seen)| loop_in(depth, seen))
                .or_else(|| is_evaluators.then(unseen)?);
            let within = |call: &Call, allowed| Position {
                address: call.cursor,
                mask: interpreter.position_mask(),
                allowed,
            };
            let callers = &calls[..found.as_ref().map_or(still, |(depth, _)| *depth)];
            let mut positions: Vec<_> =
                callers.iter().map(|call| within(call, call.position..=call.position)).collect();
            positions
                .extend(found.iter().map(|(depth, found)| within(&calls[*depth], found.positions.clone())));
            Some(Holder { place: found.map(|(_, found)| found.head), positions })
        };
        let mut holder = attempt();
        for _ in 1..TRIES {
            if holder.as_ref().is_none_or(|holder| holder.place.is_none()) && Instant::now() < deadline {
                holder = attempt();
            }
        }
        holder
    }
}

/// Its index in `calls`, which stand outermost first, and the span of its positions.
fn outermost_moving(
    interpreter: &dyn Reader,
    calls: &[Call],
    thread: Thread,
    memory: &Memory,
    work: Duration,
    deadline: Instant,
) -> Option<(usize, RangeInclusive<u64>)> {
    let cursors: Vec<u64> = calls.iter().map(|call| call.cursor).collect();
    let mut moving: Option<(usize, RangeInclusive<u64>)> = None;
    let began = Instant::now();
    let end = deadline.clamp(began + SHORTEST_WATCH, began + LONGEST_WATCH);
    let enough = thread.run_times().ok()?.on_cpu + work.min(WATCHED_WORK);
    let has_worked = || thread.run_times().map_or(true, |times| times.on_cpu >= enough);
    let (mut last, mut glimpses, mut repeats, mut nap) = (Vec::new(), 0, 0, SHORTEST_NAP);
    let mut is_last = false;
    while Instant::now() < end && !(is_last && (moving.is_none() || glimpses >= GLIMPSES)) {
        // Asked first, so that a reading always follows the work.
        is_last = began.elapsed() >= SHORTEST_WATCH && has_worked();
        let words = memory.words_at(&cursors);
        if words == last {
            repeats += 1;
            if repeats > REPEATS_BY_CHANCE {
                std::thread::sleep(nap);
                nap = LONGEST_NAP.min(2 * nap);
            }
            continue;
        }
        (last, glimpses, repeats, nap) = (words, glimpses + 1, 0, SHORTEST_NAP);
        // The calls within one that moves come and go, so their memory means nothing.
        let watched = moving.as_ref().map_or(calls.len(), |(depth, _)| depth + 1);
        let positions = last.iter().take(watched).map(|&word| interpreter.position(word));
        let moved = positions.enumerate().find(|&(depth, position)| position != calls[depth].position);
        let Some((depth, position)) = moved else { continue };
        let first = calls[depth].position;
        let seen = moving.take().filter(|(known, _)| *known == depth).map_or(first..=first, |(_, seen)| seen);
        moving = Some((depth, position.min(*seen.start())..=position.max(*seen.end())));
    }
    moving
}
