//! Finds the VM and its tables. Since 3.3 few are exported, so each is recognised by its form.

use std::sync::Arc;

use loopmon_symbols::Module;

use super::heap::Heap;
use super::names::identifier;
use super::threads;
use crate::Linker;
use crate::scripting::statics;

/// Of the VM, in which 3.2 keeps its shapes.
const VM_BYTES: u64 = 1024;

pub struct Roots {
    pub vm: u64,
    /// The array of arrays that has each identifier's name.
    pub identifiers: u64,
    pub shapes: Option<u64>,
}

impl Roots {
    pub fn find(linker: &Linker, module: &Arc<Module>, heap: Heap) -> Option<Self> {
        let memory = heap.memory;
        let (data, zeroed) = (linker.modules.data_of(module), statics::zeroed(linker, module)?);
        let words = statics::words(&(data.first()?.start..zeroed.end), memory);
        let allocations = statics::allocations(&words, linker);
        let vm = allocations.iter().copied().find(|&vm| threads::is_vm(vm, memory))?;

        // `ruby_global_symbols` is a count, a table and the array. An operator is its own identifier.
        let identifiers = (words.windows(3))
            .filter(|symbols| (1000..1 << 28).contains(&symbols[0]) && symbols[1] != 0)
            .map(|symbols| symbols[2])
            .find(|&array| identifier(array, b'+'.into(), heap).as_deref() == Some("+"))?;

        // The list of shapes is followed by the root shape, which is its first.
        let is_root = |shape| {
            memory.record(shape, heap.layout.shape.bytes as usize).is_some_and(|root| {
                root.word(0) != 0
                    && (root.word(8), root.half(heap.layout.shape.parent), root.byte(heap.layout.shape.kind))
                        == (0, u32::MAX, 0)
            })
        };
        let in_words = |words: &[u64]| {
            words
                .windows(2)
                .find(|pair| pair[0] == pair[1] && pair[0] >> 16 != 0 && is_root(pair[0]))
                .map(|pair| pair[0])
        };
        let shapes = match heap.layout.version {
            (3, 1) => None,
            (3, 2) => memory.get::<[u64; VM_BYTES as usize / 8]>(vm, 0).and_then(|vm| in_words(&vm)),
            (3, _) => allocations.iter().find_map(|&tree| in_words(&memory.get::<[u64; 2]>(tree, 0)?)),
            _ => in_words(&words),
        };
        Some(Self { vm, identifiers, shapes })
    }
}
