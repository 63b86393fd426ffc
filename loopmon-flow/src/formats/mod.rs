//! Other notations for flows.

mod bpel;
mod drawing;
mod wsdl;

pub use drawing::{Notation, draw};
use roxmltree::{Document, Node};
pub use wsdl::export;

use crate::scanner::is_in_name;
use crate::{Error, Model, Name};

/// Of elements. A flow takes at most two levels for each, so it stays within its own limit.
const DEEPEST_XML: usize = 48;

#[derive(Default)]
pub struct Imported {
    pub model: Model,
    /// Each name whose description is in another file, with that file's location.
    pub references: Vec<(Name, String)>,
    /// What could not be carried over.
    pub warnings: Vec<String>,
}

/// Extended WSDL, or BPEL.
pub fn import(text: &str) -> Result<Imported, Error> {
    let document = Document::parse(text).map_err(|fault| Error::At {
        line: fault.pos().row as usize,
        column: fault.pos().col as usize,
        message: fault.to_string(),
    })?;
    if let Some(deep) = document.descendants().find(|node| node.ancestors().nth(DEEPEST_XML).is_some()) {
        return Err(mistake(deep, format!("it is nested more than {DEEPEST_XML} deep")));
    }
    let root = document.root_element();
    // BPMN has the same names for its elements as the other two.
    let is_bpmn = root.tag_name().namespace().is_some_and(|namespace| namespace.contains("/BPMN/"));
    match root.tag_name().name() {
        _ if is_bpmn => {
            Err(mistake(root, "this is BPMN, which cannot be imported; only BPEL and extended WSDL can"))
        }
        "process" => bpel::read(root),
        "definitions" | "schema" => wsdl::read(root),
        other => Err(mistake(
            root,
            format!("expected WSDL's `definitions` or BPEL's `process`, but found `{other}`"),
        )),
    }
}

fn mistake(node: Node, message: impl ToString) -> Error {
    Error::at(node.document().input_text(), node.range().start, message)
}

/// In any letter case, as the dissertation has several.
fn attribute<'a>(node: Node<'a, '_>, key: &str) -> Option<&'a str> {
    node.attributes()
        .find(|attribute| attribute.name().eq_ignore_ascii_case(key))
        .map(|attribute| attribute.value().trim())
}

fn name_from(text: &str) -> Name {
    let name = text.replace(|letter| !is_in_name(letter), "_");
    // A number would be taken for a loop's count.
    if name.is_empty() || name.parse::<f64>().is_ok() { format!("_{name}") } else { name }.into()
}
