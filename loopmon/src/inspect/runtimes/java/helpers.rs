//! Tells the JVM's own threads from the program's.

use std::collections::HashSet;
use std::sync::Arc;

use loopmon_runtimes::{Memory, java_threads};
use loopmon_symbols::Symbols;

use crate::inspect::Stack;
use crate::inspect::runtimes::Linker;
use crate::process::{Modules, Thread};

/// The JVM's threads that run Java code, as far as the kernel's 15 bytes keep their names.
const IN_JAVA: &[&str] = &[
    "Reference Handl",
    "Finalizer",
    "Common-Cleaner",
    "Service Thread",
    "Signal Dispatch",
    "Notification Th",
    "Attach Listener",
    "VirtualThread-u",
    "JFR ",
];
/// The usual ones among its other threads. Knowing these by name spares them a pause.
const USUAL: &[&str] = &[
    "VM Thread",
    "VM Periodic",
    "GC Thread",
    "G1 ",
    "ZWorker",
    "ZDriver",
    "ZDirector",
    "ZStat",
    "ZUn",
    "Shenandoah",
    "RuntimeWorker",
    "C1 Compiler",
    "C2 Compiler",
    "Sweeper thread",
    "Monitor Deflati",
    "StringDedup",
];
/// What begins every thread.
const THREAD_LIBRARIES: &[&str] = &["libc.", "libc-", "libpthread", "ld-musl"];

pub struct Helpers {
    /// The threads that have Java frames, by their ids in the JVM's pid namespace.
    in_java: HashSet<i32>,
}

impl Helpers {
    pub fn find(linker: &Linker) -> Self {
        let memory = linker.thread.memory().ok().map(|memory| Memory::new(Arc::new(memory)));
        Self { in_java: memory.and_then(|memory| java_threads(linker, &memory)).unwrap_or_default() }
    }

    pub fn include(&self, thread: Thread, modules: &Modules, symbols: &Symbols) -> bool {
        let name = thread.name().unwrap_or_default();
        let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if thread.inner_tid().is_ok_and(|tid| self.in_java.contains(&tid)) {
            return is_among(IN_JAVA);
        }
        is_among(IN_JAVA) || is_among(USUAL) || is_launcher(thread) || began_in_jvm(thread, modules, symbols)
    }
}

/// Whether its name shows that it wakes none of the program's threads. The timer of virtual threads does.
pub fn is_housekeeping(thread: Thread) -> bool {
    let name = thread.name().unwrap_or_default();
    is_launcher(thread)
        || IN_JAVA.iter().chain(USUAL).any(|start| name.starts_with(start))
            && !name.starts_with("VirtualThread")
}

/// The first thread only starts another, and waits for it.
fn is_launcher(thread: Thread) -> bool {
    thread.tid == thread.process.pid().main_thread()
        && thread.system_call().is_ok_and(|call| call.is_some_and(|call| call.number == libc::SYS_futex))
}

/// A native library's thread has no Java frames either, but it is the program's.
fn began_in_jvm(thread: Thread, modules: &Modules, symbols: &Symbols) -> bool {
    let Ok(stack) = Stack::of_thread(thread, modules, symbols, 0) else { return false };
    let files: Option<Vec<String>> =
        stack.instructions().map(|pc| modules.maps.at(pc)?.module_name()).collect();
    let begins_threads = |file: &&String| THREAD_LIBRARIES.iter().any(|start| file.starts_with(start));
    let Some(files) = files.filter(|files| files.last().filter(begins_threads).is_some()) else {
        return false;
    };
    files.iter().rfind(|file| !begins_threads(file)).is_some_and(|file| file == "libjvm.so")
}
