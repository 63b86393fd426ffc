//! What is exercised: an HTTP service, which is kept running, or a command, which is run for each input.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use loopmon_inputs::{Request, Row};

use super::child::Child;
use super::guard::News;
use super::{Client, Guard, Input, Url, shell};
use crate::model::{Incident, IncidentKind};

const POLL: Duration = Duration::from_millis(10);
const START_TIME: Duration = Duration::from_secs(60);
/// Past the timeout, for a loop that has been seen to be confirmed.
const CONFIRMATION_TIME: Duration = Duration::from_secs(30);
/// Past the timeout, for the first look at a thread that is at work.
const FIRST_LOOK_TIME: Duration = Duration::from_secs(10);
/// No loop is found sooner, so one that is seen earlier belongs to some other input.
const SHORTEST_HANG: Duration = Duration::from_millis(50);
/// After the last input, for a hang that no answer waits for. A stall that is in sight gets its own time on top.
const LINGERING: std::ops::Range<Duration> = Duration::from_millis(800)..Duration::from_secs(6);

pub struct Program {
    pub command: Vec<OsString>,
    pub user: Option<String>,
}

pub struct Subject {
    urls: Vec<Url>,
    client: Client,
    timeout: Duration,
    /// `None` for a service that is not watched.
    guard: Option<Guard>,
    program: Option<Program>,
    service: Option<Child>,
    /// Hangs that were found while no input was waiting for them.
    strays: Vec<Incident>,
    is_interrupted: Arc<AtomicBool>,
}

pub struct Answer {
    /// HTTP's, or the command's exit code.
    pub status: i32,
    pub is_success: bool,
    pub is_refusal: bool,
}

pub struct Attempt {
    /// `None` if there was none in time.
    pub answer: Option<Result<Answer, String>>,
    pub time: Duration,
    pub news: News,
    /// A shell command.
    pub reproduce: String,
}

impl Subject {
    pub fn new(
        urls: Vec<Url>,
        headers: Vec<(String, String)>,
        timeout: Duration,
        guard: Option<Guard>,
        program: Option<Program>,
    ) -> Result<Self> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        if let Some(url) = urls.iter().find(|url| program.is_some() && url.is_listening()) {
            bail!("something already listens at {url}; stop it, or give --pid in place of the command");
        }
        if let [url] = &urls[..] {
            ensure!(guard.is_some() || url.is_listening(), "nothing listens at {url}");
        }
        let client = Client::new(headers, timeout + CONFIRMATION_TIME);
        let mut subject =
            Self { urls, client, timeout, guard, program, service: None, strays: Vec::new(), is_interrupted };
        subject.keep_running()?;
        Ok(subject)
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn name(&self) -> String {
        self.program.as_ref().map(|program| program.command[0].display().to_string()).unwrap_or_default()
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    pub fn attempt(&mut self, input: &Input) -> Result<Attempt> {
        match &input.request {
            Some(request) => {
                let strays = self.strays.len();
                match self.send(request)? {
                    // The service was ended under it, for another input's hang.
                    Attempt { answer: Some(Err(_)), .. } if self.strays.len() > strays => self.send(request),
                    attempt => Ok(attempt),
                }
            }
            None => self.run(input),
        }
    }

    /// Returns the hangs that belong to no input.
    pub fn finish(&mut self) -> Vec<Incident> {
        let start = Instant::now();
        let is_quiet = |subject: &Self| {
            std::thread::sleep(POLL);
            let may_hang = |guard: &Guard| {
                let longest =
                    LINGERING.end + if guard.sees_a_stall() { guard.stall_after() } else { Duration::ZERO };
                start.elapsed() < LINGERING.start || start.elapsed() < longest && guard.sees_work()
            };
            (!subject.guard.as_ref().is_some_and(may_hang)).then_some(())
        };
        self.wait(is_quiet, true);
        std::mem::take(&mut self.strays)
    }

    fn send(&mut self, request: &Request) -> Result<Attempt> {
        let ((sender, answers), client, own) = (mpsc::channel(), self.client.clone(), request.clone());
        std::thread::Builder::new().name("request".into()).spawn(move || sender.send(client.send(&own)))?;
        let strays = self.strays.len();
        let (response, time, news) = self.wait(|_| answers.recv_timeout(POLL).ok(), false);
        // Whatever still works on the input would hold up the next.
        if response.is_none() && news.hang.is_none() {
            self.stop_service();
        }
        if !matches!(response, Some(Ok(_))) || news.hang.is_some() || self.strays.len() > strays {
            self.keep_running()?;
        }
        let answer = response.map(|response| {
            let response = response.map_err(|error| format!("{error:#}"))?;
            Ok(Answer {
                status: response.status.into(),
                is_success: response.status < 400,
                is_refusal: response.is_refusal(),
            })
        });
        Ok(Attempt { answer, time, news, reproduce: shell::curl(request, &self.client.headers) })
    }

    fn run(&mut self, input: &Input) -> Result<Attempt> {
        let (Some(program), Some(guard)) = (&self.program, &mut self.guard) else {
            bail!("give --url or a command")
        };
        let row = Row { line: 0, value: input.value.clone() };
        let fill = |word: &OsString| word.to_str().map_or(word.clone(), |word| row.fill(word).into());
        let command: Vec<OsString> =
            program.command[..1].iter().cloned().chain(program.command[1..].iter().map(fill)).collect();
        let mut reproduce =
            command.iter().map(|word| shell::quote(&word.to_string_lossy())).collect::<Vec<_>>().join(" ");
        if command == program.command {
            reproduce += &format!(" <<< {}", shell::quote(&input.value.to_string()));
        }

        let child = Child::start(&command, program.user.as_deref(), &format!("{}\n", input.value), guard)?;
        let (exit, time, news) = self.wait(|_| child.process.wait_for_exit(POLL).then_some(()), false);
        let status = match &mut self.guard {
            Some(guard) if exit.is_none() => {
                child.end(guard);
                None
            }
            _ => child.reap(),
        };
        let answer = status.map(|status| match status.code() {
            Some(status) => Ok(Answer { status, is_success: status == 0, is_refusal: status != 0 }),
            None => Err(format!("it died of signal {}", status.signal().unwrap_or_default())),
        });
        Ok(Attempt { answer, time, news, reproduce })
    }

    /// Until `poll` has its result and no loop is in sight, a hang has been ended, or the time is up.
    fn wait<T>(
        &mut self,
        mut poll: impl FnMut(&Self) -> Option<T>,
        is_idle: bool,
    ) -> (Option<T>, Duration, News) {
        let (start, mut news, mut result) = (Instant::now(), News::default(), None);
        let (mut time, mut first_seen) = (Duration::ZERO, None);
        loop {
            if result.is_none() {
                (result, time) = (poll(self), start.elapsed());
            } else {
                std::thread::sleep(POLL);
            }
            self.guard.iter_mut().for_each(|guard| guard.attend(&mut news));
            let sees_a_loop = self.guard.as_ref().is_some_and(Guard::sees_a_loop);
            first_seen = first_seen.or((sees_a_loop || news.hang.is_some()).then_some(time));
            let stall_after = self.guard.as_ref().map_or(Duration::ZERO, Guard::stall_after);
            let is_stray = |hang: &mut Incident| match hang.kind {
                _ if is_idle => true,
                IncidentKind::Stall => result.is_some() || start.elapsed() < stall_after,
                _ => first_seen.is_some_and(|at| at < SHORTEST_HANG),
            };
            self.strays.extend(news.hang.take_if(is_stray));
            if news.hang.is_some() || result.is_some() && !sees_a_loop || self.is_interrupted() {
                return (result, time, news);
            }
            let patience = if is_idle { LINGERING.end + stall_after } else { self.timeout };
            if start.elapsed() > patience + if sees_a_loop { CONFIRMATION_TIME } else { Duration::ZERO } {
                if result.is_none() && !is_idle {
                    self.explain_timeout(start, &mut news);
                }
                return (result, time, news);
            }
        }
    }

    /// Seeks the cause of the hang of an input that was sent at `start`. An answer no longer counts.
    fn explain_timeout(&mut self, start: Instant, news: &mut News) {
        let Some(guard) = &mut self.guard else { return };
        let deadline = Instant::now() + FIRST_LOOK_TIME;
        let lacks_look = |news: &News| news.suspect.is_none() && news.hang.is_none();
        while lacks_look(news) && guard.sees_work() && Instant::now() < deadline {
            std::thread::sleep(POLL);
            guard.attend(news);
        }
        if news.hang.is_none() && !self.is_interrupted.load(Ordering::Relaxed) {
            // What loopmon started is about to be ended in any case. Anything else must have stalled in full.
            let least = if self.program.is_some() { Duration::ZERO } else { guard.stall_after() };
            guard.end_stall(start, least, news);
        }
    }

    /// Starts the service again if it has exited, and waits until it listens.
    fn keep_running(&mut self) -> Result<()> {
        let (deadline, mut has_started) = (Instant::now() + START_TIME, false);
        while !self.urls.is_empty() && self.guard.is_some() && !self.is_interrupted() {
            if let Some(service) = self.service.as_ref().filter(|service| service.process.wait_for_exit(POLL))
            {
                ensure!(!has_started, "the service exited as it started: {}", service.last_output());
                self.stop_service();
            }
            if let (Some(Program { command, user }), Some(guard), None) =
                (&self.program, &mut self.guard, &self.service)
            {
                self.service = Some(
                    Child::start(command, user.as_deref(), "", guard).context("cannot start the service")?,
                );
                has_started = true;
            }
            let Some(silent) = self.urls.iter().find(|url| !url.is_listening()) else { break };
            let output =
                self.service.as_ref().map_or("nothing restarts the service".into(), Child::last_output);
            ensure!(Instant::now() < deadline, "nothing has listened at {silent} for a minute: {output}");
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn stop_service(&mut self) {
        if let (Some(service), Some(guard)) = (self.service.take(), &mut self.guard) {
            service.end(guard);
        }
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        self.stop_service();
    }
}
