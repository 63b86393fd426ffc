//! Services that call each other: the one that loops is ended, and the rest are only waiting.

use std::fs;

use loopmon_tests::{Fixture, Host, Json, Process, Signal, fixtures, procfs, wait_until};
use serde_json::Value;

use crate::HASTY;

const STORY: &str = "gateway waits on orders, which waits on pricing, which loops in `calc1`";
const WALKTHROUGH: &str = include_str!("../../docs/composite.md");

/// With its address.
fn service(host: &Host, name: &str, way: &str) -> (Process, String) {
    let mut process = Process::spawn(host.command(Fixture::new("c/composite.c").build()).args([name, way]));
    let address = process.expect("ready");
    (process, address)
}

fn chain_of(host: &Host, caller: &Process, flags: &str) -> Value {
    wait_until("it waits", || procfs::is_asleep(caller.pid()));
    let check = host.check(caller, &format!("--timeout 30s {flags}"));
    check.assert_verdict("blocked");
    check.gravest()["chain"].clone()
}

/// The walkthrough's blocks of code in one language.
fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = WALKTHROUGH.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_walkthrough_starts_its_services_in_order_and_they_hang_as_it_says() {
    let host = Host::shared();
    let repository = fixtures::source("../..");
    let mut shell = Process::spawn(host.command("bash").current_dir(repository).env("TMPDIR", host.path("")));
    shell.send(blocks("sh").next().unwrap());
    shell.send("echo gateway $gateway");
    let gateway = shell.expect("gateway").parse().unwrap();

    wait_until("it waits", || procfs::is_asleep(gateway));
    assert!(
        host.run(&format!("check --timeout 30s {gateway}")).stdout.contains(STORY)
            && WALKTHROUGH.contains(STORY)
    );
    shell.run("kill $gateway $orders $pricing; wait; echo done");
}

#[test]
fn the_walkthrough_s_flow_commands_print_what_it_shows() {
    let host = Host::shared();
    fs::write(host.path("shop.toml"), blocks("toml").next().unwrap()).unwrap();
    let sessions = blocks("console").flat_map(|block| block.split("$ loopmon ").skip(1));
    let sessions: Vec<_> = sessions.filter_map(|session| session.split_once('\n')).collect();
    assert_eq!(sessions.len(), 4);
    for (command, shown) in sessions {
        let printed = host.run(command).assert_code(0).stdout.clone();
        assert!(shown.split("…\n").all(|part| printed.contains(part.trim_end())), "{command}: {printed}");
    }
}

#[test]
fn check_follows_a_wait_through_tcp_and_a_unix_socket_to_the_loop() {
    let host = Host::shared();
    let [(mut gateway, _), (_orders, orders), (mut pricing, address)] =
        [("gateway", "tcp"), ("orders", "tcp"), ("pricing", "unix")]
            .map(|(name, way)| service(&host, name, way));
    gateway.send(&format!("seq {orders}:seq+{address}:calc*6"));
    pricing.expect("serving");

    let chain = chain_of(&host, &gateway, "");
    assert!(chain["summary"] == STORY && chain["links"][2]["pid"] == pricing.pid(), "{chain:#}");
    assert_eq!(chain_of(&host, &gateway, "--alone")["end"], "running");
    assert!(host.run(&format!("check --timeout 30s {}", gateway.pid())).stdout.contains(STORY));
}

#[test]
fn check_says_so_if_it_may_not_enter_the_network_of_a_wait() {
    let host = Host::shared();
    let script = "import socket, threading; pair = socket.socketpair(); print('ready', flush=True); threading.Timer(600, pair[1].close).start(); pair[0].recv(1)";
    let caller = Process::start(host.command("unshare").args(["--net", "python3", "-c", script]));
    wait_until("it waits", || procfs::is_asleep(caller.pid()));
    let pid = caller.pid().to_string();
    assert_eq!(host.run(&format!("check {pid}")).assert_code(0).stderr, "");

    let mut command = host.command("setpriv");
    command.arg("--bounding-set=-sys_admin").arg(host.binary()).args(["check", &pid]);
    Process::spawn(&mut command).finish().assert_code(0).assert_says(&["cannot follow", "CAP_SYS_ADMIN"]);
}

#[test]
fn check_follows_a_child_a_pipe_and_a_connection_that_is_not_yet_accepted() {
    let host = Host::shared();
    for (request, way) in [("child 6", "tcp"), ("pipe 6", "unix")] {
        let [(mut gateway, _), (mut orders, address)] =
            ["gateway", "orders"].map(|name| service(&host, name, way));
        orders.send(request);
        wait_until("it has its child", || procfs::family(orders.pid()).len() == 2);
        gateway.send(&format!("seq {address}:calc+1"));
        gateway.expect("serving");
        assert_eq!(chain_of(&host, &gateway, "")["summary"], STORY.replace("pricing", "helper"));
    }
}

#[test]
fn check_does_not_pause_a_process_that_is_only_a_guess() {
    let host = Host::shared();
    let (mut pricing, address) = service(&host, "pricing", "tcp");
    let script = "import select, socket, sys
server = socket.create_connection(('127.0.0.1', int(sys.argv[1])))
server.send(b'calc 6\\n')
print('ready', flush=True)
select.select([server, sys.stdin], [], [])";
    let caller = Process::start(host.command("python3").args(["-c", script, &address]));
    pricing.expect("serving");

    let chain = chain_of(&host, &caller, "");
    assert!(chain.text("summary").ends_with("may be waiting on pricing, which is running"), "{chain:#}");
}

#[test]
fn mutual_invocation_is_a_cycle() {
    let host = Host::shared();
    let [(mut gateway, back), (mut orders, forth)] =
        ["gateway", "orders"].map(|name| service(&host, name, "tcp"));
    gateway.send(&format!("seq {forth}:seq+{back}:calc*1"));
    orders.expect("serving");
    wait_until("it has called back", || procfs::is_asleep(orders.pid()));

    let check = host.check(&gateway, "--timeout 30s");
    let chain = &check.assert_verdict("deadlocked")["chain"];
    let commands: Vec<&str> = chain.list("links").iter().map(|link| link.text("command")).collect();
    assert!(chain["end"] == "cycle" && commands[..2] == ["gateway", "orders"], "{chain:#}");
}

#[test]
fn a_peer_that_no_local_socket_has_is_said_to_be_elsewhere() {
    let host = Host::shared();
    let script = "ip link add near type veth peer name far && ip address add 192.0.2.1/24 dev near && ip link set near up \
        && ip link set far up && ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev near \
        && exec bash -c 'echo ready; exec 3<>/dev/tcp/192.0.2.2/80'";
    let caller = Process::start(host.command("unshare").args(["--net", "sh", "-c", script]));
    let chain = chain_of(&host, &caller, "");
    assert!(
        chain["address"] == "192.0.2.2:80" && chain.text("summary").contains("another host"),
        "{chain:#}"
    );
}

/// The five of the dissertation's Table 4.5, as what `orders` asks of a healthy service and of `pricing`.
#[test]
fn in_each_shape_only_the_looping_service_ends_and_its_callers_are_released() {
    let host = Host::shared();
    for (shape, calls) in [
        ("sequence", "seq GOOD:calc+1 BAD:calc+6 GOOD:calc+1"),
        ("selection", "seq BAD:calc+6"),
        ("parallel", "all GOOD:calc+1 BAD:calc+6"),
        ("loop", "seq GOOD:calc+1 BAD:calc+1 GOOD:calc+1 BAD:calc+6 GOOD:calc+1"),
        ("composition", "all GOOD:seq+BAD:calc*6"),
    ] {
        let [(mut orders, _), (mut stock, good), (mut pricing, bad)] =
            ["orders", "stock", "pricing"].map(|name| service(&host, name, "tcp"));
        let flags = format!(
            "{HASTY} --function timed_serve --action kill --act-on infinite,repeating,polling --limit 2s"
        );
        let mut watch = host.watch(&[&orders, &stock, &pricing], &flags);
        orders.send(&calls.replace("GOOD", &good).replace("BAD", &bad));

        let incident = watch.incident("ended");
        // The test itself may be waiting on `orders`, and so head the chain.
        let summary = incident["callers"][0].text("summary");
        let is_from_orders =
            summary.starts_with("orders waits on") || summary.contains("orders, which waits on");
        assert!(is_from_orders && summary.ends_with("pricing, which loops in `calc1`"), "{shape}: {summary}");
        pricing.assert_dies_of(Signal::SIGKILL);
        orders.expect("done");
        assert!(
            orders.is_running() && stock.is_running() && watch.stop().events("incident").len() == 1,
            "{shape}"
        );
    }
    assert_eq!(host.bound("timed_serve")["calls"], 7, "only the healthy calls are learned from");
}

#[test]
fn a_caller_that_spins_on_its_socket_is_spared_even_where_polling_is_acted_on() {
    let host = Host::shared();
    let [(mut gateway, _), (_pricing, address)] =
        ["gateway", "pricing"].map(|name| service(&host, name, "tcp"));
    let mut watch = host.watch(&[&gateway], &format!("{HASTY} --action kill --act-on polling"));
    gateway.send(&format!("spin {address}:calc+6"));

    assert!(watch.incident("still_looping").text("withheld").contains("gateway waits on pricing"));
    assert!(gateway.is_running());
}

#[test]
fn a_call_is_not_learned_from_when_someone_else_ends_its_callee() {
    let host = Host::shared();
    let [(mut gateway, _), (mut pricing, address)] =
        ["gateway", "pricing"].map(|name| service(&host, name, "tcp"));
    fs::write(host.path("flows.toml"), "[flows]\ntimed_serve = 'seq(a, a)'\n[times]\na = '150ms'").unwrap();
    let mut watch = host.watch(&[&gateway], "--function timed_serve --flow flows.toml");
    gateway.run(&format!("seq {address}:calc+1"));
    gateway.send(&format!("seq {address}:calc+6"));

    assert_eq!(watch.event("overdue")["bound_ms"], 300.0);
    assert_eq!(watch.event("verdict")["chain"]["summary"], "gateway waits on pricing, which is running");
    pricing.signal(Signal::SIGKILL);
    gateway.expect("done");
    watch.stop_without_alarm();
    assert_eq!(host.bound("timed_serve")["calls"], 1);
}
