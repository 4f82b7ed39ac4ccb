//! The channel from the reading thread to the sending thread.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use db2stream_model::{ChangeBatch, Error, Position, Result, SchemaChange, SnapshotNotice, Table};
use db2stream_state::Checkpoint;
use parking_lot::Mutex;

use crate::monitor::CaughtUp;

pub(crate) enum Message {
    /// Says which table the changes numbered `slot` belong to from now on, and what its record key is.
    Define {
        slot: usize,
        table: Table,
        key: Vec<usize>,
    },
    Announce(Vec<(usize, SchemaChange)>),
    /// For the schema history only, and only if that is empty.
    FillHistory(Vec<(usize, SchemaChange)>),
    /// The checkpoint covers these records and all before them.
    Changes {
        batch: ChangeBatch,
        notices: Vec<SnapshotNotice>,
        checkpoint: Checkpoint,
    },
    /// For a key that no row can be encoded to any more.
    Tombstone {
        topic: String,
        partition: i32,
        key: Vec<u8>,
        headers: Vec<(String, Vec<u8>)>,
    },
    Notice(SnapshotNotice),
    /// Makes the last checkpoint durable before anything more is sent, and then answers if asked to.
    Store(Option<Sender<()>>),
    /// Has the last checkpoint made durable without delay, while further records follow.
    StoreSoon,
    Heartbeat,
    CaughtUp(CaughtUp),
    /// The last message.
    End(Result<()>),
}

/// The oldest position that is stored in Kafka.
type StoredPosition = Arc<Mutex<Option<Position>>>;

/// The reading thread's end.
pub(crate) struct Upstream {
    messages: SyncSender<Message>,
    spent: Receiver<ChangeBatch>,
    stored: StoredPosition,
}

/// The sending thread's end. Dropping it interrupts the reading thread at its next message.
pub(crate) struct Downstream {
    pub messages: Receiver<Message>,
    spent: Sender<ChangeBatch>,
    stored: StoredPosition,
}

/// One batch is filled while one waits and one is encoded.
pub(crate) fn channel() -> (Upstream, Downstream) {
    let (sender, messages) = mpsc::sync_channel(1);
    let (spent_sender, spent) = mpsc::channel();
    let stored = StoredPosition::default();
    let upstream = Upstream {
        messages: sender,
        spent,
        stored: Arc::clone(&stored),
    };
    let downstream = Downstream {
        messages,
        spent: spent_sender,
        stored,
    };
    (upstream, downstream)
}

impl Upstream {
    pub(crate) fn send(&self, message: Message) -> Result<()> {
        (self.messages.send(message)).map_err(|_| Error::interrupted())
    }

    /// An empty batch, with memory if one has come back.
    pub(crate) fn spare_batch(&self) -> ChangeBatch {
        self.spent.try_recv().unwrap_or_default()
    }

    pub(crate) fn stored_position(&self) -> Option<Position> {
        *self.stored.lock()
    }
}

impl Downstream {
    /// Gives a batch's memory back to be filled again.
    pub(crate) fn recycle(&self, mut batch: ChangeBatch) {
        batch.clear();
        // The reading thread may have ended already.
        drop(self.spent.send(batch));
    }

    pub(crate) fn note_stored(&self, position: Position) {
        *self.stored.lock() = Some(position);
    }
}
