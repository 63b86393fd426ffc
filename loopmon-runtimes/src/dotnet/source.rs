//! Finds an assembly's portable PDB, which the confined reader of symbols then parses.

use loopmon_symbols::{MethodSource, PdbMethod};

use super::method::Definition;
use crate::Linker;

const CODE_VIEW: u32 = 2;
const EMBEDDED_PDB: u32 = 17;
const LONGEST_PATH: usize = 4096;

pub(super) fn of(definition: &Definition, linker: &Linker) -> Option<MethodSource> {
    let (image, maps) = (&definition.image, &linker.modules.maps);
    let (code_view, _) = image.debug_data(CODE_VIEW)?;
    let (file, embedded) = match image.debug_data(EMBEDDED_PDB) {
        Some((address, length)) => {
            let mapping = maps.at(address).filter(|mapping| mapping.inode != 0)?;
            (linker.thread.open_mapped(mapping).ok()?, Some((mapping.file_offset(address), length)))
        }
        None => {
            // The path is that of the machine which built it, and that may have run Windows.
            let path = image.memory.c_string(code_view + 24, LONGEST_PATH)?;
            let name = path.rsplit(['/', '\\']).next().filter(|name| name.ends_with(".pdb"))?;
            (linker.thread.open_beside(maps.at(image.base)?, name)?, None)
        }
    };
    let method = PdbMethod { embedded, id: image.memory.get(code_view, 4)?, row: definition.row };
    linker.symbols.method_source(&file, method).ok()?
}
