//! Output for people and for scripts.
//!
//! The views write colour codes freely: give them an `anstream` stream, which drops the codes
//! where they do not belong. Any text that a watched process chose goes through [`Escaped`].

mod chart;
mod check;
mod escape;
mod events;
mod json;
mod request;
mod stack;
mod status;
mod story;
pub mod style;
mod table;
#[cfg(test)]
mod tests;
mod thread;
pub mod words;

use std::io::{self, Write};

use anstyle::Style;
pub use check::check;
pub use escape::Escaped;
pub use events::{EventPrinter, summary};
pub use json::{json, json_array};
pub use stack::lines as stack_lines;
pub use status::status;
pub use story::story;
pub use table::Table;
pub use thread::{field, grounds, party, thread};

/// For output that comes before an exit code: `check | head` must not turn a loop into a success.
pub fn unless_unread(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

pub fn error(message: &str) {
    diagnose(style::BAD, "loopmon:", message);
}

pub fn warning(message: &str) {
    diagnose(style::DOUBTFUL, "loopmon: warning:", message);
}

fn diagnose(style: Style, prefix: &str, message: &str) {
    let line = format!("{style}{prefix}{style:#} {}\n", Escaped(message));
    // There is nowhere left to report a failure, and `eprintln!` would panic on one.
    let _ = anstream::stderr().write_all(line.as_bytes());
}

/// A line of the demo's own. With `--json` it goes to standard error.
pub fn narrate(text: &str, is_json: bool) {
    let line = format!("{0}{text}{0:#}\n", style::STRONG);
    let _ = match is_json {
        true => anstream::stderr().write_all(line.as_bytes()),
        false => anstream::stdout().write_all(line.as_bytes()),
    };
}
