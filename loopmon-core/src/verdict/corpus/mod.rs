//! Replays evidence that `check --save` recorded of real programs.
//!
//! Each folder is named for the verdict that its files must get. A name that ends in `-0.1` was recorded by
//! that release, and so lacks the newer facts. Threads that slept are left out, and paths are shortened.

#![expect(clippy::disallowed_methods, reason = "only this test reads files")]

use std::fs;
use std::path::{Path, PathBuf};

use super::judge;
use super::signs::{Growth, has_advanced, is_keepalive, takes_memory};
use crate::model::{Evidence, ProcessEvidence, Rule, Verdict};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/verdict/corpus")
}

fn read(file: impl AsRef<Path>) -> Evidence {
    let file = folder().join(file).with_added_extension("json");
    let parsed = serde_json::from_slice::<ProcessEvidence>(&fs::read(&file).unwrap());
    parsed.unwrap_or_else(|error| panic!("{}: {error}", file.display())).threads.remove(0).evidence
}

fn recorded(verdict: Verdict) -> Vec<(String, Evidence)> {
    let files = fs::read_dir(folder().join(verdict.to_string())).unwrap().map(|entry| entry.unwrap().path());
    let names = files.map(|file| format!("{verdict}/{}", file.file_stem().unwrap().display()));
    let all: Vec<_> = names.map(|name| (name.clone(), read(name))).collect();
    assert!(!all.is_empty(), "nothing is recorded as {verdict}");
    all
}

const LOOPS: [Verdict; 3] = [Verdict::Repeating, Verdict::Runaway, Verdict::Infinite];

#[test]
fn every_recording_gets_the_verdict_of_its_folder() {
    for verdict in LOOPS.into_iter().chain([Verdict::Busy, Verdict::Polling]) {
        for (name, evidence) in recorded(verdict) {
            let judgement = judge(&evidence, Rule::Exit);
            assert_eq!(judgement.verdict, verdict, "{name}: {}", judgement.reason);
        }
    }
}

#[test]
fn only_the_empty_loop_beside_a_worker_is_a_keepalive() {
    for (name, evidence) in LOOPS.into_iter().flat_map(recorded) {
        assert_eq!(is_keepalive(&evidence), name.contains("keepalive"), "{name}");
    }
}

#[test]
fn only_the_loops_that_allocate_are_credited_with_huge_pages() {
    let growth = Growth { resident: 8 << 20, own_faults: 4, page_size: 4096 };
    for (name, evidence) in LOOPS.into_iter().flat_map(recorded) {
        assert_eq!(takes_memory(&evidence, growth), name.contains("growing"), "{name}");
    }
}

#[test]
fn between_two_looks_a_consumer_advances_and_an_endless_loop_does_not() {
    let advances = |name: &str| has_advanced(&read(name), &read(format!("{name}-later")));
    assert!(advances("polling/c-poll-rings") && advances("polling/python-get-nowait"));
    for name in ["infinite/c-cycle", "runaway/c-stepping-over", "runaway/python-overshoot"] {
        assert!(!advances(name), "{name}");
    }
}
