//! CoreCLR, the runtime of .NET.

use loopmon_runtimes::coreclr;
use nix::sys::signal::Signal::{self, SIGALRM, SIGPROF, SIGVTALRM, SIGXCPU};

use super::generator::Generator;
use super::{Helpers, Linker, Runtime};

/// As far as the kernel's 15 bytes keep them. The threads for finalizers, timers, signals and the pool are the
/// program's, since they run its code: one of them can loop, or end another's loop.
const THREADS: &[&str] = &[
    ".NET Server GC",
    ".NET BGC",
    ".NET Tiered",
    ".NET SynchManag",
    ".NET EventPipe",
    ".NET DebugPipe",
    ".NET Debugger",
];

/// The runtime leaves these alone, so a handler for one is a native library's.
const TIMERS: &[Signal] = &[SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU];

pub(super) const GENERATOR: Generator = Generator {
    is_loaded: |linker| coreclr(linker).is_some(),
    is_programs: |function, _| function.contains('.'),
    hint: |pid| {
        format!(
            "for .NET names, start the program with `DOTNET_PerfMapEnabled=3`; without a restart, \
             `dotnet-stack report -p {pid}` gives whole stacks"
        )
    },
};

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    if coreclr(linker).is_some() {
        (runtime.owns_signal_handlers, runtime.relays_signals) = (true, true);
        runtime.exceptions = TIMERS;
        runtime.helpers = Helpers::Named(THREADS);
    }
}
