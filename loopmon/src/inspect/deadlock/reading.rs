//! Reads what each worker of some processes waits for, and of the processes that those waits lead to.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use loopmon_runtimes::go::{List, waits};
use loopmon_runtimes::{Awaited, Linker, Pages, Sleeper};
use loopmon_symbols::Symbols;
use nix::sys::signal::Signal::{self, *};

use super::descriptors::{Call, Ends};
use super::futex::{CONTENDED, Futex, kind_by_name};
use crate::inspect::runtimes::is_jvm_housekeeping;
use crate::inspect::surroundings::alarm_may_be_pending;
use crate::inspect::{Language, Stack};
use crate::model::{Pid, Tid, WaitGraph, WaitKind, Waiter, WaiterId, Waker, Worker};
use crate::process::{Maps, Modules, Process, SystemCall, Thread};

/// Beyond those that were asked for.
const MOST_OTHER_PROCESSES: usize = 64;
const MOST_NAMED_STACKS: usize = 32;
/// Their handlers run no code that could wake another process.
const SHELLS: [&str; 5] = ["sh", "dash", "bash", "ash", "zsh"];

/// One process, with what is worth keeping from one reading to the next.
pub(super) struct Subject {
    pub process: Process,
    modules: OnceCell<Option<Modules>>,
    language: OnceCell<Language>,
}

#[derive(Default)]
pub(super) struct Reading {
    pub graph: WaitGraph,
    /// Those that wake now and then without leaving their wait.
    pub restless: BTreeSet<WaiterId>,
}

/// The runtimes whose waits need reading in their own terms. It is told without reading any file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flavour {
    Jvm,
    Python,
    Go,
    Other,
}

impl Flavour {
    pub fn of(thread: Thread, maps: &Maps) -> Self {
        let has = |mark: &str| {
            let mut code = maps.0.iter().filter(|mapping| mapping.is_executable);
            code.any(|mapping| mapping.module_name().is_some_and(|name| name.contains(mark)))
        };
        match () {
            () if has("libjvm.so") => Self::Jvm,
            () if has("python") => Self::Python,
            () if seems_go(thread) => Self::Go,
            () => Self::Other,
        }
    }
}

/// Go's runtime handles nearly every signal, and no other has a use for all of these.
pub fn seems_go(thread: Thread) -> bool {
    let marks = bit(SIGURG) | bit(SIGPROF) | bit(SIGWINCH);
    thread.status().is_ok_and(|status| status.sigcgt & marks == marks)
}

impl Subject {
    pub fn modules(&self) -> Option<&Modules> {
        self.modules.get_or_init(|| Modules::with_perf_map(self.process.live_thread().ok()?).ok()).as_ref()
    }

    pub fn language(&self, symbols: &Symbols) -> &Language {
        let of = |modules| Language::of(&self.process, modules, symbols);
        self.language.get_or_init(|| self.modules().map(of).unwrap_or_default())
    }
}

impl Reading {
    pub fn take(
        pids: &[Pid],
        subjects: &mut HashMap<Pid, Subject>,
        symbols: &Symbols,
        is_final: bool,
        deadline: Instant,
    ) -> Self {
        let (mut reading, ends) = (Self::default(), Ends::new(is_final, deadline));
        let (mut order, mut next) = (pids.to_vec(), 0);
        while let Some(&pid) = order.get(next).filter(|_| next < pids.len() + MOST_OTHER_PROCESSES) {
            next += 1;
            if let Ok(process) = Process::open(pid) {
                subjects.entry(pid).or_insert(Subject {
                    process,
                    modules: OnceCell::new(),
                    language: OnceCell::new(),
                });
            }
            let Some(subject) = subjects.get(&pid).filter(|_| Instant::now() < deadline) else { continue };
            let Some(waiters) = reading.of_process(subject, pids.contains(&pid), &ends, symbols) else {
                continue;
            };
            for waker in waiters.iter().flat_map(|(_, waiter)| &waiter.wakers) {
                if let Waker::Process(other) = waker
                    && !order.contains(other)
                {
                    order.push(*other);
                }
            }
            reading.graph.waiters.extend(waiters.into_iter().map(|(worker, waiter)| ((pid, worker), waiter)));
        }
        reading
    }

    /// `None` leaves the process out, which makes it one that can run.
    fn of_process(
        &mut self,
        subject: &Subject,
        is_asked_for: bool,
        ends: &Ends,
        symbols: &Symbols,
    ) -> Option<Vec<(Worker, Waiter)>> {
        let (process, pid) = (&subject.process, subject.process.pid());
        let first = process.live_thread().ok()?;
        let (maps, mut threads) = (first.maps().ok()?, process.threads().ok()?);
        let flavour = Flavour::of(first, &maps);
        threads.retain(|thread| thread.tid != pid.main_thread() || thread.is_live());
        let calls: Vec<(Thread, Option<SystemCall>)> =
            threads.iter().map(|&thread| (thread, thread.system_call().ok().flatten())).collect();
        let runner = (flavour == Flavour::Other).then(|| test_runner(subject, &calls, symbols)).flatten();
        let is_housekeeping = |(thread, call): &(Thread, Option<SystemCall>)| {
            flavour == Flavour::Jvm && call.is_some() && is_jvm_housekeeping(*thread)
                || Some(thread.tid) == runner
        };
        let may_be_stuck = |call: SystemCall| {
            Futex::of(call)
                .map_or(Call::of(call).is_some(), |futex| !futex.has_timeout || flavour == Flavour::Jvm)
        };
        let is_closed = calls.iter().all(|entry| entry.1.is_some_and(may_be_stuck) || is_housekeeping(entry));
        (is_closed || is_asked_for).then_some(())?;
        if has_own_handlers(first, flavour) {
            self.graph.handles_signals.insert(pid);
        }

        let futexes: Vec<(Thread, SystemCall, Futex)> = (calls.iter())
            .filter_map(|&(thread, call)| {
                Some((thread, call.filter(|&call| may_be_stuck(call))?, Futex::of(call?)?))
            })
            .collect();
        let mut on_futexes =
            FutexWaits { subject, flavour, is_closed, maps: &maps, symbols }.read(&threads, &futexes)?;
        let restless = futexes.iter().filter(|(thread, _, futex)| {
            // Any of a monitor's waiters can become the one that keeps trying.
            futex.has_timeout
                || flavour == Flavour::Jvm && on_futexes.get(&thread.tid).is_some_and(is_for_monitor)
        });
        self.restless.extend(restless.map(|(thread, ..)| (pid, Worker::Thread(thread.tid))));
        // An alarm is the usual time limit of a call that has none. In Python its handler ends a wait for a lock too.
        let has_alarm = flavour != Flavour::Go
            && self.graph.handles_signals.contains(&pid)
            && first.status().ok()?.sigcgt & bit(SIGALRM) != 0
            && (process.has_timers() || alarm_may_be_pending());
        let waiter = |entry: &(Thread, Option<SystemCall>)| {
            let found = on_futexes.remove(&entry.0.tid).or_else(|| ends.waiter(entry.0, entry.1?));
            let found = found
                .filter(|found| !has_alarm || found.kind == WaitKind::Lock && flavour != Flavour::Python);
            // A finalizer can be a party to a deadlock. The rest of what such a thread waits for is no matter.
            let is_housekeeping = is_housekeeping(entry);
            let found = found.filter(|found| !is_housekeeping || found.kind == WaitKind::Lock);
            (Worker::Thread(entry.0.tid), Waiter { is_housekeeping, ..found.unwrap_or_else(Waiter::open) })
        };
        let mut waiters: Vec<_> = calls.iter().map(waiter).collect();
        // A thread that began meanwhile could wake the others.
        let known: BTreeSet<Tid> =
            threads.iter().map(|thread| thread.tid).chain([pid.main_thread()]).collect();
        let newcomers = process.threads().ok()?.into_iter().filter(|thread| !known.contains(&thread.tid));
        waiters.extend(newcomers.map(|thread| (Worker::Thread(thread.tid), Waiter::open())));
        if flavour == Flavour::Go && is_asked_for {
            waiters.extend(goroutines(subject, first, symbols).unwrap_or_default());
        }
        Some(waiters)
    }
}

/// The first thread of Rust's test harness, whose wait has a timeout only so that it can say that a test is slow.
fn test_runner(subject: &Subject, calls: &[(Thread, Option<SystemCall>)], symbols: &Symbols) -> Option<Tid> {
    let has_timeout = |call: &Option<SystemCall>| Some(Futex::of((*call)?)?.has_timeout);
    let ((main, call), others) = calls.split_first().filter(|(_, others)| !others.is_empty())?;
    (has_timeout(call)? && others.iter().all(|(_, call)| has_timeout(call) == Some(false))).then_some(())?;
    let stack = Stack::of_sleeper(*main, subject.modules()?, symbols)?.named(subject.modules()?, symbols);
    let mut names = stack.iter().filter_map(|frame| frame.function.as_deref());
    names.any(|name| name.starts_with("test::console::run_tests_console")).then_some(main.tid)
}

fn is_for_monitor(waiter: &Waiter) -> bool {
    waiter.object.starts_with(loopmon_runtimes::JAVA_MONITOR)
}

struct FutexWaits<'a> {
    subject: &'a Subject,
    flavour: Flavour,
    /// No thread of its program runs, or waits for the outside.
    is_closed: bool,
    maps: &'a Maps,
    symbols: &'a Symbols,
}

impl FutexWaits<'_> {
    fn read(
        &self,
        threads: &[Thread],
        futexes: &[(Thread, SystemCall, Futex)],
    ) -> Option<HashMap<Tid, Waiter>> {
        let (process, pid) = (&self.subject.process, self.subject.process.pid());
        // Go's threads wait for its scheduler.
        let Some(memory) =
            futexes.first().filter(|_| self.flavour != Flavour::Go).map(|first| first.0.memory())
        else {
            return Some(HashMap::new());
        };
        let (memory, is_contained) = (memory.ok()?, process.inner_pid().ok()?.is_some());
        let inner = |thread: Thread| if is_contained { thread.inner_tid().ok() } else { Some(thread.tid.0) };
        let tids: HashMap<i32, Tid> =
            threads.iter().filter_map(|&thread| Some((inner(thread)?, thread.tid))).collect();
        let (mut known, mut names_left) = (self.ask_runtime(futexes, inner), MOST_NAMED_STACKS);
        let (anyone, on) = (|| vec![Waker::Process(pid)], |tid| Waker::Worker((pid, Worker::Thread(tid))));
        let waiter = |&(thread, _, futex): &(Thread, SystemCall, Futex)| {
            let is_private = futex.is_private || !self.maps.at(futex.address)?.is_shared;
            let owned = (is_private && !futex.has_timeout).then(|| futex.owned(&memory, &tids)).flatten();
            let waiter = match (owned, known.remove(&inner(thread)?)) {
                _ if !is_private => return None,
                (Some((kind, object, owner)), _) => Waiter::new(kind, object, vec![on(owner)]),
                (None, Some(Awaited { kind, object, owners })) if owners.is_empty() => {
                    // A handler in Python can release a lock as well as any thread.
                    let is_signalled =
                        self.flavour == Flavour::Python && has_own_handlers(thread, self.flavour);
                    Waiter::new(
                        if is_signalled { kind.max(WaitKind::Condition) } else { kind },
                        object,
                        anyone(),
                    )
                }
                (None, Some(Awaited { kind, object, owners })) => {
                    let owners = owners.iter().map(|owner| tids.get(owner).copied().map(on));
                    Waiter::new(
                        kind,
                        object,
                        owners.collect::<Option<_>>().unwrap_or_else(|| vec![on(Tid(0))]),
                    )
                }
                (None, None) if self.flavour == Flavour::Jvm => return None,
                (None, None) => {
                    let is_worth_naming = names_left > 0 && (self.is_closed || futex.expected == CONTENDED);
                    names_left -= usize::from(is_worth_naming);
                    let (kind, what) = is_worth_naming.then(|| self.named_kind(thread)).flatten().unwrap_or(
                        match futex.is_plain_lock() {
                            true => (WaitKind::Lock, "the lock"),
                            false => (WaitKind::Condition, "the lock or condition"),
                        },
                    );
                    Waiter::new(kind, format!("{what} at {:#x}", futex.address), anyone())
                }
            };
            Some((thread.tid, waiter))
        };
        Some(futexes.iter().filter_map(waiter).collect())
    }

    fn ask_runtime(
        &self,
        futexes: &[(Thread, SystemCall, Futex)],
        inner: impl Fn(Thread) -> Option<i32>,
    ) -> HashMap<i32, Awaited> {
        let (process, is_jvm) = (&self.subject.process, self.flavour == Flavour::Jvm);
        let name = process.name().ok();
        let sleeper = |&(thread, call, futex): &(Thread, SystemCall, Futex)| {
            // The JVM runs `main` on a second thread, which it never renames.
            let may_be_main =
                thread.tid == process.pid().main_thread() || is_jvm && thread.name().ok() == name;
            Some(Sleeper {
                tid: inner(thread)?,
                sp: call.sp,
                futex: futex.address,
                has_timeout: futex.has_timeout,
                may_be_main,
            })
        };
        let ask = || {
            (self.flavour != Flavour::Other).then_some(())?;
            let linker = Linker::new(futexes.first()?.0, self.subject.modules()?, self.symbols).ok()?;
            self.subject
                .language(self.symbols)
                .waits(&futexes.iter().filter_map(sleeper).collect::<Vec<_>>(), &linker)
        };
        ask().into_iter().flatten().collect()
    }

    fn named_kind(&self, thread: Thread) -> Option<(WaitKind, &'static str)> {
        let modules = self.subject.modules()?;
        let stack = Stack::of_sleeper(thread, modules, self.symbols)?.named(modules, self.symbols);
        kind_by_name(&stack, thread.tid == thread.process.pid().main_thread())
    }
}

fn goroutines(subject: &Subject, thread: Thread, symbols: &Symbols) -> Option<Vec<(Worker, Waiter)>> {
    let linker = Linker::new(thread, subject.modules()?, symbols).ok()?;
    let pages: Arc<dyn Pages> = Arc::new(thread.memory().ok()?);
    let waiter = |lost: waits::Lost| {
        let wakers =
            lost.holders.iter().map(|&g| Waker::Worker((subject.process.pid(), Worker::Goroutine(g))));
        (Worker::Goroutine(lost.g), Waiter::new(lost.kind, lost.object, wakers.collect()))
    };
    Some(waits::lost(&linker, List::find(&linker)?, &pages)?.into_iter().map(waiter).collect())
}

fn bit(signal: Signal) -> u64 {
    1 << (signal as i32 - 1)
}

/// A handler of a fault, or one that the C library or the runtime installs, wakes nothing.
fn has_own_handlers(thread: Thread, flavour: Flavour) -> bool {
    const OF_THE_C_LIBRARY: u64 = 0b11 << 31;
    let faults = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPIPE].map(bit);
    let of_runtime = match flavour {
        Flavour::Jvm => u64::MAX,
        Flavour::Python => bit(SIGINT),
        _ if thread.name().is_ok_and(|name| SHELLS.contains(&name.as_str())) => u64::MAX,
        _ => 0,
    };
    let caught = thread.status().map_or(u64::MAX, |status| status.sigcgt);
    caught & !faults.into_iter().fold(OF_THE_C_LIBRARY | of_runtime, |all, fault| all | fault) != 0
}
