use std::fmt::LowerExp;
use std::io::{Cursor, Write};

use crate::value::Decimal;

/// `Float.toString` and `Double.toString` of Java 19 and later.
pub(crate) fn write_float<F>(number: F, out: &mut Vec<u8>)
where
    F: ryu::Float + Into<f64> + LowerExp,
{
    let wide: f64 = number.into();
    if wide.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if wide.is_infinite() {
        return out.extend_from_slice(if wide < 0.0 {
            b"-Infinity"
        } else {
            b"Infinity"
        });
    }
    let mut text = ryu::Buffer::new();
    let text = text.format_finite(number).as_bytes();
    if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return out.extend_from_slice(text);
    }
    let mut digits = significant(text);
    if digits.unscaled.abs() < 10 && wide.abs() < 1e-37 {
        // Java shows two digits at least, and among the subnormals the second may not be zero.
        let mut text = Cursor::new([0; 16]);
        if write!(text, "{number:.1e}").is_ok() {
            digits = significant(&text.get_ref()[..text.position() as usize]);
        }
    }
    let places = digits.unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i32;
    let scale = places;
    Decimal { scale, ..digits }.write_plain(out);
    out.extend_from_slice(if places == 0 { b".0E" } else { b"E" });
    super::write_integer((places - digits.scale).into(), out);
}

fn significant(text: &[u8]) -> Decimal {
    Decimal::parse(text).map_or(Decimal::ZERO, Decimal::without_trailing_zeros)
}
