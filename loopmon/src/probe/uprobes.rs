//! Attaches uprobes to one process at a time.

use std::num::NonZeroU32;
use std::os::fd::AsRawFd;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use aya::programs::uprobe::{UProbeAttachLocation, UProbeAttachPoint, UProbeScope};
use aya::programs::{ProbeKind, UProbe, loaded_programs};
use loopmon_common::Site;
use loopmon_symbols::FileOffset;

use super::detach::{self, Links};
use super::lease::{Lease, LeasedModule};
use super::multi;
use super::object::{Kind, Object};
use crate::process::Thread;

/// Ordinary links detach one after another, in up to 80 ms each, and the kernel lets a library's writer
/// through after 45 s even if some are left.
const MOST_LINKS_IN_A_LIBRARY: usize = 500;

const REFUSED: &str = "the kernel refused to probe one of its instructions";

/// The programs, by name.
pub(super) const CALL_EDGE: &str = "call_edge";
pub(super) const VARIABLE_HIT: &str = "variable_hit";

pub struct Uprobes {
    object: Arc<Object>,
    has_multi_links: OnceLock<bool>,
}

/// Some attached probes. Dropping it detaches them in the background.
pub struct Attachment {
    links: Arc<Links>,
    probe_count: usize,
    /// Keeps the lease answered for as long as there are probes.
    _lease: Arc<Lease>,
}

impl Uprobes {
    pub(super) fn new(object: Arc<Object>) -> Self {
        Self { object, has_multi_links: OnceLock::new() }
    }

    pub fn has_multi_links(&self) -> Result<bool> {
        // A kernel that lacks them takes the program all the same.
        let program = self.object.program(CALL_EDGE, Kind::MultiUprobe)?;
        Ok(*self.has_multi_links.get_or_init(|| multi::works(&program)))
    }

    /// Covers every thread of `anchor`'s process, for as long as `anchor` lives. The file need not be
    /// mapped yet. The points are armed in order, and all or none.
    pub(super) fn attach(
        &self,
        anchor: Thread,
        name: &'static str,
        module: &LeasedModule,
        points: impl IntoIterator<Item = (FileOffset, Site)>,
    ) -> Result<Attachment> {
        let points: Vec<(u64, u64)> = points.into_iter().map(|(offset, site)| (offset.0, site.0)).collect();
        let lease = module.lease()?;
        let attachment =
            Attachment { links: Arc::default(), probe_count: points.len(), _lease: lease.clone() };
        // The descriptor names the very file that was surveyed, whatever its path now leads to.
        let path = format!("/proc/self/fd/{}", module.file.as_raw_fd());
        let pid = anchor.process.pid();
        // A multi-uprobe link can only be anchored on the main thread.
        if anchor.tid == pid.main_thread() && self.has_multi_links()? {
            let program = self.object.program(name, Kind::MultiUprobe)?;
            lease.attach(&attachment.links, || {
                multi::attach(&program, &path, pid, &points).context(REFUSED)
            })?;
            return Ok(attachment);
        }
        // A program cannot be written to while it runs.
        ensure!(
            lease.link_count() + points.len() <= MOST_LINKS_IN_A_LIBRARY || anchor.runs(module),
            "before Linux 6.10, or once a main thread has exited, a library takes {MOST_LINKS_IN_A_LIBRARY} \
             probes at most: more could not be taken out in time if it were overwritten"
        );
        let scope =
            UProbeScope::OneProcess(NonZeroU32::new(anchor.tid.0.cast_unsigned()).context("no thread")?);
        let mut program = self.ordinary(name)?;
        for (offset, cookie) in points {
            let point = UProbeAttachPoint {
                location: UProbeAttachLocation::AbsoluteOffset(offset),
                cookie: Some(cookie),
            };
            lease.attach(&attachment.links, || {
                let link = program.attach(point, &path, scope).context(REFUSED)?;
                Ok(program.take_link(link)?)
            })?;
        }
        Ok(attachment)
    }

    fn ordinary(&self, name: &'static str) -> Result<UProbe> {
        let id = self.object.program(name, Kind::Uprobe)?.id()?;
        let listed = loaded_programs().flatten().find(|program| program.id() == id);
        let listed = listed.context("the kernel does not list loopmon's probes")?;
        // SAFETY: it was loaded as a uprobe's program.
        Ok(unsafe { UProbe::from_program_info(listed, name.into(), ProbeKind::Entry) }?)
    }

    /// Waits for the background detaches. Left to the process's exit, they would run one by one.
    pub fn finish_detaching(&self) {
        detach::wait_until_idle();
    }
}

impl Attachment {
    pub fn probe_count(&self) -> usize {
        self.probe_count
    }

    /// Returns once the traps are gone.
    pub(super) fn detach_now(self) {
        self.links.detach_now();
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.links.detach_in_background();
    }
}
