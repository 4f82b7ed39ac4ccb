//! What happens when a value cannot be written as Db2 holds it.

use db2stream_config::{DecimalMode, FailureMode};
use db2stream_model::{Change, Code, Error, Operation, Result, Row, Value};

use super::{Formatter, defined, rows};
use crate::java;
use crate::plan::EncodeError;
use crate::value::{Conversion, Datum};

const SKIP_HINT: &str = "To leave it out instead, set event.processing.failure.handling.mode to warn, or name a dead.letter.topic.";

impl Formatter {
    /// Adds the row to a sink's error that is about one record.
    #[cold]
    pub(super) fn locate(&self, change: &Change<Row<'_>>, error: Error) -> Error {
        if error.code() != Code::RecordTooLarge {
            return error;
        }
        let remedy = format!("{} {SKIP_HINT}", error.remedy());
        self.attribute_to_table(
            change,
            error.with_remedy(remedy).context(self.place(change)),
        )
    }

    #[cold]
    pub(super) fn attribute_to_table(&self, change: &Change<Row<'_>>, error: Error) -> Error {
        match defined(&self.tables, change.table) {
            Ok(table) => error.of_table(&table.id),
            Err(_) => error,
        }
    }

    #[cold]
    pub(super) fn note_oversized(
        &mut self,
        change: &Change<Row<'_>>,
        refusal: &Error,
    ) -> Result<()> {
        if self.dead_letter_topic.is_some() {
            return self.write_dead_letter(change, refusal.cause(), refusal.remedy());
        }
        self.counters.oversized_records += 1;
        self.log_skip(
            &format!("{}: {}", self.place(change), refusal.cause()),
            "record",
        );
        Ok(())
    }

    fn log_skip(&self, cause: &str, what: &str) {
        if self.origin.settings.processing_failure == FailureMode::Warn {
            tracing::warn!("{cause}; the {what} is left out");
        } else {
            tracing::debug!("{cause}; the {what} is left out");
        }
    }

    /// Stops the connector, or skips the change if the user has asked for that.
    #[cold]
    pub(super) fn fail(&mut self, change: &Change<Row<'_>>, stop: EncodeError) -> Result<()> {
        let (cause, remedy) = match stop {
            EncodeError::Error(error) => return Err(error),
            EncodeError::Record(error) if error.code() != Code::Unwritable => {
                return Err(error.context(self.place(change)));
            }
            EncodeError::Record(error) => (error.cause().to_owned(), error.remedy().to_owned()),
            EncodeError::Value(failure) => {
                let part = self.part(change, failure.column, &failure.field);
                let cause = format!("{part} {}", failure.error.cause());
                (cause, failure.error.remedy().to_owned())
            }
        };
        if self.dead_letter_topic.is_some() {
            return self.write_dead_letter(change, &cause, &remedy);
        }
        let cause = format!("{}: {cause}", self.place(change));
        if self.origin.settings.processing_failure == FailureMode::Fail {
            let remedy = format!("{remedy} {SKIP_HINT}");
            return Err(Error::new(Code::Unwritable, cause, remedy));
        }
        self.log_skip(&cause, "change");
        self.counters.failed_changes += 1;
        Ok(())
    }

    pub(super) fn note_losses(&mut self, change: &Change<Row<'_>>) {
        let losses = self.scratch.losses;
        self.counters.overflowed_timestamps += losses.overflowed;
        self.counters.unavailable_values += losses.unavailable;
        self.counters.failed_values += losses.failed;
        if let Some((column, error)) = losses.last_failure
            && self.origin.settings.converting_failure == FailureMode::Warn
        {
            let subject = self.subject(change, Some(column), "");
            tracing::warn!("{subject} {}; it is written as null", error.cause());
        }
    }

    /// Names the row, and the column or else the field.
    fn subject(&self, change: &Change<Row<'_>>, column: Option<usize>, field: &str) -> String {
        format!(
            "{}: {}",
            self.place(change),
            self.part(change, column, field)
        )
    }

    fn part(&self, change: &Change<Row<'_>>, column: Option<usize>, field: &str) -> String {
        let table = defined(&self.tables, change.table).ok();
        match table.and_then(|table| table.columns.get(column?)) {
            Some(column) => format!("column {}", column.name),
            None => format!("field {field}"),
        }
    }

    /// Names the table, the position, and the key as far as no setting hides it.
    fn place(&self, change: &Change<Row<'_>>) -> String {
        let Some(Some(defined)) = self.tables.get(change.table) else {
            return format!("commit {}", change.commit);
        };
        let table = &defined.shape.table;
        let cells = defined
            .key_cells(&self.origin, keyed_row(change))
            .into_iter();
        let key = Vec::from_iter(cells.map(|(name, text)| format!("{name}={text}")));
        let key = if key.is_empty() {
            "a row without a key".to_owned()
        } else {
            format!("key ({})", key.join(", "))
        };
        let position = match change.intent {
            Some(intent) => format!("change {intent} of commit {}", change.commit),
            None => format!("the snapshot at {}", change.commit),
        };
        format!("table {}, {key}, in {position}", table.id)
    }
}

/// The image that has the row's key.
pub(super) fn keyed_row<'a>(change: &Change<Row<'a>>) -> Row<'a> {
    match (change.operation, rows(&change.operation)) {
        (Operation::Delete { .. }, (before, _)) => before,
        (_, (_, after)) => after,
    }
}

/// A key's cell for an operator to find the row by. Text is quoted and escaped.
pub(super) fn cell_text(value: Value<'_>) -> String {
    let conversion = match value {
        Value::Null => return "NULL".to_owned(),
        Value::Absent | Value::Unavailable => return "unknown".to_owned(),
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
