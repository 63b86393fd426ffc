//! Finds the loops in a method's IL (ECMA-335, III).

use crate::code::{BackJump, JumpKind};

const SWITCH: u8 = 0x45;
const TWO_BYTES: u8 = 0xfe;

/// None is marked as a `for`: a `foreach` over an array compiles to the same IL as a `while`.
pub(super) fn back_jumps(il: &[u8]) -> Vec<BackJump> {
    let (mut jumps, mut at) = (Vec::new(), 0);
    while let Some((length, distance)) = il.get(at..).and_then(instruction) {
        at += length;
        if let Some(to) = at.checked_add_signed(distance).filter(|&to| to < at) {
            jumps.push(BackJump { from: at as u64 - 1, to: to as u64, kind: JumpKind::While });
        }
    }
    jumps
}

/// Its length, and how far it branches from its end.
fn instruction(il: &[u8]) -> Option<(usize, isize)> {
    let (&opcode, rest) = il.split_first()?;
    let operand = match opcode {
        // The branches and `leave`, short and long.
        0x2b..=0x37 | 0xde => return Some((2, rest.first()?.cast_signed().into())),
        0x38..=0x44 | 0xdd => return Some((5, i32::from_le_bytes(*rest.first_chunk()?) as isize)),
        SWITCH => 4 + 4 * u32::from_le_bytes(*rest.first_chunk()?) as usize,
        0x0e..=0x13 | 0x1f => 1,
        0x20 | 0x22 | 0x27..=0x29 | 0x6f..=0x75 | 0x79 | 0x7b..=0x81 | 0x8c | 0x8d | 0x8f => 4,
        0xa3..=0xa5 | 0xc2 | 0xc6 | 0xd0 => 4,
        0x21 | 0x23 => 8,
        TWO_BYTES => match rest.first()? {
            0x12 | 0x19 => 2,
            0x09..=0x0e => 3,
            0x06 | 0x07 | 0x15 | 0x16 | 0x1c => 5,
            _ => 1,
        },
        _ => 0,
    };
    Some((1 + operand, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_is_not_taken_for_a_branch() {
        // br.s +9; ldc.i4; ldloc 0xfe2b; brtrue.s -11; ret
        let il = [0x2b, 9, 0x20, 0x2b, 0xfe, 0, 0, 0xfe, 0x0c, 0x2b, 0xfe, 0x2d, 0xf5, 0x2a];
        assert_eq!(back_jumps(&il).iter().map(|jump| (jump.from, jump.to)).collect::<Vec<_>>(), [(12, 2)]);
    }
}
