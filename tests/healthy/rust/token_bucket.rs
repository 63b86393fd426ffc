//! Takes 300 tokens from a bucket that a thread refills, and gives a token back when it overdrew.
//! Weak point: the loop writes the shared count that it waits on, twice in each pass.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

static TOKENS: AtomicI64 = AtomicI64::new(0);

fn main() {
    thread::spawn(|| {
        for _ in 0..30 {
            thread::sleep(Duration::from_secs(1));
            TOKENS.fetch_add(10, SeqCst);
        }
    });
    println!("ready");
    for _ in 0..300 {
        while TOKENS.fetch_sub(1, SeqCst) <= 0 {
            TOKENS.fetch_add(1, SeqCst);
        }
    }
}
