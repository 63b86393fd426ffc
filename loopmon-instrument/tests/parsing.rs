//! Macros, mistakes and tables do not cost a file its markers.

use loopmon_instrument::Language::{C, Cpp, Rust};
use loopmon_instrument::{Instrumented, Language, instrument, remove};

const LOOP: &str = "while (n != 3) n *= 2;";

/// `LOOP` stands for a loop that gets a marker.
fn read(source: &str, language: Language) -> Instrumented {
    let source = source.replace("LOOP", LOOP);
    let found =
        instrument(source.as_bytes(), language, &[]).unwrap_or_else(|error| panic!("{source}: {error}"));
    assert_eq!(remove(&found.source, language).unwrap(), source.as_bytes());
    found
}

fn marked_functions(found: &Instrumented) -> Vec<&str> {
    let marked = found.loops.iter().filter(|each| each.markers == ["n != 3"] && each.timed);
    marked.map(|each| each.function.as_deref().unwrap()).collect()
}

#[test]
fn a_macro_anywhere_in_a_function_leaves_it_marked() {
    for (language, source, name) in [
        (
            C,
            "#if A\n#define FAR _far\n#else\n#define FAR\n#endif\nvoid f(int n) { struct s FAR *p = (struct s FAR *)0; LOOP }",
            "f",
        ),
        (C, "void f(int n) { struct s FAR *p; p = (struct s FAR *)0; LOOP }", "f"),
        (C, "#define A \"a\"\nvoid f(int n) { if (g(A A A)) n++; LOOP }", "f"),
        (C, "#define SERVICE __attribute__((noipa)) double\nSERVICE f(int n) { LOOP return n; }", "f"),
        (C, "#define BIG __int128\nBIG f(int n) { BIG b; LOOP }", "f"),
        (C, "local unsigned long f(int n) { LOOP }", "f"),
        (C, "int g OF((int a));\nEXTERN int EXPORT f(n, p)\n  int n;\n  char FAR *p;\n{ LOOP }", "f"),
        (C, "void f(int n) { g(va_arg(list, char *)); each_item(p, &all) { LOOP } }", "f"),
        (
            Cpp,
            "BEGIN_NS\ntemplate <class T> struct API box final : base<T> {\npublic:\nINLINE T f(int n) NOTHROW { LOOP } };\nEND_NS",
            "box::f",
        ),
        (C, "char * EXPORT f(n)\n  int n;\n{ LOOP }", "f"),
        (Cpp, "template <class T, class P = const T*> API auto f(int n) -> bool { LOOP }", "f"),
        (Cpp, "template <class T> _API pair<Key, Key> __f(Key __a, int n) { LOOP }", "__f"),
        (Cpp, "WARNING(off : 4996)\nvoid f(int n) { TRY { LOOP } CATCH(...) {} }", "f"),
        (Cpp, "namespace a { class box { box(int n) : x{1}, y{2} { LOOP } }; }", "box::box"),
        (Cpp, "struct box { friend bool operator<(box, int n) { LOOP } };", "box::operator<"),
        (Cpp, "extern \"C\" { struct s *f(int n) { LOOP } }", "f"),
    ] {
        let found = read(source, language);
        assert_eq!((marked_functions(&found), &found.unparsed[..]), (vec![name], &[][..]), "{source}");
    }
}

#[test]
fn a_hidden_macro_is_never_dropped_from_a_marker_and_may_be_constexpr() {
    let vanishing = |body| format!("#if A\n#define M {body}\n#else\n#define M\n#endif\n");
    for (language, source) in [
        (Cpp, vanishing("INNER") + "#define INNER constexpr\nM int f(int n) { LOOP return n; }"),
        (Cpp, "LIB_CONSTEXPR14 API int f(int n) { LOOP return n; }".into()),
        (C, vanishing("volatile") + "void f() { M int n = 1; LOOP }"),
        (C, "void f(int *n) { while (*(struct s FAR *)n != 3) ; }".into()),
    ] {
        let found = read(&source, language);
        assert!(found.loops[0].markers.is_empty() && !found.loops[0].skipped.is_empty(), "{source}");
    }
}

#[test]
fn a_function_that_does_not_parse_is_listed_and_the_others_are_marked() {
    for (language, broken) in [
        (C, "void bad(int n) { LOOP n = 1 }"),
        (C, "void bad(int n) { if (n) { LOOP\n}"),
        (Cpp, "void bad(int n) { LOOP n = (1; }"),
        (Rust, "fn bad(n: u8) { while n != 3 {} let = ; }"),
    ] {
        let good = |name| match language {
            Rust => format!("fn {name}(n: u8) {{ while n != 3 {{}} }}"),
            _ => format!("void {name}(int n) {{ LOOP }}"),
        };
        let found = read(&format!("{}\n{broken}\n{}\n", good("before"), good("after")), language);
        assert_eq!(marked_functions(&found), ["before", "after"], "{broken}");
        let [unparsed] = &found.unparsed[..] else { panic!("{broken}: {:?}", found.unparsed) };
        assert!(
            unparsed.function.as_deref() == Some("bad") && (2..=3).contains(&unparsed.line),
            "{unparsed:?}"
        );
    }
    let found = read("void f(int n) { LOOP }\nint g( {\n", C);
    assert_eq!((marked_functions(&found), found.unparsed[0].line), (vec!["f"], 2));
}

#[test]
fn a_loop_is_found_in_any_branch_of_nested_conditionals() {
    let branches: String = (0..6).map(|number| format!("#elif A == {number}\nLOOP\n")).collect();
    let source = format!("void f(int n) {{\n#if B\n#else\n#if A < 0\nLOOP\n{branches}#endif\n#endif\n}}");
    assert_eq!(marked_functions(&read(&source, C)).len(), 7);
}

/// The grammar could not parse these rows, so it must not have seen them.
#[test]
fn a_large_table_is_passed_over() {
    let rows = "1 2 3 4,\n".repeat(1000);
    for (language, source) in [
        (C, format!("void f(int n) {{ static int t[] = {{ {rows} }}; LOOP }}")),
        (Rust, format!("fn f(n: u8) {{ let t = [{rows}]; while n != 3 {{}} }}")),
    ] {
        let found = read(&source, language);
        assert_eq!((marked_functions(&found), found.loops[0].line), (vec!["f"], 1001));
    }
}

#[test]
fn lines_that_end_in_a_carriage_return_are_not_taken_for_one_directive() {
    let found = instrument(format!("#define A\rvoid f(int n) {{ {LOOP} }}\r").as_bytes(), C, &[]);
    assert!(found.err().unwrap().to_string().contains("carriage return"));
}

#[test]
fn rust_s_comments_and_literals_hide_nothing_else() {
    let source = r##"fn f<'a>(n: &'a u8) { /* /* " */ */ g('"', '\'', 'é', br#"" // "#, "\" /*"); 'x: while n != 3 {} }"##;
    assert_eq!(marked_functions(&read(source, Rust)), ["f"]);
}
