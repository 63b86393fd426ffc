//! Describes the frame that holds a loop, so that a last check can tell whether the thread is still in it.

use loopmon_symbols::without_signature;

use super::Stack;
use crate::model::{Evidence, Frame, LoopCode, LoopFrame, Position, Shape};

/// How far the frame of a loop is taken to reach when no caller's is known.
const LARGEST_GUESSED_FRAME: u64 = 512;
/// Instructions of a loop that lie further apart are taken for separate pieces.
const LARGEST_GAP: u64 = 192;
/// A frame that the unwinder guessed is the loop's only if its code is this near.
const FARTHEST_GUESS: u64 = 4096;
/// They are read during a pause. The innermost are the first to change.
const MOST_RETURN_ADDRESSES: usize = 32;
/// They are read at every sample of a busy thread.
const MOST_CALL_WORDS: usize = 8;

/// What a look saw of a thread before any replica ran.
pub struct FirstSight<'a> {
    pub stack: &'a Stack,
    pub stack_top: u64,
    pub reads_and_writes: Option<u64>,
}

impl FirstSight<'_> {
    /// `holder` is the depth of the frame that is named as the loop's, for evidence that has no replica's shape.
    pub fn loop_frame(
        &self,
        evidence: &Evidence,
        positions: Vec<Position>,
        holder: impl FnOnce() -> Option<usize>,
    ) -> Option<LoopFrame> {
        let frames = &self.stack.frames;
        let replica = evidence.replica.as_ref();
        let run = replica.and_then(|replica| replica.telling_run());
        let shape = run.and_then(|run| run.shape());
        let callers = match shape {
            // The calls of a recursion come and go only at its deep end.
            Some(shape) if shape.recurses => frames.len().div_ceil(2),
            Some(shape) => frames.partition_point(|frame| frame.sp <= shape.stack_pointer).max(1),
            None => holder()? + 1,
        };
        let is_interpreted = replica.is_some_and(|replica| replica.surroundings.is_interpreted);
        let code = shape
            .filter(|shape| !shape.recurses && !is_interpreted)
            .map(|shape| self.code_of(shape, callers - 1));
        let guessed_end = shape.map(|shape| shape.stack_pointer.saturating_add(LARGEST_GUESSED_FRAME));
        let mut frame = LoopFrame {
            stack_top: self.stack_top,
            frame_end: frames.get(callers).map(|caller| caller.sp).or(guessed_end)?,
            return_addresses: self.return_addresses(callers).take(MOST_RETURN_ADDRESSES).collect(),
            code,
            positions,
            reads_and_writes: None,
            naps: run.is_none_or(|run| run.report.outside.naps),
        };
        let moves_bytes = shape.is_none()
            && evidence.live.as_ref().is_some_and(|live| live.bytes_read + live.bytes_written > 0);
        let makes_no_calls = !moves_bytes && run.is_some_and(|run| run.report.outside.calls.is_empty());
        frame.reads_and_writes = self.reads_and_writes.filter(|_| makes_no_calls && !frame.is_exact());
        (frame.is_exact() || !frame.return_addresses.is_empty()).then_some(frame)
    }

    /// The replica reports only the instructions that compare or touch memory. Where the thread stood in the
    /// loop's own frame adds the place at which it spends its time, which may be a call beyond them.
    fn code_of(&self, shape: &Shape, holder: usize) -> LoopCode {
        let frame = &self.stack.frames[holder];
        let seen =
            Some(frame).filter(|frame| !frame.guessed || frame.pc.abs_diff(shape.head) < FARTHEST_GUESS);
        let head = [shape.head, shape.head.saturating_add(1)];
        let mut addresses: Vec<u64> =
            shape.body.iter().copied().chain(head).chain(seen.map(|frame| frame.pc)).collect();
        addresses.sort_unstable();
        let pieces = addresses.chunk_by(|before, after| after - before <= LARGEST_GAP);
        LoopCode {
            pieces: pieces.map(|piece| piece[0]..=piece[piece.len() - 1]).collect(),
            stack_pointers: [shape.stack_pointer].into_iter().chain(seen.map(|frame| frame.sp)).collect(),
        }
    }

    /// Of the frame at depth `from` and those outside it, each after the address of its slot.
    fn return_addresses(&self, from: usize) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        self.stack.frames.windows(2).skip(from.saturating_sub(1)).filter_map(|pair| {
            let [callee, caller] = pair else { return None };
            let slots = (callee.sp / 8..caller.sp / 8).rev().take(8192).map(|word| 8 * word);
            let mut words = slots.filter_map(|slot| Some((slot, self.stack.word(slot)?)));
            words.find(|&(_, word)| {
                word == caller.pc || cfg!(target_arch = "aarch64") && without_signature(word) == caller.pc
            })
        })
    }

    /// The addresses of the words that say which calls the thread is in: an interpreter's positions if it has
    /// any, or else return addresses. The outermost are the last to change.
    pub fn call_words(&self, cursors: &[u64]) -> Vec<u64> {
        let slots: Vec<u64> = self.return_addresses(1).rev().map(|(slot, _)| slot).collect();
        let words = if cursors.is_empty() { &slots } else { cursors };
        // Spread over the whole stack, since a framework's own calls fill its outer part.
        words.iter().copied().step_by(words.len().div_ceil(MOST_CALL_WORDS).max(1)).collect()
    }
}

/// The depth of the outermost frame whose function is the loop's. `named` has each frame's inlined ones too.
pub fn depth_of(place: &Frame, named: &[Vec<Frame>]) -> Option<usize> {
    named.iter().rposition(|chain| {
        place.function.is_some() && chain.iter().any(|frame| frame.function == place.function)
    })
}
