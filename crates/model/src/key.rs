//! A place in a table's key order. Only Db2 knows that order, so keys are never compared here but
//! for being the same.

use std::fmt::{self, Write};

use crate::{Row, Value};

/// The values of a row's key columns, which can be stored as text and given back to Db2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Boolean(bool),
    Integer(i64),
    /// The bits of the number.
    Real(u32),
    Double(u64),
    Decimal(i128, u8),
    /// Also a DECFLOAT, a date or a time, which Db2 takes as text.
    Text(String),
    Bytes(Vec<u8>),
}

/// The keys past one and up to another. The default is all keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyRange {
    pub after: Option<Key>,
    pub up_to: Option<Key>,
}

impl Key {
    /// `None` for a NULL, and for text that would not reach Db2 again as it was: invalid UTF-8, or
    /// a substitute for a character that a conversion lost.
    pub fn of(row: Row<'_>, columns: &[usize]) -> Option<Self> {
        let parts = columns.iter().map(|&column| Part::of(row.get(column)));
        parts.collect::<Option<_>>().map(Self)
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let parts = text.split(',').map(Part::parse);
        parts.collect::<Option<_>>().map(Self)
    }

    /// The values, as parameters of a statement.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'_>> {
        self.0.iter().map(Part::value)
    }

    /// The number of leading columns that are spelled the same in both keys.
    pub fn shared_columns(&self, other: &Self) -> usize {
        let pairs = self.0.iter().zip(&other.0);
        pairs.take_while(|(own, other)| own == other).count()
    }
}

impl Part {
    fn of(value: Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Null | Value::Absent | Value::Unavailable => return None,
            Value::Boolean(flag) => Self::Boolean(flag),
            Value::Integer(number) => Self::Integer(number),
            Value::Real(number) => Self::Real(number.to_bits()),
            Value::Double(number) => Self::Double(number.to_bits()),
            Value::Decimal { unscaled, scale } => Self::Decimal(unscaled, scale),
            Value::DecFloat(bytes) | Value::Text(bytes) => {
                let text = str::from_utf8(bytes).ok();
                let whole = text.filter(|text| !text.contains(['\u{1A}', '\u{FFFD}']));
                Self::Text(whole?.to_owned())
            }
            Value::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Value::Date(date) => Self::Text(date.sql_text()),
            Value::Time(time) => Self::Text(time.sql_text()),
            Value::Timestamp(date, time) => Self::Text(date.sql_text_at(time)),
        })
    }

    fn value(&self) -> Value<'_> {
        match *self {
            Self::Boolean(flag) => Value::Boolean(flag),
            Self::Integer(number) => Value::Integer(number),
            Self::Real(bits) => Value::Real(f32::from_bits(bits)),
            Self::Double(bits) => Value::Double(f64::from_bits(bits)),
            Self::Decimal(unscaled, scale) => Value::Decimal { unscaled, scale },
            Self::Text(ref text) => Value::Text(text.as_bytes()),
            Self::Bytes(ref bytes) => Value::Bytes(bytes),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (tag, rest) = text.split_at_checked(1)?;
        Some(match tag {
            "b" => Self::Boolean(rest.parse().ok()?),
            "i" => Self::Integer(rest.parse().ok()?),
            "r" => Self::Real(rest.parse::<f32>().ok()?.to_bits()),
            "f" => Self::Double(rest.parse::<f64>().ok()?.to_bits()),
            "d" => {
                let (unscaled, scale) = rest.split_once("e-")?;
                Self::Decimal(unscaled.parse().ok()?, scale.parse().ok()?)
            }
            "t" => Self::Text(rest.replace("%2C", ",").replace("%25", "%")),
            "x" => {
                let byte = |at| u8::from_str_radix(rest.get(at..at + 2)?, 16).ok();
                Self::Bytes(
                    (0..rest.len())
                        .step_by(2)
                        .map(byte)
                        .collect::<Option<_>>()?,
                )
            }
            _ => return None,
        })
    }
}

/// A letter for each value's kind and then the value, with commas between: `i42,tSmith%2C J,x00ff`.
/// It is stored, so it must stay readable.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_char(',')?;
            }
            match part {
                Part::Boolean(flag) => write!(f, "b{flag}"),
                Part::Integer(number) => write!(f, "i{number}"),
                Part::Real(bits) => write!(f, "r{:e}", f32::from_bits(*bits)),
                Part::Double(bits) => write!(f, "f{:e}", f64::from_bits(*bits)),
                Part::Decimal(unscaled, scale) => write!(f, "d{unscaled}e-{scale}"),
                Part::Text(text) => write!(f, "t{}", text.replace('%', "%25").replace(',', "%2C")),
                Part::Bytes(bytes) => f
                    .write_char('x')
                    .and_then(|()| bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))),
            }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Date, Rows};

    fn key(values: &[Value<'_>]) -> Option<Key> {
        let mut rows = Rows::default();
        rows.push_values(values.iter().copied());
        Key::of(rows.row(0), &Vec::from_iter(0..values.len()))
    }

    #[test]
    fn every_kind_of_value_reads_back_from_its_spelling() {
        let day = Date {
            year: 1,
            month: 2,
            day: 3,
        };
        let key = key(&[
            Value::Boolean(true),
            Value::Integer(-42),
            Value::Real(0.1),
            Value::Double(-1e300),
            Value::Decimal {
                unscaled: -5,
                scale: 2,
            },
            Value::Text("ż, %2C ".as_bytes()),
            Value::Text(b""),
            Value::Bytes(&[0, 255]),
            Value::Date(day),
        ]);
        let text = "btrue,i-42,r1e-1,f-1e300,d-5e-2,tż%2C %252C ,t,x00ff,t0001-02-03";
        assert_eq!(key.as_ref().unwrap().to_string(), text);
        assert_eq!(Key::parse(text), key);
    }

    #[test]
    fn what_cannot_go_back_to_db2_is_no_key() {
        for value in [Value::Null, Value::Text(b"a\xFF"), Value::Text(b"a\x1A")] {
            assert_eq!(key(&[Value::Integer(1), value]), None);
        }
        for text in ["", "i1,", "i1.5", "x0", "xż", "ż", "d5"] {
            assert_eq!(Key::parse(text), None, "{text}");
        }
    }
}
