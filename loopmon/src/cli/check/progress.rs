//! Shows on a terminal where the thread is, while its verdict is still being worked out.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crossterm::queue;
use crossterm::terminal::{Clear, ClearType, DisableLineWrap, EnableLineWrap};

use crate::cli::print::{Escaped, words};
use crate::model::{Activity, Evidence, Tid, own_frame};

pub const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// One line on standard error, which is wiped when this is dropped.
pub struct ProgressLine {
    began: Instant,
    /// `None` unless standard error is a terminal.
    text: Option<String>,
    has_place: bool,
}

impl ProgressLine {
    pub fn new() -> Self {
        Self { began: Instant::now(), text: io::stderr().is_terminal().then(String::new), has_place: false }
    }

    /// The first running thread whose stack is known is the one that is shown.
    pub fn note(&mut self, tid: Tid, evidence: &Evidence) {
        let frame = own_frame(&evidence.stack).or(evidence.stack.first());
        if let (Some(text), Some(frame), false) = (&mut self.text, frame, self.has_place)
            && evidence.activity == Activity::Running
        {
            (*text, self.has_place) = (format!("thread {tid} is in {}", words::place(frame)), true);
            self.draw();
        }
    }

    pub fn draw(&self) {
        if let Some(text) = &self.text {
            overwrite(&format!("checking, {:.1} s  {}", self.began.elapsed().as_secs_f64(), Escaped(text)));
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.text.is_some() {
            overwrite("");
        }
    }
}

/// It is only a courtesy, so a terminal that refuses it is no error.
fn overwrite(text: &str) {
    let mut line = vec![b'\r'];
    let _ = queue!(line, Clear(ClearType::CurrentLine), DisableLineWrap)
        .and_then(|()| line.write_all(text.as_bytes()))
        .and_then(|()| queue!(line, EnableLineWrap))
        .and_then(|()| io::stderr().write_all(&line));
}
