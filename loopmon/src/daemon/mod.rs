//! What makes the event loop a service: its configuration, socket, metrics and log.

pub mod config;
mod connections;
mod journal;
mod metrics;
mod redact;
mod reload;
pub mod socket;

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
pub use journal::Journal;
use loopmon_core::authorize::PastAction;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::config::Config;
use self::reload::Reloader;
use crate::agent::{Agent, Remote};
use crate::model::{Observer, Target, WatchSpec};
use crate::process::Selector;
use crate::store::{self, Reader, Recorder, StoreError};

pub struct Paths {
    /// `None` for the defaults.
    pub config: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub socket: PathBuf,
}

/// Until SIGTERM or Ctrl-C.
pub fn run(paths: Paths, observer: Box<dyn Observer>) -> Result<()> {
    let config = paths.read_config()?;
    let runtime = Agent::new_runtime()?;
    let handle = runtime.handle().clone();
    let _in_runtime = handle.enter();
    // First, so that a reload which comes early does not end the agent.
    let (hangups, stops) =
        (signal(SignalKind::hangup())?, [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]);
    crate::probe::check_host()?;
    let _only_agent = lock(&paths.state_dir)?;
    let recorder = Recorder::open_or_start_afresh(&paths.state_dir)?;
    let mut agent = Agent::on(
        runtime,
        recorder,
        crate::probe::load()?,
        Default::default(),
        Box::new(redact::Redacting(observer)),
    )?;
    agent.outlast_watches();
    let remote = agent.remote();
    let (server, _socket_file) = socket::Server::bind(&paths.socket, &paths.state_dir, remote.clone())?;

    let history = Reader::new(&paths.state_dir);
    let mut attached = history.attached()?;
    attached.watches.retain(|(_, spec)| is_of_this_boot(&spec.target));
    let actions =
        past_actions(&history, attached.watches.iter().map(|(_, spec)| spec).chain(&config.watches))?;
    let lasting = attached.watches.into_iter().map(|(id, spec)| (id, remote.prepare(spec).leniently()));
    remote.restore(lasting.collect(), attached.last_id).wait()?;
    let mut reloader = Reloader::new(remote.clone(), server.readers());
    reloader.adopt(config)?;
    remote.resume(history.open_incidents()?, actions);

    tokio::spawn(server.serve());
    tokio::spawn(feed_watchdog(remote.clone()));
    tokio::spawn(reload_on(hangups, reloader, paths));
    for mut stop in stops {
        let remote = remote.clone();
        tokio::spawn(async move {
            stop.recv().await;
            notify(&[NotifyState::Stopping]);
            remote.stop();
        });
    }
    notify(&[NotifyState::Ready]);
    agent.run()
}

fn is_of_this_boot(target: &Target) -> bool {
    Selector::new(target).may_match()
}

/// Those that can still count toward the rate limit of one of these watches.
fn past_actions<'a>(
    history: &Reader,
    watches: impl Iterator<Item = &'a WatchSpec>,
) -> Result<Vec<PastAction>> {
    // A watch that is attached or configured later may have a longer window.
    const LEAST: Duration = Duration::from_secs(3600);
    let window = watches.map(|spec| spec.policy.rate_limit.window).fold(LEAST, Ord::max);
    let mut actions = Vec::new();
    for stored in history.incidents(SystemTime::now() - window)? {
        actions.extend(stored?.decode().ok().and_then(|incident| PastAction::of(&incident)));
    }
    Ok(actions)
}

async fn reload_on(mut hangups: Signal, mut reloader: Reloader, mut paths: Paths) -> Result<()> {
    while hangups.recv().await.is_some() {
        let reload = move || {
            reloader.reload(&paths);
            (reloader, paths)
        };
        (reloader, paths) = tokio::task::spawn_blocking(reload).await?;
    }
    Ok(())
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

/// Only for as long as the agent answers.
async fn feed_watchdog(remote: Remote) {
    let Some(timeout) = sd_notify::watchdog_enabled() else { return };
    while remote.status().await.is_ok() {
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(timeout / 3).await;
    }
}

/// It does nothing outside systemd.
fn notify(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}
