//! The structured activities of BPEL 1.1 and 2.0.

use roxmltree::Node;

use super::{Imported, attribute, mistake, name_from};
use crate::{Error, Flow, StepKind};

const ACTIVITIES: [&str; 24] = [
    "sequence",
    "flow",
    "if",
    "switch",
    "pick",
    "while",
    "repeatUntil",
    "forEach",
    "scope",
    "invoke",
    "receive",
    "reply",
    "assign",
    "wait",
    "empty",
    "validate",
    "throw",
    "rethrow",
    "exit",
    "terminate",
    "compensate",
    "compensateScope",
    "extensionActivity",
    "opaqueActivity",
];
/// A parallel `forEach` with more rounds becomes a loop.
const MOST_COPIES: u32 = 16;
const LARGEST_COPY: usize = 10_000;

pub fn read(process: Node) -> Result<Imported, Error> {
    let mut imported = Imported::default();
    let name = attribute(process, "name").ok_or_else(|| mistake(process, "a process needs a `name`"))?;
    let mut flow = handled(process, body(process)?)?;
    // In BPEL, a fault that nothing catches ends the process.
    if flow.steps().any(|(kind, _)| kind == StepKind::Fault)
        && children(process, &["faultHandlers"]).next().is_none()
    {
        flow = Flow::Catch([flow, Flow::NOTHING].into());
    }
    for (element, loss) in
        [("link", "the order that links give is left out"), ("eventHandlers", "event handlers are left out")]
    {
        let found = process.descendants().find(|node| node.tag_name().name() == element);
        imported.warnings.extend(found.map(|node| mistake(node, loss).to_string()));
    }
    imported.model.flows.insert(name_from(name), flow);
    Ok(imported)
}

fn children<'a, 'i>(node: Node<'a, 'i>, names: &[&str]) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(|child| names.contains(&child.tag_name().name()))
}

fn activities(node: Node) -> Result<Vec<Flow>, Error> {
    children(node, &ACTIVITIES).map(activity).collect()
}

fn body(node: Node) -> Result<Flow, Error> {
    Ok(Flow::sequence(activities(node)?.into_iter().filter(|part| *part != Flow::NOTHING).collect()))
}

fn activity(node: Node) -> Result<Flow, Error> {
    let kind = node.tag_name().name();
    let step = |kind, name: &str| Flow::Step(kind, name_from(name));
    let own_name = attribute(node, "name").unwrap_or(kind);
    let branches = |operator, parts| Flow::build(operator, None, parts).map_err(|why| mistake(node, why));
    let copied = |flow: Flow| {
        if flow.walk().count() > LARGEST_COPY {
            Err(mistake(node, "it is too large to write out"))
        } else {
            Ok(flow)
        }
    };
    Ok(match kind {
        "sequence" => body(node)?,
        "scope" => handled(node, body(node)?)?,
        "flow" => branches("all", activities(node)?)?,
        "if" | "switch" | "pick" => {
            let arms = || children(node, &["elseif", "else", "case", "otherwise", "onMessage", "onAlarm"]);
            let mut parts = (kind == "if")
                .then_some(node)
                .into_iter()
                .chain(arms())
                .map(arm)
                .collect::<Result<Vec<_>, _>>()?;
            let is_total = kind == "pick" || children(node, &["else", "otherwise"]).next().is_some();
            parts.extend((!is_total).then_some(Flow::NOTHING));
            branches("choice", parts)?
        }
        "while" => Flow::Loop(None, body(node)?.into()),
        "repeatUntil" => {
            copied(body(node)?).map(|round| Flow::Seq(vec![round.clone(), Flow::Loop(None, round.into())]))?
        }
        "forEach" => match (rounds(node), copied(body(node)?)?) {
            (Some(count @ 1..=MOST_COPIES), round) if attribute(node, "parallel") == Some("yes") => {
                Flow::All(vec![round; count as usize])
            }
            (count, round) => Flow::Loop(count, round.into()),
        },
        "invoke" => handled(node, invocation(node))?,
        "receive" | "reply" => step(StepKind::Observable, &message_name(node)),
        "throw" | "rethrow" | "exit" | "terminate" => step(
            StepKind::Fault,
            attribute(node, "faultName").and_then(|name| name.rsplit(':').next()).unwrap_or(own_name),
        ),
        "wait" | "extensionActivity" | "opaqueActivity" => step(StepKind::Hidden, own_name),
        // Work on variables is no step, and compensation comes with a failure in any case.
        _ => Flow::NOTHING,
    })
}

fn arm(node: Node) -> Result<Flow, Error> {
    let message = (node.tag_name().name() == "onMessage")
        .then(|| Flow::Step(StepKind::Observable, name_from(&message_name(node))));
    Ok(Flow::sequence(
        message.into_iter().chain(Some(body(node)?).filter(|rest| *rest != Flow::NOTHING)).collect(),
    ))
}

/// Not the bare operation's, which would be a call of it.
fn message_name(node: Node) -> String {
    let by_operation =
        || format!("{}.{}", node.tag_name().name(), attribute(node, "operation").unwrap_or("message"));
    attribute(node, "name").map_or_else(by_operation, Into::into)
}

/// Where a handler waits for a fault, a call that is answered may bring one.
fn invocation(node: Node) -> Flow {
    let name = attribute(node, "operation").or(attribute(node, "name")).unwrap_or("invoke");
    let is_one_way = attribute(node, "inputVariable").is_some()
        && attribute(node, "outputVariable").is_none()
        && children(node, &["fromParts", "catch", "catchAll"]).next().is_none();
    let call = Flow::Step(if is_one_way { StepKind::Send } else { StepKind::Observable }, name_from(name));
    let mut around = node
        .ancestors()
        .take_while(|outer| !["catch", "catchAll", "compensationHandler"].contains(&outer.tag_name().name()));
    if is_one_way
        || !around.any(|outer| children(outer, &["faultHandlers", "catch", "catchAll"]).next().is_some())
    {
        return call;
    }
    Flow::Seq(vec![
        call,
        Flow::Choice(vec![Flow::NOTHING, Flow::Step(StepKind::Fault, name_from(&format!("{name}.failed")))]),
    ])
}

fn handled(node: Node, mut flow: Flow) -> Result<Flow, Error> {
    if let Some(compensation) = children(node, &["compensationHandler"]).next() {
        flow = Flow::Undo([flow, body(compensation)?].into());
    }
    let owner = children(node, &["faultHandlers"]).next().unwrap_or(node);
    let handlers = children(owner, &["catch", "catchAll"]).map(body).collect::<Result<Vec<_>, _>>()?;
    Ok(match handlers.len() {
        0 => flow,
        1 => Flow::Catch([flow, Flow::sequence(handlers)].into()),
        _ => Flow::Catch([flow, Flow::Choice(handlers)].into()),
    })
}

fn rounds(for_each: Node) -> Option<u32> {
    let value = |name| children(for_each, &[name]).next()?.text()?.trim().parse::<u32>().ok();
    Some(value("finalCounterValue")?.checked_add(1)?.saturating_sub(value("startCounterValue")?))
}
