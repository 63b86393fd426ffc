//! What loopmon concludes about a thread.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Chain, Measure, Number, Party, Progress, Tid};

/// Ordered mildest first, so that a report can lead with the gravest. What may be done about a verdict is
/// never read from the order, but from [`Verdict::kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Blocked,
    Busy,
    Unknown,
    Polling,
    Deadlocked,
    Repeating,
    Runaway,
    Infinite,
}

impl Verdict {
    pub const ALL: [Self; 8] = [
        Self::Blocked,
        Self::Busy,
        Self::Unknown,
        Self::Polling,
        Self::Deadlocked,
        Self::Repeating,
        Self::Runaway,
        Self::Infinite,
    ];

    pub fn kind(self) -> VerdictKind {
        match self {
            Self::Infinite => VerdictKind::ProvenLoop,
            Self::Runaway | Self::Repeating => VerdictKind::InferredLoop,
            Self::Deadlocked => VerdictKind::Deadlock,
            Self::Polling => VerdictKind::Wait,
            Self::Busy => VerdictKind::Work,
            Self::Blocked => VerdictKind::Asleep,
            Self::Unknown => VerdictKind::Unexamined,
        }
    }

    /// `polling` is often healthy, so it counts as a loop only for a policy that asks for it.
    pub fn is_loop(self) -> bool {
        matches!(self.kind(), VerdictKind::ProvenLoop | VerdictKind::InferredLoop)
    }

    /// A loop or a deadlock.
    pub fn is_stuck(self) -> bool {
        self.is_loop() || self == Self::Deadlocked
    }

    /// Whether the thread does the same again and again, as a loop or as a wait.
    pub fn repeats(self) -> bool {
        self.is_loop() || self.kind() == VerdictKind::Wait
    }

    /// Whether `--limit` applies to a timed call with this verdict.
    pub fn can_time_out(self) -> bool {
        matches!(self.kind(), VerdictKind::Work | VerdictKind::Wait)
    }
}

/// The kind of finding that a verdict is, which decides how a policy treats it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VerdictKind {
    /// It needs no patience.
    ProvenLoop,
    InferredLoop,
    Deadlock,
    /// The thread runs or naps until something outside it changes.
    Wait,
    Work,
    Asleep,
    Unexamined,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// A verdict with its grounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// In plain words, as a clause about the thread: "its state repeats every 2 iterations".
    pub reason: String,
    /// Only of a thread that runs or retries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// As a clause about the thread: "it is 62% through `src`".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_reason: Option<String>,
    /// What could still end the loop from outside.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unless: Vec<String>,
    #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
    pub place: Option<Frame>,
    #[serde(skip)]
    pub former_place: Option<FormerPlace>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<Variable>,
    /// Innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eta_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent_done: Option<f64>,
    /// What a database's process is running. It is recorded only on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    /// How to get the program's own names for the frames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// Whom it waits on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chain: Option<Chain>,
    /// The other threads of its deadlock.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deadlocked_with: Vec<Party>,
}

/// Where samples name the place, this is what the machine's code alone gives. Operators keep fingerprints of it.
#[derive(Clone, Debug, PartialEq)]
pub struct FormerPlace {
    pub place: Frame,
    /// It has a name of the program's, from its symbols or a perf map, so its fingerprint is still the loop's.
    pub is_named: bool,
}

impl Judgement {
    /// Drops what `--capture` recorded, for a reader who may not see the program's secrets.
    pub fn redact(&mut self) {
        self.statement = None;
        self.stack.iter_mut().for_each(|frame| frame.locals.clear());
    }

    pub fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            verdict,
            reason: reason.into(),
            progress: None,
            progress_reason: None,
            unless: Vec::new(),
            place: None,
            former_place: None,
            variables: Vec::new(),
            stack: Vec::new(),
            eta_seconds: None,
            percent_done: None,
            statement: None,
            hint: None,
            chain: None,
            deadlocked_with: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadReport {
    pub tid: Tid,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_percent: Option<f64>,
    #[serde(flatten)]
    pub judgement: Judgement,
}

/// A place in a program, with as much as is known of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// Within the module's file, in hex.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<String>,
    /// Its arguments and locals. They are recorded only on request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locals: Vec<Local>,
}

impl Frame {
    /// Whether it is in a library that every program spends its time in, and that is seldom at fault.
    pub fn is_system(&self) -> bool {
        const LIBRARIES: [&str; 8] =
            ["libc.so", "libm.so", "libpthread", "libstdc++", "libgcc_s", "ld-", "[vdso]", "libjemalloc"];
        const GO_PACKAGES: [&str; 5] = ["runtime.", "syscall.", "internal/", "os.", "sync."];
        let begins = |name: &Option<String>, starts: &[&str]| {
            name.as_ref().is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
        };
        begins(&self.module, &LIBRARIES) || begins(&self.function, &GO_PACKAGES)
    }

    /// Whether its source is the language's own.
    pub fn is_standard_library(&self) -> bool {
        const FILES: [&str; 7] =
            ["/lib/python3", "/lib/ruby/", "/rustc/", "/usr/include/", "node:", "<frozen ", "<internal:"];
        const FUNCTIONS: [&str; 7] = ["java.", "javax.", "jdk.", "sun.", "com.sun.", "System.", "Microsoft."];
        self.file
            .as_deref()
            .is_some_and(|file| FILES.iter().any(|part| file.contains(part)) && !is_installed(file))
            || self
                .function
                .as_deref()
                .is_some_and(|name| FUNCTIONS.iter().any(|start| name.starts_with(start)))
    }

    /// Whether its code lies in no file on a disk, as a JIT compiler's does.
    pub fn is_generated(&self) -> bool {
        self.module.as_ref().is_none_or(|module| module.starts_with("memfd:"))
    }

    pub fn layer(&self) -> Layer {
        match () {
            () if self.is_standard_library() => Layer::Standard,
            () if self.file.as_deref().is_some_and(is_installed) => Layer::Installed,
            () => Layer::Own,
        }
    }
}

/// Whose code a frame is. A later layer is built on the earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Standard,
    Installed,
    Own,
}

fn is_installed(file: &str) -> bool {
    ["-packages/", "/gems/", "/vendor_ruby/", "/node_modules/"].iter().any(|part| file.contains(part))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Local {
    pub name: String,
    /// A short text.
    pub value: String,
}

/// A value that decides whether a loop goes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    /// What `values` are of, where that is not the variable's own value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measure: Option<Measure>,
    pub pattern: Pattern,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<usize>,
    /// A cycle's members, or a few consecutive values.
    pub values: Vec<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Number>,
    /// The comparison under which the loop goes on: `x != 1.1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// What it is compared with, where only the machine code is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compared_with: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    Constant,
    Cycle,
    Rising,
    Falling,
    Nan,
    /// A float so large that adding its step leaves it as it was.
    Absorbed,
    /// On its way to the value that ends the loop.
    Closing,
    Erratic,
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
