//! Loops whose fate is known by construction.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::simulator::*;
use crate::model::{Burst, Hit, NumberType, Rule, Verdict};
use crate::verdict::marked::condition::Condition;
use crate::verdict::marked::{judge, next_burst, reach};

const COMPARISONS: [&str; 5] = ["!=", "<", "<=", ">", ">="];

fn paced() -> impl Strategy<Value = Duration> {
    select(vec![1, 20, 3_000, 200_000, 10_000_000]).prop_map(Duration::from_nanos)
}

/// From 1 to 2^31, evenly by magnitude. Even at the slowest pace, that is under a year.
fn passes() -> impl Strategy<Value = i64> {
    (0..31).prop_flat_map(|bits| 1i64 << bits..2i64 << bits)
}

/// A comparison that holds for `length` steps from `start`, and no more.
fn ending(start: i64, step: i64, length: i64, style: u8) -> String {
    let end = start + step * length;
    match (style, step > 0) {
        (0, _) => format!("i != {end}"),
        (1, true) => format!("i < {end}"),
        (1, false) => format!("i > {end}"),
        (_, true) => format!("i <= {}", end - step),
        (_, false) => format!("i >= {}", end - step),
    }
}

fn nonzero_step() -> impl Strategy<Value = i64> {
    prop_oneof![Just(1), Just(-1), 2..1000i64, -1000..-1i64]
}

proptest! {
    #![proptest_config(Config {
        cases: 200, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn a_counted_loop_is_busy_however_often_it_is_called(
        pace in paced(), start in -1000..1000i64, step in nonzero_step(), length in passes(), style in 0..3u8,
        phase in passes(), has_cycle in any::<bool>(),
    ) {
        let text = ending(start, step, length, style);
        let mut program = Simulated::new(pace).integer(&text, I64, move |hit| start + step * ((phase + hit) % length));
        // Beside a counter that never moves, nothing shows that the loop ends.
        if has_cycle && length > 1 {
            program = program.integer("x != 3", I32, again(vec![6, 8]));
        }
        let judgement = program.judge();
        prop_assert_eq!(judgement.verdict, Verdict::Busy, "{}", judgement.reason);
    }

    #[test]
    fn a_loop_that_ends_by_wrapping_around_is_busy(
        pace in paced(), start: u32, step in nonzero_step(), length in passes(), of_type in select(vec![I32, U32]),
    ) {
        let value = move |hit: i64| i64::from(start) + (step | 1) * hit;
        let end = value(length) as u64;
        let program = Simulated::new(pace)
            .mixed("i != end", (of_type, of_type), move |hit| (value(hit as i64 % length) as u64, end));
        let judgement = program.judge();
        prop_assert_eq!(judgement.verdict, Verdict::Busy, "{}", judgement.reason);
    }

    #[test]
    fn a_float_loop_that_ends_is_busy(
        pace in paced(), step in 1e-6..10f64, length in passes(), phase in passes(), kind in 0..4,
    ) {
        let (size, along) = (length as f64, move |hit: f64| ((phase + hit as i64) % length) as f64);
        let program = Simulated::new(pace);
        let judgement = match kind {
            0 => program.double(&format!("x != {}", size * step), move |hit| along(hit) * step),
            1 => program.double(&format!("x < {}", size * step), move |hit| along(hit) * step),
            2 => program.double("error > 1e-9", move |hit| 1e-9f64.powf(along(hit) / size)),
            _ => program.double("height >= 0", move |hit| step * along(hit) * (size - along(hit))),
        }
        .judge();
        prop_assert_eq!(judgement.verdict, Verdict::Busy, "{}", judgement.reason);
    }

    #[test]
    fn a_closing_outer_loop_is_busy_whatever_its_inner_one_shows(
        inner in prop::collection::vec(0..50i64, 1..20), drift in 0..2i64, columns in 2..100_000_000u64,
        shift in 0..26u32, is_callee in any::<bool>(),
    ) {
        let (columns, values) = ((columns >> shift).max(2), again(inner));
        let program = Simulated::hot()
            .integer("row < 100000000", I64, |hit| hit)
            .every(columns)
            .integer("j != -1", I64, move |hit| values(hit) + drift * 50 * (hit % columns as i64));
        let judgement = if is_callee { program.in_callee() } else { program }.judge();
        prop_assert_eq!(judgement.verdict, Verdict::Busy, "{}", judgement.reason);
    }

    #[test]
    fn a_cycle_far_from_its_exit_is_found(
        members in prop::collection::hash_set(1_000_000..1_100_000i64, 2..=1000), lead_in in 0..2000i64,
    ) {
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|member| member * 7919 % 100_003);
        let (period, member) = (members.len(), again(members));
        let value = move |hit| if hit < lead_in { 1 + hit } else { member(hit) };
        let judgement = Simulated::hot().integer("x != 0", I64, value).judge();
        prop_assert_eq!((judgement.verdict, judgement.variables[0].period), (Verdict::Repeating, Some(period)));
    }

    #[test]
    fn the_steps_to_an_exit_match_a_real_run(
        variable: u8, bound: i16, step: i8, comparison in select(&COMPARISONS[..]),
        variable_type in select(vec![U8, NumberType::Signed { bytes: 1 }]),
        bound_type in select(vec![U8, I32, U32, I64]), narrowing in 0..9u32,
    ) {
        let text = format!("i {comparison} n");
        let evidence = Simulated::hot().mixed(&text, (variable_type, bound_type), |_| (0, 0)).never_hit().look();
        let condition = Condition::of(&evidence.markers[0]).unwrap();
        let bound = i64::from(bound >> narrowing) as u64;
        let after = |steps: u128| (u64::from(variable.wrapping_add((steps as u8).wrapping_mul(step as u8))), bound);
        if condition.holds(after(0)) {
            let real = (0..256).find(|&steps| !condition.holds(after(steps)));
            let foreseen = reach::steps_to_exit(condition, after(0), (step.into(), 0));
            prop_assert_eq!(foreseen.is_some(), real.is_some());
            prop_assert!(foreseen <= real && (foreseen == real || comparison != "!="));
        }
    }

    #[test]
    fn any_hits_are_judged_without_a_proof_or_a_panic(
        types in prop::array::uniform2(select(vec![U8, I32, U64, I64, F32, F64, NumberType::Pointer])),
        comparison in select(&COMPARISONS[..]), first: [u64; 2], steps: [i64; 2], shifts in [0..65u32, 0..65u32],
        counts in prop::collection::vec(0..40u64, 1..4),
    ) {
        let text = format!("i {comparison} n");
        let mut evidence = Simulated::hot().mixed(&text, types.into(), |_| (0, 0)).never_hit().look();
        let hit = |number: u64| {
            let [variable_bits, bound_bits] = [0, 1].map(|side| {
                let step = steps[side].checked_shr(shifts[side]).unwrap_or(0) as u64;
                first[side].wrapping_add(step.wrapping_mul(number))
            });
            Hit { marker: 0, time: Duration::from_micros(number), stack_depth: 0, variable_bits, bound_bits }
        };
        let burst = |&count: &u64| Burst {
            armed: vec![0], hits: (0..count).map(hit).collect(), last_hits: vec![hit(count)], ..Burst::default()
        };
        evidence.bursts = counts.iter().map(burst).collect();
        prop_assert!(next_burst(&evidence).is_none_or(|plan| plan.markers == [0]));
        for rule in [Rule::Exit, Rule::Paper] {
            let judgement = judge(&evidence, rule).unwrap();
            prop_assert!(judgement.verdict < Verdict::Infinite && !judgement.reason.is_empty());
        }
    }
}
