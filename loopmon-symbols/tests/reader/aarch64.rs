//! aarch64 files, cross-compiled and read on this host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use loopmon_symbols::{
    CodeMapping, FileOffset, Function, Register, StackFrame, StackSample, Survey, Symbols,
};

use crate::harness::{Program, disassemble_with, run, survey};

const GCC: &str = "aarch64-linux-gnu-gcc";
const HARDENED: &str = "-mbranch-protection=standard";

type Listing = BTreeMap<FileOffset, String>;

fn build(name: &str, flags: &[&str]) -> Program {
    Program::build_with(Command::new(GCC), name, flags)
}

fn disassemble(path: &Path) -> Listing {
    disassemble_with("aarch64-linux-gnu-objdump", path)
}

fn mnemonic(text: &str) -> &str {
    text.split_whitespace().next().unwrap()
}

fn find(function: &Function, listing: &Listing, wanted: &str) -> Vec<FileOffset> {
    let code = function.code.iter().flat_map(|range| listing.range(range.clone()));
    code.filter(|(_, text)| mnemonic(text) == wanted).map(|(&offset, _)| offset).collect()
}

/// Every probe must be on an instruction; nearly every function must be accepted, with all its returns.
fn assert_agrees_with_objdump(survey: &Survey, listing: &Listing, at_least: usize) {
    let mut short_of_returns = Vec::new();
    for function in &survey.functions {
        assert!(!listing[&function.entry].starts_with('.'), "{function:?}");
        for exit in &function.exits {
            assert!(["ret", "b", "br"].contains(&mnemonic(&listing[exit])), "{function:?}");
        }
        let body = function.code.iter().find(|range| range.contains(&function.entry)).unwrap();
        let mut returns = listing.range(function.entry..body.end).filter(|(_, text)| mnemonic(text) == "ret");
        if returns.any(|(offset, _)| !function.exits.contains(offset)) {
            short_of_returns.push(&function.name);
        }
    }
    let refused: Vec<_> =
        survey.refused.iter().filter(|refusal| !refusal.reason.contains("Go assembly")).collect();
    assert!(survey.functions.len() >= at_least, "{}", survey.functions.len());
    assert!(refused.len() * 25 < survey.functions.len(), "{refused:#?}");
    assert!(short_of_returns.len() * 100 < survey.functions.len(), "{short_of_returns:?}");
}

#[test]
fn all_of_libc_agrees_with_objdump() {
    let libc = PathBuf::from(run(Command::new(GCC).arg("-print-file-name=libc.so.6")).trim());
    assert_agrees_with_objdump(&survey(&libc, &["*"]), &disassemble(&libc), 1500);
}

#[test]
fn all_of_a_go_program_agrees_with_objdump() {
    let mut go = Command::new("go");
    go.arg("build").env("GOARCH", "arm64");
    let program = Program::build_with(go, "service.go", &[]);
    let listing = disassemble(&program.path);
    assert_agrees_with_objdump(&program.survey(&["*"]), &listing, 800);
    let recovers = program.function("recovers");
    assert!(recovers.is_go && recovers.exits.len() >= 2, "{recovers:?}");
    assert_eq!(recovers.exits, find(&recovers, &listing, "ret"));
}

#[test]
fn returns_and_tail_calls_are_found_at_every_level_of_optimisation() {
    for flags in [&["-O0"][..], &["-O2"], &["-Os"], &["-O2", HARDENED]] {
        let program = build("shapes.c", &[flags, &["-fno-jump-tables"]].concat());
        let listing = disassemble(&program.path);
        for name in ["with_switch", "with_cold", "tail_caller"] {
            let function = program.function(name);
            assert!(!function.exits.is_empty());
            assert_eq!(function.exits, find(&function, &listing, "ret"), "{name} {flags:?}");
        }
        for name in ["through_plt", "through_register"] {
            assert_eq!(program.function(name).exits.len(), 1, "{name} {flags:?}");
        }
        assert_eq!(program.function("endless").exits, []);
    }
}

#[test]
fn a_function_that_ends_in_retaa_is_refused_with_the_remedy() {
    let refused = build("shapes.c", &["-O0", HARDENED, "-march=armv8.3-a"]).survey(&["with_cold"]).refused;
    assert!(refused[0].reason.contains("retaa") && refused[0].reason.contains("LOOPMON_CALL"), "{refused:?}");
}

#[test]
fn arguments_are_in_the_registers_of_the_convention() {
    for level in ["-O0", "-O2"] {
        let program = build("shapes.c", &[level, "-g"]);
        let registers = |name| -> Vec<_> {
            program.function(name).arguments.iter().map(|argument| argument.register).collect()
        };
        assert_eq!(registers("typed"), [0, 1, 2, 3].map(Register), "{level}");
        // The result's address goes in x8.
        assert_eq!(registers("returns_big"), [Register(0)], "{level}");
    }
}

#[test]
fn markers_have_their_registers_and_their_code() {
    let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../markers/include");
    let program = build("marked.c", &["-O2", include]);
    let (survey, listing) = (program.survey(&[]), disassemble(&program.path));
    assert!(!survey.scopes.is_empty() && !survey.variables.is_empty(), "{survey:#?}");
    assert!(survey.scopes.iter().all(|scope| !scope.code.is_empty()), "{survey:#?}");
    for marker in &survey.variables {
        assert_eq!(mnemonic(&listing[&marker.offset]), "nop");
        assert!(marker.function_code.iter().any(|code| code.contains(&marker.offset)));
    }
}

/// `leaf`, called by `with_cold`, called by `main`, whose return address is signed. The first two words
/// are `with_cold`'s frame record.
#[test]
fn a_leaf_is_unwound_by_its_link_register_and_by_a_guess_when_that_is_not_known() {
    const BASE: u64 = 0x5500_0000;
    const SP: u64 = 0x7000_0000;
    const SIGNATURE: u64 = 0x2a << 48;
    let program = build("shapes.c", &["-O0", HARDENED]);
    let listing = disassemble(&program.path);
    let after_last_call = |name| BASE + find(&program.function(name), &listing, "bl").last().unwrap().0 + 4;
    let (pc, link, outer) =
        (BASE + program.function("leaf").entry.0, after_last_call("with_cold"), after_last_call("main"));
    let words = [SP + 32, outer | SIGNATURE, 0, 0, 0, outer | SIGNATURE];
    let mappings =
        [CodeMapping { addresses: BASE..2 * BASE, offset: FileOffset(0), module: program.module().into() }];
    let unwind = |registers| {
        let stack = words.into_iter().flat_map(u64::to_le_bytes).collect();
        Symbols::default().unwind(&mappings, &StackSample { pc, sp: SP, registers, stack }).unwrap()
    };

    let running = unwind(Some([&[0; 29][..], &[SP, link, SP]].concat()));
    assert_eq!(running[0], StackFrame { pc, sp: SP, cfa: Some(SP), frame_pointer: Some(SP), guessed: false });
    assert_eq!(
        running[1],
        StackFrame { pc: link, sp: SP, cfa: Some(SP + 32), frame_pointer: Some(SP), guessed: false }
    );
    assert_eq!((running[2].pc, running[2].guessed), (outer, false));

    let asleep = unwind(None);
    assert_eq!((asleep[0].cfa, asleep[1].pc, asleep[1].guessed), (None, outer, true));
}
