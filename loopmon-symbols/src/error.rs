use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// Why one request failed. The next request is not affected.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the confined process that reads symbols: {reason}")]
    Start { reason: String },
    #[error("cannot read {}: {reason}", path.display())]
    Unreadable { path: PathBuf, reason: String },
    #[error("gave up reading {} after {} s: it is damaged, huge, or on a stalled file system", path.display(), limit.as_secs())]
    TimedOut { path: PathBuf, limit: Duration },
    #[error("cannot read {}: it is damaged, changing or too large, and its reader died ({how})", path.display())]
    Crashed { path: PathBuf, how: String },
}

impl Error {
    pub(crate) fn start(error: io::Error) -> Self {
        Self::Start { reason: error.to_string() }
    }
}
