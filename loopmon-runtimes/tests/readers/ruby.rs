//! CRuby.

use std::process::Command;

use loopmon_core::model::Number;
use loopmon_runtimes::{Kind, RegexMatch};
use loopmon_tests::fixtures;

use crate::fuzz;
use crate::harness::{Running, line_with};
use crate::values::{cursors, functions, integer, kind_at, text_of, variables_of};

const LOOPS: &str = "runtimes/ruby/loops.rb";
const VALUES: &str = "ruby/values.rb";
/// A build without YJIT only warns of these.
const YJIT: [&str; 2] = ["--yjit", "--yjit-call-threshold=1"];

fn start(options: &[&str], program: &str, mode: &str) -> Running {
    Running::start(
        Command::new("ruby").arg("--disable-gems").args(options).arg(fixtures::source(program)).arg(mode),
    )
}

#[test]
fn a_loop_is_named_by_its_first_line() {
    for (mode, callers) in [("endless", &["spin", "serve", "<main>"][..]), ("finite", &["count", "<main>"])] {
        let (running, head) = (start(&[], LOOPS, mode), line_with(LOOPS, &format!("loop: {mode}")));
        let is_named = || {
            let seen = running.find_in(callers[0]);
            assert!(
                seen.sample.calls.is_whole && functions(&seen).ends_with(callers),
                "{:?}",
                functions(&seen)
            );
            seen.places[seen.depth_of(callers[0]).unwrap()].1 == head
        };
        // The first samples may come before the loop begins.
        assert!((0..1000).any(|_| is_named()) && (0..20).all(|_| is_named()), "{mode}");
    }
}

#[test]
fn generated_code_gives_its_loop_or_no_line() {
    let running = start(&YJIT, LOOPS, "endless");
    running.find_in("step");
    for _ in 0..20 {
        let seen = running.find_in("spin");
        assert!(seen.sample.calls.is_whole && functions(&seen).ends_with(&["spin", "serve", "<main>"]));
        assert_eq!(seen.places[seen.depth_of("spin").unwrap()].1, line_with(LOOPS, "loop: endless"));
        assert!(seen.places[0].0.line.is_none_or(|line| line >= line_with(LOOPS, "def step").unwrap()));
    }
}

#[test]
fn a_sleeping_thread_has_its_blocks_and_its_values() {
    let running = start(&[], VALUES, "values");
    let seen = running.find_in("Kernel#sleep");
    assert_ne!(seen.tid, running.find_in("Thread#join").tid);
    assert_eq!(seen.places[1].0.line, line_with(VALUES, "sleep 60 if"));
    let scan = functions(&seen).iter().position(|&function| function == "scan").unwrap();
    assert_eq!(seen.places[scan].1, line_with(VALUES, "loop: tokens"));

    let innermost = variables_of(&seen, "block (3 levels) in scan");
    for (path, kind) in [
        ("cell", integer(3)),
        ("row", integer(30)),
        ("source", Some(Kind::Text { length: 12, start: "hello, world".into() })),
        ("ratio", Some(Kind::Number(Number::Float(0.5)))),
        ("rows.end", integer(60)),
        ("self.@pos", integer(7)),
        ("self.@tokens", Some(Kind::Collection { length: 7 })),
        ("self.@seen", Some(Kind::Collection { length: 20 })),
        ("self.@limits.@depth", integer(12)),
        ("self.@wide", integer(-(1 << 100))),
        ("self.@huge", Some(Kind::BigInteger { bits: 301 })),
    ] {
        assert_eq!(kind_at(innermost, path), kind, "{path}");
    }
    assert_eq!(innermost[0].value.class, "Lexer");
    let job = text_of(&running, &seen, innermost, "job");
    assert_eq!(job.unwrap(), r#"{:id => 41, "tags" => ["new", nil], 7 => <Lexer>}"#);
    let streams = [("scanner", 5, Some(12)), ("stream", 4, Some(12))];
    for (variables, iterations) in [
        (variables_of(&seen, "block (2 levels) in scan"), &[("", 3, Some(4)), ("rows", 19, Some(50))][..]),
        (&seen.sample.variables[scan].1, &[("@tokens", 5, Some(7))]),
    ] {
        assert_eq!(cursors(variables), [iterations, &streams].concat());
    }
}

#[test]
fn an_index_that_only_c_keeps_is_found() {
    let seen = start(&[], VALUES, "indices").find_in("Kernel#sleep");
    let in_inner_block = cursors(variables_of(&seen, "block (2 levels) in tally"));
    assert_eq!(in_inner_block, [("", 300, Some(5000)), ("table", 40, Some(100))]);
    assert!(cursors(variables_of(&seen, "block in tally")).contains(&("numbers", 700, Some(1000))));
}

#[test]
fn a_fiber_is_followed_by_the_calls_that_resumed_it() {
    let seen = start(&[], VALUES, "fiber").find_in("Kernel#sleep");
    assert!(functions(&seen).ends_with(&["pull", "<main>"]), "{:?}", functions(&seen));
    assert_eq!(seen.places[seen.places.len() - 2].1, line_with(VALUES, "loop: with a block"));
}

#[test]
fn a_retry_makes_a_loop() {
    let seen = start(&[], VALUES, "retry").find_in("Kernel#sleep");
    assert_eq!(seen.places[1].1, line_with(VALUES, "loop: retry"));
}

#[test]
fn a_match_is_told_from_other_work() {
    let regex_in = |running: &Running, function| {
        let sample = running.find_in(function).sample;
        running.reader.regex(
            &sample.calls,
            &sample.still,
            &running.subject.native_names(&sample),
            &sample.memory,
        )
    };
    let running = start(&[], VALUES, "regex");
    let expected = RegexMatch { pattern: Some(r"^(a|aa)+\1$".into()), subject_length: Some(45) };
    assert_eq!((0..1000).find_map(|_| regex_in(&running, "String#match?")), Some(expected));
    assert_eq!(regex_in(&start(&[], VALUES, "retry"), "Kernel#sleep"), None);
}

#[test]
fn garbage_does_no_harm() {
    fuzz::survives_garbage(&start(&YJIT, LOOPS, "endless"), "spin");
    fuzz::survives_garbage(&start(&[], VALUES, "values"), "Kernel#sleep");
}
