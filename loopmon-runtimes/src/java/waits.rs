//! What HotSpot's sleeping threads wait for: monitors, parked locks, joins and the initialisation of classes.

use std::collections::HashMap;

use loopmon_core::model::{Link, WaitKind};

use super::HotSpot;
use super::heap::{Field, Heap};
use crate::{Awaited, Memory, Sleeper};

/// How the object of a wait for a monitor begins.
pub const JAVA_MONITOR: &str = "the monitor of";
const THREAD: &str = "java/lang/Thread";
const OWNABLE: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
/// Values of `threadStatus`. A wait with a timeout has others.
const RUNNABLE: i32 = 0x5;
const IN_WAIT: i32 = 0x191;
const PARKED: i32 = 0x291;
const BLOCKED: i32 = 0x401;
/// The owner locked the object without a monitor, and has yet to learn that it has one.
const ANONYMOUS: u64 = 1;
const MOST_HELD_OBJECTS: u64 = 8;
/// The JVM's own frames above the last Java frame of a thread that waits for a class.
const MOST_STACK_WORDS: u64 = 512;

struct Waits<'a> {
    jvm: &'a HotSpot,
    heap: &'a Heap,
    memory: &'a Memory,
    /// Each thread's record, and its id.
    tids: HashMap<u64, i32>,
    /// By the address of their `java.lang.Thread`.
    by_object: HashMap<u64, i32>,
}

pub(super) fn of(jvm: &HotSpot, sleepers: &[Sleeper], memory: &Memory) -> Option<Vec<(i32, Awaited)>> {
    let (heap, threads) = (jvm.heap(memory)?, &jvm.threads);
    let all = threads.all(memory)?.into_iter();
    let tids: HashMap<_, _> = all.filter_map(|thread| Some((thread, threads.tid(thread, memory)?))).collect();
    let records: HashMap<i32, u64> = tids.iter().map(|(&thread, &tid)| (tid, thread)).collect();
    let object = |thread| heap.root(threads.root(thread, memory)?, memory);
    let by_object = tids.iter().filter_map(|(&thread, &tid)| Some((object(thread)?, tid))).collect();
    let waits = Waits { jvm, heap, memory, tids, by_object };
    let answer = |sleeper: &Sleeper| {
        // A virtual thread's state is not its carrier's.
        let thread = *records.get(&sleeper.tid).filter(|&&at| !threads.carries_virtual_thread(at, memory))?;
        Some((sleeper.tid, waits.of_thread(thread, object(thread)?, sleeper)?))
    };
    Some(sleepers.iter().filter_map(answer).collect())
}

impl Waits<'_> {
    fn of_thread(&self, thread: u64, object: u64, sleeper: &Sleeper) -> Option<Awaited> {
        match self.status(object)? {
            // One of a monitor's waiters wakes now and then, though the wait itself has no timeout.
            BLOCKED => self.for_monitor(thread),
            _ if sleeper.has_timeout => None,
            PARKED => Some(self.parked(object, sleeper)),
            IN_WAIT => Some(self.in_wait(thread, sleeper)),
            // `main` has returned, and its thread waits for the others as a server's does.
            RUNNABLE if sleeper.may_be_main && !self.jvm.threads.has_java_frames(thread, self.memory) => {
                Some(Awaited::new(WaitKind::Signal, "", None))
            }
            RUNNABLE => self.for_class(thread, sleeper),
            _ => None,
        }
    }

    fn status(&self, thread: u64) -> Option<i32> {
        const FIRST_WITH_HOLDER: u32 = 19;
        let field = match self.jvm.release {
            ..FIRST_WITH_HOLDER => self.field(thread, (THREAD, "threadStatus")),
            _ => self.field(
                self.follow(thread, (THREAD, "holder"))?,
                ("java/lang/Thread$FieldHolder", "threadStatus"),
            ),
        };
        self.memory.get(field?, 0)
    }

    fn for_monitor(&self, thread: u64) -> Option<Awaited> {
        let names = ["JavaThread::_current_pending_monitor", "Thread::_current_pending_monitor"];
        let monitor = self.pointer(thread, &names)?;
        let (owner, object) = (self.pointer(monitor, &["ObjectMonitor::_owner"])?, self.object_of(monitor));
        let on_stack = match owner {
            ANONYMOUS => self.pointer(monitor, &["ObjectMonitor::_stack_locker"]).unwrap_or(0),
            _ => owner,
        };
        let owns = |other: u64| {
            other == owner
                || self.pointer(other, &["JavaThread::_monitor_owner_id"]) == Some(owner)
                    && owner != ANONYMOUS
                || self.jvm.threads.stack(other, self.memory).is_some_and(|stack| stack.contains(&on_stack))
                || owner == ANONYMOUS
                    && object.is_some_and(|object| self.has_locked(other, object) == Some(true))
        };
        // A monitor is reentrant, so a thread that seems to wait for itself has just got it.
        let (_, &tid) = self.tids.iter().find(|&(&other, _)| other != thread && owns(other))?;
        let class = object.and_then(|object| self.class_name(object)).unwrap_or("java.lang.Object".into());
        Some(Awaited::new(WaitKind::Lock, format!("{JAVA_MONITOR} a {class}"), [tid]))
    }

    fn has_locked(&self, thread: u64, object: u64) -> Option<bool> {
        let field = |name| self.jvm.structs.field(&[name]);
        let stack = field("JavaThread::_lock_stack")?;
        // Both are offsets within the thread's record.
        let base = stack.checked_add(field("LockStack::_base[0]")?)?;
        let top: u32 = self.memory.get(thread, stack.checked_add(field("LockStack::_top")?)?)?;
        let count = (u64::from(top).checked_sub(base)? / 8).min(MOST_HELD_OBJECTS);
        Some(self.memory.words_from(thread.checked_add(base)?, count).contains(&object))
    }

    fn parked(&self, thread: u64, sleeper: &Sleeper) -> Awaited {
        let blocker = self.follow(thread, (THREAD, "parkBlocker"));
        let class = blocker.and_then(|blocker| self.class_name(blocker)).unwrap_or_default();
        let owner = blocker.and_then(|blocker| self.follow(blocker, (OWNABLE, "exclusiveOwnerThread")));
        let name = class.rsplit('.').next().and_then(|name| name.split('$').next()).unwrap_or_default();
        let owner = owner.map(|owner| self.by_object.get(&owner).copied());
        let kind = match name {
            // A virtual thread holds it, or one that has ended.
            _ if owner == Some(None) => WaitKind::Condition,
            _ if name.ends_with("Lock") || owner.is_some() => WaitKind::Lock,
            "FutureTask" => WaitKind::Completion,
            "CountDownLatch" | "" if sleeper.may_be_main => WaitKind::Signal,
            _ => WaitKind::Condition,
        };
        let object = match name {
            "" => "another thread to unpark it".into(),
            "AbstractQueuedSynchronizer" => "a condition".into(),
            name => format!("a {name}"),
        };
        Awaited::new(kind, object, owner.flatten())
    }

    fn in_wait(&self, thread: u64, sleeper: &Sleeper) -> Awaited {
        let object = self.waiting_monitor(thread).and_then(|monitor| self.object_of(monitor));
        match object.and_then(|object| self.by_object.get(&object)) {
            Some(&tid) if tid != sleeper.tid => Awaited::new(WaitKind::Completion, Link::THREAD_END, [tid]),
            _ if sleeper.may_be_main => Awaited::new(WaitKind::Signal, "", None),
            _ => Awaited::new(WaitKind::Condition, "a notification", None),
        }
    }

    /// The JVM does not record which class, but its own frames on the thread's stack name it.
    fn for_class(&self, thread: u64, sleeper: &Sleeper) -> Option<Awaited> {
        /// This release waits on a lock of the JVM's own, and the others on an object's monitor.
        const WITHOUT_MONITOR: u32 = 21;
        let (structs, memory) = (&self.jvm.structs, self.memory);
        (self.jvm.release == WITHOUT_MONITOR || self.waiting_monitor(thread).is_some()).then_some(())?;
        let state = structs.field(&["InstanceKlass::_init_state"])?;
        let under_way = structs.constant(&["InstanceKlass::being_initialized"])?;
        let depth = self.jvm.threads.last_anchor(thread, memory)?.sp.checked_sub(sleeper.sp)? / 8;
        let initialiser = |class: u64| {
            memory.get::<u8>(class, state).filter(|&state| i32::from(state) == under_way)?;
            let other =
                self.pointer(class, &["InstanceKlass::_init_thread"]).filter(|&other| other != thread)?;
            Some((*self.tids.get(&other)?, self.jvm.classes.name(class, memory)?))
        };
        let words = memory.words_from(sleeper.sp, depth.min(MOST_STACK_WORDS));
        let (mut owners, names): (Vec<_>, Vec<_>) = words.into_iter().filter_map(initialiser).unzip();
        owners.sort_unstable();
        owners.dedup();
        let object = format!("the lock on the initialisation of {}", names.first()?.replace('/', "."));
        Some(Awaited::new(WaitKind::Lock, object, owners))
    }

    fn waiting_monitor(&self, thread: u64) -> Option<u64> {
        self.pointer(thread, &["JavaThread::_current_waiting_monitor", "Thread::_current_waiting_monitor"])
    }

    fn object_of(&self, monitor: u64) -> Option<u64> {
        const FIRST_WITH_HANDLE: u32 = 16;
        let word = self.pointer(monitor, &["ObjectMonitor::_object"])?;
        if self.jvm.release >= FIRST_WITH_HANDLE { self.heap.root(word, self.memory) } else { Some(word) }
    }

    fn class_name(&self, object: u64) -> Option<String> {
        let class = self.heap.class_of(object, self.memory)?;
        Some(self.jvm.classes.name(class, self.memory)?.replace('/', "."))
    }

    fn pointer(&self, record: u64, names: &[&str]) -> Option<u64> {
        self.memory.pointer(record, self.jvm.structs.field(names)?)
    }

    fn field(&self, object: u64, field: Field) -> Option<u64> {
        self.heap.field(object, field, &self.jvm.classes, self.memory)
    }

    fn follow(&self, object: u64, field: Field) -> Option<u64> {
        self.heap.reference(self.field(object, field)?, self.memory)
    }
}
