//! Java's conversions between primitive types, as Kafka's `Cast` uses them.

use std::str::FromStr;

use db2stream_config::transforms::CastType;

use super::{Datum, ValueError};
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
        (CastType::Float32, Datum::Double(number)) => Datum::Float(number as f32),
        (CastType::Float64, Datum::Float(number)) => Datum::Double(number.into()),
        (CastType::Float32, Datum::Decimal(number)) => Datum::Float(number.nearest()),
        (CastType::Float64, Datum::Decimal(number)) => Datum::Double(number.nearest()),
        (CastType::Float32, Datum::Text(text)) => Datum::Float(parse_float(text)?),
        (CastType::Float64, Datum::Text(text)) => Datum::Double(parse_float(text)?),
        (CastType::Float32, _) => Datum::Float(integer(datum, 64)? as f32),
        (CastType::Float64, _) => Datum::Double(integer(datum, 64)? as f64),
    })
}

/// Numbers keep their low bits, floating-point ones after saturating; text must fit.
fn integer(datum: Datum<'_>, bits: u32) -> Result<i64, ValueError> {
    let narrow = |number: i64| number << (64 - bits) >> (64 - bits);
    let saturate = |number: f64| match bits {
        64 => number as i64,
        _ => (number as i32).into(),
    };
    Ok(narrow(match datum {
        Datum::Boolean(flag) => flag.into(),
        Datum::Int(number) => number,
        Datum::Float(number) => saturate(number.into()),
        Datum::Double(number) => saturate(number),
        Datum::Decimal(number) => number.wrapped_whole(),
        Datum::Text(text) => {
            let fitting = text
                .parse()
                .ok()
                .filter(|number| narrow(*number) == *number);
            fitting.ok_or(ValueError::NotANumber)?
        }
        Datum::Null | Datum::Bytes(_) => return Err(ValueError::WrongType),
    }))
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
