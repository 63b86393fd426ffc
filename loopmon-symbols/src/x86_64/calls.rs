//! What a call leads to: a stub of the procedure linkage table, or a function that never returns.

use iced_x86::{FlowControl, Instruction, Mnemonic};

use super::decode::{decode, sweep};
use crate::file::{Binary, Elf};

/// The slot of the global offset table that the code at `address` only jumps through.
pub(crate) fn plt_slot(elf: &Elf, address: u64) -> Option<u64> {
    let mut first = decode(elf, address, u64::MAX)?;
    if first.mnemonic() == Mnemonic::Endbr64 {
        first = decode(elf, first.next_ip(), u64::MAX)?;
    }
    (first.is_jmp_near_indirect() && first.is_ip_rel_memory_operand()).then(|| first.ip_rel_memory_address())
}

/// The call that would push `return_address`, if the bytes before it can be read as one.
pub(crate) fn call_before(elf: &Elf, return_address: u64) -> Option<Instruction> {
    [5, 2, 3, 6, 7, 4].into_iter().find_map(|length| {
        let call = decode(elf, return_address.checked_sub(length)?, return_address)?;
        let is_call = call.is_call_near_indirect()
            || (call.is_call_near() && elf.code_from(call.near_branch_target()).is_some());
        (is_call && call.next_ip() == return_address).then_some(call)
    })
}

/// What follows such a call need not be code.
pub(super) fn never_returns(binary: &Binary, call: &Instruction) -> bool {
    if !call.is_call_near() {
        return call.is_ip_rel_memory_operand() && binary.is_noreturn_slot(call.ip_rel_memory_address());
    }
    let target = call.near_branch_target();
    *binary.noreturn_targets.borrow_mut().entry(target).or_insert_with(|| {
        match plt_slot(&binary.elf, target) {
            Some(slot) => binary.is_noreturn_slot(slot),
            // Go's runtime comes back from some calls by switching stacks, with no `ret` in sight.
            None if binary.go_function(target).is_some_and(|go| go.is_assembly()) => false,
            None => has_no_way_out(binary, target),
        }
    })
}

/// Goes by the code rather than the name, since a program's own `err` may well return.
fn has_no_way_out(binary: &Binary, function: u64) -> bool {
    let Some(piece) = binary.piece(function) else { return false };
    let mut end = piece.start;
    let mut can_run_on = true;
    for instruction in sweep(&binary.elf, &piece) {
        match instruction.flow_control() {
            FlowControl::Return | FlowControl::IndirectBranch => return false,
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
                if !piece.contains(&instruction.near_branch_target()) =>
            {
                return false;
            }
            _ => {}
        }
        end = instruction.next_ip();
        if instruction.mnemonic() != Mnemonic::Nop {
            use Mnemonic::{Call, Hlt, Int3, Jmp, Ud2};
            can_run_on = !matches!(instruction.mnemonic(), Call | Hlt | Int3 | Jmp | Ud2);
        }
    }
    end == piece.end && !can_run_on
}
