//! Looks for newer claims. Connectors with the same connection settings whose offsets are in the same
//! partition share one thread and one client, since what holds up one of them holds up all anyway.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use db2stream_model::{Error, Result, Shutdown};
use db2stream_state::format::key::Keys;
use db2stream_state::format::manifest::Partition;
use db2stream_state::format::writer::Writer;
use parking_lot::Mutex;
use rdkafka::Message;
use rdkafka::consumer::Consumer;

use super::Seen;
use crate::closing::Closing;
use crate::cluster::{REQUEST_TIMEOUT, Reader};
use crate::properties::Properties;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

static WATCHERS: Mutex<Vec<(Properties, Partition, Weak<Watcher>)>> = Mutex::new(Vec::new());

/// The thread ends with its last claim.
pub(super) struct Watcher {
    joining: Sender<(Reader, Watch)>,
    stop: Shutdown,
    thread: Option<JoinHandle<()>>,
}

/// One claim's view of the partition.
pub(super) struct Watch {
    keys: Keys,
    claim_key: String,
    own: Writer,
    next: i64,
    is_superseded: bool,
    /// The keys of the requests to send again that have come since the claim.
    requests: BTreeSet<Vec<u8>>,
    seen: Weak<Mutex<Seen>>,
}

impl Watcher {
    /// The claim must have been written. `reader` replaces an older client, whose files may be outdated.
    pub fn join(
        properties: &Properties,
        partition: Partition,
        mut reader: Reader,
        watch: Watch,
    ) -> Result<Arc<Self>> {
        let mut watchers = WATCHERS.lock();
        watchers.retain(|(.., watcher)| watcher.strong_count() > 0);
        let mut alike = (watchers.iter()).filter(|it| it.1 == partition && it.0 == *properties);
        let watcher = match alike.find_map(|(.., watcher)| watcher.upgrade()) {
            Some(watcher) => watcher,
            None => {
                let watcher = Arc::new(Self::start(partition.clone())?);
                watchers.push((properties.clone(), partition, Arc::downgrade(&watcher)));
                watcher
            }
        };
        drop(watchers);
        reader.shutdown = watcher.stop.clone();
        watcher.joining.send((reader, watch)).map_err(|_| {
            Error::permanent(
                "the thread that looks for newer claims has panicked",
                "Report this with the log above it, and restart the worker.",
            )
        })?;
        watcher.wake();
        Ok(watcher)
    }

    fn start(partition: Partition) -> Result<Self> {
        let ((joining, joined), stop) = (channel(), Shutdown::default());
        let (builder, stopped) = (
            thread::Builder::new().name("kafka-claim".into()),
            stop.clone(),
        );
        let thread = builder.spawn(move || run(&partition, &joined, &stopped));
        let thread = thread.map_err(|error| {
            Error::transient(
                format!("cannot start a thread: {error}"),
                "Raise the limit on threads.",
            )
        })?;
        Ok(Self {
            joining,
            stop,
            thread: Some(thread),
        })
    }

    pub fn wake(&self) {
        self.thread.iter().for_each(|it| it.thread().unpark());
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.stop.request();
        self.wake();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn run(partition: &Partition, joined: &Receiver<(Reader, Watch)>, stop: &Shutdown) {
    let (mut reader, mut watches, closing) = (None, Vec::new(), Closing::default());
    while !stop.is_requested() {
        for (newer, watch) in joined.try_iter() {
            watches.push(watch);
            if let Some(older) = reader.replace(newer) {
                closing.close(older);
            }
        }
        if let Some(reader) = &reader {
            let asked = Instant::now();
            let outcome = read(reader, partition, &mut watches);
            watches.retain(|watch| watch.report(asked, &outcome));
            reader.take_events();
            reader.consumer.context().clear_connection_error();
        }
        thread::park_timeout(CHECK_INTERVAL);
    }
}

fn read(reader: &Reader, (topic, partition): &Partition, watches: &mut [Watch]) -> Result<()> {
    let Some(first) = watches.iter().map(|watch| watch.next).min() else {
        return Ok(());
    };
    let end = reader.watermarks(topic, *partition)?.1;
    watches.iter_mut().for_each(|it| it.is_superseded = false);
    if first < end {
        reader.fetch(
            topic,
            [(*partition, first..end)],
            REQUEST_TIMEOUT,
            |record| {
                for watch in watches.iter_mut().filter(|it| it.next <= record.offset()) {
                    watch.take(record.key().unwrap_or_default(), record.payload());
                }
                Ok(())
            },
        )?;
    }
    watches.iter_mut().for_each(|watch| watch.next = end);
    Ok(())
}

impl Watch {
    /// `next` is an offset before the claim.
    pub fn new(keys: Keys, own: Writer, next: i64, seen: &Arc<Mutex<Seen>>) -> Self {
        Self {
            claim_key: keys.writer(),
            keys,
            own,
            next,
            is_superseded: false,
            requests: BTreeSet::new(),
            seen: Arc::downgrade(seen),
        }
    }

    fn take(&mut self, key: &[u8], value: Option<&[u8]>) {
        match value {
            Some(value) if key == self.claim_key.as_bytes() => match Writer::decode(value) {
                // What came before it, the start has seen.
                Some(writer) if writer == self.own => {
                    self.is_superseded = false;
                    self.requests.clear();
                }
                // Kafka fences one of the two, and aborts what that one has sent.
                Some(Writer {
                    transactional_id: id @ Some(_),
                    ..
                }) if id == self.own.transactional_id => {}
                _ => self.is_superseded = true,
            },
            Some(_) if self.keys.is_resend(key) => drop(self.requests.insert(key.to_vec())),
            None => drop(self.requests.remove(key)),
            Some(_) => {}
        }
    }

    /// Returns whether the claim needs further checks.
    fn report(&self, asked: Instant, outcome: &Result<()>) -> bool {
        let Some(seen) = self.seen.upgrade() else {
            return false;
        };
        let mut seen = seen.lock();
        match outcome {
            Ok(()) if self.is_superseded => seen.is_superseded = true,
            Ok(()) => (seen.confirmed, seen.error) = (asked, None),
            Err(error) => seen.error = Some(error.clone()),
        }
        seen.has_request = !self.requests.is_empty();
        !seen.is_superseded
    }
}
