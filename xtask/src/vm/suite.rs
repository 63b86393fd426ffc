//! The tests that a guest runs: each use of the kernel once, and none that asserts on speed.

use loopmon_tests::{Fixture, fixtures};

use super::Arch;

const EVERYWHERE: &[&str] = &[
    "actions::kill_sends_sigkill_and_counts_the_threads_that_go_too",
    "agent_attach::an_attached_watch_acts_and_ends_with_its_process",
    "check_command::an_idle_process_is_blocked_and_says_on_what",
    "doctor::as_root_every_required_feature_works",
    "functions::a_c_function",
    "functions::a_go_function",
    "functions::a_sleeping_call_is_blocked_and_undisturbed_and_then_cleared",
    "guards::the_pid_1_that_loopmon_runs_under",
    "lifecycle::a_program_that_a_watched_shell_starts_later_is_covered",
    "lifecycle::a_target_is_followed_through_exec_into_another_build",
    "lifecycle::sigkill_of_loopmon_in_a_flood_of_calls_leaves_the_target_whole",
    "missing_returns::calls_that_find_the_table_full_are_warned_of_once",
    "missing_returns::direct_tail_calls_are_timed_to_their_callees_return",
    "missing_returns::go_stacks_that_grow_and_move",
    "missing_returns::longjmp_and_then_a_wait_deeper_than_the_abandoned_frame",
    "missing_returns::recursion_is_timed_at_every_level",
    "pausing::sleepers_are_undisturbed",
    "redeploying::a_library_that_is_overwritten_and_opened_again_runs_as_written",
    "redeploying::a_program_that_is_overwritten_and_executed_again_runs_as_written",
    "requests::any_other_protocol_is_timed_by_port",
    "requests::http_is_read_from_a_go_server",
    "seccomp::a_process_that_may_not_restart_a_call_is_never_paused",
    "variables::a_short_cycle_is_shown_with_its_values_and_place",
    "variables::nan_never_meets_its_exit",
];

const WITH_A_REPLICA: &[&str] = &[
    "agent_targets::a_process_that_is_moved_into_a_unit_or_a_cgroup_is_picked_up",
    "check_kinds::a_state_that_recurs_is_proved_endless",
    "seccomp::a_loop_under_a_usual_filter_is_found",
    "unmarked_watch::a_proof_does_not_wait_for_the_patience",
];

pub fn tests(arch: Arch) -> Vec<&'static str> {
    [EVERYWHERE, if arch == Arch::X86_64 { WITH_A_REPLICA } else { &[] }].concat()
}

/// A guest has no compiler.
pub fn fixtures() -> Vec<Fixture> {
    [
        fixtures::c_calls(),
        fixtures::c_calls().flag("-O0"),
        fixtures::c_service(),
        Fixture::new("shop/shop.go"),
        fixtures::go_calls(),
        fixtures::kinds(),
        fixtures::loops(),
        Fixture::new("c/filtered.c"),
        Fixture::new("c/pausing.c"),
        Fixture::new("c/plugin_host.c"),
    ]
    .into_iter()
    .chain(
        [1, 2].into_iter().flat_map(|release| [fixtures::plugin(release), fixtures::plugin_program(release)]),
    )
    .collect()
}
