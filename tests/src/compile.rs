//! Compiles the programs in `tests/fixtures`, once for each version of their sources.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::binary::{target_dir, workspace};

/// A source file and how to compile it: optimised, with debug information and with warnings denied.
#[derive(Clone, Debug, Hash)]
pub struct Fixture {
    source: PathBuf,
    flags: Vec<String>,
}

impl Fixture {
    /// `source` is relative to `tests/fixtures`, and its extension chooses the compiler.
    pub fn new(source: &str) -> Self {
        Self { source: workspace().join("tests/fixtures").join(source), flags: Vec::new() }
    }

    /// Adds a compiler flag, which overrides the defaults.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// For a script, which needs no compiler.
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// The compiled file, named as its source is.
    pub fn build(&self) -> PathBuf {
        let Some(folder) = env::var_os("LOOPMON_FIXTURES") else { return self.build_for(None) };
        let exported = self.place_in(Path::new(&folder));
        assert!(exported.exists(), "{self:?} was not built for this machine: see xtask/src/vm/suite.rs");
        exported
    }

    /// Builds it for a machine that has no compiler, where `LOOPMON_FIXTURES` is to name `folder`.
    pub fn export(&self, arch: &str, folder: &Path) {
        let place = self.place_in(folder);
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        fs::copy(self.build_for(Some(arch)), place).unwrap();
    }

    fn place_in(&self, folder: &Path) -> PathBuf {
        let variant = format!("{}{}", self.source.file_name().unwrap().display(), self.flags.concat());
        folder.join(variant).join(self.source.file_stem().unwrap())
    }

    fn build_for(&self, arch: Option<&str>) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        (self, fs::read(&self.source).ok(), arch, *SOURCES).hash(&mut hasher);
        if self.source.extension().is_some_and(|extension| extension == "cs") {
            // The path chooses the version of .NET, and the result is tied to it.
            env::var_os("PATH").hash(&mut hasher);
        }
        let folder = cache().join(format!("{:016x}", hasher.finish()));
        create_folder(&folder);
        let output = folder.join(self.source.file_stem().unwrap());

        let lock = File::open(&folder).unwrap();
        lock.lock().unwrap();
        if !output.exists() {
            // An interrupted compiler must not leave something that looks finished.
            let partial = folder.join("partial");
            self.compile(arch, &folder, &partial);
            fs::rename(partial, &output).unwrap();
        }
        output
    }

    fn compile(&self, arch: Option<&str>, folder: &Path, output: &Path) {
        let markers = workspace().join("markers");
        let c_family = |compiler: &str| {
            let mut command =
                Command::new(arch.map_or(compiler.to_owned(), |arch| format!("{arch}-linux-gnu-{compiler}")));
            // Signed return addresses, as current distributions build with.
            command.args((arch == Some("aarch64")).then_some("-mbranch-protection=standard"));
            command
                .args(["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-I"])
                .arg(markers.join("include"));
            command.arg("-o").args([output, &self.source]).args(&self.flags).arg("-lm");
            command
        };
        let rustc = || {
            let mut command = Command::new("rustc");
            command.current_dir(folder).args(["--edition=2024", "-Copt-level=2", "-g", "-Dwarnings"]);
            command
        };
        match self.source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => run(&mut c_family("gcc")),
            Some("cpp") => run(&mut c_family("g++")),
            Some("rs") if arch.is_none() => {
                run(rustc()
                    .args(["--crate-type=rlib", "--crate-name=loopmon_markers"])
                    .arg(markers.join("rust/src/lib.rs")));
                run(rustc()
                    .args(["-L.", "--extern=loopmon_markers", "-o"])
                    .args([output, &self.source])
                    .args(&self.flags));
            }
            Some("go") => run(Command::new("go")
                .env("GOCACHE", cache().join("go"))
                .envs(arch.map(|arch| ("GOARCH", if arch == "aarch64" { "arm64" } else { "amd64" })))
                .arg("build")
                .args(&self.flags)
                .arg("-o")
                .args([output, &self.source])),
            Some("cs") => run(Command::new(workspace().join("tests/fixtures/runtimes/dotnet/build"))
                .args([&self.source, output])
                .args(&self.flags)),
            _ => panic!("no compiler for {}", self.source.display()),
        }
    }
}

/// A hash of everything that a fixture can include.
static SOURCES: LazyLock<u64> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    for folder in ["tests/fixtures", "tests/hangs/tricky", "markers/include", "markers/rust/src"] {
        hash_tree(&workspace().join(folder), &mut hasher);
    }
    hasher.finish()
});

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = fs::read_dir(path) else {
        return fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())).hash(hasher);
    };
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().for_each(|path| hash_tree(path, hasher));
}

/// The harness's corner of the target folder.
pub(crate) fn cache() -> PathBuf {
    let cache = target_dir().join("fixtures");
    create_folder(&cache);
    cache
}

/// Tests run through sudo, but what they leave in the target folder stays its owner's, for `cargo clean`.
fn owner() -> (u32, u32) {
    let metadata = fs::metadata(target_dir()).unwrap();
    (metadata.uid(), metadata.gid())
}

pub(crate) fn create_folder(path: &Path) {
    let (user, group) = owner();
    fs::create_dir_all(path).unwrap();
    chown(path, Some(user), Some(group)).unwrap();
}

/// Makes a command run as the target folder's owner, and not as sudo's root.
pub fn as_owner(command: &mut Command) -> &mut Command {
    let (user, group) = owner();
    command.uid(user).gid(group)
}

/// A folder that lasts until `cargo clean`.
pub fn cache_folder(name: &str) -> PathBuf {
    let folder = cache().join(name);
    create_folder(&folder);
    folder
}

/// A folder for `PYTHONPATH` that holds these requirements, from PyPI.
pub fn python_packages(requirements: &[&str]) -> PathBuf {
    let folder = cache_folder(&format!("python/{}", requirements.join("+")));
    let (packages, partial) = (folder.join("packages"), folder.join("partial"));
    let lock = File::open(&folder).unwrap();
    lock.lock().unwrap();
    if !packages.exists() {
        let install = ["-m", "pip", "install", "--quiet", "--no-cache-dir", "--upgrade", "--target"];
        run(Command::new("python3").args(install).arg(&partial).args(requirements));
        fs::rename(partial, &packages).unwrap();
    }
    packages
}

fn run(compiler: &mut Command) {
    let output = as_owner(compiler).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {compiler:?}: {error}; see scripts/setup"));
    assert!(output.status.success(), "{compiler:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}
