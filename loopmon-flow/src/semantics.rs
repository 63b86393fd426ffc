//! What a flow can do next. Every check and diagnosis rests on this one definition.

use std::rc::Rc;

use crate::{Flow, Name, StepKind};

/// `None` is a move inside the flow, such as leaving a loop.
pub type Label = Option<(StepKind, Name)>;

/// When the name of a call is seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallsSeen {
    AtStart,
    AtReturn,
    Never,
}

/// What is left of a run.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Rest<'a> {
    Done,
    /// It has not started.
    Fresh(ByAddress<'a, Flow>),
    Following(ByAddress<'a, [Flow]>),
    /// The rounds that are left.
    Rounds(u32, ByAddress<'a, Flow>),
    Returning(Name),
    Then(Rc<[Rest<'a>; 2]>),
    All(Vec<Rest<'a>>),
    Race(Vec<Rest<'a>>),
    /// With its compensation.
    Undo(Rc<Rest<'a>>, ByAddress<'a, Flow>),
    /// With the compensations that it owes, oldest first, and its handler. A whole run has no handler.
    Scope(Rc<Rest<'a>>, Vec<ByAddress<'a, Flow>>, Option<ByAddress<'a, Flow>>),
}

/// Compares in constant time.
pub struct ByAddress<'a, T: ?Sized>(&'a T);

pub struct Move<'a> {
    pub label: Label,
    pub rest: Rest<'a>,
    owed: Vec<ByAddress<'a, Flow>>,
    has_failed: bool,
    /// A flow that was sent to, and runs by itself from here on.
    started: Option<&'a Flow>,
}

/// Gives the flow that a name calls, if any.
type Callee<'a> = dyn Fn(&str) -> Option<&'a Flow> + 'a;

pub struct Semantics<'a> {
    pub callee: Box<Callee<'a>>,
    pub calls_seen: CallsSeen,
}

impl<'a> Rest<'a> {
    /// A whole run is the root, and whatever it has sent to.
    pub fn start(flow: &'a Flow) -> Self {
        Self::All(vec![Self::whole(flow)])
    }

    fn whole(flow: &'a Flow) -> Self {
        Self::Scope(Self::fresh(flow).into(), Vec::new(), None)
    }

    fn fresh(flow: &'a Flow) -> Self {
        Self::Fresh(ByAddress(flow))
    }

    fn then(self, next: Self) -> Self {
        match (self, next) {
            (Self::Done, only) | (only, Self::Done) => only,
            (first, next) => Self::Then([first, next].into()),
        }
    }

    pub fn size(&self) -> usize {
        1 + match self {
            Self::Then(pair) => pair.iter().map(Self::size).sum(),
            Self::All(branches) | Self::Race(branches) => branches.iter().map(Self::size).sum(),
            Self::Undo(inner, _) => inner.size(),
            Self::Scope(inner, owed, _) => inner.size() + owed.len(),
            _ => 0,
        }
    }
}

impl<'a> Move<'a> {
    fn new(label: Label, rest: Rest<'a>) -> Self {
        Self { label, rest, owed: Vec::new(), has_failed: false, started: None }
    }
}

impl<'a> Semantics<'a> {
    /// Of a whole run.
    pub fn next(&self, run: &Rest<'a>) -> Vec<Move<'a>> {
        self.each(run, |step| {
            let started = step.started.take().map(Rest::whole);
            match &mut step.rest {
                Rest::All(branches) => branches.extend(started),
                done => *done = started.map_or(Rest::Done, |started| Rest::All(vec![started])),
            }
        })
    }

    fn each(&self, rest: &Rest<'a>, change: impl Fn(&mut Move<'a>)) -> Vec<Move<'a>> {
        let mut moves = self.moves(rest);
        moves.iter_mut().for_each(change);
        moves
    }

    fn followed_by(&self, first: &Rest<'a>, next: &Rest<'a>) -> Vec<Move<'a>> {
        self.each(first, |step| step.rest = std::mem::replace(&mut step.rest, Rest::Done).then(next.clone()))
    }

    fn moves(&self, rest: &Rest<'a>) -> Vec<Move<'a>> {
        match rest {
            Rest::Done => Vec::new(),
            Rest::Fresh(flow) => self.first_moves(flow.0),
            Rest::Following(ByAddress([])) | Rest::Rounds(0, _) => vec![Move::new(None, Rest::Done)],
            Rest::Following(ByAddress([last])) => self.first_moves(last),
            Rest::Rounds(1, body) => self.first_moves(body.0),
            Rest::Following(ByAddress([first, others @ ..])) => {
                self.followed_by(&Rest::fresh(first), &Rest::Following(ByAddress(others)))
            }
            Rest::Rounds(left, body) => self.followed_by(&Rest::Fresh(*body), &Rest::Rounds(left - 1, *body)),
            Rest::Returning(name) => vec![Move::new(Some((StepKind::Observable, name.clone())), Rest::Done)],
            Rest::Then(pair) => self.followed_by(&pair[0], &pair[1]),
            Rest::All(branches) | Rest::Race(branches) => {
                let of_branch = |(index, branch)| {
                    self.each(branch, |step| {
                        let mut after = branches.clone();
                        after[index] = std::mem::replace(&mut step.rest, Rest::Done);
                        after.retain(|branch| *branch != Rest::Done);
                        match rest {
                            Rest::All(_) if !after.is_empty() => step.rest = Rest::All(after),
                            Rest::Race(_) if after.len() == branches.len() => step.rest = Rest::Race(after),
                            _ => {}
                        }
                    })
                };
                branches.iter().enumerate().flat_map(of_branch).collect()
            }
            Rest::Undo(inner, compensation) => self.each(inner, |step| match &step.rest {
                Rest::Done => step.owed.extend((!step.has_failed).then_some(*compensation)),
                rest => step.rest = Rest::Undo(rest.clone().into(), *compensation),
            }),
            Rest::Scope(inner, owed, handler) => self.each(inner, |step| leave_or_stay(step, owed, *handler)),
        }
    }

    fn first_moves(&self, flow: &'a Flow) -> Vec<Move<'a>> {
        let fresh = |parts: &'a [Flow]| parts.iter().map(Rest::fresh).collect();
        match flow {
            Flow::Step(kind, name) => vec![self.step(*kind, name)],
            Flow::Seq(parts) => self.moves(&Rest::Following(ByAddress(parts))),
            Flow::All(branches) => self.moves(&Rest::All(fresh(branches))),
            Flow::Race(branches) => self.moves(&Rest::Race(fresh(branches))),
            Flow::Choice(branches) => branches.iter().flat_map(|branch| self.first_moves(branch)).collect(),
            Flow::Loop(Some(count), body) => self.moves(&Rest::Rounds(*count, ByAddress(body))),
            Flow::Loop(None, body) => {
                let again = self.followed_by(&Rest::fresh(body), &Rest::fresh(flow));
                std::iter::once(Move::new(None, Rest::Done)).chain(again).collect()
            }
            Flow::Undo(pair) => self.moves(&Rest::Undo(Rest::fresh(&pair[0]).into(), ByAddress(&pair[1]))),
            Flow::Catch(pair) => {
                self.moves(&Rest::Scope(Rest::fresh(&pair[0]).into(), Vec::new(), Some(ByAddress(&pair[1]))))
            }
        }
    }

    fn step(&self, kind: StepKind, name: &Name) -> Move<'a> {
        let label = Some((kind, name.clone()));
        match (kind, (self.callee)(name), self.calls_seen) {
            (StepKind::Fault, ..) => Move { has_failed: true, ..Move::new(label, Rest::Done) },
            (_, None, _) => Move::new(label, Rest::Done),
            (StepKind::Send, started, _) => Move { started, ..Move::new(label, Rest::Done) },
            (StepKind::Hidden, Some(callee), _) | (_, Some(callee), CallsSeen::AtStart) => {
                Move::new(label, Rest::fresh(callee))
            }
            (_, Some(callee), CallsSeen::AtReturn) => {
                Move::new(None, Rest::fresh(callee).then(Rest::Returning(name.clone())))
            }
            (_, Some(callee), CallsSeen::Never) => Move::new(None, Rest::fresh(callee)),
        }
    }
}

/// A failure ends its scope: what is owed is undone, newest first, and then the handler runs. With neither,
/// nothing notices it.
fn leave_or_stay<'a>(
    step: &mut Move<'a>,
    earlier: &[ByAddress<'a, Flow>],
    handler: Option<ByAddress<'a, Flow>>,
) {
    let owed = [earlier, &std::mem::take(&mut step.owed)].concat();
    let is_noticed = std::mem::take(&mut step.has_failed) && (handler.is_some() || !owed.is_empty());
    if is_noticed {
        let recovery =
            handler.iter().chain(&owed).fold(Rest::Done, |later, flow| Rest::Fresh(*flow).then(later));
        step.rest = if handler.is_some() { recovery } else { Rest::Scope(recovery.into(), Vec::new(), None) };
    } else if step.rest != Rest::Done {
        step.rest = Rest::Scope(step.rest.clone().into(), owed, handler);
    } else if handler.is_some() {
        step.owed = owed;
    }
}

impl<T: ?Sized> Clone for ByAddress<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for ByAddress<'_, T> {}

impl<T: ?Sized> PartialEq for ByAddress<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T: ?Sized> Eq for ByAddress<'_, T> {}

impl<T: ?Sized> std::hash::Hash for ByAddress<'_, T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}
