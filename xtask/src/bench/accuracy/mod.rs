//! loopmon beside other ways of ending hung requests, on one seeded load of faults and of healthy slow work.

mod chart;
mod load;
mod observe;
mod score;
mod services;

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, ensure};
pub use chart::{Chart, chart};
use loopmon_tests::Host;

use self::observe::Monitors;
use self::services::Services;
use super::figure::heading;
use crate::shell;

#[derive(clap::Args)]
pub struct Options {
    /// Of hangs, and as many of healthy requests
    #[arg(default_value_t = 200)]
    count: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run(host: &Host, &Options { count, seed }: &Options) -> Result<()> {
    heading(
        "Accuracy",
        &format!(
            "{count} hangs and {count} healthy slow requests, with seed {seed}; every method only reports"
        ),
    );
    let services = Services::start(host);
    let requests = load::draw(&services, count, seed);
    let monitors = Monitors::start(host, &services);

    let (hungry, light): (Vec<_>, Vec<_>) = requests.into_iter().partition(|request| request.takes_a_core);
    let cores = std::thread::available_parallelism()?.get().min(services::MUTANT_WORKERS);
    let queues = [(Mutex::new(hungry), cores), (Mutex::new(light), 1)];
    let records: Vec<_> = monitors.while_listening(host, |sightings| {
        std::thread::scope(|scope| {
            let clients = queues
                .iter()
                .flat_map(|(queue, clients)| std::iter::repeat_n(queue, *clients))
                .map(|queue| {
                    let requests = std::iter::from_fn(|| queue.lock().unwrap().pop());
                    scope.spawn(|| {
                        requests.map(|request| observe::follow(request, sightings)).collect::<Vec<_>>()
                    })
                });
            clients.collect::<Vec<_>>().into_iter().flat_map(|client| client.join().unwrap()).collect()
        })
    });

    let log: PathBuf = shell::target_dir().join("accuracy.jsonl");
    fs::write(&log, records.iter().map(|record| format!("{}\n", record.json())).collect::<String>())?;
    score::print(&records);
    println!("  The truth, and each method's answer, are in {}", log.display());
    ensure!(
        records.iter().all(|record| record.request.hangs || record.default.is_none()),
        "a healthy request would have been killed"
    );
    Ok(())
}
