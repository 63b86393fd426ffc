//! Measures what a timed call costs on this machine, by timing a function of loopmon's own.
//!
//! A trap costs from one microsecond to fifteen, with the processor, its mitigations and the hypervisor.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use loopmon_common::{Pairing, Site};
use loopmon_symbols::{FileOffset, Module};

use super::uprobes::CALL_EDGE;
use super::{LeasedModule, Uprobes};
use crate::process::{Modules, Process};

/// No real function gets this id.
pub(super) const SPECIMEN_ID: u32 = 0xff_ffff;
const RETURN_OFFSET: u64 = 4;
const BATCHES: usize = 5;
const CALLS_A_BATCH: u32 = 20;

/// Its first instruction is one that the kernel has to step, as most are.
#[unsafe(naked)]
extern "C" fn specimen(number: u64) -> u64 {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("lea rax, [rdi + 1]", "ret");
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("add x0, x0, 1", "ret");
}

impl Uprobes {
    pub fn measure_call_cost(&self) -> Result<Duration> {
        let own = Process::own()?;
        let anchor = own.live_thread()?;
        let modules = Modules::of(anchor)?;
        let function = black_box(specimen as extern "C" fn(u64) -> u64);
        let (module, entry) =
            modules.at(function as usize as u64).context("loopmon cannot find its own code")?;
        let site = Site::new(SPECIMEN_ID, Pairing::StackPointer, 0, []);
        let points = [(FileOffset(entry.0 + RETURN_OFFSET), site.exit()), (entry, site)];
        let module = LeasedModule::new(Module {
            file: module.file.try_clone()?,
            path: module.path.clone(),
            root: None,
        });
        let _attached = self.attach(anchor, CALL_EDGE, &module, points)?;
        let batch = |_| {
            let began = Instant::now();
            black_box((0..CALLS_A_BATCH).fold(0, |number, _| function(number)));
            began.elapsed() / CALLS_A_BATCH
        };
        Ok((0..BATCHES).map(batch).min().unwrap_or_default())
    }
}
