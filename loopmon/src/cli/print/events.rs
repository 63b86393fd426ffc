//! A watch's news, as it happens.

use std::io::{self, Write};
use std::time::SystemTime;

use anstyle::Style;

use super::style::{self, DOUBTFUL, FAINT, GOOD, STRONG};
use super::{Escaped, request, words};
use crate::model::Stamped;
use crate::model::{
    Event, Incident, Judgement, Observer, Outcome, Pattern, Pid, Progress, Tid, Verdict, own_frame,
};

const SHOWN_NAMES: usize = 3;
/// The widest label is `repeating`.
const LABEL_WIDTH: usize = 9;

/// Prints events to standard output, and warnings to standard error.
pub struct EventPrinter {
    json: bool,
    failing: bool,
}

impl EventPrinter {
    pub fn new(json: bool) -> Self {
        Self { json, failing: false }
    }
}

impl Observer for EventPrinter {
    fn event(&mut self, time: SystemTime, event: &Event) {
        let written = if self.json {
            super::json(&Stamped::new(time, event))
        } else {
            anstream::stdout().write_all(lines(time, event).as_bytes()).and_then(|()| io::stdout().flush())
        };
        if let (Err(error), false) = (&written, self.failing) {
            super::warning(&format!("cannot write to standard output: {error}. Watching goes on"));
        }
        self.failing = written.is_err();
    }

    fn warning(&mut self, message: &str) {
        super::warning(message);
    }
}

/// One line, and for a verdict perhaps a second with its details.
pub fn lines(time: SystemTime, event: &Event) -> String {
    let (colour, label, text) = headline(event);
    let stamp = humantime::format_rfc3339_seconds(time).to_string();
    let clock = stamp.split_once('T').map_or("", |(_, clock)| clock);
    let mut lines =
        format!("{FAINT}{clock}{FAINT:#} {colour}{label:LABEL_WIDTH$}{colour:#} {}\n", Escaped(&text));
    if let Event::Verdict { thread, .. } = event
        && let Some(details) = details(&thread.judgement)
    {
        lines += &format!("{:indent$}{}\n", "", Escaped(&details), indent = clock.len() + LABEL_WIDTH + 2);
    }
    if let Event::Incident(incident) = event {
        let caller = incident.callers.first().map(|chain| chain.summary.clone());
        let not_cancelled =
            incident.not_cancelled.as_ref().map(|why| format!("It was not cancelled: {why}."));
        for line in request::lines(&incident.serving).into_iter().chain(caller).chain(not_cancelled) {
            lines += &format!("{:indent$}{}\n", "", Escaped(&line), indent = clock.len() + LABEL_WIDTH + 2);
        }
    }
    lines
}

fn headline(event: &Event) -> (Style, String, String) {
    match event {
        Event::Ready { watch, pids, functions } => {
            let pids: Vec<_> = pids.iter().map(Pid::to_string).collect();
            let mut text = match pids.len() {
                0 => format!("{watch} has no process to watch yet"),
                1 => format!("watching pid {}", some_of(&pids)),
                _ => format!("watching pids {}", some_of(&pids)),
            };
            if !functions.is_empty() {
                text += &format!("; timing {}", some_of(functions));
            }
            (STRONG, "ready".into(), text)
        }
        Event::Overdue { pid, tid, call } => {
            let (elapsed, bound) = (words::millis(call.elapsed_ms), words::millis(call.bound_ms));
            let text =
                format!("{}: {} has run for {elapsed} (bound {bound})", who(*pid, *tid), words::call(call));
            (DOUBTFUL, "overdue".into(), text)
        }
        Event::Verdict { pid, thread } => {
            let Judgement { verdict, reason, place, stack, .. } = &thread.judgement;
            let waiting = own_frame(stack).filter(|_| *verdict == Verdict::Deadlocked);
            let place = place
                .as_ref()
                .or(waiting)
                .map(|place| format!(" in {}", words::place(place)))
                .unwrap_or_default();
            let is_stall = !verdict.is_loop() && thread.judgement.progress == Some(Progress::Stalled);
            (
                if is_stall { DOUBTFUL } else { style::verdict(*verdict) },
                verdict.to_string(),
                format!("{}{place}: {reason}", who(*pid, thread.tid)),
            )
        }
        Event::Cleared { pid, tid, elapsed_ms } => (
            GOOD,
            "cleared".into(),
            format!("{}: finished after {}", who(*pid, *tid), words::millis(*elapsed_ms)),
        ),
        Event::Call { pid, function, elapsed_ms, .. } => {
            (FAINT, "call".into(), format!("pid {pid}: {function} took {}", words::millis(*elapsed_ms)))
        }
        Event::Reloaded => (STRONG, "reloaded".into(), "the new configuration is in force".into()),
        Event::Question(incident) => (DOUBTFUL, "question".into(), question(incident)),
        Event::Incident(incident) => (style::outcome(incident.outcome), "incident".into(), outcome(incident)),
    }
}

/// With no time and no colour, for a log. It is not escaped yet.
pub fn summary(event: &Event) -> String {
    let (_, label, text) = headline(event);
    format!("{label}: {text}")
}

pub fn question(incident: &Incident) -> String {
    let Incident { id, pid, command, thread, .. } = incident;
    let finding = words::finding(incident.kind, thread.judgement.verdict);
    let place = thread
        .judgement
        .place
        .as_ref()
        .map(|place| format!(" in {}", words::place(place)))
        .unwrap_or_default();
    format!("#{id} {} ({command}) is {finding}{place}. End it?", who(*pid, thread.tid))
}

fn details(judgement: &Judgement) -> Option<String> {
    // A constant says little beside a variable that moves.
    let variable = judgement.variables.iter().min_by_key(|variable| variable.pattern == Pattern::Constant);
    let parts = [
        variable.map(words::variable),
        judgement.chain.as_ref().map(|chain| chain.summary.clone()),
        (!judgement.unless.is_empty()).then(|| format!("unless {}", judgement.unless.join(", or "))),
        words::progress(judgement),
    ];
    parts.into_iter().flatten().reduce(|all, part| all + "; " + &part)
}

fn outcome(incident: &Incident) -> String {
    let finding = words::finding(incident.kind, incident.thread.judgement.verdict);
    let function = incident.call.as_ref().map(|call| &call.function);
    let function = function.or_else(|| incident.thread.judgement.place.as_ref()?.function.as_ref());
    let subject = function.unwrap_or(&incident.command);
    let response = match (incident.signals.last(), &incident.withheld) {
        _ if incident.outcome == Outcome::Cancelled => String::new(),
        (Some(sent), _) if incident.outcome == Outcome::Ended => format!(" by {}", sent.signal),
        (Some(sent), Some(why)) => format!(" after {} ({why})", sent.signal),
        (Some(sent), None) => format!(" after {}", sent.signal),
        (None, Some(why)) => format!(" (action withheld: {why})"),
        (None, None) if incident.due => " (would have acted; only reporting)".into(),
        (None, None) => String::new(),
    };
    let who = who(incident.pid, incident.thread.tid);
    let outcome = words::outcome(incident.kind, incident.outcome);
    let mut text = format!("#{} {who} ({subject}, {finding}): {outcome}{response}", incident.id);
    if incident.has_ended_process() {
        if incident.ends_container {
            text += ", with its container";
        } else if incident.other_threads > 0 {
            let threads = words::count(incident.other_threads as usize, "other thread", "other threads");
            text += &format!(", with {threads}");
        }
        if let count @ 1.. = incident.connections.count() {
            text += &format!(", cutting {}", words::count(count, "connection", "connections"));
        }
    }
    if let Some(change) = words::change(incident.cpu.cpu_before_percent, incident.cpu.cpu_after_percent) {
        text += &format!(", CPU {change}");
    }
    text
}

fn who(pid: Pid, tid: Tid) -> String {
    if tid == pid.main_thread() { format!("pid {pid}") } else { format!("pid {pid} thread {tid}") }
}

pub(super) fn some_of(names: &[String]) -> String {
    if names.len() <= SHOWN_NAMES + 1 {
        return names.join(", ");
    }
    format!("{} and {} more", names[..SHOWN_NAMES].join(", "), names.len() - SHOWN_NAMES)
}
