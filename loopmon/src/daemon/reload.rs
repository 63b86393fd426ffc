//! Puts a configuration into force: all of it, or none.

use anyhow::Result;
use sd_notify::NotifyState;

use super::config::Config;
use super::metrics::Endpoint;
use super::socket::Readers;
use super::{Paths, notify};
use crate::agent::{Agent, Remote};

pub struct Settings {
    remote: Remote,
    readers: Readers,
    metrics: Option<Endpoint>,
}

impl Settings {
    pub fn new(remote: Remote, readers: Readers) -> Self {
        Self { remote, readers, metrics: None }
    }

    /// Does whatever is slow or can fail, and returns the rest, for the event loop.
    pub fn adopt(&mut self, config: Config) -> Result<impl FnOnce(&mut Agent) + use<>> {
        let Config { watches, never, hooks, readers, retention, metrics } = config;
        if metrics != self.metrics.as_ref().map(Endpoint::address) {
            self.metrics = metrics.map(|address| Endpoint::open(address, self.remote.clone())).transpose()?;
        }
        if let Err(error) = self.readers.admit(readers) {
            self.remote.warn(format!("the readers may be unable to reach the socket: {error}"));
        }
        let watches = watches.into_iter().map(|spec| self.remote.prepare(spec).leniently()).collect();
        Ok(move |agent: &mut Agent| {
            agent.configure(watches, never, hooks);
            agent.set_retention(retention);
        })
    }

    pub fn reload(&mut self, paths: &Paths) {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            notify(&[NotifyState::Reloading, now]);
        }
        let reloaded =
            paths.read_config().and_then(|config| self.adopt(config)).and_then(|rest| self.remote.call(rest));
        let refusal = reloaded.err().map(|error| format!("{error:#}"));
        let status =
            refusal.as_ref().map_or("", |_| "The last configuration was refused; see `loopmon status`");
        let _ = self.remote.call(move |agent| agent.note_reload(refusal));
        notify(&[NotifyState::Ready, NotifyState::Status(status)]);
    }
}
