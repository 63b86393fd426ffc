//! Boots a guest, and reads the outcome from its console.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Arch;

/// Each test has deadlines of its own, so only a hung kernel lasts this long.
const LONGEST_RUN: &str = "30m";

/// Returns the console's lines, which are also shown and logged as they come.
pub fn boot(arch: Arch, kernel: &Path, initramfs: &Path, log: &Path) -> Result<Vec<String>> {
    let (machine, processor, console) = match arch {
        Arch::X86_64 => ("q35", "max", "ttyS0"),
        // The architecture's own cipher for signing pointers is very slow to emulate.
        Arch::Aarch64 => ("virt", "max,pauth-impdef=on", "ttyAMA0"),
    };
    let mut log = File::create(log)?;
    let mut qemu = Command::new("timeout")
        .args(["--foreground", LONGEST_RUN, &format!("qemu-system-{}", arch.name())])
        .args(["-machine", machine, "-cpu", processor, "-accel", "tcg", "-m", "2G"])
        // Looks run against deadlines, so the guest's clock counts instructions, a nanosecond each, and
        // skips idle time. The host's speed and load then change only how long the run takes.
        .args(["-icount", "shift=0,sleep=off"])
        .args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"])
        .args(["-append", &format!("console={console} quiet panic=-1")])
        .args([Path::new("-kernel"), kernel, Path::new("-initrd"), initramfs])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run QEMU")?;
    let mut lines = Vec::new();
    for line in BufReader::new(qemu.stdout.take().expect("it was piped")).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        eprintln!("{line}");
        writeln!(log, "{line}")?;
        lines.push(line);
    }
    let status = qemu.wait()?;
    ensure!(
        status.success(),
        "QEMU is missing, failed or ran for {LONGEST_RUN} ({status}); see scripts/setup"
    );
    Ok(lines)
}

/// The count shows a test that was renamed, which the runner would skip in silence.
pub fn verdict(console: &[String], tests: usize) -> Result<()> {
    let after = |label| console.iter().find_map(|line| line.strip_prefix(label));
    let result = after("test result: ").context("the tests did not finish")?;
    ensure!(result.starts_with(&format!("ok. {tests} passed;")), "{tests} tests were to pass: {result}");
    ensure!(after("kernel taint: ") == Some("0"), "the kernel warned or crashed");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_count_on_a_sound_kernel_passes() {
        for (console, passes) in [
            ("test result: ok. 3 passed; 0 failed\nkernel taint: 0", true),
            ("test result: ok. 2 passed; 0 failed\nkernel taint: 0", false),
            ("test result: FAILED. 3 passed; 1 failed\nkernel taint: 0", false),
            ("test result: ok. 3 passed; 0 failed\nkernel taint: 512", false),
            ("test result: ok. 3 passed; 0 failed", false),
            ("Kernel panic - not syncing", false),
        ] {
            let lines: Vec<_> = console.lines().map(String::from).collect();
            assert_eq!(verdict(&lines, 3).is_ok(), passes, "{console}");
        }
    }
}
