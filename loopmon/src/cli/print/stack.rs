//! A stack for a tired reader: the program's own frames in full, and a line for each stretch of anyone else's.

use super::words;
use crate::model::Frame;

const MOST_LINES: usize = 14;
/// A shorter stretch takes hardly more room in full.
const SHORTEST_FOLD: usize = 3;
/// The folders under which packages are installed, each in one of its own name.
const PACKAGE_FOLDERS: [&str; 7] = [
    "/site-packages/",
    "/dist-packages/",
    "/node_modules/",
    "/vendor/",
    "/gems/",
    "/pkg/mod/",
    "/usr/share/php/",
];
const FRAMEWORKS: [&str; 4] = ["org.apache.", "org.springframework.", "org.eclipse.", "io.netty."];

/// Innermost first. The frame of `holder`, and each with locals, is always shown.
pub fn lines(stack: &[Frame], holder: Option<&Frame>) -> Vec<String> {
    let is_managed = stack.iter().any(|frame| frame.module.is_none() && frame.function.is_some());
    let is_holder = |frame: &Frame| {
        holder.is_some_and(|holder| holder.function.is_some() && holder.function == frame.function)
    };
    let first_named = stack.iter().position(|frame| !is_managed || frame.module.is_none());
    let owner = |(depth, frame): (usize, &Frame)| {
        let is_kept = Some(depth) == first_named || is_holder(frame) || !frame.locals.is_empty();
        if is_kept { None } else { library(frame, is_managed) }
    };
    let owners: Vec<_> = stack.iter().enumerate().map(owner).zip(stack).collect();
    let (mut lines, mut shown) = (Vec::new(), 0);
    let most = if stack.iter().any(|frame| !frame.locals.is_empty()) { usize::MAX } else { MOST_LINES };
    for stretch in owners.chunk_by(|a, b| a.0.is_some() == b.0.is_some()) {
        let is_native_lead = is_managed && shown == 0 && stretch.len() > 1;
        if stretch[0].0.is_some() && (stretch.len() >= SHORTEST_FOLD || is_native_lead) && lines.len() < most
        {
            let mut names: Vec<String> = Vec::new();
            for name in stretch.iter().flat_map(|(name, _)| name) {
                names.extend((!names.contains(name)).then(|| name.clone()));
            }
            let inmost =
                stretch[0].1.function.as_ref().filter(|_| shown == 0).map(|name| format!(", in {name}"));
            lines.push(format!(
                "… {} frames of {}{}",
                stretch.len(),
                super::events::some_of(&names),
                inmost.unwrap_or_default()
            ));
            shown += stretch.len();
            continue;
        }
        for (_, frame) in stretch {
            if lines.len() < most {
                lines.push(words::frame(frame));
                lines
                    .extend(frame.locals.iter().map(|local| format!("    {} = {}", local.name, local.value)));
                shown += 1;
            }
        }
    }
    let hidden = stack.len() - shown;
    lines
        .extend((hidden > 0).then(|| format!("… and {}", words::count(hidden, "more frame", "more frames"))));
    lines
}

/// Whose frame it is, unless it is the program's.
fn library(frame: &Frame, is_managed: bool) -> Option<String> {
    if is_managed && frame.module.is_some() {
        return frame.module.clone();
    }
    let (file, function) =
        (frame.file.as_deref().unwrap_or_default(), frame.function.as_deref().unwrap_or_default());
    let package = PACKAGE_FOLDERS.iter().find_map(|folder| file.rsplit_once(folder)?.1.split('/').next());
    let standard = || frame.is_standard_library().then_some("the standard library");
    let namespace = || {
        FRAMEWORKS.iter().find(|start| function.starts_with(**start)).map(|start| start.trim_end_matches('.'))
    };
    package.or_else(standard).or_else(namespace).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(function: &str, file: &str) -> Frame {
        let (file, module) =
            if file.ends_with(".so") { (None, Some(file.into())) } else { (Some(file.into()), None) };
        Frame { function: Some(function.into()), file, module, ..Frame::default() }
    }

    #[test]
    fn only_the_programs_frames_and_the_holders_are_shown_in_full() {
        let django = frame("inner", "/venv/site-packages/django/core.py");
        let mut stack = vec![frame("memcpy", "libc.so"), frame("list_extend", "libpython.so")];
        stack.extend([
            frame("peek", "/venv/site-packages/toml/a.py"),
            frame("loads", "/venv/site-packages/toml/b.py"),
        ]);
        stack.extend([frame("view", "/srv/app.py")].into_iter().chain(vec![django; 30]));
        stack.push(frame("run", "/usr/lib/python3.11/threading.py"));
        let expected = [
            "… 2 frames of libc.so, libpython.so, in memcpy",
            "peek at /venv/site-packages/toml/a.py",
            "loads at /venv/site-packages/toml/b.py",
            "view at /srv/app.py",
            "… 31 frames of django, the standard library",
        ];
        assert_eq!(lines(&stack, Some(&stack[3])), expected);
    }

    #[test]
    fn a_long_stack_is_cut_off() {
        let lines = lines(&vec![frame("walk", "/srv/app.py"); 40], None);
        assert_eq!((lines.len(), lines[MOST_LINES].as_str()), (MOST_LINES + 1, "… and 26 more frames"));
    }
}
