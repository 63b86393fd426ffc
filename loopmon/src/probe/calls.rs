//! The probes that time functions, and the kernel's table of open calls.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use aya::maps::{HashMap, MapData, PerCpuArray, RingBuf};
use loopmon_common::{CallKey, Failure, OpenCall, Pairing, Site};
use loopmon_symbols::{FileOffset, Function, Operand, Register, Scope};

use super::calibrate::SPECIMEN_ID;
use super::uprobes::CALL_EDGE;
use super::{Attachment, LeasedModule, Plain, Uprobes};
use crate::model::{Argument, Call, CallFrame, FinishedCall, FunctionId, Number, Pid, Tid, Worker};
use crate::process::Thread;

/// Iteration starts again when its last key is deleted, so under churn it needs an end.
const MOST_ENTRIES_A_SCAN: usize = 32_768;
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

/// What the record of an open call leaves out.
struct Entry {
    arguments: Vec<Operand>,
    code: Arc<[Range<FileOffset>]>,
}

pub struct CallTable {
    open: HashMap<MapData, Plain<CallKey>, Plain<OpenCall>>,
    finished: RingBuf<MapData>,
    failures: PerCpuArray<MapData, u64>,
    entries: std::collections::HashMap<u64, Entry>,
}

impl Uprobes {
    pub fn time(&self, anchor: Thread, module: &LeasedModule, timed: &[&Timed]) -> Result<Attachment> {
        self.attach(anchor, CALL_EDGE, module, timed.iter().flat_map(|timed| &timed.points).copied())
    }
}

impl CallTable {
    pub(super) fn new(
        open: HashMap<MapData, Plain<CallKey>, Plain<OpenCall>>,
        finished: RingBuf<MapData>,
        failures: PerCpuArray<MapData, u64>,
    ) -> Self {
        Self { open, finished, failures, entries: Default::default() }
    }

    pub fn add_function(&mut self, id: FunctionId, function: &Function) -> Timed {
        let pairing = if function.is_go { Pairing::Goroutine } else { Pairing::StackPointer };
        let site = site(id, pairing, Register(0), &function.arguments);
        self.describe(site, &function.arguments, &function.code);
        let exits = function.exits.iter().map(|&exit| (exit, site.exit()));
        Timed { function: id, points: exits.chain([(function.entry, site)]).collect() }
    }

    pub fn add_scope(&mut self, id: FunctionId, scope: &Scope) -> Timed {
        let mut points = Vec::new();
        for end in &scope.ends {
            points.push((end.offset, site(id, Pairing::Guard, end.guard, &[]).exit()));
        }
        for begin in &scope.begins {
            let site = site(id, Pairing::Guard, begin.guard, &begin.arguments);
            self.describe(site, &begin.arguments, &scope.code);
            points.push((begin.offset, site));
        }
        Timed { function: id, points }
    }

    /// Functions that share a name share an id, and may share a site: then the code of either counts.
    fn describe(&mut self, site: Site, arguments: &[Operand], code: &[Range<FileOffset>]) {
        let known = self.entries.get(&site.0).map_or(&[][..], |entry| &entry.code);
        let code = known.iter().chain(code.iter().filter(|range| !known.contains(range))).cloned().collect();
        self.entries.insert(site.0, Entry { arguments: arguments.to_vec(), code });
    }

    pub fn open_calls(&self) -> impl Iterator<Item = Call> {
        let records = self.open.iter().take(MOST_ENTRIES_A_SCAN).flatten();
        records.filter_map(|(Plain(key), Plain(record))| self.call(key, &record))
    }

    fn call(&self, key: CallKey, record: &OpenCall) -> Option<Call> {
        let entry = self.entries.get(&record.site)?;
        let return_address = record.return_address;
        let argument = |(operand, bits): (&Operand, u64)| Argument {
            name: operand.name.clone(),
            value: Number::from_bits(bits, operand.number_type),
        };
        Some(Call {
            key,
            started: Duration::from_nanos(record.started),
            tid: Tid(record.tid as i32),
            frame: match Site(record.site).pairing() {
                Pairing::StackPointer => CallFrame::Function { slot: key.frame, return_address },
                Pairing::Goroutine => CallFrame::GoFunction { depth: key.frame, return_address },
                Pairing::Guard => CallFrame::Scope { guard: key.frame },
            },
            code: entry.code.clone(),
            arguments: entry.arguments.iter().zip(record.arguments).map(argument).collect(),
        })
    }

    pub fn is_open(&self, call: &Call) -> bool {
        let record = self.open.get(&Plain(call.key), 0);
        record.is_ok_and(|Plain(record)| Duration::from_nanos(record.started) == call.started)
    }

    /// For a call that left without passing an exit. If another takes its place between the check and
    /// the removal, that one merely goes untimed.
    pub fn discard(&mut self, call: &Call) {
        if self.is_open(call) {
            let _ = self.open.remove(&Plain(call.key));
        }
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

    pub fn dropped_calls(&self) -> u64 {
        self.count(Failure::OpenCallsFull) + self.count(Failure::FinishedCallsFull)
    }

    pub fn dropped_life_events(&self) -> u64 {
        self.count(Failure::WatchedFull) + self.count(Failure::LifeFull)
    }

    fn count(&self, failure: Failure) -> u64 {
        self.failures.get(&(failure as u32), 0).map_or(0, |counts| counts.iter().sum())
    }
}

impl AsFd for CallTable {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.finished.as_fd()
    }
}

fn site(id: FunctionId, pairing: Pairing, guard: Register, arguments: &[Operand]) -> Site {
    Site::new(id.0, pairing, guard.0, arguments.iter().map(|argument| argument.register.0))
}
