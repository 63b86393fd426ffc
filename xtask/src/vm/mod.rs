//! Runs the core end-to-end tests on other kernels and processors, under QEMU's software emulation.

mod debian;
mod guest;
mod image;
mod programs;
mod suite;

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::debian::Archive;
use self::image::Image;
use self::programs::Programs;
use crate::shell;

#[derive(clap::Args)]
pub struct Options {
    /// The processor to emulate
    #[arg(long, value_enum, default_value = "x86_64")]
    arch: Arch,
    /// Only this kernel
    #[arg(long, value_enum)]
    kernel: Option<Kernel>,
    /// The full names of tests to run in place of the core ones
    tests: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Arch {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kernel {
    /// The oldest that loopmon supports. It has no multi-uprobe links
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

impl Arch {
    /// As Rust, GCC and QEMU call it.
    fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    fn tool(self, name: &str) -> String {
        format!("{}-linux-gnu-{name}", self.name())
    }
}

pub fn run(options: &Options) -> Result<()> {
    let arch = options.arch;
    let tests = match &options.tests[..] {
        [] => suite::tests(arch),
        named => named.iter().map(String::as_str).collect(),
    };
    let archive = Archive::open(arch)?;
    let folder = shell::target_dir().join("vm").join(arch.name());
    fs::create_dir_all(&folder)?;
    let image = Image::pack(arch, &Programs::build(arch)?, &archive.tools()?, &tests)?;

    let mut failures = Vec::new();
    for kernel in options.kernel.map_or(Kernel::value_variants().to_vec(), |kernel| vec![kernel]) {
        let (release, file) = archive.kernel(kernel)?;
        eprintln!("\n== Linux {release}");
        let (log, began) = (folder.join(format!("{release}.log")), Instant::now());
        let console = guest::boot(arch, &file, image.path(), &log)?;
        match guest::verdict(&console, tests.len()) {
            Ok(()) => {
                eprintln!("== {} tests passed on {release} in {} s", tests.len(), began.elapsed().as_secs())
            }
            Err(error) => failures.push(format!("on {release}, {error}; see {}", log.display())),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
