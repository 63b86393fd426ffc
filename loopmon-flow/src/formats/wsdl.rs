//! The dissertation's extended WSDL: an element `NAME_Extend`, with a `subType` for each group of calls.

use std::fmt::Write;

use quick_xml::escape::escape;
use roxmltree::Node;

use super::{Imported, attribute, mistake, name_from};
use crate::calls::Calls;
use crate::{Error, Flow, Model, Name, StepKind, unknown};

/// The first four are the dissertation's.
const SUB_TYPES: [(&str, &str); 10] = [
    ("Sequence", "seq"),
    ("Parallel", "all"),
    ("Choice", "choice"),
    ("Loop", "loop"),
    ("Race", "race"),
    ("Send", "send"),
    ("Hidden", "hidden"),
    ("Fault", "fault"),
    ("Undo", "undo"),
    ("Catch", "catch"),
];
const MOST_IN_COMPOUND: usize = 16;

pub fn read(root: Node) -> Result<Imported, Error> {
    let mut imported = Imported::default();
    for element in root.descendants().filter(|node| node.tag_name().name() == "element") {
        let Some(agent) =
            attribute(element, "name").and_then(|name| name.strip_suffix("Extend")?.strip_suffix(['_', ' ']))
        else {
            continue;
        };
        let groups =
            element.children().find(|child| child.tag_name().name() == "complexType").unwrap_or(element);
        let flow = Flow::sequence(parts(groups, &mut imported)?);
        if flow.depth() > 100 {
            return Err(mistake(element, "it is nested more than 100 deep"));
        }
        note_time(element, &name_from(agent), &mut imported)?;
        imported.model.flows.insert(name_from(agent), flow);
    }
    Ok(imported)
}

/// A group's bindings are inside it or, if it is empty, after it.
fn parts(parent: Node, imported: &mut Imported) -> Result<Vec<Flow>, Error> {
    let (mut found, mut children) = (Vec::new(), parent.children().filter(Node::is_element).peekable());
    let is_binding = |node: &Node| node.tag_name().name() == "binding";
    while let Some(child) = children.next() {
        if is_binding(&child) {
            found.push(binding(child, imported)?);
            continue;
        }
        let mut inner = parts(child, imported)?;
        let Some(sub_type) = attribute(child, "subType") else {
            found.extend(inner);
            continue;
        };
        let is_open = inner.is_empty() && attribute(child, "count") != Some("0");
        while let Some(following) = children.next_if(|next| is_open && is_binding(next)) {
            inner.push(binding(following, imported)?);
        }
        found.push(group(child, sub_type, inner).map_err(|why| mistake(child, why))?);
    }
    Ok(found)
}

/// In `Loop_Choice`, the choice is inside the loop.
fn group(element: Node, sub_type: &str, mut parts: Vec<Flow>) -> Result<Flow, String> {
    let count = attribute(element, "count")
        .map(|count| count.parse().map_err(|_| format!("`{count}` is no count")))
        .transpose()?;
    if sub_type.split('_').count() > MOST_IN_COMPOUND {
        return Err(format!("a subType has {MOST_IN_COMPOUND} parts at most"));
    }
    for word in sub_type.rsplit('_') {
        let known = SUB_TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
        let (_, operator) = known.ok_or_else(|| unknown("subType", word, SUB_TYPES.map(|(name, _)| name)))?;
        parts = vec![Flow::build(
            operator,
            count,
            if *operator == "loop" { vec![Flow::sequence(parts)] } else { parts },
        )?];
    }
    Ok(Flow::sequence(parts))
}

fn binding(node: Node, imported: &mut Imported) -> Result<Flow, Error> {
    let agent = attribute(node, "exAgent").or(attribute(node, "exAgentName"));
    let name = name_from(agent.ok_or_else(|| mistake(node, "a binding needs an `exAgent`"))?);
    let location = attribute(node, "WSDL_transport").filter(|location| !location.is_empty());
    imported.references.extend(location.map(|location| (name.clone(), location.into())));
    note_time(node, &name, imported)?;
    Ok(Flow::Step(StepKind::Observable, name))
}

fn note_time(node: Node, name: &Name, imported: &mut Imported) -> Result<(), Error> {
    let time = attribute(node, "time")
        .map(humantime::parse_duration)
        .transpose()
        .map_err(|why| mistake(node, why))?;
    imported.model.times.extend(time.map(|time| (name.clone(), time)));
    Ok(())
}

/// The root and the flows that it reaches, each with its file's name: all in the root's, or each in its own.
pub fn export(model: &Model, root: &str, is_split: bool) -> Result<Vec<(String, String)>, Error> {
    let mut names = Vec::from_iter(Calls::of(model).reached_from(root)?);
    names.sort_by_key(|name| ***name != *root);
    let document = |names: &[&Name]| {
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <definitions name=\"{}\" xmlns=\"http://schemas.xmlsoap.org/wsdl/\" xmlns:s=\"http://www.w3.org/2001/XMLSchema\">\n\
             \x20 <types>\n    <s:schema>\n",
            escape(&**names[0])
        );
        for name in names {
            let _ = writeln!(
                xml,
                "      <s:element name=\"{}_Extend\"{}>\n        <s:complexType>",
                escape(&***name),
                time(model, name)
            );
            write_flow(&mut xml, &model.flows[*name], 5, model, is_split);
            xml += "        </s:complexType>\n      </s:element>\n";
        }
        (file_name(names[0]), xml + "    </s:schema>\n  </types>\n</definitions>\n")
    };
    Ok(names.chunks(if is_split { 1 } else { names.len() }).map(document).collect())
}

fn write_flow(xml: &mut String, flow: &Flow, depth: usize, model: &Model, is_split: bool) {
    let indent = "  ".repeat(depth);
    let Some((sub_type, _)) = SUB_TYPES.iter().find(|(_, operator)| *operator == flow.operator()) else {
        let Flow::Step(_, name) = flow else { unreachable!("only a plain step has no operator") };
        let is_elsewhere = is_split && model.flows.contains_key(name);
        let location = if is_elsewhere {
            format!(" WSDL_transport=\"{}\"", escape(file_name(name)))
        } else {
            String::new()
        };
        let _ = writeln!(
            xml,
            "{indent}<s:binding exAgent=\"{}\"{location}{}/>",
            escape(&**name),
            time(model, name)
        );
        return;
    };
    let count = match flow {
        Flow::Loop(Some(count), _) => format!(" count=\"{count}\""),
        // Or it would take the bindings that follow.
        Flow::Seq(parts) if parts.is_empty() => " count=\"0\"".into(),
        _ => String::new(),
    };
    let _ = writeln!(xml, "{indent}<s:element subType=\"{sub_type}\"{count}>");
    if let Flow::Step(_, name) = flow {
        write_flow(xml, &Flow::Step(StepKind::Observable, name.clone()), depth + 1, model, is_split);
    }
    flow.parts().iter().for_each(|part| write_flow(xml, part, depth + 1, model, is_split));
    let _ = writeln!(xml, "{indent}</s:element>");
}

fn time(model: &Model, name: &str) -> String {
    model
        .times
        .get(name)
        .map(|&time| format!(" time=\"{}\"", humantime::format_duration(time)))
        .unwrap_or_default()
}

fn file_name(name: &str) -> String {
    format!("{}.wsdl", name.replace('/', "%2F").replace(':', "%3A"))
}
