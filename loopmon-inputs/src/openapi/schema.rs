//! Reads JSON Schema, in the dialects of Swagger 2 and of OpenAPI 3.0 and 3.1.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::document::Part;
use super::layers::Layers;
use crate::formats::Format;
use crate::reading::Reading;
use crate::schema::{Field, Kind, Pattern, Place, Schema};
use crate::{Error, Value};

/// Values are made without regard to these, so a service may refuse them.
const UNFOLLOWED: [&str; 6] = ["multipleOf", "not", "if", "contains", "dependentRequired", "prefixItems"];
/// Most values keep to these, but it is not checked.
const UNCHECKED: [&str; 5] =
    ["uniqueItems", "minProperties", "maxProperties", "propertyNames", "patternProperties"];
/// A description cannot say that a map's keys are numbers, and this serves as text too.
const USUAL_KEY: &str = "1";

pub struct SchemaReader<'r> {
    reading: &'r mut Reading,
    /// The schemas that are being read, outermost first.
    open: Vec<*const Json>,
}

impl<'r> SchemaReader<'r> {
    pub fn new(reading: &'r mut Reading) -> Self {
        Self { reading, open: Vec::new() }
    }

    /// For a parameter or a media type.
    pub fn of_owner(&mut self, owner: &Part) -> Result<Schema, Error> {
        let mut schema = owner.get("schema").map_or(Ok(Schema::unknown()), |schema| self.whole(&schema))?;
        schema.example = owner.get("example").map(|example| example.json.into()).or(schema.example);
        Ok(schema)
    }

    pub fn whole(&mut self, part: &Part) -> Result<Schema, Error> {
        Ok(self.read(part)?.unwrap_or_else(Schema::unknown))
    }

    /// `None` past a limit. A type that holds itself comes twice before the place that refers to it comes again.
    fn read(&mut self, part: &Part) -> Result<Option<Schema>, Error> {
        if self.open.contains(&std::ptr::from_ref(part.json)) {
            self.reading.note("is not varied: its type holds itself");
            return Ok(None);
        }
        if !self.reading.has_room(1) {
            return Ok(None);
        }
        let mut layers = Layers::default();
        layers.add(part)?;
        self.open.push(part.json);
        let schema = self.of_layers(layers);
        self.open.pop();
        schema.map(Some)
    }

    fn inner(&mut self, name: &str, part: &Part, is_required: bool) -> Result<Option<Schema>, Error> {
        self.reading.enter(name);
        let found = self.read(part);
        let found = self.reading.spare(found, is_required);
        self.reading.leave();
        Ok(found?.flatten().or_else(|| is_required.then(Schema::unknown)))
    }

    fn of_layers(&mut self, mut layers: Layers) -> Result<Schema, Error> {
        let Some(branches) = layers.unions.pop() else {
            return match &layers.types()[..] {
                [] => self.of_type(&layers, None),
                names => names
                    .iter()
                    .map(|name| self.of_type(&layers, Some(name)))
                    .collect::<Result<_, _>>()
                    .map(Schema::union),
            };
        };
        let mut schemas = Vec::new();
        for branch in &branches {
            if !schemas.is_empty() && !self.reading.has_room(1) {
                break;
            }
            match self.of_branch(layers.clone(), branch) {
                Ok(schema) => schemas.push(schema),
                Err(error) => self.reading.note(format_args!("lacks one of its alternatives: {error}")),
            }
        }
        Ok(Schema::union(schemas))
    }

    fn of_branch<'a>(&mut self, mut layers: Layers<'a>, branch: &Part<'a>) -> Result<Schema, Error> {
        let tag = layers.tag(branch);
        layers.add(branch)?;
        let mut schema = self.of_layers(layers)?;
        if let (Some((property, tag)), Kind::Record(fields)) = (tag, &mut schema.kind)
            && let Some(field) = fields.iter_mut().find(|field| field.name == property)
        {
            field.is_required = true;
            if field.schema.choices.len() != 1 {
                field.schema.choices = vec![Value::text(tag)];
            }
        }
        Ok(schema)
    }

    fn of_type(&mut self, layers: &Layers, name: Option<&str>) -> Result<Schema, Error> {
        let kind = self.kind(layers, name)?;
        let lacks_pattern =
            matches!(kind, Kind::Text { pattern: None, .. }) && layers.get("pattern").is_some();
        let unfollowed = UNFOLLOWED.into_iter().find(|keyword| layers.get(keyword).is_some());
        let unfollowed = unfollowed.or(lacks_pattern.then_some("pattern"));
        if let Some(keyword) = unfollowed {
            self.reading
                .note(format_args!("has a `{keyword}` that is not followed, so its values may be refused"));
        }
        let choices = layers.get("enum").map(|all| all.items()).transpose()?.unwrap_or_default();
        let examples = layers.get("examples").and_then(|all| all.items().ok()?.into_iter().next());
        let example = layers.get("example").or(examples).or(layers.get("default"));
        Ok(Schema {
            kind,
            choices: choices
                .into_iter()
                .chain(layers.get("const"))
                .map(|choice| choice.json.into())
                .collect(),
            example: example.map(|example| example.json.into()),
            is_nullable: layers.is_nullable,
            is_file: name == Some("file")
                || layers.text("format") == Some("binary")
                || layers.get("contentMediaType").is_some(),
            has_alternatives: false,
            has_other_rules: unfollowed.is_some()
                || UNCHECKED.iter().any(|keyword| layers.get(keyword).is_some()),
        })
    }

    fn kind(&mut self, layers: &Layers, name: Option<&str>) -> Result<Kind, Error> {
        Ok(match name {
            None => Kind::Any,
            Some("boolean") => Kind::Boolean,
            Some("number") => Kind::Number(layers.numbers()?),
            Some("integer") => Kind::Integer(layers.integers()?),
            Some("string" | "file") => Kind::Text {
                lengths: layers.lengths("minLength", "maxLength")?,
                pattern: layers.text("pattern").and_then(Pattern::new),
                format: layers.text("format").and_then(Format::named),
            },
            Some("array") => {
                // A tuple's first item stands for all.
                let item = match layers.get("prefixItems").or(layers.get("items")) {
                    Some(tuple) if tuple.json.is_array() => tuple.items()?.into_iter().next(),
                    items => items,
                };
                let item = item.map(|item| self.inner("[]", &item, true)).transpose()?.flatten();
                Kind::List {
                    lengths: layers.lengths("minItems", "maxItems")?,
                    item: item.unwrap_or_default().into(),
                }
            }
            Some("object") => {
                let mut fields = self.fields(layers)?;
                fields.extend(self.entry(layers, &fields)?);
                Kind::Record(fields)
            }
            Some(other) => {
                let stated = layers.get("type").expect("an implied type is known");
                return Err(stated.error(format!("there is no type `{other}`")));
            }
        })
    }

    fn fields(&mut self, layers: &Layers) -> Result<Vec<Field>, Error> {
        let required = layers.parts.iter().filter_map(|part| part.json["required"].as_array());
        let required: HashSet<_> = required.flatten().filter_map(Json::as_str).collect();
        let (mut fields, mut seen) = (Vec::new(), HashSet::new());
        for properties in layers.parts.iter().filter_map(|part| part.get("properties")) {
            for (name, property) in properties.members()? {
                let is_required = required.contains(name);
                if seen.insert(name) && !property.is_set("readOnly") {
                    let schema = self.inner(name, &property, is_required)?;
                    fields.extend(schema.map(|schema| Field::member(name, is_required, schema)));
                }
            }
        }
        Ok(fields)
    }

    /// The field that stands for all the entries of a map. An object that says nothing of its members is one too.
    fn entry(&mut self, layers: &Layers, fields: &[Field]) -> Result<Option<Field>, Error> {
        let patterned =
            layers.get("patternProperties").and_then(|all| all.members().ok()?.into_iter().next());
        let (key, values) = match (patterned, layers.get("additionalProperties")) {
            (Some((pattern, values)), _) => {
                let kind =
                    Kind::Text { lengths: 0..=usize::MAX, pattern: Pattern::new(pattern), format: None };
                (Some(Schema::of(kind)), Some(values))
            }
            (None, Some(values)) if *values.json == false => return Ok(None),
            (None, None) if layers.get("properties").is_some() => return Ok(None),
            (None, values) => (self.keys(layers)?, values),
        };
        let name = key.map_or(USUAL_KEY.into(), |key| key.typical().plain());
        let schema =
            values.map_or(Ok(Some(Schema::default())), |values| self.inner(&name, &values, false))?;
        let is_free = !fields.iter().any(|field| field.name == name);
        Ok(schema.filter(|_| is_free).map(|schema| Field {
            name,
            is_required: false,
            place: Place::Entry,
            schema,
        }))
    }

    fn keys(&mut self, layers: &Layers) -> Result<Option<Schema>, Error> {
        let Some(names) = layers.get("propertyNames") else { return Ok(None) };
        let mut rules = Layers::default();
        rules.add(&names)?;
        self.of_type(&rules, Some("string")).map(Some)
    }
}
