//! The exact ways to unwind a frame: the compiler's tables, and the code itself.

use gimli::{CfaRule, EvaluationResult, Location, RegisterRule, UnwindExpression, Value, X86_64};

use super::frame::{Frame, RBP, RSP, Step, only_rbp};
use crate::file::cfi::{Fde, Row};
use crate::file::go::GoFunction;
use crate::flow::Flow;
use crate::unwind::code::Site;
use crate::unwind::stack::Stack;
use crate::x86_64::decode;

/// rbx, rbp and r12 to r15.
const CALLEE_SAVED: [usize; 6] = [3, RBP, 12, 13, 14, 15];

/// `mov rax, SYS_rt_sigreturn; syscall`, which a signal handler returns to.
const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

/// `None` leaves the frame to guesswork.
pub(super) fn step(site: &Site, frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    let binary = &site.binary;
    let pc = site.address + u64::from(frame.is_at_return);
    if binary.elf.read(pc) == Some(SIGRETURN) {
        return Some(signal_frame(frame, stack).unwrap_or_default());
    }
    if let Some(function) = binary.go_function(site.address) {
        return Some(go_frame(&function, pc, frame, stack).unwrap_or_default());
    }
    if let Some(fde) = binary.fde(site.address) {
        return described_frame(site, &fde, frame, stack);
    }
    match plt_depth(site) {
        Some(depth) => Some(Step::called(frame.sp.checked_add(depth + 8)?, frame.registers, stack)),
        None => cfa_from_code(site, frame).map(|cfa| Step::called(cfa, only_rbp(None), stack)),
    }
}

/// The kernel left a `ucontext_t` here. Not every C library describes that in a table.
fn signal_frame(frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    const REGISTERS_AT: u64 = 40;
    /// The place in `gregs` of each register, by DWARF number, and last the program counter's.
    const SLOTS: [u64; 17] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
    let [registers @ .., pc] = SLOTS.map(|slot| stack.word(frame.sp.checked_add(REGISTERS_AT + slot * 8)?));
    let caller = Frame { pc: pc?, sp: registers[RSP]?, registers, is_at_return: false };
    Some(Step { cfa: Some(caller.sp), caller: Some(caller) })
}

fn go_frame(function: &GoFunction<'_>, pc: u64, frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    if function.ends_the_stack() {
        return None;
    }
    // By `pc` itself, as the runtime does: the calls that it injects return to the instruction that
    // they interrupted, and the byte before that may be at another depth.
    let depth = function.stack_depth(pc).or_else(|| function.stack_depth(pc - 1))?;
    Some(Step::called(frame.sp.checked_add(depth + 8)?, only_rbp(None), stack))
}

fn described_frame(site: &Site, fde: &Fde<'_>, frame: &Frame, stack: &Stack<'_>) -> Option<Step> {
    let row = fde.row(site.address)?;
    if row.register(X86_64::RA) == Some(RegisterRule::Undefined) {
        return Some(Step::default());
    }
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            frame.register(*register).and_then(|base| base.checked_add_signed(*offset))
        }
        CfaRule::Expression(expression) => evaluate(fde, expression, None, frame, stack),
    };
    let cfa = cfa.or_else(|| cfa_from_code(site, frame))?;
    Some(restore(fde, &row, cfa, frame, stack))
}

/// Applies a row's rules, once the frame's address is known.
pub(super) fn restore(fde: &Fde<'_>, row: &Row, cfa: u64, frame: &Frame, stack: &Stack<'_>) -> Step {
    let value = |register: gimli::Register| match row.register(register) {
        None if CALLEE_SAVED.contains(&register.0.into()) => frame.register(register),
        Some(RegisterRule::SameValue) => frame.register(register),
        Some(RegisterRule::Offset(offset)) => match cfa.checked_add_signed(offset)? {
            // An epilogue has popped it, and the table need not say so.
            slot if slot < frame.sp && register != X86_64::RA => None,
            slot => stack.word(slot),
        },
        Some(RegisterRule::ValOffset(offset)) => cfa.checked_add_signed(offset),
        Some(RegisterRule::Register(other)) => frame.register(other),
        Some(RegisterRule::Expression(slot)) => stack.word(evaluate(fde, &slot, Some(cfa), frame, stack)?),
        Some(RegisterRule::ValExpression(value)) => evaluate(fde, &value, Some(cfa), frame, stack),
        _ => None,
    };
    let registers = std::array::from_fn(|number| value(gimli::Register(number as u16)));
    let sp = registers[RSP].unwrap_or(cfa);
    let caller =
        value(X86_64::RA).map(|pc| Frame { pc, sp, registers, is_at_return: !fde.is_signal_frame() });
    Step { cfa: Some(cfa), caller }
}

fn evaluate(
    fde: &Fde<'_>,
    expression: &UnwindExpression<usize>,
    cfa: Option<u64>,
    frame: &Frame,
    stack: &Stack<'_>,
) -> Option<u64> {
    let mut evaluation = fde.expression(expression)?;
    evaluation.set_max_iterations(1000);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(frame.register(register)?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(stack.word(address)?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result().first()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}

/// Adds up what the function has pushed and reserved. A sleeping thread's rbp is not known, so this
/// is the only exact way past a frame that the tables describe by rbp.
fn cfa_from_code(site: &Site, frame: &Frame) -> Option<u64> {
    let Site { binary, address } = site;
    let mut known = binary.fixed_depths.borrow_mut();
    let depth = known.entry(*address).or_insert_with(|| match Flow::around(binary, *address)? {
        Flow::X86_64(flow) => flow.fixed_depth(*address),
        Flow::Aarch64(_) => None,
    });
    frame.sp.checked_add((*depth)?)?.checked_add(8)
}

/// Some linkers write no table for the procedure linkage table. Only lazy binding pushes anything.
fn plt_depth(site: &Site) -> Option<u64> {
    const HEADER_PUSH: u64 = 6;
    const HEADER: u64 = 16;
    let elf = &site.binary.elf;
    let offset_in = |name| {
        let (start, bytes) = elf.section(name)?;
        site.address.checked_sub(start).filter(|&offset| offset < bytes.len() as u64)
    };
    if [".plt.sec", ".plt.got", ".iplt"].into_iter().any(|name| offset_in(name).is_some()) {
        return Some(0);
    }
    let offset = offset_in(".plt")?;
    let has_header = decode(elf, site.address - offset, u64::MAX)?.mnemonic() == iced_x86::Mnemonic::Push;
    Some(match offset {
        0..HEADER_PUSH if has_header => 8,
        HEADER_PUSH..HEADER if has_header => 16,
        _ if decode(elf, site.address, u64::MAX)?.is_jmp_short_or_near() => 8,
        _ => 0,
    })
}
