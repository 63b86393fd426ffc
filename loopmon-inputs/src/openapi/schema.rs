//! Reads JSON Schema, in the dialects of OpenAPI 3.0 and 3.1.

use std::ops::RangeInclusive;

use serde_json::Value as Json;

use super::document::Part;
use crate::formats::Format;
use crate::schema::{DEEPEST, Field, Kind, MOST_PARTS, Pattern, Place, Schema};
use crate::{Error, Value};

const UNCHECKED: [&str; 8] = [
    "multipleOf",
    "uniqueItems",
    "not",
    "if",
    "minProperties",
    "contains",
    "dependentRequired",
    "prefixItems",
];

#[derive(Default)]
pub struct SchemaReader {
    /// The schemas that are being read, outermost first.
    open: Vec<*const Json>,
    parts: usize,
}

/// The schemas that all apply to one value. The first to have a keyword decides.
struct Layers<'a> {
    parts: Vec<Part<'a>>,
    is_nullable: bool,
    has_alternatives: bool,
}

impl SchemaReader {
    /// For a parameter or a media type.
    pub fn of_owner(&mut self, owner: &Part) -> Result<Schema, Error> {
        let mut schema = owner.get("schema").map_or(Ok(Schema::unknown()), |schema| self.read(&schema))?;
        schema.example = owner.get("example").map(|example| example.json.into()).or(schema.example);
        Ok(schema)
    }

    fn read(&mut self, part: &Part) -> Result<Schema, Error> {
        let mut layers = Layers { parts: Vec::new(), is_nullable: false, has_alternatives: false };
        layers.add(part)?;
        self.parts += 1;
        let is_recursive = layers.parts.iter().any(|part| self.open.contains(&std::ptr::from_ref(part.json)));
        if is_recursive || self.open.len() > 4 * DEEPEST || self.parts > MOST_PARTS {
            return Ok(Schema::unknown());
        }
        let depth = self.open.len();
        self.open.extend(layers.parts.iter().map(|part| std::ptr::from_ref(part.json)));
        let kind = self.kind(&layers)?;
        self.open.truncate(depth);

        let choices = layers.get("enum").map(|all| all.items()).transpose()?.unwrap_or_default();
        let examples = layers.get("examples").and_then(|all| all.items().ok()?.into_iter().next());
        let is_unchecked =
            matches!(kind, Kind::Text { pattern: None, .. }) && layers.get("pattern").is_some();
        Ok(Schema {
            kind,
            choices: choices
                .into_iter()
                .chain(layers.get("const"))
                .map(|choice| Value::from(choice.json))
                .collect(),
            example: layers
                .get("example")
                .or(examples)
                .or(layers.get("default"))
                .map(|example| example.json.into()),
            is_nullable: layers.is_nullable,
            has_alternatives: layers.has_alternatives,
            has_other_rules: is_unchecked || UNCHECKED.iter().any(|keyword| layers.get(keyword).is_some()),
        })
    }

    fn kind(&mut self, layers: &Layers) -> Result<Kind, Error> {
        let text = |keyword| layers.get(keyword).and_then(|part| part.json.as_str());
        let implied = [("properties", "object"), ("items", "array")]
            .into_iter()
            .find(|(keyword, _)| layers.get(keyword).is_some());
        let stated = layers.get("type");
        let name = stated
            .as_ref()
            .map(|stated| type_names(stated.json).find(|&name| name != "null").unwrap_or("null"));
        Ok(match name.or(implied.map(|(_, name)| name)) {
            None | Some("null") => Kind::Any,
            Some("boolean") => Kind::Boolean,
            Some("number") => {
                let end = |end: Option<(&Json, bool)>, inward: fn(f64) -> f64| {
                    end.and_then(|(json, is_open)| {
                        json.as_f64().map(|number| if is_open { inward(number) } else { number })
                    })
                };
                let (low, high) = layers.ends()?;
                Kind::Number(
                    end(low, f64::next_up).unwrap_or(f64::MIN)
                        ..=end(high, f64::next_down).unwrap_or(f64::MAX),
                )
            }
            Some("integer") => Kind::Integer(layers.integers(text("format"))?),
            Some("string") => Kind::Text {
                lengths: layers.lengths("minLength", "maxLength")?,
                pattern: text("pattern").and_then(Pattern::new),
                format: text("format").and_then(Format::named),
            },
            Some("array") => Kind::List {
                lengths: layers.lengths("minItems", "maxItems")?,
                item: layers.get("items").map_or(Ok(Schema::default()), |items| self.read(&items))?.into(),
            },
            Some("object") => Kind::Record(self.fields(layers)?),
            Some(other) => {
                return Err(stated
                    .expect("an implied type is known")
                    .error(format!("there is no type `{other}`")));
            }
        })
    }

    fn fields(&mut self, layers: &Layers) -> Result<Vec<Field>, Error> {
        let mut fields: Vec<Field> = Vec::new();
        for properties in layers.parts.iter().filter_map(|part| part.get("properties")) {
            for (name, property) in properties.members()? {
                let requires = |part: &Part| {
                    part.json["required"].as_array().is_some_and(|names| names.contains(&name.into()))
                };
                if !property.is_set("readOnly") && !fields.iter().any(|known| known.name == name) {
                    let is_required = layers.parts.iter().any(requires);
                    fields.push(Field {
                        name: name.into(),
                        is_required,
                        place: Place::Member,
                        schema: self.read(&property)?,
                    });
                }
            }
        }
        Ok(fields)
    }
}

type End<'a> = Option<(&'a Json, bool)>;

impl<'a> Layers<'a> {
    /// Of alternatives, the first that is not `null` stands for all.
    fn add(&mut self, part: &Part<'a>) -> Result<(), Error> {
        const MOST_LAYERS: usize = 100;
        if part.json.is_boolean() || self.parts.iter().any(|known| std::ptr::eq(known.json, part.json)) {
            return Ok(());
        }
        if self.parts.len() == MOST_LAYERS {
            return Err(part.error(format!("more than {MOST_LAYERS} schemas apply to one value")));
        }
        part.members()?;
        self.parts.push(part.clone());
        let names: Vec<_> = type_names(&part.json["type"]).collect();
        self.is_nullable |= part.is_set("nullable") || names.contains(&"null");
        self.has_alternatives |= names.iter().filter(|&&name| name != "null").count() > 1;
        if part.get("$ref").is_some() {
            self.add(&part.resolved()?)?;
        }
        for inner in part.get("allOf").map(|all| all.items()).transpose()?.unwrap_or_default() {
            self.add(&inner)?;
        }
        let any =
            part.get("anyOf").or(part.get("oneOf")).map(|any| any.items()).transpose()?.unwrap_or_default();
        let (nulls, others): (Vec<_>, Vec<_>) = any.iter().partition(|inner| inner.json["type"] == "null");
        self.is_nullable |= !nulls.is_empty();
        self.has_alternatives |= others.len() > 1;
        others.first().map_or(Ok(()), |first| self.add(first))
    }

    fn get(&self, keyword: &str) -> Option<Part<'a>> {
        self.parts.iter().find_map(|part| part.get(keyword))
    }

    /// The lower and the upper, each with whether it is open.
    fn ends(&self) -> Result<(End<'a>, End<'a>), Error> {
        let end = |closed, open| match (self.get(closed), self.get(open)) {
            (_, Some(open)) if open.json.is_number() => Ok(Some((open.json, true))),
            (Some(closed), _) if !closed.json.is_number() => Err(closed.mismatch("a number")),
            (closed, open) => {
                Ok(closed.map(|closed| (closed.json, open.is_some_and(|open| *open.json == true))))
            }
        };
        Ok((end("minimum", "exclusiveMinimum")?, end("maximum", "exclusiveMaximum")?))
    }

    fn integers(&self, format: Option<&str>) -> Result<RangeInclusive<i128>, Error> {
        let top = match format {
            Some("int32") => i32::MAX.into(),
            Some("int64") => i64::MAX.into(),
            _ => i128::MAX,
        };
        let end = |end: End, inward: i128, round: fn(f64) -> f64| {
            let (json, is_open) = end?;
            let (exact, number) = (json.as_number()?.as_i128(), json.as_f64()?);
            let step = if is_open && number.fract() == 0.0 { inward } else { 0 };
            Some(exact.unwrap_or(round(number) as i128).saturating_add(step))
        };
        let (low, high) = self.ends()?;
        Ok(end(low, 1, f64::ceil).unwrap_or(-top - 1)..=end(high, -1, f64::floor).unwrap_or(top))
    }

    fn lengths(&self, least: &str, most: &str) -> Result<RangeInclusive<usize>, Error> {
        let read = |keyword, default| {
            let count = |part: Part| {
                part.json.as_f64().filter(|&count| count >= 0.0).ok_or_else(|| part.mismatch("a count"))
            };
            self.get(keyword).map_or(Ok(default), |part| count(part).map(|count| count as usize))
        };
        Ok(read(least, 0)?..=read(most, usize::MAX)?)
    }
}

fn type_names(json: &Json) -> impl Iterator<Item = &str> {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice).iter().filter_map(Json::as_str)
}
