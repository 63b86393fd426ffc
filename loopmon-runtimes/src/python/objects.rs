//! Reads CPython's objects. A class is known by its name or that of a base, so no symbol is needed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::iter::successors;
use std::rc::Rc;

use loopmon_core::model::Number;

use super::layout::Layout;
use crate::{Kind, Memory, Value};

// In `PyTypeObject`, past the header.
const NAME: u64 = 8;
const FLAGS: u64 = 152;
const NEXT_ITEM: u64 = 208;
const BASE: u64 = 240;

const IS_HEAP_TYPE: u64 = 1 << 9;
const IS_READY: u64 = 1 << 12;
const IS_TUPLE: u64 = 1 << 26;
const IS_DICT: u64 = 1 << 29;
const IS_EXCEPTION: u64 = 1 << 30;
const IS_METACLASS: u64 = 1 << 31;

const MOST_BASES: usize = 16;
const LONGEST_NAME: usize = 256;
const MOST_TABLE_BYTES: u64 = 256 << 10;
/// No real length comes near it.
const LONGEST: u64 = 1 << 48;

pub(super) struct Class {
    pub name: String,
    pub flags: u64,
    /// Itself, and then the bases whose layouts it extends.
    pub lineage: Vec<u64>,
    /// The full name of the nearest of those that is written in C.
    pub builtin: String,
}

impl Class {
    pub fn is_tuple(&self) -> bool {
        self.flags & IS_TUPLE != 0
    }

    pub fn is_dict(&self) -> bool {
        self.flags & IS_DICT != 0 || self.builtin == "frozendict"
    }

    /// Modules, classes and functions are the program, and not its data.
    pub fn is_definition(&self) -> bool {
        matches!(&*self.builtin, "module" | "function" | "builtin_function_or_method" | "method")
            || self.flags & IS_METACLASS != 0
    }
}

pub(super) struct Heap<'a> {
    pub memory: &'a Memory,
    pub layout: &'a Layout,
    classes: RefCell<HashMap<u64, Option<Rc<Class>>>>,
}

impl<'a> Heap<'a> {
    pub fn new(memory: &'a Memory, layout: &'a Layout) -> Self {
        Self { memory, layout, classes: RefCell::default() }
    }

    /// The word at `offset` past an object's header.
    pub fn field(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.word(object, self.layout.header + offset)
    }

    /// Likewise, where it is a length or an index.
    pub fn count(&self, object: u64, offset: u64) -> Option<u64> {
        self.field(object, offset).filter(|&count| count < LONGEST)
    }

    pub fn words(&self, address: u64, count: u64) -> Option<Vec<u64>> {
        let bytes = self.table(address, count.checked_mul(8)?)?;
        Some(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
    }

    /// Half a table would mislead, so one that is too long gives none.
    pub fn table(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        (length <= MOST_TABLE_BYTES).then(|| self.memory.bytes(address, length as usize))?
    }

    pub fn type_of(&self, object: u64) -> Option<u64> {
        self.memory.pointer(object, self.layout.header - 8).filter(|_| object.is_multiple_of(8))
    }

    pub fn class_of(&self, object: u64) -> Option<Rc<Class>> {
        let address = self.type_of(object)?;
        self.classes.borrow_mut().entry(address).or_insert_with(|| self.class(address).map(Rc::new)).clone()
    }

    pub fn is(&self, object: u64, builtin: &str) -> bool {
        self.class_of(object).is_some_and(|class| class.builtin == builtin)
    }

    fn class(&self, address: u64) -> Option<Class> {
        let flags = self.field(address, FLAGS).filter(|flags| flags & IS_READY != 0)?;
        self.field(self.type_of(address)?, FLAGS).filter(|flags| flags & IS_METACLASS != 0)?;
        let name_of = |class| self.memory.c_string(self.field(class, NAME)?, LONGEST_NAME);
        let (mut lineage, mut builtin) = (Vec::new(), String::new());
        for class in successors(Some(address), |&class| self.field(class, BASE)).take(MOST_BASES) {
            lineage.push(class);
            // A class that C code makes at run time has its module in its name, and one of Python's has not.
            let name = name_of(class)?;
            if name.contains('.') || self.field(class, FLAGS)? & IS_HEAP_TYPE == 0 {
                builtin = name;
                break;
            }
        }
        Some(Class { name: name_of(address)?.rsplit('.').next()?.to_owned(), flags, lineage, builtin })
    }

    /// Each class that is written in Python has a stand-in for `__next__`, and so passes unless it is an error.
    pub fn may_be_iterator(&self, object: u64) -> bool {
        let class = self.class_of(object).filter(|class| class.flags & IS_EXCEPTION == 0);
        class.and_then(|class| self.field(class.lineage[0], NEXT_ITEM)).is_some_and(|next| next != 0)
    }

    /// Without its fields. An iterator is a mere object here.
    pub fn value(&self, object: u64) -> Option<Value> {
        let class = self.class_of(object)?;
        let collection = |offset| Some(Kind::Collection { length: self.count(object, offset)? });
        let kind = match &*class.builtin {
            "NoneType" => Kind::Constant("None"),
            "bool" => Kind::Constant(if self.integer(object)? == 0 { "False" } else { "True" }),
            "int" => self.any_integer(object)?,
            "float" => Kind::Number(Number::Float(f64::from_bits(self.field(object, 0)?))),
            "str" => {
                let start = self.string(object, Value::MOST_CHARACTERS as u64)?;
                Kind::Text { length: self.count(object, 0)?, start }
            }
            "bytes" => self.byte_text(object, object + self.layout.header + 16)?,
            "bytearray" => self.byte_text(object, self.field(object, 24)?)?,
            "list" | "collections.deque" | "array.array" => collection(0)?,
            "set" | "frozenset" => collection(8)?,
            "_io.StringIO" | "_io.BytesIO" => {
                Kind::Cursor { position: self.count(object, 8)?, length: Some(self.count(object, 16)?) }
            }
            _ if class.is_tuple() || class.is_dict() => collection(0)?,
            _ => Kind::Object,
        };
        Some(Value::new(&*class.name, object, kind))
    }

    pub fn length(&self, object: u64) -> Option<u64> {
        match self.value(object)?.kind {
            Kind::Text { length, .. } | Kind::Collection { length } => Some(length),
            _ => None,
        }
    }

    pub fn integer(&self, object: u64) -> Option<i128> {
        let Kind::Number(Number::Integer(number)) = self.any_integer(object)? else { return None };
        Some(number)
    }

    fn any_integer(&self, object: u64) -> Option<Kind> {
        const DIGIT_BITS: u64 = 30;
        let size = self.field(object, 0)?;
        let (digits, is_negative) = match self.layout.minor {
            ..12 => (size.cast_signed().unsigned_abs(), size.cast_signed() < 0),
            _ => (size >> 3, size & 3 == 2),
        };
        let digit = |index: u64| self.memory.get::<u32>(object, self.layout.header + 8 + 4 * index);
        let bits = match digits {
            0 => 0,
            LONGEST.. => return None,
            _ => DIGIT_BITS * (digits - 1) + u64::from(u32::BITS - digit(digits - 1)?.leading_zeros()),
        };
        if bits >= i128::BITS.into() {
            return Some(Kind::BigInteger { bits });
        }
        let append = |high: i128, index| Some(high << DIGIT_BITS | i128::from(digit(index)?));
        let size = (0..digits).rev().try_fold(0, append)?;
        Some(Kind::Number(Number::Integer(if is_negative { size.checked_neg()? } else { size })))
    }

    /// Its first characters.
    pub fn string(&self, object: u64, most: u64) -> Option<String> {
        let Layout { minor, header, .. } = *self.layout;
        // The field before these takes two bits, or a byte where threads write it at once.
        let skipped = if minor >= 14 && self.layout.is_free_threaded() { 8 } else { 2 };
        let state = self.memory.get::<u32>(object, header + 16)? >> skipped;
        let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
        let (ascii_end, wide_end) = if minor < 12 { (32, 56) } else { (24, 40) };
        let data = match (is_compact, is_ascii) {
            (true, true) => object + header + ascii_end,
            (true, false) => object + header + wide_end,
            (false, _) => self.field(object, wide_end)?,
        };
        let length = self.count(object, 0).filter(|_| [1, 2, 4].contains(&width))?.min(most) as usize;
        let character = |unit: &[u8]| {
            let number = unit.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
            char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(self.memory.bytes(data, length * width)?.chunks(width).map(character).collect())
    }

    /// That of a variable or an attribute.
    pub fn name(&self, object: u64) -> Option<String> {
        self.is(object, "str").then(|| self.string(object, LONGEST_NAME as u64))?
    }

    /// Each byte stands as the character of its number.
    fn byte_text(&self, object: u64, data: u64) -> Option<Kind> {
        let length = self.count(object, 0)?;
        let shown = length.min(Value::MOST_CHARACTERS as u64);
        let start = if shown == 0 { Vec::new() } else { self.table(data, shown)? };
        Some(Kind::Text { length, start: start.into_iter().map(char::from).collect() })
    }

    /// The whole of a bytes object.
    pub fn bytes(&self, object: u64) -> Option<Vec<u8>> {
        let length = self.count(object, 0)?;
        self.table(object + self.layout.header + 16, length)
    }

    /// The first items of a tuple or a list.
    pub fn items(&self, object: u64, most: u64) -> Option<Vec<u64>> {
        let (class, length) = (self.class_of(object)?, self.count(object, 0)?.min(most));
        match &*class.builtin {
            _ if length == 0 => Some(Vec::new()),
            "list" => self.words(self.field(object, 8)?, length),
            // Since 3.14 a tuple keeps its hash before its items.
            _ if class.is_tuple() => {
                self.words(object + self.layout.header + if self.layout.minor < 14 { 8 } else { 16 }, length)
            }
            _ => None,
        }
    }
}
