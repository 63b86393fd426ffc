//! The forms that an XML element's content can take, where its schema has a `choice`.

use crate::schema::{Field, Kind, Schema};

/// The first has the first branch of every choice. Each of the others differs from it in one choice.
pub struct Forms(Vec<Vec<Field>>);

impl Forms {
    pub fn of(fields: Vec<Field>) -> Self {
        Self(vec![fields])
    }

    /// `None` for a simple type.
    pub fn of_type(schema: &Schema) -> Option<Self> {
        match &schema.kind {
            Kind::Record(fields) => Some(Self::of(fields.clone())),
            Kind::Union(branches) => {
                Some(Self::any(branches.iter().map(Self::of_type).collect::<Option<_>>()?))
            }
            _ => None,
        }
    }

    pub fn any(branches: Vec<Self>) -> Self {
        let all: Vec<_> = branches.into_iter().flat_map(|branch| branch.0).collect();
        if all.is_empty() { Self::of(Vec::new()) } else { Self(all) }
    }

    /// How many parts [`Self::append`] would copy.
    pub fn cost_of(&self, next: &Self) -> usize {
        let copies = |of: &Self, times: usize| match times {
            0 => 0,
            _ => times * of.0[0].iter().map(|field| 1 + field.schema.parts().len()).sum::<usize>(),
        };
        copies(next, self.0.len() - 1) + copies(self, next.0.len() - 1)
    }

    pub fn append(&mut self, next: Self) {
        let later: Vec<_> = next.0[1..].iter().map(|form| [&self.0[0][..], form].concat()).collect();
        self.0.iter_mut().for_each(|form| form.extend_from_slice(&next.0[0]));
        self.0.extend(later);
    }

    pub fn keep_only_first(&mut self) {
        self.0.truncate(1);
    }

    pub fn into_schema(self) -> Schema {
        Schema::union(self.0.into_iter().map(|fields| Schema::of(Kind::Record(fields))).collect())
    }
}
