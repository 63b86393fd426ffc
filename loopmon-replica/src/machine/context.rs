//! The switch between the replica's own code and translated code, and what the two share.
//!
//! All of it is static, so that translated code reaches it relative to its own address and needs no
//! register of the target's. The target's thread pointer lives in `gs`, which leaves `fs` to libc.

use std::arch::naked_asm;
use std::io;
use std::mem::offset_of;

use crate::Stop;
use crate::memory::Memory;

pub const CODE_BYTES: usize = 48 << 20;
pub const LOG_EVENTS: usize = 1 << 19;
pub const LOOKUP_SLOTS: usize = 1 << 16;
pub const EXTENDED_BYTES: usize = 2688;
/// x87, SSE, AVX and AVX-512. Protection keys and AMX tiles stay the replica's own.
pub const EXTENDED_FEATURES: u32 = 0xe7;
/// The exit that the fault handler takes.
pub const FAULT_EXIT: u32 = u32::MAX;

const SIGNAL_STACK_BYTES: usize = 512 << 10;
const ARCH_SET_GS: i32 = 0x1001;

#[repr(C, align(4096))]
pub struct Context {
    pub extended: [u8; EXTENDED_BYTES],
    pub registers: [u64; 16],
    pub flags: u64,
    /// Where an indirect branch that missed the lookup table was going.
    pub pc: u64,
    /// The last target of an indirect jump in the interpreter whose counters are held still.
    pub dispatched: u64,
    /// Where translated code parks the registers that it borrows.
    pub scratch: [u64; 3],
    /// Blocks left to run, and passes of the anchor left.
    pub fuel: u64,
    pub anchor_fuel: u64,
    pub log_end: *mut Event,
    pub exit: u32,
    host_mxcsr: u32,
    host_stack: u64,
    entry: u64,
    memory: *mut Memory,
    pub fault: Option<Stop>,
}

/// One record of the trace. Its site says what `a` and `b` hold.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Event {
    pub site: u32,
    pub stack_pointer: u64,
    pub a: u64,
    pub b: u64,
}

#[repr(C, align(4096))]
pub struct Code(pub [u8; CODE_BYTES]);

pub static mut CONTEXT: std::mem::MaybeUninit<Context> = std::mem::MaybeUninit::zeroed();
pub static mut CODE: Code = Code([0; CODE_BYTES]);
pub static mut LOG: [Event; LOG_EVENTS] = [Event { site: 0, stack_pointer: 0, a: 0, b: 0 }; LOG_EVENTS];
/// By the low 16 bits of a branch's target, the first of a chain of checks for the whole address.
pub static mut LOOKUP: [u64; LOOKUP_SLOTS] = [0; LOOKUP_SLOTS];
static mut SIGNAL_STACK: [u8; SIGNAL_STACK_BYTES] = [0; SIGNAL_STACK_BYTES];

pub fn context() -> *mut Context {
    (&raw mut CONTEXT).cast()
}

/// What the sandbox would no longer allow.
pub fn prepare() -> io::Result<()> {
    if !std::arch::is_x86_feature_detected!("xsave") {
        return Err(io::Error::other("this processor lacks XSAVE"));
    }
    let check = |result: i32| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // SAFETY: the statics are used by this one thread, and the handler is written for these signals.
    unsafe {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        check(libc::mprotect((&raw mut CODE).cast(), CODE_BYTES, protection))?;
        let stack =
            libc::stack_t { ss_sp: (&raw mut SIGNAL_STACK).cast(), ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
        check(libc::sigaltstack(&stack, std::ptr::null_mut()))?;
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            check(libc::sigaction(signal, &action, std::ptr::null_mut()))?;
        }
    }
    Ok(())
}

pub fn set_thread_pointer(address: u64) {
    // SAFETY: nothing of the replica's own uses `gs`.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SET_GS, address) };
}

/// Runs translated code until it leaves, and returns which exit it took.
///
/// # Safety
/// `entry` is a translated block. No reference to the context, the log or the target's memory is alive.
pub unsafe fn run(entry: u64, memory: &mut Memory) -> u32 {
    let context = context();
    // SAFETY: as the caller promises. `memory` is used only by the fault handler, during the call.
    unsafe {
        ((*context).entry, (*context).memory) = (entry, memory);
        enter();
        (*context).exit
    }
}

/// A fault in translated code interrupts none of the replica's own, so the handler may allocate.
extern "C" fn on_fault(signal: i32, info: *mut libc::siginfo_t, state: *mut libc::c_void) {
    // SAFETY: the kernel passes valid pointers, and `run` has set `memory` if translated code is running.
    unsafe {
        let pc = &mut (*state.cast::<libc::ucontext_t>()).uc_mcontext.gregs[libc::REG_RIP as usize];
        if (*pc as usize).wrapping_sub((&raw const CODE) as usize) >= CODE_BYTES {
            crate::link::exit();
        }
        let (context, address) = (context(), (*info).si_addr() as u64);
        let result = match signal {
            libc::SIGSEGV => (*(*context).memory).fault(address),
            _ => Err(Stop::Faults { address: 0 }),
        };
        if let Err(stop) = result {
            ((*context).fault, (*context).exit) = (Some(stop), FAULT_EXIT);
            *pc = leave as *const () as i64;
        }
    }
}

#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".irp name, rbx, rbp, r12, r13, r14, r15",
        "push \\name",
        ".endr",
        "mov [rip + {context} + {host_stack}], rsp",
        "stmxcsr [rip + {context} + {host_mxcsr}]",
        "mov eax, {features}",
        "xor edx, edx",
        "xrstor64 [rip + {context}]",
        "push qword ptr [rip + {context} + {flags}]",
        "popfq",
        ".set loopmon_slot, {registers}",
        ".irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "mov \\name, [rip + {context} + loopmon_slot]",
        ".set loopmon_slot, loopmon_slot + 8",
        ".endr",
        "jmp [rip + {context} + {entry}]",
        context = sym CONTEXT,
        features = const EXTENDED_FEATURES,
        host_stack = const offset_of!(Context, host_stack),
        host_mxcsr = const offset_of!(Context, host_mxcsr),
        flags = const offset_of!(Context, flags),
        registers = const offset_of!(Context, registers),
        entry = const offset_of!(Context, entry),
    )
}

/// Translated code jumps here, and `enter` returns.
#[unsafe(naked)]
pub unsafe extern "C" fn leave() {
    naked_asm!(
        ".set loopmon_slot, {registers}",
        ".irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "mov [rip + {context} + loopmon_slot], \\name",
        ".set loopmon_slot, loopmon_slot + 8",
        ".endr",
        "mov rsp, [rip + {context} + {host_stack}]",
        "pushfq",
        "pop qword ptr [rip + {context} + {flags}]",
        "cld",
        "mov eax, {features}",
        "xor edx, edx",
        "xsave64 [rip + {context}]",
        "ldmxcsr [rip + {context} + {host_mxcsr}]",
        ".irp name, r15, r14, r13, r12, rbp, rbx",
        "pop \\name",
        ".endr",
        "ret",
        context = sym CONTEXT,
        features = const EXTENDED_FEATURES,
        host_stack = const offset_of!(Context, host_stack),
        host_mxcsr = const offset_of!(Context, host_mxcsr),
        flags = const offset_of!(Context, flags),
        registers = const offset_of!(Context, registers),
    )
}
