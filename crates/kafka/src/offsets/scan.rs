//! Finds the last committed record under each of a connector's keys.
//!
//! It reads back from the end in growing steps, and stops when it has the offset and the records of
//! the tables that the offset counts. So the topic's age does not matter.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use db2stream_model::{Result, Shutdown};
use db2stream_state::format::key::{self, Keys};
use db2stream_state::format::manifest::{self, Manifest, Partition};
use rdkafka::Message;

use crate::cluster::{POLL_INTERVAL, REQUEST_TIMEOUT, Reader};
use crate::fetch::OPEN_TRANSACTION_TIMEOUT;
use crate::markers;
use crate::properties::Properties;
use crate::stall::Stall;

/// How many of a partition's offsets the first step reads. Each further step takes `GROWTH` times as many.
const FIRST_STEP: i64 = 2048;
const GROWTH: i64 = 4;
/// A writer may store an offset for a moment after a request to send again has come.
const READ_BEFORE_THE_OFFSET: i64 = 1024;

pub(super) struct Entry {
    pub partition: i32,
    pub offset: i64,
    timestamp: Option<i64>,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
}

pub(super) type Entries = BTreeMap<String, Entry>;

type ByPartition = BTreeMap<(String, i32), Entry>;

/// The newest offset that is committed, or may have to be.
pub(crate) struct LastOffset {
    pub partition: Partition,
    /// Without its manifest.
    pub text: String,
    pub manifest: Manifest,
    pub is_committed: bool,
}

pub(crate) struct Scan<'a> {
    pub uncommitted: Reader,
    pub committed: Reader,
    keys: &'a Keys,
    shutdown: &'a Shutdown,
}

impl<'a> Scan<'a> {
    pub(super) fn connect(
        properties: &Properties,
        keys: &'a Keys,
        shutdown: &'a Shutdown,
    ) -> Result<Self> {
        Ok(Self {
            uncommitted: Reader::fetching(properties, "read_uncommitted", shutdown)?,
            committed: Reader::fetching(properties, "read_committed", shutdown)?,
            keys,
            shutdown,
        })
    }

    pub fn into_clients(self) -> [Reader; 2] {
        [self.uncommitted, self.committed]
    }

    /// The entries, and whether it took more than two steps. `None` if the topic does not exist.
    pub(super) fn read(&self, topic: &str) -> Result<Option<(Entries, bool)>> {
        let Some(partitions) = self.uncommitted.partitions(topic)? else {
            return Ok(None);
        };
        let mut unread = BTreeMap::new();
        for partition in 0..partitions {
            let (first, end) = self.uncommitted.watermarks(topic, partition)?;
            if first < end {
                self.await_transactions(topic, partition, end)?;
                unread.insert(partition, first..end);
            }
        }
        let (found, steps) = self.read_back(&self.committed, topic, unread, |found, unread| {
            self.is_whole(found, unread, partitions)
        })?;
        let mut found: Vec<_> = found.into_iter().collect();
        // A key is also in other partitions than its own if the topic has gained partitions.
        found.sort_by_key(|((key, partition), entry)| {
            (
                *partition == key::partition(key, partitions),
                entry.timestamp,
            )
        });
        let mut entries = Entries::new();
        entries.extend(found.into_iter().map(|((key, _), entry)| (key, entry)));
        Ok(Some((entries, steps > 2)))
    }

    /// It waits for no transaction. `None` also for a value that cannot be read, which loading reports.
    pub fn last_offset(&self, topic: &str) -> Result<Option<LastOffset>> {
        let Some(partitions) = self.uncommitted.partitions(topic)? else {
            return Ok(None);
        };
        let partition = key::partition(&self.keys.offset(), partitions);
        let key = (self.keys.offset(), partition);
        let newest = |reader: &Reader| -> Result<_> {
            let (first, end) = reader.watermarks(topic, partition)?;
            let unread = [(partition, first..end)].into();
            let has_it = |found: &ByPartition, _: &_| found.contains_key(&key);
            Ok((
                self.read_back(reader, topic, unread, has_it)?
                    .0
                    .remove(&key),
                end,
            ))
        };
        let detach = |entry: Entry, is_committed| {
            let (text, manifest) = Manifest::detach(&entry.value?).ok()?;
            Some(LastOffset {
                partition: (topic.to_owned(), partition),
                text,
                manifest,
                is_committed,
            })
        };
        let Some(any) = newest(&self.uncommitted)?.0 else {
            return Ok(None);
        };
        let (committed, stable) = newest(&self.committed)?;
        let is_open = any.offset >= stable;
        if committed.as_ref().is_none_or(|it| it.offset < any.offset)
            && let Some(last) = detach(any, false)
            // Without a manifest it is not known which records an offset needs.
            && (is_open && last.manifest.tables.is_some() || !last.manifest.rewrite.is_empty())
        {
            return Ok(Some(last));
        }
        // Behind an open transaction, this may not be the newest.
        Ok(committed.and_then(|entry| detach(entry, true)))
    }

    fn read_back(
        &self,
        reader: &Reader,
        topic: &str,
        mut unread: BTreeMap<i32, Range<i64>>,
        is_enough: impl Fn(&ByPartition, &BTreeMap<i32, Range<i64>>) -> bool,
    ) -> Result<(ByPartition, u32)> {
        let (mut found, mut steps) = (ByPartition::new(), 0);
        while !unread.is_empty() && !is_enough(&found, &unread) {
            let length = FIRST_STEP.saturating_mul(GROWTH.saturating_pow(steps));
            let ranges = unread.iter_mut().map(|(partition, unread)| {
                let start = unread.start.max(unread.end - length);
                (*partition, start..std::mem::replace(&mut unread.end, start))
            });
            let mut older = ByPartition::new();
            reader.fetch(topic, ranges, REQUEST_TIMEOUT, |record| {
                if let Some(key) = record.key().filter(|key| self.keys.include(key)) {
                    let entry = Entry {
                        partition: record.partition(),
                        offset: record.offset(),
                        timestamp: record.timestamp().to_millis(),
                        value: record.payload().map(<[u8]>::to_vec),
                    };
                    older.insert(
                        (String::from_utf8_lossy(key).into_owned(), entry.partition),
                        entry,
                    );
                }
                Ok(())
            })?;
            older.append(&mut found);
            (found, steps) = (older, steps + 1);
            unread.retain(|_, range| !range.is_empty());
        }
        Ok((found, steps))
    }

    fn is_whole(
        &self,
        found: &ByPartition,
        unread: &BTreeMap<i32, Range<i64>>,
        partitions: i32,
    ) -> bool {
        let own = |key: &str| found.get(&(key.to_owned(), key::partition(key, partitions)));
        let Some(offset) = own(&self.keys.offset()) else {
            return false;
        };
        let mut tables = Vec::new();
        for ((key, partition), entry) in found {
            match (self.keys.table_of(key), own(key)) {
                (Some(_), None) => return false,
                (table, Some(own)) if own.partition == *partition && entry.value.is_some() => {
                    tables.extend(table);
                }
                _ => {}
            }
        }
        let manifest = offset
            .value
            .as_deref()
            .and_then(|it| Manifest::detach(it).ok());
        manifest.and_then(|(_, it)| it.tables) == Some(manifest::digest(&tables))
            && (unread.get(&offset.partition))
                .is_none_or(|unread| unread.end + READ_BEFORE_THE_OFFSET <= offset.offset)
    }

    /// A committed reader stops at an open transaction, and would miss a newer offset behind it.
    fn await_transactions(&self, topic: &str, partition: i32, end: i64) -> Result<()> {
        let mut stall = Stall::default();
        while self.committed.watermarks(topic, partition)?.1 < end {
            let error = markers::hidden(&(topic.to_owned(), partition));
            if stall.goes_on(Instant::now()) {
                tracing::warn!("Waiting: {error}");
            }
            if stall.duration(Instant::now()) >= OPEN_TRANSACTION_TIMEOUT {
                return Err(error);
            }
            self.shutdown.sleep(5 * POLL_INTERVAL)?;
        }
        Ok(())
    }
}
