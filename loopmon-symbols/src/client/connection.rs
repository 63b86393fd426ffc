//! The conversation with one reader process, which a hostile file may have taken over.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use loopmon_sandbox::Confined;
use serde::de::DeserializeOwned;

use super::debug_file;
use super::module::Module;
use crate::protocol::{FileId, Greeting, Reply, Request, Wanted, encode};
use crate::{Error, READER_MODE};

const MAX_REPLY: usize = 32 << 20;

/// A reader never unmaps a file, so even a busy one is replaced at this age.
const LIFETIME: Duration = Duration::from_secs(60);

pub(super) struct Question<'a> {
    pub request: Request,
    pub attachment: Option<&'a [u8]>,
    pub modules: &'a [&'a Module],
    pub timeout: Duration,
    /// It is told of each module that the reader turns to.
    pub note_file: &'a dyn Fn(&Module),
}

#[derive(Debug)]
pub(super) struct Connection {
    child: Confined,
    started: Instant,
    last_used: Instant,
    /// The modules that it was lent, and so has parsed.
    lent: HashSet<PathBuf>,
}

impl Connection {
    pub fn open(timeout: Duration) -> Result<Self, Error> {
        let child = Confined::spawn(READER_MODE).map_err(Error::start)?;
        let greeting: Greeting = receive(&child, Instant::now() + timeout).map_err(Error::start)?;
        greeting.map_err(|reason| Error::Start { reason })?;
        Ok(Self { child, started: Instant::now(), last_used: Instant::now(), lent: HashSet::new() })
    }

    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    pub fn unused_for(&self) -> Duration {
        self.last_used.elapsed()
    }

    pub fn is_worn_out(&self) -> bool {
        self.started.elapsed() > LIFETIME
    }

    /// How many of them it has probably parsed. Two files may have one path.
    pub fn count_read(&self, modules: &[&Module]) -> usize {
        modules.iter().filter(|module| self.lent.contains(&module.path)).count()
    }

    /// Leaves the connection in `keep` if it can serve another request.
    pub fn ask<T: DeserializeOwned>(
        mut self,
        question: &Question<'_>,
        keep: &mut Option<Self>,
    ) -> Result<T, Error> {
        let mut subject = question.modules.first().map_or(Path::new("a stack"), |module| &module.path);
        let outcome = self.converse(question, &mut subject);
        let path = subject.to_owned();
        match outcome {
            Ok(answer) => {
                self.last_used = Instant::now();
                *keep = Some(self);
                answer.map_err(|reason| Error::Unreadable { path, reason })
            }
            Err(error) => Err(match error.kind() {
                ErrorKind::TimedOut => Error::TimedOut { path, limit: question.timeout },
                ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {
                    let how =
                        self.child.finish().map_or_else(|| error.to_string(), |status| status.to_string());
                    Error::Crashed { path, how }
                }
                _ => Error::Unreadable { path, reason: error.to_string() },
            }),
        }
    }

    /// `subject` follows the module last asked for, which is the one to blame for a failure.
    fn converse<'a, T: DeserializeOwned>(
        &mut self,
        question: &Question<'a>,
        subject: &mut &'a Path,
    ) -> io::Result<Result<T, String>> {
        let deadline = Instant::now() + question.timeout;
        self.child.send(&encode(&question.request), &[], deadline)?;
        if let Some(attachment) = question.attachment {
            self.child.send(attachment, &[], deadline)?;
        }
        loop {
            let (index, wanted) = match receive(&self.child, deadline)? {
                Reply::Done(answer) => return Ok(answer),
                Reply::Need { module, file } => (module, file),
            };
            let module = *question.modules.get(index).ok_or(ErrorKind::InvalidData)?;
            *subject = &module.path;
            (question.note_file)(module);
            self.lent.insert(module.path.clone());
            match wanted {
                Wanted::Module => self.lend(Some(&module.file), deadline)?,
                debug => self.lend(debug_file::open(module, &debug).as_ref(), deadline)?,
            }
        }
    }

    fn lend(&self, file: Option<&File>, deadline: Instant) -> io::Result<()> {
        match file.and_then(|file| Some((file, identify(file)?))) {
            Some((file, id)) => self.child.send(&encode(&Some(id)), &[file.as_fd()], deadline),
            None => self.child.send(&encode(&None::<FileId>), &[], deadline),
        }
    }
}

fn receive<T: DeserializeOwned>(child: &Confined, deadline: Instant) -> io::Result<T> {
    serde_json::from_slice(&child.receive(MAX_REPLY, deadline)?)
        .map_err(|_| io::Error::new(ErrorKind::InvalidData, "the reader's reply made no sense"))
}

/// `None` for anything but a regular file.
fn identify(file: &File) -> Option<FileId> {
    let status = file.metadata().ok().filter(|status| status.is_file())?;
    Some(FileId {
        device: status.dev(),
        inode: status.ino(),
        size: status.size(),
        modified: (status.mtime(), status.mtime_nsec()),
        changed: (status.ctime(), status.ctime_nsec()),
    })
}
