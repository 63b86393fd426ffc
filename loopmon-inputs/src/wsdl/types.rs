//! Reads XML Schema's elements and complex types.

use roxmltree::Node;

use super::documents::{
    Definitions, attribute, child, children, error, is_global, qualified, target_namespace,
};
use super::forms::Forms;
use super::simple;
use crate::Error;
use crate::reading::Reading;
use crate::schema::{Field, Kind, Place, Schema};

/// Of types and groups within each other. It keeps the reader's own stack small.
const MOST_OPEN: usize = 100;

pub struct TypeReader<'a, 'r> {
    definitions: &'a Definitions<'a>,
    reading: &'r mut Reading,
    /// The types and groups that are being read, outermost first.
    open: Vec<Node<'a, 'a>>,
}

impl<'a, 'r> TypeReader<'a, 'r> {
    pub fn new(definitions: &'a Definitions<'a>, reading: &'r mut Reading) -> Self {
        Self { definitions, reading, open: Vec::new() }
    }

    /// A part of a message.
    pub fn part(&mut self, part: Node<'a, 'a>) -> Result<Field, Error> {
        if part.has_attribute("element") {
            return self.element(self.definitions.find("element", part, "element")?);
        }
        let name = attribute(part, "name")?.into();
        Ok(Field {
            name,
            is_required: true,
            place: Place::Element(String::new()),
            schema: self.named(part, "type")?,
        })
    }

    /// The type that an attribute of `user` names.
    fn named(&mut self, user: Node, key: &str) -> Result<Schema, Error> {
        self.called(attribute(user, key)?, user)
    }

    /// The type of this name, which has the prefixes that `user` has.
    fn called(&mut self, name: &str, user: Node) -> Result<Schema, Error> {
        let (namespace, name) = qualified(name, user)?;
        if namespace.ends_with("/XMLSchema") || namespace.ends_with("/soap/encoding/") {
            return simple::built_in(name)
                .ok_or_else(|| error(user, format!("XML Schema has no type `{name}`")));
        }
        self.read(self.definitions.called("type", (namespace, name), user)?)
    }

    /// An element or an attribute.
    fn element(&mut self, used: Node<'a, 'a>) -> Result<Field, Error> {
        let kind = used.tag_name().name();
        let declared =
            if used.has_attribute("ref") { self.definitions.find(kind, used, "ref")? } else { used };
        let name: String = attribute(declared, "name")?.into();
        self.reading.enter(&name);
        let schema =
            if self.reading.has_room(1) { self.type_of(declared, "type") } else { Ok(Schema::unknown()) };
        self.reading.leave();
        let mut schema = schema?;
        schema.is_nullable = declared.attribute("nillable") == Some("true");
        schema.example = declared.attribute("default").and_then(|text| simple::value(&schema.kind, text));
        schema.choices.extend(declared.attribute("fixed").and_then(|text| simple::value(&schema.kind, text)));

        let default_form =
            declared.ancestors().find_map(|outer| outer.attribute(format!("{kind}FormDefault").as_str()));
        let is_qualified =
            is_global(declared) || declared.attribute("form").or(default_form) == Some("qualified");
        let namespace = if is_qualified { target_namespace(declared) } else { "" }.into();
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
        let schema = self.inside(definition, |reader| match child(definition, "restriction") {
            Some(restriction) => simple::restricted(reader.type_of(restriction, "base")?, restriction),
            None if definition.tag_name().name() == "simpleType" => reader.union(definition),
            None => {
                let is_loose = definition.descendants().any(|group| {
                    let kind = group.tag_name().name();
                    kind == "choice" || kind != "element" && group.attribute("minOccurs") == Some("0")
                });
                Ok(Schema { has_alternatives: is_loose, ..reader.gather(definition)?.into_schema() })
            }
        });
        Ok(schema?.unwrap_or_else(Schema::unknown))
    }

    /// `None` for a definition that holds itself, or is past a limit.
    fn inside<T>(
        &mut self,
        definition: Node<'a, 'a>,
        read: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        if self.open.contains(&definition) || self.open.len() == MOST_OPEN {
            self.reading.note("is not varied: its type holds itself, or is nested too deep");
            return Ok(None);
        }
        if !self.reading.has_room(1) {
            return Ok(None);
        }
        self.open.push(definition);
        let found = read(self);
        self.open.pop();
        found.map(Some)
    }

    /// A simple type that is a union, or else a list.
    fn union(&mut self, definition: Node<'a, 'a>) -> Result<Schema, Error> {
        let Some(union) = child(definition, "union") else {
            self.reading.note("is a list in one element, so it gets values of any type");
            return Ok(Schema::unknown());
        };
        let mut branches = Vec::new();
        for name in union.attribute("memberTypes").unwrap_or_default().split_whitespace() {
            branches.push(self.called(name, union)?);
        }
        for inner in children(union, "simpleType") {
            branches.push(self.read(inner)?);
        }
        Ok(Schema::union(branches))
    }

    fn gather(&mut self, group: Node<'a, 'a>) -> Result<Forms, Error> {
        let parts =
            group.children().filter(|part| part.is_element() && part.tag_name().name() != "annotation");
        let parts = parts.map(|part| self.content(part, group)).collect::<Result<Vec<_>, _>>()?;
        Ok(match group.tag_name().name() {
            "choice" => Forms::any(parts),
            _ => parts.into_iter().fold(Forms::of(Vec::new()), |all, next| self.join(all, next)),
        })
    }

    fn join(&mut self, mut first: Forms, mut next: Forms) -> Forms {
        let cost = first.cost_of(&next);
        if cost > 0 && !self.reading.has_room(cost) {
            first.keep_only_first();
            next.keep_only_first();
        }
        first.append(next);
        first
    }

    /// What one child of a type or a group adds to it.
    fn content(&mut self, part: Node<'a, 'a>, group: Node) -> Result<Forms, Error> {
        let (kind, nothing) = (part.tag_name().name(), || Forms::of(Vec::new()));
        let is_optional = part.attribute("minOccurs") == Some("0")
            || kind == "attribute" && part.attribute("use") != Some("required");
        let inner = match kind {
            // Such as `xml:lang`, whose schema is seldom at hand.
            "attribute" if is_optional && part.has_attribute("ref") => {
                return Ok(Forms::of(Vec::from_iter(self.element(part).ok())));
            }
            "element" | "attribute" => {
                let field = self.element(part);
                self.reading.enter(part.attribute("name").or(part.attribute("ref")).unwrap_or(kind));
                let field = self.reading.spare(field, !is_optional);
                self.reading.leave();
                return Ok(Forms::of(Vec::from_iter(field?)));
            }
            "any" => {
                self.reading.note("may hold any element, and none is sent");
                return Ok(nothing());
            }
            "group" | "attributeGroup" => self.definitions.find(kind, part, "ref")?,
            _ => part,
        };
        let is_simple = group.tag_name().name() == "simpleContent";
        let mut inherited = nothing();
        if kind == "extension" || kind == "restriction" && is_simple {
            let base = self.named(part, "base")?;
            inherited = Forms::of_type(&base).unwrap_or_else(|| {
                let text =
                    Field { name: "#text".into(), is_required: true, place: Place::Content, schema: base };
                Forms::of(Vec::from_iter(is_simple.then_some(text)))
            });
        }
        let own = self.inside(inner, |reader| reader.gather(inner))?.unwrap_or_else(nothing);
        Ok(self.join(inherited, own))
    }
}

fn occurs(element: Node, key: &str) -> Result<usize, Error> {
    match element.attribute(key).unwrap_or("1").trim() {
        "unbounded" => Ok(usize::MAX),
        count => {
            count.parse().map_err(|_| error(element, format!("`{key}` should be a count, not `{count}`")))
        }
    }
}
