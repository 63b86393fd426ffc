//! The debug log, which says why a look was put off, a patience restarted or an action held back.

use anyhow::{Context, Result, anyhow};
use tracing::level_filters::LevelFilter;

const VARIABLE: &str = "LOOPMON_LOG";

/// It goes to standard error, and is off unless the variable names a level.
pub fn start() -> Result<()> {
    let Some(level) = std::env::var_os(VARIABLE).filter(|level| !level.is_empty()) else { return Ok(()) };
    let parsed = level.to_string_lossy().parse::<LevelFilter>().ok();
    let level =
        parsed.with_context(|| format!("{VARIABLE} is `{}`; expected debug, or off", level.display()))?;
    let log = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(std::io::stderr);
    log.try_init().map_err(|error| anyhow!(error))
}
