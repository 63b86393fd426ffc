//! A function's lines and loops, by offset into its instructions.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use crate::exits::{self, Action, Step};
use loopmon_core::model::{Exit, Frame};

/// Joining jumps into loops takes quadratic time.
const MOST_JUMPS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Code {
    pub function: String,
    /// Empty where it is not known.
    pub file: String,
    /// Where its definition begins.
    pub first_line: Option<u32>,
    /// Where its instructions lie, if an interpreter runs them from there.
    pub addresses: Range<u64>,
    /// The position of its first instruction, and the bytes in one step of a position.
    pub origin: u64,
    pub scale: u64,
    /// Where each stretch of instructions starts, in order, and its line.
    pub lines: Vec<(u64, Option<u32>)>,
    /// In the order of the instructions.
    pub back_jumps: Vec<BackJump>,
    /// Likewise, each with its offset.
    pub actions: Vec<(u64, Action)>,
}

#[derive(Clone, Copy, Debug)]
pub struct BackJump {
    /// The last byte of the instruction.
    pub from: u64,
    pub to: u64,
    pub kind: JumpKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JumpKind {
    While,
    /// It takes an iterator's next item.
    For,
    /// It comes back from an exception handler that was moved to the function's end.
    Resume,
}

pub struct SourceLoop {
    pub head: Frame,
    pub positions: RangeInclusive<u64>,
}

struct Loop {
    offsets: RangeInclusive<u64>,
    line: Option<u32>,
    kind: JumpKind,
}

impl Code {
    pub fn frame_at(&self, position: Option<u64>) -> Frame {
        self.frame(position.and_then(|position| self.line(self.offset(position))))
    }

    /// The innermost loop that holds all of `positions`.
    pub fn loop_around(&self, positions: RangeInclusive<u64>) -> Option<SourceLoop> {
        let offsets = [*positions.start(), *positions.end()].map(|position| self.offset(position));
        let loops = self.loops_around(offsets);
        // A `for` mostly ends. Samples may or may not catch the moment when it is begun again, and the
        // line must not depend on that.
        let found = loops.iter().find(|found| found.kind == JumpKind::While).or(loops.first())?;
        let position = |offset: &u64| self.origin.saturating_add(offset / self.scale.max(1));
        Some(SourceLoop {
            head: self.frame(found.line),
            positions: position(found.offsets.start())..=position(found.offsets.end()),
        })
    }

    /// What the exits test of the innermost loop that holds all the stretches which run.
    pub fn exit_around(&self, stretches: &[Range<u32>]) -> Option<Exit> {
        let offsets = [stretches.first()?.start, stretches.last()?.end.saturating_sub(1)].map(u64::from);
        let runs = |offset: u64| stretches.iter().any(|stretch| stretch.contains(&(offset as u32)));
        let found = self.loops_around(offsets).into_iter().next()?;
        let within = self.actions.iter().filter(|(offset, _)| found.offsets.contains(offset));
        let step = |&(offset, action): &(u64, Action)| Step {
            offset,
            line: self.line(offset),
            action,
            runs: runs(offset),
        };
        exits::classify(&within.map(step).collect::<Vec<_>>())
    }

    /// Innermost first.
    fn loops_around(&self, offsets: [u64; 2]) -> Vec<Loop> {
        let mut loops = self.loops();
        loops.retain(|found| offsets.iter().all(|offset| found.offsets.contains(offset)));
        loops.sort_by_key(|found| (found.kind == JumpKind::Resume, Reverse(*found.offsets.start())));
        loops
    }

    fn loops(&self) -> Vec<Loop> {
        let mut loops: Vec<Loop> = Vec::new();
        for jump in self.back_jumps.iter().take(MOST_JUMPS) {
            let resumes = jump.kind == JumpKind::Resume;
            let mut is_known = false;
            // A loop reaches as far as any jump into it: after a `continue`, or from a handler.
            for outer in loops.iter_mut().filter(|outer| outer.offsets.contains(&jump.to)) {
                outer.offsets = *outer.offsets.start()..=jump.from;
                is_known |= resumes && outer.kind != JumpKind::Resume;
            }
            // A loop's test stands at its top or at its bottom, and has its first line.
            let line = [jump.to, jump.from].into_iter().filter_map(|offset| self.line(offset)).min();
            match loops.iter_mut().find(|same| *same.offsets.start() == jump.to) {
                Some(same) => same.line = same.line.into_iter().chain(line).min(),
                None if is_known => {}
                None => loops.push(Loop { offsets: jump.to..=jump.from, line, kind: jump.kind }),
            }
        }
        loops
    }

    /// A call that has not begun stands just before its first instruction.
    fn offset(&self, position: u64) -> u64 {
        position.saturating_sub(self.origin).saturating_mul(self.scale.max(1))
    }

    fn line(&self, offset: u64) -> Option<u32> {
        self.lines[..self.lines.partition_point(|&(start, _)| start <= offset)].last()?.1
    }

    fn frame(&self, line: Option<u32>) -> Frame {
        Frame {
            function: Some(self.function.clone()),
            file: Some(self.file.clone()).filter(|file| !file.is_empty()),
            line,
            ..Frame::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::JumpKind::*;
    use super::*;

    /// In code that has one instruction on each line.
    fn loop_line(jumps: &[(u64, u64, JumpKind)], seen: RangeInclusive<u64>) -> Option<u32> {
        let code = Code {
            scale: 1,
            lines: (0..100).map(|line| (line.into(), Some(line))).collect(),
            back_jumps: jumps.iter().map(|&(from, to, kind)| BackJump { from, to, kind }).collect(),
            ..Code::default()
        };
        code.loop_around(seen)?.head.line
    }

    #[test]
    fn the_innermost_loop_that_holds_every_sample_is_named() {
        let nested = [(30, 20, While), (40, 10, While)];
        assert_eq!(
            [22..=28, 22..=35, 5..=28].map(|seen| loop_line(&nested, seen)),
            [Some(20), Some(10), None]
        );
    }

    #[test]
    fn a_for_gives_way_to_a_while_around_it() {
        assert_eq!(loop_line(&[(30, 20, For), (40, 10, While)], 22..=28), Some(10));
        assert_eq!(loop_line(&[(30, 20, For), (40, 10, For)], 22..=28), Some(20));
    }

    #[test]
    fn a_handler_belongs_to_the_loop_that_it_resumes() {
        assert_eq!(loop_line(&[(30, 20, While), (90, 25, Resume)], 26..=85), Some(20));
        assert_eq!(loop_line(&[(30, 20, For), (90, 5, Resume)], 22..=28), Some(20));
        assert_eq!(loop_line(&[(90, 5, Resume)], 6..=85), Some(5));
    }
}
