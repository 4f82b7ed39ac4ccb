//! `/metrics` of a running worker, against what the connector was given to do.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::http::Api;
use integration_tests::{Pipeline, Process, from_script};

use crate::common::*;

/// The series of one connector.
pub struct Scraper {
    pub api: Api,
    pub connector: String,
}

impl Scraper {
    pub fn of(pipeline: &Pipeline, worker: &mut Process) -> Result<Self> {
        Ok(Self {
            api: Api::of(worker)?,
            connector: pipeline.name.clone(),
        })
    }

    fn text(&self) -> Result<String> {
        Ok(self.api.get("/metrics")?.text)
    }

    /// `series` is a name without `db2stream_`, then the values of its labels, with spaces between.
    pub fn value(&self, series: &str) -> Result<f64> {
        let text = self.text()?;
        (self.find(&text, series)?).with_context(|| format!("no {series} in\n{text}"))
    }

    fn find(&self, text: &str, series: &str) -> Result<Option<f64>> {
        let mut words = series.split(' ');
        let name = format!("db2stream_{}{{", words.next().unwrap_or_default());
        let labels: Vec<_> = words.chain([&*self.connector]).collect();
        let has_labels = |line: &str| labels.iter().all(|it| line.contains(&format!("\"{it}\"")));
        let line = text
            .lines()
            .find(|line| line.starts_with(&name) && has_labels(line));
        let value = line.and_then(|line| line.rsplit_once(' '));
        Ok(value.map(|(_, value)| value.parse()).transpose()?)
    }

    /// A series with labels is there only once it has been set.
    pub fn wait_until(
        &self,
        worker: &mut Process,
        series: &str,
        holds: impl Fn(f64) -> bool,
    ) -> Result<()> {
        worker.wait_for(series, |_| {
            let value = self.find(&self.text()?, series)?;
            Ok(value.is_some_and(&holds).then_some(()))
        })
    }

    pub fn expect(&self, worker: &mut Process, expected: &[(&str, f64)]) -> Result<()> {
        for &(series, value) in expected {
            (self.wait_until(worker, series, |found| found == value))
                .with_context(|| format!("it is {:?}, not {value}", self.value(series).ok()))?;
        }
        Ok(())
    }
}

#[test]
fn the_figures_are_those_of_the_topics_and_promtool_accepts_them() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.captured_table("RATES", "ID INTEGER NOT NULL PRIMARY KEY, RATE DECFLOAT")?;
    let letters = format!("{}-dead", pipeline.name);
    pipeline
        .connector
        .set("skipped.operations", "u")
        .set("dead.letter.topic", &letters);
    let accounts = format!("{}.ACCOUNTS", pipeline.schema);
    pipeline
        .connector
        .set("row.filter.tables", &accounts)
        .set(&format!("row.filter.tables.{accounts}"), "ID < 9");
    let mut worker = pipeline.start()?;
    let scraper = Scraper::of(&pipeline, &mut worker)?;
    scraper.expect(
        &mut worker,
        &[
            ("connector_state running", 1.0),
            ("connector_state failed", 0.0),
            ("db2_up", 1.0),
            ("kafka_up", 1.0),
            ("snapshots_total initial completed", 1.0),
            ("snapshot_running initial", 0.0),
            ("snapshot_tables initial", 2.0),
            ("snapshot_tables_completed initial", 2.0),
            ("gaps_total", 0.0),
            ("dead_letters_total", 0.0),
            ("parked_tables", 0.0),
            ("skipped_total failed_change", 0.0),
        ],
    )?;

    let before = db2stream_model::now_ns() as f64 / 1e9;
    pipeline.db2.transaction(&[
        "INSERT INTO $S.ACCOUNTS VALUES (2, 0), (3, 0), (4, 0), (9, 0)",
        "UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID IN (3, 4)",
        "DELETE FROM $S.ACCOUNTS WHERE ID = 1",
        "INSERT INTO $S.RATES VALUES (1, DECFLOAT('NaN'))",
    ])?;
    pipeline.drain(&mut worker)?;
    let mut records = Vec::new();
    for topic in [&pipeline.topic(ACCOUNTS), &pipeline.name, &letters] {
        records.extend(pipeline.broker.read(topic)?);
    }
    let parts = records
        .iter()
        .flat_map(|record| [&record.key, &record.value]);
    let bytes: usize = parts.flatten().map(Vec::len).sum();
    let events = |operation| format!("events_total {accounts} {operation}");
    let position = pipeline.db2.synchpoint("ASNCDC")?.value() as f64;
    scraper.expect(
        &mut worker,
        &[
            (&events("read"), 1.0),
            (&events("create"), 3.0),
            (&events("update"), 2.0),
            (&events("delete"), 1.0),
            ("skipped_total skipped_operation", 2.0),
            ("skipped_total row_filter", 1.0),
            ("dead_letters_total", 1.0),
            ("records_total", records.len() as f64),
            ("record_bytes_total", bytes as f64),
            ("acknowledgement_lag_seconds_count", 1.0),
            ("lag_seconds", 0.0),
            ("queue_records", 0.0),
        ],
    )?;
    scraper.wait_until(&mut worker, "position stored", |stored| stored >= position)?;
    assert!(scraper.value("last_event_timestamp_seconds")? > before - 60.0);

    let file = pipeline.path("metrics.txt");
    fs::write(&file, scraper.text()?)?;
    assert_mentions(
        &scraper.text()?,
        &["process_resident_memory_bytes", "db2stream_build_info"],
    );
    let mut promtool = Command::new(from_script("PROMTOOL")?);
    let checked = promtool
        .args(["check", "metrics"])
        .stdin(File::open(file)?)
        .output()?;
    assert!(checked.status.success(), "{checked:?}");

    let manual = include_str!("../../docs/operations/monitoring.md");
    for line in scraper.text()?.lines() {
        if let Some((name, _)) = line
            .strip_prefix("# TYPE db2stream_")
            .and_then(|rest| rest.split_once(' '))
        {
            assert!(
                manual.contains(&format!("`{name}`")),
                "{name} is not in the manual"
            );
        }
    }
    Ok(())
}

#[test]
fn an_outage_shows_while_it_lasts() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline
        .connector
        .set("retriable.restart.connector.wait.ms", 100);
    let (mut db2, mut kafka) = (pipeline.proxy_for_database()?, pipeline.proxy_for_broker()?);
    db2.up()?;
    kafka.up()?;
    let mut worker = pipeline.start()?;
    let scraper = Scraper::of(&pipeline, &mut worker)?;
    pipeline.drain(&mut worker)?;

    db2.down();
    scraper.expect(
        &mut worker,
        &[("db2_up", 0.0), ("retrying", 1.0), ("kafka_up", 1.0)],
    )?;
    assert!(scraper.value("retries_total")? >= 1.0);
    db2.up()?;
    scraper.expect(&mut worker, &[("db2_up", 1.0), ("retrying", 0.0)])?;

    kafka.down();
    open_account(&mut pipeline, 2)?;
    scraper.expect(
        &mut worker,
        &[("kafka_up", 0.0), ("retrying", 1.0), ("queue_records", 1.0)],
    )?;
    scraper.wait_until(&mut worker, "lag_seconds", |lag| lag > 4.0)?;
    assert!(scraper.value("queue_bytes")? > 0.0);
    kafka.up()?;
    scraper.expect(
        &mut worker,
        &[("kafka_up", 1.0), ("retrying", 0.0), ("lag_seconds", 0.0)],
    )
}

#[test]
fn gaps_and_quarantined_tables_show_until_the_connector_is_deleted() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("quarantine.enabled", true);
    expect_snapshot_and_change(&mut pipeline)?;
    open_account(&mut pipeline, 3)?;
    pipeline.execute("DELETE FROM ASNCDC.CDC_$S_ACCOUNTS")?;

    let mut worker = pipeline.spawn()?;
    let scraper = Scraper::of(&pipeline, &mut worker)?;
    wait_for_complaint(&mut worker, "goes into quarantine")?;
    let parked = format!("table_parked {}.ACCOUNTS", pipeline.schema);
    scraper.expect(
        &mut worker,
        &[
            ("gaps_total", 1.0),
            ("parked_tables", 1.0),
            (&parked, 1.0),
            ("tables quarantined", 1.0),
            ("tables streaming", 0.0),
        ],
    )?;

    let path = format!("/connectors/{}", pipeline.name);
    scraper.api.delete(&path)?.expect(204)?;
    worker.wait_for("its series to go", |_| {
        Ok((!scraper.text()?.contains(&pipeline.name)).then_some(()))
    })
}
