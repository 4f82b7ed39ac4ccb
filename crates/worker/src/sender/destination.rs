//! Where a connector's records go, and Kafka as the usual one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use db2stream_config::ConnectorSettings;
use db2stream_kafka::{History, OffsetStore, Producer};
use db2stream_model::{Error, Position, Record, RecordSink, Result, Shutdown, TableId};
use db2stream_state::{Checkpoint, TableRecords};

use crate::monitor::Monitor;

pub fn open_store(settings: &ConnectorSettings, shutdown: &Shutdown) -> Result<OffsetStore> {
    OffsetStore::open(
        &settings.kafka,
        &settings.name,
        &settings.format.topics.prefix,
        shutdown,
    )
}

pub(crate) trait Destination: RecordSink {
    /// Says that the checkpoint covers every record sent so far.
    fn checkpoint(&mut self, checkpoint: Checkpoint);

    /// Does what is due, without waiting.
    fn poll(&mut self) -> Result<()>;

    /// Waits until the last checkpoint is durable.
    fn flush(&mut self) -> Result<()>;

    /// Has the last checkpoint made durable without delay, while further records follow.
    fn store_soon(&mut self) -> Result<()> {
        self.flush()
    }

    /// The newest checkpoint that is durable.
    fn stored(&self) -> Option<&Checkpoint>;

    /// The oldest position of that checkpoint.
    fn oldest_stored(&self) -> Option<Position> {
        None
    }

    /// Says whether more records follow at once.
    fn expect_more(&mut self, _has_more: bool) {}

    /// Whether records go on only at a poll.
    fn has_backlog(&self) -> bool {
        false
    }

    fn history(&mut self) -> Option<&mut History>;

    /// How many records it has taken, if it has them acknowledged later.
    fn records_sent(&self) -> Option<u64>;
}

pub(crate) struct Kafka {
    producer: Producer,
    offsets: OffsetStore,
    history: Option<History>,
    /// The tables behind each topic.
    tables: HashMap<String, BTreeSet<TableId>>,
    /// The topics in which an open transaction was aborted, until their tables' doubt is stored.
    aborted: BTreeMap<String, BTreeSet<TableId>>,
    /// The table records at the start. The first others that are stored have that doubt.
    first_records: Option<Arc<TableRecords>>,
    monitor: Monitor,
}

impl Kafka {
    /// Connects, and returns the stored checkpoint too.
    pub(crate) fn open(
        settings: &ConnectorSettings,
        monitor: &Monitor,
        shutdown: &Shutdown,
    ) -> Result<(Self, Option<Checkpoint>)> {
        let opened = Self::connect(settings, monitor, shutdown);
        let producer = opened.as_ref().ok().map(|(kafka, _)| &kafka.producer);
        monitor.note_producer(producer.map(Producer::queue_capacity));
        opened
    }

    fn connect(
        settings: &ConnectorSettings,
        monitor: &Monitor,
        shutdown: &Shutdown,
    ) -> Result<(Self, Option<Checkpoint>)> {
        let offsets = open_store(settings, shutdown)?;
        let mut producer = Producer::connect(&settings.kafka, &offsets, shutdown)?;
        // Quarantine lets the other tables go on.
        if settings.controls.quarantine.is_some() {
            producer.refuse_missing_topics();
        }
        let stored = producer.resume(&offsets)?;
        let history = settings
            .history
            .as_ref()
            .map(|history| History::open(history, shutdown))
            .transpose()?;
        let watcher = monitor.clone();
        producer.watch(move |flow| {
            watcher.note_sent(flow.records, flow.bytes, flow.waited);
            watcher.note_queue(flow.queued_records, flow.queued_bytes, flow.capacity);
            watcher.note_acknowledged(flow.acknowledged, flow.silence);
        });
        let kafka = Self {
            aborted: producer.aborted_topics(&offsets)?,
            first_records: stored.as_ref().map(|it| Arc::clone(&it.tables)),
            producer,
            offsets,
            history,
            tables: HashMap::new(),
            monitor: monitor.clone(),
        };
        Ok((kafka, stored))
    }

    /// Names the table if Kafka has refused a topic, or a record of one, that only it writes to.
    #[cold]
    fn attribute(&self, error: Error) -> Error {
        let topic = self.producer.topic_of(&error);
        match topic.and_then(|topic| self.tables.get(topic)) {
            Some(tables) if tables.len() == 1 => error.of_tables(tables.iter().cloned()),
            _ => error,
        }
    }

    /// The tables in whose topics an earlier writer's open transaction has been aborted.
    pub(crate) fn aborted_tables(&self) -> BTreeSet<TableId> {
        self.aborted.values().flatten().cloned().collect()
    }

    /// Tells the next producer whose records an open transaction may hold.
    pub(crate) fn name_tables(&self) {
        (self.producer).name_tables(|topic| self.tables.get(topic).cloned().unwrap_or_default());
    }

    fn forget_aborted(&mut self) -> Result<()> {
        while let Some(topic) = self.aborted.first_entry()
            && self.producer.stored().map(|it| &it.tables) != self.first_records.as_ref()
        {
            self.offsets.note_open_topic(topic.key(), None)?;
            topic.remove();
        }
        Ok(())
    }

    fn show_topics(&mut self) {
        if self.monitor.add_topics(self.producer.take_new_topics()) {
            self.producer.forget_topics();
        }
    }
}

impl RecordSink for Kafka {
    #[inline]
    fn send(&mut self, record: Record<'_>) -> Result<()> {
        self.producer
            .send(record)
            .map_err(|error| self.attribute(error))
    }

    fn introduce(&mut self, topic: &str, table: &TableId, _target: usize) {
        self.producer.expect_topic(topic);
        (self.tables.entry(topic.to_owned()).or_default()).insert(table.clone());
    }
}

impl Destination for Kafka {
    fn checkpoint(&mut self, checkpoint: Checkpoint) {
        self.producer.checkpoint(checkpoint);
    }

    fn poll(&mut self) -> Result<()> {
        self.show_topics();
        self.forget_aborted()?;
        self.producer.poll().map_err(|error| self.attribute(error))
    }

    fn flush(&mut self) -> Result<()> {
        self.show_topics();
        self.producer.flush().map_err(|error| self.attribute(error))
    }

    fn store_soon(&mut self) -> Result<()> {
        (self.producer.store_soon()).map_err(|error| self.attribute(error))
    }

    fn stored(&self) -> Option<&Checkpoint> {
        self.producer.stored()
    }

    fn oldest_stored(&self) -> Option<Position> {
        self.producer.oldest_stored()
    }

    fn expect_more(&mut self, has_more: bool) {
        self.producer.expect_more(has_more);
    }

    fn has_backlog(&self) -> bool {
        self.producer.has_backlog()
    }

    fn history(&mut self) -> Option<&mut History> {
        self.history.as_mut()
    }

    fn records_sent(&self) -> Option<u64> {
        Some(self.producer.records_sent())
    }
}
