//! Finds the call that holds a thread, from samples of its stack.
//!
//! The calls around a loop stand still for as long as it lasts, so its holder is the outermost call that moves.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

/// One call in one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// Any number that tells functions apart.
    pub function: u64,
    pub position: u64,
    pub frame: u64,
}

/// Samples that begin with the same call.
pub struct Aligned<'a> {
    /// For each, its index among all samples, the index of that call in it, and its steps from there inward.
    pub samples: Vec<(usize, usize, &'a [Step])>,
}

impl<'a> Aligned<'a> {
    /// Each sample stands outermost first. One that is torn or cut off can begin anywhere, so they are lined up
    /// on the outermost frame that most of them have. `None` if there is no such frame.
    pub fn of(samples: &[&'a [Step]]) -> Option<Self> {
        let from = |anchor: &Step| -> Vec<_> {
            let is_anchor = |step: &Step| (step.function, step.frame) == (anchor.function, anchor.frame);
            let cut = |(index, steps): (usize, &&'a [Step])| {
                steps.iter().position(is_anchor).map(|start| (index, start, &steps[start..]))
            };
            samples.iter().enumerate().filter_map(cut).collect()
        };
        let mut tried = HashSet::new();
        let anchors =
            samples.iter().filter_map(|steps| steps.first()).filter(|step| tried.insert(step.frame));
        // Of those that enough samples have, the outermost lies highest in a stack that grows down, and is the
        // one from which the samples are longest in any.
        let enough = anchors.map(from).filter(|found| 2 * found.len() > samples.len());
        let length = |found: &Vec<(usize, usize, &[Step])>| found.iter().map(|(.., steps)| steps.len()).min();
        enough.max_by_key(|found| (length(found), found.len())).map(|samples| Self { samples })
    }

    /// The holder's depth: that of the first call which moves, or else of the last that is always there.
    pub fn holder(&self) -> usize {
        let first = self.samples[0].2;
        let all = |depth: usize, is_same: fn(&Step, &Step) -> bool| {
            self.samples
                .iter()
                .all(|(.., steps)| steps.get(depth).is_some_and(|step| is_same(step, &first[depth])))
        };
        let shared =
            (0..first.len()).take_while(|&depth| all(depth, |a, b| a.function == b.function)).count();
        (0..shared).find(|&depth| !all(depth, |a, b| a.position == b.position)).unwrap_or(shared - 1)
    }

    /// In the order of the samples.
    pub fn positions(&self, depth: usize) -> Vec<u64> {
        self.samples.iter().map(|(.., steps)| steps[depth].position).collect()
    }

    /// Whether the call came back to a position that it had left. One without a loop was then made anew.
    pub fn revisits(&self, depth: usize) -> bool {
        let mut positions = self.positions(depth);
        positions.dedup();
        !positions.is_sorted()
    }

    pub fn recurses(&self, depth: usize) -> bool {
        let function = self.samples[0].2[depth].function;
        self.samples
            .iter()
            .any(|(.., steps)| steps.iter().filter(|step| step.function == function).count() > 1)
    }

    /// How many different chains of functions there are from `depth` inward.
    pub fn paths(&self, depth: usize) -> usize {
        let path = |steps: &[Step]| steps[depth..].iter().map(|step| step.function).collect::<Vec<_>>();
        self.samples.iter().map(|(.., steps)| path(steps)).collect::<HashSet<_>>().len()
    }

    /// Of where each call outside `depth` stands.
    pub fn callers_digest(&self, depth: usize) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.samples[0].2[..depth].iter().for_each(|step| (step.function, step.position).hash(&mut hasher));
        // So that it survives a reader of JSON that has only doubles.
        hasher.finish() >> 11
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each call is a letter and a digit: its function and its position. A function's frame is always the same.
    fn steps(text: &str) -> Vec<Step> {
        let step = |call: &str| {
            let [function, position] = [0, 1].map(|at| call.as_bytes()[at].into());
            Step { function, position, frame: function }
        };
        text.split(' ').map(step).collect()
    }

    fn holder(samples: &[&str]) -> Option<char> {
        let samples: Vec<_> = samples.iter().map(|text| steps(text)).collect();
        let aligned = Aligned::of(&samples.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        char::from_u32(aligned.samples[0].2[aligned.holder()].function as u32)
    }

    #[test]
    fn the_holder_is_the_outermost_call_that_moves() {
        assert_eq!(holder(&["m1 s1 f1", "m1 s1 f2", "m1 s2 g1"]), Some('s'));
        assert_eq!(holder(&["m1 s1 f1", "m1 s1 g1"]), Some('s'), "it calls through a pointer");
        assert_eq!(holder(&["m1 s1 f1", "m1 s1 f1"]), Some('f'), "nothing moves");
        assert_eq!(holder(&["m1 s1 f1", "m1 s1"]), Some('s'));
    }

    #[test]
    fn a_sample_that_is_cut_off_or_torn_does_not_mislead() {
        assert_eq!(holder(&["s1 f2", "m1 s1 f1", "m1 s1 f3", "x1 y1"]), Some('f'));
        assert_eq!(holder(&["f1", "m1 s1 f1", "m1 s2 f3"]), Some('s'));
        assert_eq!(holder(&["a1", "b1", "c1"]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_holder_is_in_every_aligned_sample(raw in prop::collection::vec(prop::collection::vec((0..3_u64, 0..2_u64), 0..5), 0..8)) {
            let step = |&(function, position): &(u64, u64)| Step { function, position, frame: function };
            let samples: Vec<Vec<Step>> = raw.iter().map(|sample| sample.iter().map(step).collect()).collect();
            if let Some(aligned) = Aligned::of(&samples.iter().map(Vec::as_slice).collect::<Vec<_>>()) {
                let depth = aligned.holder();
                prop_assert!(aligned.samples.iter().all(|(.., steps)| steps[depth].function == aligned.samples[0].2[depth].function));
            }
        }
    }
}
