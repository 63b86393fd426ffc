//! Perl 5.

use super::{Linker, Runtime};

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    if linker.exports("libperl", "Perl_runops_standard") {
        runtime.note_interpreter();
    }
}
