//! A property of the flow file, and its text.

use std::collections::BTreeSet;

use super::conversation::Quantifier;
use super::formula::{Formula, names};
use crate::scanner::{Mistake, Scanner};
use crate::{Model, Name, unknown};

#[derive(Debug)]
pub enum Property {
    Temporal(Name, Formula),
    Conversation(Name, Quantifier, BTreeSet<Name>),
    Diagnosable(Name),
    Replaces { new: Name, old: Name },
}

impl Property {
    pub fn parse(scanner: &mut Scanner, model: &Model, known: &BTreeSet<Name>) -> Result<Self, Mistake> {
        let flow = |scanner: &mut Scanner| {
            let (offset, word) = (scanner.offset(), scanner.word()?);
            let message = || unknown("flow", word, model.flows.keys());
            model
                .flows
                .get_key_value(word)
                .map(|(name, _)| name.clone())
                .ok_or_else(|| Mistake { offset, message: message() })
        };
        let subject = flow(scanner)?;
        if !scanner.takes(&["->", "→"]) {
            return Err(scanner.expected("`->`"));
        }
        let word = scanner.next_word();
        match (word.to_lowercase().as_str(), Quantifier::named(word)) {
            (_, Some(quantifier)) => scanner
                .word()
                .and_then(|_| Ok(Self::Conversation(subject, quantifier, names(scanner, known)?))),
            ("diagnosable", _) => scanner.word().map(|_| Self::Diagnosable(subject)),
            ("replaces", _) => {
                scanner.word().and_then(|_| Ok(Self::Replaces { new: subject, old: flow(scanner)? }))
            }
            _ => Ok(Self::Temporal(subject, Formula::parse(scanner, known)?)),
        }
    }
}
