//! Which processes are watched, and the news of their forks and execs.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData, RingBuf};
use loopmon_common::{LifeRecord, Membership};

use super::Plain;
use crate::model::{Pid, Tid};

#[derive(Clone, Copy, Debug)]
pub enum LifeEvent {
    Forked {
        parent: Pid,
        child: Pid,
    },
    Executed(Pid),
    /// The thread that holds its uprobes has exited. Usually the whole process is about to.
    AnchorExited {
        pid: Pid,
        is_success: bool,
    },
}

pub struct Life {
    watched: HashMap<MapData, u32, Plain<Membership>>,
    records: RingBuf<MapData>,
}

impl Life {
    pub(super) fn new(watched: HashMap<MapData, u32, Plain<Membership>>, records: RingBuf<MapData>) -> Self {
        Self { watched, records }
    }

    /// From here on, the kernel adds its children.
    pub fn enrol(&mut self, pid: Pid, watch: u32, anchor: Tid) -> Result<()> {
        let membership = Plain(Membership { watch, anchor: anchor.0.cast_unsigned() });
        self.watched
            .insert(pid.0.cast_unsigned(), membership, 0)
            .with_context(|| format!("cannot watch pid {pid}"))
    }

    pub fn forget(&mut self, pid: Pid) {
        let _ = self.watched.remove(&pid.0.cast_unsigned());
    }

    /// The kernel removes a pid that a stranger reuses, so this vouches for a process opened before it.
    pub fn watch_of(&self, pid: Pid) -> Option<u32> {
        self.watched.get(&pid.0.cast_unsigned(), 0).ok().map(|membership| membership.0.watch)
    }

    pub fn enrolled(&self) -> Vec<Pid> {
        self.watched.keys().flatten().map(|pid| Pid(pid.cast_signed())).collect()
    }

    pub fn next_event(&mut self) -> Option<LifeEvent> {
        let record: LifeRecord = bytemuck::pod_read_unaligned(&self.records.next()?);
        let pid = Pid(record.pid.cast_signed());
        Some(match record.kind {
            LifeRecord::FORKED => LifeEvent::Forked { parent: Pid(record.detail.cast_signed()), child: pid },
            LifeRecord::EXECUTED => LifeEvent::Executed(pid),
            _ => LifeEvent::AnchorExited { pid, is_success: record.detail == 0 },
        })
    }
}

impl AsFd for Life {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.records.as_fd()
    }
}
