//! Reads a real thread again and again, each time with other garbage in the memory that the reader needs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use loopmon_runtimes::{Call, Held, Memory, Page, Pages, Reader};
use loopmon_symbols::{StackFrame, StackSample};

use crate::harness::Running;
use crate::subject::Subject;

/// Keeps each page as it was when first read, and spoils one word in `1 << rarity`.
struct Spoiled {
    live: Arc<dyn Pages>,
    kept: Arc<Mutex<HashMap<u64, Option<Page>>>>,
    seed: Option<(u64, u32)>,
}

impl Pages for Spoiled {
    fn page(&self, address: u64, _: bool) -> Option<Page> {
        let mut page = self
            .kept
            .lock()
            .unwrap()
            .entry(address)
            .or_insert_with(|| self.live.page(address, true))
            .clone()?;
        self.seed.into_iter().for_each(|seed| spoil(address, &mut page[..], seed));
        Some(page)
    }
}

fn spoil(address: u64, bytes: &mut [u8], (seed, rarity): (u64, u32)) {
    let (mut random, words) = (fastrand::Rng::with_seed(seed ^ address), bytes.len() / 8);
    for _ in 0..(words + random.usize(..1 << rarity)) >> rarity {
        let at = 8 * random.usize(..words);
        let old = u64::from_ne_bytes(*bytes[at..].first_chunk().unwrap());
        // Rings, extremes, and values that are nearly right.
        let choices =
            [0, u64::MAX, u64::MAX >> 1, random.u64(..), address + at as u64, old ^ 1 << random.u32(..64)];
        bytes[at..][..8].copy_from_slice(&choices[random.usize(..choices.len())].to_ne_bytes());
    }
}

/// The subject's memory as it was when first read, with the garbage of each of so many rounds in it.
pub fn spoiled_rounds(subject: &Subject) -> impl Iterator<Item = Arc<dyn Pages>> {
    let kept = Arc::<Mutex<HashMap<_, _>>>::default();
    (0..rounds()).map(move |round| -> Arc<dyn Pages> {
        let seed = Some((round, 3 + round as u32 % 9));
        Arc::new(Spoiled { live: subject.pages.clone(), kept: kept.clone(), seed })
    })
}

fn rounds() -> u64 {
    std::env::var("LOOPMON_FUZZ_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap())
}

/// Returns how many calls were named.
fn read_all(
    subject: &Subject,
    reader: &dyn Reader,
    (tid, state): (i32, u64),
    native: &StackSample,
    frames: Vec<StackFrame>,
    pages: Arc<dyn Pages>,
) -> usize {
    let memory = Memory::new(pages.clone());
    let _ = (
        reader.thread_state(tid, &memory),
        reader.thread_name(state, "", &memory),
        reader.statement(&memory),
    );
    let sample =
        Held::take(reader, (tid, state), native, pages, Some(&<[Call]>::to_vec)).finish(reader, frames);
    reader.regex(&sample.calls, &sample.still, &subject.native_names(&sample), &sample.memory);
    sample.calls.list.iter().for_each(|call| drop(reader.surroundings(call, &sample.memory)));
    for variable in sample.variables.iter().flat_map(|(_, variables)| variables) {
        reader.text(&variable.value, &sample.memory);
    }
    subject.places(reader, &sample).len()
}

/// A panic, an overflow or a walk without end fails the test. `LOOPMON_FUZZ_ROUNDS` sets the number of rounds.
pub fn survives_garbage(running: &Running, function: &str) {
    let (subject, reader) = (&running.subject, &*running.reader);
    let (kept, mut recording) = (Arc::<Mutex<HashMap<_, _>>>::default(), None);
    let pages = |seed| -> Arc<dyn Pages> {
        Arc::new(Spoiled { live: subject.pages.clone(), kept: kept.clone(), seed })
    };
    for _ in 0..100 {
        kept.lock().unwrap().clear();
        let thread = subject.process.thread(running.find_in(function).tid);
        let tid = thread.inner_tid().unwrap();
        let Some(state) = reader.thread_state(tid, &Memory::new(pages(None))) else { continue };
        let record =
            |native: &_| read_all(subject, reader, (tid, state), native, subject.unwind(native), pages(None));
        if let Some((native, 1..)) = subject.while_still(thread, record) {
            recording = Some(((tid, state), native));
            break;
        }
    }
    let (thread, native) = recording.expect("the memory without garbage never gave a name");
    let frames = subject.unwind(&native);

    let mut named = Vec::new();
    for round in 0..rounds() {
        let seed = (round, 3 + round as u32 % 9);
        let mut native = native.clone();
        spoil(native.sp, &mut native.stack, seed);
        named.push(read_all(subject, reader, thread, &native, frames.clone(), pages(Some(seed))));
        if round % 20 == 19 {
            let other = loopmon_runtimes::find(&subject.linker(), &pages(Some(seed)));
            other.map(|other| read_all(subject, &*other, thread, &native, frames.clone(), pages(None)));
        }
    }
    assert!(named.iter().min() < named.iter().max(), "the garbage never reached the reader");
}
