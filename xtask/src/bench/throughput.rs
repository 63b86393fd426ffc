//! What a watch takes from an HTTP service that is loaded to the full.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use anyhow::{Context, Result};
use loopmon_tests::{Host, Process, as_owner, cache_folder, wait_until};

use super::figure::{Figure, heading};
use crate::shell;

const ROUNDS: usize = 7;
const SECONDS: u32 = 6;

pub fn run(host: &Host) -> Result<()> {
    heading(
        "A loaded HTTP service",
        "nginx under wrk, with its request function timed; each watched run against the unwatched ones around it",
    );
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temporary;"))
        .concat();
    let server =
        format!("access_log off; {temporary} server {{ listen 127.0.0.1:{port}; return 200 hello; }}");
    fs::write(
        host.path("nginx.conf"),
        format!("daemon off; master_process off; pid nginx.pid; events {{}} http {{ {server} }}"),
    )?;
    let folder = cache_folder("hangs");
    shell::run(as_owner(
        Command::new(shell::workspace().join("tests/hangs/healthy/nginx/setup")).arg(&folder),
    ))?;
    let nginx = Process::spawn(
        Command::new(folder.join("nginx/root/usr/sbin/nginx"))
            .args(["-c", "nginx.conf", "-e", "stderr", "-p"])
            .arg(host.path("")),
    );
    wait_until("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    let rate = |seconds: u32| {
        let output = Command::new("wrk")
            .args(["-t1", "-c32", &format!("-d{seconds}s"), &format!("http://127.0.0.1:{port}/")])
            .output()?;
        let text = String::from_utf8(output.stdout)?;
        anyhow::Ok(
            text.lines()
                .find_map(|line| line.strip_prefix("Requests/sec:"))
                .context("wrk gave no rate")?
                .trim()
                .parse::<f64>()?,
        )
    };
    let (mut plain, mut losses) = (vec![rate(SECONDS)?], Vec::new());
    for round in 0..ROUNDS {
        let watch = host.watch(&[&nginx], "--function ngx_http_process_request");
        // Its first looks, and the burst that it has saved up for.
        rate(3)?;
        let watched = rate(SECONDS)?;
        watch.stop_without_alarm();
        plain.push(rate(SECONDS)?);
        losses.push(100.0 * (1.0 - watched / plain[round].midpoint(plain[round + 1])));
    }
    Figure::new(plain, "a second").print("requests, unwatched");
    Figure::new(losses, "%").print_against("throughput lost", 1.0);
    Ok(())
}
