//! What a live thread's system calls return.
//!
//! A pause that is asked for during a call takes effect as the call returns, with its result in a
//! register. So a loop that spends its time in calls gives them away, and none is made on its behalf.

use std::time::{Duration, Instant};

use syscalls::Sysno;

use super::descriptors::Descriptors;
use crate::inspect::arch::Registers;
use crate::inspect::catcher::Catcher;
use crate::inspect::pause::PauseError;
use crate::process::Thread;

/// A call that the replica took longer than this to reach is too rare to be caught.
const FREQUENT_CALL: Duration = Duration::from_millis(40);
const ENOUGH_FAILURES: usize = 5;
const SAMPLES_A_QUESTION: usize = 80;
const SAMPLES_OF_TRAFFIC: usize = 40;
const TIME_A_QUESTION: Duration = Duration::from_millis(900);
const MOST_SAMPLES: usize = 400;
/// The kernel's codes for a call that is to be restarted.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

#[derive(Clone, Copy)]
struct Sample {
    call: i64,
    descriptor: i32,
    result: i64,
}

pub struct LiveCalls<'a> {
    thread: Thread<'a>,
    deadline: Instant,
    samples: Vec<Sample>,
    pauses: usize,
    /// How many bytes it had written when this began.
    written: Option<u64>,
    asked: Vec<u32>,
    pub longest_pause: Duration,
}

impl<'a> LiveCalls<'a> {
    pub fn new(thread: Thread<'a>, deadline: Instant) -> Self {
        let written = thread.bytes_written().ok();
        Self {
            thread,
            deadline,
            samples: Vec::new(),
            pauses: 0,
            written,
            asked: Vec::new(),
            longest_pause: Duration::ZERO,
        }
    }

    /// The error that every sampled return of this call had.
    pub fn usual_error(&mut self, call: u32, reached_after: Duration) -> Option<i32> {
        let results = |samples: &[Sample]| -> Vec<i64> {
            samples
                .iter()
                .filter(|sample| sample.call == i64::from(call))
                .map(|sample| sample.result)
                .collect()
        };
        if reached_after < FREQUENT_CALL && self.asked.iter().filter(|&&asked| asked == call).count() < 2 {
            self.asked.push(call);
            self.sample(SAMPLES_A_QUESTION, |samples| {
                let results = results(samples);
                results.len() >= ENOUGH_FAILURES || results.iter().any(|&result| result >= 0)
            });
        }
        let results = results(&self.samples);
        let error = results
            .first()
            .copied()
            .filter(|_| !self.has_written())
            .filter(|&first| first < 0 && results.iter().all(|&result| result == first))?;
        i32::try_from(-error).ok()
    }

    /// A server's sockets can all be empty at the moment that the replica asks.
    pub fn moves_data(&mut self, descriptors: &Descriptors) -> bool {
        use Sysno::*;
        let is_traffic = |sample: &Sample| match usize::try_from(sample.call).ok().and_then(Sysno::new) {
            Some(read | readv | pread64) => sample.result > 0 && !descriptors.is_file(sample.descriptor),
            Some(accept | accept4) => sample.result >= 0,
            Some(
                recvfrom | recvmsg | recvmmsg | write | writev | pwrite64 | sendto | sendmsg | sendmmsg
                | sendfile | splice,
            ) => sample.result > 0,
            _ => false,
        };
        let began = Instant::now();
        self.sample(SAMPLES_OF_TRAFFIC, |samples| {
            began.elapsed() > TIME_A_QUESTION / 4 || samples.iter().any(is_traffic)
        });
        self.has_written() || self.samples.iter().any(is_traffic)
    }

    fn has_written(&self) -> bool {
        self.thread.bytes_written().ok() != self.written
    }

    fn sample(&mut self, most: usize, is_enough: impl Fn(&[Sample]) -> bool) {
        let deadline = self.deadline.min(Instant::now() + TIME_A_QUESTION);
        let last_pause = MOST_SAMPLES.min(self.pauses + most);
        let mut catcher = Catcher::default();
        // A pause can cut a long write short, so there are no more of them once the thread is seen to write.
        while self.pauses < last_pause
            && Instant::now() < deadline
            && !is_enough(&self.samples)
            && !self.has_written()
        {
            let read = |at: &Registers| (at.finished_call(), at.first_argument());
            match catcher.catch(self.thread, deadline, || !self.has_written(), read) {
                Ok(((finished, argument), paused)) => {
                    self.pauses += 1;
                    self.longest_pause = self.longest_pause.max(paused);
                    let finished = finished.filter(|(_, result)| !RESTARTS.contains(result));
                    self.samples.extend(finished.map(|(call, result)| Sample {
                        call,
                        descriptor: argument as i32,
                        result,
                    }));
                }
                Err(PauseError::NotRunning) => {}
                Err(_) => return,
            }
            std::thread::sleep(Duration::from_micros(300));
        }
    }
}
