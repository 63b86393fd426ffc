//! `instrument` on files, and the programs that are built from them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use loopmon_tests::{Fixture, Host, Json, Process, fixtures};

fn copy(host: &Host, fixture: &str) -> String {
    let name = fixture.split_once('/').unwrap().1;
    fs::copy(fixtures::source(fixture), host.path(name)).unwrap();
    name.into()
}

fn output(fixture: &Fixture) -> String {
    Process::spawn(&mut Command::new(fixture.build())).finish().assert_code(0).stdout.clone()
}

#[test]
fn in_each_language_the_program_prints_the_same_and_removal_gives_back_the_file() {
    let host = Host::shared();
    for (fixture, marked) in [("c/unmarked.c", 11), ("cpp/unmarked.cpp", 2), ("rust/unmarked.rs", 3)] {
        let name = copy(&host, fixture);
        let report = host.run(&format!("instrument --json --write {name}")).assert_code(0).json();
        let with_markers = report[0].list("loops").iter().filter(|found| !found.list("markers").is_empty());
        assert_eq!(with_markers.count(), marked, "{report:#}");
        assert_eq!(output(&Fixture::new(host.path(&name).to_str().unwrap())), output(&Fixture::new(fixture)));

        assert_eq!(host.run(&format!("instrument {name}")).assert_code(0).stdout, "");
        host.run(&format!("instrument --remove --write {name}")).assert_code(0);
        assert_eq!(fs::read(host.path(&name)).unwrap(), fs::read(fixtures::source(fixture)).unwrap());
    }
}

#[test]
fn its_markers_explain_a_hang_at_the_line_of_the_original() {
    let host = Host::shared();
    let name = copy(&host, "c/unmarked.c");
    host.run(&format!("instrument --write {name}")).assert_code(0);
    let program = Fixture::new(host.path(&name).to_str().unwrap()).build();

    let incident =
        host.watch_command(&format!("{} --action kill", crate::HASTY), program, &["0.1"]).incident("ended");
    let original = fs::read_to_string(fixtures::source("c/unmarked.c")).unwrap();
    assert!(
        original
            .lines()
            .nth(incident["loop"].number("line") as usize - 1)
            .unwrap()
            .contains("while (x != 1.1)")
    );
    assert!(incident["function"] == "climb" && incident.variable("x")["pattern"] == "rising", "{incident:#}");
}

#[test]
fn by_default_it_prints_a_diff_that_git_applies() {
    let host = Host::shared();
    let name = copy(&host, "c/unmarked.c");
    fs::write(
        host.path("markers.diff"),
        host.run(&format!("instrument {name}")).assert_code(0).stdout.clone() + "\n",
    )
    .unwrap();
    assert!(!fs::read_to_string(host.path(&name)).unwrap().contains("LOOPMON"));

    Process::spawn(host.command("git").args(["apply", "-p0", "markers.diff"])).finish().assert_code(0);
    assert_eq!(host.run(&format!("instrument {name}")).stdout, "");
    assert!(host.run(&format!("instrument --list {name}")).stdout.contains("`p->n` may not be evaluated"));
}

#[test]
fn a_broken_file_is_named_and_the_others_keep_their_link_and_mode() {
    let host = Host::shared();
    let (name, broken) = (copy(&host, "c/unmarked.c"), "void f(int n) {\n  while (n != 3) n++\n}\n");
    fs::set_permissions(host.path(&name), Permissions::from_mode(0o640)).unwrap();
    symlink(&name, host.path("link.c")).unwrap();
    fs::write(host.path("broken.c"), broken).unwrap();
    fs::write(host.path("partly.c"), format!("{broken}void g(int n) {{ while (n != 3) n *= 2; }}\n"))
        .unwrap();

    host.run("instrument partly.c").assert_code(0).assert_says(&["partly.c:2: `f` is left out", "1 marked"]);
    let run = host.run("instrument --write broken.c absent.c link.c");
    run.assert_code(1).assert_says(&["broken.c is left alone: line 2", "absent.c"]);
    assert_eq!(fs::read_to_string(host.path("broken.c")).unwrap(), broken);
    assert!(
        host.path("link.c").is_symlink()
            && fs::read_to_string(host.path(&name)).unwrap().contains("LOOPMON_IV")
    );
    assert_eq!(fs::metadata(host.path(&name)).unwrap().permissions().mode() & 0o777, 0o640);
}
