//! Reads what an incident records and the guards ask, so that the supervisor never has to.

use std::io;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::LookJob;
use crate::inspect;
use crate::model::{Call, Circumstances, Judgement, LoopFrame};
use crate::process::{Process, Thread, without_deleted};

impl LookJob {
    pub(super) fn circumstances(
        &self,
        thread: Thread,
        judgement: &Judgement,
        loop_frame: Option<LoopFrame>,
    ) -> io::Result<Circumstances> {
        let (process, stat) = (&self.process, self.process.stat()?);
        let callers = judgement.verdict.is_loop().then(|| inspect::chains_to(thread)).into_iter().flatten();
        let is_workers = |call: &Call| call.pid() == process.pid() && call.worker() == self.look.worker;
        Ok(Circumstances {
            identity: process.identity()?,
            name: stat.comm,
            executable: process.executable().ok().map(|path| without_deleted(&path.to_string_lossy()).into()),
            is_kernel_thread: process.is_kernel_thread()?,
            is_loopmon: is_loopmon(process),
            never_by_real_path: self
                .look
                .never
                .iter()
                .map(|glob| (glob.clone(), with_links_followed(glob)))
                .collect(),
            open_functions: self
                .instruments
                .calls
                .all()
                .into_iter()
                .filter(is_workers)
                .map(|call| call.name)
                .collect(),
            placement: process.placement(),
            other_threads: stat.num_threads.max(1) as u32 - 1,
            connections: process.connections().unwrap_or_default(),
            callers: callers.map(|chain| chain.judged(judgement)).collect(),
            memory: process.memory_use().ok(),
            loop_frame,
        })
    }
}

/// This process, another loopmon, or a helper of either. The demo's service is there to be ended.
fn is_loopmon(process: &Process) -> bool {
    process.runs_own_executable()
        && process.arguments().get(1).is_none_or(|mode| mode != crate::demo::SERVICE_MODE)
}

/// The kernel gives an executable's real path, and users write `/usr/bin/python3` or `/bin/*`.
fn with_links_followed(glob: &WildMatch) -> WildMatch {
    let text = glob.to_string();
    let mut leads = Path::new(&text).ancestors().filter(|lead| lead.is_absolute());
    let real = leads.find_map(|lead| {
        let rest = Path::new(&text).strip_prefix(lead).ok()?;
        Some(lead.canonicalize().ok()?.components().chain(rest.components()).collect::<PathBuf>())
    });
    real.map_or(glob.clone(), |real| WildMatch::new(&real.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_never_entry_holds_through_a_link() {
        let program = std::env::current_exe().unwrap();
        let name = program.file_name().unwrap().to_string_lossy();
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(program.parent().unwrap(), folder.path().join("bin")).unwrap();
        for glob in ["/proc/self/exe".into(), format!("{}/bin/{}*", folder.path().display(), &name[..3])] {
            assert!(
                with_links_followed(&WildMatch::new(&glob)).matches(&program.to_string_lossy()),
                "{glob}"
            );
        }
    }
}
