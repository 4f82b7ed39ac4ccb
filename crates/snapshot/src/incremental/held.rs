//! The rows that are read and wait for Capture, oldest first.
//!
//! Most of them wait in a temporary file. Memory has a Bloom filter for each read, and the changes that
//! passed it. Those are applied when the rows are sent, or earlier if they take too much room.

use std::collections::VecDeque;
use std::io;

use db2stream_db2::SourceTable;
use db2stream_model::{Change, ChangeBatch, Error, Result, Row, Rows};
use xxhash_rust::xxh3::xxh3_64;

use super::spill::{Block, Spill};
use super::window::{Matching, Window, images};

/// No more is read beyond any of these. Each read has a filter to look into, of four bytes a row.
const MOST_BYTES: usize = 256 << 20;
const MOST_READS: usize = 256;
const MOST_ROWS: usize = 2 << 20;
/// For rows, before the file is used. One read stays in memory whatever its size.
const MEMORY_BYTES: usize = 1 << 20;
/// For rows, if there can be no file.
const BYTES_WITHOUT_FILE: usize = 8 << 20;
/// For the changes that are not applied yet.
const CHANGE_BYTES: usize = 2 << 20;

pub struct HeldRows {
    matching: Matching,
    reads: VecDeque<Read>,
    store: Store,
    change_bytes: usize,
    key: Vec<u8>,
    /// What [`Self::observe`] has met. The next [`Self::take`] returns it.
    failure: Option<Error>,
}

struct Read {
    packed: Packed,
    rows: usize,
    identities: BloomFilter,
    changes: ChangeBatch,
}

enum Packed {
    InMemory(Vec<u8>),
    Spilled(Block),
}

#[derive(Default)]
struct Store {
    spill: Option<Spill>,
    cannot_spill: bool,
    bytes: usize,
    bytes_in_memory: usize,
}

impl HeldRows {
    /// With `keeps_changed_rows`, for settings under which a change may get no record of its own, a
    /// changed row goes out with its new values in place of being left out.
    pub fn new(source: &SourceTable, keeps_changed_rows: bool) -> Self {
        Self {
            matching: Matching::new(source, keeps_changed_rows),
            reads: VecDeque::new(),
            store: Store::default(),
            change_bytes: 0,
            key: Vec::new(),
            failure: None,
        }
    }

    pub fn keeps_changed_rows(&self) -> bool {
        self.matching.keeps_changed_rows
    }

    pub fn has_room(&self) -> bool {
        let rows: usize = self.reads.iter().map(|read| read.rows).sum();
        self.reads.len() < MOST_READS && rows < MOST_ROWS && self.store.has_room()
    }

    pub fn clear(&mut self) {
        self.reads.clear();
        (self.store, self.change_bytes, self.failure) = (Store::default(), 0, None);
    }

    /// Takes rows that have just been read from `source`.
    pub fn hold(&mut self, source: &SourceTable, rows: Rows) {
        let mut identities = BloomFilter::for_rows(rows.len());
        let (mut bytes, count) = (Vec::with_capacity(rows.byte_size()), rows.len());
        for (row, targets) in rows.iter().map(|row| source.targets_of(row)) {
            identities.add(xxh3_64(self.matching.identify(row, &mut self.key)));
            self.matching.pack(row, targets, false, &mut bytes);
        }
        drop(rows);
        self.reads.push_back(Read {
            packed: self.store.put(bytes),
            rows: count,
            identities,
            changes: ChangeBatch::default(),
        });
    }

    /// Takes every change of the table that is sent. It returns no error, since the change must go out.
    pub fn observe(&mut self, change: Change<Row<'_>>) {
        if self.reads.is_empty() || self.failure.is_some() {
            return;
        }
        let hashes = images(change.operation)
            .map(|row| Some(xxh3_64(self.matching.identify(row?, &mut self.key))));
        for read in &mut self.reads {
            if (hashes.iter().flatten()).any(|&hash| read.identities.may_have(hash)) {
                let before = read.changes.byte_size();
                read.changes.push(change);
                self.change_bytes += read.changes.byte_size() - before;
            }
        }
        while self.change_bytes > CHANGE_BYTES && self.failure.is_none() {
            let places = 0..self.reads.len();
            let fullest = places.max_by_key(|&at| self.reads[at].changes.byte_size());
            self.failure = self.apply_changes(fullest.unwrap_or_default()).err();
        }
    }

    /// The rows of the oldest read, as all changes since have left them.
    pub fn take(&mut self) -> Result<Window> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let window = self.open(0)?;
        self.reads.pop_front();
        Ok(window)
    }

    fn apply_changes(&mut self, at: usize) -> Result<()> {
        let bytes = self.open(at)?.pack(&self.matching);
        self.reads[at].packed = self.store.put(bytes);
        Ok(())
    }

    /// Leaves the read without rows or changes.
    fn open(&mut self, at: usize) -> Result<Window> {
        let Some(read) = self.reads.get_mut(at) else {
            return Ok(Window::default());
        };
        let packed = std::mem::replace(&mut read.packed, Packed::InMemory(Vec::new()));
        let changes = std::mem::take(&mut read.changes);
        self.change_bytes -= changes.byte_size();
        let unpacked = self.store.take(packed).and_then(|bytes| {
            Window::unpack(&self.matching, &bytes).ok_or(io::ErrorKind::InvalidData.into())
        });
        let mut window = unpacked.map_err(|error| {
            let error = Error::transient(
                format!("cannot read the rows of an incremental snapshot back from a temporary file: {error}"),
                "Check the disk of TMPDIR. The rows are read from Db2 again.",
            );
            self.failure.insert(error).clone()
        })?;
        window.apply(&self.matching, &changes);
        Ok(window)
    }
}

impl Store {
    fn has_room(&self) -> bool {
        self.bytes < MOST_BYTES
            && !(self.cannot_spill && self.bytes_in_memory >= BYTES_WITHOUT_FILE)
    }

    fn put(&mut self, mut bytes: Vec<u8>) -> Packed {
        let fits = self.bytes == 0 || self.bytes_in_memory + bytes.len() <= MEMORY_BYTES;
        self.bytes += bytes.len();
        if !fits && !self.cannot_spill {
            match self.spill().and_then(|spill| spill.put(&bytes)) {
                Ok(block) => return Packed::Spilled(block),
                Err(error) => {
                    self.cannot_spill = true;
                    tracing::warn!(
                        "The incremental snapshot reads less far ahead of Capture, because it cannot write a temporary \
                         file: {error}. Point TMPDIR at a writable folder with {} MiB of room.",
                        MOST_BYTES >> 20
                    );
                }
            }
        }
        self.bytes_in_memory += bytes.len();
        bytes.shrink_to_fit();
        Packed::InMemory(bytes)
    }

    fn take(&mut self, packed: Packed) -> io::Result<Vec<u8>> {
        let bytes = match packed {
            Packed::Spilled(block) => self.spill()?.take(block)?,
            Packed::InMemory(bytes) => {
                self.bytes_in_memory -= bytes.len();
                bytes
            }
        };
        self.bytes -= bytes.len();
        Ok(bytes)
    }

    fn spill(&mut self) -> io::Result<&mut Spill> {
        let spill = self.spill.take().map_or_else(Spill::create, Ok)?;
        Ok(self.spill.insert(spill))
    }
}

/// Five bits of one word for each hash, so that a look costs one read of memory. About one in 2,000
/// other hashes passes.
struct BloomFilter(Vec<u64>);

impl BloomFilter {
    fn for_rows(count: usize) -> Self {
        Self(vec![0; count / 2 + 1])
    }

    fn add(&mut self, hash: u64) {
        let (word, bits) = self.place(hash);
        self.0[word] |= bits;
    }

    fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }

    #[inline]
    fn place(&self, hash: u64) -> (usize, u64) {
        let bits = (0..5).fold(0, |bits, at| bits | 1 << (hash >> (6 * at) & 63));
        ((((hash >> 32) * self.0.len() as u64) >> 32) as usize, bits)
    }
}

#[cfg(test)]
mod tests;
