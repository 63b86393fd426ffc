//! The first frames of a thread that was stopped in Java code, at an instruction where the JVM never looks.

use super::flow::{Depth, Flow};
use super::{CALLEES_SP, CALLERS_SP, Frame, METHOD, Next, Walk};
use crate::Still;
use crate::java::code_cache::{Blob, Compiled, Scope};

/// By DWARF number.
const RBP: usize = 6;
/// The interpreter's place in the bytecode, and on a method's entry its caller's stack pointer.
const R13: usize = 13;
/// A stub can call another.
const MOST_STUBS: usize = 4;

impl Walk<'_> {
    /// Adds the calls of the innermost Java frame.
    pub(super) fn innermost(&mut self, still: &Still) -> Option<Next> {
        let mut frame = match &still.registers {
            Some(registers) if self.cache.contains(still.pc) => {
                self.stack.contains(&still.sp).then_some(())?;
                if self.cache.interpreter.contains(&still.pc) {
                    return self.in_interpreter(still.sp, registers);
                }
                Frame { pc: still.pc, sp: still.sp, fp: registers.get(RBP).copied() }
            }
            // Java code calls native functions that cannot block, such as the clock's, without an anchor.
            _ => {
                let first = still.frames.iter().find(|frame| self.cache.contains(frame.pc))?;
                Frame { pc: first.pc, sp: first.sp, fp: None }
            }
        };
        for _ in 0..MOST_STUBS {
            self.stack.contains(&frame.sp).then_some(())?;
            if self.cache.interpreter.contains(&frame.pc) {
                return self.below_helper(frame.sp);
            }
            let blob = self.cache.blob_at(frame.pc, self.memory)?;
            if blob.is_method() {
                let compiled = self.cache.compiled(&blob, self.memory)?;
                // The JVM's links between method handles have no frame, and are no calls.
                if blob.frame_size > 0 {
                    return self.in_compiled(&blob, &compiled, frame);
                }
            }
            frame = self.leave(&blob, None, frame)?;
        }
        None
    }

    fn flow<'a>(&'a self, blob: &Blob, compiled: Option<&'a Compiled>) -> Flow<'a> {
        Flow {
            code: blob.code.clone(),
            has_switches: compiled.is_some_and(|compiled| !compiled.is_native()),
            bytes_at: Box::new(|pc| self.memory.get(pc, 0)),
            is_point: Box::new(move |pc| {
                compiled.is_some_and(|code| self.cache.is_point(code, pc, self.memory))
            }),
        }
    }

    /// The frame may be partly built or partly gone.
    fn leave(&self, blob: &Blob, compiled: Option<&Compiled>, frame: Frame) -> Option<Frame> {
        let end = match self.flow(blob, compiled).depth(frame.pc, frame.sp, frame.fp) {
            Some(Depth::ReturnsFrom(slot)) => slot.checked_add(8)?,
            Some(Depth::WholeAt(sp)) => sp.checked_add(blob.frame_size)?,
            None => frame.sp + blob.frame_size,
        };
        (frame.sp + 8..self.stack.end).contains(&end).then_some(())?;
        let caller = self.caller(end)?;
        let fp = match () {
            // Compiled code uses the register freely, so a stale value could lead to some outer frame.
            () if self.cache.interpreter.contains(&caller.pc) => None,
            () if end - 16 < frame.sp => frame.fp,
            () => caller.fp,
        };
        Some(Frame { fp, ..caller })
    }

    fn in_compiled(&mut self, blob: &Blob, compiled: &Compiled, frame: Frame) -> Option<Next> {
        let caller = self.leave(blob, Some(compiled), frame)?;
        let scopes = self.scopes_near(blob, compiled, frame.pc)?;
        self.leave_compiled(&scopes, caller.sp).map(|next| match next {
            Next::Frame(_) => Next::Frame(caller),
            Next::End => Next::End,
        })
    }

    /// Between safepoints the compilers record nothing. In a loop, the answer is that of a thread dump: the
    /// next safepoint on the way round. Elsewhere it is the calls on which the nearest safepoints agree.
    fn scopes_near(&self, blob: &Blob, compiled: &Compiled, pc: u64) -> Option<Vec<Scope>> {
        let scopes_at = |point| self.cache.scopes_at(compiled, point, self.memory);
        let ahead = self.flow(blob, Some(compiled)).points_ahead(pc);
        if let Some(point) = ahead.in_loop {
            return scopes_at(point);
        }
        let before = self.cache.point_before(compiled, pc, self.memory).map(|(point, _)| point);
        let mut chains = ahead.first.into_iter().chain(before).map(scopes_at);
        let Some(nearest) = chains.next() else {
            return Some(vec![Scope { method: compiled.method, position: None }]);
        };
        let mut nearest = nearest?;
        let mut shared = if ahead.may_return || before.is_none() && !ahead.spins { 1 } else { nearest.len() };
        for chain in chains {
            // Two calls are the same only if their callers stand at the same place.
            let (chain, mut same_caller) = (chain?, true);
            let is_same = |(ours, theirs): &(&Scope, &Scope)| {
                std::mem::replace(&mut same_caller, ours == theirs) && ours.method == theirs.method
            };
            shared = shared.min(nearest.iter().rev().zip(chain.iter().rev()).take_while(is_same).count());
        }
        Some(nearest.split_off(nearest.len() - shared))
    }

    fn in_interpreter(&mut self, sp: u64, registers: &[u64]) -> Option<Next> {
        let (fp, r13) = (*registers.get(RBP)?, *registers.get(R13)?);
        (sp..self.stack.end).contains(&fp).then_some(())?;
        if fp - sp <= self.unwinder.position_slot {
            // The frame is being built, so its call has not begun.
            let sp = if sp == fp { r13 } else { self.below(fp, CALLERS_SP)? };
            return Some(Next::Frame(Frame { sp, ..self.caller(fp + 16)? }));
        }
        let saved = self.interpreted(fp)?;
        let code = self.jvm.methods.bytecode(self.below(fp, METHOD)?, self.memory)?;
        let position = match () {
            () if code.contains(&r13) => Some(r13 - code.start),
            () if self.below(fp, CALLEES_SP)? == 0 => None,
            // A method is being entered or left. If a compiled one called it, this frame is further out.
            () if registers.iter().any(|&word| self.is_compiled(word)) || self.hides_compiled(sp..fp) => {
                return None;
            }
            () => saved.position,
        };
        self.leave_interpreted(fp, Scope { position, ..saved })
    }

    /// The interpreter saves its place before it calls a method, but not before it calls a stub or a helper.
    fn below_helper(&mut self, sp: u64) -> Option<Next> {
        let fp = self.seek_interpreted(sp).filter(|&fp| !self.hides_compiled(sp..fp))?;
        let (saved, is_calling) = (self.interpreted(fp)?, self.below(fp, CALLEES_SP)? != 0);
        self.leave_interpreted(fp, Scope { position: saved.position.filter(|_| is_calling), ..saved })
    }

    fn hides_compiled(&self, slots: std::ops::Range<u64>) -> bool {
        slots.step_by(8).any(|slot| self.memory.word(slot, 0).is_none_or(|word| self.is_compiled(word)))
    }

    fn is_compiled(&self, pc: u64) -> bool {
        !self.cache.interpreter.contains(&pc)
            && self.cache.blob_at(pc, self.memory).is_some_and(|blob| blob.is_method())
    }
}
