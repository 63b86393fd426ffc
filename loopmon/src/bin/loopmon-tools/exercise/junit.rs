//! The report as JUnit XML: a suite for each service, and a case for each input.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{Fate, Hang, Report, Service, Trial};

/// Gives a loop's evidence, and makes any text printable.
pub struct Words {
    pub evidence: fn(&Hang) -> String,
    pub escape: fn(&str) -> String,
}

/// As with the exit code, only a loop is a failure. An input that had no answer is an error.
pub fn junit(out: impl Write, report: &Report, words: &Words) -> io::Result<()> {
    let mut xml = Writer::new_with_indent(out, b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        report.services.iter().try_for_each(|service| suite(xml, service, report, words))?;
        report.loops.iter().filter(|hang| hang.inputs.is_empty()).try_for_each(|hang| stray(xml, hang, words))
    })?;
    Ok(())
}

fn suite(xml: &mut Writer<impl Write>, service: &Service, report: &Report, words: &Words) -> io::Result<()> {
    let errors = service.count(Fate::TimedOut) + service.count(Fate::Failed);
    let [tests, failures, errors] =
        [service.inputs.len(), service.count(Fate::Looped), errors].map(|count| count.to_string());
    let attributes = [
        ("name", &*(words.escape)(&service.name)),
        ("tests", &tests),
        ("failures", &failures),
        ("errors", &errors),
    ];
    let cases =
        |xml: &mut Writer<_>| service.inputs.iter().try_for_each(|trial| case(xml, trial, report, words));
    xml.create_element("testsuite").with_attributes(attributes).write_inner_content(cases).map(drop)
}

fn case(xml: &mut Writer<impl Write>, trial: &Trial, report: &Report, words: &Words) -> io::Result<()> {
    let [class, name, result] =
        [&trial.source(), &trial.input, &trial.result()].map(|text| (words.escape)(text));
    let seconds = format!("{:.3}", trial.time_ms / 1e3);
    let hang = report.loops.iter().find(|hang| trial.fingerprint.as_ref() == Some(&hang.fingerprint));
    let text = format!("{}\n{}", trial.reproduce, hang.map(words.evidence).unwrap_or_default());
    let detail = |xml: &mut Writer<_>| match trial.outcome {
        Fate::Ended | Fate::Slow => {
            xml.create_element("system-out").write_text_content(BytesText::new(&result)).map(drop)
        }
        Fate::Looped => problem(xml, "failure", &result, &text),
        Fate::TimedOut | Fate::Failed => problem(xml, "error", &result, &text),
    };
    let attributes = [("classname", &*class), ("name", &name), ("time", &seconds)];
    xml.create_element("testcase").with_attributes(attributes).write_inner_content(detail).map(drop)
}

fn stray(xml: &mut Writer<impl Write>, hang: &Hang, words: &Words) -> io::Result<()> {
    let failure = |xml: &mut Writer<_>| problem(xml, "failure", "looped", &(words.evidence)(hang));
    let case = |xml: &mut Writer<_>| {
        xml.create_element("testcase")
            .with_attribute(("name", &*hang.fingerprint))
            .write_inner_content(failure)
            .map(drop)
    };
    let attributes = [("name", "a loop that no input waited for"), ("tests", "1"), ("failures", "1")];
    xml.create_element("testsuite").with_attributes(attributes).write_inner_content(case).map(drop)
}

fn problem(xml: &mut Writer<impl Write>, kind: &str, message: &str, text: &str) -> io::Result<()> {
    xml.create_element(kind)
        .with_attribute(("message", message))
        .write_text_content(BytesText::new(text))
        .map(drop)
}
