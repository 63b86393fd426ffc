//! Drives the [`Supervisor`] on one tokio thread, which never waits for a process, a file or the store.
//!
//! Whatever can block has a thread of its own: the tracker, the store, the output, and each look and last check.

mod driver;
mod examine;
mod hook;
mod hook_keeper;
mod job_keeper;
mod launch;
mod look;
mod message;
mod output;
mod prepare;
mod remote;
mod store_thread;
mod tracker;

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result};
pub use examine::{Examined, Examiner};
pub use hook_keeper::{HOOK_MODE, hook_main};
pub use job_keeper::{JOB_MODE, Job, job_main};
pub use launch::{LAUNCH_MODE, Launch, Streams, launch_main};
use loopmon_core::{Input, Supervisor};
use loopmon_symbols::Symbols;
pub use prepare::Prepared;
pub use remote::Remote;
use tokio::runtime::{self, Handle, Runtime};

use self::driver::Driver;
use self::look::Instruments;
use self::output::Output;
use self::store_thread::StoreThread;
use self::tracker::Tracker;
use crate::inspect::MemoryPool;
use crate::model::{Observer, Origin, WatchSpec};
use crate::probe::{self, OpenCalls, Probes};
use crate::process::Process;
use crate::store::Recorder;

pub struct Agent {
    runtime: Runtime,
    driver: Driver,
    remote: Remote,
    tracker: JoinHandle<()>,
    store: StoreThread,
}

impl Agent {
    /// The tracker starts at once, so a [`Remote`] can start watches before [`Self::run`].
    pub fn new(state_dir: &Path, symbols: Arc<Symbols>, observer: Box<dyn Observer>) -> Result<Self> {
        probe::check_host()?;
        let loading = std::thread::Builder::new().name("probes".into()).spawn(probe::load)?;
        let (runtime, recorder) = (Self::new_runtime()?, Recorder::open(state_dir)?);
        Self::on(runtime, recorder, loading.join().expect("loading does not panic")?, symbols, observer)
    }

    /// For a caller that must listen for signals before the agent is ready.
    pub fn new_runtime() -> Result<Runtime> {
        Ok(runtime::Builder::new_current_thread().enable_all().thread_name("blocking").build()?)
    }

    pub(crate) fn on(
        runtime: Runtime,
        recorder: Recorder,
        probes: Probes,
        symbols: Arc<Symbols>,
        observer: Box<dyn Observer>,
    ) -> Result<Self> {
        MemoryPool::return_freed_copies();
        let (sender, messages) = message::channel();
        let store = StoreThread::start(recorder, sender.clone())?;
        let (sampler, calls) = (probes.sampler.clone(), probes.calls.open.clone());
        let (to_tracker, tracker) = Tracker::start(probes, symbols.clone(), store.handle(), sender.clone())?;
        let remote = Remote { driver: sender.clone(), tracker: to_tracker.clone(), symbols: symbols.clone() };
        let instruments = Instruments {
            symbols,
            sampler: Some(sampler),
            calls,
            memory: Arc::default(),
            driver: sender,
            tracker: to_tracker,
        };
        let supervisor = Supervisor::new(host_name()?, driver::now());
        let driver =
            Driver::new(supervisor, messages, instruments, Some(store.handle()), Output::new(observer)?);
        Ok(Self { runtime, driver, remote, tracker, store })
    }

    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// For tasks that are to run beside the agent, on its thread.
    pub fn runtime(&self) -> &Handle {
        self.runtime.handle()
    }

    pub fn outlast_watches(&mut self) {
        self.driver.ends_with_last_watch = false;
    }

    /// Until a [`Remote`] says stop or, by default, its last watch ends. Then it drains and saves.
    pub fn run(self) -> Result<()> {
        let Self { runtime, mut driver, tracker, store, .. } = self;
        let ended = runtime.block_on(driver.run());
        let last_warnings = store.close();
        // It ends once the probes are detached.
        let _ = tracker.join();
        runtime.block_on(driver.close_output(last_warnings));
        // Dropping the hooks' tasks tells their keepers to kill whatever still runs.
        runtime.shutdown_background();
        ended
    }
}

/// Watches the descendants of `root` with no probes and no store, on threads that run until loopmon exits.
pub fn guard_job(root: Process, spec: WatchSpec, observer: Box<dyn Observer>) -> Result<()> {
    let ((sender, messages), symbols) = (message::channel(), Arc::<Symbols>::default());
    let mut supervisor = Supervisor::new(host_name()?, driver::now());
    let settings = loopmon_core::Settings { guards_job: true, ..Default::default() };
    supervisor.handle(driver::now(), Input::Configure(settings));
    supervisor
        .handle(driver::now(), Input::Watch { id: 1, spec: Box::new(spec), origin: Origin::Foreground });
    let tracker = tracker::track_job(root, 1, symbols.clone(), sender.clone())?;
    let (calls, memory) = (OpenCalls::default(), Arc::default());
    let instruments = Instruments { symbols, sampler: None, calls, memory, driver: sender, tracker };
    let (runtime, output) = (Agent::new_runtime()?, Output::new(observer)?);
    let mut driver = Driver::new(supervisor, messages, instruments, None, output);
    std::thread::Builder::new().name("driver".into()).spawn(move || runtime.block_on(driver.run()))?;
    Ok(())
}

fn host_name() -> Result<String> {
    let given = std::env::var_os("LOOPMON_HOST").map(|name| name.to_string_lossy().into_owned());
    given.or_else(sysinfo::System::host_name).context("cannot read the host's name; set LOOPMON_HOST")
}
