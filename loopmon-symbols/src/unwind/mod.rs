//! Walks a copied stack, by the most exact means that each frame allows.

mod aarch64;
mod code;
mod stack;
mod x86_64;

use std::rc::Rc;

use self::code::Code;
use crate::file::Binary;
use crate::machine::Machine;
use crate::protocol::Mapping;
use crate::{StackFrame, StackSample};

/// `open` gives the file of a mapping, by its index.
pub(crate) fn unwind(
    mappings: &[Mapping],
    sample: &StackSample,
    open: &mut dyn FnMut(usize) -> Option<Rc<Binary>>,
) -> Vec<StackFrame> {
    let mut code = Code::new(mappings, open, sample.pc);
    match code.machine {
        Machine::X86_64 => x86_64::unwind(&mut code, sample),
        Machine::Aarch64 => aarch64::unwind(&mut code, sample),
    }
}
