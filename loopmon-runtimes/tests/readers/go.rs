//! The walk over Go's goroutines.

use std::process::Command;
use std::time::{Duration, Instant};

use loopmon_runtimes::go::goroutines;
use loopmon_tests::{Fixture, Process};

use crate::fuzz::spoiled_rounds;
use crate::subject::Subject;

#[test]
fn the_walk_survives_garbage() {
    let process = Process::start(&mut Command::new(Fixture::new("go/parked.go").build()));
    let subject = Subject::open(process.pid());
    let (linker, deadline) = (subject.linker(), Instant::now() + Duration::from_secs(3600));
    let count = |pages| {
        goroutines(&linker, &pages, deadline)
            .map(|census| census.groups.iter().map(|group| group.count).sum())
    };
    assert!(count(subject.pages.clone()) >= Some(304));
    let counts: Vec<Option<u64>> = spoiled_rounds(&subject).step_by(4).map(count).collect();
    assert!(counts.iter().min() < counts.iter().max(), "the garbage never reached the walk");
}
