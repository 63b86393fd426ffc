//! Reads WSDL 1.1, for its SOAP operations.

mod documents;
mod envelope;
mod forms;
mod simple;
mod types;

use std::collections::HashSet;
use std::path::Path;

pub use envelope::Binding;
use roxmltree::Node;

use self::documents::{Definitions, child, children, error};
use self::forms::Forms;
use self::types::TypeReader;
use crate::operation::Wire;
use crate::reading::within_limits;
use crate::schema::{Field, Place};
use crate::{Description, Error, Parsed};

const SOAP_1_1: &str = "http://schemas.xmlsoap.org/wsdl/soap/";
const SOAP_1_2: &str = "http://schemas.xmlsoap.org/wsdl/soap12/";

pub fn read(text: &str, folder: Option<&Path>) -> Result<Description, Error> {
    let mut description = Description::default();
    let texts = documents::with_imports(text, folder, &mut description.left_out)?;
    let documents = texts.iter().map(|text| documents::parse(text)).collect::<Result<Vec<_>, _>>()?;
    let root = documents[0].root_element();
    if root.tag_name().name() != "definitions" {
        return Err(error(root, "expected OpenAPI, or WSDL 1.1 with its `definitions`"));
    }
    let definitions = Definitions::of(&documents);
    let mut names = HashSet::new();
    // A service often has the same operations in both versions.
    for version in [SOAP_1_1, SOAP_1_2] {
        for binding in documents.iter().flat_map(|document| children(document.root_element(), "binding")) {
            let Some(soap) = binding.children().find(|node| node.has_tag_name((version, "binding"))) else {
                continue;
            };
            for bound in children(binding, "operation") {
                let name = bound.attribute("name").unwrap_or("an operation");
                if names.insert(name) {
                    description.add(name.into(), read_operation(bound, soap, &definitions));
                }
            }
        }
    }
    Ok(description)
}

fn read_operation<'a>(
    bound: Node<'a, 'a>,
    soap: Node,
    definitions: &'a Definitions<'a>,
) -> Result<Parsed, Error> {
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
    let ((fields, headers), gaps) = within_limits(|reading| {
        let mut reader = TypeReader::new(definitions, reading);
        let parts = message.into_iter().flat_map(|message| children(message, "part")).filter(is_in_body);
        let fields = parts.map(|part| reader.part(part)).collect::<Result<Vec<_>, _>>()?;
        let headers = input.into_iter().flat_map(|input| children(input, "header"));
        let headers = headers.map(|header| read_header(header, definitions, &mut reader));
        Ok((fields, headers.collect::<Result<Vec<_>, _>>()?))
    })?;
    let is_rpc =
        details.and_then(|details| details.attribute("style")).or(soap.attribute("style")) == Some("rpc");
    let namespace =
        body.and_then(|body| body.attribute("namespace")).unwrap_or(documents::target_namespace(port_type));
    let (wrapper, mut forms) = match &fields[..] {
        _ if is_rpc => (Some((name.into(), namespace.into())), Forms::of(fields)),
        [Field { name, place: Place::Element(namespace), schema, .. }]
            if let Some(forms) = Forms::of_type(schema) =>
        {
            (Some((name.clone(), namespace.clone())), forms)
        }
        _ => (None, Forms::of(fields)),
    };
    forms.append(Forms::of(headers));
    let action = details.and_then(|details| details.attribute("soapAction")).unwrap_or_default();
    let binding = Binding {
        action: action.replace(|letter: char| !letter.is_ascii_graphic() || letter == '"', ""),
        is_version_1_2: soap.tag_name().namespace() == Some(SOAP_1_2),
        wrapper,
    };
    Ok(Parsed { schema: forms.into_schema(), wire: Wire::Soap(binding), gaps })
}

fn read_header<'a>(
    header: Node,
    definitions: &'a Definitions<'a>,
    reader: &mut TypeReader<'a, '_>,
) -> Result<Field, Error> {
    let name = documents::attribute(header, "part")?;
    let mut parts = children(definitions.find("message", header, "message")?, "part");
    let part = parts.find(|part| part.attribute("name") == Some(name));
    let field =
        reader.part(part.ok_or_else(|| error(header, format!("its message has no part `{name}`")))?)?;
    let namespace = match &field.place {
        Place::Element(namespace) if !namespace.is_empty() => namespace,
        _ => header.attribute("namespace").unwrap_or_default(),
    };
    Ok(Field { name: envelope::header_field(&field.name), place: Place::Header(namespace.into()), ..field })
}
