//! Reads the frames of V8, as Node 18 to 26 build it. Only exported symbols are used, so a stripped build
//! will do.
//!
//! Optimised code knows its place only as an offset into the script's text, so that is the position of a call
//! in every tier. A function is known by its `SharedFunctionInfo`.

mod bytecode;
mod compiled;
mod deopt;
mod frames;
mod function;
mod heap;
mod layout;
mod maglev;
mod positions;
mod regex;
mod source;
mod versions;
mod x86_64;

use std::ops::Range;

use loopmon_core::model::Frame;

use self::heap::Heap;
use self::layout::Layout;
use self::source::LineCache;
use crate::code::Code;
use crate::{Calls, Cancellation, Linker, Memory, Reader, RegexMatch, Still};

struct Node {
    module: String,
    layout: Layout,
    /// The machine code that is mapped from files, and so was not generated.
    file_code: Vec<Range<u64>>,
    lines: LineCache,
}

pub fn find(linker: &Linker, memory: &Memory) -> Option<Box<dyn Reader>> {
    if !cfg!(target_arch = "x86_64") {
        return None;
    }
    linker.program_and(&["libnode"]).into_iter().find_map(|module| {
        let layout = Layout::read(|names| linker.addresses(module, names), memory)?;
        Some(Box::new(Node {
            module: linker.modules.mapping_of(module)?.module_name()?,
            layout,
            file_code: linker.modules.code.iter().map(|mapping| mapping.addresses.clone()).collect(),
            lines: LineCache::default(),
        }) as _)
    })
}

impl Node {
    fn heap<'a>(&'a self, memory: &'a Memory) -> Heap<'a> {
        Heap { layout: &self.layout, memory, file_code: &self.file_code }
    }
}

impl Reader for Node {
    fn cancellation(&self, _: i32, _: &Memory) -> Result<Cancellation, String> {
        Ok(Cancellation::Inspector)
    }

    fn describe(&self) -> String {
        format!("Node {}", self.layout.version.node)
    }

    fn module(&self) -> &str {
        &self.module
    }

    /// The native stack has all that is needed, in a worker thread too.
    fn thread_state(&self, _tid: i32, _memory: &Memory) -> Option<u64> {
        Some(0)
    }

    fn hold(&self, _state: u64, still: &Still, memory: &Memory) {
        frames::hold(self.heap(memory), still);
    }

    fn calls(&self, _state: u64, still: &Still, memory: &Memory) -> Calls {
        frames::calls(self.heap(memory), still)
    }

    fn code(&self, code: u64, memory: &Memory, _linker: &Linker) -> Option<Code> {
        function::describe(self.heap(memory), code, &self.lines)
    }

    fn regex(&self, _calls: &Calls, still: &Still, _native: &[Frame], memory: &Memory) -> Option<RegexMatch> {
        regex::under_way(self.heap(memory), still)
    }
}
