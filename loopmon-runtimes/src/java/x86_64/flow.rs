//! Follows generated code forward from an instruction, to where its frame or its calls are known.
//!
//! Prologues, epilogues and stubs differ in every release, and this needs to know none of them.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

const MOST_INSTRUCTIONS: usize = 2048;

pub struct Flow<'a> {
    pub code: Range<u64>,
    /// Whether an indirect jump stays within the code. In a stub it goes on to the callee.
    pub has_switches: bool,
    pub bytes_at: Box<dyn Fn(u64) -> Option<[u8; 16]> + 'a>,
    /// Whether the compiler recorded the calls under way there: at a poll, or after a call.
    pub is_point: Box<dyn Fn(u64) -> bool + 'a>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Depth {
    /// The return address is in this slot.
    ReturnsFrom(u64),
    /// The frame is whole when the stack pointer is this.
    WholeAt(u64),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Ahead {
    /// The first point on the shortest way back to the instruction.
    pub in_loop: Option<u64>,
    /// The first point on each way, nearest first.
    pub first: Vec<u64>,
    /// A way leads out of the code without a point.
    pub may_return: bool,
    /// A way leads back to the instruction without a point.
    pub spins: bool,
}

impl Flow<'_> {
    pub fn depth(&self, pc: u64, sp: u64, fp: Option<u64>) -> Option<Depth> {
        let (mut queue, mut seen) = (VecDeque::from([(pc, sp, fp)]), HashSet::from([pc]));
        while let Some((pc, sp, fp)) = queue.pop_front().filter(|_| seen.len() < MOST_INSTRUCTIONS) {
            let Some(instruction) = self.decode(pc) else { continue };
            if self.leaves(&instruction) {
                return Some(Depth::ReturnsFrom(sp));
            }
            if self.is_poll(&instruction) || is_call(&instruction) && (self.is_point)(instruction.next_ip()) {
                return Some(Depth::WholeAt(sp));
            }
            let Some((sp, fp)) = pointers_after(&instruction, sp, fp) else { continue };
            queue.extend(
                self.successors(&instruction).filter(|&next| seen.insert(next)).map(|pc| (pc, sp, fp)),
            );
        }
        None
    }

    pub fn points_ahead(&self, start: u64) -> Ahead {
        let mut ahead = Ahead { in_loop: (self.is_point)(start).then_some(start), ..Ahead::default() };
        let (mut queue, mut seen) = (VecDeque::from([(start, None)]), HashSet::new());
        while ahead.in_loop.is_none()
            && seen.len() < MOST_INSTRUCTIONS
            && let Some((pc, first)) = queue.pop_front()
        {
            let Some(instruction) = self.decode(pc) else { continue };
            ahead.may_return |= first.is_none() && self.leaves(&instruction);
            for next in self.successors(&instruction).filter(|&next| seen.insert((next, first.is_some()))) {
                let point = (first.is_none() && (self.is_point)(next)).then_some(next);
                ahead.first.extend(point);
                match first.or(point) {
                    first if next != start => queue.push_back((next, first)),
                    None => ahead.spins = true,
                    // C2 splits a counted loop in two, of which only the outer polls. Any other point
                    // belongs to what follows the loop.
                    Some(point) if ahead.spins && !self.decode(point).is_some_and(|at| self.is_poll(&at)) => {
                    }
                    point => ahead.in_loop = point,
                }
            }
        }
        ahead
    }

    fn decode(&self, pc: u64) -> Option<Instruction> {
        let instruction = Decoder::with_ip(64, &(self.bytes_at)(pc)?, pc, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(instruction)
    }

    fn is_poll(&self, instruction: &Instruction) -> bool {
        instruction.mnemonic() == Mnemonic::Test
            && instruction.op0_kind() == OpKind::Memory
            && (self.is_point)(instruction.ip())
    }

    /// With nothing but the return address left of the frame.
    fn leaves(&self, instruction: &Instruction) -> bool {
        match instruction.flow_control() {
            FlowControl::Return => true,
            FlowControl::UnconditionalBranch => !self.code.contains(&instruction.near_branch_target()),
            FlowControl::IndirectBranch => !self.has_switches,
            _ => false,
        }
    }

    fn successors(&self, instruction: &Instruction) -> impl Iterator<Item = u64> {
        let (next, target) = (Some(instruction.next_ip()), Some(instruction.near_branch_target()));
        let both = match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Hlt => [None, None],
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => [next, None],
            FlowControl::ConditionalBranch => [next, target],
            FlowControl::UnconditionalBranch => [target, None],
            _ => [None, None],
        };
        both.into_iter().flatten().filter(|pc| self.code.contains(pc))
    }
}

fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

/// The stack pointer and the frame pointer. `None` if the first can no longer be told.
fn pointers_after(instruction: &Instruction, sp: u64, fp: Option<u64>) -> Option<(u64, Option<u64>)> {
    let value = |register| match register {
        Register::RSP => Some(sp),
        Register::RBP => fp,
        _ => None,
    };
    let (target, constant) = (instruction.op0_register(), || instruction.try_immediate(1).ok());
    let result = || match instruction.mnemonic() {
        Mnemonic::Mov => value(instruction.op1_register()),
        Mnemonic::Add => Some(value(target)?.wrapping_add(constant()?)),
        Mnemonic::Sub => Some(value(target)?.wrapping_sub(constant()?)),
        Mnemonic::And => Some(value(target)? & constant()?),
        Mnemonic::Lea if instruction.memory_index() == Register::None => {
            Some(value(instruction.memory_base())?.wrapping_add(instruction.memory_displacement64()))
        }
        _ => None,
    };
    let moved = sp.wrapping_add_signed(instruction.stack_pointer_increment().into());
    Some(match instruction.mnemonic() {
        _ if is_call(instruction) => (sp, fp),
        Mnemonic::Leave => (fp?.wrapping_add(8), None),
        Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test => (moved, fp),
        _ if target == Register::RSP => (result()?, fp),
        _ if target.full_register() == Register::RBP => (moved, result()),
        _ => (moved, fp),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flow<'a>(code: &'a [u8], points: &'a [u64]) -> Flow<'a> {
        Flow {
            code: 0..code.len() as u64,
            has_switches: true,
            bytes_at: Box::new(|pc| {
                Some(std::array::from_fn(|at| *code.get(pc as usize + at).unwrap_or(&0)))
            }),
            is_point: Box::new(|pc| points.contains(&pc)),
        }
    }

    #[test]
    fn the_return_address_is_found_from_every_instruction() {
        // push rbp; mov rbp, rsp; sub rsp, 32; push rax; pop rax; leave; ret
        let code = [0x55, 0x48, 0x8b, 0xec, 0x48, 0x83, 0xec, 0x20, 0x50, 0x58, 0xc9, 0xc3];
        for (pc, sp, fp) in [(0, 1000, 7), (1, 992, 7), (4, 992, 992), (9, 952, 992), (11, 1000, 7)] {
            assert_eq!(flow(&code, &[]).depth(pc, sp, Some(fp)), Some(Depth::ReturnsFrom(1000)), "at {pc}");
        }
        assert_eq!(flow(&code, &[]).depth(9, 952, None), None);
    }

    #[test]
    fn a_frame_is_whole_at_a_poll() {
        // push rbp; sub rsp, 16; test [rax], eax; jmp to the test
        let code = [0x55, 0x48, 0x83, 0xec, 0x10, 0x85, 0x00, 0xeb, 0xfc];
        assert_eq!(flow(&code, &[5]).depth(0, 1000, None), Some(Depth::WholeAt(976)));
    }

    #[test]
    fn a_loops_own_poll_is_preferred_to_a_nearer_call_after_it() {
        // je to the call; nop; nop; test [rax], eax; jmp to the start; call rax; ret
        let code = [0x74, 0x06, 0x90, 0x90, 0x85, 0x00, 0xeb, 0xf8, 0xff, 0xd0, 0xc3];
        let ahead = flow(&code, &[4, 10]).points_ahead(0);
        assert_eq!((ahead.in_loop, ahead.first), (Some(4), vec![10, 4]));
    }

    #[test]
    fn a_call_after_a_loop_without_a_poll_is_not_taken_for_its_place() {
        // nop; jne to the start; call rax; jmp to the start
        let ahead = flow(&[0x90, 0x75, 0xfd, 0xff, 0xd0, 0xeb, 0xf9], &[5]).points_ahead(0);
        assert_eq!(ahead, Ahead { in_loop: None, first: vec![5], may_return: false, spins: true });
    }
}
