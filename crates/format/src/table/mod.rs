//! A table as Debezium describes it: its topic, and the schemas of its keys and rows.

mod defaults;
mod envelope;
mod incomplete;
mod jdbc;
mod names;
mod rules;
mod types;
mod unmatched;

use std::sync::Arc;

use db2stream_config::FormatSettings;
use db2stream_model::{Error, Result, Table, Value};

pub(crate) use envelope::{NEW_KEY_HEADER, OLD_KEY_HEADER, Variant, source};
pub(crate) use incomplete::Incomplete;
pub(crate) use jdbc::Jdbc;
pub(crate) use names::{adjust_field_name, adjust_schema_name, unambiguous_topic};

use crate::connect::{Expr, Node, Schema, Unknown};
use crate::value::{Cell, Event, Image, Scalar, Scratch, Source};
use crate::warnings::Warnings;
pub(crate) use names::MAX_TOPIC_LENGTH;
use rules::{ColumnNotes, Redaction};
pub(crate) use unmatched::PatternCheck;

/// What the drafts of a table's records are made from.
#[derive(Clone)]
pub(crate) struct TableShape {
    pub table: Table,
    pub key_columns: Vec<usize>,
    /// The start of its schemas' names, and its topic unless a target has just one.
    name: String,
    key: Vec<Field>,
    row: Vec<Field>,
    /// The columns whose fields are a constant mask, so that writing them reads no cell.
    masked: Vec<usize>,
}

/// A column as a field of a key or a row.
#[derive(Clone)]
struct Field {
    name: String,
    column: usize,
    unknown: Option<Unknown>,
    schema: Schema,
    before: Expr,
    after: Expr,
}

impl Field {
    fn new(name: String, schema: Schema, cell: &Cell, redaction: &Redaction) -> Self {
        let expr = |image| {
            let cell = Arc::new(Cell {
                image,
                ..cell.clone()
            });
            let scalar = Scalar::new(Source::Cell(cell));
            match redaction {
                Redaction::None => Expr::Scalar(scalar),
                Redaction::Fixed(constant) => Expr::Constant(constant.clone()),
                Redaction::Apply(op) => Expr::Scalar(scalar.then(op.clone())),
            }
        };
        Self {
            name,
            column: cell.column,
            unknown: None,
            schema,
            before: expr(Image::Before),
            after: expr(Image::After),
        }
    }

    /// `is_shown` is whether the record has this image.
    fn node(&self, image: Image, is_shown: bool) -> (&str, Node) {
        let mut schema = self.schema.clone();
        let shows_old_value = is_shown && image == Image::Before;
        schema.unknown = (self.unknown).filter(|it| *it == Unknown::Column || shows_old_value);
        let expr = match image {
            Image::Before => self.before.clone(),
            Image::After => self.after.clone(),
        };
        (&self.name, Node { schema, expr })
    }

    /// Whether an update leaves the field as it was. In doubt, it does not.
    #[inline]
    fn is_unchanged(&self, event: &Event<'_>, scratches: &mut [Scratch; 2]) -> bool {
        let (Expr::Scalar(before), Expr::Scalar(after)) = (&self.before, &self.after) else {
            return true;
        };
        let column = self.column;
        if matches!(event.before.get(column), Value::Absent | Value::Unavailable) {
            return false;
        }
        if event.before.raw(column) == event.after.raw(column) {
            return true;
        }
        let [first, second] = scratches;
        match (before.evaluate(event, first), after.evaluate(event, second)) {
            (Ok(before), Ok(after)) => before.same_as(after),
            _ => false,
        }
    }
}

impl TableShape {
    pub fn new(
        settings: &FormatSettings,
        table: &Table,
        key_columns: &[usize],
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let mut key: Vec<_> = key_columns.iter().map(|_| None).collect();
        let (mut row, mut masked) = (Vec::new(), Vec::new());
        for (index, column) in table.columns.iter().enumerate() {
            let in_key = key_columns.contains(&index);
            let in_row = settings.includes_column(&table.id, &column.name)?;
            if !in_key && !in_row {
                continue;
            }
            let name = adjust_field_name(&column.name, settings.field_name_adjustment);
            let (mut schema, mut cell) = types::map_column(settings, column, index);
            cell.refuses_picoseconds &= !(in_key && settings.filter.allows_key_collisions);
            let mut notes = ColumnNotes {
                warnings,
                table: &table.id,
                column,
            };
            notes.of_precision(&cell);
            if let Some(place) = key_columns.iter().position(|column| *column == index) {
                // Keys that became null would be one key.
                let tolerant = false;
                let cell = Cell {
                    tolerant,
                    ..cell.clone()
                };
                let field = Field::new(name.clone(), schema.clone(), &cell, &Redaction::None);
                key[place] = Some(field);
            }
            let redaction = rules::apply(settings, &mut schema, &cell, in_key, &mut notes)?;
            if in_row {
                if matches!(redaction, Redaction::Fixed(_)) && !settings.fills_absent_cells {
                    masked.push(index);
                }
                row.push(Field::new(name, schema, &cell, &redaction));
            }
        }
        let key = key.into_iter().collect::<Option<Vec<_>>>().ok_or_else(|| {
            Error::permanent(
                "its key has a column twice, or one that the table lacks",
                "Check message.key.columns.",
            )
        })?;
        check_distinct(&key)?;
        check_distinct(&row)?;
        Ok(Self {
            table: table.clone(),
            key_columns: key_columns.to_vec(),
            name: names::topic(&settings.topics, &table.id),
            key,
            row,
            masked,
        })
    }

    /// Whether the column's field has a default in its schema.
    pub fn has_default(&self, column: usize) -> bool {
        let mut fields = self.key.iter().chain(&self.row);
        fields.any(|field| field.column == column && field.schema.default.is_some())
    }

    /// Compares the keys as they are written, in which different cells can be the same. A column
    /// without an old value shows no change.
    #[inline]
    pub fn keeps_key(&self, event: &Event<'_>, scratches: &mut [Scratch; 2]) -> bool {
        event.before.agrees(event.after, &self.key_columns)
            || self.key.iter().all(|f| {
                event.before.get(f.column) == Value::Absent || f.is_unchanged(event, scratches)
            })
    }

    pub fn keeps_row(&self, event: &Event<'_>, scratches: &mut [Scratch; 2]) -> bool {
        event.before.has_values(&self.key_columns)
            && self.row.iter().all(|f| f.is_unchanged(event, scratches))
    }
}

fn check_distinct(fields: &[Field]) -> Result<()> {
    let mut names = std::collections::HashSet::new();
    match fields.iter().find(|field| !names.insert(&field.name)) {
        None => Ok(()),
        Some(field) => Err(Error::permanent(
            format!("two of its columns get the field name {}", field.name),
            "Set field.name.adjustment.mode to avro_unicode, or exclude one of them.",
        )),
    }
}
