//! The dissertation's figure: a service's CPU over time, with loopmon and without.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use loopmon_tests::{Host, procfs};

use super::services::{Build, Call, Service};
use crate::bench::figure::heading;

const TICK: Duration = Duration::from_millis(500);
const TICKS: usize = 70;
/// Each with its tick and its label.
const REQUESTS: [(usize, &str, &str); 3] =
    [(6, "/cycle/0", "a cycle"), (16, "/count/4000", "healthy, 4 s"), (32, "/overshoot/0", "a runaway")];
const LEFT: f64 = 60.0;
const WIDTH: f64 = 620.0;
const BOTTOM: f64 = 270.0;
const HEIGHT: f64 = 200.0;

#[derive(clap::Args)]
pub struct Chart {
    #[arg(default_value = "docs/cpu.svg")]
    file: PathBuf,
}

pub fn chart(host: &Host, Chart { file }: &Chart) -> Result<()> {
    heading(
        "CPU over time",
        "the unmarked native service gets two hangs and a slow request, once under `--action terminate`",
    );
    let x = |tick: usize| LEFT + WIDTH * tick as f64 / TICKS as f64;
    let y = |cores: f64| BOTTOM - HEIGHT * cores / 2.0;
    let text = |x: f64, y: f64, style: &str, words: &str| {
        format!("<text x='{x:.0}' y='{y:.0}' {style}>{words}</text>\n")
    };
    let mut svg = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 820 310' font-family='sans-serif' font-size='13' fill='#444'>\n\
                   <rect width='820' height='310' fill='white'/>\n".to_owned();
    svg += &text(LEFT, 24.0, "font-size='15' font-weight='bold'", "A service's CPU, in percent of one core");
    for cores in [0.0, 1.0, 2.0] {
        svg += &format!("<path d='M{LEFT} {} h{WIDTH}' stroke='#ddd'/>\n", y(cores));
        svg += &text(LEFT - 8.0, y(cores) + 4.0, "text-anchor='end'", &format!("{}%", 100.0 * cores));
    }
    for tick in (0..=TICKS).step_by(10) {
        svg += &text(
            x(tick),
            BOTTOM + 22.0,
            "text-anchor='middle'",
            &format!("{} s", (TICK * tick as u32).as_secs()),
        );
    }
    for (tick, _, label) in REQUESTS {
        svg += &format!("<path d='M{:.0} 56 V{BOTTOM}' stroke='#aaa' stroke-dasharray='3'/>\n", x(tick));
        svg += &text(x(tick), 50.0, "text-anchor='middle'", label);
    }
    for (is_watched, colour, label) in
        [(false, "#c2410c", "without loopmon"), (true, "#1d4ed8", "with loopmon")]
    {
        let cores = measure(host, is_watched);
        let points: Vec<_> = cores
            .iter()
            .enumerate()
            .map(|(tick, &cores)| format!("{:.0},{:.0}", x(tick + 1), y(cores)))
            .collect();
        svg += &format!(
            "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2'/>\n",
            points.join(" ")
        );
        svg += &text(x(TICKS) + 10.0, y(cores[TICKS - 1]) + 4.0, &format!("fill='{colour}'"), label);
        println!("  {label}: {:.0} CPU-seconds", cores.iter().sum::<f64>() * TICK.as_secs_f64());
    }
    Ok(std::fs::write(file, svg + "</svg>\n")?)
}

fn measure(host: &Host, is_watched: bool) -> Vec<f64> {
    let service = Service::start(host, Build::Unmarked, None);
    let _watch = is_watched.then(|| host.watch(&[&service.master], "--action terminate"));
    let (mut calls, mut used, mut last) = (Vec::new(), HashMap::new(), Instant::now());
    let sample = |tick| {
        calls.extend(
            REQUESTS
                .iter()
                .filter(|(due, ..)| *due == tick)
                .map(|(_, path, _)| Call::send(service.port, path)),
        );
        std::thread::sleep(TICK);
        let growth = |&pid: &i32| {
            procfs::cpu_time(pid).saturating_sub(used.insert(pid, procfs::cpu_time(pid)).unwrap_or_default())
        };
        let cpu: Duration = procfs::family(service.master.pid())[1..].iter().map(growth).sum();
        cpu.div_duration_f64(std::mem::replace(&mut last, Instant::now()).elapsed())
    };
    (0..TICKS).map(sample).collect()
}
