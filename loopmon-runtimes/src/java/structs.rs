//! The tables in which HotSpot tells debuggers about its types. Stripped builds export them too.

use std::collections::HashMap;

use crate::{Linker, Memory, Record};

pub const LIBRARY: &str = "libjvm.so";

/// For each table: its address, the size of an entry, and the offsets in an entry.
const SYMBOLS: [&str; 16] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryTypeStringOffset",
    "gHotSpotVMStructEntryIsStaticOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
    "gHotSpotVMIntConstants",
    "gHotSpotVMIntConstantEntryArrayStride",
    "gHotSpotVMIntConstantEntryNameOffset",
    "gHotSpotVMIntConstantEntryValueOffset",
];
const MOST_ENTRIES: u64 = 4096;
const MOST_ENTRY_BYTES: u64 = 256;
const MOST_NAME_BYTES: usize = 96;

/// Releases rename and move fields, so a lookup takes several names and uses the first that is there.
pub struct Structs {
    /// By `Type::field`.
    fields: HashMap<String, Field>,
    sizes: HashMap<String, u64>,
    constants: HashMap<String, i32>,
}

struct Field {
    /// A static field's address, and any other's offset.
    place: u64,
    /// The address of its type's name.
    type_name: u64,
}

impl Structs {
    pub fn read(linker: &Linker, memory: &Memory) -> Option<Self> {
        let module = *linker.libraries(&[LIBRARY]).first()?;
        let values = linker.addresses(module, &SYMBOLS).into_iter().map(|address| memory.word(address?, 0));
        let values: Vec<u64> = values.collect::<Option<_>>()?;
        let at = |index: usize| values[index] as usize;
        let name = |entry: &Record, index| memory.c_string(entry.word(at(index)), MOST_NAME_BYTES);
        let field = |entry: Record| {
            let place = entry.word(at(if entry.half(at(5)) == 0 { 6 } else { 7 }));
            let key = name(&entry, 2)? + "::" + &name(&entry, 3)?;
            Some((key, Field { place, type_name: entry.word(at(4)) }))
        };
        let size = |entry: Record| Some((name(&entry, 10)?, entry.word(at(11))));
        let constant = |entry: Record| Some((name(&entry, 14)?, entry.get(at(15))));
        Some(Self {
            fields: entries(values[0], values[1], memory).map_while(field).collect(),
            sizes: entries(values[8], values[9], memory).map_while(size).collect(),
            constants: entries(values[12], values[13], memory).map_while(constant).collect(),
        })
    }

    /// A static field's address, and any other's offset.
    pub fn field(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|&name| Some(self.fields.get(name)?.place))
    }

    /// A static field's value.
    pub fn value<T: bytemuck::Pod>(&self, names: &[&str], memory: &Memory) -> Option<T> {
        memory.get(self.field(names)?, 0)
    }

    pub fn type_of(&self, field: &str, memory: &Memory) -> Option<String> {
        memory.c_string(self.fields.get(field)?.type_name, MOST_NAME_BYTES)
    }

    pub fn size(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|&name| self.sizes.get(name).copied()).filter(|&size| size < 1 << 16)
    }

    pub fn constant(&self, names: &[&str]) -> Option<i32> {
        names.iter().find_map(|&name| self.constants.get(name).copied())
    }

    /// The JDK's feature release. Until JDK 9 split the code cache, HotSpot had numbers of its own.
    pub fn release(&self, memory: &Memory) -> Option<u32> {
        const OF_JDK_8: u32 = 25;
        let major = self.value(&["Abstract_VM_Version::_vm_major_version"], memory)?;
        match self.field(&["CodeCache::_heap"]) {
            Some(_) => (major == OF_JDK_8).then_some(8),
            None => Some(major),
        }
    }
}

/// A table ends with an entry whose name is null.
fn entries(table: u64, stride: u64, memory: &Memory) -> impl Iterator<Item = Record> {
    let stride = stride.min(MOST_ENTRY_BYTES);
    (0..MOST_ENTRIES)
        .map_while(move |index| memory.record(table.checked_add(index * stride)?, stride as usize))
}
