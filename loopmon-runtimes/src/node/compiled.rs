//! Finds the generated code around an address, and the calls that an instruction in it stands for.

use loopmon_process::PAGE;

use super::bytecode::{Bytecode, DATA};
use super::heap::{Heap, Object, untag};
use super::positions::{Position, Positions, varint};
use super::{deopt, maglev};
use crate::MOST_CALLS;

/// Instructions begin at a multiple of this.
const ALIGNMENT: u64 = 32;
/// The heap's chunks are aligned to this. Only an object that has a chunk to itself is any larger.
const CHUNK: u64 = 256 << 10;
/// A chunk's first object begins within this many bytes.
const CHUNK_HEADER: u64 = 4 * PAGE;
const MOST_CHUNKS: u64 = 16;
/// In an `InstructionStream`, or in a wrapper of a `SharedFunctionInfo`.
const OWNER: u64 = 8;
const KIND_MASK: u32 = 15;
/// The bit that makes a reference weak.
const WEAK: u64 = 2;

/// A `Code` object, and its instructions.
#[derive(Clone, Copy)]
pub(super) struct Compiled<'a> {
    pub heap: Heap<'a>,
    pub code: u64,
    pub stream: u64,
    pub start: u64,
    pub size: u64,
    kind: u64,
}

/// An address in machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pc {
    pub address: u64,
    /// It follows the call that is under way.
    pub is_return: bool,
}

impl Pc {
    /// An address within the instruction that is running.
    pub fn instruction(self) -> u64 {
        self.address.saturating_sub(self.is_return.into())
    }
}

/// A function, and a place in its script.
pub(super) type Place = (u64, Option<u64>);

impl<'a> Compiled<'a> {
    /// V8's own index of its code differs in every version, so this searches back for the object's header.
    pub fn around(heap: Heap<'a>, address: u64) -> Option<Self> {
        if heap.file_code.iter().any(|code| code.contains(&address)) {
            return None;
        }
        heap.memory.get::<u8>(address, 0)?;
        let chunk = address - address % CHUNK;
        let earlier = (1..=MOST_CHUNKS).filter_map(|back| chunk.checked_sub(back * CHUNK));
        let stretches =
            std::iter::once(chunk..address).chain(earlier.map(|chunk| chunk..chunk + CHUNK_HEADER));
        let mut pages =
            stretches.flat_map(|stretch| (stretch.start / PAGE..stretch.end.div_ceil(PAGE)).rev());
        let found = pages.find_map(|page| Self::last_in(heap, page * PAGE, address))?;
        (address < found.start + found.size).then_some(found)
    }

    /// The last one whose header begins in this page, and whose instructions begin no later than `limit`.
    fn last_in(heap: Heap<'a>, page: u64, limit: u64) -> Option<Self> {
        let (bytes, header) = (heap.memory.record(page, PAGE as usize)?, heap.published().stream_header);
        let first = header.next_multiple_of(ALIGNMENT) - header;
        (0..PAGE / ALIGNMENT).rev().map(|index| first + index * ALIGNMENT).find_map(|within| {
            // A header begins with two references, which instructions hardly ever look like.
            let is_likely = [within, within + 8].iter().all(|&at| untag(bytes.word(at as usize)).is_some());
            (is_likely && page + within + header <= limit).then(|| Self::at(heap, page + within))?
        })
    }

    fn at(heap: Heap<'a>, stream: u64) -> Option<Self> {
        let published = heap.published();
        heap.object(stream + 1).filter(|object| object.kind == published.stream_type)?;
        let is_split = published.stream_type != published.code_type;
        let code = if is_split { heap.field_of_type(stream, OWNER, published.code_type)? } else { stream };
        let size = heap.memory.get::<u32>(code, published.code_size)?.into();
        let kind = (heap.memory.get::<u32>(code, published.code_flags)? & KIND_MASK).into();
        Some(Self { heap, code, stream, start: stream + published.stream_header, size, kind })
    }

    /// The calls at `pc`, innermost first. `None` unless this is the code of the function `shared`.
    pub fn places(self, pc: Pc, shared: u64) -> Option<Vec<Place>> {
        let offset = pc.instruction().checked_sub(self.start)?;
        if self.kind == self.heap.published().baseline_kind {
            let bytecode = Bytecode::of(self.heap, shared)?;
            let is_its_own = self.heap.field(shared, DATA)?.address == self.code;
            let position = || bytecode.position(self.bytecode_offset(offset, bytecode)?);
            return is_its_own.then(|| vec![(shared, position())]);
        }
        // The optimising compilers' kinds follow Sparkplug's.
        if self.kind < self.heap.published().baseline_kind
            || self.function(self.datum(self.heap.published().deopt_shared)?)? != shared
        {
            return None;
        }
        let is_maglev = self.heap.layout.since(10, 8) && self.kind == self.heap.published().baseline_kind + 1;
        let places = if is_maglev {
            maglev::places(self, pc).filter(|places| places.last().is_some_and(|place| place.0 == shared))
        } else {
            self.position(pc).and_then(|position| self.unfold(position, shared))
        };
        Some(places.unwrap_or_else(|| vec![(shared, None)]))
    }

    /// In TurboFan's code.
    fn position(self, pc: Pc) -> Option<Position> {
        let offset = pc.address - self.start;
        if deopt::first_exit(self).is_some_and(|first| offset >= first) {
            return deopt::position_of(self, offset);
        }
        Positions::new(&self.table()?, self.heap.layout).at((pc.instruction() - self.start) as i64)
    }

    pub fn is_regexp(self) -> bool {
        self.kind == if self.heap.layout.since(14, 6) { 4 } else { 3 }
    }

    /// An element of its deoptimisation data.
    pub fn datum(self, index: u64) -> Option<u64> {
        self.heap.element(self.heap.field(self.code, self.heap.layout.code_data)?.address, index)
    }

    fn table(self) -> Option<Vec<u8>> {
        self.heap.table(self.heap.field(self.code, self.heap.layout.code_data + 8)?)
    }

    /// Sparkplug's table has the length of the prologue, and then of each bytecode's machine code.
    fn bytecode_offset(self, offset: u64, bytecode: Bytecode) -> Option<i64> {
        let (mut bytes, mut end) = (self.table()?.into_iter(), 0_u64);
        let offsets = bytecode.instructions()?.into_iter().map(|instruction| instruction.offset);
        for bytecode_offset in std::iter::once(-1).chain(offsets) {
            end = end.checked_add(varint(&mut bytes)?)?;
            if offset < end {
                return Some(bytecode_offset);
            }
        }
        None
    }

    /// Follows a position out through the calls that were inlined around it.
    fn unfold(self, mut position: Position, outermost: u64) -> Option<Vec<Place>> {
        let (heap, mut places) = (self.heap, Vec::new());
        while let Some(inlining) = position.inlining() {
            let inlinings = heap.extent(heap.object(self.datum(heap.published().deopt_inlinings)?)?)?;
            let entry = Some(inlinings.start + 16 * inlining).filter(|entry| entry + 16 <= inlinings.end)?;
            // The function is not among the literals where it was inlined into itself.
            let function = match u64::try_from(heap.memory.get::<i32>(entry, 8)?) {
                Ok(index) => self.literal(index)?,
                Err(_) => outermost,
            };
            places.push((function, position.offset()));
            position = Position(heap.memory.word(entry, 0).filter(|_| places.len() < MOST_CALLS)?);
        }
        places.push((outermost, position.offset()));
        Some(places)
    }

    /// A function among the literals of its deoptimisation data.
    pub fn literal(self, index: u64) -> Option<u64> {
        let literals = untag(self.datum(self.heap.published().deopt_literals)?)?;
        self.function(self.heap.element(literals, index)?)
    }

    fn function(self, reference: u64) -> Option<u64> {
        let published = self.heap.published();
        match self.heap.object(reference & !WEAK)? {
            Object { address, kind } if kind == published.shared_wrapper_type => {
                self.heap.field_of_type(address, OWNER, published.shared_type)
            }
            Object { address, kind } => (kind == published.shared_type).then_some(address),
        }
    }
}
