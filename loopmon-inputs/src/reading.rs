//! Keeps the reading of one operation's types within limits, and notes what it leaves out.

use std::fmt::Display;

use crate::Error;

/// In one operation, once its references are expanded.
const MOST_PARTS: usize = 5000;
/// An operation with too many parts is read again less deeply, so that its last parameters are not the ones lost.
const DEPTHS: [usize; 5] = [24, 8, 5, 3, 2];
const MOST_GAPS: usize = 20;

pub struct Reading {
    deepest: usize,
    parts: usize,
    /// The names that lead to the part that is being read.
    trail: Vec<String>,
    gaps: Vec<String>,
    unlisted_gaps: usize,
}

/// Returns what was read, and a sentence for each gap in it.
pub fn within_limits<T>(
    mut read: impl FnMut(&mut Reading) -> Result<T, Error>,
) -> Result<(T, Vec<String>), Error> {
    let mut depths = DEPTHS.into_iter().peekable();
    loop {
        let deepest = depths.next().expect("the last depth returns");
        let mut reading =
            Reading { deepest, parts: 0, trail: Vec::new(), gaps: Vec::new(), unlisted_gaps: 0 };
        let found = read(&mut reading)?;
        if reading.parts <= MOST_PARTS || depths.peek().is_none() {
            let Reading { mut gaps, unlisted_gaps, .. } = reading;
            gaps.extend((unlisted_gaps > 0).then(|| format!("it has {unlisted_gaps} more gaps like these")));
            return Ok((found, gaps));
        }
    }
}

impl Reading {
    pub fn enter(&mut self, name: &str) {
        self.trail.push(name.into());
    }

    pub fn leave(&mut self) {
        self.trail.pop();
    }

    /// Counts this many more parts. Where the limits leave no room for them, that is noted.
    pub fn has_room(&mut self, parts: usize) -> bool {
        self.parts += parts;
        if self.parts > MOST_PARTS {
            self.note(format_args!("is not varied: the operation has more than {MOST_PARTS} parts"));
        } else if self.trail.len() > self.deepest {
            self.note("is not varied: it is nested too deep");
        }
        self.parts <= MOST_PARTS && self.trail.len() <= self.deepest
    }

    /// `predicate` completes a sentence about the part that is being read.
    pub fn note(&mut self, predicate: impl Display) {
        let gap = match self.trail.join(".").replace(".[]", "[]") {
            name if name.is_empty() => format!("it {predicate}"),
            name => format!("`{name}` {predicate}"),
        };
        match self.gaps.contains(&gap) {
            true => {}
            false if self.gaps.len() < MOST_GAPS => self.gaps.push(gap),
            false => self.unlisted_gaps += 1,
        }
    }

    /// A mistake in a part that a request can do without costs only that part.
    pub fn spare<T>(&mut self, found: Result<T, Error>, is_required: bool) -> Result<Option<T>, Error> {
        match found {
            Err(error) if !is_required => {
                self.note(format_args!("is left out: {error}"));
                Ok(None)
            }
            found => found.map(Some),
        }
    }
}
