//! Reads OpenAPI 3, as JSON or YAML.

mod document;
mod route;
mod schema;

pub use route::Route;
use serde_json::Value as Json;

use self::document::{Document, Part};
use self::schema::SchemaReader;
use crate::operation::Wire;
use crate::schema::{Field, Kind, Place, Schema};
use crate::{Description, Error, Operation};

const METHODS: [&str; 7] = ["get", "head", "post", "put", "patch", "delete", "options"];
/// The first three, OpenAPI says to ignore. The rest would change where a request goes, or where it ends.
const OWN_HEADERS: [&str; 7] =
    ["accept", "content-type", "authorization", "host", "content-length", "transfer-encoding", "connection"];

pub fn read(text: &str) -> Result<Description, Error> {
    let document = Document::parse(text)?;
    let root = document.root();
    let version = root.get("openapi").map(|version| version.json.to_string());
    if !version.is_some_and(|version| version.trim_matches('"').starts_with('3')) {
        let found = root.get("openapi").or(root.get("swagger")).unwrap_or(root);
        return Err(found.error("expected WSDL 1.1, or OpenAPI 3 with its `openapi` key"));
    }
    let mut description = Description::default();
    let paths = root.get("paths").ok_or_else(|| root.error("it has no `paths`"))?;
    for (path, item) in paths.members()?.into_iter().filter(|(path, _)| !path.starts_with("x-")) {
        if !path.starts_with('/') || path.split('/').any(|segment| segment == "..") {
            return Err(item.error(format!("the path `{path}` must start with `/`, and hold no `..`")));
        }
        let item = item.resolved()?;
        item.members()?;
        for (method, operation) in METHODS.iter().filter_map(|method| Some((method, item.get(method)?))) {
            let name = format!("{} {path}", method.to_uppercase());
            match read_operation(&item, &operation, Route::new(method, path))? {
                Ok((schema, route)) => {
                    description.operations.push(Operation { name, schema, wire: Wire::Rest(route) })
                }
                Err(why) => description.warnings.push(format!("{name} is left out: {why}")),
            }
        }
    }
    Ok(description)
}

/// The inner error is no mistake of the description's, but something that cannot be sent.
fn read_operation(
    item: &Part,
    operation: &Part,
    mut route: Route,
) -> Result<Result<(Schema, Route), String>, Error> {
    operation.members()?;
    let (mut reader, mut fields) = (SchemaReader::default(), Vec::<Field>::new());
    for list in [item, operation].into_iter().filter_map(|owner| owner.get("parameters")) {
        for parameter in list.items()? {
            if let Some(field) = read_parameter(&parameter.resolved()?, &mut reader)? {
                fields.retain(|known| known.name != field.name);
                fields.push(field);
            }
        }
    }
    if let Some(name) = route
        .placeholders()
        .find(|name| !fields.iter().any(|field| field.name == *name && field.place == Place::Path))
    {
        return Err(operation.error(format!("no parameter describes the `{{{name}}}` of its path")));
    }
    if let Some(body) = operation.get("requestBody") {
        let body = body.resolved()?;
        let content =
            body.get("content").ok_or_else(|| body.error("a `requestBody` needs `content`"))?.members()?;
        let is_required = body.is_set("required");
        match content.iter().find(|(media_type, _)| Route::can_send(media_type)) {
            Some((media_type, media)) => {
                route.media_type = (*media_type).into();
                let name = if fields.iter().any(|field| field.name == "body") { "(body)" } else { "body" };
                fields.push(Field {
                    name: name.into(),
                    is_required,
                    place: Place::Body,
                    schema: reader.of_owner(media)?,
                });
            }
            None if is_required => return Ok(Err("its body is not JSON, a form or plain text".into())),
            None => {}
        }
    }
    Ok(Ok((Schema::of(Kind::Record(fields)), route)))
}

fn read_parameter(parameter: &Part, reader: &mut SchemaReader) -> Result<Option<Field>, Error> {
    let text = |key| {
        parameter.json[key].as_str().ok_or_else(|| parameter.error(format!("a parameter needs `{key}`")))
    };
    let name = text("name")?;
    let separator = match (parameter.json["style"].as_str(), &parameter.json["explode"]) {
        (_, Json::Bool(true)) => None,
        (Some("spaceDelimited"), _) => Some(" "),
        (Some("pipeDelimited"), _) => Some("|"),
        (_, explode) => explode.as_bool().map(|_| ","),
    };
    let is_token = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let place = match text("in")? {
        "path" => Place::Path,
        "query" => Place::Query(separator),
        "header" | "cookie" if !is_token || OWN_HEADERS.contains(&name.to_lowercase().as_str()) => {
            return Ok(None);
        }
        "header" => Place::Header,
        "cookie" => Place::Cookie,
        other => {
            return Err(parameter.error(format!("`in: {other}` should be path, query, header or cookie")));
        }
    };
    let is_required = place == Place::Path || parameter.is_set("required");
    Ok(Some(Field { name: name.into(), is_required, place, schema: reader.of_owner(parameter)? }))
}
