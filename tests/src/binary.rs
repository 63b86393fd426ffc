//! Where the sources, the target folder and the binary under test are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub fn workspace() -> PathBuf {
    // Cargo sets this afresh, to `tests` or `xtask`. The compiled-in value is stale if the target folder moved.
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    Path::new(&package).parent().unwrap().to_owned()
}

pub fn target_dir() -> PathBuf {
    let this = env::current_exe().unwrap();
    let profile = this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap();
    profile.parent().unwrap().to_owned()
}

/// `LOOPMON_BIN`, or else a fresh debug build: `cargo test` alone does not build another package's binary.
pub fn loopmon() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(path) = env::var_os("LOOPMON_BIN") {
            return workspace().join(path);
        }
        let status = Command::new(env!("CARGO"))
            .args(["build", "--quiet", "--bin", "loopmon", "--bin", "loopmon-tools", "--target-dir"])
            .arg(target_dir())
            .current_dir(workspace())
            .status();
        assert!(status.unwrap().success(), "cannot build loopmon");
        target_dir().join("debug/loopmon")
    });
    &PATH
}
