//! A call's locals, those of the scopes around it, and `self`.

use std::iter::successors;

use loopmon_core::model::Number;

use super::Ruby;
use super::heap::{Heap, Span, fixnum};
use super::iseq::Iseq;
use super::layout::{frame, types};
use crate::scripting::text::Items;
use crate::scripting::{self, MOST_FIELDS, MOST_LOCALS};
use crate::{Call, Kind, Value, Variable};

const FALSE: u64 = 0;
pub const TRUE: u64 = 0x14;
const SYMBOL_TAG: u8 = 0x0c;
const MOST_SCOPES: usize = 16;

impl Ruby {
    pub(super) fn locals(&self, call: &Call, heap: Heap) -> Option<Vec<Variable>> {
        let iseq = Iseq::at(call.code, heap).filter(|iseq| !iseq.is_builtin())?;
        // From 3.4, YJIT keeps locals in registers until it makes a call, which also records the position.
        let may_be_old =
            self.layout.version >= (3, 4) && call.position.is_none() && !self.while_loops(&iseq).is_empty();
        let own = self.value(heap.memory.word(call.frame, frame::SELF)?, heap);
        let mut variables: Vec<_> =
            own.map(|value| Variable { name: "self".into(), value }).into_iter().collect();
        for (name, held) in self.raw_locals(call.frame, iseq, heap) {
            let is_shadowed = variables.iter().any(|inner| inner.name == name);
            let Some(value) = self.value(held, heap).filter(|_| !is_shadowed) else { continue };
            let value =
                if may_be_old && value.address == 0 { Value { kind: Kind::Object, ..value } } else { value };
            variables.push(Variable { name, value });
        }
        scripting::add_fields(&mut variables, |address| self.fields(address, heap));
        Some(variables)
    }

    /// Innermost scope first.
    pub(super) fn raw_locals(&self, call: u64, iseq: Iseq, heap: Heap) -> Vec<(String, u64)> {
        let memory = heap.memory;
        let innermost = memory.pointer(call, frame::EP).map(|ep| (iseq, ep));
        let scopes = successors(innermost, |(iseq, ep)| {
            Some((iseq.outer()?, memory.word(ep.checked_sub(8)?, 0)? & !3))
        });
        let mut locals = Vec::new();
        for (iseq, ep) in scopes.take(MOST_SCOPES) {
            let (ids, first) = iseq.locals(ep);
            let local = |(id, index): (u64, u64)| {
                let name =
                    self.identifier(id, heap).filter(|name| !name.starts_with(['$', '*', '&', '.']))?;
                Some((name, memory.word(first, 8 * index)?))
            };
            locals.extend(ids.zip(0..MOST_LOCALS.saturating_sub(locals.len() as u64)).filter_map(local));
        }
        locals
    }

    fn fields(&self, object: u64, heap: Heap) -> Option<Vec<Variable>> {
        let field = |name: String, held| Some(Variable { name, value: self.value(held, heap)? });
        if let Some([begin, end, _]) = self.range(object, heap) {
            return Some(
                [field("begin".into(), begin), field("end".into(), end)].into_iter().flatten().collect(),
            );
        }
        let variable = |[id, held]: [u64; 2]| {
            field(self.identifier(id, heap).filter(|name| name.starts_with('@'))?, held)
        };
        Some(self.instance_variables(object, heap)?.into_iter().filter_map(variable).collect())
    }

    pub(super) fn items(&self, container: u64, heap: Heap) -> Option<Items> {
        if heap.array(container).is_some() {
            let items = (0..MOST_FIELDS).map_while(|index| heap.item(container, index));
            return Some(Items {
                brackets: ['[', ']'],
                first: items.map(|item| (None, self.value(item, heap))).collect(),
            });
        }
        // A deleted entry's key is no value.
        let entry = |[key, item]: [u64; 2]| Some((Some(self.value(key, heap)?), self.value(item, heap)));
        Some(Items {
            brackets: ['{', '}'],
            first: heap.hash_entries(container)?.into_iter().filter_map(entry).collect(),
        })
    }

    pub(super) fn range(&self, value: u64, heap: Heap) -> Option<[u64; 3]> {
        heap.range(value).filter(|_| self.class_of(value, heap) == Some(self.range_class))
    }

    /// `None` for a variable that is not set, and for the VM's own objects.
    pub(super) fn value(&self, held: u64, heap: Heap) -> Option<Value> {
        let memory = heap.memory;
        let Some((own_type, flags)) = heap.header(held) else { return self.immediate(held, heap) };
        let text = |Span { data, length }| scripting::string(data, length, memory);
        let (class, kind) = match own_type {
            types::FLOAT => return Some(float(memory.get(held, 16)?)),
            types::BIGNUM => return Some(Value::new("Integer", held, bignum(held, flags, heap)?)),
            types::STRING => ("String".into(), text(heap.string(held)?)),
            types::SYMBOL => ("Symbol".into(), text(heap.string(memory.word(held, 24)?)?)),
            types::ARRAY => ("Array".into(), Kind::Collection { length: heap.array(held)?.length }),
            types::HASH => ("Hash".into(), Kind::Collection { length: heap.hash_length(held)? }),
            types::OBJECT..types::SYMBOL => {
                let class =
                    self.class_name(self.class_of(held, heap)?, heap).unwrap_or_else(|| "Object".into());
                (class, self.extension_state(held, heap).unwrap_or(Kind::Object))
            }
            _ => return None,
        };
        Some(Value::new(class, held, kind))
    }

    fn immediate(&self, held: u64, heap: Heap) -> Option<Value> {
        let constant = |name| Value::new("", 0, Kind::Constant(name));
        Some(match held {
            FALSE => constant("false"),
            TRUE => constant("true"),
            _ if held == self.layout.nil => constant("nil"),
            _ if held & 3 == 2 => float(flonum(held)),
            _ if held as u8 == SYMBOL_TAG => {
                let name = self.identifier(held >> 8, heap)?;
                let start = name.chars().take(Value::MOST_CHARACTERS).collect();
                Value::new("Symbol", 0, Kind::Text { length: name.len() as u64, start })
            }
            _ => Value::new("Integer", 0, Kind::Number(Number::Integer(fixnum(held)?.into()))),
        })
    }

    /// Of the standard library's streams over strings, and of a `Time`, in seconds.
    fn extension_state(&self, object: u64, heap: Heap) -> Option<Kind> {
        if let Some((string, position)) = stream(object, heap) {
            return Some(Kind::Cursor { position, length: heap.string(string).map(|text| text.length) });
        }
        let (_, state) = heap.typed_data(object).filter(|(name, _)| name == "time")?;
        let nanoseconds = heap.memory.word(state, 0)?;
        let nanoseconds = match heap.flags(nanoseconds, types::BIGNUM) {
            None => fixnum(nanoseconds)?.into(),
            Some(flags) => match bignum(nanoseconds, flags, heap)? {
                Kind::Number(Number::Integer(wide)) => wide,
                _ => return None,
            },
        };
        Some(Kind::Number(Number::Float(nanoseconds as f64 / 1e9)))
    }
}

/// The string of a `StringIO` or a `StringScanner`, and its position in bytes.
pub fn stream(object: u64, heap: Heap) -> Option<(u64, u64)> {
    let (name, state) = heap.typed_data(object)?;
    let (string, position) = match &*name {
        "strio" => (0, 16),
        "StringScanner" => (8, 24),
        _ => return None,
    };
    Some((heap.memory.word(state, string)?, heap.memory.word(state, position)?))
}

fn float(value: f64) -> Value {
    Value::new("Float", 0, Kind::Number(Number::Float(value)))
}

/// A double whose exponent is near the middle, rotated to make room for the tag.
fn flonum(held: u64) -> f64 {
    const ZERO: u64 = 0x8000_0000_0000_0002;
    if held == ZERO { 0.0 } else { f64::from_bits(((2 - (held >> 63)) | held & !3).rotate_right(3)) }
}

/// Its least significant digit comes first.
fn bignum(object: u64, flags: u64, heap: Heap) -> Option<Kind> {
    const IS_POSITIVE: u64 = 1 << 13;
    const IS_EMBEDDED: u64 = 1 << 14;
    const DIGIT_BYTES: u64 = 4;
    let memory = heap.memory;
    let count_mask = if heap.layout.version >= (4, 0) { 0x1ff } else { 7 };
    let [count, digits] = if flags & IS_EMBEDDED == 0 {
        memory.get(object, 16)?
    } else {
        [flags >> 15 & count_mask, object + 16]
    };
    let bytes = count.checked_mul(DIGIT_BYTES).filter(|&bytes| bytes < 1 << 40)?;
    let last = memory.get::<u32>(digits, bytes.checked_sub(4)?)?;
    let bits = 8 * bytes - u64::from(last.leading_zeros());
    if bits >= i128::BITS.into() {
        return Some(Kind::BigInteger { bits });
    }
    let magnitude =
        memory.bytes(digits, bytes as usize)?.iter().rfold(0, |high, &low| high << 8 | i128::from(low));
    Some(Kind::Number(Number::Integer(if flags & IS_POSITIVE == 0 { -magnitude } else { magnitude })))
}

#[cfg(test)]
mod tests {
    use super::flonum;

    #[test]
    fn a_flonum_is_rotated_back() {
        let held = [0x8000_0000_0000_0002, 0xff80_0000_0000_0002, 0x0020_0000_0000_0006];
        assert_eq!(held.map(flonum), [0.0, 1.0, -2.5]);
    }
}
