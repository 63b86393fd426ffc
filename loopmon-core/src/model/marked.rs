//! Evidence from `LOOPMON_IV` markers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Frame, NumberType};

/// What one look saw of one thread's marked variables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MarkerEvidence {
    /// The markers of the functions on the thread's stack.
    pub markers: Vec<Marker>,
    pub bursts: Vec<Burst>,
}

/// One compiled copy of a marker. A compiler that unrolls or inlines a loop makes several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub variable: String,
    pub variable_type: NumberType,
    pub comparison: String,
    pub bound: String,
    pub bound_type: NumberType,
    pub place: Frame,
}

/// Which markers to arm next.
#[derive(Clone, Debug, PartialEq)]
pub struct BurstPlan {
    /// How long the thread runs unprobed first.
    pub delay: Duration,
    /// Indices into [`MarkerEvidence::markers`].
    pub markers: Vec<usize>,
    /// The burst ends as soon as one marker has this many hits,
    pub enough_hits: u32,
    /// or after this long.
    pub longest: Duration,
}

/// The hits of some markers while they were armed. Times count from the start of the look.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Burst {
    pub armed: Vec<usize>,
    /// From when every marker was armed,
    pub started: Duration,
    /// to when the last trap was gone. Each hit in between cost the thread over a microsecond.
    pub ended: Duration,
    /// The thread's hits of the armed markers, in order and with none missing, until there were enough.
    pub hits: Vec<Hit>,
    /// The last hit of each marker before it was disarmed, which may be long after `hits` ends.
    pub last_hits: Vec<Hit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub marker: usize,
    pub time: Duration,
    /// Tells frames apart: a callee's is greater than its caller's.
    pub stack_depth: u64,
    pub variable_bits: u64,
    pub bound_bits: u64,
}
