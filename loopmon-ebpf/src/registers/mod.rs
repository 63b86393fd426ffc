//! The probed thread's registers.

#[cfg_attr(feature = "aarch64", path = "aarch64.rs")]
#[cfg_attr(not(feature = "aarch64"), path = "x86_64.rs")]
mod arch;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::bpf_get_attach_cookie;
use aya_ebpf::programs::ProbeContext;
use loopmon_common::Site;

pub use self::arch::Registers;

#[inline(always)]
pub fn site(context: &ProbeContext) -> Site {
    // SAFETY: the pointer is this program's own context.
    Site(unsafe { bpf_get_attach_cookie(context.as_ptr()) })
}
