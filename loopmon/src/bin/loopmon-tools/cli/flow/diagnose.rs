//! `loopmon flow diagnose`

use std::io::Write;

use anyhow::{Result, ensure};
use loopmon::cli::tools::flow::Diagnose;
use loopmon_flow::{Answer, Diagnoser, Diagnosis, Outcome, diagnosability, unknown};
use serde_json::json;

use crate::cli::print::Escaped;
use crate::cli::{Globals, print};
use crate::model::SCHEMA;

pub fn run(arguments: &Diagnose, globals: &Globals) -> Result<()> {
    let (model, name) = (super::read(&arguments.file)?, arguments.name.as_str());
    let mut diagnoser = Diagnoser::new(&model, name)?;
    if let Some(source) = &arguments.stream {
        return super::stream::follow(source, diagnoser, &model, name, globals);
    }
    let finding = diagnosability(&model, name);
    let mut json = json!({"schema": SCHEMA, "flow": name});
    if finding.outcome != Outcome::Unchecked {
        json["diagnosable"] = (finding.outcome == Outcome::Holds).into();
    }
    let Some(events) = &arguments.events else {
        ensure!(finding.outcome != Outcome::Unchecked, "{}", finding.detail);
        finding.counterexample.iter().for_each(|run| json["counterexample"] = json!(run));
        return Ok(if globals.json {
            print::json(&json)
        } else {
            super::check::show(&mut anstream::stdout(), &finding)
        }?);
    };

    let (mut instance, mut surprise) = (diagnoser.start(), String::new());
    for (number, event) in
        (1..).zip(events.iter().map(|event| event.trim()).filter(|event| !event.is_empty()))
    {
        let after = diagnoser.after(&instance, event)?;
        if diagnoser.answer(&after, false).diagnosis == Diagnosis::Unexpected {
            let expected = Vec::from_iter(diagnoser.expected(&instance)?);
            (json["unexpected_at"], json["expected"]) =
                (number.into(), expected.iter().map(|name| &**name).collect());
            surprise = match (model.names().contains(event), &expected[..]) {
                (false, _) => format!(": {}", unknown("step", event, model.names())),
                (true, []) => format!(": event {number}, `{event}`, comes after the end"),
                (true, _) => {
                    format!(": event {number} is `{event}`, where `{}` could come", expected.join("` or `"))
                }
            };
            instance = after;
            break;
        }
        instance = after;
    }
    let answer = diagnoser.answer(&instance, arguments.complete);
    if globals.json {
        return Ok(print::json(&with_answer(json, &answer))?);
    }
    let caveat = if finding.outcome == Outcome::Fails {
        "\nThe flow is not diagnosable: some of its faults never show."
    } else {
        ""
    };
    Ok(writeln!(anstream::stdout(), "{}{}{caveat}", in_words(&answer), Escaped(&surprise))?)
}

pub fn with_answer(mut json: serde_json::Value, answer: &Answer) -> serde_json::Value {
    json.as_object_mut()
        .into_iter()
        .for_each(|all| all.extend(json!(answer).as_object().cloned().unwrap_or_default()));
    json
}

pub fn in_words(answer: &Answer) -> String {
    let listed = |names: &[String], word| format!("`{}`", names.join(&format!("` {word} `")));
    match answer.diagnosis {
        Diagnosis::Normal => "normal: no fault has happened".into(),
        Diagnosis::Possible => format!("possible: {} may have happened", listed(&answer.faults, "or")),
        Diagnosis::Failed if answer.certain.is_empty() => {
            format!("failed: {} has happened", listed(&answer.faults, "or"))
        }
        Diagnosis::Failed => format!("failed: {} happened", listed(&answer.certain, "and")),
        Diagnosis::Unexpected => "unexpected: no run shows these events".into(),
    }
}
