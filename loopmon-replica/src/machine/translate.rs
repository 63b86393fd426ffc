//! Copies the target's code into the cache, block by block, keeping control at every branch.

use std::ops::Range;

use iced_x86::{Code, Encoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::context::{LOOKUP, LOOKUP_SLOTS, leave};
use super::decode::{Decoded, Instructions, is_deterministic};
use super::emit::{Emitter, Gpr, RAX, RCX, RDX, RSP, gpr};
use super::flow::Flow;
use super::instrument::{Logger, Sites, Value, unused_registers};
use super::site::{Conditions, Kind};
use super::slot;
use crate::Knowledge;
use crate::memory::Memory;

pub const LONGEST_BLOCK: usize = 40;
/// More than any block takes.
const BLOCK_ROOM: usize = 64 << 10;
/// Inline caches follow their instruction closely. An interpreter frame's 16-bit fields lie further in.
const CACHE_REACH: u64 = 32;

/// Why translated code came back, and where the target goes on.
#[derive(Clone, Copy, Debug)]
pub enum Exit {
    /// A direct branch, which ends at `from` in the cache, to code that is not linked yet.
    Unlinked {
        pc: u64,
        from: u64,
    },
    /// An indirect branch that missed the lookup table. The context has the target.
    Missed,
    OutOfFuel {
        pc: u64,
    },
    Anchor {
        pc: u64,
    },
    /// An instruction that the machine carries out itself, or cannot.
    Special {
        pc: u64,
        next: u64,
        mnemonic: Mnemonic,
    },
    /// The entry of a function that the machine answers itself.
    Replaced {
        pc: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub is_tracing: bool,
    /// The trace also has an event for every instruction.
    pub is_stepping: bool,
    /// An instruction whose passes are counted.
    pub anchor: Option<u64>,
}

pub struct Translator {
    pub mode: Mode,
    pub sites: Sites,
    pub exits: Vec<Exit>,
    pub muted: FxHashSet<u64>,
    replaced: FxHashSet<u64>,
    state_register: Option<Gpr>,
    muted_code: Vec<Range<u64>>,
    aliases: FxHashMap<u64, u64>,
    /// The interpreter whose counters are held still, and the blocks elsewhere that it jumps to: its cold parts.
    interpreter: (Range<u64>, FxHashSet<u64>),
    instructions: Instructions,
    info: InstructionInfoFactory,
    code: Emitter,
    blocks: FxHashMap<u64, u64>,
}

impl Translator {
    pub fn new(knowledge: &Knowledge, replaced: impl Iterator<Item = u64>) -> Self {
        let mut translator = Self {
            mode: Mode::default(),
            sites: Sites::default(),
            exits: Vec::new(),
            muted: knowledge.muted.iter().copied().collect(),
            replaced: replaced.collect(),
            state_register: knowledge.state_register,
            muted_code: knowledge.muted_code.clone(),
            aliases: knowledge.aliases.iter().copied().collect(),
            interpreter: (knowledge.counting_interpreter.clone().unwrap_or_default(), FxHashSet::default()),
            instructions: Instructions::default(),
            info: InstructionInfoFactory::new(),
            code: Emitter::default(),
            blocks: FxHashMap::default(),
        };
        translator.flush();
        translator
    }

    pub fn flush(&mut self) {
        self.code = Emitter::default();
        self.blocks.clear();
        self.exits.clear();
        let miss = self.code.here();
        self.code.save(slot::pc(), RAX);
        self.restore_branch_registers();
        exit(&mut self.code, &mut self.exits, Exit::Missed);
        // SAFETY: translated code is not running, and nothing else refers to the table.
        unsafe { (&raw mut LOOKUP).write([miss; LOOKUP_SLOTS]) };
    }

    /// When it is, flush it before translating more.
    pub fn is_full(&self) -> bool {
        self.code.room() < 2 * BLOCK_ROOM
    }

    pub fn note_dispatch(&mut self, target: u64) {
        self.interpreter.1.insert(target);
    }

    pub fn link(&mut self, from: u64, entry: u64) {
        self.code.redirect(from, entry);
    }

    /// Lets indirect branches to `pc` reach `entry` without leaving the cache.
    pub fn add_to_lookup(&mut self, pc: u64, entry: u64) {
        // SAFETY: as in `flush`, and the index is in range.
        let first = unsafe { &mut *(&raw mut LOOKUP).cast::<u64>().add(pc as usize % LOOKUP_SLOTS) };
        let found = self.code.here();
        self.restore_branch_registers();
        self.code.jump(entry);
        let next = std::mem::replace(first, self.code.here());
        self.code.constant(RCX, pc.wrapping_neg());
        // lea rcx, [rcx + rax]
        self.code.bytes(&[0x48, 0x8d, 0x0c, 0x01]);
        self.code.jump_if_rcx_zero(found);
        self.code.jump(next);
    }

    fn restore_branch_registers(&mut self) {
        self.code.restore(RAX, slot::scratch(0));
        self.code.restore(RCX, slot::scratch(1));
    }

    pub fn entry(&mut self, pc: u64, memory: &mut Memory) -> u64 {
        if let Some(&entry) = self.blocks.get(&pc) {
            return entry;
        }
        let entry = self.prologue(pc);
        self.blocks.insert(pc, entry);
        if self.replaced.contains(&pc) {
            exit(&mut self.code, &mut self.exits, Exit::Replaced { pc });
        } else {
            self.block(self.aliases.get(&pc).copied().unwrap_or(pc), memory);
        }
        entry
    }

    /// Counts the block against the fuel, and an anchor against its own.
    fn prologue(&mut self, pc: u64) -> u64 {
        let mut counters = vec![(slot::fuel(), Exit::OutOfFuel { pc })];
        counters.extend((self.mode.anchor == Some(pc)).then_some((slot::anchor_fuel(), Exit::Anchor { pc })));
        let code = &mut self.code;
        let stub = |(counter, reason)| {
            let stub = code.here();
            code.restore(RCX, slot::scratch(1));
            exit(code, &mut self.exits, reason);
            (counter, stub)
        };
        let counters: Vec<_> = counters.into_iter().map(stub).collect();
        let entry = code.here();
        code.save(slot::scratch(1), RCX);
        for (counter, stub) in counters {
            code.restore(RCX, counter);
            code.add(RCX, -1);
            code.save(counter, RCX);
            code.jump_if_rcx_zero(stub);
        }
        code.restore(RCX, slot::scratch(1));
        entry
    }

    /// A block runs on past conditional branches, up to the first branch that is always taken.
    fn block(&mut self, start: u64, memory: &mut Memory) {
        let Self { code, exits, mode, instructions, info, sites, interpreter, .. } = self;
        let mut logger = mode.is_tracing.then(|| Logger {
            sites,
            state_register: self.state_register,
            loads: FxHashMap::default(),
        });
        let in_interpreter = interpreter.0.contains(&start) || interpreter.1.contains(&start);
        let is_muted = |pc: u64| self.muted_code.iter().any(|code| code.contains(&pc));
        // Where each direct branch ends in the cache, and its target.
        let mut branches = Vec::new();
        let mut callee = None;
        let mut pc = start;
        for count in 0.. {
            if count == LONGEST_BLOCK || count > 0 && mode.anchor == Some(pc) {
                code.jump(code.here());
                branches.push((code.here(), pc));
                break;
            }
            let decoded = instructions.at(pc, memory);
            let Some(decoded) = decoded.filter(|decoded| is_translatable(&decoded.instruction)) else {
                let instruction = decoded.map(|decoded| decoded.instruction).unwrap_or_default();
                exit(
                    code,
                    exits,
                    Exit::Special { pc, next: instruction.next_ip(), mnemonic: instruction.mnemonic() },
                );
                break;
            };
            let instruction = &decoded.instruction;
            let info = info.info(instruction);
            let scratch = unused_registers(info);
            let mut after = None;
            if let Some(logger) = &mut logger {
                if count == 0 && self.muted.contains(&pc) {
                    logger.log(code, instruction, scratch, Kind::Muted { depth: 0 }, [Value::Nothing; 2]);
                }
                let sets_flags =
                    instruction.rflags_modified() != 0 && instruction.flow_control() == FlowControl::Next;
                let conditions = if sets_flags {
                    instructions.conditions_on(instruction, memory)
                } else {
                    Conditions::default()
                };
                if mode.is_stepping {
                    let mut flow = Flow::of(instruction, info, conditions);
                    // A collector's barrier tests each pointer against a mask in the thread's state.
                    flow.is_plumbing |=
                        instruction.mnemonic() == Mnemonic::Test && logger.is_runtimes(instruction);
                    let kind = Kind::Step(flow);
                    logger.log(code, instruction, scratch, kind, [Value::Nothing; 2]);
                }
                let access = logger.accesses(code, instruction, info);
                match logger.comparison(instruction, access, conditions) {
                    Some((kind, values, true)) => after = Some((kind, values)),
                    Some((kind, values, false)) => drop(logger.log(code, instruction, scratch, kind, values)),
                    None => {}
                }
                if let Some(kind) = remark(instruction) {
                    logger.log(code, instruction, scratch, kind, [Value::Nothing; 2]);
                }
                logger.note_writes(instruction, info, access);
            }
            match instruction.flow_control() {
                FlowControl::Next if in_interpreter && is_cache_counter(instruction) => {}
                FlowControl::Next => copy(code, &decoded, scratch[0]),
                FlowControl::ConditionalBranch => {
                    conditional_branch(code, &decoded);
                    branches.push((code.here(), instruction.near_branch_target()));
                }
                FlowControl::UnconditionalBranch | FlowControl::Call => {
                    if instruction.is_call_near() {
                        callee = Some(instruction.near_branch_target());
                        if let Some(logger) =
                            logger.as_mut().filter(|_| callee.is_some_and(is_muted) && !is_muted(pc))
                        {
                            logger.log(
                                code,
                                instruction,
                                scratch,
                                Kind::Muted { depth: 8 },
                                [Value::Nothing; 2],
                            );
                        }
                        code.save(slot::scratch(1), RCX);
                        push_return_address(code, instruction);
                        code.restore(RCX, slot::scratch(1));
                    }
                    code.jump(code.here());
                    branches.push((code.here(), instruction.near_branch_target()));
                    break;
                }
                _ => {
                    indirect_branch(code, instruction, logger.as_mut(), in_interpreter);
                    break;
                }
            }
            if let (Some(logger), Some((kind, values))) = (&mut logger, after) {
                logger.log(code, instruction, scratch, kind, values);
            }
            pc = instruction.next_ip();
        }

        for (from, pc) in branches {
            if in_interpreter && Some(pc) != callee {
                interpreter.1.insert(pc);
            }
            let target = self.blocks.get(&pc).copied().unwrap_or_else(|| {
                let stub = code.here();
                exit(code, exits, Exit::Unlinked { pc, from });
                stub
            });
            code.redirect(from, target);
        }
    }
}

fn exit(code: &mut Emitter, exits: &mut Vec<Exit>, reason: Exit) {
    code.save_number(slot::exit(), exits.len() as u32);
    code.jump(leave as *const () as u64);
    exits.push(reason);
}

fn is_translatable(instruction: &Instruction) -> bool {
    let is_near = match instruction.flow_control() {
        FlowControl::Next => true,
        FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch | FlowControl::Call => {
            instruction.op0_kind() == OpKind::NearBranch64
        }
        _ => matches!(instruction.code(), Code::Jmp_rm64 | Code::Call_rm64 | Code::Retnq | Code::Retnq_imm16),
    };
    is_near && is_deterministic(instruction)
}

fn remark(instruction: &Instruction) -> Option<Kind> {
    match instruction.mnemonic() {
        Mnemonic::Pause => Some(Kind::SpinHint),
        _ if instruction.is_loop() || instruction.is_loopcc() || instruction.is_jcx_short() => {
            Some(Kind::Opaque)
        }
        _ => None,
    }
}

fn is_cache_counter(instruction: &Instruction) -> bool {
    matches!(
        instruction.mnemonic(),
        Mnemonic::Mov | Mnemonic::Add | Mnemonic::Sub | Mnemonic::Inc | Mnemonic::Dec
    ) && instruction.op0_kind() == OpKind::Memory
        && instruction.memory_size().size() == 2
        && instruction.memory_base() != Register::RSP
        && instruction.memory_displacement64().wrapping_add(CACHE_REACH) < 2 * CACHE_REACH
}

fn copy(code: &mut Emitter, decoded: &Decoded, scratch: Gpr) {
    let mut instruction = decoded.instruction;
    let is_relative = instruction.is_ip_rel_memory_operand();
    if !is_relative && instruction.segment_prefix() != Register::FS {
        return code.bytes(decoded.bytes());
    }
    if instruction.segment_prefix() == Register::FS {
        instruction.set_segment_prefix(Register::GS);
    }
    if is_relative {
        code.save(slot::scratch(0), scratch);
        code.constant(scratch, instruction.ip_rel_memory_address());
        instruction.set_memory_base(Register::RAX + u32::from(scratch));
        instruction.set_memory_displacement64(0);
        instruction.set_memory_displ_size(0);
    }
    let mut encoder = Encoder::new(64);
    match encoder.encode(&instruction, 0) {
        Ok(_) => code.bytes(&encoder.take_buffer()),
        // ud2
        Err(_) => code.bytes(&[0x0f, 0x0b]),
    }
    if is_relative {
        code.restore(scratch, slot::scratch(0));
    }
}

/// Ends in a 32-bit distance, to be filled in.
fn conditional_branch(code: &mut Emitter, decoded: &Decoded) {
    if decoded.instruction.is_jcc_short_or_near() {
        return code.bytes(&[0x0f, 0x7f + decoded.instruction.condition_code() as u8, 0, 0, 0, 0]);
    }
    // `loop` and `jrcxz` have only a short form: taken, it hops over the jump that passes the long one.
    code.bytes(&decoded.bytes()[..decoded.bytes().len() - 1]);
    code.bytes(&[2, 0xeb, 5]);
    code.jump(code.here());
}

/// The target's stack holds its own addresses, which its unwinders and collectors read. Clobbers rcx.
fn push_return_address(code: &mut Emitter, call: &Instruction) {
    code.constant(RCX, call.next_ip());
    code.push(RCX);
}

/// Leaves the target in rax, with rax and rcx parked, for the checks that `add_to_lookup` makes.
fn indirect_branch(
    code: &mut Emitter,
    instruction: &Instruction,
    logger: Option<&mut Logger>,
    in_interpreter: bool,
) {
    let is_return = instruction.flow_control() == FlowControl::Return;
    code.save(slot::scratch(0), RAX);
    match instruction.op0_kind() {
        _ if is_return => code.based(true, &[0x8b], RAX, RSP, 0),
        OpKind::Register => code.copy(RAX, gpr(instruction.op0_register())),
        _ => code.operand_value(RAX, instruction),
    }
    if in_interpreter && instruction.is_jmp_near_indirect() {
        code.save(slot::dispatched(), RAX);
    }
    if let Some(logger) = logger {
        let kind = if is_return {
            Kind::Return
        } else {
            Kind::Branch { is_call: instruction.is_call_near_indirect() }
        };
        logger.log(code, instruction, [RCX, RDX], kind, [Value::Gpr(RAX), Value::Nothing]);
    }
    code.save(slot::scratch(1), RCX);
    if is_return {
        // lea rsp, [rsp + what it pops]
        code.bytes(&[0x48, 0x8d, 0xa4, 0x24]);
        code.bytes(&instruction.stack_pointer_increment().to_le_bytes());
    } else if instruction.is_call_near_indirect() {
        push_return_address(code, instruction);
    }
    code.save(slot::scratch(2), RDX);
    code.address_of(RDX, (&raw const LOOKUP) as u64);
    // movzx ecx, ax; mov rcx, [rdx + 8 * rcx]
    code.bytes(&[0x0f, 0xb7, 0xc8, 0x48, 0x8b, 0x0c, 0xca]);
    code.restore(RDX, slot::scratch(2));
    // jmp rcx
    code.bytes(&[0xff, 0xe1]);
}
