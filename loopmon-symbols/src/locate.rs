//! From offsets to functions and source lines, and from names to offsets.

use std::collections::HashMap;

use object::{Object, ObjectSymbol, SymbolKind};

use crate::file::Binary;
use crate::{FileOffset, Location, Place, names};

pub(crate) fn locate(binary: &Binary, offset: FileOffset) -> Location {
    let Some(address) = binary.elf.address_of(offset) else { return Location::default() };
    let go = binary.go_function(address);
    let mut places = binary.debug_info().map(|info| info.places(address, go.is_some())).unwrap_or_default();
    if let Some(go) = go.filter(|_| places.is_empty()) {
        places.push(Place {
            function: None,
            file: go.file(address).map(str::to_owned),
            line: go.line(address),
        });
    }
    // The symbol is the name that patterns match, and unlike DWARF's it is always qualified.
    if let Some(symbol) = binary.symbols().covering(address) {
        let owner = places.pop().unwrap_or_default();
        places.push(Place { function: Some(symbol.display_name()), ..owner });
    }
    Location {
        places,
        function_start: function_start(binary, address).and_then(|at| binary.elf.offset_of(at)),
    }
}

fn function_start(binary: &Binary, address: u64) -> Option<u64> {
    match binary.symbols().parents_of(address).collect::<Vec<_>>()[..] {
        [parent] => Some(parent.address),
        _ => binary.piece(address).map(|piece| piece.start),
    }
}

pub(crate) fn symbol_offsets(binary: &Binary, wanted: &[String]) -> Vec<Option<u64>> {
    let mut found: HashMap<&str, Option<u64>> = wanted.iter().map(|name| (name.as_str(), None)).collect();
    search(binary.elf.object.dynamic_symbols(), &mut found);
    if found.values().any(Option::is_none)
        && let Some(file) = binary.symbol_file()
    {
        search(file.object.symbols(), &mut found);
    }
    // A stripped Go program still names its functions, in its own table.
    if wanted.iter().any(|name| name.starts_with("runtime."))
        && binary.elf.object.section_by_name(".gopclntab").is_some()
    {
        for symbol in binary.symbols().all() {
            found.entry(symbol.name).and_modify(|address| *address = address.or(Some(symbol.address)));
        }
    }
    let base = binary.elf.base_address();
    wanted.iter().map(|name| found[name.as_str()]?.checked_sub(base)).collect()
}

fn search(symbols: object::SymbolIterator<'static, '_>, found: &mut HashMap<&str, Option<u64>>) {
    for symbol in
        symbols.filter(|symbol| symbol.section_index().is_some() && symbol.kind() != SymbolKind::Tls)
    {
        if let Some(address) = symbol.name().ok().and_then(|name| found.get_mut(names::without_version(name)))
        {
            address.get_or_insert(symbol.address());
        }
    }
}
