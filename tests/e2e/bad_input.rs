//! Each mistake gets its cause, its remedy and the documented exit code, and harms no target.

use std::os::unix::process::CommandExt;
use std::path::Path;

use loopmon_tests::{Host, Process, Tmpfs, fixtures};

#[test]
fn without_privileges() {
    let host = Host::shared();
    let mut target = host.start(fixtures::loops());
    let mut watch = host.command(host.install(host.binary(), "loopmon"));
    watch.args(["watch", "--pid", &target.pid().to_string()]).uid(65534).gid(65534);

    Process::spawn(&mut watch).finish().assert_code(1).assert_says(&["root", "sudo"]);
    target.assert_responsive();
}

#[test]
fn no_such_pid() {
    // One more than the kernel ever gives out.
    Host::shared().run("watch --pid 4194304").assert_code(1).assert_says(&["4194304", "no "]);
}

#[test]
fn no_such_command() {
    let host = Host::shared();
    host.run("watch -- ./absent").assert_code(1).assert_says(&["./absent"]);
}

#[test]
fn no_such_user() {
    let host = Host::shared();
    host.run("watch --user no-such-user -- touch ran").assert_code(1).assert_says(&["no-such-user"]);
    assert!(!host.path("ran").exists());
}

#[test]
fn no_such_incident() {
    Host::shared().run("incidents 404").assert_code(1).assert_says(&["404"]);
}

#[test]
fn a_misspelt_function_gets_a_suggestion() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());

    let refusal = host.run(&format!("watch --pid {} --function timed_wrok", target.pid()));

    refusal.assert_code(1).assert_says(&["timed_wrok", "timed_work"]);
    target.assert_responsive();
}

#[test]
fn a_stripped_program_is_named_as_the_cause() {
    let host = Host::shared();
    let mut target = host.start(fixtures::cpp_calls().flag("-s"));

    let refusal = host.run(&format!("watch --pid {} --function shop::Cart::timed_work", target.pid()));

    refusal.assert_code(1).assert_says(&["timed_work", "stripped"]);
    target.assert_responsive();
}

#[test]
fn a_kernel_without_uprobes() {
    let host = Host::shared();
    let mut target = host.start(fixtures::c_calls());
    // Such a kernel has neither the uprobe event source nor tracefs's older interface.
    let _hidden = ["/sys/bus/event_source/devices", "/sys/kernel/tracing", "/sys/kernel/debug"]
        .map(Path::new)
        .map(|folder| folder.exists().then(|| Tmpfs::mount(folder, "ro")));

    let refusal = host.run(&format!("watch --pid {} --function timed_work", target.pid()));

    refusal.assert_code(1).assert_says(&["uprobe", "CONFIG_UPROBE"]);
    target.assert_responsive();
}

#[test]
fn usage_errors_exit_2_and_name_the_argument() {
    let host = Host::shared();
    for (arguments, named) in [
        ("watch", "--pid"),
        ("watch --pid many", "many"),
        ("watch --action explode -- true", "explode"),
        ("watch --first-signal SIGNOPE -- true", "SIGNOPE"),
        ("watch --act-on busy -- true", "busy"),
        ("watch --patience soon -- true", "soon"),
        ("watch --grace 5 -- true", "--grace"),
        ("watch --limit never -- true", "never"),
        ("watch --bound tight -- true", "tight"),
        ("watch --rule mine -- true", "mine"),
        ("watch --rate-limit 5 -- true", "--rate-limit"),
        ("incidents --since yesterday", "yesterday"),
        ("frobnicate", "frobnicate"),
    ] {
        let refusal = host.run(arguments);
        refusal.assert_code(2).assert_says(&[named]);
        assert_eq!(refusal.stdout, "", "{arguments}");
    }
}
