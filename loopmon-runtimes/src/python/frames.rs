//! Reads one frame: its code, its variables, and the iterators of the `for` loops that it stands in.

use super::attributes::{self, Part};
use super::for_loops;
use super::iterators::{self, Progress};
use super::objects::Heap;

/// Since 3.14 the low bits of a slot say what kind of reference it is, or that it holds a number.
const TAG: u64 = 3;
/// A call's `code` has the number of its thread's copy of the instructions above the address.
const COPY_SHIFT: u32 = 48;

const MOST_SLOTS: u64 = 1024;
const MOST_GLOBALS: u64 = 512;
/// The instructions are decoded during the pause.
const MOST_DECODED_BYTES: usize = 32 << 10;

pub(super) fn object_in(slot: u64) -> Option<u64> {
    Some(slot & !TAG).filter(|&object| object != 0 && slot & TAG != TAG)
}

/// What a call knows its function by.
pub(super) fn code_of(heap: &Heap, frame: u64) -> Option<u64> {
    let layout = &heap.layout.frame;
    let copy = layout.copy.map_or(Some(0), |at| heap.memory.get::<u32>(frame, at))?;
    let address = object_in(heap.memory.word(frame, layout.code)?).filter(|at| at >> COPY_SHIFT == 0)?;
    Some(address | u64::from(u16::try_from(copy).ok()?) << COPY_SHIFT)
}

pub(super) fn code_object(code: u64) -> u64 {
    code % (1 << COPY_SHIFT)
}

/// Where a function's instructions start, and their length in bytes.
pub(super) fn instructions(heap: &Heap, code: u64) -> Option<(u64, u64)> {
    let (memory, layout, object) = (heap.memory, heap.layout, code_object(code));
    if layout.minor < 11 {
        let bytes = memory.pointer(object, layout.code.instructions)?;
        return heap.count(bytes, 0).map(|length| (bytes + layout.header + 16, length));
    }
    let start = match (code >> COPY_SHIFT, layout.code.copies) {
        (copy @ 1.., Some(at)) => {
            let copies = memory.pointer(object, at)?;
            memory.word(copies, 0).filter(|&count| copy < count)?;
            memory.pointer(copies, 8 + 8 * copy)?
        }
        _ => object + layout.code.instructions,
    };
    Some((start, 2 * heap.count(object, 0)?))
}

/// What one `for` loop goes through.
pub(super) struct Iteration {
    pub iterator: u64,
    pub progress: Option<Progress>,
}

pub(super) struct Frame<'a> {
    heap: &'a Heap<'a>,
    address: u64,
    code: u64,
    /// The addresses of the names of the slots that hold variables.
    names: Vec<u64>,
}

impl<'a> Frame<'a> {
    pub fn at(heap: &'a Heap, address: u64) -> Option<Self> {
        let code = code_of(heap, address).filter(|&code| heap.is(code_object(code), "code"))?;
        let mut names = Vec::new();
        for at in heap.layout.code.slot_names.into_iter().flatten() {
            names.extend(heap.items(heap.memory.word(code_object(code), at)?, MOST_SLOTS)?);
        }
        (names.len() < MOST_SLOTS as usize).then_some(Self { heap, address, code, names })
    }

    /// `None` once it has ended, when its slots still point to what they held.
    pub fn of_generator(heap: &'a Heap, generator: u64) -> Option<Self> {
        let layout = heap.layout;
        if layout.minor < 11 {
            return Self::at(heap, heap.field(generator, layout.generators_frame)?);
        }
        let frame = generator + layout.header + layout.generators_frame;
        let ended = if layout.minor < 15 { 1 } else { 5 };
        heap.memory.get::<i8>(frame - 5, 0).filter(|&state| state < ended)?;
        Self::at(heap, frame)
    }

    fn slots(&self, first: usize, count: u64) -> Option<Vec<u64>> {
        self.heap.words(self.address + self.heap.layout.frame.slots + 8 * first as u64, count)
    }

    pub fn in_code<T: bytemuck::Pod>(&self, offset: u64) -> Option<T> {
        self.heap.memory.get(code_object(self.code), offset)
    }

    /// It runs a module or a class's body.
    fn has_namespace(&self) -> bool {
        const HAS_FAST_LOCALS: u32 = 1;
        self.in_code::<u32>(self.heap.layout.code.flags).is_some_and(|flags| flags & HAS_FAST_LOCALS == 0)
    }

    /// `None` where they are among its variables.
    pub fn globals(&self) -> Option<u64> {
        self.heap.memory.word(self.address, self.heap.layout.frame.globals).filter(|_| !self.has_namespace())
    }

    /// Each variable that has a value, and the address of that.
    pub fn variables(&self) -> Vec<(String, u64)> {
        let heap = self.heap;
        let variable = |(&name, slot): (&u64, u64)| {
            let object = object_in(slot)?;
            let object = if heap.is(object, "cell") { object_in(heap.field(object, 0)?)? } else { object };
            // A comprehension's iterator is its argument `.0`.
            Some((heap.name(name).filter(|name| !name.starts_with('.'))?, object))
        };
        let slots = self.slots(0, self.names.len() as u64).unwrap_or_default();
        let mut variables: Vec<_> = self.names.iter().zip(slots).filter_map(variable).collect();
        if self.has_namespace() {
            // What a module imports comes first, and what it works on last.
            let namespace = heap.memory.word(self.address, heap.layout.frame.namespace);
            let entries =
                namespace.and_then(|dict| attributes::entries(heap, dict, Part::Last(MOST_GLOBALS)));
            variables.extend(attributes::data(heap, entries.unwrap_or_default()));
        }
        variables
    }

    /// Its instructions, and the offset of the one that it stands at.
    pub fn bytecode(&self) -> Option<(Vec<u8>, u64)> {
        let (heap, layout) = (self.heap, self.heap.layout);
        let (start, length) = instructions(heap, self.code)?;
        let cursor = heap.memory.word(self.address, layout.frame.cursor)?;
        let offset = match layout.minor {
            ..10 => u64::try_from(cursor as i32).ok()?,
            10 => 2 * u64::try_from(cursor as i32).ok()?,
            _ => cursor.checked_sub(start)?,
        };
        let bytecode = (length <= MOST_DECODED_BYTES as u64).then(|| heap.table(start, length))??;
        Some((bytecode, offset))
    }

    /// The function's name, and its file's.
    pub fn place(&self) -> Option<(String, String)> {
        let text = |at| self.heap.string(self.in_code(at)?, MOST_SLOTS);
        text(self.heap.layout.code.name).zip(text(self.heap.layout.code.file))
    }

    /// Every slot of its variables and its value stack. Those above the stack's top are stale.
    pub fn all_slots(&self) -> Option<Vec<u64>> {
        let size = u64::from(self.in_code::<u32>(self.heap.layout.code.stack_size)?).min(MOST_SLOTS);
        self.slots(0, self.names.len() as u64 + size)
    }

    /// The part of its value stack that belongs to the `with` and `try` blocks that it stands in.
    pub fn guarded_slots(&self) -> Option<Vec<u64>> {
        /// Until 3.11 a frame has a table of its blocks just before its slots. Each ends with the stack's depth.
        const BLOCKS: u64 = 20;
        const BLOCK_BYTES: u64 = 12;
        let (memory, layout) = (self.heap.memory, self.heap.layout);
        let depth = match layout.code.handlers {
            Some(at) => {
                for_loops::guarded_depth(&self.heap.bytes(self.in_code(at)?)?, self.bytecode()?.1) as u64
            }
            None => {
                let count = u64::from(memory.get::<u32>(self.address, layout.frame.cursor + 8)?);
                let unused = BLOCKS.checked_sub(count).filter(|_| count > 0)?;
                memory.get::<u32>(self.address, layout.frame.slots - BLOCK_BYTES * unused - 4)?.into()
            }
        };
        self.slots(self.names.len(), depth.min(MOST_SLOTS))
    }

    fn loops(&self) -> Option<Vec<for_loops::ForLoop>> {
        let (heap, layout, (bytecode, offset)) = (self.heap, self.heap.layout, self.bytecode()?);
        let handlers = layout.code.handlers.map_or(Some(Vec::new()), |at| heap.bytes(self.in_code(at)?))?;
        let mut loops = for_loops::around(layout.minor, &bytecode, &handlers, offset);
        // A generator expression has its first iterator before the handler that guards all of it is set up.
        if self.names.first().and_then(|&name| heap.name(name)).is_some_and(|name| name == ".0") {
            loops.first_mut()?.lowest_slot = 0;
        }
        Some(loops)
    }

    /// Outermost first. A running frame does not record how full its value stack is, and what lies above is
    /// stale. But each loop's iterator is the lowest one that no outer loop or handler accounts for.
    fn iterations_of(&self, loops: &[for_loops::ForLoop], depth: u8) -> Option<Vec<Iteration>> {
        let heap = self.heap;
        let size = u64::from(self.in_code::<u32>(heap.layout.code.stack_size)?).min(MOST_SLOTS);
        let stack = self.slots(self.names.len(), size)?;
        let iteration = |at: usize| {
            let iterator = object_in(stack[at])?;
            // Since 3.15 a loop keeps a sequence and an index in place of the sequence's iterator.
            match stack.get(at + 1).filter(|&&next| heap.layout.minor >= 15 && next & TAG == TAG) {
                Some(index) => {
                    let progress = Progress::at_index(heap, iterator, index >> 2)?;
                    Some(Iteration { iterator, progress: Some(progress) })
                }
                None => (heap.may_be_iterator(iterator))
                    .then(|| Iteration { iterator, progress: iterators::progress(heap, iterator, depth) }),
            }
        };
        let mut next = 0;
        let of_loop = |found: &for_loops::ForLoop| {
            let (at, iteration) =
                (next.max(found.lowest_slot)..stack.len()).find_map(|at| Some((at, iteration(at)?)))?;
            next = at + 1;
            Some(iteration)
        };
        Some(loops.iter().map_while(of_loop).collect())
    }

    pub fn iterations(&self) -> Vec<Iteration> {
        self.loops().and_then(|loops| self.iterations_of(&loops, 0)).unwrap_or_default()
    }

    /// A generator is as far as its outermost loop, unless that can be begun again.
    pub fn outermost_progress(&self, depth: u8) -> Option<Progress> {
        let outermost = self.loops()?.into_iter().next().filter(|found| !found.is_repeated)?;
        self.iterations_of(&[outermost], depth)?.pop()?.progress
    }
}
