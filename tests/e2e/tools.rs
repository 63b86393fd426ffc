//! The second executable, and how `loopmon` comes to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use loopmon_tests::{Finished, Host, Process};

fn install_tools(host: &Host, name: &str) -> PathBuf {
    host.install(&host.binary().with_file_name("loopmon-tools"), name)
}

fn run(host: &Host, program: &Path, arguments: &str) -> Finished {
    Process::spawn(host.command(program).args(arguments.split(' '))).finish()
}

#[test]
fn loopmon_holds_none_of_the_tools_libraries() {
    let host = Host::shared();
    let symbols =
        |file: &Path| String::from_utf8(host.command("nm").arg(file).output().unwrap().stdout).unwrap();
    let (own, tools) = (symbols(host.binary()), symbols(&host.binary().with_file_name("loopmon-tools")));
    for library in ["rustls", "ureq", "tree_sitter", "quick_xml", "roxmltree", "saphyr"] {
        assert_eq!((own.contains(library), tools.contains(library)), (false, true), "{library}");
    }
}

#[test]
fn the_tools_must_be_beside_loopmon_and_not_another_users() {
    let host = Host::shared();
    let loopmon = host.install(host.binary(), "loopmon");
    fs::write(host.path("a.c"), "void f(int x) { while (x != 3) x = x * 2 % 7; }\n").unwrap();
    assert!(run(&host, &loopmon, "help flow check").assert_code(0).stdout.contains("--replaces"));
    run(&host, &loopmon, "instrument a.c").assert_code(1).assert_says(&["loopmon-tools", "one folder"]);

    let tools = install_tools(&host, "loopmon-tools");
    fs::create_dir(host.path("bin")).unwrap();
    symlink(&loopmon, host.path("bin/link")).unwrap();
    assert!(
        run(&host, &host.path("bin/link"), "instrument a.c").assert_code(0).stdout.contains("LOOPMON_IV")
    );

    chown(tools, Some(4141), None).unwrap();
    run(&host, &loopmon, "instrument a.c").assert_code(1).assert_says(&["insecure", "4141"]);
}

#[test]
fn exercise_starts_loopmon_for_a_user_who_cannot_reach_it() {
    let host = Host::shared();
    fs::create_dir(host.path("private")).unwrap();
    fs::set_permissions(host.path("private"), Permissions::from_mode(0o700)).unwrap();
    let loopmon = host.install(host.binary(), "private/loopmon");
    install_tools(&host, "private/loopmon-tools");
    fs::write(host.path("rows.csv"), "x\n1\n").unwrap();
    let arguments =
        format!("exercise --json --inputs rows.csv --user nobody -- {} --version", loopmon.display());
    let report = run(&host, &loopmon, &arguments).assert_code(0).json();
    assert_eq!(report["services"][0]["inputs"][0]["status"], 0, "{report:#}");
}
