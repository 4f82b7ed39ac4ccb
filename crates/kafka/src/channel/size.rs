//! The size of a record on the wire, which a broker compares with its limit.

use db2stream_model::Record;

const BATCH_HEADER: usize = 61;
/// A record's attributes, and its time and offset within a batch that it starts.
const FIXED_PARTS: usize = 3;

/// The size of an uncompressed batch that holds just this record. A batch of several is smaller
/// than the sum of these.
#[inline]
pub(crate) fn as_a_batch(record: &Record<'_>) -> usize {
    let bytes = |part: Option<&[u8]>| prefixed(part.map_or(0, <[u8]>::len));
    let headers: usize = record
        .headers
        .iter()
        .map(|header| prefixed(header.name.len()) + bytes(header.value))
        .sum();
    let body = FIXED_PARTS
        + bytes(record.key)
        + bytes(record.value)
        + varint(record.headers.len())
        + headers;
    BATCH_HEADER + prefixed(body)
}

#[inline]
fn prefixed(length: usize) -> usize {
    varint(length) + length
}

/// Kafka's varints carry a sign bit and seven bits a byte.
#[inline]
fn varint(number: usize) -> usize {
    (number << 1 | 1).ilog2() as usize / 7 + 1
}
