//! Chooses where a function's probes go, or says why it cannot have any.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use iced_x86::{Code, EncodingKind, FlowControl, Instruction, InstructionInfoFactory, Mnemonic};
use loopmon_common::Site;

use super::calls::plt_slot;
use super::decode::{general, is_write};
use super::flow::{Departure, Flow, Step};
use super::walk::walk;
use crate::Register;
use crate::control::{MAX_TAIL_CALLEES, Probes};
use crate::file::Binary;

/// What a function and the tail callees followed so far add up to.
#[derive(Clone, Default)]
struct Reach {
    starts: BTreeSet<u64>,
    exits: BTreeSet<u64>,
    code: Vec<Range<u64>>,
    jump_targets: BTreeSet<u64>,
    /// Where each instruction starts and ends.
    instructions: BTreeMap<u64, u64>,
}

pub(crate) fn place(binary: &Binary, flow: &Flow) -> Result<Probes, String> {
    let (entry, overwritten) = entry(flow)?;
    let mut reach = Reach::default();
    reach.add(binary, flow)?;
    if reach.jump_targets.range(flow.start..=entry).next().is_some() {
        return Err("it starts with a loop, so a probe at its entry would fire on every iteration".into());
    }
    let is_run_once = |(cheap, _): &(u64, u8)| reach.jump_targets.range(entry..=*cheap).next().is_none();
    let (entry, entry_depth) = emulated_after(flow, entry).filter(is_run_once).unwrap_or((entry, 0));
    Ok(Probes { entry, entry_depth, exits: reach.exits, code: reach.code, overwritten })
}

fn entry(flow: &Flow) -> Result<(u64, Vec<Register>), String> {
    let mut factory = InstructionInfoFactory::new();
    let mut overwritten = Vec::new();
    let mut address = flow.start;
    while let Some(step) = flow.steps.get(&address) {
        if step.depth != Some(0) {
            return Err("it does not start as a called function does".into());
        }
        if can_hold_probe(&step.instruction) {
            return Ok((address, overwritten));
        }
        if step.instruction.flow_control() != FlowControl::Next {
            break;
        }
        let written =
            factory.info(&step.instruction).used_registers().iter().filter(|used| is_write(used.access()));
        overwritten.extend(written.filter_map(|used| general(used.register())));
        address = step.instruction.next_ip();
    }
    Err("the kernel cannot probe its first instruction".into())
}

/// A conditional jump or a push that follows `entry`, and the stack's depth there in words. The kernel emulates those,
/// which costs a sixth of single-stepping. On the way the call may only compare, and make room on its stack, so its
/// arguments are still as they came.
fn emulated_after(flow: &Flow, entry: u64) -> Option<(u64, u8)> {
    let changes_no_argument = |instruction: &Instruction| match instruction.mnemonic() {
        Mnemonic::Cmp | Mnemonic::Test => true,
        Mnemonic::Sub => instruction.op0_register() == iced_x86::Register::RSP,
        _ => false,
    };
    let Step { instruction, depth } =
        std::iter::successors(flow.steps.get(&entry), |step| flow.steps.get(&step.instruction.next_ip()))
            .find(|step| !changes_no_argument(&step.instruction))?;
    let is_emulated = instruction.is_jcc_short_or_near() || instruction.code() == Code::Push_r64;
    let words = depth.filter(|depth| depth % 8 == 0).and_then(|depth| u8::try_from(depth / 8).ok())?;
    (is_emulated && can_hold_probe(instruction) && words <= Site::DEEPEST_ENTRY)
        .then(|| (instruction.ip(), words))
}

/// The kernel refuses these prefixes. It also picks instructions to emulate by their opcode byte, so
/// some versions take a vector instruction for a jump or a nop, and skip it.
fn can_hold_probe(instruction: &Instruction) -> bool {
    use iced_x86::Register::{CS, DS, ES, SS};
    instruction.mnemonic() != Mnemonic::Endbr64
        && instruction.encoding() == EncodingKind::Legacy
        && !instruction.has_lock_prefix()
        && !matches!(instruction.segment_prefix(), CS | DS | ES | SS)
}

impl Reach {
    fn add(&mut self, binary: &Binary, flow: &Flow) -> Result<(), String> {
        if flow.has_hidden_code {
            return Err(
                "it has an indirect jump whose targets cannot be worked out, so a return could be missed"
                    .into(),
            );
        }
        self.starts.insert(flow.start);
        self.code.extend(flow.pieces.iter().cloned());
        self.jump_targets.extend(&flow.jump_targets);
        self.instructions
            .extend(flow.steps.iter().map(|(&address, step)| (address, step.instruction.next_ip())));
        if self.instructions.values().zip(self.instructions.keys().skip(1)).any(|(end, next)| end > next) {
            return Err("its instructions overlap, so a probe could land inside one".into());
        }
        for &departure in &flow.departures {
            match departure {
                Departure::Exit { at } => self.exit_at(flow, at)?,
                Departure::TailCall { at, target, is_conditional } => match self.follow(binary, target) {
                    Ok(()) => {}
                    Err(_) if !is_conditional => self.exit_at(flow, at)?,
                    Err(_) => return Err("it may or may not leave at a jump that cannot be followed".into()),
                },
                Departure::Unbalanced => {
                    return Err("it leaves with another stack pointer than it entered with".into());
                }
                // Compilers end impossible paths this way too, but then there is a real way out as well.
                Departure::OffTheEnd
                    if flow.departures.iter().any(|other| matches!(other, Departure::Exit { .. })) => {}
                Departure::OffTheEnd => return Err("it runs on past the end of its symbol".into()),
            }
        }
        Ok(())
    }

    fn exit_at(&mut self, flow: &Flow, at: u64) -> Result<(), String> {
        if !can_hold_probe(&flow.steps[&at].instruction) {
            return Err(format!("the kernel cannot probe the instruction at {at:#x}, where it leaves"));
        }
        self.exits.insert(at);
        Ok(())
    }

    /// Adds a tail callee, or on failure changes nothing.
    fn follow(&mut self, binary: &Binary, callee: u64) -> Result<(), String> {
        if self.starts.contains(&callee) {
            return Ok(());
        }
        if self.starts.len() > MAX_TAIL_CALLEES || plt_slot(&binary.elf, callee).is_some() {
            return Err("it is out of reach".into());
        }
        let flow = walk(binary, callee)?;
        let mut wider = self.clone();
        wider.add(binary, &flow)?;
        *self = wider;
        Ok(())
    }
}
