use std::cmp::Ordering;
use std::fmt;

const MAX_WIDTH: usize = 16;

/// A position in Db2's log, such as a COMMITSEQ or an INTENTSEQ.
///
/// It remembers the width at which Db2 stored it (10 or 16 bytes), but compares by value, because
/// IBM widens positions by putting zero bytes in front.
#[derive(Clone, Copy)]
pub struct Lsn {
    bytes: [u8; MAX_WIDTH],
    width: u8,
}

impl Lsn {
    /// The position before every other.
    pub const ZERO: Self = Self::new(0);

    /// A 16-byte position.
    pub const fn new(value: u128) -> Self {
        Self {
            bytes: value.to_be_bytes(),
            width: MAX_WIDTH as u8,
        }
    }

    /// `None` unless there are 1 to 16 bytes.
    #[inline]
    pub fn from_bytes(stored: &[u8]) -> Option<Self> {
        if stored.is_empty() || stored.len() > MAX_WIDTH {
            return None;
        }
        let mut bytes = [0; MAX_WIDTH];
        bytes[MAX_WIDTH - stored.len()..].copy_from_slice(stored);
        Some(Self {
            bytes,
            width: stored.len() as u8,
        })
    }

    /// Reads hex digits, with or without Debezium's colons.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.replace(':', "");
        if !digits.len().is_multiple_of(2) || !digits.bytes().all(|b| b.is_ascii_hexdigit()) {
            return None;
        }
        let bytes = u128::from_str_radix(&digits, 16).ok()?.to_be_bytes();
        Self::from_bytes(&bytes[MAX_WIDTH.checked_sub(digits.len() / 2)?..])
    }

    #[inline]
    pub fn value(self) -> u128 {
        u128::from_be_bytes(self.bytes)
    }

    /// The bytes as Db2 stored them.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[MAX_WIDTH - usize::from(self.width)..]
    }

    /// The same position at another width, or `None` if it does not fit.
    pub fn at_width(self, width: usize) -> Option<Self> {
        Self::from_bytes(&self.bytes[MAX_WIDTH.checked_sub(width)?..]).filter(|cut| *cut == self)
    }

    /// Appends Debezium's spelling: lower-case hex with a colon after the fourth and eighth byte.
    #[inline]
    pub fn write_text(&self, out: &mut Vec<u8>) {
        const HEX: &[u8; 16] = b"0123456789abcdef";
        let mut text = [b':'; 2 * MAX_WIDTH + 2];
        let mut at = 0;
        for (index, byte) in self.as_bytes().iter().enumerate() {
            text[at] = HEX[usize::from(byte >> 4)];
            text[at + 1] = HEX[usize::from(byte & 0xF)];
            at += if index == 3 || index == 7 { 3 } else { 2 };
        }
        out.extend_from_slice(&text[..at]);
    }
}

impl PartialEq for Lsn {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for Lsn {}

impl PartialOrd for Lsn {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Lsn {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.value().cmp(&other.value())
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_text(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_the_stored_width() {
        for text in [
            "00000000:00002f01:00000000000ab4c9",
            "000000c1:d2e3f405:0617",
        ] {
            assert_eq!(Lsn::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn widths_compare_by_value() {
        let narrow = Lsn::from_bytes(&[0, 0, 0, 0, 0, 0, 0, 0, 1, 0]).unwrap();
        assert_eq!(narrow, Lsn::new(256));
        assert!(narrow > Lsn::new(255));
        assert_eq!(
            Lsn::new(256).at_width(10).unwrap().as_bytes(),
            narrow.as_bytes()
        );
        assert_eq!(Lsn::new(1 << 80).at_width(10), None);
    }

    #[test]
    fn other_text_is_no_position() {
        for text in ["", "NULL", "abc", "+1", "é", &"00".repeat(17)] {
            assert_eq!(Lsn::parse(text), None, "{text}");
        }
    }
}
