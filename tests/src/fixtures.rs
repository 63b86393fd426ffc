//! The fixtures that several topics use. Each source lists its commands.

use std::path::PathBuf;

use crate::Fixture;

/// A source file, for a runtime that needs no compiler. `name` is relative to `tests/fixtures`.
pub fn source(name: &str) -> PathBuf {
    crate::binary::workspace().join("tests/fixtures").join(name)
}

/// A file that loopmon ships. `name` is relative to `packaging`.
pub fn packaged(name: &str) -> PathBuf {
    crate::binary::workspace().join("packaging").join(name)
}

/// Each module's name, arguments for which it ends, its result then, and arguments for which it does not end.
pub const MODULES: [(&str, &str, f64, &str); 9] = [
    ("calc1", "1 10", 3.0, "6 10"),
    ("calc2", "0.8", 1.1, "0.1"),
    ("calc3", "-1.9", -2.1, "0"),
    ("calc4", "1 10", 3.0, "2 6"),
    ("calc5", "0.5", 1.1, "4"),
    ("calc6", "-0.8", -1.1, "0"),
    ("calc7", "1 10", 3.0, "6 10"),
    ("calc8", "0.2", 1.1, "0.1"),
    ("calc9", "-1.9", -2.1, "-3"),
];

/// Marked loops, endless and healthy.
pub fn loops() -> Fixture {
    Fixture::new("c/loops.c")
}

/// Unmarked loops of every kind, endless and finite.
pub fn kinds() -> Fixture {
    Fixture::new("c/kinds.c")
}

/// Unmarked loops beside what a look could harm: sleeping threads, signal handlers, large heaps.
pub fn checked() -> Fixture {
    Fixture::new("c/checked.c")
}

/// Release 1 or 2 of a library. Both have the same size.
pub fn plugin(release: u32) -> Fixture {
    plugin_program(release).flag("-shared").flag("-fPIC")
}

pub fn plugin_program(release: u32) -> Fixture {
    Fixture::new("c/plugin.c").flag(format!("-DRELEASE={release}"))
}

/// Unmarked functions, all named `timed_…`.
pub fn c_calls() -> Fixture {
    Fixture::new("c/calls.c")
}

pub fn cpp_calls() -> Fixture {
    Fixture::new("cpp/calls.cpp")
}

pub fn rust_calls() -> Fixture {
    Fixture::new("rust/calls.rs")
}

pub fn go_calls() -> Fixture {
    Fixture::new("go/calls.go")
}

/// A pre-forking service with the nine modules, for [`crate::Service`].
pub fn c_service() -> Fixture {
    Fixture::new("c/service.c")
}

pub fn rust_service() -> Fixture {
    Fixture::new("rust/service.rs")
}
