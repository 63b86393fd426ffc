//! The records that loopmon's probes and agent share.
//!
//! Process and thread ids are those of the agent's pid namespace. Times are `CLOCK_MONOTONIC` nanoseconds.

#![no_std]

#[cfg(feature = "serde")]
mod operand;
mod site;
mod transfer;

use bytemuck::{Pod, Zeroable};
#[cfg(feature = "serde")]
pub use operand::*;
pub use site::*;
pub use transfer::*;

pub const MAX_ARGUMENTS: usize = 6;
pub const FINISHED_CALLS_BYTES: u32 = 1 << 20;
/// How many bursts can run at once.
pub const BURST_SLOTS: u32 = 16;
pub const MAX_BURST_HITS: u32 = 65_536;

/// What the probes must know of the running kernel. Rust emits no CO-RE relocations, so the agent reads
/// the offsets from the kernel's BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct KernelLayout {
    pub task_thread_pid: u32,
    pub task_group_leader: u32,
    pub task_exit_code: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub upid_size: u32,
    pub upid_number: u32,
    pub upid_namespace: u32,
    pub namespace_inode: u32,
    /// The inode of the agent's pid namespace.
    pub agent_namespace: u32,
}

/// The inode of the host's pid namespace, fixed by the kernel's ABI.
pub const HOST_PID_NAMESPACE: u32 = 0xEFFF_FFFC;

/// Pairs a call's exit with its entry.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct CallKey {
    pub pid: u32,
    pub function: u32,
    /// The stack pointer at the entry, or the address of a scope's guard. Go's stacks move, so there it
    /// is the stack pointer's depth below the top of the stack.
    pub frame: u64,
    /// 0 outside Go.
    pub goroutine: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct OpenCall {
    pub started: u64,
    /// The cookie of the probe that opened it.
    pub site: u64,
    pub return_address: u64,
    pub arguments: [u64; MAX_ARGUMENTS],
    pub tid: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FinishedCall {
    pub pid: u32,
    pub function: u32,
    /// The goroutine, or else the thread.
    pub worker: u64,
    pub started: u64,
    pub returned: u64,
}

/// A watched process. Its children inherit the watch.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Membership {
    pub watch: u32,
    /// The thread through which its uprobes are attached. They go silent when it exits.
    pub anchor: u32,
    /// Whether news of it wakes the agent.
    pub is_urgent: u32,
    /// Whether its reads and writes on accepted connections are recorded.
    pub times_requests: u32,
}

/// While this pid, which no process has, is enrolled, the probes tell of every exec and every move.
pub const STRANGERS: u32 = 0;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LifeRecord {
    pub kind: u32,
    pub pid: u32,
    /// After a fork the parent, and after an exit the wait status.
    pub detail: u32,
}

impl LifeRecord {
    pub const FORKED: u32 = 0;
    pub const EXECUTED: u32 = 1;
    pub const ANCHOR_EXITED: u32 = 2;
    pub const MOVED: u32 = 3;
}

/// One slot's burst. Only the sampled thread writes it while it is open.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BurstControl {
    pub tid: u32,
    /// Cleared by the probe when it has enough hits, or would have to skip one.
    pub is_open: u32,
    pub enough_hits: u32,
    pub total_hits: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct MarkerHit {
    /// See [`marker_id`].
    pub marker: u32,
    /// How many of this marker's hits the burst has recorded.
    pub count: u32,
    pub time: u64,
    pub stack_pointer: u64,
    pub variable: u64,
    pub bound: u64,
}

/// Names one marker of one burst.
pub const fn marker_id(slot: u32, marker: u16) -> u32 {
    slot << 16 | marker as u32
}

pub const fn burst_slot(marker_id: u32) -> u32 {
    marker_id >> 16
}

/// What a probe could not do. It indexes the probes' counters.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    OpenCallsFull,
    FinishedCallsFull,
    WatchedFull,
    LifeFull,
    HitsFull,
    TransfersFull,
    GoroutineUnread,
    ReturnAddressUnread,
    TaskUnread,
}

impl Failure {
    /// In the order of their numbers.
    pub const ALL: [Self; 9] = [
        Self::OpenCallsFull,
        Self::FinishedCallsFull,
        Self::WatchedFull,
        Self::LifeFull,
        Self::HitsFull,
        Self::TransfersFull,
        Self::GoroutineUnread,
        Self::ReturnAddressUnread,
        Self::TaskUnread,
    ];
}

/// Of one kind, on one CPU.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FailureCount {
    pub count: u64,
    pub last_pid: u64,
}
