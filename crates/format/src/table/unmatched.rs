//! Finds the column patterns that protect nothing, because no captured column matches them.

use db2stream_config::{ColumnAction, FormatSettings, PatternList, Selection};
use db2stream_model::{Result, Table};

use crate::warnings::Warnings;

#[cold]
pub(crate) fn warn_of_unmatched_patterns<'t>(
    settings: &FormatSettings,
    tables: impl Iterator<Item = &'t Table>,
    warnings: &mut Warnings,
) -> Result<()> {
    let key_rules = settings.filter.key_rules.iter();
    let key_columns = PatternList(key_rules.map(|rule| rule.column.clone()).collect());
    let mut lists = vec![("message.key.columns", &key_columns)];
    if let Selection::Exclude(patterns) = &settings.filter.columns {
        lists.push(("column.exclude.list", patterns));
    }
    for rule in &settings.column_rules {
        if !matches!(rule.action, ColumnAction::PropagateSourceType) {
            lists.push((&rule.key, &rule.patterns));
        }
    }
    if lists.iter().all(|(_, patterns)| patterns.0.is_empty()) {
        return Ok(());
    }
    let names_in = |table: &'t Table| {
        let columns = table.columns.iter();
        columns.map(|column| format!("{}.{}", table.id, column.name))
    };
    let names: Vec<_> = tables.flat_map(names_in).collect();
    for (key, patterns) in lists {
        for pattern in patterns.unmatched(&names)? {
            warnings.once(format!(
                "The pattern `{pattern}` of {key} matches no column of a captured table, so it has \
                 no effect. Patterns must match the whole of SCHEMA.TABLE.COLUMN."
            ));
        }
    }
    Ok(())
}
