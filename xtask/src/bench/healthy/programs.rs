//! The programs in `tests/healthy`: finding them, halving them, and building them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use loopmon_tests::{Fixture, as_owner, cache_folder};

use crate::shell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Half {
    /// The programs to study while changing the verdicts
    Development,
    /// The programs to run only when a change is finished
    HeldOut,
}

impl Half {
    /// The parity of the name's FNV-1a hash. The standard library's hash may change between releases.
    fn of(name: &str) -> Self {
        let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = name.bytes().fold(0x811c_9dc5, mix);
        if hash.count_ones().is_multiple_of(2) { Self::Development } else { Self::HeldOut }
    }
}

pub struct Program {
    /// The name of its folder.
    pub language: String,
    /// Its path below `tests/healthy`.
    pub name: String,
    source: PathBuf,
}

/// Every program, in the order of their names.
pub fn all() -> Result<Vec<Program>> {
    let mut programs = Vec::new();
    for folder in entries(&shell::workspace().join("tests/healthy"))?.iter().filter(|path| path.is_dir()) {
        let language = last_part(folder);
        for source in entries(folder)? {
            let name = format!("{language}/{}", last_part(&source));
            programs.push(Program { language: language.clone(), name, source });
        }
    }
    programs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(programs)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    entries.map(|entry| Ok(entry?.path())).collect()
}

fn last_part(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Compiles the Java programs among these together, since starting `javac` takes longer than its work.
pub fn compile_java(programs: &[Program]) -> Result<()> {
    let java = programs.iter().filter(|program| program.language == "java");
    let sources: Vec<_> = java.map(|program| &program.source).collect();
    if !sources.is_empty() {
        shell::read(as_owner(Command::new("javac").arg("-d").arg(java_classes()).args(sources)))?;
    }
    Ok(())
}

fn java_classes() -> PathBuf {
    cache_folder("healthy-classes")
}

impl Program {
    pub fn half(&self) -> Half {
        Half::of(&self.name)
    }

    /// Builds it if that is still to do, and returns the command that starts it.
    pub fn command(&self) -> Result<Command> {
        let interpreted_by = |interpreter: &str| {
            let mut command = Command::new(interpreter);
            command.arg(&self.source);
            command
        };
        Ok(match self.language.as_str() {
            "c" | "cpp" | "go" | "rust" => {
                Command::new(Fixture::new(&format!("../healthy/{}", self.name)).build())
            }
            "java" => {
                let mut command = Command::new("java");
                command.arg("-cp").arg(java_classes()).args(self.source.file_stem());
                command
            }
            "javascript" => interpreted_by("node"),
            "python" => interpreted_by("python3"),
            "perl" | "php" | "ruby" => interpreted_by(&self.language),
            other => bail!("the benchmark cannot run programs in `{other}`"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_halves_follow_the_published_hash() {
        // FNV-1a's test vectors give 0xe40c292c, with 12 bits set, and 0xbf9cf968, with 20.
        assert_eq!(Half::of("a"), Half::Development);
        assert_eq!(Half::of("foobar"), Half::Development);
        // The hash of nothing is 0x811c9dc5, with 14, and that of "b" is 0xe70c2de5, with 17.
        assert_eq!(Half::of(""), Half::Development);
        assert_eq!(Half::of("b"), Half::HeldOut);
    }

    #[test]
    fn every_language_is_in_both_halves() {
        let programs = all().unwrap();
        for program in &programs {
            let is_opposite =
                |other: &Program| other.language == program.language && other.half() != program.half();
            assert!(programs.iter().any(is_opposite), "all of {} is in one half", program.language);
        }
    }
}
