//! Puts a configuration into force: all of it, or none. It blocks, so it does not run on the event loop.

use anyhow::Result;
use sd_notify::NotifyState;

use super::config::Config;
use super::metrics::Endpoint;
use super::socket::Readers;
use super::{Paths, notify};
use crate::agent::Remote;

pub struct Reloader {
    remote: Remote,
    readers: Readers,
    metrics: Option<Endpoint>,
}

impl Reloader {
    pub fn new(remote: Remote, readers: Readers) -> Self {
        Self { remote, readers, metrics: None }
    }

    /// Whatever can fail comes first.
    pub fn adopt(&mut self, config: Config) -> Result<()> {
        let Config { watches, settings, readers, retention, metrics } = config;
        if metrics != self.metrics.as_ref().map(Endpoint::address) {
            self.metrics = metrics.map(|address| Endpoint::open(address, self.remote.clone())).transpose()?;
        }
        if let Err(error) = self.readers.admit(readers) {
            self.remote.warn(format!("the readers may be unable to reach the socket: {error}"));
        }
        let watches = watches.into_iter().map(|spec| self.remote.prepare(spec).leniently()).collect();
        self.remote.configure(settings, watches, retention).wait()
    }

    pub fn reload(&mut self, paths: &Paths) {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            notify(&[NotifyState::Reloading, now]);
        }
        let refusal =
            paths.read_config().and_then(|config| self.adopt(config)).err().map(|error| format!("{error:#}"));
        let status =
            refusal.as_ref().map_or("", |_| "The last configuration was refused; see `loopmon status`");
        self.remote.note_reload(refusal);
        notify(&[NotifyState::Ready, NotifyState::Status(status)]);
    }
}
