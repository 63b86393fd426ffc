//! Says what each of CPython's instructions does to variables and to the flow of control.

use std::ops::Range;

use super::jumps::{self, Instruction, UNIT};
use crate::exits::{Action, Variable};

// For each opcode, a letter that `actions` explains. A specialised or instrumented form has its family's.
const KINDS_8: &str = "\
    o;.....oo....oo...o..o...o....ooooooooooooooooooooooooo...o.;o..\
    ....ooooooo.....oooxooooooNooioNoNoo.nooooncoojaakaanooooooofFoo\
    oo!ooooodDoooooo.ooooooooooooooon";
const KINDS_9: &str = "\
    o;.....oo....oo...o..o...o....oooooooooooooooooo!oooooo...o.;o..\
    ....ooooooo.....oooxooooooNooioNoNoo.nooooncoojaakaan.oooaoofFoo\
    oo!ooooodDoooooo.ooooooooooooooon";
const KINDS_10: &str = "\
    o;.....oo....oo...o..o...o....ooooooooooooooooooooooooo...o.;o..\
    ....ooooooo.....oooxooooooNooioNoNo..nooooncoojaakaan.o!oaoofFoo\
    oo!ooooodDoooooo.ooooooooooooooon";
const KINDS_11: &str = "\
    o;o..............oooooooooccccoooo.oooJnnnnn.ffggoooooognnnn;onn\
    oooooooooooooooooooxooooooNooioNoNo..nooooncoojbbobbg.o!.o.ofFoo\
    bb!oooJoodDoJooo.ooooooooNNoooNNnFoooooF;;;ooBBBB";
const KINDS_12: &str = "\
    o;oooo...........o.ooooooooooooooooooooooooooooooooooooooccc;oii\
    iioooogoggoogggggggx.ofofoNooioNoNo..noooogcoojggNbbg.o!.x.ofFof\
    bb!oooJoodDoJoof.oooNooooNFoooF;;ooooooooooooooooooooooooooooooo\
    oooooooooooooooooooooooooooooooooooooooooooooobbooxoojJxibboo??";
const KINDS_13: &str = "\
    ooo.oooooooooooooooooooooooooo.o;oooxoo;....o.oooooooooooocoo.oo\
    oooooo?.iooo.JJjoog.dfffpoognoooobbbb!!xooooNDFqrNN.oooooooooooo\
    oooooooooooooooooooooo.......ooooooooooooooooooooooooocccooiiiig\
    gggggggggggggooooNNN;;......oooooooooooooooooooxxooiooo?jJbbbb?";
const KINDS_14: &str = "\
    ooosooooooooooooooooooooooo..o;;oooxoo;....osooooooooooocoo.oooo\
    ooooo.iooo.JJjoog..dfffpfpoogn.ooooobbbb!!ooooNDFqrNN.oooooooooo\
    ossssssssssssssooooooooooooooooooooooocccooiiiiJJggggggggggggg..\
    ggooooNNN;;......oooooooooooooooooooooooooo;oi?j.bbbboxooooooJ??";
const KINDS_15: &str = "\
    ooosooooooooooooooooooooo..o;;oooxoo;....osooooooooooocoo.oooooo\
    ooo.ioooo.JJjoog..dfffpfpoogn.ooooobbbb!!ooooNDFqrNN.ooooooooooo\
    osssssssssssssssooooooooooooooooooooooooocccooiiiiiooJJggggggggg\
    ggggggoooooooNNN;;......oooooooooooooooooo;oi?j.bbbboxooooooJ???";

/// The argument of the binary operation that indexes, since 3.14.
const SUBSCRIPT: u32 = 26;

fn kind(minor: u8, opcode: u8) -> u8 {
    let kinds = match minor {
        ..=8 => KINDS_8,
        9 => KINDS_9,
        10 => KINDS_10,
        11 => KINDS_11,
        12 => KINDS_12,
        13 => KINDS_13,
        14 => KINDS_14,
        15.. => KINDS_15,
    };
    kinds.as_bytes().get(usize::from(opcode)).copied().unwrap_or(b'o')
}

/// With the offset of each.
pub(super) fn decode(minor: u8, bytecode: &[u8]) -> Vec<(u64, Action)> {
    let decode = |instruction: Instruction| {
        actions(minor, &instruction).into_iter().map(move |action| (instruction.at, action))
    };
    jumps::instructions(minor, bytecode).flat_map(decode).collect()
}

pub(super) fn iterates(minor: u8, opcode: u8) -> bool {
    kind(minor, opcode) == b'i'
}

/// The offsets of each `for` loop, from the instruction that takes its next item.
pub(super) fn for_bodies(minor: u8, bytecode: &[u8]) -> impl Iterator<Item = Range<u64>> {
    (jumps::instructions(minor, bytecode))
        .filter(move |found| iterates(minor, found.opcode))
        .map(move |found| found.at..found.next + distance(minor, found.argument))
}

/// The offset and the index of each constant that is the right side of a comparison.
pub(super) fn compared_constants(minor: u8, bytecode: &[u8]) -> impl Iterator<Item = (u64, u32)> {
    let loads: &[u8] = match minor {
        ..=12 => &[100],
        13 => &[83],
        14 => &[82, 190, 191],
        15.. => &[81],
    };
    let compares = move |at: u64| bytecode.get(at as usize).is_some_and(|&next| kind(minor, next) == b'c');
    (jumps::instructions(minor, bytecode))
        .filter(move |found| loads.contains(&found.opcode) && compares(found.next))
        .map(|found| (found.at, found.argument))
}

fn distance(minor: u8, argument: u32) -> u64 {
    u64::from(argument) * if minor <= 9 { 1 } else { UNIT }
}

fn actions(minor: u8, &Instruction { opcode, argument, next, .. }: &Instruction) -> Vec<Action> {
    use Action::*;
    use Variable::*;
    let distance = distance(minor, argument);
    let (ahead, back) = (next + distance, next.wrapping_sub(distance));
    let (first, second) = (Local(argument >> 4), Local(argument & 15));
    vec![match kind(minor, opcode) {
        b'p' => return vec![Load(first), Load(second)],
        b'q' => return vec![Store(first), Load(second)],
        b'r' => return vec![Store(first), Store(second)],
        b'f' => Load(Local(argument)),
        b'F' => Store(Local(argument)),
        b'd' => Load(Cell(argument)),
        b'D' => Store(Cell(argument)),
        b'n' => Load(Named(argument)),
        // The lowest bit says whether it is to be called.
        b'g' => Load(Named(argument >> 1)),
        b'N' => Store(Named(argument)),
        b'c' => Compare,
        b'.' => Compute,
        b's' if argument != SUBSCRIPT => Compute,
        b';' => Discard,
        b'a' => Branch(distance),
        b'b' => Branch(ahead),
        b'B' => Branch(back),
        b'i' => Iterate(ahead),
        b'k' => Jump(distance),
        b'j' => Jump(ahead),
        b'J' => Jump(back),
        b'x' => Return,
        b'!' => Raise,
        b'?' => Hidden,
        _ => Reach,
    }]
}
