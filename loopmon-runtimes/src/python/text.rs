//! Writes a value as a short text that reads like Python, with as much of a container as fits.

use loopmon_core::model::Number;

use super::attributes::{self, Part};
use super::objects::Heap;
use crate::{Kind, Value};

/// Once a text is this long, no further item is begun.
const ENOUGH: usize = 128;
const MOST_ITEMS: u64 = 48;

pub(super) fn of(heap: &Heap, value: &Value) -> String {
    let mut text = String::new();
    write(heap, value, &mut text);
    text
}

fn write(heap: &Heap, value: &Value, text: &mut String) {
    let class = &value.class;
    let whole = match &value.kind {
        Kind::Number(Number::Float(number)) => format!("{number:?}").to_lowercase(),
        Kind::Number(number) => number.to_string(),
        Kind::BigInteger { bits } => format!("<{class} of {bits} bits>"),
        Kind::Constant(name) => (*name).to_owned(),
        Kind::Text { length, start } => {
            let more = if *length > start.chars().count() as u64 { "..." } else { "" };
            if matches!(&**class, "bytes" | "bytearray") {
                let bytes: Vec<u8> = start.chars().map(|byte| byte as u8).collect();
                format!("b\"{}{more}\"", bytes.escape_ascii())
            } else {
                format!("{:?}", format!("{start}{more}"))
            }
        }
        Kind::Collection { length } => match write_items(heap, value.address, *length, text) {
            Some(()) => return,
            None => format!("<{class} of {length}>"),
        },
        Kind::Cursor { position, length: Some(length) } => format!("<{class} at {position} of {length}>"),
        Kind::Cursor { .. } | Kind::Object => format!("<{class} at {:#x}>", value.address),
    };
    text.push_str(&whole);
}

/// It writes nothing if it fails. Each level adds a bracket, so a list that holds itself ends too.
fn write_items(heap: &Heap, object: u64, length: u64, text: &mut String) -> Option<()> {
    let class = heap.class_of(object)?;
    let (items, open, close): (Vec<_>, _, _) = if class.is_dict() {
        let entries = attributes::entries(heap, object, Part::First(MOST_ITEMS))?;
        (entries.into_iter().map(|(key, item)| (Some(key), item)).collect(), "{", "}")
    } else {
        let items = heap.items(object, MOST_ITEMS)?.into_iter().map(|item| (None, item)).collect();
        if class.is_tuple() { (items, "(", if length == 1 { ",)" } else { ")" }) } else { (items, "[", "]") }
    };
    let write_object = |object, text: &mut String| match heap.value(object) {
        Some(value) => write(heap, &value, text),
        None => text.push('?'),
    };
    text.push_str(open);
    for index in 0..length as usize {
        text.push_str(if index == 0 { "" } else { ", " });
        let Some(&(key, item)) = items.get(index).filter(|_| text.len() < ENOUGH) else {
            text.push_str("...");
            break;
        };
        if let Some(key) = key {
            write_object(key, text);
            text.push_str(": ");
        }
        write_object(item, text);
    }
    text.push_str(close);
    Some(())
}
