//! Whether the brokers are enough for transactions.

use std::collections::HashMap;

use db2stream_kafka::Inspector;
use db2stream_model::Result;

use crate::finding::{Check, Finding};
use crate::report::{Report, counted};

const LOG_REPLICAS: &str = "transaction.state.log.replication.factor";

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
    Ok(())
}

pub(super) fn number(settings: &HashMap<String, String>, name: &str) -> Option<i64> {
    settings.get(name)?.parse().ok()
}
