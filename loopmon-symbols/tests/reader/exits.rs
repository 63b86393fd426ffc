use std::collections::BTreeMap;

use loopmon_symbols::{FileOffset, Function, Survey};

use crate::harness::{Program, disassemble, libc_path, survey};

type Listing = BTreeMap<FileOffset, String>;

fn is_return(text: &str) -> bool {
    text.split_whitespace().any(|word| word == "ret")
}

fn returns_in(function: &Function, listing: &Listing) -> Vec<FileOffset> {
    let code = function.code.iter().flat_map(|range| listing.range(range.clone()));
    code.filter(|(_, text)| is_return(text)).map(|(&offset, _)| offset).collect()
}

/// Every probe must be on an instruction; nearly every function must be accepted, with all its returns.
fn assert_agrees_with_objdump(survey: &Survey, listing: &Listing, at_least: usize) {
    let mut short_of_returns = Vec::new();
    for function in &survey.functions {
        assert!(listing.contains_key(&function.entry), "{function:?}");
        for exit in &function.exits {
            let text =
                listing.get(exit).unwrap_or_else(|| panic!("{exit:?} is no instruction: {function:?}"));
            assert!(is_return(text) || text.contains("jmp"), "{}: {text}", function.name);
        }
        // Only its body: assembly code jumps into the middle of a sibling, and skips that one's returns.
        let body = function.code.iter().find(|range| range.contains(&function.entry)).unwrap();
        let mut returns = listing.range(function.entry..body.end).filter(|(_, text)| is_return(text));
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
    assert_agrees_with_objdump(&survey(&libc_path(), &["*"]), &disassemble(&libc_path()), 1500);
}

#[test]
fn all_of_a_rust_program_agrees_with_objdump() {
    let program = Program::build("service.rs", &["-O"]);
    assert_agrees_with_objdump(&program.survey(&["*"]), &disassemble(&program.path), 300);
}

#[test]
fn all_of_a_static_cpp_program_agrees_with_objdump() {
    let program = Program::build("classes.cpp", &["-O2", "-static"]);
    assert_agrees_with_objdump(&program.survey(&["*"]), &disassemble(&program.path), 800);
}

#[test]
fn all_of_a_go_program_agrees_with_objdump() {
    let program = Program::build("service.go", &[]);
    let listing = disassemble(&program.path);
    assert_agrees_with_objdump(&program.survey(&["*"]), &listing, 800);
    let recovers = program.function("recovers");
    assert!(recovers.is_go && recovers.exits.len() >= 2, "{recovers:?}");
    assert_eq!(recovers.exits, returns_in(&recovers, &listing));
}

#[test]
fn switches_cold_parts_and_tail_calls_lead_to_every_return() {
    for flags in
        [&["-O0"][..], &["-O2"], &["-O0", "-fno-pie", "-no-pie"], &["-O2", "-fno-pie", "-no-pie"], &["-Os"]]
    {
        let program = Program::build("shapes.c", flags);
        let listing = disassemble(&program.path);
        for name in ["with_switch", "with_cold", "tail_caller"] {
            let function = program.function(name);
            assert!(!function.exits.is_empty());
            assert_eq!(function.exits, returns_in(&function, &listing), "{name} {flags:?}");
        }
    }
}

#[test]
fn a_tail_jump_is_followed_if_direct_and_is_the_exit_if_not() {
    for flags in [&["-O2"][..], &["-O2", "-fno-plt"], &["-O2", "-fcf-protection", "-Wl,-z,ibtplt"]] {
        let program = Program::build("shapes.c", flags);
        let listing = disassemble(&program.path);
        assert_eq!(program.function("tail_caller").exits, program.function("leaf").exits);
        for name in ["through_plt", "through_register"] {
            let function = program.function(name);
            let [exit] = function.exits[..] else { panic!("{function:?}") };
            assert!(listing[&exit].starts_with("jmp") && function.code.len() == 1, "{function:?}");
        }
        assert_eq!(program.function("endless").exits, []);
    }
}

#[test]
fn a_cold_part_is_found_without_its_symbol() {
    let program = Program::build("shapes.c", &["-O2", "-rdynamic"]);
    let with_symbols = program.function("with_cold");
    assert_eq!(with_symbols.code.len(), 2);
    program.objcopy(&["--strip-all", "program"]);
    assert_eq!(program.function("with_cold"), with_symbols);
}

#[test]
fn a_catch_block_can_return() {
    for level in ["-O0", "-O2"] {
        let program = Program::build("classes.cpp", &[level]);
        let function = program.function("until_thrown");
        assert!(!function.exits.is_empty());
        assert_eq!(function.exits, returns_in(&function, &disassemble(&program.path)));
    }
}

#[test]
fn data_among_code_is_never_probed() {
    let program = Program::build("tricky.s", &[]);
    for name in ["data_inside", "data_after_abort"] {
        let function = program.function(name);
        assert_eq!(function.exits, [FileOffset(function.code[0].end.0 - 1)], "{name}");
    }
}

#[test]
fn code_that_cannot_run_is_no_reason_to_refuse() {
    let program = Program::build("tricky.s", &[]);
    for name in ["dead_code", "impossible_branch"] {
        let function = program.function(name);
        assert_eq!((function.exits.len(), function.code.len()), (1, 1), "{name}");
    }
}

#[test]
fn the_entry_skips_what_the_kernel_cannot_probe() {
    let program = Program::build("tricky.s", &[]);
    for name in ["landing_marked", "vector_first"] {
        let function = program.function(name);
        assert_eq!(function.entry.0, function.code[0].start.0 + 4, "{name}");
    }
    let arguments = program.function("vector_first").arguments;
    assert_eq!(arguments.iter().map(|argument| &argument.name).collect::<Vec<_>>(), ["arg1"]);
}

#[test]
fn the_entry_moves_to_an_instruction_that_the_kernel_emulates_if_every_call_runs_it_once() {
    let program = Program::build("tricky.s", &[]);
    for (name, expected) in [("tests_first", (7, 3)), ("loops_at_its_test", (0, 0)), ("large_frame", (0, 0))]
    {
        let function = program.function(name);
        assert_eq!((function.entry.0 - function.code[0].start.0, function.entry_depth), expected, "{name}");
    }
}

#[test]
fn what_cannot_be_timed_is_refused_with_the_reason() {
    let program = Program::build("tricky.s", &[]);
    for (name, reason) in [
        ("loop_first", "every iteration"),
        ("overlapping", "overlap"),
        ("unbalanced", "another stack pointer"),
        ("conditional_tail", "cannot be followed"),
        ("computed_jump", "indirect jump"),
        ("runs_on", "past the end"),
        ("sizeless", "where it ends"),
    ] {
        let survey = program.survey(&[name]);
        assert_eq!((survey.functions.len(), &survey.matched_patterns[..]), (0, &[0][..]), "{name}");
        assert!(survey.refused[0].reason.contains(reason), "{:?}", survey.refused);
    }
}

#[test]
fn another_machines_code_is_refused() {
    const MACHINE_AT: usize = 18;
    const RISC_V: u8 = 243;
    let program = Program::build("shapes.c", &[]);
    let mut bytes = std::fs::read(&program.path).unwrap();
    bytes[MACHINE_AT] = RISC_V;
    std::fs::write(&program.path, bytes).unwrap();
    assert!(program.survey(&["leaf"]).refused[0].reason.contains("only in x86-64"));
}
