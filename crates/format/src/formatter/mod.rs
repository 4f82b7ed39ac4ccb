//! Decides which records a change makes, and in which order they go out.

mod dead_letters;
mod dry_run;
mod failure;
mod incomplete;
mod notices;
mod size_guard;
mod value_check;

use std::cell::OnceCell;

use db2stream_config::{FailureMode, FormatSettings, TargetSettings};
use db2stream_model::{
    Change, Error, Header, Operation, RecordSink, Result, Row, SchemaChange, Table, TableId,
    TransactionProgress, Value, now_ns,
};

use crate::encode::Failure;
use crate::encoded::Encoded;
use crate::key_check::KeyCheck;
use crate::plan::{Compiler, EncodeError, Plans};
use crate::privacy::{refuse_clear_columns, refuse_on_route};
use crate::records::{Notice, Origin, history_document};
use crate::table::{Incomplete, TableShape, Variant};
use crate::transaction::Transactions;
use crate::value::{Event, LossCounts, Scratch, Stamps, ValueError};
use crate::{Counters, Notification, Registries};
use notices::Notices;
use size_guard::SizeGuard;
pub use value_check::{Misfit, ValueCheck};

/// In the order of the cells of [`Change::unit_of_work`].
const UNIT_OF_WORK_HEADERS: [&str; 2] = ["__db2.authid", "__db2.uowid"];

/// Writes the records of one connector, or of one of its targets.
pub struct Formatter {
    /// `None` for the tables' own topics.
    target: Option<String>,
    dead_letter_topic: Option<String>,
    origin: Origin,
    compiler: Compiler,
    tables: Vec<Option<DefinedTable>>,
    /// Set at the first change, by when all tables of the start are defined.
    patterns_checked: bool,
    /// Those that tables have lost during this run, with no other coming in their place.
    dropped_columns: Vec<(TableId, String)>,

    transactions: Transactions,
    notices: Notices,
    stamps: Stamps,
    scratch: Scratch,
    comparing: [Scratch; 2],
    encoded: Encoded,
    /// The events in `encoded`. A tombstone is not an event.
    events: u64,
    /// The dead letters of the current change.
    dead_letters: Vec<String>,
    counters: Counters,
}

struct DefinedTable {
    shape: TableShape,
    key_check: KeyCheck,
    /// The columns that errors may quote. Few tables ever need them.
    quotable: OnceCell<Vec<usize>>,
    plans: Plans,
    /// The ways in which changes have departed from the shape. Each has plans of its own.
    incomplete: Vec<Incomplete>,
    /// Its number in [`Transactions`].
    counter: usize,
}

#[cold]
fn undefined(slot: usize) -> Error {
    Error::permanent(
        format!("table number {slot} was used before it was defined"),
        "This is a defect of db2stream; please report it.",
    )
}

fn defined(tables: &[Option<DefinedTable>], slot: usize) -> Result<&Table> {
    match tables.get(slot) {
        Some(Some(defined)) => Ok(&defined.shape.table),
        _ => Err(undefined(slot)),
    }
}

impl Formatter {
    /// `database` is the name for `source.db`.
    pub fn new(settings: &FormatSettings, database: &str, registries: Registries) -> Result<Self> {
        Self::of(Origin::new(settings, database), registries)
    }

    /// Another formatter for the same run and the same dead letters.
    pub(crate) fn for_target(
        &self,
        target: &TargetSettings,
        registries: Registries,
    ) -> Result<Self> {
        Ok(Self {
            target: Some(target.name.clone()),
            dead_letter_topic: self.dead_letter_topic.clone(),
            ..Self::of(self.origin.with(&target.format), registries)?
        })
    }

    fn of(origin: Origin, registries: Registries) -> Result<Self> {
        Ok(Self {
            target: None,
            dead_letter_topic: None,
            compiler: Compiler::new(&origin.settings, registries)?,
            origin,
            tables: Vec::new(),
            patterns_checked: false,
            dropped_columns: Vec::new(),

            transactions: Transactions::new(),
            notices: Notices::default(),
            stamps: Stamps::default(),
            scratch: Scratch::default(),
            comparing: Default::default(),
            encoded: Encoded::default(),
            events: 0,
            dead_letters: Vec::new(),
            counters: Counters::default(),
        })
    }

    pub(crate) fn set_dead_letter_topic(&mut self, topic: Option<&str>) {
        self.dead_letter_topic = topic.map(str::to_owned);
    }

    pub(crate) fn settings(&self) -> &FormatSettings {
        &self.origin.settings
    }

    /// Makes `slot` stand for the table, in place of any earlier definition. `key` has the
    /// indexes of the columns that make a record's key.
    pub fn define_table(&mut self, slot: usize, table: &Table, key: &[usize]) -> Result<()> {
        let (key_check, shape) = TableShape::new(
            &self.origin.settings,
            table,
            key,
            &mut self.compiler.warnings,
        )
        .and_then(|shape| refuse_clear_columns((&shape, &self.origin)).map(|()| shape))
        .and_then(|shape| Ok((KeyCheck::new(&shape, &self.origin)?, shape)))
        .map_err(|error| {
            error
                .context(format_args!("table {}", table.id))
                .of_table(&table.id)
        })?;
        self.patterns_checked = false;
        self.note_dropped_columns(slot, table);
        if self.tables.len() <= slot {
            self.tables.resize_with(slot + 1, || None);
        }
        self.tables[slot] = Some(DefinedTable {
            shape,
            key_check,
            quotable: OnceCell::new(),
            plans: Plans::default(),
            incomplete: Vec::new(),
            counter: self.transactions.table(&table.id.to_string()),
        });
        Ok(())
    }

    /// Writes to the schema change topic, unless `include.schema.changes` is off.
    pub fn schema_change(
        &mut self,
        slot: usize,
        change: &SchemaChange,
        sink: &mut impl RecordSink,
    ) -> Result<()> {
        if self.origin.settings.include_schema_changes {
            let (origin, table) = (&self.origin, defined(&self.tables, slot)?);
            self.counters.dropped_records +=
                notices::send_schema_change(origin, &mut self.compiler, table, change, sink)?;
        }
        Ok(())
    }

    /// The JSON document that Debezium adds to its schema history, without spaces.
    pub fn history_record(&self, slot: usize, change: &SchemaChange) -> Result<String> {
        let table = defined(&self.tables, slot)?;
        Ok(history_document(&self.origin, table, change))
    }

    /// Sends all records of the change, or none if one cannot be encoded. With transaction
    /// metadata, they follow the END of an earlier transaction and the BEGIN of this one.
    ///
    /// A record that the sink finds too large is an error too, or is left out alone, as
    /// `event.processing.failure.handling.mode` says.
    pub fn write(&mut self, change: &Change<Row<'_>>, sink: &mut impl RecordSink) -> Result<()> {
        self.prepare(change)?;
        self.send(change, sink)
    }

    /// Encodes the change's records, or its dead letter, for [`Self::send`].
    #[inline]
    pub(crate) fn prepare(&mut self, change: &Change<Row<'_>>) -> Result<()> {
        if !self.patterns_checked {
            self.warn_of_unmatched_patterns()?;
            self.patterns_checked = true;
        }
        self.dead_letters.clear();
        let skipped = self.counters.skipped_operations;
        let mut encoded = self.encode(change, None);
        if let Err(EncodeError::Value(failure)) = encoded {
            encoded = self.encode_again(change, failure, skipped);
        }
        self.events = match encoded {
            Ok(events) => events,
            Err(stop) => {
                (self.fail(change, stop))
                    .map_err(|error| self.attribute_to_table(change, error))?;
                0
            }
        };
        Ok(())
    }

    /// The table, and the topics for which it has got plans since the last call, if there are any.
    #[inline]
    pub(crate) fn take_new_topics(&mut self, slot: usize) -> Option<(TableId, Vec<String>)> {
        let table = self.tables.get_mut(slot)?.as_mut()?;
        let topics = &mut table.plans.new_topics;
        (!topics.is_empty()).then(|| (table.shape.table.id.clone(), std::mem::take(topics)))
    }

    #[inline]
    pub(crate) fn send(
        &mut self,
        change: &Change<Row<'_>>,
        sink: &mut impl RecordSink,
    ) -> Result<()> {
        if self.events > 0 {
            self.send_events(change, sink)?;
        }
        if !self.dead_letters.is_empty() {
            self.send_dead_letters(sink)?;
        }
        Ok(())
    }

    fn send_events(&mut self, change: &Change<Row<'_>>, sink: &mut impl RecordSink) -> Result<()> {
        let Some(Some(table)) = self.tables.get(change.table) else {
            return Err(undefined(change.table));
        };
        if self.origin.settings.provide_transaction_metadata
            && !matches!(change.operation, Operation::Read { .. })
        {
            let (commit, time_ns) = (change.commit, change.time_ns);
            if (self.transactions.open()).is_none_or(|open| open.commit != commit) {
                let (origin, compiler) = (&self.origin, &mut self.compiler);
                self.notices.start(self.stamps.now_ns);
                self.notices.end(origin, compiler, &mut self.transactions)?;
                self.notices.begin(origin, compiler, commit, time_ns)?;
                self.counters.dropped_records += self.notices.send(sink)?;
            }
            self.transactions
                .count(commit, Some(time_ns), table.counter, self.events);
        }
        let may_leave_out = self.dead_letter_topic.is_some()
            || self.origin.settings.processing_failure != FailureMode::Fail;
        let mut sink = SizeGuard::new(sink, may_leave_out);
        let headers = change.unit_of_work.map(unit_of_work_headers);
        let headers = headers.as_ref().map_or(&[][..], |headers| headers);
        match self.encoded.send(&table.plans, headers, &mut sink) {
            Ok(dropped) => self.counters.dropped_records += dropped,
            Err(error) => return Err(self.locate(change, error)),
        }
        for refusal in sink.refusals {
            self.note_oversized(change, &refusal)?;
        }
        if self.scratch.losses != LossCounts::default() {
            self.note_losses(change);
        }
        Ok(())
    }

    /// Fills `encoded`, and returns the number of events in it. `incomplete` is an index into [`DefinedTable::incomplete`].
    #[inline]
    fn encode(
        &mut self,
        change: &Change<Row<'_>>,
        incomplete: Option<usize>,
    ) -> Result<u64, EncodeError> {
        let Some(Some(table)) = self.tables.get_mut(change.table) else {
            return Err(undefined(change.table).into());
        };
        let (origin, shape) = (&self.origin, &table.shape);
        self.stamps.set_position(change.commit, change.intent);
        self.stamps.source_ns = change.time_ns;
        self.stamps.now_ns = now_ns();
        self.stamps.shares_position = change.intent.is_none();
        if let Operation::Read { marker, .. } = change.operation {
            self.stamps.shares_position = true;
            self.stamps.marker = marker.as_str();
        }
        let mut event = Event::at(&self.stamps);
        (event.before, event.after) = rows(&change.operation);
        (event.total_order, event.table_order) =
            (self.transactions).events_before(change.commit, table.counter);
        let variants: &[Variant] = match change.operation {
            Operation::Read { .. } => &[Variant::Read],
            Operation::Create { .. } => &[Variant::Create],
            Operation::Delete { .. } => &[Variant::Delete, Variant::Tombstone],
            Operation::Update { before: None, .. } => &[Variant::UpdateWithoutBefore],
            Operation::Update { old_key_taken, .. } => {
                if !shape.keeps_key(&event, &mut self.comparing) {
                    let all = &[
                        Variant::OldKeyDelete,
                        Variant::OldKeyTombstone,
                        Variant::NewKeyCreate,
                    ];
                    if old_key_taken { &all[2..] } else { all }
                } else if origin.settings.skip_messages_without_change
                    && shape.keeps_row(&event, &mut self.comparing)
                {
                    self.counters.unchanged_updates += 1;
                    &[]
                } else {
                    &[Variant::Update]
                }
            }
        };

        if incomplete.is_none()
            && shape.lacks_masked_value(change.operation)
            && !variants.is_empty()
        {
            return Err(Failure::new(ValueError::Unknown, "mask", None).into());
        }
        table.plans.trim();
        self.encoded.clear();
        self.scratch.losses = LossCounts::default();
        let mut events = 0;
        for &variant in variants {
            let is_event = variant.delete().is_none();
            if is_skipped(&origin.settings, variant) {
                self.counters.skipped_operations += u64::from(is_event);
                continue;
            }
            if is_event {
                table.key_check.check(event.before, event.after)?;
                events += 1;
                event.is_new_key = matches!(variant, Variant::NewKeyCreate);
                event.total_order = event.total_order.saturating_add(1);
                event.table_order = event.table_order.saturating_add(1);
            }
            let drafts = || match incomplete {
                None => shape.drafts(origin, variant),
                Some(at) => shape.adapted(&table.incomplete[at]).drafts(origin, variant),
            };
            let kind = variant as usize + incomplete.map_or(0, |at| (at + 1) * Variant::COUNT);
            let (compiler, scratch) = (&mut self.compiler, &mut self.scratch);
            (table.plans).encode(kind, drafts, compiler, &event, scratch, &mut self.encoded)?;
            if !is_event {
                self.encoded.follow_delete();
            }
        }
        (table.plans).check_selections(|it| refuse_on_route((shape, origin), it))?;
        Ok(events)
    }

    /// The open transaction is complete: sends its END, if there is one.
    pub fn end_transaction(&mut self, sink: &mut impl RecordSink) -> Result<()> {
        if self.transactions.open().is_some() {
            self.notices.start(now_ns());
            (self.notices).end(&self.origin, &mut self.compiler, &mut self.transactions)?;
            self.counters.dropped_records += self.notices.send(sink)?;
            self.transactions.close();
        }
        Ok(())
    }

    /// What an offset must hold of the open transaction, if there is one.
    pub fn transaction(&self) -> Option<TransactionProgress> {
        self.transactions.progress()
    }

    /// Goes on counting a transaction whose BEGIN an earlier run has sent.
    pub fn resume_transaction(&mut self, progress: TransactionProgress) {
        if self.origin.settings.provide_transaction_metadata {
            self.transactions.resume(&progress);
        }
    }

    pub fn heartbeat(&mut self, sink: &mut impl RecordSink) -> Result<()> {
        self.notices.start(now_ns());
        (self.notices).add(Notice::Heartbeat, &self.origin, &mut self.compiler, 0, &[])?;
        self.counters.dropped_records += self.notices.send(sink)?;
        Ok(())
    }

    pub fn notification(
        &mut self,
        topic: &str,
        notification: &Notification,
        sink: &mut impl RecordSink,
    ) -> Result<()> {
        self.counters.dropped_records +=
            notices::send_notification(&mut self.compiler, topic, notification, sink)?;
        Ok(())
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    #[cfg(test)]
    pub(crate) fn warnings(&self) -> impl Iterator<Item = &str> {
        self.compiler.warnings.given()
    }
}

fn unit_of_work_headers(cells: Row<'_>) -> [Header<'_>; 2] {
    std::array::from_fn(|index| Header {
        name: UNIT_OF_WORK_HEADERS[index],
        value: match cells.get(index) {
            Value::Text(text) => Some(text),
            _ => None,
        },
    })
}

/// The rows before and after. One that the operation lacks has no cells.
#[inline]
fn rows<'a>(operation: &Operation<Row<'a>>) -> (Row<'a>, Row<'a>) {
    match *operation {
        Operation::Read { after, .. } | Operation::Create { after } => (Row::default(), after),
        Operation::Update { before, after, .. } => (before.unwrap_or_default(), after),
        Operation::Delete { before } => (before, Row::default()),
    }
}

#[inline]
pub(crate) fn is_skipped(settings: &FormatSettings, variant: Variant) -> bool {
    let skipped = settings.skipped_operations;
    match variant {
        Variant::Read => false,
        Variant::Create | Variant::NewKeyCreate => skipped.create,
        Variant::Update | Variant::UpdateWithoutBefore => skipped.update,
        Variant::Delete | Variant::OldKeyDelete => skipped.delete,
        Variant::Tombstone | Variant::OldKeyTombstone => {
            skipped.delete || !settings.tombstones_on_delete
        }
    }
}
