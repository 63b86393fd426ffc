//! The supervisor, on simulated time and without root.

mod cancelling;
mod deadlocks;
mod guards;
mod histories;
mod history;
mod incidents;
mod oracle;
mod program;
mod scheduling;
mod stalls;
mod world;

use std::time::Duration;

use loopmon_core::model::Policy;

fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count)
}

/// From settings as the configuration spells them: `action=kill patience=2s`.
fn policy(settings: &str) -> Policy {
    let mut policy = Policy::default();
    for (name, value) in settings.split_whitespace().filter_map(|setting| setting.split_once('=')) {
        policy.set(name, &[value.into()]).unwrap();
    }
    policy
}
