//! Go 1.18 and later.

pub mod allocation;
pub mod goroutine;
mod list;

pub use list::list_goroutines;
use loopmon_runtimes::go::record::STACK_TOP;

use super::{Helpers, Linker, Runtime};

/// A goroutine's `g`, whose stack guard also carries requests to yield.
const R14: u8 = 14;
/// It takes the size in rax.
const ALLOCATOR: &str = "runtime.mallocgc";
const WRITE_BARRIER: &str = "runtime.writeBarrier";
/// What the processor can do, which is set before `main` and tested by every search of a string.
const FEATURES: &str = "internal/cpu.X86";
/// The flags lie between two paddings of a cache line.
const FEATURE_FLAGS: std::ops::Range<u64> = 64..128;
/// The runtime is linked first, and ends with its system calls.
const LAST_FUNCTION: [&str; 2] = ["runtime.futex.abi0", "runtime.futex"];
const LAST_STRETCH: u64 = 4 << 10;
const MUTED: &[&str] = &[
    "runtime.bulkBarrierPreWrite",
    "runtime.bulkBarrierPreWriteSrcOnly",
    "runtime.gcWriteBarrier",
    "runtime.wbBufFlush",
];

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    for module in linker.program_and(&[]) {
        let [Some(allocator), last, stripped_last, barrier, features] = linker
            .addresses(module, &[ALLOCATOR, LAST_FUNCTION[0], LAST_FUNCTION[1], WRITE_BARRIER, FEATURES])[..]
        else {
            continue;
        };
        // A collection that is under way cannot finish here, so it is as well forgotten.
        runtime.knowledge.patches.extend(barrier.map(|flags| (flags, vec![0; 8])));
        runtime.knowledge.own_flags.extend(barrier);
        runtime
            .knowledge
            .own_flags
            .extend(features.iter().flat_map(|start| FEATURE_FLAGS.map(move |at| start + at)));
        let start = linker.modules.load_address(module).unwrap_or(allocator);
        runtime.go_runtime_code = Some(start..last.or(stripped_last).unwrap_or(allocator) + LAST_STRETCH);
        // The real one sooner or later starts a collection, which needs the other threads.
        runtime.knowledge.allocator = Some(allocator);
        runtime.knowledge.muted.extend(linker.addresses(module, MUTED).into_iter().flatten());
        runtime.knowledge.state_register = Some(R14);
        runtime.knowledge.stack_top_offset = Some(STACK_TOP);
        runtime.owns_signal_handlers = true;
        runtime.helpers = Helpers::Running(&["runtime.sysmon", "runtime.templateThread"]);
    }
}
