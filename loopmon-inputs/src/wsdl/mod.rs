//! Reads WSDL 1.1, for its SOAP operations.

mod documents;
mod envelope;
mod simple;
mod types;

use std::path::Path;

pub use envelope::Binding;
use roxmltree::Node;

use self::documents::{Definitions, child, children, error};
use self::types::TypeReader;
use crate::operation::Wire;
use crate::schema::{Field, Kind, Place, Schema};
use crate::{Description, Error, Operation};

const SOAP_1_1: &str = "http://schemas.xmlsoap.org/wsdl/soap/";
const SOAP_1_2: &str = "http://schemas.xmlsoap.org/wsdl/soap12/";

pub fn read(text: &str, folder: Option<&Path>) -> Result<Description, Error> {
    let texts = documents::with_imports(text, folder)?;
    let documents = texts.iter().map(|text| documents::parse(text)).collect::<Result<Vec<_>, _>>()?;
    let root = documents[0].root_element();
    if root.tag_name().name() != "definitions" {
        return Err(error(root, "expected OpenAPI 3, or WSDL 1.1 with its `definitions`"));
    }
    let definitions = Definitions::of(&documents);
    let mut description = Description::default();
    // A service often has the same operations in both versions.
    for version in [SOAP_1_1, SOAP_1_2] {
        for binding in documents.iter().flat_map(|document| children(document.root_element(), "binding")) {
            let Some(soap) = binding.children().find(|node| node.has_tag_name((version, "binding"))) else {
                continue;
            };
            for bound in children(binding, "operation") {
                let operation = read_operation(bound, soap, &definitions)?;
                if !description.operations.iter().any(|known| known.name == operation.name) {
                    description.operations.push(operation);
                }
            }
        }
    }
    Ok(description)
}

fn read_operation(bound: Node, soap: Node, definitions: &Definitions) -> Result<Operation, Error> {
    let name = documents::attribute(bound, "name")?;
    let port_type = definitions.find("portType", soap.parent().expect("it is in a binding"), "type")?;
    let declared =
        children(port_type, "operation").find(|operation| operation.attribute("name") == Some(name));
    let declared =
        declared.ok_or_else(|| error(bound, format!("its port type has no operation `{name}`")))?;
    let message =
        child(declared, "input").map(|input| definitions.find("message", input, "message")).transpose()?;

    let (details, input) = (child(bound, "operation"), child(bound, "input"));
    let body = input.and_then(|input| child(input, "body"));
    let is_in_body = |part: &Node| {
        let is_header = |header: Node| {
            header.attribute("part") == part.attribute("name")
                && header.attribute("message")
                    == child(declared, "input").and_then(|input| input.attribute("message"))
        };
        !input.is_some_and(|input| children(input, "header").any(is_header))
    };
    let mut reader = TypeReader::new(definitions);
    let mut fields = Vec::new();
    for part in message.into_iter().flat_map(|message| children(message, "part")).filter(is_in_body) {
        fields.push(match part.attribute("element") {
            Some(_) => reader.element(definitions.find("element", part, "element")?)?,
            None => Field {
                name: documents::attribute(part, "name")?.into(),
                is_required: true,
                place: Place::Element(String::new()),
                schema: reader.named(part, "type")?,
            },
        });
    }
    let is_rpc =
        details.and_then(|details| details.attribute("style")).or(soap.attribute("style")) == Some("rpc");
    let namespace =
        body.and_then(|body| body.attribute("namespace")).unwrap_or(documents::target_namespace(port_type));
    let (wrapper, schema) = match &fields[..] {
        _ if is_rpc => (Some((name.into(), namespace.into())), Schema::of(Kind::Record(fields))),
        [
            Field {
                name,
                place: Place::Element(namespace),
                schema: schema @ Schema { kind: Kind::Record(_), .. },
                ..
            },
        ] => (Some((name.clone(), namespace.clone())), schema.clone()),
        _ => (None, Schema::of(Kind::Record(fields))),
    };
    let action = details.and_then(|details| details.attribute("soapAction")).unwrap_or_default();
    let binding = Binding {
        action: action.replace(|letter: char| !letter.is_ascii_graphic() || letter == '"', ""),
        is_version_1_2: soap.tag_name().namespace() == Some(SOAP_1_2),
        wrapper,
    };
    Ok(Operation { name: name.into(), schema, wire: Wire::Soap(binding) })
}
