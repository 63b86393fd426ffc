//! Gathers the tracker's news for the driver, so that quiet processes seldom wake it.

use std::time::Duration;

use loopmon_core::{Input, News};

use crate::agent::message::{Message, Sender};
use crate::model::{Event, ProcessId};

/// For the samples of processes that have no suspect.
const LONGEST_DELAY: Duration = Duration::from_millis(1500);
const MOST_WAITING: usize = 512;

pub struct Outbox {
    driver: Sender,
    waiting: Vec<Message>,
    is_urgent: bool,
    sent_at: Duration,
}

impl Outbox {
    pub fn new(driver: Sender) -> Self {
        Self { driver, waiting: Vec::new(), is_urgent: false, sent_at: Duration::ZERO }
    }

    pub fn push(&mut self, message: Message) {
        self.waiting.push(message);
        self.is_urgent = true;
    }

    pub fn input(&mut self, input: Input) {
        self.push(Message::Input(input));
    }

    pub fn news(&mut self, process: ProcessId, news: News) {
        self.push(Message::news(process, news));
    }

    pub fn quiet_news(&mut self, process: ProcessId, news: News) {
        self.waiting.push(Message::news(process, news));
    }

    pub fn event(&mut self, event: Event) {
        self.push(Message::Event(event));
    }

    pub fn warning(&mut self, warning: String) {
        self.push(Message::Warning(warning));
    }

    pub fn flush_if_due(&mut self, now: Duration) {
        if self.is_urgent || self.waiting.len() >= MOST_WAITING || now >= self.sent_at + LONGEST_DELAY {
            self.sent_at = now;
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.is_urgent = false;
        if !self.waiting.is_empty() {
            self.driver.send(Message::Batch(std::mem::take(&mut self.waiting)));
        }
    }
}
