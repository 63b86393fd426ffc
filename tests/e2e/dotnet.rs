//! A loop in .NET is named with no flag, and healthy programs that resemble one are spared.
#![cfg(target_arch = "x86_64")]

use std::process::Command;
use std::time::Duration;

use loopmon_tests::{Check, Fixture, Host, Json, Process};
use serde_json::json;

/// Enough for the runtime to optimise the loop.
const WARM_UP: Duration = Duration::from_millis(400);

fn check(fixture: &Fixture, kind: &str) -> Check {
    let host = Host::shared();
    let mut target = Process::start(Command::new(fixture.build()).arg(kind));
    target.let_run(WARM_UP);
    host.check(&target, "--timeout 40s")
}

#[test]
fn an_endless_loop_is_found_and_named() {
    let fixture = Fixture::new("runtimes/dotnet/Program.cs");
    let source = std::fs::read_to_string(fixture.source()).unwrap();
    let line = source.lines().position(|line| line.ends_with("loop: endless")).unwrap() + 1;
    let check = check(&fixture, "endless");
    // The runtime's signal handlers rule out a proof.
    let thread = check.assert_verdict("repeating");
    assert_eq!(
        thread["loop"],
        json!({"function": "Shop.Program.spin", "file": fixture.source(), "line": line})
    );
    assert!(thread.list("stack").iter().any(|frame| frame["function"] == "Shop.Program.serve"), "{thread:#}");
}

#[test]
fn a_loop_that_the_runtimes_threads_can_end_is_spared() {
    for kind in ["UntilInterrupted", "UntilFinalized"] {
        let check = check(&Fixture::new("runtimes/dotnet/Lookalikes.cs"), kind);
        assert!(["busy", "polling"].contains(&check.verdict()), "{kind}: {:#}", check.gravest());
    }
}
