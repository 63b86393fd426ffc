//! glibc, and the allocators that stand in for its own.
//!
//! Which bin a block comes from depends on all that went before, so its comparisons follow no pattern.

use super::{Linker, Runtime};

const LIBRARIES: &[&str] =
    &["libc.so", "libc-", "libpthread", "ld-musl", "libjemalloc", "libtcmalloc", "libmimalloc"];
const FUNCTIONS: &[&str] = &[
    "malloc",
    "calloc",
    "realloc",
    "free",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "malloc_usable_size",
];

/// glibc's wait for earlier waiters to leave.
const WAKERS: &[&str] = &["pthread_cond_signal", "pthread_cond_broadcast"];

/// C++ tests it before it changes a reference count.
const IS_SINGLE_THREADED: &str = "__libc_single_threaded";

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    for module in linker.program_and(LIBRARIES) {
        runtime.knowledge.muted.extend(linker.addresses(module, FUNCTIONS).into_iter().flatten());
        runtime.knowledge.own_flags.extend(linker.addresses(module, &[IS_SINGLE_THREADED])[0]);
        runtime.knowledge.skipped.extend(linker.addresses(module, WAKERS).into_iter().flatten());
    }
}
