//! What each kind of loop gets.

use loopmon_instrument::Language::{C, Cpp, Rust};
use loopmon_instrument::{Error, Language, Loop, instrument, remove};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn text(source: &str, language: Language) -> String {
    String::from_utf8(instrument(source.as_bytes(), language, &[]).unwrap().source).unwrap()
}

fn first_loop(body: &str, language: Language) -> Loop {
    let source = match language {
        Rust => {
            format!("static mut TOTAL: u8 = 0;\nfn f(mut x: f64, mut n: u32, v: &[u8], it: It) {{ {body} }}")
        }
        _ => format!(
            "#define NEXT (*p++)\n#define TOP (1 << 4)\nvolatile int flag;\n\
             void f(double x, int n, unsigned u, struct s *p, It it) {{ int i, late; {body} }}"
        ),
    };
    instrument(source.as_bytes(), language, &[]).unwrap().loops.remove(0)
}

#[test]
fn loops_whose_rounds_are_fixed_at_their_start_are_countable() {
    for (language, body, is_countable) in [
        (C, "for (i = 0; i < n; i++) g(i);", true),
        (C, "for (i = n; i >= 0; i -= 2) ;", true),
        (C, "for (i = 0; p && n > i; i++) ;", true),
        (C, "while (n--) ;", true),
        (C, "while (i < TOP) { g(); i++; }", true),
        (C, "do g(); while (0);", true),
        (C, "for (i = 0; i < n; i++) i--;", false),
        (C, "for (i = 0; i < n; i++) n++;", false),
        (C, "for (i = 0; i < n; i--) ;", false),
        (C, "for (i = 0; i != 10; i += 3) ;", false),
        (C, "for (i = 0; i < n || p; i++) ;", false),
        (C, "for (u = 9; u >= 0; u--) ;", false),
        (C, "for (unsigned char c = 0; c < 300; c++) ;", false),
        (C, "for (x = 0; x < 1e30; x++) ;", false),
        (C, "while (i < n) { if (g()) continue; i++; }", false),
        (C, "while (i < n) { if (g()) i++; }", false),
        (Cpp, "for (auto &each : it) ;", true),
        (Cpp, "for (auto at = it.begin(); at != it.end(); ++at) ;", true),
        (Cpp, "for (i = 0; i < it.size(); i++) it.push_back(1);", false),
        (Rust, "for byte in &v[1..] {}", true),
        (Rust, "let mut i = 0; while i < v.len() { i += 1; }", true),
        (Rust, "for i in 0.. { if i == n { break } }", false),
        (Rust, "for byte in v.iter().cycle() {}", false),
    ] {
        let found = first_loop(body, language);
        assert_eq!(found.countable, is_countable, "{body}");
        assert!(!is_countable || found.markers.is_empty() && !found.timed, "{body}");
    }
}

/// The first seven are the conditions of the dissertation's Table A-1.
#[test]
fn each_comparison_gets_a_marker_or_a_reason() {
    for (language, body, markers, reason) in [
        (C, "for (i = 0; i != 10; i++) ;", "i != 10", ""),
        (C, "while (n != 'c') ;", "n != 'c'", ""),
        (C, "while (x != 10) ;", "x != 10", ""),
        (C, "while (n != u) ;", "n != u", ""),
        (C, "while ((i % 2) != 0) ;", "i % 2 != 0", ""),
        (C, "while ((n = u | 1) || (u = n | 2)) ;", "", "side effect"),
        (C, "while (x = g()) ;", "", "side effect"),
        (C, "while (!(x == 3 || 0 >= n)) ;", "x != 3; n > 0", ""),
        (C, "while (p && p->n > 0) ;", "p != 0", "`p->n` may not be evaluated"),
        (C, "while (n && 10 / n > 1) ;", "n != 0", "may not be evaluated"),
        (C, "while (n && late > 1) ;", "n != 0", "no value yet"),
        (C, "do { late = g(); } while (n && late > 1);", "n != 0; late > 1", ""),
        (C, "while (p->n++ != 3) ;", "", "side effect"),
        (C, "while (NEXT != 0) ;", "", "macro"),
        (C, "while (!flag) ;", "", "volatile"),
        (C, "for (;;) { if (x >= 1) break; if (n) g(); }", "x < 1", ""),
        (C, "while (1) g();", "", "no condition"),
        (Cpp, "while (it >> n) ;", "", "overloaded"),
        (Cpp, "while (it[n] != *it) ;", "", "overloaded"),
        (Cpp, "while (int c = g()) ;", "", "binds a name"),
        (Cpp, "while (p->n != n % 2) ;", "p->n != n % 2", ""),
        (Rust, "while x != 1.1 && n > 0 {}", "x != 1.1; n > 0", ""),
        (Rust, "while n > 0 && v[n as usize - 1] == 0 { n = g() }", "n > 0", "may not be evaluated"),
        (Rust, "loop { if n % 2 == 1 { return; } }", "n % 2 != 1", ""),
        (Rust, "while let Some(_) = it.next() {}", "", "binds a name"),
        (Rust, "while TOTAL != 3 {}", "", "borrowed"),
    ] {
        let found = first_loop(body, language);
        assert_eq!(found.markers.join("; "), markers, "{body}: {found:?}");
        let skipped = found.skipped.join("; ");
        assert!(
            skipped.contains(reason) && skipped.is_empty() == reason.is_empty() && found.timed,
            "{body}: {found:?}"
        );
    }
}

#[test]
fn markers_stand_before_the_condition_and_move_no_line() {
    assert_eq!(
        text("#include <math.h>\r\n\r\nint f(int n) {\r\n  do n /= 2; // half\r\n  while (n != 3);\r\n}", C),
        "#include <math.h>\r\n#include \"loopmon.h\" /* loopmon */\r\nint f(int n) { LOOPMON_CALL(f, n); /* loopmon */\r\n  \
         do n /= 2; // half\r\n  while (LOOPMON_IV(n, !=, 3), n != 3);\r\n}"
    );
    assert_eq!(
        text("impl T { fn f(&self) { while self.n > 0 {} } }", Rust),
        "impl T { fn f(&self) { loopmon_markers::loopmon_call!(\"T::f\"); /* loopmon */ \
         while { loopmon_markers::loopmon_iv!(self.n, >, 0); true } && self.n > 0 {} } }"
    );
    assert!(
        text("\u{feff}void f(int n) { while (n) ; }", C)
            .starts_with("\u{feff}#include \"loopmon.h\" /* loopmon */\n#line 1 ")
    );
}

#[test]
fn some_functions_are_left_as_they_are() {
    for (language, source) in [
        (Rust, "const fn f(n: u8) { while n != 3 {} }"),
        (Rust, "fn f(n: u8) { while n != 3 { loopmon_iv!(n, !=, 3); } }"),
        (Cpp, "constexpr int f(int n) { while (n != 3) ; return n; }"),
        (C, "void f(int n) { while (n != 3) { LOOPMON_IV(n, !=, 3); } } /* LOOPMON_IV(n, <, 1), */"),
        (C, "#if 0\nvoid f(int n) { while (n != 3) ; }\n#endif\n#define SPIN(n) while (n != 3)\n"),
    ] {
        assert_eq!(text(source, language), source);
        assert_eq!(remove(source.as_bytes(), language).unwrap(), source.as_bytes());
    }
    assert!(!text("async fn f(n: u8) { while n != 3 {} }", Rust).contains("loopmon_call"));
    assert!(!text("int f(int n) { while (n % 2) n++; return f(n / 2); }", C).contains("LOOPMON_CALL"));
}

#[test]
fn every_branch_of_a_conditional_is_marked_and_a_header_s_macros_count() {
    let source = "API void f(int n) {\n#ifdef A\nwhile (n != 1) {\n#else\nwhile (n != POP) {\n#endif\n}}";
    let loops =
        instrument(source.as_bytes(), C, &["#define API static\n#define POP pop()".into()]).unwrap().loops;
    assert!(loops[0].markers == ["n != 1"] && loops[1].skipped[0].contains("macro"), "{loops:?}");
}

#[test]
fn a_file_in_which_no_loop_parses_is_refused_with_its_line() {
    for (language, source, wanted) in [
        (C, "void f(int n) { }\nint g( {\n", 2),
        (C, "void f(int n) {\n  while (n != 3) n = 1\n}\n", 2),
        (C, "void f(int n) {\n  while (n != 3) {\n    n++;\n}", 4),
        (Rust, "fn f() {}\n\nfn g() { while { }\n", 3),
    ] {
        let error = instrument(source.as_bytes(), language, &[]).err();
        assert!(matches!(error, Some(Error::Syntax { line, .. }) if line <= wanted), "{source}: {error:?}");
    }
    let deep = format!("int x = {}1{};", "(".repeat(50_000), ")".repeat(50_000));
    assert!(matches!(instrument(deep.as_bytes(), C, &[]), Err(Error::TooDeep { .. })));
}

fn sources() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] = &[
        b"void f(int n){while(n!=3)n++;}",
        b"int g(int a, int b)\n{\n\tdo { a /= 2; } while ( /* c */ a > b\n && b );\n}",
        b"void h(char *s) { for (;*s != ')';) s++; }",
        b"\n",
        b"\r\n",
        b" ",
        b"/* \xe9\n\n LOOPMON_IV(a,<,b), */",
        b"// x \\\n y\n",
        b"\n#include <a.h>\n",
        b"\n#ifdef A\n\nint a;\n#endif\n",
        b"\n#define B \\\n\n",
        b"char *t = \"{ /*\";",
    ];
    prop::collection::vec(prop::sample::select(pieces), 1..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_second_pass_changes_nothing_and_removal_gives_back_every_byte(source in sources()) {
        let marked = instrument(&source, C, &[]).unwrap();
        prop_assert_eq!(marked.loops.is_empty(), marked.source == source);
        prop_assert_eq!(&instrument(&marked.source, C, &[]).unwrap().source, &marked.source);
        prop_assert_eq!(remove(&marked.source, C).unwrap(), source);
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_refused_or_kept_whole(source in sources(), cut: prop::sample::Index) {
        let source = &source[..cut.index(source.len())];
        for language in [C, Cpp, Rust] {
            if let Ok(marked) = instrument(source, language, &[]) {
                prop_assert_eq!(remove(&marked.source, language).unwrap(), source);
            }
        }
    }
}
