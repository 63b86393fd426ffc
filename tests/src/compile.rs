//! Compiles the programs in `tests/fixtures`, once for each version of their sources.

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
        let mut hasher = DefaultHasher::new();
        (self, *SOURCES).hash(&mut hasher);
        let folder = cache().join(format!("{:016x}", hasher.finish()));
        create_folder(&folder);
        let output = folder.join(self.source.file_stem().unwrap());

        let lock = File::open(&folder).unwrap();
        lock.lock().unwrap();
        if !output.exists() {
            // An interrupted compiler must not leave something that looks finished.
            let partial = folder.join("partial");
            self.compile(&folder, &partial);
            fs::rename(partial, &output).unwrap();
        }
        output
    }

    fn compile(&self, folder: &Path, output: &Path) {
        let markers = workspace().join("markers");
        let c_family = |compiler| {
            let mut command = Command::new(compiler);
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
            Some("rs") => {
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
                .arg("build")
                .args(&self.flags)
                .arg("-o")
                .args([output, &self.source])),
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
