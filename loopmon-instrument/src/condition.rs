//! Takes a condition apart into the comparisons under which its loop goes on.

use crate::operand::{Reach, changed_in, reach};
use crate::scope::Scope;
use crate::syntax::Syntax;

/// Each with its negation, and with its mirror image.
const COMPARISONS: [(&str, &str, &str); 6] = [
    ("==", "!=", "=="),
    ("!=", "==", "!="),
    ("<", ">=", ">"),
    ("<=", ">", ">="),
    (">", "<=", "<"),
    (">=", "<", "<="),
];

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub left: Syntax<'a>,
    pub operator: &'static str,
    /// `None` for a bare truth value, which is compared with zero.
    pub right: Option<Syntax<'a>>,
    /// The loop ends as soon as it fails.
    pub is_necessary: bool,
}

pub struct Condition<'a> {
    pub syntax: Syntax<'a>,
    /// In the order of evaluation.
    pub comparisons: Vec<Comparison<'a>>,
}

impl<'a> Condition<'a> {
    /// `goes_on` is the value for which the loop does.
    pub fn new(syntax: Syntax<'a>, goes_on: bool) -> Self {
        let mut condition = Self { syntax, comparisons: Vec::new() };
        condition.gather(syntax, goes_on, true);
        condition
    }

    fn gather(&mut self, part: Syntax<'a>, goes_on: bool, is_necessary: bool) {
        let part = part.bare();
        let operator = if part.is(&["binary_expression", "unary_expression"]) { part.operator() } else { "" };
        let comparison = COMPARISONS.iter().find(|(known, ..)| *known == operator);
        match (operator, &part.children()[..], comparison) {
            ("!" | "not", &[inner], _) => self.gather(inner, !goes_on, is_necessary),
            ("&&" | "||" | "and" | "or", &[left, right], _) => {
                let is_necessary = is_necessary && goes_on == matches!(operator, "&&" | "and");
                self.gather(left, goes_on, is_necessary);
                self.gather(right, goes_on, is_necessary);
            }
            (_, &[left, right], Some(&(same, negation, _))) => {
                let operator = if goes_on { same } else { negation };
                self.comparisons.push(Comparison {
                    left: left.bare(),
                    operator,
                    right: Some(right.bare()),
                    is_necessary,
                });
            }
            _ => {
                let operator = if goes_on { "!=" } else { "==" };
                self.comparisons.push(Comparison { left: part, operator, right: None, is_necessary });
            }
        }
    }

    /// For each comparison, the marker's arguments or why it has none.
    pub fn markers(&self, scope: &Scope) -> Vec<Result<[String; 3], String>> {
        let marker = |(index, comparison): (usize, &Comparison)| {
            let reach_of = |operand: Syntax| {
                self.reach(operand, index == 0, scope).map_err(|why| format!("`{}` {why}", operand.text()))
            };
            let is_backward = reach_of(comparison.left)? == Reach::Constant;
            comparison.right.map(reach_of).transpose()?;
            let Comparison { left, operator, right, .. } =
                comparison.mirrored().filter(|_| is_backward).unwrap_or(*comparison);
            let zero = if left.is_rust() { "false" } else { "0" };
            Ok([left.text(), operator.into(), right.map_or(zero.into(), Syntax::text)])
        };
        self.comparisons.iter().enumerate().map(marker).collect()
    }

    fn reach(&self, operand: Syntax, is_first: bool, scope: &Scope) -> Result<Reach, String> {
        let reach = reach(operand, scope)?;
        let breaks_a_macro = operand.descendants().any(|token| token.kind() == ",") && !operand.is_rust();
        if breaks_a_macro || std::str::from_utf8(operand.bytes()).is_err() {
            return Err("cannot be a macro's argument".into());
        }
        let mut names = operand.descendants().filter(|name| name.kind() == "identifier");
        let is_unready = |name: Syntax| {
            changed_in(self.syntax).any(|changed| changed.bytes() == name.bytes())
                || scope.find(name).is_some_and(|local| !local.is_initialised)
                    && !self.follows_assignment(name)
        };
        match reach {
            _ if is_first => Ok(reach),
            Reach::Computed => Err("may not be evaluated, and could fault or overflow".into()),
            _ if names.any(is_unready) => Err("may not be evaluated, and may have no value yet".into()),
            _ => Ok(reach),
        }
    }

    /// Whether a statement on the way to the condition gives the variable a value.
    fn follows_assignment(&self, name: Syntax) -> bool {
        let assigns = |statement: &Syntax| {
            statement.range().end <= self.syntax.range().start
                && statement.bare().is(&["assignment_expression", "comma_expression"])
                && changed_in(*statement).any(|changed| changed.bytes() == name.bytes())
        };
        let blocks = self.syntax.ancestors().take_while(|outer| outer.kind() != "function_definition");
        let mut blocks = blocks.filter_map(|outer| match outer.kind() {
            "compound_statement" | "for_statement" | "case_statement" => Some(outer),
            "do_statement" => outer.field("body"),
            _ => None,
        });
        blocks.any(|block| block.children().iter().any(assigns))
    }
}

impl Comparison<'_> {
    pub fn mirrored(self) -> Option<Self> {
        let &(.., operator) = COMPARISONS.iter().find(|(known, ..)| *known == self.operator)?;
        Some(Self { left: self.right?, operator, right: Some(self.left), ..self })
    }
}
