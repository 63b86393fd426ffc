//! Where V8 keeps things: from its `v8dbg_*` constants where it has them, and else by its version.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::versions::{VERSIONS, Version};
use crate::Memory;

const MAJOR: &str = "_ZN2v88internal7Version6major_E";
const MINOR: &str = "_ZN2v88internal7Version6minor_E";

/// Declares a structure of published constants. Each field has the names that its constant has had, and
/// perhaps a value for the versions that have none of them.
macro_rules! published {
    ($($(#[$doc:meta])* $field:ident: [$($name:literal),+] $(or $absent:expr)?,)+) => {
        pub(super) struct Published {
            $($(#[$doc])* pub $field: u64,)+
        }

        impl Published {
            const NAMES: &[&str] = &[$($(concat!("v8dbg_", $name),)+)+];

            fn new(value: impl Fn(&str) -> Option<u64>) -> Option<Self> {
                Some(Self {
                    $($field: None$(.or_else(|| value(concat!("v8dbg_", $name))))+$(.or(Some($absent)))??,)+
                })
            }
        }
    };
}

/// The number of a type that this version lacks.
const NO_TYPE: u64 = u64::MAX;

published! {
    tagged_size: ["TaggedSize"],
    first_nonstring_type: ["FirstNonstringType"],
    first_context_type: ["FirstContextType"],
    last_context_type: ["LastContextType"],
    function_type: ["type_JSFunction__JS_FUNCTION_TYPE"],
    shared_type: ["type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"],
    shared_wrapper_type: ["type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE"] or NO_TYPE,
    script_type: ["type_Script__SCRIPT_TYPE"],
    debug_info_type: ["type_DebugInfo__DEBUG_INFO_TYPE"],
    scope_info_type: ["type_ScopeInfo__SCOPE_INFO_TYPE"],
    bytecode_type: ["type_BytecodeArray__BYTECODE_ARRAY_TYPE"],
    interpreter_data_type: ["type_InterpreterData__INTERPRETER_DATA_TYPE"],
    code_type: ["type_Code__CODE_TYPE"],
    /// Of the object that holds the instructions.
    stream_type: ["type_InstructionStream__INSTRUCTION_STREAM_TYPE", "type_Code__CODE_TYPE"],
    bytes_type: ["type_ByteArray__BYTE_ARRAY_TYPE"],
    trusted_bytes_type: ["type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE"] or NO_TYPE,
    regexp_type: ["type_JSRegExp__JS_REG_EXP_TYPE"],
    regexp_data_type: ["type_IrRegExpData__IR_REG_EXP_DATA_TYPE"] or NO_TYPE,

    function_shared: ["class_JSFunction__shared__SharedFunctionInfo"],
    shared_name: [
        "class_SharedFunctionInfo__name_or_scope_info__Object",
        "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
        "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_"
    ],
    shared_script: [
        "class_SharedFunctionInfo__script_or_debug_info__HeapObject",
        "class_SharedFunctionInfo__script__Tagged_HeapObject_"
    ],
    /// The index, after the map, of a `ScopeInfo`'s first field of varying size.
    scope_locals: ["scopeinfo_idx_first_vars"],
    script_source: ["class_Script__source__Object"],
    script_name: ["class_Script__name__Object"],
    regexp_source: ["class_JSRegExp__source__Object"],
    regexp_data_source: ["class_RegExpData__source__Tagged_String_"] or 0,
    bytecode_header: ["class_BytecodeArray__data__uintptr_t"],
    stream_header: [
        "class_InstructionStream__instruction_start__uintptr_t",
        "class_Code__instruction_start__uintptr_t"
    ],
    code_flags: ["class_Code__flags__uint32_t"],
    code_size: ["class_Code__instruction_size__int"],
    baseline_kind: ["CodeKindBaseline"],
    /// Indices into a code object's `DeoptimizationData`.
    deopt_literals: ["DeoptimizationDataLiteralArrayIndex"] or 2,
    deopt_shared: [
        "DeoptimizationDataSharedFunctionInfoIndex",
        "DeoptimizationDataWrappedSharedFunctionInfoIndex"
    ] or 6,
    deopt_inlinings: ["DeoptimizationDataInliningPositionsIndex"] or 7,
    entry_frame: ["frametype_EntryFrame"],
    construct_entry_frame: ["frametype_ConstructEntryFrame"],
}

pub(super) struct Layout {
    pub version: &'static Version,
    pub published: Published,
    /// A `Code`'s deoptimisation data or, in Sparkplug's, its bytecode. Its table of positions comes next.
    pub code_data: u64,
    pub bytecode_positions: u64,
    /// The number that marks a function's scope.
    pub function_scope: u64,
}

impl Layout {
    /// `addresses` looks symbols up.
    pub fn read(addresses: impl Fn(&[&str]) -> Vec<Option<u64>>, memory: &Memory) -> Option<Self> {
        let names = [&[MAJOR, MINOR], Published::NAMES].concat();
        let found: HashMap<_, _> = names.iter().copied().zip(addresses(&names)).collect();
        // Every constant that is used is small, so sums of them cannot overflow.
        let value =
            |name: &str| u16::try_from(memory.get::<u32>((*found.get(name)?)?, 0)?).ok().map(u64::from);
        let v8 = (value(MAJOR)? as u32, value(MINOR)? as u32);
        let version = VERSIONS.iter().find(|version| version.v8 == v8)?;
        let known =
            |name: &str| version.unpublished.iter().find(|known| known.0 == name).map(|known| known.1);
        let published = Published::new(|name| value(name).or(known(name)));
        // A build with compressed pointers lays everything out differently.
        let published = published.filter(|published| published.tagged_size == 8)?;
        Some(Self {
            version,
            published,
            code_data: if v8 < (11, 8) { 16 } else { 8 },
            bytecode_positions: if v8 < (12, 4) { 32 } else { 24 },
            function_scope: if v8 < (12, 9) { 2 } else { 4 },
        })
    }

    /// Classes and the constructors of arrays have types of their own, which follow that of plain functions.
    pub fn function_types(&self) -> RangeInclusive<u64> {
        self.published.function_type..=self.published.function_type + 16
    }

    pub fn context_types(&self) -> RangeInclusive<u64> {
        self.published.first_context_type..=self.published.last_context_type
    }

    /// Whether V8 is this version or a later one.
    pub fn since(&self, major: u32, minor: u32) -> bool {
        self.version.v8 >= (major, minor)
    }
}
