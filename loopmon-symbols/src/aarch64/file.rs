//! An ELF file as a [`Program`].

use std::ops::Range;

use super::decode::Control;
use super::program::{Program, WIDTH};
use crate::file::Binary;
use crate::file::lsda::{self, CallSite};

impl Program for Binary {
    fn word(&self, address: u64) -> Option<u32> {
        self.elf.code_from(address)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    fn piece(&self, address: u64) -> Option<Range<u64>> {
        Binary::piece(self, address)
    }

    fn is_cold(&self, address: u64) -> bool {
        self.symbols().is_cold(address)
    }

    fn depth(&self, address: u64) -> Option<i64> {
        if let Some(go) = self.go_function(address) {
            return go.stack_depth(address)?.try_into().ok();
        }
        let (register, offset) = self.fde(address).filter(|fde| !fde.says_nothing())?.cfa(address)?;
        (register == gimli::AArch64::SP).then_some(offset)
    }

    fn call_sites(&self, piece: u64) -> Vec<CallSite> {
        lsda::call_sites(self, piece)
    }

    fn is_go(&self, address: u64) -> bool {
        self.go_function(address).is_some()
    }

    fn recovery(&self, function: u64) -> Option<u64> {
        self.go_function(function)?.recovery()
    }

    fn never_returns(&self, function: u64) -> bool {
        *self.noreturn_targets.borrow_mut().entry(function).or_insert_with(|| match self.plt_slot(function) {
            Some(slot) => self.is_noreturn_slot(slot),
            // Go's runtime comes back from some calls by switching stacks, with no `ret` in sight.
            None if self.go_function(function).is_some_and(|go| go.is_assembly()) => false,
            None => has_no_way_out(self, function),
        })
    }

    fn grows_stack(&self, function: u64) -> bool {
        let name = self.go_function(function).and_then(|go| go.name());
        name.is_some_and(|name| name.starts_with("runtime.morestack"))
    }
}

/// Goes by the code rather than the name, since a program's own `err` may well return.
fn has_no_way_out(binary: &Binary, function: u64) -> bool {
    let Some(piece) = binary.piece(function) else { return false };
    let mut end = piece.start;
    let mut can_run_on = true;
    for step in binary.sweep(piece.clone()) {
        can_run_on = match step.control() {
            Control::Return | Control::IndirectJump | Control::Unknown => return false,
            Control::Jump(target) | Control::Branch(target) if !piece.contains(&target) => return false,
            Control::Jump(_) | Control::Call(_) | Control::Trap => false,
            Control::Next if step.is_padding() => can_run_on,
            Control::Next | Control::Branch(_) => true,
        };
        end = step.address + WIDTH;
    }
    end == piece.end && !can_run_on
}
