//! Reads Java objects. A collector may have moved one, so each is believed only if it has the expected class.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::classes::Classes;
use super::structs::Structs;
use crate::Memory;

const MOST_FLAGS: u64 = 4096;
const MOST_TEXT_BYTES: u32 = 1024;
/// From this release on, ZGC is always generational.
const FIRST_ONLY_GENERATIONAL: u32 = 24;
/// From this release on, an array of bytes needs no padding after its length.
const FIRST_UNPADDED: u32 = 23;
const STRING: &str = "java/lang/String";

/// A field, after the class that declares it.
pub type Field = (&'static str, &'static str);

pub struct Heap {
    release: u32,
    /// `None` if references in objects are whole words.
    references: Option<Compression>,
    header: Header,
    /// Generational ZGC keeps its own bits below the address in a reference.
    is_coloured: bool,
    /// By an object's class.
    offsets: Mutex<HashMap<(u64, Field), u64>>,
}

#[derive(Clone, Copy)]
struct Compression {
    base: u64,
    shift: u32,
}

/// How an object names its class.
#[derive(Clone, Copy)]
enum Header {
    Wide,
    Narrow(Compression),
    Compact(Compression),
}

impl Compression {
    fn read(structs: &Structs, owner: &str, field: &str, memory: &Memory) -> Option<Self> {
        let address = |part| {
            let names = [format!("{owner}::"), format!("{owner}::{field}."), format!("Universe::{field}.")];
            names.into_iter().find_map(|start| structs.field(&[&(start + part)]))
        };
        Some(Self { base: memory.word(address("_base")?, 0)?, shift: memory.get(address("_shift")?, 0)? })
    }

    fn expand(self, narrow: u32) -> Option<u64> {
        (narrow != 0).then(|| self.base.wrapping_add(u64::from(narrow).wrapping_shl(self.shift)))
    }
}

impl Heap {
    pub fn new(structs: &Structs, release: u32, memory: &Memory) -> Option<Self> {
        let flags = flags(structs, memory)?;
        let is_set = |name| flags.get(name).map(|&address| memory.get::<u8>(address, 0) == Some(1));
        let references = Compression::read(structs, "CompressedOops", "_narrow_oop", memory)?;
        let classes = Compression::read(structs, "CompressedKlassPointers", "_narrow_klass", memory)?;
        Some(Self {
            release,
            references: is_set("UseCompressedOops")?.then_some(references),
            header: match (is_set("UseCompactObjectHeaders"), is_set("UseCompressedClassPointers")) {
                (Some(true), _) => Header::Compact(classes),
                (_, Some(false)) => Header::Wide,
                _ => Header::Narrow(classes),
            },
            is_coloured: is_set("UseZGC") == Some(true)
                && is_set("ZGenerational").unwrap_or(release >= FIRST_ONLY_GENERATIONAL),
            offsets: Mutex::default(),
        })
    }

    /// The object that a reference outside the heap leads to.
    pub fn root(&self, address: u64, memory: &Memory) -> Option<u64> {
        let word = memory.pointer(address, 0)?;
        let shift = match self.is_coloured {
            // One of four bits tells the collector's phase, and the address begins just above it.
            true if cfg!(target_arch = "x86_64") => 13 + (word >> 12 | 0b1000).trailing_zeros(),
            true => 16,
            false => 0,
        };
        Some(word >> shift).filter(|&object| object != 0)
    }

    /// The object that a reference in the heap leads to.
    pub fn reference(&self, address: u64, memory: &Memory) -> Option<u64> {
        match self.references {
            Some(compression) => compression.expand(memory.get(address, 0)?),
            None => self.root(address, memory),
        }
    }

    pub fn class_of(&self, object: u64, memory: &Memory) -> Option<u64> {
        const COMPACT_SHIFT: u32 = 42;
        match self.header {
            Header::Wide => memory.pointer(object, 8),
            Header::Narrow(compression) => compression.expand(memory.get(object, 8)?),
            Header::Compact(compression) => {
                compression.expand((memory.word(object, 0)? >> COMPACT_SHIFT) as u32)
            }
        }
    }

    /// The address of a field. `None` unless the object is of the class that declares it.
    pub fn field(&self, object: u64, field: Field, classes: &Classes, memory: &Memory) -> Option<u64> {
        let class = self.class_of(object, memory)?;
        let mut offsets = self.offsets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&offset) = offsets.get(&(class, field)) {
            return object.checked_add(offset);
        }
        let declares = |class: &u64| classes.name(*class, memory).is_some_and(|name| name == field.0);
        let offset = classes.field(classes.ancestors(class, memory).find(declares)?, field.1, memory)?;
        offsets.insert((class, field), offset);
        object.checked_add(offset)
    }

    /// The text of a `java.lang.String`.
    pub fn text(&self, string: u64, classes: &Classes, memory: &Memory) -> Option<String> {
        let array = self.reference(self.field(string, (STRING, "value"), classes, memory)?, memory)?;
        let (element, is_latin1) = match &*classes.name(self.class_of(array, memory)?, memory)? {
            "[C" => (2, false),
            "[B" => (1, memory.get::<u8>(self.field(string, (STRING, "coder"), classes, memory)?, 0)? == 0),
            _ => return None,
        };
        let (length, data) = match self.header {
            Header::Compact(_) => (8, 12),
            Header::Narrow(_) => (12, 16),
            Header::Wide => (16, if self.release >= FIRST_UNPADDED { 20 } else { 24 }),
        };
        let length = memory.get::<u32>(array, length).filter(|&length| length <= MOST_TEXT_BYTES)?;
        let bytes = memory.bytes(array.checked_add(data)?, element * length as usize)?;
        if is_latin1 {
            return Some(bytes.into_iter().map(char::from).collect());
        }
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(u16::from_ne_bytes).collect();
        Some(String::from_utf16_lossy(&units))
    }
}

/// The address of each `-XX` option's value.
fn flags(structs: &Structs, memory: &Memory) -> Option<HashMap<String, u64>> {
    let table: u64 = structs.value(&["JVMFlag::flags", "Flag::flags"], memory)?;
    let count: u64 = structs.value(&["JVMFlag::numFlags", "Flag::numFlags"], memory)?;
    let name = structs.field(&["JVMFlag::_name", "Flag::_name"])?;
    let value = structs.field(&["JVMFlag::_addr", "Flag::_addr"])?;
    let size = structs.size(&["JVMFlag", "Flag"])?;
    let flag = |index: u64| {
        let flag = table.checked_add(index * size)?;
        Some((memory.c_string(memory.word(flag, name)?, 64)?, memory.word(flag, value)?))
    };
    // The last entry only marks the end.
    (0..count.checked_sub(1)?.min(MOST_FLAGS)).map(flag).collect()
}
