//! One key's rows and records, and whether they agree.
//!
//! The row was read at some moment between two ends of the topic: one taken before the read, and
//! one taken once the connector had sent all that was committed until after it. So the topic must
//! have shown that very row at the first end, or in a record between the two. That holds however
//! often the key changes.

use super::findings::Kind;
use super::observation::{Fact, Owner, SeenRecord, SeenRow, Suspect};
use crate::records::Content;

/// Of a key that is not unique.
const MAX_ROWS: usize = 1024;

#[derive(Default)]
pub(crate) struct KeyHistory {
    /// What the last round found.
    pub suspect: Option<Suspect>,
    pub rows: Vec<SeenRow>,
    /// For each partition and spelling of the key, the last record from before the read.
    settled: Vec<SeenRecord>,
    /// Likewise, the last record of all.
    pub last: Vec<SeenRecord>,
    pub has_changed: bool,
    was_shown: bool,
}

impl KeyHistory {
    /// Rows come before records, and the records of a partition in their order.
    pub(crate) fn add(&mut self, fact: Fact) {
        match fact {
            Fact::Suspect(suspect) => self.suspect = Some(suspect),
            Fact::Row(row) if self.rows.len() < MAX_ROWS => self.rows.push(row),
            // The topic may show this one.
            Fact::Row(_) => self.was_shown = true,
            Fact::Record(record) => {
                if record.is_recent {
                    self.has_changed = true;
                    self.was_shown |= self.expects(record.content);
                } else {
                    keep_last(&mut self.settled, record.clone());
                }
                keep_last(&mut self.last, record);
            }
            Fact::OldKey(_) => {}
        }
    }

    fn expects(&self, content: Content) -> bool {
        match &self.rows[..] {
            [] => content == Content::Deleted,
            rows => rows.iter().any(|row| row.content == content),
        }
    }

    fn settled_content(&self) -> Content {
        newest(&self.settled).map_or(Content::Deleted, |record| record.content)
    }

    /// Takes these records out of the judgement, and returns the last ones among them.
    pub(crate) fn remove(&mut self, is_chosen: impl Fn(&SeenRecord) -> bool) -> Vec<SeenRecord> {
        self.settled.retain(|record| !is_chosen(record));
        self.last
            .extract_if(.., |record| is_chosen(record))
            .collect()
    }

    /// As the last record names it.
    pub(crate) fn owner(&self) -> Owner {
        newest(&self.last).map_or(Owner::Unknown, |record| record.owner)
    }

    pub(crate) fn is_shown(&self) -> bool {
        self.was_shown || self.expects(self.settled_content())
    }

    /// `None` if topic and table agree.
    pub(crate) fn verdict(&self) -> Option<Kind> {
        let expected = self.rows.first().map_or(Content::Deleted, |it| it.content);
        Some(match (expected, self.settled_content()) {
            _ if self.rows.len() > 1 => Kind::Ambiguous,
            (Content::Unknown, _) => Kind::Unwritable,
            _ if self.is_shown() => return None,
            _ if self.has_changed => Kind::Unsettled,
            (_, Content::Unknown) => Kind::Unreadable,
            (Content::Deleted, _) => Kind::Extra,
            (_, Content::Deleted) => Kind::Missing,
            _ => Kind::Stale,
        })
    }
}

fn keep_last(records: &mut Vec<SeenRecord>, record: SeenRecord) {
    records.retain(|it| (it.partition, it.key_digest) != (record.partition, record.key_digest));
    records.push(record);
}

/// A key moves to another partition when partitions are added, or when its schema changes. Its row
/// can follow the tombstone of its old bytes within a millisecond.
fn newest(records: &[SeenRecord]) -> Option<&SeenRecord> {
    let partitions = records.chunk_by(|one, next| one.partition == next.partition);
    (partitions.filter_map(<[_]>::last))
        .max_by_key(|record| (record.timestamp_ms, record.content != Content::Deleted))
}

#[cfg(test)]
mod tests {
    use super::Content::{Deleted, Row, Unknown};
    use super::*;

    fn row(content: Content) -> Fact {
        Fact::Row(SeenRow {
            table: 0,
            content,
            key_digest: 0,
            key: None,
        })
    }

    fn record(partition: i32, timestamp_ms: i64, is_recent: bool, content: Content) -> Fact {
        Fact::Record(SeenRecord {
            partition,
            offset: 0,
            timestamp_ms,
            is_recent,
            owner: Owner::Unknown,
            content,
            key_digest: 0,
            key_bytes: Vec::new(),
        })
    }

    fn verdict(rows: &[Content], settled: &[Content], recent: &[Content]) -> Option<Kind> {
        let mut history = KeyHistory::default();
        rows.iter().for_each(|&content| history.add(row(content)));
        for (contents, is_recent) in [(settled, false), (recent, true)] {
            (contents.iter()).for_each(|&content| history.add(record(0, 0, is_recent, content)));
        }
        history.verdict()
    }

    #[test]
    fn a_quiet_key_is_judged_by_its_last_record() {
        let (old, new) = (Row(1), Row(2));
        assert_eq!(verdict(&[new], &[old, new], &[]), None);
        assert_eq!(verdict(&[], &[old, Deleted], &[]), None);
        assert_eq!(verdict(&[new], &[new, old], &[]), Some(Kind::Stale));
        assert_eq!(verdict(&[new], &[new, Deleted], &[]), Some(Kind::Missing));
        assert_eq!(verdict(&[], &[old], &[]), Some(Kind::Extra));
        assert_eq!(verdict(&[new], &[Unknown], &[]), Some(Kind::Unreadable));
        assert_eq!(verdict(&[Unknown], &[Unknown], &[]), Some(Kind::Unwritable));
        assert_eq!(verdict(&[new, new], &[new], &[]), Some(Kind::Ambiguous));
    }

    #[test]
    fn a_hot_key_may_have_been_read_in_any_of_its_recent_states() {
        let recent = [Row(2), Deleted, Row(3)];
        for rows in [&[Row(1)][..], &[Row(2)], &[], &[Row(3)]] {
            assert_eq!(verdict(rows, &[Row(0), Row(1)], &recent), None);
        }
        let outdated = verdict(&[Row(0)], &[Row(0), Row(1)], &recent);
        assert_eq!(outdated, Some(Kind::Unsettled));
    }

    #[test]
    fn across_partitions_the_newest_record_counts_and_in_a_tie_the_row() {
        let mut history = KeyHistory::default();
        history.add(row(Row(2)));
        history.add(record(0, 20, false, Row(2)));
        history.add(record(1, 10, false, Row(1)));
        history.add(record(2, 20, false, Deleted));
        assert_eq!(history.verdict(), None);
    }
}
