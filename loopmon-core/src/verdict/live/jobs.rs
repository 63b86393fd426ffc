//! Tells a worker that finishes one job after another from a thread that stays in one call.
//!
//! A worker that is fed through memory takes no input that the kernel sees, and its loop has no end.

use crate::model::Layer;

/// A library's loop that the program has begun this few calls ago, such as an iterator's, is the program's own.
const NEAR_CALLERS: usize = 8;

/// Whether a library's loop spends its time in code that is built on that library, which it can only have been handed.
/// `calls` run from the outermost to the holder. `within` has the last layer within the holder, for each sample.
pub fn hands_out_jobs(calls: &[Layer], within: &[Option<Layer>]) -> bool {
    let Some((holder, callers)) = calls.split_last() else { return false };
    let in_jobs = within.iter().flatten().filter(|&layer| layer > holder).count();
    in_jobs > 0
        && 4 * in_jobs >= within.len()
        && callers.iter().rev().take(NEAR_CALLERS).all(|layer| layer <= holder)
}

/// What one sample read of a call's own arguments and locals: a digest of their names, and one of their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Locals {
    pub names: u64,
    pub values: u64,
}

/// For a call that stood at one place, outside any loop, at every sample. It cannot have changed its own locals, so if
/// they differ, it has returned and another has taken its place. A reading with other names was cut short.
pub fn was_made_anew(readings: &[Locals]) -> bool {
    readings.windows(2).any(|pair| pair[0].names == pair[1].names && pair[0].values != pair[1].values)
}

#[cfg(test)]
mod tests {
    use super::Layer::{Installed, Own, Standard};
    use super::*;

    #[test]
    fn only_a_library_that_mostly_runs_a_later_layer_hands_out_jobs() {
        assert!(hands_out_jobs(&[Standard, Standard], &[Some(Own), Some(Standard), None, Some(Installed)]));
        assert!(hands_out_jobs(&[Standard, Installed], &[Some(Own), Some(Standard)]));
        assert!(!hands_out_jobs(&[Standard, Installed], &[Some(Installed), Some(Standard), None]));
        assert!(!hands_out_jobs(&[Standard, Own], &[Some(Own)]));
        assert!(!hands_out_jobs(&[Standard, Standard], &[]));
        assert!(
            !hands_out_jobs(&[Standard, Installed], &[Some(Own), None, None, None, None]),
            "a callback now and then"
        );
    }

    #[test]
    fn an_iterator_that_the_program_has_called_does_not() {
        assert!(!hands_out_jobs(&[Own, Standard, Standard], &[Some(Own)]));
        assert!(
            hands_out_jobs(&[&[Own][..], &[Standard; 10]].concat(), &[Some(Own)]),
            "a pool that it forked"
        );
    }

    #[test]
    fn a_still_call_whose_locals_differ_is_another_call() {
        let made_anew = |readings: &[(u64, u64)]| {
            was_made_anew(
                &readings.iter().map(|&(names, values)| Locals { names, values }).collect::<Vec<_>>(),
            )
        };
        assert!(made_anew(&[(1, 7), (1, 7), (1, 8)]));
        assert!(!made_anew(&[(1, 7), (1, 7)]));
        assert!(!made_anew(&[(1, 7), (2, 8), (1, 7)]));
    }
}
