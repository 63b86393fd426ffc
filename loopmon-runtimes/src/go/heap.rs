//! Where the objects of Go's heap begin and end.

use std::ops::Range;

use crate::{Linker, Memory};

const PAGE: u64 = 8192;
const MOST_SPANS: u64 = 1 << 16;
/// The list of all spans starts out with room for this many.
const LEAST_ROOM: u64 = 8192;
const MOST_DATA_BYTES: u64 = 64 << 20;
const IN_USE: u8 = 1;

pub struct Heap {
    /// In the order of their addresses.
    spans: Vec<Span>,
    /// The program's global variables.
    pub data: Vec<Range<u64>>,
}

/// Pages that hold objects of one size.
struct Span {
    addresses: Range<u64>,
    size: u64,
    has_pointers: bool,
    is_in_use: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object {
    pub start: u64,
    pub size: u64,
    pub has_pointers: bool,
}

impl Heap {
    /// `global` is the address of any of the runtime's variables.
    pub fn read(linker: &Linker, global: u64, memory: &Memory) -> Option<Self> {
        let variables = |module| {
            let mut data = linker.modules.data_of(module);
            // Those that start out as zero follow in a mapping without a file.
            let zeroed =
                linker.modules.maps.at(data.last()?.end).filter(|next| next.inode == 0 && next.is_writable);
            data.extend(zeroed.map(|mapping| mapping.addresses.clone()));
            Some(data).filter(|data| data.iter().any(|part| part.contains(&global)))
        };
        let data = linker.program_and(&[]).into_iter().find_map(variables)?;
        data.iter().all(|part| part.end - part.start <= MOST_DATA_BYTES).then_some(())?;
        // No symbol of a stripped program names the list, so it is known by its shape.
        let is_list = |&&[list, length, room]: &&[u64; 3]| {
            list.is_multiple_of(4096)
                && (1..=room).contains(&length)
                && (LEAST_ROOM..=1 << 32).contains(&room)
                && (0..length.min(8))
                    .any(|index| Span::listed(list, index, memory).is_some_and(|at| at.is_in_use))
        };
        let find = |part: &Range<u64>| {
            linker.words(part.start, (part.end - part.start) as usize).array_windows().find(is_list).copied()
        };
        let [list, length, _] = data.iter().find_map(find).filter(|&[_, length, _]| length <= MOST_SPANS)?;
        let spans = (0..length).filter_map(|index| Span::listed(list, index, memory));
        let mut spans: Vec<_> = spans.filter(|span| span.is_in_use).collect();
        spans.sort_by_key(|span| span.addresses.start);
        // A read fails once the budget is spent, and some spans would then be missing.
        memory.word(list, 0).map(|_| Self { spans, data })
    }

    pub fn object_at(&self, address: u64) -> Option<Object> {
        let index = self.spans.partition_point(|span| span.addresses.end <= address);
        let span = self.spans.get(index).filter(|span| span.addresses.contains(&address))?;
        let start = address - (address - span.addresses.start) % span.size;
        Some(Object {
            start,
            size: span.size.min(span.addresses.end - start),
            has_pointers: span.has_pointers,
        })
    }

    pub fn is_global(&self, address: u64) -> bool {
        self.data.iter().any(|part| part.contains(&address))
    }
}

impl Span {
    /// An `mspan` has its start and its number of pages at fixed places. Its objects' size moves between versions,
    /// but always stands before the limit of its last object, and five bytes after its state.
    fn listed(list: u64, index: u64, memory: &Memory) -> Option<Self> {
        let record = memory.record(memory.pointer(list, 8 * index)?, 136)?;
        let start = Some(record.word(24)).filter(|&start| start != 0 && start.is_multiple_of(PAGE))?;
        let end = start.checked_add(record.word(32).checked_mul(PAGE)?)?;
        let is_size = |&at: &usize| {
            (8..=end - start).contains(&record.word(at)) && (start + 1..=end).contains(&record.word(at + 8))
        };
        let at = (96..128).step_by(8).find(is_size)?;
        Some(Self {
            addresses: start..end,
            size: record.word(at),
            has_pointers: record.byte(at - 6) & 1 == 0,
            is_in_use: record.byte(at - 5) == IN_USE,
        })
    }
}

impl Object {
    pub fn words(self, most_bytes: u64, memory: &Memory) -> Option<Vec<u64>> {
        let bytes = memory
            .bytes(self.start, if self.has_pointers { self.size.min(most_bytes) } else { 0 } as usize)?;
        Some(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
    }
}
