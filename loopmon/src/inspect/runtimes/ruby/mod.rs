//! CRuby.

use super::{Linker, Runtime};

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    if linker.exports("libruby", "ruby_run_node") {
        runtime.note_interpreter();
        // It installs handlers whether or not the script asks for any.
        runtime.owns_signal_handlers = true;
    }
}
