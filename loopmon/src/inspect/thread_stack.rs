//! A thread's stack in its program's own terms, with no verdict.

use std::time::Duration;

use loopmon_symbols::Symbols;

use super::{Language, Stack};
use crate::model::{Activity, Evidence};
use crate::process::{Modules, Thread};

/// Only the stack and the thread's name are filled in.
pub fn thread_stack(
    thread: Thread,
    modules: &Modules,
    language: &Language,
    symbols: &Symbols,
    captures: bool,
) -> Evidence {
    let calls = language.calls_of(thread, modules, symbols);
    let own = calls
        .as_ref()
        .and_then(|calls| calls.stack(captures, &mut Duration::default()))
        .map(|own| own.frames);
    let native = || Some(Stack::of_thread(thread, modules, symbols, 0).ok()?.named(modules, symbols));
    Evidence {
        stack: own.or_else(native).unwrap_or_default(),
        thread_name: calls.and_then(|calls| calls.thread_name()),
        ..Evidence::of(Activity::Running)
    }
}
