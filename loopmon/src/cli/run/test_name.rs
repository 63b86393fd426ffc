//! Finds the test that a stack is running, by how each language's usual runners call one.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use crate::model::Frame;

const LONGEST_SOURCE: u64 = 4 << 20;

pub struct Test {
    /// As its runner would print it, as nearly as the stack tells.
    pub name: String,
    pub frame: Frame,
}

/// `stack` stands innermost first.
pub fn in_stack(stack: &[Frame]) -> Option<Test> {
    let finders = [python, go, rust, junit, minitest, titled];
    let (name, frame) = finders.iter().find_map(|find| find(stack))?;
    Some(Test { name, frame: frame.clone() })
}

type Found<'a> = Option<(String, &'a Frame)>;

fn function(frame: &Frame) -> &str {
    frame.function.as_deref().unwrap_or_default()
}

fn file(frame: &Frame) -> &str {
    frame.file.as_deref().unwrap_or_default()
}

fn python(stack: &[Frame]) -> Found<'_> {
    let is_runners =
        |frame: &Frame| ["/_pytest/", "/unittest/"].iter().any(|part| file(frame).contains(part));
    let called = &stack[..stack.iter().rposition(is_runners)?];
    let test = called.iter().rfind(|frame| function(frame).starts_with("test") && !is_runners(frame))?;
    Some((format!("{}::{}", file(test).rsplit('/').next()?, function(test)), test))
}

fn go(stack: &[Frame]) -> Found<'_> {
    stack.iter().rev().filter(|frame| file(frame).ends_with("_test.go")).find_map(|frame| {
        let is_test = |part: &&str| {
            ["Test", "Benchmark", "Fuzz", "Example"].iter().any(|start| part.starts_with(start))
        };
        Some((function(frame).split('.').find(is_test).filter(|&name| name != "TestMain")?.into(), frame))
    })
}

/// Its first part is the crate, which `cargo test` leaves out.
fn rust(stack: &[Frame]) -> Found<'_> {
    let is_runners = |frame: &Frame| function(frame).starts_with("test::__rust_begin_short_backtrace");
    let called = &stack[..stack.iter().position(is_runners)?];
    let is_own = |frame: &&Frame| !["core::", "<"].iter().any(|start| function(frame).starts_with(start));
    let test = called.iter().filter(|frame| !frame.is_standard_library()).rfind(is_own)?;
    let path = function(test).split_once("::")?.1;
    Some((path.split("::{").next()?.into(), test))
}

fn junit(stack: &[Frame]) -> Found<'_> {
    let is_call = |pair: &[Frame]| {
        function(&pair[0]) == "java.lang.reflect.Method.invoke"
            && ["org.junit.", "junit.", "org.testng."]
                .iter()
                .any(|start| function(&pair[1]).starts_with(start))
    };
    let called = &stack[..stack.windows(2).position(is_call)?];
    let test = called.iter().rfind(|frame| !frame.is_standard_library())?;
    Some((function(test).into(), test))
}

fn minitest(stack: &[Frame]) -> Found<'_> {
    stack.iter().rev().filter(|frame| file(frame).ends_with(".rb")).find_map(|frame| {
        let method = function(frame).rsplit(' ').next()?;
        method.rsplit('#').next()?.starts_with("test_").then(|| (method.into(), frame))
    })
}

/// In JavaScript and RSpec a test is a block with a title, which only the source has.
fn titled(stack: &[Frame]) -> Found<'_> {
    let is_script = |frame: &&Frame| {
        let (stem, extension) = file(frame).rsplit_once('.').unwrap_or_default();
        ["js", "mjs", "cjs", "ts", "jsx", "tsx", "rb"].contains(&extension)
            && ["test", "spec"].iter().any(|word| stem.contains(word))
            && !["/node_modules/", "/gems/"].iter().any(|folder| stem.contains(folder))
            && !frame.is_standard_library()
    };
    stack.iter().rev().filter(is_script).find_map(|frame| {
        // The path is the job's to choose, and may be a FIFO's.
        let opened = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(file(frame).trim_start_matches("file://"));
        let (opened, mut source) =
            (opened.ok().filter(|file| file.metadata().is_ok_and(|file| file.is_file()))?, Vec::new());
        opened.take(LONGEST_SOURCE).read_to_end(&mut source).ok()?;
        Some((format!("\"{}\"", title_above(&String::from_utf8_lossy(&source), frame.line?)?), frame))
    })
}

fn title_above(source: &str, line: u32) -> Option<&str> {
    fn title(line: &str) -> Option<&str> {
        let (call, rest) = line.split_at(line.find(['"', '\'', '`'])?);
        let mut words = call.split(|letter: char| !letter.is_alphanumeric());
        words
            .any(|word| ["it", "test", "specify"].contains(&word))
            .then(|| rest[1..].split(&rest[..1]).next())?
    }
    source.lines().take(line as usize).filter_map(title).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame is a function and a file, outermost first.
    fn name(frames: &[(&str, &str)]) -> Option<String> {
        let frame = |&(function, file): &(&str, &str)| Frame {
            function: Some(function.into()),
            file: Some(file.into()),
            ..Frame::default()
        };
        in_stack(&frames.iter().rev().map(frame).collect::<Vec<_>>()).map(|test| test.name)
    }

    #[test]
    fn the_test_is_the_outermost_call_that_its_runner_made() {
        let pytest =
            [("runtest", "/v/_pytest/python.py"), ("test_load", "/r/test_a.py"), ("test_helper", "/r/b.py")];
        let go = [("testing.tRunner", "/go/testing.go"), ("x.io/m.TestLoad.func1", "/r/a_test.go")];
        let cargo =
            [("test::__rust_begin_short_backtrace", "/rustc/a"), ("app::tests::loads::{{closure}}", "a.rs")];
        let junit = [
            ("org.junit.runners.Runner.call", "Runner.java"),
            ("java.lang.reflect.Method.invoke", "Method.java"),
            ("jdk.internal.reflect.Accessor.invoke", "Accessor.java"),
            ("shop.CartTest.loads", "CartTest.java"),
            ("shop.Cart.load", "Cart.java"),
        ];
        assert_eq!(name(&pytest).unwrap(), "test_a.py::test_load");
        assert_eq!(name(&go).unwrap(), "TestLoad");
        assert_eq!(name(&cargo).unwrap(), "tests::loads");
        assert_eq!(name(&junit).unwrap(), "shop.CartTest.loads");
        assert_eq!(name(&[("block in CartTest#test_loads", "a.rb")]).unwrap(), "CartTest#test_loads");
        assert_eq!(name(&pytest[1..]), None);
    }

    #[test]
    fn a_title_is_the_nearest_above_the_line() {
        let source =
            "test('first', () => {});\r\n  it \"isn't done\" do\n    submit('it')\n  end\nit('later')";
        assert_eq!(
            [1, 3, 0].map(|line| title_above(source, line)),
            [Some("first"), Some("isn't done"), None]
        );
    }
}
