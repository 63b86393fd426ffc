//! PHP.

use std::process::Command;

use loopmon_core::model::Number;
use loopmon_runtimes::{Kind, RegexMatch};
use loopmon_tests::fixtures;

use crate::fuzz;
use crate::harness::{Running, line_with};
use crate::values::{cursors, functions, integer, kind_at, text_of, variables_of};

const LOOPS: &str = "runtimes/php/loops.php";
const VALUES: &str = "php/values.php";
const JIT: [&str; 4] = [
    "-dopcache.enable_cli=1",
    "-dopcache.jit=tracing",
    "-dopcache.jit_buffer_size=8M",
    "-dopcache.file_update_protection=0",
];

fn start(options: &[&str], program: &str, mode: &str) -> Running {
    Running::start(Command::new("php").args(options).arg(fixtures::source(program)).arg(mode))
}

#[test]
fn a_loop_is_named_by_its_first_line_with_or_without_the_jit() {
    for options in [&[][..], &JIT] {
        for (mode, function) in [("endless", "spin"), ("finite", "Counter::count")] {
            let (running, head) = (start(options, LOOPS, mode), line_with(LOOPS, &format!("loop: {mode}")));
            let is_named = || {
                let seen = running.find_in(function);
                assert!(seen.sample.calls.is_whole);
                assert_eq!(functions(&seen).last(), Some(&"{main}"));
                seen.places[seen.depth_of(function).unwrap()].1 == head
            };
            // The first samples may come before the loop begins.
            assert!((0..1000).any(|_| is_named()), "{mode} {options:?}");
            assert!((0..20).filter(|_| is_named()).count() >= 18, "{mode} {options:?}");
        }
    }
}

#[test]
fn a_sleeper_has_its_line_and_its_values() {
    let running = start(&[], VALUES, "values");
    let seen = running.find_in("sleep");
    assert_eq!(functions(&seen), ["sleep", "Lexer::scan", "{main}"]);
    assert_eq!(seen.places[1].0.line, line_with(VALUES, "    sleep(60)"));
    let variables = variables_of(&seen, "scan");
    for (path, kind) in [
        ("$source", Some(Kind::Text { length: 12, start: "hello, world".into() })),
        ("$ratio", Some(Kind::Number(Number::Float(0.5)))),
        ("$row", integer(20)),
        ("$this.pos", integer(7)),
        ("$this.tokens", Some(Kind::Collection { length: 3 })),
        ("$this.options.limit", integer(12)),
    ] {
        assert_eq!(kind_at(variables, path), kind, "{path}");
    }
    let job = text_of(&running, &seen, variables, "$job");
    assert_eq!(job.unwrap(), r#"["id" => 41, "tags" => ["new", null], 7 => <Lexer>]"#);
    assert_eq!(
        cursors(variables),
        [("", 3, Some(4)), ("$rows", 20, Some(50)), ("$stream", 4, Some(12)), ("tokens", 2, Some(3))]
    );
}

#[test]
fn generators_that_yield_from_others_are_on_the_stack() {
    let seen = start(&[], VALUES, "generators").find_in("sleep");
    let expected =
        ["sleep", "inner", "middle", "outer", "iterator_to_array", "{closure}", "array_map", "{main}"];
    assert_eq!(functions(&seen), expected);
    assert_eq!(seen.places[1].1, line_with(VALUES, "loop: without a test"));
}

#[test]
fn a_match_is_told_from_other_work() {
    let regex_in = |running: &Running, function| {
        let sample = running.find_in(function).sample;
        running.reader.regex(&sample.calls, &sample.still, &[], &sample.memory)
    };
    let running = start(&[], VALUES, "regex");
    let expected = RegexMatch { pattern: Some("/^(a|aa)+$/".into()), subject_length: Some(61) };
    assert_eq!((0..1000).find_map(|_| regex_in(&running, "backtrack")), Some(expected));
    assert_eq!(regex_in(&start(&[], VALUES, "values"), "sleep"), None);
}

#[test]
fn a_number_that_the_jit_may_keep_in_a_register_has_no_value() {
    let running = start(&JIT, LOOPS, "finite");
    let mut samples = (0..1000).map(|_| running.find_in("count"));
    let seen = samples.find(|seen| kind_at(variables_of(seen, "count"), "$i") == Some(Kind::Object)).unwrap();
    assert_eq!(kind_at(variables_of(&seen, "count"), "$bound"), integer(60_000_000_000));
}

#[test]
fn garbage_does_no_harm() {
    fuzz::survives_garbage(&start(&JIT, LOOPS, "endless"), "spin");
    fuzz::survives_garbage(&start(&[], VALUES, "values"), "sleep");
    fuzz::survives_garbage(&start(&[], VALUES, "generators"), "sleep");
}
