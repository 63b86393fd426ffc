//! Reads XML Schema's elements and complex types.

use roxmltree::Node;

use super::documents::{Definitions, attribute, child, error, is_global, qualified, target_namespace};
use super::simple;
use crate::Error;
use crate::schema::{DEEPEST, Field, Kind, MOST_PARTS, Place, Schema};

pub struct TypeReader<'a> {
    definitions: &'a Definitions<'a>,
    /// The types and groups that are being read, outermost first.
    open: Vec<Node<'a, 'a>>,
    parts: usize,
}

impl<'a> TypeReader<'a> {
    pub fn new(definitions: &'a Definitions<'a>) -> Self {
        Self { definitions, open: Vec::new(), parts: 0 }
    }

    /// The type that an attribute of `user` names.
    pub fn named(&mut self, user: Node, key: &str) -> Result<Schema, Error> {
        match qualified(user, key)? {
            (namespace, name)
                if namespace.ends_with("/XMLSchema") || namespace.ends_with("/soap/encoding/") =>
            {
                simple::built_in(name).ok_or_else(|| error(user, format!("XML Schema has no type `{name}`")))
            }
            _ => self.read(self.definitions.find("type", user, key)?),
        }
    }

    /// An element or an attribute.
    pub fn element(&mut self, used: Node<'a, 'a>) -> Result<Field, Error> {
        let kind = used.tag_name().name();
        let declared =
            if used.has_attribute("ref") { self.definitions.find(kind, used, "ref")? } else { used };
        let mut schema = self.type_of(declared, "type")?;
        schema.is_nullable = declared.attribute("nillable") == Some("true");
        schema.example = declared.attribute("default").and_then(|text| simple::value(&schema.kind, text));
        schema.choices.extend(declared.attribute("fixed").and_then(|text| simple::value(&schema.kind, text)));

        let default_form =
            declared.ancestors().find_map(|outer| outer.attribute(format!("{kind}FormDefault").as_str()));
        let is_qualified =
            is_global(declared) || declared.attribute("form").or(default_form) == Some("qualified");
        let namespace = if is_qualified { target_namespace(declared) } else { "" }.into();
        let name = attribute(declared, "name")?.into();
        if kind == "attribute" {
            return Ok(Field {
                name,
                is_required: used.attribute("use") == Some("required"),
                place: Place::Attribute(namespace),
                schema,
            });
        }
        let (least, most) = (occurs(used, "minOccurs")?, occurs(used, "maxOccurs")?);
        if most > 1 {
            schema = Schema::of(Kind::List { lengths: least..=most, item: schema.into() });
        }
        Ok(Field { name, is_required: least > 0, place: Place::Element(namespace), schema })
    }

    /// The one that its attribute names, or else the one inside it.
    fn type_of(&mut self, node: Node<'a, 'a>, key: &str) -> Result<Schema, Error> {
        match child(node, "simpleType").or(child(node, "complexType")) {
            _ if node.has_attribute(key) => self.named(node, key),
            Some(inner) => self.read(inner),
            None => Ok(Schema::unknown()),
        }
    }

    fn read(&mut self, definition: Node<'a, 'a>) -> Result<Schema, Error> {
        if !self.enter(definition) {
            return Ok(Schema::unknown());
        }
        let schema = match child(definition, "restriction") {
            Some(restriction) => simple::restricted(self.type_of(restriction, "base")?, restriction)?,
            // A list or a union.
            None if definition.tag_name().name() == "simpleType" => Schema::unknown(),
            None => {
                let mut record = Record::default();
                self.gather(definition, &mut record)?;
                Schema { has_alternatives: record.has_choice, ..Schema::of(Kind::Record(record.fields)) }
            }
        };
        self.open.pop();
        Ok(schema)
    }

    fn enter(&mut self, definition: Node<'a, 'a>) -> bool {
        self.parts += 1;
        let has_room =
            !self.open.contains(&definition) && self.open.len() < 4 * DEEPEST && self.parts <= MOST_PARTS;
        self.open.extend(has_room.then_some(definition));
        has_room
    }

    /// Of a choice, the first branch stands for all.
    fn gather(&mut self, group: Node<'a, 'a>, record: &mut Record) -> Result<(), Error> {
        let parts =
            group.children().filter(|part| part.is_element() && part.tag_name().name() != "annotation");
        let is_choice = group.tag_name().name() == "choice";
        record.has_choice |= is_choice || group.attribute("minOccurs") == Some("0");
        for part in parts.take(if is_choice { 1 } else { usize::MAX }) {
            let kind = part.tag_name().name();
            let is_simple = group.tag_name().name() == "simpleContent";
            if kind == "extension" || kind == "restriction" && is_simple {
                let base = self.named(part, "base")?;
                record.fields.extend(match base.kind {
                    Kind::Record(inherited) => inherited,
                    _ if is_simple => vec![Field {
                        name: "#text".into(),
                        is_required: true,
                        place: Place::Content,
                        schema: base,
                    }],
                    _ => Vec::new(),
                });
            }
            let inner = match kind {
                "attribute" if part.attribute("use") != Some("required") && part.has_attribute("ref") => {
                    continue;
                }
                "element" | "attribute" => {
                    record.fields.push(self.element(part)?);
                    continue;
                }
                "group" | "attributeGroup" => self.definitions.find(kind, part, "ref")?,
                _ => part,
            };
            if self.enter(inner) {
                self.gather(inner, record)?;
                self.open.pop();
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Record {
    fields: Vec<Field>,
    has_choice: bool,
}

fn occurs(element: Node, key: &str) -> Result<usize, Error> {
    match element.attribute(key).unwrap_or("1").trim() {
        "unbounded" => Ok(usize::MAX),
        count => {
            count.parse().map_err(|_| error(element, format!("`{key}` should be a count, not `{count}`")))
        }
    }
}
