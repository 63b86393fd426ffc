//! Compiles marked programs, runs them, and reads their markers back. `CC` and `CXX` choose the compilers.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::NumberType;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/markers/fixtures");
const MARKERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../markers");
const C: &str = "${CC:-cc} -std=c99 -Wall -Wextra -pedantic -Werror -I$M/include";
const CPP: &str = "${CXX:-c++} -std=c++11 -xc++ -Wall -Wextra -pedantic -Werror -I$M/include";
const COLLECT: &str = "-ffunction-sections -fdata-sections -Wl,--gc-sections";

/// Runs a script that builds `a.out`, then that program, and returns its bytes.
fn build(script: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("{script} && ./a.out")])
        .envs([("F", FIXTURES), ("M", MARKERS)])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    fs::read(folder.path().join("a.out")).unwrap()
}

fn markers_of(file: &[u8]) -> Markers {
    read(&object::File::parse(file).unwrap())
}

fn operand(operand: &Operand) -> String {
    let number_type = match operand.number_type {
        NumberType::Signed { bytes } => format!("i{}", 8 * bytes),
        NumberType::Unsigned { bytes } => format!("u{}", 8 * bytes),
        NumberType::Float { bytes } => format!("f{}", 8 * bytes),
        NumberType::Pointer => "ptr".into(),
    };
    format!("{}: {number_type}", operand.name)
}

/// A line for each marker in the source, however many copies it has.
fn summary(markers: &Markers) -> BTreeSet<String> {
    let scopes = markers.scopes.iter().flat_map(|scope| {
        assert!(!scope.ends.is_empty(), "{} has no end", scope.name);
        scope.begins.iter().map(|begin| {
            let arguments: Vec<_> = begin.arguments.iter().map(operand).collect();
            format!("{}({})", scope.name, arguments.join(", "))
        })
    });
    let variables = markers.variables.iter().map(|marker| {
        format!("{} {} {}", operand(&marker.variable), marker.comparison, operand(&marker.bound))
    });
    scopes.chain(variables).collect()
}

fn set(lines: &[&str]) -> BTreeSet<String> {
    lines.iter().map(|&line| line.to_owned()).collect()
}

#[test]
fn c_and_cpp_describe_every_kind_of_operand() {
    let expected = set(&[
        "outer()",
        "inlined(n: i32)",
        r#"GET /a, \"b\"(x: f64, single: f32, byte: u8, argv: ptr, argc % 2: i32)"#,
        "x: f64 != 1.1: f64",
        "single: f32 < 2.0: f64",
        "byte: u8 >= -1: i32",
        "changing: i64 <= sizeof text: u64",
        "done: u8 == (short)0: i16",
        "level: i32 > flags.wide: i32",
        "text: ptr != (char *)NULL: ptr",
        r#"argc % 3 | "{%0}\n"[0]: i32 != '"' + 0: i32"#,
        "counted(): i32 < 9u: u32",
    ]);
    for compiler in [C, CPP] {
        for options in ["-O0", "-O2 -fPIC", &format!("-O2 -s {COLLECT}")] {
            let markers = markers_of(&build(&format!("{compiler} {options} $F/marked.c")));
            let mut found = summary(&markers);
            // Whether dead code stays, and how wide a narrow bit-field is, vary with the tools.
            found.remove("n: i32 == 77: i32");
            assert_eq!(found.extract_if(.., |line| line.starts_with("flags.small")).count(), 1);
            assert_eq!(found, expected, "{compiler} {options}");
            let x = markers.variables.iter().find(|marker| marker.variable.name == "x").unwrap();
            assert!(x.file.ends_with("fixtures/marked.c") && x.line == 41, "{x:?}");
        }
    }
}

#[test]
fn an_end_goes_to_its_own_scope_as_far_as_c_can_tell() {
    let end_counts = |options| -> Vec<_> {
        let markers = markers_of(&build(&format!("{C} {options} $F/marked.c")));
        markers.scopes.iter().map(|scope| scope.ends.len()).collect()
    };
    assert_eq!(end_counts("-O2 -s"), [1, 1, 1]);
    assert_eq!(end_counts("-O0"), [2, 1, 2], "two of the scopes share a function");
    assert_eq!(end_counts("-O0 -s"), [3, 3, 3]);
}

#[test]
fn templates_and_inline_functions_survive_linking_and_strip() {
    let expected = set(&[
        "count_to(end: f32)",
        "count_to(end: i32)",
        "walk(colour: u16)",
        "i: f32 < end: f32",
        "i: i32 < end: i32",
        "colour: u16 != Colour::red: u16",
        "words.data(): ptr != nullptr: ptr",
    ]);
    for level in ["-O0", "-O2"] {
        let compile =
            format!("{CPP} {level} -fPIC {COLLECT} -Wno-unused-command-line-argument $F/shared.cpp");
        let script = format!("{compile} -DSECOND -c && {compile} -xnone shared.o && strip a.out");
        assert_eq!(summary(&markers_of(&build(&script))), expected, "{level}");
    }
}

#[test]
fn rust_describes_every_kind_of_operand() {
    let expected = set(&[
        "outer()",
        "generic(left: u8)",
        "GET /a(x: f64, single: f32, big: u64, word.as_ptr(): ptr, -1i16: i16)",
        "left: u8 > 0: u8",
        "x: f64 != 1.1: f64",
        "single: f32 < 2.0: f32",
        "big: u64 <= 5_000_000_000: u64",
        "&big: u64 >= &0: u64",
        r#"{ "{0}%".len() }: u64 == 4: u64"#,
        "word.as_ptr(): ptr != std::ptr::null(): ptr",
    ]);
    for level in [0, 2] {
        let rustc = format!("rustc --edition 2024 -Dwarnings -Copt-level={level}");
        let markers = markers_of(&build(&format!(
            "{rustc} --crate-type rlib --crate-name loopmon_markers $M/rust/src/lib.rs && \
             {rustc} -Cstrip=symbols --extern loopmon_markers -L. $F/marked.rs -o a.out"
        )));
        assert_eq!(summary(&markers), expected, "level {level}");
        let x = markers.variables.iter().find(|marker| marker.variable.name == "x").unwrap();
        assert!(x.file.ends_with("fixtures/marked.rs") && x.line == 26, "{x:?}");
    }
}

#[test]
fn disabled_markers_leave_nothing() {
    for compiler in [C, CPP] {
        let file = build(&format!("{compiler} -DLOOPMON_DISABLE $F/marked.c"));
        assert_eq!(markers_of(&file), Markers::default());
    }
}

#[test]
fn a_marker_that_is_not_on_a_nop_is_ignored() {
    let mut file = build(&format!("{C} -O2 $F/marked.c"));
    let mut markers = markers_of(&file);
    file[markers.variables.remove(0).offset.0 as usize] = 0x55;
    assert_eq!(markers_of(&file), markers);
}

#[test]
fn damaged_notes_and_records_never_move_a_marker() {
    let intact = build(&format!("{C} -O2 $F/marked.c"));
    let offsets = |markers: &Markers| -> BTreeSet<_> {
        let edges = markers.scopes.iter().flat_map(|scope| scope.begins.iter().chain(&scope.ends));
        edges.map(|edge| edge.offset).chain(markers.variables.iter().map(|marker| marker.offset)).collect()
    };
    let real = offsets(&markers_of(&intact));
    let elf = object::File::parse(&*intact).unwrap();
    let positions: Vec<usize> = [".note.stapsdt", ".loopmon.markers", ".rodata"]
        .iter()
        .map(|name| elf.section_by_name(name).unwrap().file_range().unwrap())
        .flat_map(|(start, size)| start as usize..(start + size) as usize)
        .collect();

    let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff)];
    let damage = prop::collection::vec((prop::sample::select(positions), byte), 1..40);
    let config =
        Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&damage, |damage| {
        let mut file = intact.clone();
        for (position, byte) in damage {
            file[position] = byte;
        }
        let markers = markers_of(&file);
        prop_assert!(offsets(&markers).is_subset(&real));
        prop_assert!(names_are_printable(&markers));
        Ok(())
    });
    outcome.unwrap();
}

fn names_are_printable(markers: &Markers) -> bool {
    let names = markers.variables.iter().flat_map(|marker| [&marker.variable.name, &marker.file]);
    names.chain(markers.scopes.iter().map(|scope| &scope.name)).all(|name| !name.contains(char::is_control))
}
