//! Installs many versions of each runtime from conda-forge, and tries `check` on each.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use loopmon_tests::runtimes::{self, Runtime};
use loopmon_tests::{Host, Json, wait_until};

use crate::shell::{self, Build};

/// A runtime, the name of its folders, its package, and its versions. A `t` marks a free-threaded Python.
const MATRIX: [(Runtime, &str, &str, &str); 7] = [
    (runtimes::CPYTHON, "python", "python", "3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15"),
    (runtimes::HOTSPOT, "java", "openjdk", "8 11 17 21 25"),
    (runtimes::NODE, "node", "nodejs", "18 20 22 24 26"),
    (runtimes::GO, "go", "go-nocgo", "1.18 1.20 1.22 1.24 1.26"),
    (runtimes::RUBY, "ruby", "ruby", "3.1 3.2 3.3 3.4 4.0"),
    (runtimes::PHP, "php", "php", "8.0 8.1 8.5"),
    (runtimes::DOTNET, "dotnet", "dotnet-sdk", "8 9 10"),
];

#[derive(clap::Args)]
pub struct Options {
    /// Only the versions whose name, such as python-3.14, begins in one of these ways
    names: Vec<String>,
    /// Where the runtimes are kept [default: target/runtimes]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = shell::loopmon(Build::Release)?;
    if shell::must_run_again() {
        return shell::run_again_as_root(&binary);
    }
    let folder = options.folder.clone().unwrap_or_else(|| shell::target_dir().join("runtimes"));
    println!(
        "| Runtime | Endless loop | Finite loop | Both named | Sleeper named | Values |\n|---|---|---|---|---|---|"
    );
    let mut failures = 0;
    for (runtime, prefix, package, versions) in MATRIX {
        for version in versions.split(' ') {
            let name = format!("{prefix}-{version}");
            if options.names.is_empty() || options.names.iter().any(|start| name.starts_with(start)) {
                let path = install(&folder.join(&name), package, version)
                    .with_context(|| format!("cannot install {name}"))?;
                failures += usize::from(!try_version(runtime, version, &path));
            }
        }
    }
    ensure!(
        failures == 0,
        "{failures} of the versions were not named in full, or their finite loop was accused"
    );
    Ok(())
}

/// Returns a search path that finds it first.
fn install(prefix: &Path, package: &str, version: &str) -> Result<OsString> {
    if !prefix.join("conda-meta").exists() {
        let package = match version.strip_suffix('t') {
            Some(version) => format!("{package}-freethreading={version}"),
            None => format!("{package}={version}"),
        };
        let mut micromamba = Command::new("micromamba");
        shell::read(
            micromamba
                .args(["create", "--yes", "--channel", "conda-forge", &package, "--prefix"])
                .arg(prefix),
        )?;
    }
    let usual = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(
        [prefix.join("bin"), prefix.join("lib/dotnet")].into_iter().chain(env::split_paths(&usual)),
    )?)
}

/// Prints a row of the table, and returns whether all is well.
fn try_version(runtime: Runtime, version: &str, path: &OsString) -> bool {
    let host = Host::alone();
    let check = |mode| host.check(&runtime.start(&host, mode, Some(path)), "");
    let (endless, finite) = (check("endless"), check("finite"));
    let is_named =
        runtime.names_loop("endless", endless.gravest()) && runtime.names_loop("finite", finite.gravest());
    let sleeper = runtime.start(&host, "sleep", Some(path));
    let mut report = Default::default();
    wait_until("it has fallen asleep", || {
        report = host.check(&sleeper, "").report;
        report["verdict"] == "blocked"
    });
    let shows_nap = runtimes::shows_nap(&report);
    let variables = finite.gravest()["variables"].as_array().into_iter().flatten();
    let has_values =
        variables.map(|variable| variable.text("name")).any(|name| name.trim_start_matches('$') == "i");

    let answer = |thread: &serde_json::Value| match thread["progress"].as_str().filter(|_| !thread.is_loop())
    {
        Some(progress) => format!("`{progress}`"),
        None => format!("`{}`", thread.text("verdict")),
    };
    let [is_named_text, nap, values] =
        [is_named, shows_nap, has_values].map(|is_so| if is_so { "yes" } else { "no" });
    let (name, answers) = (runtime.name, [endless.gravest(), finite.gravest()].map(answer));
    println!("| {name} {version} | {} | {} | {is_named_text} | {nap} | {values} |", answers[0], answers[1]);
    is_named && shows_nap && !finite.gravest().is_loop()
}
