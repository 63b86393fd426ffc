//! The sample service's description of itself.

use serde_json::{Map, Value, json};

use super::modules::MODULES;

pub const SLOWEST_SECONDS: f64 = 5.0;

pub fn description() -> Value {
    let number = |name, schema| json!({"name": name, "in": "query", "required": true, "schema": schema});
    let operation = |parameters: Vec<Value>| json!({"get": {"parameters": parameters, "responses": {"200": {"description": "The result"}}}});
    let mut paths = Map::new();
    for module in MODULES {
        let names = if module.takes_y() { &["x", "y"][..] } else { &["x"] };
        let parameters = names.iter().map(|name| number(*name, json!({"type": "number"})));
        paths.insert(format!("/{}", module.name), operation(parameters.collect()));
    }
    let seconds = json!({"type": "number", "minimum": 0, "maximum": SLOWEST_SECONDS});
    paths.insert("/slow".into(), operation(vec![number("seconds", seconds)]));
    json!({"openapi": "3.1.0", "info": {"title": "loopmon's sample service", "version": "1"}, "paths": paths})
}
