//! The records that the topics must hold, from the harness's own reading of Db2, and the check.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use db2stream_model::{Lsn, Value};
use integration_tests::{Client, Subject};
use rdkafka::Message as _;
use rdkafka::message::{BorrowedMessage, Headers};
use serde_json::Value as Json;

use super::case::{Case, Format};
use super::topics::{Topics, id_of};
use super::workload::{SCHEMA, Shape};
use crate::peer::avro;

const PARSE_ONE_IN: u64 = 101;
/// Enough that no record comes round again within LZ4's window.
const SAMPLE_RECORDS: usize = 2000;
const TOMBSTONE: char = 't';

#[derive(Default)]
pub struct Expected {
    /// Each table's records, in the order of the log or of the key.
    tables: Vec<Vec<Due>>,
    /// The rows of the tables, or of the CD tables, that they come from.
    pub rows: u64,
    pub events: u64,
    /// The events and the tombstones.
    pub records: u64,
}

#[derive(Clone, Copy)]
struct Due {
    id: u32,
    operation: char,
    version: i32,
    /// The number of its event, counted through all tables.
    event: u32,
}

/// A record for the floor to send.
pub struct SampleRecord {
    pub key: Vec<u8>,
    /// Empty for a tombstone.
    pub value: Vec<u8>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl SampleRecord {
    fn of(record: &BorrowedMessage<'_>) -> Self {
        let bytes = |part: Option<&[u8]>| part.unwrap_or_default().to_vec();
        let headers = record.headers().into_iter().flat_map(Headers::iter);
        Self {
            key: bytes(record.key()),
            value: bytes(record.payload()),
            headers: headers.map(|h| (h.key.into(), bytes(h.value))).collect(),
        }
    }

    pub fn bytes(&self) -> usize {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| name.len() + value.len());
        self.key.len() + self.value.len() + headers.sum::<usize>()
    }
}

impl Expected {
    /// Each row once.
    pub fn of_rows(client: &mut Client, shape: Shape, tables: &[String]) -> Result<Self> {
        let version = shape.version_column();
        let query = |table| format!("SELECT ID, {version}, 'R' FROM {SCHEMA}.{table} ORDER BY ID");
        Self::read(client, tables.iter().map(query))
    }

    /// The changes after `start`. No load changes a key, or inserts a deleted one again.
    pub fn of_changes(
        client: &mut Client,
        shape: Shape,
        tables: &[String],
        start: Lsn,
    ) -> Result<Self> {
        let (version, start) = (shape.version_column(), hex::encode(start.as_bytes()));
        let query = |table| {
            format!(
                "SELECT ID, {version}, IBMSNAP_OPERATION FROM ASNCDC.CDC_{SCHEMA}_{table} \
                 WHERE IBMSNAP_COMMITSEQ > X'{start}' ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ"
            )
        };
        Self::read(client, tables.iter().map(query))
    }

    fn read(client: &mut Client, queries: impl Iterator<Item = String>) -> Result<Self> {
        let mut expected = Self::default();
        for sql in queries {
            let mut records = Vec::<Due>::new();
            for row in client.connection.query(&sql, &[])?.iter() {
                let values = Vec::from_iter(row.values());
                let [
                    Value::Integer(id),
                    Value::Integer(version),
                    Value::Text(kind),
                ] = values[..]
                else {
                    bail!("{sql} gave {values:?}");
                };
                let (id, version) = (u32::try_from(id)?, i32::try_from(version)?);
                let follows_delete = (records.last())
                    .is_some_and(|last| (last.id, last.operation) == (id, TOMBSTONE));
                let operations: &[char] = match kind {
                    b"I" if follows_delete => {
                        records.truncate(records.len() - 2);
                        expected.events -= 1;
                        &['u']
                    }
                    b"I" => &['c'],
                    b"D" => &['d', TOMBSTONE],
                    _ => &['r'],
                };
                let event = expected.events as u32;
                records.extend(operations.iter().map(|&operation| Due {
                    id,
                    operation,
                    version,
                    event,
                }));
                expected.events += 1;
                expected.rows += 1;
            }
            expected.records += records.len() as u64;
            expected.tables.push(records);
        }
        Ok(expected)
    }

    /// Requires each key's records once and in order, and the right row in a sample of the values.
    /// Unless `is_whole`, each topic may end early, and must lack nothing before that.
    ///
    /// `on_event` gets each event's number and record. Returns neighbouring records of each table.
    pub fn check(
        &self,
        topics: &Topics,
        (case, subjects): (&Case, &[Subject]),
        is_whole: bool,
        mut on_event: impl FnMut(usize, &BorrowedMessage<'_>),
    ) -> Result<Vec<SampleRecord>> {
        let progress = self
            .tables
            .iter()
            .map(|due| Progress::new(due, topics.partitions));
        let mut progress: HashMap<_, _> = topics
            .names
            .iter()
            .map(String::as_str)
            .zip(progress)
            .collect();
        let samples_per_table = SAMPLE_RECORDS.div_ceil(self.tables.len());
        let (mut arrived, mut samples) = (0, Vec::new());
        topics.for_each(|record| {
            let topic = record.topic();
            let id = id_of(record.key(), case.format).context("a record has no key with an ID")?;
            let table = progress
                .get_mut(topic)
                .context("a record of another topic")?;
            let at = (table.take(id, record.partition())).with_context(|| {
                format!("key {id} came too often in {topic}, or is not the table's")
            })?;
            let due = table.due[at];
            ensure!(
                record.payload().is_none() == (due.operation == TOMBSTONE),
                "key {id} in {topic} has a record or a tombstone where {:?} is due",
                due.operation
            );
            if due.operation != TOMBSTONE {
                on_event(due.event as usize, record);
                if arrived % PARSE_ONE_IN == 0 {
                    check_event(record, due, case, subjects)?;
                }
            }
            let middle = table.due.len().saturating_sub(samples_per_table) / 2;
            let first = if is_whole { middle } else { 0 };
            if (first..first + samples_per_table).contains(&at) {
                samples.push((due.event, SampleRecord::of(record)));
            }
            arrived += 1;
            Ok(())
        })?;
        ensure!(
            arrived == self.records || !is_whole && arrived > 0,
            "{arrived} of {} records arrived",
            self.records
        );
        for (topic, table) in &progress {
            if let Some(Due { id, operation, .. }) = table.first_skipped() {
                bail!("{topic} lacks {operation:?} of key {id}");
            }
        }
        samples.sort_by_key(|&(event, _)| event);
        Ok(samples.into_iter().map(|(_, record)| record).collect())
    }
}

/// How far a topic has been matched with its table's records. Positions are indexes into `due`.
struct Progress<'a> {
    due: &'a [Due],
    /// By key, the position of its next record.
    pending: Vec<Option<u32>>,
    /// By position, that of the same key's next record.
    following: Vec<Option<u32>>,
    /// By partition, the highest position that has arrived.
    reached: Vec<usize>,
}

impl<'a> Progress<'a> {
    fn new(due: &'a [Due], partitions: i32) -> Self {
        let highest = due.iter().map(|record| record.id as usize).max();
        let (mut pending, mut following) =
            (vec![None; highest.unwrap_or(0) + 1], vec![None; due.len()]);
        for (at, record) in due.iter().enumerate().rev() {
            following[at] = pending[record.id as usize].replace(at as u32);
        }
        Self {
            due,
            pending,
            following,
            reached: vec![0; partitions as usize],
        }
    }

    fn take(&mut self, id: u64, partition: i32) -> Option<usize> {
        let pending = self.pending.get_mut(id as usize)?;
        let at = (*pending)? as usize;
        *pending = self.following[at];
        let reached = self.reached.get_mut(partition as usize)?;
        *reached = at.max(*reached);
        Some(at)
    }

    /// A record that has not arrived, although later ones have in every partition.
    fn first_skipped(&self) -> Option<Due> {
        let first = *self.pending.iter().flatten().min()? as usize;
        (first < *self.reached.iter().min()?).then(|| self.due[first])
    }
}

fn check_event(
    record: &BorrowedMessage<'_>,
    due: Due,
    case: &Case,
    subjects: &[Subject],
) -> Result<()> {
    let value = record.payload().unwrap_or_default();
    let event = match case.format {
        Format::Json => serde_json::from_slice(value)?,
        Format::JsonSchemas => serde_json::from_slice::<Json>(value)?["payload"].take(),
        Format::Avro => avro::decode(subjects, value)?.1,
    };
    let (
        shape,
        Due {
            id,
            operation,
            version,
            ..
        },
    ) = (case.load.shape, due);
    let row = &event[if operation == 'd' { "before" } else { "after" }];
    let values = row.as_object().into_iter().flatten();
    let filled = values.filter(|(name, value)| !value.is_null() || *name == "NOTE");
    ensure!(
        event["op"] == operation.to_string()
            && event["before"].is_null() == matches!(operation, 'c' | 'r')
            && row["ID"] == id
            && row[shape.version_column()] == version
            && filled.count() == shape.columns(),
        "key {id} has {event} where {operation:?} with {version} is due"
    );
    let headers = record.headers().map_or(0, Headers::count);
    ensure!(
        headers == 4,
        "key {id} has {headers} headers, not the four of the context"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_or_skipped_record_is_noticed() {
        let due = [1, 2, 1, 3, 4].map(|id| Due {
            id,
            operation: 'c',
            version: 0,
            event: 0,
        });
        let mut progress = Progress::new(&due, 2);
        let taken = [1, 1, 1, 3, 5].map(|id| progress.take(id, 0));
        assert_eq!(taken, [Some(0), Some(2), None, Some(3), None]);
        // Key 2 may still come, until the other partition has passed it too.
        assert!(progress.first_skipped().is_none());
        progress.take(4, 1);
        assert_eq!(progress.first_skipped().map(|due| due.id), Some(2));
    }
}
