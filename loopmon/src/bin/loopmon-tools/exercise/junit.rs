//! The report as JUnit XML: a suite for each service, and a case for each input.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{Fate, Hang, Report, Trial};

/// Gives a hang's evidence, and makes any text printable.
pub struct Words {
    pub evidence: fn(&Hang) -> String,
    pub escape: fn(&str) -> String,
}

struct Case {
    class: String,
    name: String,
    time_ms: f64,
    /// The element inside it: `failure`, `error`, `skipped` or `system-out`.
    result: &'static str,
    message: String,
    text: String,
}

/// As with the exit code, a hang of any kind is a failure.
pub fn junit(out: impl Write, report: &Report, words: &Words) -> io::Result<()> {
    let mut xml = Writer::new_with_indent(out, b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let plain = |name: &str, result, message: &str, text| Case {
        class: "loopmon".into(),
        name: name.into(),
        time_ms: 0.0,
        result,
        message: message.into(),
        text,
    };
    let strays = report.loops.iter().filter(|hang| hang.inputs.is_empty());
    let strays = strays.map(|hang| plain(&hang.fingerprint, "failure", "looped", (words.evidence)(hang)));
    let untested =
        report.untested.iter().map(|gap| plain(&gap.operation, "skipped", &gap.reason, String::new()));
    let errors = report.error.iter().map(|error| plain("the run", "error", error, String::new()));
    let others: [(_, Vec<_>); 3] = [
        ("a loop that no input waited for", strays.collect()),
        ("what was not tested", untested.collect()),
        ("the run", errors.collect()),
    ];
    xml.create_element("testsuites").write_inner_content(|xml| {
        for service in &report.services {
            let cases: Vec<_> = service.inputs.iter().map(|trial| case_of(trial, report, words)).collect();
            write_suite(xml, &service.name, &cases, words)?;
        }
        let mut filled = others.iter().filter(|(_, cases)| !cases.is_empty());
        filled.try_for_each(|(name, cases)| write_suite(xml, name, cases, words))
    })?;
    xml.into_inner().flush()
}

fn case_of(trial: &Trial, report: &Report, words: &Words) -> Case {
    let result = match trial.outcome {
        Fate::Ended | Fate::Slow => "system-out",
        _ if trial.ignored => "skipped",
        Fate::Looped | Fate::TimedOut => "failure",
        Fate::Failed => "error",
    };
    let hang = report.loops.iter().find(|hang| trial.fingerprint.as_ref() == Some(&hang.fingerprint));
    let text = match result {
        "system-out" => trial.result(),
        _ => format!("{}\n{}", trial.reproduce, hang.map(words.evidence).unwrap_or_default()),
    };
    Case {
        class: trial.source(),
        name: trial.input.clone(),
        time_ms: trial.time_ms,
        result,
        message: trial.result(),
        text,
    }
}

fn write_suite(xml: &mut Writer<impl Write>, name: &str, cases: &[Case], words: &Words) -> io::Result<()> {
    let count = |result| cases.iter().filter(|case| case.result == result).count().to_string();
    let attributes = [
        ("name", &*for_xml(name, words)),
        ("tests", &cases.len().to_string()),
        ("failures", &count("failure")),
        ("errors", &count("error")),
        ("skipped", &count("skipped")),
    ];
    let write_cases = |xml: &mut Writer<_>| cases.iter().try_for_each(|case| write_case(xml, case, words));
    xml.create_element("testsuite").with_attributes(attributes).write_inner_content(write_cases).map(drop)
}

fn write_case(xml: &mut Writer<impl Write>, case: &Case, words: &Words) -> io::Result<()> {
    let [class, name, message] = [&case.class, &case.name, &case.message].map(|text| for_xml(text, words));
    let text = case.text.lines().map(|line| for_xml(line, words)).collect::<Vec<_>>().join("\n");
    let write_result = |xml: &mut Writer<_>| {
        let message = (case.result != "system-out").then_some(("message", &*message));
        xml.create_element(case.result)
            .with_attributes(message)
            .write_text_content(BytesText::new(&text))
            .map(drop)
    };
    let attributes =
        [("classname", &*class), ("name", &name), ("time", &format!("{:.3}", case.time_ms / 1e3))];
    xml.create_element("testcase").with_attributes(attributes).write_inner_content(write_result).map(drop)
}

/// Besides the control characters, XML forbids these two, even as references.
fn for_xml(text: &str, words: &Words) -> String {
    (words.escape)(text).replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}
