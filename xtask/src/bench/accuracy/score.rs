//! What each method would have done to the requests.

use std::collections::BTreeMap;
use std::time::Duration;

use super::observe::{HORIZON, Record};
use super::services::Build;
use crate::bench::figure::Figure;

const TIMEOUTS: [u64; 4] = [2, 5, 10, 30];
const TARGET_SHARE: f64 = 0.9;

pub fn print(records: &[Record]) {
    let all: Vec<_> = records.iter().collect();
    println!(
        "\n  {:<34}{:>14}{:>16}{:>22}{:>12}",
        "", "hangs caught", "healthy killed", "median s (9 in 10)", "CPU-s lost"
    );
    let is_met = row("loopmon's default", &all, |record| record.default);
    row("the anomaly score alone", &all, |record| record.anomaly);
    for limit in TIMEOUTS.map(Duration::from_secs) {
        row(&format!("a timeout of {limit:?}"), &all, |record| {
            (record.request.hangs || record.time > limit).then_some(limit)
        });
    }
    let marked: Vec<_> = records.iter().filter(|record| record.request.build == Build::Marked).collect();
    row("marked only: loopmon's default", &marked, |record| record.default);
    row("marked only: the dissertation's", &marked, |record| record.paper);
    println!("  Target, 90% caught and no healthy request killed: {}", if is_met { "met" } else { "MISSED" });

    let mut mistakes = BTreeMap::<_, (usize, usize)>::new();
    for record in records {
        let (wrong, all) =
            mistakes.entry((record.request.hangs, record.request.build, record.request.kind)).or_default();
        (*wrong, *all) = (*wrong + usize::from(record.request.hangs != record.default.is_some()), *all + 1);
    }
    for ((hangs, build, kind), (wrong, all)) in mistakes.into_iter().filter(|(_, (wrong, _))| *wrong > 0) {
        println!(
            "  The default {} {wrong} of {all}: {build:?} {kind}",
            if hangs { "missed" } else { "KILLED" }
        );
    }
}

/// Lost is the CPU that a hang used until its end or the horizon, and that of healthy work which was killed.
fn row(method: &str, records: &[&Record], ends_after: impl Fn(&Record) -> Option<Duration>) -> bool {
    let (hangs, healthy): (Vec<&Record>, Vec<_>) = records.iter().partition(|record| record.request.hangs);
    let times: Vec<f64> =
        hangs.iter().filter_map(|record| ends_after(record)).map(|after| after.as_secs_f64()).collect();
    let (caught, killed) = (times.len(), healthy.iter().filter_map(|record| ends_after(record)).count());
    let lost = |record: &&Record| {
        let until = ends_after(record).or(record.request.hangs.then_some(HORIZON)).unwrap_or_default();
        record.cpu.as_secs_f64() * until.div_duration_f64(record.time)
    };
    let times = Some(Figure::new(times, "s")).filter(|_| caught > 0);
    println!(
        "  {method:<34}{:>14}{:>16}{:>22}{:>12.0}",
        format!("{caught} of {}", hangs.len()),
        format!("{killed} of {}", healthy.len()),
        times.map(|times| format!("{:.1} ({:.1})", times.median(), times.quantile(0.9))).unwrap_or_default(),
        records.iter().map(lost).sum::<f64>(),
    );
    killed == 0 && caught as f64 >= TARGET_SHARE * hangs.len() as f64
}
