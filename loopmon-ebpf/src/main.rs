//! loopmon's kernel probes. They record and never decide, and they write nothing to a target.

#![no_std]
#![no_main]

mod calls;
mod exchanges;
mod failures;
mod ids;
mod life;
mod registers;
mod sockets;
mod system_call;
mod transfers;
mod variables;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can reach this.
    loop {}
}

/// The kernel keeps the helpers that read memory for programs with a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
