//! Watches by executable, unit, cgroup and host, and targets in containers.

use std::fs;

use loopmon_tests::{Agent, Cgroup, Check, Host, Json, Process, Watch, fixtures, procfs, wait_until};

use crate::agent_config::exe_watch;

#[test]
fn a_service_is_picked_up_each_time_that_it_starts() {
    let host = Host::shared();
    let program = host.path("api");
    let mut agent = host.agent(&(exe_watch(&program, "kill") + "functions = ['walk_ring']"));
    host.install(&fixtures::loops().build(), "api");
    let mut bystander = host.start(fixtures::loops());
    for _ in 0..2 {
        let mut target = Process::start(&mut host.command(&program));
        host.await_watched(target.pid(), "api");
        target.start_loop("cycle 6 10");
        let incident = agent.incident("ended");
        assert_eq!((&incident["pid"], incident.text("watch")), (&target.pid().into(), "api"));
    }
    assert_eq!(host.watch_of(bystander.pid()), None);
    bystander.assert_responsive();
}

#[test]
fn a_program_that_was_replaced_is_still_found_and_probed() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), "api");
    let mut old = Process::start(&mut host.command(&program));
    host.install(&fixtures::kinds().build(), "api");

    let mut agent = host.agent(&exe_watch(&program, "kill"));
    old.start_loop("cycle 6 10");
    assert_eq!(agent.incident("ended")["function"], "cycle");
}

#[test]
fn a_process_that_is_moved_into_a_unit_or_a_cgroup_is_picked_up() {
    let host = Host::shared();
    let unit = format!("loopmon-test-{}", std::process::id());
    let (service, plain) = (Cgroup::new(&format!("system.slice/{unit}.service")), Cgroup::new("shop/api"));
    let shop = plain.folder.parent().unwrap();
    let _agent = host.agent(&format!("[[watch]]\nunit = '{unit}'\n[[watch]]\ncgroup = {shop:?}"));
    let [mut first, second] = [(); 2].map(|()| host.start(fixtures::kinds()));
    service.add(first.pid());
    plain.add(second.pid());
    host.await_watched(first.pid(), &unit);
    host.await_watched(second.pid(), "shop");

    first.start_loop("recurring_state");
    Check::run(&mut host.loopmon(&format!("check --json --unit {unit}"))).assert_verdict("infinite");
    Check::run(host.loopmon("check --json --cgroup").arg(shop)).assert_verdict("blocked");
}

#[test]
fn the_closest_target_has_a_process_and_gives_it_back() {
    let host = Host::shared();
    let cgroup = Cgroup::new("shop");
    let program = host.install(&fixtures::kinds().build(), "api");
    let _agent =
        host.agent(&format!("[[watch]]\ncgroup = {:?}\n{}", cgroup.folder, exe_watch(&program, "report")));
    let mut target = Process::start(&mut host.command(&program));
    cgroup.add(target.pid());
    let child = target.start_loop("child retry_with_naps");
    host.await_watched(child, "api");

    let id = host.attach(&target, "")["id"].clone();
    assert_eq!(host.status()["watches"][2].list("pids").len(), 2);
    host.run(&format!("detach {id}")).assert_code(0);
    assert_eq!(host.status()["watches"][1].list("pids").len(), 2);
}

#[test]
fn an_incident_in_a_container_says_where_it_is() {
    let host = Host::shared();
    let (pod, container) = ("2c48913c-b29f-11e7-9350-020968147796", "5f".repeat(32));
    let cgroup = Cgroup::new(&format!("kubepods/burstable/pod{pod}/{container}"));
    // The program exists only in the container's own mounts.
    let program = host.path("image/api");
    fs::create_dir(host.path("image")).unwrap();
    let mut agent = host.agent(&exe_watch(&program, "kill"));
    let script =
        r#"echo 0 >"$0/cgroup.procs"; mount -t tmpfs image image; cp "$1" image/api; exec image/api"#;
    let mut runtime = host.command("unshare");
    runtime.args(["--pid", "--mount", "--fork", "--kill-child", "sh", "-c", script]).arg(&cgroup.folder);
    let mut runtime = Process::start(runtime.arg(fixtures::loops().build()));
    runtime.start_loop("cycle 6 10");

    let incident = agent.incident("ended");
    assert_eq!((incident.text("pod"), incident.text("container")), (pod, &*container));
    assert!(incident["inner_pid"] == 1 && incident["ends_container"] == true, "{incident:#}");
    assert!(incident.text("cgroup").ends_with(&container) && incident["loop"]["function"] == "cycle");
}

#[test]
fn a_watch_of_the_whole_host_needs_no_other_setting() {
    let host = Host::shared();
    let script =
        r#""$0" agent --json --config "$1" & read -r go; { echo recurring_state; sleep 100; } | "$2" >&2"#;
    let mut namespace = host.command("unshare");
    namespace
        .args(["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script])
        .arg(host.binary());
    namespace.arg(host.write_config("[[watch]]\nhost = true")).arg(fixtures::kinds().build());
    let mut agent = Agent::start(&host, &mut namespace);
    agent.process.send("go");

    let incident = agent.incident("still_looping");
    assert!(incident["command"] == "kinds" && incident["action"] == "report" && incident["due"] == true);
    assert!(
        procfs::family(agent.process.pid())
            .iter()
            .any(|&pid| procfs::status(pid, "Name").unwrap_or_default() == "kinds")
    );
    assert_eq!(host.incidents().len(), 1);
}

#[test]
fn a_foreground_watch_of_a_program_outlasts_its_processes() {
    let host = Host::shared();
    let program = host.install(&fixtures::loops().build(), "api");
    let mut watch =
        Watch::start(&mut host.loopmon(&format!("watch --json --exe api {} --action kill", crate::HASTY)));
    for _ in 0..2 {
        let mut target = Process::start(&mut host.command(&program));
        target.start_loop("cycle 6 10");
        assert_eq!(watch.incident("ended")["pid"], target.pid());
    }
    watch.stop();
}

#[test]
fn a_retry_at_low_cpu_becomes_a_suspect_and_the_score_alone_ends_nothing() {
    let host = Host::alone();
    let (mut agent, mut target) = (host.agent(""), host.start(fixtures::kinds()));
    host.attach(&target, "--action kill --patience 0s");
    target.start_loop("retry_with_naps");
    wait_until("its score has risen", || host.status()["watches"][0].number("anomaly_score") >= 3.0);

    let verdict = agent.event("verdict");
    assert!(verdict["verdict"] == "polling" && verdict.number("cpu_percent") < 5.0, "{verdict:#}");
    assert!(agent.stop().events("incident").is_empty() && target.is_running());
}

#[test]
fn the_deeper_cgroup_has_a_process_whichever_watch_came_first() {
    let host = Host::shared();
    let cgroup = Cgroup::new("shop/api");
    let target = host.start(fixtures::kinds());
    cgroup.add(target.pid());
    let wide = format!("[[watch]]\ncgroup = {:?}\naction = 'kill'\n", cgroup.folder.parent().unwrap());
    let mut agent = host.agent(&wide);
    host.await_watched(target.pid(), "shop");

    agent.reload(&host, &format!("{wide}[[watch]]\ncgroup = {:?}", cgroup.folder));
    host.await_watched(target.pid(), "api");
}

#[test]
fn the_workers_of_an_attached_master_that_has_exited_are_watched_after_a_restart() {
    let host = Host::shared();
    let agent = host.agent("");
    let script = r#"echo ready; read -r go; exec 3<&0; cat <&3 >/dev/null & echo "worker $!""#;
    let mut master = Process::start(host.command("sh").args(["-c", script]));
    let name = host.attach(&master, "").text("name").to_owned();
    master.send("go");
    let worker = master.expect("worker").parse().unwrap();
    master.wait();
    host.await_watched(worker, &name);

    agent.stop();
    let _agent = host.agent("");
    assert_eq!(host.watch_of(worker), Some(name));
}
