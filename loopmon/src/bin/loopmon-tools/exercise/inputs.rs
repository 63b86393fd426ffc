//! The inputs of a run, in the order in which they are sent.

use anyhow::{Context, Result};
use loopmon_inputs::{Case, Class, Operation, Request, Row, Value};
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
    /// For each operation.
    pub random: usize,
    pub seed: u64,
}

#[derive(Clone)]
pub struct Input {
    pub phase: Phase,
    /// For a row, its file.
    pub operation: String,
    pub line: Option<usize>,
    pub varied: Option<String>,
    pub class: Class,
    pub value: Value,
    /// `None` for a command's.
    pub request: Option<Request>,
}

impl Inputs {
    pub fn for_url(&self, url: Option<&Url>) -> Result<Vec<Input>> {
        let mut all = Vec::new();
        for (phase, (file, rows)) in [(Phase::Training, &self.training), (Phase::Verifying, &self.verifying)]
        {
            for row in rows {
                let request = url
                    .map(|url| row.request(&self.method, url.as_str()))
                    .transpose()
                    .context(file.clone())?;
                let (operation, line, value) = (file.clone(), Some(row.line), row.value.clone());
                all.push(Input { phase, operation, line, varied: None, class: Class::Valid, value, request });
            }
        }
        for operation in &self.operations {
            all.extend(
                operation
                    .cases(self.random, self.seed)
                    .into_iter()
                    .map(|case| generated(operation, case, url)),
            );
        }
        Ok(all)
    }

    /// None for a row, which has no schema to say what is simpler.
    pub fn simpler(&self, input: &Input, url: Option<&Url>) -> Vec<Input> {
        let operation = self.operations.iter().find(|operation| operation.name == input.operation);
        let simpler = |operation| {
            Operation::simpler(operation, &input.value)
                .into_iter()
                .map(move |case| generated(operation, case, url))
        };
        operation.into_iter().flat_map(simpler).collect()
    }
}

fn generated(operation: &Operation, Case { value, class, varied }: Case, url: Option<&Url>) -> Input {
    let request = url.map(|url| operation.request(url.as_str(), &value));
    Input {
        phase: Phase::Generated,
        operation: operation.name.clone(),
        line: None,
        varied,
        class,
        value,
        request,
    }
}
