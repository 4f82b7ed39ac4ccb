//! Values that the records cannot hold, found by the formatter's own code in a bounded number of
//! rows, and columns whose NULLs are not written as Debezium writes them.

use std::collections::HashSet;

use db2stream_capture::CapturedTable;
use db2stream_config::{ConnectorSettings, FailureMode};
use db2stream_db2::catalog::Definitions;
use db2stream_db2::replication::Bound;
use db2stream_db2::replication::Sample;
use db2stream_db2::{Connection, Cursor, SourceTable};
use db2stream_format::ValueCheck;
use db2stream_model::{DataType, Result, Row, Rows, Table, Value};
use db2stream_state::Checkpoint;

use super::columns::holds;
use crate::finding::{Check, Finding};
use crate::report::{Report, counted};
use crate::survey::Survey;

/// Of `producer.max.request.size`.
const DEFAULT_RECORD_BYTES: u64 = 1 << 20;
/// The columns that the check's line names.
const MOST_NAMED: usize = 10;

/// What the next run would read.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub takes_snapshot: bool,
    pub stored: Option<&'a Checkpoint>,
    pub bound: Option<Bound>,
    pub most_rows: u32,
}

/// Looks at the rows of one table, for every target that gets them.
struct Search<'a> {
    settings: &'a ConnectorSettings,
    source: &'a SourceTable,
    checks: Vec<ValueCheck>,
    record_limit: u64,
}

pub(super) fn check(
    survey: &Survey<'_>,
    connection: &mut Connection,
    scope: Scope<'_>,
    report: &mut Report,
) -> Result<String> {
    let (mut rows, mut cut_short, mut with_default) = (0, 0, Vec::new());
    for table in survey.tables.iter() {
        let mut search = Search::new(survey.settings, &table.source)?;
        with_default.extend(search.report_defaults(scope.stored, report));
        match search.run(connection, &survey.definitions, table, scope, report) {
            Ok(samples) => {
                rows += samples.iter().map(|it| it.0).sum::<usize>();
                cut_short += usize::from(samples.iter().any(|it| it.1));
            }
            // The check of privileges names it.
            Err(error) if error.is_off_limits() => {}
            Err(error) if error.is_permanent() => {
                report.add(Finding::of(Check::Values, &error.of_table(table.id())).stopping(false));
            }
            Err(error) => return Err(error),
        }
    }
    let mut seen = format!("{} read", counted(rows, "row"));
    if cut_short > 0 {
        seen += &format!(", only the first of {}", counted(cut_short, "table"));
    }
    if !with_default.is_empty() {
        let more = with_default.len().saturating_sub(MOST_NAMED);
        with_default.truncate(MOST_NAMED);
        with_default.extend((more > 0).then(|| format!("{more} more")));
        seen += "; unlike in Debezium, NULL is not replaced by the default in ";
        seen += &with_default.join(", ");
    }
    Ok(seen)
}

impl<'a> Search<'a> {
    fn new(settings: &'a ConnectorSettings, source: &'a SourceTable) -> Result<Self> {
        let mut formats = vec![&settings.format];
        for target in &settings.routing.targets {
            if target.tables.matches(&source.table.id.to_string())? {
                formats.push(&target.format);
            }
        }
        // The check of records reports a table that does not suit a format.
        let check = |format| ValueCheck::new(format, &source.table, &source.record_key).ok();
        let limit = (settings.kafka.producer.iter()).find(|it| it.0 == "message.max.bytes");
        let limit = limit.and_then(|it| it.1.expose().parse().ok());
        Ok(Self {
            settings,
            source,
            checks: formats.into_iter().filter_map(check).collect(),
            record_limit: limit.unwrap_or(DEFAULT_RECORD_BYTES),
        })
    }

    fn name(&self, column: usize) -> String {
        let Table { id, columns, .. } = &self.source.table;
        format!("{id}.{}", columns[column].name)
    }

    /// Returns the columns in which Debezium would replace NULL. They are a warning where the topics
    /// are Debezium's.
    fn report_defaults(&mut self, stored: Option<&Checkpoint>, report: &mut Report) -> Vec<String> {
        let mut names = Vec::new();
        for &column in &self.source.read_columns {
            let sides = (self.checks.iter_mut()).map(|check| check.keeps_null_unasked(column));
            let [in_key, in_value] = sides.fold([false; 2], |a, b| [a[0] || b[0], a[1] || b[1]]);
            if !in_key && !in_value {
                continue;
            }
            names.push(self.name(column));
            if stored.is_some_and(|stored| stored.tables.is_empty()) {
                let (message, remedy) = match in_key {
                    true => (
                        "NULL stays NULL in the key, where Debezium wrote the column's default, so such rows get a new key",
                        "To keep their keys, set the key converter's option that `db2stream validate` names.",
                    ),
                    false => (
                        "NULL stays NULL, where Debezium wrote the column's default",
                        "After the takeover, `db2stream tables repair` corrects those rows. To keep the defaults, set the options that `db2stream validate` names.",
                    ),
                };
                report
                    .add(Finding::warning(Check::Values, message, remedy).about(self.name(column)));
            }
        }
        names
    }

    /// Returns the rows of each query, and whether it ended at its limit.
    fn run(
        &mut self,
        connection: &mut Connection,
        definitions: &Definitions,
        entry: &CapturedTable,
        scope: Scope<'_>,
        report: &mut Report,
    ) -> Result<Vec<(usize, bool)>> {
        let (source, snapshot) = (self.source, &self.settings.snapshot);
        let (table, id, most_rows) = (&source.table, entry.id(), scope.most_rows);
        let mut samples = Vec::new();
        if let Some(columns) = &self.columns(|_| true, |_| false) {
            let stops = scope.takes_snapshot
                && snapshot.includes(id)?
                && snapshot.select_override(id).is_none()
                && !source.has_target_filters();
            let sample = Sample { columns, most_rows };
            let cursor = sample.of_table(connection, source)?;
            samples.push(self.read(cursor, sample, ("a row", stops), report)?);
        }
        let (Some(stored), Some(bound), Some(changes)) =
            (scope.stored, scope.bound, entry.change_table())
        else {
            return Ok(samples);
        };
        for part in changes.parts() {
            let copy = definitions.table(connection, part.id())?;
            let is_narrowed = |at: usize| {
                let (column, mut copies) =
                    (&table.columns[at], copy.iter().flat_map(|it| &it.columns));
                copies.any(|it| it.name == column.name && !holds(column.data_type, it.data_type))
            };
            let is_kept =
                |at| !part.missing_columns.contains(&at) && !part.flagged_columns.contains(&at);
            if let Some(columns) = &self.columns(is_kept, is_narrowed) {
                let (sample, span) = (
                    Sample { columns, most_rows },
                    (stored.position_of(id), bound),
                );
                let cursor = sample.of_changes(connection, (table, part), span)?;
                let stops = source.row_filter.is_empty();
                samples.push(self.read(cursor, sample, ("an unread change", stops), report)?);
            }
        }
        Ok(samples)
    }

    /// The columns that may hold such a value, with the key's. `None` if there are none.
    fn columns(
        &self,
        is_kept: impl Fn(usize) -> bool,
        is_narrowed: impl Fn(usize) -> bool,
    ) -> Option<Vec<usize>> {
        let longest = |at: usize| match self.source.table.columns[at].data_type {
            DataType::Clob(length) | DataType::DbClob(length) | DataType::Blob(length) => length,
            DataType::Xml => u32::MAX,
            _ => 0,
        };
        let may_overflow = self.sizes(|at| longest(at).into())[1] > self.record_limit;
        let mut columns = self.source.read_columns.clone();
        columns.retain(|&at| {
            let is_risky = |check: &ValueCheck| match longest(at) {
                0 => check.can_fail(at) || check.shows(at) && is_narrowed(at),
                _ => may_overflow && check.shows(at),
            };
            is_kept(at) && self.checks.iter().any(is_risky)
        });
        (!columns.is_empty()).then(|| {
            columns.extend(&self.source.record_key);
            columns.sort_unstable();
            columns.dedup();
            columns
        })
    }

    fn is_large(&self, column: usize) -> bool {
        self.source.table.columns[column]
            .data_type
            .is_large_object()
    }

    /// The least size of a create and of an update, in the target where each is largest.
    fn sizes(&self, length: impl Fn(usize) -> u64) -> [u64; 2] {
        let large = || (self.source.read_columns.iter()).filter(|&&at| self.is_large(at));
        [0, 1].map(|kind| {
            let sum =
                |check: &ValueCheck| large().map(|&at| check.sizes(at, length(at))[kind]).sum();
            self.checks.iter().map(sum).max().unwrap_or(0)
        })
    }

    /// Reports the first row with each kind of problem in each column.
    fn read(
        &mut self,
        mut cursor: Cursor<'_>,
        sample: Sample<'_>,
        (what, stops): (&str, bool),
        report: &mut Report,
    ) -> Result<(usize, bool)> {
        let stops = stops
            && self.settings.format.processing_failure == FailureMode::Fail
            && self.settings.routing.dead_letter_topic.is_none();
        let (mut rows, mut count, mut reported) = (Rows::default(), 0, HashSet::new());
        while cursor.read_row(&mut rows)? {
            let row = rows.row(0);
            for (column, cause, remedy, is_fatal) in self.problems(row, sample.columns) {
                if reported.insert((column, cause)) {
                    let key = self.checks.first().map(|it| it.key_text(row)).transpose()?;
                    let key = key.filter(|key| !key.is_empty());
                    let key = key.map_or_else(String::new, |key| format!(" at key ({key})"));
                    let mut finding =
                        Finding::error(Check::Values, format!("{what} {cause}"), remedy);
                    finding.can_be_quarantined = true;
                    report.add(
                        finding
                            .stopping(stops && is_fatal)
                            .about(self.name(column) + &key),
                    );
                }
            }
            rows.clear();
            count += 1;
        }
        Ok((count, count >= sample.limit(&self.source.table) as usize))
    }

    /// Each is a column, a cause, a remedy and whether the row cannot be written.
    fn problems(
        &mut self,
        row: Row<'_>,
        columns: &[usize],
    ) -> Vec<(usize, &'static str, &'static str, bool)> {
        let mut problems = Vec::new();
        for &at in columns {
            if !self.is_large(at) && row.get(at) != Value::Null {
                let misfits = (self.checks.iter_mut()).filter_map(|check| check.misfit(row, at));
                problems.extend(misfits.map(|it| (at, it.cause, it.remedy, it.is_fatal)));
            }
        }
        let length = |at: usize| match row.get(at) {
            Value::Integer(length) => length.unsigned_abs(),
            _ => 0,
        };
        let large = columns.iter().copied().filter(|&at| self.is_large(at));
        if let Some(largest) = large.max_by_key(|&at| length(at)) {
            let [create, update] = self.sizes(length).map(|size| size > self.record_limit);
            let cause = match create {
                true => "holds a large object that makes its record larger than max.request.size",
                false => {
                    "holds a large object that would make an update, with its old and its new value, larger than max.request.size"
                }
            };
            let remedy = "Raise producer.override.max.request.size, and the topic's max.message.bytes with it, or leave the column out with column.exclude.list.";
            problems.extend((create || update).then_some((largest, cause, remedy, create)));
        }
        problems
    }
}
