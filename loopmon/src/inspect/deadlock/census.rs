//! Keeps up with the system call that each thread of a process sleeps in. Most threads of a large process seldom run,
//! and one that has not run is in the same call as before.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::model::Tid;
use crate::process::{Process, SystemCall, Thread};

#[derive(Default)]
pub(super) struct Census {
    threads: HashMap<Tid, Entry>,
    /// Those that had run when all were last read.
    active: Vec<Tid>,
    /// The process's CPU time, less theirs. While it stands, no other thread has run, begun or ended.
    of_the_rest: Option<Duration>,
    /// A read has failed, so the next update reads every thread.
    has_gaps: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    on_cpu: Duration,
    /// `None` while it runs.
    call: Option<SystemCall>,
}

impl Census {
    pub fn update(&mut self, process: &Process) -> Option<()> {
        let total = process.cpu_time().ok()?;
        let active = std::mem::take(&mut self.active);
        let changes: Vec<_> = active.iter().map(|&tid| self.read(process.thread(tid))).collect();
        let before = self.of_the_rest.take().filter(|_| !self.has_gaps);
        if changes.iter().all(Option::is_some) && before.is_some() && self.rest_of(total, &active) == before {
            (self.active, self.of_the_rest) = (active, before);
            return Some(());
        }
        self.has_gaps = false;
        let just_read: HashMap<Tid, Option<bool>> = active.into_iter().zip(changes).collect();
        let all: HashSet<Tid> = process.threads().ok()?.iter().map(|thread| thread.tid).collect();
        self.threads.retain(|tid, _| all.contains(tid));
        for tid in all {
            let has_run = just_read.get(&tid).copied().unwrap_or_else(|| self.read(process.thread(tid)));
            self.active.extend((has_run == Some(true)).then_some(tid));
        }
        self.of_the_rest = self.rest_of(total, &self.active);
        Some(())
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn sleepers(&self) -> impl Iterator<Item = (Tid, SystemCall)> {
        self.threads.iter().filter_map(|(&tid, entry)| Some((tid, entry.call?)))
    }

    /// Returns whether it has run since an earlier reading, or `None` if it is gone.
    fn read(&mut self, thread: Thread) -> Option<bool> {
        let before = self.threads.remove(&thread.tid);
        let on_cpu = thread.run_times().inspect_err(|_| self.has_gaps = true).ok()?.on_cpu;
        let has_run = before.is_some_and(|before| before.on_cpu != on_cpu);
        let call = before.filter(|_| !has_run).and_then(|before| before.call);
        let call = call.or_else(|| thread.system_call().inspect_err(|_| self.has_gaps = true).ok().flatten());
        self.threads.insert(thread.tid, Entry { on_cpu, call });
        Some(has_run)
    }

    fn rest_of(&self, total: Duration, active: &[Tid]) -> Option<Duration> {
        total.checked_sub(active.iter().map(|tid| self.threads[tid].on_cpu).sum())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};
    use std::time::Instant;

    use super::*;
    use crate::model::Pid;

    #[test]
    fn a_sleeper_that_moves_to_another_call_is_read_again() {
        let script = "import threading\n\
            threading.Thread(target=lambda: (input(), threading.Event().wait(60))).start()\n\
            print(flush=True)\nimport time\nfor _ in range(6000): time.sleep(0.01)";
        let mut child = Command::new("python3")
            .args(["-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let (process, mut census) =
            (Process::open(Pid(child.id().cast_signed())).unwrap(), Census::default());
        let mut comes_to = |name: &str| {
            let deadline = Instant::now() + Duration::from_secs(30);
            std::iter::repeat(()).take_while(|()| Instant::now() < deadline).any(|()| {
                std::thread::sleep(Duration::from_millis(30));
                census.update(&process);
                let is_there = |(tid, call): (Tid, SystemCall)| {
                    tid != process.pid().main_thread() && call.name() == Some(name)
                };
                census.sleepers().any(is_there)
            })
        };
        let has_read = comes_to("read");
        child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        let has_moved = comes_to("futex");
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(has_read && has_moved, "{has_read} {has_moved}");
    }
}
