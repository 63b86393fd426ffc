use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::wait::WaitStatus;
use procfs::process::Process;

use super::*;
use crate::demo::client::{Response, get};
use crate::demo::modules::MODULES;

const PATIENCE: Duration = Duration::from_secs(20);

/// It has one worker, and ends with the thread that started it.
struct Service {
    master: Pid,
    port: u16,
}

fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        thread::sleep(Duration::from_millis(5));
    }
}

impl Service {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let port_file = folder.path().join("port");
        // SAFETY: the child takes no lock but the allocator's, which libc releases at a fork. It closes the
        // other tests' descriptors, and never returns to the code that owns them.
        let master = unsafe {
            match fork().unwrap() {
                ForkResult::Parent { child } => child,
                ForkResult::Child => {
                    libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
                    libc::_exit(run(0, Some(&port_file), 1).is_err().into())
                }
            }
        };
        Self { master, port: wait_for(|| fs::read_to_string(&port_file).ok()).parse().unwrap() }
    }

    fn get(&self, path: &str) -> Response {
        get(self.port, path, PATIENCE).unwrap()
    }

    /// Sends an endless request, and returns once the worker is spinning in it.
    fn hang(&self) -> (Process, thread::JoinHandle<u16>) {
        let (port, path) = (self.port, MODULES[0].path(MODULES[0].endless));
        let request = thread::spawn(move || get(port, &path, PATIENCE).unwrap().status);
        let is_spinning = |process: &Process| {
            process.stat().is_ok_and(|stat| stat.ppid == self.master.as_raw() && stat.utime > 2)
        };
        (wait_for(|| procfs::process::all_processes().unwrap().flatten().find(is_spinning)), request)
    }
}

#[test]
fn good_requests_are_answered_and_bad_ones_refused() {
    let service = Service::start();
    assert_eq!(service.get("/calc2?x=0.8"), Response { status: 200, body: "1.1\n".into() });
    let too_long = format!("/calc1?x={}", "1".repeat(9000));
    for path in ["/calc1", "/calc1?x=7&y=five", "/slow?seconds=-1", "/slow?seconds=NaN", "/a b", &too_long] {
        assert_eq!(service.get(path).status, 400, "{path:.30}");
    }
    assert_eq!(service.get("/calc10?x=1").status, 404);

    let start = Instant::now();
    assert_eq!(service.get("/slow?seconds=0.1").status, 200);
    assert!(start.elapsed() >= Duration::from_millis(100));
}

#[test]
fn an_ended_worker_is_replaced_and_its_client_gets_a_503() {
    let service = Service::start();
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let (worker, request) = service.hang();
        kill(Pid::from_raw(worker.pid), signal).unwrap();
        assert_eq!(request.join().unwrap(), 503);
        assert_eq!(service.get("/calc1?x=7&y=5").status, 200);
    }
}

#[test]
fn sigterm_ends_the_service_and_its_workers() {
    let service = Service::start();
    let (worker, request) = service.hang();
    kill(service.master, Signal::SIGTERM).unwrap();
    assert_eq!(waitpid(service.master, None), Ok(WaitStatus::Exited(service.master, 0)));
    assert_eq!(request.join().unwrap(), 503);
    assert!(!worker.is_alive());
}

#[test]
fn the_service_ends_with_its_parent() {
    let master = thread::spawn(Service::start).join().unwrap().master;
    assert_eq!(waitpid(master, None), Ok(WaitStatus::Exited(master, 0)));
}
