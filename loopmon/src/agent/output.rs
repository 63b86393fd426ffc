//! Hands news to the observer on a thread of its own, so that output which stalls never stalls the watch.

use std::io;
use std::sync::mpsc::{self, TryRecvError};
use std::time::{Duration, SystemTime};

use crate::model::{Event, Observer};

const MOST_WAITING: usize = 1024;
/// How long stalled output may hold up an exit that cannot wait.
const LAST_WAIT: Duration = Duration::from_secs(2);

enum News {
    Event(SystemTime, Box<Event>),
    Warning(String),
}

pub struct Output {
    /// `None` once closed.
    queue: Option<mpsc::SyncSender<News>>,
    /// Disconnects once everything has been told.
    finished: mpsc::Receiver<()>,
    dropped: u64,
}

impl Output {
    pub fn new(mut observer: Box<dyn Observer>) -> io::Result<Self> {
        let (queue, waiting) = mpsc::sync_channel(MOST_WAITING);
        let (working, finished) = mpsc::channel();
        std::thread::Builder::new().name("output".into()).spawn(move || {
            for news in waiting {
                match news {
                    News::Event(time, event) => observer.event(time, &event),
                    News::Warning(message) => observer.warning(&message),
                }
            }
            drop(working);
        })?;
        Ok(Self { queue: Some(queue), finished, dropped: 0 })
    }

    pub fn event(&mut self, event: Event) {
        self.post(News::Event(SystemTime::now(), Box::new(event)));
    }

    pub fn warning(&mut self, message: String) {
        self.post(News::Warning(message));
    }

    fn post(&mut self, news: News) {
        self.own_up_to_drops();
        if !self.offer(news) {
            self.dropped += 1;
        }
    }

    fn own_up_to_drops(&mut self) {
        let dropped = self.dropped;
        let warning = || {
            format!(
                "{dropped} events or warnings were dropped while the output was not being read; \
                `loopmon incidents` has every incident"
            )
        };
        if dropped > 0 && self.offer(News::Warning(warning())) {
            self.dropped = 0;
        }
    }

    fn offer(&self, news: News) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.try_send(news).is_ok())
    }

    /// Takes no more news, and returns whether the reader has had it all.
    pub fn try_close(&mut self) -> bool {
        self.own_up_to_drops();
        self.queue.take_if(|_| self.dropped == 0);
        self.finished.try_recv() != Err(TryRecvError::Empty)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.queue = None;
        let _ = self.finished.recv_timeout(LAST_WAIT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Relay(mpsc::SyncSender<String>);

    impl Observer for Relay {
        fn event(&mut self, _: SystemTime, _: &Event) {}

        fn warning(&mut self, message: &str) {
            self.0.send(message.into()).unwrap();
        }
    }

    #[test]
    fn a_stalled_reader_gets_the_oldest_news_and_a_count_of_the_rest() {
        let (sender, told) = mpsc::sync_channel(0);
        let mut output = Output::new(Box::new(Relay(sender))).unwrap();
        (0..2 * MOST_WAITING).for_each(|number| output.warning(number.to_string()));

        let reader = std::thread::spawn(move || told.iter().collect::<Vec<_>>());
        while !output.try_close() {
            std::thread::yield_now();
        }

        let told = reader.join().unwrap();
        let count = |line: &String| line.split_once(" events").map_or(1, |(count, _)| count.parse().unwrap());
        assert_eq!(told[0], "0");
        assert!(told.last().unwrap().contains("dropped"));
        assert_eq!(told.iter().map(count).sum::<usize>(), 2 * MOST_WAITING);
    }
}
