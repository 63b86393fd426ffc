//! `--action cancel` ends the stuck request on real servers, and keeps its worker.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use loopmon_tests::shop::{Server, Shop, debian, free_port};
use loopmon_tests::{Host, Json, Process, Signal, Watch, fixtures, procfs, python_packages, wait_until};
use serde_json::Value;

const CANCEL: &str = "--action cancel --act-on stuck --patience 0s --stall-after 500ms";
const NOBODY: u32 = 65534;

fn watch(host: &Host, shop: &Shop, flags: &str) -> Watch {
    host.watch(&[&shop.process], &format!("--requests --bound 100ms {CANCEL} {flags}"))
}

#[track_caller]
fn assert_cancels(shop: &Shop, watch: &mut Watch, target: &str) -> Value {
    assert_eq!(
        shop.try_send(target).unwrap().status(),
        Some(500),
        "{target}: {:#?}",
        watch.take_events(Default::default())
    );
    let incident = watch.incident("cancelled");
    assert!(!procfs::has_exited(incident["pid"].as_i64().unwrap() as _) && incident["action"] == "cancel");
    shop.ask("ok");
    incident
}

/// Returns why it was not cancelled. `--or-else` must be `report`.
#[track_caller]
fn refusal(watch: &mut Watch) -> String {
    watch
        .event_where("incident", |incident| incident["not_cancelled"].is_string())
        .text("not_cancelled")
        .into()
}

#[test]
fn on_gunicorn_the_traceback_is_logged_and_a_lock_is_released() {
    for server in [Server::Gunicorn, Server::Gthread] {
        let host = Host::shared();
        let mut shop = Shop::start(&host, server);
        let mut watch = watch(&host, &shop, "");
        let incident = assert_cancels(&shop, &mut watch, "/orders/7?guarded");
        assert!(
            incident["cpu_before_percent"].as_f64() > incident["cpu_after_percent"].as_f64(),
            "{incident:#}"
        );
        shop.process.expect_stderr("in guarded");
        shop.process.expect_stderr("RuntimeError");
        (0..4).for_each(|_| _ = shop.ask("unlocked"));
    }
}

#[test]
fn on_uvicorn_a_thread_and_the_event_loop_go_on() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Uvicorn);
    let mut watch = watch(&host, &shop, "");
    assert_cancels(&shop, &mut watch, "/orders/7?spin");
    assert_cancels(&shop, &mut watch, "/async/7?spin");
}

#[test]
fn a_pools_thread_that_hangs_again_at_once_is_cancelled_anew() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Uvicorn);
    let mut watch = watch(&host, &shop, "");
    // One incident is given three tries, so a fourth shows that each hang had its own.
    for _ in 0..4 {
        assert_eq!(shop.try_send("/orders/7?spin").unwrap().status(), Some(500));
    }
    for _ in 0..4 {
        assert_eq!(watch.incident("cancelled").list("signals").len(), 1);
    }
}

#[test]
fn a_regex_goes_to_the_other_action_at_once_and_a_stubborn_loop_after_some_tries() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Gunicorn);
    let mut watch = watch(&host, &shop, "--or-else kill --grace 1s");
    for (query, why, first) in
        [("regex", "regular expression", "SIGKILL"), ("stubborn", "still stuck", "cancel")]
    {
        assert_eq!(shop.send(query).status(), None);
        let incident = watch.incident("ended");
        assert!(incident.text("not_cancelled").contains(why) && incident["action"] == "kill", "{incident:#}");
        assert_eq!(incident["signals"][0]["signal"], first);
    }
}

#[test]
fn on_a_jvm_an_error_is_thrown_and_no_file_is_left() {
    let host = Host::shared();
    let mut shop = Shop::start(&host, Server::Jvm);
    let mut watch = watch(&host, &shop, "");
    (0..2).for_each(|_| _ = assert_cancels(&shop, &mut watch, "/orders/7?spin"));
    shop.process.expect_stderr("java.lang.Error: loopmon cancelled this stuck call");
    shop.process.expect_stderr("Shop.spin(Shop.java:");
    let pid = shop.process.pid();
    let is_own =
        |name: &String| name.ends_with(&format!("-{pid}.so")) || *name == format!(".attach_pid{pid}");
    let mut names = fs::read_dir("/tmp")
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap_or_default());
    assert_eq!(names.find(is_own), None);
}

#[test]
fn a_jvm_that_refuses_to_be_attached_to_lives() {
    let host = Host::shared();
    let port = free_port();
    let mut command = Server::Jvm.command(&host, port, &host.path(""));
    let shop =
        Shop::of(Server::Jvm, port, command.env("JAVA_TOOL_OPTIONS", "-Xrs -XX:+DisableAttachMechanism"));
    let (mut watch, _stuck) = (watch(&host, &shop, ""), shop.send("spin"));
    assert_eq!(refusal(&mut watch), "it does not handle SIGQUIT");
    shop.ask("ok");
}

fn listeners(shop: &Shop) -> usize {
    let links = fs::read_dir(format!("/proc/{}/fd", shop.process.pid())).unwrap().flatten();
    let links: Vec<PathBuf> = links.filter_map(|link| fs::read_link(link.path()).ok()).collect();
    let is_own_listener = |row: &&str| {
        let fields: Vec<_> = row.split_whitespace().collect();
        fields[3] == "0A" && links.contains(&format!("socket:[{}]", fields[9]).into())
    };
    fs::read_to_string("/proc/net/tcp").unwrap().lines().filter(is_own_listener).count()
}

#[test]
fn on_node_the_event_loop_goes_on_and_the_inspector_is_closed() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Node);
    let mut watch = watch(&host, &shop, "");
    for target in ["/orders/7?spin", "/orders/7?later"] {
        assert_cancels(&shop, &mut watch, target);
        shop.ask("sleep=0.05");
        assert_eq!(listeners(&shop), 1);
    }
}

#[test]
fn node_is_left_whole_where_it_would_abort() {
    for (query, why) in [("timer", "a timer's callback"), ("hooks", "async hooks")] {
        let host = Host::shared();
        let mut shop = Shop::start(&host, Server::Node);
        let (mut watch, _stuck) = (watch(&host, &shop, ""), shop.send(query));
        assert!(refusal(&mut watch).contains(why));
        assert!(shop.process.is_running() && listeners(&shop) == 1);
    }
}

#[test]
fn on_php_fpm_the_request_dies_and_the_worker_lives() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Fpm);
    assert_cancels(&shop, &mut watch(&host, &shop, ""), "/orders/7?spin");
}

#[test]
fn native_code_is_not_touched_and_an_order_is_told_why() {
    let host = Host::shared();
    let (shop, mut agent) = (Shop::start(&host, Server::Go), host.agent(""));
    host.attach(&shop.process, "--action ask --act-on stuck --patience 0s --stall-after 500ms");
    let _stuck = shop.send("spin");
    let id = &agent.event("question")["id"];
    host.run(&format!("act {id} --action cancel"))
        .assert_code(1)
        .assert_says(&["no runtime whose calls loopmon can cancel"]);
    shop.ask("ok");
}

fn redis(host: &Host) -> (Process, String) {
    let port = free_port();
    let mut command = debian("redis-server");
    command.arg0("redis-server").args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
    let server = Process::spawn(command.args(["--busy-reply-threshold", "100"]).current_dir(host.path("")));
    wait_until("Redis listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (server, port.to_string())
}

#[test]
fn on_postgresql_the_statement_is_cancelled_and_the_session_lives() {
    let host = Host::shared();
    let (data, port) = (host.path("data"), free_port().to_string());
    fs::create_dir(&data).and_then(|()| chown(&data, Some(NOBODY), Some(NOBODY))).unwrap();
    let as_nobody = |program, arguments: &str| {
        Process::spawn(debian(program).uid(NOBODY).gid(NOBODY).current_dir(&data).args(arguments.split(' ')))
    };
    as_nobody("initdb", "--no-sync --username=shop --no-locale .").finish().assert_code(0);
    let mut server = as_nobody("postgres", &format!("-D . -k  -h 127.0.0.1 -p {port} -c jit=off"));
    server.expect_stderr("ready to accept connections");
    let mut watch = host.watch(&[&server], CANCEL);
    let mut session = as_nobody("psql", &format!("-h 127.0.0.1 -p {port} -U shop -At postgres"));
    session.send(
        "DO $$ DECLARE page int := 1; BEGIN WHILE page != 0 LOOP page := page % 6 + 1; END LOOP; END $$;",
    );
    session.send("SELECT 'backend ' || pg_backend_pid();");
    session.expect_stderr("canceling statement due to user request");
    assert_eq!(watch.incident("cancelled")["pid"].to_string(), session.expect("backend"));
    server.signal(Signal::SIGQUIT);
    server.finish();
}

#[test]
fn on_celery_a_cancelled_task_fails_and_is_not_delivered_again() {
    let host = Host::shared();
    let (_redis, port) = redis(&host);
    let python = |arguments: &[&str]| {
        let packages = python_packages(&["celery==5.5.3", "redis==5.2.1"]);
        let mut python = host.command("python3");
        python.env("PYTHONPATH", std::env::join_paths([packages, fixtures::source("shop")]).unwrap());
        Process::spawn(python.env("BROKER", format!("redis://127.0.0.1:{port}")).arg("-B").args(arguments))
    };
    let worker =
        python(&["-m", "celery", "-A", "shop", "worker", "-c1", "--without-mingle", "--without-gossip"]);
    let mut watch = host.watch(&[&worker], CANCEL);
    let script = "from shop import task\nfor query in 'spin', 'ok': print(repr(task.delay(query).get(propagate=False)))";
    let results = python(&["-c", script]).finish().stdout;
    assert_eq!(results.trim(), format!("RuntimeError()\n'{}'", watch.incident("cancelled")["pid"]));
}

#[test]
fn on_redis_a_hook_kills_the_script() {
    let host = Host::shared();
    let (mut server, port) = redis(&host);
    let client = debian("redis-cli");
    let libraries = client.get_envs().find_map(|(_, folder)| folder).unwrap().display();
    let kill = format!(
        "'/usr/bin/env', 'LD_LIBRARY_PATH={libraries}', {:?}, '-p', '{port}', 'SCRIPT', 'KILL'",
        client.get_program()
    );
    let mut agent = host.agent(&format!("[hooks]\nbefore = [{kill}]"));
    host.attach(&server, "--act-on stuck --patience 0s --stall-after 500ms");
    let script = "local page = 1 while page ~= 0 do page = page % 6 + 1 end";
    let answer = Process::spawn(debian("redis-cli").args(["-p", &port, "EVAL", script, "0"])).finish().stdout;
    assert!(answer.contains("Script killed by user"), "{answer}");
    agent.incident("recovered");
    assert!(server.is_running());
}
