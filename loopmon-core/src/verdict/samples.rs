//! Builds evidence for the tests of the verdicts.

use std::time::Duration;

use loopmon_replica::{Motion, NumberKind, Operand, Outside, Test};

use crate::model::{Activity, Evidence, Finding, ReplicaEvidence, Report, Run, Shape, Surroundings, Task};

pub fn cycle(shape: Shape) -> Run {
    run(Task::Recur, Finding::Cycle(Shape { is_whole: true, ..shape }))
}

pub fn steady(shape: Shape) -> Run {
    run(Task::Trace { capacities: Vec::new() }, Finding::Steady(Shape { is_whole: true, ..shape }))
}

fn run(task: Task, finding: Finding) -> Run {
    Run {
        task,
        budget: Duration::ZERO,
        at: Duration::ZERO,
        took: Duration::ZERO,
        is_consistent: true,
        resident: 0,
        report: Report { finding, outside: Outside::default() },
    }
}

/// A comparison that the outermost function makes of an integer.
pub fn test(motion: Motion, values: &[u64]) -> Test {
    Test {
        at: 0x1000,
        is_outermost: true,
        number: NumberKind::Integer { bytes: 8 },
        variable: Operand::default(),
        bound: Operand::default(),
        motion,
        values: values.into(),
        bound_value: 30,
    }
}

pub fn with_threads() -> Surroundings {
    Surroundings { other_threads: 1, other_program_threads: 1, ..Surroundings::default() }
}

/// Two runs that agree.
pub fn evidence(run: Run, surroundings: Surroundings) -> Evidence {
    let replica = ReplicaEvidence { runs: vec![run; 2], surroundings, ..ReplicaEvidence::default() };
    Evidence { replica: Some(replica), ..Evidence::of(Activity::Running) }
}
