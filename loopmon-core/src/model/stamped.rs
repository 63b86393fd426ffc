//! What every event and incident begins with.

use std::time::SystemTime;

use serde::Serialize;

use super::{SCHEMA, rfc3339};

/// An object with `schema` and `time` before its own fields.
#[derive(Serialize)]
pub struct Stamped<T> {
    schema: u32,
    #[serde(with = "rfc3339")]
    time: SystemTime,
    #[serde(flatten)]
    fields: T,
}

impl<T> Stamped<T> {
    pub fn new(time: SystemTime, fields: T) -> Self {
        Self { schema: SCHEMA, time, fields }
    }
}
