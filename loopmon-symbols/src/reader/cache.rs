//! Keeps parsed files for as long as the reader lives.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use crate::FileOffset;
use crate::agent::Agent;
use crate::file::{self, Binary, Elf, Pdb};
use crate::protocol::{FileId, Wanted};

type Embedded = Option<(FileOffset, u32)>;

pub(super) struct Cache {
    agent: Rc<Agent>,
    files: HashMap<FileId, Rc<Binary>>,
    pdbs: HashMap<(FileId, Embedded), Option<Pdb>>,
}

impl Cache {
    pub fn new(agent: Rc<Agent>) -> Self {
        Self { agent, files: HashMap::new(), pdbs: HashMap::new() }
    }

    /// The file of a module of the current request.
    pub fn get(&mut self, module: usize) -> Result<Rc<Binary>, String> {
        let (id, fd) = self.agent.borrow(module, Wanted::Module).ok_or("it is not a regular file")?;
        let binary = match self.files.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Rc::new(Binary::new(Elf::map(&fd, id.size)?, Rc::clone(&self.agent))))
            }
        };
        binary.set_module(module);
        Ok(Rc::clone(binary))
    }

    /// The PDB that is module 0, or is embedded in it. `None` if that is damaged.
    pub fn pdb(&mut self, embedded: Embedded) -> Result<Option<&Pdb>, String> {
        let (id, fd) = self.agent.borrow(0, Wanted::Module).ok_or("it is not a regular file")?;
        let pdb = match self.pdbs.entry((id, embedded)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Pdb::new(file::map(&fd, id.size)?, embedded)),
        };
        Ok(pdb.as_ref())
    }
}
