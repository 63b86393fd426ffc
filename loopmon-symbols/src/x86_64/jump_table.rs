//! Reads the targets of a `switch`.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use iced_x86::Register;

use super::decode::sweep;
use super::values::Table;
use crate::file::Binary;

const MAX_ENTRIES: u64 = 1 << 14;

/// What decoding straight through a function's pieces shows.
#[derive(Default)]
pub(super) struct Layout {
    swept: HashSet<u64>,
    boundaries: HashSet<u64>,
    /// The data that the code refers to. A table ends where the next thing starts.
    references: BTreeSet<u64>,
}

impl Layout {
    /// A table's length is often unknown, so reading stops at the first entry that is not an
    /// instruction of this function. `pieces` are those known so far, its body first.
    pub fn targets(&mut self, binary: &Binary, pieces: &[Range<u64>], table: Table) -> Vec<u64> {
        pieces.iter().for_each(|piece| self.add(binary, piece));
        let width = if table.base.is_some() { 4 } else { 8 };
        let next_thing = self.references.range(table.address.saturating_add(1)..).next();
        let room = next_thing.map_or(MAX_ENTRIES, |next| (next - table.address) / width);
        let mut targets = Vec::new();
        for number in 0..table.length.unwrap_or(room).min(MAX_ENTRIES) {
            let Some(target) = entry(binary, table, table.address.wrapping_add(number * width)) else {
                break;
            };
            if !pieces.iter().any(|piece| piece.contains(&target)) {
                // Impossible cases point just past the function, or at an empty cold part.
                if pieces.iter().any(|piece| piece.end == target) {
                    continue;
                }
                // Tables of whole functions hold addresses, so a bounded one of offsets is a switch.
                let is_certain = table.base.is_some() && table.length.is_some();
                match binary.piece(target) {
                    Some(piece) if is_certain || is_cold(binary, &piece) => self.add(binary, &piece),
                    _ if is_certain => continue,
                    _ => break,
                }
            }
            if !self.boundaries.contains(&target) || target == pieces[0].start {
                break;
            }
            targets.push(target);
        }
        targets
    }

    fn add(&mut self, binary: &Binary, piece: &Range<u64>) {
        if !self.swept.insert(piece.start) {
            return;
        }
        for instruction in sweep(&binary.elf, piece) {
            self.boundaries.insert(instruction.ip());
            if matches!(instruction.memory_base(), Register::RIP | Register::None) {
                self.references.insert(instruction.memory_displacement64());
            }
        }
    }
}

fn entry(binary: &Binary, table: Table, at: u64) -> Option<u64> {
    match table.base {
        Some(base) => Some(base.wrapping_add_signed(i32::from_le_bytes(binary.elf.read(at)?).into())),
        None => binary.elf.read(at).map(u64::from_le_bytes),
    }
}

/// By its name or, in a stripped file, by starting with a frame already built.
fn is_cold(binary: &Binary, piece: &Range<u64>) -> bool {
    let cfa = || binary.fde(piece.start)?.cfa(piece.start);
    binary.symbols().is_cold(piece.start) || cfa().is_some_and(|cfa| cfa != (gimli::X86_64::RSP, 8))
}
