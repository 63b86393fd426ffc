//! Runs a driver's job: `driver JOB SIZE ROUNDS`.

use std::hint::black_box;
use std::{env, fs};

pub fn sample(extension: &str, copies: usize) -> String {
    fs::read_to_string(format!("sample.{extension}")).unwrap().repeat(copies)
}

pub fn words(start: usize, length: usize) -> String {
    let mut words = sample("txt", 1 + ((start + length) >> 20));
    words.truncate(start + length);
    words.drain(..start);
    words
}

pub fn run(jobs: &[(&str, fn(usize) -> usize)]) {
    let arguments: Vec<_> = env::args().collect();
    let (_, job) = jobs.iter().find(|(name, _)| *name == arguments[1]).unwrap();
    println!("ready");
    for _ in 0..arguments[3].parse::<u64>().unwrap() {
        black_box(job(arguments[2].parse().unwrap()));
    }
}
