//! One writer for each connector, with or without transactions.
//!
//! A starting producer writes a claim to the offset's partition, and the newest claim wins. Each
//! producer watches that partition, and sends only while it has lately seen that it is the writer.
//! What it had queued before a pause or an outage can still land behind its successor's records. It
//! then leaves a request to send everything again from its own last offset.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use db2stream_model::{Code, Error, Position, Result, Shutdown};
use db2stream_state::Offset;
use db2stream_state::format::key;
use db2stream_state::format::{offset, writer::Writer};
use parking_lot::Mutex;
use rdkafka::Message;
use rdkafka::consumer::Consumer;

use super::OffsetStore;
use super::baseline::Update;
use crate::cluster::{REQUEST_TIMEOUT, Reader};

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a check holds.
const LEASE: Duration = Duration::from_secs(2);

pub(crate) struct Claim {
    /// It goes on writing after a shutdown request.
    store: OffsetStore,
    id: String,
    partition: i32,
    seen: Arc<Mutex<Seen>>,
    watcher: Option<Watcher>,
}

struct Seen {
    /// No other process had taken over by then.
    confirmed: Instant,
    is_superseded: bool,
    has_request: bool,
    error: Option<Error>,
}

struct Watcher {
    stop: Shutdown,
    thread: Option<JoinHandle<()>>,
}

impl Claim {
    pub fn take(store: &OffsetStore) -> Result<Self> {
        let (topic, stop) = (store.topic().to_owned(), Shutdown::default());
        let mut reader = Reader::fetching(&store.properties, "read_uncommitted", &store.shutdown)?;
        let partitions = reader.partitions(&topic)?.unwrap_or(1);
        let partition = key::partition(&store.keys.offset(), partitions);
        let next = reader.watermarks(&topic, partition)?.1;
        let exactly_once = store.settings.exactly_once.as_ref();
        let own = Writer {
            id: format!("{:016x}", RandomState::new().hash_one(std::process::id())),
            transactional_id: exactly_once.map(|it| it.transactional_id.clone()),
        };
        let seen = Arc::new(Mutex::new(Seen {
            confirmed: Instant::now(),
            is_superseded: false,
            has_request: false,
            error: None,
        }));
        let claim = Update {
            key: store.keys.writer(),
            value: Some(own.encode()),
            partition: Some(partition),
        };
        store.write(&[(&topic, &[claim])])?;

        reader.shutdown = stop.clone();
        let id = own.id.clone();
        let watch = Watch {
            reader,
            keys: store.keys.clone(),
            at: (topic, partition),
            next,
            own,
            requests: BTreeSet::new(),
            seen: Arc::clone(&seen),
        };
        let builder = thread::Builder::new().name("kafka-claim".into());
        let thread = builder.spawn(move || watch.run()).map_err(|error| {
            Error::transient(
                format!("cannot start a thread: {error}"),
                "Raise the limit on threads.",
            )
        })?;
        let mut store = store.clone();
        store.shutdown = Shutdown::default();
        let thread = Some(thread);
        Ok(Self {
            store,
            id,
            partition,
            seen,
            watcher: Some(Watcher { stop, thread }),
        })
    }

    /// Whether it may send now. Fails if it may not send again.
    pub fn holds(&self) -> Result<bool> {
        let seen = self.seen.lock();
        if seen.is_superseded {
            return Err(Error::new(
                Code::Fenced,
                format!(
                    "this instance is fenced: another process has taken over connector {}",
                    self.store.connector
                ),
                "That one goes on, and nothing is lost. Run each connector in one process only.",
            ));
        }
        if seen.has_request {
            return Err(Error::transient(
                "an earlier instance of this connector went on writing for a moment after it was replaced",
                "The changes since its last offset are sent again, so that each key ends with its newest.",
            ));
        }
        Ok(seen.confirmed.elapsed() < LEASE)
    }

    pub fn is_superseded(&self) -> bool {
        self.seen.lock().is_superseded
    }

    pub fn confirmed(&self) -> Instant {
        self.seen.lock().confirmed
    }

    /// Why the last check failed.
    pub fn error(&self) -> Option<Error> {
        self.seen.lock().error.clone()
    }

    pub fn check_now(&self) {
        self.watcher.iter().for_each(Watcher::wake);
    }

    /// Asks the connector's writer, or its next one, to send every change from `position` on again.
    pub fn request_resend(&self, position: Position) -> Result<()> {
        let request = Update {
            key: self.store.keys.resend(&self.id),
            value: Some(offset::encode(&Offset::at(position))),
            partition: Some(self.partition),
        };
        self.store.write(&[(self.store.topic(), &[request])])
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.store.closing.close(self.watcher.take());
    }
}

impl Watcher {
    fn wake(&self) {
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

struct Watch {
    reader: Reader,
    keys: key::Keys,
    at: (String, i32),
    next: i64,
    own: Writer,
    /// The keys of the requests to send again that have come since the claim.
    requests: BTreeSet<Vec<u8>>,
    seen: Arc<Mutex<Seen>>,
}

impl Watch {
    fn run(mut self) {
        while !self.reader.shutdown.is_requested() {
            let asked = Instant::now();
            let outcome = self.is_superseded();
            let mut seen = self.seen.lock();
            match outcome {
                Ok(true) => return seen.is_superseded = true,
                Ok(false) => (seen.confirmed, seen.error) = (asked, None),
                Err(error) => seen.error = Some(error),
            }
            seen.has_request = !self.requests.is_empty();
            drop(seen);
            self.reader.take_events();
            self.reader.consumer.context().clear_connection_error();
            thread::park_timeout(CHECK_INTERVAL);
        }
    }

    fn is_superseded(&mut self) -> Result<bool> {
        let (topic, partition) = (&self.at.0, self.at.1);
        let end = self.reader.watermarks(topic, partition)?.1;
        let (claim_key, mut is_superseded) = (self.keys.writer(), false);
        let unread = [(partition, self.next..end)];
        if end == self.next {
            return Ok(false);
        }
        self.reader
            .fetch(topic, unread, REQUEST_TIMEOUT, |record| {
                let key = record.key().unwrap_or_default();
                match record.payload() {
                    Some(value) if key == claim_key.as_bytes() => match Writer::decode(value) {
                        // What came before it, the start has seen.
                        Some(writer) if writer == self.own => {
                            is_superseded = false;
                            self.requests.clear();
                        }
                        // Kafka fences one of the two, and aborts what that one has sent.
                        Some(Writer {
                            transactional_id: id @ Some(_),
                            ..
                        }) if id == self.own.transactional_id => {}
                        _ => is_superseded = true,
                    },
                    Some(_) if self.keys.is_resend(key) => drop(self.requests.insert(key.to_vec())),
                    None => drop(self.requests.remove(key)),
                    Some(_) => {}
                }
                Ok(())
            })?;
        self.next = end;
        Ok(is_superseded)
    }
}
