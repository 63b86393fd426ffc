//! The parts of an input that can be varied, and how one is changed within the whole.

use std::ptr;

use crate::Value;
use crate::schema::{Field, Kind, Schema};

#[derive(Clone, Copy)]
enum Step<'a> {
    Member(&'a Field),
    /// To a list's first item.
    Item(&'a Schema),
    Branch(&'a Schema),
}

#[derive(Clone)]
pub struct Part<'a> {
    /// Such as `body.lines[].count`. A union's later branches have their numbers: `shape(2).radius`.
    pub name: String,
    pub schema: &'a Schema,
    path: Vec<Step<'a>>,
}

impl<'a> Step<'a> {
    fn schema(self) -> &'a Schema {
        match self {
            Self::Member(field) => &field.schema,
            Self::Item(schema) | Self::Branch(schema) => schema,
        }
    }
}

impl Schema {
    /// All that are inside it, each before its own.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let (mut all, mut pending) =
            (Vec::new(), vec![Part { name: String::new(), schema: self, path: Vec::new() }]);
        while let Some(part) = pending.pop() {
            pending.extend(part.children().into_iter().rev());
            all.extend((!part.path.is_empty()).then_some(part));
        }
        all
    }
}

impl<'a> Part<'a> {
    fn children(&self) -> Vec<Self> {
        let child = |step: Step<'a>, suffix: &str| Self {
            name: format!("{}{suffix}", self.name).trim_start_matches('.').into(),
            schema: step.schema(),
            path: [&self.path[..], &[step]].concat(),
        };
        let branch = |(number, branch)| {
            child(Step::Branch(branch), &if number == 1 { String::new() } else { format!("({number})") })
        };
        match &self.schema.kind {
            Kind::List { item, .. } => vec![child(Step::Item(item), "[]")],
            Kind::Union(branches) => (1..).zip(branches).map(branch).collect(),
            Kind::Record(fields) => {
                fields.iter().map(|field| child(Step::Member(field), &format!(".{}", field.name))).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn can_be_left_out(&self) -> bool {
        matches!(self.path.last(), Some(Step::Member(_)))
    }

    pub fn is_in_every_input(&self) -> bool {
        self.path.iter().all(|step| matches!(step, Step::Member(field) if field.is_required))
    }

    /// How many steps lead to both. `None` if one holds the other, or they are in different branches of a union.
    pub fn shared_steps(&self, other: &Self) -> Option<usize> {
        let fork = self.path.iter().zip(&other.path).position(|(a, b)| !ptr::eq(a.schema(), b.schema()))?;
        matches!(self.path[fork], Step::Member(_)).then_some(fork)
    }

    /// Gives it this value, or leaves it out. Whatever must hold it is added, in its typical form. The first `taken`
    /// steps were taken by an earlier change, which must not be undone.
    pub fn set(&self, whole: &mut Value, new: Option<Value>, taken: usize) {
        let mut current = whole;
        for (index, &step) in self.path.iter().enumerate() {
            current = match step {
                Step::Member(field) if new.is_none() && index + 1 == self.path.len() => {
                    return current.members_mut().retain(|(name, _)| *name != field.name);
                }
                Step::Member(field) => {
                    let members = current.members_mut();
                    let place =
                        members.iter().position(|(name, _)| *name == field.name).unwrap_or_else(|| {
                            members.push((field.name.clone(), field.schema.typical()));
                            members.len() - 1
                        });
                    &mut members[place].1
                }
                Step::Item(item) => {
                    let items = current.items_mut();
                    if items.is_empty() {
                        items.push(item.typical());
                    }
                    &mut items[0]
                }
                Step::Branch(branch) => {
                    if index >= taken {
                        *current = branch.typical();
                    }
                    current
                }
            };
        }
        *current = new.unwrap_or(Value::Null);
    }
}
