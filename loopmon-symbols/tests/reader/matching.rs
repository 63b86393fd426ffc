use loopmon_symbols::Symbols;

use crate::harness::{Program, libc_path, survey};

fn names(program: &Program, pattern: &str) -> Vec<String> {
    let survey = program.survey(&[pattern]);
    let refused = survey.refused.into_iter().map(|refusal| refusal.function);
    let mut names: Vec<_> =
        survey.functions.into_iter().map(|function| function.name).chain(refused).collect();
    names.sort();
    names
}

#[test]
fn c_functions_count_once_under_their_plain_name() {
    let program = Program::build("shapes.c", &["-O3"]);
    assert_eq!(names(&program, "cloned"), ["cloned"]);
    assert_eq!(names(&program, "with_*"), ["with_cold", "with_switch"]);
    assert_eq!(names(&program, "*leaf"), ["leaf"]);
    assert_eq!(names(&program, "alias_of_leaf"), ["alias_of_leaf"]);
    assert_eq!(names(&program, "pick*"), [""; 0]);
    assert_eq!(program.survey(&["absent", "leaf", "puts", "lea?"]).matched_patterns, [1, 3]);
}

#[test]
fn cpp_functions_match_by_any_tail_of_their_name() {
    let program = Program::build("classes.cpp", &["-O2"]);
    for pattern in ["handle", "app::handle", "_ZN3app6handleEi", "app::h*"] {
        assert_eq!(names(&program, pattern), ["app::handle"]);
    }
    assert_eq!(names(&program, "andle"), [""; 0]);
    assert_eq!(names(&program, "operator*"), ["app::Number::operator*"]);
    assert_eq!(names(&program, "twice"), ["app::twice<int>", "app::twice<long>"]);
    assert_eq!(names(&program, "twice<long>"), ["app::twice<long>"]);
}

#[test]
fn rust_functions_match_in_both_manglings() {
    for flags in [&["-O"][..], &["-O", "-Csymbol-mangling-version=v0"]] {
        let program = Program::build("service.rs", flags);
        assert_eq!(names(&program, "app::handle"), ["app::handle"]);
        assert_eq!(names(&program, "Server::drop"), ["<app::Server as core::ops::drop::Drop>::drop"]);
    }
}

#[test]
fn go_functions_match_even_when_stripped() {
    let external = ["-buildmode=pie", "-ldflags=-s -w -linkmode=external"];
    for flags in [&[][..], &["-ldflags=-s -w"], &["-buildmode=pie", "-ldflags=-s -w"], &external] {
        let program = Program::build("service.go", flags);
        assert_eq!(program.function("handle").name, "main.handle");
        assert_eq!(names(&program, "main.(*T).m"), ["main.(*T).m"]);
        assert_eq!(names(&program, "BigT.m"), ["main.(*BigT).m"]);
        // Assembly calls it, so it has a wrapper of the same name.
        assert_eq!(names(&program, "runtime.schedinit"), ["runtime.schedinit"]);
        let survey = program.survey(&[]);
        assert!(survey.is_go && !survey.is_stripped, "{flags:?}");
    }
}

#[test]
fn a_survey_describes_the_file() {
    let program = Program::build("shapes.c", &["-Wl,--build-id=0x0123abcd"]);
    let whole = program.survey(&[]);
    assert_eq!((whole.build.as_str(), whole.is_stripped, whole.may_load_code), ("0123abcd", false, false));
    program.objcopy(&["--strip-all", "program"]);
    assert!(program.survey(&["leaf"]).is_stripped);
    assert!(survey("/bin/sh".as_ref(), &[]).may_load_code);
    assert_eq!(survey(&libc_path(), &[]).functions, []);
}

#[test]
fn builds_without_an_id_are_told_apart_by_their_code() {
    let build = |level| Program::build("shapes.c", &[level, "-Wl,--build-id=none"]).survey(&[]).build;
    assert_eq!(build("-O1"), build("-O1"));
    assert_ne!(build("-O1"), build("-O2"));
}

#[test]
fn only_near_names_are_suggested() {
    let (symbols, program) = (Symbols::default(), Program::build("classes.cpp", &[]));
    let near = |pattern| -> Vec<String> {
        symbols.names_near(&program.module(), pattern).unwrap().into_iter().map(|(name, _)| name).collect()
    };
    assert_eq!(near("hnadle"), ["app::handle"]);
    assert_eq!(near("until"), ["app::until_thrown"]);
    assert_eq!(near("serve_request"), [""; 0]);
}
