//! Lists every run of a small flow. It shares no code with the model.

use loopmon_flow::{Flow, StepKind};

#[derive(Clone, Debug)]
pub struct Event {
    pub name: String,
    pub kind: StepKind,
    is_unhandled: bool,
    owes: Vec<Flow>,
}

pub type Run = Vec<Event>;

pub fn whole_runs(flow: &Flow) -> Vec<Run> {
    let finish = |mut run: Run| {
        let owed = |run: &[Event]| {
            run.iter().rev().flat_map(|event| event.owes.iter().rev().cloned()).collect::<Vec<_>>()
        };
        let Some(fault) = (0..run.len()).find(|&at| run[at].is_unhandled && !owed(&run[..=at]).is_empty())
        else {
            return vec![run];
        };
        run.truncate(fault + 1);
        joined(&[run.clone()], &whole_runs(&Flow::Seq(owed(&run))))
    };
    runs(flow).into_iter().flat_map(finish).collect()
}

fn runs(flow: &Flow) -> Vec<Run> {
    let parts = || flow.parts().iter().map(runs);
    let pairs = |join: fn(&[Event], &[Event]) -> Vec<Run>| {
        let both = |left: Vec<Run>, right: Vec<Run>| {
            left.iter().flat_map(|a| right.iter().flat_map(|b| join(a, b))).collect()
        };
        parts().reduce(both).unwrap()
    };
    match flow {
        Flow::Step(kind, name) => {
            vec![vec![Event {
                name: name.to_string(),
                kind: *kind,
                is_unhandled: *kind == StepKind::Fault,
                owes: Vec::new(),
            }]]
        }
        Flow::Seq(_) => pairs(|a, b| vec![[a, b].concat()]),
        Flow::All(_) => pairs(shuffles),
        Flow::Race(_) => pairs(|a, b| [wins(a, b), wins(b, a)].concat()),
        Flow::Choice(_) => parts().flatten().collect(),
        Flow::Loop(count, body) => runs(&Flow::Seq(vec![(**body).clone(); count.unwrap() as usize])),
        Flow::Undo(pair) => {
            let mut all = runs(&pair[0]);
            let lasts = all.iter_mut().flat_map(|run| run.last_mut());
            lasts.filter(|last| !last.is_unhandled).for_each(|last| last.owes.push(pair[1].clone()));
            all
        }
        Flow::Catch(pair) => runs(&pair[0]).into_iter().flat_map(|run| caught(run, &pair[1])).collect(),
    }
}

fn caught(mut run: Run, handler: &Flow) -> Vec<Run> {
    let fault = run.iter().position(|event| event.is_unhandled);
    run.truncate(fault.map_or(run.len(), |at| at + 1));
    let owed: Vec<Flow> = run.iter_mut().flat_map(|event| std::mem::take(&mut event.owes)).collect();
    let last = run.last_mut().unwrap();
    if std::mem::take(&mut last.is_unhandled) {
        return joined(&[run], &runs(&Flow::Seq(owed.into_iter().rev().chain([handler.clone()]).collect())));
    }
    last.owes = owed;
    vec![run]
}

fn joined(firsts: &[Run], seconds: &[Run]) -> Vec<Run> {
    firsts.iter().flat_map(|first| seconds.iter().map(move |second| [&first[..], second].concat())).collect()
}

fn shuffles(a: &[Event], b: &[Event]) -> Vec<Run> {
    if a.is_empty() || b.is_empty() {
        return vec![[a, b].concat()];
    }
    [joined(&[a[..1].into()], &shuffles(&a[1..], b)), joined(&[b[..1].into()], &shuffles(a, &b[1..]))]
        .concat()
}

fn wins(winner: &[Event], loser: &[Event]) -> Vec<Run> {
    let (most, last) = winner.split_at(winner.len() - 1);
    (0..loser.len()).flat_map(|reached| joined(&shuffles(most, &loser[..reached]), &[last.into()])).collect()
}

/// Every time that it can take, given each step's. `None` is a hang.
pub fn times(flow: &Flow, time_of: &dyn Fn(&str) -> Option<u64>) -> Vec<Option<u64>> {
    let parts = || flow.parts().iter().map(|part| times(part, time_of));
    let pairs = |join: fn(Option<u64>, Option<u64>) -> Option<u64>| {
        let both = |left: Vec<_>, right: Vec<_>| {
            left.iter().flat_map(|&a| right.iter().map(move |&b| join(a, b))).collect()
        };
        parts().reduce(both).unwrap()
    };
    match flow {
        Flow::Step(StepKind::Send | StepKind::Fault, _) => vec![Some(0)],
        Flow::Step(_, name) => vec![time_of(name)],
        Flow::Seq(_) => pairs(|a, b| Some(a? + b?)),
        Flow::All(_) => pairs(|a, b| Some(a?.max(b?))),
        Flow::Race(_) => pairs(|a, b| a.into_iter().chain(b).min()),
        Flow::Choice(_) => parts().flatten().collect(),
        Flow::Loop(count, body) => {
            times(&Flow::Seq(vec![(**body).clone(); count.unwrap() as usize]), time_of)
        }
        Flow::Undo(pair) | Flow::Catch(pair) => {
            [times(&pair[0], time_of), pairs(|a, b| Some(a? + b?))].concat()
        }
    }
}
