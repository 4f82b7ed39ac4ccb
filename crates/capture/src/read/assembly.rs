//! Paired CD rows to finished changes: filters applied, taken keys resolved, looked-up values and
//! commit times added. All parts of one change enter the batch together, so no checkpoint parts them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use db2stream_config::{ConnectorSettings, LeftOut, LeftOutBy};
use db2stream_db2::Connection;
use db2stream_db2::replication::Bound;
use db2stream_model::{Change, ChangeBatch, Lsn, Operation, Position, Result, Row, Rows, Targets};

use super::commit_times::CommitTimes;
use super::kafka_keys::{KafkaKey, KafkaKeys};
use super::look_ups::LookUps;
use super::paired::{Paired, update};
use super::split::split;
use super::taken_keys::TakenKeys;
use super::transaction_filter::TransactionFilter;
use crate::catalog::CapturedTables;

/// Where a change lies in the log.
#[derive(Clone, Copy)]
pub(crate) struct LastChange {
    pub commit: Lsn,
    pub intent: Lsn,
    pub cd_rows: u8,
}

pub(crate) struct Assembly {
    left_out: Arc<LeftOut>,
    start: Position,
    pub(super) times: CommitTimes,
    /// For the batch that is being filled.
    pub(super) kept_keys: BTreeSet<usize>,
    pub(super) omitted_deletes: ChangeBatch,
    pub(super) hidden_keys: BTreeSet<usize>,
    keys: KafkaKeys,
    look_ups: LookUps,
    taken: TakenKeys,
    judges_transactions: bool,
    filter: Option<TransactionFilter>,
    utc_offset_ns: i64,
    before_alter: Rows,
    completed: Rows,
    old_key: Rows,
    /// Deletes that were not sent because another row held the key.
    superseded_deletes: u64,
    /// By slot, how often the source table decided against a delete, and the first such commit.
    kept_by_look_up: BTreeMap<usize, (u64, Lsn)>,
}

impl Assembly {
    pub(crate) fn new(settings: &ConnectorSettings) -> Self {
        let filter = TransactionFilter::new(&settings.filters);
        Self {
            left_out: Arc::clone(&settings.filters.left_out),
            start: Position::AfterCommit(Lsn::ZERO),
            kept_keys: BTreeSet::new(),
            omitted_deletes: ChangeBatch::default(),
            hidden_keys: BTreeSet::new(),
            look_ups: LookUps::new(settings),
            times: CommitTimes::new(&settings.capture.control_schema, filter.is_some()),
            keys: KafkaKeys::new(settings),
            taken: TakenKeys::default(),
            judges_transactions: settings.filters.judges_transactions(),
            filter,
            utc_offset_ns: 0,
            before_alter: Rows::default(),
            completed: Rows::default(),
            old_key: Rows::default(),
            superseded_deletes: 0,
            kept_by_look_up: BTreeMap::new(),
        }
    }

    pub(crate) fn begin(&mut self, start: Position, bound: Bound) {
        (self.start, self.taken) = (start, TakenKeys::default());
        self.times.begin(bound);
        self.look_ups.forget();
        self.utc_offset_ns = bound.utc_offset_ns;
        self.filter.iter_mut().for_each(TransactionFilter::reset);
    }

    /// Appends the change to the batch, unless it was sent before `start`. Such changes still pass
    /// through, to rebuild which keys their transaction has taken.
    #[inline]
    pub(crate) fn add(
        &mut self,
        connection: &mut Connection,
        tables: &CapturedTables,
        paired: Paired<'_>,
        batch: &mut ChangeBatch,
    ) -> Result<LastChange> {
        let Paired {
            slot,
            commit,
            intent,
            cd_rows,
            operation,
            mut reach,
            later,
        } = paired;
        let last = LastChange {
            commit,
            intent,
            cd_rows,
        };
        let was_sent = matches!(self.start, Position::AfterChange { commit: at, intent: last } if commit == at && intent <= last);
        let entry = &tables.entries()[slot];
        let (source, change_table) = (&entry.source, entry.change_table());
        let key = &source.record_key;

        let (mut left_out_by, mut seen) = (None, reach);
        if let Some(filter) = &mut self.filter {
            self.times.of(connection, commit, change_table)?;
            filter.consider(commit, self.times.unit())?;
            // Signals and watermarks count whoever wrote them.
            if !entry.is_signal_table {
                left_out_by = filter.narrow(operation, key, &mut reach);
            }
            // An update that is left out still changes the image of a row that has taken a key.
            if !matches!(operation, Operation::Update { .. }) || !reach.before.is_empty() {
                seen = reach;
            }
        }
        let (mut held, mut holders) = (Targets::NONE, Vec::new());
        for kafka_key in self.keys.of(entry) {
            let targets = kafka_key.targets;
            let look_up = |kafka_key: &KafkaKey, row: Row<'_>| {
                if was_sent {
                    return Ok(true);
                }
                let found = kafka_key.look_up(connection, source, row)?;
                let Some(holder) = found.iter().next() else {
                    return Ok(false);
                };
                self.kept_by_look_up.entry(slot).or_insert((0, commit)).0 += 1;
                if kafka_key.is_shared && !holder.agrees(row, &kafka_key.image) {
                    holders.push((found, targets));
                }
                Ok(true)
            };
            if (self.taken).resolve(commit, kafka_key, (operation, seen), look_up)? {
                held = held | targets;
            }
        }
        if was_sent {
            return Ok(last);
        }
        if cd_rows == 1
            && matches!(operation, Operation::Update { .. })
            && change_table.is_some_and(|it| !it.has_old_key)
        {
            self.hidden_keys.insert(slot);
        }
        if !held.is_empty() {
            self.kept_keys.insert(slot);
            if let Operation::Delete { before }
            | Operation::Update {
                before: Some(before),
                ..
            } = operation
            {
                self.omitted_deletes.push(Change {
                    table: slot,
                    commit,
                    intent: Some(intent),
                    time_ns: 0,
                    operation: Operation::Delete { before },
                    targets: held,
                    unit_of_work: None,
                });
            }
        }
        // The topic shows the row that leaves. The one that stays may be of a rejected transaction.
        for (holder, targets) in holders.iter().filter(|_| !self.judges_transactions) {
            batch.push(Change {
                table: slot,
                commit,
                intent: Some(intent),
                time_ns: self.times.of(connection, commit, change_table)?,
                operation: update(None, holder.row(0)),
                targets: *targets,
                unit_of_work: self.filter.as_ref().and_then(TransactionFilter::headers),
            });
        }

        let left_out = &self.left_out;
        let is_unwanted = (reach.before | reach.after).is_empty();
        if let Some(reason) = left_out_by.or(is_unwanted.then_some(LeftOutBy::RowFilter)) {
            left_out.count(reason);
        }
        if (reach.before & !held | reach.after).is_empty() {
            self.superseded_deletes += u64::from(!is_unwanted);
            batch.skip(slot, commit);
            return Ok(last);
        }
        let time_ns = self.times.of(connection, commit, change_table)?;
        let (added, local_ns) = (
            &entry.added_columns,
            time_ns.saturating_add(self.utc_offset_ns),
        );
        let operation = match added.concern(local_ns) {
            true => added.leave_out((operation, local_ns), &mut self.before_alter),
            false => operation,
        };
        let change = Change {
            table: slot,
            commit,
            intent: Some(intent),
            time_ns,
            operation,
            targets: Targets::ALL,
            unit_of_work: self.filter.as_ref().and_then(TransactionFilter::headers),
        };
        let lacking = match change_table.filter(|it| LookUps::may_lack(source, it)) {
            Some(table) => self.look_ups.find(
                connection,
                (slot, source, table),
                (commit, operation, later),
                (
                    !reach.after.is_empty(),
                    entry.logged_long_columns_at(local_ns),
                ),
            )?,
            None => None,
        };
        if lacking.is_none()
            && held.is_empty()
            && left_out_by.is_none()
            && source.row_filter.is_empty()
        {
            batch.push(change);
            return Ok(last);
        }

        let (objects, entitled) =
            (lacking.as_ref()).map_or((None, Targets::NONE), |it| it.current(source));
        split(
            operation,
            (reach, held),
            key,
            &mut self.old_key,
            |operation, targets| {
                for (objects, targets) in
                    [(objects, targets & entitled), (None, targets & !entitled)]
                {
                    if targets.is_empty() {
                        continue;
                    }
                    let operation = match &lacking {
                        None => operation,
                        Some(lacking) => lacking.complete(operation, objects, &mut self.completed),
                    };
                    batch.push(Change {
                        operation,
                        targets,
                        ..change
                    });
                }
            },
        );
        Ok(last)
    }

    pub(crate) fn report(&mut self, tables: &CapturedTables) {
        self.times.report(&self.left_out);
        self.look_ups.misses.report(tables);
        for (slot, (count, commit)) in std::mem::take(&mut self.kept_by_look_up) {
            tracing::info!(
                "From commit {commit} on, {count} rows of {} left a key that another row may have just taken. \
                 No delete was sent, because the key exists in the table now.",
                tables.entries()[slot].source.table.id
            );
        }
        if self.superseded_deletes > 0 {
            tracing::info!(
                "{} deleted rows got no delete event, because another row holds their key.",
                std::mem::take(&mut self.superseded_deletes)
            );
        }
    }
}
