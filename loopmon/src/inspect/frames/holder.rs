//! Finds the interpreted function that holds a loop.
//!
//! The calls around it stand still for as long as the loop lasts, so it is the outermost call whose position
//! moves. Positions are single words, which can be read many thousands of times while the thread runs on.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use loopmon_symbols::Symbols;

use super::interpreter::{self, Call, Interpreter};
use crate::model::Frame;
use crate::process::{Memory, Modules, Thread};

/// How much of the thread's CPU time is watched, and how long that may take.
const WATCHED_WORK: Duration = Duration::from_millis(40);
const LONGEST_WATCH: Duration = Duration::from_millis(200);
const SHORTEST_WATCH: Duration = Duration::from_millis(5);
/// Reading and sleeping take turns of this length, since the thread may need this very CPU.
const TURN: Duration = Duration::from_micros(200);
/// A generator that native code drives is on the stack for only part of the time.
const TRIES: usize = 3;

/// `None` where the loop is in native code, which is then the place to name.
pub(super) fn find(
    interpreter: &dyn Interpreter,
    thread: Thread,
    native: &Frame,
    modules: &Modules,
    symbols: &Symbols,
    deadline: Instant,
) -> Option<Frame> {
    let memory = thread.memory().ok()?;
    let is_evaluators = native.function.as_deref() == Some(interpreter.evaluator());
    let attempt = || {
        let (_, mut calls) = interpreter::sample(interpreter, thread, modules, symbols)?;
        calls.reverse();
        let loop_in = |call: &Call, seen| interpreter.code(call.code, &memory)?.loop_around(seen);
        let moving = outermost_moving(interpreter, &calls, thread, &memory, deadline);
        let still = &calls[..moving.as_ref().map_or(calls.len(), |(depth, _)| *depth)];
        // A loop that mostly sleeps may never be seen to move.
        let unseen = || still.iter().rev().find_map(|call| loop_in(call, call.position..=call.position));
        moving
            .and_then(|(depth, seen)| loop_in(&calls[depth], seen))
            .or_else(|| is_evaluators.then(unseen)?)
    };
    (0..TRIES).take_while(|&tried| tried == 0 || Instant::now() < deadline).find_map(|_| attempt())
}

/// Its index in `calls`, which stand outermost first, and the span of its positions.
fn outermost_moving(
    interpreter: &dyn Interpreter,
    calls: &[Call],
    thread: Thread,
    memory: &Memory,
    deadline: Instant,
) -> Option<(usize, RangeInclusive<u64>)> {
    let mut cursors: Vec<u64> = calls.iter().map(|call| call.cursor).collect();
    let mut moving: Option<(usize, RangeInclusive<u64>)> = None;
    let began = Instant::now();
    let end = deadline.clamp(began + SHORTEST_WATCH, began + LONGEST_WATCH);
    let enough = thread.run_times().ok()?.on_cpu + WATCHED_WORK;
    while Instant::now() < end && thread.run_times().ok()?.on_cpu < enough {
        let turn = Instant::now();
        while turn.elapsed() < TURN {
            let positions = memory.words_at(&cursors).into_iter().map(|word| interpreter.position(word));
            let moved = positions.enumerate().find(|&(depth, position)| position != calls[depth].position);
            let Some((depth, position)) = moved else { continue };
            // The calls within it come and go, so their memory means nothing.
            cursors.truncate(depth + 1);
            let first = calls[depth].position;
            let seen =
                moving.take().filter(|(known, _)| *known == depth).map_or(first..=first, |(_, seen)| seen);
            moving = Some((depth, position.min(*seen.start())..=position.max(*seen.end())));
        }
        std::thread::sleep(TURN);
    }
    moving
}
