//! A command's side of the socket.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use super::{Request, by_short_path};

const READ_TIME: Duration = Duration::from_secs(15);

/// No agent listens on the socket, or none that this user may reach.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

pub fn ask<T: DeserializeOwned>(socket: &Path, request: &Request) -> Result<T> {
    let mut stream = connect(socket)?;
    let time = if request.only_reads() { READ_TIME } else { loopmon_core::ORDER_LIFETIME + READ_TIME };
    stream.set_read_timeout(Some(time))?;
    let line = serde_json::to_string(request).context("a path must be valid UTF-8")? + "\n";
    // An agent that refuses us may close at once, and its answer says why.
    let _ = stream.write_all(line.as_bytes());
    // It is taken whole before it is decoded, since the agent gives a client little time.
    let mut answer = Vec::new();
    let _ = BufReader::new(stream).read_until(b'\n', &mut answer);
    match serde_json::from_slice::<Result<T, String>>(&answer) {
        Ok(answer) => answer.map_err(|refusal| anyhow!(refusal)),
        Err(error) if error.is_data() => {
            bail!("the agent's answer makes no sense ({error}); restart the agent if loopmon was upgraded")
        }
        Err(_) => bail!(
            "the agent at {} did not answer; it is stopping, stopped, or has too many clients",
            socket.display()
        ),
    }
}

fn connect(socket: &Path) -> Result<UnixStream, Unreachable> {
    let name = socket.display();
    by_short_path(socket, UnixStream::connect).map_err(|error| {
        Unreachable(match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => format!(
                "no agent is running (nothing listens on {name}); start one with `systemctl start loopmon` or `loopmon agent`"
            ),
            ErrorKind::PermissionDenied => format!(
                "permission denied on {name}: the agent answers only root and the group named by `readers`; use sudo"
            ),
            _ => format!("cannot reach the agent at {name}: {error}"),
        })
    })
}
