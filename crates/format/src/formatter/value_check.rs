//! Tells of single cells whether a table's records can hold them, without making a record.

use db2stream_config::{Converter, FailureMode, FormatSettings, Wrapper};
use db2stream_model::{DataType, Result, Row, Rows, Table, Value};

use super::dead_letters::key_cells;
use crate::connect::Node;
use crate::key_check::KeyCheck;
use crate::privacy::quotable_columns;
use crate::records::Origin;
use crate::table::{TableShape, Variant};
use crate::transform;
use crate::value::{Datum, Event, Scalar, Scratch, Stamps, ValueError};
use crate::warnings::Warnings;

pub struct ValueCheck {
    settings: FormatSettings,
    shape: TableShape,
    key_check: KeyCheck,
    /// What a create shows of the row, after all rules and transforms.
    in_key: Vec<Scalar>,
    in_value: Vec<Scalar>,
    /// The same of an update's value.
    in_update: Vec<Scalar>,
    scratch: Scratch,
}

/// A cell that cannot be written.
pub struct Misfit {
    /// Continues a sentence about the column.
    pub cause: &'static str,
    pub remedy: &'static str,
    /// False if the settings let it become null.
    pub is_fatal: bool,
}

impl ValueCheck {
    pub fn new(settings: &FormatSettings, table: &Table, key: &[usize]) -> Result<Self> {
        let strict = FormatSettings {
            converting_failure: FailureMode::Fail,
            ..settings.clone()
        };
        let shape = TableShape::new(&strict, table, key, &mut Warnings::muted())?;
        let (origin, chain) = (Origin::new(&strict, ""), strict.chain());
        let draft = |variant| transform::on_any_route(&chain, shape.draft(&origin, variant));
        let (create, update) = (draft(Variant::Create), draft(Variant::Update));
        Ok(Self {
            in_key: cells(create.as_ref().and_then(|it| it.key.as_ref())),
            in_value: cells(create.as_ref().and_then(|it| it.value.as_ref())),
            in_update: cells(update.as_ref().and_then(|it| it.value.as_ref())),
            settings: settings.clone(),
            // A key that is refused whatever its values is the formatter's to report.
            key_check: KeyCheck::new(&shape, &origin).unwrap_or_default(),
            shape,
            scratch: Scratch::default(),
        })
    }

    fn of_column(&self, column: usize) -> impl Iterator<Item = &Scalar> {
        let all = self.in_key.iter().chain(&self.in_value);
        all.filter(move |scalar| scalar.column() == Some(column))
    }

    /// Whether records show the column.
    pub fn shows(&self, column: usize) -> bool {
        self.of_column(column).next().is_some()
    }

    /// Whether the column can hold values that cannot be written.
    pub fn can_fail(&self, column: usize) -> bool {
        self.of_column(column).any(Scalar::can_fail) || self.key_check.concerns(column)
    }

    pub fn misfit(&mut self, after: Row<'_>, column: usize) -> Option<Misfit> {
        let stamps = Stamps::default();
        let event = Event {
            after,
            ..Event::at(&stamps)
        };
        let all = self.in_key.iter().chain(&self.in_value);
        let is_strict = self.settings.converting_failure == FailureMode::Fail;
        let in_key = self.key_check.refusal(after, column);
        let error = in_key.or_else(|| {
            (all.filter(|scalar| scalar.column() == Some(column)))
                .find_map(|scalar| scalar.evaluate(&event, &mut self.scratch).err())
                .filter(|error| is_strict || *error != ValueError::FinerThanNanoseconds)
        })?;
        Some(Misfit {
            cause: error.cause(),
            remedy: error.remedy(),
            is_fatal: is_strict || in_key.is_some() || self.shape.key_columns.contains(&column),
        })
    }

    /// The least bytes that a large object of this LENGTH adds to a create, and to an update.
    pub fn sizes(&self, column: usize, length: u64) -> [u64; 2] {
        let is_base64 = matches!(
            self.shape.table.columns[column].data_type,
            DataType::Blob(_)
        ) && !self.settings.value_converter.is_typed_binary()
            && !matches!(self.settings.value_converter, Converter::Primitive(_))
            && !matches!(self.settings.value_wrapper, Some(Wrapper::BinaryData));
        let size = if is_base64 { length / 3 * 4 } else { length };
        let is_whole = |it: &&Scalar| it.column() == Some(column) && it.is_plain();
        [&self.in_value, &self.in_update].map(|it| size * it.iter().filter(is_whole).count() as u64)
    }

    /// Whether keys, and values, show a NULL in the column that Debezium would replace by its default.
    pub fn keeps_null_unasked(&mut self, column: usize) -> [bool; 2] {
        let mut nulls = Rows::default();
        nulls.push_values((0..=column).map(|_| Value::Null));
        let stamps = Stamps::default();
        let event = Event {
            after: nulls.row(0),
            ..Event::at(&stamps)
        };
        let sides = [
            (&self.in_key, &self.settings.key_converter),
            (&self.in_value, &self.settings.value_converter),
        ];
        sides.map(|(scalars, converter)| {
            let mut own = scalars.iter().filter(|it| it.column() == Some(column));
            self.shape.has_default(column)
                && converter.replaces_null().is_none()
                && !matches!(converter, Converter::String | Converter::Primitive(_))
                && own.any(|it| it.evaluate(&event, &mut self.scratch) == Ok(Datum::Null))
        })
    }

    /// The row's key as a dead letter has it, without what the settings hide.
    pub fn key_text(&self, row: Row<'_>) -> Result<String> {
        let quotable = quotable_columns(&self.shape, &Origin::new(&self.settings, ""));
        let cells = key_cells(&self.shape, &quotable, row).into_iter();
        Ok(Vec::from_iter(cells.map(|(name, text)| format!("{name}={text}"))).join(", "))
    }
}

fn cells(node: Option<&Node>) -> Vec<Scalar> {
    let scalars = node.into_iter().flat_map(|node| node.expr.scalars());
    scalars
        .filter(|it| it.column().is_some())
        .cloned()
        .collect()
}
