//! A variable of a watched program.

use loopmon_core::model::Number;

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// As the source writes it, with its `$` or `@`. An iterator that a loop keeps to itself is named for what
    /// it goes through if a variable holds that, and else has an empty name.
    pub name: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// The language's name for its type or class. It may be empty for numbers, texts and constants.
    pub class: String,
    /// Tells one object from another. It is 0 for a value that lies in the variable itself.
    pub address: u64,
    pub kind: Kind,
    /// An object's attributes, to a depth of three at most.
    pub fields: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Number(Number),
    /// An integer that is too wide for a [`Number`].
    BigInteger {
        bits: u64,
    },
    /// Such as `None`, `nil` or `true`.
    Constant(&'static str),
    /// Characters or bytes. `start` has the first [`Value::MOST_CHARACTERS`], and is a secret of the program's.
    Text {
        length: u64,
        start: String,
    },
    Collection {
        length: u64,
    },
    /// An iterator or a stream, and how far it has come.
    Cursor {
        position: u64,
        length: Option<u64>,
    },
    /// Anything else.
    Object,
}

impl Value {
    pub const MOST_CHARACTERS: usize = 80;

    pub fn new(class: impl Into<String>, address: u64, kind: Kind) -> Self {
        Self { class: class.into(), address, kind, fields: Vec::new() }
    }
}
