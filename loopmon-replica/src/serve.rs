//! The replica's life: confine itself, take one thread, report, and exit.

use std::ops::Range;

use loopmon_sandbox::Limits;

use crate::kernel::{self, Kernel};
use crate::link::{Link, exit};
use crate::machine::{self, Machine};
use crate::memory::Memory;
use crate::{Finding, Report, Request, Start, Task, analysis};

const LIMITS: Limits<'static> = Limits {
    memory: 2 << 30,
    // A backstop: the agent's deadline ends it sooner.
    cpu_seconds: 30,
    // None of these reaches outside the process, and it has no descriptor but its socket to map.
    syscalls: &[
        libc::SYS_brk,
        libc::SYS_mmap,
        libc::SYS_munmap,
        libc::SYS_mprotect,
        libc::SYS_arch_prctl,
        libc::SYS_rt_sigreturn,
        libc::SYS_clock_gettime,
    ],
};

pub fn serve() -> ! {
    std::panic::set_hook(Box::new(|_| exit()));
    let confine = || -> std::io::Result<_> {
        machine::prepare()?;
        let prepared = (own_memory()?, kernel::vdso_functions());
        Ok((prepared, loopmon_sandbox::enter(&LIMITS)?))
    };
    let ((own_memory, vdso), channel) = confine().unwrap_or_else(|error| {
        let last_words = postcard::to_stdvec(&Request::Failed(error.to_string())).unwrap_or_default();
        let _ = loopmon_sandbox::send_last_words(&last_words);
        exit()
    });
    let link: &'static Link = Box::leak(Box::new(Link(channel)));
    let start: Start = link.ask(&Request::Hello { own_memory });

    let kernel = Kernel::new(link, &start, &vdso);
    let memory = Memory::new(link, &start.regions);
    let mut machine = Machine::new(&start, memory, kernel);
    let finding = match &start.task {
        Task::Recur => analysis::recur(&mut machine, &start).unwrap_or_else(Finding::Stopped),
        Task::Trace { capacities } | Task::Glance { capacities } => {
            analysis::trace(&mut machine, &start, capacities)
        }
    };
    let mut outside = std::mem::take(&mut machine.kernel.outside);
    outside.has_outrun_clock = machine.kernel.clock.reads > 0 && !outside.reads_clock;
    link.tell(&Request::Done(Box::new(Report { finding, outside })));
    exit()
}

/// The target's pages go at their own addresses, where the replica must have nothing, now or later.
fn own_memory() -> std::io::Result<Vec<Range<u64>>> {
    // From here on the allocator grows only the heap, whose place is known.
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointers, and there is no other thread.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
    }
    let range = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
        match line.rsplit(' ').next()? {
            "[heap]" => Some(start..end + LIMITS.memory),
            "[stack]" => Some(start - (8 << 20)..end),
            "[vsyscall]" => None,
            _ => Some(start..end),
        }
    };
    Ok(String::from_utf8_lossy(&std::fs::read("/proc/self/maps")?).lines().filter_map(range).collect())
}
