//! `instrument` on other people's code: what it marks, whether results change, and what the markers cost.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use loopmon_tests::{Host, Json, fixtures};
use serde_json::Value;

use super::figure::{Figure, heading};
use crate::shell;

const RUNS: usize = 9;
const CRATES: [(&str, &str); 2] = [("miniz_oxide", "0.8.9"), ("num-bigint", "0.4.6")];

pub fn run(host: &Host) -> Result<()> {
    heading(
        "Instrumented code",
        "each is built with and without markers, and the two run one workload in turns",
    );
    sqlite(host)?;
    crates(host)
}

fn sqlite(host: &Host) -> Result<()> {
    let (original, marked) =
        (folder_of("libsqlite3-sys", Path::new("."))?.join("sqlite3/sqlite3.c"), host.path("sqlite3.c"));
    fs::copy(&original, &marked)?;
    instrument(host, "SQLite", std::slice::from_ref(&marked))?;
    let build = |source: &Path, name| {
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-DSQLITE_ENABLE_FTS5", "-DSQLITE_ENABLE_RTREE", "-Imarkers/include", "-o"])
            .arg(host.path(name));
        shell::run(gcc.arg(source).arg(fixtures::source("c/queries.c")).arg("-lm")).map(|()| host.path(name))
    };
    compare(&[build(&original, "plain")?, build(&marked, "marked")?])?;
    host.run("instrument --remove --write sqlite3.c").assert_code(0);
    ensure!(fs::read(marked)? == fs::read(original)?, "--remove did not give back the original");
    Ok(())
}

fn crates(host: &Host) -> Result<()> {
    let project = host.path("project");
    let manifest = |source: &dyn Fn(&str, &str) -> String| {
        let dependencies: String =
            CRATES.iter().map(|(name, version)| format!("{name} = {}\n", source(name, version))).collect();
        fs::write(
            project.join("Cargo.toml"),
            format!("[package]\nname = 'workload'\nedition = '2024'\n[dependencies]\n{dependencies}"),
        )
    };
    let build = |name| {
        shell::run(shell::cargo().current_dir(&project).args([
            "build",
            "--quiet",
            "--release",
            "--target-dir=target",
        ]))?;
        anyhow::Ok(host.install(&project.join("target/release/workload"), name))
    };
    fs::create_dir_all(project.join("src"))?;
    fs::copy(fixtures::source("rust/workload.rs"), project.join("src/main.rs"))?;
    manifest(&|_, version| format!("'={version}'"))?;
    let plain = build("plain")?;

    let markers = fs::canonicalize("markers/rust")?;
    for (name, _) in CRATES {
        shell::run(Command::new("cp").arg("-r").arg(folder_of(name, &project)?).arg(host.path(name)))?;
        let own = host.path(name).join("Cargo.toml");
        fs::write(
            &own,
            format!("{}\n[dependencies.loopmon-markers]\npath = {markers:?}\n", fs::read_to_string(&own)?),
        )?;
        let found =
            Command::new("find").arg(host.path(name).join("src")).args(["-name", "*.rs"]).output()?.stdout;
        instrument(host, name, &String::from_utf8(found)?.lines().map(PathBuf::from).collect::<Vec<_>>())?;
    }
    manifest(&|name, _| format!("{{ path = '../{name}' }}"))?;
    compare(&[plain, build("marked")?])
}

fn folder_of(package: &str, project: &Path) -> Result<PathBuf> {
    let metadata =
        shell::cargo().current_dir(project).args(["metadata", "--format-version=1"]).output()?.stdout;
    let metadata: Value = serde_json::from_slice(&metadata)?;
    let found =
        metadata.list("packages").iter().find(|known| known["name"] == package).context("no such package")?;
    Ok(Path::new(found.text("manifest_path")).with_file_name(""))
}

fn instrument(host: &Host, name: &str, files: &[PathBuf]) -> Result<()> {
    let start = Instant::now();
    let output = host.loopmon("instrument --write").args(files).output()?;
    let summary = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{summary}");
    println!(
        "  {name}, in {:.1} s: {}",
        start.elapsed().as_secs_f64(),
        summary.split('.').next().unwrap_or_default()
    );
    Ok(())
}

fn compare(programs: &[PathBuf; 2]) -> Result<()> {
    let mut ratios = Vec::new();
    for _ in 0..RUNS {
        let [plain, marked] = programs.each_ref().map(|program| {
            let start = Instant::now();
            Command::new(program).output().map(|output| (output, start.elapsed()))
        });
        let ((expected, plain), (found, marked)) = (plain?, marked?);
        ensure!(
            expected.status.success() && found == expected,
            "the results differ: {expected:?}, {found:?}"
        );
        ratios.push(100.0 * (marked.div_duration_f64(plain) - 1.0));
    }
    Figure::new(ratios, "%").print("the same results; slower by");
    Ok(())
}
