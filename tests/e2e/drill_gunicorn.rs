//! The recipes for gunicorn, on the real server and a real hang in python-dateutil.

use std::time::{Duration, Instant};

use loopmon_tests::fixtures::MODULES;
use loopmon_tests::{Check, Fixture, Get, Host, Json, Pid, Process, procfs, python_packages, wait_until};

const HANG: &str = "/next?interval=0";

struct Gunicorn {
    master: Process,
    port: u16,
}

impl Gunicorn {
    fn start(host: &Host, flags: &str) -> Self {
        Self::serving("calendar_app", host, flags)
    }

    fn serving(application: &str, host: &Host, flags: &str) -> Self {
        let packages = python_packages(&["gunicorn==23.0.0", "python-dateutil==2.9.0.post0"]);
        let mut command = host.command("python3");
        command.env("PYTHONPATH", packages).env("PYTHONDONTWRITEBYTECODE", "1");
        command.args(["-m", "gunicorn", "--bind", "127.0.0.1:0", application, "--pythonpath"]);
        let mut master = Process::spawn(command.arg(Fixture::new("servers").source()).args(flags.split(' ')));
        let listening = master.expect_stderr("Listening at");
        let port = listening.rsplit(':').next().unwrap().split(' ').next().unwrap().parse().unwrap();
        Self { master, port }
    }

    /// Returns once a worker has taken the request.
    fn request(&mut self, path: &str) -> (Get, Pid) {
        let request = Get::send(self.port, path);
        let taken = self.master.expect_stderr(&format!("taken {} ", path.split('?').next().unwrap()));
        (request, taken.rsplit(' ').next().unwrap().parse().unwrap())
    }

    fn median_latency(&mut self) -> Duration {
        let mut times = [(); 9].map(|()| {
            let began = Instant::now();
            assert_eq!(Get::send(self.port, "/work").status(), Some(200));
            began.elapsed()
        });
        times.sort();
        times[4]
    }
}

#[test]
fn only_the_stuck_sync_worker_ends() {
    let host = Host::alone();
    let mut gunicorn = Gunicorn::start(&host, "--workers 3 --timeout 0");
    let mut watch =
        host.watch(&[&gunicorn.master], "--action terminate --first-signal SIGABRT --patience 2s");
    let (stuck, worker) = gunicorn.request(HANG);
    let (computing, _) = gunicorn.request("/compute?seconds=6");
    let (sleeping, _) = gunicorn.request("/sleep?seconds=6");

    let incident = watch.incident("ended");
    assert_eq!(incident["pid"], worker);
    assert!(incident["loop"].text("file").ends_with("rrule.py"), "{incident:#}");
    assert_eq!(incident["signals"].as_array().unwrap().len(), 1, "{incident:#}");
    assert!(incident["connections"].to_string().contains(&stuck.client_address()), "{incident:#}");
    gunicorn.master.expect_stderr(&format!("Error handling request {HANG}"));
    assert_eq!([stuck.status(), computing.status(), sleeping.status()], [Some(500), Some(200), Some(200)]);
    assert_eq!(gunicorn.request("/next?interval=1").0.status(), Some(200));
    let incidents = watch.stop().events("incident");
    assert!(incidents.iter().all(|told| told["id"] == incident["id"]), "{incidents:#?}");
}

#[test]
fn a_workers_own_handlers_do_not_make_a_short_loop_a_wait() {
    let host = Host::shared();
    let mut gunicorn = Gunicorn::start(&host, "--workers 1 --timeout 0");
    let (_stuck, worker) = gunicorn.request("/last?interval=0");
    Check::run(&mut host.loopmon(&format!("check --json --timeout 30s {worker}")))
        .assert_verdict("repeating");
}

#[test]
fn a_short_timeout_of_gunicorns_own_kills_all_three() {
    let host = Host::shared();
    let mut gunicorn = Gunicorn::start(&host, "--workers 3 --timeout 3");
    let requests = [HANG, "/compute?seconds=6", "/sleep?seconds=6"].map(|path| gunicorn.request(path).0);
    assert!(requests.into_iter().all(|request| request.status() != Some(200)));
}

#[test]
#[ignore = "long: waits out the default patience and grace"]
fn with_the_defaults_of_both_loopmon_acts_before_gunicorns_timeout() {
    let host = Host::alone();
    let mut gunicorn = Gunicorn::start(&host, "--workers 1");
    let mut watch = host.watch(&[&gunicorn.master], "--action terminate");
    let (stuck, worker) = gunicorn.request(HANG);

    let incident = watch.incident("ended");
    assert_eq!(incident["pid"], worker);
    // A sync worker takes SIGTERM as a request to finish its work first.
    assert!(incident["signals"].to_string().contains("SIGKILL"), "{incident:#}");
    assert_eq!(stuck.status(), None);
    gunicorn.master.signal(loopmon_tests::Signal::SIGINT);
    assert!(!gunicorn.master.finish().stderr.contains("WORKER TIMEOUT"));
}

#[test]
#[ignore = "long: waits out a timeout and a drain"]
fn a_threaded_worker_is_drained_and_latency_comes_back() {
    let host = Host::alone();
    let mut gunicorn = Gunicorn::start(&host, "--workers 1 --threads 4 --timeout 5");
    let (stuck, worker) = gunicorn.request(HANG);
    wait_until("gunicorn's timeout is long past", || procfs::cpu_time(worker) > Duration::from_secs(7));
    let while_stuck = gunicorn.median_latency();

    let mut watch = host.watch(&[&gunicorn.master], "--action terminate --patience 1s --grace 8s");
    watch.event_where("verdict", Json::is_loop);
    let (bystander, its_worker) = gunicorn.request("/sleep?seconds=4");
    let incident = watch.incident("ended");

    assert_eq!((its_worker, &incident["pid"]), (worker, &worker.into()));
    assert_ne!(incident["tid"], worker);
    assert!(incident["loop"].text("file").ends_with("rrule.py"), "{incident:#}");
    assert_eq!([stuck.status(), bystander.status()], [None, Some(200)]);
    let afterwards = gunicorn.median_latency();
    println!("median latency: {while_stuck:?} beside the stuck thread, {afterwards:?} afterwards");
    assert!(2 * afterwards < while_stuck);
}

#[test]
#[ignore = "long: the same as in C"]
fn the_nine_modules_are_ended() {
    let host = Host::shared();
    let mut gunicorn = Gunicorn::serving("modules_app", &host, "--workers 2 --timeout 0");
    let mut watch = host.watch(&[&gunicorn.master], "--action kill --patience 300ms");
    for (module, _, _, endless) in MODULES {
        let (_stuck, worker) = gunicorn.request(&format!("/{module}?x={}", endless.replace(' ', "&y=")));
        assert_eq!(watch.incident("ended")["pid"], worker, "{module}");
    }
}
