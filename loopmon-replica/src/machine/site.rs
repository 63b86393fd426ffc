//! What each kind of event in the trace means.

use iced_x86::ConditionCode;

use super::flow::Flow;
use crate::Operand;

#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub pc: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// `a` is the address, and for a repeated string instruction `b` is the count.
    Access(Access),
    Comparison(Comparison),
    /// An indirect jump or call to `a`.
    Branch {
        is_call: bool,
    },
    /// A return to `a`, with the stack pointer from before it.
    Return,
    /// The entry of a muted function, or a call of one, whose return address is then `depth` lower.
    Muted {
        depth: u8,
    },
    /// A decision whose operands cannot be logged.
    Opaque,
    SpinHint,
    /// In the stepping mode, the start of each instruction.
    Step(Flow),
    /// In the stepping mode, something that the machine answered itself. `b` says whether that read the
    /// clock, and `a` where it stored the time, if anywhere.
    Answer,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    pub bytes: u16,
    pub reads: bool,
    pub writes: bool,
    pub is_thread_local: bool,
    pub is_vector: bool,
    pub is_repeated: bool,
    /// It goes through the runtime's state register.
    pub is_runtimes: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub form: Form,
    pub bytes: u8,
    pub immediate: Option<u64>,
    /// An operand is `ah`, `bh`, `ch` or `dh`.
    pub is_high_byte: [bool; 2],
    pub conditions: Conditions,
    pub sources: [Source; 2],
}

/// How the flags follow from `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Subtract,
    Add,
    And,
    /// `a` is the instruction's result.
    Result,
    Float,
    /// Flags or vector lanes, which only count as the same or not.
    Bits,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub operand: Operand,
    /// The site of the access that loaded it.
    pub load: Option<u32>,
}

impl Comparison {
    /// The event's operands as `a` compared with `b`.
    #[inline]
    pub fn operands(&self, a: u64, b: u64) -> (u64, u64) {
        let mask = self.mask();
        let [a, b] = [a >> (8 * u8::from(self.is_high_byte[0])), b >> (8 * u8::from(self.is_high_byte[1]))];
        let b = self.immediate.unwrap_or(b);
        match self.form {
            Form::Add => (a & mask, b.wrapping_neg() & mask),
            Form::And => (a & b & mask, 0),
            _ => (a & mask, b & mask),
        }
    }

    #[inline]
    pub fn mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * u32::from(self.bytes))
    }
}

/// The questions that are asked of a comparison's flags. A question and its opposite are one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Conditions(u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Equal,
    Below,
    BelowOrEqual,
    Less,
    LessOrEqual,
    Negative,
    Overflow,
    Parity,
}

impl Conditions {
    /// For a comparison whose use was not found.
    pub const ORDER: Self = Self(0b1_1111);

    pub fn add(&mut self, code: ConditionCode) {
        use ConditionCode as C;
        self.0 |= 1
            << match code {
                C::None | C::e | C::ne => Question::Equal,
                C::b | C::ae => Question::Below,
                C::be | C::a => Question::BelowOrEqual,
                C::l | C::ge => Question::Less,
                C::le | C::g => Question::LessOrEqual,
                C::s | C::ns => Question::Negative,
                C::o | C::no => Question::Overflow,
                C::p | C::np => Question::Parity,
            } as u8;
    }

    pub fn asks_equality(self) -> bool {
        self.0 >> Question::Equal as u8 & 1 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn questions(self) -> impl Iterator<Item = Question> {
        use Question::*;
        let all = [Equal, Below, BelowOrEqual, Less, LessOrEqual, Negative, Overflow, Parity];
        all.into_iter().filter(move |&question| self.0 >> question as u8 & 1 != 0)
    }
}
