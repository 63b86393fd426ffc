//! Reads one operation's parameters and body.

use super::body::{Body, Encoding, FORM, JSON, MULTIPART};
use super::document::Part;
use super::route::{Location, Parameter, Route};
use super::schema::SchemaReader;
use super::style::Style;
use crate::operation::Wire;
use crate::reading::{Reading, within_limits};
use crate::schema::{Field, Kind, Schema};
use crate::{Error, Parsed};

/// OpenAPI says to ignore the first three. The rest would change where a request goes, or where it ends.
const OWN_HEADERS: [&str; 7] =
    ["accept", "content-type", "authorization", "host", "content-length", "transfer-encoding", "connection"];

pub struct Source<'a> {
    pub root: &'a Part<'a>,
    /// The path's, whose parameters its operations share.
    pub item: &'a Part<'a>,
    pub operation: &'a Part<'a>,
    pub is_swagger: bool,
}

/// What has been read so far.
struct Draft<'r> {
    route: Route,
    fields: Vec<Field>,
    /// The members of a Swagger 2 form, each of which is a parameter.
    form: Vec<(Field, Style)>,
    reading: &'r mut Reading,
}

impl<'a> Source<'a> {
    pub fn read(&self, method: &str, path: &str) -> Result<Parsed, Error> {
        self.operation.members()?;
        let ((schema, route), gaps) = within_limits(|reading| {
            let mut draft =
                Draft { route: Route::new(method, path), fields: Vec::new(), form: Vec::new(), reading };
            for parameter in self.parameters(draft.reading)? {
                draft.reading.enter(parameter.json["name"].as_str().unwrap_or("parameters"));
                let is_required = parameter.is_set("required") || parameter.json["in"] == "path";
                let added = self.add_parameter(&parameter, is_required, &mut draft);
                draft.reading.spare(added, is_required)?;
                draft.reading.leave();
            }
            self.check_path(&draft.route)?;
            draft.reading.enter("body");
            self.add_form(&mut draft);
            if let Some(body) = self.operation.get("requestBody") {
                let body = body.resolved()?;
                let added = draft.add_content(&body);
                draft.reading.spare(added, body.is_set("required"))?;
            }
            Ok((Schema::of(Kind::Record(draft.fields)), draft.route))
        })?;
        Ok(Parsed { schema, wire: Wire::Rest(route), gaps })
    }

    /// One of the operation's own replaces one of the path's with the same name and place.
    fn parameters(&self, reading: &mut Reading) -> Result<Vec<Part<'a>>, Error> {
        let mut all: Vec<Part> = Vec::new();
        for list in [self.item, self.operation].into_iter().filter_map(|owner| owner.get("parameters")) {
            for parameter in list.items()? {
                match parameter.resolved() {
                    Ok(new) => {
                        all.retain(|known| ["name", "in"].iter().any(|key| known.json[key] != new.json[key]));
                        all.push(new);
                    }
                    Err(error) => reading.note(format_args!("lacks a parameter: {error}")),
                }
            }
        }
        Ok(all)
    }

    fn add_parameter(&self, parameter: &Part, is_required: bool, draft: &mut Draft) -> Result<(), Error> {
        let text = |key| {
            parameter.json[key].as_str().ok_or_else(|| parameter.error(format!("a parameter needs `{key}`")))
        };
        let (name, place) = (text("name")?, text("in")?);
        let is_token = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let location = match place {
            "path" if !draft.route.placeholders().any(|known| known == name) => {
                draft.reading.note("is left out: the path has no place for it");
                return Ok(());
            }
            "header" | "cookie" if !is_token || OWN_HEADERS.contains(&name.to_lowercase().as_str()) => {
                draft.reading.note("is left out: such a header can only be given with --header");
                return Ok(());
            }
            "path" => Location::Path,
            "query" => Location::Query,
            "header" => Location::Header,
            "cookie" => Location::Cookie,
            "body" if self.is_swagger => {
                let offered = self.consumes().into_iter().map(|media_type| (media_type, parameter.clone()));
                return draft.add_body(offered.collect(), is_required, parameter);
            }
            "formData" if self.is_swagger => {
                let schema = SchemaReader::new(draft.reading).whole(parameter)?;
                draft
                    .form
                    .push((Field::member(name, is_required, schema), Style::of_collection(parameter.json)));
                return Ok(());
            }
            other => {
                return Err(parameter.error(format!("`in: {other}` should be path, query, header or cookie")));
            }
        };
        let content =
            parameter.get("content").map(|content| content.members()).transpose()?.unwrap_or_default();
        let usual = Style::of(parameter.json, matches!(location, Location::Query | Location::Cookie));
        let mut reader = SchemaReader::new(draft.reading);
        let (mut schema, style) = match content.first() {
            Some((media_type, media)) if Encoding::of(media_type) == Encoding::Json => {
                (reader.of_owner(media)?, Style::JSON)
            }
            Some((_, media)) => (reader.of_owner(media)?, usual),
            None if self.is_swagger && parameter.get("schema").is_none() => {
                (reader.whole(parameter)?, Style::of_collection(parameter.json))
            }
            None => (reader.of_owner(parameter)?, usual),
        };
        let mut wire = Parameter { name: name.into(), field: String::new(), location, style };
        // Every input that varies another parameter has this one's typical value.
        schema.example.take_if(|example| !wire.can_carry(example));
        if is_required && !wire.can_carry(&schema.typical()) {
            return Err(parameter
                .error(format!("no typical value of `{name}` fits in a {place}; give it an example")));
        }
        wire.field = draft.add_field(name, place, is_required, schema);
        draft.route.parameters.push(wire);
        Ok(())
    }

    fn check_path(&self, route: &Route) -> Result<(), Error> {
        let is_described = |name| {
            route.parameters.iter().any(|known| known.name == name && known.location == Location::Path)
        };
        match route.placeholders().find(|&name| !is_described(name)) {
            Some(name) => {
                Err(self.operation.error(format!("no parameter describes the `{{{name}}}` of its path")))
            }
            None => Ok(()),
        }
    }

    /// Swagger 2's media types for a body.
    fn consumes(&self) -> Vec<&'a str> {
        let stated =
            [self.operation, self.root].into_iter().find_map(|owner| owner.json["consumes"].as_array());
        let stated: Vec<_> = stated.into_iter().flatten().filter_map(|name| name.as_str()).collect();
        if stated.is_empty() { vec![JSON] } else { stated }
    }

    fn add_form(&self, draft: &mut Draft) {
        if draft.form.is_empty() {
            return;
        }
        let (fields, styles): (Vec<_>, Vec<_>) = std::mem::take(&mut draft.form).into_iter().unzip();
        let takes = |encoding| self.consumes().into_iter().any(|name| Encoding::of(name) == encoding);
        let is_multipart = fields.iter().any(|field| field.schema.holds_files())
            || takes(Encoding::Multipart) && !takes(Encoding::Form);
        let styles = fields.iter().map(|field| field.name.clone()).zip(styles).collect();
        let is_required = fields.iter().any(|field| field.is_required);
        let field = draft.add_field("body", "form", is_required, Schema::of(Kind::Record(fields)));
        let media_type = if is_multipart { MULTIPART } else { FORM }.into();
        draft.route.body = Some(Body { field, media_type, styles });
    }
}

impl Draft<'_> {
    /// Returns its name in an input.
    fn add_field(&mut self, name: &str, place: &str, is_required: bool, schema: Schema) -> String {
        let name = match self.fields.iter().any(|known| known.name == name) {
            true if name == place => format!("({name})"),
            true => format!("{name} ({place})"),
            false => name.into(),
        };
        self.fields.push(Field::member(&name, is_required, schema));
        name
    }

    fn add_content(&mut self, body: &Part) -> Result<(), Error> {
        let content = body.get("content").ok_or_else(|| body.error("a `requestBody` needs `content`"))?;
        self.add_body(content.members()?, body.is_set("required"), body)
    }

    /// `offered` has each media type with the owner of its schema.
    fn add_body(&mut self, offered: Vec<(&str, Part)>, is_required: bool, place: &Part) -> Result<(), Error> {
        let best = offered
            .iter()
            .filter(|(media_type, _)| !media_type.contains(char::is_control))
            .min_by_key(|(media_type, _)| (Encoding::of(media_type), media_type.contains('*')));
        let (media_type, media) = best.ok_or_else(|| place.error("its body has no media type"))?;
        let (encoding, schema) = (Encoding::of(media_type), SchemaReader::new(self.reading).of_owner(media)?);
        if !encoding.can_send(&schema) {
            return Err(place.error(format!("a body with parts cannot be written as {media_type}")));
        }
        for (other, _) in offered.iter().filter(|(other, _)| Encoding::of(other) != encoding) {
            self.reading.note(format_args!("is sent as {media_type}, and not as {other}"));
        }
        let styles = media.json["encoding"].as_object().into_iter().flatten();
        let styles = styles.map(|(name, encoding)| (name.clone(), Style::of(encoding, true))).collect();
        let field = self.add_field("body", "body", is_required, schema);
        self.route.body = Some(Body { field, media_type: (*media_type).into(), styles });
        Ok(())
    }
}
