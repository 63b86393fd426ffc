//! Gathers a call's variables level by level, so that what the pause's budget cuts off is the deepest.

use std::collections::HashSet;

use super::frames::{Frame, Iteration};
use super::objects::Heap;
use super::{attributes, iterators};
use crate::{Kind, Value, Variable};

const DEEPEST: usize = 3;
const MOST_FIELDS: usize = 512;

pub(super) fn of(heap: &Heap, frame: &Frame) -> Vec<Variable> {
    let mut variables = read(heap, frame.variables());
    let named = variables.len();
    let mut sources = Vec::new();
    for Iteration { iterator, progress } in frame.iterations() {
        let Some(class) = heap.class_of(iterator) else { break };
        let kind = progress.map_or(Kind::Object, iterators::Progress::kind);
        variables.push(Variable { name: String::new(), value: Value::new(&*class.name, iterator, kind) });
        sources.push(progress.and_then(|progress| progress.source).unwrap_or(iterator));
    }
    add_fields(heap, &mut variables);
    let (named, iterators) = variables.split_at_mut(named);
    for (iterator, source) in iterators.iter_mut().zip(sources) {
        iterator.name = (0..=DEEPEST).find_map(|depth| path_to(source, named, depth)).unwrap_or_default();
    }
    variables
}

pub(super) fn read(heap: &Heap, objects: impl IntoIterator<Item = (String, u64)>) -> Vec<Variable> {
    let variable = |(name, object)| {
        let mut value = heap.value(object)?;
        if value.kind == Kind::Object {
            value.kind = iterators::progress(heap, object, 0).map_or(Kind::Object, iterators::Progress::kind);
        }
        Some(Variable { name, value })
    };
    objects.into_iter().filter_map(variable).collect()
}

/// An object's fields are given only at the first level that has it, which also ends a walk round a ring.
pub(super) fn add_fields(heap: &Heap, variables: &mut [Variable]) {
    let mut level: Vec<&mut Value> = variables.iter_mut().map(|variable| &mut variable.value).collect();
    let (mut seen, mut room) = (HashSet::new(), MOST_FIELDS);
    for _ in 0..DEEPEST {
        level.retain(|value| !seen.contains(&value.address));
        seen.extend(level.iter().map(|value| value.address));
        let mut next = Vec::new();
        for value in level {
            if room == 0 {
                return;
            }
            value.fields = read(heap, fields(heap, value.address).into_iter().take(room));
            room -= value.fields.len();
            next.extend(value.fields.iter_mut().map(|field| &mut field.value));
        }
        level = next;
    }
}

/// A generator's state is its variables.
fn fields(heap: &Heap, object: u64) -> Vec<(String, u64)> {
    if heap.is(object, "generator") {
        return Frame::of_generator(heap, object).map(|frame| frame.variables()).unwrap_or_default();
    }
    attributes::of(heap, object)
}

/// The name, with this many dots in it, under which the variables hold an object.
fn path_to(object: u64, variables: &[Variable], dots: usize) -> Option<String> {
    variables.iter().find_map(|Variable { name, value }| match dots {
        0 => (value.address == object).then(|| name.clone()),
        _ => Some(format!("{name}.{}", path_to(object, &value.fields, dots - 1)?)),
    })
}
