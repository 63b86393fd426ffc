//! Ordinary requests, which go on while something else is tried on a server.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use loopmon_tests::shop::Client;

const INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Traffic {
    pub answered: Vec<Duration>,
    pub failed: usize,
}

impl Traffic {
    pub fn ask(&mut self, shop: &Client, target: &str) {
        let began = Instant::now();
        match shop.try_send(target).is_ok_and(|get| get.status() == Some(200)) {
            true => self.answered.push(began.elapsed()),
            false => self.failed += 1,
        }
    }

    /// One client asks again and again. `work` must leave the server either answering or gone.
    pub fn beside<T>(&mut self, shop: &Client, target: &str, work: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    self.ask(shop, target);
                    thread::sleep(INTERVAL);
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            is_over.store(true, Relaxed);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}
