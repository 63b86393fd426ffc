//! What loopmon did to the requests, and what each timeout would have done.

use std::collections::BTreeMap;
use std::time::Duration;

use loopmon_tests::shop::Server;

use super::trial::{HORIZON, Record};
use crate::bench::figure::Figure;

const PRINTED_TIMEOUTS: [f64; 4] = [2.0, 5.0, 10.0, 30.0];

pub struct Score {
    pub caught: usize,
    pub wrongly_ended: usize,
    /// A hang that is missed counts as lasting to the horizon.
    pub median_seconds: f64,
    pub cpu_lost: f64,
}

pub struct Methods {
    pub healthy: usize,
    pub loopmon: Score,
    /// From the shortest to the longest.
    pub fixed: Vec<Score>,
    /// Multiples of each route's 99th percentile.
    pub learned: Vec<Score>,
}

pub fn methods(records: &[Record], usual: &BTreeMap<Server, Duration>) -> Methods {
    let all: Vec<_> = records.iter().collect();
    let by_route = |step| timeout(&all, |record| usual[&record.server].mul_f64(1.15_f64.powi(step)));
    Methods {
        healthy: records.iter().filter(|record| !record.hangs).count(),
        loopmon: loopmon(&all),
        fixed: (1..=120).map(|quarters| timeout(&all, |_| Duration::from_millis(250 * quarters))).collect(),
        learned: (0..100).map(by_route).collect(),
    }
}

fn loopmon(records: &[&Record]) -> Score {
    score(records, |record| record.ended_by.as_ref().map(|_| record.time))
}

fn timeout(records: &[&Record], limit: impl Fn(&Record) -> Duration) -> Score {
    score(records, |record| Some(limit(record)).filter(|&limit| limit < record.length && limit <= HORIZON))
}

/// Lost is the CPU that a hang used until its end or the horizon, and that of healthy work which was ended.
fn score(records: &[&Record], ends_after: impl Fn(&Record) -> Option<Duration>) -> Score {
    let until = |record: &Record| ends_after(record).or(record.hangs.then_some(HORIZON)).unwrap_or_default();
    let ended =
        |hangs| records.iter().filter(|record| record.hangs == hangs && ends_after(record).is_some()).count();
    let times = records.iter().filter(|record| record.hangs).map(|record| until(record).as_secs_f64());
    Score {
        caught: ended(true),
        wrongly_ended: ended(false),
        median_seconds: Figure::new(times, "s").median(),
        cpu_lost: records.iter().map(|it| it.cpu.as_secs_f64() * until(it).div_duration_f64(it.time)).sum(),
    }
}

pub fn print(methods: &Methods, records: &[Record]) {
    let row = |name: &str, score: &Score, records: &[&Record]| {
        let hangs = records.iter().filter(|record| record.hangs).count();
        let caught = format!("{} of {hangs}", score.caught);
        let ended = format!("{} of {}", score.wrongly_ended, records.len() - hangs);
        println!("  {name:<22}{caught:>14}{ended:>16}{:>12.1}{:>12.0}", score.median_seconds, score.cpu_lost);
    };
    println!(
        "\n  {:<22}{:>14}{:>16}{:>12}{:>12}",
        "", "hangs caught", "healthy ended", "median s", "CPU-s lost"
    );
    let all: Vec<_> = records.iter().collect();
    row("loopmon", &methods.loopmon, &all);
    for seconds in PRINTED_TIMEOUTS {
        row(&format!("a timeout of {seconds} s"), &timeout(&all, |_| Duration::from_secs_f64(seconds)), &all);
    }
    let mut by_server = BTreeMap::<_, Vec<_>>::new();
    records.iter().for_each(|record| by_server.entry(record.server).or_default().push(record));
    by_server
        .iter()
        .for_each(|(server, records)| row(&format!("loopmon on {server:?}"), &loopmon(records), records));

    let Score { wrongly_ended, median_seconds, .. } = methods.loopmon;
    let is_as_good =
        |other: &Score| other.median_seconds <= median_seconds && other.wrongly_ended <= wrongly_ended;
    let is_below = !methods.fixed.iter().chain(&methods.learned).any(is_as_good);
    println!("  loopmon lies below both curves: {}", if is_below { "yes" } else { "NO" });
}
