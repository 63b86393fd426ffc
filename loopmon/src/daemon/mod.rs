//! What makes the event loop a service: its configuration, socket, metrics and log.

pub mod config;
mod connections;
mod journal;
mod metrics;
mod reload;
pub mod socket;

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
pub use journal::Journal;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::config::Config;
use self::reload::Settings;
use crate::agent::{Agent, Remote};
use crate::model::Observer;
use crate::store::{self, Reader, StoreError};

pub struct Paths {
    /// `None` for the defaults.
    pub config: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub socket: PathBuf,
}

/// Until SIGTERM or Ctrl-C.
pub fn run(paths: Paths, observer: Box<dyn Observer>) -> Result<()> {
    let config = paths.read_config()?;
    // First, so that a reload which comes early does not end the agent.
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    crate::probe::check_host()?;
    let _only_agent = lock(&paths.state_dir)?;
    let mut agent = Agent::new(&paths.state_dir, observer)?;
    let remote = agent.remote();
    let server = socket::Server::bind(&paths.socket, &paths.state_dir, remote.clone())?;

    let history = Reader::new(&paths.state_dir);
    let attached = history.attached()?;
    let is_of_this_boot = |target: &crate::model::Target| crate::process::Selector::new(target).may_match();
    let lasting = attached.watches.into_iter().filter(|(_, spec)| is_of_this_boot(&spec.target));
    agent.restore(
        lasting.map(|(id, spec)| (id, remote.prepare(spec).leniently())).collect(),
        attached.last_id,
    );
    let mut settings = Settings::new(remote.clone(), server.readers());
    settings.adopt(config)?(&mut agent);
    agent.resume(history.open_incidents()?);

    let _socket_file = server.serve()?;
    spawn("watchdog", {
        let remote = remote.clone();
        move || feed_watchdog(&remote)
    })?;
    spawn("signals", move || {
        for _ in signals.forever().take_while(|&signal| signal == SIGHUP) {
            settings.reload(&paths);
        }
        notify(&[NotifyState::Stopping]);
        remote.stop();
    })?;
    notify(&[NotifyState::Ready]);
    agent.run()
}

impl Paths {
    fn read_config(&self) -> Result<Config> {
        self.config.as_deref().map_or(Ok(Config::default()), config::read)
    }
}

/// The kernel lets go of it however the agent ends.
fn lock(state_dir: &Path) -> Result<File> {
    let path = store::create_folder(state_dir)?.join("agent.lock");
    let mut options = File::options();
    let file = options.create(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path);
    let file =
        file.map_err(|error| StoreError::Unwritable { path: path.clone(), cause: error.to_string() })?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!(
                "another agent is already running on {}; stop it, or choose another --state-dir",
                state_dir.display()
            )
        }
        locked => locked.map(|()| file).with_context(|| format!("cannot lock {}", path.display())),
    }
}

/// Only for as long as the event loop answers.
fn feed_watchdog(remote: &Remote) {
    let Some(timeout) = sd_notify::watchdog_enabled() else { return };
    while remote.call(|_| ()).is_ok() {
        notify(&[NotifyState::Watchdog]);
        std::thread::sleep(timeout / 3);
    }
}

/// It does nothing outside systemd.
fn notify(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
