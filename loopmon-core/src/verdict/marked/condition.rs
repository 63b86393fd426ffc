//! A marker's comparison, evaluated as C does. Rust's operands have one type, so the rules fit it too.

use std::cmp::Ordering;
use std::time::Duration;

use crate::model::{Hit, Marker, Number, NumberType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// `None` is the order of a NaN.
    pub fn holds(self, order: Option<Ordering>) -> bool {
        order.map_or(self == Self::NotEqual, |order| match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        })
    }
}

/// The type of one side of a comparison, and its arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side(pub NumberType);

impl Side {
    pub fn is_float(self) -> bool {
        matches!(self.0, NumberType::Float { .. })
    }

    pub fn is_signed(self) -> bool {
        matches!(self.0, NumberType::Signed { .. })
    }

    pub fn is_pointer(self) -> bool {
        self.0 == NumberType::Pointer
    }

    pub fn width(self) -> u32 {
        match self.0 {
            NumberType::Signed { bytes } | NumberType::Unsigned { bytes } | NumberType::Float { bytes } => {
                8 * u32::from(bytes.clamp(1, 8))
            }
            NumberType::Pointer => 64,
        }
    }

    pub fn number(self, bits: u64) -> Number {
        Number::from_bits(bits, self.0)
    }

    pub fn integer(self, bits: u64) -> i128 {
        match self.number(bits) {
            Number::Integer(value) => value,
            Number::Pointer(address) => address.into(),
            Number::Float(value) => value as i128,
        }
    }

    pub fn float(self, bits: u64) -> f64 {
        match self.number(bits) {
            Number::Float(value) => value,
            _ => self.integer(bits) as f64,
        }
    }

    /// The shortest way from one integer to another, which may wrap around.
    pub fn integer_step(self, from: u64, to: u64) -> i128 {
        Self(NumberType::Signed { bytes: (self.width() / 8) as u8 }).integer(to.wrapping_sub(from))
    }

    pub fn step(self, from: u64, to: u64) -> f64 {
        match self.is_float() {
            _ if from == to => 0.0,
            true => self.float(to) - self.float(from),
            false => self.integer_step(from, to) as f64,
        }
    }

    /// The distance from a float to the next one further from zero; 0 for an integer.
    pub fn ulp(self, bits: u64) -> f64 {
        let size = self.float(bits).abs();
        match self.0 {
            NumberType::Float { bytes: 4 } => f64::from((size as f32).next_up()) - size,
            NumberType::Float { .. } => size.next_up() - size,
            _ => 0.0,
        }
    }

    /// The same bits for the same value: the rest of the register is cleared, and all NaNs are one.
    fn canonical(self, bits: u64) -> u64 {
        let mask = u64::MAX >> (64 - self.width());
        if self.float(bits).is_nan() { mask } else { bits & mask }
    }
}

/// Both operands at one hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Duration,
    pub variable: u64,
    pub bound: u64,
}

impl Sample {
    pub fn values(&self) -> (u64, u64) {
        (self.variable, self.bound)
    }
}

/// The comparison under which a loop goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    pub variable: Side,
    pub comparison: Comparison,
    pub bound: Side,
}

impl Condition {
    pub fn of(marker: &Marker) -> Option<Self> {
        let comparison = match marker.comparison.as_str() {
            "==" => Comparison::Equal,
            "!=" => Comparison::NotEqual,
            "<" => Comparison::Less,
            "<=" => Comparison::LessOrEqual,
            ">" => Comparison::Greater,
            ">=" => Comparison::GreaterOrEqual,
            _ => return None,
        };
        Some(Self { variable: Side(marker.variable_type), comparison, bound: Side(marker.bound_type) })
    }

    /// The same condition with its sides swapped.
    pub fn mirrored(self) -> Self {
        let comparison = match self.comparison {
            Comparison::Less => Comparison::Greater,
            Comparison::LessOrEqual => Comparison::GreaterOrEqual,
            Comparison::Greater => Comparison::Less,
            Comparison::GreaterOrEqual => Comparison::LessOrEqual,
            symmetric => symmetric,
        };
        Self { variable: self.bound, comparison, bound: self.variable }
    }

    pub fn sample(self, hit: &Hit) -> Sample {
        Sample {
            time: hit.time,
            variable: self.variable.canonical(hit.variable_bits),
            bound: self.bound.canonical(hit.bound_bits),
        }
    }

    pub fn has_float(self) -> bool {
        self.variable.is_float() || self.bound.is_float()
    }

    pub fn has_pointer(self) -> bool {
        self.variable.is_pointer() || self.bound.is_pointer()
    }

    /// The type that both sides are converted to: the usual arithmetic conversions.
    pub fn common(self) -> Side {
        let sides = [self.variable, self.bound];
        if let Some(float) = sides.into_iter().filter(|side| side.is_float()).max_by_key(|side| side.width())
        {
            return float;
        }
        let width = self.variable.width().max(self.bound.width()).max(32);
        let bytes = (width / 8) as u8;
        let is_unsigned = sides.iter().any(|side| side.width() == width && !side.is_signed());
        Side(if is_unsigned { NumberType::Unsigned { bytes } } else { NumberType::Signed { bytes } })
    }

    /// The variable less the bound, after conversion. It is rounded, but its sign is exact.
    pub fn gap(self, (variable, bound): (u64, u64)) -> f64 {
        let common = self.common();
        if !common.is_float() {
            let convert = |side: Side, bits| common.integer(side.integer(bits) as u64);
            return (convert(self.variable, variable) - convert(self.bound, bound)) as f64;
        }
        let convert = |side: Side, bits| match common.width() {
            32 if !side.is_float() => f64::from(side.integer(bits) as f32),
            _ => side.float(bits),
        };
        let (variable, bound) = (convert(self.variable, variable), convert(self.bound, bound));
        // Equal infinities would give NaN.
        if variable == bound { 0.0 } else { variable - bound }
    }

    pub fn holds(self, values: (u64, u64)) -> bool {
        self.comparison.holds(self.gap(values).partial_cmp(&0.0))
    }

    /// How far the gap moved. Taken side by side, so that a vast gap does not swallow a small step.
    pub fn movement(self, from: &Sample, to: &Sample) -> f64 {
        self.variable.step(from.variable, to.variable) - self.bound.step(from.bound, to.bound)
    }

    /// Whether a movement from these values is toward the exit.
    pub fn closes(self, values: (u64, u64), movement: f64) -> bool {
        match self.comparison {
            Comparison::Less | Comparison::LessOrEqual => movement > 0.0,
            Comparison::Greater | Comparison::GreaterOrEqual => movement < 0.0,
            Comparison::NotEqual => self.gap(values) * movement.signum() < 0.0 && movement != 0.0,
            Comparison::Equal => movement != 0.0,
        }
    }
}
