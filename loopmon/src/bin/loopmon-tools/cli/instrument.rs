//! `loopmon instrument`

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use loopmon::cli::tools::instrument::Arguments;
use loopmon_instrument::{Instrumented, Language, Loop, Unparsed, instrument, local_includes, remove};
use serde::Serialize;
use similar::TextDiff;

use super::Globals;
use super::print::{self, Escaped, Table, words};
use crate::files;
use crate::model::SCHEMA;

const MOST_MEBIBYTES: u64 = 64;
const MOST_HEADERS: usize = 500;

#[derive(Default, Serialize)]
struct Report {
    schema: u32,
    file: String,
    changed: bool,
    loops: Vec<Loop>,
    unparsed: Vec<Unparsed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(arguments: &Arguments, globals: &Globals) -> Result<ExitCode> {
    let mut reports = Vec::new();
    for path in &arguments.files {
        let file = path.display().to_string();
        let mut report = Report { schema: SCHEMA, file, ..Report::default() };
        match process(path, arguments, &mut report) {
            Ok(diff) if globals.json => report.diff = diff.map(|diff| String::from_utf8_lossy(&diff).into()),
            Ok(diff) => print::unless_unread(io::stdout().write_all(&diff.unwrap_or_default()))?,
            Err(error) => {
                print::error(&format!("{} is left alone: {error:#}", report.file));
                report.error = Some(format!("{error:#}"));
            }
        }
        for Unparsed { line, function, reason } in &report.unparsed {
            let what = function.as_ref().map_or("a part".into(), |name| format!("`{name}`"));
            print::warning(&format!("{}:{line}: {what} is left out: {reason}", report.file));
        }
        reports.push(report);
    }
    if globals.json {
        print::unless_unread(print::json(&reports))?;
    } else if arguments.list {
        print::unless_unread(list(&reports))?;
    }
    if !arguments.remove {
        summarise(&reports, arguments.write);
    }
    Ok(if reports.iter().any(|report| report.error.is_some()) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// Returns the diff, if one is wanted.
fn process(path: &Path, arguments: &Arguments, report: &mut Report) -> Result<Option<Vec<u8>>> {
    let old = read(path)?;
    let language = Language::of(path).context("its extension is not that of C, C++ or Rust")?;
    let Instrumented { source: new, loops, unparsed } = match language {
        _ if arguments.remove => Instrumented { source: remove(&old, language)?, ..Instrumented::default() },
        Language::Rust => instrument(&old, language, &[])?,
        _ => instrument(&old, language, &headers(path, &old, &arguments.include))?,
    };
    (report.loops, report.unparsed) = (loops, unparsed);
    if new != old && arguments.write {
        replace(path, &new).context("it cannot be written")?;
    }
    report.changed = new != old;
    if !report.changed || arguments.write || arguments.list {
        return Ok(None);
    }
    let mut diff = Vec::new();
    TextDiff::from_lines(&old[..], &new[..])
        .unified_diff()
        .header(&report.file, &report.file)
        .to_writer(&mut diff)?;
    Ok(Some(diff))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    files::read(path, MOST_MEBIBYTES)
}

/// The files that it includes with quotes, and theirs, as far as they can be found.
fn headers(path: &Path, source: &[u8], folders: &[PathBuf]) -> Vec<Vec<u8>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut pending = vec![(path.to_owned(), local_includes(source))];
    while let Some((includer, names)) = pending.pop() {
        for name in names.iter().filter(|name| !name.ends_with("loopmon.h")) {
            let places = includer.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
            if let Some(header) = places.filter_map(|folder| folder.join(name).canonicalize().ok()).next()
                && seen.len() < MOST_HEADERS
                && seen.insert(header.clone())
                && let Ok(text) = read(&header)
            {
                pending.push((header, local_includes(&text)));
                found.push(text);
            }
        }
    }
    found
}

/// At once or not at all, through a link, and with the same owner and mode.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = path.canonicalize()?;
    let old = File::options().write(true).open(&path)?.metadata()?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().expect("a file has a folder"))?;
    draft.write_all(bytes)?;
    // Only root can give a file away.
    let _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
    draft.as_file().set_permissions(old.permissions())?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

fn list(reports: &[Report]) -> io::Result<()> {
    let mut table = Table::new(["PLACE", "FUNCTION", "LOOP", "CONDITION", "VARIABLES", "CLASS", "MARKERS"]);
    for (report, found) in
        reports.iter().flat_map(|report| report.loops.iter().map(move |found| (report, found)))
    {
        let skipped = found.skipped.iter().map(|why| format!("left out: {why}"));
        table.row([
            format!("{}:{}", report.file, found.line),
            found.function.clone().unwrap_or_default(),
            found.kind.into(),
            found.condition.clone(),
            found.variables.join(", "),
            if found.countable { "countable" } else { "uncountable" }.into(),
            found.markers.iter().cloned().chain(skipped).collect::<Vec<_>>().join("; "),
        ]);
    }
    table.write(&mut anstream::stdout().lock())
}

fn summarise(reports: &[Report], is_written: bool) {
    let loops = || reports.iter().flat_map(|report| &report.loops);
    let (all, countable) = (loops().count(), loops().filter(|found| found.countable).count());
    let marked = loops().filter(|found| !found.markers.is_empty()).count();
    let mut text = format!(
        "{}: {countable} countable, {marked} marked, {} with no variable to mark.",
        words::count(all, "loop", "loops"),
        all - countable - marked
    );
    let unparsed = reports.iter().map(|report| report.unparsed.len()).sum();
    if unparsed > 0 {
        text += &format!(" {} not parse.", words::count(unparsed, "place does", "places do"));
    }
    let changed = |is_rust: bool| {
        reports.iter().any(|report| report.changed && report.file.ends_with(".rs") == is_rust)
    };
    if is_written && changed(false) {
        text += " Compile with loopmon.h on the include path.";
    }
    if is_written && changed(true) {
        text += " Add the crate loopmon-markers to the dependencies.";
    }
    let _ = writeln!(io::stderr(), "{}", Escaped(&text));
}
