//! Draws random choices, and puts a loop's parts together as a C function.

use super::{Fate, Length};

/// Passes of the lightest loop, or multiplications, that take some seconds on a fast machine.
const ENOUGH_PASSES: u64 = 20_000_000_000;
const MOST_PASSES: u64 = 1_000_000_000_000;
const SHORT_PASSES: u64 = 3000;

/// What decides a loop's fate. The condition holds at first, so the loop may test it before or after a pass.
pub struct Parts {
    pub condition: String,
    /// Statements before the step.
    pub body: String,
    /// An expression.
    pub step: String,
    /// How many passes a finite one makes, at least.
    pub passes: u64,
}

impl Parts {
    pub fn new(condition: impl Into<String>, step: impl Into<String>, passes: u64) -> Self {
        Self { condition: condition.into(), body: String::new(), step: step.into(), passes }
    }
}

#[derive(Clone, Copy)]
pub struct Integer {
    pub bits: u32,
    pub is_signed: bool,
}

impl Integer {
    pub fn name(self) -> String {
        format!("{}int{}_t", if self.is_signed { "" } else { "u" }, self.bits)
    }

    pub fn min(self) -> i128 {
        if self.is_signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    pub fn max(self) -> i128 {
        self.min() + (1 << self.bits) - 1
    }

    /// The most steps of this size that fit in half its range.
    pub fn room(self, step: u64) -> u64 {
        (1 << (self.bits - 1)) / step - 1
    }

    /// Wraps around through the unsigned type, since a signed overflow is undefined.
    pub fn add(self, variable: &str, amount: &str) -> String {
        format!("{variable} = ({})((uint{}_t){variable} + {amount})", self.name(), self.bits.max(32))
    }

    fn literal(self, value: i128) -> String {
        match (value - self.min()).rem_euclid(1 << self.bits) + self.min() {
            value if value == i64::MIN.into() => "INT64_MIN".into(),
            value => format!("{value}{}", if self.is_signed { "" } else { "u" }),
        }
    }
}

pub struct Builder {
    state: u64,
    fate: Fate,
    length: Length,
    declarations: Vec<String>,
    /// Keeps the optimiser from working out the loop's course.
    barriers: Vec<String>,
}

impl Builder {
    pub fn new(seed: u64, number: u64, fate: Fate, length: Length) -> Self {
        let mut builder = Self { state: seed, fate, length, declarations: Vec::new(), barriers: Vec::new() };
        builder.state = builder.next() ^ number;
        builder
    }

    /// SplitMix64, written out so that a seed means the same loops for good.
    pub fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn between(&mut self, least: u64, most: u64) -> u64 {
        least + self.next() % (most - least + 1)
    }

    pub fn flip(&mut self) -> bool {
        self.pick(&[false, true])
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.next() as usize % choices.len()]
    }

    pub fn is_endless(&self) -> bool {
        self.fate == Fate::Endless
    }

    pub fn integer(&mut self, widths: &[u32]) -> Integer {
        Integer { bits: self.pick(widths), is_signed: self.flip() }
    }

    /// How many passes to make, when no more than `most` fit.
    pub fn passes(&mut self, most: u64) -> u64 {
        let most = most.min(match self.length {
            Length::Short => SHORT_PASSES,
            Length::Long => self.pick(&[100_000, 100_000_000, 3 * ENOUGH_PASSES, MOST_PASSES]),
        });
        self.between(most.div_ceil(2), most)
    }

    /// A value that does not fit wraps around.
    pub fn variable(&mut self, kind: Integer, name: &str, value: i128) {
        self.declare(&kind.name(), name, &kind.literal(value), "OPAQUE", true);
    }

    pub fn constant(&mut self, kind: Integer, name: &str, value: i128) {
        self.declare(&kind.name(), name, &kind.literal(value), "OPAQUE", false);
    }

    pub fn float_variable(&mut self, kind: &str, name: &str, value: f64) {
        self.declare(kind, name, &format!("{value:?}"), "OPAQUE_FLOAT", true);
    }

    pub fn float_constant(&mut self, kind: &str, name: &str, value: f64) {
        self.declare(kind, name, &format!("{value:?}"), "OPAQUE_FLOAT", false);
    }

    /// A value lives in memory, in a register or, if it is constant, in the instructions.
    fn declare(&mut self, kind: &str, name: &str, value: &str, opaque: &str, varies: bool) {
        let declaration = format!("{kind} {name} = {value};");
        let declaration = match self.between(0, 4) {
            0 => format!("static volatile {declaration}"),
            _ if varies => {
                self.barriers.push(format!("{opaque}({name});"));
                declaration
            }
            1 | 2 => format!("const {declaration}"),
            _ => format!("{declaration} {opaque}({name});"),
        };
        self.declarations.push(declaration);
    }

    pub fn function(mut self, name: &str, parts: Parts) -> String {
        let Parts { condition, body, step, passes } = parts;
        let mut pass = std::mem::take(&mut self.barriers);
        pass.extend([self.side_work().into(), self.ballast(passes), body]);
        pass.retain(|statement| !statement.is_empty());
        let pass: String = pass.iter().map(|statement| format!("        {statement}\n")).collect();
        let stepped = format!("{pass}        {step};\n");
        let text = match self.between(0, 4) {
            0 => format!("for (; {condition}; {step}) {{\n{pass}    }}"),
            1 => format!("while ({condition}) {{\n{stepped}    }}"),
            2 => format!("do {{\n{stepped}    }} while ({condition});"),
            3 => format!("for (;;) {{\n        if (!({condition})) break;\n{stepped}    }}"),
            _ => format!("again: {{\n{stepped}    }}\n    if ({condition}) goto again;"),
        };
        let declarations: String = self.declarations.iter().map(|line| format!("    {line}\n")).collect();
        format!(
            "__attribute__((noipa)) static void {name}(void) {{\n    uint64_t sum = 1;\n{declarations}    {text}\n    \
             sink = sum;\n}}\n"
        )
    }

    /// Work that decides nothing.
    fn side_work(&mut self) -> &'static str {
        self.pick(&[
            "",
            "",
            "",
            "sum = sum * 31 + 7; OPAQUE(sum);",
            "sink++;",
            "sum = mix(sum);",
            "table[sum++ % 64] = 1;",
            "if (++sum % 8 == 0) sink = sum;",
        ])
    }

    /// An inner loop that makes a finite loop of few passes last. Some endless ones get one too, so that having
    /// one tells nothing.
    fn ballast(&mut self, passes: u64) -> String {
        let rounds = match (self.fate, self.length) {
            (Fate::Finite, Length::Long) if passes < ENOUGH_PASSES => ENOUGH_PASSES.div_ceil(passes),
            _ => self.pick(&[0, 0, 0, 0, 0, 3, 40, 1000]),
        };
        match rounds {
            0 => String::new(),
            _ => format!("for (uint64_t r = 0, p = 3; r < {rounds}; r++) {{ p *= p; OPAQUE(p); }}"),
        }
    }
}
