use db2stream_model::{Code, Error, Header, Result};

use super::writer::{Writer, append, write_varint};
use crate::connect::Expr;
use crate::value::{Constant, Datum, Event, Scalar, Scratch, ValueError};

/// Writes one key, value or header: constant bytes, with steps between them.
#[derive(Debug, Default)]
pub(crate) struct Program {
    steps: Vec<(Vec<u8>, Step)>,
    /// The constant bytes after the last step.
    pub(super) tail: Vec<u8>,
    /// What the converter adds to the record's headers, unless the payload is null.
    headers: Vec<(String, Vec<u8>)>,
}

#[derive(Debug)]
pub(super) enum Step {
    Fill(Scalar, Slot),
    /// Runs the program for each table of the transaction, with commas between them, or with
    /// Avro's count in front.
    EachTable {
        item: Program,
        avro: bool,
    },
    /// Takes back the comma after a struct's last member, if it had any member.
    DropComma,
    /// Runs the program, and then lets the function rework its bytes.
    Nested(Program, Frame),
    /// Runs the program for each table of the transaction, with nothing between them.
    Repeated(Program),
    /// A null that is known beforehand, and that the slot refuses.
    Null(Slot),
}

/// Is given the index at which the bytes begin, such as to put their length in front.
pub(super) type Frame = fn(usize, &mut Vec<u8>);

/// How one value is written.
#[derive(Debug)]
pub(super) struct Slot {
    field: String,
    writer: Writer,
    /// Goes before a value that is not null.
    lead: Vec<u8>,
    /// Whether a comma follows a value that is not null.
    comma: bool,
    on_null: OnNull,
}

#[derive(Debug)]
pub(super) enum OnNull {
    Write(Vec<u8>),
    /// The whole key, value or header is null.
    NoPayload,
    Fail,
    Refuse(ValueError),
}

/// A value that could not be written.
#[derive(Debug)]
pub(crate) struct Failure {
    pub error: ValueError,
    pub field: String,
    /// The table's column that the value comes from.
    pub column: Option<usize>,
}

impl Failure {
    #[cold]
    pub fn new(error: ValueError, field: &str, column: Option<usize>) -> Box<Self> {
        let field = field.to_owned();
        Box::new(Self {
            error,
            field,
            column,
        })
    }

    pub fn error(&self) -> Error {
        let cause = format!("field {} {}", self.field, self.error.cause());
        Error::new(Code::Unwritable, cause, self.error.remedy())
    }
}

impl Slot {
    pub fn new(field: &str, writer: Writer, on_null: OnNull) -> Self {
        Self {
            field: field.to_owned(),
            writer,
            lead: Vec::new(),
            comma: false,
            on_null,
        }
    }

    pub fn led_by(self, lead: Vec<u8>) -> Self {
        Self { lead, ..self }
    }

    pub fn with_comma(self) -> Self {
        let comma = true;
        Self { comma, ..self }
    }

    /// Writes `default` in the place of null.
    pub fn or_default(mut self, default: Option<&Constant>) -> Result<Self> {
        if let Some(default) = default {
            let mut bytes = Vec::new();
            self.fill_constant(default, &mut bytes)?;
            self.on_null = OnNull::Write(bytes);
        }
        Ok(self)
    }

    pub fn fill_constant(&self, constant: &Constant, out: &mut Vec<u8>) -> Result<()> {
        match self.fill(constant.datum(), out) {
            Ok(_) => Ok(()),
            Err(error) => Err(Failure::new(error, &self.field, None).error()),
        }
    }

    #[inline(never)]
    fn evaluate_and_fill(
        &self,
        scalar: &Scalar,
        event: &Event<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<bool, Box<Failure>> {
        let datum = scalar.evaluate(event, scratch);
        datum
            .and_then(|datum| self.fill(datum, out))
            .map_err(|error| Failure::new(error, &self.field, scalar.column()))
    }

    /// Gives false for a null that makes the payload null.
    #[inline(always)]
    fn fill(&self, datum: Datum<'_>, out: &mut Vec<u8>) -> Result<bool, ValueError> {
        if matches!(datum, Datum::Null) {
            match &self.on_null {
                OnNull::Write(bytes) => out.extend_from_slice(bytes),
                OnNull::NoPayload => return Ok(false),
                OnNull::Fail => return Err(ValueError::RequiredIsNull),
                OnNull::Refuse(error) => return Err(*error),
            }
            return Ok(true);
        }
        append(&self.lead, out);
        self.writer.write(datum, out)?;
        if self.comma {
            out.push(b',');
        }
        Ok(true)
    }
}

impl Step {
    /// The steps that JSON and Avro never have, kept out of their loop.
    #[inline(never)]
    fn run_apart(
        &self,
        event: &Event<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), Box<Failure>> {
        match self {
            Self::Nested(inner, frame) => {
                let start = out.len();
                inner.run(event, scratch, out)?;
                frame(start, out);
            }
            Self::Repeated(item) => {
                for index in 0..event.tables.len() {
                    let tables = &event.tables[index..];
                    item.run(&Event { tables, ..*event }, scratch, out)?;
                }
            }
            Self::Null(slot) => {
                let filled = slot.fill(Datum::Null, out);
                filled.map_err(|error| Failure::new(error, &slot.field, None))?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl Program {
    pub(super) fn literal(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    pub(super) fn add_header(&mut self, name: &str, value: &[u8]) {
        self.headers.push((name.to_owned(), value.to_vec()));
    }

    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        let headers = self.headers.iter();
        headers.map(|(name, value)| Header {
            name,
            value: Some(value),
        })
    }

    pub(super) fn step(&mut self, step: Step) {
        self.steps.push((std::mem::take(&mut self.tail), step));
    }

    /// Adds a value that is neither a struct nor an array. A constant is written at once.
    pub(super) fn value(&mut self, expr: &Expr, slot: Slot) -> Result<()> {
        match expr {
            Expr::Constant(constant) => slot.fill_constant(constant, &mut self.tail)?,
            Expr::Scalar(scalar) => self.step(Step::Fill(scalar.clone(), slot)),
            _ => return Err(Failure::new(ValueError::WrongType, &slot.field, None).error()),
        }
        Ok(())
    }

    /// Thousands of tables each keep several programs.
    pub fn compacted(mut self) -> Self {
        self.steps.shrink_to_fit();
        self
    }

    /// The bytes, if they are the same in every record.
    pub fn constant(&self) -> Option<&[u8]> {
        self.steps.is_empty().then_some(&self.tail)
    }

    /// The four bytes after a registry converter's first.
    pub(super) fn schema_id(&self) -> Option<u32> {
        let first = self.steps.first().map_or(&self.tail, |(bytes, _)| bytes);
        Some(u32::from_be_bytes(*first.get(1..)?.first_chunk()?))
    }

    /// Appends the payload, or gives false if it is null.
    pub fn run(
        &self,
        event: &Event<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<bool, Box<Failure>> {
        for (before, step) in &self.steps {
            append(before, out);
            match step {
                Step::Fill(scalar, slot) => {
                    let simple = scalar.simple(event);
                    let done = simple
                        .is_some_and(|value| slot.writer.write_simple(value, &slot.lead, out));
                    if !done && !slot.evaluate_and_fill(scalar, event, scratch, out)? {
                        return Ok(false);
                    }
                }
                Step::EachTable { item, avro } => {
                    item.run_for_tables(*avro, event, scratch, out)?
                }
                Step::DropComma => drop(out.pop_if(|last| *last == b',')),
                Step::Nested(..) | Step::Repeated(_) | Step::Null(_) => {
                    step.run_apart(event, scratch, out)?
                }
            }
        }
        append(&self.tail, out);
        Ok(true)
    }

    #[inline(never)]
    fn run_for_tables(
        &self,
        avro: bool,
        event: &Event<'_>,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<(), Box<Failure>> {
        for index in 0..event.tables.len() {
            match (avro, index) {
                (true, 0) => write_varint(event.tables.len() as i64, out),
                (false, 1..) => out.push(b','),
                _ => {}
            }
            let tables = &event.tables[index..];
            self.run(&Event { tables, ..*event }, scratch, out)?;
        }
        Ok(())
    }
}
