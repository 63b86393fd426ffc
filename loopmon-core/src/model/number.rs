//! A number read from a watched process.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
    Pointer(u64),
}

/// How to read the low bytes of a register.
pub use loopmon_common::NumberType;

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
            Self::Pointer(address) => address as f64,
        }
    }

    pub fn from_bits(bits: u64, number_type: NumberType) -> Self {
        let unused = |bytes: u8| 64 - 8 * u32::from(bytes.clamp(1, 8));
        match number_type {
            NumberType::Signed { bytes } => {
                Self::Integer(((bits << unused(bytes)).cast_signed() >> unused(bytes)).into())
            }
            NumberType::Unsigned { bytes } => Self::Integer((bits << unused(bytes) >> unused(bytes)).into()),
            NumberType::Float { bytes: 4 } => Self::Float(f32::from_bits(bits as u32).into()),
            NumberType::Float { .. } => Self::Float(f64::from_bits(bits)),
            NumberType::Pointer => Self::Pointer(bits),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) if value != 0.0 && !(1e-6..1e15).contains(&value.abs()) => {
                write!(f, "{value:e}")
            }
            Self::Float(value) => write!(f, "{value}"),
            Self::Pointer(address) => write!(f, "{address:#x}"),
        }
    }
}

/// JSON has no NaN or infinity, so those are strings, as pointers are.
impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Integer(value) => match u64::try_from(value) {
                Ok(unsigned) => serializer.serialize_u64(unsigned),
                Err(_) => serializer.serialize_i64(value as i64),
            },
            Self::Float(value) if value.is_finite() => serializer.serialize_f64(value),
            _ => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Unsigned(u64),
            Signed(i64),
            Float(f64),
            Text(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Unsigned(value) => Ok(Self::Integer(value.into())),
            Written::Signed(value) => Ok(Self::Integer(value.into())),
            Written::Float(value) => Ok(Self::Float(value)),
            Written::Text(text) => match text.strip_prefix("0x") {
                Some(hex) => u64::from_str_radix(hex, 16).map(Self::Pointer).map_err(de::Error::custom),
                None => text.parse().map(Self::Float).map_err(de::Error::custom),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_integers_ignore_the_rest_of_the_register() {
        assert_eq!(Number::from_bits(0xdead_ffff, NumberType::Signed { bytes: 2 }), Number::Integer(-1));
        assert_eq!(Number::from_bits(0xdead_ffff, NumberType::Unsigned { bytes: 2 }), Number::Integer(65535));
    }

    #[test]
    fn every_kind_survives_json() {
        let numbers = [
            Number::Integer(u64::MAX.into()),
            Number::Integer(i64::MIN.into()),
            Number::Float(6.0),
            Number::Float(f64::NEG_INFINITY),
            Number::Float(f64::NAN),
            Number::Pointer(0x10),
        ];
        let json = serde_json::to_string(&numbers).unwrap();
        assert_eq!(json, r#"[18446744073709551615,-9223372036854775808,6.0,"-inf","NaN","0x10"]"#);
        let read: Vec<Number> = serde_json::from_str(&json).unwrap();
        assert_eq!(format!("{read:?}"), format!("{numbers:?}"));
    }
}
