//! A sample of the generated loops of `cargo xtask bench loops`, and the generator itself.

use std::time::Duration;

use loopmon_tests::generated::{self, Fate, Length, Loop, ONE_OF_EACH};
use loopmon_tests::{Host, Json};

fn sample(count: u64, length: Length) -> Vec<Loop> {
    (0..count).map(|number| Loop::new(7, number, length)).collect()
}

#[test]
fn generated_loops_have_their_stated_fate_and_no_undefined_behaviour() {
    let host = Host::shared();
    let loops = sample(8 * ONE_OF_EACH, Length::Short);
    for (one, program) in
        generated::compile(&host, &loops, &["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"])
    {
        let mut target = one.start(&program);
        if one.fate == Fate::Finite {
            assert!(target.wait().success(), "{one}\n{}", one.source);
        } else {
            target.let_run(Duration::from_millis(20));
            assert!(target.is_running(), "{one} ended\n{}", one.source);
        }
    }
}

#[test]
#[ignore = "long: checks dozens of generated loops"]
fn no_finite_loop_of_a_sample_is_accused_and_most_endless_ones_are_found() {
    let host = Host::alone();
    let loops = sample(ONE_OF_EACH, Length::Long);
    let mut missed = Vec::new();
    for (one, program) in generated::compile(&host, &loops, &[]) {
        let check =
            one.check(&host, &program).unwrap_or_else(|| panic!("{one} ended too soon\n{}", one.source));
        match one.fate {
            Fate::Finite => assert_eq!(check.verdict(), "busy", "{one}\n{}{:#}", one.source, check.gravest()),
            Fate::Endless if check.gravest().is_loop() => {}
            Fate::Endless => missed.push(format!("{one}: {}", check.reason())),
        }
    }
    assert!(3 * missed.len() <= loops.len() / 2, "over a third were missed: {missed:#?}");
}

/// Unoptimised, it tests a byte of a register whose other bytes still hold part of a hash.
#[test]
#[ignore = "long: checks one loop many times"]
fn a_loop_is_found_wherever_in_its_pass_the_replica_stops_to_sample() {
    let host = Host::alone();
    let loops = [Loop::new(7, 25, Length::Long)];
    for (one, program) in generated::compile(&host, &loops, &[]) {
        assert!(one.fate == Fate::Endless && one.source.contains("mix(sum)"), "{one}\n{}", one.source);
        for _ in 0..8 {
            let check = one.check(&host, &program).unwrap();
            assert!(check.gravest().is_loop(), "{one}: {}", check.reason());
        }
    }
}
