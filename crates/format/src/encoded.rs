//! A change's records between their encoding and their sending.

use std::ops::Range;
use std::sync::Arc;

use db2stream_model::{Header, Record, RecordSink, Result};

use crate::connect::Expr;
use crate::encode::{Failure, Program};
use crate::plan::{Plans, RecordPlan};
use crate::value::{Datum, Event, Scratch, ValueError};

/// Memory beyond this is given back after the large object that needed it.
const KEPT_BYTES: usize = 4 << 20;

/// Records that are encoded and not yet sent. All of them come from one [`Plans`].
#[derive(Default)]
pub(crate) struct Encoded {
    bytes: Vec<u8>,
    records: Vec<Entry>,
    /// The plans of the records that took the general path, in turn.
    shared: Vec<Arc<RecordPlan>>,
    /// Each record's key, value and varying headers in turn; `None` for a null.
    parts: Vec<Option<Range<usize>>>,
    /// How many records transforms have dropped.
    dropped: u64,
    /// Always empty; kept for its memory.
    headers: Vec<Header<'static>>,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The number of its plan, or [`SHARED`].
    plan: usize,
    partition: Option<i32>,
    timestamp: Option<i64>,
}

const SHARED: usize = usize::MAX;

/// A record's partition or timestamp, neither of which Kafka lets be negative.
#[inline(never)]
fn number<T: TryFrom<i64>>(
    name: &str,
    expr: &Expr,
    event: &Event<'_>,
    scratch: &mut Scratch,
) -> Result<Option<T>, Box<Failure>> {
    let (datum, column) = match expr {
        Expr::Constant(constant) => (Ok(constant.datum()), None),
        Expr::Scalar(scalar) => (scalar.evaluate(event, scratch), scalar.column()),
        _ => (Err(ValueError::WrongType), None),
    };
    let number = datum.and_then(|datum| match datum {
        Datum::Null => Ok(None),
        Datum::Int(..0) => Err(ValueError::Negative),
        Datum::Int(number) => (T::try_from(number).map(Some)).map_err(|_| ValueError::OutOfRange),
        _ => Err(ValueError::WrongType),
    });
    number.map_err(|error| Failure::new(error, name, column))
}

impl Encoded {
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.records.clear();
        self.shared.clear();
        self.parts.clear();
        self.dropped = 0;
    }

    #[inline]
    pub fn add(
        &mut self,
        plan_number: usize,
        plan: &RecordPlan,
        event: &Event<'_>,
        scratch: &mut Scratch,
    ) -> Result<(), Box<Failure>> {
        let mut entry = Entry {
            plan: plan_number,
            partition: None,
            timestamp: None,
        };
        if !(plan.partition.is_null() && plan.timestamp.is_null()) {
            entry.partition = number("partition", &plan.partition, event, scratch)?;
            entry.timestamp = number("timestamp", &plan.timestamp, event, scratch)?;
        }
        self.records.push(entry);
        self.add_part(plan.key.as_ref(), event, scratch)?;
        self.add_part(plan.value.as_ref(), event, scratch)?;
        for (_, header) in &plan.headers {
            if header.as_ref().and_then(Program::constant).is_none() {
                self.add_part(header.as_ref(), event, scratch)?;
            }
        }
        Ok(())
    }

    pub fn add_shared(
        &mut self,
        plan: Arc<RecordPlan>,
        event: &Event<'_>,
        scratch: &mut Scratch,
    ) -> Result<(), Box<Failure>> {
        self.add(SHARED, &plan, event, scratch)?;
        self.shared.push(plan);
        Ok(())
    }

    /// Gives a tombstone the partition of the delete before it, which a script may have decided. In
    /// another it would not remove the row, and could overtake a new one.
    #[inline]
    pub fn follow_delete(&mut self) {
        if let [delete, tombstone] = &mut self.records[..] {
            tombstone.partition = delete.partition;
        }
    }

    pub fn add_dropped(&mut self) {
        self.dropped += 1;
    }

    #[inline]
    fn add_part(
        &mut self,
        program: Option<&Program>,
        event: &Event<'_>,
        scratch: &mut Scratch,
    ) -> Result<(), Box<Failure>> {
        let start = self.bytes.len();
        let present = match program {
            Some(program) => program.run(event, scratch, &mut self.bytes)?,
            None => false,
        };
        self.parts.push(present.then_some(start..self.bytes.len()));
        Ok(())
    }

    /// Sends the records, and returns how many of them transforms have dropped. `more` follows
    /// each record's own headers.
    #[inline]
    pub fn send(
        &mut self,
        plans: &Plans,
        more: &[Header<'_>],
        sink: &mut impl RecordSink,
    ) -> Result<u64> {
        let mut parts = self.parts.iter();
        let mut next_part = || self.bytes.get(parts.next()?.clone()?);
        let mut headers: Vec<Header<'_>> = std::mem::take(&mut self.headers);
        let mut shared = self.shared.iter().map(Arc::as_ref);
        for entry in &self.records {
            let Some(plan) = plans.record(entry.plan).or_else(|| shared.next()) else {
                continue;
            };
            let (key, value) = (next_part(), next_part());
            headers.extend(plan.headers.iter().map(|(name, program)| Header {
                name,
                value: (program.as_ref().and_then(Program::constant)).or_else(&mut next_part),
            }));
            for (bytes, program) in [(key, &plan.key), (value, &plan.value)] {
                if let (Some(_), Some(program)) = (bytes, program) {
                    program.headers().for_each(|header| headers.push(header));
                }
            }
            headers.extend_from_slice(more);
            sink.send(Record {
                topic: &plan.topic,
                partition: entry.partition,
                timestamp: entry.timestamp,
                key,
                value,
                headers: &headers,
            })?;
            headers.clear();
        }
        // Collecting in place ends the borrows and keeps the allocation.
        let (name, value) = ("", None);
        self.headers = headers
            .into_iter()
            .map(|_| Header { name, value })
            .collect();
        Ok(self.dropped)
    }
}
