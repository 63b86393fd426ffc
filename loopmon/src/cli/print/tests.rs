//! The views, as people see them.

use anstream::adapter::strip_str;
use serde_json::Value;

use super::{Table, events, story, thread, words};
use crate::model::{CpuPoint, Event, Incident, IncidentKind, Outcome};

fn written(view: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut out = Vec::new();
    view(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn told(incident: &Incident) -> String {
    strip_str(&written(|out| story(out, incident))).to_string()
}

fn news(incident: &Incident) -> String {
    let (pid, tid, call) = (incident.pid, incident.thread.tid, incident.call.clone().unwrap());
    let events = [
        Event::Ready {
            watch: incident.watch.clone(),
            pids: vec![pid],
            functions: vec![call.function.clone()],
        },
        Event::Overdue { pid, tid, call },
        Event::Verdict { pid, thread: incident.thread.clone().into() },
        Event::Incident(incident.clone().into()),
        Event::Cleared { pid, tid: pid.main_thread(), elapsed_ms: 2500.0 },
    ];
    events.iter().map(|event| events::lines(incident.opened, event)).collect()
}

#[test]
fn a_story_leads_to_the_line() {
    assert_eq!(told(&crate::example_incident()), include_str!("../../../tests/data/story.txt"));
}

#[test]
fn events_are_a_line_or_two() {
    assert_eq!(
        strip_str(&news(&crate::example_incident())).to_string(),
        include_str!("../../../tests/data/events.txt")
    );
}

#[test]
fn a_story_says_why_no_signal_was_sent() {
    let reported = Incident {
        action: "report".into(),
        signals: Vec::new(),
        outcome: Outcome::Recovered,
        ..crate::example_incident()
    };
    for (incident, expected) in [
        (reported.clone(), "would have ended the process"),
        (
            Incident { outcome: Outcome::StillLooping, ..reported.clone() },
            "3 other threads would go with the process",
        ),
        (reported.clone(), "recovered by itself 3 s after"),
        (Incident { due: false, ..reported.clone() }, "none was due"),
        (Incident { withheld: Some("it is ignored".into()), ..reported.clone() }, "withheld: it is ignored"),
        (
            Incident { kind: IncidentKind::Stall, outcome: Outcome::StillLooping, ..reported.clone() },
            "api-server: stalled, still stalled",
        ),
        (Incident { kind: IncidentKind::Timeout, ..reported }, "api-server: timeout, recovered"),
    ] {
        assert!(told(&incident).contains(expected), "{expected}: {}", told(&incident));
    }
}

#[test]
fn no_view_passes_hostile_text_to_the_terminal() {
    const HOSTILE: &str = "\x1b]0;x\x07\r\u{9b}\u{202e}\nforged";
    fn poison(value: &mut Value) {
        let fixed = ["opened", "kind", "verdict", "pattern", "outcome"];
        match value {
            Value::String(text) => *text += HOSTILE,
            Value::Array(items) => items.iter_mut().for_each(poison),
            Value::Object(fields) => {
                fields
                    .iter_mut()
                    .filter(|(name, _)| !fixed.contains(&name.as_str()))
                    .for_each(|(_, v)| poison(v));
            }
            _ => {}
        }
    }
    let mut json = serde_json::to_value(crate::example_incident()).unwrap();
    poison(&mut json);
    let ended: Incident = serde_json::from_value(json).unwrap();
    let withheld = Incident { signals: Vec::new(), withheld: Some(HOSTILE.into()), ..ended.clone() };
    let mut table = Table::new(["NAME"]);
    table.row([HOSTILE.into()]);

    for output in [
        written(|out| story(out, &ended)),
        written(|out| story(out, &withheld)),
        written(|out| thread(out, &ended.thread)),
        written(|out| table.write(out)),
        news(&ended),
        news(&withheld),
    ] {
        assert!(output.contains(r"\u{202e}\nforged"), "{output:?}");
        for raw in ["\x1b]", "\x07", "\r", "\u{9b}", "\u{202e}", "\nforged"] {
            assert!(!output.contains(raw), "{raw:?} in {output:?}");
        }
    }
}

#[test]
fn the_chart_grows_to_several_cores_and_needs_a_span_of_time() {
    let chart = |points: &[(f64, f64)]| {
        let point = |&(at_ms, percent)| CpuPoint { at_ms, percent, host_percent: 0.0 };
        super::chart::cpu_chart(&points.iter().map(point).collect::<Vec<_>>())
    };
    assert!(chart(&[(0.0, 390.0), (1.0, 0.0)])[0].starts_with(" 400% │"));
    assert!(chart(&[(0.0, 103.0), (1.0, 0.0)])[0].starts_with(" 100% │█"));
    assert!(chart(&[(0.0, 99.0)]).is_empty() && chart(&[(5.0, 99.0), (5.0, 0.0)]).is_empty());
}

#[test]
fn durations_take_a_fitting_unit() {
    let shown = [0.0, 0.000_25, 0.012_34, 104.4, 2500.0, 90e3, 1e11].map(words::millis);
    assert_eq!(shown, ["0 ms", "250 ns", "12.3 µs", "104 ms", "2.5 s", "1.5 min", "3.2 years"]);
}
