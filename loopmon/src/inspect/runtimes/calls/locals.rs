//! A frame's variables as short texts, for `--capture`.

use loopmon_runtimes::{Kind, Value, Variable};

use crate::model::Local;

const MOST_LOCALS: usize = 32;
const MOST_FIELDS: usize = 6;
const MOST_CHARACTERS: usize = 240;

pub fn texts(variables: &[Variable]) -> Vec<Local> {
    let local = |variable: &Variable| {
        let mut value = text(&variable.value, true);
        if let Some((end, _)) = value.char_indices().nth(MOST_CHARACTERS) {
            value.replace_range(end.., "…");
        }
        Local { name: variable.name.clone(), value }
    };
    // A loop's own iterator has the name of what it goes through, and comes after that.
    let is_named = |&(at, variable): &(usize, &Variable)| {
        !variable.name.is_empty() && variables[..at].iter().all(|earlier| earlier.name != variable.name)
    };
    variables
        .iter()
        .enumerate()
        .filter(is_named)
        .take(MOST_LOCALS)
        .map(|(_, variable)| local(variable))
        .collect()
}

fn text(value: &Value, has_fields: bool) -> String {
    let class = &value.class;
    let field = |field: &Variable| format!(" {}={}", field.name, text(&field.value, false));
    let fields: String = value.fields.iter().filter(|_| has_fields).take(MOST_FIELDS).map(field).collect();
    match &value.kind {
        Kind::Number(number) => number.to_string(),
        Kind::BigInteger { bits } => format!("<an integer of {bits} bits>"),
        Kind::Constant(name) => (*name).into(),
        Kind::Text { length, start }
            if start.chars().count() < Value::MOST_CHARACTERS || *length <= start.len() as u64 =>
        {
            format!("{start:?}")
        }
        Kind::Text { length, start } => format!("{start:?}… (length {length})"),
        Kind::Collection { length } => format!("<{class} of length {length}{fields}>"),
        Kind::Cursor { position, length: Some(length) } => format!("<{class} at {position} of {length}>"),
        Kind::Cursor { position, length: None } => format!("<{class} at {position}>"),
        Kind::Object => format!("<{class}{fields}>"),
    }
}
