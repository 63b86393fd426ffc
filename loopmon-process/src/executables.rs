//! loopmon is two executables in one folder: `loopmon`, and `loopmon-tools`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::without_deleted;

const MAIN: &str = "loopmon";
const TOOLS: &str = "loopmon-tools";

/// Where the one that this process does not run belongs. It may not be installed.
pub fn other_executable() -> Option<&'static Path> {
    static PATH: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::current_exe().ok().map(|own| other(&own)));
    PATH.as_deref()
}

/// The two names have the same ending, such as the static builds' version and processor.
fn other(own: &Path) -> PathBuf {
    let name = without_deleted(own.file_name().and_then(OsStr::to_str).unwrap_or_default());
    own.with_file_name(match name.strip_prefix(TOOLS) {
        Some(ending) => format!("{MAIN}{ending}"),
        None => format!("{TOOLS}{}", name.strip_prefix(MAIN).unwrap_or_default()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_finds_the_other_beside_it() {
        for (own, expected) in [
            ("/bin/loopmon", "/bin/loopmon-tools"),
            ("/bin/loopmon-tools", "/bin/loopmon"),
            ("/bin/loopmon (deleted)", "/bin/loopmon-tools"),
            ("/loopmon-0.1.0-x86_64-static", "/loopmon-tools-0.1.0-x86_64-static"),
            ("/loopmon-tools-0.1.0-x86_64-static", "/loopmon-0.1.0-x86_64-static"),
            ("/bin/renamed", "/bin/loopmon-tools"),
        ] {
            assert_eq!(other(own.as_ref()), Path::new(expected));
        }
    }
}
