//! With no flag, each runtime's loops have the program's own names, values and progress.

use std::process::Command;

use loopmon_tests::runtimes::{self, Runtime};
use loopmon_tests::{Host, Json, Process, fixtures, wait_until};
use serde_json::{Value, json};

const PATIENT: &str = "--timeout 40s";
const TASKS: &str = "python/poison_task.py";

/// Returns the finite loop's thread.
#[track_caller]
fn assert_named(runtime: Runtime) -> Value {
    let host = Host::shared();
    let check = |mode| {
        let (target, mut thread) = (runtime.start(&host, mode, None), Value::Null);
        // No speed can be measured across the moment at which a JIT compiler widens the counter.
        wait_until("its progress is known", || {
            thread = host.check(&target, PATIENT).gravest().clone();
            thread["progress"] != "unknown"
        });
        assert!(runtime.names_loop(mode, &thread) && thread.get("hint").is_none(), "{thread:#}");
        thread
    };
    let (endless, finite) = (check("endless"), check("finite"));
    assert_eq!(endless["progress"], "stalled", "{endless:#}");
    assert_eq!(
        (&finite["verdict"], &finite["progress"]),
        (&json!("busy"), &json!("advancing")),
        "{finite:#}"
    );
    finite
}

#[test]
fn cpython_has_names_and_values() {
    let finite = assert_named(runtimes::CPYTHON);
    assert_eq!(
        (&finite.variable("i")["pattern"], &finite.variable("i")["step"]),
        (&json!("closing"), &json!(1))
    );
    assert!(finite.number("percent_done") < 50.0 && finite.number("eta_seconds") > 10.0, "{finite:#}");
}

#[test]
fn ruby_has_names_and_values() {
    assert_eq!(assert_named(runtimes::RUBY).variable("i")["pattern"], "closing");
}

#[test]
fn php_has_names_and_values() {
    assert_eq!(assert_named(runtimes::PHP).variable("$i")["pattern"], "closing");
}

#[test]
fn hotspot_has_names() {
    assert_named(runtimes::HOTSPOT);
}

#[test]
fn node_has_names() {
    assert_named(runtimes::NODE);
}

#[test]
fn dotnet_has_names() {
    assert_named(runtimes::DOTNET);
}

#[test]
fn an_ignore_of_the_fingerprint_that_unnamed_code_has_still_spares_it() {
    const OF_UNNAMED_CODE: &str = "da39a3ee5e6b";
    let host = Host::shared();
    let mut target = runtimes::NODE.start(&host, "endless", None);
    let mut watch =
        host.watch(&[&target], &format!("--action kill --patience 0s --ignore {OF_UNNAMED_CODE}"));
    let incident = watch.incident("still_looping");
    assert!(incident.text("withheld").contains(OF_UNNAMED_CODE), "{incident:#}");
    assert!(incident["fingerprint"] != OF_UNNAMED_CODE && target.is_running());
}

fn poisoned() -> Process {
    Process::start(Command::new("python3").arg(fixtures::source(TASKS)).arg("invoice-7731"))
}

#[test]
fn strings_are_recorded_only_on_request() {
    let (host, target) = (Host::shared(), poisoned());
    wait_until("it is in its task", || host.check(&target, PATIENT).gravest()["loop"]["function"] == "task");
    let saved = host.path("evidence.json");
    let plain = host.check(&target, &format!("{PATIENT} --save {}", saved.display()));
    assert!(!(plain.finished.stdout + &std::fs::read_to_string(saved).unwrap()).contains("invoice-7731"));

    let captured = host.check(&target, &format!("{PATIENT} --capture"));
    let frame = captured.gravest().list("stack").iter().find(|frame| frame["function"] == "task").unwrap();
    assert!(
        frame.list("locals").contains(&json!({"name": "order", "value": "\"invoice-7731\""})),
        "{frame:#}"
    );
}

#[test]
fn a_poison_task_is_known_by_its_argument_after_the_kill() {
    let (host, target) = (Host::shared(), poisoned());
    let mut watch = host.watch(&[&target], "--action kill --patience 0s --capture");
    let id = watch.incident("ended")["id"].clone();
    watch.finish();
    let story = host.run(&format!("incidents {id}")).stdout;
    assert!(story.contains("order = \"invoice-7731\""), "{story}");
    assert!(story.find("\n  action").unwrap() < story.find("\n  stack").unwrap(), "{story}");
}
