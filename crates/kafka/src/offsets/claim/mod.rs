//! One writer for each connector, with or without transactions.
//!
//! A starting producer writes a claim to the offset's partition, and the newest claim wins. Each
//! producer watches that partition, and sends only while it has lately seen that it is the writer.
//! What it had queued before a pause or an outage can still land behind its successor's records. It
//! then leaves a request to send everything again from its own last offset.

mod watcher;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_model::{Code, Error, Position, Result, Shutdown};
use db2stream_state::Offset;
use db2stream_state::format::key;
use db2stream_state::format::{offset, writer::Writer};
use parking_lot::Mutex;

use super::OffsetStore;
use super::baseline::Update;
use crate::channel::Gate;
use crate::cluster::Reader;
use watcher::{Watch, Watcher};

/// How long a check holds.
const LEASE: Duration = Duration::from_secs(2);

pub(crate) struct Claim {
    /// It goes on writing after a shutdown request.
    store: OffsetStore,
    id: String,
    partition: i32,
    seen: Arc<Mutex<Seen>>,
    watcher: Option<Arc<Watcher>>,
}

struct Seen {
    /// No other process had taken over by then.
    confirmed: Instant,
    is_superseded: bool,
    has_request: bool,
    error: Option<Error>,
}

impl Seen {
    fn is_confirmed(&self, connector: &str) -> Result<bool> {
        if self.is_superseded {
            return Err(Error::new(
                Code::Fenced,
                format!(
                    "this instance is fenced: another process has taken over connector {connector}"
                ),
                "That one goes on, and nothing is lost. Run each connector in one process only.",
            ));
        }
        Ok(self.confirmed.elapsed() < LEASE)
    }
}

impl Claim {
    pub fn take(store: &OffsetStore) -> Result<Self> {
        let topic = store.topic().to_owned();
        let reader = Reader::fetching(&store.properties, "read_uncommitted", &store.shutdown)?;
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

        let id = own.id.clone();
        let watch = Watch::new(store.keys.clone(), own, next, &seen);
        let watcher = Watcher::join(&store.properties, (topic, partition), reader, watch)?;
        let mut store = store.clone();
        store.shutdown = Shutdown::default();
        Ok(Self {
            store,
            id,
            partition,
            seen,
            watcher: Some(watcher),
        })
    }

    /// Whether it may send now. Fails if it may not send again.
    pub fn holds(&self) -> Result<bool> {
        let seen = self.seen.lock();
        let is_confirmed = seen.is_confirmed(&self.store.connector)?;
        if seen.has_request {
            return Err(Error::transient(
                "an earlier instance of this connector went on writing for a moment after it was replaced",
                "The changes since its last offset are sent again, so that each key ends with its newest.",
            ));
        }
        Ok(is_confirmed)
    }

    /// Keeps records that were taken earlier from being sent while the claim is in doubt, or lost.
    pub fn gate(&self) -> Gate {
        let (seen, connector) = (Arc::clone(&self.seen), self.store.connector.clone());
        Box::new(move || seen.lock().is_confirmed(&connector))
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
        self.watcher.iter().for_each(|it| it.wake());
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
