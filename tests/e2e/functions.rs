//! `--function` times unmarked functions.

use std::process::Command;
use std::time::Duration;

use loopmon_tests::{Fixture, Host, Json, Process, Watch, fixtures, wait_until};

/// Makes 100 short calls, and one that is held until it is overdue.
fn is_timed(host: &Host, mut target: Process, pattern: &str, name: &str) {
    let mut watch = host.watch(&[&target], &format!("--function {pattern} --bound 200ms"));
    assert_eq!(watch.ready["pids"], serde_json::json!([target.pid()]));
    assert!(watch.ready["functions"].to_string().contains(name), "{}", watch.ready);

    target.run("quick 100");
    target.send("hold");
    let overdue = watch.event("overdue");
    assert_eq!(overdue["pid"], target.pid());
    assert!(overdue.text("function").contains(name), "{overdue}");
    assert!(overdue.number("elapsed_ms") >= 200.0, "{overdue}");

    target.run("release");
    assert!(watch.event("cleared").number("elapsed_ms") >= overdue.number("elapsed_ms"));
    watch.stop_without_alarm();
    assert_eq!(host.bound(name)["calls"], 101);
    target.assert_responsive();
}

fn is_timed_in(fixture: Fixture, pattern: &str, name: &str) {
    let host = Host::shared();
    is_timed(&host, host.start(fixture), pattern, name);
}

#[test]
fn a_c_function() {
    is_timed_in(fixtures::c_calls(), "timed_work", "timed_work");
}

#[test]
fn a_c_function_at_a_fixed_address_without_debug_information() {
    is_timed_in(fixtures::c_calls().flag("-no-pie").flag("-g0"), "timed_w*", "timed_work");
}

#[test]
fn a_cpp_method_by_its_demangled_name() {
    is_timed_in(fixtures::cpp_calls(), "shop::Cart::timed_work", "shop::Cart::timed_work");
}

#[test]
fn a_cpp_method_by_its_mangled_name() {
    is_timed_in(fixtures::cpp_calls(), "_ZN4shop4Cart10timed_workEb", "timed_work");
}

#[test]
fn a_rust_function() {
    is_timed_in(fixtures::rust_calls(), "calls::timed_work", "calls::timed_work");
}

#[test]
fn a_go_function() {
    is_timed_in(fixtures::go_calls(), "main.timed_work", "main.timed_work");
}

fn library() -> String {
    Fixture::new("c/library.c").flag("-shared").flag("-fPIC").build().display().to_string()
}

fn library_user() -> Fixture {
    Fixture::new("c/library_user.c")
}

fn linked_library_user() -> Fixture {
    library_user().flag("-Wl,--no-as-needed").flag(library())
}

#[test]
fn a_function_in_a_linked_library() {
    let host = Host::shared();
    is_timed(&host, host.start(linked_library_user()), "timed_work", "timed_work");
}

#[test]
fn a_function_in_a_library_that_was_opened_before_the_watch() {
    let host = Host::shared();
    let mut target = host.start(library_user());
    target.run(&format!("load {}", library()));
    is_timed(&host, target, "timed_work", "timed_work");
}

/// Nothing announces the probes on newly mapped code, so this calls until a call is seen.
pub fn is_timed_eventually(target: &mut Process, watch: &mut Watch) {
    wait_until("a held call is overdue", || {
        target.send("hold");
        let overdue = watch.event_within(Duration::from_millis(500), "overdue", |_| true);
        target.run("release");
        overdue.is_some_and(|call| call["pid"] == target.pid() && call["function"] == "timed_work")
    });
}

#[test]
fn a_function_in_a_library_that_is_opened_during_the_watch() {
    let host = Host::shared();
    let mut target = host.start(library_user());
    let mut watch = host.watch(&[&target], "--function timed_work --bound 100ms");
    watch.process.expect_stderr("timed_work");

    target.run(&format!("load {}", library()));
    is_timed_eventually(&mut target, &mut watch);
}

#[test]
fn a_function_in_a_library_of_the_watchs_command() {
    let host = Host::shared();
    let mut watch =
        host.watch_command("--function timed_work --bound 100ms", linked_library_user().build(), &[]);
    watch.process.send("hold");
    assert_eq!(watch.event("overdue")["function"], "timed_work");
}

#[test]
fn a_function_in_an_executable_that_was_deleted() {
    let host = Host::shared();
    let program = host.install(&fixtures::c_calls().build(), "old-release");
    let target = Process::start(&mut Command::new(&program));
    std::fs::remove_file(program).unwrap();
    is_timed(&host, target, "timed_work", "timed_work");
}

#[test]
fn another_process_of_the_same_program_is_left_alone() {
    let host = Host::shared();
    let [mut watched, mut bystander] = [(); 2].map(|()| host.start(fixtures::c_calls()));
    let watch = host.watch(&[&watched], "--function timed_work");

    bystander.run("quick 50");
    watched.run("quick 7");

    watch.stop();
    assert_eq!(host.bound("timed_work")["calls"], 7);
}

#[test]
fn a_sleeping_call_is_blocked_and_undisturbed_and_then_cleared() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    let mut watch =
        host.watch(&[&target], "--function timed_sleep --bound 100ms --action kill --patience 0s");

    target.send("sleep");
    assert_eq!(watch.event("overdue")["tid"], target.pid());
    let verdict = watch.event_where("verdict", |verdict| verdict["verdict"] == "blocked");
    assert!(verdict.text("reason").contains("epoll"), "{verdict}");

    target.run("release");
    assert_eq!(target.expect("woke"), "by input");
    assert_eq!(watch.event("cleared")["tid"], target.pid());
    watch.stop_without_alarm();
}
