//! The registers of x86-64.

use aya_ebpf::programs::ProbeContext;

const STACK_POINTER: usize = 7;
const GOROUTINE: usize = 14;

/// By DWARF number. The verifier allows no variable index into a context, so they are copied out.
pub struct Registers([u64; 16]);

impl Registers {
    #[inline(always)]
    pub fn of(context: &ProbeContext) -> Self {
        macro_rules! copy {
            ($($name:ident)*) => {
                // SAFETY: a uprobe's context is a whole `pt_regs`.
                [$(unsafe { (&raw const (*context.regs).$name).read_volatile() }),*]
            };
        }
        Self(copy!(rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15))
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> u64 {
        self.0[number % self.0.len()]
    }

    pub fn stack_pointer(&self) -> u64 {
        self.0[STACK_POINTER]
    }

    pub fn goroutine(&self) -> u64 {
        self.0[GOROUTINE]
    }

    /// A call leaves its return address on the stack.
    pub fn link(&self) -> Option<u64> {
        None
    }
}
