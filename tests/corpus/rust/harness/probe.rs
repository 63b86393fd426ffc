//! The function that tools/probes.py calls.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::{env, process};

static SETTINGS: LazyLock<[i32; 3]> = LazyLock::new(|| {
    ["PROBE_MUTANT", "PROBE_FIRST", "PROBE_LAST"].map(|name| env::var(name).unwrap().parse().unwrap())
});
static SEEN: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];
static STEPS: AtomicI32 = AtomicI32::new(1);

pub fn at(number: i32) -> bool {
    let [mutant, first, last] = *SETTINGS;
    let steps = STEPS.fetch_add(1, Relaxed);
    if steps > first && !SEEN[number as usize].swap(true, Relaxed) {
        eprintln!("probe {number}");
    }
    if steps == last {
        process::exit(77);
    }
    number == mutant
}
