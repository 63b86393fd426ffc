//! Reads what the probes say of their own failures.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya_log::EbpfLogger;
use log::{Level, Log, Metadata, Record};

/// A lasting fault must not be a flood of warnings as well.
const REPEAT_AFTER: Duration = Duration::from_secs(600);

/// It becomes readable when there is something to drain.
pub struct ProbeLog {
    reader: EbpfLogger<Forwarder>,
    warnings: mpsc::Receiver<Warning>,
    /// When each kind was last given.
    given: HashMap<Option<u32>, Instant>,
}

struct Warning {
    /// The line of the probes' source that wrote it.
    kind: Option<u32>,
    text: String,
}

impl ProbeLog {
    pub(super) fn new(ebpf: &mut Ebpf) -> Result<Self> {
        let (sender, warnings) = mpsc::channel();
        let reader =
            EbpfLogger::init_with_logger(ebpf, Forwarder(sender)).context("cannot read the probes' log")?;
        Ok(Self { reader, warnings, given: HashMap::new() })
    }

    /// Sends every record to the debug log, and returns the warnings that the user should see. It never blocks.
    pub fn drain(&mut self) -> Vec<String> {
        self.reader.flush();
        let mut fresh = Vec::new();
        for Warning { kind, text } in self.warnings.try_iter() {
            if self.given.get(&kind).is_none_or(|given| given.elapsed() >= REPEAT_AFTER) {
                self.given.insert(kind, Instant::now());
                fresh.push(text);
            }
        }
        fresh
    }
}

impl AsFd for ProbeLog {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

struct Forwarder(mpsc::Sender<Warning>);

impl Log for Forwarder {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        tracing::debug!("the probes say: {}", record.args());
        if record.level() <= Level::Warn {
            let warning = Warning { kind: record.line(), text: record.args().to_string() };
            self.0.send(warning).expect("the receiver lives as long as the reader");
        }
    }

    fn flush(&self) {}
}
