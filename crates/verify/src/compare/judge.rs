//! Goes through a round's observations key by key, and keeps the suspects.

use db2stream_model::{Result, Shutdown};

use super::findings::{Findings, Kind};
use super::history::KeyHistory;
use super::observation::{Fact, Observation, OldKey, Owner, SeenRecord, Suspect};
use super::plan::Plan;
use super::sorter::Sorter;
use crate::records::Content;

/// What the findings hold.
#[derive(Clone, Copy, Default)]
pub(crate) struct Detail {
    /// The keys to list for each topic and kind.
    pub most_listed: usize,
    /// Whether a key of another connector counts as an extra one.
    pub has_foreign_keys: bool,
}

struct Judge<'j, 'a> {
    plan: &'j mut Plan<'a>,
    detail: Detail,
    is_first_round: bool,
    suspects: Sorter,
}

/// Sets each topic's findings. Returns the suspects, each with its last records for the next round.
pub(crate) fn judge(
    plan: &mut Plan<'_>,
    mut observations: Sorter,
    detail: Detail,
    is_first_round: bool,
    shutdown: &Shutdown,
) -> Result<Sorter> {
    (plan.topics.iter_mut()).for_each(|topic| topic.findings = Findings::default());
    let mut judge = Judge {
        plan,
        detail,
        is_first_round,
        suspects: Sorter::default(),
    };
    let (mut topic, mut key, mut history) = (None, String::new(), KeyHistory::default());
    observations.for_each(|entry| {
        let next = Observation::from_bytes(entry)?;
        if (topic, key.as_str()) != (Some(next.topic), next.key) {
            shutdown.check()?;
            if let Some(topic) = topic.replace(next.topic) {
                judge.key(topic, &key, std::mem::take(&mut history))?;
            }
            next.key.clone_into(&mut key);
        }
        history.add(next.fact);
        Ok(())
    })?;
    topic.map_or(Ok(()), |topic| judge.key(topic, &key, history))?;
    Ok(judge.suspects)
}

impl Judge<'_, '_> {
    fn key(&mut self, index: usize, key: &str, mut history: KeyHistory) -> Result<()> {
        let topic = &self.plan.topics[index];
        if !(self.is_first_round || history.suspect.is_some()) || !topic.is_compared() {
            return Ok(());
        }
        let (old_records, old_keys) = match topic.compares_key_bytes {
            true => self.remove_old_keys(index, key, &mut history),
            false => Default::default(),
        };
        let kind = match (history.verdict(), old_keys.is_empty()) {
            (None, true) => {
                let in_flight = self.is_first_round && history.has_changed;
                self.plan.topics[index].totals.in_flight += u64::from(in_flight);
                return Ok(());
            }
            // A consumer that goes by the key's content takes the tombstone for this row's.
            (None | Some(Kind::Unsettled), false) if !history.rows.is_empty() => Kind::Stale,
            (None, false) => Kind::OldKey,
            (Some(kind), _) => kind,
        };
        if self.is_first_round && history.rows.is_empty() && self.plan.is_outside_slice(index, key)
        {
            return Ok(());
        }
        let suspect = self.describe(index, key, &mut history, kind);
        let topic = &mut self.plan.topics[index];
        let is_wanted = match suspect.owner {
            Owner::Table(table) => topic.tables[table].is_subject,
            Owner::Foreign => self.detail.has_foreign_keys,
            Owner::Unknown => true,
        };
        if !is_wanted && old_keys.is_empty() {
            return Ok(());
        }
        topic.findings.add(kind, key, self.detail.most_listed);
        topic.findings.needs_scan |= suspect.key.is_none();
        let records = history.last.into_iter().chain(old_records).map(|record| {
            let is_recent = false;
            Fact::Record(SeenRecord {
                is_recent,
                ..record
            })
        });
        let facts = records.chain(old_keys.into_iter().map(Fact::OldKey));
        facts.chain([Fact::Suspect(suspect)]).try_for_each(|fact| {
            let topic = index;
            (self.suspects).push(&Observation { topic, key, fact }.to_bytes())
        })
    }

    /// Takes out the records whose key has bytes that the formatter no longer writes for their
    /// table. Returns the last of them, and those that need a tombstone.
    fn remove_old_keys(
        &mut self,
        index: usize,
        key: &str,
        history: &mut KeyHistory,
    ) -> (Vec<SeenRecord>, Vec<OldKey>) {
        let is_live = |record: &SeenRecord| record.content != Content::Deleted;
        let (table, present) = match history.rows.first() {
            Some(row) => (Some(row.table), Some(row.key_digest)),
            None if !history.last.iter().any(is_live) => return Default::default(),
            None => {
                let (table, parsed) = self.plan.parse_key(index, key).unzip();
                let recent = history.last.iter().find(|record| record.is_recent);
                let present = recent.map(|record| record.key_digest);
                (table, present.or(parsed.and_then(|it| it.digest)))
            }
        };
        let topic = &self.plan.topics[index];
        let table_of = |record: &SeenRecord| match record.owner {
            Owner::Table(named) => Some(named),
            Owner::Foreign => None,
            Owner::Unknown => table.or((topic.tables.len() == 1).then_some(0)),
        };
        let old_records = history.remove(|record| {
            Some(record.key_digest) != present
                && table_of(record).is_some_and(|table| topic.tables[table].key_changed)
        });
        let live = old_records.iter().filter(|record| is_live(record));
        let old_keys = live.filter_map(|record| {
            Some(OldKey {
                table: table_of(record)?,
                partition: record.partition,
                is_ours: record.owner != Owner::Unknown || !topic.may_be_shared,
                bytes: record.key_bytes.clone(),
            })
        });
        let old_keys = old_keys.collect();
        (old_records, old_keys)
    }

    fn describe(
        &mut self,
        index: usize,
        key: &str,
        history: &mut KeyHistory,
        kind: Kind,
    ) -> Suspect {
        let (named, topic) = (history.owner(), &self.plan.topics[index]);
        let (is_alone, may_be_shared) = (topic.tables.len() == 1, topic.may_be_shared);
        let (owner, key) = match &history.rows[..] {
            [row] => (Owner::Table(row.table), row.key.clone()),
            [first, rest @ ..] if rest.iter().all(|row| row.table == first.table) => {
                (Owner::Table(first.table), None)
            }
            [_, ..] => (Owner::Unknown, None),
            [] if named == Owner::Foreign => (named, None),
            [] => {
                // In a shared topic, the key may have gone on to another table since the last round.
                let known = history.suspect.take().filter(|_| is_alone);
                let row = known.and_then(|it| Some((0, it.key?))).or_else(|| {
                    let (table, parsed) = self.plan.parse_key(index, key)?;
                    Some((table, parsed.key.to_string()))
                });
                match row {
                    Some((table, key))
                        if [Owner::Unknown, Owner::Table(table)].contains(&named) =>
                    {
                        (Owner::Table(table), Some(key))
                    }
                    _ if is_alone => (Owner::Table(0), None),
                    _ => (named, None),
                }
            }
        };
        Suspect {
            kind,
            owner,
            key,
            has_row: !history.rows.is_empty(),
            is_shown: history.is_shown() || history.has_changed,
            is_ours: matches!(named, Owner::Table(_)) || named == Owner::Unknown && !may_be_shared,
        }
    }
}
