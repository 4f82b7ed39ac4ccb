//! Sorts byte strings in bounded memory, through temporary files that have no name.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::ops::Range;

use db2stream_model::{Error, Result};

const MEMORY_BYTES: usize = 8 << 20;
/// So many runs of one size become one, which bounds the open files and their buffers.
const FAN_IN: usize = 64;
const BUFFER_BYTES: usize = 32 << 10;

pub(crate) struct Sorter {
    bytes: Vec<u8>,
    entries: Vec<Range<usize>>,
    /// `runs[n]` has been through `n` merges.
    runs: Vec<Vec<File>>,
    memory_bytes: usize,
}

impl Default for Sorter {
    fn default() -> Self {
        Self {
            bytes: Vec::new(),
            entries: Vec::new(),
            runs: Vec::new(),
            memory_bytes: MEMORY_BYTES,
        }
    }
}

impl Sorter {
    pub(crate) fn push(&mut self, entry: &[u8]) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(entry);
        self.entries.push(start..self.bytes.len());
        if self.bytes.len() + size_of_val(self.entries.as_slice()) >= self.memory_bytes {
            self.spill()?;
        }
        Ok(())
    }

    /// Hands on all entries so far, in order. It keeps them.
    pub(crate) fn for_each(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            return self.sorted().try_for_each(take);
        }
        self.spill()?;
        merge(self.runs.iter().flatten(), &mut take)
    }

    pub(crate) fn into_file(mut self) -> Result<SortedFile> {
        let mut file = write_run(|write| self.for_each(write))?;
        file.rewind().map_err(unusable)?;
        Ok(SortedFile {
            reader: BufReader::with_capacity(BUFFER_BYTES, file),
            entry: Vec::new(),
        })
    }

    fn sorted(&mut self) -> impl Iterator<Item = &[u8]> {
        let bytes = &self.bytes;
        (self.entries).sort_unstable_by_key(|entry| &bytes[entry.clone()]);
        self.entries.iter().map(|entry| &bytes[entry.clone()])
    }

    fn spill(&mut self) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let mut run = write_run(|write| self.sorted().try_for_each(write))?;
        self.bytes.clear();
        self.entries.clear();
        for runs in &mut self.runs {
            runs.push(run);
            if runs.len() < FAN_IN {
                return Ok(());
            }
            run = write_run(|write| merge(runs.iter(), write))?;
            runs.clear();
        }
        self.runs.push(vec![run]);
        Ok(())
    }
}

pub(crate) struct SortedFile {
    reader: BufReader<File>,
    entry: Vec<u8>,
}

impl SortedFile {
    pub(crate) fn next_entry(&mut self) -> Result<Option<&[u8]>> {
        let has_entry = read_entry(&mut self.reader, &mut self.entry).map_err(unusable)?;
        Ok(has_entry.then_some(&self.entry))
    }
}

/// Takes the next bytes off an entry.
pub(crate) fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

pub(crate) fn corrupt_file() -> Error {
    Error::transient(
        "a temporary file does not hold what was written to it",
        "Check the disk behind TMPDIR.",
    )
}

type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

fn write_run(fill: impl FnOnce(Take<'_>) -> Result<()>) -> Result<File> {
    let file = tempfile::tempfile().map_err(unusable)?;
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    fill(&mut |entry| {
        let length = (entry.len() as u32).to_le_bytes();
        (out.write_all(&length).and_then(|()| out.write_all(entry))).map_err(unusable)
    })?;
    (out.into_inner()).map_err(|error| unusable(error.into_error()))
}

fn merge<'f>(runs: impl Iterator<Item = &'f File>, take: Take<'_>) -> Result<()> {
    let (mut readers, mut heads) = (Vec::new(), BinaryHeap::new());
    for mut file in runs {
        file.rewind().map_err(unusable)?;
        let (mut reader, mut head) = (BufReader::with_capacity(BUFFER_BYTES, file), Vec::new());
        if read_entry(&mut reader, &mut head).map_err(unusable)? {
            heads.push(Reverse((head, readers.len())));
            readers.push(reader);
        }
    }
    while let Some(Reverse((mut head, run))) = heads.pop() {
        take(&head)?;
        if read_entry(&mut readers[run], &mut head).map_err(unusable)? {
            heads.push(Reverse((head, run)));
        }
    }
    Ok(())
}

fn read_entry(reader: &mut impl BufRead, entry: &mut Vec<u8>) -> io::Result<bool> {
    if reader.fill_buf()?.is_empty() {
        return Ok(false);
    }
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    entry.resize(u32::from_le_bytes(length) as usize, 0);
    reader.read_exact(entry).map(|()| true)
}

fn unusable(error: io::Error) -> Error {
    Error::transient(
        format!("cannot sort keys in a temporary file: {error}"),
        "Point TMPDIR at a writable folder with room for the key and 70 bytes of each row and record.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sorts_across_merged_runs_while_memory_and_files_stay_bounded() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut sorter = Sorter {
            memory_bytes: 256,
            ..Sorter::default()
        };
        let mut expected = Vec::new();
        for _ in 0..2000 {
            let entry: Vec<u8> = (0..random.usize(..9)).map(|_| random.u8(..4)).collect();
            sorter.push(&entry).unwrap();
            expected.push(entry);
            assert!(sorter.bytes.len() < 256 && sorter.runs.iter().all(|r| r.len() < FAN_IN));
        }
        assert_eq!(sorter.runs.len(), 2);
        expected.sort();
        for _ in 0..2 {
            let mut sorted = Vec::new();
            let keep = |entry: &[u8]| {
                sorted.push(entry.to_vec());
                Ok(())
            };
            sorter.for_each(keep).unwrap();
            assert_eq!(sorted, expected);
        }
    }
}
