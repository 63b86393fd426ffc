//! Polls four channels in turn, and gets a message every second.
//! Weak point: a round of empty queues repeats exactly, but for a count of misses.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

fn main() {
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..4).map(|_| mpsc::channel()).unzip();
    thread::spawn(move || {
        for (number, sender) in senders.iter().cycle().take(30).enumerate() {
            thread::sleep(Duration::from_secs(1));
            sender.send(number).unwrap();
        }
    });
    println!("ready");
    let (mut received, mut misses) = (0, [0u64; 4]);
    while received < 30 {
        for (receiver, missed) in receivers.iter().zip(&mut misses) {
            match receiver.try_recv() {
                Ok(_) => received += 1,
                Err(_) => *missed += 1,
            }
        }
    }
    println!("{misses:?}");
}
