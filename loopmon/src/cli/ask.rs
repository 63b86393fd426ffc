//! `watch --action ask`: shows the evidence, and lets the user decide. Watching goes on meanwhile.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::mpsc;
use std::time::SystemTime;

use nix::sys::termios::{FlushArg, tcflush};

use super::print::{self, Escaped};
use crate::agent::Remote;
use crate::model::{Action, Event, Incident, Observer, Outcome};

/// Passes every event on, and the questions to the user as well.
struct Relay {
    printer: Box<dyn Observer>,
    news: mpsc::Sender<Incident>,
}

pub struct Questions(mpsc::Receiver<Incident>);

pub fn relay(printer: Box<dyn Observer>) -> (Box<dyn Observer>, Questions) {
    let (news, questions) = mpsc::channel();
    (Box::new(Relay { printer, news }), Questions(questions))
}

impl Observer for Relay {
    fn event(&mut self, time: SystemTime, event: &Event) {
        self.printer.event(time, event);
        match event {
            Event::Question(incident) => drop(self.news.send((**incident).clone())),
            Event::Incident(incident) if incident.outcome != Outcome::StillLooping => {
                drop(self.news.send((**incident).clone()));
            }
            _ => {}
        }
    }

    fn warning(&mut self, message: &str) {
        self.printer.warning(message);
    }
}

impl Questions {
    pub fn put_to_user(self, agent: Remote) -> io::Result<()> {
        std::thread::Builder::new().name("ask".into()).spawn(move || self.ask_each(&agent)).map(drop)
    }

    /// One at a time, so that an answer can only be about the incident on the screen.
    fn ask_each(self, agent: &Remote) {
        let mut waiting = BTreeMap::new();
        loop {
            let first = if waiting.is_empty() { self.0.recv().ok() } else { None };
            if first.is_none() && waiting.is_empty() {
                return;
            }
            waiting
                .extend(first.into_iter().chain(self.0.try_iter()).map(|incident| (incident.id, incident)));
            waiting.retain(|_, incident| incident.outcome == Outcome::StillLooping);
            let Some((id, incident)) = waiting.pop_first() else { continue };
            match ask(&incident) {
                Ok(Some(action)) => agent
                    .act(id, action, incident.thread.judgement.place)
                    .wait()
                    .flatten()
                    .err()
                    .into_iter()
                    .for_each(|why| print::warning(&format!("{why:#}"))),
                Ok(None) => {}
                Err(_) => {
                    return print::warning(
                        "there is nobody to ask on standard input, so loops are only reported",
                    );
                }
            }
            // What was asked again meanwhile has had its answer.
            waiting.extend(
                self.0.try_iter().filter(|again| again.id != id).map(|incident| (incident.id, incident)),
            );
        }
    }
}

/// On standard error, which leaves standard output to the events.
fn ask(incident: &Incident) -> io::Result<Option<Action>> {
    // A key that was pressed earlier is no answer to this.
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    let mut text = vec![b'\n'];
    print::story(&mut text, incident)?;
    if incident.not_cancelled.is_none() {
        write!(text, "\nAnswer c to cancel the stuck call, and keep the process.")?;
    }
    write!(text, "\nEnd pid {} ({})? [y/N] ", incident.pid, Escaped(&incident.command))?;
    anstream::stderr().write_all(&text)?;
    let answer = io::stdin().lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
    Ok(match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(Action::Terminate),
        "c" | "cancel" => Some(Action::Cancel),
        _ => None,
    })
}
