use db2stream_config::transforms::{CastType, DatePattern, UnixPrecision};

use super::cast::cast;
use super::redact::truncate;
use super::{Constant, Datum, Digest, MILLIS_PER_DAY, ValueError, ZoneShift};
use crate::java;

/// Something that a column rule or a transform does to one value. Only `OrElse` changes a null.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    OrElse(Constant),
    Replace(Constant),
    Truncate(usize),
    Hash(Digest),
    /// Tells the guards that a script replaces the value. Records are written without it.
    Script,
    /// Applies the operation to any value but this one.
    Unless(Constant, Box<Op>),
    /// Fails on this placeholder of a value that is unavailable.
    Refuse(Constant),
    Cast(CastType),
    /// Spells a Connect date or time with this many milliseconds to the unit, as `Cast` does.
    FormatInstant(i64),
    Timestamp {
        from: Instant,
        to: Instant,
    },
    Zone(ZoneShift),
    /// The field `scale` of a variable-scale decimal.
    Scale,
    /// Its field `value`.
    Unscaled,
}

/// A form in which `TimestampConverter` takes or gives a point in time.
#[derive(Clone, Debug)]
pub(crate) enum Instant {
    Text(DatePattern),
    Unix(UnixPrecision),
    Date,
    Time,
    Timestamp,
}

impl Op {
    pub fn apply<'a>(
        &'a self,
        datum: Datum<'a>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Datum<'a>, ValueError> {
        match (self, datum) {
            (Self::OrElse(default), Datum::Null) => Ok(default.datum()),
            (Self::OrElse(_) | Self::Script, _) | (_, Datum::Null) => Ok(datum),
            (Self::Replace(replacement), _) => Ok(replacement.datum()),
            (Self::Truncate(length), _) => Ok(truncate(datum, *length)),
            (Self::Hash(digest), Datum::Text(text)) => digest.hash(text, buffer),
            (Self::Unless(spared, _), _) if spared.datum() == datum => Ok(datum),
            (Self::Unless(_, op), _) => op.apply(datum, buffer),
            (Self::Refuse(placeholder), _) if placeholder.datum() == datum => {
                Err(ValueError::Unavailable)
            }
            (Self::Refuse(_), _) => Ok(datum),
            (Self::Cast(target), _) => cast(datum, *target, buffer),
            (Self::FormatInstant(millis_per_unit), Datum::Int(units)) => {
                Datum::written(buffer, |out| {
                    java::write_connect_date(units.saturating_mul(*millis_per_unit), out);
                })
            }
            (Self::Timestamp { from, to }, _) => to.write(from.read(datum)?, buffer),
            (Self::Zone(shift), _) => shift.apply(datum, buffer),
            (Self::Scale, Datum::Decimal(number)) => Ok(Datum::Int(number.scale.max(0).into())),
            (Self::Unscaled, Datum::Decimal(number)) => {
                number.with_bytes(|bytes| bytes.clone_into(buffer));
                Ok(Datum::Bytes(buffer))
            }
            (Self::Hash(_) | Self::FormatInstant(_) | Self::Scale | Self::Unscaled, _) => {
                Err(ValueError::WrongType)
            }
        }
    }
}

fn times(number: i64, factor: i64) -> Result<i64, ValueError> {
    number.checked_mul(factor).ok_or(ValueError::OutOfRange)
}

// Java's `TimeUnit` rounds towards zero. Where it would saturate, this gives an error.
impl Instant {
    fn read(&self, datum: Datum<'_>) -> Result<i64, ValueError> {
        Ok(match (self, datum) {
            (Self::Text(pattern), Datum::Text(text)) => {
                java::parse_date(pattern, text).ok_or(ValueError::NotATimestamp)?
            }
            (Self::Unix(precision), Datum::Int(number)) => match precision {
                UnixPrecision::Seconds => times(number, 1_000)?,
                UnixPrecision::Milliseconds => number,
                UnixPrecision::Microseconds => number / 1_000,
                UnixPrecision::Nanoseconds => number / 1_000_000,
            },
            (Self::Date, Datum::Int(days)) => days.saturating_mul(MILLIS_PER_DAY),
            (Self::Time | Self::Timestamp, Datum::Int(millis)) => millis,
            _ => return Err(ValueError::WrongType),
        })
    }

    fn write<'a>(&self, millis: i64, buffer: &'a mut Vec<u8>) -> Result<Datum<'a>, ValueError> {
        Ok(Datum::Int(match self {
            Self::Text(pattern) => {
                return Datum::written(buffer, |out| java::write_date(&pattern.0, millis, out));
            }
            Self::Unix(UnixPrecision::Seconds) => millis / 1_000,
            Self::Unix(UnixPrecision::Milliseconds) | Self::Timestamp => millis,
            Self::Unix(UnixPrecision::Microseconds) => times(millis, 1_000)?,
            Self::Unix(UnixPrecision::Nanoseconds) => times(millis, 1_000_000)?,
            Self::Date => i32::try_from(millis.div_euclid(MILLIS_PER_DAY))
                .map_err(|_| ValueError::OutOfRange)?
                .into(),
            Self::Time => millis.rem_euclid(MILLIS_PER_DAY),
        }))
    }
}

impl Constant {
    pub fn after(&self, op: &Op) -> Result<Self, ValueError> {
        op.apply(self.datum(), &mut Vec::new())
            .map(Datum::to_constant)
    }
}
