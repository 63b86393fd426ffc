use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::sync::Arc;

use loopmon_symbols::{FileOffset, Location, Module, Symbols};

use crate::harness::{Program, run, source};

fn locate(module: &Module, offset: FileOffset) -> Location {
    Symbols::default().locate(module, &[offset]).unwrap().remove(0)
}

fn line_of(file: &str, text: &str) -> Option<u32> {
    fs::read_to_string(source(file))
        .unwrap()
        .lines()
        .zip(1..)
        .find(|(line, _)| line.contains(text))
        .map(|it| it.1)
}

fn assert_is_inliner(location: &Location) {
    let places: Vec<_> =
        location.places.iter().map(|place| (place.function.as_deref(), place.line)).collect();
    let inlined = (Some("inlined"), line_of("shapes.c", "inlined line"));
    assert_eq!(places, [inlined, (Some("inliner"), line_of("shapes.c", "calling line"))]);
    assert!(location.places[0].file.as_ref().unwrap().ends_with("shapes.c"));
}

/// Moves the symbols to `program.debug`, and returns the entry of `inliner`.
fn split(program: &Program) -> FileOffset {
    let entry = program.function("inliner").entry;
    program.objcopy(&["--only-keep-debug", "--compress-debug-sections", "program", "program.debug"]);
    program.objcopy(&["--strip-all", "--add-gnu-debuglink=program.debug", "program"]);
    entry
}

/// As a process sees it whose root is the program's folder.
fn contained(program: &Program) -> Module {
    let root = File::open(program.folder.path()).unwrap();
    Module { path: "/program".into(), root: Some(Arc::new(root.into())), ..program.module() }
}

#[test]
fn inlined_functions_come_first() {
    for flags in [&["-g", "-O2"][..], &["-g", "-O2", "-no-pie", "-gz"]] {
        let program = Program::build("shapes.c", flags);
        let entry = program.function("inliner").entry;
        let location = locate(&program.module(), entry);
        assert_is_inliner(&location);
        assert_eq!(location.function_start, Some(entry));
    }
}

#[test]
fn a_cold_part_belongs_to_its_function() {
    let program = Program::build("shapes.c", &["-O2"]);
    let function = program.function("with_cold");
    let cold = function.code.iter().find(|range| !range.contains(&function.entry)).unwrap();
    let location = locate(&program.module(), cold.start);
    assert_eq!(location.places[0].function.as_deref(), Some("with_cold"));
    assert_eq!(location.function_start, Some(function.entry));
}

#[test]
fn a_stripped_function_has_a_start_but_not_its_neighbours_name() {
    let program = Program::build("shapes.c", &["-O2", "-rdynamic"]);
    let function = program.function("cloned");
    program.objcopy(&["--strip-all", "program"]);
    let expected = Location { places: Vec::new(), function_start: Some(function.entry) };
    assert_eq!(locate(&program.module(), function.exits[0]), expected);
    assert_eq!(locate(&program.module(), FileOffset(u64::MAX)), Location::default());
}

#[test]
fn a_linked_debug_file_is_used_only_if_it_is_this_builds() {
    for id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let program = Program::build("shapes.c", &["-g", "-O2", id]);
        let entry = split(&program);
        assert_is_inliner(&locate(&program.module(), entry));
        assert_eq!(program.function("inliner").entry, entry);

        let other = Program::build("shapes.c", &["-g", "-O1", id]);
        fs::copy(&other.path, program.folder.path().join("program.debug")).unwrap();
        assert_eq!(locate(&program.module(), entry).places, []);
    }
}

#[test]
fn a_jvm_is_named_without_its_dwarf() {
    let exports = "-Wl,--export-dynamic,--defsym=gHotSpotVMStructs=main";
    let program = Program::build("shapes.c", &["-g", "-O2", exports]);
    let places = locate(&program.module(), program.function("inliner").entry).places;
    let named: Vec<_> = places.iter().map(|place| (place.function.as_deref(), place.line)).collect();
    assert_eq!(named, [(Some("inliner"), None)]);
}

#[test]
fn a_debug_file_is_found_by_build_id_under_the_processs_root() {
    let program = Program::build("shapes.c", &["-g", "-O2", "-Wl,--build-id=0xabcdef01"]);
    let entry = split(&program);
    let folder = program.folder.path().join("usr/lib/debug/.build-id/ab");
    fs::create_dir_all(&folder).unwrap();
    fs::rename(program.folder.path().join("program.debug"), folder.join("cdef01.debug")).unwrap();
    assert_is_inliner(&locate(&contained(&program), entry));
    assert_eq!(locate(&program.module(), entry).places, []);
}

#[test]
fn a_debug_link_cannot_leave_the_root_or_hold_the_agent_on_a_pipe() {
    let program = Program::build("shapes.c", &["-g", "-O2"]);
    let entry = split(&program);
    let (link, real) = (program.folder.path().join("program.debug"), program.folder.path().join("real"));
    fs::rename(&link, &real).unwrap();
    symlink(&real, &link).unwrap();
    assert_is_inliner(&locate(&program.module(), entry));
    assert_eq!(locate(&contained(&program), entry).places, []);

    fs::remove_file(&link).unwrap();
    run(Command::new("mkfifo").arg(&link));
    assert_eq!(locate(&program.module(), entry).places, []);
}

#[test]
fn a_private_debug_file_is_read_only_for_its_owners_program() {
    let program = Program::build("shapes.c", &["-g", "-O2"]);
    let entry = split(&program);
    fs::set_permissions(program.folder.path().join("program.debug"), fs::Permissions::from_mode(0o600))
        .unwrap();
    assert_is_inliner(&locate(&program.module(), entry));
    // Only root can give a file away, and only root's access is worth borrowing.
    if std::os::unix::fs::chown(&program.path, Some(12345), None).is_ok() {
        assert_eq!(locate(&program.module(), entry).places, []);
    }
}

#[test]
fn go_lines_survive_stripping() {
    for flags in [&[][..], &["-ldflags=-s -w"]] {
        let program = Program::build("service.go", flags);
        let place = locate(&program.module(), program.function("handle").entry).places.remove(0);
        assert_eq!(place.function.as_deref(), Some("main.handle"));
        assert_eq!(place.line, line_of("service.go", "handle's line"));
        assert!(place.file.unwrap().ends_with("service.go"));
    }
}

#[test]
fn symbol_offsets_are_relative_to_the_first_mapping() {
    for (flag, base) in [("-pie", 0), ("-no-pie", 0x40_0000)] {
        let program = Program::build("shapes.c", &[flag]);
        let listing = run(Command::new("nm").arg(&program.path));
        let by_nm = |name| {
            let line = listing.lines().find(|line| line.split(' ').nth(2) == Some(name))?;
            Some(u64::from_str_radix(&line[..16], 16).unwrap() - base)
        };
        let found =
            Symbols::default().symbol_offsets(&program.module(), &["counter", "puts", "leaf"]).unwrap();
        assert_eq!(found, [by_nm("counter"), None, by_nm("leaf")]);
        assert!(found[0].is_some());
    }
}

#[test]
fn a_stripped_go_program_keeps_its_inlined_calls_and_its_runtimes_variables() {
    const VARIABLES: [&str; 4] =
        ["runtime.allglen", "runtime.allgptr", "runtime.writeBarrier", "runtime.waitReasonStrings"];
    let program = Program::build("service.go", &[]);
    let entry = program.function("runtime.newproc1").entry;
    let offsets: Vec<_> = (0..512).map(|within| FileOffset(entry.0 + within)).collect();
    let read = || {
        let (symbols, module) = (Symbols::default(), program.module());
        let calls = |location: Location| {
            location.places.into_iter().map(|place| (place.function, place.line)).collect::<Vec<_>>()
        };
        let calls: Vec<_> = symbols.locate(&module, &offsets).unwrap().into_iter().map(calls).collect();
        (calls, symbols.symbol_offsets(&module, &VARIABLES).unwrap())
    };
    let (calls, variables) = read();
    assert!(calls.iter().any(|calls| calls.len() > 1) && variables.iter().all(Option::is_some));
    program.objcopy(&["--strip-all", "program"]);
    assert_eq!(read(), (calls, variables));
}
