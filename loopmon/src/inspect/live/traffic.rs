//! What a thread takes in and gives out, and what its system calls return.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::fs::{FileType, OFlags};
use syscalls::Sysno;

use super::{Sample, Subject};
use crate::inspect::catcher::Catcher;
use crate::inspect::count_exchanges;
use crate::inspect::pause::PauseError;
use crate::model::{Bound, CaughtCall, LiveEvidence, Measure, Number, Worker};
use crate::process::Transfers;
use crate::verdict::live::series::summarise;

/// A write of no more than this to a pipe is whole or nothing.
const ATOMIC_WRITE: u64 = libc::PIPE_BUF as u64;
const MOST_DESCRIPTORS: usize = 64;
const MOST_CATCHES: u64 = 40;
const LONGEST_LOOK: Duration = Duration::from_secs(30);
const ENOUGH_FAILURES: usize = 4;
/// The kernel's codes for a call that is to be restarted.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

pub struct Traffic {
    before: Transfers,
    resident_pages: u64,
    /// How often it was found to have read more, and how much it had read by then.
    intakes: (u32, u64),
    /// By descriptor, its position in a file that it only reads.
    positions: Vec<(i32, u64)>,
    /// Each call's number and result.
    caught: Vec<(i64, i64)>,
    /// The first reading of its count of exchanges.
    exchanges: Option<u64>,
}

impl Traffic {
    pub fn begin(subject: &Subject) -> Self {
        let thread = subject.thread;
        let input = |number| {
            let opening = thread
                .opening(number)
                .filter(|opening| !opening.flags.intersects(OFlags::WRONLY | OFlags::APPEND))?;
            (thread.inode(number).ok()?.kind == FileType::RegularFile).then_some((number, opening.position))
        };
        let positions =
            thread.descriptors().into_iter().flatten().take(MOST_DESCRIPTORS).filter_map(input).collect();
        let before = transfers(subject);
        Self {
            before,
            intakes: (0, before.bytes_read),
            resident_pages: resident_pages(subject),
            positions,
            caught: Vec::new(),
            exchanges: None,
        }
    }

    /// From the first call on.
    pub fn count_exchanges(&mut self, subject: &Subject) {
        self.exchanges = self.exchanges.or_else(|| exchanges(subject));
    }

    pub fn note_intake(&mut self, subject: &Subject) {
        let so_far = transfers(subject).bytes_read;
        self.intakes = (self.intakes.0 + u32::from(so_far > self.intakes.1), so_far);
    }

    /// A pause can cut a long write short, so there are no more of them once the thread is seen to make such writes.
    pub fn is_bulky(&self, subject: &Subject) -> bool {
        let now = transfers(subject);
        now.bytes_written.saturating_sub(self.before.bytes_written)
            > ATOMIC_WRITE * now.writes.saturating_sub(self.before.writes)
    }

    pub fn catch_calls(&mut self, subject: &Subject, deadline: Instant, longest_pause: &mut Duration) {
        let mut catcher = Catcher::default();
        for _ in 0..MOST_CATCHES {
            let failures = self.caught.iter().filter(|&&(_, result)| result < 0).count();
            if failures >= ENOUGH_FAILURES || Instant::now() > deadline || self.is_bulky(subject) {
                return;
            }
            match catcher.catch(subject.thread, deadline, || !self.is_bulky(subject), |at| at.finished_call())
            {
                Ok((call, paused)) => {
                    self.caught.extend(call.filter(|(_, result)| !RESTARTS.contains(result)));
                    *longest_pause = paused.max(*longest_pause);
                }
                Err(PauseError::NotRunning) => {}
                Err(_) => return,
            }
        }
    }

    pub fn add_to(&self, evidence: &mut LiveEvidence, samples: &[Sample], subject: &Subject) {
        let (now, thread) = (transfers(subject), subject.thread);
        evidence.intakes = self.intakes.0;
        evidence.exchanges =
            self.exchanges.and_then(|first| exchanges(subject)?.checked_sub(first)).unwrap_or(0);
        evidence.bytes_read = now.bytes_read.saturating_sub(self.before.bytes_read);
        evidence.bytes_written = now.bytes_written.saturating_sub(self.before.bytes_written);
        evidence.bytes_grown =
            (resident_pages(subject) as i64 - self.resident_pages as i64) * procfs::page_size() as i64;

        let offset = |&(number, before): &(i32, u64)| {
            // Another thread may be the one that reads it.
            let position = thread.opening(number)?.position;
            position.checked_sub(before).filter(|&moved| moved > 0 && moved / 2 <= evidence.bytes_read)?;
            let readings = [(0.0, before), (evidence.seconds, position)]
                .map(|(at, offset)| (at, Number::Integer(offset.into())));
            let mut series =
                summarise(thread.describe_descriptor(number)?, Measure::FileOffset, 0, &readings)?;
            series.bound = Some(Bound {
                name: String::new(),
                value: thread.inode(number).ok()?.size as f64,
                is_length: true,
            });
            Some(series)
        };
        let offsets: Vec<_> = self.positions.iter().filter_map(offset).collect();
        evidence.series.extend(offsets);

        let sampled = samples.iter().filter_map(|sample| sample.native.finished_call);
        let mut counts = BTreeMap::<_, u32>::new();
        for (call, result) in
            sampled.filter(|(_, result)| !RESTARTS.contains(result)).chain(self.caught.iter().copied())
        {
            *counts
                .entry((
                    call,
                    i32::try_from(-result).ok().filter(|error| (1..4096).contains(error)),
                    result == 0,
                ))
                .or_default() += 1;
        }
        let caught = counts.into_iter().filter_map(|((call, error, is_empty), times)| {
            Some(CaughtCall {
                name: Sysno::new(usize::try_from(call).ok()?)?.name().into(),
                error,
                is_empty,
                times,
            })
        });
        evidence.calls = caught.collect();
    }
}

/// A goroutine moves between threads, so its process's stand in.
fn transfers(subject: &Subject) -> Transfers {
    subject
        .goroutine
        .map_or_else(|| subject.thread.transfers(), |_| subject.thread.process.transfers())
        .unwrap_or_default()
}

fn exchanges(&Subject { thread, goroutine, .. }: &Subject) -> Option<u64> {
    let worker = goroutine.map_or(Worker::Thread(thread.tid), Worker::Goroutine);
    count_exchanges(thread.process.pid(), worker, LONGEST_LOOK)
}

fn resident_pages(subject: &Subject) -> u64 {
    subject.thread.faults_and_pages().map_or(0, |(_, pages)| pages)
}
