//! A detached thread sorts a small array for as long as the process lives, and main reports its rate.
//! Weak point: the worker has no exit at all. Another thread reads its count, and then returns.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

static SORTS: AtomicU64 = AtomicU64::new(0);

fn main() {
    thread::spawn(|| {
        loop {
            let mut numbers = black_box([5, 3, 9, 1, 7, 2, 8, 6]);
            numbers.sort_unstable();
            black_box(numbers);
            SORTS.fetch_add(1, Relaxed);
        }
    });
    println!("ready");
    thread::sleep(Duration::from_secs(30));
    println!("{} sorts a second", SORTS.load(Relaxed) / 30);
}
