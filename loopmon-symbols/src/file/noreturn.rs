//! The imported functions that never return.

use std::collections::HashSet;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::elf::Elf;

const NORETURN: [&str; 26] = [
    "_Exit",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "__assert_fail",
    "__assert_perror_fail",
    "__chk_fail",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_unexpected",
    "__cxa_rethrow",
    "__cxa_throw",
    "__cxa_throw_bad_array_new_length",
    "__fortify_fail",
    "__longjmp_chk",
    "__stack_chk_fail",
    "_exit",
    "_longjmp",
    "abort",
    "err",
    "errx",
    "exit",
    "longjmp",
    "pthread_exit",
    "quick_exit",
    "siglongjmp",
    "thrd_exit",
];

/// The slots of the global offset table that hold them.
pub(super) fn slots(elf: &Elf) -> HashSet<u64> {
    let (Some(relocations), Some(symbols)) =
        (elf.object.dynamic_relocations(), elf.object.dynamic_symbol_table())
    else {
        return HashSet::new();
    };
    relocations
        .filter_map(|(slot, relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let name = symbols.symbol_by_index(index).ok()?.name().ok()?;
            (NORETURN.contains(&name) || (name.starts_with("_ZSt") && name.contains("__throw_")))
                .then_some(slot)
        })
        .collect()
}
