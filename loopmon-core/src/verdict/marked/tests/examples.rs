//! One loop for each rule.

use std::iter::successors;
use std::time::Duration;

use super::simulator::*;
use crate::model::Verdict::{Busy, Repeating, Runaway};
use crate::model::{MarkerEvidence, Number, NumberType, Pattern, Rule, Verdict};
use crate::verdict::marked::{judge, next_burst};

const POINTERS: (NumberType, NumberType) = (NumberType::Pointer, NumberType::Pointer);

fn hot() -> Simulated {
    Simulated::hot()
}

#[track_caller]
fn expect(verdict: Verdict, program: Simulated) {
    let judgement = program.judge();
    assert_eq!(judgement.verdict, verdict, "{}", judgement.reason);
    assert_eq!(judgement.unless.is_empty(), verdict == Busy);
}

fn squaring(x: f64, y: f64) -> Simulated {
    let values = again(successors(Some(x), |x| Some((x * x + 2.0) % y)).take(2).collect());
    hot().double("x != 3", move |hit| values(hit as i64)).double("y > 0", move |_| y)
}

#[test]
fn the_dissertations_loops_are_found_in_one_short_burst() {
    let sum = |text, start: f64, step: f64| hot().double(text, move |hit| start + (5e7 + hit) * step);
    for (program, verdict) in [
        (squaring(6.0, 10.0), Repeating),
        (squaring(2.0, 6.0), Repeating),
        (sum("x != 1.1", 0.1, 0.3), Runaway),
        (sum("x != -2.1", 0.0, -0.2), Runaway),
        (sum("x != -1.1", 0.0, -0.3), Runaway),
    ] {
        let evidence = program.look();
        assert!(evidence.bursts.len() == 1 && evidence.bursts[0].ended < Duration::from_millis(100));
        expect(verdict, program);
    }
}

#[test]
fn a_judgement_gives_the_values_and_the_place() {
    let judgement = squaring(8.0, 10.0).judge();
    assert_eq!(judgement.reason, "`x` repeats 6, 8, so `x != 3` stays true");
    assert_eq!(judgement.place.unwrap().line, Some(1));
    let [x, y] = &judgement.variables[..] else { panic!("{:?}", judgement.variables) };
    assert_eq!((x.pattern, x.period, y.pattern), (Pattern::Cycle, Some(2), Pattern::Constant));
    assert_eq!(x.values, [Number::Float(6.0), Number::Float(8.0)]);

    let rising = &hot().double("x != 1.1", |hit| 1e7 + hit * 0.3).judge().variables[0];
    assert_eq!((rising.pattern, rising.step), (Pattern::Rising, Some(Number::Float(0.3))));
}

#[test]
fn without_a_hit_there_is_no_judgement() {
    assert_eq!(next_burst(&MarkerEvidence::default()), None);
    assert_eq!(judge(&hot().integer("i < 9", I32, |i| i).never_hit().look(), Rule::Paper), None);
}

#[test]
fn a_cycle_is_found_after_a_lead_in_and_through_unrolling() {
    let value = |hit| if hit < 1500 { 5000 + hit } else { hit * 7 % 1000 };
    let judgement = hot().integer("i != -1", I64, value).judge();
    assert_eq!((judgement.verdict, judgement.variables[0].period), (Repeating, Some(1000)));
    expect(Busy, hot().integer("i < 4", I32, |hit| hit % 4).unrolled().unrolled().unrolled());
    expect(Runaway, hot().integer("i != 0", I64, |hit| hit).unrolled());
}

#[test]
fn a_closing_variable_has_a_time_to_finish() {
    for (nanos, end) in [(2, 5_000_000_000i64), (5_000, 2_000_000), (1_000_000, 10_000)] {
        let program = Simulated::new(Duration::from_nanos(nanos)).integer(&format!("i < {end}"), I64, |i| i);
        let judgement = program.judge();
        assert_eq!((judgement.verdict, judgement.variables[0].pattern), (Busy, Pattern::Closing));
        let left = 10.0 - program.look().bursts.last().unwrap().ended.as_secs_f64();
        assert!((judgement.eta_seconds.unwrap() - left).abs() < 0.5, "{judgement:?}");
    }
}

#[test]
fn an_exit_over_a_year_away_is_no_exit() {
    let counting = |pace| Simulated::new(pace).integer("i < 10000000000000", I64, |i| i);
    expect(Busy, counting(Duration::from_nanos(2)));
    expect(Runaway, counting(Duration::from_micros(10)));
}

#[test]
fn wrap_around_counts_where_it_reaches_the_exit() {
    expect(Busy, hot().integer("i != 5", I32, |hit| 10 + hit));
    expect(Busy, hot().integer("i > 0", I32, |hit| 10 + hit));
    expect(Runaway, hot().integer("i != 5", I32, |hit| 10 + 2 * hit));
    expect(Runaway, hot().integer("i != 5", I64, |hit| 10 + hit));
    expect(Runaway, hot().integer("u >= 0", U32, |hit| 100 - hit));
    expect(Runaway, hot().integer("u > 0", U32, |hit| 101 - 2 * hit));
    expect(Runaway, hot().mixed("u < 70000", (U16, I32), |hit| (hit, 70000)));
    expect(Repeating, hot().mixed("c <= 255", (U8, I32), |hit| (hit, 255)));
    expect(Busy, hot().integer("i%n != 5", I64, |hit| 10 + hit));
}

#[test]
fn operands_are_converted_as_in_c() {
    // -1 becomes the largest unsigned number, so the loop goes on until `u` gets there.
    expect(Busy, hot().mixed("u < -1", (U32, I32), |hit| (hit, u64::MAX)));
    expect(Runaway, hot().mixed("u != -1", (U32, I64), |hit| (hit, u64::MAX)));
    expect(Runaway, hot().mixed("i != 2.5", (I32, F64), |hit| (hit, 2.5f64.to_bits())));
}

#[test]
fn the_bound_may_move() {
    expect(Runaway, hot().mixed("i < n", (I64, I64), |hit| (hit, hit + 5)));
    expect(Busy, hot().mixed("i < n", (I64, I64), |hit| (2 * hit, hit + 5_000_000_000)));
    expect(Busy, hot().mixed("0 < n", (I64, I64), |hit| (0, 5_000_000_000 - hit)));
    expect(Runaway, hot().mixed("0 < n", (U64, U64), |hit| (0, 5 + hit)));
}

#[test]
fn a_float_is_busy_until_it_has_passed_its_bound() {
    expect(Busy, hot().double("x != 1e300", |hit| hit * 0.3));
    expect(Runaway, hot().double("x != 100", |hit| 0.05 + hit * 0.3));
    expect(Runaway, hot().double("x > 0", |hit| 1e9 + hit * 0.001));
}

#[test]
fn a_float_that_could_turn_is_busy() {
    for step in [1e-6, 1e-9, 1e-10] {
        let flight = move |hit: f64| 2.0 + hit * step;
        expect(Busy, hot().double("height > 0", move |hit| flight(hit) * (2e3 - flight(hit))));
        expect(Busy, hot().double("swing > -2", move |hit| -(flight(hit) - 1.5).cos()));
    }
}

#[test]
fn constants_are_busy_unless_a_float_is_stuck() {
    let pattern = |program: Simulated| {
        let judgement = program.judge();
        (judgement.verdict, judgement.variables[0].pattern)
    };
    let (still, absorbed) = ((Busy, Pattern::Constant), (Runaway, Pattern::Absorbed));
    assert_eq!(pattern(hot().integer("done == 0", I32, |_| 0)), still);
    assert_eq!(pattern(hot().double("error > 0.1", |_| 5.0)), still);
    for sentinel in [f64::MAX, f64::INFINITY, 1e30] {
        assert_eq!(pattern(hot().double("best > 1", move |_| sentinel)), still);
    }
    assert_eq!(pattern(hot().double("x != 1", |_| f64::NAN)), (Runaway, Pattern::Nan));
    assert_eq!(pattern(hot().double("x != 1.1", |_| 1e17)), absorbed);
    assert_eq!(pattern(hot().double("x != 3", |hit| 4.0 * 1.3f64.powf(hit))), absorbed);
    let single = |_| (16_777_216f32.to_bits().into(), 2e7f32.to_bits().into());
    assert_eq!(pattern(hot().mixed("x < end", (F32, F32), single)), absorbed);
}

#[test]
fn one_variable_that_gets_on_clears_its_loop() {
    expect(Busy, squaring(6.0, 10.0).integer("tries < 9000000000", I64, |hit| hit));
    expect(Busy, squaring(6.0, 10.0).integer("tries < 900000", I64, |hit| hit / 10_000));
    expect(
        Busy,
        squaring(6.0, 10.0).integer("hash != 0", U32, |hit| hit.wrapping_mul(hit * 2_654_435_761) | 1),
    );
}

#[test]
fn a_false_comparison_condemns_nothing() {
    expect(Busy, hot().integer("i < 0", I64, |hit| hit));
    expect(Busy, hot().integer("x != 3", I32, again(vec![7, 11, 6, 3])));
    expect(Repeating, squaring(6.0, 10.0).integer("retry != 0", I32, |_| 0));
    expect(Runaway, hot().integer("i != 1", I64, |hit| hit));
}

#[test]
fn a_finite_loop_that_is_called_again_and_again_is_no_cycle() {
    let collatz = successors(Some(27), |n| Some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 }));
    expect(Busy, hot().integer("n != 1", I64, again(collatz.take_while(|&n| n != 1).collect())));
    expect(Busy, hot().integer("remainder != 0", I64, again(vec![462, 147, 21])));
    expect(Busy, hot().integer("digits != 0", I64, again(vec![57, 5])));
    expect(Busy, hot().integer("found_at < 500", I64, |hit| hit % 17));
    expect(Busy, hot().double("x != 1.1", |hit| [0.2, 0.5, 0.8][hit as usize % 3]));
}

#[test]
fn data_and_lists_are_not_counters() {
    expect(Busy, hot().integer("text[i] != 0", U8, again(vec![97, 98])));
    expect(Busy, hot().mixed("node != NULL", POINTERS, |hit| (0x5000_0000 + 32 * hit, 0)));
    expect(Repeating, hot().mixed("node != NULL", POINTERS, |hit| (0x5000_0000 + 32 * (hit % 3), 0)));
}

#[test]
fn the_outermost_loop_that_goes_round_decides() {
    for columns in [10, 3000, 1_000_000] {
        let inner = |outer: Simulated| {
            outer.every(columns as u64).integer(&format!("column < {columns}"), I64, move |hit| hit % columns)
        };
        expect(Repeating, inner(hot().integer("row != 9", I64, |hit| 2 * hit % 16)));
        expect(Busy, inner(hot().integer("row < 9000000000", I64, |hit| hit)));
    }
    let breaks_out = |outer: Simulated| outer.integer("j != -1", I64, |hit| hit % 50_000_000).in_callee();
    expect(Busy, breaks_out(hot().integer("row < 900", I64, |hit| hit).every(50_000_000)));
    expect(Runaway, breaks_out(hot().integer("row < 900", I64, |hit| hit).never_hit()));
    expect(Busy, hot().integer("done == 0", I32, |_| 0).every(100).integer("x != 3", I32, again(vec![6, 8])));
}

#[test]
fn a_loop_that_is_seldom_entered_is_not_taken_for_the_outer_one() {
    let outer = hot().integer("i < 9000000000", I64, |hit| hit);
    expect(Busy, outer.integer("x != 3", I32, again(vec![6, 8])).every(100_000));
}

#[test]
fn slow_loops_get_a_longer_burst() {
    let cycle =
        |millis| Simulated::new(Duration::from_millis(millis)).integer("x != 3", I32, again(vec![6, 8]));
    expect(Repeating, cycle(50));
    expect(Busy, cycle(500));
}

#[test]
fn the_papers_rule_condemns_healthy_loops() {
    let by_paper = |program: Simulated| judge(&program.look(), Rule::Paper).unwrap();
    let counting = by_paper(hot().integer("n > 0", I32, |_| 7).integer("i < 9000000000", I64, |hit| hit));
    assert_eq!(counting.verdict, Runaway);
    assert!(counting.reason.starts_with("`i` rises") && counting.reason.contains("dissertation's rule"));
    assert_eq!(by_paper(hot().integer("done == 0", I32, |_| 0)).verdict, Repeating);
    assert_eq!(by_paper(hot().integer("hash != 0", U32, |hit| (hit * hit * hit * 48271) | 1)).verdict, Busy);
}
