//! Finds a goroutine's stack, and the thread that runs it.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use loopmon_runtimes::go::record::{
    MACHINE, Record, SAVED_PC, SAVED_SP, STACK_GUARD, STACK_LOW, STACK_TOP, Status,
};
use loopmon_symbols::Symbols;

use super::ALLOCATOR;
use crate::inspect::arch::Registers;
use crate::inspect::pause::pause;
use crate::inspect::stack::{Stack, StackError, copy};
use crate::process::{Memory, Modules, Process, Thread};

/// `m.procid`, the thread's id, is one of these words of `m`, depending on the version.
const THREAD_ID_OFFSETS: [u64; 2] = [64, 72];

/// Every wait goes through it, and no preemption does.
const PARK: &str = "runtime.gopark";

/// How far above its low end a stack's guard lies.
const GUARD_BYTES: u64 = 928;

/// A runnable goroutine is off its thread at each preemption, and for longer while it waits for the collector.
/// Each attempt waits a millisecond more than the last.
const ATTEMPTS: u64 = 20;

pub struct Goroutine<'a> {
    /// `None` if it was not caught on one.
    pub thread: Option<Thread<'a>>,
    /// It waits for something of the program's, and not just for a CPU or the collector.
    pub is_parked: bool,
    pub stack: Stack,
    pub stack_top: u64,
}

impl<'a> Goroutine<'a> {
    /// `None` once it has ended.
    pub fn find(
        process: &'a Process,
        g: u64,
        modules: &Modules,
        symbols: &Symbols,
    ) -> Result<Option<Self>, StackError> {
        let memory = process.live_thread()?.memory()?;
        let (mut saved, mut wants_cpu) = (None, false);
        for attempt in 1..=ATTEMPTS {
            // A record is torn for a moment while its stack moves.
            let Some(record) = (0..3).find_map(|_| Record::read(g, &memory)) else { return Ok(None) };
            let stack_top = record.stack.end;
            if let Some(thread) = thread_of(process, &memory, record.machine) {
                match Stack::of_thread(thread, modules, symbols, stack_top) {
                    Ok(stack)
                        if record.stack.contains(&stack.sample.sp)
                            && stack_of(g, &memory) == record.stack =>
                    {
                        return Ok(Some(Self { thread: Some(thread), is_parked: false, stack, stack_top }));
                    }
                    // The thread was on its own stack, in another goroutine, or between two.
                    Ok(_) | Err(StackError::Restless) => {}
                    Err(error) => return Err(error),
                }
            } else {
                let sample = copy(&memory, &modules.maps, record.pc, record.sp, None, stack_top);
                if Record::read(g, &memory).as_ref() == Some(&record) {
                    (saved, wants_cpu) = (Some((sample, stack_top)), record.wants_cpu());
                }
            }
            std::thread::sleep(Duration::from_millis(attempt));
        }
        let (sample, stack_top) = saved.ok_or(StackError::Restless)?;
        let stack = Stack::unwind(sample, Duration::ZERO, modules, symbols);
        let frames = stack.named(modules, symbols);
        let is_in = |function| frames.iter().any(|frame| frame.function.as_deref() == Some(function));
        let is_parked = !wants_cpu && is_in(PARK) && !is_in(ALLOCATOR);
        Ok(Some(Self { thread: None, is_parked, stack, stack_top }))
    }

    /// Of one that is known not to be on a thread.
    pub fn parked_stack(process: &Process, g: u64, modules: &Modules, symbols: &Symbols) -> Option<Stack> {
        let memory = process.live_thread().ok()?.memory().ok()?;
        let record = Record::read(g, &memory)?;
        let sample = copy(&memory, &modules.maps, record.pc, record.sp, None, record.stack.end);
        Some(Stack::unwind(sample, Duration::ZERO, modules, symbols))
    }

    /// Whether it is in a system call or in C, where what its thread does is what it does.
    pub fn is_in_call(process: &Process, g: u64) -> bool {
        let memory = process.live_thread().and_then(|thread| thread.memory());
        memory.is_ok_and(|memory| {
            Record::read(g, &memory).is_some_and(|record| record.status == Status::InCall)
        })
    }

    /// `None` once it has ended.
    pub fn id(g: u64, memory: &Memory) -> Option<u64> {
        Record::read(g, memory).map(|record| record.id)
    }
}

/// The goroutine that a paused thread is running, if it is on that goroutine's own stack.
pub fn in_registers(registers: &Registers, memory: &Memory) -> Option<u64> {
    let g = registers.goroutine();
    let bounds = memory.read_resident(g.checked_add(16).map(|_| g)?, 16);
    let [low, top]: [u64; 2] = bytemuck::pod_read_unaligned(&bounds);
    // Outside Go's code, as in the vDSO, the register can point anywhere. Go's stacks grow by doubling.
    ((low..top).contains(&registers.sp()) && (top - low).is_power_of_two()).then_some(g)
}

/// What withdraws a request to yield, which would lead a replica into a scheduler that needs other threads.
/// The request takes the place of the stack's guard.
pub fn yield_withdrawal(g: u64, memory: &Memory) -> Option<(u64, Vec<u8>)> {
    let [low, top, guard]: [u64; 3] = bytemuck::try_pod_read_unaligned(&memory.read_resident(g, 24)).ok()?;
    (guard > top).then(|| (g + STACK_GUARD, low.wrapping_add(GUARD_BYTES).to_ne_bytes().into()))
}

/// It never waits, so it can be used during a pause.
pub fn stack_of(g: u64, memory: &Memory) -> Range<u64> {
    let field = |offset| memory.resident_word(g.wrapping_add(offset)).unwrap_or(0);
    field(STACK_LOW)..field(STACK_TOP)
}

/// The instruction and the stack pointer at which a goroutine that no thread runs will go on.
pub fn saved_place(g: u64, memory: &Memory) -> Option<(u64, u64)> {
    let [pc, sp] = [SAVED_PC, SAVED_SP].map(|offset| memory.resident_word(g.wrapping_add(offset)));
    pc.zip(sp).filter(|(_, sp)| stack_of(g, memory).contains(sp))
}

pub fn thread_running<'a>(process: &'a Process, memory: &Memory, g: u64) -> Option<Thread<'a>> {
    thread_of(process, memory, memory.word(g.checked_add(MACHINE)?)?)
}

/// Whether it is in the program's own code, or was called from there. The collector's goroutines never are.
fn works_for_program(g: u64, at: &Registers, memory: &Memory, program_code: &Range<u64>) -> bool {
    const SEARCHED_BYTES: u64 = 2048;
    let word = |address: u64| -> u64 { bytemuck::pod_read_unaligned(&memory.read_resident(address, 8)) };
    // A thread's own `g`, on whose stack the scheduler runs, is the first field of its `m`.
    let is_threads_own = word(word(g + MACHINE)) == g;
    let stack = memory
        .read_resident(at.sp(), word(g + STACK_TOP).saturating_sub(at.sp()).min(SEARCHED_BYTES) as usize);
    let mut words = stack.chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>).chain([at.pc()]);
    !is_threads_own && words.any(|word| program_code.contains(&word))
}

/// The goroutine most often found at the program's own work: on `thread` if any is, else on the others.
pub fn busiest_goroutine(thread: Thread, runtime_code: &Range<u64>) -> Option<u64> {
    const ROUNDS: usize = 40;
    const ENOUGH: usize = 3;
    let memory = thread.memory().ok()?;
    let program_code = runtime_code.end..thread.maps().ok()?.at(runtime_code.end)?.addresses.end;
    let mut counts: HashMap<u64, usize> = HashMap::new();
    for round in 0..ROUNDS {
        let threads = if round < ROUNDS / 4 { vec![thread] } else { thread.process.threads().ok()? };
        for thread in threads {
            let found = pause(thread, |_, at| {
                in_registers(at, &memory).filter(|&g| works_for_program(g, at, &memory, &program_code))
            });
            if let Ok((Some(g), _)) = found
                && *counts.entry(g).and_modify(|count| *count += 1).or_insert(1) == ENOUGH
            {
                return Some(g);
            }
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(g, _)| g)
}

fn thread_of<'a>(process: &'a Process, memory: &Memory, machine: u64) -> Option<Thread<'a>> {
    let ids: Vec<u64> =
        THREAD_ID_OFFSETS.iter().filter_map(|at| memory.word(machine.checked_add(*at)?)).collect();
    if ids.is_empty() {
        return None;
    }
    let threads = process.threads().ok()?;
    threads.into_iter().find(|thread| thread.inner_tid().is_ok_and(|tid| ids.contains(&(tid as u64))))
}
