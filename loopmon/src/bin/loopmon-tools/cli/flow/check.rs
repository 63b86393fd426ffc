//! `loopmon flow check`

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use loopmon_flow::{Finding, Outcome, check, check_replacement};
use serde_json::json;

use crate::cli::print::Escaped;
use crate::cli::print::style::{BAD, DOUBTFUL, GOOD};
use crate::cli::{Globals, print};
use crate::model::SCHEMA;

const CHECK_FAILED: u8 = 3;

pub fn run(file: &Path, older: Option<&Path>, globals: &Globals) -> Result<ExitCode> {
    let (model, older) = (super::read(file)?, older.map(super::read).transpose()?);
    let mut findings = check(&model);
    findings.extend(older.iter().flat_map(|older| check_replacement(&model, older)));
    let first = |outcome| findings.iter().find(|finding| finding.outcome == outcome);
    let (failed, unchecked) = (first(Outcome::Fails), first(Outcome::Unchecked));
    print::unless_unread(if globals.json {
        print::json(&json!({"schema": SCHEMA, "ok": failed.or(unchecked).is_none(), "checks": findings}))
    } else {
        findings.iter().try_for_each(|finding| show(&mut anstream::stdout(), finding))
    })?;
    match (failed, unchecked) {
        (Some(_), _) => Ok(ExitCode::from(CHECK_FAILED)),
        (None, Some(finding)) => anyhow::bail!("`{}` could not be checked: {}", finding.name, finding.detail),
        (None, None) => Ok(ExitCode::SUCCESS),
    }
}

pub fn show(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let (colour, word) = match finding.outcome {
        Outcome::Holds => (GOOD, "holds"),
        Outcome::Fails => (BAD, "fails"),
        Outcome::Note => (DOUBTFUL, "note"),
        Outcome::Unchecked => (DOUBTFUL, "unchecked"),
    };
    writeln!(
        out,
        "{colour}{word:10}{colour:#}{}: {}",
        finding.kind.replace('_', " "),
        Escaped(&finding.name)
    )?;
    let steps = |steps: &Vec<String>| if steps.is_empty() { "(no step)".into() } else { steps.join(", ") };
    let mut detail = finding.detail.clone();
    detail.extend(
        finding
            .counterexample
            .iter()
            .filter(|_| !finding.detail.contains('→'))
            .map(|run| format!(": {}", steps(run))),
    );
    detail.extend(finding.repeating.iter().map(|cycle| format!(", and then for ever {}", steps(cycle))));
    if detail.is_empty() { Ok(()) } else { writeln!(out, "{:10}{}", "", Escaped(&detail)) }
}
