//! The agent's side of the socket.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::history::{self, Pieces};
use super::peer::{Readers, Right};
use super::{Request, by_short_path};
use crate::agent::Remote;
use crate::daemon::connections::{ACCEPT_PAUSE, CLIENT_TIME, ClientLimit, in_time};
use crate::model::{Target, WatchSpec, settings};
use crate::store::Reader;

const LONGEST_REQUEST: u64 = 1 << 20;
const WRITE_BYTES: usize = 32 << 10;

pub struct Server {
    listener: UnixListener,
    readers: Readers,
    service: Service,
}

/// Removes the socket when it is dropped.
pub struct SocketFile(PathBuf);

#[derive(Clone)]
struct Service {
    remote: Remote,
    store: Reader,
}

impl Server {
    /// The caller holds the agent's lock, so a socket that is there already is a dead agent's.
    pub fn bind(socket: &Path, state_dir: &Path, remote: Remote) -> Result<(Self, SocketFile)> {
        let bind = || {
            DirBuilder::new().recursive(true).mode(0o755).create(socket.with_file_name(""))?;
            let _ = fs::remove_file(socket);
            by_short_path(socket, UnixListener::bind)
        };
        let listener = bind().with_context(|| format!("cannot listen on {}", socket.display()))?;
        let (readers, service) =
            (Readers::none(socket.into()), Service { remote, store: Reader::new(state_dir) });
        Ok((Self { listener, readers, service }, SocketFile(socket.into())))
    }

    pub fn readers(&self) -> Readers {
        self.readers.clone()
    }

    pub async fn serve(self) {
        // Apart, so that readers cannot crowd root out.
        let (roots, readers, strangers) = <(ClientLimit, ClientLimit, ClientLimit)>::default();
        loop {
            let Ok((client, _)) = self.listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let refusal = || Err(anyhow!("permission denied: the agent answers only root and its readers"));
            match self.readers.right_of(&client) {
                Some(Right::Change) => roots.spawn(self.service.clone().serve(client, Right::Change)),
                Some(Right::Read) => readers.spawn(self.service.clone().serve(client, Right::Read)),
                None => strangers.spawn(send(client, refusal())),
            }
        }
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Service {
    async fn serve(self, mut client: UnixStream, right: Right) {
        let answer = async {
            let request = in_time(receive(&mut client)).await?;
            ensure!(
                right == Right::Change || request.only_reads(),
                "permission denied: only root may change things; use sudo"
            );
            self.answer(request, right).await
        };
        let answer = answer.await;
        send(client, answer).await;
    }

    async fn answer(self, request: Request, right: Right) -> Result<Pieces> {
        let Self { remote, store } = self;
        Ok(whole(Ok(match request {
            Request::Status => right.view(json!(remote.status().await?.0)),
            Request::Incidents { since } => {
                return spawn_blocking(move || history::incidents(&store, since, right)).await?;
            }
            Request::Incident(id) => {
                return spawn_blocking(move || history::incident(&store, id, right)).await?;
            }
            Request::Statistics => return spawn_blocking(move || history::statistics(&store)).await?,
            Request::Attach(spec) => spawn_blocking(move || attach(&remote, *spec)).await??,
            Request::Detach(id) => json!(remote.detach(id).await??),
            Request::Act { incident, action } => {
                let action = settings::action(&action).map_err(anyhow::Error::msg)?;
                json!(remote.act(incident, action, None).await??)
            }
            Request::ActOnProcess { pid, action } => {
                let action = settings::action(&action).map_err(anyhow::Error::msg)?;
                json!(remote.act_on_process(pid, action).await??)
            }
        })))
    }
}

/// Answers with the new watch's status, and warnings.
fn attach(remote: &Remote, spec: WatchSpec) -> Result<Value> {
    spec.check().map_err(anyhow::Error::msg)?;
    if let Target::Processes(roots) = &spec.target {
        ensure!(
            roots.iter().all(|root| root.realm == crate::process::realm()),
            "the agent is in another pid namespace, where pids mean other processes; run this beside it"
        );
    }
    let prepared = remote.prepare(spec).strictly()?;
    let mut warnings = prepared.warnings.clone();
    let id = remote.attach(prepared).wait()??;
    let (status, _) = remote.status().wait()?;
    if !status.store_is_writable {
        warnings
            .push("the store cannot be written, so this watch may not survive a restart of the agent".into());
    }
    Ok(json!((status.watches.iter().find(|watch| watch.id == id), warnings)))
}

async fn receive(client: &mut UnixStream) -> Result<Request> {
    let mut line = Vec::new();
    BufReader::new(client.take(LONGEST_REQUEST)).read_until(b'\n', &mut line).await?;
    serde_json::from_slice(&line)
        .context("the request makes no sense; restart the agent if loopmon was upgraded")
}

fn whole(answer: Result<Value, String>) -> Pieces {
    Box::new(std::iter::once(Ok(format!("{}\n", json!(answer)))))
}

async fn send(mut client: UnixStream, answer: Result<Pieces>) {
    let mut pieces = answer.unwrap_or_else(|error| whole(Err(format!("{error:#}"))));
    // Only the time for which the client keeps the agent waiting counts against it.
    let mut time_left = CLIENT_TIME;
    // A client that is still there sees that its answer is cut short.
    while let Ok((Ok(text), rest)) = spawn_blocking(move || (next_text(&mut pieces), pieces)).await {
        let began = Instant::now();
        if text.is_empty()
            || !matches!(timeout(time_left, client.write_all(text.as_bytes())).await, Ok(Ok(())))
        {
            return;
        }
        (pieces, time_left) = (rest, time_left.saturating_sub(began.elapsed()));
    }
}

/// It is empty at the end.
fn next_text(pieces: &mut Pieces) -> Result<String> {
    let mut text = String::new();
    while text.len() < WRITE_BYTES
        && let Some(piece) = pieces.next()
    {
        text += &piece?;
    }
    Ok(text)
}
