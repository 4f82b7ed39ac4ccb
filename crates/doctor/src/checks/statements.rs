//! The user's own SQL, which Db2 prepares and does not run.

use db2stream_db2::{Connection, qualified, quoted};
use db2stream_model::Result;
use db2stream_worker::forecast::Start;

use super::privileges::Denied;
use crate::finding::{Check, Finding};
use crate::report::{Report, counted};
use crate::survey::Survey;

pub(super) fn check(
    survey: &Survey<'_>,
    connection: &mut Connection,
    start: Start,
    denied: &Denied,
    report: &mut Report,
) -> Result<String> {
    let (settings, mut statements) = (survey.settings, Vec::new());
    if let Some(query) = &settings.heartbeat.action_query {
        statements.push((
            "heartbeat.action.query".to_owned(),
            query.clone(),
            None,
            false,
        ));
    }
    for source in survey.tables.iter().map(|table| &table.source) {
        let id = &source.table.id;
        if denied.contains(id) {
            continue;
        }
        let is_read = start.reads_rows() && settings.snapshot.includes(id)?;
        if let Some(select) = settings.snapshot.select_override(id) {
            let key = format!("snapshot.select.statement.overrides.{id}");
            statements.push((key, select.to_owned(), Some(id), is_read));
        }
        for (_, predicate) in source.row_filter.predicates() {
            let (table, name) = (qualified(id), quoted(&id.name));
            let select = format!(
                "SELECT 1 FROM {table} AS {name} WHERE ({})",
                predicate.sql()
            );
            statements.push((predicate.key().to_owned(), select, Some(id), is_read));
        }
    }
    for (key, sql, table, stops) in &statements {
        match connection.prepare(sql) {
            Err(error) if error.is_permanent() => {
                let message = format!(
                    "Db2 refuses the SQL in {key}: {}",
                    error.cause().trim_end_matches('.')
                );
                let remedy = format!("Correct {key}. {}", error.remedy());
                let mut finding =
                    Finding::error(Check::Statements, message, remedy).stopping(*stops);
                finding.subjects.extend(table.map(ToString::to_string));
                finding.can_be_quarantined = table.is_some();
                report.add(finding);
            }
            outcome => outcome?,
        }
    }
    Ok(format!(
        "{} of the configuration prepared",
        counted(statements.len(), "statement")
    ))
}
