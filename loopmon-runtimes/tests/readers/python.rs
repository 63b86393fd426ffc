//! CPython.

use std::process::Command;

use loopmon_tests::fixtures;

use crate::fuzz;
use crate::harness::{Running, line_with};

const PROGRAM: &str = "runtimes/python/loops.py";

fn start(mode: &str) -> Running {
    Running::start(Command::new("python3").arg(fixtures::source(PROGRAM)).arg(mode))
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
