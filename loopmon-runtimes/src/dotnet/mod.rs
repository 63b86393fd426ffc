//! CoreCLR, the runtime of .NET 8 and later.
//!
//! All of a program's code is compiled, by the JIT or ahead of time (ReadyToRun). A call's code is its
//! `MethodDesc`, and its position an offset into the method's IL, so both are alike in every tier. The
//! runtime keeps no record of what it inlined: such a call shows as the line that makes it.

mod body;
mod bounds;
mod il;
mod image;
mod layout;
mod metadata;
mod method;
mod ready_to_run;
mod schema;
mod source;
mod walk;
mod x86_64;

use std::ops::Range;
use std::sync::Arc;

use loopmon_symbols::Module;

use self::layout::Layout;
use self::method::Method;
use crate::code::Code;
use crate::{Calls, Linker, Memory, Reader, Still};

const DEBUGGER_TABLE: &str = "g_dacTable";
const DESCRIPTOR: &str = "DotNetRuntimeContractDescriptor";

struct CoreClr {
    layout: Layout,
    module: String,
    own_code: Vec<Range<u64>>,
}

/// The file that holds the runtime: its library, or a program that was published as a single file.
pub fn coreclr<'a>(linker: &'a Linker) -> Option<&'a Arc<Module>> {
    let has_runtime = |module: &&Arc<Module>| {
        linker.addresses(module, &[DEBUGGER_TABLE, DESCRIPTOR]).iter().any(Option::is_some)
    };
    linker.program_and(&["libcoreclr.so"]).into_iter().rfind(has_runtime)
}

pub(crate) fn find(linker: &Linker, memory: &Memory) -> Option<Box<dyn Reader>> {
    // Other processors have other unwind codes.
    let module = cfg!(target_arch = "x86_64").then(|| coreclr(linker))??;
    let [table, descriptor] = linker.addresses(module, &[DEBUGGER_TABLE, DESCRIPTOR]).try_into().ok()?;
    let version = layout::major_version(&linker.modules.data_of(module), memory)?;
    let code = linker.modules.code.iter().filter(|mapping| Arc::ptr_eq(&mapping.module, module));
    Some(Box::new(CoreClr {
        layout: Layout::read(version, table, descriptor, memory)?,
        module: linker.modules.mapping_of(module)?.module_name()?,
        own_code: code.map(|mapping| mapping.addresses.clone()).collect(),
    }))
}

impl Reader for CoreClr {
    fn describe(&self) -> String {
        format!(".NET {}", self.layout.version)
    }

    fn module(&self) -> &str {
        &self.module
    }

    fn thread_state(&self, _tid: i32, _memory: &Memory) -> Option<u64> {
        Some(0)
    }

    /// Only the stack changes: compiled code and its tables stay for as long as a call is in them.
    fn hold(&self, _state: u64, _still: &Still, _memory: &Memory) {}

    fn calls(&self, _state: u64, still: &Still, memory: &Memory) -> Calls {
        walk::calls(self, still, memory)
    }

    fn code(&self, code: u64, memory: &Memory, linker: &Linker) -> Option<Code> {
        match Method::at(code, &self.layout, memory)? {
            Method::Dynamic { name } => Some(Code { function: name, ..Code::default() }),
            Method::Defined(definition) => {
                let source = source::of(&definition, linker).unwrap_or_default();
                Some(Code {
                    function: definition.name()?,
                    file: source.file,
                    first_line: source.lines.iter().filter_map(|&(_, line)| line).min(),
                    scale: 1,
                    lines: source.lines.into_iter().map(|(offset, line)| (offset.into(), line)).collect(),
                    back_jumps: definition.il().map(|il| il::back_jumps(&il)).unwrap_or_default(),
                    ..Code::default()
                })
            }
        }
    }
}
