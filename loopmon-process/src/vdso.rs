//! The vDSO as a file, so that a thread that is reading the clock is unwound by its tables.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, LazyLock};

use loopmon_symbols::{CodeMapping, FileOffset, Module};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::{Maps, Process};

const NAME: &str = "[vdso]";

/// A copy of loopmon's own, since the kernel gives every native process the same image.
static IMAGE: LazyLock<Option<Arc<Module>>> = LazyLock::new(|| {
    let own = Process::own().ok()?;
    let thread = own.live_thread().ok()?;
    let mapping = thread.maps().ok()?.0.into_iter().find(|mapping| mapping.is_named(NAME))?;
    let mut bytes = vec![0; (mapping.addresses.end - mapping.addresses.start) as usize];
    thread.memory().ok()?.read_in(&mapping, mapping.addresses.start, &mut bytes).ok()?;

    let mut copy = File::from(memfd_create("vdso", MFdFlags::MFD_CLOEXEC).ok()?);
    copy.write_all(&bytes).ok()?;
    let file = super::modules::open_regular(&copy.into()).ok()?;
    Some(Arc::new(Module { file, path: NAME.into(), root: None }))
});

impl Maps {
    /// `None` on aarch64, whose unwinder knows a signal's frame by a return address outside every file.
    pub fn vdso(&self) -> Option<CodeMapping> {
        let mapping = self.0.iter().find(|mapping| cfg!(target_arch = "x86_64") && mapping.is_named(NAME))?;
        Some(CodeMapping {
            addresses: mapping.addresses.clone(),
            offset: FileOffset(0),
            module: IMAGE.clone()?,
        })
    }
}
