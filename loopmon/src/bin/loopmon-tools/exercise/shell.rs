//! Command lines that are safe to paste.

use loopmon_inputs::Request;

/// The value of a header whose name holds one of these is left to an environment variable.
const SECRETS: [&str; 6] = ["auth", "cookie", "token", "key", "secret", "password"];

/// `added` are the user's own headers.
pub fn curl(request: &Request, added: &[(String, String)]) -> String {
    let mut line = match request.method.as_str() {
        "GET" if request.body.is_none() => "curl".to_owned(),
        "HEAD" => "curl --head".into(),
        method => format!("curl -X {}", quote(method)),
    };
    for (name, value) in &request.headers {
        line += &format!(
            " -H {}",
            quote(&if value.is_empty() { format!("{name};") } else { format!("{name}: {value}") })
        );
    }
    for (name, value) in added {
        if SECRETS.iter().any(|secret| name.to_lowercase().contains(secret)) {
            let variable = name.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            line += &format!(" -H {}\"${variable}\"", quote(&format!("{name}: ")));
        } else {
            line += &format!(" -H {}", quote(&format!("{name}: {value}")));
        }
    }
    if let Some(body) = &request.body {
        line += &format!(" --data-raw {}", quote(body));
    }
    let globbing = if request.url.contains(['[', '{']) { " --globoff" } else { "" };
    format!("{line}{globbing} {}", quote(&request.url))
}

/// Printable ASCII on one line, whatever the word holds.
pub fn quote(word: &str) -> String {
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte)) {
        word.into()
    } else if word.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        format!("'{}'", word.replace('\'', r"'\''"))
    } else {
        format!("$'{}'", word.as_bytes().escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shell_gives_back_each_word_as_it_was() {
        let words = ["", "a b", "it's", "$(echo no)`echo no`!", "\\'\n\x1b[2J\u{202e}é\"", "*", "~"];
        let script = format!("printf '%s\\0' {}", words.map(quote).join(" "));
        let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(output).unwrap().split_terminator('\0').collect::<Vec<_>>(), words);
    }

    #[test]
    fn a_secret_stays_out_of_the_line() {
        let request =
            Request { method: "GET".into(), url: "http://h/?a=1".into(), headers: Vec::new(), body: None };
        let line = curl(&request, &[("X-Api-Key".into(), "hush".into())]);
        assert_eq!(line, r#"curl -H 'X-Api-Key: '"$X_API_KEY" 'http://h/?a=1'"#);
    }
}
