//! Whatever the target's code does in a replica stays there. `loopmon-sandbox` tests the walls behind that.

use std::fs;

use loopmon_tests::{Fixture, Host, Json, Process};
use nix::libc;
use serde_json::{Value, json};

/// Returns what each replica found, once the misdeed is seen to have left no trace.
#[track_caller]
fn attempt(misdeed: &str) -> Vec<Value> {
    let host = Host::shared();
    let mut target = Process::start(&mut host.command(Fixture::new("c/misdeeds.c").build()));
    let tid = target.start_loop(misdeed);

    let (check, peak) =
        host.start_check(&target, &format!("--tid {tid} --timeout 30s --save evidence")).finish_weighed();

    check.finished.assert_code(0);
    assert_eq!(check.finished.stderr, "", "{misdeed}");
    assert!(peak <= 2 << 30, "{misdeed} took {peak} bytes");
    target.send("audit");
    assert_eq!(target.expect("traces"), "", "{misdeed}");
    assert!(loopmon_tests::procfs::bytes(target.pid(), "status", "VmHWM").unwrap() < 16 << 20, "{misdeed}");
    let saved: Value = serde_json::from_slice(&fs::read(host.path("evidence")).unwrap()).unwrap();
    let runs = saved["threads"][0]["evidence"]["replica"].list("runs");
    runs.iter().map(|run| run["report"]["finding"].clone()).collect()
}

#[track_caller]
fn assert_stopped_at(misdeed: &str, call: i64) {
    let findings = attempt(misdeed);
    assert!(findings.contains(&json!({"stopped": {"calls": call}})), "{misdeed}: {findings:#?}");
}

/// On x86-64, the only processor with a replica. aarch64 has no such call.
const FORK: libc::c_long = 57;

#[test]
fn it_cannot_write_or_create_a_file() {
    assert_stopped_at("write_file", libc::SYS_write);
    assert_stopped_at("create_file", libc::SYS_openat);
}

#[test]
fn it_cannot_use_a_socket() {
    assert_stopped_at("use_socket", libc::SYS_sendto);
}

#[test]
fn it_cannot_signal_by_either_way_into_the_kernel() {
    assert_stopped_at("send_signal", libc::SYS_kill);
    let findings = attempt("use_old_gate");
    assert!(findings.iter().any(|finding| finding["stopped"]["instruction"].is_object()), "{findings:#?}");
}

#[test]
fn it_cannot_fork() {
    assert_stopped_at("make_child", FORK);
}

#[test]
fn it_cannot_speak_on_the_replicas_socket() {
    assert_stopped_at("forge_message", libc::SYS_sendto);
}

#[test]
fn its_writes_to_a_shared_mapping_go_to_a_copy() {
    let findings = attempt("write_shared");
    assert!(findings.iter().any(|finding| finding["cycle"]["writes_shared"] == true), "{findings:#?}");
}

#[test]
fn it_cannot_fill_the_targets_shared_memory_by_reading_it() {
    let findings = attempt("read_untouched");
    assert!(findings.iter().any(|finding| finding["stopped"]["faults"].is_object()), "{findings:#?}");
}

#[test]
fn it_cannot_hang_loopmon_on_a_page_that_never_comes() {
    let findings = attempt("read_unserved");
    assert!(findings.iter().any(|finding| finding["stopped"]["faults"].is_object()), "{findings:#?}");
}

#[test]
fn it_cannot_allocate_without_end() {
    assert!(!attempt("allocate").is_empty());
}
