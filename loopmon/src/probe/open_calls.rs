//! The kernel's table of the timed calls that have not returned. Any thread may read it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use aya::maps::MapData;
use loopmon_common::{CallKey, OpenCall, Pairing, Site};
use loopmon_symbols::{FileOffset, Operand};

use super::{Plain, Traffic};
use crate::model::{Argument, Call, CallFrame, Number, Tid};

/// Iteration starts again when its last key is deleted, so under churn it needs an end.
const MOST_ENTRIES_A_SCAN: usize = 32_768;

type Records = aya::maps::HashMap<MapData, Plain<CallKey>, Plain<OpenCall>>;

/// The default is for a loopmon without probes, and stays empty.
#[derive(Clone, Default)]
pub struct OpenCalls(Arc<RwLock<Table>>, Option<Traffic>);

#[derive(Default)]
struct Table {
    records: Option<Records>,
    entries: HashMap<u64, Entry>,
}

/// What the record of an open call leaves out.
struct Entry {
    name: Arc<str>,
    arguments: Vec<Operand>,
    code: Arc<[Range<FileOffset>]>,
}

impl OpenCalls {
    pub(super) fn new(records: Records, traffic: Traffic) -> Self {
        Self(Arc::new(RwLock::new(Table { records: Some(records), entries: HashMap::new() })), Some(traffic))
    }

    /// Functions that share a name share an id, and may share a site: then the code of either counts.
    pub(super) fn describe(&self, site: Site, name: &str, arguments: &[Operand], code: &[Range<FileOffset>]) {
        let entries = &mut self.write().entries;
        let known = entries.get(&site.0).map_or(&[][..], |entry| &entry.code);
        let code = known.iter().chain(code.iter().filter(|range| !known.contains(range))).cloned().collect();
        entries.insert(site.0, Entry { name: name.into(), arguments: arguments.to_vec(), code });
    }

    pub fn all(&self) -> Vec<Call> {
        let table = self.read();
        let records = table.records.iter().flat_map(Records::iter).take(MOST_ENTRIES_A_SCAN).flatten();
        records
            .filter_map(|(Plain(key), Plain(record))| {
                Some(call(key, &record, table.entries.get(&record.site)?))
            })
            .collect()
    }

    pub fn has(&self, call: &Call) -> bool {
        if let CallFrame::Request { connection, .. } = call.frame {
            return self
                .1
                .as_ref()
                .is_some_and(|traffic| traffic.is_open(call.pid(), connection, call.key.frame));
        }
        let record = self.read().records.as_ref().and_then(|records| records.get(&Plain(call.key), 0).ok());
        record.is_some_and(|Plain(record)| Duration::from_nanos(record.started) == call.started)
    }

    /// For a call that left without passing an exit. If another takes its place between the check and
    /// the removal, that one merely goes untimed.
    pub fn discard(&self, call: &Call) {
        if self.has(call) {
            let _ = self.write().records.as_mut().map(|records| records.remove(&Plain(call.key)));
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Table> {
        self.0.read().expect("nothing panics under this lock")
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table> {
        self.0.write().expect("nothing panics under this lock")
    }
}

fn call(key: CallKey, record: &OpenCall, entry: &Entry) -> Call {
    let return_address = record.return_address;
    let argument = |(operand, bits): (&Operand, u64)| Argument {
        name: operand.name.clone(),
        value: Number::from_bits(bits, operand.number_type),
    };
    Call {
        key,
        name: entry.name.clone(),
        started: Duration::from_nanos(record.started),
        tid: Tid(record.tid as i32),
        frame: match Site(record.site).pairing() {
            Pairing::StackPointer => CallFrame::Function { slot: key.frame, return_address },
            Pairing::Goroutine => CallFrame::GoFunction { depth: key.frame, return_address },
            Pairing::Guard => CallFrame::Scope { guard: key.frame },
        },
        code: entry.code.clone(),
        arguments: entry.arguments.iter().zip(record.arguments).map(argument).collect(),
    }
}
