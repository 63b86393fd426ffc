//! Makes the object's bytes the same from any checkout. DWARF and mangled symbols both hold hashes of paths.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};

use crate::shell;

/// The object without DWARF (BTF survives), and with its mangled local symbols numbered.
pub fn object(built: &Path, mut objcopy: Command) -> Result<Vec<u8>> {
    let bytes = fs::read(built).with_context(|| format!("cannot read {}", built.display()))?;
    let scratch = tempfile::tempdir()?;
    let renames = scratch.path().join("renames");
    let normalised = scratch.path().join("normalised.o");
    fs::write(&renames, rename_list(&bytes)?)?;
    shell::run(objcopy.args(["--strip-debug", "--redefine-syms"]).args([&renames, built, &normalised]))?;
    Ok(fs::read(normalised)?)
}

/// Programs, maps and globals are found by their plain names, which stay.
fn rename_list(object: &[u8]) -> Result<String> {
    let file = object::File::parse(object).context("the linker's output is not an ELF file")?;
    let hashed = file.symbols().filter(ObjectSymbol::is_local).filter_map(|symbol| {
        let name = symbol.name().ok()?;
        let is_hashed = symbol.kind() == object::SymbolKind::File
            || ["_ZN", "_R", "anon.", ".Lanon."].iter().any(|prefix| name.starts_with(prefix));
        is_hashed.then_some(name)
    });
    let mut list = String::new();
    for (number, name) in hashed.enumerate() {
        writeln!(list, "{name} local_{number}")?;
    }
    Ok(list)
}
