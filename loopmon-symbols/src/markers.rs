//! Finds the `LOOPMON_CALL` and `LOOPMON_IV` markers of a file. `docs/markers.md` gives the format.
//!
//! A probe in the middle of an instruction corrupts a process, and some linkers leave notes that point
//! anywhere after they drop a function. So a marker counts only where a note and a record agree on a nop.

mod format;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use object::{Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use self::format::{Kind, Record};
use crate::{FileOffset, Operand, Register, Scope, ScopeEdge, VariableMarker};

const MOST_MARKERS: usize = 1 << 16;
/// An end without a name may be listed for many scopes.
const MOST_SHARED_ENDS: usize = 1 << 18;
const MOST_SEGMENTS: usize = 64;
/// In characters.
const LONGEST_TEXT: usize = 200;
const COMPARISONS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Markers {
    pub scopes: Vec<Scope>,
    pub variables: Vec<VariableMarker>,
}

/// A record with its note's registers and its text.
struct Marker {
    record: Record,
    offset: FileOffset,
    registers: Vec<Register>,
    file: String,
    fields: Vec<String>,
}

pub(crate) fn read(elf: &object::File) -> Markers {
    let markers = find(elf).unwrap_or_default();
    Markers { scopes: scopes(elf, &markers), variables: markers.iter().filter_map(variable).collect() }
}

/// In order of address, and one to a nop.
fn find(elf: &object::File) -> Option<Vec<Marker>> {
    let nop: &[u8] = match elf.architecture() {
        Architecture::X86_64 => &[0x90],
        Architecture::Aarch64 => &[0x1f, 0x20, 0x03, 0xd5],
        _ => return None,
    };
    let base = elf.section_by_name(".stapsdt.base").map(|section| section.address());
    let notes = format::notes(elf.section_by_name(".note.stapsdt")?.data().ok()?, base, elf.architecture());
    let mut probes = HashMap::new();
    for note in notes.take(4 * MOST_MARKERS) {
        // Notes that disagree about a nop cancel out.
        let known = probes.entry((note.address, note.kind)).or_insert_with(|| Some(note.registers.clone()));
        known.take_if(|registers| *registers != note.registers);
    }

    let section = elf.section_by_name(".loopmon.markers")?;
    let segments: Vec<_> = elf.segments().take(MOST_SEGMENTS).collect();
    let mut markers: Vec<_> = format::records(section.data().ok()?, section.address())
        .take(MOST_MARKERS)
        .filter_map(|record| {
            let registers = probes.remove(&(record.address, record.kind))??;
            let (segment, offset, code) = locate(&segments, record.address, nop.len())?;
            let aligned = record.address.is_multiple_of(nop.len() as u64);
            (segment.permissions().executable() && aligned && code == nop).then_some(())?;
            let (_, _, text) = locate(&segments, record.text_address, record.text_size)?;
            let (file, fields) = split_text(text)?;
            Some(Marker { record, offset, registers, file, fields })
        })
        .collect();
    markers.sort_by_key(|marker| marker.offset);
    markers.dedup_by_key(|marker| marker.offset);
    Some(markers)
}

/// The bytes that the file holds for an address.
fn locate<'a, 'data, S: ObjectSegment<'data>>(
    segments: &'a [S],
    address: u64,
    size: usize,
) -> Option<(&'a S, FileOffset, &'data [u8])> {
    segments.iter().find_map(|segment| {
        let within = address.checked_sub(segment.address())?;
        let bytes = segment.data().ok()?.get(usize::try_from(within).ok()?..)?.get(..size)?;
        Some((segment, FileOffset(segment.file_range().0.checked_add(within)?), bytes))
    })
}

/// The file's name, and the fields after it.
fn split_text(text: &[u8]) -> Option<(String, Vec<String>)> {
    let readable = |bytes: &[u8]| -> String {
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(4 * LONGEST_TEXT)]);
        // Rust breaks a long expression into lines.
        text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST_TEXT).collect()
    };
    let mut fields = text.strip_suffix(b"\0")?.split(|&byte| byte == 0);
    let file = fields.next()?;
    let file = readable(&file[file.len().saturating_sub(LONGEST_TEXT)..]);
    Some((file, fields.take(1 + format::MOST_OPERANDS).map(readable).collect()))
}

fn variable(marker: &Marker) -> Option<VariableMarker> {
    let (Kind::Variable, [variable, comparison, bound, ..]) = (marker.record.kind, &marker.fields[..]) else {
        return None;
    };
    let operand = |index: usize, name: &String| {
        let (register, number_type) = (*marker.registers.get(index)?, marker.record.types[index]?);
        Some(Operand { name: name.clone(), register, number_type })
    };
    Some(VariableMarker {
        offset: marker.offset,
        variable: operand(0, variable)?,
        comparison: COMPARISONS.contains(&comparison.as_str()).then(|| comparison.clone())?,
        bound: operand(1, bound)?,
        file: marker.file.clone(),
        line: marker.record.line,
        function_code: Vec::new(),
    })
}

impl Marker {
    fn scope_name(&self) -> Option<&str> {
        let name = self.fields.first()?;
        let unquoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        Some(unquoted.unwrap_or(name)).filter(|name| !name.is_empty())
    }

    fn edge(&self) -> Option<ScopeEdge> {
        let (&guard, registers) = self.registers.split_first()?;
        let arguments = registers.iter().zip(self.record.types).zip(self.fields.iter().skip(1)).filter_map(
            |((&register, number_type), name)| {
                Some(Operand { name: name.clone(), register, number_type: number_type? })
            },
        );
        Some(ScopeEdge { offset: self.offset, guard, arguments: arguments.collect() })
    }
}

/// What an end has in common with its begin.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link<'a> {
    Name(&'a str),
    /// The line of the begin, from optimised C.
    Line(u32),
    /// The address of the function, from unoptimised C; `None` where no symbol covers it.
    Function(Option<u64>),
}

/// An end in C has no name. It is listed for every scope that it might end: an end too many is
/// harmless, because the guard's address pairs them.
fn scopes(elf: &object::File, markers: &[Marker]) -> Vec<Scope> {
    let of_kind = |kind| markers.iter().filter(move |marker| marker.record.kind == kind);
    let has_bare_ends = of_kind(Kind::End).any(|end| end.record.line == 0);
    let functions = if has_bare_ends { whole_functions(elf) } else { BTreeMap::new() };
    let function_of = |marker: &Marker| {
        let (&start, &size) = functions.range(..=marker.record.address).next_back()?;
        (marker.record.address - start < size).then_some(start)
    };

    let mut ends: BTreeMap<Link, Vec<ScopeEdge>> = BTreeMap::new();
    for end in of_kind(Kind::End) {
        let link = match (end.scope_name(), end.record.line) {
            (Some(name), _) => Link::Name(name),
            (None, 0) => Link::Function(function_of(end)),
            (None, line) => Link::Line(line),
        };
        ends.entry(link).or_default().extend(end.edge());
    }

    let mut begins: BTreeMap<&str, (Vec<ScopeEdge>, Vec<Link>)> = BTreeMap::new();
    for begin in of_kind(Kind::Begin) {
        let (Some(name), Some(edge)) = (begin.scope_name(), begin.edge()) else { continue };
        let (edges, links) = begins.entry(name).or_default();
        edges.push(edge);
        links.extend([Link::Name(name), Link::Line(begin.record.line)]);
        links.extend([Link::Function(function_of(begin)), Link::Function(None)]);
    }

    let mut room = MOST_SHARED_ENDS;
    let scope = |(name, (begins, mut links)): (&str, (_, Vec<Link>))| {
        links.sort_unstable();
        links.dedup();
        let groups = links.iter().filter_map(|link| ends.get(link));
        // With only some of its ends a scope would seem to hang, so it has all of them or is left out.
        room = room.checked_sub(groups.clone().map(Vec::len).sum())?;
        let ends = groups.flatten().cloned().collect();
        Some(Scope { name: name.to_owned(), begins, ends, code: Vec::new() })
    };
    begins.into_iter().filter_map(scope).collect()
}

/// Sizes by address. A part that was split from its function (`solve.cold`) is left out.
fn whole_functions(elf: &object::File) -> BTreeMap<u64, u64> {
    elf.symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
        .filter(|symbol| symbol.name_bytes().is_ok_and(|name| !name.contains(&b'.')))
        .map(|symbol| (symbol.address(), symbol.size()))
        .collect()
}
