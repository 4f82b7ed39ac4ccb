//! Finds the column patterns that protect nothing, because no captured column matches them.

use db2stream_config::{ColumnAction, FormatSettings, JavaRegex, PatternList, Selection};
use db2stream_model::{Error, Result, Table, TableId};

/// Each with its key. For a target, only its own: the connector's may be about other tables.
#[cold]
pub(crate) fn unmatched_patterns<'t>(
    settings: &FormatSettings,
    target: Option<&str>,
    tables: impl Iterator<Item = &'t Table>,
) -> Result<Vec<(String, String)>> {
    let prefix = target.map_or_else(String::new, |name| format!("targets.{name}."));
    let key_rules = settings.filter.key_rules.iter();
    let key_columns = PatternList(key_rules.map(|rule| rule.column.clone()).collect());
    let mut lists = vec![("message.key.columns".to_owned(), &key_columns)];
    if let Selection::Exclude(patterns) = &settings.filter.columns {
        lists.push(("column.exclude.list".to_owned(), patterns));
    }
    match &settings.target_columns {
        Selection::Exclude(patterns) => {
            lists.push((format!("{prefix}column.exclude.list"), patterns))
        }
        Selection::Include(patterns) => {
            lists.push((format!("{prefix}column.include.list"), patterns))
        }
        Selection::All => {}
    }
    for rule in &settings.column_rules {
        if !matches!(rule.action, ColumnAction::PropagateSourceType) {
            lists.push((rule.key.clone(), &rule.patterns));
        }
    }
    lists.retain(|(key, patterns)| key.starts_with(&prefix) && !patterns.0.is_empty());
    if lists.is_empty() {
        return Ok(Vec::new());
    }
    let names_in = |table: &'t Table| {
        let columns = table.columns.iter();
        columns.map(|column| format!("{}.{}", table.id, column.name))
    };
    let tables = Vec::from_iter(tables);
    let names: Vec<_> = tables.iter().copied().flat_map(names_in).collect();
    let mut unmatched = Vec::new();
    for (key, patterns) in lists {
        let idle = patterns.unmatched(&names)?;
        if key.contains("column.mask.") || key.ends_with("column.exclude.list") {
            for pattern in patterns.0.iter().filter(|it| idle.contains(&it.as_str())) {
                refuse_misnamed(&key, pattern, settings, &tables)?;
            }
        }
        unmatched.extend(
            idle.into_iter()
                .map(|pattern| (key.clone(), pattern.to_owned())),
        );
    }
    Ok(unmatched)
}

/// A pattern that matches nothing may be for a table to come. One that names a captured column
/// with too few or too many qualifiers was meant to hide it.
fn refuse_misnamed(
    key: &str,
    pattern: &JavaRegex,
    settings: &FormatSettings,
    tables: &[&Table],
) -> Result<()> {
    for (id, column) in tables
        .iter()
        .flat_map(|it| it.columns.iter().map(|c| (&it.id, &c.name)))
    {
        for name in [
            column.clone(),
            format!("{}.{column}", id.name),
            format!("{}.{id}.{column}", settings.database_name),
        ] {
            if pattern.matches(&name)? && is_in_clear(settings, id, column)? {
                let pattern = pattern.as_str();
                return Err(Error::permanent(
                    format!(
                        "the pattern `{pattern}` of {key} leaves column {id}.{column} in clear"
                    ),
                    "Correct or remove it. It must match the whole of SCHEMA.TABLE.COLUMN.",
                ));
            }
        }
    }
    Ok(())
}

fn is_in_clear(settings: &FormatSettings, table: &TableId, column: &str) -> Result<bool> {
    let hides = |it: &&_| matches!(it, ColumnAction::Mask(_) | ColumnAction::Hash { .. });
    let actions = settings.column_actions(table, column, "")?;
    Ok(settings.includes_column(table, column)? && !actions.iter().any(hides))
}
