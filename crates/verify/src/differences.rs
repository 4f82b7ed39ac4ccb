//! The comparison as the connector's repair uses it: what to send so that topics equal their tables.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use db2stream_config::ConnectorSettings;
use db2stream_db2::{Connection, SourceTable};
use db2stream_kafka::TopicReader;
use db2stream_model::{Code, Error, Key, Result, Shutdown, TableId};
use db2stream_state::RemainingKeys;

use crate::compare::{
    Comparison, Detail, Fact, Kind, Observation, Owner, Plan, SortedFile, Sorter, Subject, Suspect,
    Topic, corrupt_file, take,
};

const TOMBSTONE: u8 = 0;
const DELETE: u8 = 1;
const ROW: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Compared(Counts),
    /// Why not, as a clause in lower case. The table then has no differences.
    Impossible(String),
    /// The same for a table that Db2 turns away for now.
    Busy(Error),
}

/// Summed over the table's targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub rows: u64,
    /// Tombstones included.
    pub deletes: u64,
    /// The keys that differ and cannot be fixed.
    pub unresolved: u64,
    /// Retention has removed records, so deletes could not all be checked, and a missing row is no
    /// evidence of a gap.
    pub topic_has_forgotten: bool,
    /// Those of `rows` that such a topic lacks.
    pub forgotten_rows: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub slot: usize,
    /// 0 for the table's own topic.
    pub target: usize,
    pub fix: Fix,
}

/// A `Key` holds the values of the record key. Its row may have changed since the comparison.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    Row(Key),
    Delete(Key),
    /// For a key whose bytes the formatter no longer writes.
    Tombstone {
        topic: String,
        partition: i32,
        key: Vec<u8>,
        /// Those that name the key's schema.
        headers: Vec<(String, Vec<u8>)>,
    },
}

pub struct Differences {
    /// By slot.
    outcomes: BTreeMap<usize, Outcome>,
    /// By slot, the keys of large tables that are left to a further comparison.
    pub remaining: BTreeMap<usize, RemainingKeys>,
    /// The slots whose comparison has gone on from an earlier one.
    pub resumed: BTreeSet<usize>,
    /// How long it has taken, for each subject, to read the topics.
    pub topic_time: Duration,
    topics: Vec<String>,
    file: Option<SortedFile>,
}

/// Compares the subjects with their topics, under all targets.
///
/// `tables` are all captured tables, by slot, and `unloaded` those without a definition. `catch_up`
/// returns once all that is committed by then is in Kafka; the caller has waited likewise just before.
/// A large table's scan may stop after `min_scan_time`.
/// A refusal by Kafka, the registry or a table is an [`Outcome::Impossible`], and no error. A refused
/// login is one.
pub fn find_differences(
    settings: &ConnectorSettings,
    tables: &[SourceTable],
    unloaded: &[TableId],
    (subjects, min_scan_time): (&[Subject], Duration),
    catch_up: &mut dyn FnMut() -> Result<()>,
    shutdown: &Shutdown,
) -> Result<Differences> {
    let prepared = Plan::new(settings, tables, unloaded, subjects)
        .and_then(|plan| Ok((plan, TopicReader::open(&settings.kafka, shutdown)?)));
    let (mut plan, kafka) = match prepared {
        Err(error) if error.is_permanent() && !error.is_login_refused() => {
            let outcome = Outcome::Impossible(error.cause().into());
            return Ok(Differences::new(subjects, &outcome));
        }
        prepared => prepared?,
    };
    plan.allow_slices(subjects, min_scan_time);
    let connection = Connection::open(&settings.database, shutdown)?;
    let detail = Detail::default();
    let mut comparison = Comparison::new(settings, plan, connection, kafka, detail, shutdown);
    comparison.compare(&mut |_, _| catch_up())?;

    let mut differences = Differences::new(subjects, &Outcome::Compared(Counts::default()));
    let (plan, mut fixes) = (&comparison.plan, Sorter::default());
    for (&slot, slice) in &plan.slices {
        (differences.remaining).extend(slice.remaining.clone().map(|it| (slot, it)));
        differences.resumed.extend(slice.is_resumed.then_some(slot));
    }
    differences.topic_time = comparison.topic_time / subjects.len().max(1) as u32;
    for (slot, error) in &plan.left_out {
        differences.give_up(*slot, error);
    }
    plan.topics.iter().for_each(|it| differences.add_topic(it));
    comparison.suspects.for_each(|entry| {
        shutdown.check()?;
        let observation = Observation::from_bytes(entry)?;
        differences.add(&plan.topics[observation.topic], observation, &mut fixes)
    })?;
    differences.file = Some(fixes.into_file()?);
    Ok(differences)
}

/// Those of the slots whose topics hold records.
pub fn with_records(
    settings: &ConnectorSettings,
    tables: &[SourceTable],
    slots: &[usize],
    shutdown: &Shutdown,
) -> Result<Vec<usize>> {
    let subjects = Vec::from_iter(slots.iter().map(|&slot| Subject {
        slot,
        ..Subject::default()
    }));
    let plan = Plan::new(settings, tables, &[], &subjects)?;
    // A shared topic has the records of the other tables.
    let own = || (plan.topics.iter()).filter(|it| it.tables.len() == 1 && !it.may_be_shared);
    let names = Vec::from_iter(own().map(|it| it.name.as_str()));
    let found = TopicReader::open(&settings.kafka, shutdown)?.with_records(&names)?;
    let found = own().filter(|it| found.contains(&it.name));
    Ok(found.map(|it| it.tables[0].slot).collect())
}

impl Differences {
    pub fn outcome(&self, slot: usize) -> Outcome {
        let outcome = self.outcomes.get(&slot).cloned();
        outcome.unwrap_or_else(|| Outcome::Impossible("it was not among the subjects".into()))
    }

    /// Those of one slot and target come together: tombstones, deletes, and then rows. Send them in
    /// that order, since a consumer may take an old key and its new bytes for the same.
    pub fn next_difference(&mut self) -> Result<Option<Difference>> {
        while let Some(file) = &mut self.file {
            let Some(entry) = file.next_entry()? else {
                break;
            };
            let difference = read_difference(entry, &self.topics).ok_or_else(corrupt_file)?;
            if let Some(Outcome::Compared(_)) = self.outcomes.get(&difference.slot) {
                return Ok(Some(difference));
            }
        }
        Ok(None)
    }

    fn new(subjects: &[Subject], outcome: &Outcome) -> Self {
        Self {
            outcomes: subjects
                .iter()
                .map(|it| (it.slot, outcome.clone()))
                .collect(),
            remaining: BTreeMap::new(),
            resumed: BTreeSet::new(),
            topic_time: Duration::ZERO,
            topics: Vec::new(),
            file: None,
        }
    }

    /// `None` unless the table is a subject that can be compared.
    fn counts(&mut self, slot: usize) -> Option<&mut Counts> {
        match self.outcomes.get_mut(&slot)? {
            Outcome::Compared(counts) => Some(counts),
            Outcome::Impossible(_) | Outcome::Busy(_) => None,
        }
    }

    fn give_up(&mut self, slot: usize, error: &Error) {
        if self.counts(slot).is_some() {
            let outcome = match error.code() {
                Code::Db2Busy => Outcome::Busy(error.clone()),
                _ => Outcome::Impossible(error.cause().into()),
            };
            self.outcomes.insert(slot, outcome);
        }
    }

    fn add_topic(&mut self, topic: &Topic) {
        self.topics.push(topic.name.clone());
        for table in &topic.tables {
            let is_last_range = !self.remaining.contains_key(&table.slot);
            if let Some(error) = &topic.failure {
                self.give_up(table.slot, error);
            } else if let Some(counts) = self.counts(table.slot) {
                counts.topic_has_forgotten |= topic.totals.has_lost_records;
                if is_last_range {
                    counts.unresolved += topic.totals.records_with_unreadable_key;
                }
            }
        }
    }

    fn add(&mut self, topic: &Topic, seen: Observation<'_>, fixes: &mut Sorter) -> Result<()> {
        let may_delete = topic.keeps_deleted_rows.is_none();
        let is_forgotten = topic.totals.has_lost_records
            && matches!(&seen.fact, Fact::Suspect(it) if it.kind == Kind::Missing);
        let (owner, fix) = match seen.fact {
            Fact::OldKey(old) if may_delete => {
                let index = (seen.topic as u32).to_be_bytes();
                let fix = [&index[..], &old.partition.to_be_bytes(), &old.bytes].concat();
                (
                    Owner::Table(old.table),
                    old.is_ours.then_some((TOMBSTONE, fix)),
                )
            }
            Fact::Suspect(suspect) if differs(&suspect, may_delete) => {
                let key = suspect.key.map(String::into_bytes);
                let fix = match suspect.kind {
                    Kind::Ambiguous | Kind::Unwritable => None,
                    _ if suspect.has_row => {
                        if let (None, Owner::Table(table)) = (&key, suspect.owner) {
                            let reason = "a row differs that cannot be looked up by its key";
                            self.give_up(topic.tables[table].slot, &Error::permanent(reason, ""));
                        }
                        key.map(|key| (ROW, key))
                    }
                    _ => key.filter(|_| suspect.is_ours).map(|key| (DELETE, key)),
                };
                (suspect.owner, fix)
            }
            _ => return Ok(()),
        };
        let tables = match owner {
            Owner::Table(table) => &topic.tables[table..=table],
            Owner::Unknown => &topic.tables,
            Owner::Foreign => &[],
        };
        for table in tables {
            let Some(counts) = self.counts(table.slot) else {
                continue;
            };
            let Some((tag, fix)) = &fix else {
                counts.unresolved += 1;
                continue;
            };
            match *tag {
                ROW => counts.rows += 1,
                _ => counts.deletes += 1,
            }
            counts.forgotten_rows += u64::from(is_forgotten);
            let [slot, target] = [table.slot, topic.target].map(|it| (it as u32).to_be_bytes());
            fixes.push(&[&slot[..], &target, &[*tag], fix].concat())?;
        }
        Ok(())
    }
}

fn differs(suspect: &Suspect, may_delete: bool) -> bool {
    match suspect.kind {
        Kind::Unsettled | Kind::OldKey => false,
        Kind::Ambiguous => !suspect.is_shown,
        _ => suspect.has_row || may_delete,
    }
}

fn read_difference(mut entry: &[u8], topics: &[String]) -> Option<Difference> {
    let rest = &mut entry;
    let index = |rest: &mut &[u8]| Some(u32::from_be_bytes(take(rest)?) as usize);
    let key = |rest: &[u8]| Key::parse(str::from_utf8(rest).ok()?);
    Some(Difference {
        slot: index(rest)?,
        target: index(rest)?,
        fix: match take(rest)? {
            [ROW] => Fix::Row(key(rest)?),
            [DELETE] => Fix::Delete(key(rest)?),
            _ => Fix::Tombstone {
                topic: topics.get(index(rest)?)?.clone(),
                partition: i32::from_be_bytes(take(rest)?),
                headers: serde_json::from_slice(
                    rest.split_off(..=rest.iter().position(|&it| it == b'\n')?)?,
                )
                .ok()?,
                key: rest.to_vec(),
            },
        },
    })
}
