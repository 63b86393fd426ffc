//! One thing that a service can be asked, and the inputs for it.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::iter;

use rand::SeedableRng;

use crate::pairs::{MOST_PAIRED_PARTS, Pair, pairs, partners};
use crate::parts::Part;
use crate::random::Generator;
use crate::schema::Schema;
use crate::{Class, Request, Value, openapi, wsdl};

pub struct Operation {
    pub name: String,
    /// A record of its parameters, or a union of such.
    pub(crate) schema: Schema,
    pub(crate) wire: Wire,
    /// What the description has and `schema` lacks.
    pub(crate) gaps: Vec<String>,
}

pub enum Wire {
    Rest(openapi::Route),
    Soap(wsdl::Binding),
}

/// How many inputs each operation gets, beyond those that vary one part.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub pairs: usize,
    pub random: usize,
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub value: Value,
    pub class: Class,
    /// How it differs from the typical input. A random input has none.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    pub part: String,
    /// As JSON. `None` if the part is left out.
    pub value: Option<String>,
}

impl Change {
    fn make(whole: &mut Value, part: &Part, value: Option<Value>, taken: usize) -> Self {
        let change = Self { part: part.name.clone(), value: value.as_ref().map(Value::to_string) };
        part.set(whole, value, taken);
        change
    }
}

impl Operation {
    /// The typical input, those that vary one part, those that vary two, and the random ones. No two are sent alike.
    /// Each is made when it is asked for, since together they grow with the square of an input's size.
    pub fn cases(&self, effort: Effort) -> impl Iterator<Item = Case> {
        let (typical, parts) = (self.schema.typical(), self.schema.parts());
        let (for_singles, for_pairs) = (typical.clone(), typical.clone());
        let singles = parts.clone().into_iter().flat_map(|part| {
            let absent = part.can_be_left_out().then_some(None);
            let present = iter::once(part.schema.typical()).chain(part.schema.edges()).map(Some);
            absent.into_iter().chain(present).map(move |value| (part.clone(), value))
        });
        let singles = singles.map(move |(part, value)| {
            let mut whole = for_singles.clone();
            (vec![Change::make(&mut whole, &part, value, 0)], whole)
        });
        let pairs = pairs(parts).take(effort.pairs).map(move |Pair { sides, shared_steps }| {
            let mut whole = for_pairs.clone();
            let changes = sides.iter().zip([0, shared_steps]).map(|((partner, rank), taken)| {
                Change::make(&mut whole, &partner.part, Some(partner.values[*rank].clone()), taken)
            });
            (changes.collect(), whole)
        });
        let mut generator = Generator::seed_from_u64(effort.seed);
        let random = (0..effort.random).map(move |_| (Vec::new(), self.schema.random(&mut generator)));

        let all = iter::once((Vec::new(), typical)).chain(singles).chain(pairs).chain(random);
        let (mut sent, hasher) = (HashSet::new(), BuildHasherDefault::<DefaultHasher>::default());
        all.filter_map(|(changes, value)| Some(Case { changes, ..self.case(value)? }))
            .filter(move |case| sent.insert(hasher.hash_one(self.request("", &case.value))))
    }

    /// A sentence for each thing that its inputs leave untested.
    pub fn gaps(&self, effort: Effort) -> Vec<String> {
        let (mut gaps, parts) = (self.gaps.clone(), self.schema.parts());
        gaps.extend(
            parts.iter().filter_map(|part| Some(format!("`{}` {}", part.name, part.schema.untried()?))),
        );
        if effort.pairs > 0 && pairs(parts.clone()).nth(effort.pairs).is_some() {
            gaps.push(format!(
                "only its first {} pairs of values are tried; --pairs raises that",
                effort.pairs
            ));
        }
        if effort.pairs > 0 && partners(parts).nth(MOST_PAIRED_PARTS).is_some() {
            gaps.push(format!("only its first {MOST_PAIRED_PARTS} parts are tried in pairs"));
        }
        gaps
    }

    pub fn simpler<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = Case> {
        self.schema.simpler(value).filter_map(|less| self.case(less))
    }

    /// `url` is the user's. Whatever server the description names plays no part.
    pub fn request(&self, url: &str, value: &Value) -> Request {
        match &self.wire {
            Wire::Rest(route) => route.request(url, &self.schema, value),
            Wire::Soap(binding) => binding.request(url, &self.schema, value),
        }
    }

    /// `None` if the wire cannot carry it, or it would reach another route.
    fn case(&self, value: Value) -> Option<Case> {
        let is_fit = match &self.wire {
            Wire::Rest(route) => route.can_carry(&value),
            Wire::Soap(_) => matches!(value, Value::Record(_)),
        };
        is_fit.then(|| Case { class: self.schema.class(&value), value, changes: Vec::new() })
    }
}
