//! Walks a thread's control frames, which lie in an array at the top of each fiber's stack.

use super::heap::Heap;
use super::iseq::Iseq;
use super::layout::{frame, imemo};
use super::{Ruby, threads};
use crate::code::Code;
use crate::scripting::jit;
use crate::{Call, MOST_CALLS, Still};

/// In `rb_method_entry_t`, and in its definition.
const DEFINITION: u64 = 16;
const OWNER: u64 = 32;
const ORIGINAL_NAME: u64 = 32;

/// Reading a call's code takes several pages of a pause's budget. Outer calls are neither half pushed nor out of date.
const CHECKED_CALLS: usize = 16;

impl Ruby {
    /// `None` unless it comes to the outermost call.
    pub(super) fn walk(&self, thread: u64, still: &Still, heap: Heap, list: &mut Vec<Call>) -> Option<()> {
        let memory = heap.memory;
        let mut context = memory.pointer(thread, self.layout.context)?;
        let mut is_generated = self.jit.place(still, memory).is_some();
        for _ in 0..MOST_CALLS {
            let [stack, words, innermost] = memory.get::<[u64; 3]>(context, 0)?;
            let top =
                stack.checked_add(words.checked_mul(8)?).filter(|top| (stack..=*top).contains(&innermost))?;
            for address in (innermost..top).step_by(self.layout.frame_bytes as usize) {
                let is_innermost = list.is_empty() && address == innermost;
                match self.call_at(address, list.len() < CHECKED_CALLS, heap) {
                    Some(Some(_)) if list.len() == MOST_CALLS => return None,
                    Some(Some(call)) if is_innermost && is_generated => {
                        list.push(self.in_generated_code(call, heap))
                    }
                    Some(call) => list.extend(call),
                    // It is still being pushed.
                    None if is_innermost => {}
                    None => return None,
                }
            }
            let Some(resumer) = threads::resumer(context, memory) else { return Some(()) };
            (context, is_generated) = (resumer, false);
        }
        None
    }

    /// `Some(None)` for a frame that a backtrace leaves out.
    fn call_at(&self, address: u64, checks_code: bool, heap: Heap) -> Option<Option<Call>> {
        let memory = heap.memory;
        let ep = memory.pointer(address, frame::EP)?;
        let call = |code| Call { code, position: None, frame: address, cursor: None };
        match memory.word(ep, 0)? & frame::MAGIC_MASK {
            frame::DUMMY | frame::IFUNC => Some(None),
            frame::CFUNC => {
                let entry = memory.word(ep.checked_sub(16)?, 0)?;
                (!checks_code || heap.is_imemo(entry, imemo::METHOD_ENTRY)).then_some(Some(call(entry)))
            }
            frame::METHOD | frame::BLOCK | frame::CLASS | frame::TOP | frame::EVAL | frame::RESCUE => {
                let (code, pc) = (memory.word(address, frame::ISEQ)?, memory.word(address, frame::PC)?);
                if checks_code {
                    let iseq = Iseq::at(code, heap)?;
                    if iseq.is_builtin() {
                        return Some(Some(call(code)));
                    }
                    // YJIT pushes a frame without a `pc`.
                    if !(iseq.addresses().start..=iseq.addresses().end).contains(&pc) {
                        return self.jit.is_on().then_some(Some(call(code)));
                    }
                }
                let cursor = (!self.jit.is_on()).then_some(address + frame::PC);
                Some(Some(Call { position: pc.checked_sub(1), cursor, ..call(code) }))
            }
            _ => None,
        }
    }

    fn in_generated_code(&self, call: Call, heap: Heap) -> Call {
        let is_telling = |&position: &u64| {
            Iseq::at(call.code, heap).is_some_and(|iseq| {
                let offset = position.saturating_sub(iseq.addresses().start);
                jit::is_in_last_loop(offset, &self.while_loops(&iseq))
            })
        };
        Call { position: call.position.filter(is_telling), ..call }
    }

    /// The name of the method that a call of C or of the core runs.
    pub(super) fn core_method(&self, code: u64, heap: Heap) -> Option<String> {
        if let Some(iseq) = Iseq::at(code, heap) {
            return iseq.is_builtin().then(|| iseq.label())?;
        }
        let definition =
            heap.is_imemo(code, imemo::METHOD_ENTRY).then(|| heap.memory.pointer(code, DEFINITION))??;
        self.identifier(heap.memory.word(definition, ORIGINAL_NAME)?, heap)
    }

    pub(super) fn c_function(&self, entry: u64, heap: Heap) -> Option<Code> {
        let method = self.core_method(entry, heap)?;
        let function = match self.class_name(heap.memory.word(entry, OWNER)?, heap) {
            Some(owner) => format!("{owner}#{method}"),
            None => method,
        };
        Some(Code { function, ..Code::default() })
    }
}
