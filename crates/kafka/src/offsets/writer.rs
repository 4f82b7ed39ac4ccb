use std::collections::VecDeque;
use std::time::Instant;

use db2stream_model::{Code, Error, Result};
use db2stream_state::Checkpoint;

use super::baseline::{Baseline, Update, Updates};
use crate::channel::Channel;
use crate::properties::Properties;

/// Stores checkpoints, one at a time, through a client of its own. As in Connect that has the
/// worker's credentials, and it still works when the connector's queue is full or has failed.
pub(crate) struct OffsetWriter {
    channel: Channel<()>,
    topic: String,
    unsent_tables: VecDeque<Update>,
    unsent_offset: Option<Update>,
    /// The checkpoint that is on its way.
    storing: Option<Checkpoint>,
}

impl OffsetWriter {
    pub(super) fn connect(properties: Properties, topic: &str) -> Result<Self> {
        Ok(Self {
            channel: Channel::connect(&properties.for_offsets())?,
            topic: topic.to_owned(),
            unsent_tables: VecDeque::new(),
            unsent_offset: None,
            storing: None,
        })
    }

    /// Takes the next checkpoint. The writer must be idle.
    pub fn start(&mut self, baseline: &mut Baseline, checkpoint: Checkpoint) {
        let Updates { tables, offset } = baseline.advance(&checkpoint);
        self.unsent_tables = tables.into();
        self.unsent_offset = offset;
        self.storing = Some(checkpoint);
    }

    /// Sends what can be sent, and returns the checkpoint once it is stored. `quiet` keeps an
    /// outage out of the log.
    pub fn serve(&mut self, quiet: bool) -> Result<Option<Checkpoint>> {
        self.channel.quiet = quiet;
        let is_stored = self.advance().map_err(storing)?;
        Ok(self.storing.take_if(|_| is_stored))
    }

    fn advance(&mut self) -> Result<bool> {
        self.channel.serve()?;
        while let Some(table) = self.unsent_tables.front() {
            if !self.channel.offer(&table.record(&self.topic))? {
                return Ok(false);
            }
            self.unsent_tables.pop_front();
        }
        if let Some(offset) = &self.unsent_offset
            && self.channel.ledger.is_settled()
            && self.channel.offer(&offset.record(&self.topic))?
        {
            self.unsent_offset = None;
        }
        Ok(self.unsent_offset.is_none() && self.channel.ledger.is_settled())
    }

    pub fn wait(&mut self) -> Result<()> {
        self.channel.wait().map_err(storing)
    }

    pub fn abandon(&mut self, deadline: Instant) {
        self.channel.abandon(deadline);
    }

    pub fn is_idle(&self) -> bool {
        self.storing.is_none()
    }

    pub fn stall_reason(&self) -> Error {
        self.channel.stall_reason()
    }
}

/// Also turns an error of size into one that nobody takes for a record to skip.
pub(crate) fn storing(error: Error) -> Error {
    let code = match error.code() {
        Code::RecordTooLarge => Code::Failed,
        other => other,
    };
    error.with_code(code).context("storing the offset")
}
