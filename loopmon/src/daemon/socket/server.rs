//! The agent's side of the socket.

use std::fs::{self, DirBuilder};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::history::{self, Pieces};
use super::peer::{Readers, Right};
use super::{Request, by_short_path};
use crate::agent::Remote;
use crate::daemon::connections::{ACCEPT_PAUSE, Seats, Timed};
use crate::model::{Target, WatchSpec, settings};
use crate::store::Reader;

const LONGEST_REQUEST: u64 = 1 << 20;
const WRITE_BYTES: usize = 32 << 10;

pub struct Server {
    listener: UnixListener,
    file: SocketFile,
    readers: Readers,
    desk: Desk,
}

/// Removes the socket when it is dropped.
pub struct SocketFile(PathBuf);

#[derive(Clone)]
struct Desk {
    remote: Remote,
    state_dir: PathBuf,
}

impl Server {
    /// The caller holds the agent's lock, so a socket that is there already is a dead agent's.
    pub fn bind(socket: &Path, state_dir: &Path, remote: Remote) -> Result<Self> {
        let bind = || {
            DirBuilder::new().recursive(true).mode(0o755).create(socket.with_file_name(""))?;
            let _ = fs::remove_file(socket);
            by_short_path(socket, UnixListener::bind)
        };
        let listener = bind().with_context(|| format!("cannot listen on {}", socket.display()))?;
        let (file, readers) = (SocketFile(socket.into()), Readers::none(socket.into()));
        Ok(Self { listener, file, readers, desk: Desk { remote, state_dir: state_dir.into() } })
    }

    pub fn readers(&self) -> Readers {
        self.readers.clone()
    }

    pub fn serve(self) -> io::Result<SocketFile> {
        let Self { listener, file, readers, desk } = self;
        crate::daemon::spawn("socket", move || {
            // Apart, so that readers cannot crowd root out.
            let (roots_seats, readers_seats) = (Seats::default(), Seats::default());
            for client in listener.incoming() {
                let Ok(client) = client.and_then(|client| client.set_nonblocking(true).map(|()| client))
                else {
                    std::thread::sleep(ACCEPT_PAUSE);
                    continue;
                };
                let desk = desk.clone();
                match readers.right_of(&client) {
                    Some(Right::Change) => roots_seats.offer(move || desk.serve(&client, Right::Change)),
                    Some(Right::Read) => readers_seats.offer(move || desk.serve(&client, Right::Read)),
                    None => send(
                        &client,
                        Err(anyhow!("permission denied: the agent answers only root and its readers")),
                    ),
                }
            }
        })?;
        Ok(file)
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Desk {
    fn serve(&self, client: &UnixStream, right: Right) {
        let answer = receive(client).and_then(|request| {
            ensure!(
                right == Right::Change || request.only_reads(),
                "permission denied: only root may change things; use sudo"
            );
            self.answer(request)
        });
        send(client, answer);
    }

    fn answer(&self, request: Request) -> Result<Pieces> {
        let (remote, store) = (&self.remote, Reader::new(&self.state_dir));
        Ok(whole(Ok(match request {
            Request::Status => json!(remote.call(|agent| agent.status())?),
            Request::Incidents { since } => return history::incidents(&store, since),
            Request::Incident(id) => return history::incident(&store, id),
            Request::Statistics => return history::statistics(&store),
            Request::Attach(spec) => self.attach(*spec)?,
            Request::Detach(id) => json!(remote.call(move |agent| agent.detach(id))??),
            Request::Act { incident, action } => {
                json!(remote.act(incident, settings::action(&action).map_err(anyhow::Error::msg)?, None)?)
            }
        })))
    }

    /// Answers with the new watch's status, and warnings.
    fn attach(&self, spec: WatchSpec) -> Result<Value> {
        spec.check().map_err(anyhow::Error::msg)?;
        if let Target::Processes(roots) = &spec.target {
            ensure!(
                roots.iter().all(|root| root.realm == crate::process::realm()),
                "the agent is in another pid namespace, where pids mean other processes; run this beside it"
            );
        }
        let prepared = self.remote.prepare(spec).strictly()?;
        let mut warnings = prepared.warnings.clone();
        let (id, status) =
            self.remote.call(|agent| agent.attach(prepared).map(|id| (id, agent.status())))??;
        if !status.store_is_writable {
            warnings.push(
                "the store cannot be written, so this watch may not survive a restart of the agent".into(),
            );
        }
        Ok(json!((status.watches.iter().find(|watch| watch.id == id), warnings)))
    }
}

fn receive(client: &UnixStream) -> Result<Request> {
    let mut line = Vec::new();
    BufReader::new(Timed::new(client).take(LONGEST_REQUEST)).read_until(b'\n', &mut line)?;
    serde_json::from_slice(&line)
        .context("the request makes no sense; restart the agent if loopmon was upgraded")
}

fn whole(answer: Result<Value, String>) -> Pieces {
    Box::new(std::iter::once(Ok(format!("{}\n", json!(answer)))))
}

fn send(client: &UnixStream, answer: Result<Pieces>) {
    let mut pieces = answer.unwrap_or_else(|error| whole(Err(format!("{error:#}"))));
    let mut out = BufWriter::with_capacity(WRITE_BYTES, Timed::new(client));
    // A client that is still there sees that its answer is cut short.
    let _ = pieces.try_for_each(|piece| anyhow::Ok(out.write_all(piece?.as_bytes())?));
    let _ = out.flush();
}
