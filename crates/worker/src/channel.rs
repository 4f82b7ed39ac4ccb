//! The channel from the reading thread to the sending thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::Duration;

use db2stream_model::{
    ChangeBatch, Error, Position, Result, SchemaChange, Shutdown, SnapshotNotice, Table,
};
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
        /// For a batch of a poll, whether another follows.
        has_more: Option<bool>,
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

/// What the sending thread tells the reading thread.
#[derive(Default)]
struct Feedback {
    /// The oldest position that is stored in Kafka.
    stored: Mutex<Option<Position>>,
    /// Requested when the sender waits for a last look, or has ended.
    stopping: Shutdown,
    has_ended: AtomicBool,
}

/// The reading thread's end.
pub(crate) struct Upstream {
    messages: SyncSender<Message>,
    spent: Receiver<ChangeBatch>,
    feedback: Arc<Feedback>,
}

/// The sending thread's end. Dropping it interrupts the reading thread at its next message.
pub(crate) struct Downstream {
    pub messages: Receiver<Message>,
    spent: Sender<ChangeBatch>,
    feedback: Arc<Feedback>,
}

/// One batch is filled while one waits and one is encoded.
pub(crate) fn channel() -> (Upstream, Downstream) {
    let (sender, messages) = mpsc::sync_channel(1);
    let (spent_sender, spent) = mpsc::channel();
    let feedback = Arc::<Feedback>::default();
    let upstream = Upstream {
        messages: sender,
        spent,
        feedback: Arc::clone(&feedback),
    };
    let downstream = Downstream {
        messages,
        spent: spent_sender,
        feedback,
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
        *self.feedback.stored.lock()
    }

    pub(crate) fn is_last_look_due(&self) -> bool {
        self.feedback.stopping.is_requested()
    }

    /// Waits between two polls, unless a last look is due.
    pub(crate) fn sleep(&self, time: Duration) -> Result<()> {
        match self.feedback.stopping.sleep(time) {
            Err(_) if !self.feedback.has_ended.load(Ordering::Acquire) => Ok(()),
            outcome => outcome,
        }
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
        *self.feedback.stored.lock() = Some(position);
    }

    /// Has the reading thread look into the quiet tables, and then end.
    pub(crate) fn request_last_look(&self) {
        self.feedback.stopping.request();
    }
}

impl Drop for Downstream {
    fn drop(&mut self) {
        self.feedback.has_ended.store(true, Ordering::Release);
        self.feedback.stopping.request();
    }
}
