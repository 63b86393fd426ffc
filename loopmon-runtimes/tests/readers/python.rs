//! CPython.

use std::process::Command;

use loopmon_core::model::Number;
use loopmon_runtimes::{Kind, RegexMatch, Value, Variable};
use loopmon_tests::{fixtures, wait_until};

use crate::fuzz;
use crate::harness::{Running, Sighting, line_with};

const PROGRAM: &str = "runtimes/python/loops.py";
const VALUES: &str = "runtimes/python/values.py";

fn start(mode: &str) -> Running {
    Running::start(Command::new("python3").arg(fixtures::source(PROGRAM)).arg(mode))
}

fn start_values(arguments: &[&str]) -> Running {
    Running::start(Command::new("python3").arg(fixtures::source(VALUES)).args(arguments))
}

/// As they were read during the pause.
fn variables_of<'a>(seen: &'a Sighting, function: &str) -> &'a [Variable] {
    &seen.sample.variables[seen.depth_of(function).unwrap()].1
}

#[track_caller]
fn at<'a>(variables: &'a [Variable], path: &str) -> &'a Value {
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    let Some(found) = variables.iter().find(|variable| variable.name == name) else {
        panic!("there is no `{name}` in {variables:#?}")
    };
    if rest.is_empty() { &found.value } else { at(&found.value.fields, rest) }
}

fn integer(number: i128) -> Kind {
    Kind::Number(Number::Integer(number))
}

fn cursor(position: u64, length: u64) -> Kind {
    Kind::Cursor { position, length: Some(length) }
}

fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    wait_until(&format!("{what} is seen"), || {
        found = look();
        found.is_some()
    });
    found.unwrap()
}

fn regex_of(running: &Running, function: &str) -> Option<RegexMatch> {
    let sample = running.find_in(function).sample;
    running.reader.regex(&sample.calls, &sample.still, &[], &sample.memory)
}

#[test]
fn a_loop_is_named_by_its_first_line() {
    let seen = start("endless").find_in("spin");
    let depth = seen.depth_of("spin").unwrap();
    assert_eq!(seen.depth_of("serve"), Some(depth + 1));
    assert_eq!(seen.places[depth].1, line_with(PROGRAM, "loop: endless"));
    assert!(seen.sample.calls.is_whole);
}

#[test]
fn garbage_does_no_harm() {
    fuzz::survives_garbage(&start("endless"), "spin");
}

#[test]
fn garbage_among_values_does_no_harm() {
    fuzz::survives_garbage(&start_values(&["scalars"]), "nap");
    fuzz::survives_garbage(&start_values(&["iterators"]), "nap");
    fuzz::survives_garbage(&start_values(&["backtrack", "match"]), "backtrack");
}

#[test]
fn numbers_lengths_and_attributes_are_read_under_their_names() {
    let seen = start_values(&["scalars"]).find_in("nap");
    let variables = variables_of(&seen, "scalars");
    let text = |length, start: &str| Kind::Text { length, start: start.into() };
    let collection = |length| Kind::Collection { length };
    for (path, kind) in [
        ("argument", integer(-3)),
        ("shared", integer(8)),
        ("cell", integer(5)),
        ("zero", integer(0)),
        ("wide", integer(-1 << 100)),
        ("huge", Kind::BigInteger { bits: 1001 }),
        ("real", Kind::Number(Number::Float(1.5))),
        ("nothing", Kind::Constant("None")),
        ("truth", Kind::Constant("True")),
        ("ascii_text", text(100, &"a".repeat(Value::MOST_CHARACTERS))),
        ("latin", text(2, "é!")),
        ("wide_text", text(2, "☃\n")),
        ("word", text(3, "own")),
        ("raw", text(3, "\u{ff}\0a")),
        ("buffer", text(3, "abc")),
        ("items", collection(3)),
        ("pair", collection(1)),
        ("table", collection(2)),
        ("members", collection(3)),
        ("queue", collection(200)),
        ("counts", collection(2)),
        ("text_stream", cursor(2, 6)),
        ("byte_stream", cursor(3, 5)),
        ("deep.pos", integer(4)),
        ("deep.child.x", integer(1)),
        ("deep.child.child.pos", integer(4)),
        ("opened.pos", integer(4)),
        ("opened.added", integer(9)),
    ] {
        assert_eq!(at(variables, path).kind, kind, "{path}");
    }
    assert_eq!(variables[0].name, "argument");
    assert_eq!(at(variables, "deep.child").class, "Node");
    for path in ["deep.child.child.child", "ring.child", "inner"] {
        assert_eq!(at(variables, path).fields, [], "{path}");
    }
}

#[test]
fn a_value_reads_like_python_and_is_cut_short() {
    let running = start_values(&["scalars"]);
    let seen = running.find_in("nap");
    let text =
        |name| running.reader.text(at(variables_of(&seen, "scalars"), name), &seen.sample.memory).unwrap();
    assert_eq!(text("items"), r#"[1, "two", [3.0]]"#);
    assert_eq!(text("table"), r#"{"a": None, 2: (3, 4)}"#);
    assert_eq!(["pair", "raw", "wide_text"].map(text), ["(1,)", r#"b"\xff\x00a""#, r#""☃\n""#]);
    assert!(text("deep").starts_with("<Plain at 0x"));
    assert!(text("ascii_text").ends_with(r#"aa...""#));
    assert!(text("long_list").ends_with(", ...]") && text("long_list").len() < 150);
}

#[test]
fn each_kind_of_iterator_says_how_far_it_has_come() {
    let running = start_values(&["iterators"]);
    let seen = running.find_in("nap");
    // So many frames may be more than one pause has time for, and the thread sleeps.
    let loops: Vec<Value> = (seen.sample.calls.list.iter().zip(&seen.places))
        .filter(|(_, (place, _))| place.function.as_deref() == Some("third_item"))
        .map(|(call, _)| running.reader.variables(call, &seen.sample.memory).pop().unwrap().value)
        .collect();
    let [repeated, endless, falling, offset, of_ten @ ..] = &loops[..] else { panic!("{loops:#?}") };
    assert_eq!([&repeated.kind, &endless.kind], [&Kind::Object; 2]);
    assert_eq!(at(&repeated.fields, "item").kind, integer(2));
    // Since 3.12 a range's iterator forgets where it began.
    assert!([cursor(3, 10), cursor(8, 15)].contains(&offset.kind), "{offset:?}");
    assert!([cursor(3, 10), Kind::Collection { length: 7 }].contains(&falling.kind), "{falling:?}");
    assert_eq!(of_ten.len(), 28);
    let wrong: Vec<_> = of_ten.iter().filter(|value| value.kind != cursor(3, 10)).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn only_the_iterators_of_the_loops_around_are_given() {
    let seen = start_values(&["nested"]).find_in("nap");
    // Before 3.12 a comprehension has a frame of its own.
    let frames = seen.sample.variables[..=seen.depth_of("nested").unwrap()].iter().rev();
    let cursors: Vec<_> = (frames.flat_map(|(_, variables)| variables))
        .filter(|variable| matches!(variable.value.kind, Kind::Cursor { .. }))
        .map(|variable| (&*variable.name, variable.value.kind.clone()))
        .collect();
    assert_eq!(cursors, [("rows", cursor(1, 2)), ("holder.child", cursor(3, 4)), ("", cursor(5, 8))]);
}

#[test]
fn a_modules_variables_are_its_globals_without_its_definitions() {
    let seen = start_values(&["module"]).find_in("nap");
    let variables = variables_of(&seen, "<module>");
    assert_eq!(
        ["ROUNDS", "turn", ""].map(|name| at(variables, name).kind.clone()),
        [integer(7), integer(1), cursor(2, 7)]
    );
    assert!(!variables.iter().any(|variable| ["re", "nap", "Plain", "__name__"].contains(&&*variable.name)));
}

#[test]
fn a_loops_globals_and_literal_bounds_are_its_surroundings() {
    let running = start_values(&["bounded"]);
    let seen = running.find_in("nap");
    let call = &seen.sample.calls.list[seen.depth_of("bounded").unwrap()];
    let found = running.reader.surroundings(call, &seen.sample.memory);
    let mut found: Vec<_> = found.iter().map(|found| (&*found.name, found.value.kind.clone())).collect();
    found.sort_by_key(|&(name, _)| name);
    let expected = [
        ("1000000000", integer(1_000_000_000)),
        ("99999.5", Kind::Number(Number::Float(99_999.5))),
        ("ROUNDS", integer(7)),
        ("backlog", Kind::Collection { length: 3 }),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_match_under_way_is_known_by_its_pattern() {
    for how in ["match", "search", "findall", "finditer", "sub"] {
        let running = start_values(&["backtrack", how]);
        let found = wait_for("the match", || regex_of(&running, "backtrack"));
        assert_eq!(found, RegexMatch { pattern: Some("(a+)+$".into()), subject_length: Some(61) }, "{how}");
    }
}

#[test]
fn a_loop_in_a_substitutions_callback_is_no_match() {
    let running = start_values(&["replace"]);
    assert!((0..10).all(|_| regex_of(&running, "replace").is_none()));
}

#[test]
fn the_interpreters_own_frames_are_left_out() {
    let seen = start_values(&["construct"]).find_in("nap");
    let functions: Vec<_> = seen.places.iter().filter_map(|(place, _)| place.function.as_deref()).collect();
    assert_eq!(functions, ["nap", "__init__", "construct", "<module>"]);
    assert_eq!(seen.sample.calls.list.len(), functions.len());
}

/// In a free-threaded build, such a thread runs its own copy of the instructions.
#[test]
fn a_second_threads_loop_is_named() {
    let running = start_values(&["threads"]);
    let head = wait_for("the loop", || {
        let seen = running.find_in("replace");
        seen.places[seen.depth_of("replace")?].1
    });
    assert_eq!(Some(head), line_with(VALUES, "loop: thread"));
}
