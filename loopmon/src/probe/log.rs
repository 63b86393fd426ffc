//! Passes what the probes say of their own failures on to the debug log.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use aya_log::EbpfLogger;
use log::{Log, Metadata, Record};
use loopmon_common::Failure;

use super::failures::describe;
use super::object::Program;

/// It becomes readable when there is something to drain.
pub struct ProbeLog(EbpfLogger<Forwarder>);

impl ProbeLog {
    /// The kernel takes several times as long to verify programs that log, so they do so only if somebody reads it.
    pub(super) fn is_wanted() -> bool {
        tracing::enabled!(tracing::Level::DEBUG)
    }

    /// All programs share the log that `program` writes to.
    pub(super) fn new(program: &Program) -> Result<Self> {
        EbpfLogger::init_from_id_with_logger(program.id()?, Forwarder)
            .map(Self)
            .context("cannot read the probes' log")
    }

    /// It never blocks.
    pub fn drain(&mut self) {
        self.0.flush();
    }
}

impl AsFd for ProbeLog {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

struct Forwarder;

impl Log for Forwarder {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    /// A record is the number of a failure, and a pid.
    fn log(&self, record: &Record) {
        let text = record.args().to_string();
        let in_words = text.split_once(' ').and_then(|(kind, pid)| {
            Some(describe(*Failure::ALL.get(kind.parse::<usize>().ok()?)?, pid.parse().ok()?))
        });
        tracing::debug!("the probes say: {}", in_words.unwrap_or(text));
    }

    fn flush(&self) {}
}
