//! Code that is replaced under a watch runs as it was written, and is timed again.

use std::path::{Path, PathBuf};
use std::process::Command;

use loopmon_tests::{Fixture, Host, Process, Watch, fixtures};

use crate::functions::is_timed_eventually;

const TIMING: &str = "--function timed_* --bound 100ms";
const FIRST_ANSWER: &str = "6";
const SECOND_ANSWER: &str = "c3000000";

fn answer(target: &mut Process) -> String {
    target.send("answer");
    target.expect("answer")
}

/// Release 2 is beside it, as `next`.
fn install_releases(host: &Host, release: fn(u32) -> Fixture) -> PathBuf {
    // A guest's busybox has no `install`.
    for (number, name) in [(1, "current"), (2, "next")] {
        assert!(host.command("cp").arg(release(number).build()).arg(name).status().unwrap().success());
    }
    host.path("current")
}

fn start_plugin_host(host: &Host, library: &Path) -> Process {
    Process::start(host.command(Fixture::new("c/plugin_host.c").build()).arg(library))
}

fn watch_first_release(host: &Host, target: &mut Process) -> Watch {
    let mut watch = host.watch(&[target], TIMING);
    assert_eq!(answer(target), FIRST_ANSWER);
    is_timed_eventually(target, &mut watch);
    watch
}

#[track_caller]
fn assert_second_release_runs_and_is_timed(target: &mut Process, watch: &mut Watch) {
    assert_eq!(answer(target), SECOND_ANSWER);
    watch.take_events(std::time::Duration::ZERO);
    is_timed_eventually(target, watch);
    assert_eq!(answer(target), SECOND_ANSWER);
}

#[track_caller]
fn reload_library_after(deployment: &str) {
    let host = Host::shared();
    let mut target = start_plugin_host(&host, &install_releases(&host, fixtures::plugin));
    let mut watch = watch_first_release(&host, &mut target);

    target.run(&format!("reload {deployment}"));

    assert_second_release_runs_and_is_timed(&mut target, &mut watch);
}

#[test]
fn a_library_that_is_overwritten_and_opened_again_runs_as_written() {
    reload_library_after("cat next >current");
}

#[test]
fn even_if_it_keeps_its_size_and_time() {
    reload_library_after("touch -r current next && cp -p next current");
}

#[test]
fn a_library_that_is_replaced_by_a_rename_is_timed_again() {
    reload_library_after("mv next current");
}

#[test]
fn a_program_that_is_overwritten_and_executed_again_runs_as_written() {
    let host = Host::shared();
    let mut target = Process::start(&mut host.command(install_releases(&host, fixtures::plugin_program)));
    let mut watch = watch_first_release(&host, &mut target);

    target.send("become cat next >current && exec ./current");
    target.expect("ready");

    assert_second_release_runs_and_is_timed(&mut target, &mut watch);
}

#[test]
fn a_library_that_is_open_for_writing_is_not_probed_until_it_is_closed() {
    let host = Host::shared();
    let library = install_releases(&host, fixtures::plugin);
    let mut target = start_plugin_host(&host, &library);
    let script = r#"exec 3>>"$0"; echo ready; read -r _"#;
    let mut writer = Process::start(Command::new("sh").args(["-c", script]).arg(&library));

    let mut watch = host.watch(&[&target], TIMING);
    watch.process.expect_stderr("cannot probe current: it is open for writing");
    target.run("reload cat next >current");
    assert_eq!(answer(&mut target), SECOND_ANSWER);

    writer.close_input();
    writer.wait();
    assert_second_release_runs_and_is_timed(&mut target, &mut watch);
}
