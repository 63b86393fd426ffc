//! The names of classes, and where their objects keep their fields.

use super::stream;
use super::structs::Structs;
use crate::Memory;

const MOST_NAME_BYTES: u16 = 1024;
const MOST_FIELDS: u32 = 1024;
/// In an `Array<u1>` or an `Array<u2>`, after its length.
const ARRAY_DATA: u64 = 4;

pub struct Classes {
    release: u32,
    /// In a `Symbol`.
    length: u64,
    body: u64,
    /// In an `InstanceKlass`.
    name: u64,
    parent: u64,
    layout: u64,
    constants: u64,
    fields: Fields,
    /// A constant pool's entries follow it.
    pool_size: u64,
}

#[derive(Clone, Copy)]
enum Fields {
    /// Up to JDK 20, an array with six 16-bit slots for each field.
    Slots {
        array: u64,
        count: u64,
    },
    Stream(u64),
}

impl Classes {
    pub fn new(structs: &Structs, release: u32) -> Option<Self> {
        let field = |name| structs.field(&[name]);
        let packed_length = || field("Symbol::_length_and_refcount")?.checked_add(2);
        Some(Self {
            release,
            length: field("Symbol::_length").or_else(packed_length)?,
            body: field("Symbol::_body")?,
            name: field("Klass::_name")?,
            parent: field("Klass::_super")?,
            layout: field("Klass::_layout_helper")?,
            constants: field("InstanceKlass::_constants")?,
            fields: match field("InstanceKlass::_fieldinfo_stream") {
                Some(stream) => Fields::Stream(stream),
                None => Fields::Slots {
                    array: field("InstanceKlass::_fields")?,
                    count: field("InstanceKlass::_java_fields_count")?,
                },
            },
            pool_size: structs.size(&["ConstantPool"])?,
        })
    }

    /// As in `java/util/HashMap`.
    pub fn name(&self, class: u64, memory: &Memory) -> Option<String> {
        self.symbol(memory.word(class, self.name)?, memory)
    }

    /// The class itself first.
    pub fn ancestors(&self, class: u64, memory: &Memory) -> impl Iterator<Item = u64> {
        std::iter::successors(Some(class), |&class| memory.pointer(class, self.parent)).take(64)
    }

    /// The bytes in an instance, without what the JVM appends.
    pub fn instance_size(&self, class: u64, memory: &Memory) -> Option<u64> {
        memory.get::<u32>(class, self.layout).map(|layout| u64::from(layout & !7))
    }

    /// An entry of a constant pool.
    pub fn text(&self, pool: u64, index: u16, memory: &Memory) -> Option<String> {
        let entry = (index != 0).then_some(self.pool_size + 8 * u64::from(index))?;
        self.symbol(memory.word(pool, entry)?, memory)
    }

    /// The offset of a field that the class itself declares.
    pub fn field(&self, class: u64, name: &str, memory: &Memory) -> Option<u64> {
        const OPTIONAL_PARTS: u32 = 0b10101;
        const TAG_BITS: u32 = 2;
        let pool = memory.word(class, self.constants)?;
        let is_wanted = |index| self.text(pool, index, memory).is_some_and(|text| text == name);
        match self.fields {
            Fields::Slots { array, count } => {
                let (array, count) = (memory.word(class, array)?, memory.get::<u16>(class, count)?);
                (0..u64::from(count).min(MOST_FIELDS.into()))
                    .map_while(|index| memory.get::<[u16; 6]>(array, ARRAY_DATA + 12 * index))
                    .find(|&[_, name, ..]| is_wanted(name))
                    .map(|[.., low, high]| (u64::from(high) << 16 | u64::from(low)) >> TAG_BITS)
            }
            Fields::Stream(array) => {
                let start = memory.word(class, array)?.checked_add(ARRAY_DATA)?;
                let mut stream = stream::at(start, self.release, memory);
                let (count, _injected) = (stream.unsigned()?, stream.unsigned()?);
                for _ in 0..count.min(MOST_FIELDS) {
                    let [name, _signature, offset, _access, flags] = [(); 5].map(|()| stream.unsigned());
                    if is_wanted(name?.try_into().ok()?) {
                        return offset.map(u64::from);
                    }
                    for _ in 0..(flags? & OPTIONAL_PARTS).count_ones() {
                        stream.unsigned()?;
                    }
                }
                None
            }
        }
    }

    fn symbol(&self, symbol: u64, memory: &Memory) -> Option<String> {
        let length =
            memory.get(symbol, self.length).filter(|length| (1..=MOST_NAME_BYTES).contains(length))?;
        let bytes = memory.bytes(symbol.checked_add(self.body)?, length.into())?;
        // Java's form of UTF-8 has no zero byte, so one shows that this is no symbol.
        (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }
}
