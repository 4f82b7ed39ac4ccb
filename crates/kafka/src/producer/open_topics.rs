//! Topics that have an open transaction at their first use.
//!
//! The next producer aborts it if it is the connector's own. Those records may have been committed by a
//! writer that listed none, so a note is stored first. It stays until the topic's tables are in doubt.

use std::collections::{BTreeMap, BTreeSet};

use db2stream_model::{Code, Error, Result, Shutdown, TableId};
use db2stream_state::format::manifest::Partition;
use db2stream_state::format::open_topic::OpenTopic;
use parking_lot::Mutex;

use crate::channel::Channel;
use crate::cluster::REQUEST_TIMEOUT;
use crate::markers::{self, GRACE};
use crate::offsets::OffsetStore;

/// By transactional id. It outlives a producer, since it is the next one that ends the transactions.
static SUSPECTS: Mutex<BTreeMap<String, Suspects>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Default)]
struct Suspects {
    partitions: BTreeSet<Partition>,
    unstored: BTreeMap<String, OpenTopic>,
}

/// An aborted transaction has no list of its records, so each topic is looked at before its first
/// record. A commit there would make records visible whose abort marker was lost.
pub(super) fn check_first_use<T>(
    channel: &mut Channel<T>,
    id: &str,
    mut topics: Vec<Vec<Partition>>,
    may_wait: &mut impl FnMut() -> Result<()>,
) -> Result<()> {
    if let Some(known) = SUSPECTS.lock().get(id) {
        topics.retain(|all| !all.iter().all(|it| known.partitions.contains(it)));
    }
    let open = markers::still_open(channel, topics.iter().flatten(), GRACE, may_wait)?;
    let Some((topic, _)) = open.keys().next() else {
        channel.note_answer();
        return Ok(());
    };
    let mut stable = markers::ends(channel, open.keys(), true, may_wait)?;
    stable.retain(|at, offset| Some(&*offset) < open.get(at));
    let mut suspects = SUSPECTS.lock();
    let suspects = suspects.entry(id.to_owned()).or_default();
    for all in topics {
        let Some((topic, _)) = all.iter().find(|at| open.contains_key(*at)) else {
            continue;
        };
        let first_offsets = all.iter().filter_map(|at| Some((at.1, *stable.get(at)?)));
        let note = OpenTopic {
            first_offsets: first_offsets.collect(),
            tables: BTreeSet::new(),
        };
        suspects.unstored.insert(topic.clone(), note);
        suspects.partitions.extend(all);
    }
    Err(Error::new(
        Code::OpenTransaction,
        format!(
            "topic {topic} has an open transaction, which may be an aborted one whose marker Kafka has lost (KAFKA-20734)"
        ),
        "The connector starts again, and ends that transaction if it is its own.",
    ))
}

pub(super) fn name_tables(id: &str, tables_of: impl Fn(&str) -> BTreeSet<TableId>) {
    if let Some(suspects) = SUSPECTS.lock().get_mut(id) {
        for (topic, note) in &mut suspects.unstored {
            note.tables.extend(tables_of(topic));
        }
    }
}

/// Returns the partitions that may be given an abort marker now.
pub(super) fn store_before_abort(id: &str, store: &OffsetStore) -> Result<BTreeSet<Partition>> {
    let suspects = SUSPECTS.lock().get(id).cloned().unwrap_or_default();
    for (topic, note) in &suspects.unstored {
        if !note.tables.is_empty() {
            store.note_open_topic(topic, Some(note))?;
        }
        (SUSPECTS.lock().get_mut(id)).map(|it| it.unstored.remove(topic));
    }
    Ok(suspects.partitions)
}

/// Whether a transaction that was open at the topic's first use has been aborted since.
pub(super) fn was_aborted<T>(
    channel: &mut Channel<T>,
    (topic, note): (&str, &OpenTopic),
    store: &OffsetStore,
    shutdown: &Shutdown,
) -> Result<bool> {
    let partitions = note.first_offsets.keys().map(|it| (topic.to_owned(), *it));
    let mut partitions = Vec::from_iter(partitions);
    if let Some(exists) = markers::existence(channel, REQUEST_TIMEOUT) {
        partitions.retain(|at| exists(at));
    }
    let stable = markers::ends(channel, &partitions, true, &mut || shutdown.check())?;
    let ended = stable.iter().filter_map(|((_, partition), stable)| {
        let first = *note.first_offsets.get(partition)?;
        (first < *stable).then_some((*partition, first..first + 1))
    });
    let (ended, scan, mut committed) = (Vec::from_iter(ended), store.scan()?, 0);
    let fetched = (scan.committed).fetch(topic, ended.clone(), REQUEST_TIMEOUT, |_| {
        committed += 1;
        Ok(())
    });
    store.closing.close(scan.into_clients());
    match fetched {
        Err(error) if !error.is_permanent() => Err(error),
        // What may not be read is not known to be committed.
        _ => Ok(committed < ended.len()),
    }
}
