//! Values that a CD row lacks: large objects with only a change flag, those that an update has left
//! alone, and LONG columns that are not logged. They come from the row's later changes or from the table.
//! The same look-up serves the reselect post processor.

use std::collections::HashMap;

use db2stream_config::ConnectorSettings;
use db2stream_db2::replication::{CdOperation, CdRow, ChangeTable};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Lsn, Operation, Result, Row, Rows, Scope, Targets, Value};

use super::paired::Later;
use super::reselect::{self, Misses};

/// The most keys that are looked up ahead of their turn, and what all tables' answers may hold.
const KEYS_AHEAD: usize = 16;
const ANSWER_BYTES: usize = 16 << 20;

pub(super) struct LookUps {
    /// An old NULL must not make an update look unchanged, in case Capture keeps no old values at all.
    doubts_old_nulls: bool,
    /// By slot.
    answers: HashMap<usize, Answers>,
    pub(super) misses: Misses,
}

/// Rows of the source table that were looked up in this window.
#[derive(Default)]
struct Answers {
    key: Vec<usize>,
    columns: Vec<usize>,
    keys: Rows,
    rows: Vec<Option<Rows>>,
}

/// What one change lacks.
#[derive(Default)]
pub(super) struct Lacking<'a> {
    /// The columns that are lacking in the new image, with the values that the CD table gives later.
    new: Vec<(usize, Option<Value<'a>>)>,
    old: Vec<usize>,
    /// Those of `old` in which NULL stays if the new value is NULL too.
    old_if_not_null: Vec<usize>,
    /// The columns of the new image that take the table's value if its row is found.
    reselected: Vec<usize>,
    /// The table's row. It is found by key, so it may be newer than the change.
    current: Rows,
}

impl LookUps {
    pub(super) fn new(settings: &ConnectorSettings) -> Self {
        Self {
            doubts_old_nulls: settings.formats().any(|it| it.skip_messages_without_change),
            answers: HashMap::new(),
            misses: Misses::default(),
        }
    }

    /// An answer from before a bound could be older than a change up to it.
    pub(super) fn forget(&mut self) {
        self.answers.clear();
        self.misses.unreadable.clear();
    }

    #[inline]
    pub(super) fn may_lack(source: &SourceTable, table: &ChangeTable) -> bool {
        !(table.flagged_columns.is_empty()
            && table.held_columns.is_empty()
            && table.long_columns.is_empty()
            && source.reselected.is_empty())
    }

    /// `None` if the change is whole. Without `is_new_wanted`, no target gets its new image.
    pub(super) fn find<'a>(
        &mut self,
        connection: &mut Connection,
        (slot, source, table): (usize, &SourceTable, &ChangeTable),
        (commit, operation, later): (Lsn, Operation<Row<'a>>, Later<'a>),
        (is_new_wanted, logs_long_columns): (bool, bool),
    ) -> Result<Option<Lacking<'a>>> {
        let (before, after, is_update) = match operation {
            Operation::Read { after, .. } | Operation::Create { after } => {
                (None, Some(after), false)
            }
            Operation::Update { before, after, .. } => (before, Some(after), true),
            Operation::Delete { before } => (Some(before), None, false),
        };
        let is_null = |row: Option<Row<'_>>, at| row.is_some_and(|it| it.get(at) == Value::Null);
        let key = match source.table.key.is_empty() {
            true => &source.record_key,
            false => &source.table.key,
        };
        let (mut lacking, mut latest) = (Lacking::default(), after);
        for &column in &table.flagged_columns {
            lacking.old.push(column);
            lacking.new.push((column, None));
        }
        for &column in table.long_columns.iter().filter(|_| !logs_long_columns) {
            lacking
                .old
                .extend(is_null(before, column).then_some(column));
            lacking
                .new
                .extend(is_null(after, column).then_some((column, None)));
        }
        for &column in table.held_columns.iter().filter(|_| is_update) {
            // An old value beside a new NULL shows that the update has set it.
            let was_set = before.is_some_and(|it| has_value(it, column));
            let Some(after) = after.filter(|_| is_null(after, column) && !was_set) else {
                continue;
            };
            let has_moved = before.is_none_or(|before| !before.agrees(after, key));
            let is_followed = !table.is_view && !source.table.key.is_empty();
            let columns = (&key[..], &table.comparable_columns[..], column);
            let start = (after, has_moved.then_some(commit));
            match is_followed.then(|| follow(later, columns, start)) {
                Some(Followed::Value(value)) => lacking.new.push((column, Some(value))),
                Some(Followed::Row(row)) => {
                    latest = Some(row);
                    lacking.new.push((column, None));
                }
                None => lacking.new.push((column, None)),
            }
            match (is_null(before, column), self.doubts_old_nulls) {
                (true, true) => lacking.old.push(column),
                (true, false) => lacking.old_if_not_null.push(column),
                (false, _) => {}
            }
        }
        if let Some((after, latest)) = after.zip(latest).filter(|_| is_new_wanted) {
            let change = (commit, after, latest, later);
            self.fetch(connection, (slot, source, table), key, change, &mut lacking)?;
        }
        let is_whole =
            lacking.new.is_empty() && lacking.old.is_empty() && lacking.current.is_empty();
        Ok((!is_whole).then_some(lacking))
    }

    /// Reads the table's row if the change wants any of its values. `latest` has its newest known key.
    fn fetch<'a>(
        &mut self,
        connection: &mut Connection,
        (slot, source, table): (usize, &SourceTable, &ChangeTable),
        key: &[usize],
        (commit, after, latest, later): (Lsn, Row<'a>, Row<'a>, Later<'a>),
        lacking: &mut Lacking<'a>,
    ) -> Result<()> {
        let (reselected, rule) = reselect::wanted(source, |column| {
            let lacked = lacking.new.iter().find(|it| it.0 == column);
            lacked.map_or(after.get(column), |it| it.1.unwrap_or(Value::Unavailable))
        });
        let unknown = lacking.new.iter().filter(|it| it.1.is_none());
        let mut columns = Vec::from_iter(unknown.map(|it| it.0));
        // The post processor's settings never weaken a look-up that is due without it.
        let sole_rule = rule.filter(|_| columns.is_empty());
        let is_optional = sole_rule.is_some_and(|it| !it.must_find);
        let key = match sole_rule.is_some_and(|it| it.by_record_key) {
            true => &source.record_key,
            false => key,
        };
        columns.extend(&reselected);
        if columns.is_empty()
            || key.is_empty()
            || is_optional && self.misses.unreadable.contains(&slot)
        {
            return Ok(());
        }
        columns.extend(reselect::likely(source));
        // Where rows can share the key, the rest must show that it is this one.
        let mut others = Vec::new();
        if !source.table.is_unique(key) {
            others.extend((table.comparable_columns.iter()).filter(|it| !reselected.contains(it)));
        }
        let found = match latest.has_values(key) {
            true => {
                let columns = (key, &columns[..], &others[..]);
                self.look_up(connection, (slot, source), columns, (latest, later))
            }
            false => Ok(None),
        };
        match (found, rule) {
            (Ok(Some(row)), _) if row.agrees(latest, &others) => {
                lacking.current.push_row(row);
                lacking.reselected = reselected;
            }
            (Ok(None), Some(rule)) => self.misses.row_is_gone((slot, source), commit, rule)?,
            (Ok(_), _) => {}
            (Err(error), _) if is_optional && error.scope() == Scope::Table => {
                self.misses.table_is_unreadable(slot, &error);
            }
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    /// The same statement asks for the next rows that lack one of `lacked` too.
    fn look_up(
        &mut self,
        connection: &mut Connection,
        (slot, source): (usize, &SourceTable),
        (key, lacked, others): (&[usize], &[usize], &[usize]),
        (row, later): (Row<'_>, Later<'_>),
    ) -> Result<Option<Row<'_>>> {
        let mut columns = [lacked, others].concat();
        columns.sort_unstable();
        columns.dedup();
        let known = self
            .answers
            .get(&slot)
            .filter(|it| it.key == key)
            .and_then(|answers| {
                let place = answers.keys.iter().position(|it| it.agrees(row, key));
                place.filter(|_| columns.iter().all(|it| answers.columns.contains(it)))
            });
        if known.is_none() {
            self.answers.remove(&slot);
            let held = self
                .answers
                .values()
                .flat_map(|it| it.rows.iter().flatten());
            if held.map(Rows::byte_size).sum::<usize>() > ANSWER_BYTES {
                self.answers.clear();
            }
            let next = later.rows().filter(|it| {
                it.operation != CdOperation::Delete
                    && lacked.iter().any(|&at| !has_value(it.values, at))
            });
            let wanted = std::iter::once(row).chain(next.map(|it| it.values));
            let wanted = Vec::from_iter(wanted.take(KEYS_AHEAD));
            let rows = source.look_up_many_by(connection, key, &wanted, &columns)?;
            let mut keys = Rows::default();
            for row in &wanted[..rows.len()] {
                let cell = |at| {
                    if key.contains(&at) {
                        row.get(at)
                    } else {
                        Value::Absent
                    }
                };
                keys.push_values((0..row.width()).map(cell));
            }
            (self.answers).insert(
                slot,
                Answers {
                    key: key.to_vec(),
                    columns,
                    keys,
                    rows,
                },
            );
        }
        let answer = self
            .answers
            .get(&slot)
            .and_then(|it| it.rows.get(known.unwrap_or(0)));
        Ok(answer.and_then(|rows| rows.as_ref()?.iter().next()))
    }
}

fn has_value(row: Row<'_>, column: usize) -> bool {
    !matches!(row.get(column), Value::Null | Value::Absent)
}

enum Followed<'a> {
    /// A later change of the row has told it as its old value.
    Value(Value<'a>),
    /// The row as it was last seen, perhaps under another key.
    Row(Row<'a>),
}

/// Looks for the value that `column` has in `row`. `image` are the columns by which a row is known again.
/// `moved_in` is the commit in which the row has taken its key, which an older row may then still leave.
fn follow<'a>(
    later: Later<'a>,
    (key, image, column): (&[usize], &[usize], usize),
    (mut row, mut moved_in): (Row<'a>, Option<Lsn>),
) -> Followed<'a> {
    let mut rest = later.rows().peekable();
    while let Some(next) = rest.next() {
        let old = match (next.operation, next.before) {
            (CdOperation::Insert, _) => continue,
            (CdOperation::Delete, _) => next.values,
            (CdOperation::Update, Some(before)) if before.has_values(key) => before,
            (CdOperation::Update, _) => break,
        };
        let may_be_other = moved_in == Some(next.commit);
        if !old.agrees(row, key) || may_be_other && !old.agrees(row, image) {
            continue;
        }
        if may_be_other || old.get(column) == Value::Absent {
            break;
        }
        let new = match next.operation {
            _ if has_value(old, column) => None,
            // The page may end between a D and its I.
            CdOperation::Delete if later.is_cut() && rest.peek().is_none() => break,
            CdOperation::Delete => {
                let is_partner = |it: &CdRow<'_>| {
                    it.operation == CdOperation::Insert && it.commit == next.commit
                };
                rest.next_if(is_partner).map(|it| it.values)
            }
            _ => Some(next.values),
        };
        let Some(new) = new.filter(|it| !has_value(*it, column)) else {
            return Followed::Value(old.get(column));
        };
        (row, moved_in) = (new, (!old.agrees(new, key)).then_some(next.commit));
    }
    Followed::Row(row)
}

impl Lacking<'_> {
    /// The table's row, and the targets that may see it: it may have left a filter since.
    pub(super) fn current(&self, source: &SourceTable) -> (Option<Row<'_>>, Targets) {
        match self.current.iter().next().map(|row| source.targets_of(row)) {
            Some((row, targets)) => (Some(row), targets),
            None => (None, Targets::NONE),
        }
    }

    /// Fills in what is lacking, from the log or else from `current`. The rest is unavailable.
    pub(super) fn complete<'r>(
        &self,
        operation: Operation<Row<'_>>,
        current: Option<Row<'_>>,
        completed: &'r mut Rows,
    ) -> Operation<Row<'r>> {
        *completed = Rows::default();
        let new_value = |column| {
            let (_, from_log) = self.new.iter().find(|it| it.0 == column)?;
            let value = from_log.or(current.map(|row| row.get(column)));
            Some(value.unwrap_or(Value::Unavailable))
        };
        let is_old_unknown = |column| {
            self.old.contains(&column)
                || self.old_if_not_null.contains(&column) && new_value(column) != Some(Value::Null)
        };
        let mut fill =
            |row: Row<'_>, is_new: bool| {
                completed.push_values(row.values().enumerate().map(
                    |(column, value)| match is_new {
                        true => match current.filter(|_| self.reselected.contains(&column)) {
                            Some(row) => row.get(column),
                            None => new_value(column).unwrap_or(value),
                        },
                        false if is_old_unknown(column) => Value::Unavailable,
                        false => value,
                    },
                ))
            };
        let filled = match operation {
            Operation::Update {
                before,
                after,
                old_key_taken,
            } => Operation::Update {
                before: before.map(|row| fill(row, false)),
                after: fill(after, true),
                old_key_taken,
            },
            Operation::Delete { .. } => operation.map(|row| fill(row, false)),
            other => other.map(|row| fill(row, true)),
        };
        filled.map(|index| completed.row(index))
    }
}
