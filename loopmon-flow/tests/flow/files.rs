//! Flow files: calls, services, mistakes and limits.

use loopmon_flow::{Bounds, Diagnosis, Error, Model, Outcome, check, check_replacement, import};

use crate::{diagnose, model, property};

#[test]
fn a_mistake_has_its_line_and_column_and_a_near_name() {
    for (text, wanted) in [
        ("[flows]\nA = \"seq(a b)\"", "line 2, column 12: expected `,` or `)`, but found `b`"),
        (
            "[flows]\r\nA = '''\r\nseq(a,\r\n  chioce(b))'''",
            "line 4, column 3: there is no operator `chioce`; did you mean `choice`?",
        ),
        ("[flows]\nA = \"loop(1.5, a)\"", "line 2, column 11: expected a whole count"),
        ("[flows]\nA = \"undo(a)\"", "line 2, column 6: `undo` takes two flows"),
        ("[flow]\nA = 'a'", "line 1, column 2: there is no table `flow`; did you mean `flows`?"),
        ("[flows]\nA = 'a'\n[times]\na = 5", "line 4, column 5: expected a duration"),
        (
            "[flows]\nA = 'pay'\npay = 'x'\n[times]\npya = '5s'",
            "line 5, column 1: there is no flow or step `pya`; did you mean `pay`?",
        ),
        ("[flows]\nA = 'a.b'\n[times]\n'a.b' = '1s'\na.b = '2s'", "line 5, column 3: `a.b` is given twice"),
        ("[times]\na = '1s'", "line 1, column 1: it has no flow"),
        ("<definitions/>", "line 1, column 1: this is XML"),
        (
            "[properties]\np = 'A -> AF {shp}'\n[flows]\nA = 'ship'",
            "line 2, column 15: there is no step `shp`; did you mean `ship`?",
        ),
    ] {
        let error = Model::parse(text).unwrap_err().to_string();
        assert!(error.starts_with(wanted), "{error}");
    }
}

#[test]
fn a_name_with_a_dot_needs_no_quotes() {
    let model = Model::parse("[flows]\napi.get = 'db.query'\n[times]\ndb.query = '20ms'").unwrap();
    assert!(model.flows.contains_key("api.get") && model.times["db.query"].as_millis() == 20, "{model}");
}

#[test]
fn bpmn_is_refused_by_its_name() {
    let bpmn =
        "<definitions xmlns='http://www.omg.org/spec/BPMN/20100524/MODEL'><process id='p'/></definitions>";
    assert!(import(bpmn).err().unwrap().to_string().contains("this is BPMN"));
}

#[test]
fn each_limit_is_refused_by_name() {
    let deep = format!("[flows]\nA = '{}a{}'", "seq(".repeat(100_000), ")".repeat(100_000));
    assert!(Model::parse(&deep).unwrap_err().to_string().contains("more than 100 deep"));
    let chain: String = (0..5000).map(|number| format!("f{number} = 'f{}'\n", number + 1)).collect();
    assert!(matches!(Bounds::of(&model("f0", &chain), "Root", &|_| None), Err(Error::TooLarge(_))));
    let wide = (0..40).map(|number| format!("s{number}")).collect::<Vec<_>>().join(", ");
    for flow in [format!("all({wide})"), "loop(undo(s0, s1))".into(), "loop(4000000000, s0)".into()] {
        let finding = property(&flow, "AF {s0}");
        assert!(finding.outcome == Outcome::Unchecked && finding.detail.contains("200,000"), "{finding:?}");
    }
}

#[test]
fn a_loop_that_need_not_end_breaks_a_promise_for_ever() {
    let finding = property("seq(a, loop(seq(b, c)), d)", "AF {d}");
    assert_eq!(
        (finding.counterexample.unwrap(), finding.repeating.unwrap()),
        (vec!["a".into()], vec!["b".into(), "c".into()])
    );
    assert_eq!(property("seq(a, loop(seq(b, c)), d)", "must {d}").outcome, Outcome::Holds);
}

#[test]
fn mutual_invocation_is_shown_and_makes_its_services_incompatible() {
    let findings = check(&model(
        "seq(a, B)",
        "B = 'choice(b, C)'\nC = 'send(B)'\n[services]\nx = ['B']\ny = ['C']\nz = ['Root']",
    ));
    assert_eq!(findings[0].counterexample.as_deref().unwrap(), ["B", "C", "B"]);
    let failures: Vec<_> = findings[1..]
        .iter()
        .filter(|finding| finding.outcome == Outcome::Fails)
        .map(|finding| &finding.name)
        .collect();
    assert_eq!(failures, ["x and y"]);
}

#[test]
fn a_replacement_may_change_its_insides_and_drop_a_choice_but_not_ask_for_more() {
    let version = |flow: &str| {
        model(flow, "Own = 'pay'\npay = 'seq(x, y)'\n[services]\nshop = ['Root', 'Own']\nbank = ['pay']")
    };
    let old = version("seq(check, choice(pay, decline))");
    let detail = |flow| check_replacement(&version(flow), &old).pop().unwrap().detail;
    assert_eq!(detail("seq(hidden(log), check, Own)"), "");
    assert!(detail("seq(pay, check)").contains("never makes"));
    assert!(detail("check").contains("never stops"));
    assert!(check_replacement(&model("a", ""), &old)[0].detail.contains("no longer provides `pay`"));
}

#[test]
fn a_call_s_name_may_come_first_last_or_not_at_all_and_what_is_sent_runs_alongside() {
    let model = model("seq(Pay, send(Mail), end)", "Pay = 'choice(ok, seq(fault(f), retry))'\nMail = 'post'");
    for events in ["Pay retry Mail end post", "retry Pay Mail post end", "retry Mail end post"] {
        let events: Vec<_> = events.split(' ').collect();
        assert_eq!(diagnose(&model, "Root", &events, true).diagnosis, Diagnosis::Failed, "{events:?}");
    }
}

#[test]
fn bpel_s_structured_activities_become_a_flow() {
    let imported = import(include_str!("order.bpel")).unwrap().model;
    assert_eq!(
        Model::parse(&imported.to_string()).unwrap().flows["Order"].to_string(),
        "catch(seq(receive.order, all(send(audit), choice(approve, seq())), \
         catch(seq(undo(seq(pay, choice(seq(), fault(pay.failed))), refund), choice(onMessage.shipped, fault(late))), apologise), \
         loop(3, seq(poll, loop(poll)))), seq())"
    );
}
