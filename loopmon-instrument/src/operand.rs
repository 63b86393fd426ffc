//! Whether an operand can be evaluated once more, just before its condition, with no effect on the program.

use crate::Language;
use crate::scope::{Scope, Type};
use crate::syntax::{Syntax, is_shouted};

const LITERALS: [&str; 10] = [
    "number_literal",
    "integer_literal",
    "float_literal",
    "char_literal",
    "boolean_literal",
    "true",
    "false",
    "null",
    "nullptr",
    "sizeof_expression",
];

/// What it takes to evaluate an operand, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Constant,
    Variable,
    /// It could fault or overflow, so it is safe only where the condition is sure to evaluate it.
    Computed,
}

/// The error completes a sentence that starts with the operand.
pub fn reach(operand: Syntax, scope: &Scope) -> Result<Reach, String> {
    let operand = operand.bare();
    let part = |names| operand.any_field(names).ok_or("does not parse");
    // In C, every operator is the language's own.
    let built_in = |inner: Syntax| match scope.type_of(inner) {
        Type::Other if operand.file.language != Language::C => {
            Err("may call an overloaded operator".to_owned())
        }
        _ => reach(inner, scope),
    };
    let computed = |reach| if reach == Reach::Constant { reach } else { Reach::Computed };
    match operand.kind() {
        kind if LITERALS.contains(&kind) => Ok(Reach::Constant),
        "identifier" => name(operand, scope),
        "this" | "self" => Ok(Reach::Variable),
        "scoped_identifier" | "qualified_identifier" => name(part(&["name"])?, scope),
        "field_expression" => {
            let (base, field) = (part(&["argument", "value"])?, part(&["field"])?);
            refuse_if_delicate(field)?;
            let (reach, is_direct) = match operand.operator() {
                "." => (reach(base, scope)?, true),
                _ => (built_in(base)?, base.kind() == "this"),
            };
            Ok(reach.max(if is_direct { Reach::Variable } else { Reach::Computed }))
        }
        "binary_expression" => Ok(computed(built_in(part(&["left"])?)?.max(built_in(part(&["right"])?)?))),
        "unary_expression" | "pointer_expression" => {
            let inner = built_in(operand.last_child().ok_or("does not parse")?)?;
            Ok(if operand.operator() == "*" { Reach::Computed } else { computed(inner) })
        }
        "subscript_expression" | "index_expression" => {
            let indices = operand.children().into_iter();
            let mut parts = indices
                .flat_map(|part| if part.kind().ends_with("_list") { part.children() } else { vec![part] });
            parts.try_for_each(|part| built_in(part).map(drop)).map(|()| Reach::Computed)
        }
        "cast_expression" if operand.file.macros.says_volatile(operand.bytes()) => Err("is volatile".into()),
        "cast_expression" => built_in(part(&["value"])?).map(computed),
        "type_cast_expression" => reach(part(&["value"])?, scope),
        "assignment_expression" | "update_expression" => Err("has a side effect".into()),
        "call_expression" | "macro_invocation" => Err("makes a call, which may have side effects".into()),
        _ => Err("is no plain number or pointer".into()),
    }
}

fn name(name: Syntax, scope: &Scope) -> Result<Reach, String> {
    let (macros, bytes) = (name.file.macros, name.bytes());
    match scope.find(name) {
        Some(local) if local.is_volatile => Err("is volatile".into()),
        Some(_) => Ok(Reach::Variable),
        None if macros.is_constant(bytes) => Ok(Reach::Constant),
        None if macros.defines(bytes) => Err("holds a macro that may have side effects".into()),
        None => refuse_if_delicate(name)
            .map(|()| if is_shouted(bytes) { Reach::Constant } else { Reach::Variable }),
    }
}

fn refuse_if_delicate(name: Syntax) -> Result<(), String> {
    let why = if name.is_rust() { "may not be borrowed" } else { "may be volatile" };
    let macros = name.file.macros;
    if macros.is_delicate(name.bytes()) || macros.defines(name.bytes()) { Err(why.into()) } else { Ok(()) }
}

/// What it assigns, steps, or lends for changing.
pub fn changed_in(code: Syntax<'_>) -> impl Iterator<Item = Syntax<'_>> {
    code.descendants().filter_map(|node| match node.kind() {
        "assignment_expression" | "compound_assignment_expr" => node.field("left").map(Syntax::bare),
        "update_expression" => node.field("argument").map(Syntax::bare),
        "pointer_expression" if node.operator() == "&" => node.field("argument").map(Syntax::bare),
        "reference_expression" if node.children().len() > 1 => node.field("value").map(Syntax::bare),
        _ => None,
    })
}
