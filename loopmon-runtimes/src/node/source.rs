//! The lines of a script. V8 counts them only when it must show one, so they are counted here from its text.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::heap::{Characters, Heap};

const STEP: u64 = 64 << 10;
/// A longer script would use up a reader's budget of memory.
const MOST_BYTES: u64 = 24 << 20;
/// How many lines are kept, over all scripts.
const MOST_LINES: usize = 1 << 20;

/// Where each line of a script starts.
type Starts = Arc<[u32]>;

/// Many calls share a script, which may be a bundle of megabytes.
#[derive(Default)]
pub(super) struct LineCache(Mutex<HashMap<(u64, Characters), Starts>>);

impl LineCache {
    /// `id` is the number that V8 gave the script.
    pub fn starts(&self, heap: Heap, id: u64, source: Characters) -> Option<Starts> {
        let mut scripts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(starts) = scripts.get(&(id, source)) {
            return Some(starts.clone());
        }
        if source.length * source.width > MOST_BYTES {
            return None;
        }
        let mut lines = Lines::default();
        for start in (0..source.length).step_by(STEP as usize) {
            lines.add(&heap.units(source, start..start + STEP).filter(|_| lines.starts.len() < MOST_LINES)?);
        }
        if scripts.values().map(|starts| starts.len()).sum::<usize>() > MOST_LINES {
            scripts.clear();
        }
        Some(scripts.entry((id, source)).or_insert(lines.starts.into()).clone())
    }
}

struct Lines {
    starts: Vec<u32>,
    length: u32,
    previous: u16,
}

impl Default for Lines {
    fn default() -> Self {
        Self { starts: vec![0], length: 0, previous: 0 }
    }
}

impl Lines {
    fn add(&mut self, units: &[u16]) {
        const CR: u16 = 0x0d;
        const LF: u16 = 0x0a;
        for &unit in units {
            self.length += 1;
            if matches!(unit, CR | LF | 0x2028 | 0x2029) {
                if (self.previous, unit) == (CR, LF) {
                    self.starts.pop();
                }
                self.starts.push(self.length);
            }
            self.previous = unit;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_end_as_the_language_says_wherever_the_text_is_cut() {
        let units: Vec<u16> = "a\nb\r\nc\rd\u{2028}\u{1f600}\ne".encode_utf16().collect();
        for cut in 0..units.len() {
            let mut lines = Lines::default();
            lines.add(&units[..cut]);
            lines.add(&units[cut..]);
            assert_eq!(lines.starts, [0, 2, 5, 7, 9, 12]);
        }
    }
}
