//! Adds up squares in 128 bits, until the high word reaches a bound.
//! Weak point: the tested word changes only through carries, and ever faster.

use std::hint::black_box;

fn main() {
    let (mut sum, mut number) = (0u128, 0u64);
    println!("ready");
    while black_box((sum >> 96) as u32) < 30 {
        number += 1;
        sum += u128::from(number) * u128::from(number);
    }
    println!("{number} squares");
}
