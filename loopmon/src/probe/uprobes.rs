//! Attaches uprobes to one process at a time, and detaches them off the caller's thread.

use std::num::NonZeroU32;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Condvar, Mutex};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeLink, UProbeScope};
use loopmon_common::Site;
use loopmon_symbols::{FileOffset, Module};

use super::load::program;
use crate::model::Tid;

/// A detach waits 40 to 80 ms for the kernel's grace periods, and those of parallel detaches overlap.
const MOST_DETACHERS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) enum Handler {
    CallEntry,
    CallExit,
    VariableHit,
}

impl Handler {
    fn program(self, ebpf: &mut Ebpf) -> Result<&mut UProbe> {
        let name = match self {
            Self::CallEntry => "call_entry",
            Self::CallExit => "call_exit",
            Self::VariableHit => "variable_hit",
        };
        Ok(program(ebpf, name)?.try_into()?)
    }
}

pub struct Uprobes {
    ebpf: Mutex<Ebpf>,
    detacher: Arc<Detacher>,
}

/// Some attached probes. Dropping it detaches them in the background.
pub struct Attachment {
    links: Vec<UProbeLink>,
    detacher: Arc<Detacher>,
}

impl Uprobes {
    pub(super) fn load_programs(ebpf: &mut Ebpf) -> Result<()> {
        for handler in [Handler::CallEntry, Handler::CallExit, Handler::VariableHit] {
            handler.program(ebpf)?.load()?;
        }
        Ok(())
    }

    pub(super) fn new(ebpf: Ebpf) -> Self {
        Self { ebpf: Mutex::new(ebpf), detacher: Arc::default() }
    }

    /// Covers every thread of `anchor`'s process, for as long as `anchor` lives. The file need not be
    /// mapped yet.
    pub(super) fn attach<'a>(
        &self,
        anchor: Tid,
        points: impl IntoIterator<Item = (&'a Module, FileOffset, Handler, Site)>,
    ) -> Result<Attachment> {
        let scope = UProbeScope::OneProcess(NonZeroU32::new(anchor.0.cast_unsigned()).context("no thread")?);
        let mut attachment = Attachment { links: Vec::new(), detacher: self.detacher.clone() };
        for (module, offset, handler, site) in points {
            // The descriptor names the very file that was surveyed, whatever its path now leads to.
            let path = format!("/proc/self/fd/{}", module.file.as_raw_fd());
            let location = UProbeAttachLocation::AbsoluteOffset(offset.0);
            let mut ebpf = self.ebpf.lock().expect("attaching does not panic");
            let program = handler.program(&mut ebpf)?;
            let link = program
                .attach(UProbeAttachPoint { location, cookie: Some(site.0) }, path, scope)
                .with_context(|| format!("the kernel refused a probe at offset {:#x}", offset.0))?;
            attachment.links.push(program.take_link(link)?);
        }
        Ok(attachment)
    }

    /// Waits for the background detaches. Left to the process's exit, they would run one by one.
    pub fn finish_detaching(&self) {
        let queue = self.detacher.queue.lock().expect("detaching does not panic");
        drop(self.detacher.idle.wait_while(queue, |queue| queue.threads > 0));
    }
}

impl Attachment {
    pub fn probe_count(&self) -> usize {
        self.links.len()
    }

    /// Returns once the traps are gone.
    pub(super) fn detach_now(mut self) {
        let share = self.links.len().div_ceil(MOST_DETACHERS);
        std::thread::scope(|scope| {
            while !self.links.is_empty() {
                let links = self.links.split_off(self.links.len().saturating_sub(share));
                // If no thread can be had, the closure is dropped here, which detaches as well.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || drop(links));
            }
        });
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let mut queue = self.detacher.queue.lock().expect("detaching does not panic");
        let wanted = self.links.len().min(MOST_DETACHERS - queue.threads);
        queue.links.append(&mut self.links);
        for _ in 0..wanted {
            let detacher = self.detacher.clone();
            if std::thread::Builder::new().name("detach".into()).spawn(move || detacher.work()).is_ok() {
                queue.threads += 1;
            }
        }
    }
}

#[derive(Default)]
struct Detacher {
    queue: Mutex<DetachQueue>,
    idle: Condvar,
}

#[derive(Default)]
struct DetachQueue {
    links: Vec<UProbeLink>,
    threads: usize,
}

impl Detacher {
    fn work(&self) {
        loop {
            let mut queue = self.queue.lock().expect("detaching does not panic");
            let Some(link) = queue.links.pop() else {
                queue.threads -= 1;
                self.idle.notify_all();
                return;
            };
            drop(queue);
            drop(link);
        }
    }
}
