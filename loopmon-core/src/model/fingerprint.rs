//! A loop's name across hosts.

use std::path::Path;

use super::{Frame, HoldingCall, ThreadReport, Verdict};

/// Where the loop is, or failing that, where the thread was.
pub fn place_of(report: &ThreadReport) -> Frame {
    let judgement = &report.judgement;
    let waiting = own_frame(&judgement.stack).filter(|_| judgement.verdict == Verdict::Deadlocked);
    judgement.place.as_ref().or(waiting).or(judgement.stack.first()).cloned().unwrap_or_default()
}

/// The innermost frame that is neither the system's, a runtime's nor the standard library's.
pub fn own_frame(stack: &[Frame]) -> Option<&Frame> {
    let is_managed = |frame: &Frame| frame.module.is_none() && frame.function.is_some();
    let first = stack.iter().position(is_managed).unwrap_or(0);
    let is_rusts = |name: &str| ["std::", "core::", "<std::"].iter().any(|start| name.starts_with(start));
    stack[first..].iter().find(|frame| {
        !frame.is_system() && !frame.is_standard_library() && !frame.function.as_deref().is_some_and(is_rusts)
    })
}

/// The fingerprint of a loop or a timeout. One that symbols or a perf map give stays what it has always been.
pub fn fingerprint_of(report: &ThreadReport) -> String {
    let named = report.judgement.former_place.as_ref().filter(|former| former.is_named);
    named.map_or_else(|| fingerprint(&place_of(report)), |former| fingerprint(&former.place))
}

/// The fingerprint of a call without a loop verdict. Its line and its offset are only where a sample happened to
/// land, unless the holder's loop is known.
pub fn fingerprint_of_call(report: &ThreadReport, holder: Option<&HoldingCall>) -> String {
    match holder {
        Some(holder) if holder.is_in_loop => fingerprint(&holder.place),
        Some(holder) => fingerprint_of_function(&holder.place),
        None => fingerprint_of_function(&place_of(report)),
    }
}

/// The functions of one module that have no names share it.
pub fn fingerprint_of_function(place: &Frame) -> String {
    let home = file_name(place).or(place.module.as_deref()).unwrap_or_default();
    digest(format!("{}\0{home}\0", place.function.as_deref().unwrap_or_default()))
}

/// Two looks at one loop can name different lines of it. Without names, nearness stands in for the function.
pub fn is_same_code(a: &Frame, b: &Frame) -> bool {
    const NEAR: u64 = 4096;
    let offset = |frame: &Frame| u64::from_str_radix(frame.offset.as_ref()?.strip_prefix("0x")?, 16).ok();
    let is_near = offset(a).zip(offset(b)).is_none_or(|(a, b)| a.abs_diff(b) < NEAR);
    (&a.function, &a.module) == (&b.function, &b.module)
        && (a.function.is_some() || a.module.is_none() || is_near)
}

/// Built from what does not depend on where the program is installed or loaded. Where the source is
/// known the build does not matter either, so that a loop keeps its name across releases.
pub fn fingerprint(place: &Frame) -> String {
    let function = place.function.as_deref().unwrap_or_default();
    let identity = match (file_name(place), place.line) {
        (Some(file), Some(line)) => format!("{function}\0{file}\0{line}"),
        _ if place.function.is_some() => {
            format!("{function}\0{}", place.module.as_deref().unwrap_or_default())
        }
        // Generated code has an address and nothing else, and that differs in every process.
        _ => match (&place.module, &place.offset) {
            (Some(module), Some(offset)) => format!("\0{module}\0{offset}"),
            _ => String::new(),
        },
    };
    digest(identity)
}

fn file_name(place: &Frame) -> Option<&str> {
    Path::new(place.file.as_deref()?).file_name()?.to_str()
}

fn digest(identity: String) -> String {
    sha1_smol::Sha1::from(identity).digest().to_string()[..12].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(file: &str, line: u32, offset: &str) -> Frame {
        let text = |text: &str| Some(text.to_owned());
        Frame {
            function: text("calc1"),
            file: text(file),
            line: Some(line),
            module: text("api"),
            offset: text(offset),
            locals: Vec::new(),
        }
    }

    #[test]
    fn only_the_source_line_counts() {
        let name = fingerprint(&place("/a/service.c", 14, "0x10"));
        assert_eq!(name, fingerprint(&place("/b/service.c", 14, "0x99")));
        assert_ne!(name, fingerprint(&place("/a/service.c", 15, "0x10")));
    }

    /// Operators keep fingerprints in `--ignore`, so they must not change between releases.
    #[test]
    fn is_stable() {
        assert_eq!(fingerprint(&place("service.c", 14, "0x10")), "059f2ce8b8a4");
    }
}
