//! Rebuilds a status line until a thread has finished.
//! Weak point: the awaited value is a reference count, and each pass allocates.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

fn main() {
    let upload = thread::spawn(|| thread::sleep(Duration::from_secs(30)));
    println!("ready");
    while !upload.is_finished() {
        black_box(format!("{:>20}: {}", black_box("upload"), black_box("in progress")));
    }
    upload.join().unwrap();
}
