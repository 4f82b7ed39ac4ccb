//! Further librdkafka producers for a channel with thousands of partitions.
//!
//! A producer visits all of its partitions for each request, and finds a topic by going through a
//! list. So its work grows with the square of their number. A topic stays with one producer, which
//! keeps each partition's order. A transaction cannot span producers, so it has no further ones.

use std::sync::Arc;

use rdkafka::producer::{BaseProducer, Producer as _};

use crate::client::Client;
use crate::observer::Observer;
use crate::properties::Properties;

/// Up to so many partitions, a channel has one client.
const FIRST_PARTITIONS: usize = 1024;
const FURTHER_PARTITIONS: usize = 512;
/// Each has threads of its own, and a connection to every broker.
const MOST_CLIENTS: usize = 16;

pub(crate) type RecordClient = Client<BaseProducer<Observer>>;

pub(super) struct FurtherClients {
    /// `None` if there can be no more.
    properties: Option<Properties>,
    pub clients: Vec<RecordClient>,
    /// Those of the channel's first client, and then of these.
    partitions: Vec<usize>,
}

impl FurtherClients {
    pub fn new(properties: &Properties) -> Self {
        Self {
            properties: (!properties.is_transactional()).then(|| properties.clone()),
            clients: Vec::new(),
            partitions: vec![0],
        }
    }

    /// Counts a topic's partitions, and returns the number of its client. It keeps a `known` one.
    pub fn place(
        &mut self,
        first: &RecordClient,
        known: Option<usize>,
        partitions: usize,
    ) -> usize {
        let are_full = self.partitions[0] >= FIRST_PARTITIONS
            && self.partitions.iter().all(|it| *it >= FURTHER_PARTITIONS);
        if known.is_none() && are_full {
            self.add(first);
        }
        let emptiest = (0..self.partitions.len()).min_by_key(|&at| self.partitions[at]);
        let number = known.or(emptiest).unwrap_or(0);
        self.partitions[number] += partitions;
        number
    }

    pub fn get(&self, first: &RecordClient, number: usize) -> Arc<BaseProducer<Observer>> {
        let further = number.checked_sub(1).and_then(|at| self.clients.get(at));
        further.unwrap_or(first).shared()
    }

    pub fn observers(&self) -> impl Iterator<Item = &Observer> {
        self.clients.iter().map(|it| &**it.client().context())
    }

    fn add(&mut self, first: &RecordClient) {
        let has_room = self.partitions.len() < MOST_CLIENTS;
        let Some(properties) = self.properties.as_ref().filter(|_| has_room) else {
            return;
        };
        match properties.create(first.client().context().sharing()) {
            Ok(client) => {
                self.clients.push(client);
                self.partitions.push(0);
            }
            Err(error) => {
                tracing::warn!("Further topics share the Kafka clients that there are: {error}");
                self.properties = None;
            }
        }
    }
}
