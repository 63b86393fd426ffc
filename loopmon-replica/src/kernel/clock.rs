//! A clock that leaps a second at each reading, so that a loop with a deadline leaves.

use std::time::{Duration, SystemTime};

use object::{Object, ObjectSymbol};

use super::{Answer, Arguments, Kernel};
use crate::memory::Memory;

/// Near enough: only the direction matters.
const CYCLES_A_SECOND: u64 = 3_000_000_000;
const TICKS_A_SECOND: u64 = 100;

pub struct Clock {
    /// And so the seconds that have passed.
    pub reads: u64,
    /// Where the last reading went, or 0 for a register.
    pub stored_at: u64,
    uptime: Duration,
    real_time: Duration,
    cycles: u64,
}

impl Clock {
    pub fn new(uptime: Duration) -> Self {
        let real_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        // SAFETY: every x86-64 processor has the instruction.
        Self { reads: 0, stored_at: 0, uptime, real_time, cycles: unsafe { std::arch::x86_64::_rdtsc() } }
    }

    /// If `value` is the present time in seconds or a thousandth, millionth or billionth of them, how
    /// many make a second.
    pub fn unit_of(&self, value: f64) -> Option<f64> {
        const NEAR_SECONDS: f64 = 30.0;
        let times = [self.uptime, self.real_time].map(|base| base.as_secs_f64() + self.reads as f64);
        let is_now = |unit: &f64| times.iter().any(|time| (value / unit - time).abs() < NEAR_SECONDS);
        [1.0, 1e3, 1e6, 1e9].into_iter().find(is_now).filter(|_| self.reads > 0)
    }
}

impl Kernel {
    fn leap(&mut self) -> u64 {
        (self.outside.reads_clock, self.outside.asks) = (true, true);
        (self.clock.reads, self.clock.stored_at) = (self.clock.reads + 1, 0);
        self.clock.reads
    }

    pub fn read_cycle_counter(&mut self) -> u64 {
        self.leap().wrapping_mul(CYCLES_A_SECOND).wrapping_add(self.clock.cycles)
    }

    /// A CPU-time clock reads as the uptime, which is never less.
    pub(super) fn read_clock(
        &mut self,
        call: i64,
        [first, second, ..]: Arguments,
        memory: &mut Memory,
    ) -> Answer {
        let passed = Duration::from_secs(self.leap());
        let (uptime, real_time) = (self.clock.uptime + passed, self.clock.real_time + passed);
        let mut put = |address: u64, words: &[u64]| match address {
            0 => Ok(0),
            _ => {
                self.clock.stored_at = address;
                memory.write(address, bytemuck::cast_slice(words)).map(|()| 0)
            }
        };
        match call {
            libc::SYS_clock_gettime => {
                let is_real = matches!(
                    first as i32,
                    libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI
                );
                let time = if is_real { real_time } else { uptime };
                put(second, &[time.as_secs(), time.subsec_nanos().into()])
            }
            libc::SYS_gettimeofday => put(first, &[real_time.as_secs(), real_time.subsec_micros().into()]),
            libc::SYS_time => put(first, &[real_time.as_secs()]).map(|_| real_time.as_secs() as i64),
            libc::SYS_times => {
                let ticks = uptime.as_secs() * TICKS_A_SECOND;
                put(first, &[ticks, 0, 0, 0]).map(|_| ticks as i64)
            }
            _ => {
                let mut usage = [0; size_of::<libc::rusage>() / 8];
                usage[0] = uptime.as_secs();
                put(second, &usage)
            }
        }
    }
}

/// The offset of each clock function in the vDSO, and its system call. They cannot simply be run: the
/// page that they read the time from cannot be copied.
pub fn vdso_functions() -> Vec<(u64, i64)> {
    // SAFETY: it takes no pointers.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
    if start == 0 {
        return Vec::new();
    }
    // SAFETY: the kernel maps a whole ELF image there, which ends with its section headers.
    let image = unsafe {
        let header = &*(start as *const libc::Elf64_Ehdr);
        let length = header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        std::slice::from_raw_parts(start as *const u8, length)
    };
    let call_of = |name| match name {
        "__vdso_clock_gettime" => Some(libc::SYS_clock_gettime),
        "__vdso_gettimeofday" => Some(libc::SYS_gettimeofday),
        "__vdso_time" => Some(libc::SYS_time),
        _ => None,
    };
    let Ok(file) = object::File::parse(image) else { return Vec::new() };
    file.dynamic_symbols()
        .filter_map(|symbol| Some((symbol.address(), call_of(symbol.name().ok()?)?)))
        .collect()
}
