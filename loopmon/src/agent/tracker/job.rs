//! The tracker of `loopmon run`. It follows one process's descendants through `/proc`, and so needs no privilege.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use loopmon_core::{Input, News};
use loopmon_symbols::Symbols;

use super::deadlocks::SearchBudget;
use super::mailbox::Mailbox;
use super::outbox::Outbox;
use super::pulse::{Beat, Pulse};
use super::{Catalogue, Request, SAMPLE_INTERVAL, Sender};
use crate::agent::message::{self, Message};
use crate::model::{Pid, ProcessId, WatchId};
use crate::process::{Process, host_cpu, monotonic_now};

struct JobTracker {
    root: Process,
    watch: WatchId,
    members: HashMap<Pid, Member>,
    last_process: u64,
    searches: SearchBudget,
    outbox: Outbox,
    mailbox: Mailbox,
    symbols: Arc<Symbols>,
    catalogue: Arc<Catalogue>,
}

struct Member {
    id: ProcessId,
    process: Arc<Process>,
    exec_stamp: Option<Vec<u8>>,
    pulse: Pulse,
}

/// It runs until loopmon exits. The supervisor must have been told of `watch`.
pub fn track_job(
    root: Process,
    watch: WatchId,
    symbols: Arc<Symbols>,
    driver: message::Sender,
) -> io::Result<Sender> {
    let (mailbox, catalogue) = (Mailbox::new()?, Arc::new(Catalogue::new(Vec::new(), symbols.clone())));
    let (sender, outbox, members) = (mailbox.sender(), Outbox::new(driver), HashMap::new());
    let tracker = JobTracker {
        root,
        watch,
        members,
        last_process: 0,
        searches: SearchBudget::default(),
        outbox,
        mailbox,
        symbols,
        catalogue,
    };
    std::thread::Builder::new().name("tracker".into()).spawn(move || tracker.run())?;
    Ok(sender)
}

impl JobTracker {
    fn run(mut self) {
        loop {
            let next = monotonic_now() + SAMPLE_INTERVAL;
            while let Some(request) = self.mailbox.next_within(next.saturating_sub(monotonic_now())) {
                if let Request::Note(process, note) = request
                    && let Some(member) = self.members.get_mut(&process.pid())
                    && Arc::ptr_eq(&member.process, &process)
                    && let Some(news) = member.pulse.receive(note, &mut self.searches)
                {
                    self.outbox.news(member.id, news);
                    self.outbox.flush();
                }
            }
            self.sample();
            self.outbox.flush_if_due(monotonic_now());
        }
    }

    fn sample(&mut self) {
        for (_, member) in self.members.extract_if(|_, member| member.process.has_exited()) {
            self.outbox.news(member.id, News::Exited { is_success: true });
        }
        let parents = self.members.values().map(|member| &*member.process).chain([&self.root]);
        let mut children: Vec<(Pid, Pid)> = parents
            .flat_map(|parent| parent.children().into_iter().map(|child| (child, parent.pid())))
            .collect();
        while let Some((pid, parent)) = children.pop() {
            if let Some(process) =
                (!self.members.contains_key(&pid)).then(|| self.join(pid, parent)).flatten()
            {
                children.extend(process.children().into_iter().map(|child| (child, pid)));
            }
        }
        crate::probe::exchanges::keep_processes(|pid| self.members.contains_key(&pid));
        let host = host_cpu().unwrap_or_default();
        for Member { id, process, exec_stamp, pulse } in self.members.values_mut() {
            let (id, now, thread) = (*id, process.cpu_sample(Some(host)), process.live_thread().ok());
            self.outbox.quiet_news(id, News::Cpu(now));
            let stamp = thread.and_then(|thread| thread.exec_stamp().ok());
            if stamp.is_some() && std::mem::replace(exec_stamp, stamp) != *exec_stamp {
                self.outbox.news(id, News::Executed);
            }
            let is_go =
                pulse.cpu_bound.has_stirred() && thread.is_some_and(crate::inspect::deadlock::seems_go);
            pulse.take(
                Beat { id, process, now, is_go, is_explained: false },
                &mut self.outbox,
                &self.mailbox,
                &self.symbols,
            );
        }
    }

    /// Its pid may have passed to a stranger since its parent listed it.
    fn join(&mut self, pid: Pid, parent: Pid) -> Option<Arc<Process>> {
        let process =
            Process::open(pid).ok().filter(|found| found.stat().is_ok_and(|stat| stat.ppid == parent.0))?;
        let (identity, name, process) = (process.identity().ok()?, process.name().ok()?, Arc::new(process));
        self.last_process += 1;
        let id = ProcessId(self.last_process);
        self.outbox.push(Message::Handle { id, process: process.clone(), catalogue: self.catalogue.clone() });
        self.outbox.input(Input::Joined { process: id, watch: self.watch, identity, name });
        let exec_stamp = process.live_thread().and_then(|thread| thread.exec_stamp()).ok();
        self.members.insert(pid, Member { id, process: process.clone(), exec_stamp, pulse: Pulse::of_job() });
        Some(process)
    }
}
