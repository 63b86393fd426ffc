//! `loopmon check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use loopmon_symbols::Symbols;

use super::{Globals, print};
use crate::agent::{Examined, Examiner};
use crate::model::{Activity, Pid, Rule, ThreadReport};
use crate::process::Process;
use crate::{inspect, verdict};

#[derive(clap::Args)]
pub struct Arguments {
    pid: i32,
    /// Write the evidence to this file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, _: &Globals) -> Result<ExitCode> {
    let (process, symbols) = (Process::open(Pid(arguments.pid))?, Symbols::default());
    let examiner = Examiner::new(&process, &symbols)?;
    for thread in process.threads()? {
        let activity = inspect::observe(thread)?;
        if activity == Activity::Running {
            let Examined { evidence, longest_pause } =
                examiner.examine(thread, activity, Instant::now() + Duration::from_secs(5));
            let judgement = verdict::judge(&evidence, Rule::Exit);
            print::thread(
                &mut anstream::stdout(),
                &ThreadReport { tid: thread.tid, name: thread.name()?, cpu_percent: None, judgement },
            )?;
            println!("paused {longest_pause:?}");
            if let Some(file) = &arguments.save {
                std::fs::write(file, serde_json::to_vec(&evidence)?)?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
