//! Whether the markers that end a transaction have reached its partitions.
//!
//! From Kafka 4.3.0 on, a broker skips the marker of a partition that has no leader, after it has
//! reported success (KAFKA-20734). The records there stay open, and the producer's next marker on
//! that partition decides them, rightly or not. Only the partition's last stable offset shows it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use db2stream_model::{Error, Record, Result, Shutdown};
use db2stream_state::format::manifest::{Partition, Ranges};
use rdkafka::producer::Producer as _;

use crate::channel::Channel;
use crate::cluster::{POLL_INTERVAL, REQUEST_TIMEOUT, timeouts};
use crate::fetch::OPEN_TRANSACTION_TIMEOUT;
use crate::native::Bound;
use crate::written::span;
use crate::{native, transactions};

/// A marker that takes longer is taken for lost. If it was only slow, that costs a restart.
const MARKER_TIMEOUT: Duration = Duration::from_secs(5);

/// Most transactions of other producers end within this time.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

pub(crate) type Ends = BTreeMap<Partition, i64>;

/// The partitions' ends, or with `is_committed` their last stable offsets. Partitions that no longer
/// exist are left out, and those without a leader are waited for.
pub(crate) fn ends<'a, T>(
    channel: &mut Channel<T>,
    partitions: impl IntoIterator<Item = &'a Partition>,
    is_committed: bool,
    may_wait: &mut impl FnMut() -> Result<()>,
) -> Result<Ends> {
    let (mut asked, mut ends) = (Vec::from_iter(partitions), Ends::new());
    for (attempt, timeout) in timeouts().enumerate() {
        if !asked.is_empty() {
            let bound = if is_committed {
                Bound::Stable
            } else {
                Bound::End
            };
            ends.extend(native::offsets(
                channel.client.client(),
                &asked,
                bound,
                timeout,
            ));
            asked.retain(|partition| !ends.contains_key(*partition));
        }
        let Some((topic, partition)) = asked.first() else {
            break;
        };
        let reason = Error::transient(
            format!("partition {partition} of topic {topic} does not answer"),
            "Check that it has a leader.",
        );
        channel.take_events();
        channel.note_stall(Some(reason))?;
        may_wait()?;
        // This also finds new leaders. A new topic takes a moment to be known to every broker.
        if let Some(exists) = existence(channel, timeout).filter(|_| attempt >= 2) {
            asked.retain(|partition| exists(partition));
        }
        channel.client.poll(timeout / 4);
    }
    Ok(ends)
}

/// Tells which partitions exist. Asked for by name, a topic that was deleted could be created again.
pub(crate) fn existence<T>(
    channel: &Channel<T>,
    timeout: Duration,
) -> Option<impl Fn(&Partition) -> bool + use<T>> {
    let metadata = channel.client.client().fetch_metadata(None, timeout).ok()?;
    let counts: BTreeMap<_, _> = (metadata.topics().iter())
        .map(|topic| (topic.name().to_owned(), topic.partitions().len() as i32))
        .collect();
    Some(move |(topic, partition): &Partition| counts.get(topic) > Some(partition))
}

/// Whether the records may be open at this last stable offset. One that lies between two of them is
/// held by a later transaction of another producer, so theirs has ended.
pub(crate) fn may_be_open(ranges: &[Range<i64>], stable: i64) -> bool {
    stable < span(ranges).start || ranges.iter().any(|range| range.contains(&stable))
}

/// Waits until the transaction that was just committed shows in all of its partitions.
pub(crate) fn await_commit<T>(
    channel: &mut Channel<T>,
    mut may_wait: impl FnMut() -> Result<()>,
) -> Result<()> {
    let mut pending: Ranges = channel.take_written();
    let (start, mut unmarked_since) = (Instant::now(), None);
    loop {
        let stable = ends(channel, pending.keys(), true, &mut may_wait)?;
        pending.retain(|at, ranges| stable.get(at).is_some_and(|end| may_be_open(ranges, *end)));
        let Some(first) = pending.keys().next() else {
            channel.note_answer();
            return Ok(());
        };
        let is_ours =
            |(at, ranges): &(&Partition, &Vec<_>)| stable.get(*at) >= Some(&span(ranges).start);
        match pending.iter().find(is_ours) {
            Some(((topic, partition), _)) => {
                if unmarked_since.get_or_insert_with(Instant::now).elapsed() >= MARKER_TIMEOUT {
                    return Err(Error::transient(
                        format!(
                            "the marker of a committed transaction has not reached partition {partition} of topic {topic} (KAFKA-20734)"
                        ),
                        "The connector starts again and completes the transaction.",
                    ));
                }
            }
            None if start.elapsed() >= OPEN_TRANSACTION_TIMEOUT => return Err(hidden(first)),
            None => channel.note_stall(Some(hidden(first)))?,
        }
        may_wait()?;
        (channel.client)
            .poll((start.elapsed() / 4).clamp(Duration::from_millis(1), 10 * POLL_INTERVAL));
        channel.take_events();
    }
}

/// The partitions in which a transaction that is open now has not ended after `limit`, with their ends of now.
pub(crate) fn still_open<'a, T>(
    channel: &mut Channel<T>,
    partitions: impl IntoIterator<Item = &'a Partition>,
    limit: Duration,
    may_wait: &mut impl FnMut() -> Result<()>,
) -> Result<Ends> {
    let ends = ends(channel, partitions, false, may_wait)?;
    open_before(channel, ends, limit, may_wait)
}

/// Those of the ends that the last stable offset has not reached after `limit`.
pub(crate) fn open_before<T>(
    channel: &mut Channel<T>,
    mut open: Ends,
    limit: Duration,
    may_wait: &mut impl FnMut() -> Result<()>,
) -> Result<Ends> {
    let deadline = Instant::now() + limit;
    loop {
        let stable = ends(channel, open.keys(), true, may_wait)?;
        open.retain(|at, end| stable.get(at).is_some_and(|stable| stable < end));
        if open.is_empty() || Instant::now() >= deadline {
            return Ok(open);
        }
        may_wait()?;
        channel.client.poll(POLL_INTERVAL);
    }
}

/// Has an abort marker written to each partition, which ends what this transactional id has left
/// open there and touches no other producer's records. Returns the partitions that are open all the
/// same. The channel takes no record afterwards.
pub(crate) fn abort<T>(
    channel: &mut Channel<T>,
    id: &str,
    open: &Ends,
    shutdown: &Shutdown,
) -> Result<Ends> {
    transactions::begin(channel, id)?;
    // Queueing a record adds its partition to the transaction. The record itself is withdrawn.
    for (topic, partition) in open.keys() {
        channel.offer(&Record {
            topic,
            partition: Some(*partition),
            timestamp: None,
            key: None,
            value: None,
            headers: &[],
        })?;
        channel.purge();
    }
    // librdkafka does not tell when the coordinator has taken the partitions.
    shutdown.sleep(GRACE / 4)?;
    transactions::abort(channel, Instant::now() + REQUEST_TIMEOUT);
    open_before(channel, open.clone(), GRACE, &mut || shutdown.check())
}

pub(crate) fn hidden((topic, partition): &Partition) -> Error {
    Error::transient(
        format!("an open transaction hides the end of partition {partition} of topic {topic}"),
        "Kafka ends it after its producer's transaction.timeout.ms. If it stays, start the connector \
         that wrote it; `kafka-transactions.sh find-hanging` names its producer.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_producers_transaction_between_two_records_is_no_lost_marker() {
        let open = (9..16).filter(|&stable| may_be_open(&[10..12, 13..15], stable));
        assert_eq!(Vec::from_iter(open), [9, 10, 11, 13, 14]);
    }
}
