//! A flow, and its text.

use std::fmt;
use std::sync::Arc;

use crate::scanner::{Mistake, Scanner};

pub type Name = Arc<str>;

const OPERATORS: [&str; 10] =
    ["seq", "all", "race", "choice", "loop", "send", "hidden", "fault", "undo", "catch"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StepKind {
    Observable,
    Send,
    Hidden,
    Fault,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Any but a fault is a call, if the name has a flow of its own.
    Step(StepKind, Name),
    /// With no parts, it does nothing.
    Seq(Vec<Flow>),
    All(Vec<Flow>),
    Race(Vec<Flow>),
    Choice(Vec<Flow>),
    Loop(Option<u32>, Box<Flow>),
    Undo(Box<[Flow; 2]>),
    Catch(Box<[Flow; 2]>),
}

impl Flow {
    pub const NOTHING: Self = Self::Seq(Vec::new());

    pub(crate) fn parse(scanner: &mut Scanner) -> Result<Self, Mistake> {
        let (offset, word) = (scanner.offset(), scanner.word()?);
        if !scanner.takes(&["("]) {
            return Ok(Self::Step(StepKind::Observable, word.into()));
        }
        let operator = word.to_lowercase();
        if !OPERATORS.contains(&operator.as_str()) {
            return Err(Mistake { offset, message: crate::unknown("operator", word, OPERATORS) });
        }
        let mut count = None;
        if operator == "loop" && scanner.next_word().parse::<f64>().is_ok_and(f64::is_finite) {
            let misfit = scanner.expected("a whole count below 4,294,967,296");
            count = Some(scanner.word()?.parse().map_err(|_| misfit)?);
            scanner.expect(",")?;
        }
        let parts = scanner.nested(|scanner| scanner.list(")", Self::parse))?;
        Self::build(&operator, count, parts).map_err(|message| Mistake { offset, message })
    }

    pub(crate) fn build(operator: &str, count: Option<u32>, parts: Vec<Self>) -> Result<Self, String> {
        let step = |kind| match &parts[..] {
            [Self::Step(StepKind::Observable, name)] => Ok(Self::Step(kind, name.clone())),
            _ => Err(format!("`{operator}` takes one name")),
        };
        let pair = |parts: Vec<Self>| parts.try_into().map_err(|_| format!("`{operator}` takes two flows"));
        match operator {
            "seq" => Ok(Self::Seq(parts)),
            "send" => step(StepKind::Send),
            "hidden" => step(StepKind::Hidden),
            "fault" => step(StepKind::Fault),
            "undo" => pair(parts).map(Self::Undo),
            "catch" => pair(parts).map(Self::Catch),
            "loop" if parts.len() == 1 => Ok(Self::Loop(count, Self::sequence(parts).into())),
            "loop" => Err("write `loop(BODY)` or `loop(COUNT, BODY)`, with a number for the count".into()),
            _ if parts.is_empty() => Err(format!("`{operator}` needs a branch")),
            "all" => Ok(Self::All(parts)),
            "race" => Ok(Self::Race(parts)),
            _ => Ok(Self::Choice(parts)),
        }
    }

    /// One part stands for itself.
    pub(crate) fn sequence(parts: Vec<Self>) -> Self {
        <[Self; 1]>::try_from(parts).map_or_else(Self::Seq, |[only]| only)
    }

    /// Empty for a plain step.
    pub(crate) fn operator(&self) -> &'static str {
        match self {
            Self::Step(StepKind::Observable, _) => "",
            Self::Step(StepKind::Send, _) => "send",
            Self::Step(StepKind::Hidden, _) => "hidden",
            Self::Step(StepKind::Fault, _) => "fault",
            Self::Seq(_) => "seq",
            Self::All(_) => "all",
            Self::Race(_) => "race",
            Self::Choice(_) => "choice",
            Self::Loop(..) => "loop",
            Self::Undo(_) => "undo",
            Self::Catch(_) => "catch",
        }
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Step(..) => &[],
            Self::Seq(parts) | Self::All(parts) | Self::Race(parts) | Self::Choice(parts) => parts,
            Self::Loop(_, body) => std::slice::from_ref(body),
            Self::Undo(pair) | Self::Catch(pair) => &pair[..],
        }
    }

    /// With itself, in the order of the text.
    pub(crate) fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|next| pending.extend(next.parts().iter().rev())))
    }

    pub fn steps(&self) -> impl Iterator<Item = (StepKind, &Name)> {
        self.walk()
            .filter_map(|part| if let Self::Step(kind, name) = part { Some((*kind, name)) } else { None })
    }

    pub(crate) fn depth(&self) -> usize {
        1 + self.parts().iter().map(Self::depth).max().unwrap_or(0)
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Step(StepKind::Observable, name) => name.fmt(f),
            Self::Step(_, name) => write!(f, "{}({name})", self.operator()),
            Self::Loop(Some(count), body) => write!(f, "loop({count}, {body})"),
            _ => write!(
                f,
                "{}({})",
                self.operator(),
                self.parts().iter().map(Self::to_string).collect::<Vec<_>>().join(", ")
            ),
        }
    }
}
