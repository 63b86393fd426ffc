//! Where the runtime's structures keep their fields.
//!
//! From .NET 10 on, the contract descriptor that the runtime publishes has all that is needed. That of .NET 9
//! has part of it, and .NET 8 has none.

use std::ops::Range;

use serde_json::Value;

use crate::Memory;

const VERSION_MARK: &[u8] = b"@(#)Version ";
const DESCRIPTOR_MAGIC: &[u8; 8] = b"DNCCDAC\0";
const LONGEST_DESCRIPTOR: u32 = 256 << 10;
const LARGEST_OFFSET: u64 = 1 << 16;

/// Offsets by the descriptor's names, in which `!` is a type's size.
type Table = &'static [(&'static str, u64)];

const EVERY_VERSION: Table = &[("RealCodeHeader.DebugInfo", 0)];

const BEFORE_10: Table = &[
    ("RangeSectionFragment.Next", 0),
    ("RangeSectionFragment.RangeBegin", 8),
    ("RangeSectionFragment.RangeEndOpen", 16),
    ("RangeSectionFragment.RangeSection", 24),
    ("RangeSection.RangeBegin", 0),
    ("RangeSection.R2RModule", 32),
    ("RangeSection.HeapList", 40),
    ("CodeHeapListNode.MapBase", 32),
    ("CodeHeapListNode.HeaderMap", 40),
    ("RealCodeHeader.MethodDesc", 24),
    ("RealCodeHeader.NumUnwindInfos", 32),
    ("RealCodeHeader.UnwindInfos", 36),
    ("ReadyToRunInfo.ReadyToRunHeader", 16),
    ("ReadyToRunInfo.CompositeInfo", 40),
    ("ReadyToRunInfo.RuntimeFunctions", 80),
    ("ReadyToRunInfo.NumRuntimeFunctions", 88),
    ("ReadyToRunInfo.NumHotColdMap", 104),
    ("ReadyToRunInfo.EntryPointToMethodDescMap", 432),
    ("HashMap.Buckets", 16),
    ("PEAssembly.PEImage", 8),
    ("PEImage.LoadedImageLayout", 120),
    ("PEImageLayout.Base", 8),
    ("PEImageLayout.Flags", 20),
];

const ONLY_9: Table = &[("Module.PEAssembly", 280), ("Module.ReadyToRunInfo", 984)];

const ONLY_8: Table = &[
    ("Module.PEAssembly", 272),
    ("Module.ReadyToRunInfo", 1152),
    ("MethodDesc.Flags3AndTokenRemainder", 0),
    ("MethodDesc.ChunkIndex", 2),
    ("MethodDesc.Flags", 6),
    ("DynamicMethodDesc.MethodName", 24),
    ("MethodDescChunk.!", 24),
    ("MethodDescChunk.MethodTable", 0),
    ("MethodDescChunk.FlagsAndTokenRange", 18),
    ("MethodTable.MTFlags2", 8),
    ("MethodTable.Module", 24),
    ("MethodDescAlignment", 8),
    ("MethodDescTokenRemainderBitCount", 12),
];

/// Declares the offsets, each beside its name in the descriptor.
macro_rules! layout {
    ($($field:ident: $name:literal,)*) => {
        pub(super) struct Layout {
            pub version: u32,
            /// The address of the map from addresses to sections of code.
            pub code_map: u64,
            $(pub $field: u64,)*
        }

        impl Layout {
            fn new(version: u32, code_map: u64, number: impl Fn(&str) -> Option<u64>) -> Option<Self> {
                Some(Self { version, code_map, $($field: number($name)?,)* })
            }
        }
    };
}

layout! {
    fragment_next: "RangeSectionFragment.Next",
    fragment_start: "RangeSectionFragment.RangeBegin",
    fragment_end: "RangeSectionFragment.RangeEndOpen",
    fragment_section: "RangeSectionFragment.RangeSection",
    section_start: "RangeSection.RangeBegin",
    section_module: "RangeSection.R2RModule",
    section_heap: "RangeSection.HeapList",
    heap_base: "CodeHeapListNode.MapBase",
    heap_nibbles: "CodeHeapListNode.HeaderMap",
    header_debug_info: "RealCodeHeader.DebugInfo",
    header_method: "RealCodeHeader.MethodDesc",
    header_function_count: "RealCodeHeader.NumUnwindInfos",
    header_functions: "RealCodeHeader.UnwindInfos",
    native_header: "ReadyToRunInfo.ReadyToRunHeader",
    native_composite: "ReadyToRunInfo.CompositeInfo",
    native_functions: "ReadyToRunInfo.RuntimeFunctions",
    native_function_count: "ReadyToRunInfo.NumRuntimeFunctions",
    native_cold_count: "ReadyToRunInfo.NumHotColdMap",
    native_methods: "ReadyToRunInfo.EntryPointToMethodDescMap",
    map_buckets: "HashMap.Buckets",
    module_assembly: "Module.PEAssembly",
    module_native: "Module.ReadyToRunInfo",
    assembly_image: "PEAssembly.PEImage",
    image_layout: "PEImage.LoadedImageLayout",
    layout_base: "PEImageLayout.Base",
    layout_flags: "PEImageLayout.Flags",
    method_token: "MethodDesc.Flags3AndTokenRemainder",
    method_index: "MethodDesc.ChunkIndex",
    method_flags: "MethodDesc.Flags",
    method_name: "DynamicMethodDesc.MethodName",
    method_alignment: "MethodDescAlignment",
    method_token_bits: "MethodDescTokenRemainderBitCount",
    chunk_size: "MethodDescChunk.!",
    chunk_type: "MethodDescChunk.MethodTable",
    chunk_token: "MethodDescChunk.FlagsAndTokenRange",
    type_flags: "MethodTable.MTFlags2",
    type_module: "MethodTable.Module",
}

impl Layout {
    /// `table` and `descriptor` are the addresses of the debugger's table of globals and of the descriptor.
    pub fn read(version: u32, table: Option<u64>, descriptor: Option<u64>, memory: &Memory) -> Option<Self> {
        let descriptor = descriptor.and_then(|address| Descriptor::read(address, memory));
        let tables: &[Table] = match version {
            ..8 => return None,
            8 => &[ONLY_8, BEFORE_10, EVERY_VERSION],
            9 => &[ONLY_9, BEFORE_10, EVERY_VERSION],
            10.. => &[EVERY_VERSION],
        };
        let code_map = match version {
            // It is the table's first entry.
            ..10 => memory.pointer(table?, 0)?,
            10.. => descriptor.as_ref()?.pointer("ExecutionManagerCodeRangeMapAddress", memory)?,
        };
        Self::new(version, code_map, |name| {
            let known = || Some(tables.iter().copied().flatten().find(|entry| entry.0 == name)?.1);
            let published = descriptor.as_ref().and_then(|descriptor| descriptor.number(name));
            published.or_else(known).filter(|&number| number < LARGEST_OFFSET)
        })
    }
}

/// From the text in the runtime's data, since an application that brings its own has no version in its path.
pub(super) fn major_version(data: &[Range<u64>], memory: &Memory) -> Option<u32> {
    data.iter().find_map(|range| {
        let bytes = memory.bytes(range.start, (range.end - range.start) as usize)?;
        let text = &bytes[memchr::memmem::find(&bytes, VERSION_MARK)? + VERSION_MARK.len()..];
        str::from_utf8(text.split(|&byte| byte == b'.').next()?).ok()?.parse().ok()
    })
}

struct Descriptor {
    json: Value,
    /// The addresses of globals, which the JSON gives by their index here.
    pointers: u64,
}

impl Descriptor {
    fn read(address: u64, memory: &Memory) -> Option<Self> {
        let header = memory.record(address, 40)?;
        let length = header.half(12);
        if &header.get::<[u8; 8]>(0) != DESCRIPTOR_MAGIC || length > LONGEST_DESCRIPTOR {
            return None;
        }
        let json = serde_json::from_slice(&memory.bytes(header.word(16), length as usize)?).ok()?;
        Some(Self { json, pointers: header.word(32) })
    }

    /// A field's offset, or a constant.
    fn number(&self, name: &str) -> Option<u64> {
        number(match name.split_once('.') {
            Some((owner, field)) => &self.json["types"][owner][field],
            None => &self.json["globals"][name],
        })
    }

    fn pointer(&self, name: &str, memory: &Memory) -> Option<u64> {
        memory.pointer(self.pointers, number(&self.json["globals"][name])?.checked_mul(8)?)
    }
}

/// A value stands alone, or first in a list with its type.
fn number(value: &Value) -> Option<u64> {
    match value {
        Value::Array(list) => number(list.first()?),
        Value::String(text) => match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        },
        other => other.as_u64(),
    }
}
