//! Follows control flow from a function's entry. Only a word reached this way is known to be an
//! instruction: literal pools lie among the code, and a breakpoint in one would corrupt the target.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use super::decode::{Control, Instruction};
use super::program::{Program, WIDTH};
use crate::control::reached;
use crate::file::lsda::CallSite;

const MAX_INSTRUCTIONS: usize = 1 << 19;
const MAX_PIECES: usize = 64;

/// The instructions that control can reach in one function, and how it passes between them.
#[derive(Default)]
pub(crate) struct Flow {
    pub(super) start: u64,
    /// The body, and then the cold parts.
    pub pieces: Vec<Range<u64>>,
    pub(super) steps: BTreeMap<u64, Instruction>,
    edges: BTreeSet<(u64, u64)>,
    /// Where jumps go, except Go's jump back to the entry after growing the stack.
    pub(super) jump_targets: BTreeSet<u64>,
    pub(super) departures: Vec<(Instruction, Departure)>,
    /// The code that an indirect jump may lead to, and that was not reached. Jump tables are not read.
    pub(super) hidden: Vec<Instruction>,
}

/// A way for control to leave the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Departure {
    Return,
    TailCall(u64),
    /// With the stack as it was at the entry: a tail call, or a `switch` in a function without a frame.
    IndirectJump,
    /// It leaves with the stack pointer elsewhere.
    Unbalanced,
    /// It runs past its last instruction.
    OffTheEnd,
}

/// A place to go on from, and what is known there.
#[derive(Clone, Copy)]
struct Path {
    address: u64,
    /// How far the stack pointer is below its value at the entry.
    depth: Option<i64>,
    /// The last call on the way here was Go's, to grow the stack.
    grew_stack: bool,
}

struct Walk<'a, P> {
    program: &'a P,
    flow: Flow,
    /// An instruction takes its stack depth from the first path to reach it, so the sure ones go to the
    /// front. At the back go those after a call, which may not return.
    pending: VecDeque<Path>,
    call_sites: Vec<CallSite>,
}

pub(crate) fn walk(program: &impl Program, start: u64) -> Result<Flow, String> {
    let flow = Flow { start, ..Flow::default() };
    let mut walk = Walk { program, flow, pending: VecDeque::new(), call_sites: Vec::new() };
    walk.piece_at(start).map_err(|_| "neither its symbol nor an unwind table says where it ends")?;
    // A cold part of a stripped file looks like a function, but starts inside a frame.
    if program.depth(start).is_some_and(|depth| depth != 0) {
        return Err("it does not start as a called function does".into());
    }
    walk.run(start, Some(0))?;
    if let Some(address) = program.recovery(start) {
        walk.run(address, program.depth(address))?;
    }
    let mut flow = walk.flow;
    flow.require_no_data(program)?;
    if flow.steps.values().any(|step| step.control() == Control::IndirectJump) {
        let all = flow.pieces.iter().flat_map(|piece| program.sweep(piece.clone()));
        flow.hidden =
            all.filter(|word| !flow.steps.contains_key(&word.address) && !word.is_padding()).collect();
    }
    Ok(flow)
}

impl Flow {
    pub(super) fn owns(&self, address: u64) -> bool {
        self.pieces.iter().any(|piece| piece.contains(&address))
    }

    /// The instructions that can run from `begin` up to any of `ends`, if all of them are known.
    pub fn reachable(&self, begin: u64, ends: &[u64]) -> Option<Vec<Range<u64>>> {
        if !self.hidden.is_empty() {
            return None;
        }
        let code = reached(&self.edges, begin, ends).into_iter();
        code.map(|address| self.steps.contains_key(&address).then(|| address..address + WIDTH)).collect()
    }

    /// A call that was wrongly taken to return can lead into data, which the code's own references give away.
    fn require_no_data(&self, program: &impl Program) -> Result<(), String> {
        for step in self.steps.values() {
            // Go keeps no tables among its code, and takes the return address of some calls.
            let table = || step.address_taken().filter(|&at| program.follows_call(at) && !program.is_go(at));
            let data = step.literal().or_else(|| table().map(|start| start..start.saturating_add(1)));
            if let Some((address, _)) = data.and_then(|data| self.steps.range(data).next()) {
                return Err(format!("the word at {address:#x} could be an instruction or data"));
            }
        }
        Ok(())
    }
}

impl<P: Program> Walk<'_, P> {
    fn run(&mut self, address: u64, depth: Option<i64>) -> Result<(), String> {
        self.pending.push_back(Path { address, depth, grew_stack: false });
        while let Some(path) = self.pending.pop_front() {
            if self.flow.steps.contains_key(&path.address) {
                continue;
            }
            if self.flow.steps.len() == MAX_INSTRUCTIONS {
                return Err("it is too large to follow".into());
            }
            self.follow(path)?;
        }
        Ok(())
    }

    fn follow(&mut self, path: Path) -> Result<(), String> {
        let invalid = || format!("the word at {:#x} is not an instruction that loopmon knows", path.address);
        let piece = self.piece_at(path.address)?;
        let step = self.program.instruction(path.address).ok_or_else(invalid)?;
        self.flow.steps.insert(path.address, step);
        match step.control() {
            Control::Next => {
                let depth = path.depth.zip(step.stack_change()).map(|(depth, change)| depth - change);
                self.fall_through(step, &piece, Path { depth, ..path });
            }
            Control::Jump(target) => self.jump(step, target, path),
            Control::Branch(target) => {
                self.jump(step, target, path);
                self.fall_through(step, &piece, path);
            }
            Control::Call(target) => self.call(target, &piece, path)?,
            Control::IndirectJump if self.is_balanced(path) => self.depart(step, Departure::IndirectJump),
            // Where the depth was lost, as when the stack pointer is reloaded, trust the convention.
            Control::Return if path.depth.is_none() || self.is_balanced(path) => {
                self.depart(step, Departure::Return);
            }
            Control::Return => self.depart(step, Departure::Unbalanced),
            Control::IndirectJump | Control::Trap => {}
            Control::Unknown => return Err(invalid()),
        }
        Ok(())
    }

    fn depart(&mut self, step: Instruction, departure: Departure) {
        self.flow.departures.push((step, departure));
    }

    fn go(&mut self, path: Path, target: u64) {
        self.flow.edges.insert((path.address, target));
        self.pending.push_front(Path { address: target, ..path });
    }

    fn may_go(&mut self, path: Path, target: u64) {
        self.flow.edges.insert((path.address, target));
        self.pending.push_back(Path { address: target, ..path });
    }

    fn fall_through(&mut self, step: Instruction, piece: &Range<u64>, path: Path) {
        if path.address + WIDTH < piece.end {
            self.go(path, path.address + WIDTH);
        } else if path.depth == Some(0) {
            self.depart(step, Departure::OffTheEnd);
        }
    }

    fn call(&mut self, target: Option<u64>, piece: &Range<u64>, mut path: Path) -> Result<(), String> {
        if target.is_some_and(|target| target != piece.start && piece.contains(&target)) {
            return Err("it calls into its own middle, so its returns cannot be told apart".into());
        }
        path.grew_stack = target.is_some_and(|target| self.program.grows_stack(target));
        let site = self.call_sites.partition_point(|site| site.calls.end <= path.address);
        if let Some(site) = self.call_sites.get(site).filter(|site| site.calls.contains(&path.address)) {
            self.may_go(path, site.landing_pad);
        }
        let returns = path.grew_stack || !target.is_some_and(|target| self.program.never_returns(target));
        if returns && path.address + WIDTH < piece.end {
            self.may_go(path, path.address + WIDTH);
        }
        Ok(())
    }

    fn jump(&mut self, step: Instruction, target: u64, path: Path) {
        if !(path.grew_stack && target == self.flow.start) {
            self.flow.jump_targets.insert(target);
        }
        if !self.flow.owns(target) {
            let piece = self.program.piece(target).filter(|_| self.program.plt_slot(target).is_none());
            let is_other_function =
                !self.program.is_cold(target) && piece.as_ref().is_none_or(|piece| piece.start == target);
            if is_other_function && self.is_balanced(path) {
                return self.depart(step, Departure::TailCall(target));
            }
            // Compilers send an impossible branch to a label just past the function.
            if is_other_function && self.flow.pieces.iter().any(|piece| piece.end == target) {
                return;
            }
            if piece.is_none() {
                return self.depart(step, Departure::Unbalanced);
            }
        }
        self.go(path, target);
    }

    /// Whether the stack pointer is where it was at the entry.
    fn is_balanced(&self, path: Path) -> bool {
        path.depth == Some(0) || self.program.depth(path.address) == Some(0)
    }

    /// The piece that holds `address`, which from now on belongs to this function.
    fn piece_at(&mut self, address: u64) -> Result<Range<u64>, String> {
        if let Some(piece) = self.flow.pieces.iter().find(|piece| piece.contains(&address)) {
            return Ok(piece.clone());
        }
        let piece = self.program.piece(address).filter(|_| self.flow.pieces.len() < MAX_PIECES);
        let piece = piece.ok_or_else(|| format!("it jumps to {address:#x}, in code of unknown extent"))?;
        self.call_sites.extend(self.program.call_sites(piece.start));
        self.call_sites.sort_by_key(|site| site.calls.start);
        self.flow.pieces.push(piece.clone());
        Ok(piece)
    }
}
