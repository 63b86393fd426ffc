//! A child's output stream, read as it comes, so that the child never blocks on it.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

pub struct Lines {
    incoming: Receiver<String>,
    all: Vec<String>,
    untaken: Vec<String>,
}

impl Lines {
    pub fn new(stream: impl Read + Send + 'static) -> Self {
        let (sender, incoming) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Self { incoming, all: Vec::new(), untaken: Vec::new() }
    }

    /// The earliest wanted line that was not taken before. None if the stream or the time ends first.
    pub fn take(&mut self, within: Duration, wanted: impl Fn(&str) -> bool) -> Option<String> {
        if let Some(index) = self.untaken.iter().position(|line| wanted(line)) {
            return Some(self.untaken.remove(index));
        }
        let deadline = Instant::now() + within;
        loop {
            let line = self.incoming.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()?;
            self.all.push(line.clone());
            if wanted(&line) {
                return Some(line);
            }
            self.untaken.push(line);
        }
    }

    /// Every line so far, taken or not.
    pub fn text(&mut self) -> String {
        for line in self.incoming.try_iter() {
            self.all.push(line.clone());
            self.untaken.push(line);
        }
        self.all.join("\n")
    }
}
