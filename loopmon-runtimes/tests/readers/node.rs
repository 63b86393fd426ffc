//! Node.

use std::process::Command;

use loopmon_runtimes::RegexMatch;
use loopmon_tests::fixtures;

use crate::fuzz;
use crate::harness::{Running, Sighting, line_with};

const LOOPS: &str = "runtimes/node/loops.js";
const TIERS: &str = "node/tiers.js";
const STUCK: &str = "node/stuck.js";

fn start(flags: &[&str], program: &str, arguments: &[&str]) -> Running {
    Running::start(Command::new("node").args(flags).arg(fixtures::source(program)).args(arguments))
}

/// Waits until the function is seen in the loop with this comment.
fn find_in_loop(running: &Running, function: &str, program: &str, comment: &str) -> Sighting {
    let line = line_with(program, comment);
    let mut sightings = std::iter::repeat_with(|| running.find_in(function)).take(500);
    sightings
        .find(|seen| seen.places[seen.depth_of(function).unwrap()].1 == line)
        .expect("it is never in its loop")
}

#[test]
fn a_loop_is_named_by_its_first_line_in_every_tier() {
    for flags in [&[][..], &["--no-opt"], &["--jitless"]] {
        let seen = find_in_loop(&start(flags, LOOPS, &["endless"]), "spin", LOOPS, "loop: endless");
        assert_eq!(seen.depth_of("serve"), Some(seen.depth_of("spin").unwrap() + 1));
        assert!(seen.sample.calls.is_whole);
    }
}

/// Compares the calls of a sleeping thread with V8's own, and returns whether `inner` was inlined into `outer`.
fn agrees_with_v8(arguments: &[&str]) -> bool {
    let mut running = start(&["--allow-natives-syntax"], TIERS, arguments);
    let expected = running.process.expect("stack");
    let mut sightings = std::iter::repeat_with(|| running.find_in("rest")).take(5000);
    let seen = sightings.find(|seen| seen.depth_of("readSync") == Some(0)).expect("it never reads");
    let places = seen.places[1..].iter().map(|(place, _)| place);
    let lines: Vec<_> = places
        .clone()
        .map(|place| format!("{}:{}", place.file.as_ref().unwrap(), place.line.unwrap()))
        .collect();
    assert_eq!(
        lines,
        expected.split(' ').filter(|word| word.contains(':')).collect::<Vec<_>>(),
        "{arguments:?}"
    );
    let names: Vec<_> = places.take(6).map(|place| place.function.as_deref().unwrap()).collect();
    assert_eq!(names, ["rest", "inner", "Legacy.middle", "outer", "(anonymous)", "Größe"]);
    assert_eq!(seen.places[4].1, line_with(TIERS, "loop: outer"));
    assert!(seen.sample.calls.is_whole);
    seen.sample.calls.list[2].frame == seen.sample.calls.list[4].frame
}

#[test]
fn unoptimised_calls_are_those_that_v8_reports() {
    assert!(!agrees_with_v8(&["ignition"]));
    assert!(!agrees_with_v8(&["sparkplug"]));
}

#[test]
fn turbofans_inlined_calls_are_those_that_v8_reports() {
    assert!(agrees_with_v8(&["turbofan"]));
    assert!(agrees_with_v8(&["turbofan", "discarded"]));
}

#[test]
#[ignore = "needs Node 23 or later, which has Maglev"]
fn maglevs_inlined_calls_are_those_that_v8_reports() {
    assert!(agrees_with_v8(&["maglev"]));
    assert!(agrees_with_v8(&["maglev", "discarded"]));
}

#[test]
fn a_worker_that_lives_in_the_engine_is_read_nearly_everywhere() {
    let running = start(&[], STUCK, &["worker"]);
    let (subject, reader) = (&running.subject, &*running.reader);
    let worker = subject.process.thread(find_in_loop(&running, "churn", STUCK, "loop: churn").tid);
    assert_ne!(worker.tid, subject.process.pid().main_thread());
    let samples = std::iter::repeat_with(|| subject.sample(reader, worker)).flatten().take(100);
    let mut whole = 0;
    for sample in samples.filter(|sample| sample.calls.is_whole) {
        let names: Vec<_> =
            subject.places(reader, &sample).into_iter().filter_map(|at| at.0.function).collect();
        whole += usize::from(names.windows(2).any(|pair| pair == ["churn", "serve"]));
        assert_eq!(reader.regex(&sample.calls, &sample.still, &[], &sample.memory), None);
    }
    assert!(whole >= 70, "only {whole} of 100 samples were whole");
}

#[test]
fn a_match_is_known_by_its_pattern_whether_interpreted_or_compiled() {
    for mode in ["interpreted-regex", "compiled-regex"] {
        let running = start(&[], STUCK, &[mode]);
        let expected = RegexMatch { pattern: Some("^(a+)+$".into()), subject_length: Some(61) };
        let is_matching = |Sighting { sample, .. }: &Sighting| {
            running.reader.regex(&sample.calls, &sample.still, &[], &sample.memory).as_ref()
                == Some(&expected)
        };
        let seen =
            std::iter::repeat_with(|| running.find_in("validate")).take(500).find(is_matching).expect(mode);
        assert_eq!(seen.places[0].0.line, line_with(STUCK, "the match"));
        assert!(seen.sample.calls.is_whole);
    }
}

#[test]
fn garbage_does_no_harm() {
    fuzz::survives_garbage(&start(&[], LOOPS, &["endless"]), "spin");
    fuzz::survives_garbage(
        &start(&["--allow-natives-syntax"], TIERS, &["turbofan", "discarded"]),
        "readSync",
    );
    fuzz::survives_garbage(&start(&[], STUCK, &["interpreted-regex"]), "validate");
}
