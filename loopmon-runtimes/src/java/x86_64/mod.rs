//! Walks a thread's Java frames on x86-64.
//!
//! A compiled frame has a fixed size, and an interpreted one a frame pointer. Either ends with its caller's
//! frame pointer and its return address. Each return address must be one that the JVM knows, or the walk ends.

mod flow;
mod innermost;

use std::ops::Range;

use super::code_cache::{Blob, CodeCache, Scope};
use super::structs::Structs;
use super::threads::Anchor;
use super::{HotSpot, virtual_threads};
use crate::{Call, Calls, MOST_CALLS, Memory, Still};

/// How far below an interpreted frame's pointer each of these is.
const CALLERS_SP: u64 = 8;
const CALLEES_SP: u64 = 16;
const METHOD: u64 = 24;
const LOCALS: u64 = 56;
/// How far above its stack pointer an interpreted frame is sought.
const MOST_OPERAND_BYTES: u64 = 8 << 10;

pub struct Unwinder {
    cache: CodeCache,
    /// How far below an interpreted frame's pointer its place in the bytecode is. Only one slot lies lower.
    position_slot: u64,
    /// Where a call that the JVM made to Java code returns.
    call_stub_return: u64,
    /// From that stub's frame pointer to its `JavaCallWrapper`, and from there to the anchor.
    wrapper: i64,
    wrapper_anchor: u64,
    /// In the stub of a foreign function's call to Java, and in the data in its frame.
    upcall: Option<(u64, u64)>,
}

/// A frame whose call is under way.
#[derive(Clone, Copy)]
struct Frame {
    pc: u64,
    sp: u64,
    /// `None` where it has to be sought.
    fp: Option<u64>,
}

enum Next {
    Frame(Frame),
    End,
}

struct Walk<'a> {
    jvm: &'a HotSpot,
    unwinder: &'a Unwinder,
    cache: &'a CodeCache,
    memory: &'a Memory,
    thread: u64,
    stack: Range<u64>,
    calls: Vec<Call>,
}

impl Unwinder {
    pub fn new(structs: &Structs, release: u32, memory: &Memory) -> Option<Self> {
        let field = |name| structs.field(&[name]);
        Some(Self {
            cache: CodeCache::new(structs, release, memory)?,
            // JDK 9 added a slot for the method's class.
            position_slot: if release == 8 { 56 } else { 64 },
            call_stub_return: structs.value(&["StubRoutines::_call_stub_return_address"], memory)?,
            wrapper: 8 * i64::from(structs.constant(&["frame::entry_frame_call_wrapper_offset"])?),
            wrapper_anchor: field("JavaCallWrapper::_anchor")?,
            upcall: field("UpcallStub::_frame_data_offset").zip(field("UpcallStub::FrameData::jfa")),
        })
    }

    pub fn calls(&self, jvm: &HotSpot, thread: u64, still: &Still, memory: &Memory) -> Option<Calls> {
        let stack = jvm.threads.stack(thread, memory)?;
        let mut walk =
            Walk { jvm, unwinder: self, cache: &self.cache, memory, thread, stack, calls: Vec::new() };
        let anchor = jvm.threads.last_anchor(thread, memory);
        let mut is_whole = anchor.and_then(|anchor| walk.run(walk.anchored(anchor)?)).is_some();
        // An anchor is set a few instructions before it can be used.
        if walk.calls.is_empty() {
            is_whole = walk.innermost(still).and_then(|next| walk.run(next)).is_some();
        }
        is_whole &= walk.calls.len() <= MOST_CALLS;
        walk.calls.truncate(MOST_CALLS);
        Some(Calls { list: walk.calls, is_whole })
    }
}

impl Walk<'_> {
    /// `None` unless it reaches the outermost frame.
    fn run(&mut self, mut next: Next) -> Option<()> {
        let mut lowest = self.stack.start;
        while let Next::Frame(frame) = next {
            let is_in_order = (lowest..self.stack.end).contains(&frame.sp) && frame.sp.is_multiple_of(8);
            (is_in_order && self.calls.len() <= MOST_CALLS).then_some(())?;
            (lowest, next) = (frame.sp + 8, self.step(frame)?);
        }
        Some(())
    }

    fn step(&mut self, frame: Frame) -> Option<Next> {
        if frame.pc == self.unwinder.call_stub_return {
            let wrapper = self.memory.word(frame.fp?.checked_add_signed(self.unwinder.wrapper)?, 0)?;
            (frame.sp..self.stack.end).contains(&wrapper).then_some(())?;
            return self.before_native(wrapper.checked_add(self.unwinder.wrapper_anchor)?);
        }
        if self.cache.interpreter.contains(&frame.pc) {
            let fp = frame.fp.or_else(|| self.seek_interpreted(frame.sp))?;
            let scope = (frame.sp..self.stack.end).contains(&fp).then(|| self.interpreted(fp))??;
            return self.leave_interpreted(fp, scope);
        }
        let blob = self.cache.blob_at(frame.pc, self.memory)?;
        if blob.is_method() {
            let scopes = self.compiled(&blob, frame)?;
            return self.leave_compiled(&scopes, frame.sp + blob.frame_size);
        }
        if blob.name.starts_with("upcall_stub") {
            let (data, anchor) = self.unwinder.upcall?;
            let data = frame.sp + u64::from(self.memory.get::<u32>(blob.address, data)?);
            return self.before_native(data.checked_add(anchor)?);
        }
        match blob.frame_size {
            0 if self.calls.is_empty() => None,
            // The only such stub to which Java code returns is the one that thaws a virtual thread's frames.
            0 => self.frozen(frame.sp),
            size => self.caller(frame.sp + size).map(Next::Frame),
        }
    }

    /// The frame that a fixed frame, which ends at `end`, returns to.
    fn caller(&self, end: u64) -> Option<Frame> {
        let [fp, pc] = self.memory.get(end.checked_sub(16)?, 0)?;
        Some(Frame { pc, sp: end, fp: Some(fp) })
    }

    fn anchored(&self, Anchor { pc, sp, fp }: Anchor) -> Option<Next> {
        let pc = if pc == 0 { self.memory.word(sp.checked_sub(8)?, 0)? } else { pc };
        Some(Next::Frame(Frame { pc, sp, fp: Some(fp) }))
    }

    /// A call from native code keeps the anchor of the Java frames that led to it, if any did.
    fn before_native(&self, anchor: u64) -> Option<Next> {
        let anchor = self.jvm.threads.anchor_at(anchor, self.memory)?;
        if anchor.sp == 0 { Some(Next::End) } else { self.anchored(anchor) }
    }

    fn below(&self, fp: u64, slot: u64) -> Option<u64> {
        self.memory.word(fp.checked_sub(slot)?, 0)
    }

    /// `None` unless the frame's place lies within its method.
    fn interpreted(&self, fp: u64) -> Option<Scope> {
        let (method, place) = (self.below(fp, METHOD)?, self.below(fp, self.unwinder.position_slot)?);
        let code = self.jvm.methods.bytecode(method, self.memory)?;
        let length = code.end - code.start;
        if code.contains(&place) {
            return Some(Scope { method, position: Some(place - code.start) });
        }
        // A small number shows little, so the method must have a name too.
        self.jvm.methods.name(method, &self.jvm.classes, self.memory)?;
        match length {
            0 => [0, code.start].contains(&place).then_some(Scope { method, position: None }),
            // JDK 8 keeps an index there during a collection.
            _ => (self.jvm.release == 8 && place < length).then_some(Scope { method, position: Some(place) }),
        }
    }

    /// Only operands and monitors lie between an interpreted frame's stack pointer and its fixed part.
    fn seek_interpreted(&self, sp: u64) -> Option<u64> {
        let first = sp + self.unwinder.position_slot + 8;
        (first..self.stack.end.min(first + MOST_OPERAND_BYTES)).step_by(8).find(|&fp| {
            self.memory.word(fp, 8).is_some_and(|pc| self.cache.contains(pc))
                && self.below(fp, CALLERS_SP).is_some_and(|sp| (fp..self.stack.end).contains(&sp))
                && self.interpreted(fp).is_some()
        })
    }

    fn leave_interpreted(&mut self, fp: u64, scope: Scope) -> Option<Next> {
        self.add(&[scope], fp + 16);
        Some(Next::Frame(Frame { sp: self.below(fp, CALLERS_SP)?, ..self.caller(fp + 16)? }))
    }

    fn compiled(&self, blob: &Blob, frame: Frame) -> Option<Vec<Scope>> {
        let compiled = self.cache.compiled(blob, self.memory).filter(|_| blob.frame_size > 0)?;
        if compiled.is_native() {
            return Some(vec![Scope { method: compiled.method, position: None }]);
        }
        let pc = self.cache.return_address(blob, frame.pc, frame.sp, self.memory)?;
        self.cache.scopes_at(&compiled, pc, self.memory)
    }

    /// As in a thread dump, a virtual thread's stack ends where its carrier entered it.
    fn leave_compiled(&mut self, scopes: &[Scope], end: u64) -> Option<Next> {
        if let [Scope { method, position: None }] = *scopes
            && self.jvm.methods.name(method, &self.jvm.classes, self.memory)? == "enterSpecial"
        {
            return (!self.calls.is_empty()).then_some(Next::End);
        }
        self.add(scopes, end);
        self.caller(end).map(Next::Frame)
    }

    /// A frame in the heap keeps its links as counts of words, since a collector can move it. So these calls
    /// are all given the address `at`, where they would be on the stack.
    fn frozen(&mut self, at: u64) -> Option<Next> {
        let chunks = virtual_threads::chunks(self.jvm, self.thread, self.memory)?;
        let linked = |address: u64, words: u64| address.wrapping_add(words.wrapping_mul(8));
        for chunk in &chunks {
            let (mut link, mut sp) = (chunk.start, chunk.start);
            while link.checked_add(16)? < chunk.end {
                let frame = Frame { sp, ..self.caller(link)? };
                (self.calls.len() <= MOST_CALLS && (link..chunk.end).contains(&sp)).then_some(())?;
                if self.cache.interpreter.contains(&frame.pc) {
                    let fp =
                        Some(linked(link - 16, frame.fp?)).filter(|fp| (link..chunk.end).contains(fp))?;
                    self.add(&[self.interpreted(fp)?], at);
                    let is_last = linked(fp + 8, self.below(fp, LOCALS)?) >= chunk.end;
                    (link, sp) =
                        (if is_last { chunk.end } else { fp + 16 }, linked(fp, self.below(fp, CALLERS_SP)?));
                } else {
                    let blob = self.cache.blob_at(frame.pc, self.memory).filter(Blob::is_method)?;
                    self.add(&self.compiled(&blob, frame)?, at);
                    (link, sp) = (sp + blob.frame_size, sp + blob.frame_size);
                }
            }
        }
        (!chunks.is_empty()).then_some(Next::End)
    }

    fn add(&mut self, scopes: &[Scope], frame: u64) {
        let call = |scope: &Scope| Call { code: scope.method, position: scope.position, frame, cursor: None };
        self.calls.extend(scopes.iter().map(call));
    }
}
