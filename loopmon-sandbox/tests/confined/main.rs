//! Runs this executable as a confined child, and has it misbehave.

mod child;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use loopmon_sandbox::Confined;
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, geteuid, getpgid};

fn soon() -> Instant {
    Instant::now() + Duration::from_secs(30)
}

fn start() -> Confined {
    let child = Confined::spawn("__child").unwrap();
    assert_eq!(child.receive(16, soon()).unwrap(), b"ready");
    child
}

fn ask(child: &Confined, order: &[u8]) -> std::io::Result<Vec<u8>> {
    child.send(order, &[], soon())?;
    child.receive(8 << 20, soon())
}

fn status(pid: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?.trim().to_owned())
}

#[test]
fn large_messages_and_descriptors_reach_the_child() {
    let child = start();
    let large: Vec<u8> = (0..=255).cycle().take(4 << 20).collect();
    assert!(ask(&child, &large).unwrap() == large);
    assert_eq!(ask(&child, b"").unwrap(), b"");

    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"x").and_then(|()| file.rewind()).unwrap();
    child.send(b"read", &[file.as_fd()], soon()).unwrap();
    assert_eq!(child.receive(1, soon()).unwrap(), b"x");
}

#[test]
fn a_forbidden_call_ends_the_child() {
    for order in ["open", "socket", "fork", "signal", "outlive", "huge page", "shared memory"] {
        let child = start();
        assert_eq!(ask(&child, order.as_bytes()).unwrap_err().kind(), ErrorKind::UnexpectedEof, "{order}");
        let ending = child.finish().unwrap();
        assert_eq!((ending.signal(), ending.core_dumped()), (Some(libc::SIGSYS), false), "{order}");
    }
}

#[test]
fn memory_and_cpu_time_are_capped() {
    let child = start();
    assert_eq!(std::fs::read_to_string(format!("/proc/{}/oom_score_adj", child.pid())).unwrap(), "1000\n");
    assert_eq!(ask(&child, b"allocate").unwrap(), [1]);
    assert_eq!(ask(&child, b"spin").unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn the_child_inherits_nothing_and_outlives_the_thread_that_started_it() {
    let _inheritable = nix::unistd::dup(File::open("/dev/null").unwrap()).unwrap();
    let starter = thread::spawn(|| {
        SigSet::all().thread_block().unwrap();
        start()
    });
    let child = starter.join().unwrap();
    assert_eq!(ask(&child, b"hello").unwrap(), b"hello");

    let pid = child.pid();
    for empty in ["SigBlk", "CapEff", "CapPrm", "CapInh", "CapAmb"] {
        assert_eq!(status(pid, empty).unwrap(), "0000000000000000", "{empty}");
    }
    assert_eq!(status(pid, "NoNewPrivs").unwrap(), "1");
    assert_eq!(getpgid(Some(Pid::from_raw(pid as i32))).unwrap().as_raw() as u32, pid);
    let environment = fs::read(format!("/proc/{pid}/environ"));
    if geteuid().is_root() {
        assert_eq!(status(pid, "Uid").unwrap(), "65534\t65534\t65534\t65534");
        assert_eq!(status(pid, "Gid").unwrap(), "65534\t65534\t65534\t65534");
        assert_eq!(status(pid, "Groups").unwrap(), "");
        assert_eq!(environment.unwrap(), b"");
        assert_eq!(fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(), 4);
    } else {
        // It is not dumpable, so not even its own user can look inside.
        assert_eq!(environment.unwrap_err().kind(), ErrorKind::PermissionDenied);
    }
}

#[test]
fn the_child_cannot_flood_or_stall_the_parent() {
    assert_eq!(ask(&start(), b"boast").unwrap_err().kind(), ErrorKind::InvalidData);

    let child = start();
    let shortly = || Instant::now() + Duration::from_millis(200);
    child.send(b"trail off", &[], soon()).unwrap();
    assert_eq!(child.receive(16, shortly()).unwrap_err().kind(), ErrorKind::TimedOut);
    child.send(b"sleep", &[], soon()).unwrap();
    assert_eq!(child.send(&vec![0; 16 << 20], &[], shortly()).unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn descriptors_from_the_child_are_discarded() {
    let child = start();
    let (mut kept, lent) = UnixStream::pair().unwrap();
    child.send(b"return it", &[lent.as_fd()], soon()).unwrap();
    drop(lent);
    assert_eq!(child.receive(16, soon()).unwrap(), b"");
    assert_eq!(child.receive(16, soon()).unwrap(), b"return it");
    // The end of file shows that no copy of the other end is open anywhere.
    kept.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    assert_eq!(kept.read(&mut [0]).unwrap(), 0);
}

#[test]
fn dropping_the_handle_reaps_the_child() {
    let child = start();
    let pid = child.pid();
    child.send(b"sleep", &[], soon()).unwrap();
    drop(child);
    assert_eq!(status(pid, "State"), None);
}

#[test]
fn the_child_dies_with_its_parent() {
    let mut parent = Command::new(std::env::current_exe().unwrap())
        .arg("__parent")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let pid = BufReader::new(parent.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
    let is_alive = || status(pid, "State").is_some_and(|state| !state.starts_with('Z'));
    assert!(is_alive());
    parent.kill().unwrap();
    parent.wait().unwrap();
    let deadline = soon();
    while is_alive() {
        assert!(Instant::now() < deadline, "the child outlived its parent");
        thread::sleep(Duration::from_millis(5));
    }
}
