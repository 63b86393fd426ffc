//! Frames, threads and variables get the names that their authors know, and an incident says who waits.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use loopmon_tests::{Check, Fixture, Host, Json, Process, fixtures, procfs, wait_until};
use serde_json::{Value, json};

const PATIENT: &str = "--timeout 40s";
const LEAD_IN: Duration = Duration::from_millis(200);
const PYTHON_LOOPS: &str = "python/loops.py";
const NODE_LOOPS: &str = "node/loops.js";
const PHP_LOOPS: &str = "php/loops.php";
const NOBODY: u32 = 65534;

/// The line of a fixture that ends in a comment with this word.
fn marked_line(fixture: &str, mark: &str) -> usize {
    let source = fs::read_to_string(fixtures::source(fixture)).unwrap();
    let is_marked = |line: &str| ["#", "//"].iter().any(|start| line.ends_with(&format!(" {start} {mark}")));
    source.lines().position(is_marked).unwrap() + 1
}

fn functions(thread: &Value) -> Vec<&str> {
    thread.list("stack").iter().filter_map(|frame| frame["function"].as_str()).collect()
}

fn check_child(host: &Host, parent: &Process) -> Value {
    let child = procfs::family(parent.pid()).into_iter().find(|&pid| pid != parent.pid()).unwrap();
    Check::run(&mut host.loopmon(&format!("check --json {child} {PATIENT}"))).gravest().clone()
}

fn start_python(python: impl AsRef<Path>, arguments: &[&str]) -> Process {
    Process::start(Command::new(python.as_ref()).arg(fixtures::source(PYTHON_LOOPS)).args(arguments))
}

/// The default, the distribution's, and pyenv's.
fn pythons() -> Vec<PathBuf> {
    let home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
    let pyenv = std::env::var_os("PYENV_ROOT").map_or(home.join(".pyenv"), PathBuf::from);
    let versions = fs::read_dir(pyenv.join("versions")).into_iter().flatten().flatten();
    let mut found = Vec::new();
    for folder in versions.map(|version| version.path()).chain(["/usr".into()]) {
        found.extend(
            (8..=15).map(|minor| folder.join(format!("bin/python3.{minor}"))).filter(|it| it.exists()),
        );
    }
    if found.is_empty() { vec!["python3".into()] } else { found }
}

#[track_caller]
fn assert_python_loop(host: &Host, python: &Path, kind: &str, holder: &str) -> Value {
    let mut target = start_python(python, &[kind]);
    target.let_run(LEAD_IN);
    let thread = host.check(&target, PATIENT).gravest().clone();
    let (file, line) = (fixtures::source(PYTHON_LOOPS), marked_line(PYTHON_LOOPS, holder));
    let expected = json!({"function": holder, "file": file, "line": line});
    assert_eq!(thread["loop"], expected, "{kind} in {}: {thread:#}", python.display());
    thread
}

#[test]
#[ignore = "long: the same on each installed Python"]
fn every_python_names_the_holder_of_a_background_threads_loop() {
    let host = Host::shared();
    for python in pythons() {
        let thread = assert_python_loop(&host, &python, "in_thread", "calls");
        assert!(
            functions(&thread).ends_with(&["calls", "run", "_bootstrap_inner", "_bootstrap"]),
            "{thread:#}"
        );
        assert!(thread.get("hint").is_none());
    }
}

#[test]
#[ignore = "long: many shapes of loop on each installed Python"]
fn every_python_names_the_line_of_the_loop_that_does_not_end() {
    let host = Host::shared();
    for python in pythons() {
        for kind in ["nested", "retries"] {
            assert_python_loop(&host, &python, kind, kind);
        }
    }
}

#[test]
fn python_loops_of_other_shapes_are_named() {
    let host = Host::shared();
    for (kind, holder) in
        [("ring", "ring"), ("generator", "_never_yields"), ("größe_循环", "größe_循环"), ("deep", "calls")]
    {
        assert_python_loop(&host, "python3".as_ref(), kind, holder);
    }
}

#[test]
fn threads_that_share_the_gil_are_each_named() {
    let host = Host::shared();
    let mut target = start_python("python3", &["in_two_threads"]);
    target.let_run(LEAD_IN);
    // A look can catch a thread as it waits for its turn, and then finds no loop to name.
    let mut named = HashSet::new();
    wait_until("both threads were found looping", || {
        for thread in
            host.check(&target, PATIENT).report.list("threads").iter().filter(|thread| thread.is_loop())
        {
            assert_eq!(thread["loop"]["function"], "calls", "{thread:#}");
            named.insert(thread["tid"].as_i64());
        }
        named.len() == 2
    });
}

#[test]
fn a_forked_python_is_named() {
    let host = Host::shared();
    let mut target = start_python("python3", &["in_child"]);
    target.let_run(LEAD_IN);
    assert_eq!(check_child(&host, &target)["loop"]["function"], "calls");
}

#[test]
fn a_python_loop_that_mostly_sleeps_is_named() {
    let host = Host::shared();
    let check = host.check(&start_python("python3", &["naps"]), PATIENT);
    assert_eq!(check.assert_verdict("polling")["loop"]["line"], marked_line(PYTHON_LOOPS, "naps"));
}

#[test]
fn a_native_loop_under_python_keeps_its_own_place() {
    let host = Host::shared();
    let mut target = start_python("python3", &["native"]);
    target.let_run(LEAD_IN);
    let thread = host.check(&target, PATIENT).gravest().clone();
    assert!(thread["loop"].text("module").contains("python"));
    assert!(functions(&thread).contains(&"native"), "{thread:#}");
}

#[test]
fn a_waiting_python_has_its_own_stack() {
    let host = Host::shared();
    let target = start_python("python3", &["waits"]);
    wait_until("it is seen to wait in `waits`", || {
        let check = host.check(&target, PATIENT);
        let is_there = |frame: &Value| {
            frame["function"] == "waits" && frame["line"] == marked_line(PYTHON_LOOPS, "waits")
        };
        check.verdict() == "blocked" && check.gravest().list("stack").iter().any(is_there)
    });
}

#[test]
#[ignore = "long: watches one loop many times"]
fn one_python_loop_has_one_fingerprint() {
    let host = Host::shared();
    let fingerprints = ["calls", "deep", "calls"].map(|kind| {
        let target = start_python("python3", &[kind]);
        host.watch(&[&target], "--action kill --patience 0s").incident("ended")["fingerprint"].clone()
    });
    assert!(fingerprints.iter().all(|one| *one == fingerprints[0]), "{fingerprints:?}");
}

/// A process whose perf map goes with it.
struct Mapped(Process);

impl Mapped {
    fn start(command: &mut Command) -> Self {
        let mut target = Self(Process::start(command));
        target.0.let_run(3 * LEAD_IN);
        target
    }

    fn map(&self) -> PathBuf {
        format!("/tmp/perf-{}.map", self.0.pid()).into()
    }

    fn check(&self, host: &Host) -> Value {
        host.check(&self.0, PATIENT).gravest().clone()
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.map());
    }
}

fn node(host: &Host, flags: &[&str]) -> Mapped {
    Mapped::start(host.command("node").args(flags).arg(fixtures::source(NODE_LOOPS)))
}

#[test]
fn node_is_named_alike_with_a_perf_map_and_without() {
    let host = Host::shared();
    for flags in [&["--perf-basic-prof-only-functions", "--interpreted-frames-native-stack"][..], &[]] {
        let thread = node(&host, flags).check(&host);
        let (file, line) = (fixtures::source(NODE_LOOPS), marked_line(NODE_LOOPS, "spin") + 2);
        assert_eq!(thread["loop"], json!({"function": "spin", "file": file, "line": line}), "{thread:#}");
        assert!(functions(&thread).iter().any(|function| function.contains("_compile")), "{thread:#}");
        assert!(thread.get("hint").is_none());
    }
}

#[test]
fn a_map_is_found_inside_a_container() {
    let host = Host::shared();
    let script = "mount -t tmpfs none /tmp && exec node --perf-basic-prof-only-functions -e \"$0\"";
    let source = fs::read_to_string(fixtures::source(NODE_LOOPS)).unwrap();
    let mut unshare = host.command("unshare");
    let mut outer =
        Process::start(unshare.args(["--mount", "--pid", "--kill-child", "sh", "-c", script, &source]));
    outer.let_run(3 * LEAD_IN);
    assert_eq!(check_child(&host, &outer)["loop"]["function"], "spin");
}

#[test]
fn a_map_that_is_not_the_processs_own_is_not_used() {
    let host = Host::shared();
    let target = Mapped::start(&mut Command::new(Fixture::new("c/generated.c").build()));
    let (map, elsewhere) = (target.map(), host.path("secret"));
    let write = |path: &Path| fs::write(path, "0 ffffffffffffffff JS:*planted /a.js:1:1\n").unwrap();
    let is_used = || {
        let thread = target.check(&host);
        fs::remove_file(&map).unwrap();
        assert!(thread.is_loop(), "{thread:#}");
        thread["loop"]["function"] == "planted"
    };
    write(&map);
    assert!(is_used());

    write(&map);
    chown(&map, Some(NOBODY), None).unwrap();
    assert!(!is_used(), "another user's");

    write(&map);
    fs::File::open(&map).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    assert!(!is_used(), "an earlier process's");

    write(&elsewhere);
    chown(&elsewhere, Some(NOBODY), None).unwrap();
    fs::set_permissions(&elsewhere, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&elsewhere, &map).unwrap();
    assert!(!is_used(), "a link to a secret");

    assert!(Command::new("mkfifo").arg(&map).status().unwrap().success());
    assert!(!is_used(), "a FIFO");

    fs::File::create(&map).unwrap().set_len(1 << 36).unwrap();
    assert!(!is_used(), "64 GB with no line");
}

#[test]
fn a_java_loop_and_its_thread_are_named_with_no_flag() {
    let host = Host::shared();
    let flags = ["-Xmx64m", "-XX:-UsePerfData", "--add-opens=java.base/java.util=ALL-UNNAMED"];
    // ZGC's heap is a shared mapping, which must not pass for another process's.
    for collector in ["-XX:+UseG1GC", "-XX:+UseZGC"] {
        let mut java = host.command("java");
        let thread = Mapped::start(java.args(flags).arg(collector).arg(fixtures::source("java/Ring.java")))
            .check(&host);
        assert!(thread.is_loop(), "{collector}: {thread:#}");
        assert_eq!(thread["name"], "http-nio-8080-exec-17", "{thread:#}");
        assert_eq!(thread["loop"]["function"], "java.util.HashMap.getNode", "{thread:#}");
        assert_eq!(thread["loop"]["file"], "HashMap.java");
        assert!(functions(&thread).contains(&"java.util.HashMap.get"), "{thread:#}");
        assert!(thread.get("hint").is_none());
    }
}

#[test]
fn php_and_ruby_are_named_with_no_flag() {
    let host = Host::shared();
    for (runtime, program) in [("php", "runtimes/php/loops.php"), ("ruby", "runtimes/ruby/loops.rb")] {
        let target = Mapped::start(host.command(runtime).arg(fixtures::source(program)).arg("endless"));
        let thread = target.check(&host);
        assert_eq!(thread["loop"]["function"], "spin", "{thread:#}");
        assert_eq!(thread["loop"]["line"], marked_line(program, "loop: endless"), "{thread:#}");
        assert!(functions(&thread).contains(&"serve") && thread.get("hint").is_none(), "{thread:#}");
    }
}

#[test]
fn a_php_worker_is_named_from_its_masters_map() {
    let host = Host::shared();
    let settings =
        ["enable_cli=1", "file_update_protection=0", "jit=tracing", "jit_buffer_size=16M", "jit_debug=16"];
    let flags = settings.map(|setting| format!("-dopcache.{setting}"));
    let master = Mapped::start(host.command("php").args(flags).arg(fixtures::source(PHP_LOOPS)).arg("fork"));
    let thread = check_child(&host, &master.0);
    assert_eq!(thread["loop"]["function"], "spin", "{thread:#}");
    assert!(thread.get("hint").is_none());
}

#[test]
fn an_incident_lists_the_connections_that_it_cuts() {
    let host = Host::shared();
    // In a network namespace of its own, whose connections loopmon's does not show.
    let script = "ip link set lo up && exec python3 \"$0\" connected 1";
    let mut unshare = Command::new("unshare");
    let mut target =
        Process::start(unshare.args(["--net", "sh", "-c", script]).arg(fixtures::source(PYTHON_LOOPS)));
    let ends: Vec<String> =
        target.expect("ports").split(' ').map(|port| format!("127.0.0.1:{port}")).collect();

    let mut watch = host.watch(&[&target], "--action kill --patience 0s");
    let incident = watch.incident("ended");
    watch.finish();
    assert_eq!(incident.list("connections").len(), 2, "{incident:#}");
    assert!(incident.list("connections").contains(&json!({"local": ends[0], "remote": ends[1]})));
    let story = host.run(&format!("incidents {}", incident["id"])).stdout;
    assert!(story.contains("2 TCP connections went with it"), "{story}");
    assert!(story.contains(&format!("{} to {}", ends[0], ends[1])), "{story}");
}

#[test]
fn connections_beyond_the_limit_are_counted() {
    let host = Host::shared();
    let mut target = start_python("python3", &["connected", "50"]);
    target.expect("ports");
    let incident = host.watch(&[&target], "--action kill --patience 0s").incident("ended");
    assert_eq!((incident.list("connections").len(), &incident["more_connections"]), (32, &json!(68)));
}

#[test]
fn native_variables_have_their_source_names() {
    let host = Host::shared();
    for level in ["-O0", "-O2"] {
        let program = Fixture::new("c/named.c").flag(level).build();
        let check = |kind| {
            let mut target = Process::start(Command::new(&program).arg(kind));
            target.let_run(LEAD_IN);
            host.check(&target, PATIENT).gravest().clone()
        };
        assert_eq!(check("local").variable("position")["compared_with"], "wanted = 9", "{level}");
        for (kind, name) in [("global", "y"), ("member", "pool.jobs[2].done"), ("callers", "answered")] {
            let thread = check(kind);
            thread.variable(name);
            let expected = format!("another thread writes `{name}` at 0x");
            assert!(thread.list("unless")[0].as_str().unwrap().starts_with(&expected), "{level}: {thread:#}");
        }
    }
}
