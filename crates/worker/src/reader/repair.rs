//! A repair: topics are compared with their tables on a thread of its own, and then the loop looks
//! up the keys that differ, and sends their rows or deletes.
//!
//! A row is read between commits and sent at once, so it is no older than any change before it, and
//! each later change of its key follows it. A large table goes in key ranges, each compared and sent
//! before the next. After a restart the last range begins again, and finds only what has not been sent.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use db2stream_config::RetrySettings;
use db2stream_db2::Connection;
use db2stream_model::{Backoff, ChangeBatch, Code, Error, Key, Result, TableId};
use db2stream_snapshot::Pace;
use db2stream_state::{
    Event, MOST_UNCONFIRMED_DELETES, Reason, RepairProgress, RepairResult, TableRecord, TableState,
};
use db2stream_verify::{Counts, Difference, Differences, Fix, Outcome, Subject, find_differences};

use super::Reader;
use super::background::Waiter;
use super::job::Job;
use crate::channel::Message;
use crate::retry::Retry;
use crate::signals::repair_change;

/// Changes wait for about this long for each kind of other work.
pub(super) const STEP_TIME: Duration = Duration::from_millis(100);
const KEYS_PER_LOOK_UP: usize = 256;
/// So that reading a topic again for each key range takes at most a fifth of a repair's time.
const SCAN_TIME_PER_TOPIC_TIME: u32 = 4;
/// Of the keys whose deletes wait in a table's record. With more, they need confirming.
const MAX_STORED_KEY_BYTES: usize = 128 << 10;
/// A table that a utility has locked must not hold up the others.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct RepairJob {
    tables: Tables,
    stage: Stage,
}

/// The tables that are still part of a job, by slot. Once compared, each with its progress after the job.
type Tables = BTreeMap<usize, RepairProgress>;

enum Stage {
    Comparing {
        /// Is answered once all that is committed by now is in Kafka. It is dropped before the job.
        waiting: Option<Sender<()>>,
        job: Job<Report>,
    },
    /// Which deletes may be sent depends on whether a TRUNCATE has come during the comparison.
    Checking(Box<Differences>),
    Sending(Box<Sending>),
}

struct Sending {
    differences: Differences,
    /// Taken from `differences`, and not sent.
    next: VecDeque<Difference>,
    pace: Pace,
    backoff: Backoff,
    due: Instant,
}

enum Report {
    CatchUp(Sender<()>),
    End(Result<Differences>),
}

impl RepairJob {
    pub(super) fn includes(&self, slot: usize) -> bool {
        self.tables.contains_key(&slot)
    }

    /// Returns whether no table is left.
    pub(super) fn leave_out(&mut self, slot: usize) -> bool {
        self.tables.remove(&slot);
        self.tables.is_empty()
    }

    pub(super) fn longest_pause(&self) -> Duration {
        match &self.stage {
            Stage::Comparing { .. } | Stage::Checking(_) => Duration::MAX,
            Stage::Sending(sending) => sending.due.saturating_duration_since(Instant::now()),
        }
    }
}

impl Reader {
    /// Capture has caught up for these slots, and all that was sent is in Kafka.
    pub(super) fn start_repair(&mut self, slots: &[usize]) -> Result<()> {
        let mut subjects = Vec::new();
        for &slot in slots {
            let (id, record) = self.record(slot);
            match self.why_not_comparable(slot, &record) {
                None if self.omits_changes() && !is_wanted(&record) && !record.has_old_keys => {
                    let why =
                        "that would also send the rows of changes that the settings leave out";
                    self.decline_repair(&id, &record, why);
                }
                Some(why) => self.repair_without_comparison(&id, &record, why.into())?,
                None => subjects.push(Subject {
                    slot,
                    key_changed: record.has_old_keys,
                    remaining: stored_progress(&record).remaining,
                }),
            }
        }
        if subjects.is_empty() {
            return Ok(());
        }
        let tables = (subjects.iter().map(|it| (it.slot, Default::default()))).collect();
        let sources = self.tables.all_sources();
        let unloaded = Vec::from_iter(self.tables.unloaded().iter().cloned());
        let (settings, monitor) = (self.settings.clone(), self.monitor.clone());
        let min_scan_time = self.background.topic_time * SCAN_TIME_PER_TOPIC_TIME;
        let job = Job::spawn("repair", &self.shutdown, move |reporter| {
            let mut catch_up = || {
                let (done, answer) = mpsc::channel();
                reporter.send(Report::CatchUp(done))?;
                answer.recv().map_err(|_| Error::interrupted())
            };
            let stop = &reporter.stop;
            // A doubt stops nothing, and the loop meets any outage too.
            let endless = RetrySettings {
                max_retries: None,
                ..settings.retry
            };
            Report::End(Retry::new(&endless, &monitor, stop).run(|| {
                find_differences(
                    &settings,
                    &sources,
                    &unloaded,
                    (&subjects, min_scan_time),
                    &mut catch_up,
                    stop,
                )
            }))
        })?;
        let stage = Stage::Comparing { waiting: None, job };
        self.background.repair = Some(RepairJob { tables, stage });
        Ok(())
    }

    fn record(&self, slot: usize) -> (TableId, TableRecord) {
        let id = self.tables.entries()[slot].id();
        let record = self.out.state.tables.get(id);
        (id.clone(), record.cloned().unwrap_or_default())
    }

    fn why_not_comparable(&self, slot: usize, record: &TableRecord) -> Option<&'static str> {
        let (settings, id) = (&self.settings, self.tables.entries()[slot].id());
        if self.prints_until_idle.is_some() {
            Some("tail has no topic")
        } else if settings.snapshot.select_override(id).is_some() {
            Some("a select override says which rows it is to have")
        } else {
            (self.omits_changes() && is_for_alter(record))
                .then_some("the settings leave changes out")
        }
    }

    fn omits_changes(&self) -> bool {
        self.settings.skips_inserts_or_updates() || self.settings.filters.judges_transactions()
    }

    fn decline_repair(&mut self, id: &TableId, record: &TableRecord, why: &str) {
        let (_, detail) = record.state.reason().unwrap_or_default();
        tracing::warn!(
            "Gap in {id}: {detail}. It is not repaired, because {why}. Have it repaired with \
             `db2stream gaps confirm`, or run `db2stream gaps accept`."
        );
        self.monitor.count_gaps(1);
        let result = RepairResult {
            is_incomplete: true,
            ..RepairResult::default()
        };
        let up_to = self.out.position().commit();
        self.out.state.apply(id, Event::RepairEnded(result, up_to));
    }

    fn repair_without_comparison(
        &mut self,
        id: &TableId,
        record: &TableRecord,
        why: String,
    ) -> Result<()> {
        if record.has_old_keys {
            return Err(Error::new(
                Code::Gap,
                format!("the key of {id} has changed, and its old keys cannot be deleted from its topic, because {why}"),
                "Fix that. Or empty the topic and run `db2stream gaps accept`: all rows are then sent under the new key.",
            )
            .of_table(id));
        }
        if pending_reason(record) == Some(Reason::Altered) {
            tracing::info!("{id} was altered, and is not compared with its topic, because {why}.");
            self.out.state.apply(id, Event::RepairSkipped);
            return Ok(());
        }
        // Consumers could not tell rows without a key from their copies.
        let has_key = record
            .key
            .as_ref()
            .is_none_or(|key| !key.columns.is_empty());
        if is_for_alter(record) || !has_key && !is_wanted(record) {
            self.decline_repair(id, record, &why);
            return Ok(());
        }
        if pending_reason(record) != Some(Reason::NewTable) {
            tracing::warn!(
                "Gap in {id}: it cannot be compared with its topic, because {why}. All its rows are sent again. \
                 Deletes could not be checked, so rows that were deleted in the gap stay in Kafka."
            );
            self.monitor.count_gaps(1);
        }
        let up_to = self.out.position().commit();
        self.out
            .state
            .apply(id, Event::ComparisonFailed(why, up_to));
        Ok(())
    }

    /// Capture has passed the moment at which the comparison asked.
    pub(super) fn answer_comparison(&mut self) -> Result<()> {
        self.out.flush()?;
        let stage = self.background.repair.as_mut().map(|job| &mut job.stage);
        if let Some(Stage::Comparing { waiting, .. }) = stage {
            // The thread may have been stopped already.
            let _ = waiting.take().map(|done| done.send(()));
        }
        Ok(())
    }

    pub(super) fn advance_repair(&mut self, connection: &mut Connection) -> Result<()> {
        let Some(mut repair) = self.background.repair.take() else {
            return Ok(());
        };
        match &mut repair.stage {
            Stage::Comparing { waiting, job } => match job.receive(Duration::ZERO)? {
                None => {}
                Some(Report::CatchUp(done)) => {
                    *waiting = Some(done);
                    self.background.barriers.add(Waiter::Comparison);
                }
                Some(Report::End(differences)) => {
                    let differences = differences?;
                    let has_failed =
                        |&slot: &usize| matches!(differences.outcome(slot), Outcome::Impossible(_));
                    // DDL under a comparison makes it fail as if for good. Without the job, it begins again.
                    if repair.tables.keys().any(has_failed)
                        && self.tables.has_changed(connection)?
                    {
                        self.abandon_poll();
                        return Ok(());
                    }
                    self.background.topic_time = differences.topic_time;
                    for &slot in repair.tables.keys() {
                        let outcome = differences.outcome(slot);
                        if matches!(outcome, Outcome::Compared(counts) if counts.deletes > 0) {
                            self.unlogged.check_soon(slot);
                        }
                    }
                    repair.stage = Stage::Checking(Box::new(differences));
                }
            },
            Stage::Checking(_) => {}
            Stage::Sending(sending) if sending.due > Instant::now() => {}
            Stage::Sending(sending) => {
                match self.send_differences(connection, sending, &mut repair.tables) {
                    Ok(true) => return self.end_repair(repair.tables),
                    Ok(false) => sending.backoff.reset(),
                    Err(error) if error.code() == Code::Db2Busy => {
                        if sending.backoff.failures() == 0 {
                            tracing::warn!("{error} The repair tries again.");
                        }
                        sending.due =
                            Instant::now() + sending.backoff.next_wait().unwrap_or_default();
                    }
                    Err(error) => {
                        self.background.repair = Some(repair);
                        return Err(error);
                    }
                }
            }
        }
        let is_checking = (repair.tables.keys()).any(|&slot| self.unlogged.is_checking(slot));
        repair.stage = match repair.stage {
            Stage::Checking(differences) if !is_checking => {
                self.take_outcomes(&differences, &mut repair.tables)?;
                Stage::Sending(Box::new(Sending {
                    differences: *differences,
                    next: released_deletes(&mut repair.tables),
                    pace: Pace::new(self.settings.snapshot.rows_per_second, Instant::now()),
                    backoff: Backoff::new(LOCK_TIMEOUT, Duration::from_secs(60)),
                    due: Instant::now(),
                }))
            }
            stage => stage,
        };
        self.background.repair = Some(repair);
        Ok(())
    }

    /// Reports what was found, and leaves out the tables that could not be compared.
    fn take_outcomes(&mut self, differences: &Differences, tables: &mut Tables) -> Result<()> {
        for slot in std::mem::take(tables).into_keys() {
            let (id, record) = self.record(slot);
            let mut progress = stored_progress(&record);
            if !differences.resumed.contains(&slot) {
                progress = progress.rewound();
            }
            progress.remaining = differences.remaining.get(&slot).cloned();
            let why = match differences.outcome(slot) {
                Outcome::Impossible(why) => why,
                Outcome::Busy(error) => {
                    if self.background.postpone(slot) == 1 {
                        tracing::warn!("The repair of {id} is tried again later: {error}");
                    }
                    continue;
                }
                // Rows that retention has removed are not sent again for a mere ALTER.
                Outcome::Compared(counts)
                    if is_for_alter(&record)
                        && !shows_a_gap(counts)
                        && progress.result.differences == 0 =>
                {
                    progress.result.is_incomplete =
                        counts.topic_has_forgotten && record.open_gap().is_some();
                    self.end_repair([(slot, progress)].into())?;
                    continue;
                }
                Outcome::Compared(counts) => {
                    self.report_differences(&id, &record, counts, &mut progress);
                    tables.insert(slot, progress);
                    continue;
                }
            };
            self.repair_without_comparison(&id, &record, why)?;
        }
        Ok(())
    }

    /// Adds the counts to the progress, and decides whether deletes are sent now.
    fn report_differences(
        &self,
        id: &TableId,
        record: &TableRecord,
        counts: Counts,
        progress: &mut RepairProgress,
    ) {
        let Counts {
            rows,
            deletes,
            unresolved,
            ..
        } = counts;
        let may_lack_deletes = match pending_reason(record) {
            Some(Reason::Requested) => false,
            reason => reason.is_some_and(Reason::is_loss) || shows_a_gap(counts),
        };
        let (result, is_last) = (&mut progress.result, progress.remaining.is_none());
        let is_new = pending_reason(record) == Some(Reason::NewTable);
        if rows + deletes + unresolved > 0 && !is_new {
            self.monitor
                .count_gaps(usize::from(result.differences == 0));
            tracing::warn!(
                "Gap in {id}: {rows} rows are missing from its topic or out of date there, and {deletes} keys have no row."
            );
        }
        result.differences += rows + deletes + unresolved;
        result.is_incomplete |= unresolved > 0 || counts.topic_has_forgotten && may_lack_deletes;
        let are_all_stored = progress.deletes.len() as u64 == result.withheld_deletes;
        result.withheld_deletes += deletes;
        let is_allowed = are_all_stored && record.allows_deletes(result.withheld_deletes);
        if is_allowed && (is_last || is_wanted(record)) {
            result.withheld_deletes = 0;
        } else if !is_allowed {
            progress.deletes.clear();
        }
        if is_last && result.withheld_deletes > 0 {
            tracing::warn!(
                "The {} deletes for {id} are withheld, since its topic may be meant to keep those rows. Send them \
                 with `db2stream gaps confirm`, or keep the rows with `db2stream gaps accept`.",
                result.withheld_deletes
            );
        }
        if unresolved > 0 {
            tracing::warn!(
                "{unresolved} keys of {id} cannot be repaired. `db2stream verify` lists them."
            );
        }
        if counts.topic_has_forgotten {
            tracing::warn!(
                "The retention of the topic of {id} has removed records, so deletes of their keys could not be checked. \
                 {} rows that it lacks are sent again.",
                counts.forgotten_rows
            );
        }
    }

    /// Returns whether all have been sent.
    fn send_differences(
        &mut self,
        connection: &mut Connection,
        sending: &mut Sending,
        tables: &mut Tables,
    ) -> Result<bool> {
        sending.next.retain(|it| tables.contains_key(&it.slot));
        let per_second = self.settings.snapshot.rows_per_second;
        let lot = KEYS_PER_LOOK_UP.min(per_second.unwrap_or(usize::MAX));
        let (started, mut batch) = (Instant::now(), ChangeBatch::default());
        while started.elapsed() < STEP_TIME && sending.due <= Instant::now() {
            if sending.next.len() < lot
                && let Some(difference) = sending.differences.next_difference()?
            {
                sending.next.extend(unless_withheld(difference, tables));
                continue;
            }
            if sending.next.is_empty() {
                return Ok(true);
            }
            let next = sending.next.make_contiguous();
            let done = self.fix(connection, &next[..next.len().min(lot)], &mut batch)?;
            sending.next.drain(..done);
            // A chunk that waits for its watermark may hold an older row.
            self.signals.drop_chunk();
            self.out.send(&mut batch, Vec::new())?;
            sending.due = Instant::now() + sending.pace.delay(done, Instant::now());
        }
        Ok(false)
    }

    /// Deals with the first of the differences, and returns with how many.
    fn fix(
        &mut self,
        connection: &mut Connection,
        differences: &[Difference],
        batch: &mut ChangeBatch,
    ) -> Result<usize> {
        let Some(first) = differences.first() else {
            return Ok(0);
        };
        if let Fix::Tombstone {
            topic,
            partition,
            key,
        } = first.fix.clone()
        {
            let tombstone = Message::Tombstone {
                topic,
                partition,
                key,
            };
            return self.out.channel.send(tombstone).map(|()| 1);
        }
        let (slot, target) = (first.slot, first.target);
        let source = self.tables.entries()[slot].source.for_target(target);
        let row = |key: &Key| key.to_row(&source.table, &source.record_key);
        let keys = differences.iter().map_while(|it| match &it.fix {
            _ if (it.slot, it.target) != (slot, target) => None,
            Fix::Row(key) => Some((row(key)?, false)),
            Fix::Delete(key) => Some((row(key)?, true)),
            Fix::Tombstone { .. } => None,
        });
        let keys = Vec::from_iter(keys);
        if keys.is_empty() {
            let id = &source.table.id;
            let cause = format!("a key of {id} that differs does not suit its columns");
            return Err(Error::permanent(cause, "Report this with the table's DDL.").of_table(id));
        }
        let wanted = Vec::from_iter(keys.iter().map(|(key, _)| key.row(0)));
        let found = connection.with_lock_timeout(LOCK_TIMEOUT, |connection| {
            source.look_up_many(connection, &wanted, &source.read_columns)
        })?;
        let commit = self.out.position().commit();
        for ((key, is_delete), found) in keys.iter().zip(&found) {
            // Otherwise the key has changed since the comparison, and that change repairs it.
            if *is_delete == found.is_none() {
                let found = found.as_ref().map(|rows| rows.row(0));
                batch.push(repair_change((slot, target), commit, key.row(0), found));
            }
        }
        Ok(found.len())
    }

    fn end_repair(&mut self, tables: Tables) -> Result<()> {
        for (slot, mut progress) in tables {
            let (id, record) = self.record(slot);
            let differences = progress.result.differences;
            let event = if progress.remaining.is_some() {
                tracing::info!("The repair of {id} goes on: {differences} keys differed so far.");
                let bytes = progress.deletes.iter().map(|it| it.1.to_string().len());
                if bytes.sum::<usize>() > MAX_STORED_KEY_BYTES
                    || !record.allows_deletes(progress.result.withheld_deletes)
                {
                    progress.deletes.clear();
                }
                Event::RepairAdvanced(progress)
            } else {
                tracing::info!("The repair of {id} has ended: {differences} keys differed.");
                self.unlogged.restart(slot);
                Event::RepairEnded(progress.result, self.out.position().commit())
            };
            self.out.state.apply(&id, event);
            self.background.restart(slot);
        }
        self.out.store()
    }
}

/// The deletes of earlier key ranges that are now to be sent.
fn released_deletes(tables: &mut Tables) -> VecDeque<Difference> {
    let released = (tables.iter_mut()).filter(|(_, it)| it.result.withheld_deletes == 0);
    let deletes = released.flat_map(|(&slot, progress)| {
        let deletes = progress.deletes.drain(..);
        deletes.map(move |(target, key)| Difference {
            slot,
            target,
            fix: Fix::Delete(key),
        })
    });
    deletes.collect()
}

/// A withheld delete goes into its table's progress, as long as the total could be within the limit.
fn unless_withheld(difference: Difference, tables: &mut Tables) -> Option<Difference> {
    let progress = tables.get_mut(&difference.slot)?;
    match (&difference.fix, progress.result.withheld_deletes) {
        (Fix::Row(_), _) | (_, 0) => return Some(difference),
        (Fix::Delete(key), ..=MOST_UNCONFIRMED_DELETES) => {
            progress.deletes.push((difference.target, key.clone()));
        }
        _ => {}
    }
    None
}

fn stored_progress(record: &TableRecord) -> RepairProgress {
    match &record.state {
        TableState::Repairing(repair) => RepairProgress::clone(&repair.progress),
        _ => RepairProgress::default(),
    }
}

fn pending_reason(record: &TableRecord) -> Option<Reason> {
    match &record.state {
        TableState::Repairing(repair) => Some(repair.cause.reason),
        _ => None,
    }
}

pub(super) fn is_for_alter(record: &TableRecord) -> bool {
    pending_reason(record).is_some_and(Reason::is_routine_ddl)
}

/// Whether anything differs that retention does not explain.
fn shows_a_gap(counts: Counts) -> bool {
    counts.rows + counts.deletes + counts.unresolved > counts.forgotten_rows
}

/// Whether somebody has asked for the repair, or `snapshot.mode` does.
fn is_wanted(record: &TableRecord) -> bool {
    matches!(&record.state, TableState::Repairing(it) if it.sends_all_deletes)
}
