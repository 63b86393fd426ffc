//! Chooses where a function's probes go, or says why it cannot have any.

use std::collections::BTreeSet;
use std::ops::Range;

use super::decode::{Control, Instruction};
use super::program::{Program, WIDTH};
use super::walk::{Departure, Flow, walk};
use crate::Register;
use crate::control::{MAX_TAIL_CALLEES, Probes};

/// What a function and the tail callees followed so far add up to.
#[derive(Clone, Default)]
struct Reach {
    starts: BTreeSet<u64>,
    exits: BTreeSet<u64>,
    code: Vec<Range<u64>>,
    jump_targets: BTreeSet<u64>,
}

pub(crate) fn place(program: &impl Program, flow: &Flow) -> Result<Probes, String> {
    let (entry, overwritten) = entry(flow)?;
    let mut reach = Reach::default();
    reach.add(program, flow)?;
    if reach.jump_targets.range(flow.start..=entry).next().is_some() {
        return Err("it starts with a loop, so a probe at its entry would fire on every iteration".into());
    }
    Ok(Probes { entry, entry_depth: 0, exits: reach.exits, code: reach.code, overwritten })
}

/// The instructions that it passes over change neither the stack pointer nor the return address, except
/// to sign it.
fn entry(flow: &Flow) -> Result<(u64, Vec<Register>), String> {
    const LINK: Register = Register(30);
    let mut overwritten = Vec::new();
    let mut address = flow.start;
    while let Some(step) = flow.steps.get(&address) {
        match step.fills() {
            _ if step.can_hold_probe() => return Ok((address, overwritten)),
            Some(register) if register != LINK => overwritten.push(register),
            _ if step.is_guard() => {}
            _ => break,
        }
        address += WIDTH;
    }
    Err("the kernel cannot probe its first instruction".into())
}

/// The cases of a `switch` may go unseen if the function leaves only by ways that were seen.
fn may_hide_exit(flow: &Flow) -> bool {
    let has_doubtful_exit = flow.departures.iter().any(|&(_, how)| how == Departure::IndirectJump);
    let leads_out = |target| !flow.owns(target) || target == flow.start;
    flow.hidden.iter().any(|word| match word.control() {
        Control::Jump(target) | Control::Branch(target) => has_doubtful_exit || leads_out(target),
        Control::Return | Control::IndirectJump | Control::Unknown => true,
        Control::Next | Control::Call(_) | Control::Trap => has_doubtful_exit,
    })
}

impl Reach {
    fn add(&mut self, program: &impl Program, flow: &Flow) -> Result<(), String> {
        if may_hide_exit(flow) {
            return Err("it has a jump table, which loopmon does not read on aarch64, so a return could be \
                        missed; mark it with LOOPMON_CALL, or build it with -fno-jump-tables"
                .into());
        }
        self.starts.insert(flow.start);
        self.code.extend(flow.pieces.iter().cloned());
        self.jump_targets.extend(&flow.jump_targets);
        for &(step, departure) in &flow.departures {
            match departure {
                Departure::Return | Departure::IndirectJump => self.exit_at(step)?,
                Departure::TailCall(target) => match self.follow(program, target) {
                    Ok(()) => {}
                    Err(_) if step.control() == Control::Jump(target) => self.exit_at(step)?,
                    Err(_) => return Err("it may or may not leave at a jump that cannot be followed".into()),
                },
                Departure::Unbalanced => {
                    return Err("it leaves with another stack pointer than it entered with".into());
                }
                // Compilers end impossible paths this way too, but then there is a real way out as well.
                Departure::OffTheEnd if flow.departures.iter().any(|&(_, how)| how == Departure::Return) => {}
                Departure::OffTheEnd => return Err("it runs on past the end of its symbol".into()),
            }
        }
        Ok(())
    }

    fn exit_at(&mut self, step: Instruction) -> Result<(), String> {
        if !step.can_hold_probe() {
            return Err(format!(
                "it leaves at {:#x} by an instruction that authenticates its address, such as `retaa`, \
                 which the kernel cannot probe; mark it with LOOPMON_CALL",
                step.address
            ));
        }
        self.exits.insert(step.address);
        Ok(())
    }

    /// Adds a tail callee, or on failure changes nothing.
    fn follow(&mut self, program: &impl Program, callee: u64) -> Result<(), String> {
        if self.starts.contains(&callee) {
            return Ok(());
        }
        if self.starts.len() > MAX_TAIL_CALLEES || program.plt_slot(callee).is_some() {
            return Err("it is out of reach".into());
        }
        let mut wider = self.clone();
        wider.add(program, &walk(program, callee)?)?;
        *self = wider;
        Ok(())
    }
}
