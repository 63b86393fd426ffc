//! The names of identifiers, classes and instance variables.

use std::iter::successors;

use super::Ruby;
use super::heap::{CLASS, Heap, USER1};
use super::layout::types;
use crate::scripting::MOST_FIELDS;

const MOST_SHAPES: usize = 512;
const MOST_HIDDEN_CLASSES: usize = 64;
/// Of a class, with its extension.
const CLASS_BYTES: u64 = 160;

/// `None` for one of the compiler's own, which have no names.
pub fn identifier(identifiers: u64, id: u64, heap: Heap) -> Option<String> {
    const UNIT: u64 = 512;
    let serial = if id > heap.layout.last_operator { id >> 4 } else { id };
    heap.name(heap.item(heap.item(identifiers, serial / UNIT)?, serial % UNIT * 2)?)
}

/// From 3.3 a class has its name in a field, whose place `Object` shows.
pub fn class_name_offset(object_class: u64, heap: Heap) -> Option<u64> {
    let is_name = |&offset: &u64| {
        heap.memory.word(object_class, offset).and_then(|name| heap.name(name)).as_deref() == Some("Object")
    };
    (heap.layout.version >= (3, 3)).then(|| (16..CLASS_BYTES).step_by(8).find(is_name))?
}

impl Ruby {
    pub(super) fn identifier(&self, id: u64, heap: Heap) -> Option<String> {
        identifier(self.roots.identifiers, id, heap)
    }

    /// `None` for an anonymous class or a singleton class.
    pub(super) fn class_name(&self, class: u64, heap: Heap) -> Option<String> {
        let memory = heap.memory;
        let (_, flags) = heap.header(class).filter(|(own, _)| [types::CLASS, types::MODULE].contains(own))?;
        let variables = match self.layout.version {
            (3, 1) => heap.table(memory.pointer(memory.pointer(class, 24)?, 8)?)?,
            (3, 2) => self.shaped(flags, memory.pointer(class, 32)?, heap)?,
            _ => return heap.name(memory.word(class, self.class_name_offset?)?),
        };
        let is_name = |[id, _]: &&[u64; 2]| self.identifier(*id, heap).as_deref() == Some("__classpath__");
        heap.name(variables.iter().find(is_name)?[1])
    }

    /// As `Object#class` gives it.
    pub(super) fn class_of(&self, value: u64, heap: Heap) -> Option<u64> {
        let is_shown = |&class: &u64| {
            heap.header(class)
                .is_some_and(|(own, flags)| own != types::ICLASS && flags & self.layout.is_singleton == 0)
        };
        successors(heap.memory.pointer(value, CLASS), |&class| {
            heap.memory.pointer(class, self.layout.superclass)
        })
        .take(MOST_HIDDEN_CLASSES)
        .find(is_shown)
    }

    /// The identifier and the value of each.
    pub(super) fn instance_variables(&self, object: u64, heap: Heap) -> Option<Vec<[u64; 2]>> {
        const IS_ON_HEAP_FROM_4: u64 = 1 << 16;
        let (memory, flags) = (heap.memory, heap.flags(object, types::OBJECT)?);
        if self.layout.version == (3, 1) {
            let (count, slots) = match flags & USER1 {
                0 => (memory.get::<u32>(object, 16)?, memory.word(object, 24)?),
                _ => (3, object + 16),
            };
            let indices = memory.pointer(memory.pointer(self.class_of(object, heap)?, 24)?, 0)?;
            let variable = |[id, entry]: [u64; 2]| {
                let index = memory.get::<u32>(entry, 0).filter(|&index| index < count)?;
                Some([id, memory.word(slots, 8 * u64::from(index))?])
            };
            return Some(heap.table(indices)?.into_iter().filter_map(variable).collect());
        }
        let is_embedded =
            if self.layout.version >= (4, 0) { flags & IS_ON_HEAP_FROM_4 == 0 } else { flags & USER1 != 0 };
        if self.is_too_complex(flags, heap)? {
            // 3.2 has a table of another kind.
            return heap.table(memory.pointer(object, 16).filter(|_| self.layout.version > (3, 2))?);
        }
        self.shaped(flags, if is_embedded { object + 16 } else { memory.word(object, 16)? }, heap)
    }

    fn shape_at(&self, id: u32) -> Option<u64> {
        const INDEX_MASK: u32 = (1 << 19) - 1;
        (id != u32::MAX).then_some(self.roots.shapes? + u64::from(id & INDEX_MASK) * self.layout.shape.bytes)
    }

    /// An object of a class with too many shapes has a table instead.
    fn is_too_complex(&self, flags: u64, heap: Heap) -> Option<bool> {
        let id = (flags >> 32) as u32;
        let kind = || heap.memory.get::<u8>(self.shape_at(id)?, self.layout.shape.kind as u64);
        Some(match self.layout.version {
            (3, 2) => kind()? == 6,
            (3, _) => kind()? == 4,
            _ => id & 1 << 27 != 0,
        })
    }

    /// Each shape adds one variable to its parent's.
    fn shaped(&self, flags: u64, slots: u64, heap: Heap) -> Option<Vec<[u64; 2]>> {
        const ADDS_VARIABLE: u8 = 1;
        let layout = &self.layout.shape;
        let read = |id| heap.memory.record(self.shape_at(id)?, layout.bytes as usize);
        let mut variables: Vec<_> =
            successors(read((flags >> 32) as u32), |shape| read(shape.half(layout.parent)))
                .take(MOST_SHAPES)
                .filter(|shape| shape.byte(layout.kind) == ADDS_VARIABLE)
                .filter_map(|shape| {
                    let index = u64::from(shape.get::<u16>(layout.field_count))
                        .checked_sub(1)
                        .filter(|&index| index < MOST_FIELDS)?;
                    Some([shape.word(8), heap.memory.word(slots, 8 * index)?])
                })
                .collect();
        variables.reverse();
        Some(variables)
    }
}
