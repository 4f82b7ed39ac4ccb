//! Works out which records turn the stored checkpoint into a new one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_model::{Record, TableId};
use db2stream_state::format::key::Keys;
use db2stream_state::format::manifest::{self, Manifest, Ranges};
use db2stream_state::format::open_topic::OpenTopic;
use db2stream_state::format::{offset, table};
use db2stream_state::{Checkpoint, Offset, TableRecords};

/// All tables' records are written again after this many offsets, or four for each table, and after
/// this time. They thus stay near the topic's end, where a start looks first.
const REFRESH_OFFSETS: usize = 1000;
const REFRESH_INTERVAL: Duration = Duration::from_secs(3600);

/// A record for the offsets topic. Without a value it is a tombstone.
pub(crate) struct Update {
    pub(super) key: String,
    pub(super) value: Option<String>,
    /// `None` for the key's own.
    pub(super) partition: Option<i32>,
}

impl Update {
    pub(super) fn new(key: String, value: Option<String>) -> Self {
        Self {
            key,
            value,
            partition: None,
        }
    }

    pub fn record<'a>(&'a self, topic: &'a str) -> Record<'a> {
        Record {
            topic,
            partition: self.partition,
            timestamp: None,
            key: Some(self.key.as_bytes()),
            value: self.value.as_deref().map(str::as_bytes),
            headers: &[],
        }
    }
}

/// Outside a transaction, `tables` must be acknowledged before `offset` is sent.
pub(crate) struct Updates {
    pub tables: Vec<Update>,
    pub offset: Option<Update>,
}

/// What the connector's keys hold once every update made so far has arrived.
pub(crate) struct Baseline {
    pub topic: String,
    pub(super) keys: Keys,
    /// `None` unless db2stream wrote it.
    pub(super) offset: Option<Offset>,
    pub(super) tables: Arc<TableRecords>,
    /// Tables with a record that does not count, such as one from before Debezium last ran.
    pub(super) stale: Vec<TableId>,
    /// Of the tables, as the offset has it.
    pub(super) digest: Option<u64>,
    /// When the tables' records were last all written, and the offsets since. `None` if that is overdue.
    pub(super) refreshed: Option<(Instant, usize)>,
    /// Tombstones for the requests to send again, which a checkpoint that was loaded includes.
    pub(super) requests: Vec<Update>,
    /// The notes that were found at the start.
    pub open_topics: Vec<(String, OpenTopic)>,
}

impl Baseline {
    pub fn advance(&mut self, checkpoint: &Checkpoint) -> Updates {
        let digest = match self.digest {
            Some(digest) if Arc::ptr_eq(&self.tables, &checkpoint.tables) => digest,
            _ => manifest::digest(checkpoint.tables.keys()),
        };
        let is_new = (self.digest.replace(digest) != Some(digest))
            || self.offset.as_ref() != Some(&checkpoint.offset);
        self.offset = Some(checkpoint.offset.clone());
        let is_refresh = is_new && self.count_offset();
        Updates {
            tables: self.advance_tables(&checkpoint.tables, is_refresh),
            offset: is_new.then(|| self.offset_update(&checkpoint.offset, Ranges::new())),
        }
    }

    /// For the offset of the last checkpoint, in a transaction with these other records.
    pub fn offset_update(&self, offset: &Offset, written: Ranges) -> Update {
        let manifest = Manifest {
            tables: self.digest,
            written,
            rewrite: Ranges::new(),
        };
        Update::new(
            self.keys.offset(),
            Some(manifest.attach(offset::encode(offset))),
        )
    }

    /// Returns whether a refresh is due.
    fn count_offset(&mut self) -> bool {
        let most = REFRESH_OFFSETS.max(4 * self.tables.len());
        let recent =
            (self.refreshed).filter(|(at, count)| *count < most && at.elapsed() < REFRESH_INTERVAL);
        self.refreshed = Some(recent.map_or((Instant::now(), 0), |(at, count)| (at, count + 1)));
        recent.is_none()
    }

    pub(super) fn advance_tables(
        &mut self,
        tables: &Arc<TableRecords>,
        is_refresh: bool,
    ) -> Vec<Update> {
        if Arc::ptr_eq(&self.tables, tables) && self.stale.is_empty() && !is_refresh {
            return Vec::new();
        }
        let old = std::mem::replace(&mut self.tables, Arc::clone(tables));
        let stale = std::mem::take(&mut self.stale);
        let changed = tables
            .iter()
            .filter(|(table, record)| is_refresh || old.get(*table) != Some(record));
        let removed = old
            .keys()
            .chain(&stale)
            .filter(|table| !tables.contains_key(*table));
        (changed.map(|(table, record)| (table, Some(table::encode(record)))))
            .chain(removed.map(|table| (table, None)))
            .map(|(table, value)| Update::new(self.keys.table(table), value))
            .collect()
    }
}
