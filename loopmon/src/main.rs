//! loopmon finds infinite loops in running services.

mod model;

fn main() {}
