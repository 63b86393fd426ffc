//! A child that a test talks to, and that cannot outlive the test.

use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd;
use serde_json::Value;

use crate::lines::Lines;
use crate::wait::holds_in_time;
use crate::{DEADLINE, Pid, procfs};

/// Inherited limits, for a runaway that escapes the drop. Unlike an alarm, they do not change a verdict.
const CPU_TIME: Duration = Duration::from_secs(120);
const MEMORY_BYTES: u64 = 8 << 30;

/// Dropping it kills it and its descendants, and prints its output if the test is failing.
pub struct Process {
    description: String,
    child: Child,
    stdin: Option<ChildStdin>,
    pub(crate) stdout: Lines,
    stderr: Lines,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_for(command, CPU_TIME)
    }

    /// With this limit on the CPU time of each of its processes.
    pub fn spawn_for(command: &mut Command, cpu_time: Duration) -> Self {
        let bound = move || {
            setrlimit(Resource::RLIMIT_CPU, cpu_time.as_secs(), cpu_time.as_secs())?;
            setrlimit(Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES)?;
            setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
            Ok(set_pdeathsig(Signal::SIGKILL)?)
        };
        // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
        unsafe { command.pre_exec(bound) };
        let description = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        Self {
            description,
            stdin: child.stdin.take(),
            stdout: Lines::new(child.stdout.take().unwrap()),
            stderr: Lines::new(child.stderr.take().unwrap()),
            child,
        }
    }

    /// Spawns a fixture, and waits until it says that it is ready.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut process = Self::spawn(command);
        process.expect("ready");
        process
    }

    pub fn pid(&self) -> Pid {
        self.child.id().cast_signed()
    }

    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let stdin = self.stdin.as_mut().expect("the input was closed");
        stdin.write_all(format!("{line}\n").as_bytes()).expect("the process is gone");
    }

    /// A fixture exits at the end of its input.
    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    /// Waits for a line of output that starts with `prefix`, and returns the rest of it.
    #[track_caller]
    pub fn expect(&mut self, prefix: &str) -> String {
        let Some(line) = self.stdout.take(DEADLINE, |line| line.starts_with(prefix)) else {
            panic!("{} never said `{prefix}`", self.description)
        };
        line[prefix.len()..].trim().to_owned()
    }

    /// Waits for a line of output that contains `text`.
    #[track_caller]
    pub fn expect_anywhere(&mut self, text: &str) {
        let line = self.stdout.take(DEADLINE, |line| line.contains(text));
        assert!(line.is_some(), "{} never said `{text}`", self.description);
    }

    /// For a test that tries again when nothing comes.
    pub fn has_written_to_stderr(&mut self, text: &str) -> bool {
        self.stderr.text().contains(text)
    }

    /// Waits for a line on standard error that contains `text`, and returns it.
    #[track_caller]
    pub fn expect_stderr(&mut self, text: &str) -> String {
        let Some(line) = self.stderr.take(DEADLINE, |line| line.contains(text)) else {
            panic!("{} never wrote `{text}` to standard error", self.description)
        };
        line
    }

    /// Sends a fixture a command, and waits until it is done.
    #[track_caller]
    pub fn run(&mut self, command: &str) {
        self.send(command);
        self.expect("done");
    }

    /// Starts a loop of [`crate::fixtures::loops`], and returns its thread.
    #[track_caller]
    pub fn start_loop(&mut self, command: &str) -> Pid {
        self.send(command);
        self.expect("started").parse().unwrap()
    }

    /// The fixture is alive, not stopped, and answers.
    #[track_caller]
    pub fn assert_responsive(&mut self) {
        self.send("ping");
        self.expect("pong");
    }

    #[track_caller]
    pub fn assert_dies_of(&mut self, signal: Signal) {
        let status = self.wait();
        assert_eq!(status.signal(), Some(signal as i32), "expected {signal}, found {status}");
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        // Once it is reaped, its pid may be another's.
        assert!(self.is_running(), "{} has exited", self.description);
        kill(unistd::Pid::from_raw(self.pid()), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        assert!(holds_in_time(|| !self.is_running()), "{} did not exit", self.description);
        self.child.wait().unwrap()
    }

    /// For a run that is long even when all is well.
    #[track_caller]
    pub fn finish_within(&mut self, time: Duration) -> Finished {
        self.stdout.take(time, |_| false);
        self.finish()
    }

    /// Waits for the exit and for the end of the output.
    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        let status = self.wait();
        let [stdout, stderr] = [&mut self.stdout, &mut self.stderr].map(|lines| {
            lines.take(DEADLINE, |_| false);
            lines.text()
        });
        Finished { status, stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() {
            // Stopped first, so that a master does not replace its workers meanwhile.
            let _ = kill(unistd::Pid::from_raw(self.pid()), Signal::SIGSTOP);
            for pid in procfs::family(self.pid()) {
                let _ = kill(unistd::Pid::from_raw(pid), Signal::SIGKILL);
            }
        }
        let status = self.child.wait();
        if thread::panicking() {
            let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
            eprintln!(
                "\n=== {}, pid {}: {}",
                self.description,
                self.pid(),
                status.map_or("lost".into(), |status| status.to_string())
            );
            eprintln!("--- stdout\n{stdout}\n--- stderr\n{stderr}");
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn assert_code(&self, code: i32) -> &Self {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }

    /// Standard error contains each of `texts`, in any case.
    #[track_caller]
    pub fn assert_says(&self, texts: &[&str]) -> &Self {
        for text in texts {
            assert!(self.stderr.to_lowercase().contains(&text.to_lowercase()), "no `{text}` in {self:#?}");
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        crate::json::parse(&self.stdout)
    }

    /// The events of one kind, from output with an object a line.
    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.stdout.lines().map(crate::json::parse).filter(|event| event["event"] == kind).collect()
    }
}
