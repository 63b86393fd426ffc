//! Whether a flow is diagnosable: no faulty complete run shows the same events as a fault-free one.

use super::Finding;
use crate::graph::{Graph, Step, fault, observed, shortest_path, written};
use crate::semantics::CallsSeen;
use crate::{Error, Model};

pub fn diagnosability(model: &Model, flow: &str) -> Finding {
    Finding::of("diagnosable", flow, Graph::new(model, flow, CallsSeen::AtStart).and_then(find_twins))
}

/// Runs the flow beside a copy that has no fault, in step on what is observable.
fn find_twins(mut graph: Graph) -> Result<Finding, Error> {
    let twins = shortest_path((Graph::START, false, Graph::START), |&(faulty, has_failed, sound)| {
        if has_failed && graph.is_end(faulty) && graph.is_end(sound) {
            return Ok(Step::Goal);
        }
        let (own, twins, mut moves) = (graph.edges(faulty)?, graph.edges(sound)?, Vec::new());
        for (label, next) in own.iter() {
            let Some(event) = observed(label) else {
                moves.push((label.clone(), (*next, has_failed || fault(label).is_some(), sound)));
                continue;
            };
            let alike = twins.iter().filter(|(twin, _)| observed(twin) == Some(event));
            moves.extend(alike.map(|&(_, twin)| (label.clone(), (*next, has_failed, twin))));
        }
        let unseen = twins.iter().filter(|(label, _)| observed(label).is_none() && fault(label).is_none());
        moves.extend(unseen.map(|&(_, twin)| (None, (faulty, has_failed, twin))));
        Ok(Step::Onward(moves))
    })?;
    let same = "it is not diagnosable: a run with no fault shows the same events as this";
    Ok(twins.map_or(Finding::holds(), |(labels, _)| Finding::fails(same, Some(written(&labels)))))
}
