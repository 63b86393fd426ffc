//! Unwinds compiled methods on x86-64, where the runtime describes them with Windows' unwind codes.

use super::body::Function;
use crate::Memory;

const RBP: u8 = 5;
const PUSH: u8 = 0;
const ALLOCATE_LARGE: u8 = 1;
const ALLOCATE_SMALL: u8 = 2;
const SET_FRAME: u8 = 3;
const SAVE: u8 = 4;
const SAVE_FAR: u8 = 5;
/// The runtime's own addition, for a frame pointer that lies more than 240 bytes into its frame.
const SET_FRAME_LARGE: u8 = 11;

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub pc: u64,
    pub sp: u64,
    pub fp: Option<u64>,
    /// `pc` is a return address, rather than an instruction that was interrupted.
    pub is_at_return: bool,
}

/// What an instruction of a prologue did.
enum Effect {
    PushesFp,
    Reserves(u64),
    /// It set the frame pointer this far above the stack pointer, which is then free to move.
    SetsFp(u64),
}

impl Frame {
    /// An address inside the instruction that is running. A call may be the last of its function.
    pub fn instruction(&self) -> u64 {
        self.pc.wrapping_sub(self.is_at_return.into())
    }

    /// The caller whose return address lies at `slot`.
    pub fn returned_to(slot: u64, fp: Option<u64>, memory: &Memory) -> Option<Self> {
        let pc = memory.pointer(slot, 0).filter(|&pc| follows_call(pc, memory))?;
        Some(Self { pc, sp: slot + 8, fp, is_at_return: true })
    }

    /// For native code that keeps the chain of frame pointers.
    pub fn caller_by_fp(&self, memory: &Memory) -> Option<Self> {
        let fp = self.fp.filter(|&fp| fp >= self.sp)?;
        Self::returned_to(fp.checked_add(8)?, memory.word(fp, 0), memory)
    }

    pub fn caller(&self, function: &Function, memory: &Memory) -> Option<Self> {
        if let Some(caller) = self.caller_from_epilogue(function, memory) {
            return caller;
        }
        let (done, mut sp, mut fp) = (self.pc - function.addresses.start, self.sp, self.fp);
        for (_, effect) in prologue(function, memory)?.into_iter().filter(|&(end, _)| end <= done) {
            sp = match effect {
                Effect::PushesFp => {
                    fp = Some(memory.word(sp, 0)?);
                    sp + 8
                }
                Effect::Reserves(bytes) => sp.checked_add(bytes)?,
                Effect::SetsFp(above) => fp?.checked_sub(above).filter(|&fixed| fixed >= sp)?,
            };
        }
        Self::returned_to(sp, fp, memory)
    }

    /// A funclet has its method's frame pointer. What lies between the two frames is the exception's way there,
    /// and is no longer under way.
    pub fn caller_of_parent(&self, main: &Function, memory: &Memory) -> Option<Self> {
        let fp = self.fp.filter(|&fp| fp >= self.sp)?;
        // A method that replaced another on the stack (OSR) describes that one's frame as done before its start.
        let inherited = prologue(main, memory)?.into_iter().filter(|&(end, _)| end == 0);
        let size = |(_, effect)| if let Effect::Reserves(bytes) = effect { bytes } else { 8 };
        Self::returned_to(fp.checked_add(8 + inherited.map(size).sum::<u64>())?, memory.word(fp, 0), memory)
    }

    /// `None` unless the frame is partly or wholly taken down. Compiled code pops only in an epilogue.
    fn caller_from_epilogue(&self, function: &Function, memory: &Memory) -> Option<Option<Self>> {
        let (mut pc, mut sp, mut fp) = (self.pc, self.sp, self.fp);
        while !self.is_at_return && function.addresses.contains(&pc) {
            let length = match memory.get::<[u8; 2]>(pc, 0)? {
                [0x5d, _] => {
                    fp = memory.word(sp, 0);
                    1
                }
                [0x58..=0x5f, _] => 1,
                [0x41, 0x58..=0x5f] => 2,
                _ if pc != self.pc || leaves(pc, function, memory) => {
                    return Some(Self::returned_to(sp, fp, memory));
                }
                _ => break,
            };
            (pc, sp) = (pc + length, sp.checked_add(8)?);
        }
        None
    }
}

/// Whether the instruction is a return or a tail call. The latter has a REX.W prefix, unlike a `switch`.
fn leaves(pc: u64, function: &Function, memory: &Memory) -> bool {
    match memory.get::<[u8; 5]>(pc, 0) {
        Some([0xc3, ..] | [0xff, 0x25, ..]) => true,
        Some([0x48..=0x4f, 0xff, operand, ..]) => operand >> 3 & 7 == 4,
        Some([0xe9, distance @ ..]) => {
            !function.addresses.contains(&(pc + 5).wrapping_add_signed(i32::from_le_bytes(distance).into()))
        }
        _ => false,
    }
}

fn follows_call(pc: u64, memory: &Memory) -> bool {
    let Some(before) = memory.get::<[u8; 7]>(pc.wrapping_sub(7), 0) else { return false };
    let is_indirect = |length: usize| before[7 - length] == 0xff && before[8 - length] >> 3 & 7 == 2;
    before[2] == 0xe8 || [2, 3, 4, 6, 7].into_iter().any(is_indirect)
}

/// Last first, each with the offset at which its instruction ends.
fn prologue(function: &Function, memory: &Memory) -> Option<Vec<(u64, Effect)>> {
    let [version, _, count, frame] = memory.get::<[u8; 4]>(function.unwind_info, 0)?;
    let bytes =
        (version & 7 == 1).then(|| memory.bytes(function.unwind_info + 4, 2 * usize::from(count)))??;
    let (mut slots, mut effects) = (bytes.as_chunks::<2>().0.iter(), Vec::new());
    while let Some(&[end, operation]) = slots.next() {
        let mut operand = |length: u32| {
            (0..length)
                .try_fold(0, |sum, at| Some(sum | u64::from(u16::from_le_bytes(*slots.next()?)) << (16 * at)))
        };
        let effect = match (operation & 0xf, operation >> 4) {
            (PUSH, RBP) => Effect::PushesFp,
            (PUSH, _) => Effect::Reserves(8),
            (ALLOCATE_SMALL, words) => Effect::Reserves(8 + 8 * u64::from(words)),
            (ALLOCATE_LARGE, 0) => Effect::Reserves(8 * operand(1)?),
            (ALLOCATE_LARGE, _) => Effect::Reserves(operand(2)?),
            (SET_FRAME, _) => Effect::SetsFp(16 * u64::from(frame >> 4)),
            (SET_FRAME_LARGE, _) => Effect::SetsFp(16 * operand(2)?),
            (SAVE, _) => operand(1).map(|_| Effect::Reserves(0))?,
            (SAVE_FAR, _) => operand(2).map(|_| Effect::Reserves(0))?,
            _ => return None,
        };
        effects.push((end.into(), effect));
    }
    Some(effects)
}
