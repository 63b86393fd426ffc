//! One look at one suspect, as a job: inspect, then judge.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use loopmon_symbols::{Symbols, VariableMarker};

use super::catalogue::{Catalogue, Surveyed};
use super::examine::Examiner;
use super::look_budget::Urgency;
use super::mailbox::{Message, Sender};
use crate::inspect::{self, DeferredStop, Goroutine, Stack, StackError};
use crate::model::{
    Activity, Call, CallFrame, Chain, Connections, Evidence, Frame, Marker, MarkerEvidence, Rule,
    ThreadReport, Tid, Verdict, Worker,
};
use crate::probe::Sampler;
use crate::process::{Modules, Process, Thread, cpu_time_of, monotonic_now, own_pid};
use crate::verdict;

const MOST_MARKERS: usize = 256;

/// Says which look a message is about.
#[derive(Clone)]
pub struct LookId {
    pub process: Arc<Process>,
    pub worker: Worker,
    pub started: Duration,
    pub urgency: Urgency,
}

pub struct Look {
    pub id: LookId,
    /// The thread on which the worker was last seen.
    pub tid: Tid,
    pub calls: Vec<Call>,
    /// It is to be judged even if none of its calls is on the stack.
    pub is_suspect_anyway: bool,
    pub rule: Rule,
    pub symbols: Arc<Symbols>,
    pub sampler: Arc<Sampler>,
    pub catalogue: Arc<Catalogue>,
}

pub struct Presence {
    pub look: LookId,
    pub tid: Tid,
    pub on_stack: Vec<Call>,
    pub gone: Vec<Call>,
}

pub struct Finding {
    pub look: LookId,
    /// `None` when it turned out that there was nothing to judge.
    pub judged: Option<(ThreadReport, Evidence)>,
    /// Empty unless the verdict could open an incident.
    pub bystanders: Bystanders,
    /// The CPU time that it took.
    pub cost: Duration,
}

#[derive(Default)]
pub struct Bystanders {
    pub connections: Connections,
    pub callers: Vec<Chain>,
}

impl Look {
    pub fn run(self, sender: &Sender) -> Message {
        let mut thread = self.id.process.thread(self.tid);
        // The whole agent's, since pauses have threads of their own. Looks that overlap are charged twice.
        let own_cpu_time = || cpu_time_of(own_pid()).unwrap_or_default();
        let (times_before, cpu_before) = (thread.run_times(), own_cpu_time());
        let mut replica_time = Duration::ZERO;
        // A look that never reported would hold its suspect, and its share of the budget, for good.
        let gathered = catch_unwind(AssertUnwindSafe(|| self.gather(&mut thread, sender, &mut replica_time)))
            .unwrap_or_else(|_| Ok(Some(Evidence::of(Activity::Unreadable(Examiner::BUG.into())))));
        let evidence = gathered.unwrap_or_else(|error| match error {
            StackError::Gone => Some(self.all_gone(sender)),
            error => Some(Evidence::of(Activity::Unreadable(error.to_string()))),
        });
        let judged = evidence.map(|evidence| {
            let on_cpu = || thread.run_times().ok()?.on_cpu.checked_sub(times_before.ok()?.on_cpu);
            let elapsed = monotonic_now() - self.id.started;
            let report = ThreadReport {
                tid: thread.tid,
                name: evidence.thread_name.clone().or_else(|| thread.name().ok()).unwrap_or_default(),
                cpu_percent: on_cpu()
                    .filter(|_| thread.tid == self.tid)
                    .map(|time| inspect::percent(time, elapsed)),
                judgement: verdict::judge(&evidence, self.rule),
            };
            (report, evidence)
        });
        // Here, since the kernel's tables can be too long to read on the event loop.
        let stuck = judged.as_ref().map(|(report, _)| &report.judgement).filter(|judgement| match judgement
            .verdict
        {
            Verdict::Busy => !self.calls.is_empty(),
            verdict => verdict >= Verdict::Polling,
        });
        let bystanders = stuck.map_or_else(Bystanders::default, |judgement| {
            let callers =
                judgement.verdict.is_loop().then(|| inspect::chains_to(thread)).into_iter().flatten();
            let callers = callers.map(|chain| chain.judged(judgement)).collect();
            Bystanders { connections: self.id.process.connections().unwrap_or_default(), callers }
        });
        let cost = own_cpu_time().saturating_sub(cpu_before);
        Message::Looked(Box::new(Finding { look: self.id, judged, bystanders, cost: cost + replica_time }))
    }

    fn gather<'a>(
        &'a self,
        thread: &mut Thread<'a>,
        sender: &Sender,
        replica_time: &mut Duration,
    ) -> Result<Option<Evidence>, StackError> {
        let process = &self.id.process;
        let examiner = Examiner::new(process, &self.symbols)?;

        let examiner = examiner.stretching_from(thread.run_times().ok());
        let modules = &examiner.modules;
        let goroutine = if let Worker::Goroutine(g) = self.id.worker { Some(g) } else { None };
        let (stack, stack_top, is_parked) = match self.id.worker {
            Worker::Thread(_) => {
                (Stack::of_thread(*thread, modules, &self.symbols, self.highest_frame())?, 0, false)
            }
            Worker::Goroutine(g) => {
                let found = Goroutine::find(process, g, modules, &self.symbols)?.ok_or(StackError::Gone)?;
                *thread = found.thread.unwrap_or(*thread);
                (found.stack, found.stack_top, found.thread.is_none())
            }
        };

        let mut presence =
            Presence { look: self.id.clone(), tid: thread.tid, on_stack: Vec::new(), gone: Vec::new() };
        for call in &self.calls {
            match inspect::is_on_stack(call, &stack, stack_top, modules) {
                Some(true) => presence.on_stack.push(call.clone()),
                Some(false) => presence.gone.push(call.clone()),
                None => {}
            }
        }
        let is_suspect = self.is_suspect_anyway || !presence.on_stack.is_empty();
        sender.send(Message::Located(presence));
        if !is_suspect {
            return Ok(None);
        }

        let activity = if is_parked { Activity::Parked } else { inspect::observe(*thread)? };
        let runs = matches!(activity, Activity::Running | Activity::Napping);
        let markers = runs.then(|| self.sample_markers(*thread, &stack, modules)).flatten();
        let evidence = Evidence { markers, ..Evidence::of(activity) };
        let (purpose, began) = (verdict::replica_purpose(&evidence, self.rule), Instant::now());
        let evidence = examiner
            .complete(*thread, goroutine, &stack, evidence, purpose, began + self.id.urgency.replica_time())
            .evidence;
        *replica_time = evidence
            .replica
            .iter()
            .flat_map(|replica| &replica.runs)
            .map(|run| run.took)
            .sum::<Duration>()
            .div_f64(examiner.slowdown(*thread));
        Ok(Some(evidence))
    }

    fn all_gone(&self, sender: &Sender) -> Evidence {
        let (look, gone) = (self.id.clone(), self.calls.clone());
        sender.send(Message::Located(Presence { look, tid: self.tid, on_stack: Vec::new(), gone }));
        Evidence::of(Activity::Exited)
    }

    fn highest_frame(&self) -> u64 {
        let address = |call: &Call| match call.frame {
            CallFrame::Function { slot: address, .. } | CallFrame::Scope { guard: address } => address,
            CallFrame::GoFunction { .. } => 0,
        };
        self.calls.iter().map(address).max().unwrap_or(0)
    }

    fn sample_markers(&self, thread: Thread, stack: &Stack, modules: &Modules) -> Option<MarkerEvidence> {
        let on_stack = self.markers_on(stack, modules);
        let addresses: Vec<u64> = on_stack.iter().map(|(_, _, address)| *address).collect();
        let places = inspect::name_addresses(&addresses, modules, &self.symbols);
        let markers = on_stack.iter().zip(places).map(|((_, marker, _), place)| describe(marker, &place));
        let mut evidence = MarkerEvidence { markers: markers.collect(), ..MarkerEvidence::default() };

        let armable: Vec<_> = on_stack.iter().map(|(file, marker, _)| (&file.module, marker)).collect();
        while let Some(plan) = verdict::marked::next_burst(&evidence) {
            std::thread::sleep(plan.delay);
            let _no_ctrl_z = DeferredStop::new();
            // Without a burst that was asked for, the rest could mislead.
            evidence.bursts.push(self.sampler.burst(thread, &armable, &plan, self.id.started).ok()?);
        }
        (!evidence.bursts.is_empty()).then_some(evidence)
    }

    /// A loop that the thread is stuck in belongs to a function on its stack. Arming only those spares
    /// the hot loops of other threads.
    fn markers_on(&self, stack: &Stack, modules: &Modules) -> Vec<(Arc<Surveyed>, VariableMarker, u64)> {
        let mut found = Vec::new();
        for mapping in &modules.code {
            let offsets = stack.instructions().filter(|address| mapping.addresses.contains(address));
            let offsets: Vec<_> = offsets.filter_map(|address| Some(modules.at(address)?.1)).collect();
            let Some(file) = offsets.first().and_then(|_| self.catalogue.survey(&mapping.module).ok()) else {
                continue;
            };
            for marker in file.survey.iter().flat_map(|survey| &survey.variables) {
                let code = &marker.function_code;
                if code.is_empty()
                    || code.iter().any(|code| offsets.iter().any(|offset| code.contains(offset)))
                {
                    let address = (mapping.addresses.start + marker.offset.0).wrapping_sub(mapping.offset.0);
                    found.push((file.clone(), marker.clone(), address));
                }
            }
        }
        found.truncate(MOST_MARKERS);
        found
    }
}

fn describe(marker: &VariableMarker, frames: &[Frame]) -> Marker {
    // In Rust, the innermost frames are those of the marker's own inlined code.
    let file_name = |path: &str| Path::new(path).file_name().map(ToOwned::to_owned);
    let is_users = |frame: &&Frame| frame.file.as_deref().and_then(file_name) == file_name(&marker.file);
    let place = frames.iter().find(is_users).unwrap_or(&frames[frames.len() - 1]);
    Marker {
        variable: marker.variable.name.clone(),
        variable_type: marker.variable.number_type,
        comparison: marker.comparison.clone(),
        bound: marker.bound.name.clone(),
        bound_type: marker.bound.number_type,
        place: Frame { file: Some(marker.file.clone()), line: Some(marker.line), ..place.clone() },
    }
}
