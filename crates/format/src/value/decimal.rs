use std::io::{Cursor, Write};
use std::str::FromStr;

/// `unscaled` times ten to the power of `-scale`, like Java's `BigDecimal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Decimal {
    pub unscaled: i128,
    pub scale: i32,
}

/// Beyond the exponents of DECFLOAT(34), which run from -6176 to 6144.
const MAX_SCALE: i32 = 6200;
/// Holds an `i128` times ten to the power of `MAX_SCALE`.
const LIMBS: usize = 650;

impl Decimal {
    pub const ZERO: Self = Self {
        unscaled: 0,
        scale: 0,
    };

    /// Reads digits with an optional sign, point and exponent, and keeps every digit.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (mantissa, exponent) = match text.iter().position(|b| matches!(b, b'e' | b'E')) {
            Some(at) => (&text[..at], str::from_utf8(&text[at + 1..]).ok()?),
            None => (text, "0"),
        };
        let negative = mantissa.first() == Some(&b'-');
        let signed = negative || mantissa.first() == Some(&b'+');
        let (mut unscaled, mut fraction_digits, mut any_digit) = (0_i128, None, false);
        for &byte in &mantissa[usize::from(signed)..] {
            match (byte, &mut fraction_digits) {
                (b'.', None) => fraction_digits = Some(0_i32),
                (b'0'..=b'9', count) => {
                    unscaled = unscaled
                        .checked_mul(10)?
                        .checked_add((byte - b'0').into())?;
                    *count = count.map(|count| count.saturating_add(1));
                    any_digit = true;
                }
                _ => return None,
            }
        }
        let scale = fraction_digits
            .unwrap_or(0)
            .checked_sub(exponent.parse().ok()?)?;
        (any_digit && (-MAX_SCALE..=MAX_SCALE).contains(&scale)).then_some(Self {
            unscaled: if negative { -unscaled } else { unscaled },
            scale,
        })
    }

    pub fn without_trailing_zeros(mut self) -> Self {
        if self.unscaled == 0 {
            return Self::ZERO;
        }
        while self.unscaled % 10 == 0 && self.scale > -MAX_SCALE {
            self.unscaled /= 10;
            self.scale -= 1;
        }
        self
    }

    /// Rounds half to even; `None` on overflow.
    pub fn rounded_to(self, scale: i32) -> Option<Self> {
        let factor = 10_i128.checked_pow(scale.abs_diff(self.scale))?;
        let unscaled = if scale >= self.scale {
            self.unscaled.checked_mul(factor)?
        } else {
            let (whole, rest) = (self.unscaled / factor, (self.unscaled % factor).abs());
            let away = rest > factor / 2 || (rest == factor / 2 && whole % 2 != 0);
            whole + if away { self.unscaled.signum() } else { 0 }
        };
        Some(Self { unscaled, scale })
    }

    /// `None` if digits would be lost.
    #[inline]
    pub fn exactly_at(self, scale: i32) -> Option<Self> {
        if scale == self.scale {
            return Some(self);
        }
        self.rounded_to(scale)
            .filter(|rounded| rounded.without_trailing_zeros() == self.without_trailing_zeros())
    }

    /// Without its fraction; `None` beyond 64 bits.
    pub fn whole(self) -> Option<i64> {
        let factor = 10_i128.checked_pow(self.scale.unsigned_abs());
        let whole = match self.scale {
            _ if self.unscaled == 0 => 0,
            ..0 => self.unscaled.checked_mul(factor?)?,
            _ => factor.map_or(0, |factor| self.unscaled / factor),
        };
        whole.try_into().ok()
    }

    /// Whether it is the upper or the lower end of DECFLOAT(16) or DECFLOAT(34). As a double, that
    /// stays the end of the range, which is infinity.
    pub fn is_largest_decfloat(self) -> bool {
        let ends = [(10_u128.pow(16) - 1, -369), (10_u128.pow(34) - 1, -6111)];
        ends.contains(&(self.unscaled.unsigned_abs(), self.scale))
    }

    /// The nearest double; `None` if that is infinite, or zero for a number that is not.
    pub fn to_double(self) -> Option<f64> {
        let number: f64 = self.nearest();
        (number.is_finite() && (number != 0.0 || self.unscaled == 0)).then_some(number)
    }

    /// The nearest `f32` or `f64`.
    pub fn nearest<F: FromStr + Default>(self) -> F {
        let mut text = Cursor::new([0; 64]);
        let written = write!(text, "{}e{}", self.unscaled, -i64::from(self.scale)).ok();
        let text = &text.get_ref()[..text.position() as usize];
        let parsed = written.and_then(|()| str::from_utf8(text).ok()?.parse().ok());
        parsed.unwrap_or_default()
    }

    /// `BigDecimal.toPlainString`.
    pub fn write_plain(self, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(self.unscaled.unsigned_abs()).as_bytes();
        let shift = self.scale.unsigned_abs() as usize;
        if self.unscaled < 0 {
            out.push(b'-');
        }
        if self.scale <= 0 {
            out.extend_from_slice(digits);
            if self.unscaled != 0 {
                out.resize(out.len() + shift, b'0');
            }
        } else {
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(shift));
            out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
            out.push(b'.');
            out.resize(out.len() + shift - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }

    /// `BigDecimal.toString`, which has an exponent for tiny numbers and negative scales.
    pub fn write_java(self, out: &mut Vec<u8>) {
        let places = self.unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i32;
        let exponent = places - self.scale;
        if self.scale >= 0 && exponent >= -6 {
            return self.write_plain(out);
        }
        let scale = places;
        Self { scale, ..self }.write_plain(out);
        out.extend_from_slice(if exponent > 0 { b"E+" } else { b"E" });
        out.extend_from_slice(itoa::Buffer::new().format(exponent).as_bytes());
    }

    /// Lends the unscaled value in the fewest big-endian two's-complement bytes. A negative scale
    /// is multiplied out first.
    #[inline]
    pub fn with_bytes<T>(self, consume: impl FnOnce(&[u8]) -> T) -> T {
        if self.scale >= 0 {
            let magnitude = self.unscaled ^ (self.unscaled >> 127);
            let spare = (magnitude.leading_zeros() as usize - 1) / 8;
            return consume(&self.unscaled.to_be_bytes()[spare..]);
        }
        self.with_multiplied_bytes(consume)
    }

    #[inline(never)]
    fn with_multiplied_bytes<T>(self, consume: impl FnOnce(&[u8]) -> T) -> T {
        let mut exponent = self.scale.max(-MAX_SCALE).unsigned_abs();
        // A decimal digit takes less than 10/3 bits.
        let count = 5 + exponent as usize * 10 / 96;
        let mut limbs = [0_u32; LIMBS];
        let limbs = &mut limbs[..count];
        for (index, limb) in limbs.iter_mut().enumerate() {
            *limb = (self.unscaled >> (32 * index).min(127)) as u32;
        }
        while exponent > 0 {
            let step = exponent.min(9);
            let mut carry = 0;
            for limb in limbs.iter_mut() {
                carry += u64::from(*limb) * 10_u64.pow(step);
                *limb = carry as u32;
                carry >>= 32;
            }
            exponent -= step;
        }
        let mut bytes = [0; 4 * LIMBS];
        for (chunk, limb) in bytes.chunks_exact_mut(4).zip(limbs.iter().rev()) {
            chunk.copy_from_slice(&limb.to_be_bytes());
        }
        let mut bytes = &bytes[..4 * count];
        while let [0, 0..0x80, ..] | [0xFF, 0x80..=0xFF, ..] = bytes {
            bytes = &bytes[1..];
        }
        consume(bytes)
    }
}
