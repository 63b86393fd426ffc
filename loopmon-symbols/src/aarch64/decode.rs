//! The little that a walk must know of an A64 instruction. The masks are those of the Arm manual's
//! index by encoding.

use std::ops::Range;

use crate::Register;

const SP: u32 = 31;
const NOP: u32 = 0xd503_201f;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub address: u64,
    pub word: u32,
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Control {
    Next,
    Jump(u64),
    Branch(u64),
    /// `None` for a call through a register.
    Call(Option<u64>),
    IndirectJump,
    Return,
    Trap,
    /// Data, or a kind of branch that is newer than this decoder.
    Unknown,
}

impl Instruction {
    pub(super) fn control(self) -> Control {
        match () {
            () if self.is(0xfc00_0000, 0x1400_0000) => Control::Jump(self.relative(0, 26)),
            () if self.is(0xfc00_0000, 0x9400_0000) => Control::Call(Some(self.relative(0, 26))),
            // b.cond and bc.cond; cbz and cbnz; tbz and tbnz.
            () if self.is(0xff00_0000, 0x5400_0000) => Control::Branch(self.relative(5, 19)),
            () if self.is(0x7e00_0000, 0x3400_0000) => Control::Branch(self.relative(5, 19)),
            () if self.is(0x7e00_0000, 0x3600_0000) => Control::Branch(self.relative(5, 14)),
            // br, blr and ret, each also in the forms that authenticate the address.
            () if self.is(0xfeff_f000, 0xd61f_0000) => Control::IndirectJump,
            () if self.is(0xfeff_f000, 0xd63f_0000) => Control::Call(None),
            () if self.is(0xffff_f000, 0xd65f_0000) => Control::Return,
            // udf; brk and hlt; and the word that Go before 1.20 writes for "undefined".
            () if self.is(0xffff_0000, 0) || self.word == 0xbea7_1700 => Control::Trap,
            () if self.is(0xffe0_001f, 0xd420_0000) || self.is(0xffe0_001f, 0xd440_0000) => Control::Trap,
            // svc; hints, barriers and moves of system registers.
            () if self.is(0xffe0_001f, 0xd400_0001) || self.is(0xffc0_0000, 0xd500_0000) => Control::Next,
            // The rest of the branches' group, and the two groups that are unallocated or reserved.
            () if self.is(0x1c00_0000, 0x1400_0000) => Control::Unknown,
            () if self.is(0x1a00_0000, 0x0200_0000) || self.is(0x9e00_0000, 0) => Control::Unknown,
            () => Control::Next,
        }
    }

    /// What it adds to the stack pointer. `None` where that is not a constant.
    pub(super) fn stack_change(self) -> Option<i64> {
        let (target, base) = (self.bits(0, 5), self.bits(5, 5));
        let is_vector = self.bits(26, 1) == 1;
        match () {
            // add and sub of a constant.
            () if self.is(0xbf80_0000, 0x9100_0000) && target == SP => {
                let amount = i64::from(self.bits(10, 12) << (12 * self.bits(22, 1)));
                (base == SP).then_some(if self.bits(30, 1) == 1 { -amount } else { amount })
            }
            // ldp and stp that write the address back.
            () if self.is(0x3a80_0000, 0x2880_0000) && base == SP => {
                let size = if is_vector { 4 << self.bits(30, 2) } else { 4 << self.bits(31, 1) };
                Some(self.signed(15, 7) * size)
            }
            // ldr and str that do.
            () if self.is(0x3b20_0400, 0x3800_0400) && base == SP => Some(self.signed(12, 9)),
            // add and sub of a register; and with a mask; SVE's addvl and addpl.
            () if self.is(0xbfe0_0000, 0x8b20_0000) && target == SP => None,
            () if self.is(0xff80_0000, 0x9200_0000) && target == SP => None,
            () if self.is(0xffa0_f800, 0x0420_5000) && target == SP => None,
            () => Some(0),
        }
    }

    /// Only the kinds that every supported kernel simulates, or steps out of line, correctly. It refuses
    /// `retaa`, `retab` and exclusive accesses; before 6.12, a probe on a load of a literal can crash it.
    pub(super) fn can_hold_probe(self) -> bool {
        match self.control() {
            Control::Jump(_) => true,
            // Not bc.cond, which the kernel would take for no branch.
            Control::Branch(_) => !self.is(0xff00_0010, 0x5400_0010),
            Control::Return | Control::IndirectJump => self.is(0x0100_0c1f, 0),
            Control::Next => {
                let computes = self.is(0x1c00_0000, 0x1000_0000) || self.is(0x0a00_0000, 0x0a00_0000);
                let loads_or_stores = self.is(0x2a00_0000, 0x2800_0000);
                computes || loads_or_stores || self.word == NOP
            }
            Control::Call(_) | Control::Trap | Control::Unknown => false,
        }
    }

    /// `bti`, `paciasp` or `pacibsp`, with which a hardened function starts.
    pub(super) fn is_guard(self) -> bool {
        self.is(0xffff_ff3f, 0xd503_241f) || self.is(0xffff_ffbf, 0xd503_233f)
    }

    pub(super) fn is_padding(self) -> bool {
        self.word == NOP || self.control() == Control::Trap
    }

    /// The register that `mrs` or a load of a literal fills, if this is one.
    pub(super) fn fills(self) -> Option<Register> {
        (self.is(0xfff0_0000, 0xd530_0000) || self.literal().is_some())
            .then(|| Register(self.bits(0, 5) as u8))
    }

    /// The data among the code that it loads.
    pub(super) fn literal(self) -> Option<Range<u64>> {
        let size = match (self.bits(26, 1), self.bits(30, 2)) {
            _ if !self.is(0x3b00_0000, 0x1800_0000) => return None,
            (1, 2) => 16,
            (_, 1) => 8,
            _ => 4,
        };
        let start = self.relative(5, 19);
        Some(start..start.saturating_add(size))
    }

    /// What `adr` points at: a label, or a table.
    pub(super) fn address_taken(self) -> Option<u64> {
        self.is(0x9f00_0000, 0x1000_0000).then(|| self.address.wrapping_add_signed(self.split_offset()))
    }

    fn split_offset(self) -> i64 {
        self.signed(5, 19) << 2 | i64::from(self.bits(29, 2))
    }

    fn is(self, mask: u32, value: u32) -> bool {
        self.word & mask == value
    }

    fn bits(self, lowest: u32, count: u32) -> u32 {
        self.word >> lowest & ((1 << count) - 1)
    }

    fn signed(self, lowest: u32, count: u32) -> i64 {
        ((self.word << (32 - lowest - count)).cast_signed() >> (32 - count)).into()
    }

    fn relative(self, lowest: u32, count: u32) -> u64 {
        self.address.wrapping_add_signed(self.signed(lowest, count) * 4)
    }
}

/// A stub of the procedure linkage table starts `adrp x16, page; ldr x17, [x16, offset]`.
pub(super) fn plt_slot(adrp: Instruction, load: Instruction) -> Option<u64> {
    (adrp.is(0x9f00_001f, 0x9000_0010) && load.is(0xffc0_03ff, 0xf940_0211)).then(|| {
        let page = (adrp.address & !0xfff).wrapping_add_signed(adrp.split_offset() << 12);
        page.wrapping_add(u64::from(load.bits(10, 12)) * 8)
    })
}
