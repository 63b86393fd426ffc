//! Bad files, and a reader that dies or stalls.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use loopmon_symbols::{CodeMapping, Error, FileOffset, StackSample, Symbols};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::harness::{Program, module};

fn ask_everything(symbols: &Symbols, path: &Path, pattern: &str, code: FileOffset) -> [Option<Error>; 5] {
    let file = module(path);
    let offsets: Vec<_> = (0..32).map(|step| FileOffset(code.0 + step * 13)).collect();
    let stack = offsets.iter().flat_map(|offset| offset.0.to_le_bytes()).collect();
    let sample = StackSample { pc: code.0, sp: 0x7000_0000, registers: None, stack };
    let mapping = CodeMapping { addresses: 0..1 << 28, offset: FileOffset(0), module: module(path).into() };
    [
        symbols.survey(&file, &[pattern.to_owned()]).err(),
        symbols.locate(&file, &offsets).err(),
        symbols.names_near(&file, "handel").err(),
        symbols.symbol_offsets(&file, &["sink"]).err(),
        symbols.unwind(&[mapping], &sample).err(),
    ]
}

fn mutants_are_answered_in_time(program: &Program, pattern: &str, cases: u32) {
    let original = fs::read(&program.path).unwrap();
    let code = program.function("handle").entry;
    // By section, so that small tables are hit as often as large ones.
    let elf = object::File::parse(&*original).unwrap();
    let headers = [(0, 1024), (original.len() as u64 - 2048, 2048)];
    let parts: Vec<_> =
        elf.sections().filter_map(|it| it.file_range()).filter(|it| it.1 > 0).chain(headers).collect();

    let symbols = Symbols::default();
    let edits = prop::collection::vec(any::<(Index, Index, u8)>(), 1..40);
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome =
        TestRunner::new(config).run(&(edits, prop::option::weighted(0.1, any::<Index>())), |(edits, cut)| {
            let mut bytes = original.clone();
            for (part, position, byte) in edits {
                let &(start, size) = part.get(&parts);
                bytes[start as usize + position.index(size as usize)] = byte;
            }
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(original.len())));
            let mutant = tempfile::NamedTempFile::new().unwrap();
            fs::write(&mutant, bytes).unwrap();
            for error in ask_everything(&symbols, mutant.path(), pattern, code).into_iter().flatten() {
                prop_assert!(matches!(error, Error::Unreadable { .. } | Error::Crashed { .. }), "{error}");
            }
            Ok(())
        });
    outcome.unwrap();
    assert!(ask_everything(&symbols, &program.path, pattern, code).iter().all(Option::is_none));
}

#[test]
fn damaged_cpp_programs_give_an_answer_or_an_error() {
    mutants_are_answered_in_time(&Program::build("classes.cpp", &["-g", "-O2"]), "*", 400);
}

#[test]
fn damaged_go_programs_give_an_answer_or_an_error() {
    mutants_are_answered_in_time(&Program::build("service.go", &["-ldflags=-s -w"]), "main.*", 60);
}

#[test]
fn an_error_names_the_file_and_the_cause() {
    let (symbols, folder) = (Symbols::default(), tempfile::tempdir().unwrap());
    let path = folder.path().join("script");
    for contents in ["", "#!/bin/sh\n"] {
        fs::write(&path, contents).unwrap();
        let message = symbols.survey(&module(&path), &[]).unwrap_err().to_string();
        assert_eq!(message, format!("cannot read {}: it is not an ELF file", path.display()));
    }
    assert!(
        symbols.survey(&module(folder.path()), &[]).unwrap_err().to_string().contains("not a regular file")
    );
}

#[test]
fn a_rewritten_file_is_read_again() {
    let (symbols, program) = (Symbols::default(), Program::build("shapes.c", &["-O1"]));
    let before = symbols.survey(&program.module(), &[]).unwrap().build;
    fs::copy(&Program::build("shapes.c", &["-O2"]).path, &program.path).unwrap();
    assert_ne!(symbols.survey(&program.module(), &[]).unwrap().build, before);
}

#[test]
fn a_dead_reader_is_replaced_and_a_stalled_one_costs_one_request() {
    let symbols = Symbols::new(Duration::from_secs(2), Duration::from_secs(60));
    let program = Program::build("shapes.c", &[]);
    let survey = || symbols.survey(&program.module(), &[]);
    let signal_reader = |signal| kill(Pid::from_raw(symbols.reader_pid().unwrap() as i32), signal).unwrap();
    let expected = survey().unwrap();
    signal_reader(Signal::SIGKILL);
    assert_eq!(survey().unwrap(), expected);
    signal_reader(Signal::SIGSTOP);
    assert!(matches!(survey(), Err(Error::TimedOut { .. })));
    assert_eq!(survey().unwrap(), expected);
}

#[test]
fn a_reader_that_is_held_up_keeps_no_other_file_waiting() {
    let symbols = Symbols::new(Duration::from_secs(600), Duration::from_secs(600));
    let (slow, other) = (Program::build("shapes.c", &["-O1"]), Program::build("shapes.c", &["-O2"]));
    let survey = |program: &Program| symbols.survey(&program.module(), &[]).unwrap();
    let (expected, held_up) = (survey(&slow), Pid::from_raw(symbols.reader_pid().unwrap() as i32));
    kill(held_up, Signal::SIGSTOP).unwrap();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| survey(&slow));
        while symbols.reader_pid().is_some() {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_ne!(survey(&other), expected);
        assert!(!waiting.is_finished());
        kill(held_up, Signal::SIGCONT).unwrap();
        assert_eq!(waiting.join().unwrap(), expected);
    });
    // Each file goes back to the reader that has parsed it.
    for (program, is_the_first_readers) in [(&other, false), (&slow, true)] {
        survey(program);
        assert_eq!(symbols.reader_pid() == Some(held_up.as_raw() as u32), is_the_first_readers);
    }
}

#[test]
fn the_reader_starts_on_demand_and_ends_when_idle() {
    let symbols = Symbols::new(Duration::from_secs(20), Duration::from_secs(1));
    assert_eq!(symbols.reader_pid(), None);
    symbols.survey(&Program::build("shapes.c", &[]).module(), &[]).unwrap();
    let process = format!("/proc/{}", symbols.reader_pid().unwrap());
    let deadline = Instant::now() + Duration::from_secs(30);
    while Path::new(&process).exists() {
        assert!(Instant::now() < deadline, "the reader is still there");
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(symbols.reader_pid(), None);
}
