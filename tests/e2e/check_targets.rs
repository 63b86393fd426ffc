//! `check` on targets that change under it, or that are very large.

use loopmon_tests::{Check, Host, Json, Process, Signal, fixtures, procfs, wait_until};

const LITTLE_MEMORY: u64 = 100 << 20;

/// A thread that only computes gives up its CPU once for each pause.
fn pauses_of(target: &Process) -> u64 {
    procfs::status(target.pid(), "voluntary_ctxt_switches").unwrap().parse().unwrap()
}

/// Has a looping target react after `pauses` pauses. The first is for its stack, the second for a replica,
/// and a third would confirm the loop.
fn check_across(host: &Host, reaction: &str, pauses: u64) -> Check {
    for _ in 0..100 {
        let mut target = host.start(fixtures::checked());
        target.run(&format!("on_signal {reaction}"));
        target.start_loop("cycle");
        let before = pauses_of(&target);
        let mut check = host.start_check(&target, "--timeout 60s");
        let is_free = || procfs::status(target.pid(), "TracerPid").unwrap() == "0";
        if !check.hold_when(|| pauses_of(&target) == before + pauses && is_free()) {
            continue;
        }

        target.signal(Signal::SIGUSR1);
        target.expect("caught");
        match reaction {
            "exit" => drop(target.wait()),
            "exec" => drop(target.expect("ready")),
            _ => {}
        }
        let check = check.finish();
        assert_eq!(check.finished.stderr, "");
        if reaction == "exec" {
            target.assert_responsive();
        }
        return check;
    }
    panic!("the look was never caught after {pauses} pauses")
}

#[test]
fn a_target_that_exits_in_mid_look_has_finished() {
    let host = Host::alone();
    for pauses in [1, 2] {
        let check = check_across(&host, "exit", pauses);
        check.assert_verdict("busy");
        assert!(check.reason().contains("finished"), "{}", check.reason());
    }
}

#[test]
fn a_target_that_execs_in_mid_look_is_not_judged_by_its_old_program() {
    let host = Host::alone();
    for pauses in [1, 2] {
        let check = check_across(&host, "exec", pauses);
        check.assert_verdict("unknown");
        assert!(check.reason().contains("started another program"), "{}", check.reason());
    }
}

#[test]
fn a_target_that_forks_in_mid_look_is_judged_as_before() {
    let host = Host::alone();
    for pauses in [1, 2] {
        let check = check_across(&host, "fork", pauses);
        assert!(check.gravest().is_loop(), "{:#}", check.gravest());
    }
}

#[track_caller]
fn assert_found_cheaply(host: &Host, target: &Process) {
    let (check, peak) = host.start_check(target, "--timeout 30s").finish_weighed();
    assert!(check.gravest().is_loop(), "{:#}", check.gravest());
    assert!(peak < LITTLE_MEMORY, "it took {peak} bytes");
}

#[test]
fn four_gigabytes_of_heap_are_judged_in_little_memory() {
    let host = Host::shared();
    let mut target = host.start(fixtures::checked());
    target.run("heap 4096");
    target.start_loop("cycle");
    assert_found_cheaply(&host, &target);
}

#[test]
fn a_thousand_threads_are_judged_in_little_memory() {
    let host = Host::shared();
    let mut target = host.start(fixtures::kinds());
    target.run("idle 1000");
    let idle = procfs::threads(target.pid()).split_off(1);
    wait_until("they are asleep", || idle.iter().all(|&tid| procfs::is_asleep(tid)));
    target.start_loop("recurring_state");
    assert_found_cheaply(&host, &target);
}

#[test]
fn pages_that_a_target_shares_with_its_child_stay_shared() {
    let host = Host::shared();
    let mut target = host.start(fixtures::checked());
    target.run("heap 32");
    target.run("share");
    let pid = target.start_loop("sweep");
    let unshared = || procfs::bytes(pid, "smaps_rollup", "Private_Dirty").unwrap();
    let before = unshared();

    let check = host.check(&target, "--timeout 30s");

    assert_ne!(check.verdict(), "unknown", "{}", check.reason());
    assert!(unshared() < before + (256 << 10), "from {before} bytes of its own to {}", unshared());
}
