mod harness;

use harness::{run, words};

fn compare(size: usize) -> usize {
    dissimilar::diff(&words(0, 40 * size), &words(5000, 50 * size)).len()
}

fn revise(size: usize) -> usize {
    let old = words(0, 100 * size);
    dissimilar::diff(&old, &old.replace("ou", "où").replace('\n', " and so on.\n")).len()
}

fn main() {
    run(&[("compare", compare), ("revise", revise)]);
}
