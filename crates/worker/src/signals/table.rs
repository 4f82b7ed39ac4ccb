//! Signals and watermarks among the changes that are being sent.

use std::borrow::Cow;

use db2stream_model::{Change, ChangeBatch, Operation, Result, Row, Value};

use super::Signals;
use super::payload::Signal;
use super::watermarks::{CLOSE, OPEN};
use crate::checkpointer::Checkpointer;

impl Signals {
    /// Sends the changes, with a checkpoint that holds what any signals among them ask for.
    pub(crate) fn send_observed(
        &mut self,
        batch: &mut ChangeBatch,
        out: &mut Checkpointer,
    ) -> Result<()> {
        match self.observe(batch) {
            true => self.send(batch, out),
            false => out.send(batch, Vec::new()),
        }
    }

    /// Takes the deletes that were left out of the batch that has just been sent.
    pub(crate) fn observe_omitted(&mut self, deletes: &ChangeBatch) {
        if let Some(reading) = &mut self.reading {
            reading.observe_omitted(deletes);
        }
    }

    /// Returns whether the batch holds a signal.
    fn observe(&mut self, batch: &ChangeBatch) -> bool {
        if let Some(reading) = &mut self.reading {
            reading.observe(batch);
        }
        if self.names.signal_slots.is_empty() {
            return false;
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
