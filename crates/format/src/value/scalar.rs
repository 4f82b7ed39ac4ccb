use db2stream_model::{Lsn, Row};

use super::{Cell, Datum, Flaw, Op, TimeUnit};

/// What the slots of a record are filled from.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    pub before: Row<'a>,
    pub after: Row<'a>,
    pub stamps: &'a Stamps,
    /// The event's number in its transaction; in an END record, the number of events.
    pub total_order: u64,
    /// The event's number among those of its table.
    pub table_order: u64,
    /// In an END record, the tables that are still to be written.
    pub tables: &'a [TableCount],
}

/// The positions and times that the records of one change share.
#[derive(Default)]
pub(crate) struct Stamps {
    commit: Option<Lsn>,
    commit_text: String,
    /// Empty when there is none.
    intent_text: String,
    pub marker: &'static str,
    pub source_ns: i64,
    pub now_ns: i64,
}

/// A table's events in one transaction.
#[derive(Clone, Debug)]
pub(crate) struct TableCount {
    pub name: std::sync::Arc<str>,
    pub events: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Cell(Box<Cell>),
    SnapshotMarker,
    CommitLsn,
    ChangeLsn,
    ChangeTime(TimeUnit),
    Now(TimeUnit),
    TotalOrder,
    TableOrder,
    CountedTable,
    CountedEvents,
}

/// A value that differs from record to record.
#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    source: Source,
    ops: Vec<Op>,
}

/// The commonest values. Unlike a [`Datum`], this stays in registers.
#[derive(Clone, Copy)]
pub(crate) enum Simple<'a> {
    Int(i64),
    /// Not yet known to be UTF-8.
    Text(&'a [u8]),
    /// ASCII that no format escapes.
    Word(&'a [u8]),
}

/// Memory for the text that conversions and operations make. It is used again and again.
#[derive(Default)]
pub(crate) struct Scratch {
    converted: Vec<u8>,
    by_op: Vec<Vec<u8>>,
    pub losses: Losses,
}

/// The values that were not written as Db2 holds them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Losses {
    pub overflowed: u64,
    pub unavailable: u64,
    pub failed: u64,
    /// The column and the flaw of the last failed value.
    pub last_failure: Option<(usize, Flaw)>,
}

impl<'a> Event<'a> {
    /// An event without rows, outside any transaction.
    #[inline]
    pub fn at(stamps: &'a Stamps) -> Self {
        Self {
            before: Row::default(),
            after: Row::default(),
            stamps,
            total_order: 0,
            table_order: 0,
            tables: &[],
        }
    }
}

impl Stamps {
    #[inline]
    pub fn set_position(&mut self, commit: Lsn, intent: Option<Lsn>) {
        if self.commit.as_ref().map(Lsn::as_bytes) != Some(commit.as_bytes()) {
            self.commit = Some(commit);
            spell(commit, &mut self.commit_text);
        }
        match intent {
            Some(intent) => spell(intent, &mut self.intent_text),
            None => self.intent_text.clear(),
        }
    }
}

#[inline]
fn spell(lsn: Lsn, text: &mut String) {
    let mut bytes = std::mem::take(text).into_bytes();
    bytes.clear();
    lsn.write_text(&mut bytes);
    *text = String::from_utf8(bytes).unwrap_or_default();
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
            _ => None,
        }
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
            Source::CountedTable | Source::CountedEvents => None,
        }
    }

    #[inline]
    pub fn evaluate<'a>(
        &'a self,
        event: &Event<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<Datum<'a>, Flaw> {
        let (stamps, counted) = (event.stamps, event.tables.first());
        let datum = match &self.source {
            Source::Cell(cell) => cell.read(event, &mut scratch.converted, &mut scratch.losses)?,
            Source::SnapshotMarker => Datum::Text(stamps.marker),
            Source::CommitLsn => Datum::Text(&stamps.commit_text),
            Source::ChangeLsn if stamps.intent_text.is_empty() => Datum::Null,
            Source::ChangeLsn => Datum::Text(&stamps.intent_text),
            Source::ChangeTime(unit) => Datum::Int(in_unit(stamps.source_ns, *unit)),
            Source::Now(unit) => Datum::Int(in_unit(stamps.now_ns, *unit)),
            Source::TotalOrder => Datum::Int(event.total_order as i64),
            Source::TableOrder => Datum::Int(event.table_order as i64),
            Source::CountedTable => counted.map_or(Datum::Null, |table| Datum::Text(&table.name)),
            Source::CountedEvents => Datum::Int(counted.map_or(0, |table| table.events as i64)),
        };
        if self.ops.is_empty() {
            Ok(datum)
        } else {
            self.apply_ops(datum, &mut scratch.by_op)
        }
    }

    #[inline(never)]
    fn apply_ops<'a>(
        &'a self,
        datum: Datum<'a>,
        buffers: &'a mut Vec<Vec<u8>>,
    ) -> Result<Datum<'a>, Flaw> {
        if buffers.len() < self.ops.len() {
            buffers.resize(self.ops.len(), Vec::new());
        }
        let mut steps = self.ops.iter().zip(buffers);
        steps.try_fold(datum, |datum, (op, buffer)| op.apply(datum, buffer))
    }
}
