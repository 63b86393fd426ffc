//! The reasons not to act, whatever the verdict.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wildmatch::WildMatch;

use super::{fingerprint, place_of};
use crate::model::{ChainEnd, Incident, Policy, RateLimit, ThreadReport, names_of};

/// The process that would be signalled, as it is now.
#[derive(Clone, Debug)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub executable: Option<&'a Path>,
    pub is_kernel_thread: bool,
    /// loopmon itself, or one of its confined helpers.
    pub is_loopmon: bool,
    /// What the last look found, which may be another loop than the incident opened with.
    pub thread: &'a ThreadReport,
    /// Every timed call that is open on the looping thread.
    pub open_functions: &'a [String],
}

/// Why the action must be withheld, if it must. `never` holds for every watch.
pub fn objection(
    policy: &Policy,
    never: &[WildMatch],
    incident: &Incident,
    subject: &Subject,
) -> Option<String> {
    if incident.pid.0 == 1 {
        return Some("it is pid 1".into());
    }
    if subject.is_kernel_thread {
        return Some("it is a kernel thread".into());
    }
    if subject.is_loopmon {
        return Some("it is part of loopmon".into());
    }

    let path = subject.executable.map(|path| path.to_string_lossy());
    let path = path.as_deref().map(crate::process::without_deleted);
    let process_names = [Some(subject.name), path, path.and_then(|path| path.rsplit('/').next())];
    let is_listed = |glob: &&WildMatch| {
        let forms = [(*glob).clone(), with_links_followed(glob)];
        first_match(&forms, process_names.into_iter().flatten()).is_some()
    };
    if let Some(glob) = policy.never.iter().chain(never).find(is_listed) {
        return Some(format!("the process matches `{glob}` on the never list"));
    }

    let fingerprint = fingerprint(&place_of(subject.thread));
    let judgement = &subject.thread.judgement;
    if let Some(chain) = judgement.chain.as_ref().filter(|chain| chain.end == ChainEnd::Running) {
        return Some(format!("it is only a caller: {}", chain.summary));
    }
    let functions = (judgement.place.iter().chain(&judgement.stack))
        .filter_map(|frame| frame.function.as_deref())
        .chain(subject.open_functions.iter().map(String::as_str))
        .flat_map(names_of);
    let loop_names =
        functions.chain([&subject.thread.name, &fingerprint, &incident.fingerprint].map(String::as_str));
    first_match(&policy.ignore, loop_names).map(|glob| format!("it is ignored, by `{glob}`"))
}

fn first_match<'a, 'b>(
    globs: &'a [WildMatch],
    mut names: impl Iterator<Item = &'b str>,
) -> Option<&'a WildMatch> {
    names.find_map(|name| globs.iter().find(|glob| glob.matches(name)))
}

/// The kernel gives an executable's real path, and users write `/usr/bin/python3` or `/bin/*`.
fn with_links_followed(glob: &WildMatch) -> WildMatch {
    let text = glob.to_string();
    let mut leads = Path::new(&text).ancestors().filter(|lead| lead.is_absolute());
    let real = leads.find_map(|lead| {
        let rest = Path::new(&text).strip_prefix(lead).ok()?;
        Some(lead.canonicalize().ok()?.components().chain(rest.components()).collect::<PathBuf>())
    });
    real.map_or(glob.clone(), |real| WildMatch::new(&real.to_string_lossy()))
}

/// Stops a restart storm, in which each new worker takes the same input and loops in its turn.
#[derive(Debug, Default)]
pub struct RateLimiter {
    actions: VecDeque<Duration>,
}

impl RateLimiter {
    /// Counts an action at `now`, or says why there must be none.
    pub fn admit(&mut self, limit: RateLimit, now: Duration) -> Result<(), String> {
        while self.actions.pop_front_if(|&mut at| now - at >= limit.window).is_some() {}
        if self.actions.len() >= limit.actions {
            let window = humantime::format_duration(limit.window);
            return Err(format!("the watch has reached its rate limit of {} in {window}", limit.actions));
        }
        self.actions.push_back(now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_limit_admits_again_as_its_window_moves_on() {
        let limit = RateLimit { actions: 2, window: Duration::from_secs(10) };
        let mut limiter = RateLimiter::default();
        let admitted =
            [0, 1, 2, 9, 10, 10, 11].map(|at| limiter.admit(limit, Duration::from_secs(at)).is_ok());
        assert_eq!(admitted, [true, true, false, false, true, false, true]);
    }

    #[test]
    fn an_ignored_loop_is_spared_within_another_loops_incident() {
        let incident = Incident::example();
        let mut thread = incident.thread.clone();
        thread.judgement.place.as_mut().unwrap().line = Some(999);
        let policy =
            Policy { ignore: vec![WildMatch::new(&fingerprint(&place_of(&thread)))], ..Policy::default() };
        let subject = |thread| Subject {
            name: "api",
            executable: None,
            is_kernel_thread: false,
            is_loopmon: false,
            thread,
            open_functions: &[],
        };
        assert!(objection(&policy, &[], &incident, &subject(&incident.thread)).is_none());
        assert!(objection(&policy, &[], &incident, &subject(&thread)).is_some());
    }

    #[test]
    fn a_never_entry_holds_through_a_link() {
        let program = std::env::current_exe().unwrap();
        let name = program.file_name().unwrap().to_string_lossy();
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(program.parent().unwrap(), folder.path().join("bin")).unwrap();
        for glob in ["/proc/self/exe".into(), format!("{}/bin/{}*", folder.path().display(), &name[..3])] {
            assert!(
                with_links_followed(&WildMatch::new(&glob)).matches(&program.to_string_lossy()),
                "{glob}"
            );
        }
    }

    #[test]
    fn a_function_goes_by_its_trailing_segments() {
        let globs = [WildMatch::new("handle")];
        assert!(first_match(&globs, names_of("app::api::handle")).is_some());
        assert!(first_match(&globs, names_of("main.handle")).is_some());
        assert!(first_match(&globs, names_of("app::mishandle")).is_none());
    }
}
