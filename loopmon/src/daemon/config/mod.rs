//! The agent's configuration file.

mod table;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use loopmon_core::Settings;
use loopmon_core::schedule::Budget;
use nix::unistd::{Gid, Group};

use self::table::{Mistake, Setting, Table};
use crate::model::{Hooks, Policy, Target, WatchSpec, settings};
use crate::{files, trust};

const MOST_MEBIBYTES: u64 = 1;
const LONGEST_NAME: usize = 64;
const TARGETS: [&str; 4] = ["exe", "unit", "cgroup", "host"];

#[derive(Debug, PartialEq)]
pub struct Config {
    pub watches: Vec<WatchSpec>,
    pub settings: Settings,
    pub readers: Option<Gid>,
    pub retention: Duration,
    pub metrics: Option<SocketAddr>,
}

impl Default for Config {
    fn default() -> Self {
        let (watches, settings, readers, metrics) = Default::default();
        Self { watches, settings, readers, metrics, retention: Duration::from_secs(90 * 24 * 3600) }
    }
}

pub fn read(path: &Path) -> Result<Config> {
    let name = path.display();
    // The usual way to give a program an empty file.
    if path == Path::new("/dev/null") {
        return Ok(Config::default());
    }
    let bytes = files::read(&trust::check_file(path)?, MOST_MEBIBYTES)?;
    // A byte order mark overrides the encoding.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    parse(&text).map_err(|mistake| anyhow!("{name}, line {}: {}", mistake.line(&text), mistake.message))
}

fn parse(text: &str) -> Result<Config, Mistake> {
    let document = table::parse(text)?;
    let mut config = Config::default();
    for setting in Table::of(&document).settings(&[
        "watch",
        "never",
        "hooks",
        "inspection",
        "readers",
        "retention",
        "metrics",
    ])? {
        match setting.name {
            "watch" => config.watches = watches(&setting)?,
            "never" => config.settings.never = settings::globs(&setting.texts()?),
            "hooks" => config.settings.hooks = hooks(&setting)?,
            "inspection" => config.settings.budget = budget(&setting)?,
            "readers" => config.readers = Some(setting.parse(group)?),
            "retention" => config.retention = setting.parse(positive_duration)?,
            _ => config.metrics = Some(setting.parse(address)?),
        }
    }
    Ok(config)
}

fn watches(setting: &Setting) -> Result<Vec<WatchSpec>, Mistake> {
    let mut watches: Vec<WatchSpec> = Vec::new();
    for table in setting.tables()? {
        let new = watch(&table)?;
        if let Some(old) = watches.iter().find(|old| old.target == new.target) {
            return Err(table.mistake(format!("the watch `{}` already has {}", old.name, old.target)));
        }
        if watches.iter().any(|old| old.name == new.name) {
            return Err(
                table.mistake(format!("two watches are called `{}`; give each its own `name`", new.name))
            );
        }
        watches.push(new);
    }
    Ok(watches)
}

fn watch(table: &Table) -> Result<WatchSpec, Mistake> {
    let (mut name, mut target, mut functions, mut policy) = (None, None, Vec::new(), Policy::default());
    let known = ["name", "functions"]
        .into_iter()
        .chain(TARGETS)
        .chain(Policy::SETTINGS.iter().map(|setting| setting.name));
    for setting in table.settings(&known.collect::<Vec<_>>())? {
        let named = match setting.name {
            "name" => {
                name = Some(setting.parse(watch_name)?);
                continue;
            }
            "functions" => {
                functions = setting.texts()?;
                continue;
            }
            "exe" => Target::Exe(setting.parse(absolute_path)?),
            "unit" => Target::Unit(setting.parse(settings::unit)?),
            "cgroup" => Target::Cgroup(setting.parse(absolute_path)?),
            "host" if setting.is_true()? => Target::Host,
            "host" => continue,
            key => {
                policy.set(key, &setting.texts()?).map_err(|why| setting.mistake(why))?;
                continue;
            }
        };
        if target.replace(named).is_some() {
            return Err(setting.mistake("a watch has one target; write a [[watch]] for each"));
        }
    }
    let target = target.ok_or_else(|| {
        table.mistake("this watch has no target; give `exe`, `unit`, `cgroup` or `host = true`")
    })?;
    let spec = WatchSpec { name: name.unwrap_or_else(|| target.default_name()), target, functions, policy };
    spec.check().map_err(|why| table.mistake(why))?;
    Ok(spec)
}

fn hooks(setting: &Setting) -> Result<Hooks, Mistake> {
    let mut hooks = Hooks::default();
    for setting in setting.table()?.settings(&["before", "after", "deadline"])? {
        match setting.name {
            "before" => hooks.before = command(&setting)?,
            "after" => hooks.after = command(&setting)?,
            _ => hooks.deadline = setting.parse(hook_deadline)?,
        }
    }
    Ok(hooks)
}

fn budget(setting: &Setting) -> Result<Budget, Mistake> {
    let mut budget = Budget::default();
    for setting in setting.table()?.settings(&["cpu", "memory"])? {
        match setting.name {
            "cpu" => budget.cpu_percent = setting.parse(settings::share_of_core)?,
            _ => budget.memory = setting.parse(settings::memory)?,
        }
    }
    Ok(budget)
}

fn command(setting: &Setting) -> Result<Vec<String>, Mistake> {
    let words = setting.texts()?;
    let Some(program) = words.first() else { return Ok(words) };
    let checked = absolute_path(program)
        .and_then(|path| trust::check_file(&path).map_err(|error| format!("{error:#}")));
    let checked =
        checked.and_then(|path| which::which(path).map_err(|_| format!("{program} is not executable")));
    let form = if program.contains(' ') {
        "; there is no shell, so write [\"/path/to/program\", \"argument\"]"
    } else {
        ""
    };
    checked.map(|_| words).map_err(|why| setting.mistake(format!("{why}{form}")))
}

fn hook_deadline(text: &str) -> Result<Duration, String> {
    let deadline = Some(positive_duration(text)?).filter(|&deadline| deadline <= Hooks::LONGEST_DEADLINE);
    deadline.ok_or_else(|| {
        format!("a hook can have {} at most", humantime::format_duration(Hooks::LONGEST_DEADLINE))
    })
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(settings::duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or("it must be more than zero".into())
}

fn absolute_path(text: &str) -> Result<PathBuf, String> {
    if text.starts_with('/') { Ok(text.into()) } else { Err("expected a path that starts with /".into()) }
}

fn watch_name(text: &str) -> Result<String, String> {
    let is_fit = (1..=LONGEST_NAME).contains(&text.chars().count()) && !text.contains(char::is_control);
    if is_fit { Ok(text.into()) } else { Err(format!("a name has 1 to {LONGEST_NAME} printable characters")) }
}

fn group(text: &str) -> Result<Gid, String> {
    let by_name = Group::from_name(text).ok().flatten().map(|group| group.gid);
    let by_number = || text.parse().ok().filter(|&number| number != u32::MAX).map(Gid::from_raw);
    by_name
        .or_else(by_number)
        .ok_or_else(|| format!("there is no group `{text}`; `addgroup --system {text}` makes it"))
}

fn address(text: &str) -> Result<SocketAddr, String> {
    text.parse().map_err(|_| "expected an address and a port, such as \"127.0.0.1:9477\"".into())
}
