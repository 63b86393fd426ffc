//! What a name may hide: a macro, or an object that must not be read twice or borrowed.

use std::collections::{HashMap, HashSet};

use crate::Language;
use crate::mask::{Masked, find, words};
use crate::preprocess::directives;

/// A macro that takes more steps to expand is taken to be unsafe.
const DEEPEST_EXPANSION: u32 = 6;
const DECORATIONS: [&[u8]; 9] =
    [b"static", b"extern", b"inline", b"const", b"restrict", b"register", b"override", b"final", b"noexcept"];

/// Refuses a macro's body, or gives the macros in it that must pass as well.
type BodyTest<'a> = dyn Fn(&[u8]) -> Option<Vec<&[u8]>> + 'a;

#[derive(Default)]
pub struct Macros {
    /// Every definition, from whichever branch. That of a function-like macro is `None`.
    definitions: HashMap<Vec<u8>, Vec<Option<Vec<u8>>>>,
    /// The names in declarations that say `volatile` or, in Rust, `static mut` or `packed`.
    delicate: HashSet<Vec<u8>>,
    /// `volatile`, and the typedefs and macros that stand for it.
    volatile_words: HashSet<Vec<u8>>,
    pub counts_expansions: bool,
}

impl Macros {
    pub fn of(masked: &Masked, headers: &[Vec<u8>], language: Language) -> Self {
        let mut macros = Self::default();
        if language == Language::Rust {
            macros.read_rust(&masked.code);
            return macros;
        }
        macros.volatile_words.extend([b"volatile".to_vec(), b"__volatile__".to_vec()]);
        let headers: Vec<_> = headers.iter().map(|header| Masked::new(header, language)).collect();
        let files = || headers.iter().chain([masked]).map(|file| &file.code);
        files().for_each(|code| macros.read_definitions(code));
        // Twice, since a typedef may come in a later file than its use.
        files().chain(files()).for_each(|code| macros.read_volatiles(code));
        macros.counts_expansions = find(&masked.code, b"__COUNTER__").is_some();
        macros
    }

    fn read_definitions(&mut self, code: &[u8]) {
        for directive in directives(code).iter().filter(|directive| directive.name == b"define") {
            let Some((_, name)) = words(directive.rest).next() else { continue };
            let body = Some(&directive.rest[name.len()..]).filter(|body| !body.starts_with(b"("));
            if body.is_some_and(|body| self.says_volatile(body)) {
                self.volatile_words.insert(name.into());
            }
            self.definitions.entry(name.into()).or_default().push(body.map(|body| body.trim_ascii().into()));
        }
    }

    fn read_volatiles(&mut self, code: &[u8]) {
        for statement in code.split(|byte| b";{}#".contains(byte)) {
            let Some((at, _)) = words(statement).find(|(_, word)| self.volatile_words.contains(*word)) else {
                continue;
            };
            let declarators = statement[at..].split(|byte| b"()".contains(byte)).next().unwrap_or_default();
            let names: Vec<Vec<u8>> = words(declarators).map(|(_, word)| word.into()).collect();
            if words(statement).any(|(_, word)| word == b"typedef") {
                self.volatile_words.extend(names.last().cloned());
            }
            self.delicate.extend(names.into_iter().filter(|name| !name[0].is_ascii_digit()));
        }
    }

    fn read_rust(&mut self, code: &[u8]) {
        let all: Vec<_> = words(code).collect();
        for three in all.windows(3) {
            match [three[0].1, three[1].1] {
                [b"static", b"mut"] => self.delicate.extend([three[2].1.to_vec()]),
                [b"repr", second] if [second, three[2].1].contains(&&b"packed"[..]) => {
                    let item = code[three[0].0..].split(|&byte| byte == b'}').next().unwrap_or_default();
                    self.delicate.extend(words(item).map(|(_, word)| word.to_vec()));
                }
                _ => {}
            }
        }
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.definitions.contains_key(name)
    }

    pub fn is_delicate(&self, name: &[u8]) -> bool {
        self.delicate.contains(name)
    }

    pub fn says_volatile(&self, text: &[u8]) -> bool {
        words(text).any(|(_, word)| self.volatile_words.contains(word))
    }

    pub fn may_expand_to(&self, name: &[u8], word: &[u8]) -> bool {
        self.definitions.get(name).into_iter().flatten().flatten().any(|body| find(body, word).is_some())
    }

    /// Such as an `API` that is `static`, an attribute or nothing.
    pub fn only_decorates(&self, name: &[u8]) -> bool {
        self.every_body(name, DEEPEST_EXPANSION, &|body| {
            let outside = body.split(|&byte| byte == b'(').next().unwrap_or_default();
            let is_plain =
                outside.iter().all(|&byte| crate::mask::is_word(byte) || byte.is_ascii_whitespace());
            let names = words(outside).map(|(_, word)| word);
            let is_known = |word: &&[u8]| word.starts_with(b"__") || DECORATIONS.contains(word);
            let is_attribute = outside.len() == body.len() || find(outside, b"__").is_some();
            (is_plain && is_attribute).then(|| names.filter(|word| !is_known(word)).collect())
        })
    }

    /// It calls nothing, changes nothing and reads through no pointer.
    pub fn is_constant(&self, name: &[u8]) -> bool {
        self.every_body(name, DEEPEST_EXPANSION, &|body| {
            let tight: Vec<u8> = body.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
            let signs: [&[u8]; 9] = [b"++", b"--", b"=", b"->", b"[", b"{", b"(*", b")(", b","];
            let is_active = tight.starts_with(b"*") || signs.iter().any(|sign| find(&tight, sign).is_some());
            let is_suspect = |(at, word): (usize, &[u8])| {
                self.is_delicate(word)
                    || word != b"sizeof" && body[at + word.len()..].trim_ascii().starts_with(b"(")
            };
            let inner = words(body).map(|(_, word)| word).filter(|word| self.defines(word));
            (!is_active && !words(body).any(is_suspect)).then(|| inner.collect())
        })
    }

    fn every_body(&self, name: &[u8], depth: u32, test: &BodyTest) -> bool {
        let passes = |body: &Option<Vec<u8>>| {
            let inner = body.as_deref().and_then(test);
            inner.is_some_and(|inner| inner.iter().all(|name| self.every_body(name, depth - 1, test)))
        };
        depth > 0 && self.definitions.get(name).is_some_and(|bodies| bodies.iter().all(passes))
    }
}
