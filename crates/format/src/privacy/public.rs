//! The columns whose values may be written anywhere but in the table's records.

use db2stream_config::{ColumnAction, ConnectorSettings, FormatSettings};
use db2stream_model::{Result, Table};

use super::Privacy;
use super::fields::Place;
use crate::records::Origin;
use crate::table::TableShape;
use crate::transform::Doubt;
use crate::warnings::Warnings;

/// Whether a column list leaves the column out, or a rule masks, hashes or cuts it.
fn has_rule(settings: &FormatSettings, table: &Table, column: usize) -> Result<bool> {
    let name = &table.columns[column].name;
    let actions = settings.column_actions(&table.id, name, "")?;
    let is_clear = (actions.iter()).all(|it| matches!(it, ColumnAction::PropagateSourceType));
    Ok(!(is_clear && settings.includes_column(&table.id, name)?))
}

/// The columns of the key that an error or a dead letter may quote.
pub(crate) fn quotable_columns(shape: &TableShape, origin: &Origin) -> Vec<usize> {
    let privacy = Privacy::of(shape, origin, Doubt::Hides);
    let mut columns = shape.key_columns.clone();
    columns.retain(|&column| {
        !(privacy.may_hide_more || privacy.hides(column))
            && has_rule(&origin.settings, &shape.table, column).is_ok_and(|it| !it)
    });
    columns
}

/// The columns whose values the connector may store in its offsets, notify and log. `key` has those
/// of the record key.
pub fn public_columns(
    settings: &ConnectorSettings,
    table: &Table,
    key: &[usize],
) -> Result<Vec<usize>> {
    let under = |format: &FormatSettings| {
        let shape = TableShape::new(format, table, key, &mut Warnings::muted()).ok()?;
        Some(Privacy::of(&shape, &Origin::new(format, ""), Doubt::Hides))
    };
    // An error is the formatter's to report.
    let Some(own) = under(&settings.format) else {
        return Ok(Vec::new());
    };
    let mut targets = Vec::new();
    for target in &settings.routing.targets {
        if target.tables.matches(&table.id.to_string())? {
            targets.extend(under(&target.format));
        }
    }
    let mut public = Vec::new();
    for column in 0..table.columns.len() {
        // Keys are spared by column rules.
        let in_key = key.contains(&column) && own.shown.contains(&(column, Place::Key));
        let is_hidden = own.hides(column)
            || (!own.shows(column) && targets.iter().any(|it| it.hides(column)))
            || (!in_key && has_rule(&settings.format, table, column)?);
        public.extend(Some(column).filter(|_| !is_hidden));
    }
    Ok(public)
}
