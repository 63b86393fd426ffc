//! Reads the frames of PHP 8.0 to 8.5. Only exported symbols are used, so a stripped build will do.

mod function;
mod layout;
mod position;
mod regex;
mod threads;
mod values;

use std::iter::successors;

use loopmon_core::model::Frame;

use self::function::Function;
use self::layout::{Layout, array, frame, generator};
use self::threads::Globals;
use crate::cancel::UNSURE;
use crate::code::Code;
use crate::scripting::{jit::Jit, text};
use crate::{
    Call, Calls, Cancellation, Linker, MOST_CALLS, Memory, Patch, Reader, RegexMatch, Still, Value, Variable,
};

const EVALUATOR: &str = "execute_ex";
/// In `zend_module_entry`.
const MODULE_API: u64 = 4;

struct Php {
    module: String,
    layout: Layout,
    globals: Globals,
    frameless_functions: Option<u64>,
    jit: Jit,
}

pub fn find(linker: &Linker, memory: &Memory) -> Option<Box<dyn Reader>> {
    linker.program_and(&["libphp", "mod_php"]).into_iter().find_map(|module| {
        let [Some(evaluator), Some(extensions), frameless_functions] =
            linker.addresses(module, &[EVALUATOR, "module_registry", "zend_flf_functions"])[..]
        else {
            return None;
        };
        let core = memory.pointer(memory.pointer(extensions, array::BUCKETS)?, 0)?;
        // OPcache generates code into the memory that its workers share.
        let generated =
            linker.modules.maps.0.iter().filter(|mapping| mapping.is_executable && mapping.is_shared);
        Some(Box::new(Php {
            module: linker.modules.maps.at(evaluator)?.module_name()?,
            layout: Layout::of(memory.get(core, MODULE_API)?)?,
            globals: Globals::find(linker, module, memory)?,
            frameless_functions,
            jit: Jit(generated.map(|mapping| mapping.addresses.clone()).collect()),
        }) as _)
    })
}

impl Reader for Php {
    fn describe(&self) -> String {
        format!("PHP 8.{}", self.layout.minor)
    }

    fn module(&self) -> &str {
        &self.module
    }

    fn evaluator(&self) -> Option<&'static str> {
        Some(EVALUATOR)
    }

    fn thread_state(&self, tid: i32, memory: &Memory) -> Option<u64> {
        self.globals
            .of(tid, memory)
            .filter(|&globals| memory.pointer(globals, self.layout.current_frame).is_some())
    }

    fn hold(&self, state: u64, still: &Still, memory: &Memory) {
        self.regex(&self.calls(state, still, memory), still, &[], memory);
    }

    fn calls(&self, state: u64, still: &Still, memory: &Memory) -> Calls {
        let mut list = Vec::new();
        let is_whole = self.walk(state, still, memory, &mut list).is_some();
        list.truncate(MOST_CALLS);
        Calls { list, is_whole }
    }

    fn code(&self, code: u64, memory: &Memory, _: &Linker) -> Option<Code> {
        Function::at(code, &self.layout, memory)?.code(memory)
    }

    fn cancellation(&self, _: i32, _: &Memory) -> Result<Cancellation, String> {
        match ["fpm", "cgi", "libphp", "mod_php"].iter().any(|server| self.module.contains(server)) {
            true => Ok(Cancellation::Patches),
            false => Err("it is a script of PHP's command line, whose process would end with it".into()),
        }
    }

    /// These are the flags that the handler of PHP's time limit sets. Its signal would also start the hard timeout,
    /// which nothing stops where there is no limit, and which would then end a later request.
    fn patches(&self, tid: i32, _: &str, memory: &Memory) -> Result<Vec<Patch>, String> {
        let (globals, (flags, hard_timeout)) =
            (self.thread_state(tid, memory).ok_or(UNSURE)?, self.layout.timeout_fields());
        match (memory.get::<[u8; 2]>(globals, flags), memory.word(globals, hard_timeout)) {
            (Some([0 | 1, 0 | 1]), Some(1..=3600)) => Ok(vec![Patch::new(globals + flags, [1_u8; 2])]),
            _ => Err(UNSURE.into()),
        }
    }

    fn has_variables(&self) -> bool {
        true
    }

    fn variables(&self, call: &Call, memory: &Memory) -> Vec<Variable> {
        self.locals(call, memory).unwrap_or_default()
    }

    fn text(&self, value: &Value, memory: &Memory) -> Option<String> {
        text::of(value, &|array| self.items(array, memory))
    }

    fn regex(&self, calls: &Calls, still: &Still, _: &[Frame], memory: &Memory) -> Option<RegexMatch> {
        self.match_in(calls.list.first().filter(|_| !self.jit.holds(still.pc))?, memory)
    }
}

impl Php {
    /// `None` unless it comes to the outermost call.
    fn walk(&self, globals: u64, still: &Still, memory: &Memory, list: &mut Vec<Call>) -> Option<()> {
        let innermost = memory.word(globals, self.layout.current_frame)?;
        let mut next = innermost;
        for _ in 0..MOST_CALLS {
            let frames = match memory.word(next, frame::FUNCTION)? {
                0 => delegating_generators(next, memory),
                _ => vec![next],
            };
            for frame in frames {
                let code = memory.word(frame, frame::FUNCTION)?;
                let function = Function::at(code, &self.layout, memory)?;
                let position = match frame == innermost {
                    _ if function.is_internal() => None,
                    true => position::innermost(frame, &function, &self.jit, still, memory),
                    false => position::recorded(frame, &function, memory),
                };
                list.extend(function.is_shown().then_some(Call { code, position, frame, cursor: None }));
            }
            next = memory.word(next, frame::CALLER)?;
            if next == 0 || list.len() > MOST_CALLS {
                return (list.len() <= MOST_CALLS).then_some(());
            }
        }
        None
    }
}

/// One frame without a function stands for all the generators that wait in a `yield from`. Innermost first.
fn delegating_generators(placeholder: u64, memory: &Memory) -> Vec<u64> {
    let is_object = memory.get(placeholder, frame::THIS + 8) == Some(layout::zval::OBJECT);
    let outermost = memory.pointer(placeholder, frame::THIS).filter(|_| is_object);
    let generators = successors(outermost, |&outer| memory.pointer(outer, generator::DELEGATE));
    let mut frames: Vec<_> =
        generators.take(MOST_CALLS).map_while(|at| memory.pointer(at, generator::FRAME)).collect();
    // The last is the one that runs, which has a frame of its own on the stack.
    frames.pop();
    frames.reverse();
    frames
}
