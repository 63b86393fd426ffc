//! The ways past a frame that nothing describes, such as a JIT compiler's.

use super::frame::{Frame, RBP, Step, only_rbp};
use super::rules;
use crate::unwind::code::{Code, Site};
use crate::unwind::stack::Stack;
use crate::x86_64::{call_before, plt_slot};

pub(super) fn step(code: &mut Code<'_>, site: Option<&Site>, frame: &Frame, stack: &Stack<'_>) -> Step {
    if let Some(step) = by_frame_pointer(code, frame, stack) {
        return step;
    }
    let Some(cfa) = scan(code, site, frame, stack) else { return Step::default() };
    // A table that lacked only rbp can now restore it, so that the next frame needs no scan.
    let by_table = site.and_then(|site| {
        let fde = site.binary.fde(site.address)?;
        Some(rules::restore(&fde, &fde.row(site.address)?, cfa, frame, stack))
    });
    by_table.filter(|step| step.caller.is_some()).unwrap_or_else(|| Step::called(cfa, only_rbp(None), stack))
}

fn by_frame_pointer(code: &mut Code<'_>, frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    let rbp = frame.registers[RBP].filter(|&rbp| rbp >= frame.sp && rbp % 8 == 0)?;
    let (saved_rbp, return_address) = (stack.word(rbp)?, stack.word(rbp.checked_add(8)?)?);
    let is_plausible = match code.site(return_address) {
        Some(site) => call_before(&site.binary.elf, site.address).is_some(),
        // Generated code cannot be checked, but the chain must go on up the stack.
        None => saved_rbp > rbp && stack.word(saved_rbp).is_some() && stack.word(return_address).is_none(),
    };
    is_plausible.then(|| Step::called(rbp + 16, only_rbp(Some(saved_rbp)), stack))
}

/// The address above the nearest word that looks like this frame's return address.
fn scan(code: &mut Code<'_>, site: Option<&Site>, frame: &Frame, stack: &Stack<'_>) -> Option<u64> {
    let function = site.and_then(|site| Some((site, site.binary.piece(site.address)?.start)));
    let mut indirect = None;
    let mut other = None;
    for (slot, word) in (frame.sp..u64::MAX - 8).step_by(8).map_while(|slot| Some((slot, stack.word(slot)?)))
    {
        let Some(caller) = code.site(word) else { continue };
        let Some(call) = call_before(&caller.binary.elf, caller.address) else { continue };
        let Some((site, start)) = function else { return Some(slot + 8) };
        // Locals hold stale return addresses, so a call that names this very function is worth more.
        let target = call.near_branch_target();
        if std::rc::Rc::ptr_eq(&site.binary, &caller.binary) && target == start {
            return Some(slot + 8);
        }
        let could_lead_here = !call.is_call_near() || plt_slot(&caller.binary.elf, target).is_some();
        if could_lead_here { &mut indirect } else { &mut other }.get_or_insert(slot + 8);
    }
    indirect.or(other)
}
