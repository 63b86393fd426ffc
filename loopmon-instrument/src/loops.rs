//! Finds each loop, and decides on its markers.

use std::collections::{BTreeMap, HashSet};

use crate::call::Function;
use crate::condition::Condition;
use crate::operand::changed_in;
use crate::syntax::Syntax;
use crate::{Loop, countable, markers};

/// All are by offset, so what several configurations share is found once.
#[derive(Default)]
pub struct Survey {
    pub loops: BTreeMap<usize, Loop>,
    pub insertions: BTreeMap<usize, String>,
    /// The tokens of the loops, by which one that the grammar lost is noticed.
    pub keywords: HashSet<usize>,
}

impl Survey {
    pub fn add(&mut self, root: Syntax) {
        let mut function: Option<Function> = None;
        for whole in root.descendants() {
            let Some(kind) = kind_of(whole).filter(|_| !is_in_doubt(whole)) else { continue };
            self.keywords.extend(whole.node.children(&mut whole.node.walk()).map(|token| token.start_byte()));
            if self.loops.contains_key(&whole.range().start) {
                continue;
            }
            let is_same = |known: &Function| {
                let mut functions = whole.ancestors().filter(|outer| outer.kind() == known.syntax.kind());
                functions.next().is_some_and(|nearest| nearest.node == known.syntax.node)
            };
            function = function.filter(is_same).or_else(|| Function::around(whole));
            let found = self.examine(whole, kind, function.as_ref());
            self.loops.insert(whole.range().start, found);
        }
    }

    fn examine(&mut self, whole: Syntax, kind: &'static str, function: Option<&Function>) -> Loop {
        let sequence = whole.any_field(&["value", "right"]);
        let conditions = conditions(whole);
        let shown = sequence.or(whole.field("condition")).or(conditions.first().map(|exit| exit.syntax));
        let mut found = Loop {
            line: whole.line(),
            function: function.map(|function| function.name.clone()),
            kind,
            condition: shown.map(|shown| shown.bare().text()).unwrap_or_default(),
            variables: variables(whole, &conditions),
            countable: sequence.is_some_and(countable::ends)
                || ["0", "false"].contains(&truth(whole).as_str()),
            markers: Vec::new(),
            timed: false,
            skipped: Vec::new(),
        };
        let counts = |function: &Function| {
            let own = whole.field("condition").map(|own| Condition::new(own, true));
            own.is_some_and(|own| countable::counts(whole, &own, &function.scope))
        };
        found.countable = found.countable || function.is_some_and(counts);
        match function.map(|function| (function, function.objection(whole))) {
            _ if found.countable => {}
            None => found.skipped.push("it is in no function that parses without macros".into()),
            Some((_, Some(objection))) => found.skipped.push(objection.into()),
            Some((function, None)) => self.mark(&conditions, function, &mut found),
        }
        found
    }

    fn mark(&mut self, conditions: &[Condition], function: &Function, found: &mut Loop) {
        let language = function.syntax.file.language;
        if conditions.is_empty() {
            found.skipped.push("it has no condition, and no `if` of its own that leaves it".into());
        }
        for condition in conditions {
            let start = match start_of(condition.syntax) {
                Ok(start) => start,
                Err(why) => {
                    found.skipped.push(format!("`{}` {why}", condition.syntax.bare().text()));
                    continue;
                }
            };
            let mut marked = Vec::new();
            for marker in condition.markers(&function.scope) {
                marker.map_or_else(|why| found.skipped.push(why), |marker| marked.push(marker));
            }
            found.markers.extend(marked.iter().map(|marker| marker.join(" ")));
            if !marked.is_empty() {
                self.insertions.insert(start, markers::variables(&marked, language));
            }
        }
        match function.call_marker() {
            Ok((at, arguments)) => {
                found.timed = true;
                self.insertions.entry(at).or_insert_with(|| markers::call(&arguments, language));
            }
            Err(why) => found.skipped.push(format!("its function is not timed: {why}")),
        }
    }
}

fn kind_of(syntax: Syntax) -> Option<&'static str> {
    Some(match syntax.kind() {
        "for_statement" | "for_range_loop" | "for_expression" => "for",
        "while_statement" | "while_expression" => "while",
        "do_statement" => "do",
        "loop_expression" => "loop",
        _ => return None,
    })
}

/// Rust has no macro that could explain an error, so any in the loop's function counts.
fn is_in_doubt(whole: Syntax) -> bool {
    whole
        .ancestors()
        .any(|outer| outer.node.is_error() || outer.kind() == "function_item" && outer.node.has_error())
}

fn truth(whole: Syntax) -> String {
    whole.field("condition").map_or("true".into(), |condition| condition.bare().text())
}

/// Its own or, if that is always true, those of the `if`s in its body that leave it.
fn conditions(whole: Syntax) -> Vec<Condition> {
    if let Some(own) =
        whole.field("condition").filter(|_| !["1", "true", "TRUE"].contains(&truth(whole).as_str()))
    {
        return vec![Condition::new(own, true)];
    }
    let exit = |statement| {
        let branch = Syntax::bare(statement);
        let condition =
            branch.field("condition").filter(|_| branch.is(&["if_statement", "if_expression"]))?;
        let goes_on = !leaves(branch.field("consequence")?);
        (!goes_on || leaves(branch.field("alternative")?)).then(|| Condition::new(condition, goes_on))
    };
    let body = whole.field("body").into_iter();
    body.flat_map(|body| if body.kind() == "if_statement" { vec![body] } else { body.children() })
        .filter_map(exit)
        .collect()
}

fn leaves(branch: Syntax) -> bool {
    match branch.bare().kind() {
        "break_statement" | "return_statement" | "throw_statement" | "break_expression"
        | "return_expression" => true,
        "compound_statement" | "block" | "else_clause" => branch.bare().last_child().is_some_and(leaves),
        _ => false,
    }
}

/// Where a marker can stand before a condition: inside the statement's own parentheses.
fn start_of(condition: Syntax) -> Result<usize, &'static str> {
    let statement = condition.ancestors().next().ok_or("does not parse")?;
    let is_enclosed = !statement.is_rust() && statement.kind() != "for_statement";
    let inner =
        if is_enclosed { condition.children().first().copied().ok_or("does not parse")? } else { condition };
    let binds = |part: Syntax| part.is(&["declaration", "init_statement", "let_condition"]);
    let head = statement.range().start..condition.range().end;
    let is_broken = |part: &Syntax| {
        part.node.has_error() && part.range().start < head.end && part.kind() != "compound_statement"
    };
    let is_constant =
        statement.node.children(&mut statement.node.walk()).any(|token| token.kind() == "constexpr");
    match () {
        () if inner.descendants().any(binds) => Err("binds a name, and compares nothing"),
        () if statement.children().iter().any(is_broken) => Err("does not parse without macros"),
        () if condition.has_directive_in(if statement.kind() == "do_statement" {
            condition.range()
        } else {
            head
        }) =>
        {
            Err("depends on a directive")
        }
        () if inner.has_hidden_part() => Err("holds a macro that could change its meaning"),
        () if is_constant => Err("is evaluated at compile time"),
        () => Ok(inner.range().start),
    }
}

/// Those that a condition names and the loop changes; failing that, all that it names.
fn variables(whole: Syntax, conditions: &[Condition]) -> Vec<String> {
    if let Some(pattern) = whole.any_field(&["pattern", "declarator"]).filter(|_| conditions.is_empty()) {
        return pattern.descendants().filter(|name| name.kind() == "identifier").map(Syntax::text).collect();
    }
    let is_variable = |name: &Syntax| {
        let is_called = || {
            name.ancestors()
                .next()
                .and_then(|call| call.field("function"))
                .is_some_and(|it| it.node == name.node)
        };
        name.is(&["identifier", "field_expression"])
            && !crate::syntax::is_shouted(name.bytes())
            && !is_called()
    };
    let mut named = Vec::new();
    for name in conditions
        .iter()
        .flat_map(|condition| condition.syntax.descendants())
        .filter(is_variable)
        .map(Syntax::text)
    {
        if !named.contains(&name) {
            named.push(name);
        }
    }
    let changed: Vec<String> = changed_in(whole).map(Syntax::text).collect();
    if named.iter().any(|name| changed.contains(name)) {
        named.retain(|name| changed.contains(name));
    }
    named
}
