//! Finds the lines and the backward jumps of a method's bytecode.

use super::stream::Stream;
use crate::code::{BackJump, JumpKind};

const IINC: u8 = 132;
const TABLE_SWITCH: u8 = 170;
const LOOKUP_SWITCH: u8 = 171;
const WIDE: u8 = 196;
const GOTO_WIDE: u8 = 200;
const MOST_LINES: usize = 1 << 16;

/// Where each line starts, in order. Each entry of the table is a step from the one before.
pub fn lines(mut table: Stream<impl Iterator<Item = u8>>, length: usize) -> Option<Vec<(u64, Option<u32>)>> {
    const LONG_STEP: u8 = 0xff;
    let (mut lines, mut index, mut line) = (Vec::new(), 0_u32, 0_u32);
    while lines.len() < MOST_LINES {
        let (index_step, line_step) = match table.byte()? {
            0 => {
                lines.sort_by_key(|&(index, _)| index);
                return Some(lines);
            }
            LONG_STEP => (table.signed()?, table.signed()?),
            both => ((both >> 3).into(), (both & 7).into()),
        };
        index = index.checked_add_signed(index_step).filter(|&index| index as usize <= length)?;
        line = line.checked_add_signed(line_step).filter(|&line| line <= u16::MAX.into())?;
        lines.push((index.into(), Some(line)));
    }
    None
}

/// `None` if an instruction is not known, as where a debugger has set a breakpoint.
pub fn back_jumps(code: &[u8], lines: &[(u64, Option<u32>)]) -> Option<Vec<BackJump>> {
    let line = |at: usize| lines[..lines.partition_point(|&(start, _)| start <= at as u64)].last()?.1;
    let (mut jumps, mut before, mut at) = (Vec::new(), 0, 0);
    while at < code.len() {
        let next = at.checked_add(length(code, at)?).filter(|&next| next <= code.len())?;
        let distance = match code[at] {
            153..=167 | 198 | 199 => Some(i16::from_be_bytes([code[at + 1], code[at + 2]]).into()),
            GOTO_WIDE => integer(code, at + 1),
            _ => None,
        };
        if let Some(distance @ ..=0) = distance {
            let to = at.checked_add_signed(distance as isize)?;
            // A counting `for` takes its step last, on the line of its test.
            let counts = code[before] == IINC && line(to).is_some() && line(before) == line(to);
            let kind = if counts { JumpKind::For } else { JumpKind::While };
            jumps.push(BackJump { from: next as u64 - 1, to: to as u64, kind });
        }
        (before, at) = (at, next);
    }
    Some(jumps)
}

/// Opcodes above 202 are those into which HotSpot rewrites others. One that stands for a pair of instructions
/// leaves the second in place, so it counts as the first.
fn length(code: &[u8], at: usize) -> Option<usize> {
    let operands = (at + 1).next_multiple_of(4);
    let table = |header: usize, entries: i32, size: usize| {
        Some(operands - at + header + size * usize::try_from(entries).ok()?)
    };
    Some(match code[at] {
        16 | 18 | 21..=25 | 54..=58 | 169 | 188 | 224..=226 | 230 | 237 => 2,
        17 | 19 | 20 | IINC | 153..=168 | 178..=184 | 187 | 189 | 192 | 193 | 198 | 199 => 3,
        203..=219 | 227 | 231 | 233..=235 => 3,
        197 => 4,
        185 | 186 | GOTO_WIDE | 201 => 5,
        WIDE if *code.get(at + 1)? == IINC => 6,
        WIDE => 4,
        TABLE_SWITCH => {
            table(16, integer(code, operands + 8)?.checked_sub(integer(code, operands + 4)?)?, 4)?
        }
        LOOKUP_SWITCH | 228 | 229 => table(8, integer(code, operands + 4)?, 8)?,
        202 | 238.. => return None,
        _ => 1,
    })
}

fn integer(code: &[u8], at: usize) -> Option<i32> {
    code.get(at..)?.first_chunk().copied().map(i32::from_be_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn jumps(code: &[u8], lines: &[(u64, Option<u32>)]) -> Option<Vec<(u64, u64, JumpKind)>> {
        Some(back_jumps(code, lines)?.into_iter().map(|jump| (jump.from, jump.to, jump.kind)).collect())
    }

    #[test]
    fn a_switchs_table_is_not_taken_for_instructions() {
        let switch = [[26, TABLE_SWITCH, 0, 0], [0; 4], [0; 4], [0, 0, 0, 1], [167, 255, 255, 0], [167; 4]];
        let code = [switch.as_flattened(), &[167, 255, 232]].concat();
        assert_eq!(jumps(&code, &[]), Some(vec![(26, 0, JumpKind::While)]));
        assert_eq!(jumps(&code[..26], &[]), None);
    }

    #[test]
    fn a_step_on_the_line_of_the_test_makes_a_for() {
        let code = [26, 153, 0, 9, IINC, 0, 1, 167, 255, 249];
        assert_eq!(jumps(&code, &[(0, Some(3))]), Some(vec![(9, 0, JumpKind::For)]));
        assert_eq!(jumps(&code, &[(0, Some(3)), (4, Some(4))]), Some(vec![(9, 0, JumpKind::While)]));
    }

    #[test]
    fn lines_take_short_and_long_steps() {
        let read =
            |length| lines(Stream::new([0xff, 0, 40, 4 << 3 | 2, 0xff, 6, 3, 0].into_iter(), 17), length);
        assert_eq!(read(10), Some(vec![(0, Some(20)), (4, Some(22)), (7, Some(20))]));
        assert_eq!(read(5), None);
    }
}
