//! Bytes to text, however an editor saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::document::Unreadable;

const MAX_BYTES: u64 = 4 << 20;

pub(super) struct Decoded {
    /// Without a byte order mark, and with `\n` for every line end.
    pub text: String,
    /// Set when the bytes were read as Latin-1, which only properties may be.
    pub not_unicode: Option<Unreadable>,
}

/// Reads at most 4 MiB, so that a wrong path to a dump or a device ends at once.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("the file cannot be read: {error}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err("the file is larger than 4 MiB; check that it is the right one".into());
    }
    Ok(bytes)
}

pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let decoded = decode(&read_bytes(path)?);
    decoded
        .map(|decoded| decoded.text)
        .map_err(|error| error.cause)
}

pub(super) fn decode(bytes: &[u8]) -> Result<Decoded, Unreadable> {
    let mut not_unicode = None;
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            Err(error) => {
                let valid = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
                let cause = "this is not UTF-8; save the file as UTF-8";
                let error = Unreadable::at_offset(&valid, valid.len(), cause);
                // Where Latin-1 has control codes, code pages differ and a guess could be wrong.
                if !valid.is_ascii() || bytes.iter().any(|byte| (0x80..0xA0).contains(byte)) {
                    return Err(error);
                }
                not_unicode = Some(error);
                bytes.iter().copied().map(char::from).collect()
            }
        },
    };
    if text.contains('\0') {
        let cause = "the file is not text in UTF-8 or UTF-16; check that it is the right one";
        return Err(Unreadable::new(cause));
    }
    let text = text
        .trim_start_matches('\u{FEFF}')
        .trim_end_matches('\u{1A}');
    Ok(Decoded {
        text: text.replace("\r\n", "\n").replace('\r', "\n"),
        not_unicode,
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Unreadable> {
    let (pairs, rest) = bytes.as_chunks();
    let units: Vec<_> = pairs.iter().copied().map(unit).collect();
    let text = String::from_utf16(&units).ok().filter(|_| rest.is_empty());
    text.ok_or_else(|| Unreadable::new("the file is damaged UTF-16; save it as UTF-8"))
}
