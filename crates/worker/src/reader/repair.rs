//! A repair: topics are compared with their tables on a thread of its own, and then the loop looks
//! up the keys that differ, and sends their rows or deletes.
//!
//! A row is read between commits and sent at once, so it is no older than any change before it, and
//! each later change of its key follows it. After a restart the comparison begins again, and finds
//! only what has not been sent.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use db2stream_config::RetrySettings;
use db2stream_db2::Connection;
use db2stream_model::{Backoff, ChangeBatch, Code, Error, Key, Result, TableId};
use db2stream_snapshot::Pace;
use db2stream_state::{Event, Reason, RepairResult, TableRecord, TableState};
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
/// A table that a utility has locked must not hold up the others.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct RepairJob {
    /// The tables that are still part of it, by slot.
    tables: BTreeMap<usize, RepairResult>,
    stage: Stage,
}

enum Stage {
    Comparing {
        /// Is answered once all that is committed by now is in Kafka. It is dropped before the job.
        waiting: Option<Sender<()>>,
        job: Job<Report>,
    },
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
            Stage::Comparing { .. } => Duration::MAX,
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
                }),
            }
        }
        if subjects.is_empty() {
            return Ok(());
        }
        let tables = (subjects.iter().map(|it| (it.slot, RepairResult::default()))).collect();
        let sources = self.tables.all_sources();
        let unloaded = Vec::from_iter(self.tables.unloaded().iter().cloned());
        let (settings, monitor) = (self.settings.clone(), self.monitor.clone());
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
                    &subjects,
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
        tracing::warn!(
            "Gap in {id}: it cannot be compared with its topic, because {why}. All its rows are sent again. Deletes \
             could not be checked, so rows that were deleted in the gap stay in Kafka."
        );
        self.monitor.count_gaps(1);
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
                    self.take_outcomes(&differences, &mut repair.tables)?;
                    repair.stage = Stage::Sending(Box::new(Sending {
                        differences,
                        next: VecDeque::new(),
                        pace: Pace::new(self.settings.snapshot.rows_per_second, Instant::now()),
                        backoff: Backoff::new(LOCK_TIMEOUT, Duration::from_secs(60)),
                        due: Instant::now(),
                    }));
                }
            },
            Stage::Sending(sending) if sending.due > Instant::now() => {}
            Stage::Sending(sending) => {
                match self.send_differences(connection, sending, &repair.tables) {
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
        self.background.repair = Some(repair);
        Ok(())
    }

    /// Reports what was found, and leaves out the tables that could not be compared.
    fn take_outcomes(
        &mut self,
        differences: &Differences,
        tables: &mut BTreeMap<usize, RepairResult>,
    ) -> Result<()> {
        for slot in std::mem::take(tables).into_keys() {
            if let Outcome::Compared(counts) = differences.outcome(slot)
                && let (entry, state) = (&self.tables.entries()[slot], &mut self.out.state)
                && let Some(truncated) =
                    (self.unlogged).decide(entry, counts.has_lost_most_rows, state)
            {
                self.respond(&[truncated], self.out.position().commit())?;
                continue;
            }
            let (id, record) = self.record(slot);
            let why = match differences.outcome(slot) {
                Outcome::Impossible(why) => why,
                Outcome::Busy(error) => {
                    if self.background.postpone(slot) == 1 {
                        tracing::warn!("The repair of {id} is tried again later: {error}");
                    }
                    continue;
                }
                // Rows that retention has removed are not sent again for a mere ALTER.
                Outcome::Compared(counts) if is_for_alter(&record) && !shows_a_gap(counts) => {
                    let result = RepairResult {
                        is_incomplete: counts.topic_has_forgotten && record.open_gap().is_some(),
                        ..RepairResult::default()
                    };
                    self.end_repair([(slot, result)].into())?;
                    continue;
                }
                Outcome::Compared(counts) => {
                    tables.insert(slot, self.report_differences(&id, &record, counts));
                    continue;
                }
            };
            self.repair_without_comparison(&id, &record, why)?;
        }
        Ok(())
    }

    fn report_differences(
        &self,
        id: &TableId,
        record: &TableRecord,
        counts: Counts,
    ) -> RepairResult {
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
        let result = RepairResult {
            differences: rows + deletes + unresolved,
            withheld_deletes: if record.allows_deletes(deletes) {
                0
            } else {
                deletes
            },
            is_incomplete: unresolved > 0 || counts.topic_has_forgotten && may_lack_deletes,
        };
        if result.differences > 0 {
            self.monitor.count_gaps(1);
            tracing::warn!(
                "Gap in {id}: {rows} rows are missing from its topic or out of date there, and {deletes} keys have no row."
            );
        }
        if result.withheld_deletes > 0 {
            tracing::warn!(
                "The {deletes} deletes for {id} are withheld, since its topic may be meant to keep those rows. Send them \
                 with `db2stream gaps confirm`, or keep the rows with `db2stream gaps accept`."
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
        result
    }

    /// Returns whether all have been sent.
    fn send_differences(
        &mut self,
        connection: &mut Connection,
        sending: &mut Sending,
        tables: &BTreeMap<usize, RepairResult>,
    ) -> Result<bool> {
        let is_sent = |it: &Difference| match (tables.get(&it.slot), &it.fix) {
            (Some(result), Fix::Delete(_) | Fix::Tombstone { .. }) => result.withheld_deletes == 0,
            (result, _) => result.is_some(),
        };
        sending.next.retain(is_sent);
        let per_second = self.settings.snapshot.rows_per_second;
        let lot = KEYS_PER_LOOK_UP.min(per_second.unwrap_or(usize::MAX));
        let (started, mut batch) = (Instant::now(), ChangeBatch::default());
        while started.elapsed() < STEP_TIME && sending.due <= Instant::now() {
            if sending.next.len() < lot
                && let Some(difference) = sending.differences.next_difference()?
            {
                sending.next.extend(Some(difference).filter(is_sent));
                continue;
            }
            if sending.next.is_empty() {
                return Ok(true);
            }
            let done = self.fix(connection, sending.next.make_contiguous(), &mut batch)?;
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

    fn end_repair(&mut self, tables: BTreeMap<usize, RepairResult>) -> Result<()> {
        for (slot, result) in tables {
            let id = self.tables.entries()[slot].id();
            tracing::info!(
                "The repair of {id} has ended: {} keys differed.",
                result.differences
            );
            let event = Event::RepairEnded(result, self.out.position().commit());
            self.out.state.apply(id, event);
            self.unlogged.restart(slot);
            self.background.restart(slot);
        }
        self.out.store()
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
