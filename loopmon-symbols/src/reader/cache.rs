//! Keeps parsed files for as long as the reader lives.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use crate::agent::Agent;
use crate::file::{Binary, Elf};
use crate::protocol::{FileId, Wanted};

pub(super) struct Cache {
    agent: Rc<Agent>,
    files: HashMap<FileId, Rc<Binary>>,
}

impl Cache {
    pub fn new(agent: Rc<Agent>) -> Self {
        Self { agent, files: HashMap::new() }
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
}
