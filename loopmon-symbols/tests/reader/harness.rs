//! Compiles the programs, and reads them with binutils for a second opinion.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use loopmon_symbols::{FileOffset, Function, Module, Survey, Symbols};
use object::{Object, ObjectSegment};
use tempfile::TempDir;

pub struct Program {
    pub path: PathBuf,
    pub folder: TempDir,
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/reader/programs").join(name)
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn module(path: &Path) -> Module {
    Module { file: File::open(path).unwrap(), path: path.to_owned(), root: None }
}

pub fn survey(path: &Path, patterns: &[&str]) -> Survey {
    let patterns: Vec<String> = patterns.iter().map(|&pattern| pattern.to_owned()).collect();
    Symbols::default().survey(&module(path), &patterns).unwrap()
}

pub fn libc_path() -> PathBuf {
    let path = run(Command::new("gcc").arg("-print-file-name=libc.so.6"));
    Path::new(path.trim()).canonicalize().unwrap()
}

/// What objdump takes each instruction for, by file offset.
pub fn disassemble(path: &Path) -> BTreeMap<FileOffset, String> {
    disassemble_with("objdump", path)
}

pub fn disassemble_with(objdump: &str, path: &Path) -> BTreeMap<FileOffset, String> {
    let bytes = std::fs::read(path).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let code = elf.segments().find(|segment| segment.permissions().executable()).unwrap();
    let listing = run(Command::new(objdump).args(["-d", "--no-show-raw-insn"]).arg(path));
    (listing.lines())
        .filter_map(|line| {
            let (address, text) = line.split_once(":\t")?;
            let address = u64::from_str_radix(address.trim(), 16).ok()?;
            Some((FileOffset(address - code.address() + code.file_range().0), text.to_owned()))
        })
        .collect()
}

impl Program {
    /// Picks the compiler by the file's extension.
    pub fn build(name: &str, flags: &[&str]) -> Self {
        let compiler: &[&str] = match name.rsplit_once('.').unwrap().1 {
            "c" | "s" => &["gcc"],
            "cpp" => &["g++"],
            "rs" => &["rustc", "--crate-name=app"],
            _ => &["go", "build"],
        };
        let mut command = Command::new(compiler[0]);
        command.args(&compiler[1..]);
        Self::build_with(command, name, flags)
    }

    pub fn build_with(mut compiler: Command, name: &str, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("program");
        run(compiler
            .args(flags)
            .arg("-o")
            .args([&path, &source(name)])
            .env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache")));
        Self { path, folder }
    }

    pub fn module(&self) -> Module {
        module(&self.path)
    }

    pub fn survey(&self, patterns: &[&str]) -> Survey {
        survey(&self.path, patterns)
    }

    pub fn function(&self, pattern: &str) -> Function {
        let mut survey = self.survey(&[pattern]);
        assert_eq!((survey.functions.len(), &survey.refused[..]), (1, &[][..]), "{pattern}: {survey:#?}");
        survey.functions.remove(0)
    }

    pub fn objcopy(&self, arguments: &[&str]) {
        run(Command::new("objcopy").current_dir(self.folder.path()).args(arguments));
    }
}
