//! Looks at the changes on their way to the sending thread.

use std::borrow::Cow;

use db2stream_model::{
    Change, ChangeBatch, ChangeSink, Checkpoint, Operation, Result, Row, SchemaChange, Table, Value,
};

use super::Signals;
use super::payload::Signal;
use super::watermarks::{CLOSE, OPEN};
use crate::link::Upstream;

pub(crate) struct Tap<'a> {
    pub(super) signals: &'a mut Signals,
    pub(super) upstream: &'a mut Upstream,
}

impl ChangeSink for Tap<'_> {
    fn define(&mut self, slot: usize, table: &Table, key: &[usize]) -> Result<()> {
        let signals = &mut *self.signals;
        signals.names.learn(slot, &table.id);
        // What was read in the old shape is read again.
        signals.reading.take_if(|reading| reading.slot == slot);
        self.upstream.define(slot, table, key)
    }

    fn announce(&mut self, changes: Vec<(usize, SchemaChange)>) -> Result<()> {
        self.upstream.announce(changes)
    }

    fn deliver(&mut self, batch: &mut ChangeBatch, checkpoint: Option<Checkpoint>) -> Result<()> {
        if self.signals.observe(batch) {
            self.signals.deliver(batch, checkpoint, self.upstream)
        } else {
            self.upstream.deliver(batch, checkpoint)
        }
    }
}

impl Signals {
    /// Returns whether the batch holds a signal.
    fn observe(&mut self, batch: &ChangeBatch) -> bool {
        // Without a signal table there is no window either.
        if self.names.signal_slots.is_empty() {
            return false;
        }
        if let Some(reading) = &mut self.reading {
            reading.observe(batch);
        }
        let slots = self.names.signal_slots.clone();
        let mut has_signal = false;
        for change in batch.of_tables(|slot| slots.contains(&slot)) {
            has_signal |= self.take_row(&change);
        }
        has_signal
    }

    /// Returns whether the row is a user's signal.
    fn take_row(&mut self, change: &Change<Row<'_>>) -> bool {
        let (row, is_delete) = match change.operation {
            Operation::Create { after } => (after, false),
            // A DELETE and an INSERT in one transaction look like an update.
            Operation::Update { after, .. } if Signal::is_known_type(&text(after, 1)) => {
                (after, false)
            }
            Operation::Delete { before } => (before, true),
            _ => return false,
        };
        let [id, kind, data] = [0, 1, 2].map(|column| text(row, column));
        if [OPEN, CLOSE].contains(&&*kind) {
            if let Some(reading) = &mut self.reading {
                reading.see_watermark(&id, is_delete, change.intent);
            }
            return false;
        }
        if is_delete || !self.settings.from_table {
            return false;
        }
        self.last_intent = change.intent;
        let place = format!("Row {id:?} of the signal table");
        self.accept(Signal::from_row(&id, &kind, &data), change.commit, &place);
        true
    }
}

fn text(row: Row<'_>, column: usize) -> Cow<'_, str> {
    match row.get(column) {
        Value::Text(bytes) => String::from_utf8_lossy(bytes.trim_ascii()),
        Value::Integer(number) => number.to_string().into(),
        _ => "".into(),
    }
}
