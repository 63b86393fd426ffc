//! Builds fourteen index segments of 8 MB, mixing each for a long time, and keeps them.
//! Weak point: the outer loop is an iterator that is consulted once in seconds, and memory grows.

use std::hint::black_box;

fn build(number: u64) -> Vec<u64> {
    let mut segment = vec![number + 1; 1 << 20];
    for _ in 0..4000 {
        for word in black_box(&mut segment).iter_mut() {
            *word = word.rotate_left(7) ^ 0x55;
        }
    }
    segment
}

fn main() {
    println!("ready");
    let segments: Vec<_> = (0..14).map(build).collect();
    println!("{} segments", black_box(segments).len());
}
