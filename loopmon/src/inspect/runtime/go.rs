//! Go 1.18 and later.

use super::{Helpers, Linker, Runtime};

/// A goroutine's `g`, whose stack guard also carries requests to yield.
const R14: u8 = 14;
/// It takes the size in rax.
const ALLOCATOR: &str = "runtime.mallocgc";
const MUTED: &[&str] = &[
    "runtime.bulkBarrierPreWrite",
    "runtime.bulkBarrierPreWriteSrcOnly",
    "runtime.gcWriteBarrier",
    "runtime.wbBufFlush",
];

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    for module in linker.program_and(&[]) {
        let Some(allocator) = linker.addresses(module, &[ALLOCATOR])[0] else { continue };
        // The real one sooner or later starts a collection, which needs the other threads.
        runtime.knowledge.allocator = Some(allocator);
        runtime.knowledge.muted.extend(linker.addresses(module, MUTED).into_iter().flatten());
        runtime.knowledge.state_register = Some(R14);
        (runtime.owns_signal_handlers, runtime.has_goroutines) = (true, true);
        runtime.helpers = Helpers::Running(&["runtime.sysmon", "runtime.templateThread"]);
    }
}
