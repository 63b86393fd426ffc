//! Everything that is known about one thread.

use std::io::{self, Write};

use super::style::{self, FAINT, STRONG};
use super::{Escaped, words};
use crate::model::{Judgement, ThreadReport};

/// Where a field's text starts.
const INDENT: usize = 13;

pub fn thread(out: &mut impl Write, thread: &ThreadReport) -> io::Result<()> {
    let verdict = thread.judgement.verdict;
    let colour = style::verdict(verdict);
    let cpu = thread.cpu_percent.map(|percent| format!(", {percent:.0}% CPU")).unwrap_or_default();
    let (tid, name) = (thread.tid, Escaped(&thread.name));
    writeln!(out, "{STRONG}thread {tid} ({name}){STRONG:#}: {colour}{verdict}{colour:#}{cpu}")?;
    grounds(out, &thread.judgement)?;
    stack(out, &thread.judgement)
}

pub fn grounds(out: &mut impl Write, judgement: &Judgement) -> io::Result<()> {
    field(out, "loop", judgement.place.iter().map(words::frame))?;
    field(out, "progress", words::progress(judgement))?;
    field(out, "reason", [&judgement.reason])?;
    field(out, "waits", judgement.chain.iter().flat_map(words::chain))?;
    field(out, "variables", judgement.variables.iter().map(words::variable))?;
    field(out, "unless", &judgement.unless)?;
    field(out, "statement", &judgement.statement)
}

pub fn stack(out: &mut impl Write, judgement: &Judgement) -> io::Result<()> {
    field(out, "stack", super::stack::lines(&judgement.stack, judgement.place.as_ref()))?;
    field(out, "hint", &judgement.hint)
}

/// A label with its lines, which are escaped here. With no lines, nothing is written.
pub fn field(
    out: &mut impl Write,
    mut label: &str,
    lines: impl IntoIterator<Item: AsRef<str>>,
) -> io::Result<()> {
    for line in lines {
        writeln!(out, "  {FAINT}{label:width$}{FAINT:#}{}", Escaped(line.as_ref()), width = INDENT - 2)?;
        label = "";
    }
    Ok(())
}
