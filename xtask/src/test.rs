//! Builds loopmon and runs every test of the workspace, as root.

use std::process::Command;

use anyhow::Result;

use crate::shell::{self, Build};

const THREADS: &str = "RUST_TEST_THREADS";
const DOTNET_TESTS: &str = "dotnet::";
/// These are ignored because Debian's JDK and Node are too old for them.
const NEED_OTHER_RUNTIMES: [&str; 2] =
    ["a_virtual_threads_frames_in_the_heap_are_read", "maglevs_inlined_calls_are_those_that_v8_reports"];

#[derive(clap::Args)]
pub struct Options {
    /// Run the long tests too: the matrices and drills whose effects a quicker test also covers
    #[arg(long)]
    long: bool,
    /// Passed to `cargo test`: a filter such as `guards::`, or `--test e2e`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = shell::loopmon(Build::Debug)?;
    let mut test = shell::cargo();
    test.args(["test", "--locked", "--no-fail-fast"]).env("LOOPMON_BIN", binary);
    if std::env::var_os(THREADS).is_none() {
        // Much of a test's time is spent waiting.
        test.env(THREADS, (std::thread::available_parallelism()?.get() + 1).to_string());
    }
    // Only the test binaries run as root, so the target folder stays the user's. This JSON is TOML too.
    let runner = serde_json::to_string(&shell::as_root()?)?;
    test.arg(format!("--config=target.'cfg(all())'.runner={runner}")).args(&options.arguments);
    let is_separated = options.arguments.iter().any(|argument| argument == "--");
    test.args((!is_separated).then_some("--"));
    if options.long {
        test.arg("--include-ignored").args(NEED_OTHER_RUNTIMES.iter().flat_map(|name| ["--skip", name]));
    }
    if has_dotnet() {
        return shell::run(&mut test);
    }
    let result = shell::run(test.args(["--skip", DOTNET_TESTS]));
    eprintln!(
        "skipped: the tests in `{DOTNET_TESTS}`, since there is no .NET SDK on the path. \
         scripts/setup installs one if it finds micromamba"
    );
    result
}

fn has_dotnet() -> bool {
    Command::new("dotnet").arg("--list-sdks").output().is_ok_and(|output| !output.stdout.is_empty())
}
