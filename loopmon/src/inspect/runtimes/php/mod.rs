//! PHP.

use nix::sys::signal::Signal;

use super::generator::Generator;
use super::{Linker, Runtime};

pub(super) const GENERATOR: Generator = Generator {
    is_loaded,
    is_programs: |function, _| !function.contains("$$"),
    hint: |_| {
        "for PHP names, set php-fpm's `slowlog` and `request_slowlog_timeout`, which log a stuck request's \
         stack; where the JIT is on, `opcache.jit_debug=16` names its code here. Both need a reload"
            .into()
    },
};

fn is_loaded(linker: &Linker) -> bool {
    linker.exports("libphp", "execute_ex")
}

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    if is_loaded(linker) {
        runtime.note_interpreter();
        // It installs handlers whether or not the script asks for any.
        (runtime.owns_signal_handlers, runtime.exceptions) = (true, &[Signal::SIGALRM]);
    }
}
