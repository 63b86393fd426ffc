//! Keeps what `--capture` recorded from the agent's log and from the readers' group.

use std::time::SystemTime;

use serde_json::Value;

use crate::model::{Event, Observer};

/// Passes on every event, without the program's secrets.
pub struct Redacting(pub Box<dyn Observer>);

impl Observer for Redacting {
    fn event(&mut self, time: SystemTime, event: &Event) {
        let mut event = event.clone();
        match &mut event {
            Event::Verdict { thread, .. } => thread.judgement.redact(),
            Event::Incident(incident) | Event::Question(incident) => incident.redact(),
            _ => {}
        }
        self.0.event(time, &event);
    }

    fn warning(&mut self, message: &str) {
        self.0.warning(message);
    }
}

/// Removes them from any answer, wherever they stand in it.
pub fn redacted(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = redacted(item.take())),
        Value::Object(fields) => {
            // A watch has a `target` too, which is no secret.
            if fields.contains_key("route") {
                fields.remove("target");
            }
            fields.retain(|name, _| !["locals", "statement"].contains(&name.as_str()));
            fields.values_mut().for_each(|field| *field = redacted(field.take()));
        }
        _ => {}
    }
    value
}
