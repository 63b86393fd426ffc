//! The fixtures that several topics use. Each source lists its commands.

use crate::Fixture;

/// Marked loops, endless and healthy.
pub fn loops() -> Fixture {
    Fixture::new("c/loops.c")
}

/// Unmarked loops of every kind, endless and finite.
pub fn kinds() -> Fixture {
    Fixture::new("c/kinds.c")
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
