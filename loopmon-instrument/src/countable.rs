//! Whether the number of a loop's rounds is fixed when it starts. In doubt it is not, which costs a marker.

use crate::condition::{Comparison, Condition};
use crate::operand::changed_in;
use crate::scope::{Scope, Type};
use crate::syntax::Syntax;

/// Calls that only ask for a size or an end.
const QUERIES: [&str; 8] = ["len", "size", "length", "strlen", "end", "cend", "rend", "count"];
const ENDLESS_ITERATORS: [&str; 8] =
    ["cycle", "repeat", "repeat_with", "successors", "from_fn", "incoming", "iota", "lines"];

/// For a loop over a collection or an iterator.
pub fn ends(sequence: Syntax) -> bool {
    let calls =
        |names: &[&str]| sequence.descendants().filter_map(callee).any(|name| names.contains(&name.as_str()));
    let is_open_range = |range: Syntax| {
        range.kind() == "range_expression"
            && range.bytes().ends_with(b"..")
            && range.ancestors().next().is_none_or(|outer| outer.kind() != "index_expression")
    };
    calls(&["take", "zip"]) || !calls(&ENDLESS_ITERATORS) && !sequence.descendants().any(is_open_range)
}

pub fn counts(whole: Syntax, condition: &Condition, scope: &Scope) -> bool {
    let necessary = condition.comparisons.iter().filter(|comparison| comparison.is_necessary);
    let mut either_way =
        necessary.flat_map(|comparison| [Some(*comparison), comparison.mirrored()]).flatten();
    either_way.any(|comparison| closes(whole, comparison, scope).unwrap_or(false))
}

fn closes(whole: Syntax, comparison: Comparison, scope: &Scope) -> Option<bool> {
    let Comparison { left, operator, right, .. } = comparison;
    let steps_itself = left.kind() == "update_expression";
    let counter = if steps_itself { left.field("argument")?.bare() } else { left };
    let rounds = || ["condition", "update", "body"].into_iter().filter_map(|name| whole.field(name));
    let mut changes = rounds().flat_map(changed_in).filter(|changed| changed.bytes() == counter.bytes());
    let change = changes.next()?.ancestors().find(|outer| outer.kind() != "parenthesized_expression")?;
    let step = step_of(change)?;
    if changes.next().is_some() || !steps_itself && !is_in_every_round(change, whole) {
        return None;
    }
    let is_moved = |part: Syntax| {
        let is_called_upon = |call: Syntax| {
            let receiver = call.field("function").and_then(|method| method.any_field(&["argument", "value"]));
            receiver.is_some_and(|receiver| receiver.bytes() == part.bytes()) && !is_query(call)
        };
        part.kind() == "call_expression" && !is_query(part)
            || rounds().flat_map(changed_in).any(|changed| changed.bytes() == part.bytes())
            || rounds().flat_map(Syntax::descendants).any(is_called_upon)
    };
    let parts = right.into_iter().flat_map(Syntax::descendants);
    if parts.filter(|part| part.node.is_named()).any(is_moved) {
        return None;
    }

    let bound = right.map_or(Some(0), number);
    let (is_unsigned, is_narrow) = match scope.type_of(counter) {
        Type::Integer { is_unsigned, is_narrow } => (is_unsigned, is_narrow),
        Type::Float => return None,
        Type::Pointer | Type::Other => (false, false),
    };
    // A counter can wrap around before it gets there.
    let is_in_range = !is_narrow || bound.is_some_and(|bound| bound < i8::MAX.into());
    Some(match operator {
        "<" => step > 0 && is_in_range,
        "<=" => step > 0 && is_in_range && (!is_unsigned || bound.is_some()),
        ">" => step == -1 || step < 0 && !is_unsigned,
        ">=" => step < 0 && (!is_unsigned || bound.is_some_and(|bound| bound >= -step)),
        "!=" if steps_itself => step == -1 && bound == Some(0),
        "!=" => step == 1 && right.and_then(callee).is_some_and(|name| name.ends_with("end")),
        _ => false,
    })
}

fn step_of(change: Syntax) -> Option<i64> {
    match change.operator() {
        "++" => Some(1),
        "--" => Some(-1),
        "+=" => number(change.field("right")?),
        "-=" => number(change.field("right")?).map(|step| -step),
        _ => None,
    }
}

fn is_in_every_round(change: Syntax, whole: Syntax) -> bool {
    if whole.field("update").is_some_and(|update| update.range().contains(&change.range().start)) {
        return true;
    }
    let between = change.ancestors().take_while(|outer| outer.node != whole.node);
    let is_skipped =
        |jump: Syntax| jump.is(&["continue", "goto"]) && jump.range().start < change.range().start;
    between.into_iter().all(|outer| outer.is(&["expression_statement", "compound_statement", "block"]))
        && !whole.descendants().any(is_skipped)
}

fn number(literal: Syntax) -> Option<i64> {
    literal.text().trim_end_matches(['u', 'U', 'l', 'L']).parse::<i32>().ok().map(i64::from)
}

/// The last part of the called name.
pub fn callee(call: Syntax) -> Option<String> {
    let function = call.field("function").filter(|_| call.kind() == "call_expression")?;
    Some(function.any_field(&["field", "name"]).unwrap_or(function).text())
}

fn is_query(call: Syntax) -> bool {
    callee(call).is_some_and(|name| QUERIES.contains(&name.as_str()))
}
