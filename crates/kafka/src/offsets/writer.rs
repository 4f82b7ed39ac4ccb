use db2stream_model::{Fault, Offset, Record, Result};

use super::codec;
use crate::channel::Channel;
use crate::properties::Properties;

/// Stores offsets through a client of its own. As in Connect it has the worker's credentials, and
/// it still works when the connector's queue is full or its producer has failed.
pub(crate) struct OffsetWriter {
    channel: Channel<Offset>,
    topic: String,
    key: String,
    written: Option<Offset>,
    stored: Option<Offset>,
}

impl OffsetWriter {
    pub(super) fn connect(properties: Properties, topic: &str, key: &str) -> Result<Self> {
        let properties = properties
            .with("linger.ms", "0")
            .with("acks", "all")
            .with("partitioner", "murmur2_random");
        Ok(Self {
            channel: Channel::connect(&properties.for_bookkeeping())?,
            topic: topic.to_owned(),
            key: key.to_owned(),
            written: None,
            stored: None,
        })
    }

    /// Starts storing the offset, unless it is the one written last.
    pub fn write(&mut self, offset: Offset) -> Result<()> {
        if self.written.as_ref() == Some(&offset) {
            return Ok(());
        }
        let value = codec::encode(&offset);
        let record = Record {
            topic: &self.topic,
            partition: None,
            key: Some(self.key.as_bytes()),
            value: Some(value.as_bytes()),
            headers: &[],
        };
        match self.channel.offer(&record) {
            Ok(true) => {}
            Ok(false) => return Err(storing(self.why_silent())),
            Err(fault) => return Err(storing(fault)),
        }
        self.channel.ledger.checkpoint(offset.clone());
        self.written = Some(offset);
        Ok(())
    }

    /// `quiet` keeps an outage out of the log.
    pub fn serve(&mut self, quiet: bool) -> Result<()> {
        self.advance(quiet, Channel::serve)
    }

    pub fn wait(&mut self, quiet: bool) -> Result<()> {
        self.advance(quiet, Channel::wait)
    }

    fn advance(&mut self, quiet: bool, step: fn(&mut Channel<Offset>) -> Result<()>) -> Result<()> {
        self.channel.quiet = quiet;
        let outcome = step(&mut self.channel);
        if let Some(offset) = self.channel.ledger.take_safe() {
            self.stored = Some(offset);
        }
        outcome.map_err(storing)
    }

    /// Whether every offset written is stored.
    pub fn is_idle(&self) -> bool {
        self.channel.ledger.is_settled()
    }

    pub fn stored(&self) -> Option<&Offset> {
        self.stored.as_ref()
    }

    pub fn why_silent(&self) -> Fault {
        self.channel.why_silent()
    }
}

fn storing(fault: Fault) -> Fault {
    fault.context("storing the offset")
}
