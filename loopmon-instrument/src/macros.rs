//! What a name may hide: a macro, or an object that must not be read twice or borrowed.

use std::collections::{HashMap, HashSet};

use crate::Language;
use crate::mask::{Masked, find, is_word, words};
use crate::preprocess::directives;
use crate::syntax::is_shouted;

/// A macro that takes more steps to expand is taken to be unsafe.
const DEEPEST_EXPANSION: u32 = 6;
const DECORATIONS: [&[u8]; 9] =
    [b"static", b"extern", b"inline", b"const", b"restrict", b"register", b"override", b"final", b"noexcept"];
/// What compilers add to those, without the underscores around each.
const EXTENSIONS: [&str; 9] = [
    "attribute",
    "declspec",
    "inline",
    "forceinline",
    "restrict",
    "extension",
    "cdecl",
    "stdcall",
    "fastcall",
];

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
        macros.counts_expansions = words(&masked.code).any(|(_, word)| word == b"__COUNTER__");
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
        for statement in code.split(|byte| matches!(byte, b';' | b'{' | b'}' | b'#')) {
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

    /// By its definition, or by the way in which it is written.
    pub fn may_be_one(&self, name: &[u8]) -> bool {
        self.defines(name)
            || is_shouted(name)
            || name.starts_with(b"__")
            || matches!(name, b"va_arg" | b"offsetof")
    }

    /// Directly, or through other macros.
    pub fn may_expand_to(&self, name: &[u8], wanted: &[u8]) -> bool {
        let (mut pending, mut seen) = (vec![name], HashSet::new());
        while let Some(name) = pending.pop() {
            let bodies = self.definitions.get(name).into_iter().flatten().flatten();
            pending.extend(
                bodies.flat_map(|body| words(body)).map(|(_, word)| word).filter(|&word| seen.insert(word)),
            );
        }
        seen.contains(wanted)
    }

    /// The macros without which a declaration still parses: an `API` that is `static` or an attribute, or a `FAR`
    /// that is some compiler's keyword or else nothing.
    pub fn decorations(&self) -> HashSet<&[u8]> {
        let is_words = |body: &Vec<u8>| body.iter().all(|&byte| is_word(byte) || byte == b' ');
        let may_vanish = |bodies: &[Option<Vec<u8>>]| {
            bodies.contains(&Some(Vec::new()))
                && bodies.iter().all(|body| body.as_ref().is_some_and(is_words))
        };
        let decorates = |(name, bodies): &(&Vec<u8>, &Vec<_>)| {
            !self.says_volatile(name)
                && !DECORATIONS.contains(&name.as_slice())
                && (may_vanish(bodies) || self.every_body(name, DEEPEST_EXPANSION, &other_than_decorations))
        };
        self.definitions.iter().filter(decorates).map(|(name, _)| name.as_slice()).collect()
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

/// The words of a macro's body that are neither a decoration nor inside an attribute. `None` if it has anything else.
fn other_than_decorations(body: &[u8]) -> Option<Vec<&[u8]>> {
    let is_extension = |word: &[u8]| {
        word.starts_with(b"__") && EXTENSIONS.contains(&String::from_utf8_lossy(word).trim_matches('_'))
    };
    let (mut others, mut depth, mut last) = (Vec::new(), 0, &b""[..]);
    for token in body.chunk_by(|&a, &b| is_word(a) && is_word(b)) {
        match token[0] {
            b'(' if depth > 0 || is_extension(last) => depth += 1,
            b'[' if depth > 0 || body.starts_with(b"[[") => depth += 1,
            b')' | b']' if depth > 0 => depth -= 1,
            byte if depth > 0 || byte.is_ascii_whitespace() || byte == b'\\' => {}
            byte if is_word(byte) => {
                last = token;
                others.extend((!is_extension(token) && !DECORATIONS.contains(&token)).then_some(token));
            }
            _ => return None,
        }
    }
    Some(others)
}
