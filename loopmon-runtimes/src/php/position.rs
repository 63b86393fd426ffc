//! Where the innermost call stands. Its frame says so only as of the last instruction that could throw.

use super::function::{self, Function, OP_BYTES};
use super::layout::frame;
use crate::scripting::jit::{self, Jit};
use crate::{Memory, Still};

/// By DWARF number, the registers that the interpreter and the JIT reserve for the frame and the instruction.
const REGISTERS: [usize; 2] = if cfg!(target_arch = "x86_64") { [14, 15] } else { [27, 28] };
/// How far up the stack a helper is taken to have saved them.
const SAVED_WORDS: u64 = 32;
/// As many as a pause can afford to read.
pub const MOST_OPS_IN_PAUSE: u64 = 8192;

/// As the frame has it.
pub fn recorded(call: u64, function: &Function, memory: &Memory) -> Option<u64> {
    memory.word(call, frame::OP).filter(|&op| is_in(function, op))
}

pub fn innermost(call: u64, function: &Function, jit: &Jit, still: &Still, memory: &Memory) -> Option<u64> {
    let recorded = recorded(call, function, memory);
    let Some(registers) = &still.registers else { return recorded };
    let [running, op] = REGISTERS.map(|number| registers.get(number).copied().unwrap_or(0));
    // As a recursive call returns, the registers are still the callee's.
    let is_callees =
        running != call && memory.word(running, frame::FUNCTION) == memory.word(call, frame::FUNCTION);
    let in_register = Some(op).filter(|&op| is_in(function, op) && !is_callees);
    if let Some(pc) = jit.place(still, memory) {
        return in_generated_code(pc, function, [recorded, in_register], jit, memory);
    }
    let pushed = || {
        let pairs = (0..SAVED_WORDS).map_while(|index| memory.get::<[u64; 2]>(still.sp, 8 * index));
        pairs.filter(|&[running, op]| running == call && is_in(function, op)).map(|[_, op]| op).next()
    };
    in_register.or_else(pushed).or(recorded)
}

/// Some instruction of the loop that runs. `old` are those at which the call is known to have been.
fn in_generated_code(
    pc: u64,
    function: &Function,
    old: [Option<u64>; 2],
    jit: &Jit,
    memory: &Memory,
) -> Option<u64> {
    let (start, ops) = (function.addresses().start, function.ops(MOST_OPS_IN_PAUSE, memory));
    let jumps = function::back_jumps(&ops);
    let mut old = old.into_iter().flatten().map(|op| op - start);
    // The instruction at which a trace begins has the trace as its handler, and traces lie in the order made.
    let entry = (function::offsets().zip(&ops))
        .filter(|(_, op)| op.handler <= pc && jit.holds(op.handler))
        .max_by_key(|(_, op)| op.handler)
        .map(|(offset, _)| offset);
    let traced = entry.and_then(|entry| {
        let around = jumps.iter().map(|jump| jump.to..=jump.from).filter(|offsets| offsets.contains(&entry));
        let outermost = around.max_by_key(|offsets| offsets.end() - offsets.start())?;
        Some(old.clone().find(|offset| outermost.contains(offset)).unwrap_or(entry))
    });
    traced.or_else(|| old.find(|&offset| jit::is_in_last_loop(offset, &jumps))).map(|offset| start + offset)
}

fn is_in(function: &Function, op: u64) -> bool {
    let addresses = function.addresses();
    addresses.contains(&op) && (op - addresses.start).is_multiple_of(OP_BYTES)
}
