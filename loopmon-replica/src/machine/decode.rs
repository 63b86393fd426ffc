//! Reads the target's instructions, and says which of them may run.

use std::collections::VecDeque;

use iced_x86::{
    ConditionCode, CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, Register,
};
use rustc_hash::FxHashMap;

use super::site::Conditions;
use crate::PAGE;
use crate::memory::{Memory, page_of};

const LONGEST_INSTRUCTION: usize = 15;
/// How far past a comparison its flags are followed.
const FLAG_REACH: usize = 24;

#[derive(Clone, Copy)]
pub struct Decoded {
    pub instruction: Instruction,
    bytes: [u8; LONGEST_INSTRUCTION],
}

impl Decoded {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.instruction.len()]
    }
}

#[derive(Default)]
pub struct Instructions(FxHashMap<u64, Option<Decoded>>);

impl Instructions {
    /// `None` where there is no valid instruction.
    pub fn at(&mut self, pc: u64, memory: &mut Memory) -> Option<Decoded> {
        *self.0.entry(pc).or_insert_with(|| {
            memory.area(pc).filter(|area| area.protection & libc::PROT_EXEC != 0)?;
            // The next page is asked for only by an instruction that runs into it.
            let in_page = LONGEST_INSTRUCTION.min((page_of(pc) + PAGE - pc) as usize);
            [in_page, LONGEST_INSTRUCTION].into_iter().find_map(|length| {
                let mut bytes = [0; LONGEST_INSTRUCTION];
                bytes[..length].copy_from_slice(memory.bytes(pc, length).ok()?);
                let instruction = Decoder::with_ip(64, &bytes[..length], pc, DecoderOptions::NONE).decode();
                (!instruction.is_invalid()).then_some(Decoded { instruction, bytes })
            })
        })
    }

    /// What is asked of the flags that `setter` leaves, on every path until they are set again.
    pub fn conditions_on(&mut self, setter: &Instruction, memory: &mut Memory) -> Conditions {
        let mut conditions = Conditions::default();
        // Breadth first, so that one long path does not use up the reach.
        let mut paths = VecDeque::from([(setter.next_ip(), setter.rflags_modified())]);
        for _ in 0..FLAG_REACH {
            let Some((pc, live)) = paths.pop_front() else { break };
            let Some(Decoded { instruction, .. }) = self.at(pc, memory) else { continue };
            if instruction.rflags_read() & live != 0 && instruction.condition_code() != ConditionCode::None {
                conditions.add(instruction.condition_code());
            }
            let live = live & !instruction.rflags_modified();
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                _ if live == 0 => {}
                FlowControl::Next => paths.push_back((instruction.next_ip(), live)),
                FlowControl::UnconditionalBranch => paths.push_back((target, live)),
                FlowControl::ConditionalBranch => {
                    paths.extend([(target, live), (instruction.next_ip(), live)])
                }
                _ => {}
            }
        }
        conditions
    }
}

/// Whether an instruction's result follows from the registers and memory alone, and it touches nothing
/// else. This is a list of what is allowed, so that a new instruction cannot slip into a proof.
pub fn is_deterministic(instruction: &Instruction) -> bool {
    use CpuidFeature as F;
    use Mnemonic as M;
    let is_plain = |feature: &F| {
        matches!(
            feature,
            F::INTEL8086
                | F::INTEL186
                | F::INTEL386
                | F::INTEL486
                | F::X64
                | F::CMOV
                | F::CX8
                | F::CMPXCHG16B
                | F::FPU
                | F::FPU287
                | F::FPU387
                | F::MMX
                | F::FXSR
                | F::XSAVE
                | F::XSAVEC
                | F::XSAVEOPT
                | F::SSE
                | F::SSE2
                | F::SSE3
                | F::SSSE3
                | F::SSE4_1
                | F::SSE4_2
                | F::AVX
                | F::AVX2
                | F::FMA
                | F::F16C
                | F::AVX512F
                | F::AVX512VL
                | F::AVX512BW
                | F::AVX512DQ
                | F::AVX512CD
                | F::AVX512_VBMI
                | F::AVX512_VBMI2
                | F::AVX512_VNNI
                | F::AVX512_IFMA
                | F::AVX512_BITALG
                | F::AVX512_VPOPCNTDQ
                | F::BMI1
                | F::BMI2
                | F::ADX
                | F::LZCNT
                | F::POPCNT
                | F::MOVBE
                | F::AES
                | F::VAES
                | F::PCLMULQDQ
                | F::VPCLMULQDQ
                | F::GFNI
                | F::SHA
                | F::MULTIBYTENOP
                | F::PAUSE
                | F::CET_IBT
                | F::PREFETCHW
                | F::CLFSH
        )
    };
    let uses_segment =
        (0..instruction.op_count()).any(|index| instruction.op_register(index).is_segment_register());
    // `rdssp` is a nop where shadow stacks are off, as they are here.
    matches!(instruction.mnemonic(), M::Rdsspd | M::Rdsspq)
        || instruction.cpuid_features().iter().all(is_plain)
            && !instruction.is_privileged()
            && !uses_segment
            && instruction.segment_prefix() != Register::GS
            && !matches!(
                instruction.mnemonic(),
                M::Lar
                    | M::Lsl
                    | M::Sgdt
                    | M::Sidt
                    | M::Sldt
                    | M::Smsw
                    | M::Str
                    | M::Lfs
                    | M::Lgs
                    | M::Lss
                    | M::Swapgs
            )
}
