//! The forms of `check`, its saved evidence and its errors.

use std::fs;

use loopmon_tests::{Check, Host, Json, Process, fixtures};

#[test]
fn an_idle_process_is_blocked_and_says_on_what() {
    let host = Host::shared();
    let mut target = host.start(fixtures::kinds());
    target.assert_responsive();
    let check = host.check(&target, "");
    check.assert_verdict("blocked");
    assert!(check.reason().contains("read") && check.reason().contains("pipe"), "{}", check.reason());
}

#[test]
fn every_thread_has_its_verdict_and_the_gravest_is_the_processs() {
    let host = Host::shared();
    let mut target = host.start(fixtures::kinds());
    let stuck = target.start_loop("threads 1 stepping_over");
    let working = target.start_loop("threads 1 long_count");

    let check = host.check(&target, "--timeout 40s");
    assert_eq!(check.assert_verdict("runaway")["tid"], stuck);
    assert_eq!(check.thread(working)["verdict"], "busy");
    assert_eq!(check.thread(target.pid())["verdict"], "blocked");

    let one = host.check(&target, &format!("--timeout 40s --tid {working}"));
    one.assert_verdict("busy");
    assert_eq!(one.report.list("threads").len(), 1);
}

#[test]
fn a_parent_names_its_cpu_bound_child_and_the_family_form_judges_it() {
    let host = Host::alone();
    let mut parent = host.start(fixtures::kinds());
    let child = parent.start_loop("child recurring_state");

    let check = host.check(&parent, "");
    check.assert_verdict("blocked");
    assert_eq!(check.report.list("cpu_bound_descendants")[0]["pid"], child);

    let family = Check::run(&mut host.loopmon(&format!("check --json --pid {}", parent.pid())));
    assert_eq!(family.assert_verdict("infinite")["tid"], child);
    assert_eq!(family.report[1]["pid"], parent.pid());
}

#[test]
fn without_an_argument_it_judges_what_burns_cpu() {
    let host = Host::alone();
    let script = r#"mkfifo said; { echo recurring_state; sleep 60; } | "$0" >said &
        grep -q started said; exec "$1" check --json"#;
    let mut namespace = host.command("unshare");
    namespace.args(["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script]);
    let check = Check::run(namespace.arg(fixtures::kinds().build()).arg(host.binary()));
    check.assert_verdict("infinite");
    assert_eq!(check.report.as_array().unwrap().len(), 1, "{:#}", check.report);
    assert_eq!(check.report[0]["command"], "kinds");
}

#[test]
fn its_owner_needs_no_root_and_a_stranger_is_told_what_is_missing() {
    let host = Host::shared();
    let loopmon = host.install(host.binary(), "loopmon");
    let program = host.install(&fixtures::kinds().build(), "kinds");
    let as_user = |user: &str, program| {
        let mut command = host.command("setpriv");
        command
            .args(["--clear-groups", "--reuid", user, "--regid", user, "--pdeathsig", "KILL"])
            .arg(program);
        command
    };
    let mut target = Process::start(&mut as_user("60001", &program));
    target.start_loop("recurring_state");
    let check_as =
        |user| Check::run(as_user(user, &loopmon).args(["check", "--json", &target.pid().to_string()]));

    check_as("60001").assert_verdict("infinite");
    let refused = check_as("60002");
    refused.assert_verdict("unknown");
    assert!(refused.reason().contains("sudo"), "{}", refused.reason());
}

#[test]
fn saved_evidence_gives_the_same_report_without_the_process() {
    let host = Host::shared();
    for kind in ["recurring_state", "stepping_over", "end_of_file", "long_count"] {
        let mut target = host.start(fixtures::kinds());
        target.start_loop(kind);
        let live = host.check(&target, "--timeout 40s --save saved.json");
        drop(target);

        let replayed = Check::run(&mut host.loopmon("check --json --evidence saved.json"));
        assert_eq!(replayed.report, live.report);
        assert_eq!(replayed.finished.status, live.finished.status);
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let host = Host::shared();
    fs::write(host.path("empty"), "\r\n").unwrap();
    fs::write(host.path("newer"), r#"{"schema": 99}"#).unwrap();
    for (arguments, code, cause) in [
        ("4194303", 1, "4194303"),
        ("0", 2, "PID"),
        ("--tid 5", 2, "PID"),
        ("--evidence empty", 1, "empty"),
        ("--evidence newer", 1, "upgrade"),
        ("--evidence absent", 1, "absent"),
    ] {
        host.run(&format!("check {arguments}")).assert_code(code).assert_says(&[cause]);
    }
}

#[test]
fn a_terminal_is_shown_the_place_before_the_verdict() {
    let host = Host::shared();
    let mut target = host.start(loopmon_tests::fixtures::loops());
    target.start_loop("cycle 6 10");
    let check = format!("{} check {}", host.binary().display(), target.pid());
    let shown = loopmon_tests::Process::spawn(host.command("script").args(["-qc", &check, "/dev/null"]))
        .finish()
        .stdout;
    assert!(
        shown
            .find(" is in ")
            .is_some_and(|at| shown[..at].contains("checking, ") && shown[at..].contains("reason")),
        "{shown}"
    );
}
