//! A call's locals, `$this`, and how far its `foreach` loops have come.

use std::iter::successors;

use loopmon_core::model::Number;

use super::Php;
use super::function::{Function, OP_BYTES, class_name, read_name};
use super::layout::{array, class, frame, object, string, zval};
use super::position::MOST_OPS_IN_PAUSE;
use crate::scripting::text::Items;
use crate::scripting::{self, MOST_FIELDS, MOST_LOCALS};
use crate::{Call, Kind, Memory, Value, Variable};

const MOST_LIVE_RANGES: u32 = 2048;
const MOST_ANCESTORS: usize = 8;

#[derive(Clone, Copy)]
pub struct Zval {
    bits: u64,
    kind: u8,
    /// In a `foreach` loop's own temporary, its position or the number of its iterator.
    extra: u32,
}

impl Zval {
    pub fn at(address: u64, memory: &Memory) -> Option<Self> {
        let [bits, rest] = memory.get::<[u64; 2]>(address, 0)?;
        Some(Self { bits, kind: rest as u8, extra: (rest >> 32) as u32 })
    }

    fn referent(self, memory: &Memory) -> Option<Self> {
        if self.kind == zval::REFERENCE { Self::at(self.bits.checked_add(8)?, memory) } else { Some(self) }
    }
}

impl Php {
    pub(super) fn locals(&self, call: &Call, memory: &Memory) -> Option<Vec<Variable>> {
        let function =
            Function::at(call.code, &self.layout, memory).filter(|function| !function.is_internal())?;
        let ops = if self.jit.is_on() { function.ops(MOST_OPS_IN_PAUSE, memory) } else { Vec::new() };
        let is_compiled = ops.iter().any(|op| self.jit.holds(op.handler));
        let local = |slot: u64| {
            let name =
                read_name(memory.pointer(function.record.word(self.layout.local_names), 8 * slot)?, memory)?;
            let held = Zval::at(call.frame + frame::SLOTS + slot * zval::BYTES, memory)?;
            let mut value = self.value(held, memory)?;
            // The JIT may keep a number in a register, and leave an old one in the frame.
            let is_number = [zval::LONG, zval::DOUBLE].contains(&held.kind);
            if is_number && is_compiled && ops.iter().any(|op| op.assigns(slot)) {
                value.kind = Kind::Object;
            }
            Some(Variable { name: format!("${name}"), value })
        };
        let this = Zval::at(call.frame + frame::THIS, memory).filter(|this| this.kind == zval::OBJECT);
        let this =
            this.and_then(|this| Some(Variable { name: "$this".into(), value: self.value(this, memory)? }));
        let count = u64::from(function.record.half(self.layout.local_count)).min(MOST_LOCALS);
        let mut variables: Vec<_> = this.into_iter().chain((0..count).filter_map(local)).collect();
        let iterators: Vec<_> =
            self.loop_slots(call, &function, memory).filter_map(|slot| self.iterator(slot, memory)).collect();
        scripting::add_fields(&mut variables, |address| self.properties(address, memory));
        for value in iterators {
            variables.push(Variable { name: scripting::name_of(value.address, &variables), value });
        }
        Some(variables)
    }

    /// `None` for a variable that is not set.
    pub(super) fn value(&self, held: Zval, memory: &Memory) -> Option<Value> {
        let Zval { bits, kind, .. } = held.referent(memory)?;
        Some(match kind {
            zval::NULL => Value::new("", 0, Kind::Constant("null")),
            zval::FALSE => Value::new("", 0, Kind::Constant("false")),
            zval::TRUE => Value::new("", 0, Kind::Constant("true")),
            zval::LONG => Value::new("int", 0, Kind::Number(Number::Integer((bits as i64).into()))),
            zval::DOUBLE => Value::new("float", 0, Kind::Number(Number::Float(f64::from_bits(bits)))),
            zval::STRING => {
                let length = memory.word(bits, string::LENGTH)?;
                Value::new("string", bits, scripting::string(bits + string::DATA, length, memory))
            }
            zval::ARRAY => Value::new("array", bits, Kind::Collection { length: count(bits, memory)? }),
            zval::OBJECT => {
                let kind =
                    wrapped_length(bits, memory).map_or(Kind::Object, |length| Kind::Collection { length });
                Value::new(class_name(memory.pointer(bits, object::CLASS)?, memory)?, bits, kind)
            }
            zval::RESOURCE => match self.stream(bits, memory) {
                Some(cursor) => Value::new("stream", bits, cursor),
                None => Value::new("resource", 0, Kind::Object),
            },
            _ => return None,
        })
    }

    /// A list's keys are left out.
    pub(super) fn items(&self, container: &Value, memory: &Memory) -> Option<Items> {
        const NUMERIC_KEY: u64 = 16;
        let table = Some(container.address).filter(|_| container.class == "array")?;
        let is_packed = memory.get::<u32>(table, array::FLAGS)? & array::IS_PACKED != 0;
        let (data, used) = (memory.word(table, array::BUCKETS)?, memory.get::<u32>(table, array::USED)?);
        let stride = if is_packed && self.layout.minor >= 2 { zval::BYTES } else { array::BUCKET_BYTES };
        let is_list = is_packed && Some(used.into()) == count(table, memory);
        let item = |index: u64| {
            let at = data.wrapping_add(index * stride);
            let item = self.value(Zval::at(at, memory)?, memory)?;
            let (bits, kind) = match memory.pointer(at, array::KEY) {
                _ if is_packed => (index, zval::LONG),
                Some(name) => (name, zval::STRING),
                None => (memory.word(at, NUMERIC_KEY)?, zval::LONG),
            };
            Some((self.value(Zval { bits, kind, extra: 0 }, memory).filter(|_| !is_list), Some(item)))
        };
        Some(Items {
            brackets: ['[', ']'],
            first: (0..u64::from(used).min(MOST_FIELDS)).filter_map(item).collect(),
        })
    }

    fn properties(&self, address: u64, memory: &Memory) -> Option<Vec<Variable>> {
        const INFO_NAME: u64 = 8;
        let property = |name: u64, at: u64| {
            // A private or protected one's name follows its class's, or a star, and a NUL.
            let name = read_name(name, memory)?.rsplit('\0').next()?.into();
            Some(Variable { name, value: self.value(Zval::at(at, memory)?, memory)? })
        };
        let class = memory.pointer(address, object::CLASS)?;
        let declared = |slot: u64| {
            let info = memory.pointer(memory.pointer(class, self.layout.property_table)?, 8 * slot)?;
            let offset = object::SLOTS + slot * zval::BYTES;
            memory.get::<u32>(info, 0).filter(|&own| u64::from(own) == offset)?;
            property(memory.pointer(info, INFO_NAME)?, address + offset)
        };
        let slots = u64::from(memory.get::<u32>(class, class::SLOT_COUNT)?);
        let mut properties: Vec<_> = (0..slots.min(MOST_FIELDS)).filter_map(declared).collect();
        // The declared ones are in this table too, as pointers to their slots, which have no value.
        if let Some(table) = memory.pointer(address, object::DYNAMIC_PROPERTIES)
            && memory.get::<u32>(table, array::FLAGS)? & array::IS_PACKED == 0
        {
            let (buckets, used) =
                (memory.word(table, array::BUCKETS)?, memory.get::<u32>(table, array::USED)?);
            let buckets = (0..u64::from(used).min(MOST_FIELDS))
                .map(|at| buckets.wrapping_add(at * array::BUCKET_BYTES));
            properties
                .extend(buckets.filter_map(|bucket| property(memory.pointer(bucket, array::KEY)?, bucket)));
        }
        Some(properties)
    }

    /// The temporaries of the `foreach` loops that the call stands in.
    fn loop_slots(&self, call: &Call, function: &Function, memory: &Memory) -> impl Iterator<Item = Zval> {
        const KIND_MASK: u32 = 7;
        const LOOP: u32 = 1;
        let index = call.position.map(|at| (at.wrapping_sub(function.addresses().start) / OP_BYTES) as u32);
        let ranges = function.record.word(self.layout.live_ranges());
        let count = function.record.half(self.layout.live_range_count()).min(MOST_LIVE_RANGES);
        (0..count.into())
            .map_while(move |at: u64| memory.get::<[u32; 3]>(ranges, 12 * at))
            .filter(move |&[slot, start, end]| {
                slot & KIND_MASK == LOOP && index.is_some_and(|index| (start..end).contains(&index))
            })
            .filter_map(|[slot, ..]| Zval::at(call.frame + u64::from(slot & !KIND_MASK), memory))
    }

    /// Its address is that of what it goes through.
    fn iterator(&self, slot: Zval, memory: &Memory) -> Option<Value> {
        /// In `zend_object_iterator`.
        const SUBJECT: u64 = 56;
        const INDEX: u64 = 80;
        let in_array = |array: u64, position: u32| {
            let length = Some(memory.get::<u32>(array, array::USED).filter(|&used| position <= used)?.into());
            Some(Value::new("array", array, Kind::Cursor { position: position.into(), length }))
        };
        match slot.kind {
            zval::ARRAY => in_array(slot.bits, slot.extra),
            // A loop by reference has its position kept by the engine, which moves it as the array changes.
            zval::REFERENCE => {
                let array = slot.referent(memory)?.bits;
                let [_, position] = (self.globals.all(memory).into_iter())
                    .filter_map(|globals| memory.pointer(globals, self.layout.array_iterators))
                    .filter_map(|iterators| memory.get::<[u64; 2]>(iterators, 16 * u64::from(slot.extra)))
                    .find(|&[own, _]| own == array)?;
                in_array(array, position as u32)
            }
            zval::OBJECT if slot.extra == u32::MAX => {
                // It counts from 0, and is -1 before the first item.
                let position = memory.word(slot.bits, INDEX)?.wrapping_add(1);
                let subject = self.value(Zval::at(slot.bits + SUBJECT, memory)?, memory)?;
                let length = wrapped_length(subject.address, memory);
                Some(Value { kind: Kind::Cursor { position, length }, ..subject })
            }
            _ => None,
        }
    }

    /// Only a stream in memory knows its length.
    fn stream(&self, resource: u64, memory: &Memory) -> Option<Kind> {
        /// In `php_stream`, and in its `php_stream_ops`.
        const STATE: u64 = 8;
        const RESOURCE: u64 = 120;
        const POSITION: u64 = 152;
        const LABEL: u64 = 32;
        let stream = memory.pointer(resource, self.layout.resource_data)?;
        memory.word(stream, RESOURCE).filter(|&own| own == resource)?;
        let state_of = |stream, label: &str| {
            let own = memory.c_string(memory.pointer(memory.pointer(stream, 0)?, LABEL)?, 8)?;
            (own == label).then(|| memory.pointer(stream, STATE))?
        };
        let inner = state_of(stream, "TEMP").and_then(|state| memory.pointer(state, 0)).unwrap_or(stream);
        let length = state_of(inner, "MEMORY").and_then(|state| match self.layout.minor {
            0 => memory.word(state, 16),
            _ => memory.word(memory.pointer(state, 0)?, string::LENGTH),
        });
        Some(Kind::Cursor { position: memory.get::<i64>(stream, POSITION)?.try_into().ok()?, length })
    }
}

fn count(array: u64, memory: &Memory) -> Option<u64> {
    memory.get::<u32>(array, array::COUNT).map(u64::from)
}

/// Of an `ArrayObject` or an `ArrayIterator`, whose array is the first of the fields that lie before the object.
fn wrapped_length(address: u64, memory: &Memory) -> Option<u64> {
    let before =
        memory.get::<u32>(memory.pointer(address, object::HANDLERS)?, 0).filter(|&bytes| bytes > 0)?;
    let classes =
        successors(memory.pointer(address, object::CLASS), |&own| memory.pointer(own, class::PARENT));
    let root = class_name(classes.take(MOST_ANCESTORS).last()?, memory)?;
    let wrapped = Zval::at(address.checked_sub(before.into())?, memory)?;
    (["ArrayObject", "ArrayIterator"].contains(&&*root) && wrapped.kind == zval::ARRAY)
        .then(|| count(wrapped.bits, memory))?
}
