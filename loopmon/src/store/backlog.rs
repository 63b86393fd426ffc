//! What is yet to be written, in bounded memory.

use std::collections::BTreeMap;

use crate::model::{CallStatistics, FunctionKey, Incident, WatchId, WatchSpec};

pub const MAX_INCIDENTS: usize = 500;
const MAX_EVIDENCE_BYTES: usize = 4 << 20;
const MAX_FUNCTIONS: usize = 4096;

#[derive(Default)]
pub struct Backlog {
    /// By id, so oldest first.
    pub incidents: BTreeMap<u64, Unwritten>,
    pub statistics: BTreeMap<FunctionKey, CallStatistics>,
    /// All the attached watches, if they have changed.
    pub watches: Option<Vec<(WatchId, WatchSpec)>>,
}

pub struct Unwritten {
    pub incident: Incident,
    /// As JSON. None leaves the stored evidence as it is.
    pub evidence: Option<String>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.incidents.is_empty() && self.statistics.is_empty() && self.watches.is_none()
    }

    pub fn add_incident(&mut self, incident: Incident, evidence: Option<String>) {
        let earlier = self.incidents.remove(&incident.id).and_then(|unwritten| unwritten.evidence);
        self.incidents.insert(incident.id, Unwritten { incident, evidence: evidence.or(earlier) });
    }

    pub fn add_statistics(&mut self, key: FunctionKey, learned: &CallStatistics) {
        self.statistics.entry(key).or_default().merge(learned);
    }

    /// Drops what exceeds the limits, the oldest incidents and evidence first. True if anything went.
    pub fn trim(&mut self) -> bool {
        let mut dropped = self.incidents.len() > MAX_INCIDENTS || self.statistics.len() > MAX_FUNCTIONS;
        while self.incidents.len() > MAX_INCIDENTS {
            self.incidents.pop_first();
        }
        while self.statistics.len() > MAX_FUNCTIONS {
            self.statistics.pop_last();
        }
        let mut bytes = 0;
        for unwritten in self.incidents.values_mut().rev() {
            bytes += unwritten.evidence.as_ref().map_or(0, String::len);
            if bytes > MAX_EVIDENCE_BYTES {
                dropped |= unwritten.evidence.take().is_some();
            }
        }
        dropped
    }
}
