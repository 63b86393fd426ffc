//! PostgreSQL, as a lone backend that reads statements from its input and opens no socket.

use std::os::unix::process::CommandExt;

use loopmon_runtimes::Memory;
use loopmon_tests::shop::debian;
use loopmon_tests::{Process, wait_until};

use crate::subject::Subject;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

#[test]
fn the_running_statement_is_read() {
    let (folder, is_root) = (tempfile::tempdir().unwrap(), nix::unistd::geteuid().is_root());
    std::os::unix::fs::chown(&folder, is_root.then_some(NOBODY), None).unwrap();
    let run = |program: &str, arguments: &[&str]| {
        let mut command = debian(program);
        command.args(arguments).env("PGDATA", folder.path()).current_dir(&folder);
        Process::spawn(if is_root { command.uid(NOBODY).gid(NOBODY) } else { &mut command })
    };
    run("initdb", &["--no-sync", "--no-locale", "--auth=reject"]).finish().assert_code(0);
    let mut backend = run("postgres", &["--single", "-F", "postgres"]);
    backend.expect_anywhere("stand-alone backend");

    let subject = Subject::open(backend.pid());
    let reader = subject.reader().expect("the server is not known");
    let statement = || reader.statement(&Memory::new(subject.pages.clone()));
    assert_eq!(statement(), None);
    backend.send("select pg_sleep(600)");
    wait_until("the statement is seen", || statement().as_deref() == Some("select pg_sleep(600)"));
    backend.signal(nix::sys::signal::Signal::SIGINT);
    wait_until("the statement is gone", || statement().is_none());
    // The server's shared memory outlives it unless it exits by itself.
    backend.close_input();
    backend.wait();
}
