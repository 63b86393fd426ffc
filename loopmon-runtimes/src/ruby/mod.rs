//! Reads the frames of CRuby 3.1 to 4.0. Only exported symbols are used, so a stripped build will do.

mod frames;
mod heap;
mod instructions;
mod iseq;
mod iterations;
mod layout;
mod names;
mod regex;
mod roots;
mod saved;
mod threads;
mod values;

use loopmon_core::model::Frame;
use loopmon_process::Mapping;

use self::heap::Heap;
use self::instructions::InstructionSet;
use self::iseq::Iseq;
use self::layout::Layout;
use self::roots::Roots;
use crate::code::Code;
use crate::scripting::{self, jit::Jit};
use crate::{Call, Calls, Linker, Memory, Reader, RegexMatch, Still, Value, Variable};

struct Ruby {
    module: String,
    layout: Layout,
    roots: Roots,
    instructions: InstructionSet,
    class_name_offset: Option<u64>,
    range_class: u64,
    jit: Jit,
}

pub fn find(linker: &Linker, memory: &Memory) -> Option<Box<dyn Reader>> {
    linker.program_and(&["libruby"]).into_iter().find_map(|module| {
        let [Some(entry), Some(version), Some(object_class), Some(range_class)] =
            linker.addresses(module, &["ruby_run_node", "ruby_api_version", "rb_cObject", "rb_cRange"])[..]
        else {
            return None;
        };
        let layout = Layout::of(memory.get::<[i32; 2]>(version, 0)?.into())?;
        let heap = Heap { layout: &layout, memory };
        Some(Box::new(Ruby {
            module: linker.modules.maps.at(entry)?.module_name()?,
            roots: Roots::find(linker, module, heap)?,
            instructions: InstructionSet::find(linker, module, memory).unwrap_or_default(),
            class_name_offset: names::class_name_offset(memory.word(object_class, 0)?, heap),
            range_class: memory.word(range_class, 0)?,
            jit: generated_code(&linker.modules.maps.0),
            layout,
        }) as _)
    })
}

/// YJIT reserves its room at once, and makes it executable as it fills it.
fn generated_code(mappings: &[Mapping]) -> Jit {
    let is_jits = |mapping: &Mapping| {
        mapping.inode == 0
            && !mapping.is_writable
            && !mapping.is_named("[vdso]")
            && !mapping.is_named("[vsyscall]")
    };
    let rooms = mappings
        .chunk_by(|low, high| is_jits(low) && is_jits(high) && low.addresses.end == high.addresses.start);
    let rooms = rooms.filter(|room| room.iter().any(|mapping| is_jits(mapping) && mapping.is_executable));
    Jit(rooms.filter_map(|room| Some(room.first()?.addresses.start..room.last()?.addresses.end)).collect())
}

impl Ruby {
    fn heap<'a>(&'a self, memory: &'a Memory) -> Heap<'a> {
        Heap { layout: &self.layout, memory }
    }
}

impl Reader for Ruby {
    fn describe(&self) -> String {
        format!("CRuby {}.{}", self.layout.version.0, self.layout.version.1)
    }

    fn module(&self) -> &str {
        &self.module
    }

    fn evaluator(&self) -> Option<&'static str> {
        Some("vm_exec_core")
    }

    fn thread_state(&self, tid: i32, memory: &Memory) -> Option<u64> {
        threads::find(self.roots.vm, tid, &self.layout, memory)
    }

    fn hold(&self, state: u64, still: &Still, memory: &Memory) {
        if let Some(innermost) = self.calls(state, still, memory).list.first() {
            self.operands_of_match(innermost, self.heap(memory));
        }
    }

    fn calls(&self, state: u64, still: &Still, memory: &Memory) -> Calls {
        let mut list = Vec::new();
        let is_whole = self.walk(state, still, self.heap(memory), &mut list).is_some();
        Calls { list, is_whole }
    }

    fn code(&self, code: u64, memory: &Memory, _: &Linker) -> Option<Code> {
        let heap = self.heap(memory);
        Iseq::at(code, heap).map_or_else(|| self.c_function(code, heap), |iseq| self.code_of(&iseq))
    }

    /// A frame's `pc` is already past the instruction that runs.
    fn position(&self, word: u64) -> u64 {
        word.saturating_sub(1)
    }

    fn has_variables(&self) -> bool {
        true
    }

    fn variables(&self, call: &Call, memory: &Memory) -> Vec<Variable> {
        self.locals(call, self.heap(memory)).unwrap_or_default()
    }

    fn iterators(
        &self,
        call: &Call,
        calls: &[Call],
        variables: &[Variable],
        memory: &Memory,
    ) -> Vec<Variable> {
        let iterations = self.iterations_around(call, calls, self.heap(memory)).into_iter();
        iterations
            .map(|value| Variable { name: scripting::name_of(value.address, variables), value })
            .collect()
    }

    fn text(&self, value: &Value, memory: &Memory) -> Option<String> {
        scripting::text::of(value, &|container| self.items(container.address, self.heap(memory)))
    }

    fn regex(&self, calls: &Calls, _: &Still, native: &[Frame], memory: &Memory) -> Option<RegexMatch> {
        let operands = || self.operands_of_match(calls.list.first()?, self.heap(memory));
        regex::is_matching(native).then(|| operands().unwrap_or_default())
    }
}
