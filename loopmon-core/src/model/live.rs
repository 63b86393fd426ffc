//! Evidence from sampling the live thread. It needs no replica, and holds none of the program's strings.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Frame, Number};

/// Whether a thread that runs or retries is getting anywhere. Ordered mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Advancing,
    Unknown,
    Stalled,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveEvidence {
    /// From the first sample to the last, and the CPU that the thread used in that time.
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub samples: u32,
    /// How many different chains of calls the samples had, from the holder inward.
    pub paths: u32,
    pub holder: Option<HoldingCall>,
    /// The file that holds the machine code of the runtime whose calls were read.
    pub runtime_module: Option<String>,
    /// Whether `series` has the program's own variables.
    pub has_variables: bool,
    pub series: Vec<Series>,
    /// The match that the thread was in at every sample.
    pub regex: Option<Regex>,
    /// What the system calls that were caught returned.
    pub calls: Vec<CaughtCall>,
    /// By `read`, `write` and their kin.
    pub bytes_read: u64,
    pub bytes_written: u64,
    /// Between how many pairs of samples it read anything.
    pub intakes: u32,
    /// How often it received on a socket, or answered another client than the last. Only root can count that.
    pub exchanges: u64,
    /// What the process's resident memory grew by.
    pub bytes_grown: i64,
    /// Seconds until the nearest moment that a variable of the holder names on one of the clocks.
    pub deadline_seconds: Option<f64>,
}

/// The deepest call that stayed on the stack through all the samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HoldingCall {
    pub place: Frame,
    /// A digest of where each call around it stands. Two looks at one call agree on it.
    pub callers: u64,
    /// It was read from a runtime's records, and not from the machine's stack.
    pub is_managed: bool,
    /// `place` has the first line of the loop that holds every sample.
    pub is_in_loop: bool,
    /// It stood at one place throughout, in a call of native code.
    pub is_still: bool,
    /// Its function was on the stack more than once.
    pub recurses: bool,
    /// A library's loop was handing out jobs, or a call that seemed to last was made anew with other arguments.
    pub has_jobs: bool,
    /// It went on from one place to a later one, with no loop around both.
    pub moves_on: bool,
}

/// How one quantity went over the samples.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// As the source writes it. It is empty where it has no name.
    pub name: String,
    pub measure: Measure,
    /// How many attributes or pointers lie between the call and the quantity.
    pub depth: u8,
    pub trend: Trend,
    /// How often it differed from the sample before, and how many different values it had.
    pub changes: u32,
    pub distinct: u32,
    /// A few of them in order, the first and the last among them.
    pub values: Vec<Number>,
    /// From the first to the last, for each second.
    pub rate: f64,
    /// The largest integer that divides every change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<Bound>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Value,
    Length,
    /// The width of a big integer.
    Bits,
    /// Of an iterator or a stream.
    Position,
    /// Of a descriptor in the file that it reads.
    FileOffset,
    /// Which text or object a variable holds. Only the number of different ones is recorded.
    Identity,
    /// Four bytes of memory, in code whose variables cannot be named.
    Word,
    /// A pointer that moves through memory which was written before.
    ReadPointer,
    /// A pointer that moves into fresh memory.
    FillPointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trend {
    Constant,
    Rising,
    Falling,
    /// It comes back to a few values.
    Cycling,
    Erratic,
}

/// The nearest thing in reach that lies ahead of a rising or falling quantity, and that stays as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    pub name: String,
    pub value: f64,
    /// It is the length of a text, a collection or a file, and no mere number.
    pub is_length: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Regex {
    pub subject_length: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaughtCall {
    pub name: String,
    /// `None` for a call that worked.
    pub error: Option<i32>,
    /// It worked, and gave 0.
    pub is_empty: bool,
    pub times: u32,
}

impl Series {
    pub fn last(&self) -> f64 {
        self.values.last().map_or(0.0, |value| value.as_f64())
    }

    pub fn is_steady(&self) -> bool {
        matches!(self.trend, Trend::Rising | Trend::Falling)
    }

    /// At its present rate.
    pub fn seconds_to_bound(&self) -> Option<f64> {
        Some((self.bound.as_ref()?.value - self.last()) / self.rate)
            .filter(|seconds| (0.0..f64::MAX).contains(seconds))
    }
}
