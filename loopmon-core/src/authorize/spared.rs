//! The processes and loops that are never acted on, whatever the verdict. Each function says why.

use wildmatch::WildMatch;

use crate::model::{
    ChainEnd, Circumstances, Incident, Observation, fingerprint, fingerprint_of_function, names_of, place_of,
};

pub fn process<'a>(
    process: &Circumstances,
    mut never: impl Iterator<Item = &'a WildMatch>,
) -> Option<String> {
    if process.identity.pid.0 == 1 {
        return Some("it is pid 1".into());
    }
    if process.is_kernel_thread {
        return Some("it is a kernel thread".into());
    }
    if process.is_loopmon {
        return Some("it is part of loopmon".into());
    }
    let path = process.executable.as_deref();
    let names = [Some(process.name.as_str()), path, path.and_then(|path| path.rsplit('/').next())];
    let is_listed = |glob: &&WildMatch| {
        let real =
            process.never_by_real_path.iter().filter(|(given, _)| given == *glob).map(|(_, real)| real);
        real.chain([*glob]).any(|form| names.iter().flatten().any(|name| form.matches(name)))
    };
    never.find(is_listed).map(|glob| format!("the process matches `{glob}` on the never list"))
}

pub fn mere_caller(look: &Observation) -> Option<String> {
    let is_held_up = look.evidence.deadlock.as_ref().is_some_and(|deadlock| !deadlock.is_cause);
    let chain =
        look.report.judgement.chain.as_ref().filter(|chain| chain.end == ChainEnd::Running || is_held_up)?;
    Some(format!("it is only a caller: {}", chain.summary))
}

/// The last look may have found another loop than the one that the incident has `recorded`.
pub fn ignored(
    ignore: &[WildMatch],
    look: &Observation,
    recorded: &Incident,
    process: &Circumstances,
) -> Option<String> {
    let thread = &look.report;
    let former = thread.judgement.former_place.as_ref().map(|former| fingerprint(&former.place));
    // One look at a stall may know the holder's loop, and another only its function.
    let holder = look.evidence.holder().filter(|_| !recorded.kind.rests_on_verdict());
    let of_call = holder.map(|holder| [fingerprint(&holder.place), fingerprint_of_function(&holder.place)]);
    let fingerprint = fingerprint(&place_of(thread));
    let frames = thread.judgement.place.iter().chain(&thread.judgement.stack);
    let functions = frames.filter_map(|frame| frame.function.as_deref());
    let functions = functions.chain(process.open_functions.iter().map(AsRef::as_ref)).flat_map(names_of);
    let mut names = functions
        .chain([&thread.name, &fingerprint, &recorded.fingerprint].map(String::as_str))
        .chain(former.iter().chain(of_call.iter().flatten()).map(String::as_str));
    if let Some(glob) = names.find_map(|name| ignore.iter().find(|glob| glob.matches(name))) {
        return Some(format!("it is ignored, by `{glob}`"));
    }
    let (glob, missing) =
        ignore.iter().find(|glob| !is_fingerprint(glob)).zip(missing_names(look, process))?;
    Some(format!("`{glob}` may ignore it, which cannot be told: {missing}"))
}

/// Why a function of the program may be on the stack without its name.
fn missing_names(look: &Observation, process: &Circumstances) -> Option<&'static str> {
    let (stack, evidence) = (&look.report.judgement.stack, &look.evidence);
    if evidence.is_stack_partial {
        return Some("only part of its stack could be read");
    }
    if evidence.replica.as_ref().is_some_and(|replica| replica.surroundings.is_interpreted) {
        let has_own_frames = stack.iter().any(|frame| frame.module.is_none() && frame.file.is_some());
        return (!has_own_frames).then_some("loopmon cannot read the names of this interpreter's functions");
    }
    if evidence.hint.is_some() {
        return Some("its runtime has not published the names of its functions");
    }
    let program = process.executable.as_deref().and_then(|path| path.rsplit('/').next());
    // The outermost frame is the entry point, which is none of the author's functions.
    let mut unnamed = stack.iter().rev().skip(1).filter(|frame| frame.function.is_none());
    let is_stripped = unnamed.any(|frame| frame.module.is_none() || frame.module.as_deref() == program);
    (is_stripped || place_of(&look.report).function.is_none())
        .then_some("some of its functions have no names")
}

fn is_fingerprint(glob: &WildMatch) -> bool {
    let text = glob.pattern_chars();
    text.len() == fingerprint(&Default::default()).len() && text.iter().all(char::is_ascii_hexdigit)
}

/// `while (1);` in `main` is a loop indeed, and its process is healthy. The clients of such a process are its
/// other threads', so they speak only against a loop on another thread.
pub fn keepalive(look: &Observation, process: &Circumstances) -> Option<String> {
    let serves_client =
        process.connections.count() > 0 && look.report.tid != process.identity.pid.main_thread();
    (look.signs.is_keepalive && process.open_functions.is_empty() && !serves_client).then(|| {
        "its loop is empty and serves no call or client, and other threads of the process are at work".into()
    })
}
