use std::ops::Range;

use loopmon_symbols::FileOffset;

use crate::harness::{Program, disassemble};

const INCLUDE: &str = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../markers/include");

#[test]
fn a_scope_covers_only_what_runs_while_it_is_open() {
    for level in ["-O0", "-O2"] {
        let program = Program::build("marked.c", &[level, INCLUDE]);
        let listing = disassemble(&program.path);
        let callees = |code: &[Range<FileOffset>]| {
            let calls = |name: &&str| {
                let mut instructions = code.iter().flat_map(|range| listing.range(range.clone()));
                instructions.any(|(_, text)| text.ends_with(&format!("<{name}>")))
            };
            ["before", "inside", "rarely", "after"].into_iter().filter(calls).collect::<Vec<_>>()
        };
        let survey = program.survey(&[]);
        assert_eq!(callees(&survey.scopes[0].code), ["inside", "rarely"]);
        assert_eq!(callees(&survey.variables[0].function_code), ["before", "inside", "rarely", "after"]);

        program.objcopy(&["--strip-all", "program"]);
        let stripped = program.survey(&["absent", "req*"]);
        assert_eq!((stripped.scopes, stripped.variables), (survey.scopes, survey.variables));
        assert_eq!(stripped.matched_patterns, [1]);
    }
}
