//! Under GitHub Actions, a line of the log can be a command. The job's text must never become one.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use crate::cli::print::Escaped;
use crate::model::Frame;

pub struct Annotation<'a> {
    pub is_error: bool,
    /// The first of them that is in the repository gets it.
    pub places: Vec<&'a Frame>,
    pub message: String,
}

/// Elsewhere, the text stays as it is.
pub fn wrap(text: String, annotation: Option<Annotation>) -> String {
    if env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return text;
    }
    let workspace = env::var_os("GITHUB_WORKSPACE").map(PathBuf::from).or_else(|| env::current_dir().ok());
    let command = annotation.map(|annotation| annotation.command(&workspace.unwrap_or_default()));
    let token = format!("loopmon-{:016x}", RandomState::new().hash_one(()));
    format!("::stop-commands::{token}\n{text}::{token}::\n{}", command.unwrap_or_default())
}

impl Annotation<'_> {
    fn command(&self, workspace: &Path) -> String {
        let in_repository = |frame: &&Frame| {
            let file = std::path::absolute(frame.file.as_ref()?).ok().filter(|file| file.is_file())?;
            let file = property(file.strip_prefix(workspace).ok()?.to_str()?);
            Some(format!("file={file},line={},", frame.line?))
        };
        let place = self.places.iter().find_map(in_repository).unwrap_or_default();
        let level = if self.is_error { "error" } else { "warning" };
        format!("::{level} {place}title=loopmon::{}\n", data(&self.message))
    }
}

/// Control characters are spelt out first, line ends among them.
fn data(text: &str) -> String {
    Escaped(text).to_string().replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_annotation_is_one_command_whatever_the_job_is_called() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a,line=9::b.py");
        std::fs::write(&file, "").unwrap();
        let frame = |file: &str| Frame { file: Some(file.into()), line: Some(4), ..Frame::default() };
        let (outside, inside) = (frame("/etc/passwd"), frame(file.to_str().unwrap()));
        let message = "50%0A\n::set-env name=A::b".into();
        let command =
            Annotation { is_error: true, places: vec![&outside, &inside], message }.command(folder.path());
        assert!(
            command.starts_with("::error file=a%2Cline=9%3A%3Ab.py,line=4,title=loopmon::50%250A"),
            "{command}"
        );
        assert_eq!(command.lines().count(), 1);
    }
}
