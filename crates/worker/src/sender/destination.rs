//! Where a connector's records go, and Kafka as the usual one.

use std::collections::HashMap;

use db2stream_config::ConnectorSettings;
use db2stream_kafka::{History, OffsetStore, Producer};
use db2stream_model::{Error, Record, RecordSink, Result, Shutdown, TableId};
use db2stream_state::Checkpoint;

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

    /// The newest checkpoint that is durable.
    fn stored(&self) -> Option<&Checkpoint>;

    fn history(&mut self) -> Option<&mut History>;

    /// How many records it has taken, if it has them acknowledged later.
    fn records_sent(&self) -> Option<u64>;
}

pub(crate) struct Kafka {
    producer: Producer,
    history: Option<History>,
    /// The table behind each topic; `None` where tables share one.
    tables: HashMap<String, Option<TableId>>,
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
            watcher.note_queue(flow.queued_records, flow.queued_bytes);
            watcher.note_acknowledged(flow.acknowledged, flow.silence);
        });
        let kafka = Self {
            producer,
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
        match topic.and_then(|topic| self.tables.get(topic)?.as_ref()) {
            Some(table) => error.of_table(table),
            None => error,
        }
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
        let only = self.tables.entry(topic.to_owned());
        only.or_insert_with(|| Some(table.clone()))
            .take_if(|only| only != table);
    }
}

impl Destination for Kafka {
    fn checkpoint(&mut self, checkpoint: Checkpoint) {
        self.producer.checkpoint(checkpoint);
    }

    fn poll(&mut self) -> Result<()> {
        self.show_topics();
        self.producer.poll().map_err(|error| self.attribute(error))
    }

    fn flush(&mut self) -> Result<()> {
        self.show_topics();
        self.producer.flush().map_err(|error| self.attribute(error))
    }

    fn stored(&self) -> Option<&Checkpoint> {
        self.producer.stored()
    }

    fn history(&mut self) -> Option<&mut History> {
        self.history.as_mut()
    }

    fn records_sent(&self) -> Option<u64> {
        Some(self.producer.records_sent())
    }
}
