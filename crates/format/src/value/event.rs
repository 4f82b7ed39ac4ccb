//! What the values of a record are read from.

use db2stream_model::{Lsn, Row};

use super::{Constant, ValueError};

/// What the slots of a record are filled from.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    pub before: Row<'a>,
    pub after: Row<'a>,
    pub stamps: &'a Stamps,
    /// Whether it is the create of a key change, which has the position of the delete.
    pub is_new_key: bool,
    /// The event's number in its transaction; in an END record, the number of events.
    pub total_order: u64,
    /// The event's number among those of its table.
    pub table_order: u64,
    /// In an END record, the tables that are still to be written.
    pub tables: &'a [TableCount],
    /// On the general path, the values that the transforms have left in the record.
    pub arguments: &'a [&'a Constant],
}

/// The positions and times that the records of one change share.
#[derive(Default)]
pub(crate) struct Stamps {
    commit: Option<Lsn>,
    pub(super) commit_text: String,
    /// Empty when there is none.
    pub(super) intent_text: String,
    pub marker: &'static str,
    /// The row comes from a snapshot or a repair, and so has no position of its own.
    pub shares_position: bool,
    pub source_ns: i64,
    pub now_ns: i64,
}

/// A table's events in one transaction.
#[derive(Clone, Debug)]
pub(crate) struct TableCount {
    pub name: std::sync::Arc<str>,
    pub events: u64,
}

/// The commonest values. Unlike a [`Datum`], this stays in registers.
#[derive(Clone, Copy)]
pub(crate) enum Simple<'a> {
    Int(i64),
    /// Not yet known to be UTF-8.
    Text(&'a [u8]),
    /// ASCII that no format escapes.
    Word(&'a [u8]),
}

/// The values that were not written as Db2 holds them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct LossCounts {
    pub overflowed: u64,
    pub unavailable: u64,
    pub failed: u64,
    /// The column and the error of the last failed value.
    pub last_failure: Option<(usize, ValueError)>,
}

impl<'a> Event<'a> {
    /// An event without rows, outside any transaction.
    #[inline]
    pub fn at(stamps: &'a Stamps) -> Self {
        Self {
            before: Row::default(),
            after: Row::default(),
            stamps,
            is_new_key: false,
            total_order: 0,
            table_order: 0,
            tables: &[],
            arguments: &[],
        }
    }
}

impl Stamps {
    #[inline(never)]
    pub(super) fn write_event_id(&self, prefix: &str, is_new_key: bool, out: &mut Vec<u8>) {
        let change = Some(self.intent_text.as_str()).filter(|it| !it.is_empty());
        let (change, commit) = (change.unwrap_or("null"), &self.commit_text);
        for part in [
            "name:",
            prefix,
            ";change_lsn:",
            change,
            ";commit_lsn:",
            commit,
        ] {
            out.extend(part.bytes());
        }
        // Consumers may drop duplicates by id. A key would not do: some tables have none.
        if self.shares_position {
            out.extend(format!(";event:{}", uuid::Uuid::now_v7()).bytes());
        } else if is_new_key {
            out.extend(b";new_key");
        }
    }

    #[inline]
    pub fn set_position(&mut self, commit: Lsn, intent: Option<Lsn>) {
        if self.commit.as_ref().map(Lsn::as_bytes) != Some(commit.as_bytes()) {
            self.commit = Some(commit);
            write_lsn(commit, &mut self.commit_text);
        }
        match intent {
            Some(intent) => write_lsn(intent, &mut self.intent_text),
            None => self.intent_text.clear(),
        }
    }
}

#[inline]
fn write_lsn(lsn: Lsn, text: &mut String) {
    let mut bytes = std::mem::take(text).into_bytes();
    bytes.clear();
    lsn.write_text(&mut bytes);
    *text = String::from_utf8(bytes).unwrap_or_default();
}
