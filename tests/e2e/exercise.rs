//! `exercise` against real services and commands.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::time::Duration;

use loopmon_tests::{Fixture, Host, Json, Process, Signal, fixtures, python_packages};
use serde_json::Value;

const DESCRIPTION: &str =
    "openapi: 3.0.0\nservers: [{url: /elsewhere}]\npaths:\n  /item:\n    get:\n      parameters:
        - {name: n, in: query, required: true, schema: {type: integer, minimum: 1, maximum: 9}}\n";

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn server(name: &str) -> String {
    fixtures::source(&format!("servers/{name}.py")).display().to_string()
}

fn outcomes(report: &Value) -> Vec<&str> {
    report["services"][0].list("inputs").iter().map(|trial| trial.text("outcome")).collect()
}

/// How many `failure` elements the JUnit file has, as another parser reads it.
fn junit_failures(host: &Host) -> usize {
    let count = "import xml.etree.ElementTree as t; print(len(t.parse('junit.xml').findall('.//failure')))";
    Process::spawn(host.command("python3").args(["-c", count]))
        .finish()
        .assert_code(0)
        .stdout
        .trim()
        .parse()
        .unwrap()
}

/// Requires the loops of these of the demo's endpoints, and no others. Returns the report.
fn exercise_the_demo(flags: &str, endpoints: RangeInclusive<u8>) -> Value {
    let (host, port) = (Host::alone(), free_port());
    let url = format!("http://127.0.0.1:{port}");
    let mut command = host.loopmon(&format!(
        "exercise --json --junit junit.xml --url {url} --spec {url}/openapi.json {flags} --"
    ));
    let mut run = Process::spawn(command.arg(host.binary()).args(["demo", "--serve", &port.to_string()]));
    let report = run.finish_within(Duration::from_secs(300)).assert_code(3).json();

    let mut reached: Vec<_> =
        report.list("loops").iter().map(|hang| hang["smallest"].text("operation")).collect();
    reached.sort();
    reached.dedup();
    assert_eq!(reached, endpoints.map(|number| format!("GET /calc{number}")).collect::<Vec<_>>());
    assert!(report.list("loops").iter().all(|hang| hang["incident"].is_loop()));
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    assert_eq!(
        junit_failures(&host),
        outcomes(&report).iter().filter(|&&outcome| outcome == "looped").count()
    );
    report
}

#[test]
fn the_demo_s_own_description_leads_to_an_endpoint_s_loop() {
    exercise_the_demo("--operation *calc2 --max-hangs 1 --random 0", 2..=2);
}

#[test]
#[ignore = "long: waits for dozens of hangs"]
fn the_demo_s_own_description_leads_to_each_of_its_nine_loops() {
    assert!(outcomes(&exercise_the_demo("", 1..=9)).contains(&"slow"));
}

/// Requires that the interval of 0 fails the run. Returns the report, and that input.
fn exercise_fastapi(flags: &str) -> (Value, Value) {
    let packages = python_packages(&["fastapi==0.115.6", "uvicorn==0.34.0", "python-dateutil==2.9.0.post0"]);
    let (host, port) = (Host::alone(), free_port());
    let url = format!("http://127.0.0.1:{port}");
    let mut command =
        host.loopmon(&format!("exercise --json --random 3 {flags} --url {url} --spec {url}/openapi.json --"));
    command.args(["python3", &server("reminders"), &port.to_string()]).env("PYTHONPATH", packages);
    let report = Process::spawn(&mut command).finish_within(Duration::from_secs(180)).assert_code(3).json();

    let hung =
        report["services"][0].list("inputs").iter().find(|trial| trial["status"].is_null()).unwrap().clone();
    assert_eq!(hung["reproduce"], format!("curl '{url}/next?interval=0'"), "{report:#}");
    assert_eq!(outcomes(&report).last(), Some(&"ended"), "the service was restarted");
    (report, hung)
}

#[test]
#[ignore = "long: waits for a real hang in a library"]
fn fastapi_s_description_leads_to_the_interval_that_hangs_a_def_endpoint() {
    let (report, hung) = exercise_fastapi("--timeout 3s");
    // Two looks can differ on whether the generator or its caller holds the loop, and then no incident opens.
    let thread = if hung["kind"] == "stall" { &report["loops"][0]["incident"] } else { &hung["thread"] };
    assert!(
        thread["progress"] == "stalled" && thread["loop"].text("file").ends_with("rrule.py"),
        "{report:#}"
    );
}

#[test]
#[ignore = "long: waits for several looks at a Python thread to agree"]
fn where_polling_is_acted_on_that_hang_is_a_loop() {
    let (report, hung) = exercise_fastapi("--timeout 40s --act-on repeating,runaway,polling");
    let hang = &report["loops"][0];
    assert_eq!(hang["smallest"]["reproduce"], hung["reproduce"], "{report:#}");
    assert!(hang["incident"]["loop"].text("file").ends_with("rrule.py"), "{hang:#}");
}

#[test]
fn a_real_soap_server_answers_the_valid_requests_and_refuses_the_faulty() {
    let packages = python_packages(&["spyne==2.14.0", "lxml==5.3.0"]);
    let (host, port) = (Host::shared(), free_port());
    let url = format!("http://127.0.0.1:{port}/");
    let mut command = host.loopmon(&format!("exercise --json --url {url} --spec {url}?wsdl --"));
    command.args(["python3", &server("greeter"), &port.to_string()]).env("PYTHONPATH", packages);
    let report = Process::spawn(&mut command).finish().assert_code(0).json();

    let classes: Vec<_> =
        report["services"][0].list("inputs").iter().map(|trial| trial.text("class")).collect();
    assert!(
        report["services"][0]["score"] == 1.0 && classes.contains(&"valid") && classes.contains(&"faulty"),
        "{report:#}"
    );
}

#[test]
fn several_urls_are_ranked_and_nothing_is_sent_elsewhere() {
    let (host, port) = (Host::shared(), free_port());
    let mut service = Process::start(host.command("python3").args([server("manners"), port.to_string()]));
    fs::write(host.path("api.yaml"), DESCRIPTION).unwrap();
    let urls = ["broken", "moved", "strict"].map(|manner| format!("--url http://127.0.0.1:{port}/{manner}"));
    let mut command =
        host.loopmon(&format!("exercise --json --spec api.yaml --threshold 0.3 {}", urls.join(" ")));
    let report = Process::spawn(command.env("http_proxy", format!("http://127.0.0.1:{port}")))
        .finish()
        .assert_code(0)
        .json();

    let [strict, moved, broken] = report.list("services") else { panic!("{report:#}") };
    assert!(strict.text("name").ends_with("strict") && strict["score"] == 1.0, "{report:#}");
    assert!((0.3..1.0).contains(&moved.number("score")) && moved["eliminated"] == false, "{moved:#}");
    assert!(broken["eliminated"] == true && broken.list("inputs").len() < strict.list("inputs").len());
    service.signal(Signal::SIGTERM);
    let log = service.finish().stderr;
    assert!(
        log.contains("GET /moved/item?n=10") && !log.contains("elsewhere") && !log.contains("http://"),
        "{log}"
    );
}

#[test]
fn a_command_is_trained_and_verified_row_by_row() {
    let host = Host::shared();
    fs::copy(fixtures::source("c/unmarked.c"), host.path("unmarked.c")).unwrap();
    host.run("instrument --write unmarked.c").assert_code(0);
    fs::write(host.path("train.csv"), format!("X\r\n{}", "0.8\r\n0.5\r\n".repeat(15))).unwrap();
    fs::write(host.path("verify.jsonl"), "{\"x\": 0.1}\n{\"x\": 0.2}\n").unwrap();
    let program = Fixture::new(host.path("unmarked.c").to_str().unwrap()).build();

    let mut command = host.loopmon("exercise --json --train train.csv --inputs verify.jsonl --");
    let report = Process::spawn(command.arg(&program).arg("{x}")).finish().assert_code(3).json();
    assert!(matches!(outcomes(&report)[30..], ["looped", "ended" | "slow"]), "{report:#}");
    assert_eq!(report["loops"][0]["smallest"]["reproduce"], format!("{} 0.1", program.display()));
    assert_eq!(host.bound("climb")["calls"], 31);
}

#[test]
fn a_missing_answer_fails_the_run_a_slow_one_does_not_and_a_running_service_is_left_running() {
    let (host, port) = (Host::shared(), free_port());
    let mut service = Process::start(host.command("python3").args([server("manners"), port.to_string()]));
    fs::write(host.path("rows.csv"), "n,note\n1.2,\u{ffff}\n600,\u{fffe}\x1b\n").unwrap();
    let flags = format!(
        "--inputs rows.csv --timeout 5s --url http://127.0.0.1:{port}/sleepy --pid {}",
        service.pid()
    );

    let report = host.run(&format!("exercise --json --junit junit.xml {flags}")).assert_code(3).json();
    assert_eq!((outcomes(&report), junit_failures(&host)), (vec!["slow", "timed_out"], 1));
    assert!(report.list("loops").is_empty() && service.is_running());
}

#[test]
fn a_run_that_reached_no_handler_is_an_error_that_names_the_cause() {
    let (host, port) = (Host::shared(), free_port());
    let _service = Process::start(host.command("python3").args([server("manners"), port.to_string()]));
    fs::write(host.path("api.yaml"), format!("{DESCRIPTION}  /other/{{id}}: {{get: {{}}}}\n")).unwrap();
    let run =
        |rest: &str| host.run(&format!("exercise --spec api.yaml --url http://127.0.0.1:{port}/{rest}"));

    run("locked").assert_code(1).assert_says(&["no input reached a handler", "were 401", "--header"]);
    run("absent").assert_code(1).assert_says(&["were 404", "paths start at /elsewhere"]);
    let report = run("absent --handled 404 --json").assert_code(0).assert_says(&["it is left out"]).json();
    assert_eq!(report["untested"][0]["operation"], "GET /other/{id}");
}

#[test]
fn a_deadlock_fails_the_run_and_an_ignored_loop_does_not() {
    let host = Host::alone();
    let program = Fixture::new("c/hangs.c").build();
    let run = |row: &str, flags: &str| {
        fs::write(host.path("rows.csv"), format!("way\n{row}\n")).unwrap();
        let mut command = host.loopmon(&format!("exercise --json --inputs rows.csv {flags} --"));
        Process::spawn(command.arg(&program).arg("{way}")).finish()
    };

    assert_eq!(run("deadlock", "").assert_code(3).json()["loops"][0]["smallest"]["kind"], "deadlock");
    let report = run("spin", "--ignore spin --timeout 3s").assert_code(0).json();
    assert_eq!(report["services"][0]["inputs"][0]["ignored"], true, "{report:#}");
}

#[test]
fn a_loop_that_outlives_its_answer_is_still_reported() {
    let (host, port) = (Host::alone(), free_port());
    fs::write(host.path("rows.csv"), "n\n1\n").unwrap();
    let flags = format!(
        "--inputs rows.csv --url http://127.0.0.1:{port}/afterwards -- python3 {} {port}",
        server("manners")
    );

    let run = host.run(&format!("exercise {flags}"));
    assert!(
        run.assert_code(3).stdout.contains("none was waiting") && run.stdout.contains("spin"),
        "{run:#?}"
    );
}

#[test]
fn a_mistake_is_named_before_anything_is_sent() {
    let (host, port) = (Host::shared(), free_port());
    fs::write(host.path("rows.csv"), "n\n1\n").unwrap();
    fs::write(host.path("api.yaml"), DESCRIPTION.replace("integer", "whole")).unwrap();
    let run = |flags: &str| host.run(&format!("exercise --url http://127.0.0.1:{port}{flags}"));

    run(" --spec api.yaml").assert_code(1).assert_says(&["api.yaml: line 7", "`whole`"]);
    run("/{m} --inputs rows.csv").assert_code(1).assert_says(&["rows.csv: line 2", "`{m}`"]);
    run("{n} --inputs rows.csv").assert_code(2);
    run(" --inputs rows.csv").assert_code(1).assert_says(&["nothing listens"]);
    run(" --inputs rows.csv -- ls /absent").assert_code(1).assert_says(&["exited as it started", "/absent"]);
}

#[test]
fn a_command_gets_the_limit_on_open_files_that_loopmon_was_given() {
    let host = Host::shared();
    fs::write(host.path("inputs.csv"), "file\nlimit\n").unwrap();
    let mut command = host.command("prlimit");
    command.arg("--nofile=500:").arg(host.binary()).args(["exercise", "--inputs", "inputs.csv", "--"]);
    Process::spawn(command.args(["sh", "-c", "ulimit -Sn >$0", "{file}"])).finish().assert_code(0);
    assert_eq!(fs::read_to_string(host.path("limit")).unwrap(), "500\n");
}
