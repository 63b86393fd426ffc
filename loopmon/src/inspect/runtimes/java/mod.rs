//! HotSpot, the JVM of OpenJDK.

mod helpers;

use std::sync::Arc;

pub(super) use helpers::Helpers;
pub use helpers::is_housekeeping;

use super::generator::Generator;
use super::{Linker, Runtime};

/// The current `JavaThread`: its allocation buffer and its safepoint poll.
const R15: u8 = 15;

pub(super) const GENERATOR: Generator = Generator {
    is_loaded: |linker| !linker.libraries(&["libjvm.so"]).is_empty(),
    is_programs: |function, _| function.contains('.'),
    hint: |pid| {
        format!(
            "for Java names, run `jcmd {pid} Compiler.perfmap` (JDK 17 or later) and look again; \
             `jcmd {pid} Thread.print` gives whole stacks. Neither needs a restart"
        )
    },
};

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    let Some(module) = linker.libraries(&["libjvm.so"]).into_iter().next() else { return };
    // Java code is generated, so whatever runs in the library is the machine's own business. That needs no symbols.
    let code = linker.modules.code.iter().filter(|mapping| Arc::ptr_eq(&mapping.module, module));
    runtime.knowledge.muted_code.extend(code.map(|mapping| mapping.addresses.clone()));
    runtime.knowledge.state_register = Some(R15);
    (runtime.knowledge.hides_addresses, runtime.knowledge.compresses_addresses) = (true, true);
    (runtime.owns_signal_handlers, runtime.relays_signals) = (true, true);
    runtime.helpers = super::Helpers::Jvm(Helpers::find(linker));
}
