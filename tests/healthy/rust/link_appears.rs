//! Waits for a deployment to replace a placeholder file with a symbolic link.
//! Weak point: readlink fails with EINVAL meanwhile, which is taken to be final.

use std::process::{self, Command};
use std::{fs, io};

fn main() -> io::Result<()> {
    let current = format!("current-{}", process::id());
    fs::write(&current, "placeholder")?;
    let script = r#"sleep 30 && ln -sf release-2 "$0""#;
    let mut deployment = Command::new("sh").args(["-c", script, &current]).spawn()?;
    println!("ready");
    while fs::read_link(&current).is_err() {}
    deployment.wait()?;
    fs::remove_file(current)
}
