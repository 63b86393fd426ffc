//! The inputs of a run, in the order in which they are sent.

use anyhow::{Context, Result};
use loopmon_inputs::{Case, Change, Class, Effort, Operation, Request, Row, Value};
use serde::Serialize;

use super::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Training,
    Verifying,
    Generated,
}

#[derive(Default)]
pub struct Inputs {
    /// Each with its file's name.
    pub training: (String, Vec<Row>),
    pub verifying: (String, Vec<Row>),
    /// For the rows.
    pub method: String,
    pub operations: Vec<Operation>,
    pub effort: Effort,
}

#[derive(Clone)]
pub struct Input {
    pub phase: Phase,
    /// For a row, its file.
    pub operation: String,
    pub line: Option<usize>,
    pub changes: Vec<Change>,
    pub class: Class,
    pub value: Value,
    /// `None` for a command's.
    pub request: Option<Request>,
}

impl Inputs {
    /// The generated ones are made as they are taken.
    pub fn for_url(&self, url: Option<&Url>) -> Result<impl Iterator<Item = Input>> {
        let mut all = Vec::new();
        for (phase, (file, rows)) in [(Phase::Training, &self.training), (Phase::Verifying, &self.verifying)]
        {
            for row in rows {
                let request = url
                    .map(|url| row.request(&self.method, url.as_str()))
                    .transpose()
                    .context(file.clone())?;
                let (operation, line, value) = (file.clone(), Some(row.line), row.value.clone());
                all.push(Input {
                    phase,
                    operation,
                    line,
                    changes: Vec::new(),
                    class: Class::Valid,
                    value,
                    request,
                });
            }
        }
        let cases = move |operation| {
            Operation::cases(operation, self.effort).map(move |case| generated(operation, case, url))
        };
        Ok(all.into_iter().chain(self.operations.iter().flat_map(cases)))
    }

    /// None for a row, which has no schema to say what is simpler.
    pub fn simpler<'a>(&'a self, input: &'a Input, url: Option<&'a Url>) -> impl Iterator<Item = Input> {
        let operation = self.operations.iter().find(|operation| operation.name == input.operation);
        let simpler = move |operation| {
            Operation::simpler(operation, &input.value).map(move |case| generated(operation, case, url))
        };
        operation.into_iter().flat_map(simpler)
    }
}

fn generated(operation: &Operation, Case { value, class, changes }: Case, url: Option<&Url>) -> Input {
    let request = url.map(|url| operation.request(url.as_str(), &value));
    Input {
        phase: Phase::Generated,
        operation: operation.name.clone(),
        line: None,
        changes,
        class,
        value,
        request,
    }
}
