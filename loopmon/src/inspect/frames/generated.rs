//! Runtimes whose frames have names only in a perf map, and how to make each write one.

use crate::inspect::runtime::Linker;
use crate::model::{Frame, Pid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Generator {
    Node,
    HotSpot,
    Php,
}

impl Generator {
    pub fn find(linker: &Linker) -> Option<Self> {
        let exports = |library, symbol| {
            let modules = linker.program_and(&[library]);
            modules.into_iter().any(|module| linker.addresses(module, &[symbol])[0].is_some())
        };
        if !linker.libraries(&["libjvm.so"]).is_empty() {
            Some(Self::HotSpot)
        } else if exports("libnode", "_ZN2v87Isolate10GetCurrentEv") {
            Some(Self::Node)
        } else {
            exports("libphp", "execute_ex").then_some(Self::Php)
        }
    }

    /// Whether it has a name from the program's source. A map also names the runtime's own stubs.
    pub fn is_programs(self, frame: &Frame) -> bool {
        let Some(function) = frame.function.as_ref().filter(|_| frame.module.is_none()) else { return false };
        match self {
            Self::Node => frame.file.is_some(),
            Self::HotSpot => function.contains('.'),
            Self::Php => !function.contains("$$"),
        }
    }

    pub fn hint(self, pid: Pid) -> String {
        match self {
            Self::HotSpot => format!(
                "for Java names, run `jcmd {pid} Compiler.perfmap` (JDK 17 or later) and look again; \
                 `jcmd {pid} Thread.print` gives whole stacks. Neither needs a restart"
            ),
            Self::Node => format!(
                "for JavaScript names, start node with `--perf-basic-prof-only-functions \
                 --interpreted-frames-native-stack`; without a restart, `node inspect -p {pid}` opens its \
                 debugger, where `pause` and `bt` give the stack"
            ),
            Self::Php => "for PHP names, set php-fpm's `slowlog` and `request_slowlog_timeout`, which log a \
                          stuck request's stack; where the JIT is on, `opcache.jit_debug=16` names its code \
                          here. Both need a reload"
                .into(),
        }
    }
}
