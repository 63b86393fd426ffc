//! The integers around a held call that move too seldom for one look to see a trend.
//!
//! An outer loop whose every pass takes seconds shows only here: its counter differs at the next look.

use std::collections::BTreeMap;

/// A counter that one look sees standing still has not gone further than this by the next. A capacity that doubles,
/// or a slot that is put to another use, mostly leaps further.
const FURTHEST_STEP: u64 = 64;

/// By any number that names the same quantity at every look, such as its address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlowCounts(BTreeMap<u64, i64>);

impl SlowCounts {
    pub fn have_counted_since(&self, earlier: &Self) -> bool {
        let steps = |(key, now): (&u64, &i64)| Some(earlier.0.get(key)?.abs_diff(*now));
        self.0.iter().filter_map(steps).any(|steps| (1..=FURTHEST_STEP).contains(&steps))
    }
}

impl FromIterator<(u64, i64)> for SlowCounts {
    fn from_iter<I: IntoIterator<Item = (u64, i64)>>(counts: I) -> Self {
        Self(counts.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_step_of_the_same_quantity_counts() {
        let earlier = SlowCounts::from_iter([(8, 5), (16, 4096)]);
        let has_counted =
            |now: &[(u64, i64)]| SlowCounts::from_iter(now.to_vec()).have_counted_since(&earlier);
        assert!(has_counted(&[(8, 6), (16, 4096)]) && has_counted(&[(8, 2)]));
        assert!(!has_counted(&[(8, 5), (16, 4096)]), "nothing has moved");
        assert!(!has_counted(&[(8, 5), (16, 8192)]), "a capacity has doubled");
        assert!(!has_counted(&[(24, 6)]), "it is another quantity");
        assert!(!has_counted(&[(8, i64::MIN)]));
    }
}
