//! Builds loopmon and runs every test of the workspace, as root.

use anyhow::Result;

use crate::shell::{self, Build};

#[derive(clap::Args)]
pub struct Options {
    /// Passed to `cargo test`: a filter such as `guards::`, or `--test e2e`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = shell::loopmon(Build::Debug)?;
    let mut test = shell::cargo();
    test.args(["test", "--locked", "--no-fail-fast"]).env("LOOPMON_BIN", binary);
    // Only the test binaries run as root, so the target folder stays the user's. This JSON is TOML too.
    let runner = serde_json::to_string(&shell::as_root()?)?;
    shell::run(test.arg(format!("--config=target.'cfg(all())'.runner={runner}")).args(&options.arguments))
}
