//! Reads one thread's calls from its runtime's records.

pub mod bytecode;
pub mod holder;
mod locals;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use loopmon_runtimes::code::Code;
use loopmon_runtimes::{Call, Held, Linker, Memory, Pages, Reader, Sample, Wanted};

use crate::inspect::stack::{Stack, name_addresses};
use crate::model::Frame;
use crate::process::Thread;

/// A thread can be stopped where its frames are half built.
const TRIES: usize = 4;

pub struct ThreadReader<'a> {
    pub reader: &'a dyn Reader,
    pub thread: Thread<'a>,
    linker: Linker<'a>,
    pages: Arc<dyn Pages>,
    /// The thread's id in its own namespace, and the runtime's record of it.
    state: (i32, u64),
    codes: RefCell<HashMap<u64, Rc<Code>>>,
}

pub struct NamedStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub is_whole: bool,
}

impl<'a> ThreadReader<'a> {
    /// `None` if the linker's thread runs none of the program's code.
    pub fn new(reader: &'a dyn Reader, linker: Linker<'a>) -> Option<Self> {
        let thread = linker.thread;
        let (tid, pages): (_, Arc<dyn Pages>) = (thread.inner_tid().ok()?, Arc::new(thread.memory().ok()?));
        let state = (tid, reader.thread_state(tid, &Memory::new(pages.clone()))?);
        Some(Self { reader, thread, linker, pages, state, codes: RefCell::default() })
    }

    /// The thread's native stack and its calls, at one moment.
    pub fn sample(&self, wanted: Option<Wanted>, longest_pause: &mut Duration) -> Option<(Stack, Sample)> {
        let (reader, state, pages) = (self.reader, self.state, &self.pages);
        let hold = |native: &_| Held::take(reader, state, native, pages.clone(), wanted);
        let (stack, held) =
            Stack::along_with(self.thread, self.linker.modules, self.linker.symbols, 0, hold).ok()?;
        *longest_pause = stack.paused.max(*longest_pause);
        let sample = held.finish(reader, stack.frames.clone());
        Some((stack, sample))
    }

    pub fn code(&self, call: &Call, sample: &Sample) -> Option<Rc<Code>> {
        let known = self.codes.borrow().get(&call.code).cloned();
        known.or_else(|| {
            let code = Rc::new(self.reader.code(call.code, &sample.memory, &self.linker)?);
            Some(self.codes.borrow_mut().entry(call.code).or_insert(code).clone())
        })
    }

    /// The program's own name for the thread, of which the kernel has only part.
    pub fn thread_name(&self) -> Option<String> {
        self.reader.thread_name(self.state.1, &self.thread.name().ok()?, &Memory::new(self.pages.clone()))
    }

    /// Where an interpreter keeps the position of each call, outermost first. The thread is not paused for this,
    /// so the innermost may be of calls that are over.
    pub fn cursors(&self) -> Vec<u64> {
        let calls = self.reader.calls(self.state.1, &Default::default(), &Memory::new(self.pages.clone()));
        calls.list.iter().rev().filter_map(|call| call.cursor).collect()
    }

    /// The native code that the innermost call is in, and then the program's calls. `None` if none has a name.
    pub fn stack(&self, captures: bool, longest_pause: &mut Duration) -> Option<NamedStack> {
        let attempts = (0..TRIES).map_while(|_| {
            let (native, sample) = self.sample(captures.then_some(&<[Call]>::to_vec), longest_pause)?;
            let frame = |call: &Call| {
                let variables = sample.variables.iter().find(|(of, _)| of == call);
                let locals = variables.map(|(_, variables)| locals::texts(variables)).unwrap_or_default();
                Some(Frame { locals, ..self.code(call, &sample)?.frame_at(call.position) })
            };
            let frames: Vec<Frame> = sample.calls.list.iter().filter_map(frame).collect();
            let is_whole = sample.calls.is_whole && frames.len() == sample.calls.list.len();
            Some((native, NamedStack { frames, is_whole }))
        });
        let mut best: Option<(Stack, NamedStack)> = None;
        for attempt in attempts {
            let is_enough = attempt.1.is_whole || attempt.1.frames.len() > loopmon_runtimes::MOST_CALLS / 2;
            best = best
                .filter(|(_, known)| !is_enough && known.frames.len() > attempt.1.frames.len())
                .or(Some(attempt));
            if is_enough {
                break;
            }
        }
        let (native, mut own) = best.filter(|(_, own)| !own.frames.is_empty())?;
        own.frames.splice(..0, self.callees(&native));
        Some(own)
    }

    pub fn native_names(&self, native: &Stack) -> Vec<Frame> {
        native.named_by_symbol(self.linker.modules, self.linker.symbols)
    }

    /// The native frames within the innermost call, without those that only pass a call on.
    fn callees(&self, stack: &Stack) -> Vec<Frame> {
        let native = self.native_names(stack);
        let is_runtimes = |frame: &Frame| frame.module.as_deref() == Some(self.reader.module());
        let evaluator = self.reader.evaluator();
        let is_evaluator = |frame: &Frame| evaluator.is_some() && frame.function.as_deref() == evaluator;
        let is_named = native.iter().any(is_evaluator);
        // A stripped evaluator's cold part has no name.
        let is_own = |frame: &Frame| match is_named {
            _ if frame.is_generated() => true,
            true => is_evaluator(frame),
            false => is_runtimes(frame) && (evaluator.is_some() || self.reader.has_variables()),
        };
        let within: Vec<_> =
            native.iter().take_while(|frame| !is_own(frame)).zip(stack.instructions()).collect();
        // The lines of a runtime's own source take long to find, and say nothing of the program.
        let foreign: Vec<u64> =
            within.iter().filter(|(frame, _)| !is_runtimes(frame)).map(|&(_, at)| at).collect();
        let mut in_source = name_addresses(&foreign, self.linker.modules, self.linker.symbols).into_iter();
        let frames = |(frame, _): (&Frame, u64)| match is_runtimes(frame) {
            true => Vec::from_iter(frame.function.as_deref().is_some_and(is_telling).then(|| frame.clone())),
            false => in_source.next().unwrap_or_default(),
        };
        within.into_iter().flat_map(frames).collect()
    }
}

/// `time_sleep` says what the program is doing, and the functions that pass a call on do not.
fn is_telling(function: &str) -> bool {
    !["Py", "_Py", "Builtins_"].iter().any(|start| function.starts_with(start))
        && !function.to_ascii_lowercase().contains("call")
}
