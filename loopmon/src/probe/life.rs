//! Which processes are watched, and the news of their forks and execs.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData, RingBuf};
use loopmon_common::{LifeRecord, Membership, STRANGERS};

use super::Plain;
use super::object::{Object, Tracepoint};
use crate::model::{Pid, Tid, WatchId};

#[derive(Clone, Copy, Debug)]
pub enum LifeEvent {
    Forked {
        parent: Pid,
        child: Pid,
    },
    Executed(Pid),
    /// It has moved to another cgroup.
    Moved(Pid),
    /// The thread that holds its uprobes has exited. Usually the whole process is about to.
    AnchorExited {
        pid: Pid,
        is_success: bool,
    },
}

/// What the probes are to tell of a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// Its forks wake the tracker.
    pub is_urgent: bool,
    pub times_requests: bool,
}

pub struct Life {
    watched: HashMap<MapData, u32, Plain<Membership>>,
    records: RingBuf<MapData>,
    _tracepoints: Vec<Tracepoint>,
}

impl Life {
    pub(super) fn new(object: &Object, tracepoints: Vec<Tracepoint>) -> Result<Self> {
        Ok(Self { watched: object.map("WATCHED")?, records: object.map("LIFE")?, _tracepoints: tracepoints })
    }

    /// From here on, the kernel adds its children. News that is not urgent waits for the next drain.
    pub fn enrol(&mut self, pid: Pid, watch: WatchId, anchor: Tid, interest: Interest) -> Result<()> {
        let (is_urgent, times_requests) = (interest.is_urgent.into(), interest.times_requests.into());
        let membership =
            Plain(Membership { watch, anchor: anchor.0.cast_unsigned(), is_urgent, times_requests });
        self.watched
            .insert(pid.0.cast_unsigned(), membership, 0)
            .with_context(|| format!("cannot watch pid {pid}"))
    }

    /// Asks for the execs and moves of every process, or of the enrolled only.
    pub fn hear_of_strangers(&mut self, is_wanted: bool) {
        let everyone = Pid(STRANGERS.cast_signed());
        if is_wanted {
            let _ = self.enrol(everyone, 0, Tid(0), Interest::default());
        } else {
            self.forget(everyone);
        }
    }

    pub fn forget(&mut self, pid: Pid) {
        let _ = self.watched.remove(&pid.0.cast_unsigned());
    }

    /// The kernel removes a pid that a stranger reuses, so this vouches for a process opened before it.
    pub fn watch_of(&self, pid: Pid) -> Option<WatchId> {
        self.watched.get(&pid.0.cast_unsigned(), 0).ok().map(|membership| membership.0.watch)
    }

    pub fn enrolled(&self) -> Vec<Pid> {
        self.watched
            .keys()
            .flatten()
            .filter(|&pid| pid != STRANGERS)
            .map(|pid| Pid(pid.cast_signed()))
            .collect()
    }

    pub fn next_event(&mut self) -> Option<LifeEvent> {
        let record: LifeRecord = bytemuck::pod_read_unaligned(&self.records.next()?);
        let pid = Pid(record.pid.cast_signed());
        Some(match record.kind {
            LifeRecord::FORKED => LifeEvent::Forked { parent: Pid(record.detail.cast_signed()), child: pid },
            LifeRecord::EXECUTED => LifeEvent::Executed(pid),
            LifeRecord::MOVED => LifeEvent::Moved(pid),
            _ => LifeEvent::AnchorExited { pid, is_success: record.detail == 0 },
        })
    }
}

impl AsFd for Life {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.records.as_fd()
    }
}
