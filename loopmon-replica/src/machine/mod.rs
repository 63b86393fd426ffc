//! Runs the target's code as a translation, so that it can be stopped, counted and traced, and so that
//! none of its system calls is made.

mod budget;
mod context;
mod decode;
mod emit;
pub mod flow;
mod instrument;
pub mod site;
mod translate;

use budget::Budget;
use context::{Context, EXTENDED_BYTES, EXTENDED_FEATURES, FAULT_EXIT, LOG, LOG_EVENTS, context};
pub use context::{Event, prepare};
use iced_x86::Mnemonic;
use site::Site;
pub use translate::Mode;
use translate::{Exit, LONGEST_BLOCK, Translator};

use crate::kernel::Kernel;
use crate::memory::Memory;
use crate::{Knowledge, Start, Stop};

pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RDX: usize = 2;
pub const RBX: usize = 3;
pub const RSP: usize = 4;
const R11: usize = 11;
/// The registers of a system call's arguments. A function's first three are the same.
const ARGUMENTS: [usize; 6] = [7, 6, RDX, 10, 8, 9];

/// Carry, parity, adjust, zero, sign, direction and overflow.
const USER_FLAGS: u64 = 0xcd5;
const MOST_EVENTS_AN_INSTRUCTION: usize = 5;
/// As many blocks as can never overflow the log.
const TRACING_FUEL: u64 = (LOG_EVENTS / (LONGEST_BLOCK * MOST_EVENTS_AN_INSTRUCTION)) as u64;
const FREE_FUEL: u64 = 1 << 16;

/// XSAVE's standard format.
const XMM_REGISTERS: usize = 160;
const FEATURES_IN_USE: usize = 512;
const HEADER_END: usize = 576;

/// The addresses of the context's fields, for translated code.
mod slot {
    use std::mem::offset_of;

    use super::{Context, context};

    macro_rules! slots {
        ($($name:ident)*) => {$(
            pub fn $name() -> u64 {
                context() as u64 + offset_of!(Context, $name) as u64
            }
        )*};
    }
    slots!(pc dispatched fuel anchor_fuel log_end exit);

    pub fn scratch(index: u64) -> u64 {
        context() as u64 + offset_of!(Context, scratch) as u64 + 8 * index
    }
}

/// Why a slice of the run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slice {
    Spent,
    AtAnchor,
}

/// There is one, since it owns the static context.
pub struct Machine {
    pub memory: Memory,
    pub kernel: Kernel,
    pub pc: u64,
    pub thread_pointer: u64,
    budget: Budget,
    translator: Translator,
    pub knowledge: Knowledge,
    slices: u64,
}

impl Machine {
    pub fn new(start: &Start, mut memory: Memory, kernel: Kernel) -> Self {
        for (address, bytes) in &start.knowledge.patches {
            // Without its patch, the runtime's noise only makes a loop look like work.
            let _ = memory.write(*address, bytes);
        }
        let knowledge = start.knowledge.clone();
        let translator = Translator::new(
            &start.knowledge,
            kernel.vdso_entries().chain(knowledge.allocator).chain(knowledge.skipped.iter().copied()),
        );
        let (pc, thread_pointer) = (start.cpu.pc, start.cpu.thread_pointer);
        let mut machine = Self {
            memory,
            kernel,
            pc,
            thread_pointer,
            budget: Budget::new(start.budget),
            translator,
            knowledge,
            slices: 0,
        };
        context::set_thread_pointer(thread_pointer);
        let context = machine.context();
        (context.registers, context.flags) = (start.cpu.registers, start.cpu.flags & USER_FLAGS);
        let length = start.cpu.extended.len().min(EXTENDED_BYTES);
        context.extended[..length].copy_from_slice(&start.cpu.extended[..length]);
        context.extended[FEATURES_IN_USE] &= EXTENDED_FEATURES as u8;
        context.extended[FEATURES_IN_USE + 1..HEADER_END].fill(0);
        machine
    }

    fn context(&mut self) -> &mut Context {
        // SAFETY: all zeros is a valid context but for `fault`, which is written before it is read, and
        // translated code runs only while `self` is borrowed by `slice`.
        unsafe { &mut *context() }
    }

    pub fn registers(&mut self) -> &mut [u64; 16] {
        &mut self.context().registers
    }

    pub fn flags(&mut self) -> u64 {
        self.context().flags & USER_FLAGS
    }

    /// The two 64-bit lanes of each of the first 16 vector registers.
    pub fn vector_lanes(&mut self) -> &mut [u64] {
        const SSE: u8 = 2;
        let extended = &mut self.context().extended;
        extended[FEATURES_IN_USE] |= SSE;
        bytemuck::cast_slice_mut(&mut extended[XMM_REGISTERS..][..16 * 16])
    }

    /// The floating-point and vector state, without what the processor keeps for its own use.
    pub fn extended_state(&mut self) -> [&[u8]; 3] {
        let extended = &self.context().extended;
        [&extended[..5], &extended[24..XMM_REGISTERS + 16 * 16], &extended[HEADER_END..]]
    }

    pub fn mode(&self) -> Mode {
        self.translator.mode
    }

    pub fn set_mode(&mut self, mode: Mode) {
        if mode != std::mem::replace(&mut self.translator.mode, mode) {
            self.translator.flush();
        }
        self.await_anchor(u64::MAX);
    }

    /// Makes a slice end at the anchor's `count`th pass from here.
    pub fn await_anchor(&mut self, count: u64) {
        let is_there = self.translator.mode.anchor == Some(self.pc);
        self.context().anchor_fuel = count.saturating_add(is_there.into());
    }

    /// Those of the last slice.
    pub fn events(&self) -> &[Event] {
        // SAFETY: translated code has filled the log up to `log_end`, and cannot run while this is borrowed.
        unsafe {
            let log = (&raw const LOG).cast::<Event>();
            std::slice::from_raw_parts(log, (*context()).log_end.cast_const().offset_from_unsigned(log))
        }
    }

    pub fn sites(&self) -> &[Site] {
        &self.translator.sites.all
    }

    pub fn is_muted(&self, function: u64) -> bool {
        self.translator.muted.contains(&function)
            || self.knowledge.muted_code.iter().any(|code| code.contains(&function))
    }

    /// Whether an operand of this width is an address in memory that the program has used.
    pub fn is_reference(&self, value: u64, bytes: u8) -> bool {
        match bytes {
            8 => self.memory.is_pointer(value),
            4 => {
                self.knowledge.compresses_addresses
                    && (self.memory.is_pointer(value) || self.memory.is_pointer(value << 3))
            }
            _ => false,
        }
    }

    /// Runs a bounded number of blocks.
    pub fn slice(&mut self) -> Result<Slice, Stop> {
        let fuel = if self.translator.mode.is_tracing { TRACING_FUEL } else { FREE_FUEL };
        let context = self.context();
        (context.fuel, context.log_end) = (fuel, (&raw mut LOG).cast());
        let mut arrival = None;
        loop {
            self.slices += 1;
            if self.slices.is_multiple_of(16) && self.budget.is_spent() {
                return Err(Stop::OutOfTime);
            }
            if self.translator.is_full() {
                self.translator.flush();
                arrival = None;
            }
            let entry = self.translator.entry(self.pc, &mut self.memory);
            match arrival {
                Some(Exit::Unlinked { from, .. }) => self.translator.link(from, entry),
                Some(Exit::Missed) => self.translator.add_to_lookup(self.pc, entry),
                _ => {}
            }
            // SAFETY: `entry` was just translated, and `&mut self` rules out every other borrow.
            let number = unsafe { context::run(entry, &mut self.memory) };
            if number == FAULT_EXIT {
                return Err(self.context().fault.unwrap_or(Stop::Faults { address: 0 }));
            }
            let exit = self.translator.exits[number as usize];
            let clock_reads = self.kernel.clock.reads;
            self.pc = match exit {
                Exit::Missed => {
                    let Context { pc, dispatched, .. } = *self.context();
                    if pc == dispatched {
                        self.translator.note_dispatch(pc);
                    }
                    pc
                }
                Exit::Unlinked { pc, .. } | Exit::OutOfFuel { pc } | Exit::Anchor { pc } => pc,
                Exit::Special { pc, next, mnemonic } => self.carry_out(pc, next, mnemonic).map(|()| next)?,
                Exit::Replaced { pc } => self.answer_call(pc)?,
            };
            match exit {
                Exit::OutOfFuel { .. } => return Ok(Slice::Spent),
                Exit::Anchor { .. } => return Ok(Slice::AtAnchor),
                Exit::Special { .. } | Exit::Replaced { .. } if self.translator.mode.is_stepping => {
                    self.log_answer(self.kernel.clock.reads != clock_reads);
                    arrival = Some(exit);
                }
                _ => arrival = Some(exit),
            }
        }
    }

    fn log_answer(&mut self, has_read_clock: bool) {
        let stored_at = std::mem::take(&mut self.kernel.clock.stored_at);
        let event = Event {
            site: self.translator.sites.of_answers(),
            stack_pointer: self.registers()[RSP],
            a: if has_read_clock { stored_at } else { 0 },
            b: has_read_clock.into(),
        };
        let context = self.context();
        // SAFETY: the fuel leaves room in the log for whole blocks, and the instruction that ended this one
        // logged nothing.
        unsafe {
            context.log_end.write(event);
            context.log_end = context.log_end.add(1);
        }
    }

    fn carry_out(&mut self, pc: u64, next: u64, mnemonic: Mnemonic) -> Result<(), Stop> {
        let mut registers = *self.registers();
        match mnemonic {
            Mnemonic::Syscall => {
                let arguments = ARGUMENTS.map(|register| registers[register]);
                registers[RAX] = self.kernel.call(registers[RAX] as i64, arguments, &mut self.memory)? as u64;
                (registers[RCX], registers[R11]) = (next, self.flags());
            }
            Mnemonic::Rdtsc | Mnemonic::Rdtscp => {
                let cycles = self.kernel.read_cycle_counter();
                (registers[RAX], registers[RDX]) = (cycles & 0xffff_ffff, cycles >> 32);
                if mnemonic == Mnemonic::Rdtscp {
                    registers[RCX] = 0;
                }
            }
            Mnemonic::Cpuid => {
                self.kernel.outside.asks = true;
                let answer = std::arch::x86_64::__cpuid_count(registers[RAX] as u32, registers[RCX] as u32);
                [registers[RAX], registers[RBX], registers[RCX], registers[RDX]] =
                    [answer.eax, answer.ebx, answer.ecx, answer.edx].map(u64::from);
            }
            Mnemonic::INVALID | Mnemonic::Ud2 | Mnemonic::Int3 | Mnemonic::Hlt => {
                return Err(Stop::Faults { address: pc });
            }
            _ => return Err(Stop::Instruction { at: pc }),
        }
        *self.registers() = registers;
        Ok(())
    }

    /// Stands in for a function of the vDSO, an allocator or a skipped one. Returns where it returns to.
    fn answer_call(&mut self, function: u64) -> Result<u64, Stop> {
        let registers = *self.registers();
        if self.knowledge.allocator == Some(function) {
            self.registers()[RAX] = self.kernel.allocate(registers[RAX], &mut self.memory)?;
        } else if self.knowledge.skipped.contains(&function) {
            (self.kernel.outside.asks, self.registers()[RAX]) = (true, 0);
        } else {
            let arguments = ARGUMENTS.map(|register| registers[register]);
            self.registers()[RAX] = self.kernel.call_vdso(function, arguments, &mut self.memory)? as u64;
        }
        self.registers()[RSP] = registers[RSP].wrapping_add(8);
        self.memory.read(registers[RSP])
    }
}
