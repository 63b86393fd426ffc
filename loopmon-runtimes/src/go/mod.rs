//! Go 1.18 and later: every goroutine, from the runtime's own list. Nothing is paused.
//!
//! Go's code is native, so a thread's stack needs no [`Reader`](crate::Reader).

mod code;
mod heap;
mod holders;
pub mod record;
pub mod waits;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use loopmon_symbols::{StackFrame, StackSample};

use self::record::{RECORD_BYTES, Record, Status};
use crate::{Linker, Memory, Pages};

const VARIABLES: [&str; 3] = ["runtime.allglen", "runtime.allgptr", "runtime.waitReasonStrings"];
const MOST_GOROUTINES: u64 = 100_000;
/// Each takes a question to the reader of symbols.
const MOST_UNWOUND: usize = 512;
const MOST_FRAMES: usize = 64;
const STACK_BYTES: u64 = 16 << 10;
/// Records lie side by side, so those that are read together share their pages.
const BATCH: u64 = 128;
const LONGEST_REASON: u64 = 48;

pub struct Census {
    pub groups: Vec<Group>,
    /// At most this many goroutines are in no group, for lack of time or room.
    pub left_out: u64,
}

/// Goroutines with the same state and the same calls.
#[derive(Debug)]
pub struct Group {
    /// The lowest.
    pub id: u64,
    pub count: u64,
    /// In the runtime's own words.
    pub state: String,
    /// Innermost first. There are none for those that ran while they were read.
    pub frames: Vec<StackFrame>,
    returns: Vec<Return>,
}

/// A return address, after its distance from the stack pointer.
type Return = (usize, [u8; 8]);

/// The status, and the instruction and the depth of the stack where those are known.
type Resemblance = (Status, Option<(u64, u64)>);

struct Walk<'a> {
    linker: &'a Linker<'a>,
    groups: BTreeMap<Resemblance, Vec<Group>>,
    unwound: usize,
    left_out: u64,
}

/// The addresses of the runtime's variables.
#[derive(Clone, Copy)]
pub struct List {
    length: u64,
    list: u64,
    reasons: Option<u64>,
}

impl List {
    pub fn find(linker: &Linker) -> Option<Self> {
        linker.program_and(&[]).into_iter().find_map(
            |module| match linker.addresses(module, &VARIABLES)[..] {
                [Some(length), Some(list), reasons] => Some(Self { length, list, reasons }),
                _ => None,
            },
        )
    }

    /// Each live goroutine, after its address. `None` if there are too many to read.
    pub fn records(self, memory: &Memory) -> Option<Vec<(u64, Record)>> {
        let (length, list) = (memory.word(self.length, 0)?, memory.pointer(self.list, 0)?);
        let read = |index: u64| {
            let g = memory.pointer(list, index.checked_mul(8)?)?;
            Some(Record::parse(&memory.bytes(g, RECORD_BYTES)?).map(|record| (g, record)))
        };
        let all: Option<Vec<_>> = (0..length).map(read).collect();
        Some(all?.into_iter().flatten().collect())
    }
}

/// `None` unless it is a Go program whose list can be found.
pub fn goroutines(linker: &Linker, pages: &Arc<dyn Pages>, deadline: Instant) -> Option<Census> {
    let List { length, list, reasons } = List::find(linker)?;
    let fresh = || Memory::new(pages.clone());
    // In this order, since the list only grows, and its old copies stay whole.
    let (length, list) = (fresh().word(length, 0)?, fresh().pointer(list, 0)?);

    let mut walk = Walk { linker, groups: BTreeMap::new(), unwound: 0, left_out: length };
    let batches = (0..length.min(MOST_GOROUTINES)).step_by(BATCH as usize);
    for first in batches.take_while(|_| Instant::now() < deadline) {
        let (before, after) = (fresh(), fresh());
        let record = |memory: &Memory, g| Record::parse(&memory.bytes(g, RECORD_BYTES)?);
        let indexes = first..length.min(first + BATCH);
        walk.left_out -= indexes.end - first;
        let copy = |index| {
            let g = before.pointer(list, 8 * index)?;
            let found = record(&before, g)?;
            let is_saved = found.status != Status::Running && found.stack.contains(&found.sp);
            let stack = is_saved
                .then(|| before.bytes(found.sp, (found.stack.end - found.sp).min(STACK_BYTES) as usize));
            Some((g, found, stack.flatten()))
        };
        for (g, found, stack) in indexes.filter_map(copy).collect::<Vec<_>>() {
            walk.add(&found, stack.filter(|_| record(&after, g).as_ref() == Some(&found)));
        }
    }

    let memory = fresh();
    let described = walk.groups.into_iter().flat_map(|((status, _), groups)| {
        let state = match status {
            Status::Runnable => "runnable".into(),
            Status::Running => "running".into(),
            Status::InCall => "syscall".into(),
            Status::Waiting(reason) => {
                wait_reason(&memory, reasons, reason).unwrap_or_else(|| "waiting".into())
            }
        };
        groups.into_iter().map(move |group| Group { state: state.clone(), ..group })
    });
    Some(Census { groups: described.collect(), left_out: walk.left_out })
}

fn wait_reason(memory: &Memory, reasons: Option<u64>, number: u8) -> Option<String> {
    let [text, length]: [u64; 2] = memory.get(reasons?, 16 * u64::from(number))?;
    let bytes = memory.bytes(text, (1..=LONGEST_REASON).contains(&length).then_some(length as usize)?)?;
    String::from_utf8(bytes).ok().filter(|text| text.bytes().all(|byte| (b' '..=b'~').contains(&byte)))
}

impl Walk<'_> {
    /// A stack that has another's return addresses in the same places need not be unwound.
    fn add(&mut self, record: &Record, stack: Option<Vec<u8>>) {
        let place = stack.as_ref().map(|_| (record.pc, record.stack.end - record.sp));
        let has =
            |&(at, word): &Return| stack.as_ref().and_then(|stack| stack.get(at..at + 8)) == Some(&word);
        let mut similar = self.groups.get_mut(&(record.status, place)).into_iter().flatten();
        if let Some(group) = similar.find(|group| group.returns.iter().all(has)) {
            (group.id, group.count) = (group.id.min(record.id), group.count + 1);
            return;
        }
        let (frames, returns) = match stack {
            None => Default::default(),
            Some(_) if self.unwound == MOST_UNWOUND => {
                return self.left_out = self.left_out.saturating_add(1);
            }
            Some(stack) => {
                self.unwound += 1;
                match self.unwind(StackSample { pc: record.pc, sp: record.sp, registers: None, stack }) {
                    Some(unwound) => unwound,
                    None => return self.add(record, None),
                }
            }
        };
        let group = Group { id: record.id, count: 1, state: String::new(), frames, returns };
        self.groups.entry((record.status, place)).or_default().push(group);
    }

    /// Go's tables describe all of its code, so a frame that has to be guessed shows a torn copy.
    fn unwind(&self, sample: StackSample) -> Option<(Vec<StackFrame>, Vec<Return>)> {
        let Linker { modules, symbols, .. } = self.linker;
        let mut frames = symbols.unwind(&modules.code, &sample).ok()?;
        frames.truncate(MOST_FRAMES);
        if frames.is_empty() || frames.iter().any(|frame| frame.guessed || modules.at(frame.pc).is_none()) {
            return None;
        }
        let words = sample.stack.as_chunks::<8>().0;
        let index =
            |frame: &StackFrame| (frame.sp.saturating_sub(sample.sp) / 8).min(words.len() as u64) as usize;
        let returns = frames.windows(2).filter_map(|pair| {
            let word = pair[1].pc.to_ne_bytes();
            let mut slots = index(&pair[0])..index(&pair[1]);
            // A call pushes it at the top of the frame, or the callee saves its link register at the bottom.
            let is_it = |&slot: &usize| words[slot] == word;
            let slot = if cfg!(target_arch = "x86_64") { slots.rfind(is_it) } else { slots.find(is_it) };
            Some((8 * slot?, word))
        });
        let returns = returns.collect();
        Some((frames, returns))
    }
}
