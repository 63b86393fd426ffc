//! The table in which HotSpot tells debuggers where its fields are. Stripped builds export it too.

use std::collections::HashMap;

use crate::inspect::runtimes::Linker;
use crate::inspect::runtimes::peek::{self, Record};
use crate::process::{Memory, PAGE};

const SYMBOLS: [&str; 7] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
];
const MOST_ENTRIES: u64 = 4096;
const MOST_ENTRY_BYTES: u64 = 256;
const MOST_NAME_BYTES: usize = 64;

/// By `Type::field`: a static field's address, and any other's offset.
pub(super) struct Structs(HashMap<String, u64>);

impl Structs {
    pub fn read(linker: &Linker) -> Option<Self> {
        let (module, memory) = (*linker.libraries(&["libjvm.so"]).first()?, &linker.memory);
        let values = linker.addresses(module, &SYMBOLS).into_iter().map(|address| memory.word(address?));
        let [table, stride, owner, field, is_static, offset, address] =
            values.collect::<Option<Vec<_>>>()?[..]
        else {
            return None;
        };
        let stride = stride.min(MOST_ENTRY_BYTES);
        let entry = |index| {
            let entry = Record::read(memory, table.checked_add(index * stride)?, stride as usize)?;
            let name = |at: u64| c_string(memory, entry.word(at as usize));
            let value = if entry.half(is_static as usize) == 0 { offset } else { address };
            Some((format!("{}::{}", name(owner)?, name(field)?), entry.word(value as usize)))
        };
        Some(Self((0..MOST_ENTRIES).map_while(entry).collect()))
    }

    /// The first that is there, since releases rename fields.
    pub fn get(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|&name| self.0.get(name).copied())
    }
}

fn c_string(memory: &Memory, address: u64) -> Option<String> {
    let rest_of_page = || peek::bytes(memory, address, (PAGE - address % PAGE) as usize);
    let bytes = peek::bytes(memory, address, MOST_NAME_BYTES).or_else(rest_of_page)?;
    Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned())
}
