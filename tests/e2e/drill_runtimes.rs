//! The recipes for Node, the JVM and PHP-FPM, on the real runtimes.

use std::fs;
use std::time::Duration;

use loopmon_tests::{Fixture, Get, Host, Json, Process, Signal, fixtures, wait_until};

#[test]
fn a_stuck_event_loop_ends_and_one_that_hashes_passwords_does_not() {
    let host = Host::alone();
    let [(mut stuck, stuck_port), (hashing, hashing_port)] = [(); 2].map(|()| {
        let mut node = Process::spawn(host.command("node").arg(Fixture::new("servers/accounts.js").source()));
        let port: u16 = node.expect("ready").parse().unwrap();
        (node, port)
    });
    let mut watch = host.watch(&[&stuck, &hashing], "--action terminate --patience 1s");
    let hash = Get::send(hashing_port, "/hash?rounds=8000000");
    let pages = Get::send(stuck_port, "/pages?size=0");

    assert_eq!(watch.event_where("verdict", |verdict| verdict["pid"] == hashing.pid())["verdict"], "busy");
    let incident = watch.incident("ended");
    assert_eq!((&incident["pid"], &incident["tid"]), (&stuck.pid().into(), &stuck.pid().into()));
    stuck.assert_dies_of(Signal::SIGTERM);
    assert_eq!([pages.status(), hash.status()], [None, Some(200)]);
    assert_eq!(watch.stop().events("incident").len(), 1);
}

#[test]
fn a_pool_thread_in_a_cyclic_map_is_named_as_a_thread_dump_names_it() {
    let host = Host::alone();
    let mut java = host.command("java");
    java.args(["--add-opens", "java.base/java.util=ALL-UNNAMED"])
        .arg(Fixture::new("servers/Pool.java").source());
    let mut jvm = Process::start(&mut java);
    let [working, stuck] = ["sum", "hang"].map(|command| {
        jvm.send(command);
        jvm.expect("started")
    });
    jvm.let_run(Duration::from_secs(2));
    Process::spawn(host.command("jcmd").arg(jvm.pid().to_string()).arg("Compiler.perfmap"))
        .finish()
        .assert_code(0);

    let check = host.check(&jvm, "--timeout 20s");
    fs::remove_file(format!("/tmp/perf-{}.map", jvm.pid())).unwrap();
    let culprit = check.assert_verdict("repeating");
    assert_eq!(culprit.text("name"), stuck);
    assert!(culprit["loop"].text("function").contains("HashMap.getNode"), "{culprit:#}");
    let threads = check.report.list("threads");
    assert_eq!(threads.iter().filter(|thread| thread.is_loop()).count(), 1);
    assert_eq!(threads.iter().find(|thread| thread["name"] == working).unwrap()["verdict"], "busy");
}

#[test]
#[ignore = "long: the same as under gunicorn"]
fn only_the_stuck_php_worker_ends() {
    let host = Host::alone();
    let script = host.install(Fixture::new("servers/category.php").source(), "category.php");
    let (socket, settings) = (host.path("fpm.sock"), host.path("fpm.conf"));
    let pool = format!("user = nobody\ngroup = nogroup\nlisten = {}", socket.display());
    let text = format!("[global]\nerror_log = /dev/null\n[www]\n{pool}\npm = static\npm.max_children = 2\n");
    fs::write(&settings, text).unwrap();
    let programs = fs::read_dir("/usr/sbin").unwrap().map(|entry| entry.unwrap().path());
    let fpm = programs.filter(|path| path.to_string_lossy().starts_with("/usr/sbin/php-fpm")).max();
    let mut master = host.command(fpm.expect("PHP-FPM is not installed; see scripts/setup"));
    let master = Process::spawn(master.arg("--nodaemonize").arg("--fpm-config").arg(settings));
    wait_until("PHP-FPM listens", || socket.exists());
    let request = |query: &str| {
        let mut client = host.command("cgi-fcgi");
        client.env("REQUEST_METHOD", "GET").env("SCRIPT_FILENAME", &script).env("QUERY_STRING", query);
        Process::spawn(client.args(["-bind", "-connect"]).arg(&socket))
    };

    let mut watch = host.watch(&[&master], "--action terminate --patience 1s");
    let (mut stuck, mut hashing) = (request("id=3"), request("cost=16"));

    let incident = watch.incident("ended");
    assert!(incident.is_loop() && incident["pid"] != master.pid(), "{incident:#}");
    assert_eq!(stuck.finish().stdout, "");
    assert!(hashing.finish().stdout.contains("$2y$16$"));
    assert!(request("id=2").finish().stdout.contains("root 1"));
    assert_eq!(watch.stop().events("incident").len(), 1);
}

#[test]
fn short_python_loops_are_told_from_work_and_from_waits_for_a_signal() {
    let host = Host::shared();
    for (arguments, verdict) in [
        ("steps 1.1", "runaway"),
        ("steps 4e9", "busy"),
        ("handles SIGUSR1", "polling"),
        ("handles SIGALRM client", "polling"),
        ("handles SIGUSR1 client", "polling"),
    ] {
        let mut python = host.command("python3");
        let mut target =
            Process::start(python.arg(fixtures::source("python/loops.py")).args(arguments.split(' ')));
        target.let_run(Duration::from_millis(200));
        assert_eq!(host.check(&target, "--timeout 30s").verdict(), verdict, "{arguments}");
    }
}
