//! The connector's state, and the one place where it becomes a checkpoint behind some records.

use std::sync::{Arc, mpsc};

use db2stream_model::{ChangeBatch, Error, Lsn, Position, Result, SnapshotNotice};
use db2stream_state::{Checkpoint, SignalProgress};

use crate::channel::{Message, Upstream};

pub(crate) struct Checkpointer {
    /// As the next checkpoint will carry it. It covers no record that has not been sent.
    pub state: Checkpoint,
    sent: Checkpoint,
    /// Whether the poll has another batch behind the one that is sent next.
    pub has_more: Option<bool>,
    pub channel: Upstream,
}

impl Checkpointer {
    pub(crate) fn new(stored: Checkpoint, channel: Upstream) -> Self {
        Self {
            sent: stored.clone(),
            state: stored,
            has_more: None,
            channel,
        }
    }

    pub(crate) fn position(&self) -> Position {
        self.state.offset.position
    }

    /// The position of a connector without an offset. It is stored with the first checkpoint.
    pub(crate) fn begin_at(&mut self, position: Position) {
        (self.state.offset.position, self.sent.offset.position) = (position, position);
    }

    pub(crate) fn advance(&mut self, position: Position, last_change: Option<(Lsn, u8)>) {
        let offset = &mut self.state.offset;
        if position != offset.position || last_change.is_some() {
            (offset.position, offset.last_change, offset.snapshot) = (position, last_change, None);
        }
    }

    pub(crate) fn set_signals(&mut self, progress: &SignalProgress) {
        let is_empty = *progress == SignalProgress::default();
        self.state.offset.signals = (!is_empty).then(|| Arc::new(progress.clone()));
    }

    /// Sends the records with a checkpoint, unless there is nothing new in either. It leaves an
    /// empty batch.
    pub(crate) fn send(
        &mut self,
        batch: &mut ChangeBatch,
        notices: Vec<SnapshotNotice>,
    ) -> Result<()> {
        if batch.is_empty() && notices.is_empty() && !self.has_changed() {
            batch.clear();
            return Ok(());
        }
        self.sent = self.state.clone();
        self.channel.send(Message::Changes {
            batch: std::mem::take(batch),
            notices,
            checkpoint: self.state.clone(),
            has_more: self.has_more.take(),
        })?;
        *batch = self.channel.spare_batch();
        Ok(())
    }

    /// Sends a checkpoint if the state has changed.
    pub(crate) fn save(&mut self) -> Result<()> {
        self.send(&mut ChangeBatch::default(), Vec::new())
    }

    /// Has the state made durable before anything more is sent. The reading goes on.
    pub(crate) fn store(&mut self) -> Result<()> {
        self.save()?;
        self.channel.send(Message::Store(None))
    }

    /// Waits until the state, and all that was sent, is durable.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.save()?;
        let (done, answer) = mpsc::channel();
        self.channel.send(Message::Store(Some(done)))?;
        answer.recv().map_err(|_| Error::interrupted())
    }

    pub(crate) fn notify(&self, notice: SnapshotNotice) -> Result<()> {
        self.channel.send(Message::Notice(notice))
    }

    fn has_changed(&self) -> bool {
        self.state.offset != self.sent.offset || !Arc::ptr_eq(&self.state.tables, &self.sent.tables)
    }
}
