//! Where the records of a transaction have landed.

use std::ops::Range;

use db2stream_state::format::manifest::{Partition, Ranges};

/// About what one range takes in the offset, besides its topic's name.
pub(crate) const BYTES_OF_A_RANGE: usize = 40;

#[derive(Default)]
pub(crate) struct Written {
    ranges: Ranges,
    /// Acknowledgements come batch by batch, so most only extend this.
    latest: Option<(Partition, Range<i64>)>,
    /// At most what the ranges take in the offset.
    pub bytes: usize,
}

impl Written {
    #[inline]
    pub fn add(&mut self, topic: &str, partition: i32, offset: i64) {
        match &mut self.latest {
            Some((at, range)) if range.end == offset && at.1 == partition && at.0 == topic => {
                range.end += 1;
            }
            _ => {
                self.file_latest();
                self.latest = Some(((topic.to_owned(), partition), offset..offset + 1));
            }
        }
    }

    pub fn ranges(&mut self) -> &Ranges {
        self.file_latest();
        &self.ranges
    }

    pub fn into_ranges(mut self) -> Ranges {
        self.file_latest();
        self.ranges
    }

    fn file_latest(&mut self) {
        let Some((at, range)) = self.latest.take() else {
            return;
        };
        let bytes = at.0.len() + BYTES_OF_A_RANGE;
        let ranges = self.ranges.entry(at).or_default();
        match ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => {
                ranges.push(range);
                self.bytes += bytes;
            }
        }
    }
}

/// From a partition's first record to its last.
pub(crate) fn span(ranges: &[Range<i64>]) -> Range<i64> {
    ranges.first().map_or(0, |it| it.start)..ranges.last().map_or(0, |it| it.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_producers_records_are_left_out() {
        let mut written = Written::default();
        for (topic, offset) in [("a", 4), ("a", 5), ("b", 6), ("a", 6), ("a", 9), ("b", 8)] {
            written.add(topic, 1, offset);
        }
        let expected = [
            (("a".into(), 1), vec![4..7, 9..10]),
            (("b".into(), 1), vec![6..7, 8..9]),
        ];
        assert_eq!(written.ranges(), &Ranges::from(expected));
    }
}
