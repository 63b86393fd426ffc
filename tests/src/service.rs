//! A client of the pre-forking service fixtures.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use crate::{DEADLINE, Fixture, Host, Pid, Process, Watch};

pub struct Service {
    port: u16,
}

impl Service {
    /// Starts the service by itself, and returns its master too.
    #[track_caller]
    pub fn start(fixture: Fixture, workers: u32) -> (Self, Process) {
        let mut master = Process::spawn(Command::new(fixture.build()).arg(workers.to_string()));
        (Self { port: master.expect("ready").parse().unwrap() }, master)
    }

    /// Starts the service as a watch's command.
    #[track_caller]
    pub fn start_watched(host: &Host, fixture: Fixture, workers: u32, flags: &str) -> (Self, Watch) {
        let mut watch = host.watch_command(flags, fixture.build(), &[&workers.to_string()]);
        let ready = watch.process.expect_stderr("ready ");
        (Self { port: ready.trim_start_matches("ready ").parse().unwrap() }, watch)
    }

    /// Returns once a worker has taken the request.
    #[track_caller]
    pub fn request(&self, line: &str) -> Request {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.write_all(format!("{line}\n").as_bytes()).unwrap();
        let mut request = Request { worker: 0, stream: BufReader::new(stream) };
        request.worker = request.read("worker ").expect("no worker took the request").parse().unwrap();
        request
    }
}

pub struct Request {
    pub worker: Pid,
    stream: BufReader<TcpStream>,
}

impl Request {
    /// Waits for the answer. None if the worker died first.
    #[track_caller]
    pub fn result(mut self) -> Option<f64> {
        self.read("result ").map(|result| result.parse().unwrap())
    }

    #[track_caller]
    fn read(&mut self, prefix: &str) -> Option<String> {
        let mut line = String::new();
        self.stream.read_line(&mut line).expect("the worker neither answered nor died");
        Some(line.strip_prefix(prefix)?.trim().to_owned())
    }
}
