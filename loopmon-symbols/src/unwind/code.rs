//! From a process's addresses to its files, each of which is opened only if a frame leads there.

use std::collections::HashMap;
use std::rc::Rc;

use crate::FileOffset;
use crate::file::Binary;
use crate::protocol::Mapping;

pub(super) struct Code<'a> {
    mappings: &'a [Mapping],
    open: &'a mut dyn FnMut(usize) -> Option<Rc<Binary>>,
    opened: HashMap<usize, Option<Rc<Binary>>>,
}

/// An address in a file's own terms.
pub(super) struct Site {
    pub binary: Rc<Binary>,
    pub address: u64,
}

impl<'a> Code<'a> {
    pub fn new(mappings: &'a [Mapping], open: &'a mut dyn FnMut(usize) -> Option<Rc<Binary>>) -> Self {
        Self { mappings, open, opened: HashMap::new() }
    }

    pub fn site(&mut self, address: u64) -> Option<Site> {
        let index = self.mappings.iter().position(|mapping| mapping.addresses.contains(&address))?;
        let mapping = &self.mappings[index];
        let binary = self.opened.entry(index).or_insert_with(|| (self.open)(index)).clone()?;
        let offset = FileOffset(mapping.offset.0.checked_add(address - mapping.addresses.start)?);
        let address = binary.elf.address_of(offset).filter(|_| binary.elf.is_x86_64())?;
        Some(Site { binary, address })
    }
}
