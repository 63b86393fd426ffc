//! Small C loops whose fate is known by construction, from a seed.
//!
//! A kind decides what a loop tests and how it steps. Its syntax, its other work, how its constants reach it and
//! its optimisation level are drawn separately, and cannot change its fate.

mod builder;
mod floats;
mod integers;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fmt, fs};

use self::builder::{Builder, Parts};
use crate::{Check, Host, Process};

const BATCH: usize = 100;
/// CPU time for a loop to settle into its pattern.
const WARM_UP: Duration = Duration::from_millis(30);

type Kind = fn(&mut Builder) -> Parts;

const KINDS: [(&str, Kind); 13] = [
    ("not_equal", integers::not_equal),
    ("inclusive_bound", integers::inclusive_bound),
    ("narrow_counter", integers::narrow_counter),
    ("wrong_direction", integers::wrong_direction),
    ("chase", integers::chase),
    ("skipped_step", integers::skipped_step),
    ("generator", integers::generator),
    ("early_exit", integers::early_exit),
    ("nested", integers::nested),
    ("float_step", floats::step),
    ("float_equal", floats::equal),
    ("float_decay", floats::decay),
    ("float_nan", floats::nan),
];

/// Each kind once with each fate.
pub const ONE_OF_EACH: u64 = 2 * KINDS.len() as u64;

const PRELUDE: &str = r#"#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
/* Hides a value from the optimiser. It is also a side effect, without which C lets a loop be assumed to end. */
#define OPAQUE(x) __asm__ volatile("" : "+r"(x))
#define OPAQUE_FLOAT(x) __asm__ volatile("" : "+x"(x))
static volatile uint64_t sink, table[64];
__attribute__((noipa)) static uint64_t mix(uint64_t x) { return x * 0x9e3779b97f4a7c15u + 1; }
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Finite,
    /// It never ends, or only when a 64-bit counter wraps, after decades.
    Endless,
}

/// How long the finite loops are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// From seconds to hours, to be caught running.
    Long,
    /// A few thousand passes, to test the generator itself.
    Short,
}

pub struct Loop {
    pub number: u64,
    pub kind: &'static str,
    pub fate: Fate,
    level: &'static str,
    /// One C function.
    pub source: String,
}

impl Loop {
    /// It depends on no other loop, so that one can be run again by itself.
    pub fn new(seed: u64, number: u64, length: Length) -> Self {
        let (kind, make) = KINDS[(number / 2) as usize % KINDS.len()];
        let fate = if number.is_multiple_of(2) { Fate::Finite } else { Fate::Endless };
        let mut builder = Builder::new(seed, number, fate, length);
        let level = builder.pick(&["-O0", "-O2"]);
        let parts = make(&mut builder);
        Self { number, kind, fate, level, source: builder.function(&format!("loop_{number}"), parts) }
    }

    #[track_caller]
    pub fn start(&self, program: &Path) -> Process {
        Process::start(Command::new(program).arg(self.number.to_string()))
    }

    /// `None` if it ended before the check did.
    #[track_caller]
    pub fn check(&self, host: &Host, program: &Path) -> Option<Check> {
        let mut target = self.start(program);
        target.let_run(WARM_UP);
        let check = target.is_running().then(|| host.check(&target, ""))?;
        (target.is_running() || check.verdict() != "busy").then_some(check)
    }
}

impl fmt::Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "loop {} ({}, {})", self.number, self.kind, self.level)
    }
}

/// Each loop with the program that holds it. A batch is compiled when its turn comes.
pub fn compile<'a>(
    host: &Host,
    loops: &'a [Loop],
    flags: &[&str],
) -> impl Iterator<Item = (&'a Loop, PathBuf)> {
    loops.chunks(BATCH).flat_map(move |batch| {
        let [plain, optimised] = ["-O0", "-O2"].map(|level| compile_batch(host, batch, level, flags));
        batch.iter().map(move |one| (one, if one.level == "-O0" { plain.clone() } else { optimised.clone() }))
    })
}

fn compile_batch(host: &Host, batch: &[Loop], level: &str, flags: &[&str]) -> PathBuf {
    let members = || batch.iter().filter(|one| one.level == level);
    let functions: String = members().map(|one| one.source.as_str()).collect();
    let cases: String =
        members().map(|one| format!("    case {0}: loop_{0}(); return 0;\n", one.number)).collect();
    let main = format!(
        "int main(int argc, char **argv) {{\n    puts(\"ready\");\n    fflush(stdout);\n    \
         switch (strtoull(argv[argc - 1], NULL, 10)) {{\n{cases}    }}\n    return 2;\n}}\n"
    );
    let program = host.path(format!("loops{}{level}", batch[0].number));
    let source = program.with_extension("c");
    fs::write(&source, [PRELUDE, &functions, &main].concat()).unwrap();
    let output = Command::new("gcc")
        .args([level, "-g", "-w"])
        .args(flags)
        .arg("-o")
        .args([&program, &source])
        .output();
    let output = output.expect("cannot run gcc; see scripts/setup");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    program
}
