//! From offsets to functions and source lines, and from names to offsets.

use std::collections::HashMap;

use object::{Object, ObjectSymbol, SymbolKind};

use crate::file::Binary;
use crate::{Detail, FileOffset, Location, Place, names};

pub(crate) fn locate(binary: &Binary, offset: FileOffset, detail: Detail) -> Location {
    let Some(address) = binary.elf.address_of(offset) else { return Location::default() };
    let go = binary.go_function(address);
    let debug_info = (detail == Detail::Source).then(|| binary.debug_info()).flatten();
    let mut places = debug_info.map(|info| info.places(address, go.is_some())).unwrap_or_default();
    if let Some(go) = go.filter(|_| places.is_empty()) {
        let place = |function: Option<&str>, at| Place {
            function: function.map(str::to_owned),
            file: go.file(at).map(str::to_owned),
            line: go.line(at),
        };
        let mut at = address;
        for (callee, call) in go.inlined_calls(address).unwrap_or_default() {
            places.push(place(Some(callee), std::mem::replace(&mut at, call)));
        }
        places.push(place(None, at));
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
    let [exported, defined] = &binary.addresses;
    let exported = exported.get_or_init(|| by_name(binary.elf.object.dynamic_symbols()));
    let defined = || {
        defined.get_or_init(|| {
            binary.symbol_file().map(|file| by_name(file.object.symbols())).unwrap_or_default()
        })
    };
    let address = |name: &str| exported.get(name).or_else(|| defined().get(name)).copied();
    let mut found: HashMap<&str, Option<u64>> =
        wanted.iter().map(|name| (name.as_str(), address(name))).collect();
    // A stripped Go program still names its functions, in its own table.
    if wanted.iter().any(|name| name.starts_with("runtime."))
        && let Some(go) = binary.go()
    {
        for symbol in binary.symbols().all() {
            found.entry(symbol.name).and_modify(|address| *address = address.or(Some(symbol.address)));
        }
        found
            .iter_mut()
            .for_each(|(name, address)| *address = address.or_else(|| go.variable(&binary.elf, name)));
    }
    let base = binary.elf.base_address();
    wanted.iter().map(|name| found[name.as_str()]?.checked_sub(base)).collect()
}

/// Each runtime that a process may be is asked for, so a large table is gone through only once.
fn by_name(symbols: object::SymbolIterator<'static, '_>) -> HashMap<&'static str, u64> {
    let mut addresses = HashMap::with_capacity(symbols.size_hint().0);
    for symbol in
        symbols.filter(|symbol| symbol.section_index().is_some() && symbol.kind() != SymbolKind::Tls)
    {
        if let Ok(name) = symbol.name() {
            addresses.entry(names::without_version(name)).or_insert(symbol.address());
        }
    }
    addresses
}
