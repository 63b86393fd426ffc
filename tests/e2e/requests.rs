//! `--requests` times each route on real servers, and says which request is stuck.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use loopmon_tests::shop::{Server, Shop, free_port};
use loopmon_tests::{DEADLINE, Host, Json, Process, Service, fixtures, wait_until};
use serde_json::json;

const ROUTE: &str = "GET /orders/{}";
const TRAINING: u64 = 110;

fn names_and_ends_the_stuck_request(server: Server) {
    let host = Host::shared();
    let shop = Shop::start(&host, server);
    let mut watch = host.watch(&[&shop.process], "--requests --action kill --act-on stuck --patience auto");
    (0..TRAINING).for_each(|_| _ = shop.ask("ok"));
    drop(shop.send("spin"));

    let incident = watch.incident("ended");
    let request = &incident["request"];
    assert_eq!((request.text("method"), request.text("route")), ("GET", "/orders/{}"), "{incident:#}");
    assert_eq!(
        (&request["calls"], &request["client_gone"]),
        (&json!(TRAINING), &json!(true)),
        "{incident:#}"
    );
    assert!(request.get("target").is_none(), "{incident:#}");
    watch.stop();
    assert_eq!(host.bound(ROUTE)["calls"], TRAINING);
    let story = host.run(&format!("incidents {}", incident["id"])).stdout;
    assert!(
        story.contains("GET /orders/{} has run for") && story.contains("Its client has gone."),
        "{story}"
    );
}

#[test]
fn a_saturated_event_loop_is_not_stalled() {
    let host = Host::shared();
    let (shop, is_over) = (Shop::start(&host, Server::Uvicorn), AtomicBool::new(false));
    let (client, deadline) = (&*shop, Instant::now() + DEADLINE);
    let check = std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) && Instant::now() < deadline {
                    client.ask("ok");
                }
            });
        }
        let check = host.check(&shop.process, &format!("--tid {} --timeout 20s", shop.process.pid()));
        is_over.store(true, Relaxed);
        check
    });
    assert_ne!(check.gravest()["progress"], "stalled", "{:#}", check.report);
}

#[test]
fn on_gunicorn() {
    names_and_ends_the_stuck_request(Server::Gunicorn);
}

#[test]
fn where_one_thread_reads_and_another_works() {
    names_and_ends_the_stuck_request(Server::Uvicorn);
}

#[test]
fn where_the_reader_was_busy_itself_when_it_handed_the_request_over() {
    let host = Host::shared();
    let mut server = Process::spawn(host.command("python3").arg(fixtures::source("python/handover.py")));
    let port: u16 = server.expect("ready").parse().unwrap();
    let mut watch =
        host.watch(&[&server], "--requests --bound 50ms --action kill --patience 1s --inspection-cpu off");
    watch.event("verdict");
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    client.write_all(b"GET /halves HTTP/1.1\r\n\r\n").unwrap();

    let incident = watch.incident("ended");
    assert_eq!(incident["request"]["route"], "/halves", "{incident:#}");
}

#[test]
fn on_node() {
    names_and_ends_the_stuck_request(Server::Node);
}

#[test]
fn on_a_jvm() {
    names_and_ends_the_stuck_request(Server::Jvm);
}

#[test]
fn in_go() {
    names_and_ends_the_stuck_request(Server::Go);
}

#[test]
fn on_php_fpm() {
    names_and_ends_the_stuck_request(Server::Fpm);
}

#[test]
fn a_long_poll_is_never_overdue_and_several_that_fit_are_listed() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Node);
    let mut watch =
        host.watch(&[&shop.process], "--requests --capture --bound 50ms --patience 0s --act-on stuck");
    let _poll = shop.try_send("/news?sleep=600").unwrap();
    shop.ask("sleep=0.5");
    let _stuck = shop.send("later=secret");
    let incident = watch.incident("still_looping");
    let targets: Vec<_> =
        incident.list("possible_requests").iter().map(|request| request.text("target")).collect();
    assert_eq!(targets, ["/news?sleep=600", "/orders/7?later=secret"]);
    assert!(incident.get("request").is_none() && watch.stop().events("overdue").is_empty());
}

#[test]
fn the_limit_spares_a_request_that_only_waits_in_a_busy_event_loop() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Node);
    let watch = host.watch(&[&shop.process], "--requests --bound 100ms --limit 500ms --action kill");
    shop.ask("chores=4");
    assert!(watch.stop().events("incident").is_empty());
}

#[test]
fn the_limit_applies_to_a_request_and_bounds_outlast_the_watch() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Gunicorn);
    let watch = host.watch(&[&shop.process], "--requests");
    shop.ask("ok");
    watch.stop();

    let mut watch = host.watch(&[&shop.process], "--requests --limit 500ms --action kill");
    let _slow = shop.send("count=600");
    assert_eq!(watch.event("overdue")["function"], ROUTE);
    let incident = watch.incident("ended");
    assert!(incident["kind"] == "timeout" && incident["request"]["calls"] == 1, "{incident:#}");
}

#[test]
fn a_unix_socket_is_read_and_the_clients_side_is_not() {
    let host = Host::shared();
    let (port, socket) = (free_port(), host.path("shop.sock"));
    let mut command = Server::Gthread.command(&host, port, &host.path(""));
    let shop = Shop::of(Server::Gthread, port, command.arg(format!("--bind=unix:{}", socket.display())));
    let mut client = host.command("python3");
    let script = "import sys, urllib.request; print('ready', flush=True); input(); urllib.request.urlopen(sys.argv[1])";
    let mut client = Process::start(client.args(["-c", script, &format!("http://127.0.0.1:{port}/own?ok")]));
    let watch = host.watch(&[&shop.process, &client], "--requests");
    client.send("go");
    client.finish().assert_code(0);

    let mut stream = UnixStream::connect(socket).unwrap();
    stream.write_all(b"POST /a/1?ok HTTP/1.1\r\nContent-Length: 2\r\n\r\nab").unwrap();
    assert_ne!(stream.read(&mut [0; 500]).unwrap(), 0);
    stream.write_all(b"GET /b?ok HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
    watch.stop();
    let routes: Vec<_> = host.bounds().iter().map(|row| row.text("function").to_owned()).collect();
    assert_eq!(routes, ["GET /b", "GET /own", "POST /a/{}"]);
}

#[test]
fn http2_is_timed_by_stream() {
    let host = Host::shared();
    let port = free_port();
    let server = Process::spawn(Server::Node.command(&host, port, &host.path("")).env("HTTP2", "1"));
    wait_until("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let watch = host.watch(&[&server], "--requests");
    let script = "const session = require('http2').connect(process.argv[1]); let left = 3;
        for (const query of ['sleep=0.3', 'ok', 'ok'])
          session.request({':path': '/?' + query}).resume().on('end', () => --left || session.close());";
    Process::spawn(host.command("node").args(["-e", script, &format!("http://127.0.0.1:{port}")]))
        .finish()
        .assert_code(0);
    watch.stop();
    let bound = host.bound(&format!("HTTP/2 on port {port}"));
    assert!(bound["calls"] == 3 && bound["longest_ms"].as_f64() >= Some(290.0), "{bound:#}");
}

#[test]
fn http_is_read_from_a_go_server() {
    let host = Host::shared();
    let shop = Shop::start(&host, Server::Go);
    let watch = host.watch(&[&shop.process], "--requests");
    (0..3).for_each(|_| _ = shop.ask("ok"));
    watch.stop();
    assert_eq!(host.bound(ROUTE)["calls"], 3);
}

#[test]
fn any_other_protocol_is_timed_by_port() {
    let host = Host::shared();
    let (service, master) = Service::start(fixtures::c_service(), 1);
    let watch = host.watch(&[&master], "--requests");
    (0..3).for_each(|_| assert_eq!(service.request("calc1 1 10").result(), Some(3.0)));
    watch.stop();
    assert_eq!(host.bound("port ")["calls"], 3);
}

#[test]
fn the_agent_shows_routes_and_keeps_a_captured_target_out_of_its_log() {
    let host = Host::shared();
    let (shop, mut agent) = (Shop::start(&host, Server::Gunicorn), host.agent(""));
    host.attach(&shop.process, "--requests --capture --patience 0s --act-on stuck");
    shop.ask("ok");
    let _stuck = shop.send("spin=secret");
    assert!(!agent.incident("still_looping").to_string().contains("secret"));
    let watch = &host.status()["watches"][0];
    assert_eq!(watch["routes"][0]["route"], ROUTE);
    assert_eq!(watch["suspects"][0]["request"]["target"], "/orders/7?spin=secret", "{watch:#}");
    assert!(host.run("status").stdout.contains("GET /orders/7?spin=secret has run for"));
}
