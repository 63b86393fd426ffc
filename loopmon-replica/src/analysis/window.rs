//! One stretch of the trace, sorted by site.

use super::touches::{ASSIGNED, NARROW, READ, Touches, VECTOR, WRITTEN};
use crate::Stop;
use crate::machine::site::{Access, Kind};
use crate::machine::{Event, Machine, Slice};

/// How many of the addresses that a site reads are kept.
pub const KEPT_ADDRESSES: usize = 64;
/// A window ends when one comparison has logged this many different values, which bounds its memory.
pub const LONGEST_STREAM: usize = 1 << 20;
const KEPT_BRANCHES: usize = 1 << 18;
/// What a slice counts for at least, so that a loop which logs nothing still fills a window.
const LEAST_SLICE_EVENTS: u64 = 1024;

/// Tells the program's own events from those inside muted functions.
#[derive(Clone, Copy, Default)]
pub struct Muting {
    /// The stack pointer with which the muted function will return.
    until: Option<u64>,
}

impl Muting {
    /// To be called for every event, in order.
    #[inline]
    pub fn hides(&mut self, kind: &Kind, event: &Event, machine: &Machine) -> bool {
        match (kind, self.until) {
            (&Kind::Muted { depth }, None) => {
                self.until = Some(event.stack_pointer.wrapping_sub(depth.into()))
            }
            (Kind::Return, Some(until)) if until == event.stack_pointer => {
                self.until = None;
                return false;
            }
            (&Kind::Branch { is_call }, None) if machine.is_muted(event.a) => {
                self.until = Some(event.stack_pointer.wrapping_sub(if is_call { 8 } else { 0 }));
            }
            _ => {}
        }
        self.until.is_some()
    }
}

/// What one site has logged.
#[derive(Clone, Default)]
pub struct Stream {
    pub count: u64,
    pub highest_stack: u64,
    /// It also runs inside muted functions, which the count leaves out.
    pub runs_muted: bool,
    /// A decision's operands or, up to a limit, an access's addresses. Only the first while all are equal.
    pub values: Vec<(u64, u64)>,
}

impl Stream {
    #[inline]
    fn push(&mut self, value: (u64, u64), limit: usize) {
        match self.values[..] {
            [only] if only == value => {}
            [only] => {
                self.values.resize((self.count as usize).min(limit - 1), only);
                self.values.push(value);
            }
            _ if self.values.len() < limit => self.values.push(value),
            _ => {}
        }
    }

    pub fn varies(&self) -> bool {
        self.values.len() > 1
    }
}

#[derive(Default)]
pub struct Window {
    /// By site.
    pub streams: Vec<Stream>,
    pub touches: Touches,
    pub muting: Muting,
    pub events: u64,
    /// Words with something in them that the program read before anything had touched them.
    pub fresh_reads: u64,
    pub fresh_writes: u64,
    /// The stack pointer after the outermost return, and the lowest address returned to with it.
    pub outermost_return: Option<(u64, u64)>,
    /// The stack pointer and target of each indirect branch.
    pub branches: Vec<(u64, u64)>,
    pub branch_count: u64,
}

impl Window {
    /// Keeps only what has been touched, which is then no longer fresh.
    pub fn start_over(&mut self) {
        *self = Self { touches: std::mem::take(&mut self.touches), muting: self.muting, ..Self::default() };
    }

    /// Records until the window holds `events`, or until `is_futile`.
    pub fn record(
        &mut self,
        machine: &mut Machine,
        events: u64,
        is_futile: impl Fn(&Self) -> bool,
    ) -> Result<(), Stop> {
        let is_full = |window: &Self| {
            window.streams.iter().any(|stream| stream.values.len() >= LONGEST_STREAM - (64 << 10))
        };
        while self.events < events && !is_futile(self) && !is_full(self) {
            machine.slice()?;
            self.take_in(machine);
        }
        Ok(())
    }

    /// Returns whether the anchor was passed that often before the window held `most_events`.
    pub fn record_passes(
        &mut self,
        machine: &mut Machine,
        passes: u64,
        most_events: u64,
    ) -> Result<bool, Stop> {
        machine.await_anchor(passes);
        while self.events < most_events {
            let end = machine.slice()?;
            self.take_in(machine);
            if end == Slice::AtAnchor {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn take_in(&mut self, machine: &Machine) {
        let (events, sites) = (machine.events(), machine.sites());
        self.streams.resize_with(sites.len(), Stream::default);
        self.events += LEAST_SLICE_EVENTS.max(events.len() as u64);
        for event in events {
            let Some(site) = sites.get(event.site as usize) else { continue };
            let is_hidden = self.muting.hides(&site.kind, event, machine);
            let address = match &site.kind {
                Kind::Access(access) => self.touch(access, event, is_hidden, machine),
                _ => 0,
            };
            let stream = &mut self.streams[event.site as usize];
            if is_hidden {
                stream.runs_muted = true;
                continue;
            }
            match &site.kind {
                Kind::Access(_) => stream.push((address, 0), KEPT_ADDRESSES),
                Kind::Comparison(comparison) => {
                    stream.push(comparison.operands(event.a, event.b), usize::MAX)
                }
                Kind::Branch { .. } => {
                    stream.push((event.a, 0), usize::MAX);
                    self.branch_count += 1;
                    if self.branches.len() < KEPT_BRANCHES {
                        self.branches.push((event.stack_pointer, event.a));
                    }
                }
                Kind::Return => {
                    let (stack, target) = (event.stack_pointer.wrapping_add(8), event.a);
                    if self
                        .outermost_return
                        .is_none_or(|(highest, lowest)| (stack, !target) > (highest, !lowest))
                    {
                        self.outermost_return = Some((stack, target));
                    }
                }
                Kind::Muted { .. } | Kind::Opaque | Kind::SpinHint | Kind::Step(_) | Kind::Answer => {}
            }
            stream.count += 1;
            stream.highest_stack = stream.highest_stack.max(event.stack_pointer);
        }
    }

    /// Returns the address.
    #[inline]
    fn touch(&mut self, access: &Access, event: &Event, is_hidden: bool, machine: &Machine) -> u64 {
        let address =
            if access.is_thread_local { event.a.wrapping_add(machine.thread_pointer) } else { event.a };
        let count = if access.is_repeated { event.b } else { 1 };
        if count == 0 {
            return address;
        }
        let is_programs = !is_hidden && !access.is_runtimes;
        let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
        let assigned = ASSIGNED | flag(access.bytes <= 4, NARROW) | flag(access.is_vector, VECTOR);
        let how = flag(access.reads, READ) | flag(access.writes, WRITTEN | flag(is_programs, assigned));
        if self.touches.mark(address, count.saturating_mul(access.bytes.into()), how) {
            self.fresh_writes += u64::from(access.writes);
            self.fresh_reads += u64::from(access.reads && is_programs && !machine.memory.was_blank(address));
        }
        address
    }
}
