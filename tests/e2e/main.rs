//! End-to-end tests, a module per topic. They are one binary because linking is the slow part of building them.

mod actions;
mod aftermath;
mod bad_input;
mod bad_store;
mod bounds;
mod check_command;
mod check_confinement;
mod check_generated;
mod check_kinds;
mod check_pause;
mod check_targets;
mod command;
mod demo;
mod drill_gunicorn;
mod drill_runtimes;
mod functions;
mod guards;
mod incidents;
mod lifecycle;
mod missing_returns;
mod names;
mod pausing;
mod policy;
mod services;
mod stalled_output;
mod unmarked_watch;
mod variables;

/// Shortens the default waits, which would otherwise be most of a test's time.
const HASTY: &str = "--bound 100ms --patience 200ms";
