//! HotSpot.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use loopmon_runtimes::Memory;
use loopmon_tests::fixtures;

use crate::fuzz;
use crate::harness::{Running, Sighting, line_with};

const LOOPS: &str = "runtimes/java/Loops.java";
const FRAMES: &str = "java/Frames.java";

/// The fixtures are compiled once, which is quicker than running each from its source.
static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("java-readers");
    std::fs::create_dir_all(&folder).unwrap();
    let mut javac = Command::new("javac");
    javac.args(["-J-XX:TieredStopAtLevel=1", "-d"]).arg(&folder).args([LOOPS, FRAMES].map(fixtures::source));
    assert!(javac.status().unwrap().success());
    folder
});

/// `line` has the JVM's options, the class and its argument.
fn start(line: &str) -> Running {
    let mut java = Command::new("java");
    Running::start(java.args(["-Xmx64m", "-XX:-UsePerfData", "-cp"]).arg(&*CLASSES).args(line.split(' ')))
}

fn line_of(seen: &Sighting, function: &str) -> Option<u32> {
    seen.places[seen.depth_of(function)?].0.line
}

fn loop_of(seen: &Sighting, function: &str) -> Option<u32> {
    seen.places[seen.depth_of(function)?].1
}

fn functions(seen: &Sighting) -> Vec<&str> {
    seen.places.iter().filter_map(|(frame, _)| frame.function.as_deref()).collect()
}

fn wait_until(running: &Running, function: &str, holds: impl Fn(&Sighting) -> bool) -> Sighting {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let seen = running.find_in(function);
        if holds(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "the last stack was {:?}", seen.places);
    }
}

/// Samples the thread each time it has run on, and returns the stacks that are whole.
fn whole_samples(running: &Running, first: &Sighting, count: usize) -> Vec<Sighting> {
    let (subject, reader) = (&running.subject, &*running.reader);
    let thread = subject.process.thread(first.tid);
    let sample = |_| {
        let before = thread.run_times().unwrap();
        while thread.run_times().unwrap() == before {
            std::thread::sleep(Duration::from_micros(200));
        }
        let sample = subject.sample(reader, thread).filter(|sample| sample.calls.is_whole)?;
        Some(Sighting { tid: first.tid, places: subject.places(reader, &sample), sample })
    };
    (0..count).filter_map(sample).collect()
}

#[test]
fn a_loop_is_named_by_its_first_line_in_every_tier() {
    for tier in ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"] {
        let running = start(&format!("{tier} Loops endless"));
        let samples = whole_samples(&running, &running.find_in("Loops.spin"), 30);
        assert!(samples.len() >= 24, "{tier}: only {} of 30 are whole", samples.len());
        for seen in samples {
            let callers = &functions(&seen)[seen.depth_of("Loops.spin").unwrap()..];
            assert_eq!(callers, ["Loops.spin", "Loops.serve", "Loops.main"], "{tier}");
            assert_eq!(line_of(&seen, "Loops.serve"), line_with(LOOPS, "spin(6)"), "{tier}");
            assert_eq!(seen.places[0].0.file.as_deref(), Some("Loops.java"));
        }
        wait_until(&running, "Loops.spin", |seen| loop_of(seen, "spin") == line_with(LOOPS, "loop: endless"));
    }
}

#[test]
fn a_loop_that_was_inlined_keeps_its_own_name() {
    let running = start("-Xbatch Frames inlined");
    let is_in_ring = |seen: &Sighting| {
        let calls = &seen.sample.calls.list;
        line_of(seen, "Frames.inlined") == line_with(FRAMES, "call: ring") && calls[0].frame == calls[1].frame
    };
    let first = wait_until(&running, "Frames.length", is_in_ring);
    let samples = whole_samples(&running, &first, 20);
    assert!(samples.len() >= 16);
    for seen in samples {
        assert_eq!(functions(&seen)[..3], ["Frames.length", "Frames.measure", "Frames.inlined"]);
        assert_eq!(line_of(&seen, "Frames.measure"), line_with(FRAMES, "call: length"));
        assert_eq!(loop_of(&seen, "Frames.length"), line_with(FRAMES, "loop: inlined"));
    }
}

#[test]
fn a_stack_is_whole_in_prologues_stubs_and_native_code() {
    let running = start("Frames churn");
    let samples = whole_samples(&running, &running.find_in("Frames.churn"), 100);
    assert!(samples.len() >= 80, "only {} of 100 are whole", samples.len());
    for seen in samples {
        let callers = &functions(&seen)[seen.depth_of("Frames.churn").unwrap()..];
        assert_eq!(callers[..2], ["Frames.churn", "Frames$$Lambda.run"]);
        assert_eq!(callers.last(), Some(&"java.lang.Thread.run"));
    }
}

#[test]
fn a_sleeper_is_read_past_native_frames_and_named_in_full() {
    for heap in ["-XX:+UseSerialGC", "-XX:-UseCompressedOops"] {
        let running = start(&format!("{heap} Frames blocked"));
        let waits = |seen: &Sighting| seen.sample.still.registers.is_none();
        let seen = wait_until(&running, "Frames$Initialised.<clinit>", waits);
        assert!(seen.sample.calls.is_whole);
        assert_eq!(line_of(&seen, "Frames.blocked"), line_with(FRAMES, "Initialised.use()"));

        let memory = Memory::new(running.subject.pages.clone());
        let state = running.reader.thread_state(seen.sample.still.tid, &memory).unwrap();
        let name = |short| running.reader.thread_name(state, short, &memory);
        assert_eq!(name("pool-12-\u{3bb}-wait").as_deref(), Some("pool-12-\u{3bb}-waiting-thread-7"));
        assert_eq!(name("another"), None);
    }
}

#[test]
#[ignore = "it needs JDK 21 or later"]
fn a_virtual_threads_frames_in_the_heap_are_read() {
    for options in ["-Xint", "-Xbatch", "-XX:+UseZGC"] {
        let running = start(&format!("{options} Frames virtual"));
        let seen = wait_until(&running, "Frames.churn", |seen| seen.sample.calls.is_whole);
        let functions = functions(&seen);
        assert_eq!(functions.iter().filter(|&&name| name == "Frames.descend").count(), 21, "{options}");
        assert!(functions.contains(&"Frames.virtual"), "{functions:?}");
        assert_eq!(functions.last(), Some(&"jdk.internal.vm.Continuation.enter"));
        fuzz::survives_garbage(&running, "Frames.churn");
    }
}

#[test]
fn garbage_does_no_harm() {
    fuzz::survives_garbage(&start("-Xbatch Frames inlined"), "Frames.length");
    fuzz::survives_garbage(&start("-Xint Loops endless"), "Loops.spin");
}
