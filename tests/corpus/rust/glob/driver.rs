mod harness;

use glob::Pattern;
use harness::{run, words};

fn compile(size: usize) -> usize {
    Pattern::new(&"src/**/[!a-fx]?[0-9_]*.rs/".repeat(size)).unwrap().as_str().len()
}

fn search(size: usize) -> usize {
    Pattern::new("*a*[e-i]*!").unwrap().matches(&words(0, 40 * size)).into()
}

fn walk(size: usize) -> usize {
    (0..size).map(|_| glob::glob("src/**/**/*.rs").unwrap().count()).sum()
}

fn main() {
    run(&[("compile", compile), ("search", search), ("walk", walk)]);
}
