//! What the exits of an interpreted loop test.
//!
//! To the machine, everything that an interpreter reads is shared memory. Only the bytecode tells a loop over
//! its own variables from one that waits for a flag.

use std::collections::HashSet;

use loopmon_core::model::Exit;

/// Finding which variables a loop carries takes quadratic time at worst.
const MOST_STEPS: usize = 4096;

/// One instruction, or one half of a fused pair.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub offset: u64,
    pub line: Option<u32>,
    pub action: Action,
    /// It was seen to run.
    pub runs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Load(Variable),
    Store(Variable),
    Compare,
    /// It computes from its operands alone.
    Compute,
    /// It calls, indexes or otherwise reaches into an object.
    Reach,
    /// Likewise, and it ends a statement.
    Discard,
    Branch(u64),
    /// It takes an iterator's next item, or goes there.
    Iterate(u64),
    Jump(u64),
    Return,
    Raise,
    /// A debugger or a compiler has replaced it.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    Local(u32),
    /// A closure's.
    Cell(u32),
    /// A global or an attribute.
    Named(u32),
}

/// `steps` are those of one loop, in order.
pub fn classify(steps: &[Step]) -> Option<Exit> {
    if steps.len() > MOST_STEPS || steps.iter().any(|step| step.action == Action::Hidden) {
        return None;
    }
    let body = Body::new(steps);
    let exits: Vec<Exit> =
        (0..steps.len()).filter(|&at| body.is_exit(at)).map(|at| body.tested_by(at)).collect();
    let is_closed = steps.iter().all(|step| match step.action {
        Action::Load(variable) => matches!(variable, Variable::Local(_)) || body.assigned.contains(&variable),
        action => !matches!(action, Action::Reach | Action::Discard),
    });
    // A loop can also be left by a statement that fails to raise.
    let has_exit = !exits.is_empty() || (0..steps.len()).any(|at| body.leaves_unconditionally(at));
    Some(match () {
        () if exits.contains(&Exit::Shared) => Exit::Shared,
        () if exits.contains(&Exit::Object) || is_closed && !has_exit => Exit::Object,
        () if !has_exit => Exit::Absent,
        () if is_closed => Exit::Locals,
        () if body.is_dormant() => Exit::Object,
        () => Exit::Variables,
    })
}

struct Body<'a> {
    steps: &'a [Step],
    /// Whether a backward jump of the loop can be reached from each step.
    stays: Vec<bool>,
    assigned: HashSet<Variable>,
    /// Those that are computed from what a variable held on an earlier pass, and not fetched afresh.
    carried: HashSet<Variable>,
}

impl<'a> Body<'a> {
    fn new(steps: &'a [Step]) -> Self {
        let stored =
            |step: &Step| if let Action::Store(variable) = step.action { Some(variable) } else { None };
        let assigned: HashSet<_> = steps.iter().filter_map(stored).collect();
        let mut carried = assigned.clone();
        loop {
            let loads_carried =
                |step: &&Step| matches!(step.action, Action::Load(variable) if carried.contains(&variable));
            let lines: HashSet<_> = steps.iter().filter(loads_carried).map(|step| step.line).collect();
            let left: HashSet<_> =
                steps.iter().filter(|step| lines.contains(&step.line)).filter_map(stored).collect();
            if std::mem::replace(&mut carried, left).len() == carried.len() {
                break;
            }
        }
        let mut body = Self { steps, stays: vec![false; steps.len()], assigned, carried };
        for at in (0..steps.len()).rev() {
            body.stays[at] =
                body.successors(at).into_iter().flatten().any(|next| next <= at || body.stays[next]);
        }
        body
    }

    /// Each is `None` where it lies outside the loop.
    fn successors(&self, at: usize) -> Vec<Option<usize>> {
        let following = Some(at + 1).filter(|&next| next < self.steps.len());
        let index = |offset| {
            let index = self.steps.partition_point(|step| step.offset < offset);
            self.steps.get(index).is_some_and(|step| step.offset == offset).then_some(index)
        };
        match self.steps[at].action {
            Action::Return | Action::Raise => Vec::new(),
            Action::Jump(to) => vec![index(to)],
            Action::Branch(to) | Action::Iterate(to) => vec![following, index(to)],
            _ => vec![following],
        }
    }

    /// A test that leads straight to an error is a check, and not how the loop is meant to end.
    fn is_exit(&self, at: usize) -> bool {
        let raises = |from: usize| {
            let mut actions = self.steps[from..].iter().map(|step| step.action);
            actions.find(|action| action.transfers()) == Some(Action::Raise)
        };
        let leaves = |next: Option<usize>| next.is_none_or(|next| !self.stays[next] && !raises(next));
        matches!(self.steps[at].action, Action::Branch(_) | Action::Iterate(_))
            && self.stays[at]
            && self.successors(at).into_iter().any(leaves)
    }

    fn leaves_unconditionally(&self, at: usize) -> bool {
        match self.steps[at].action {
            Action::Jump(_) => self.successors(at) == [None],
            action => action == Action::Return,
        }
    }

    /// The exits test variables whose assignments never run, as a count of messages while none arrives. So
    /// they depend on whatever keeps those from running.
    fn is_dormant(&self) -> bool {
        let exits = (0..self.steps.len()).filter(|&at| self.is_exit(at));
        let tested: Vec<_> = exits
            .flat_map(|exit| self.condition(exit))
            .filter_map(|action| self.carried_by(action))
            .collect();
        let advances = |step: &Step| {
            step.runs && matches!(step.action, Action::Store(variable) if tested.contains(&variable))
        };
        !tested.is_empty() && !self.steps.iter().any(advances)
    }

    fn carried_by(&self, action: Action) -> Option<Variable> {
        let (Action::Load(variable) | Action::Store(variable)) = action else { return None };
        self.carried.contains(&variable).then_some(variable)
    }

    /// The actions that compute what a branch tests.
    fn condition(&self, exit: usize) -> Vec<Action> {
        let before = self.steps[..exit].iter().rev().map(|step| step.action);
        let mut condition = Vec::new();
        for action in before.take_while(|action| !action.transfers() && *action != Action::Discard) {
            match action {
                // An assignment within the condition ends it only once something has been loaded since.
                Action::Store(_) if condition.iter().any(|action| matches!(action, Action::Load(_))) => break,
                action => condition.push(action),
            }
        }
        condition
    }

    fn tested_by(&self, exit: usize) -> Exit {
        if matches!(self.steps[exit].action, Action::Iterate(_)) {
            return Exit::Object;
        }
        let condition = self.condition(exit);
        let is_carried = |action: &Action| self.carried_by(*action).is_some();
        let is_outside = |action: &Action| match action {
            Action::Load(variable @ Variable::Local(_)) => self.assigned.contains(variable),
            Action::Load(_) | Action::Reach => true,
            _ => false,
        };
        match () {
            () if condition.iter().any(is_carried) => Exit::Variables,
            () if condition.iter().any(is_outside) => Exit::Shared,
            () if condition.contains(&Action::Compare) => Exit::Locals,
            // Whether a local is true can depend on what is in the container that it names.
            () => Exit::Object,
        }
    }
}

impl Action {
    fn transfers(self) -> bool {
        matches!(self, Self::Branch(_) | Self::Iterate(_) | Self::Jump(_) | Self::Return | Self::Raise)
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::*;

    const X: Variable = Variable::Local(0);
    const Y: Variable = Variable::Local(1);
    const GLOBAL: Variable = Variable::Named(0);
    const OUT: Action = Branch(999);
    const AGAIN: &[Action] = &[Jump(0)];
    const COUNT: &[Action] = &[Load(X), Compute, Store(X)];
    const CALL: &[Action] = &[Load(GLOBAL), Reach, Discard];

    fn exit_of(lines: &[&[Action]]) -> Option<Exit> {
        exit_skipping(u32::MAX, lines)
    }

    fn exit_skipping(skipped: u32, lines: &[&[Action]]) -> Option<Exit> {
        let actions =
            (0..).zip(lines).flat_map(|(line, actions)| actions.iter().map(move |&action| (line, action)));
        let step =
            |(offset, (line, action))| Step { offset, line: Some(line), action, runs: line != skipped };
        classify(&(0..).zip(actions).map(step).collect::<Vec<_>>())
    }

    #[test]
    fn a_loop_over_its_own_variables_waits_for_nothing() {
        let test: &[Action] = &[Load(X), Compare, OUT, Load(Y), Compare, OUT];
        assert_eq!(exit_of(&[test, COUNT, AGAIN]), Some(Exit::Locals));
        assert_eq!(exit_of(&[test, COUNT, CALL, AGAIN]), Some(Exit::Variables));
    }

    #[test]
    fn one_exit_that_tests_what_the_loop_never_assigns_is_enough() {
        let test: &[Action] = &[Load(X), Compare, OUT, Load(GLOBAL), OUT];
        assert_eq!(exit_of(&[test, COUNT, AGAIN]), Some(Exit::Shared));
        assert_eq!(exit_of(&[&[Load(Y), OUT], COUNT, AGAIN]), Some(Exit::Object));
    }

    #[test]
    fn a_local_that_is_fetched_afresh_is_not_the_loops_own() {
        let fetch: &[Action] = &[Load(GLOBAL), Reach, Store(Y)];
        assert_eq!(exit_of(&[fetch, &[Load(Y), Compare, OUT], AGAIN]), Some(Exit::Shared));
    }

    #[test]
    fn a_count_that_never_moves_depends_on_what_would_move_it() {
        assert_eq!(exit_skipping(2, &[&[Load(X), Compare, OUT], CALL, COUNT, AGAIN]), Some(Exit::Object));
    }

    #[test]
    fn a_check_that_raises_is_no_exit() {
        assert_eq!(exit_of(&[&[Load(GLOBAL), Branch(3), Raise], CALL, AGAIN]), Some(Exit::Absent));
        assert_eq!(exit_of(&[&[Load(GLOBAL), Branch(3), Return], CALL, AGAIN]), Some(Exit::Shared));
    }

    #[test]
    fn replaced_instructions_give_no_answer() {
        assert_eq!(exit_of(&[&[Hidden], AGAIN]), None);
    }
}
