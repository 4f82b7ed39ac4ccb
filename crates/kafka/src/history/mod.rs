//! Debezium's schema history. db2stream never reads it, but keeps it so that Debezium can take over.

mod file;
mod topic;

use db2stream_config::HistorySettings;
use db2stream_model::{Error, Result, Shutdown};
use serde_json::Value;

use crate::properties::Properties;
use file::HistoryFile;
use topic::HistoryTopic;

/// A schema history in a Kafka topic or a file. It holds no connection between calls.
pub struct History(Store);

enum Store {
    Topic(HistoryTopic),
    File(HistoryFile),
}

impl History {
    /// Creates the topic or the file if it is missing.
    pub fn open(settings: &HistorySettings, shutdown: &Shutdown) -> Result<Self> {
        let store = match settings {
            HistorySettings::Kafka {
                topic,
                client,
                producer,
                oauth,
            } => {
                let [client, producer] = [client, producer].map(|user| {
                    Properties::new(user, oauth.as_deref()).or("client.id", "db2stream-history")
                });
                HistoryTopic::open(topic, client, producer, shutdown).map(Store::Topic)
            }
            HistorySettings::File(path) => HistoryFile::open(path).map(Store::File),
        };
        store
            .map(Self)
            .map_err(|error| error.context("opening the schema history"))
    }

    /// Adds JSON documents in order. They are durable when this returns.
    pub fn append(&mut self, documents: &[String]) -> Result<()> {
        if documents.is_empty() {
            return Ok(());
        }
        let documents = documents.iter().map(|text| parse(text));
        match &self.0 {
            Store::Topic(topic) => topic.append(documents),
            Store::File(file) => file.append(documents),
        }
        .map_err(|error| error.context("writing the schema history"))
    }

    pub fn is_empty(&self) -> Result<bool> {
        match &self.0 {
            Store::Topic(topic) => topic.is_empty(),
            Store::File(file) => file.is_empty(),
        }
        .map_err(|error| error.context("reading the schema history"))
    }
}

fn parse(document: &str) -> Result<Value> {
    serde_json::from_str(document).map_err(|error| {
        Error::permanent(
            format!("a document is not JSON ({error})"),
            "Report this as a bug.",
        )
    })
}
