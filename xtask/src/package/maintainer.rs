//! Who the Debian package names as its maintainer: whoever builds it.

use std::env;
use std::process::Command;

use anyhow::{Result, bail, ensure};

use crate::shell;

const ADVICE: &str = "set DEBFULLNAME and DEBEMAIL, or git's user.name and user.email";

/// As `Name <address>`.
pub fn find() -> Result<String> {
    let variable = |name| env::var(name).ok().filter(|text| !text.trim().is_empty());
    let git =
        |key| shell::read(Command::new("git").current_dir(shell::workspace()).args(["config", key])).ok();
    compose(variable("DEBFULLNAME"), variable("DEBEMAIL").or_else(|| git("user.email")), git("user.name"))
}

/// As in Debian's own tools, the address may bring its name along: `Name <address>`.
fn compose(name: Option<String>, address: Option<String>, git_name: Option<String>) -> Result<String> {
    let address = address.unwrap_or_default();
    let (brought, address) = address.trim().trim_end_matches('>').split_once('<').unwrap_or(("", &address));
    let names = [name.as_deref(), Some(brought), git_name.as_deref()];
    let Some(name) = names.into_iter().flatten().map(str::trim).find(|name| !name.is_empty()) else {
        bail!("the Debian package needs its maintainer's name; {ADVICE}")
    };
    let address = address.trim();
    ensure!(!address.is_empty(), "the Debian package needs its maintainer's address; {ADVICE}");
    let breaks_the_field = |letter: char| letter.is_control() || "<>".contains(letter);
    ensure!(
        address.contains('@')
            && !address.contains(' ')
            && ![name, address].concat().contains(breaks_the_field),
        "{name:?} at {address:?} cannot be the Debian package's maintainer; {ADVICE}"
    );
    Ok(format!("{name} <{address}>"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_comes_before_git_and_nothing_is_made_up() {
        let composed = |texts: [&str; 3]| {
            let [name, address, git] = texts.map(|text| (!text.is_empty()).then(|| text.to_owned()));
            compose(name, address, git).unwrap_or_else(|error| error.to_string())
        };
        assert_eq!(composed(["A", "a@example.org", "G"]), "A <a@example.org>");
        assert_eq!(composed(["", "B <a@example.org>", "G"]), "B <a@example.org>");
        assert_eq!(composed(["", "a@example.org", "G"]), "G <a@example.org>");
        for faulty in [["", "a@example.org", ""], ["A", "", "G"], ["A\nDepends: b", "a@example.org", ""]] {
            assert!(composed(faulty).contains("DEBEMAIL"), "{faulty:?}");
        }
    }
}
