//! Values as Java's library spells them, in UTC and in English.

mod calendar;
mod date_format;
mod date_parse;
mod float;
mod hash;

pub(crate) use date_format::{write_connect_date, write_date, write_util_date};
pub(crate) use date_parse::{can_parse, parse_date};
pub(crate) use float::write_float;
pub(crate) use hash::{hash_code, murmur};

use crate::value::Datum;

/// `toString`, but bytes in Base64.
pub(crate) fn write_plain(datum: Datum<'_>, out: &mut Vec<u8>) {
    match datum {
        Datum::Null => out.extend_from_slice(b"null"),
        Datum::Boolean(flag) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
        Datum::Int(number) => write_integer(number, out),
        Datum::Float(number) => write_float(number, out),
        Datum::Double(number) => write_float(number, out),
        Datum::Decimal(number) => number.write_java(out),
        Datum::Text(text) => out.extend_from_slice(text.as_bytes()),
        Datum::Bytes(bytes) => base64_simd::STANDARD.encode_append(bytes, out),
    }
}

#[inline]
pub(crate) fn write_integer(number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// With zeros in front, up to `width` digits.
pub(crate) fn write_padded(number: i64, width: usize, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number.unsigned_abs()).as_bytes();
    out.extend((number < 0).then_some(b'-'));
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}
