//! Tries keys until the 32-byte block that one expands to equals a known block.
//! Weak point: the compiler compares the arrays with vector instructions.

use std::hint::black_box;

fn expand(key: u64) -> [u64; 4] {
    let mut state = key;
    [0; 4].map(|_| {
        state = (state ^ state >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).wrapping_add(1);
        state
    })
}

fn main() {
    let known = expand(black_box(3_000_000_019));
    println!("ready");
    let mut key = 0u64;
    while black_box(expand(key)) != known {
        key = key.wrapping_add(1);
    }
    println!("the key is {key}");
}
