//! Says what each of CPython's instructions does to variables and to the flow of control.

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

/// With the offset of each.
pub(super) fn decode(minor: u8, bytecode: &[u8]) -> Vec<(u64, Action)> {
    let kinds = match minor {
        ..=8 => KINDS_8,
        9 => KINDS_9,
        10 => KINDS_10,
        11 => KINDS_11,
        12 => KINDS_12,
        _ => KINDS_13,
    };
    let decode = |instruction: Instruction| {
        let kind = kinds.as_bytes().get(usize::from(instruction.opcode)).copied().unwrap_or(b'o');
        actions(minor, kind, &instruction).into_iter().map(move |action| (instruction.at, action))
    };
    jumps::instructions(minor, bytecode).flat_map(decode).collect()
}

fn actions(minor: u8, kind: u8, &Instruction { argument, next, .. }: &Instruction) -> Vec<Action> {
    use Action::*;
    use Variable::*;
    let distance = u64::from(argument) * if minor <= 9 { 1 } else { UNIT };
    let (ahead, back) = (next + distance, next.wrapping_sub(distance));
    let (first, second) = (Local(argument >> 4), Local(argument & 15));
    vec![match kind {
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
