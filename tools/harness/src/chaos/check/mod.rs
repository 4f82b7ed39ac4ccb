//! Holds the topics against the workload's history. It knows Debezium's envelope and nothing else
//! of the connector, and uses none of its crates. docs/internals/fault-testing.md lists the rules.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use super::history::{CONTRACT, Change, Damage, History, Row, VERSION};

/// The `source.snapshot` of a row that a signal asked for, or that a repair sent.
const INCREMENTAL: &str = "incremental";
/// The words before a table's name in the log.
pub const REPAIR_WARNING: &str = "Repairing ";
pub const GAP_WARNING: &str = "Gap in ";

/// A committed record, in the order of its partition.
#[derive(Clone, Debug, Serialize)]
pub struct Record {
    pub partition: i32,
    pub key: i64,
    /// The length of a CHAR key with its padding. To Kafka, another length is another key.
    pub key_width: Option<usize>,
    /// Names one start of the connector. Empty for the tombstone of a key's old bytes.
    pub run: String,
    /// Null for a tombstone.
    pub event: Json,
}

pub type Topics = BTreeMap<&'static str, Vec<Record>>;

#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<String>,
    /// Changes that were sent more than once, where that is allowed.
    pub repeated: usize,
    /// Changes that a reported gap took.
    pub lost_in_gaps: usize,
}

pub fn check(history: &History, topics: &Topics, exactly_once: bool) -> Verdict {
    let mut verdict = Verdict::default();
    verdict.violations.extend(false_alarms(history));
    for (&table, keys) in &history.tables {
        let records = topics.get(table).map_or(&[][..], Vec::as_slice);
        let overlap = overlapping_run(records)
            .map(|run| format!("{table}: run {run} wrote after a later one"));
        verdict.violations.extend(overlap);

        let mut by_key: BTreeMap<_, Vec<_>> = keys.keys().map(|key| (*key, Vec::new())).collect();
        for record in records {
            by_key.entry(record.key).or_default().push(record);
        }
        for (key, records) in by_key {
            let mut checker = KeyChecker {
                history,
                table,
                exactly_once,
                changes: keys.get(&key).map_or(&[], Vec::as_slice),
                next: 0,
                last_run: None,
                expects_tombstone: false,
                repair_delete: None,
                seen: BTreeSet::new(),
                snapshots: BTreeMap::new(),
                repeated: 0,
            };
            match checker.check_records(&records) {
                Ok(()) => verdict.lost_in_gaps += checker.lost_in_gaps(),
                Err(violation) => verdict
                    .violations
                    .push(format!("{table} key {key}: {violation}")),
            }
            verdict.repeated += checker.repeated;
        }
    }
    verdict
}

fn false_alarms(history: &History) -> Vec<String> {
    let mut alarms = history.other_reports.clone();
    for damage in &history.damages {
        let is_intact = |table: &&&str| !damage.tables.contains(*table);
        let is_false = |report: &&String| {
            let mut intact = history.tables.keys().filter(is_intact);
            intact.any(|table| report.contains(table))
                || damage.is_harmless && report.contains(GAP_WARNING)
        };
        alarms.extend(damage.reports.iter().filter(is_false).cloned());
    }
    let may_follow_a_drop = |report: &String| {
        let mut tables = history.tables_with_dropped_columns.iter();
        // The second, if the column was added and dropped between two checks.
        let signs = ["the column after", "has the same columns as before"];
        signs.iter().any(|sign| report.contains(sign)) && tables.any(|table| report.contains(table))
    };
    let alarms = alarms.into_iter().filter(|line| !may_follow_a_drop(line));
    alarms.map(|line| format!("false alarm: {line}")).collect()
}

/// A key's records in its old bytes, without the bare tombstones that remove those.
fn without_bare_tombstones<'a>(old: &[&'a Record]) -> Outcome<Vec<&'a Record>> {
    if (old.last()).is_some_and(|record| !record.event["after"].is_null()) {
        return Err("its old bytes still have a row".into());
    }
    let follows_delete = |at: usize| at > 0 && old[at - 1].event["op"] == "d";
    let kept = (0..old.len()).filter(|&at| !old[at].event.is_null() || follows_delete(at));
    Ok(kept.map(|at| old[at]).collect())
}

/// A delete from the log has a position of its own.
fn is_repair_delete(event: &Json) -> bool {
    event["op"] == "d" && event["source"]["change_lsn"].is_null()
}

fn overlapping_run(records: &[Record]) -> Option<&str> {
    let mut runs_by_partition: BTreeMap<i32, Vec<&str>> = BTreeMap::new();
    for Record { partition, run, .. } in records.iter().filter(|it| !it.run.is_empty()) {
        let runs = runs_by_partition.entry(*partition).or_default();
        match runs.iter().position(|known| known == run) {
            None => runs.push(run),
            Some(at) if at + 1 < runs.len() => return Some(run),
            Some(_) => {}
        }
    }
    None
}

/// Walks one key's records along its changes.
struct KeyChecker<'a> {
    history: &'a History,
    table: &'a str,
    exactly_once: bool,
    changes: &'a [Change],
    /// The change that the next streamed record must show.
    next: usize,
    /// The run of the last streamed record.
    last_run: Option<&'a str>,
    expects_tombstone: bool,
    /// The run of the last record, if that was a repair's delete.
    repair_delete: Option<&'a str>,
    seen: BTreeSet<usize>,
    /// How often each snapshot, named by its position, has shown the key. Repairs count as incremental.
    snapshots: BTreeMap<&'a str, usize>,
    repeated: usize,
}

const NO_REPAIR_TOMBSTONE: &str = "the tombstone of a repair's delete is missing";

type Outcome<T = ()> = Result<T, String>;

impl<'a> KeyChecker<'a> {
    fn check_records(&mut self, records: &[&'a Record]) -> Outcome {
        let width = self.history.widened_keys.get(self.table).copied();
        let (current, old): (Vec<_>, Vec<_>) =
            (records.iter()).partition(|record| width.is_none() || record.key_width == width);
        let is_spread = |records: &[&Record]| {
            (records.iter()).any(|record| record.partition != records[0].partition)
        };
        if is_spread(&current) || is_spread(&old) {
            return Err("its records are on several partitions".into());
        }
        for record in [without_bare_tombstones(&old)?, current.clone()].concat() {
            if let Some(run) = self.repair_delete.take() {
                if record.event.is_null() {
                    continue;
                } else if self.exactly_once || run == record.run {
                    return Err(NO_REPAIR_TOMBSTONE.into());
                }
            }
            let is_new_run = self.last_run != Some(&record.run);
            if self.expects_tombstone && is_new_run && !self.exactly_once {
                // A crash came between a delete and its tombstone, so both are due again.
                (self.expects_tombstone, self.next) = (false, self.next - 1);
            }
            match (std::mem::take(&mut self.expects_tombstone), &record.event) {
                (true, Json::Null) => {}
                (true, _) => return Err(self.missing_tombstone()),
                (false, Json::Null) => return Err("a tombstone follows no delete".into()),
                (false, event) if event["op"] == "r" => self.take_snapshot_row(event)?,
                (false, event) if is_repair_delete(event) => {
                    self.take_repair_delete(record)?;
                    self.repair_delete = Some(&record.run);
                }
                (false, event) => {
                    self.take_change(event, is_new_run)?;
                    self.last_run = Some(&record.run);
                }
            }
        }
        if self.expects_tombstone && !self.is_in_reported_gap(self.next - 1) {
            return Err(self.missing_tombstone());
        }
        if self.repair_delete.is_some() && self.exactly_once {
            return Err(NO_REPAIR_TOMBSTONE.into());
        }
        self.pass_over(self.changes.len())?;
        let is_dormant = matches!(self.changes, [only] if only.transaction == 0);
        if is_dormant
            && self.history.signalled.contains(self.table)
            && !self.snapshots.contains_key(INCREMENTAL)
        {
            return Err("the incremental snapshot left it out".into());
        }
        self.compare_last(current.last().map(|record| &record.event["after"]))
    }

    /// A snapshot may be ahead of the changes, but never shows less than was streamed before it.
    fn take_snapshot_row(&mut self, event: &'a Json) -> Outcome {
        let at = self.find(event, "after", |change| &change.after)?;
        if self.seen.last().is_some_and(|newest| *newest > at) {
            return Err(format!("a snapshot went back to {}", self.describe(at)));
        }
        match &event["source"] {
            source if source["snapshot"] == INCREMENTAL => {
                let is_signalled = self.history.signalled.contains(self.table);
                self.count(INCREMENTAL, usize::from(is_signalled) + self.repairs_due())?;
            }
            source => {
                let snapshot = source["commit_lsn"].as_str().unwrap_or_default();
                self.count(snapshot, 1 + self.announced_restarts())?;
            }
        }
        // A column that is added while a snapshot runs comes with the changes that follow it.
        let may_lack = |column: &str| self.history.added_columns.contains(column);
        compare(&self.changes[at].after, &event["after"], may_lack)
    }

    /// The key must have been without a row, at the newest change sent or later.
    fn take_repair_delete(&mut self, record: &Record) -> Outcome {
        if record.event["before"]["ID"] != record.key {
            return Err(format!("a repair's delete has {}", record.event["before"]));
        }
        let since = &self.changes[self.seen.last().copied().unwrap_or(0)..];
        if since.iter().all(|change| change.after.is_some()) {
            return Err("a repair deleted a row that the table has".into());
        }
        self.count("a repair's deletes", self.repairs_due())
    }

    /// Under at-least-once, what may be sent at all may be sent again.
    fn count(&mut self, snapshot: &'a str, allowed: usize) -> Outcome {
        let shown = self.snapshots.entry(snapshot).or_default();
        *shown += 1;
        if allowed == 0 {
            Err("a repair sent it, although nothing of it was missed".into())
        } else if self.exactly_once && *shown > allowed {
            Err(format!("it is a duplicate in the snapshot {snapshot:?}"))
        } else {
            Ok(())
        }
    }

    /// How many repairs may have found the key to differ.
    fn repairs_due(&self) -> usize {
        let history = self.history;
        let was_never_sent = history.has_no_snapshot
            && (self.changes.iter()).any(|change| change.transaction < history.first_required);
        let may_differ = |damage: &&Damage| {
            let is_hit = |change: &Change| damage.transactions.contains(&change.transaction);
            damage.tables.contains(self.table)
                && (was_never_sent || self.changes.iter().any(is_hit))
        };
        let is_widened = history.widened_keys.contains_key(self.table);
        history.damages.iter().filter(may_differ).count() + usize::from(is_widened)
    }

    /// A snapshot may begin a table again that was altered, if it says so.
    fn announced_restarts(&self) -> usize {
        let announced = self.history.snapshot_restarts.get(self.table).copied();
        announced
            .filter(|_| self.history.altered_tables.contains(self.table))
            .unwrap_or(0)
    }

    fn take_change(&mut self, event: &Json, is_new_run: bool) -> Outcome {
        let at = match event["op"].as_str() {
            Some("d") => self.find(event, "before", |change| &change.before)?,
            _ => self.find(event, "after", |change| &change.after)?,
        };
        if at >= self.next {
            self.pass_over(at)?;
        } else if !self.seen.contains(&at) && (self.exactly_once || !is_new_run) {
            return Err(format!("{} is out of order", self.describe(at)));
        } else if self.exactly_once {
            return Err(format!("{} is a duplicate", self.describe(at)));
        } else if !is_new_run {
            return Err(format!(
                "{} came again without a restart",
                self.describe(at)
            ));
        }
        self.compare_event(at, event)?;
        self.repeated += usize::from(!self.seen.insert(at));
        (self.next, self.expects_tombstone) = (at + 1, event["op"] == "d");
        Ok(())
    }

    fn find(
        &self,
        event: &Json,
        side: &str,
        image: impl Fn(&Change) -> &Option<Row>,
    ) -> Outcome<usize> {
        let version = &event[side][VERSION];
        let is_it = |change| {
            image(change)
                .as_ref()
                .is_some_and(|row| row[VERSION] == *version)
        };
        let found = self.changes.iter().position(is_it);
        found.ok_or_else(|| format!("the workload never wrote {}", event[side]))
    }

    fn compare_event(&self, at: usize, event: &Json) -> Outcome {
        let Change {
            before,
            after,
            is_move,
            ..
        } = &self.changes[at];
        let before = match (event["op"].as_str(), before, after) {
            (Some("c"), None, Some(_))
            | (Some("u"), Some(_), Some(_))
            | (Some("d"), Some(_), None) => before,
            // A DELETE and an INSERT of one key.
            (Some("u"), None, Some(_)) if *is_move && at > 0 => &self.changes[at - 1].before,
            _ => return Err(format!("{} came as op {}", self.describe(at), event["op"])),
        };
        let may_lack = |column: &str| self.history.dropped_columns.contains(column);
        for (side, expected) in [("before", before), ("after", after)] {
            let mut expected = expected.clone();
            // A value that is looked up may be newer than the change, or a placeholder, but never null.
            if let Some(lob) = expected.as_mut().and_then(|row| row.get_mut(CONTRACT))
                && self.history.inexact_lobs.contains(side)
                && event[side][CONTRACT].is_string()
            {
                *lob = event[side][CONTRACT].clone();
            }
            let is_unknown = side == "before" && self.history.inexact_lobs.contains(side);
            let may_lack = |column: &str| may_lack(column) || is_unknown && column == CONTRACT;
            compare(&expected, &event[side], may_lack)?;
        }
        Ok(())
    }

    /// Fails unless every change from the next up to `end` has a right to be absent.
    fn pass_over(&self, end: usize) -> Outcome {
        let is_excused = |at| !self.is_required(at) || self.is_in_reported_gap(at);
        let Some(at) = (self.next..end).find(|&at| !is_excused(at)) else {
            return Ok(());
        };
        let why = match self.damages_of(at).next() {
            Some(_) => ", and the gap that took it was not reported",
            None if self.seen.contains(&at) => " from a replay",
            None => "",
        };
        Err(format!("{} is missing{why}", self.describe(at)))
    }

    fn is_required(&self, at: usize) -> bool {
        self.changes[at].transaction >= self.history.first_required && !self.may_be_withheld(at)
    }

    /// A delete must not remove the row that a key change puts in its place, so it is left out when
    /// one does so in the same transaction. The log cannot tell that from a row that takes a key and
    /// leaves it again in one transaction, so that delete may be left out too if the key is used later.
    fn may_be_withheld(&self, at: usize) -> bool {
        let delete = &self.changes[at];
        let Some(next) = self.changes.get(at + 1).filter(|_| delete.after.is_none()) else {
            return false;
        };
        let arrival = self.changes[..at]
            .iter()
            .rfind(|change| change.before.is_none());
        let mut moves = arrival
            .into_iter()
            .chain([next])
            .filter(|change| change.is_move);
        moves.any(|change| change.transaction == delete.transaction)
    }

    fn damages_of(&self, at: usize) -> impl Iterator<Item = &Damage> {
        self.history.damages.iter().filter(move |damage| {
            damage.tables.contains(self.table)
                && damage.transactions.contains(&self.changes[at].transaction)
        })
    }

    fn is_in_reported_gap(&self, at: usize) -> bool {
        let mut reports = self.damages_of(at).flat_map(|damage| &damage.reports);
        reports.any(|report| report.contains(self.table))
    }

    fn lost_in_gaps(&self) -> usize {
        let unseen = (0..self.changes.len()).filter(|at| !self.seen.contains(at));
        unseen.filter(|&at| self.is_required(at)).count()
    }

    /// Applied by key the topic equals the table.
    fn compare_last(&self, applied: Option<&Json>) -> Outcome {
        let Some(at) = self.changes.len().checked_sub(1) else {
            return Ok(());
        };
        let row = &self.changes[at].after;
        let may_lack = |column: &str| self.history.dropped_columns.contains(column);
        compare(row, applied.unwrap_or(&Json::Null), may_lack)
            .map_err(|violation| format!("in the end {violation}"))
    }

    fn missing_tombstone(&self) -> String {
        format!(
            "the tombstone of {} is missing",
            self.describe(self.next - 1)
        )
    }

    fn describe(&self, at: usize) -> String {
        let Change {
            transaction,
            before,
            after,
            ..
        } = &self.changes[at];
        match (before, after) {
            (_, Some(row)) => format!("version {} (transaction {transaction})", row[VERSION]),
            (Some(row), None) => format!(
                "the delete of version {} (transaction {transaction})",
                row[VERSION]
            ),
            (None, None) => format!("transaction {transaction}"),
        }
    }
}

fn compare(expected: &Option<Row>, found: &Json, may_lack: impl Fn(&str) -> bool) -> Outcome {
    let agrees = match (expected, found) {
        (None, Json::Null) => true,
        (Some(expected), Json::Object(found)) => {
            let is_right =
                |(column, value)| expected.get::<String>(column).unwrap_or(&Json::Null) == value;
            found.iter().all(is_right)
                && expected
                    .keys()
                    .all(|column| found.contains_key(column) || may_lack(column))
        }
        _ => false,
    };
    if agrees {
        return Ok(());
    }
    let expected = expected.clone().map_or(Json::Null, Json::Object);
    Err(format!("Kafka has {found} where Db2 has {expected}"))
}
