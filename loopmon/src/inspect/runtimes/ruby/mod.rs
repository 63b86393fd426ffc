//! CRuby.

use super::generator::Generator;
use super::{Linker, Runtime};

pub(super) const GENERATOR: Generator = Generator {
    is_loaded: |linker| linker.exports("libruby", "ruby_run_node"),
    is_programs: |_, frame| frame.file.is_some(),
    hint: |pid| format!("loopmon could not read this Ruby's calls; `rbspy snapshot --pid {pid}` may"),
};

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    if (GENERATOR.is_loaded)(linker) {
        runtime.note_interpreter();
        // It installs handlers whether or not the script asks for any.
        runtime.owns_signal_handlers = true;
    }
}
