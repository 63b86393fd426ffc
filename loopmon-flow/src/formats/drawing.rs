//! Draws flows as activity diagrams, in DOT or Mermaid.

use crate::calls::Calls;
use crate::{Error, Flow, Model, StepKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Dot,
    Mermaid,
}

#[derive(Clone, Copy)]
enum Shape {
    Step,
    Call,
    Unseen,
    Gate,
    End,
}

/// A name holds no quote, so labels need no escapes.
struct Drawing<'a> {
    model: &'a Model,
    notation: Notation,
    text: String,
    nodes: usize,
}

/// Every flow, or those that `root` reaches.
pub fn draw(model: &Model, root: Option<&str>, notation: Notation) -> Result<String, Error> {
    let names = root.map_or(Ok(model.flows.keys().collect()), |root| Calls::of(model).reached_from(root))?;
    let is_dot = notation == Notation::Dot;
    let text = if is_dot { "digraph flows {\n  rankdir=LR\n" } else { "flowchart LR\n" }.into();
    let mut drawing = Drawing { model, notation, text, nodes: 0 };
    for (number, name) in names.into_iter().enumerate() {
        drawing.text += &match notation {
            Notation::Dot => format!("  subgraph cluster{number} {{\n    label=\"{name}\"\n"),
            Notation::Mermaid => format!("  subgraph flow{number} [\"{name}\"]\n"),
        };
        let (start, (first, last), end) = (
            drawing.node(Shape::End, "start"),
            drawing.flow(&model.flows[name]),
            drawing.node(Shape::End, "end"),
        );
        drawing.edge(start, first, "");
        drawing.edge(last, end, "");
        drawing.text += if is_dot { "  }\n" } else { "  end\n" };
    }
    Ok(drawing.text + if is_dot { "}\n" } else { "" })
}

impl Drawing<'_> {
    /// Returns its first and last nodes.
    fn flow(&mut self, flow: &Flow) -> (usize, usize) {
        let parts: Vec<_> = flow.parts().iter().map(|part| self.flow(part)).collect();
        let single = |node| (node, node);
        match (flow, &parts[..]) {
            (Flow::Step(kind, name), _) => {
                let shape = match kind {
                    StepKind::Hidden | StepKind::Fault => Shape::Unseen,
                    _ if self.model.flows.contains_key(name) => Shape::Call,
                    _ => Shape::Step,
                };
                single(self.node(shape, &flow.to_string()))
            }
            (_, []) => single(self.node(Shape::Unseen, "nothing")),
            (Flow::Seq(_), _) => {
                parts.windows(2).for_each(|pair| self.edge(pair[0].1, pair[1].0, ""));
                (parts[0].0, parts[parts.len() - 1].1)
            }
            (Flow::Loop(count, _), &[(first, last)]) => {
                let gate = self.node(Shape::Gate, "loop");
                self.edge(gate, first, &count.map_or("again".into(), |count| format!("{count} times")));
                self.edge(last, gate, "");
                single(gate)
            }
            (Flow::Undo(_), &[done, (compensation, _)]) => {
                self.edge(done.1, compensation, "after a later fault");
                done
            }
            _ => {
                let (split, join) = (self.node(Shape::Gate, flow.operator()), self.node(Shape::Gate, "join"));
                for (index, &(first, last)) in parts.iter().enumerate() {
                    self.edge(
                        split,
                        first,
                        if matches!(flow, Flow::Catch(_)) && index == 1 { "on a fault" } else { "" },
                    );
                    self.edge(last, join, "");
                }
                (split, join)
            }
        }
    }

    fn node(&mut self, shape: Shape, label: &str) -> usize {
        let (style, open, close) = match shape {
            Shape::Step => ("shape=box", "[", "]"),
            Shape::Call => ("shape=box, peripheries=2", "[[", "]]"),
            Shape::Unseen => ("shape=box, style=dashed", "[/", "/]"),
            Shape::Gate => ("shape=diamond", "{", "}"),
            Shape::End => ("shape=oval", "([", "])"),
        };
        self.nodes += 1;
        self.text += &match self.notation {
            Notation::Dot => format!("    n{} [label=\"{label}\", {style}]\n", self.nodes),
            Notation::Mermaid => format!("    n{}{open}\"{label}\"{close}\n", self.nodes),
        };
        self.nodes
    }

    fn edge(&mut self, from: usize, to: usize, label: &str) {
        self.text += &match (self.notation, label) {
            (Notation::Dot, "") => format!("    n{from} -> n{to}\n"),
            (Notation::Dot, _) => format!("    n{from} -> n{to} [label=\"{label}\"]\n"),
            (Notation::Mermaid, "") => format!("    n{from} --> n{to}\n"),
            (Notation::Mermaid, _) => format!("    n{from} -->|\"{label}\"| n{to}\n"),
        };
    }
}
