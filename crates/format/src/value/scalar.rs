use std::sync::Arc;

use db2stream_model::Table;

use super::{Cell, Datum, Derived, Event, LossCounts, Op, Simple, TimeUnit, ValueError};

#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// Shared by all plans of its table.
    Cell(Arc<Cell>),
    SnapshotMarker,
    CommitLsn,
    ChangeLsn,
    ChangeTime(TimeUnit),
    Now(TimeUnit),
    TotalOrder,
    TableOrder,
    CountedTable,
    CountedEvents,
    /// The id of a CloudEvent, with the connector's topic prefix.
    EventId(Box<str>),
    Argument(Box<Argument>),
    Derived(Box<Derived>),
}

/// One of [`Event::arguments`].
#[derive(Clone, Debug)]
pub(crate) struct Argument {
    /// `None` for a value that is unknown.
    pub index: Option<usize>,
    pub column: Option<usize>,
}

/// A value that differs from record to record.
#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    source: Source,
    ops: Vec<Op>,
}

/// Memory for the text that conversions and operations make. It is used again and again.
#[derive(Default)]
pub(crate) struct Scratch {
    converted: Vec<u8>,
    by_op: Vec<Vec<u8>>,
    pub losses: LossCounts,
}

#[inline(always)]
fn in_unit(nanos: i64, unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Millis => nanos.div_euclid(1_000_000),
        TimeUnit::Micros => nanos.div_euclid(1_000),
        TimeUnit::Nanos => nanos,
    }
}

impl Scalar {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            ops: Vec::new(),
        }
    }

    pub fn then(mut self, op: Op) -> Self {
        self.ops.push(op);
        self
    }

    /// The table's column that the value comes from.
    pub fn column(&self) -> Option<usize> {
        match &self.source {
            Source::Cell(cell) => Some(cell.column),
            Source::Argument(argument) => argument.column,
            _ => None,
        }
    }

    pub fn derived(&self) -> Option<&Derived> {
        match &self.source {
            Source::Derived(derived) => Some(derived),
            _ => None,
        }
    }

    pub fn cell_mut(&mut self) -> Option<&mut Cell> {
        match &mut self.source {
            Source::Cell(cell) => Some(Arc::make_mut(cell)),
            _ => None,
        }
    }

    /// Whether some values of its column cannot be written.
    pub fn can_fail(&self) -> bool {
        let converts = |op: &Op| matches!(op, Op::Cast(_) | Op::Timestamp { .. });
        matches!(&self.source, Source::Cell(cell) if cell.conversion.can_fail() || cell.refuses_picoseconds)
            || self.ops.iter().any(converts)
    }

    /// Whether no rule or transform changes the value.
    pub fn is_plain(&self) -> bool {
        self.ops
            .iter()
            .all(|op| matches!(op, Op::OrElse(_) | Op::Refuse(_)))
    }

    /// Whether `MaskField` or a script puts another value in its place.
    pub fn is_replaced(&self) -> bool {
        (self.ops.iter()).any(|op| matches!(op, Op::Replace(_) | Op::Script))
    }

    pub fn is_scripted(&self) -> bool {
        self.ops.iter().any(|op| matches!(op, Op::Script))
    }

    pub fn cell_and_ops(&self) -> Option<(&Cell, &[Op])> {
        match &self.source {
            Source::Cell(cell) => Some((cell, &self.ops)),
            _ => None,
        }
    }

    /// Whether it is a column of the table, and differs wherever that does. In doubt, it is not.
    pub fn is_lossless(&self, table: &Table) -> bool {
        let Source::Cell(cell) = &self.source else {
            return false;
        };
        let column = &table.columns[cell.column];
        // A null can become the default, and a value that does not fit can become null.
        !column.nullable && self.is_plain() && cell.conversion.is_lossless(column.data_type)
    }

    /// A shortcut to what [`Self::evaluate`] gives, where there is one.
    #[inline(always)]
    pub fn simple<'a>(&self, event: &Event<'a>) -> Option<Simple<'a>> {
        let stamps = event.stamps;
        let word = |text: &'a str| (!text.is_empty()).then_some(Simple::Word(text.as_bytes()));
        match &self.source {
            _ if !self.ops.is_empty() => None,
            Source::Cell(cell) => cell.simple(event),
            Source::SnapshotMarker => word(stamps.marker),
            Source::CommitLsn => word(&stamps.commit_text),
            Source::ChangeLsn => word(&stamps.intent_text),
            Source::ChangeTime(unit) => Some(Simple::Int(in_unit(stamps.source_ns, *unit))),
            Source::Now(unit) => Some(Simple::Int(in_unit(stamps.now_ns, *unit))),
            Source::TotalOrder => Some(Simple::Int(event.total_order as i64)),
            Source::TableOrder => Some(Simple::Int(event.table_order as i64)),
            Source::CountedTable
            | Source::CountedEvents
            | Source::EventId(_)
            | Source::Argument(_)
            | Source::Derived(_) => None,
        }
    }

    #[inline]
    pub fn evaluate<'a>(
        &'a self,
        event: &Event<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<Datum<'a>, ValueError> {
        let (stamps, counted) = (event.stamps, event.tables.first());
        let datum = match &self.source {
            Source::Cell(cell) => cell.read(event, &mut scratch.converted, &mut scratch.losses)?,
            Source::SnapshotMarker => Datum::Text(stamps.marker),
            Source::CommitLsn => Datum::Text(&stamps.commit_text),
            Source::ChangeLsn if stamps.intent_text.is_empty() => Datum::Null,
            Source::ChangeLsn => Datum::Text(&stamps.intent_text),
            Source::ChangeTime(unit) => Datum::Int(in_unit(stamps.source_ns, *unit)),
            Source::Now(unit) => Datum::Int(in_unit(stamps.now_ns, *unit)),
            Source::EventId(prefix) => Datum::written(&mut scratch.converted, |out| {
                stamps.write_event_id(prefix, event.is_new_key, out)
            })?,
            Source::TotalOrder => Datum::Int(event.total_order as i64),
            Source::TableOrder => Datum::Int(event.table_order as i64),
            Source::CountedTable => counted.map_or(Datum::Null, |table| Datum::Text(&table.name)),
            Source::CountedEvents => Datum::Int(counted.map_or(0, |table| table.events as i64)),
            Source::Derived(derived) => {
                (derived.evaluate(event, scratch)?).map_or(Datum::Null, Datum::Int)
            }
            Source::Argument(argument) => {
                let argument = argument.index.and_then(|index| event.arguments.get(index));
                argument.ok_or(ValueError::Unknown)?.datum()
            }
        };
        if self.ops.is_empty() {
            return Ok(datum);
        }
        match (self.apply_ops(datum, &mut scratch.by_op), &self.source) {
            (Err(error), Source::Cell(cell)) => {
                (cell.on_error(error, &mut scratch.losses)).map(|()| Datum::Null)
            }
            (outcome, _) => outcome,
        }
    }

    #[inline(never)]
    fn apply_ops<'a>(
        &'a self,
        datum: Datum<'a>,
        buffers: &'a mut Vec<Vec<u8>>,
    ) -> Result<Datum<'a>, ValueError> {
        if buffers.len() < self.ops.len() {
            buffers.resize(self.ops.len(), Vec::new());
        }
        let mut steps = self.ops.iter().zip(buffers);
        steps.try_fold(datum, |datum, (op, buffer)| op.apply(datum, buffer))
    }
}
