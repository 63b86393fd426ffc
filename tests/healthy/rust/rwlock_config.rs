//! Clones its configuration on every pass, and works until that says to drain.
//! Weak point: the exit compares a private copy of a string that another thread replaces.

use std::sync::RwLock;
use std::thread;
use std::time::Duration;

fn main() {
    let mode = RwLock::new(String::from("serve"));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_secs(30));
            *mode.write().unwrap() = String::from("drain");
        });
        println!("ready");
        let mut served = 0u64;
        loop {
            let current = std::hint::black_box(mode.read().unwrap().clone());
            if current == "drain" {
                break;
            }
            served += 1;
        }
        println!("{served} served");
    });
}
