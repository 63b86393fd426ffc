//! Builds what operators install, into `target/package`.

mod deb;
mod maintainer;

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use object::Object;

use crate::shell::{self, Build};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const EXECUTABLES: [&str; 2] = ["loopmon", "loopmon-tools"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// Binaries that need no library, for containers
    Static,
    /// The Debian package, of LOOPMON_BIN and the loopmon-tools beside it if that is set. Its maintainer is
    /// DEBFULLNAME and DEBEMAIL, or else git's user
    Deb,
}

#[derive(clap::Args)]
pub struct Options {
    /// Make only this one
    only: Option<Kind>,
    /// Package a debug build, to try the packaging itself
    #[arg(long)]
    debug: bool,
}

pub fn run(options: &Options) -> Result<()> {
    // Found first, so that the lack of one does not end a long build.
    let maintainer = (options.only != Some(Kind::Static)).then(maintainer::find).transpose()?;
    let folder = shell::target_dir().join("package");
    fs::create_dir_all(&folder)?;
    let build = if options.debug { Build::Debug } else { Build::Release };
    // The static ones come first, so that Cargo's own folder is left with the usual binaries.
    if options.only != Some(Kind::Deb) {
        for name in EXECUTABLES {
            println!("{}", static_binary(name, build, &folder)?.display());
        }
    }
    if let Some(maintainer) = maintainer {
        println!("{}", deb::build(&shell::loopmon(build)?, &folder, &maintainer)?.display());
    }
    Ok(())
}

fn static_binary(name: &str, build: Build, folder: &Path) -> Result<PathBuf> {
    let mut cargo = shell::cargo();
    cargo.args(["rustc", "--locked", "--package=loopmon", "--bin", name, "--profile", build.profile()]);
    // Only the last crate gets the flag, so both kinds share one build of the dependencies.
    cargo.args(["--", "-Ctarget-feature=+crt-static"]);
    // The file comes after libc on the linker's line, so what it calls is asked for by name.
    cargo.arg("-Clink-args=xtask/src/package/files_only.c -Wl,--undefined=__nss_configure_lookup");
    shell::run(&mut cargo)?;
    let built = build.binary().with_file_name(name);
    let bytes = fs::read(&built)?;
    let is_static = object::File::parse(&*bytes)?.section_by_name(".interp").is_none();
    ensure!(is_static, "{} still needs a dynamic loader", built.display());
    let path = folder.join(format!("{name}-{VERSION}-{ARCH}-static"));
    fs::copy(built, &path)?;
    Ok(path)
}
