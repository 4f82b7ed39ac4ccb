//! What happens when a value cannot be written as Db2 holds it.

use db2stream_config::{DecimalMode, FailureMode};
use db2stream_model::{Change, Fault, Operation, Result, Row, Value};

use super::{Formatter, rows};
use crate::java;
use crate::plan::Stop;
use crate::value::{Conversion, Datum};

impl Formatter {
    /// Stops the connector, or skips the change if the user has asked for that.
    #[cold]
    pub(super) fn fail(&mut self, change: &Change<Row<'_>>, stop: Stop) -> Result<()> {
        let failure = match stop {
            Stop::Fault(fault) => return Err(fault),
            Stop::Value(failure) => failure,
        };
        let subject = self.subject(change, failure.column, &failure.field);
        let cause = format!("{subject} {}", failure.flaw.cause());
        match self.origin.settings.processing_failure {
            FailureMode::Fail => {
                let remedy = format!(
                    "{} To leave such changes out instead, set \
                     event.processing.failure.handling.mode to warn.",
                    failure.flaw.remedy()
                );
                return Err(Fault::permanent(cause, remedy));
            }
            FailureMode::Warn => tracing::warn!("{cause}; the change is left out"),
            FailureMode::Skip => tracing::debug!("{cause}; the change is left out"),
        }
        self.counters.failed_changes += 1;
        Ok(())
    }

    pub(super) fn note_losses(&mut self, change: &Change<Row<'_>>) {
        let losses = self.scratch.losses;
        self.counters.overflowed_timestamps += losses.overflowed;
        self.counters.unavailable_values += losses.unavailable;
        self.counters.failed_values += losses.failed;
        if let Some((column, flaw)) = losses.last_failure
            && self.origin.settings.converting_failure == FailureMode::Warn
        {
            let subject = self.subject(change, Some(column), "");
            tracing::warn!("{subject} {}; it is written as null", flaw.cause());
        }
    }

    /// Names the table, the key, the position and the column, or else the field.
    fn subject(&self, change: &Change<Row<'_>>, column: Option<usize>, field: &str) -> String {
        let Some(Some(defined)) = self.tables.get(change.table) else {
            return format!("field {field}");
        };
        let table = &defined.shape.table;
        let row = match (change.operation, rows(&change.operation)) {
            (Operation::Delete { .. }, (before, _)) => before,
            (_, (_, after)) => after,
        };
        let key: Vec<_> = (defined.shape.key_columns.iter())
            .map(|&index| format!("{}={}", table.columns[index].name, spell(row.get(index))))
            .collect();
        let key = if key.is_empty() {
            "a row without a key".to_owned()
        } else {
            format!("key ({})", key.join(", "))
        };
        let position = match change.intent {
            Some(intent) => format!("change {intent} of commit {}", change.commit),
            None => format!("the snapshot at {}", change.commit),
        };
        let what = match column.and_then(|index| table.columns.get(index)) {
            Some(column) => format!("column {}", column.name),
            None => format!("field {field}"),
        };
        format!("table {}, {key}, in {position}: {what}", table.id)
    }
}

/// A key's cell for an operator to find the row by. Text is quoted and escaped.
fn spell(value: Value<'_>) -> String {
    let conversion = match value {
        Value::Null | Value::Absent | Value::Unavailable => return "NULL".to_owned(),
        Value::Text(text) => return format!("{:?}", String::from_utf8_lossy(text)),
        Value::DecFloat(text) => return text.escape_ascii().to_string(),
        Value::Bytes(bytes) => {
            let hex: String = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
            return format!("X'{hex}'");
        }
        Value::Boolean(_) => Conversion::Boolean,
        Value::Integer(_) => Conversion::Integer,
        Value::Real(_) => Conversion::Real,
        Value::Double(_) => Conversion::Double,
        Value::Decimal { .. } => Conversion::Decimal(DecimalMode::String),
        Value::Date(_) | Value::Time(_) | Value::Timestamp(..) => Conversion::IsoString,
    };
    let (mut buffer, mut text) = (Vec::new(), Vec::new());
    let datum = conversion.apply(value, &mut buffer);
    java::write_plain(datum.unwrap_or(Datum::Null), &mut text);
    String::from_utf8_lossy(&text).into_owned()
}
