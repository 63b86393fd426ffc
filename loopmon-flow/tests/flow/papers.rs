//! The papers' examples. Their figures are lost from the scans, so each file says what is filled in.

use std::time::Duration;

use loopmon_flow::{Bound, Bounds, Diagnosis, Model, Outcome, check, diagnosability, import};

use crate::{diagnose, model};

#[test]
fn appendix_b_s_root1_has_two_levels_and_a_bound_once_its_loops_are_counted() {
    let text = include_str!("root1.wsdl");
    let imported = import(text).unwrap().model.to_string();
    assert_eq!(
        imported,
        "[flows]\nA1 = \"choice(A11, A12)\"\nB2 = \"loop(B21)\"\nC1 = \"seq(C11, C12)\"\nD2 = \"all(D21, D22)\"\n\
         Root1 = \"seq(seq(A1, B2), loop(C1), loop(choice(D2, E3)))\"\n"
    );
    // The times and the counts are ours: A12 takes 12 ms, and each loop has 3 rounds.
    let learned = |name: &str| name[1..].parse().ok().map(Duration::from_millis);
    let bound = |text: &str| {
        Bounds::of(&Model::parse(text).unwrap(), "Root1", &learned).unwrap().flows["Root1"].bound.clone()
    };
    assert!(matches!(bound(&imported), Bound::Unbounded(why) if why.contains("no count")));
    assert_eq!(
        bound(&imported.replace("loop(", "loop(3, ")),
        Bound::Time(Duration::from_millis(12 + 3 * (21 + 23 + 22)))
    );
}

#[test]
fn chen_s_table_1_comes_out_as_he_gives_it() {
    let findings = check(&Model::parse(include_str!("supply_chain.toml")).unwrap());
    let (properties, others): (Vec<_>, Vec<_>) =
        findings.iter().partition(|finding| finding.kind == "property");
    let holds: Vec<_> = properties.iter().map(|finding| finding.outcome == Outcome::Holds).collect();
    assert_eq!(holds, [true, true, false, true]);
    assert_eq!(properties[2].counterexample.as_deref().unwrap(), ["ChkAvail", "fault(Declined)", "RStore"]);
    assert!(others.iter().all(|finding| finding.outcome == Outcome::Holds), "{others:#?}");
}

#[test]
fn alodib_s_shop_has_faults_that_its_events_can_only_suggest() {
    let shop = Model::parse(include_str!("shop.toml")).unwrap();
    let events = "receive_order send_items Supplier receive_items Warehouse receive_request not_available return_items \
                  calculate_payment send_summary confirm";
    let events: Vec<_> = events.split(' ').collect();
    let after = |count| diagnose(&shop, "Shop", &events[..count], false);
    assert_eq!(after(7).diagnosis, Diagnosis::Normal);
    assert_eq!((after(8).diagnosis, after(8).faults), (Diagnosis::Possible, vec!["items_missing".into()]));
    assert_eq!(after(11).faults, ["items_missing", "wrong_order"]);
    assert_eq!(diagnose(&shop, "Shop", &["confirm"], false).diagnosis, Diagnosis::Unexpected);
    assert_eq!(diagnosability(&shop, "Shop").outcome, Outcome::Fails);
}

#[test]
fn corollary_1_is_too_weak() {
    let finding = diagnosability(&model("choice(seq(fault(f), a), a)", ""), "Root");
    assert_eq!(finding.counterexample.unwrap(), ["fault(f)", "a"]);
}
