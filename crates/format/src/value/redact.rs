//! Debezium's truncation and hashing of column values.

use std::fmt;
use std::sync::Arc;

use db2stream_config::{HashAlgorithm, HashVersion, Secret};
use openssl::hash::{Hasher, MessageDigest};
use parking_lot::Mutex;

use super::{Datum, ValueError};

/// Keeps `length` bytes, or `length` UTF-16 units of text less half a surrogate pair.
pub(super) fn truncate(datum: Datum<'_>, length: usize) -> Datum<'_> {
    match datum {
        Datum::Bytes(bytes) => Datum::Bytes(&bytes[..length.min(bytes.len())]),
        Datum::Text(text) if text.len() > length => {
            let mut units = 0;
            let cut = text.char_indices().find(|(_, c)| {
                units += c.len_utf16();
                units > length
            });
            Datum::Text(cut.map_or(text, |(at, _)| &text[..at]))
        }
        _ => datum,
    }
}

/// A salted hash in hex, cut to the column's length.
#[derive(Clone)]
pub(crate) struct Digest {
    // Shared by the plans of one table, which all run on one thread.
    hasher: Arc<Mutex<Hasher>>,
    salt: Secret,
    version: HashVersion,
    length: usize,
}

impl Digest {
    pub fn new(
        algorithm: HashAlgorithm,
        salt: &Secret,
        version: HashVersion,
        length: usize,
    ) -> Result<Self, ValueError> {
        let hasher = MessageDigest::from_name(algorithm.openssl_name())
            .and_then(|digest| Hasher::new(digest).ok())
            .ok_or(ValueError::DigestFailed)?;
        Ok(Self {
            hasher: Arc::new(Mutex::new(hasher)),
            salt: salt.clone(),
            version,
            length,
        })
    }

    /// Whether 64 bits of it are kept. With fewer, a large table has values with one hash.
    pub(super) fn tells_values_apart(&self) -> bool {
        self.length >= 16
    }

    pub(super) fn hash<'a>(
        &self,
        text: &str,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Datum<'a>, ValueError> {
        const HEX: &[u8; 16] = b"0123456789abcdef";
        let input = match self.version {
            HashVersion::V1 => serialize(text, buffer),
            HashVersion::V2 => text.as_bytes(),
        };
        let mut hasher = self.hasher.lock();
        let digest = hasher
            .update(self.salt.expose().as_bytes())
            .and_then(|()| hasher.update(input))
            .and_then(|()| hasher.finish())
            .map_err(|_| ValueError::DigestFailed)?;
        let nibbles = digest.iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
        Datum::written(buffer, |out| {
            out.extend(nibbles.take(self.length).map(|n| HEX[usize::from(n)]));
        })
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Digest").finish_non_exhaustive()
    }
}

/// What Java's `ObjectOutputStream` writes for a string: a header, then modified UTF-8.
fn serialize<'a>(text: &str, out: &'a mut Vec<u8>) -> &'a [u8] {
    let width = |unit: u16| match unit {
        1..0x80 => 1,
        0 | 0x80..0x800 => 2,
        _ => 3,
    };
    let length: u64 = text.encode_utf16().map(width).sum();
    out.clear();
    out.extend([0xAC, 0xED, 0, 5]);
    match u16::try_from(length) {
        Ok(short) => out.extend([0x74].into_iter().chain(short.to_be_bytes())),
        Err(_) => out.extend([0x7C].into_iter().chain(length.to_be_bytes())),
    }
    for unit in text.encode_utf16() {
        let tail = |shift: u16| 0x80 | (unit >> shift & 0x3F) as u8;
        match width(unit) {
            1 => out.push(unit as u8),
            2 => out.extend([0xC0 | (unit >> 6) as u8, tail(0)]),
            _ => out.extend([0xE0 | (unit >> 12) as u8, tail(6), tail(0)]),
        }
    }
    out
}
