//! Starts a fixture, and waits until its stack shows what a test needs.

use std::process::Command;
use std::time::{Duration, Instant};

use loopmon_core::model::{Frame, Tid};
use loopmon_runtimes::{Reader, Sample};

use crate::subject::Subject;

pub struct Running {
    pub subject: Subject,
    pub reader: Box<dyn Reader>,
    pub process: loopmon_tests::Process,
}

pub struct Sighting {
    pub tid: Tid,
    pub sample: Sample,
    /// Each call's place, and the first line of the loop that it stands in.
    pub places: Vec<(Frame, Option<u32>)>,
}

impl Running {
    /// The program prints `ready` once it has loaded its runtime.
    pub fn start(command: &mut Command) -> Self {
        let process = loopmon_tests::Process::start(command);
        let subject = Subject::open(process.pid());
        Self { reader: subject.reader().expect("the runtime is not known"), subject, process }
    }

    /// Waits until a thread is in the function whose name ends in this way.
    pub fn find_in(&self, function: &str) -> Sighting {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            for thread in self.subject.process.threads().unwrap() {
                let Some(sample) = self.subject.sample(&*self.reader, thread) else { continue };
                let places = self.subject.places(&*self.reader, &sample);
                let sighting = Sighting { tid: thread.tid, sample, places };
                if sighting.depth_of(function).is_some() {
                    return sighting;
                }
            }
            assert!(Instant::now() < deadline, "no thread was ever in `{function}`");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Sighting {
    pub fn depth_of(&self, function: &str) -> Option<usize> {
        self.places
            .iter()
            .position(|(frame, _)| frame.function.as_ref().is_some_and(|name| name.ends_with(function)))
    }
}

/// The number of the line of a fixture that has this text.
pub fn line_with(fixture: &str, text: &str) -> Option<u32> {
    let source = std::fs::read_to_string(loopmon_tests::fixtures::source(fixture)).unwrap();
    Some(
        source.lines().position(|line| line.contains(text)).expect("the fixture has no such line") as u32 + 1,
    )
}
