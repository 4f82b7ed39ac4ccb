//! Turns rows and records into evidence.

use std::ops::Range;

use db2stream_db2::{Connection, Isolation, SourceTable};
use db2stream_kafka::TopicReader;
use db2stream_model::{Key, Result, Row, Rows, TableId};

use crate::datum::Datum;
use crate::evidence::{Content, Evidence, Fact, Origin, Written};
use crate::lens::Lens;
use crate::plan::{Plan, Topic};
use crate::samples;
use crate::sorter::Sorter;

/// One topic's part of a round.
pub(crate) struct Reading<'a> {
    index: usize,
    pub topic: &'a mut Topic,
    tables: &'a [SourceTable],
    lens: &'a mut Lens,
    evidence: &'a mut Sorter,
}

impl<'a> Reading<'a> {
    pub(crate) fn new(plan: &'a mut Plan, index: usize, evidence: &'a mut Sorter) -> Self {
        let topic = &mut plan.topics[index];
        Self {
            lens: &mut plan.lenses[topic.target],
            tables: &plan.tables,
            index,
            topic,
            evidence,
        }
    }

    /// Reads the topic's tables whole, and returns how many rows belong in it.
    pub(crate) fn scan(&mut self, connection: &mut Connection) -> Result<u64> {
        let (mut rows, mut count) = (Rows::default(), 0);
        for feed in 0..self.topic.feeds.len() {
            let source = self.tables[self.topic.feeds[feed].slot].for_target(self.topic.target);
            let cursor = source.scan(connection, Isolation::CursorStability);
            let mut cursor = cursor.map_err(|error| source.row_filter.explain(error))?;
            while cursor.read_row(&mut rows)? {
                count += u64::from(self.add_row(feed, rows.row(0))?);
                rows.clear();
            }
        }
        Ok(count)
    }

    /// Reads the rows with these keys of the topic's only table.
    pub(crate) fn look_up(&mut self, connection: &mut Connection, keys: &[Rows]) -> Result<()> {
        let source = self.tables[self.topic.feeds[0].slot].for_target(self.topic.target);
        for key in keys {
            let found = source.look_up(
                connection,
                &source.record_key,
                key.row(0),
                &source.read_columns,
            )?;
            for row in found.iter() {
                self.add_row(0, row)?;
            }
        }
        Ok(())
    }

    /// Returns whether the row belongs in the topic.
    fn add_row(&mut self, feed: usize, row: Row<'_>) -> Result<bool> {
        let slot = self.topic.feeds[feed].slot;
        let record_key = &self.tables[slot].record_key;
        let (image, is_whole) = match self.lens.image(slot, row) {
            Err(error) if error.is_permanent() => {
                let key = samples::only(row, record_key);
                (self.lens.image(slot, key.row(0)).map_err(|_| error)?, false)
            }
            image => (image?, true),
        };
        let Some(image) = image else {
            return Ok(false);
        };
        let content = match is_whole {
            true => self.topic.shape.content(&image.value),
            false => Content::Unknown,
        };
        let key = Key::of(row, record_key).filter(|_| !record_key.is_empty());
        let origin = key.map(|key| Origin {
            feed: feed as u32,
            key: key.to_string(),
        });
        self.add(&image.key, Fact::Row(content, origin))?;
        Ok(true)
    }

    /// Reads on to the topic's present end. `before` is its extent before the tables were read.
    pub(crate) fn read_records(
        &mut self,
        kafka: &TopicReader,
        before: &[Range<i64>],
        prefix: &str,
    ) -> Result<()> {
        let name = self.topic.name.clone();
        let mut stretches = kafka.extent(&name)?;
        for (stretch, &read_to) in stretches.iter_mut().zip(&self.topic.read_to) {
            stretch.start = stretch.start.max(read_to);
        }
        self.topic.read_to = stretches.iter().map(|stretch| stretch.end).collect();
        kafka.read(&name, &stretches, |record| {
            self.topic.report.records += 1;
            let key = self.lens.keys.decode(record.key)?;
            let Some(key) = key.filter(|_| record.key.is_some()) else {
                self.topic.report.records_without_key += 1;
                return Ok(());
            };
            let value = self.lens.values.decode(record.value)?;
            let end_before = before.get(record.partition as usize).map(|it| it.end);
            let written = Written {
                partition: record.partition,
                offset: record.offset,
                timestamp_ms: record.timestamp_ms.unwrap_or_default(),
                is_recent: record.offset >= end_before.unwrap_or_default(),
                is_foreign: value.as_ref().is_some_and(|it| self.is_foreign(it, prefix)),
                content: value.map_or(Content::Unknown, |it| self.topic.shape.content(&it)),
            };
            self.add(&key, Fact::Record(written))
        })
    }

    /// Whether an envelope names another connector, or a table that is not among the topic's.
    fn is_foreign(&self, value: &Datum, prefix: &str) -> bool {
        let member = |name| value.member("source")?.member(name)?.text();
        let (Some(connector), Some(schema), Some(table)) =
            (member("name"), member("schema"), member("table"))
        else {
            return false;
        };
        let is_named = |id: &TableId| id.schema == schema && id.name == table;
        let mut ids = (self.topic.feeds.iter()).map(|feed| &self.tables[feed.slot].table.id);
        connector != prefix || !ids.any(is_named)
    }

    fn add(&mut self, key: &Datum, fact: Fact) -> Result<()> {
        let (topic, key) = (self.index, &key.to_string());
        self.evidence
            .push(&Evidence { topic, key, fact }.to_bytes())
    }
}
