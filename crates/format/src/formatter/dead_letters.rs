//! Reports of rows that could not be written. A dead letter says which row, and holds no other value.

use db2stream_model::{Change, Operation, Record, RecordSink, Result, Row};
use serde_json::{Map, Value, json};

use super::failure::{cell_text, keyed_row};
use super::{DefinedTable, Formatter, undefined};
use crate::privacy::quotable_columns;
use crate::records::Origin;
use crate::table::TableShape;

/// A key may be what made the record too large.
const MAX_CELL_LENGTH: usize = 1024;
const HIDDEN: &str = "[hidden]";

impl Formatter {
    /// Writes a dead letter, to go out with the change's records. `cause` must not quote the row.
    #[cold]
    pub(super) fn write_dead_letter(
        &mut self,
        change: &Change<Row<'_>>,
        cause: &str,
        remedy: &str,
    ) -> Result<()> {
        let Some(Some(defined)) = self.tables.get(change.table) else {
            return Err(undefined(change.table));
        };
        let (settings, table) = (&self.origin.settings, &defined.shape.table);
        let cells = defined
            .key_cells(&self.origin, keyed_row(change))
            .into_iter();
        let key = Map::from_iter(cells.map(|(name, text)| (name, Value::String(text))));
        let letter = json!({
            "name": settings.topics.prefix,
            "target": self.target,
            "schema": table.id.schema,
            "table": table.id.name,
            "op": match change.operation {
                Operation::Read { .. } => "r",
                Operation::Create { .. } => "c",
                Operation::Update { .. } => "u",
                Operation::Delete { .. } => "d",
            },
            "key": key,
            "commit_lsn": change.commit.to_string(),
            "change_lsn": change.intent.map(|intent| intent.to_string()),
            "ts_ms": change.time_ns / 1_000_000,
            "cause": cause,
            "remedy": remedy,
        });
        self.dead_letters.push(letter.to_string());
        Ok(())
    }

    #[cold]
    pub(super) fn send_dead_letters(&mut self, sink: &mut impl RecordSink) -> Result<()> {
        let Some(topic) = &self.dead_letter_topic else {
            return Ok(());
        };
        for letter in self.dead_letters.drain(..) {
            // With a key of its own, a letter is taken by a compacted topic, and never replaced.
            let key = format!("\"{}\"", uuid::Uuid::now_v7());
            let sent = sink.send(Record {
                topic,
                partition: None,
                timestamp: None,
                key: Some(key.as_bytes()),
                value: Some(letter.as_bytes()),
                headers: &[],
            });
            sent?;
            self.counters.dead_letters += 1;
            tracing::warn!("A row is left out, and reported in topic {topic}: {letter}");
        }
        Ok(())
    }
}

impl DefinedTable {
    pub(super) fn key_cells(&self, origin: &Origin, row: Row<'_>) -> Vec<(String, String)> {
        let quotable = (self.quotable).get_or_init(|| quotable_columns(&self.shape, origin));
        key_cells(&self.shape, quotable, row)
    }
}

/// Each column of the row's key, with its value or a mark that it is hidden.
pub(super) fn key_cells(
    shape: &TableShape,
    quotable: &[usize],
    row: Row<'_>,
) -> Vec<(String, String)> {
    let cell = |&index: &usize| {
        let text = match quotable.contains(&index) {
            true => (cell_text(row.get(index)).chars())
                .take(MAX_CELL_LENGTH)
                .collect(),
            false => HIDDEN.to_owned(),
        };
        (shape.table.columns[index].name.clone(), text)
    };
    shape.key_columns.iter().map(cell).collect()
}
