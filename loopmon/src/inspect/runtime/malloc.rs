//! glibc's allocator, and those that stand in for it.
//!
//! Which bin a block comes from depends on all that went before, so its comparisons follow no pattern.

use super::{Linker, Runtime};

const LIBRARIES: &[&str] = &["libc.so", "libc-", "ld-musl", "libjemalloc", "libtcmalloc", "libmimalloc"];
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

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    for module in linker.program_and(LIBRARIES) {
        runtime.knowledge.muted.extend(linker.addresses(module, FUNCTIONS).into_iter().flatten());
    }
}
