//! Finds the period of a comparison's operands.
//!
//! A site that an interpreter or a helper shares sees several variables in turn. With the right period
//! they fall into columns, in each of which an operand is constant, moves by equal steps, or is a pointer.

/// What one operand does from one period to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trend {
    pub latest: u64,
    /// The difference of the bit patterns. A float's is constant too, between two powers of two.
    pub step: u64,
    /// It holds addresses that follow no pattern, as an allocator's do. Walking on through memory shows
    /// in fresh reads instead.
    pub is_wild: bool,
}

impl Trend {
    pub fn moves(&self) -> bool {
        self.step != 0 && !self.is_wild
    }
}

pub type Column = [Trend; 2];

pub struct Rules<P> {
    /// Of the operands' width.
    pub mask: u64,
    pub may_move: bool,
    pub is_pointer: P,
    /// The program itself may ask which of two addresses is the lower.
    pub orders_pointers: bool,
}

/// The columns of the shortest period that `values` repeats at least `repeats` times, starting with the
/// column of the value that comes next.
pub fn columns(
    values: &[(u64, u64)],
    repeats: usize,
    rules: &Rules<impl Fn(u64) -> bool>,
) -> Option<Vec<Column>> {
    let is_regular = |index: usize, period: usize| {
        let [a, b, c] = [values[index - 2 * period], values[index - period], values[index]];
        let runs = [[a.0, b.0, c.0], [a.1, b.1, c.1]];
        // Addresses may wander, but what is decided by them may not.
        let outcome = |(left, right): (u64, u64)| (left == right, rules.orders_pointers && left < right);
        let are_pointers = |run: &[u64; 3]| rules.are_pointers(run.iter().copied());
        match [b, c].map(outcome) == [outcome(a); 2] {
            true => runs.iter().all(|run| rules.is_even(run) || are_pointers(run)),
            false => runs.iter().all(|run| rules.is_even(run)) && !runs.iter().all(are_pointers),
        }
    };
    // The place that ruled out the last period usually rules out the next, which keeps this linear.
    let mut spoiler = values.len().checked_sub(1)?;
    (1..=values.len() / repeats.max(3)).find_map(|period| {
        let neighbours = [spoiler, spoiler + period, spoiler + 2 * period];
        let tested = 2 * period..values.len();
        if neighbours.iter().any(|index| tested.contains(index) && !is_regular(*index, period)) {
            return None;
        }
        if let Some(index) = tested.rev().find(|&index| !is_regular(index, period)) {
            spoiler = index - 2 * period;
            return None;
        }
        let column = |last: usize| {
            let run = || values[last % period..=last].iter().step_by(period);
            Some([rules.trend(run().map(|value| value.0))?, rules.trend(run().map(|value| value.1))?])
        };
        (values.len() - period..values.len()).map(column).collect()
    })
}

impl<P: Fn(u64) -> bool> Rules<P> {
    #[inline]
    fn is_even(&self, [a, b, c]: &[u64; 3]) -> bool {
        let step = b.wrapping_sub(*a) & self.mask;
        step == c.wrapping_sub(*b) & self.mask && (self.may_move || step == 0)
    }

    fn are_pointers(&self, mut values: impl Iterator<Item = u64>) -> bool {
        values.all(&self.is_pointer)
    }

    fn trend(&self, run: impl Iterator<Item = u64> + Clone) -> Option<Trend> {
        let mut steps = run.clone().zip(run.clone().skip(1)).map(|(a, b)| b.wrapping_sub(a) & self.mask);
        let (step, latest) = (steps.next()?, run.clone().last()?);
        let is_even = (self.may_move || step == 0) && steps.all(|next| next == step);
        (is_even || self.are_pointers(run)).then_some(Trend { latest, step, is_wild: !is_even })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const HEAP: std::ops::Range<u64> = 0x5000_0000_0000..0x5000_1000_0000;

    fn fit(values: impl IntoIterator<Item = u64>) -> Option<Vec<Column>> {
        let values: Vec<_> = values.into_iter().map(|value| (value, 0)).collect();
        columns(
            &values,
            8,
            &Rules {
                mask: u64::MAX,
                may_move: true,
                orders_pointers: true,
                is_pointer: |value| HEAP.contains(&value),
            },
        )
    }

    #[test]
    fn wandering_pointers_are_one_column_and_other_noise_is_none() {
        let noise = (1..500_u64).map(|n| n.pow(3) % 1009 * 16);
        assert!(
            fit(noise.clone().map(|offset| HEAP.start + offset))
                .is_some_and(|fit| fit.len() == 1 && fit[0][0].is_wild)
        );
        assert_eq!(fit(noise), None);
    }

    #[test]
    fn a_search_through_an_array_has_the_arrays_period() {
        let values: Vec<_> = (0..1000).map(|n| (HEAP.start + 64, HEAP.start + n % 31 * 32)).collect();
        let is_pointer = |value| HEAP.contains(&value);
        let rules = Rules { mask: u64::MAX, may_move: true, orders_pointers: false, is_pointer };
        assert_eq!(columns(&values, 8, &rules).map(|columns| columns.len()), Some(31));
    }

    #[test]
    fn a_tree_recursion_has_no_period_though_its_values_recur() {
        fn visit(n: u64, seen: &mut Vec<u64>) {
            seen.push(n.min(2));
            if n >= 2 {
                visit(n - 1, seen);
                visit(n - 2, seen);
            }
        }
        let mut seen = Vec::new();
        visit(24, &mut seen);
        assert_eq!(fit(seen), None);
    }

    #[test]
    fn one_stray_value_spoils_the_fit() {
        assert_eq!(fit((0..100_000).map(|n| if n == 777 { 5 } else { n % 10 })), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_columns_foretell_the_next_values(
            variables in prop::collection::vec((any::<u64>(), prop_oneof![Just(0), any::<u64>()]), 1..40),
            extra in 0..40_usize,
        ) {
            let value = |index: usize| {
                let (start, step) = variables[index % variables.len()];
                start.wrapping_add(step.wrapping_mul((index / variables.len()) as u64))
            };
            let known = 10 * variables.len() + extra;
            for (offset, [trend, _]) in fit((0..known).map(value)).unwrap().into_iter().enumerate() {
                prop_assert_eq!(trend.latest.wrapping_add(trend.step), value(known + offset));
            }
        }
    }
}
