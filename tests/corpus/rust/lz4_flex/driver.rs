mod harness;

use harness::{run, sample, words};

fn compress(size: usize) -> usize {
    lz4_flex::compress(words(0, 1000 * size).as_bytes()).len()
}

fn round_trip(size: usize) -> usize {
    let text = sample("md", size) + &" ".repeat(2000) + &sample("css", size);
    lz4_flex::decompress(&lz4_flex::compress(text.as_bytes()), text.len()).unwrap().len()
}

fn main() {
    run(&[("compress", compress), ("round_trip", round_trip)]);
}
