//! The probes that time functions, and the records of the calls that finish.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use loopmon_common::{Pairing, Site};
use loopmon_symbols::{FileOffset, Function, Operand, Scope};

use super::calibrate::SPECIMEN_ID;
use super::object::Object;
use super::uprobes::CALL_EDGE;
use super::{Attachment, LeasedModule, OpenCalls, Traffic, Uprobes};
use crate::model::{FinishedCall, FunctionId, Pid, Tid, Worker};
use crate::process::Thread;

/// Keeps a flood of calls from starving the event loop.
const MOST_RECORDS_A_DRAIN: usize = 65_536;

/// The probes of one function or scope.
#[derive(Debug)]
pub struct Timed {
    pub function: FunctionId,
    /// Exits come first, so that no call can be opened and never closed.
    points: Vec<(FileOffset, Site)>,
}

impl Timed {
    pub fn probe_count(&self) -> usize {
        self.points.len()
    }
}

pub struct CallTable {
    pub open: OpenCalls,
    finished: RingBuf<MapData>,
}

impl Uprobes {
    pub fn time(&self, anchor: Thread, module: &LeasedModule, timed: &[&Timed]) -> Result<Attachment> {
        self.attach(anchor, CALL_EDGE, module, timed.iter().flat_map(|timed| &timed.points).copied())
    }
}

impl CallTable {
    pub(super) fn new(object: &Object, traffic: Traffic) -> Result<Self> {
        Ok(Self {
            open: OpenCalls::new(object.map("OPEN_CALLS")?, traffic),
            finished: object.map("FINISHED_CALLS")?,
        })
    }

    pub fn add_function(&mut self, id: FunctionId, function: &Function) -> Timed {
        let pairing = if function.is_go { Pairing::Goroutine } else { Pairing::StackPointer };
        let site = |depth| site(id, pairing, depth, &function.arguments);
        let (site, exit_site) = (site(function.entry_depth), site(0).exit());
        self.open.describe(site, &function.name, &function.arguments, &function.code);
        let exits = function.exits.iter().map(|&exit| (exit, exit_site));
        Timed { function: id, points: exits.chain([(function.entry, site)]).collect() }
    }

    pub fn add_scope(&mut self, id: FunctionId, scope: &Scope) -> Timed {
        let mut points = Vec::new();
        for end in &scope.ends {
            points.push((end.offset, site(id, Pairing::Guard, end.guard.0, &[]).exit()));
        }
        for begin in &scope.begins {
            let site = site(id, Pairing::Guard, begin.guard.0, &begin.arguments);
            self.open.describe(site, &scope.name, &begin.arguments, &scope.code);
            points.push((begin.offset, site));
        }
        Timed { function: id, points }
    }

    pub fn drain(&mut self, mut on_call: impl FnMut(FinishedCall)) {
        for _ in 0..MOST_RECORDS_A_DRAIN {
            let Some(bytes) = self.finished.next() else { return };
            let record: loopmon_common::FinishedCall = bytemuck::pod_read_unaligned(&bytes);
            if record.function == SPECIMEN_ID {
                continue;
            }
            on_call(FinishedCall {
                pid: Pid(record.pid.cast_signed()),
                // Go keeps its heap far above every thread id.
                worker: i32::try_from(record.worker)
                    .map_or(Worker::Goroutine(record.worker), |tid| Worker::Thread(Tid(tid))),
                function: FunctionId(record.function),
                started: Duration::from_nanos(record.started),
                returned: Duration::from_nanos(record.returned),
            });
        }
    }
}

impl AsFd for CallTable {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.finished.as_fd()
    }
}

fn site(id: FunctionId, pairing: Pairing, guard_or_depth: u8, arguments: &[Operand]) -> Site {
    Site::new(id.0, pairing, guard_or_depth, arguments.iter().map(|argument| argument.register.0))
}
