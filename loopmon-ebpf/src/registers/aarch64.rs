//! On aarch64, `pt_regs` starts with x0 to x30 and sp, in the order of their DWARF numbers.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::bpf_probe_read_kernel;
use aya_ebpf::programs::ProbeContext;

const GOROUTINE: usize = 28;
const LINK: usize = 30;
const STACK_POINTER: usize = 31;

/// The verifier allows no variable index into a context, and a copy would overflow the program's stack,
/// so each register is read as kernel memory.
pub struct Registers(*const u64);

impl Registers {
    #[inline(always)]
    pub fn of(context: &ProbeContext) -> Self {
        Self(context.as_ptr().cast())
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> u64 {
        // SAFETY: the helper checks the address.
        unsafe { bpf_probe_read_kernel(self.0.wrapping_add(number % 32)) }.unwrap_or(0)
    }

    #[inline(always)]
    pub fn stack_pointer(&self) -> u64 {
        self.get(STACK_POINTER)
    }

    #[inline(always)]
    pub fn goroutine(&self) -> u64 {
        self.get(GOROUTINE)
    }

    /// The return address, at a function's entry.
    #[inline(always)]
    pub fn link(&self) -> Option<u64> {
        Some(self.get(LINK))
    }
}
