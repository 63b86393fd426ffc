//! Writes an array or a hash as a short text, with as many of its items as fit.

use crate::{Kind, Value};

/// Once a text is this long, no further item is begun.
const ENOUGH: usize = 128;

/// A container's first items, each after its key if it has one. An item that cannot be read is `None`.
pub struct Items {
    pub brackets: [char; 2],
    pub first: Vec<(Option<Value>, Option<Value>)>,
}

/// `None` unless it is a container whose items can be read.
pub fn of(container: &Value, items_of: &impl Fn(&Value) -> Option<Items>) -> Option<String> {
    let mut text = String::new();
    write_items(container, items_of, &mut text).map(|()| text)
}

/// It writes nothing if it fails. Each level adds a bracket, so an array that holds itself ends too.
fn write_items(
    container: &Value,
    items_of: &impl Fn(&Value) -> Option<Items>,
    text: &mut String,
) -> Option<()> {
    let Kind::Collection { length } = container.kind else { return None };
    let Items { brackets: [open, close], first } = items_of(container)?;
    text.push(open);
    for index in 0..length as usize {
        text.push_str(if index == 0 { "" } else { ", " });
        let Some((key, item)) = first.get(index).filter(|_| text.len() < ENOUGH) else {
            text.push_str("...");
            break;
        };
        if let Some(key) = key {
            text.push_str(&format!("{} => ", brief(key)));
        }
        if item.as_ref().and_then(|item| write_items(item, items_of, text)).is_none() {
            text.push_str(&item.as_ref().map_or("?".into(), brief));
        }
    }
    text.push(close);
    Some(())
}

fn brief(value: &Value) -> String {
    match &value.kind {
        Kind::Number(number) => number.to_string(),
        Kind::Constant(name) => (*name).into(),
        Kind::Text { start, .. } if value.class == "Symbol" => format!(":{}", start.escape_debug()),
        Kind::Text { length, start } if *length > start.len() as u64 => {
            format!("{:?}", format!("{start}..."))
        }
        Kind::Text { start, .. } => format!("{start:?}"),
        _ => format!("<{}>", value.class),
    }
}
