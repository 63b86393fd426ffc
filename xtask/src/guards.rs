//! Shows that the supervisor's tests on simulated time notice the loss of any one guard.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell;

const GUARDS: &str = "loopmon-core/src/authorize/mod.rs";
/// How a guard begins, and what in its place lets everything through.
const FORMS: [(&str, &str); 4] = [
    ("require(", "require(true || "),
    ("withhold_for(", "(|_: Option<String>| Ok::<_, Refusal>(()))("),
    (".map_err(Withheld)?", ".ok()"),
    (".filter(|_| case.order.is_none() && second_step.is_none())", ".filter(|_| false)"),
];

pub fn run() -> Result<()> {
    // In a copy, so that an interruption cannot leave the source without a guard. It has its own build folder,
    // since Cargo would take what was built from the copy for the workspace's own.
    let [copy, built] = ["source", "target"].map(|name| shell::target_dir().join("guards").join(name));
    let _ = fs::remove_dir_all(&copy);
    let mut export = Command::new("git");
    shell::run(
        export
            .current_dir(shell::workspace())
            .args(["checkout-index", "--all"])
            .arg(format!("--prefix={}/", copy.display())),
    )?;
    let source = fs::read_to_string(copy.join(GUARDS))?;
    let test = |arguments: &[&str]| {
        let mut cargo = shell::cargo();
        cargo.current_dir(&copy).env("CARGO_TARGET_DIR", &built);
        shell::read(
            cargo.args(["test", "--locked", "-p", "loopmon-core", "--test", "supervisor"]).args(arguments),
        )
    };
    test(&[])?;

    let mut unnoticed = 0;
    for (at, (from, to)) in
        FORMS.iter().flat_map(|form| source.match_indices(form.0).map(move |(at, _)| (at, form)))
    {
        let (before, after) = (&source[..at], &source[at + from.len()..]);
        fs::write(copy.join(GUARDS), format!("{before}{to}{after}"))?;
        test(&["--no-run"])?;
        let noticer = [("a history", &["histories::"][..]), ("a test", &["--", "--skip", "histories::"])]
            .into_iter()
            .find_map(|(name, filter)| test(filter).is_err().then_some(name));
        unnoticed += usize::from(noticer.is_none());
        let words: Vec<_> = source[at..].split_whitespace().take(7).collect();
        println!(
            "{:<10} line {:<4} {}",
            noticer.unwrap_or("UNNOTICED"),
            before.lines().count(),
            words.join(" ")
        );
    }
    ensure!(unnoticed == 0, "the tests pass without {unnoticed} of the guards");
    Ok(())
}
