//! The functions of a file, from all of its tables, by address.

use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolFlags, SymbolKind};

use super::elf::Elf;
use super::go::GoTable;
use crate::names;

/// How many earlier symbols to try, for labels that assembly code puts inside a function.
const MAX_NESTING: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Function,
    Go,
    /// Rarely run code that the compiler moved out of a function. It is jumped to, never called.
    Cold,
    /// Picks an implementation at load time, and bears the name of the function that it picks.
    Resolver,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbol {
    pub name: &'static str,
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    is_local: bool,
}

impl Symbol {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    pub fn display_name(&self) -> String {
        if self.kind == Kind::Go { self.name.to_owned() } else { names::readable(self.name).into_owned() }
    }
}

/// Sorted by address, and among the aliases of one address, the best known name first.
pub(crate) struct SymbolTable(Vec<Symbol>);

impl SymbolTable {
    pub fn read(elf: &Elf, full: Option<&Elf>, go: Option<&GoTable>) -> Self {
        let go_text = go.map_or(0..0, GoTable::text);
        let mut symbols: Vec<Symbol> = (elf.object.dynamic_symbols())
            .chain(full.into_iter().flat_map(|file| file.object.symbols()))
            .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.section_index().is_some())
            .filter(|symbol| !go_text.contains(&symbol.address()))
            .filter_map(|symbol| {
                let name = names::without_version(symbol.name().ok().filter(|name| !name.is_empty())?);
                let kind = match symbol.flags() {
                    SymbolFlags::Elf { st_info, .. } if st_info.st_type() == object::elf::STT_GNU_IFUNC => {
                        Kind::Resolver
                    }
                    _ if names::cold_parent(name).is_some() => Kind::Cold,
                    _ => Kind::Function,
                };
                Some(Symbol {
                    name,
                    address: symbol.address(),
                    size: symbol.size(),
                    kind,
                    is_local: symbol.is_local(),
                })
            })
            .collect();
        symbols.extend(go.into_iter().flat_map(GoTable::functions).filter_map(|function| {
            let Range { start, end } = function.range;
            let size = end.checked_sub(start)?;
            Some(Symbol { name: function.name()?, address: start, size, kind: Kind::Go, is_local: false })
        }));
        symbols.sort_unstable_by(|a, b| {
            let rank = |s: &Symbol| (s.size == 0, s.is_local, s.name.starts_with('_'), s.name.len(), s.name);
            a.address.cmp(&b.address).then_with(|| rank(a).cmp(&rank(b)))
        });
        symbols.dedup_by_key(|symbol| (symbol.address, symbol.name));
        Self(symbols)
    }

    pub fn all(&self) -> &[Symbol] {
        &self.0
    }

    /// The names of the function that starts at `address`.
    pub fn at(&self, address: u64) -> &[Symbol] {
        let rest = &self.0[self.0.partition_point(|symbol| symbol.address < address)..];
        &rest[..rest.partition_point(|symbol| symbol.address == address)]
    }

    pub fn covering(&self, address: u64) -> Option<&Symbol> {
        let before = &self.0[..self.0.partition_point(|symbol| symbol.address <= address)];
        let found = before.iter().rev().take(MAX_NESTING).find(|symbol| symbol.range().contains(&address))?;
        self.at(found.address).iter().find(|alias| alias.range().contains(&address))
    }

    pub fn is_cold(&self, address: u64) -> bool {
        self.covering(address).is_some_and(|symbol| symbol.kind == Kind::Cold)
    }

    /// The functions that may own the cold part at `address`: static ones can share a name.
    pub fn parents_of(&self, address: u64) -> impl Iterator<Item = &Symbol> {
        let cold = self.covering(address).filter(|symbol| symbol.kind == Kind::Cold);
        let parent = cold.and_then(|symbol| names::cold_parent(symbol.name));
        parent.into_iter().flat_map(|parent| self.0.iter().filter(move |symbol| symbol.name == parent))
    }
}
