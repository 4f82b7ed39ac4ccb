//! Whether the brokers can be trusted with exactly-once.

use std::collections::HashMap;

use db2stream_kafka::Inspector;
use db2stream_model::Result;

use crate::finding::{Check, Finding};
use crate::report::{Report, counted};

const LOG_REPLICAS: &str = "transaction.state.log.replication.factor";
/// Brokers do not tell their version, but this setting came with 4.3.
const SETTING_OF_4_3: &str = "cordoned.log.dirs";

pub(super) fn check(kafka: &Inspector, report: &mut Report) -> Result<()> {
    let (settings, brokers) = (kafka.broker_settings()?, kafka.broker_count());
    // Kafka creates its transaction log at the first use, and waits for enough brokers to do so.
    if let Some(factor) = number(&settings, LOG_REPLICAS)
        && factor > brokers as i64
        && !kafka.has_topic("__transaction_state")
    {
        let message = format!(
            "exactly-once needs transactions, but {LOG_REPLICAS} is {factor} with {}",
            counted(brokers, "broker")
        );
        let remedy = format!(
            "Start more brokers, or lower {LOG_REPLICAS} and transaction.state.log.min.isr on them."
        );
        report.add(Finding::error(Check::Kafka, message, remedy));
    }
    if settings.contains_key(SETTING_OF_4_3) {
        report.add(Finding::warning(
            Check::Kafka,
            "this is Kafka 4.3 or later, which can lose a committed transaction while a partition has \
             no leader, unless it has a fix for KAFKA-20734",
            "Use Kafka 4.2.2, or a single worker without exactly-once. Otherwise run `db2stream verify` \
             after each such outage.",
        ));
    }
    Ok(())
}

pub(super) fn number(settings: &HashMap<String, String>, name: &str) -> Option<i64> {
    settings.get(name)?.parse().ok()
}
