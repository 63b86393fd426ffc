//! `doctor`, the completions and the man pages.

use std::fs;

use loopmon_tests::{Host, Json, Process};

#[test]
fn as_root_every_required_feature_works() {
    let report = Host::shared().run("doctor --json").assert_code(0).json();
    let works =
        |name: &str| report.list("checks").iter().any(|check| check["name"] == name && check["ok"] == true);
    assert!(["ebpf", "uprobes", "ptrace", "sandbox", "exchanges"].into_iter().all(works), "{report:#}");
    assert_eq!(works("replica"), cfg!(target_arch = "x86_64"), "{report:#}");
}

#[test]
fn without_the_capability_it_says_what_is_missing_and_tries_the_rest() {
    let host = Host::shared();
    let mut command = host.command("setpriv");
    let doctor =
        Process::spawn(command.arg("--bounding-set=-sys_admin").arg(host.binary()).arg("doctor")).finish();
    let has_line =
        |words: [&str; 2]| doctor.stdout.lines().any(|line| words.iter().all(|word| line.contains(word)));
    assert!(has_line(["missing", "CAP_SYS_ADMIN"]) && has_line(["ok", "ptrace"]), "{doctor:#?}");
    doctor.assert_code(1);
}

#[test]
fn bash_completes_a_flag_and_each_command_has_a_man_page() {
    let host = Host::shared();
    let script = r#"source <("$0" completions bash); COMP_WORDS=(loopmon attach --pat); COMP_CWORD=2
        _loopmon loopmon --pat attach; echo "${COMPREPLY[@]}""#;
    let completed = Process::spawn(host.command("bash").args(["-c", script]).arg(host.binary())).finish();
    assert_eq!(completed.stdout.trim(), "--patience");

    host.run("manual man").assert_code(0);
    assert!(fs::read_to_string(host.path("man/loopmon.1")).unwrap().contains("doctor"));
    assert!(fs::read_to_string(host.path("man/loopmon-attach.1")).unwrap().contains("patience"));
}
