//! Diagnoses many interleaved runs as their events arrive. It tells each change, and each run's end.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use loopmon_flow::{Answer, Diagnoser, Diagnosis, Instance, Model};
use serde_json::{Value, json};

use super::diagnose::{in_words, with_answer};
use crate::cli::print::Escaped;
use crate::cli::{Globals, print};
use crate::model::{SCHEMA, goes_by};

const LONGEST_LINE: u64 = 1 << 20;
const MOST_RUNS: usize = 100_000;

struct Follower<'a> {
    diagnoser: Diagnoser<'a>,
    root: &'a str,
    /// Each with the last answer about it.
    runs: HashMap<String, (Instance, Answer)>,
    is_json: bool,
}

pub fn follow<'a>(
    source: &Path,
    diagnoser: Diagnoser<'a>,
    model: &Model,
    root: &'a str,
    globals: &Globals,
) -> Result<()> {
    let input: Box<dyn Read> = match source.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(source).with_context(|| format!("cannot read {}", source.display()))?),
    };
    let (mut input, names) = (BufReader::new(input), Vec::from_iter(model.names()));
    let mut follower = Follower { diagnoser, root, runs: HashMap::new(), is_json: globals.json };
    for number in 1.. {
        let mut line = Vec::new();
        if input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let event = parse(encoding_rs::UTF_8.decode(&line).0.trim(), &names)
            .with_context(|| format!("line {number}"))?;
        event.map_or(Ok(()), |(instance, event)| follower.take(instance, &event))?;
    }
    let mut open = Vec::from_iter(std::mem::take(&mut follower.runs));
    open.sort_by(|a, b| a.0.cmp(&b.0));
    open.iter().try_for_each(|(instance, (_, answer))| follower.tell(instance, answer, false))
}

/// The instance and its event. Of a watch's events, only the calls that the file names count.
fn parse(line: &str, names: &[loopmon_flow::Name]) -> Result<Option<(String, String)>> {
    if !line.starts_with('{') {
        return match line.split([' ', '\t', ',', ';']).filter(|word| !word.is_empty()).collect::<Vec<_>>()[..]
        {
            [] => Ok(None),
            [instance, event] => Ok(Some((instance.into(), event.into()))),
            _ => bail!("expected an instance and an event"),
        };
    }
    let object: Value = serde_json::from_str(line)?;
    let text = |value: &Value| value.as_str().map_or(value.to_string(), Into::into);
    match (&object["instance"], object["event"].as_str(), object["function"].as_str()) {
        (Value::Null, Some("call"), Some(function)) => Ok(names
            .iter()
            .find(|name| goes_by(function, name))
            .map(|name| (text(&object["worker"]), name.to_string()))),
        (Value::Null, Some(_), _) if object["schema"].is_number() => Ok(None),
        (Value::Null, ..) | (_, None, _) => bail!("expected the keys `instance` and `event`"),
        (instance, Some(event), _) => Ok(Some((text(instance), event.into()))),
    }
}

impl Follower<'_> {
    fn take(&mut self, instance: String, event: &str) -> Result<()> {
        let known = self.runs.remove(&instance);
        // The flow's own name is its call returning.
        if event == self.root {
            return known
                .map_or(Ok(()), |(run, _)| self.tell(&instance, &self.diagnoser.answer(&run, true), true));
        }
        let start = self.diagnoser.start();
        let after = self.diagnoser.after(known.as_ref().map_or(&start, |(run, _)| run), event)?;
        let answer = self.diagnoser.answer(&after, false);
        // A thread serves one run after another.
        if let Some((run, told)) = known.as_ref().filter(|_| answer.diagnosis == Diagnosis::Unexpected)
            && self.diagnoser.expected(&start)?.contains(event)
        {
            let last = if told.may_end { &self.diagnoser.answer(run, true) } else { told };
            self.tell(&instance, last, told.may_end)?;
            return self.take(instance, event);
        }
        if answer.may_end && self.diagnoser.expected(&after)?.is_empty() {
            return self.tell(&instance, &self.diagnoser.answer(&after, true), true);
        }
        let before = known.map_or((Diagnosis::Normal, Vec::new()), |(_, told)| (told.diagnosis, told.faults));
        if before != (answer.diagnosis, answer.faults.clone()) {
            self.tell(&instance, &answer, false)?;
        }
        ensure!(
            self.runs.len() < MOST_RUNS,
            "{MOST_RUNS} runs are open, which is the limit; send `{}` to end one",
            self.root
        );
        self.runs.insert(instance, (after, answer));
        Ok(())
    }

    fn tell(&self, instance: &str, answer: &Answer, has_ended: bool) -> Result<()> {
        if self.is_json {
            return Ok(print::json(&with_answer(
                json!({"schema": SCHEMA, "instance": instance, "ended": has_ended}),
                answer,
            ))?);
        }
        Ok(writeln!(
            anstream::stdout(),
            "{} {} {}",
            Escaped(instance),
            if has_ended { "ended" } else { "so far" },
            in_words(answer)
        )?)
    }
}
