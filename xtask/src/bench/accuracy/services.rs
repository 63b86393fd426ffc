//! The testbed's services: one of each build as it is, and one for each of its mutations.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use loopmon_tests::{Fixture, Host, Pid, Process, Signal, fixtures, python_packages};

pub const MUTANT_WORKERS: usize = 2;
const NATIVE_FAULTS: [&str; 6] = [
    "gcd-missing-assignment",
    "search-wrong-arithmetic",
    "probe-missing-clause",
    "length-wrong-value",
    "records-missing-if",
    "drain-missing-call",
];
const PYTHON_FAULTS: [&str; 4] =
    ["search-wrong-arithmetic", "crawl-missing-call", "spaces-missing-assignment", "depth-missing-clause"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Build {
    Marked,
    Unmarked,
    Python,
}

pub struct Service {
    pub build: Build,
    pub fault: Option<&'static str>,
    pub port: u16,
    pub master: Process,
}

pub struct Services(pub Vec<Service>);

impl Services {
    pub fn start(host: &Host) -> Self {
        let with_mutants = |build| {
            let faults = if build == Build::Python { &PYTHON_FAULTS[..] } else { &NATIVE_FAULTS };
            std::iter::once(None)
                .chain(faults.iter().copied().map(Some))
                .map(move |fault| Service::start(host, build, fault))
        };
        Self([Build::Marked, Build::Unmarked, Build::Python].into_iter().flat_map(with_mutants).collect())
    }

    pub fn golden(&self, build: Build) -> &Service {
        self.0
            .iter()
            .find(|service| service.build == build && service.fault.is_none())
            .expect("each build has one")
    }
}

impl Service {
    pub fn start(host: &Host, build: Build, fault: Option<&'static str>) -> Self {
        let workers = if fault.is_some() { MUTANT_WORKERS } else { 4 }.to_string();
        let native = Fixture::new("c/testbed.c");
        let mut command = match build {
            Build::Marked => host.command(native.build()),
            Build::Unmarked => host.command(native.flag("-DLOOPMON_DISABLE").build()),
            Build::Python => {
                let mut python = host.command("python3");
                python.env(
                    "PYTHONPATH",
                    python_packages(&["gunicorn==23.0.0", "python-dateutil==2.9.0.post0"]),
                );
                python.args([
                    "-B",
                    "-m",
                    "gunicorn",
                    "--bind=127.0.0.1:0",
                    "--timeout=0",
                    "testbed",
                    "--pythonpath",
                ]);
                python.arg(fixtures::source("servers")).arg("--workers");
                python
            }
        };
        // The harness's limit on CPU time would end a worker that has served many slow requests.
        let mut master = Process::spawn_for(
            command.arg(workers).env("FAULT", fault.unwrap_or_default()),
            Duration::from_secs(3600),
        );
        let announcement = if build == Build::Python {
            master.expect_stderr("Listening at")
        } else {
            master.expect("ready")
        };
        let port = announcement.rsplit(':').next().unwrap().split(' ').next().unwrap().parse().unwrap();
        Self { build, fault, port, master }
    }
}

/// A request that a worker has taken.
pub struct Call {
    pub worker: Pid,
    answer: BufReader<TcpStream>,
}

impl Call {
    pub fn send(port: u16, path: &str) -> Self {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        let mut answer = BufReader::new(stream);
        let mut body = (&mut answer).lines().map(Result::unwrap).skip_while(|line| !line.is_empty()).skip(1);
        Self { worker: body.next().unwrap_or_else(|| panic!("no answer to {path}")).parse().unwrap(), answer }
    }

    /// Empty if the connection was cut.
    pub fn result_within(&mut self, time: Duration) -> Option<String> {
        let mut line = String::new();
        self.answer.get_ref().set_read_timeout(Some(time)).unwrap();
        (!self.answer.read_line(&mut line).is_err_and(|error| error.kind() == ErrorKind::WouldBlock))
            .then_some(line)
    }

    /// Its connection is still open, so the pid is still its worker's.
    pub fn kill(self) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.worker), Signal::SIGKILL).unwrap();
    }
}
