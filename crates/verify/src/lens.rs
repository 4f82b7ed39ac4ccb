//! One target's format: the connector's own formatter, and the way back from its bytes.

use db2stream_config::transforms::TransformKind;
use db2stream_config::{FailureMode, FormatSettings};
use db2stream_db2::SourceTable;
use db2stream_format::{Formatter, Registries};
use db2stream_model::{
    Change, Error, Lsn, Operation, Record, RecordSink, Result, Row, SnapshotMarker, Targets,
};

use crate::datum::Datum;
use crate::decoder::Decoder;

pub(crate) struct Lens {
    formatter: Formatter,
    pub keys: Decoder,
    pub values: Decoder,
}

/// A record that the connector would write.
pub(crate) struct Image {
    pub topic: String,
    pub key: Datum,
    pub value: Datum,
}

impl Lens {
    pub(crate) fn new(settings: &FormatSettings, database: &str) -> Result<Self> {
        let keys = Decoder::new(&settings.key_converter)?;
        let values = Decoder::new(&settings.value_converter)?;
        let registries = Registries {
            key: keys.registry(),
            value: values.registry(),
        };
        Ok(Self {
            formatter: Formatter::new(&for_comparing(settings), database, registries)?,
            keys,
            values,
        })
    }

    pub(crate) fn define(&mut self, slot: usize, source: &SourceTable) -> Result<()> {
        (self.formatter).define_table(slot, &source.table, &source.record_key)
    }

    /// The record of a row that is read. `None` if a transform drops it.
    pub(crate) fn image(&mut self, slot: usize, after: Row<'_>) -> Result<Option<Image>> {
        let marker = SnapshotMarker::True;
        Ok((self.images(slot, Operation::Read { after, marker }, 0)?).pop())
    }

    /// The records of a change. Those of different `moment`s differ in all their times and positions.
    pub(crate) fn images(
        &mut self,
        slot: usize,
        operation: Operation<Row<'_>>,
        moment: u8,
    ) -> Result<Vec<Image>> {
        const STEP_NS: i64 = ((400 * 24 + 1) * 3600 + 61) * 1_000_000_000 + 1_001_001;
        let position = Lsn::new(u128::from(moment) + 1);
        let change = Change {
            table: slot,
            commit: position,
            intent: Some(position),
            time_ns: i64::from(moment) * STEP_NS,
            operation,
            targets: Targets::ALL,
            unit_of_work: None,
        };
        let mut sink = Collector {
            keys: &mut self.keys,
            values: &mut self.values,
            images: Vec::new(),
        };
        self.formatter.write(&change, &mut sink)?;
        Ok(sink.images)
    }
}

/// The same records, but no row is skipped, and what [`Lens::images`] cannot vary comes from what it can.
fn for_comparing(settings: &FormatSettings) -> FormatSettings {
    let mut settings = settings.clone();
    settings.processing_failure = FailureMode::Fail;
    settings.provide_transaction_metadata = false;
    settings.skip_messages_without_change = false;
    settings.skipped_operations.create = false;
    settings.skipped_operations.update = false;
    for transform in &mut settings.transforms {
        let TransformKind::Unwrap(unwrap) = &mut transform.kind else {
            continue;
        };
        // With transaction metadata off, its fields would pass for constants.
        (unwrap.add_fields).retain(|added| added.parent.as_deref() != Some("transaction"));
        for added in &mut unwrap.add_fields {
            match added.field.as_str() {
                "ts_ms" | "ts_us" | "ts_ns" => added.parent = Some("source".into()),
                "version" => added.field = "commit_lsn".into(),
                _ => {}
            }
        }
    }
    settings
}

struct Collector<'a> {
    keys: &'a mut Decoder,
    values: &'a mut Decoder,
    images: Vec<Image>,
}

impl RecordSink for Collector<'_> {
    fn send(&mut self, record: Record<'_>) -> Result<()> {
        let key = self.keys.decode(record.key)?;
        let (key, value) = key.zip(self.values.decode(record.value)?).ok_or_else(|| {
            Error::permanent(
                format!("a record for topic {} cannot be read back", record.topic),
                "With Avro, set schema.name.adjustment.mode and field.name.adjustment.mode to avro.",
            )
        })?;
        self.images.push(Image {
            topic: record.topic.to_owned(),
            key,
            value,
        });
        Ok(())
    }
}
