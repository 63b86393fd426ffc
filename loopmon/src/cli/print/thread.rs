//! Everything that is known about one thread.

use std::io::{self, Write};

use super::style::{self, FAINT, STRONG};
use super::{Escaped, words};
use crate::model::{Judgement, Party, Pid, ThreadReport, Verdict};

/// Where a field's text starts.
const INDENT: usize = 13;

pub fn thread(out: &mut impl Write, thread: &ThreadReport) -> io::Result<()> {
    let verdict = thread.judgement.verdict;
    let colour = style::verdict(verdict);
    let cpu = thread.cpu_percent.map(|percent| format!(", {percent:.0}% CPU")).unwrap_or_default();
    let is_goroutine = verdict == Verdict::Deadlocked && thread.name.starts_with("goroutine ");
    let title =
        if is_goroutine { thread.name.clone() } else { format!("thread {} ({})", thread.tid, thread.name) };
    writeln!(out, "{STRONG}{}{STRONG:#}: {colour}{verdict}{colour:#}{cpu}", Escaped(&title))?;
    grounds(out, &thread.judgement)?;
    stack(out, &thread.judgement)
}

/// Another thread of a deadlock, as someone in process `here` would name it.
pub fn party(out: &mut impl Write, party: &Party, here: Pid) -> io::Result<()> {
    let colour = style::verdict(Verdict::Deadlocked);
    writeln!(out, "\n{STRONG}{}{STRONG:#}: {colour}deadlocked{colour:#}", Escaped(&party.title(here)))?;
    field(out, "reason", [format!("it waits for {}", party.waits_for)])?;
    field(out, "stack", super::stack::lines(&party.stack, None))
}

pub fn grounds(out: &mut impl Write, judgement: &Judgement) -> io::Result<()> {
    field(out, "loop", judgement.place.iter().map(words::frame))?;
    field(out, "progress", words::progress(judgement))?;
    field(out, "reason", [&judgement.reason])?;
    // The reason already says what a deadlocked thread itself waits for.
    let lines = if judgement.verdict == Verdict::Deadlocked { 1 } else { usize::MAX };
    let chain = judgement.chain.iter().filter(|chain| lines > 1 || chain.links.len() > 2);
    field(out, "waits", chain.flat_map(words::chain).take(lines))?;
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
