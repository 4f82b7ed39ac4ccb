//! The Kafka that a case writes to, near or far.

use std::time::Duration;

use anyhow::Result;
use integration_tests::{Brokers, Proxy, from_script};

/// What a round trip takes in the far cases.
const DELAY: Duration = Duration::from_millis(5);

pub struct Cluster {
    /// For the harness's own clients.
    pub direct: String,
    /// For the process that is measured.
    pub bootstrap: String,
    /// Also the replicas of each partition.
    pub brokers: usize,
    /// Empty if `scripts/with-kafka.sh` did not start the broker.
    pub process_ids: Vec<u32>,
    proxies: Vec<Proxy>,
    _own: Option<Brokers>,
}

impl Cluster {
    /// The broker of `scripts/with-kafka.sh`.
    pub fn near() -> Result<Self> {
        let id = std::env::var("KAFKA_PID")
            .ok()
            .and_then(|id| id.parse().ok());
        Ok(Self::at(
            from_script("KAFKA_BOOTSTRAP")?,
            Vec::from_iter(id),
            None,
        ))
    }

    pub fn far(brokers: usize) -> Result<Self> {
        let mut cluster = if brokers == 1 {
            Self::near()?
        } else {
            let own = Brokers::start_for_throughput(brokers)?;
            Self::at(own.bootstrap(), own.process_ids(), Some(own))
        };
        cluster.proxies = Proxy::to_brokers(&cluster.direct, DELAY)?;
        cluster.proxies.iter_mut().try_for_each(Proxy::up)?;
        cluster.bootstrap = Vec::from_iter(cluster.proxies.iter().map(Proxy::address)).join(",");
        Ok(cluster)
    }

    fn at(address: String, process_ids: Vec<u32>, own: Option<Brokers>) -> Self {
        Self {
            bootstrap: address.clone(),
            direct: address,
            brokers: own.as_ref().map_or(1, Brokers::count),
            process_ids,
            proxies: Vec::new(),
            _own: own,
        }
    }
}
