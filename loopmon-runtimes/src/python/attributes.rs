//! Reads the entries of a dict, and an object's attributes wherever its class keeps them.

use std::ops::Range;

use super::objects::{Class, Heap};

// In `PyTypeObject`, past the header.
const BASIC_SIZE: u64 = 16;
const MEMBERS: u64 = 224;
const DICT_OFFSET: u64 = 272;

const HAS_INLINE_VALUES: u64 = 1 << 2;
const HAS_MANAGED_DICT: u64 = 1 << 4;

const MOST_ATTRIBUTES: u64 = 64;

/// Which of a long dict's entries are read.
#[derive(Clone, Copy)]
pub(super) enum Part {
    First(u64),
    Last(u64),
}

impl Part {
    fn of(self, length: u64) -> Range<u64> {
        match self {
            Self::First(most) => 0..length.min(most),
            Self::Last(most) => length.saturating_sub(most)..length,
        }
    }
}

/// The address of each key and its value, in order.
pub(super) fn entries(heap: &Heap, dict: u64, part: Part) -> Option<Vec<(u64, u64)>> {
    heap.class_of(dict).filter(|class| class.is_dict())?;
    pairs(heap, heap.field(dict, 16)?, heap.field(dict, 24)?, part)
}

/// Instances of one class share their keys, and then `values` is not null.
fn pairs(heap: &Heap, keys: u64, values: u64, part: Part) -> Option<Vec<(u64, u64)>> {
    const HAS_HASHES: u8 = 0;
    let (memory, minor) = (heap.memory, heap.layout.minor);
    // The entries follow a table of their indices. Each ends with its key and its value.
    let (length, start, width) = if minor < 11 {
        let size = memory.word(keys, 8)?;
        let index_bytes = [1, 2, 4].into_iter().find(|bytes| size < 1 << (8 * bytes))?;
        (memory.word(keys, 32)?, 40 + size * index_bytes, 3)
    } else {
        let [_, index_bits, kind] = memory.get::<[u8; 3]>(keys, 8)?;
        let start = 32 + 1_u64.checked_shl(index_bits.into())?;
        (memory.word(keys, 24)?, start, if kind == HAS_HASHES { 3 } else { 2 })
    };
    let wanted = part.of(u32::try_from(length).ok()?.into());
    let words = |array: u64, width: u64| {
        heap.words(array.checked_add(8 * width * wanted.start)?, width * (wanted.end - wanted.start))
    };
    let entries = words(keys + start, width)?;
    let entries = entries.chunks_exact(width as usize).filter_map(<[u64]>::last_chunk);
    let mut pairs: Vec<_> = entries.map(|&[key, value]| (key, value)).collect();
    if values != 0 {
        let values = words(values.checked_add(if minor < 13 { 0 } else { 8 })?, 1)?;
        pairs.iter_mut().zip(values).for_each(|(pair, value)| pair.1 = value);
    }
    pairs.retain(|&(key, value)| key != 0 && value != 0);
    Some(pairs)
}

/// Each attribute's name and the address of its value, without the modules, classes and functions.
pub(super) fn of(heap: &Heap, object: u64) -> Vec<(String, u64)> {
    let Some(class) = heap.class_of(object).filter(|class| !class.is_definition()) else { return Vec::new() };
    let mut attributes = slots(heap, object, &class);
    attributes.extend(data(heap, in_dict(heap, object, &class).unwrap_or_default()));
    attributes
}

/// The entries that are the program's data, by name.
pub(super) fn data(heap: &Heap, entries: Vec<(u64, u64)>) -> impl Iterator<Item = (String, u64)> {
    (entries.into_iter())
        .filter(|&(_, value)| heap.class_of(value).is_some_and(|class| !class.is_definition()))
        .filter_map(|(key, value)| Some((heap.name(key)?, value)))
        .filter(|(name, _)| !(name.starts_with("__") && name.ends_with("__")))
}

/// A dict is made only when something asks for it. Until then the values lie in an array.
fn in_dict(heap: &Heap, object: u64, class: &Class) -> Option<Vec<(u64, u64)>> {
    let (memory, layout, part) = (heap.memory, heap.layout, Part::First(MOST_ATTRIBUTES));
    let own = |offset| heap.field(class.lineage[0], offset);
    let before = |bytes: u64| memory.pointer(object, bytes.wrapping_neg());
    if layout.minor < 11 || class.flags & HAS_MANAGED_DICT == 0 {
        let offset = own(DICT_OFFSET).filter(|offset| offset.cast_signed() > 0)?;
        return entries(heap, memory.pointer(object, offset)?, part);
    }
    let dict = before(if layout.is_free_threaded() { 8 } else { 24 });
    let is_valid = |values: &u64| memory.get::<u8>(*values, 3) == Some(1);
    let values = match layout.minor {
        11 => before(32),
        12 => dict.filter(|pointer| pointer & 1 == 1).map(|pointer| pointer.wrapping_add(1)),
        _ if class.flags & HAS_INLINE_VALUES != 0 => object.checked_add(own(BASIC_SIZE)?).filter(is_valid),
        _ => None,
    };
    match values {
        Some(values) => pairs(heap, own(layout.shared_keys)?, values, part),
        None => entries(heap, dict?, part),
    }
}

/// A class that has `__slots__` has a `PyMemberDef` for each, and their number for its length.
fn slots(heap: &Heap, object: u64, class: &Class) -> Vec<(String, u64)> {
    const MEMBER_BYTES: u64 = 40;
    const HOLDS_OBJECT: u32 = 16;
    let slot = |member: u64| {
        let [name, kind, offset] = heap.memory.get::<[u64; 3]>(member, 0)?;
        let value = heap.memory.pointer(object, offset).filter(|_| kind as u32 == HOLDS_OBJECT)?;
        heap.class_of(value).filter(|class| !class.is_definition())?;
        Some((heap.memory.c_string(name, 256)?, value))
    };
    let members = |&base: &u64| {
        let (first, count) = (heap.count(base, MEMBERS)?, heap.count(base, 0)?.min(MOST_ATTRIBUTES));
        Some((0..count).map(move |index| first + index * MEMBER_BYTES))
    };
    class
        .lineage
        .iter()
        .rev()
        .filter_map(members)
        .flatten()
        .take(MOST_ATTRIBUTES as usize)
        .filter_map(slot)
        .collect()
}
