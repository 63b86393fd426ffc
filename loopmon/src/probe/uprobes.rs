//! Attaches uprobes to one process at a time, and detaches them off the caller's thread.

use std::num::NonZeroU32;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Condvar, Mutex};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope};
use loopmon_common::Site;
use loopmon_symbols::{FileOffset, Module};

use super::load::program;
use super::multi::MultiPrograms;
use crate::process::Thread;

/// A detach waits 40 to 80 ms for the kernel's grace periods, and those of multi-uprobe links overlap.
const MOST_DETACHERS: usize = 64;

const REFUSED: &str = "the kernel refused to probe one of its instructions";

/// The programs, by name.
pub(super) const CALL_EDGE: &str = "call_edge";
pub(super) const VARIABLE_HIT: &str = "variable_hit";

pub struct Uprobes {
    ebpf: Mutex<Ebpf>,
    multi: Option<MultiPrograms>,
    detacher: Arc<Detacher>,
}

/// Some attached probes. Dropping it detaches them in the background.
pub struct Attachment {
    links: Vec<Link>,
    probe_count: usize,
    detacher: Arc<Detacher>,
}

/// A link of either kind, which detaches when dropped.
type Link = Box<dyn Send>;

impl Uprobes {
    pub(super) fn load_programs(object: &[u8], ebpf: &mut Ebpf) -> Result<Option<MultiPrograms>> {
        let names = [CALL_EDGE, VARIABLE_HIT];
        for name in names {
            <&mut UProbe>::try_from(program(ebpf, name)?)?.load()?;
        }
        Ok(MultiPrograms::load(object, ebpf, &names))
    }

    pub(super) fn new(ebpf: Ebpf, multi: Option<MultiPrograms>) -> Self {
        Self { ebpf: Mutex::new(ebpf), multi, detacher: Arc::default() }
    }

    pub fn has_multi_links(&self) -> bool {
        self.multi.is_some()
    }

    /// Covers every thread of `anchor`'s process, for as long as `anchor` lives. The file need not be
    /// mapped yet. The points are armed in order, and all or none.
    pub(super) fn attach(
        &self,
        anchor: Thread,
        name: &str,
        module: &Module,
        points: impl IntoIterator<Item = (FileOffset, Site)>,
    ) -> Result<Attachment> {
        let points: Vec<(u64, u64)> = points.into_iter().map(|(offset, site)| (offset.0, site.0)).collect();
        let mut attachment =
            Attachment { links: Vec::new(), probe_count: points.len(), detacher: self.detacher.clone() };
        // The descriptor names the very file that was surveyed, whatever its path now leads to.
        let path = format!("/proc/self/fd/{}", module.file.as_raw_fd());
        let pid = anchor.process.pid();
        // A multi-uprobe link can only be anchored on the main thread.
        if let Some(multi) = self.multi.as_ref().filter(|_| anchor.tid == pid.main_thread()) {
            attachment.links.push(Box::new(multi.attach(name, &path, pid, &points).context(REFUSED)?));
            return Ok(attachment);
        }
        let scope =
            UProbeScope::OneProcess(NonZeroU32::new(anchor.tid.0.cast_unsigned()).context("no thread")?);
        let mut ebpf = self.ebpf.lock().expect("attaching does not panic");
        let program: &mut UProbe = program(&mut ebpf, name)?.try_into()?;
        for (offset, cookie) in points {
            let point = UProbeAttachPoint {
                location: UProbeAttachLocation::AbsoluteOffset(offset),
                cookie: Some(cookie),
            };
            let link = program.attach(point, &path, scope).context(REFUSED)?;
            attachment.links.push(Box::new(program.take_link(link)?));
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
        self.probe_count
    }

    /// Returns once the traps are gone.
    pub(super) fn detach_now(mut self) {
        self.links.clear();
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
    links: Vec<Link>,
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
