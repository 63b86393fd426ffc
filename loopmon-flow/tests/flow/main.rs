//! Flows, against the papers' examples and against brute force.

mod brute_force;
mod files;
mod oracle;
mod papers;

use loopmon_flow::{Answer, Diagnoser, Finding, Model, check};

fn model(root: &str, rest: &str) -> Model {
    Model::parse(&format!("[flows]\nRoot = \"{root}\"\n{rest}")).unwrap()
}

fn property(root: &str, formula: &str) -> Finding {
    check(&model(root, &format!("[properties]\np = 'Root -> {formula}'"))).pop().unwrap()
}

fn diagnose(model: &Model, flow: &str, events: &[&str], has_ended: bool) -> Answer {
    let mut diagnoser = Diagnoser::new(model, flow).unwrap();
    let start = diagnoser.start();
    let instance = events.iter().fold(start, |instance, event| diagnoser.after(&instance, event).unwrap());
    diagnoser.answer(&instance, has_ended)
}
