//! Reading loopmon's JSON.

use serde_json::Value;

#[track_caller]
pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("not JSON ({error}): {text}"))
}

/// Fields that must be there. A missing one fails the test and shows the whole object.
pub trait Json {
    fn number(&self, field: &str) -> f64;
    fn text(&self, field: &str) -> &str;
    fn list(&self, field: &str) -> &[Value];
    /// The entry of `variables` with this name.
    fn variable(&self, name: &str) -> &Value;
    /// Whether `verdict` is one of the three that mean a loop.
    fn is_loop(&self) -> bool;
}

impl Json for Value {
    #[track_caller]
    fn number(&self, field: &str) -> f64 {
        required(self[field].as_f64(), field, self)
    }

    #[track_caller]
    fn text(&self, field: &str) -> &str {
        required(self[field].as_str(), field, self)
    }

    #[track_caller]
    fn list(&self, field: &str) -> &[Value] {
        required(self[field].as_array(), field, self).as_slice()
    }

    #[track_caller]
    fn variable(&self, name: &str) -> &Value {
        required(self.list("variables").iter().find(|variable| variable["name"] == name), name, self)
    }

    fn is_loop(&self) -> bool {
        matches!(self["verdict"].as_str(), Some("repeating" | "runaway" | "infinite"))
    }
}

#[track_caller]
fn required<T>(found: Option<T>, name: &str, object: &Value) -> T {
    let Some(found) = found else { panic!("no `{name}` in {object:#}") };
    found
}
