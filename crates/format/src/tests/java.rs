//! The expected texts and numbers are what Java's own classes give.

use db2stream_config::transforms::{CastType, DatePattern};

use crate::java;
use crate::value::{Constant, Decimal, Op, ValueError};

fn spelled(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).unwrap()
}

fn decimal(text: &str) -> Decimal {
    Decimal::parse(text.as_bytes()).unwrap()
}

#[test]
fn floats_change_to_an_exponent_where_javas_do() {
    for text in [
        "0.0",
        "-0.0",
        "0.001",
        "9.99E-4",
        "100.0",
        "9999999.0",
        "1.0E7",
        "-1.25E21",
        "2.0E23",
        "1.7976931348623157E308",
        "4.9E-324",
        "9.9E-324",
        "1.0E-300",
    ] {
        assert_eq!(
            spelled(|out| java::write_float(text.parse::<f64>().unwrap(), out)),
            text
        );
    }
    for text in [
        "0.001",
        "0.3",
        "1.0E7",
        "1.6777216E7",
        "3.4028235E38",
        "1.4E-45",
    ] {
        assert_eq!(
            spelled(|out| java::write_float(text.parse::<f32>().unwrap(), out)),
            text
        );
    }
}

#[test]
fn decimals_keep_their_spelling() {
    for text in [
        "0",
        "-1.50",
        "0.000001",
        "1E-7",
        "0E-8",
        "-1.230E-9",
        "1.2E+5",
    ] {
        assert_eq!(spelled(|out| decimal(text).write_java(out)), text);
    }
    for text in ["", "-", ".", "1.2.3", "1e", "1E9999", "x", &"9".repeat(40)] {
        assert_eq!(Decimal::parse(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn every_pattern_letter_is_written() {
    let pattern = "G yyyy yy YYYY-ww W F u D MMM MMMM E EEEE hh K kk a S z Z X ''d'h'";
    let pattern = DatePattern::parse(pattern).unwrap();
    for (millis, expected) in [
        (
            1_735_606_923_004,
            "AD 2024 24 2025-01 5 5 2 366 Dec December Tue Tuesday 01 1 01 AM 4 UTC +0000 Z '31h",
        ),
        (
            -62_135_596_800_000,
            "AD 0001 01 0001-02 2 1 1 3 Jan January Mon Monday 12 0 24 AM 0 UTC +0000 Z '3h",
        ),
        (
            -12_219_292_800_001,
            "AD 1582 82 1582-40 1 1 4 277 Oct October Thu Thursday 11 11 23 PM 999 UTC +0000 Z '4h",
        ),
    ] {
        assert_eq!(
            spelled(|out| java::write_date(&pattern.0, millis, out)),
            expected
        );
    }
}

#[test]
fn dates_are_read_leniently() {
    for (pattern, text, expected) in [
        ("yyyyMMddHHmm", "202402301230x", Some(1_709_296_200_000)),
        (
            "d MMM yyyy h:mm a",
            "3 march 1500 12:05 am",
            Some(-14_825_634_900_000),
        ),
        (
            "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
            "2020-01-01T00:00:00.5-02:30",
            Some(1_577_845_800_005),
        ),
        ("HH:mm z", "01:00 GMT+01:00", Some(0)),
        ("yy", "00", Some(946_684_800_000)),
        ("yyyy-MM", "2020/01", None),
        ("yyyy", "é", None),
    ] {
        assert_eq!(
            java::parse_date(&DatePattern::parse(pattern).unwrap(), text),
            expected,
            "{text}"
        );
    }
}

#[test]
fn casts_cut_fractions_and_parse_as_java_does_but_never_wrap() {
    let text = |text: &str| Constant::Text(text.into());
    for (value, target, expected) in [
        (
            Constant::Int(300),
            CastType::Int8,
            Err(ValueError::OutOfRange),
        ),
        (
            Constant::Double(1e10),
            CastType::Int16,
            Err(ValueError::OutOfRange),
        ),
        (
            Constant::Decimal(decimal("-7.9")),
            CastType::Int64,
            Ok(Constant::Int(-7)),
        ),
        (
            Constant::Double(0.5),
            CastType::Boolean,
            Ok(Constant::Boolean(false)),
        ),
        (text("TRUE"), CastType::Boolean, Ok(Constant::Boolean(true))),
        (text(" 1.5f "), CastType::Float64, Ok(Constant::Double(1.5))),
        (text("inf"), CastType::Float64, Err(ValueError::NotANumber)),
        (text("300"), CastType::Int8, Err(ValueError::OutOfRange)),
        (
            text("1e999"),
            CastType::Float64,
            Err(ValueError::OutOfRange),
        ),
        (
            Constant::Bytes(vec![0xFF]),
            CastType::String,
            Ok(text("/w==")),
        ),
    ] {
        assert_eq!(value.after(&Op::Cast(target)), expected, "{value:?}");
    }
}
