//! One thing that a service can be asked, and the inputs for it.

use std::collections::HashSet;

use rand::SeedableRng;

use crate::random::Generator;
use crate::schema::{Place, Schema};
use crate::{Class, Request, Value, openapi, wsdl};

pub struct Operation {
    pub name: String,
    /// A record of its parameters.
    pub(crate) schema: Schema,
    pub(crate) wire: Wire,
}

pub enum Wire {
    Rest(openapi::Route),
    Soap(wsdl::Binding),
}

#[derive(Clone, Debug)]
pub struct Case {
    pub value: Value,
    pub class: Class,
    /// The leaf that is at an edge. `None` for the typical input and the random ones.
    pub varied: Option<String>,
}

impl Operation {
    /// The typical input, then the boundary and faulty ones, then `random` more. No two are sent alike.
    pub fn cases(&self, random: usize, seed: u64) -> Vec<Case> {
        let variants = self.schema.variants().into_iter().filter(|(path, _)| !path.is_empty());
        let variants = variants.map(|(path, value)| (Some(path[1..].to_owned()), value));
        let mut generator = Generator::seed_from_u64(seed);
        let random = (0..random).map(|_| (None, self.schema.random(&mut generator)));
        let all = [(None, self.schema.typical())].into_iter().chain(variants).chain(random);
        let mut sent = HashSet::new();
        let cases = all.filter_map(|(varied, value)| Some(Case { varied, ..self.case(value)? }));
        cases.filter(|case| sent.insert(self.request("", &case.value))).collect()
    }

    pub fn simpler(&self, value: &Value) -> Vec<Case> {
        self.schema.simpler(value).into_iter().filter_map(|less| self.case(less)).collect()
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
        let is_fit = |field: &crate::schema::Field| match (&field.place, value.get(&field.name)) {
            (Place::Path, member) => member.is_some_and(|member| {
                member.items().iter().any(|item| !["", ".", ".."].contains(&item.plain().as_str()))
            }),
            (Place::Header | Place::Cookie, Some(member)) => {
                member.plain().bytes().all(|byte| byte.is_ascii_graphic())
            }
            (Place::Query(_), Some(member)) => {
                !member.items().contains(&Value::Null) && !member.items().is_empty()
            }
            _ => true,
        };
        let class = self.schema.class(&value);
        self.schema.fields().iter().all(is_fit).then_some(Case { value, class, varied: None })
    }
}
