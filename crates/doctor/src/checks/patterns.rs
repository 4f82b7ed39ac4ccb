//! Entries of the configuration that match nothing. Those about columns are found with the records.

use db2stream_config::Selection;
use db2stream_model::{Error, Result, TableId};

use crate::finding::{Check, Finding};
use crate::report::{Report, counted};
use crate::survey::Survey;

pub(crate) fn no_tables() -> Error {
    Error::permanent(
        "no table is included",
        "Check database.dbname and the include and exclude lists. A pattern must match the whole of SCHEMA.TABLE.",
    )
}

pub(super) fn unmatched(key: &str, pattern: &str, whole: &str) -> Finding {
    let message = format!("an entry of {key} matches nothing, so it has no effect");
    let remedy = format!("Correct or remove it in {key}. It must match the whole of {whole}.");
    Finding::warning(Check::Patterns, message, remedy).about(pattern)
}

pub(super) fn check(survey: &Survey<'_>, report: &mut Report) -> Result<String> {
    let settings = survey.settings;
    let tables = || survey.tables.iter().map(|table| &table.source.table);
    let failed = survey.errors.iter().flat_map(Error::tables);
    let included: Vec<&TableId> = tables().map(|table| &table.id).chain(failed).collect();
    if included.is_empty() {
        report.add(Finding::of(Check::Patterns, &no_tables()).stopping(false));
    }
    let existing = || survey.catalog.keys().chain(included.iter().copied());
    let columns = tables().flat_map(|table| {
        let columns = table.columns.iter();
        columns.map(|column| format!("{}.{}", table.id, column.name))
    });
    let filter = &settings.tables;
    let mut lists: Vec<(_, _, _, Vec<String>)> = vec![
        (
            "schema",
            &filter.schemas,
            "SCHEMA",
            existing().map(|id| id.schema.clone()).collect(),
        ),
        (
            "table",
            &filter.tables,
            "SCHEMA.TABLE",
            existing().map(TableId::to_string).collect(),
        ),
    ];
    if matches!(filter.columns, Selection::Include(_)) {
        lists.push((
            "column",
            &filter.columns,
            "SCHEMA.TABLE.COLUMN",
            columns.collect(),
        ));
    }
    for (kind, selection, whole, names) in lists {
        let (key, patterns) = match selection {
            Selection::All => continue,
            Selection::Include(patterns) => (format!("{kind}.include.list"), patterns),
            Selection::Exclude(patterns) => (format!("{kind}.exclude.list"), patterns),
        };
        for pattern in patterns.unmatched(&names)? {
            report.add(unmatched(&key, pattern, whole));
        }
    }
    for (key, entry) in settings.snapshot.unmatched(&included)? {
        report.add(unmatched(key, &entry, "an included SCHEMA.TABLE"));
    }
    let names: Vec<String> = included.iter().map(ToString::to_string).collect();
    for target in &settings.routing.targets {
        let key = format!("targets.{}.table.include.list", target.name);
        for pattern in target.tables.unmatched(&names)? {
            report.add(unmatched(&key, pattern, "an included SCHEMA.TABLE"));
        }
    }
    Ok(format!("{} included", counted(included.len(), "table")))
}
