//! Reads OpenAPI 3 and Swagger 2, as JSON or YAML.

mod body;
mod document;
mod json;
mod layers;
mod operation;
mod route;
mod schema;
mod style;

use std::path::Path;

pub use route::Route;

use self::document::{Documents, Part};
use self::operation::Source;
use crate::{Description, Error};

const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];

pub fn read(text: &str, folder: Option<&Path>) -> Result<Description, Error> {
    let documents = Documents::read(text, folder)?;
    let root = documents.root();
    let has_version = |key, major| {
        root.get(key).is_some_and(|version| version.json.to_string().trim_matches('"').starts_with(major))
    };
    let is_swagger = has_version("swagger", '2');
    if !is_swagger && !has_version("openapi", '3') {
        let found = root.get("openapi").or(root.get("swagger")).unwrap_or(root);
        return Err(found.error("expected WSDL 1.1, or a key `openapi: 3.…` or `swagger: 2.0`"));
    }
    let mut description = Description { base_path: base_path(&root), ..Description::default() };
    let paths = root.get("paths").ok_or_else(|| root.error("it has no `paths`"))?.resolved()?;
    for (path, item) in paths.members()?.into_iter().filter(|(path, _)| !path.starts_with("x-")) {
        let item = match path_item(path, &item) {
            Ok(item) => item,
            Err(error) => {
                description.add(path.into(), Err(error));
                continue;
            }
        };
        for (method, operation) in METHODS.iter().filter_map(|method| Some((method, item.get(method)?))) {
            let source = Source { root: &root, item: &item, operation: &operation, is_swagger };
            description.add(format!("{} {path}", method.to_uppercase()), source.read(method, path));
        }
    }
    Ok(description)
}

fn path_item<'a>(path: &str, item: &Part<'a>) -> Result<Part<'a>, Error> {
    if !path.starts_with('/') || path.split('/').any(|segment| segment == "..") {
        return Err(item.error(format!("the path `{path}` must start with `/`, and hold no `..`")));
    }
    let item = item.resolved()?;
    item.members()?;
    Ok(item)
}

fn base_path(root: &Part) -> Option<String> {
    let stated = root.json["basePath"].as_str().or(root.json["servers"][0]["url"].as_str())?;
    let path = match stated.split_once("://") {
        Some((_, rest)) => &rest[rest.find('/')?..],
        None => stated,
    };
    Some(path.trim_end_matches('/').to_owned()).filter(|path| path.starts_with('/'))
}
