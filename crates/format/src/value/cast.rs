//! Java's conversions between primitive types, as Kafka's `Cast` uses them. Where Java would wrap
//! or saturate, these give an error.

use std::str::FromStr;

use db2stream_config::transforms::CastType;

use super::{Datum, Decimal, ValueError};
use crate::java;

pub(super) fn cast<'a>(
    datum: Datum<'a>,
    target: CastType,
    buffer: &'a mut Vec<u8>,
) -> Result<Datum<'a>, ValueError> {
    Ok(match (target, datum) {
        (CastType::String, Datum::Text(_)) => datum,
        (CastType::String, _) => Datum::written(buffer, |out| java::write_plain(datum, out))?,
        (CastType::Boolean, Datum::Text(text)) => Datum::Boolean(text.eq_ignore_ascii_case("true")),
        (CastType::Boolean, _) => Datum::Boolean(integer(datum, 64)? != 0),
        (CastType::Int8, _) => Datum::Int(integer(datum, 8)?),
        (CastType::Int16, _) => Datum::Int(integer(datum, 16)?),
        (CastType::Int32, _) => Datum::Int(integer(datum, 32)?),
        (CastType::Int64, _) => Datum::Int(integer(datum, 64)?),
        (CastType::Float32, Datum::Float(_)) | (CastType::Float64, Datum::Double(_)) => datum,
        (CastType::Float32, Datum::Double(number)) => Datum::Float(to_float(number)?),
        (CastType::Float64, Datum::Float(number)) => Datum::Double(number.into()),
        (CastType::Float32, Datum::Decimal(number)) => {
            to_float(number.to_double().ok_or(ValueError::OutOfRange)?)?;
            Datum::Float(number.nearest())
        }
        (CastType::Float64, Datum::Decimal(number)) => {
            Datum::Double(number.to_double().ok_or(ValueError::OutOfRange)?)
        }
        (CastType::Float32, Datum::Text(text)) => {
            to_float(parse_double(text)?)?;
            Datum::Float(parse_float(text)?)
        }
        (CastType::Float64, Datum::Text(text)) => Datum::Double(parse_double(text)?),
        (CastType::Float32, _) => Datum::Float(integer(datum, 64)? as f32),
        (CastType::Float64, _) => Datum::Double(integer(datum, 64)? as f64),
    })
}

/// Rounds, but neither to infinity nor to zero.
pub(super) fn to_float(number: f64) -> Result<f32, ValueError> {
    let float = number as f32;
    let is_kept = float.is_finite() == number.is_finite() && (float == 0.0) == (number == 0.0);
    is_kept.then_some(float).ok_or(ValueError::OutOfRange)
}

/// Whether a signed integer of so many bits holds the number.
#[inline(always)]
pub(super) fn fits(number: i64, bits: u32) -> bool {
    number << (64 - bits) >> (64 - bits) == number
}

/// Cuts a fraction off. The rest must fit.
fn integer(datum: Datum<'_>, bits: u32) -> Result<i64, ValueError> {
    let whole = |number: f64| {
        let range = i64::MIN as f64..-(i64::MIN as f64);
        range.contains(&number).then_some(number as i64)
    };
    let number = match datum {
        Datum::Boolean(flag) => Some(flag.into()),
        Datum::Int(number) => Some(number),
        Datum::Float(number) => whole(number.into()),
        Datum::Double(number) => whole(number),
        Datum::Decimal(number) => number.whole(),
        Datum::Text(text) => Some(text.parse().map_err(|_| ValueError::NotANumber)?),
        Datum::Null | Datum::Bytes(_) => return Err(ValueError::WrongType),
    };
    (number.filter(|number| fits(*number, bits))).ok_or(ValueError::OutOfRange)
}

fn parse_double(text: &str) -> Result<f64, ValueError> {
    let number: f64 = parse_float(text)?;
    let is_lost = match Decimal::parse(text.trim().as_bytes()) {
        Some(exact) => exact.to_double().is_none(),
        None => number.is_infinite() && !text.contains("Infinity"),
    };
    (!is_lost).then_some(number).ok_or(ValueError::OutOfRange)
}

fn parse_float<F: FromStr>(text: &str) -> Result<F, ValueError> {
    let text = text.trim_matches(|c| c <= ' ');
    let number = match text.trim_start_matches(['+', '-']) {
        "NaN" | "Infinity" => text,
        digits if digits.starts_with(char::is_alphabetic) => return Err(ValueError::NotANumber),
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text),
    };
    number.parse().map_err(|_| ValueError::NotANumber)
}
