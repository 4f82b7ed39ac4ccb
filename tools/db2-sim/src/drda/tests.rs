use super::decimal::{pack, pack_float, unpack, unpack_float};
use super::frame::{Reply, Severity, read_chain, split};
use crate::types::Type;
use crate::types::cast::from_display;

#[test]
fn packed_decimals() {
    for (text, precision, expected) in [
        ("-12.34", 5, "01234d"),
        ("0.50", 2, "050c"),
        ("0.123", 3, "123c"),
    ] {
        let mut packed = Vec::new();
        pack(text.as_bytes(), precision, &mut packed);
        assert_eq!(hex::encode(packed), expected);
    }
    assert_eq!(unpack(&[0x01, 0x23, 0x4D], 2), "-01234E-2");
}

#[test]
fn decfloats_have_the_ieee_encoding() {
    for (text, digits, expected) in [
        ("-7.50", 16, "a2300000000003d0"),
        ("9.999999999999999E+384", 16, "77fcff3fcff3fcff"),
        ("1E-398", 16, "0000000000000001"),
        ("-Infinity", 16, "f800000000000000"),
        ("NaN", 16, "7c00000000000000"),
        ("1", 34, "22080000000000000000000000000001"),
    ] {
        let mut packed = Vec::new();
        pack_float(text, expected.len() / 2, &mut packed);
        assert_eq!(hex::encode(&packed), expected);
        assert_eq!(
            from_display(&unpack_float(&packed), Type::DecFloat(digits)),
            Ok(text.into())
        );
    }
}

#[test]
fn long_objects_are_cut_into_segments_and_joined_again() {
    for size in [0, 32_757, 32_758, 32_763, 32_764, 200_000] {
        let body: Vec<u8> = (0..size).map(|at| at as u8).collect();
        let mut reply = Reply::default();
        reply.message(1, Severity::Info, &[]);
        reply.object(2, &body);
        reply.object(3, &[7]);
        let chain = read_chain(&mut &reply.bytes[..]).unwrap();
        assert!(
            chain[0].objects == [(2, body), (3, vec![7])],
            "{size} bytes"
        );
    }
}

#[test]
fn broken_frames_are_errors() {
    for frame in [
        &b"GET / HTTP/1.1"[..],
        &[0, 2, 0xD0, 1, 0, 1],
        &[0, 99, 0xD0, 1, 0, 1, 0],
    ] {
        assert!(read_chain(&mut &frame[..]).is_err());
    }
    assert!(split(&[0, 2, 0, 1]).is_err());
    assert!(split(&[0, 9, 0, 1, 0]).is_err());
}
