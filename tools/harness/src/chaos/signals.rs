//! An incremental snapshot beside the workload and the other faults.

use anyhow::{Context, Result};
use integration_tests::Pipeline;

use super::bank::{ACCOUNTS, JOURNAL, SCHEMA};
use super::run::Run;

const TABLES: [&str; 2] = [ACCOUNTS, JOURNAL];

pub fn create_signal_table(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.execute("CREATE TABLE OPS.SIGNALS (ID VARCHAR(64) NOT NULL PRIMARY KEY, TYPE VARCHAR(32), DATA VARCHAR(2048))")?;
    pipeline.register("OPS", "SIGNALS")?;
    let topic = notification_topic(pipeline);
    pipeline
        .connector
        .set("signal.data.collection", "OPS.SIGNALS")
        .set("notification.enabled.channels", "sink")
        .set("notification.sink.topic.name", topic);
    Ok(())
}

fn notification_topic(pipeline: &Pipeline) -> String {
    format!("{}-notifications", pipeline.name)
}

impl Run {
    pub fn signal_incremental_snapshot(&mut self) -> Result<()> {
        self.bank.history.signalled.extend(TABLES);
        let tables = TABLES.map(|table| format!("{SCHEMA}.{table}"));
        let data = serde_json::json!({"data-collections": tables, "type": "incremental"});
        self.execute(&format!(
            "insert into OPS.SIGNALS values ('audit', 'execute-snapshot', '{data}')"
        ))
    }

    /// Keeps the workload going for a while, since the snapshot may have only just begun.
    pub fn wait_for_incremental_snapshot(&mut self) -> Result<()> {
        if self.bank.history.signalled.is_empty() {
            return Ok(());
        }
        for _ in 0..3 {
            self.settle()?;
            self.work()?;
        }
        let topic = notification_topic(&self.pipeline);
        let (broker, connector) = (&self.pipeline.broker, self.instances.last_mut());
        let connector = &mut connector.context("no connector was started")?.process;
        connector.wait_for("the end of the incremental snapshot", |_| {
            for record in broker.read(&topic)? {
                let notice = record.value_json()?;
                if notice["aggregate_type"] == "Incremental Snapshot"
                    && notice["type"] == "COMPLETED"
                {
                    return Ok(Some(()));
                }
            }
            Ok(None)
        })
    }
}
