//! A description's XML files, and the things that they define by name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};

use crate::local::{Found, LocalFiles};
use crate::{Error, LeftOut};

pub fn parse(text: &str) -> Result<Document<'_>, Error> {
    Document::parse(text).map_err(|fault| match fault {
        roxmltree::Error::DtdDetected => {
            let line = text.lines().position(|line| line.contains("<!DOCTYPE")).unwrap_or(0) + 1;
            Error::new(line, "a DOCTYPE is refused, since its entities could name other files")
        }
        _ => Error::new(fault.pos().row, fault),
    })
}

/// Its own text first. A URL is passed over, and missed only if something in it is needed.
pub fn with_imports(
    text: &str,
    folder: Option<&Path>,
    left_out: &mut Vec<LeftOut>,
) -> Result<Vec<String>, Error> {
    let (mut files, mut local) = (vec![(text.to_owned(), folder.map(PathBuf::from))], LocalFiles::default());
    let mut next = 0;
    while let Some((text, Some(folder))) = files.get(next).cloned() {
        next += 1;
        let document = parse(&text)?;
        let imports =
            document.descendants().filter(|node| ["import", "include"].contains(&node.tag_name().name()));
        let locations =
            imports.filter_map(|node| node.attribute("schemaLocation").or(node.attribute("location")));
        for location in locations.filter(|location| !location.contains(':')) {
            let added = local.read(Some(&folder), location).and_then(|found| {
                if let Found::New { text, folder } = found {
                    parse(&text).map_err(|error| error.to_string())?;
                    files.push((text, folder));
                }
                Ok(())
            });
            left_out.extend(added.err().map(|reason| LeftOut { name: location.into(), reason }));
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

    /// What the `key` attribute of `user` names.
    pub fn find(&self, kind: &str, user: Node, key: &str) -> Result<Node<'a, 'a>, Error> {
        self.called(kind, qualified(attribute(user, key)?, user)?, user)
    }

    /// An included schema may have no namespace of its own, so any of that name will do.
    pub fn called(
        &self,
        kind: &str,
        (namespace, name): (&str, &str),
        user: Node,
    ) -> Result<Node<'a, 'a>, Error> {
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
pub fn qualified<'a>(text: &'a str, node: Node<'a, '_>) -> Result<(&'a str, &'a str), Error> {
    let text = text.trim();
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
