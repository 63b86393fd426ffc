//! Cuts C or C++ into its definitions by their brackets alone, so that each can be parsed by itself.

use std::collections::HashMap;
use std::ops::Range;

use crate::mask::{find, is_word, words};
use crate::syntax::is_shouted;
use crate::{DEEPEST_NESTING, Language};

const ACCESS: [&[u8]; 5] = [b"public", b"protected", b"private", b"slots", b"signals"];
const ATTRIBUTES: [&[u8]; 3] = [b"__attribute__", b"__declspec", b"alignas"];
/// A longer one is no function's, but rows of a table that another file includes.
const LONGEST_HEAD: usize = 4096;

/// A function or a declaration, at the top of the file or directly in a namespace or a class.
pub struct Unit {
    pub range: Range<usize>,
    /// The class that it is in.
    pub owner: Option<String>,
    pub is_closed: bool,
}

impl Unit {
    /// A guess, for a function that does not parse.
    pub fn name(&self, code: &[u8]) -> Option<String> {
        let head = code[self.range.clone()].split(|&byte| byte == b'{').next()?;
        let is_name = |&(at, word): &(usize, &[u8])| {
            head[at + word.len()..].trim_ascii_start().starts_with(b"(")
                && !is_shouted(word)
                && !ATTRIBUTES.contains(&word)
        };
        words(head).find(is_name).map(|(_, name)| String::from_utf8_lossy(name).into())
    }
}

/// `code` has no comments, literals or directives. The error is the offset at which it is nested too deep.
pub fn units(code: &[u8], language: Language) -> Result<Vec<Unit>, usize> {
    let partners = partners(code)?;
    let (mut units, mut owners) = (Vec::new(), Vec::<Option<String>>::new());
    // An old-style definition declares its parameters, with semicolons, between its head and its body.
    let (mut start, mut at, mut old_style_head) = (0, 0, None);
    while at < code.len() {
        let (byte, head, mut is_closed) = (code[at], start..at, true);
        at += 1;
        match byte {
            b'(' => {
                at = partners.get(&head.end).map_or(at, |end| end + 1);
                continue;
            }
            b':' if ACCESS.iter().any(|word| ends_with_word(&code[head.clone()], word)) => {}
            b';' if is_old_style(&code[head.clone()]) => old_style_head = Some(start),
            b';' => {}
            b'}' => drop(owners.pop()),
            b'{' if let Some(owner) = container(&code[head.clone()], language) => owners.push(owner),
            b'{' => {
                if code[head.clone()].trim_ascii().is_empty() {
                    start = old_style_head.take().unwrap_or(start);
                }
                // Without its partner, a function is taken to end at the next brace that starts a line.
                let closer = partners.get(&head.end).copied();
                is_closed = closer.is_some();
                at = closer
                    .or_else(|| Some(at + find(&code[at..], b"\n}")? + 1))
                    .map_or(code.len(), |end| end + 1);
                let rest = code[at..].trim_ascii_start();
                match rest.first() {
                    // Those braces gave a member its value, or were a lambda's or a `try`'s.
                    Some(b',' | b'{' | b'(' | b'.') if is_closed && head.len() < LONGEST_HEAD => continue,
                    Some(b'c') if words(rest).next().is_some_and(|(_, word)| word == b"catch") => continue,
                    Some(b';') => at = code.len() - rest.len() + 1,
                    _ => {}
                }
            }
            _ => continue,
        }
        units.push(Unit { range: start..at, owner: owners.last().cloned().flatten(), is_closed });
        start = at;
    }
    units.push(Unit { range: start..code.len(), owner: None, is_closed: true });
    Ok(units)
}

/// For each opening parenthesis or brace that is closed, where.
fn partners(code: &[u8]) -> Result<HashMap<usize, usize>, usize> {
    let (mut partners, mut open) = (HashMap::new(), Vec::new());
    for (at, &byte) in code.iter().enumerate() {
        match byte {
            b'(' | b'{' if open.len() == DEEPEST_NESTING => return Err(at),
            b'(' | b'{' => open.push(at),
            b')' => partners.extend(open.pop_if(|opener| code[*opener] == b'(').map(|opener| (opener, at))),
            b'}' => {
                let opener = std::iter::from_fn(|| open.pop()).find(|&opener| code[opener] == b'{');
                partners.extend(opener.map(|opener| (opener, at)));
            }
            _ => {}
        }
    }
    Ok(partners)
}

fn ends_with_word(text: &[u8], word: &[u8]) -> bool {
    text.trim_ascii_end()
        .strip_suffix(word)
        .is_some_and(|rest| rest.last().is_none_or(|&byte| !is_word(byte)))
}

/// Such as `int f(a, b) int a`.
fn is_old_style(head: &[u8]) -> bool {
    head.split(|&byte| byte == b'(').skip(1).any(|piece| {
        let names =
            piece.iter().take_while(|&&byte| is_word(byte) || byte == b',' || byte.is_ascii_whitespace());
        let after = piece[names.count()..].strip_prefix(b")");
        after.and_then(|after| after.trim_ascii_start().first()).is_some_and(|&byte| is_word(byte))
    })
}

/// `None` unless this opens a namespace, a class or an `extern "C"`. A class comes with its name.
fn container(head: &[u8], language: Language) -> Option<Option<String>> {
    if head.trim_ascii_end().ends_with(b"\"") {
        return Some(None);
    }
    let tokens = outer_tokens(head);
    let has = |tokens: &[&[u8]], signs: &[&str]| signs.iter().any(|sign| tokens.contains(&sign.as_bytes()));
    if language == Language::C || has(&tokens, &["=", "operator"]) {
        return None;
    }
    if has(&tokens, &["namespace"]) {
        return Some(None);
    }
    let keyword = tokens.iter().position(|token| has(&[token], &["class", "struct", "union"]))?;
    let mut title: Vec<_> =
        tokens[keyword + 1..].iter().copied().take_while(|&token| token != b":").collect();
    while let Some(attribute) = title.iter().position(|token| ATTRIBUTES.contains(token)) {
        title.drain(attribute..title.len().min(attribute + 2));
    }
    // A function that returns a struct has a type and a name before its parameters.
    if has(title.get(2..).unwrap_or_default(), &["("]) || has(&title, &["*", "&"]) {
        return None;
    }
    let name = title.into_iter().rfind(|&token| is_word(token[0]) && token != b"final");
    Some(name.map(|name| String::from_utf8_lossy(name).into()))
}

/// Its words and signs outside all brackets. A whole group in parentheses is the one token `(`.
fn outer_tokens(head: &[u8]) -> Vec<&[u8]> {
    let (mut tokens, mut rest, mut brackets, mut angles) = (Vec::new(), head.trim_ascii(), 0_usize, 0_usize);
    while !rest.is_empty() {
        let word = rest.iter().take_while(|&&byte| is_word(byte)).count();
        let (token, after) = rest.split_at(if rest.starts_with(b"::") { 2 } else { word.max(1) });
        if brackets + angles == 0 && !b"<[".contains(&token[0]) {
            tokens.push(token);
        }
        match token[0] {
            b'(' | b'[' => brackets += 1,
            b')' | b']' => brackets = brackets.saturating_sub(1),
            b'<' if brackets == 0 => angles += 1,
            b'>' if brackets == 0 => angles = angles.saturating_sub(1),
            _ => {}
        }
        rest = after.trim_ascii_start();
    }
    tokens
}
