//! One small program for each runtime, with an endless loop, a finite one and a sleep.

use std::ffi::OsStr;
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;

use crate::{Host, Process, fixtures};

/// Long enough for a runtime to compile the loop.
const WARM_UP: Duration = Duration::from_millis(400);

#[derive(Clone, Copy)]
pub struct Runtime {
    pub name: &'static str,
    source: &'static str,
    /// A shell command that runs the source `$0` with the argument `$1`. No runtime gets a flag that helps loopmon.
    launch: &'static str,
}

pub const CPYTHON: Runtime =
    Runtime { name: "CPython", source: "python/loops.py", launch: r#"exec python3 "$0" $1"# };
pub const HOTSPOT: Runtime = Runtime {
    name: "HotSpot",
    source: "java/Loops.java",
    launch: r#"[ -e Loops.class ] || javac -d . "$0" && exec java -Xmx64m -XX:-UsePerfData -cp . Loops $1"#,
};
pub const NODE: Runtime = Runtime { name: "Node", source: "node/loops.js", launch: r#"exec node "$0" $1"# };
pub const GO: Runtime = Runtime {
    name: "Go",
    source: "go/loops.go",
    launch: r#"[ -e loops ] || CGO_ENABLED=0 go build -ldflags='-s -w' -o loops "$0" && exec ./loops $1"#,
};
pub const RUBY: Runtime = Runtime { name: "Ruby", source: "ruby/loops.rb", launch: r#"exec ruby "$0" $1"# };
pub const PHP: Runtime = Runtime { name: "PHP", source: "php/loops.php", launch: r#"exec php "$0" $1"# };
pub const DOTNET: Runtime = Runtime {
    name: ".NET",
    source: "dotnet/Program.cs",
    launch: r#"[ -e loops ] || "${0%/*}/build" "$0" ./loops && exec ./loops $1"#,
};

impl Runtime {
    /// `mode` is `endless`, `finite` or `sleep`. The runtime is sought in `path`, or else in the usual one.
    #[track_caller]
    pub fn start(self, host: &Host, mode: &str, path: Option<&OsStr>) -> Process {
        let mut shell = host.command("sh");
        shell.args(["-c", self.launch]).arg(fixtures::source(&format!("runtimes/{}", self.source))).arg(mode);
        let mut process =
            Process::start(shell.env("PATH", path.map_or(env::var_os("PATH").unwrap(), Into::into)));
        if mode != "sleep" {
            process.let_run(WARM_UP);
        }
        process
    }

    /// Whether a thread's report has the function, the file and the first line of the loop of this mode.
    pub fn names_loop(self, mode: &str, thread: &Value) -> bool {
        let source = fs::read_to_string(fixtures::source(&format!("runtimes/{}", self.source))).unwrap();
        let line = source.lines().position(|line| line.contains(&format!("loop: {mode}"))).unwrap() + 1;
        let (place, file) = (&thread["loop"], self.source.rsplit('/').next().unwrap());
        ends_with(&place["function"], if mode == "endless" { "spin" } else { "count" })
            && ends_with(&place["file"], file)
            && place["line"] == line
    }
}

/// Whether any thread or goroutine of a process's report is in the sleep.
pub fn shows_nap(report: &Value) -> bool {
    let stacks = ["threads", "goroutines"].into_iter().filter_map(|list| report[list].as_array()).flatten();
    stacks
        .filter_map(|holder| holder["stack"].as_array())
        .flatten()
        .any(|frame| ends_with(&frame["function"], "nap"))
}

fn ends_with(text: &Value, end: &str) -> bool {
    text.as_str().is_some_and(|text| text.ends_with(end))
}
