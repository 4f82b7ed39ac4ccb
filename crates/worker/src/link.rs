//! The channel from the reading thread to the sending thread.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

use db2stream_model::{
    ChangeBatch, ChangeSink, Checkpoint, Error, Result, SchemaChange, SignalProgress,
    SnapshotNotice, Table,
};

use crate::pruning::StoredPosition;

pub(crate) enum Event {
    Define {
        slot: usize,
        table: Table,
        key: Vec<usize>,
    },
    Announce(Vec<(usize, SchemaChange)>),
    /// For the schema history only, and only if that is empty.
    Recall(Vec<(usize, SchemaChange)>),
    Changes {
        batch: ChangeBatch,
        checkpoint: Option<Checkpoint>,
    },
    /// Changes, and what they have meant for signals. One checkpoint covers all of it.
    Signalled {
        batch: ChangeBatch,
        checkpoint: Option<Checkpoint>,
        notices: Vec<SnapshotNotice>,
        progress: Option<Arc<SignalProgress>>,
    },
    Notice(SnapshotNotice),
    /// Is answered once the last checkpoint is durable.
    Flush(Sender<()>),
    /// Makes the last checkpoint durable before anything more is sent. The reading goes on.
    Store,
    Heartbeat,
    /// The last event.
    End(Result<()>),
}

/// The reading thread's end.
pub(crate) struct Upstream {
    events: SyncSender<Event>,
    spent: Receiver<ChangeBatch>,
    pub stored: StoredPosition,
}

/// The sending thread's end. Dropping it interrupts the reading thread at its next event.
pub(crate) struct Downstream {
    pub events: Receiver<Event>,
    spent: Sender<ChangeBatch>,
    pub stored: StoredPosition,
}

/// One batch is filled while one waits and one is encoded.
pub(crate) fn link() -> (Upstream, Downstream) {
    let (event_sender, events) = sync_channel(1);
    let (spent_sender, spent) = channel();
    let stored = StoredPosition::default();
    (
        Upstream {
            events: event_sender,
            spent,
            stored: stored.clone(),
        },
        Downstream {
            events,
            spent: spent_sender,
            stored,
        },
    )
}

impl Upstream {
    pub(crate) fn send(&self, event: Event) -> Result<()> {
        self.events.send(event).map_err(|_| Error::interrupted())
    }

    /// Like `deliver`. From here on, checkpoints carry `progress`.
    pub(crate) fn deliver_signalled(
        &mut self,
        batch: &mut ChangeBatch,
        checkpoint: Option<Checkpoint>,
        notices: Vec<SnapshotNotice>,
        progress: &SignalProgress,
    ) -> Result<()> {
        self.send(Event::Signalled {
            batch: std::mem::take(batch),
            checkpoint,
            notices,
            progress: (*progress != SignalProgress::default()).then(|| Arc::new(progress.clone())),
        })?;
        *batch = self.spent.try_recv().unwrap_or_default();
        Ok(())
    }

    /// Waits until the last checkpoint is durable.
    pub(crate) fn flush(&self) -> Result<()> {
        let (done, answer) = channel();
        self.send(Event::Flush(done))?;
        answer.recv().map_err(|_| Error::interrupted())
    }
}

impl ChangeSink for Upstream {
    fn define(&mut self, slot: usize, table: &Table, key: &[usize]) -> Result<()> {
        self.send(Event::Define {
            slot,
            table: table.clone(),
            key: key.to_vec(),
        })
    }

    fn announce(&mut self, changes: Vec<(usize, SchemaChange)>) -> Result<()> {
        self.send(Event::Announce(changes))
    }

    fn deliver(&mut self, batch: &mut ChangeBatch, checkpoint: Option<Checkpoint>) -> Result<()> {
        self.send(Event::Changes {
            batch: std::mem::take(batch),
            checkpoint,
        })?;
        *batch = self.spent.try_recv().unwrap_or_default();
        Ok(())
    }

    fn notify(&mut self, notice: SnapshotNotice) -> Result<()> {
        self.send(Event::Notice(notice))
    }
}

impl Downstream {
    /// Gives a batch's memory back to be filled again.
    pub(crate) fn recycle(&self, mut batch: ChangeBatch) {
        batch.clear();
        // The reading thread may have ended already.
        drop(self.spent.send(batch));
    }
}
