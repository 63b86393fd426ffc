//! Finds the generated code at an address, and the calls that a compiled method has inlined there.

use std::ops::Range;

use super::stream;
use super::structs::Structs;
use crate::Memory;

const MOST_HEAPS: u32 = 8;
/// A hop in the segment map skips up to 254 segments, but only a few where blocks have been joined.
const MOST_HOPS: usize = 1 << 14;
const MOST_SCOPES: usize = 128;
const MOST_FRAME_WORDS: u32 = 1 << 17;

pub struct CodeCache {
    release: u32,
    heaps: Vec<CodeHeap>,
    pub interpreter: Range<u64>,
    /// In a `HeapBlock`, which a blob follows.
    is_used: u64,
    block_size: u64,
    /// In a `CodeBlob`.
    name: u64,
    frame_size: u64,
    code: Place,
    code_end: u64,
    /// In an `nmethod`.
    method: u64,
    stubs: u64,
    original_pc: u64,
    scopes: Place,
    points: Place,
    points_end: Place,
    metadata: Place,
    /// In a `PcDesc`.
    point_pc: u64,
    point_scope: u64,
    point_size: u64,
}

struct CodeHeap {
    addresses: Range<u64>,
    /// For each segment, how far back to go toward the start of its block.
    segment_map: u64,
    segment_bits: u32,
}

/// The fields of a blob from which the address of one of its parts follows.
#[derive(Clone, Copy)]
enum Place {
    Pointer(u64),
    Offset(u64),
    Outside {
        pointer: u64,
        offset: u64,
    },
    /// A 16-bit offset from the end of the code.
    AfterCode(u64),
}

pub struct Blob {
    pub address: u64,
    pub name: String,
    pub code: Range<u64>,
    /// In bytes, with the return address. It is zero for a stub without a fixed frame.
    pub frame_size: u64,
}

/// A compiled method, or the wrapper of a native one.
pub struct Compiled {
    pub method: u64,
    /// The points at which the compiler recorded the calls under way.
    points: Range<u64>,
    code_start: u64,
    scopes: u64,
    metadata: u64,
}

/// One call at a point in compiled code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scope {
    pub method: u64,
    /// The index into its bytecode.
    pub position: Option<u64>,
}

impl Blob {
    pub fn is_method(&self) -> bool {
        matches!(&*self.name, "nmethod" | "native nmethod")
    }
}

impl CodeHeap {
    fn read(heap: u64, structs: &Structs, memory: &Memory) -> Option<Self> {
        let field = |name| structs.field(&[name]);
        let bound = |space, end| memory.pointer(heap.checked_add(field(space)?)?, field(end)?);
        Some(Self {
            addresses: bound("CodeHeap::_memory", "VirtualSpace::_low_boundary")?
                ..bound("CodeHeap::_memory", "VirtualSpace::_high_boundary").filter(|&end| end < 1 << 56)?,
            segment_map: bound("CodeHeap::_segmap", "VirtualSpace::_low_boundary")?,
            segment_bits: memory
                .get(heap, field("CodeHeap::_log2_segment_size")?)
                .filter(|&bits| bits < 16)?,
        })
    }

    fn all(structs: &Structs, memory: &Memory) -> Option<Vec<Self>> {
        if let Some(only) = structs.value(&["CodeCache::_heap"], memory) {
            return Some(vec![Self::read(only, structs, memory)?]);
        }
        let array = structs.value(&["CodeCache::_heaps"], memory)?;
        let length = structs.field(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?;
        let heaps = memory.word(array, structs.field(&["GrowableArray<int>::_data"])?)?;
        let indices = 0..u64::from(memory.get::<u32>(array, length)?.min(MOST_HEAPS));
        indices.map(|index| Self::read(memory.word(heaps, 8 * index)?, structs, memory)).collect()
    }

    fn block_at(&self, pc: u64, memory: &Memory) -> Option<u64> {
        const FREE: u8 = 0xff;
        let mut segment = (pc - self.addresses.start) >> self.segment_bits;
        for _ in 0..MOST_HOPS {
            match memory.get(self.segment_map, segment)? {
                0 => return Some(self.addresses.start + (segment << self.segment_bits)),
                FREE => break,
                hop => segment = segment.checked_sub(hop.into())?,
            }
        }
        None
    }
}

impl CodeCache {
    /// `None` until the JVM has generated its interpreter.
    pub fn new(structs: &Structs, release: u32, memory: &Memory) -> Option<Self> {
        let field = |name| structs.field(&[name]);
        let queue = structs.value(&["AbstractInterpreter::_code"], memory)?;
        let start = memory.pointer(queue, field("StubQueue::_stub_buffer")?)?;
        let length: u32 = memory.get(queue, field("StubQueue::_buffer_limit")?)?;
        // JDK 23 moved the records of inlined calls out of the code cache, and JDK 25 the metadata too.
        let outside = field("nmethod::_immutable_data");
        let part = |name| {
            let offset = field(name)?;
            Some(outside.map_or(Place::Offset(offset), |pointer| Place::Outside { pointer, offset }))
        };
        let metadata = match (field("CodeBlob::_mutable_data"), outside) {
            (Some(pointer), _) => Place::Outside { pointer, offset: field("CodeBlob::_relocation_size")? },
            (None, Some(_)) => Place::AfterCode(field("nmethod::_metadata_offset")?),
            (None, None) => Place::Offset(field("nmethod::_metadata_offset")?),
        };
        Some(Self {
            release,
            heaps: CodeHeap::all(structs, memory)?,
            interpreter: start..start.checked_add(length.into())?,
            is_used: field("HeapBlock::Header::_used")?,
            block_size: structs.size(&["HeapBlock"])?,
            name: field("CodeBlob::_name")?,
            frame_size: field("CodeBlob::_frame_size")?,
            code: (field("CodeBlob::_code_begin").map(Place::Pointer))
                .or(field("CodeBlob::_code_offset").map(Place::Offset))?,
            code_end: field("CodeBlob::_data_offset")?,
            method: structs.field(&["nmethod::_method", "CompiledMethod::_method"])?,
            stubs: field("nmethod::_stub_offset")?,
            original_pc: field("nmethod::_orig_pc_offset")?,
            scopes: (field("CompiledMethod::_scopes_data_begin").map(Place::Pointer))
                .or(part("nmethod::_scopes_data_offset"))?,
            points: part("nmethod::_scopes_pcs_offset")?,
            points_end: part("nmethod::_dependencies_offset").or(part("nmethod::_scopes_data_offset"))?,
            metadata,
            point_pc: field("PcDesc::_pc_offset")?,
            point_scope: field("PcDesc::_scope_decode_offset")?,
            point_size: structs.size(&["PcDesc"]).filter(|&size| size > 0)?,
        })
    }

    pub fn contains(&self, pc: u64) -> bool {
        self.heaps.iter().any(|heap| heap.addresses.contains(&pc))
    }

    pub fn blob_at(&self, pc: u64, memory: &Memory) -> Option<Blob> {
        let block = self.heaps.iter().find(|heap| heap.addresses.contains(&pc))?.block_at(pc, memory)?;
        let address = (memory.get::<u8>(block, self.is_used)? == 1).then_some(block + self.block_size)?;
        let code = self.place(address, self.code, memory)?..self.offset(address, self.code_end, memory)?;
        let words = memory.get(address, self.frame_size).filter(|&words| words < MOST_FRAME_WORDS);
        let name = memory.c_string(memory.word(address, self.name)?, 32)?;
        code.contains(&pc).then(|| Blob {
            address,
            name,
            code,
            frame_size: 8 * u64::from(words.unwrap_or(0)),
        })
    }

    pub fn compiled(&self, blob: &Blob, memory: &Memory) -> Option<Compiled> {
        let place = |place| self.place(blob.address, place, memory);
        Some(Compiled {
            method: memory.pointer(blob.address, self.method)?,
            points: if blob.name == "nmethod" { place(self.points)?..place(self.points_end)? } else { 0..0 },
            code_start: blob.code.start,
            scopes: place(self.scopes)?,
            metadata: place(self.metadata)?,
        })
    }

    /// A frame that is to be deoptimised returns to a handler among its method's stubs, and keeps the address
    /// that it had in a slot of its own.
    pub fn return_address(&self, blob: &Blob, pc: u64, sp: u64, memory: &Memory) -> Option<u64> {
        if blob.name != "nmethod" || pc < self.offset(blob.address, self.stubs, memory)? {
            return Some(pc);
        }
        memory.word(sp, memory.get::<u32>(blob.address, self.original_pc)?.into())
    }

    /// The last point at or before `pc`, and where its innermost scope is recorded.
    pub fn point_before(&self, compiled: &Compiled, pc: u64, memory: &Memory) -> Option<(u64, u32)> {
        let entry = |index: u64| compiled.points.start + index * self.point_size;
        let address = |index| {
            compiled.code_start.checked_add_signed(memory.get::<i32>(entry(index), self.point_pc)?.into())
        };
        let (mut low, mut high) =
            (0, compiled.points.end.checked_sub(compiled.points.start)? / self.point_size);
        while low < high {
            let middle = low.midpoint(high);
            if address(middle)? <= pc { low = middle + 1 } else { high = middle }
        }
        let index = low.checked_sub(1)?;
        Some((address(index)?, memory.get(entry(index), self.point_scope).filter(|&scope| scope != 0)?))
    }

    pub fn is_point(&self, compiled: &Compiled, pc: u64, memory: &Memory) -> bool {
        self.point_before(compiled, pc, memory).is_some_and(|(point, _)| point == pc)
    }

    /// Innermost first. `None` unless `pc` is a point.
    pub fn scopes_at(&self, compiled: &Compiled, pc: u64, memory: &Memory) -> Option<Vec<Scope>> {
        let (_, mut next) = self.point_before(compiled, pc, memory).filter(|&(point, _)| point == pc)?;
        let mut scopes = Vec::new();
        while scopes.len() < MOST_SCOPES {
            let mut record = stream::at(compiled.scopes.checked_add(next.into())?, self.release, memory);
            let (caller, index, position) = (record.unsigned()?, record.unsigned()?, record.unsigned()?);
            let method = memory.pointer(compiled.metadata, 8 * u64::from(index.checked_sub(1)?))?;
            // Positions count from -1, which is the method's entry.
            scopes.push(Scope { method, position: Some(position.saturating_sub(1).into()) });
            if caller == 0 {
                return (method == compiled.method).then_some(scopes);
            }
            next = caller;
        }
        None
    }

    fn place(&self, blob: u64, place: Place, memory: &Memory) -> Option<u64> {
        match place {
            Place::Pointer(field) => memory.word(blob, field),
            Place::Offset(field) => self.offset(blob, field, memory),
            Place::Outside { pointer, offset } => {
                memory.word(blob, pointer)?.checked_add(memory.get::<u32>(blob, offset)?.into())
            }
            Place::AfterCode(field) => {
                Some(self.offset(blob, self.code_end, memory)? + u64::from(memory.get::<u16>(blob, field)?))
            }
        }
    }

    fn offset(&self, blob: u64, field: u64, memory: &Memory) -> Option<u64> {
        Some(blob + u64::from(memory.get::<u32>(blob, field)?))
    }
}

impl Compiled {
    pub fn is_native(&self) -> bool {
        self.points.is_empty()
    }
}
