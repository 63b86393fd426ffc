//! Whether a function can be timed, and under which name.

use crate::countable::callee;
use crate::mask::words;
use crate::scope::{Scope, Type};
use crate::syntax::Syntax;

const MOST_ARGUMENTS: usize = 6;

pub struct Function<'a> {
    pub syntax: Syntax<'a>,
    pub scope: Scope,
    pub name: String,
    body: Syntax<'a>,
}

impl<'a> Function<'a> {
    pub fn around(inner: Syntax<'a>) -> Option<Self> {
        // A statement macro with a block parses as a nested function.
        let mut functions =
            inner.ancestors().filter(|outer| outer.is(&["function_definition", "function_item"]));
        let syntax =
            if inner.file.language == crate::Language::C { functions.last() } else { functions.next() }?;
        Some(Self { syntax, scope: Scope::of(syntax), name: name(syntax)?, body: syntax.field("body")? })
    }

    /// As it is written, from the end of the statement before it.
    fn head(&self) -> &[u8] {
        let file = self.syntax.file;
        let before = file.text[..self.syntax.range().start].iter().rposition(|byte| b";{}".contains(byte));
        &file.written[before.unwrap_or(0)..self.body.range().start]
    }

    fn has_modifier(&self, word: &str) -> bool {
        let modifiers =
            self.syntax.children().into_iter().filter(|child| child.kind() == "function_modifiers");
        modifiers.flat_map(Syntax::descendants).any(|token| token.kind() == word)
    }

    /// Why a loop in it can have no marker at all.
    pub fn objection(&self, inner: Syntax) -> Option<&'static str> {
        let file = self.syntax.file;
        let says_constexpr = |text| {
            words(text).any(|(_, word)| {
                let lower = word.to_ascii_lowercase();
                [&b"constexpr"[..], b"consteval"].iter().any(|keyword| {
                    crate::mask::find(&lower, keyword).is_some() || file.macros.may_expand_to(word, keyword)
                })
            })
        };
        let is_constant = |outer: Syntax| match outer.kind() {
            "const_item" | "static_item" | "const_block" | "static_assert_declaration" => true,
            "declaration" => says_constexpr(&file.written[outer.range().start..inner.range().start]),
            _ => false,
        };
        if self.has_modifier("const")
            || !inner.is_rust() && says_constexpr(self.head())
            || inner.ancestors().any(is_constant)
        {
            return Some("it may be evaluated at compile time");
        }
        let is_marked = file.by_hand.iter().any(|at| self.syntax.range().contains(at));
        is_marked.then_some("its function was marked by hand")
    }

    /// The offset just after its opening brace, and the marker's arguments.
    pub fn call_marker(&self) -> Result<(usize, Vec<String>), &'static str> {
        let head = self.syntax.range().start..self.body.range().start + 1;
        let has_word = |wanted: &[&[u8]]| words(self.body.bytes()).any(|(_, word)| wanted.contains(&word));
        let opens_with_attribute =
            self.body.children().first().is_some_and(|first| first.kind() == "inner_attribute_item");
        if self.has_modifier("async") || has_word(&[b"co_await", b"co_yield", b"co_return"]) {
            return Err("it can move between threads");
        }
        if has_word(&[b"musttail", b"become"])
            || self.body.descendants().any(|call| self.is_own_tail_call(call))
        {
            return Err("it would lose a tail call");
        }
        if !self.body.bytes().starts_with(b"{") || opens_with_attribute || has_word(&[b"__label__"]) {
            return Err("nothing may come first in its body");
        }
        if self.syntax.file.macros.counts_expansions {
            return Err("that would change `__COUNTER__`");
        }
        let is_word = self.name.bytes().all(crate::mask::is_word);
        let name =
            if is_word { self.name.clone() } else { format!("\"{}\"", self.name.replace(['"', '\\'], "")) };
        let numbers = self.scope.parameters().filter(|parameter| {
            matches!(parameter.kind, Type::Integer { .. } | Type::Float) && !parameter.is_volatile
        });
        let is_certain = !self.syntax.has_directive_in(head.clone())
            && !self.syntax.field("declarator").is_some_and(|it| it.node.has_error());
        let numbers =
            numbers.take(if is_certain { MOST_ARGUMENTS } else { 0 }).map(|parameter| parameter.name.clone());
        Ok((head.end, std::iter::once(name).chain(numbers).collect()))
    }

    /// Deep recursion may rely on the compiler making a jump of it.
    fn is_own_tail_call(&self, call: Syntax) -> bool {
        let is_own = callee(call).is_some_and(|name| Some(name.as_str()) == self.name.rsplit(':').next());
        let after = &self.syntax.file.text[call.range().end..self.body.range().end];
        is_own
            && (after.iter().all(|byte| b";}".contains(byte) || byte.is_ascii_whitespace())
                || call
                    .ancestors()
                    .next()
                    .is_some_and(|outer| outer.is(&["return_statement", "return_expression", "block"])))
    }
}

/// With its class or type, so that two methods do not share a bound.
fn name(function: Syntax) -> Option<String> {
    let own = function.field("name").or_else(|| {
        let declarators = function.field("declarator")?.descendants();
        let callable = declarators.filter(|inner| inner.is(&["function_declarator", "operator_cast"]));
        callable
            .filter_map(|inner| inner.any_field(&["type", "declarator"]))
            .find(|name| name.kind() != "parenthesized_declarator")
    })?;
    let owner = function.ancestors().nth(1).and_then(|owner| match owner.kind() {
        "impl_item" => owner.field("type").map(|name| name.field("type").unwrap_or(name)),
        "class_specifier" | "struct_specifier" | "trait_item" => owner.field("name"),
        _ => None,
    });
    let is_outermost = !function.ancestors().any(|outer| outer.kind() == "function_definition");
    let owner = owner.map(Syntax::text).or(function.file.owner.filter(|_| is_outermost).map(String::from));
    Some(owner.map_or(own.text(), |owner| format!("{owner}::{}", own.text())))
}
