//! Draws the requests, each with the truth about it.

use std::time::Duration;

use super::services::{Build, Call, Services};

const NATIVE_HANGS: [&str; 8] =
    ["cycle", "overshoot", "absorbed", "not_a_number", "skipped_exit", "end_of_file", "complaining", "chaos"];
const PYTHON_HANGS: [&str; 5] = ["cycle", "overshoot", "end_of_file", "swallowed", "recurrence"];
const COMPUTING: [(Build, &str); 7] = [
    (Build::Marked, "count"),
    (Build::Marked, "orbits"),
    (Build::Unmarked, "count"),
    (Build::Unmarked, "orbits"),
    (Build::Python, "count"),
    (Build::Python, "documents"),
    (Build::Python, "backtracking"),
];
const WAITING: [&str; 3] = ["sleeping", "lock_wait", "retries"];
const BUILDS: [Build; 3] = [Build::Marked, Build::Unmarked, Build::Python];
/// A golden run takes microseconds.
const MUTANT_TIME: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub struct Request {
    pub build: Build,
    pub port: u16,
    /// A mutation's name, or else the function's.
    pub kind: &'static str,
    pub path: String,
    pub hangs: bool,
    pub takes_a_core: bool,
}

/// The kinds take turns, so that each has its share. Python's have two, as the native ones have two builds.
/// Inputs, durations and the order are random.
pub fn draw(services: &Services, count: usize, seed: u64) -> Vec<Request> {
    let mut random = fastrand::Rng::with_seed(seed);
    let request = |build, kind, n: u64, hangs| {
        let (port, path) = (services.golden(build).port, format!("/{kind}/{n}"));
        Request { build, port, kind, path, hangs, takes_a_core: !WAITING.contains(&kind) }
    };
    let (mut requests, mut harmless, mut wrong) = (Vec::new(), 0, 0);
    while requests.len() < count {
        for build in BUILDS.into_iter().chain([Build::Python]) {
            let kinds = if build == Build::Python { &PYTHON_HANGS[..] } else { &NATIVE_HANGS };
            requests.extend(kinds.iter().map(|kind| request(build, *kind, random.u64(0..1000), true)));
        }
        let again = services.0.iter().filter(|service| service.build == Build::Python);
        for (mutant, fault) in
            services.0.iter().chain(again).filter_map(|service| Some((service, service.fault?)))
        {
            let function = fault.split('-').next().expect("it has a first word");
            loop {
                let golden = request(mutant.build, function, random.u64(0..1000), true);
                let [mut expected, mut found] =
                    [golden.port, mutant.port].map(|port| Call::send(port, &golden.path));
                let Some(result) = found.result_within(MUTANT_TIME) else {
                    found.kill();
                    break requests.push(Request { port: mutant.port, kind: fault, ..golden });
                };
                *if expected.result_within(Duration::from_secs(10)) == Some(result) {
                    &mut harmless
                } else {
                    &mut wrong
                } += 1;
            }
        }
    }
    println!(
        "  Beside the hangs, the mutations gave {wrong} wrong answers and {harmless} right ones, which are left out"
    );
    random.shuffle(&mut requests);
    requests.truncate(count);

    let others = BUILDS
        .into_iter()
        .flat_map(|build| WAITING.iter().chain(&["spin_wait", "starved"]).map(move |kind| (build, *kind)));
    for (build, kind) in COMPUTING.into_iter().chain(others).cycle().take(count) {
        // Pareto's distribution, from 1.2 s: one in 13 takes over 10 s.
        let millis = (1200.0 / (1.0 - random.f64()).powf(1.0 / 1.2)).min(20_000.0);
        requests.push(request(build, kind, millis as u64, false));
    }
    random.shuffle(&mut requests);
    requests
}
