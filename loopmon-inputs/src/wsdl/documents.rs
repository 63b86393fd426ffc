//! A description's XML files, and the things that they define by name.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};

use crate::Error;

const MOST_FILES: usize = 200;
const LARGEST_FILE: u64 = 32 << 20;

pub fn parse(text: &str) -> Result<Document<'_>, Error> {
    Document::parse(text).map_err(|fault| match fault {
        roxmltree::Error::DtdDetected => {
            let line = text.lines().position(|line| line.contains("<!DOCTYPE")).unwrap_or(0) + 1;
            Error::new(line, "a DOCTYPE is refused, since its entities could name other files")
        }
        _ => Error::new(fault.pos().row, fault),
    })
}

/// Its own text first. An import that is no local file is skipped, and missed only if it is needed.
pub fn with_imports(text: &str, folder: Option<&Path>) -> Result<Vec<String>, Error> {
    let (mut files, mut seen) = (vec![(text.to_owned(), folder.map(PathBuf::from))], HashSet::new());
    let mut next = 0;
    while let Some((text, Some(folder))) = files.get(next).cloned() {
        next += 1;
        let document = parse(&text)?;
        for import in
            document.descendants().filter(|node| ["import", "include"].contains(&node.tag_name().name()))
        {
            let location = import.attribute("schemaLocation").or(import.attribute("location"));
            let Some(location) = location.filter(|location| !location.contains(':')) else { continue };
            let fault = |why: &dyn ToString| error(import, format!("{location}: {}", why.to_string()));
            let path = folder.join(location).canonicalize().map_err(|why| fault(&why))?;
            if !seen.insert(path.clone()) {
                continue;
            }
            if seen.len() > MOST_FILES
                || !fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE)
            {
                return Err(fault(&format!(
                    "a description takes {MOST_FILES} regular files of 32 MiB at most"
                )));
            }
            let imported =
                crate::decode(&fs::read(&path).map_err(|why| fault(&why))?).map_err(|why| fault(&why))?;
            parse(&imported).map_err(|why| fault(&why))?;
            files.push((imported, path.parent().map(PathBuf::from)));
        }
    }
    Ok(files.into_iter().map(|(text, _)| text).collect())
}

/// By kind and name. Both kinds of type are `type`.
pub struct Definitions<'a>(HashMap<(&'a str, &'a str), Vec<Node<'a, 'a>>>);

impl<'a> Definitions<'a> {
    pub fn of(documents: &'a [Document<'a>]) -> Self {
        let mut all: HashMap<_, Vec<_>> = HashMap::new();
        for node in documents.iter().flat_map(Document::descendants).filter(|&node| is_global(node)) {
            let kind =
                Some(node.tag_name().name()).filter(|kind| !["simpleType", "complexType"].contains(kind));
            all.entry((kind.unwrap_or("type"), node.attribute("name").unwrap_or_default()))
                .or_default()
                .push(node);
        }
        Self(all)
    }

    /// What the `key` attribute of `user` names. An included schema may have no namespace of its own.
    pub fn find(&self, kind: &str, user: Node, key: &str) -> Result<Node<'a, 'a>, Error> {
        let (namespace, name) = qualified(user, key)?;
        let namesakes =
            self.0.iter().find(|(known, _)| **known == (kind, name)).map_or(&[][..], |(_, nodes)| nodes);
        let found = namesakes.iter().find(|&&node| target_namespace(node) == namespace).or(namesakes.first());
        found.copied().ok_or_else(|| {
            error(user, format!("no {kind} `{name}` is defined here or in a local file; nothing is fetched"))
        })
    }
}

pub fn is_global(node: Node) -> bool {
    node.is_element()
        && node.parent().is_some_and(|parent| ["schema", "definitions"].contains(&parent.tag_name().name()))
}

/// The namespace and the local part of a name in an attribute.
pub fn qualified<'a>(node: Node<'a, '_>, key: &str) -> Result<(&'a str, &'a str), Error> {
    let text = attribute(node, key)?.trim();
    let (prefix, name) = text.split_once(':').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    match node.lookup_namespace_uri(prefix) {
        None if prefix.is_some() => Err(error(node, format!("the prefix of `{text}` is not declared"))),
        namespace => Ok((namespace.unwrap_or_default(), name)),
    }
}

pub fn target_namespace<'a>(node: Node<'a, '_>) -> &'a str {
    let owner = node.ancestors().find(|owner| ["schema", "definitions"].contains(&owner.tag_name().name()));
    owner.and_then(|owner| owner.attribute("targetNamespace")).unwrap_or_default()
}

pub fn attribute<'a>(node: Node<'a, '_>, key: &str) -> Result<&'a str, Error> {
    node.attribute(key).ok_or_else(|| error(node, format!("`{}` needs a `{key}`", node.tag_name().name())))
}

pub fn children<'a, 'i>(node: Node<'a, 'i>, name: &str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}

pub fn child<'a, 'i>(node: Node<'a, 'i>, name: &str) -> Option<Node<'a, 'i>> {
    children(node, name).next()
}

pub fn error(node: Node, message: impl ToString) -> Error {
    Error::new(node.document().text_pos_at(node.range().start).row, message)
}
