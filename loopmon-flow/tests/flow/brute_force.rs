//! The bounds, the checker and the diagnoser, beside an enumeration of small random flows.

use std::collections::BTreeSet;
use std::time::Duration;

use loopmon_flow::{Bound, Bounds, Diagnosis, Flow, Outcome, StepKind, diagnosability, export, import};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::oracle::{Event, times, whole_runs};
use crate::{diagnose, model, property};

const STEPS: [&str; 4] = ["a", "b", "c", "h"];

fn flows() -> impl Strategy<Value = String> {
    let leaves =
        prop::sample::select(&["a", "a", "b", "b", "c", "send(c)", "hidden(h)", "fault(f)", "fault(g)"][..]);
    let operators =
        || prop::sample::select(&["seq", "seq", "all", "race", "choice", "choice", "undo", "catch"][..]);
    let flows = leaves.prop_map(String::from).prop_recursive(4, 12, 2, move |part| {
        prop_oneof![
            9 => (operators(), part.clone(), part.clone()).prop_map(|(operator, a, b)| format!("{operator}({a}, {b})")),
            1 => part.prop_map(|body| format!("loop(2, {body})")),
        ]
    });
    flows.prop_filter("small", |text| text.matches(',').count() << text.matches("loop").count() <= 9)
}

fn seen(run: &[Event]) -> Vec<&str> {
    let observable = run.iter().filter(|event| matches!(event.kind, StepKind::Observable | StepKind::Send));
    observable.map(|event| event.name.as_str()).collect()
}

fn faults(run: &[Event]) -> BTreeSet<String> {
    run.iter().filter(|event| event.kind == StepKind::Fault).map(|event| event.name.clone()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_bound_is_the_longest_time_and_its_critical_path_adds_up_to_it(text in flows(), millis: [u8; 4]) {
        let model = model(&text, "");
        let time_of = |name: &str| STEPS.iter().position(|step| *step == name).map(|index| u64::from(millis[index]));
        let learned = |name: &str| time_of(name).map(Duration::from_millis);
        let root = Bounds::of(&model, "Root", &learned).unwrap().flows.remove("Root").unwrap();

        let longest = Duration::from_millis(times(&model.flows["Root"], &time_of).into_iter().flatten().max().unwrap());
        prop_assert_eq!(root.bound, Bound::Time(longest));
        prop_assert_eq!(root.critical_path.iter().map(|(_, time)| *time).sum::<Duration>(), longest);
        for step in STEPS {
            let hangs = times(&model.flows["Root"], &|name| time_of(name).filter(|_| name != step)).contains(&None);
            prop_assert_eq!(root.hangs_with.contains(step), hangs, "{}", step);
        }
    }

    #[test]
    fn the_diagnosis_is_what_the_matching_runs_agree_on(text in flows(), pick: prop::sample::Index, cut in 0..6_usize, extra: bool, has_ended: bool) {
        let model = model(&text, "");
        let runs = whole_runs(&model.flows["Root"]);
        let events: Vec<&str> = seen(&runs[pick.index(runs.len())]).into_iter().take(cut).chain(extra.then_some("a")).collect();
        let prefixes = runs.iter().flat_map(|run| (if has_ended { run.len() } else { 0 }..=run.len()).map(|end| &run[..end]));
        let pasts: Vec<_> = prefixes.filter(|run| seen(run) == events).map(faults).collect();

        let answer = diagnose(&model, "Root", &events, has_ended);
        let expected = match pasts.iter().filter(|past| !past.is_empty()).count() {
            _ if pasts.is_empty() => Diagnosis::Unexpected,
            0 => Diagnosis::Normal,
            faulty if faulty == pasts.len() => Diagnosis::Failed,
            _ => Diagnosis::Possible,
        };
        prop_assert_eq!(answer.diagnosis, expected);
        prop_assert_eq!(answer.faults, Vec::from_iter(pasts.iter().flatten().cloned().collect::<BTreeSet<_>>()));
        prop_assert_eq!(answer.certain, Vec::from_iter(pasts.into_iter().reduce(|a, b| &a & &b).unwrap_or_default()));
    }

    #[test]
    fn it_is_diagnosable_unless_a_faulty_run_has_a_sound_twin(text in flows()) {
        let model = model(&text, "");
        let (sound, faulty): (Vec<_>, Vec<_>) = whole_runs(&model.flows["Root"]).into_iter().partition(|run| faults(run).is_empty());
        let sound: BTreeSet<_> = sound.iter().map(|run| seen(run)).collect();
        let has_twins = faulty.iter().any(|run| sound.contains(&seen(run)));
        prop_assert_eq!(diagnosability(&model, "Root").outcome == Outcome::Fails, has_twins);
    }

    #[test]
    fn a_property_holds_if_the_runs_say_so_and_its_counterexample_starts_one(text in flows(), x: prop::sample::Index, y: prop::sample::Index) {
        let flow = model(&text, "").flows.remove("Root").unwrap();
        let names: Vec<_> = flow.steps().map(|(_, name)| &**name).collect();
        let (x, y, runs) = (*x.get(&names), *y.get(&names), whole_runs(&flow));
        let first = |run: &[Event], name| run.iter().position(|event| event.name == name);
        let last = |run: &[Event], name| run.iter().rposition(|event| event.name == name);
        let some = |holds: &dyn Fn(&[Event]) -> bool| runs.iter().any(|run| holds(run));
        let has_both = |run: &[Event]| first(run, x).and(first(run, y)).is_some();
        let has_neither = |run: &[Event]| first(run, x).or(first(run, y)).is_none();
        let comes_unannounced = |run: &[Event]| first(run, y).is_some_and(|y| first(run, x).is_none_or(|x| y <= x));
        for (formula, expected) in [
            ("may {X, Y}", some(&has_both)),
            ("apart {X, Y}", !some(&has_both)),
            ("must {X, Y}", !some(&|run| !has_both(run))),
            ("avoids {X, Y}", some(&has_neither)),
            ("never {X, Y}", !some(&|run| !has_neither(run))),
            ("AF {X}", !some(&|run| first(run, x).is_none())),
            ("EG {!X & !Y}", some(&has_neither)),
            ("!E[{!X} U {Y}]", !some(&comes_unannounced)),
            ("A[{!X} U {Y}]", !some(&|run| !comes_unannounced(run))),
            ("!EF {X} !AF {Y}", !some(&|run| last(run, x).is_some_and(|x| last(run, y).is_none_or(|y| y <= x)))),
        ] {
            let finding = property(&text, &formula.replace('X', x).replace('Y', y));
            prop_assert_eq!(finding.outcome == Outcome::Holds, expected, "{} for {}, {}", formula, x, y);
            let written = |run: &Vec<Event>| run.iter().map(|event| Flow::Step(event.kind, (*event.name).into()).to_string()).collect::<Vec<_>>();
            prop_assert!(finding.counterexample.is_none_or(|steps| runs.iter().any(|run| written(run).starts_with(&steps))));
        }
    }

    #[test]
    fn a_flow_comes_back_from_its_text_and_from_wsdl(text in flows()) {
        let model = model(&format!("seq(seq(), {text}, loop(b))"), "a = 'send(b)'\n[times]\nb = '1s 5ms'");
        prop_assert!(model.flows["Root"].to_string().contains(&text));
        let imported = import(&export(&model, "Root", false).unwrap()[0].1).unwrap().model;
        prop_assert_eq!((&imported.flows["Root"], &imported.times), (&model.flows["Root"], &model.times));
    }
}
