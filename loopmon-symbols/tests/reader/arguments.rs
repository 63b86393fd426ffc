use loopmon_symbols::NumberType::{self, Pointer, Signed, Unsigned};

use crate::harness::Program;

const RDX: u8 = 1;
const RCX: u8 = 2;
const RSI: u8 = 4;
const RDI: u8 = 5;

#[track_caller]
fn assert_arguments(program: &Program, function: &str, expected: &[(&str, u8, NumberType)]) {
    let arguments = program.function(function).arguments;
    let found: Vec<_> =
        arguments.iter().map(|it| (it.name.as_str(), it.register.0, it.number_type)).collect();
    assert_eq!(found, expected, "{function}");
}

#[test]
fn dwarf_names_and_types_the_integer_arguments() {
    for flags in [
        &["-g", "-O0"][..],
        &["-g", "-O2"],
        &["-gdwarf-4", "-O2", "-gz"],
        &["-g", "-O2", "-flto", "-rdynamic"],
    ] {
        let program = Program::build("shapes.c", flags);
        let typed = [
            ("count", RDI, Signed { bytes: 4 }),
            ("flags", RSI, Unsigned { bytes: 1 }),
            ("text", RDX, Pointer),
            ("colour", RCX, Unsigned { bytes: 4 }),
        ];
        assert_arguments(&program, "typed", &typed);
        assert_arguments(&program, "returns_big", &[("seed", RSI, Signed { bytes: 2 })]);
    }
}

#[test]
fn a_clone_that_lost_an_argument_does_not_shift_the_names() {
    let program = Program::build("shapes.c", &["-g", "-O3"]);
    assert_arguments(&program, "cloned", &[("x", RDI, Signed { bytes: 8 })]);
}

#[test]
fn without_dwarf_the_registers_read_are_numbered() {
    let program = Program::build("shapes.c", &["-O2"]);
    assert_arguments(
        &program,
        "skips_second",
        &[("arg0", RDI, Signed { bytes: 4 }), ("arg2", RDX, Signed { bytes: 8 })],
    );
    assert_arguments(&program, "endless", &[]);
}

#[test]
fn a_method_gets_its_object_first() {
    let program = Program::build("classes.cpp", &["-g"]);
    assert_arguments(&program, "operator*", &[("this", RDI, Pointer), ("other", RSI, Signed { bytes: 8 })]);
}

#[test]
fn rust_arguments_are_named_only_where_dwarf_gives_the_register() {
    let optimised = Program::build("service.rs", &["-g", "-O"]);
    assert_arguments(&optimised, "app::handle", &[("retries", RDX, Unsigned { bytes: 4 })]);
    let plain = Program::build("service.rs", &["-g"]).function("app::handle").arguments;
    assert_eq!(plain.iter().map(|argument| &argument.name).collect::<Vec<_>>(), ["arg0", "arg1", "arg2"]);
}

#[test]
fn go_has_its_own_registers() {
    let program = Program::build("service.go", &[]);
    assert_arguments(
        &program,
        "main.handle",
        &[("retries", RCX, Signed { bytes: 4 }), ("limit", RDI, Unsigned { bytes: 8 })],
    );
}
