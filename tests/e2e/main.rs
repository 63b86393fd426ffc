//! End-to-end tests, a module per topic. They are one binary because linking is the slow part of building them.

mod actions;
mod aftermath;
mod agent_access;
mod agent_attach;
mod agent_config;
mod agent_faults;
mod agent_hooks;
mod agent_journal;
mod agent_metrics;
mod agent_targets;
mod ask;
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
mod composite;
mod demo;
mod doctor;
mod drill_gunicorn;
mod drill_runtimes;
mod exercise;
mod flow;
mod functions;
mod guards;
mod incidents;
mod instrument;
mod lifecycle;
mod missing_returns;
mod names;
mod overhead;
mod packaging;
mod pausing;
mod policy;
mod seccomp;
mod services;
mod stalled_output;
mod unmarked_watch;
mod variables;

/// Shortens the default waits, which would otherwise be most of a test's time.
const HASTY: &str = "--bound 100ms --patience 200ms";
