//! Which functions a user's pattern names, and which it may have been meant to.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use crate::file::Binary;
use crate::file::symbols::{Kind, Symbol};
use crate::{markers, names};

/// Words that demangling can produce although the raw name does not spell them out.
const IMPLIED_WORDS: &str = "operator new delete std allocator basic_string basic_istream basic_ostream \
    basic_iostream char_traits anonymous namespace lambda unnamed type non virtual thunk to TLS init function \
    wrapper for transaction clone const volatile unsigned signed void bool char wchar_t short int long float \
    double abi closure shim dyn mut as fn str usize isize u8 i8 u16 i16 u32 i32 u64 i64 u128 i128 f32 f64";

const MIN_SIMILARITY: f64 = 0.7;
const MAX_SUGGESTIONS: usize = 5;

pub(crate) struct Pattern<'a> {
    text: &'a str,
    glob: WildMatch,
    /// A word that any matching raw name holds. It saves demangling nearly all of a large program.
    needle: &'a str,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        let needle = (text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_'))
            .filter(|word| {
                !IMPLIED_WORDS.contains(word) && !word.starts_with(|first: char| first.is_ascii_digit())
            })
            .max_by_key(|word| word.len())
            .unwrap_or_default();
        Self { text, glob: WildMatch::new(text), needle }
    }

    pub fn matches_scope(&self, name: &str) -> bool {
        names::tails(name).any(|tail| self.glob.matches(tail))
    }

    /// Where a name is spelled just like the pattern, such as `operator*`, the pattern is no glob.
    pub fn select<'b>(&self, binary: &'b Binary) -> Vec<&'b Symbol> {
        let mut found: Vec<_> = (binary.symbols().all().iter())
            .filter(|symbol| symbol.name.contains(self.needle) && is_callable(binary, symbol))
            .filter(|symbol| any_spelling(symbol, |name| self.glob.matches(name)))
            .collect();
        found.retain(|symbol| !is_abi_wrapper(binary, symbol));
        let is_literal = |symbol: &&Symbol| any_spelling(symbol, |name| name == self.text);
        if found.iter().any(is_literal) {
            found.retain(is_literal);
        }
        found
    }
}

fn is_callable(binary: &Binary, symbol: &Symbol) -> bool {
    // A resolver also goes by a plain name of its own.
    symbol.kind != Kind::Cold
        && binary.symbols().at(symbol.address).iter().all(|alias| alias.kind != Kind::Resolver)
}

/// Go's adapters between its two calling conventions have the name of the function that they call.
fn is_abi_wrapper(binary: &Binary, symbol: &Symbol) -> bool {
    let is_generated =
        |symbol: &Symbol| binary.go_function(symbol.address).is_some_and(|go| go.is_generated());
    is_generated(symbol)
        && binary.symbols().all().iter().any(|other| other.name == symbol.name && !is_generated(other))
}

fn any_spelling(symbol: &Symbol, mut test: impl FnMut(&str) -> bool) -> bool {
    if test(symbol.name) || (symbol.kind != Kind::Go && test(names::without_clone_suffixes(symbol.name))) {
        return true;
    }
    let full = symbol.display_name();
    let simple = names::simplified(&full);
    names::tails(&full).any(&mut test) || (simple != full && names::tails(&simple).any(test))
}

/// The names of functions and scopes that are close to `pattern`, best first.
pub(crate) fn near(binary: &Binary, pattern: &str) -> Vec<(String, f64)> {
    let wanted = pattern.trim_matches('*').to_lowercase();
    let functions = binary.symbols().all().iter().filter(|symbol| is_callable(binary, symbol));
    let scopes = markers::read(&binary.elf.object).scopes.into_iter().map(|scope| scope.name);
    let scores: BTreeMap<String, f64> = (functions.map(Symbol::display_name).chain(scopes))
        .filter_map(|name| {
            let simple = names::simplified(&name).to_lowercase();
            let score = names::tails(&simple).map(|tail| similarity(&wanted, tail)).fold(0.0, f64::max);
            (score >= MIN_SIMILARITY).then_some((name, score))
        })
        .collect();
    let mut best: Vec<_> = scores.into_iter().collect();
    best.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.len().cmp(&b.0.len())));
    best.truncate(MAX_SUGGESTIONS);
    best
}

fn similarity(wanted: &str, name: &str) -> f64 {
    let lengths = wanted.len().min(name.len()) as f64 / wanted.len().max(name.len()).max(1) as f64;
    let slip =
        if lengths >= MIN_SIMILARITY { strsim::normalized_damerau_levenshtein(wanted, name) } else { 0.0 };
    // Half a name remembered, as `handle` for `handle_request`.
    let is_part = wanted.len() >= 4 && (name.starts_with(wanted) || name.ends_with(wanted));
    if is_part { slip.max(0.58 + 0.4 * lengths) } else { slip }
}
