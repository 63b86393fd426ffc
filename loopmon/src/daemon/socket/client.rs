//! A command's side of the socket.

use std::io::{BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use super::{Request, by_short_path};
use crate::agent::Order;

const READ_TIME: Duration = Duration::from_secs(15);

pub fn ask<T: DeserializeOwned>(socket: &Path, request: &Request) -> Result<T> {
    let name = socket.display();
    let mut stream = match by_short_path(socket, UnixStream::connect) {
        Ok(stream) => stream,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            bail!(
                "no agent is running (nothing listens on {name}); start one with `systemctl start loopmon` or `loopmon agent`"
            )
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!(
                "permission denied on {name}: the agent answers only root and the group named by `readers`; use sudo"
            )
        }
        Err(error) => return Err(error).with_context(|| format!("cannot reach the agent at {name}")),
    };
    let time = if request.only_reads() { READ_TIME } else { Order::LIFETIME + READ_TIME };
    stream.set_read_timeout(Some(time))?;
    let line = serde_json::to_string(request).context("a path must be valid UTF-8")? + "\n";
    // An agent that refuses us may close at once, and its answer says why.
    let _ = stream.write_all(line.as_bytes());
    let mut answers =
        serde_json::Deserializer::from_reader(BufReader::new(stream)).into_iter::<Result<T, String>>();
    match answers.next() {
        Some(Ok(answer)) => answer.map_err(|refusal| anyhow!(refusal)),
        Some(Err(error)) if error.is_data() => {
            bail!("the agent's answer makes no sense ({error}); restart the agent if loopmon was upgraded")
        }
        _ => bail!("the agent at {name} did not answer; it is stopping, stopped, or has too many clients"),
    }
}
