//! Output that nobody reads.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use loopmon_tests::{Host, Process, Signal, fixtures};

use crate::HASTY;

#[test]
fn a_full_pipe_stops_neither_the_watch_nor_its_exit() {
    let host = Host::shared();
    assert!(host.command("mkfifo").arg("pipe").status().unwrap().success());
    let mut pipe = File::options()
        .read(true)
        .write(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(host.path("pipe"))
        .unwrap();
    while pipe.write(&[0; 4096]).is_ok() {}
    let mut target = host.start(fixtures::loops());
    let script = format!("exec \"$0\" watch --pid {} {HASTY} --action kill >pipe", target.pid());
    let mut watch = Process::spawn(host.command("sh").args(["-c", &script]).arg(host.binary()));

    target.start_loop("cycle 6 10");

    target.assert_dies_of(Signal::SIGKILL);
    watch.signal(Signal::SIGTERM);
    watch.finish().assert_code(0);
    assert_eq!(host.incidents()[0]["outcome"], "ended");
}
