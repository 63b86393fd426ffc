//! loopmon's kernel probes. They record and never decide, and they write nothing to a target.

#![no_std]
#![no_main]

mod calls;
mod ids;
mod life;
mod registers;
mod variables;

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use loopmon_common::dropped;

#[map]
static DROPPED: PerCpuArray<u64> = PerCpuArray::with_max_entries(dropped::KINDS, 0);

fn count_drop(kind: u32) {
    if let Some(count) = DROPPED.get_ptr_mut(kind) {
        // SAFETY: the map's values live as long as the program, and this one is this CPU's own.
        unsafe { *count += 1 };
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can reach this.
    loop {}
}

/// The kernel keeps the helpers that read memory for programs with a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
