//! Packed decimal and IEEE 754's densely packed decimal, from and to stored text.

/// `text` has the column's full scale, so its digits only need to be aligned right.
pub fn pack(text: &[u8], precision: u8, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + usize::from(precision / 2 + 1), 0);
    let mut digits = text
        .iter()
        .rev()
        .filter(|byte| byte.is_ascii_digit())
        .map(|digit| digit - b'0');
    let mut low = if text.starts_with(b"-") { 0xD } else { 0xC };
    for byte in out[start..].iter_mut().rev() {
        *byte = digits.next().unwrap_or(0) << 4 | low;
        low = digits.next().unwrap_or(0);
    }
}

pub fn unpack(bytes: &[u8], scale: u8) -> String {
    let mut digits = hex::encode(bytes);
    let sign = if matches!(digits.pop(), Some('b' | 'd')) {
        "-"
    } else {
        ""
    };
    format!("{sign}{digits}E-{scale}")
}

/// Groups of three digits, bits of the exponent outside the combination field, and its bias.
fn layout(bytes: usize) -> (u32, u32, i32) {
    if bytes == 8 {
        (5, 8, 398)
    } else {
        (11, 12, 6176)
    }
}

/// Three digits in ten bits. A digit above 7 needs only its low bit, and frees two to say which it is.
fn declet(number: u16) -> u16 {
    let digits = [number / 100, number / 10 % 10, number % 10];
    let [a, b, c] = digits.map(|digit| digit >> 1 & 3);
    let (first, second, indicator) = match digits.map(|digit| digit > 7) {
        [false, false, false] => (a, b, c),
        [false, false, true] => (a, b, 0b100),
        [false, true, false] => (a, c, 0b101),
        [true, false, false] => (c, b, 0b110),
        [true, true, false] => (c, 0b00, 0b111),
        [true, false, true] => (b, 0b01, 0b111),
        [false, true, true] => (a, 0b10, 0b111),
        [true, true, true] => (0, 0b11, 0b111),
    };
    first << 8
        | (digits[0] & 1) << 7
        | second << 5
        | (digits[1] & 1) << 4
        | indicator << 1
        | digits[2] & 1
}

pub fn pack_float(text: &str, bytes: usize, out: &mut Vec<u8>) {
    let (groups, exponent_bits, bias) = layout(bytes);
    let magnitude = text.trim_start_matches('-');
    let top = bytes as u32 * 8 - 8;
    let bits = match magnitude {
        "Infinity" => 0x78 << top,
        "NaN" => 0x7C << top,
        "sNaN" => 0x7E << top,
        _ => {
            let (mantissa, exponent) = magnitude
                .split_once('E')
                .map_or((magnitude, 0), |(m, e)| (m, e.parse().unwrap_or(0)));
            let fraction = mantissa
                .split_once('.')
                .map_or(0, |(_, fraction)| fraction.len() as i32);
            let digits = mantissa.bytes().filter(u8::is_ascii_digit);
            let mut coefficient = digits.fold(0u128, |number, digit| {
                number * 10 + u128::from(digit - b'0')
            });
            let mut bits = 0;
            for group in 0..groups {
                bits |= u128::from(declet((coefficient % 1000) as u16)) << (10 * group);
                coefficient /= 1000;
            }
            let biased = (exponent - fraction + bias) as u128;
            let (high, low) = (biased >> exponent_bits, biased & ((1 << exponent_bits) - 1));
            let combination = if coefficient < 8 {
                high << 3 | coefficient
            } else {
                0b11000 | high << 1 | coefficient & 1
            };
            bits | (combination << exponent_bits | low) << (10 * groups)
        }
    };
    let sign = u128::from(text.starts_with('-')) << (top + 7);
    out.extend_from_slice(&(bits | sign).to_be_bytes()[16 - bytes..]);
}

/// `bytes` are 8 or 16.
pub fn unpack_float(bytes: &[u8]) -> String {
    let (groups, exponent_bits, bias) = layout(bytes.len());
    let bits = bytes
        .iter()
        .fold(0u128, |bits, &byte| bits << 8 | u128::from(byte));
    let sign = if bytes[0] & 0x80 == 0 { "" } else { "-" };
    let (high, lead) = match bytes[0] >> 2 & 0x1F {
        0b11110 => return format!("{sign}Infinity"),
        0b11111 => return format!("{sign}{}", if bytes[0] & 2 == 0 { "NaN" } else { "sNaN" }),
        large @ 0b11000.. => (large >> 1 & 3, 8 | large & 1),
        small => (small >> 3, small & 7),
    };
    let mut coefficient = u128::from(lead);
    for group in (0..groups).rev() {
        let packed = (bits >> (10 * group)) as u16 & 0x3FF;
        coefficient = coefficient * 1000
            + u128::from(
                (0..1000)
                    .find(|&number| declet(number) == packed)
                    .unwrap_or(0),
            );
    }
    let low = (bits >> (10 * groups)) as i32 & ((1 << exponent_bits) - 1);
    format!(
        "{sign}{coefficient}E{}",
        (i32::from(high) << exponent_bits | low) - bias
    )
}
