//! Spins until the wall clock shows an agreed second, and timestamps each look for a latency figure.
//! Weak point: the exit is an equality, which a clock that leaps at each of several readings can skip.

use std::time::{Duration, Instant, SystemTime};

fn second() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn main() {
    let start_of_minute = (second() + 30) % 60;
    let mut slowest = Duration::ZERO;
    println!("ready");
    loop {
        let before = Instant::now();
        if second() % 60 == start_of_minute {
            break;
        }
        slowest = slowest.max(before.elapsed());
    }
    println!("the slowest look took {slowest:?}");
}
