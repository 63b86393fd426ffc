//! Follows control flow from a function's entry. Only a byte reached this way is known to be an
//! instruction, and a breakpoint on any other byte would corrupt the target.

use std::collections::VecDeque;
use std::ops::Range;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::calls::{never_returns, plt_slot};
use super::decode::{decode, sweep};
use super::flow::{Departure, Flow, Step};
use super::jump_table::Layout;
use super::values::Values;
use crate::file::Binary;
use crate::file::lsda::{self, CallSite};

const MAX_INSTRUCTIONS: usize = 1 << 19;
const MAX_PIECES: usize = 64;

/// A place to go on from, and what is known there.
#[derive(Clone)]
struct Path {
    address: u64,
    values: Values,
    /// The last call on the way here was Go's, to grow the stack.
    grew_stack: bool,
}

struct Walk<'a> {
    binary: &'a Binary,
    flow: Flow,
    /// An instruction takes its stack depth from the first path to reach it, so the sure ones go to the
    /// front. At the back go those that may be false: a call may not return, a table may have ended.
    pending: VecDeque<Path>,
    call_sites: Vec<CallSite>,
    layout: Layout,
    factory: InstructionInfoFactory,
    has_switch: bool,
    /// It has an indirect jump that was taken for a tail call, but could be a switch.
    has_doubtful_exit: bool,
    has_lost_jump: bool,
}

/// Follows the function that starts at `start`.
pub(crate) fn walk(binary: &Binary, start: u64) -> Result<Flow, String> {
    let mut walk = Walk {
        binary,
        flow: Flow { start, ..Flow::default() },
        pending: VecDeque::new(),
        call_sites: Vec::new(),
        layout: Layout::default(),
        factory: InstructionInfoFactory::new(),
        has_switch: false,
        has_doubtful_exit: false,
        has_lost_jump: false,
    };
    walk.piece_at(start).map_err(|_| "neither its symbol nor an unwind table says where it ends")?;
    // A cold part of a stripped file looks like a function, but starts inside a frame.
    let depth = match binary.fde(start).map(|fde| fde.cfa(start)) {
        None => Some(0),
        Some(Some((gimli::X86_64::RSP, offset))) => offset.checked_sub(8),
        Some(_) => None,
    };
    walk.pending.push_back(Path { address: start, values: Values::at_depth(depth), grew_stack: false });
    walk.run()?;
    if let Some(go) = binary.go_function(start)
        && let Some(address) = go.recovery()
    {
        let values = Values::at_depth(go.stack_depth(address).map(|depth| depth as i64));
        walk.pending.push_back(Path { address, values, grew_stack: false });
        walk.run()?;
    }
    walk.flow.has_hidden_code = walk.has_hidden_code();
    Ok(walk.flow)
}

impl Walk<'_> {
    fn run(&mut self) -> Result<(), String> {
        while let Some(path) = self.pending.pop_front() {
            let depth = path.values.depth();
            self.flow.depth_varies |= depth.is_none();
            if let Some(step) = self.flow.steps.get(&path.address) {
                self.flow.depth_varies |= step.depth != depth;
                continue;
            }
            if self.flow.steps.len() == MAX_INSTRUCTIONS {
                return Err("it is too large to follow".into());
            }
            let piece = self.piece_at(path.address)?;
            let instruction = decode(&self.binary.elf, path.address, piece.end)
                .ok_or_else(|| format!("the bytes at {:#x} are not a valid instruction", path.address))?;
            self.flow.steps.insert(path.address, Step { instruction, depth });
            self.follow(&instruction, &piece, path)?;
        }
        Ok(())
    }

    fn follow(
        &mut self,
        instruction: &Instruction,
        piece: &Range<u64>,
        mut path: Path,
    ) -> Result<(), String> {
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Call => self.call(instruction, piece, path)?,
            _ if matches!(instruction.mnemonic(), Mnemonic::Int3 | Mnemonic::Hlt) => {}
            FlowControl::Exception => {}
            FlowControl::Return => {
                let is_plain = instruction.mnemonic() == Mnemonic::Ret;
                // Where the depth was lost, as when the stack pointer is reloaded, trust the convention.
                let is_balanced = path.values.depth().is_none() || self.is_balanced(&path);
                let exit = Departure::Exit { at: path.address };
                self.flow.departures.push(if is_plain && is_balanced { exit } else { Departure::Unbalanced });
            }
            FlowControl::IndirectBranch => self.indirect_jump(instruction, &path),
            FlowControl::UnconditionalBranch if is_direct => self.jump(instruction, path),
            FlowControl::UnconditionalBranch => self.flow.departures.push(Departure::Unbalanced),
            _ if is_direct => {
                let side =
                    |taken| Path { values: path.values.after_branch(instruction, taken), ..path.clone() };
                self.jump(instruction, side(true));
                self.fall_through(instruction, piece, side(false));
            }
            _ => {
                path.values.execute(instruction, &mut self.factory);
                self.fall_through(instruction, piece, path);
            }
        }
        Ok(())
    }

    fn fall_through(&mut self, instruction: &Instruction, piece: &Range<u64>, path: Path) {
        if instruction.next_ip() < piece.end {
            self.flow.edges.insert((path.address, instruction.next_ip()));
            self.pending.push_front(Path { address: instruction.next_ip(), ..path });
        } else if path.values.depth() == Some(0) {
            self.flow.departures.push(Departure::OffTheEnd);
        }
    }

    fn may_go(&mut self, path: &Path, target: u64) {
        if self.flow.edges.insert((path.address, target)) {
            self.pending.push_back(Path { address: target, ..path.clone() });
        }
    }

    fn call(&mut self, call: &Instruction, piece: &Range<u64>, mut path: Path) -> Result<(), String> {
        let target = call.near_branch_target();
        if call.is_call_near() && target != piece.start && piece.contains(&target) {
            return Err("it calls into its own middle, so its returns cannot be told apart".into());
        }
        path.values.return_from_call();
        let callee = self.binary.go_function(target).and_then(|go| go.name());
        path.grew_stack = callee.is_some_and(|name| name.starts_with("runtime.morestack"));

        let site = self.call_sites.partition_point(|site| site.calls.end <= call.ip());
        if let Some(site) = self.call_sites.get(site).filter(|site| site.calls.contains(&call.ip())) {
            self.may_go(&path, site.landing_pad);
        }
        let is_last = call.next_ip() >= piece.end
            || self.binary.fde(call.ip()).is_some_and(|fde| fde.range().end == call.next_ip());
        if !is_last && (path.grew_stack || !never_returns(self.binary, call)) {
            self.may_go(&path, call.next_ip());
        }
        Ok(())
    }

    fn jump(&mut self, jump: &Instruction, path: Path) {
        let target = jump.near_branch_target();
        if !(path.grew_stack && target == self.flow.start) {
            self.flow.jump_targets.insert(target);
        }
        if !self.owns(target) {
            let is_cold = self.binary.symbols().is_cold(target);
            let is_stub = !is_cold && plt_slot(&self.binary.elf, target).is_some();
            let piece = self.binary.piece(target).filter(|_| !is_stub);
            let is_other_function = !is_cold && piece.as_ref().is_none_or(|piece| piece.start == target);
            if is_other_function && self.is_balanced(&path) {
                let is_conditional = jump.flow_control() != FlowControl::UnconditionalBranch;
                return self.flow.departures.push(Departure::TailCall {
                    at: path.address,
                    target,
                    is_conditional,
                });
            }
            // Compilers send an impossible branch to a label just past the function.
            if is_other_function && self.flow.pieces.iter().any(|piece| piece.end == target) {
                return;
            }
            if piece.is_none() {
                return self.flow.departures.push(Departure::Unbalanced);
            }
        }
        self.flow.edges.insert((path.address, target));
        self.pending.push_front(Path { address: target, ..path });
    }

    fn indirect_jump(&mut self, jump: &Instruction, path: &Path) {
        let table = path.values.table_of(jump);
        let targets = table.map(|table| self.layout.targets(self.binary, &self.flow.pieces, table));
        if let Some(targets) = targets.filter(|targets| !targets.is_empty()) {
            self.has_switch = true;
            for target in targets {
                self.flow.jump_targets.insert(target);
                self.may_go(path, target);
            }
        } else if self.is_balanced(path) && table.is_none_or(|table| table.base.is_none()) {
            // A jump through one fixed slot, of the global offset table or a vtable, is no switch.
            self.has_doubtful_exit |=
                jump.op0_kind() != OpKind::Memory || jump.memory_index() != Register::None;
            self.flow.departures.push(Departure::Exit { at: path.address });
        } else {
            self.has_lost_jump = true;
        }
    }

    /// Whether the stack pointer is where it was at the entry.
    fn is_balanced(&self, path: &Path) -> bool {
        let address = path.address;
        if let Some(go) = self.binary.go_function(address) {
            return go.stack_depth(address) == Some(0);
        }
        let by_table = || {
            let fde = self.binary.fde(address).filter(|fde| !fde.says_nothing());
            fde.and_then(|fde| fde.cfa(address)) == Some((gimli::X86_64::RSP, 8))
        };
        path.values.depth() == Some(0) || by_table()
    }

    fn owns(&self, address: u64) -> bool {
        self.flow.pieces.iter().any(|piece| piece.contains(&address))
    }

    /// The piece that holds `address`, which from now on belongs to this function.
    fn piece_at(&mut self, address: u64) -> Result<Range<u64>, String> {
        if let Some(piece) = self.flow.pieces.iter().find(|piece| piece.contains(&address)) {
            return Ok(piece.clone());
        }
        let piece = self.binary.piece(address).filter(|_| self.flow.pieces.len() < MAX_PIECES);
        let piece = piece.ok_or_else(|| format!("it jumps to {address:#x}, in code of unknown extent"))?;
        self.call_sites.extend(lsda::call_sites(self.binary, piece.start));
        self.call_sites.sort_by_key(|site| site.calls.start);
        self.flow.pieces.push(piece.clone());
        Ok(piece)
    }

    /// An indirect jump that was not fully understood matters only if there is code left for it to reach.
    fn has_hidden_code(&self) -> bool {
        if !self.has_switch && !self.has_doubtful_exit && !self.has_lost_jump {
            return false;
        }
        let unreached: Vec<_> = sweep(&self.binary.elf, &self.flow.pieces[0])
            .filter(|instruction| !self.flow.steps.contains_key(&instruction.ip()))
            .filter(|instruction| !matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3))
            .collect();
        if !self.has_doubtful_exit && !self.has_lost_jump {
            let leaves = [FlowControl::Return, FlowControl::IndirectBranch];
            return unreached.iter().any(|instruction| leaves.contains(&instruction.flow_control()));
        }
        // Dead ends hide nothing, like the `abort()` that follows a call which never returns anyway.
        unreached.chunk_by(|first, second| first.next_ip() == second.ip()).any(|run| !self.is_dead_end(run))
    }

    fn is_dead_end(&self, run: &[Instruction]) -> bool {
        let is_call = |instruction: &Instruction| instruction.mnemonic() == Mnemonic::Call;
        let stops = |instruction: &Instruction| {
            instruction.flow_control() == FlowControl::Exception
                || (is_call(instruction) && never_returns(self.binary, instruction))
        };
        run.last().is_some_and(stops)
            && run.iter().all(|step| step.flow_control() == FlowControl::Next || is_call(step) || stops(step))
    }
}
