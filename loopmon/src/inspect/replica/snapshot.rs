//! One pause: a thread's registers, and the pages and file positions that go with them.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use loopmon_replica::{Backing, Cpu, Knowledge, Region, Start, Task};
use loopmon_runtimes::go::record::Record;

use super::descriptors::Descriptors;
use super::pages::Pages;
use crate::inspect::activity::is_pure_sleep;
use crate::inspect::arch::Registers;
use crate::inspect::pause::{PauseError, pause_when_running};
use crate::inspect::runtimes::go::allocation::Allocation;
use crate::inspect::{Runtime, StackError, goroutine};
use crate::process::{Mapping, Maps, Modules, Thread};

/// For a thread that naps, or that keeps being found where it cannot be continued.
const RETRY_FOR: Duration = Duration::from_millis(1200);

/// How long a sleeper is waited for before it is asked again whether it has begun a nap.
const SHORT_WAIT: Duration = Duration::from_millis(10);

/// For this long, a goroutine is taken only outside the runtime, or in an allocation that can be made again.
const CHOOSY_FOR: Duration = Duration::from_millis(250);

/// A thread that is still running this long after it woke has more to do than to ask for a lock.
const LONG_TURN: Duration = Duration::from_micros(300);
const LONG_TURN_WAIT: Duration = Duration::from_millis(60);

pub struct Snapshot {
    cpu: Cpu,
    kernel_written: Vec<Range<u64>>,
    /// For a goroutine that had been asked to yield.
    yield_withdrawal: Option<(u64, Vec<u8>)>,
    pub maps: Maps,
    pub paused: Duration,
    /// It was copied during a nap, without its vector registers.
    pub is_of_sleeper: bool,
    /// It starts at the allocator's stand-in, so no proof can rest on it.
    pub is_wound_back: bool,
}

impl Snapshot {
    /// With a goroutine, it pauses whichever thread is running that goroutine,
    /// and by preference outside the runtime, whose state the other threads keep changing.
    pub fn take(
        thread: Thread,
        goroutine: Option<(u64, &Runtime)>,
        pages: &mut Pages,
        descriptors: &mut Descriptors,
        prefers_long_turn: bool,
        deadline: Instant,
    ) -> Result<Self, StackError> {
        let (began, last_deadline) = (Instant::now(), deadline);
        let choosy_until = began + LONG_TURN_WAIT;
        let mut deadline = last_deadline.min(began + RETRY_FOR);
        let mut longest = Duration::ZERO;
        let (memory, maps) = (thread.memory()?, thread.maps()?);
        pages.prepare(&maps);
        let mut can_read_sleeper = goroutine.is_none();
        while Instant::now() < deadline {
            // On a crowded host, a goroutine can wait that long for its turn.
            if goroutine.and_then(|(g, _)| Record::read(g, &memory)).is_some_and(|record| record.wants_cpu())
            {
                deadline = last_deadline.min(Instant::now() + RETRY_FOR);
            }
            if can_read_sleeper {
                match Self::of_sleeper(thread, &maps, pages, descriptors) {
                    Ok(Some(snapshot)) => return Ok(snapshot),
                    Ok(None) => {}
                    Err(error) => {
                        tracing::debug!(tid = %thread.tid, "a napper must be caught awake: {error:#}");
                        can_read_sleeper = false;
                    }
                }
            }
            let (thread, wait_until) = match &goroutine {
                Some((g, _)) => (goroutine::thread_running(thread.process, &memory, *g), Instant::now()),
                None if can_read_sleeper => (Some(thread), deadline.min(Instant::now() + SHORT_WAIT)),
                None => (Some(thread), deadline),
            };
            let Some(thread) = thread else {
                std::thread::sleep(Duration::from_millis(1));
                continue;
            };
            let lag =
                if prefers_long_turn && Instant::now() < choosy_until { LONG_TURN } else { Duration::ZERO };
            let attempt = pause_when_running(thread, wait_until, lag, |paused, registers| {
                if goroutine.is_some_and(|(g, _)| goroutine::in_registers(registers, &memory) != Some(g)) {
                    return Ok(None);
                }
                // Neither the kernel's step page nor the vDSO's data can be read.
                let is_kernels = |at: &Mapping| at.is_named("[uprobes]") || at.is_named("[vdso]");
                if maps.at(registers.pc()).is_some_and(is_kernels) {
                    return Ok(None);
                }
                let mut cpu = registers.to_continue(paused.tracee())?;
                let runtime =
                    goroutine.map(|(_, runtime)| runtime).filter(|runtime| runtime.is_in_go_runtime(cpu.pc));
                let allocator = runtime.and_then(|runtime| runtime.knowledge.allocator);
                let allocation =
                    allocator.and_then(|allocator| Allocation::under_way(&cpu, allocator, &memory));
                match &allocation {
                    Some(allocation) => allocation.restart(&mut cpu),
                    None if runtime.is_some() && began.elapsed() < CHOOSY_FOR => return Ok(None),
                    None => {}
                }
                descriptors.note_positions();
                pages.copy(&cpu, &maps);
                let withdrawal =
                    goroutine.as_ref().and_then(|(g, _)| goroutine::yield_withdrawal(*g, &memory));
                io::Result::Ok(Some((cpu, paused.rseq_area(), withdrawal, allocation.is_some())))
            });
            match attempt {
                Ok((taken, paused)) => {
                    longest = longest.max(paused);
                    if let Some((cpu, rseq, yield_withdrawal, is_wound_back)) = taken? {
                        // Read again, for what was mapped just before the pause.
                        let maps = thread.maps()?;
                        return Ok(Self {
                            cpu,
                            kernel_written: rseq.into_iter().collect(),
                            yield_withdrawal,
                            maps,
                            paused: longest,
                            is_of_sleeper: false,
                            is_wound_back,
                        });
                    }
                    std::thread::sleep(Duration::from_micros(300));
                }
                Err(PauseError::NotRunning) => {}
                Err(PauseError::Traced(_))
                    if Instant::now() + RETRY_FOR * 3 / 4 < deadline.min(began + RETRY_FOR) =>
                {
                    std::thread::sleep(Duration::from_millis(5))
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(StackError::Restless)
    }

    /// A thread that naps holds still by itself, and may be awake too briefly for a pause to reach it. `None` if
    /// it is not in a nap, or woke during the copy.
    fn of_sleeper(
        thread: Thread,
        maps: &Maps,
        pages: &mut Pages,
        descriptors: &mut Descriptors,
    ) -> anyhow::Result<Option<Self>> {
        let Some(call) = thread.system_call()?.filter(|&call| is_pure_sleep(call)) else { return Ok(None) };
        let before = thread.run_times()?;
        let cpu = Registers::to_continue_sleeper(thread)?;
        descriptors.note_positions();
        pages.copy(&cpu, maps);
        if cpu.pc != call.pc || thread.system_call()? != Some(call) || thread.run_times()? != before {
            pages.prepare(maps);
            return Ok(None);
        }
        let (kernel_written, yield_withdrawal, paused) = Default::default();
        Ok(Some(Self {
            cpu,
            kernel_written,
            yield_withdrawal,
            maps: thread.maps()?,
            paused,
            is_of_sleeper: true,
            is_wound_back: false,
        }))
    }

    pub fn start(
        &mut self,
        thread: Thread,
        modules: &Modules,
        task: Task,
        budget: Duration,
        mut knowledge: Knowledge,
    ) -> io::Result<Start> {
        knowledge
            .patches
            .extend(self.yield_withdrawal.take().filter(|_| task != Task::Recur || self.is_wound_back));
        let is_user = |mapping: &&Mapping| !mapping.is_named("[vsyscall]");
        Ok(Start {
            task,
            budget,
            cpu: std::mem::take(&mut self.cpu),
            regions: self.maps.0.iter().filter(is_user).map(|mapping| region(mapping, modules)).collect(),
            knowledge,
            pid: thread.process.inner_pid()?.unwrap_or(thread.process.pid().0),
            tid: thread.inner_tid()?,
            uptime: thread.process.monotonic_clock(),
            kernel_written: std::mem::take(&mut self.kernel_written),
        })
    }
}

fn region(mapping: &Mapping, modules: &Modules) -> Region {
    let is_same_file =
        |code: &Mapping| code.is_file_code() && (code.device, code.inode) == (mapping.device, mapping.inode);
    let backing = match mapping {
        _ if mapping.is_private_heap() => Backing::Anonymous,
        // The kernel keeps writing its clock there.
        _ if mapping.is_shared || mapping.is_named("[vvar]") || mapping.is_named("[vvar_vclock]") => {
            Backing::Shared
        }
        _ if mapping.is_named("[heap]") => Backing::Heap,
        _ if mapping.is_named("[stack]") => Backing::Stack,
        _ if mapping.is_named("[vdso]") => Backing::Vdso,
        Mapping { inode: 0, .. } => Backing::Anonymous,
        _ if modules.maps.0.iter().any(is_same_file) => Backing::Module,
        _ => Backing::File,
    };
    let Mapping { is_readable, is_writable, is_executable, .. } = *mapping;
    Region { addresses: mapping.addresses.clone(), is_readable, is_writable, is_executable, backing }
}
