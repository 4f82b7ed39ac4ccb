//! DECIMAL and DECFLOAT.

use std::num::NonZeroU64;

use bigdecimal::num_bigint::Sign;
use bigdecimal::{BigDecimal, RoundingMode, Zero};

use super::Value;
use crate::error::{Result, SqlError, error};

pub fn overflow() -> SqlError {
    error(-413, "22003", &[])
}

/// The stored spelling of a DECFLOAT that is not finite.
pub fn special(text: &str) -> Option<String> {
    let text = text.trim();
    let sign = if text.starts_with('-') { "-" } else { "" };
    let name = match text
        .strip_prefix(['-', '+'])
        .unwrap_or(text)
        .to_ascii_uppercase()
        .as_str()
    {
        "INF" | "INFINITY" => "Infinity",
        "NAN" => "NaN",
        "SNAN" => "sNaN",
        _ => return None,
    };
    Some(format!("{sign}{name}"))
}

pub fn exact(value: &Value) -> Result<BigDecimal> {
    let text = match value {
        Value::Int(number) => return Ok((*number).into()),
        Value::Real(number) => &format!("{number:e}"),
        other => other.text().trim(),
    };
    if special(text).is_some() {
        return Err(overflow());
    }
    let parsed = text
        .parse::<BigDecimal>()
        .ok()
        .filter(|_| !text.contains('_'));
    let number = parsed.ok_or_else(|| error(-420, "22018", &["DECFLOAT"]))?;
    if number.fractional_digit_count().abs() > 7000 {
        return Err(overflow());
    }
    Ok(number)
}

fn sign_and_digits(number: &BigDecimal) -> (&'static str, String) {
    let sign = if number.sign() == Sign::Minus {
        "-"
    } else {
        ""
    };
    (sign, number.as_bigint_and_scale().0.magnitude().to_string())
}

fn with_point(sign: &str, digits: &str, scale: usize) -> String {
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let point = if scale == 0 { "" } else { "." };
    format!("{sign}{whole}{point}{fraction}")
}

/// Cuts surplus fraction digits, as Db2 does, and refuses surplus whole ones.
pub fn decimal(number: &BigDecimal, precision: u8, scale: u8) -> Result<String> {
    let (sign, digits) =
        sign_and_digits(&number.with_scale_round(scale.into(), RoundingMode::Down));
    if digits.len() > precision.into() {
        return Err(overflow());
    }
    Ok(with_point(sign, &digits, scale.into()))
}

/// Rounds half to even and keeps trailing zeros. The text is IEEE 754's scientific string.
pub fn decfloat(number: &BigDecimal, precision: u8) -> Result<String> {
    let (least, greatest) = if precision == 16 {
        (-398, 369)
    } else {
        (-6176, 6111)
    };
    let mut number = number.clone();
    if let Some(limit) = NonZeroU64::new(precision.into()) {
        // Rounding 99..9 up gives one digit more, which a second pass removes.
        while number.digits() > limit.get() {
            number = number.with_precision_round(limit, RoundingMode::HalfEven);
        }
    }
    let exponent = (-number.fractional_digit_count()).clamp(least, greatest);
    let number = number.with_scale_round(-exponent, RoundingMode::HalfEven);
    if !number.is_zero() && number.digits() > precision.into() {
        return Err(overflow());
    }
    let (sign, digits) = sign_and_digits(&number);
    let adjusted = exponent + digits.len() as i64 - 1;
    Ok(if exponent <= 0 && adjusted >= -6 {
        with_point(sign, &digits, exponent.unsigned_abs() as usize)
    } else {
        format!(
            "{}E{adjusted:+}",
            with_point(sign, &digits, digits.len() - 1)
        )
    })
}
