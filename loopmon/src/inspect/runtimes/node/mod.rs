//! Node, and the V8 engine in it.

use super::generator::Generator;
use super::{Helpers, Linker, Runtime};

/// The isolate: its allocation limits and its stack guard, which also carries interrupts.
const R13: u8 = 13;
const ENGINE: &str = "_ZN2v87Isolate10GetCurrentEv";
const MUTED: &[&str] = &[
    "Builtins_AllocateInYoungGeneration",
    "Builtins_AllocateInOldGeneration",
    "Builtins_AllocateRegularInYoungGeneration",
    "Builtins_AllocateRegularInOldGeneration",
    "Builtins_RecordWriteSaveFP",
    "Builtins_RecordWriteIgnoreFP",
    "_ZN2v88internal33Runtime_AllocateInYoungGenerationEiPmPNS0_7IsolateE",
    "_ZN2v88internal31Runtime_AllocateInOldGenerationEiPmPNS0_7IsolateE",
    "_ZN2v88internal10StackGuard16HandleInterruptsEv",
    "_ZN2v88internal18Runtime_StackGuardEiPmPNS0_7IsolateE",
    "_ZN2v88internal7Factory11AllocateRawEiNS0_14AllocationTypeENS0_19AllocationAlignmentE",
    "_ZN2v88internal7Factory3NewENS0_6HandleINS0_3MapEEENS0_14AllocationTypeE",
    "_ZN2v88internal7Factory15NewFillerObjectEiNS0_19AllocationAlignmentENS0_14AllocationTypeENS0_16AllocationOriginE",
    "_ZN2v88internal7Factory29AllocateRawWithAllocationSiteENS0_6HandleINS0_3MapEEENS0_14AllocationTypeENS2_INS0_14AllocationSiteEEE",
    "_ZN2v88internal13HeapAllocator33AllocateRawWithLightRetrySlowPathEiNS0_14AllocationTypeENS0_16AllocationOriginENS0_19AllocationAlignmentE",
    "_ZN2v88internal13HeapAllocator34AllocateRawWithRetryOrFailSlowPathEiNS0_14AllocationTypeENS0_16AllocationOriginENS0_19AllocationAlignmentE",
    "_ZN2v88internal17SemiSpaceNewSpace16EnsureAllocationEiNS0_19AllocationAlignmentENS0_16AllocationOriginEPi",
    "_ZN2v88internal14TieringManager15OnInterruptTickENS0_6HandleINS0_10JSFunctionEEENS0_8CodeKindE",
];

/// Wakes the event loop for a task of the engine's, which is not the program's output.
const WAKER: &str = "uv_async_send";

pub(super) const GENERATOR: Generator = Generator {
    is_loaded: |linker| linker.exports("libnode", ENGINE),
    is_programs: |_, frame| frame.file.is_some(),
    hint: |pid| {
        format!(
            "for JavaScript names, start node with `--perf-basic-prof-only-functions \
             --interpreted-frames-native-stack`; without a restart, `node inspect -p {pid}` opens its \
             debugger, where `pause` and `bt` give the stack"
        )
    },
};

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    for module in linker.program_and(&["libnode"]) {
        if linker.addresses(module, &[ENGINE])[0].is_none() {
            continue;
        }
        // V8 maps its builtins a second time, within reach of short calls from generated code.
        let functions = linker.addresses(module, MUTED).into_iter().flatten();
        runtime.knowledge.muted.extend(functions.flat_map(|address| linker.modules.copies_of(address)));
        runtime.knowledge.skipped.extend(linker.addresses(module, &[WAKER])[0]);
        runtime.knowledge.widens_integers = true;
        runtime.knowledge.state_register = Some(R13);
        (runtime.knowledge.hides_addresses, runtime.owns_signal_handlers) = (true, true);
        runtime.helpers = Helpers::AllButMainAndRunning("node::worker::Worker::Run");
    }
}
