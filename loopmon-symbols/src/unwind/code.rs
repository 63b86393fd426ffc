//! From a process's addresses to its files, each of which is opened only if a frame leads there.

use std::collections::HashMap;
use std::rc::Rc;

use crate::FileOffset;
use crate::file::Binary;
use crate::machine::Machine;
use crate::protocol::Mapping;

pub(super) struct Code<'a> {
    /// That of the innermost frame's file. Files for any other are passed over.
    pub machine: Machine,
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
    pub fn new(
        mappings: &'a [Mapping],
        open: &'a mut dyn FnMut(usize) -> Option<Rc<Binary>>,
        pc: u64,
    ) -> Self {
        let mut code = Self { machine: Machine::HOST, mappings, open, opened: HashMap::new() };
        code.machine = code.any_site(pc).and_then(|site| site.binary.elf.machine()).unwrap_or(Machine::HOST);
        code
    }

    pub fn site(&mut self, address: u64) -> Option<Site> {
        self.any_site(address).filter(|site| site.binary.elf.machine() == Some(self.machine))
    }

    fn any_site(&mut self, address: u64) -> Option<Site> {
        let index = self.mappings.iter().position(|mapping| mapping.addresses.contains(&address))?;
        let mapping = &self.mappings[index];
        let binary = self.opened.entry(index).or_insert_with(|| (self.open)(index)).clone()?;
        let offset = FileOffset(mapping.offset.0.checked_add(address - mapping.addresses.start)?);
        let address = binary.elf.address_of(offset)?;
        Some(Site { binary, address })
    }
}
