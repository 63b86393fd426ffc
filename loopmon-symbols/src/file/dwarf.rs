//! DWARF: source lines, and a way around its tree of entries.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DwAt, DwTag, SectionId, UnitOffset, UnitRef, constants as dw};

use super::elf::{Elf, Slice, slice};
use crate::{Place, names};

/// How many references in a row to follow. A hostile file's may form a ring.
pub(crate) const MAX_HOPS: usize = 16;

pub(crate) struct DebugInfo {
    dwarf: Arc<gimli::Dwarf<Slice>>,
    lines: addr2line::Context<Slice>,
    unit_starts: OnceCell<Vec<usize>>,
    units: RefCell<HashMap<usize, Rc<Unit>>>,
}

struct Unit {
    parsed: gimli::Unit<Slice>,
    functions_by_start: OnceCell<HashMap<u64, UnitOffset>>,
}

/// A debugging information entry.
#[derive(Clone)]
pub(crate) struct Entry<'a> {
    info: &'a DebugInfo,
    unit: Rc<Unit>,
    raw: gimli::DebuggingInformationEntry<Slice>,
}

impl DebugInfo {
    pub fn load(elf: &Elf) -> Option<Self> {
        let load = |id: SectionId| {
            let is_used =
                !matches!(id, SectionId::DebugMacinfo | SectionId::DebugMacro | SectionId::DebugNames);
            let section = is_used.then(|| elf.section(id.name())).flatten();
            Ok::<_, ()>(slice(section.map_or(&[], |(_, bytes)| bytes)))
        };
        let dwarf = Arc::new(gimli::Dwarf::load(load).ok()?);
        let lines = addr2line::Context::from_arc_dwarf(Arc::clone(&dwarf)).ok()?;
        Some(Self { dwarf, lines, unit_starts: OnceCell::new(), units: RefCell::default() })
    }

    /// Inlined functions first.
    pub fn places(&self, address: u64, is_go: bool) -> Vec<Place> {
        let place = |function, location: Option<addr2line::Location<'_>>| Place {
            function,
            file: location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: location.and_then(|location| location.line),
        };
        let mut places = Vec::new();
        if let Ok(mut frames) = self.lines.find_frames(address).skip_all_loads() {
            while let Ok(Some(frame)) = frames.next() {
                let name = frame.function.map(|function| function.name.to_string_lossy());
                // The last part of a Go name can look like the suffix of a clone, as in `main.part`.
                let name = name
                    .map(|name| if is_go { name.into_owned() } else { names::readable(&name).into_owned() });
                places.push(place(name, frame.location));
            }
        }
        if places.is_empty()
            && let Ok(location @ Some(_)) = self.lines.find_location(address)
        {
            places.push(place(None, location));
        }
        places
    }

    /// The function whose code starts at `address`.
    pub fn function(&self, address: u64) -> Option<Entry<'_>> {
        let found = self.lines.find_dwarf_and_unit(address).skip_all_loads()?;
        let unit = self.unit(found.header.debug_info_offset()?.0)?;
        let functions =
            unit.functions_by_start.get_or_init(|| index_functions(unit.parsed.unit_ref(&self.dwarf)));
        self.entry(&unit, *functions.get(&address)?)
    }

    fn entry(&self, unit: &Rc<Unit>, offset: UnitOffset) -> Option<Entry<'_>> {
        Some(Entry { info: self, unit: Rc::clone(unit), raw: unit.parsed.entry(offset).ok()? })
    }

    fn entry_in_any_unit(&self, offset: DebugInfoOffset) -> Option<Entry<'_>> {
        let starts = self.unit_starts.get_or_init(|| {
            let mut headers = self.dwarf.units();
            std::iter::from_fn(|| Some(headers.next().ok()??.debug_info_offset()?.0)).collect()
        });
        let unit = self.unit(starts[starts.partition_point(|&start| start <= offset.0).checked_sub(1)?])?;
        self.entry(&unit, offset.to_unit_offset(&unit.parsed.header)?)
    }

    fn unit(&self, start: usize) -> Option<Rc<Unit>> {
        if let Some(unit) = self.units.borrow().get(&start) {
            return Some(Rc::clone(unit));
        }
        let parsed = self.dwarf.unit(self.dwarf.unit_header(DebugInfoOffset(start)).ok()?).ok()?;
        let unit = Rc::new(Unit { parsed, functions_by_start: OnceCell::new() });
        self.units.borrow_mut().insert(start, Rc::clone(&unit));
        Some(unit)
    }
}

fn index_functions(unit: UnitRef<'_, Slice>) -> HashMap<u64, UnitOffset> {
    let mut functions = HashMap::new();
    let mut entries = unit.entries();
    while let Ok(Some(entry)) = entries.next_dfs() {
        if entry.tag() == dw::DW_TAG_subprogram
            && let Ok(mut ranges) = unit.die_ranges(entry)
        {
            while let Ok(Some(range)) = ranges.next() {
                functions.insert(range.begin, entry.offset());
            }
        }
    }
    functions
}

impl<'a> Entry<'a> {
    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn unit(&self) -> UnitRef<'_, Slice> {
        self.unit.parsed.unit_ref(&self.info.dwarf)
    }

    pub fn own(&self, attribute: DwAt) -> Option<AttributeValue<Slice>> {
        self.raw.attr_value(attribute)
    }

    /// The attribute here, or in the declaration that this entry is an instance of.
    pub fn inherited(&self, attribute: DwAt) -> Option<AttributeValue<Slice>> {
        self.lineage().find_map(|entry| entry.own(attribute))
    }

    pub fn name(&self) -> Option<String> {
        let name =
            self.lineage().find_map(|entry| entry.unit().attr_string(entry.own(dw::DW_AT_name)?).ok())?;
        Some(name.to_string_lossy().into_owned())
    }

    pub fn type_entry(&self) -> Option<Entry<'a>> {
        self.lineage().find_map(|entry| entry.follow(dw::DW_AT_type))
    }

    /// That of its declaration, since link-time optimisation puts code in units of its own.
    pub fn unit_root(&self) -> Option<Entry<'a>> {
        let unit = self.lineage().last()?.unit;
        self.info.entry(&unit, unit.parsed.header.root_offset())
    }

    /// Whether its code includes this instruction.
    pub fn covers(&self, address: u64) -> bool {
        let Ok(mut ranges) = self.unit().die_ranges(&self.raw) else { return false };
        std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&address))
    }

    pub fn language(&self) -> Option<gimli::DwLang> {
        match self.unit_root()?.own(dw::DW_AT_language)? {
            AttributeValue::Language(language) => Some(language),
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<Entry<'a>> {
        let mut children = Vec::new();
        if let Ok(mut tree) = self.unit.parsed.entries_tree(Some(self.raw.offset()))
            && let Ok(root) = tree.root()
        {
            let mut nodes = root.children();
            while let Ok(Some(node)) = nodes.next() {
                children.push(Entry {
                    info: self.info,
                    unit: Rc::clone(&self.unit),
                    raw: node.entry().clone(),
                });
            }
        }
        children
    }

    fn lineage(&self) -> impl Iterator<Item = Entry<'a>> {
        let parent = |entry: &Entry<'a>| {
            entry.follow(dw::DW_AT_abstract_origin).or_else(|| entry.follow(dw::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), parent).take(MAX_HOPS)
    }

    fn follow(&self, attribute: DwAt) -> Option<Entry<'a>> {
        match self.own(attribute)? {
            AttributeValue::UnitRef(offset) => self.info.entry(&self.unit, offset),
            AttributeValue::DebugInfoRef(offset) => self.info.entry_in_any_unit(offset),
            _ => None,
        }
    }
}
