//! Times a takeover beside a new offsets topic, and again after many commits.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use integration_tests::{DEADLINE, Pipeline, Process};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

const TAKEOVERS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1_000_000)]
    commits: u64,
}

pub fn run(options: &Options) -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    // The worst case: all in one partition, whose segments are too large to be compacted.
    let compacted = [("cleanup.policy", "compact")];
    (pipeline.broker).create_topic(pipeline.offsets_topic(), 1, &compacted)?;
    pipeline
        .worker
        .set("exactly.once.source.support", "enabled");
    for table in ["BUSY", "QUIET"] {
        pipeline.captured_table(table, "ID INTEGER NOT NULL PRIMARY KEY")?;
    }
    pipeline.run_to_end()?;
    let mut rows = 0;
    let mut median = |pipeline: &mut Pipeline, count| {
        let times = (0..count).map(|_| take_over(pipeline, &mut rows));
        let mut times = times.collect::<Result<Vec<_>>>()?;
        times.sort();
        anyhow::Ok(times[count / 2].as_secs_f64())
    };
    println!("{:6.2} s  a new topic", median(&mut pipeline, TAKEOVERS)?);
    age(&pipeline, options.commits)?;
    println!(
        "{:6.2} s  the first start, which reads it whole",
        median(&mut pipeline, 1)?
    );
    println!(
        "{:6.2} s  after {} commits",
        median(&mut pipeline, TAKEOVERS)?,
        options.commits
    );
    let sent = pipeline.records("BUSY")?.len();
    ensure!(sent == rows, "{sent} records for {rows} rows");
    Ok(())
}

/// From the start of a process until a committed consumer sees a new row. Then it is killed.
fn take_over(pipeline: &mut Pipeline, rows: &mut usize) -> Result<Duration> {
    *rows += 1;
    pipeline.execute(&format!("INSERT INTO $S.BUSY VALUES ({rows})"))?;
    let start = Instant::now();
    let mut connector: Process = pipeline.spawn()?;
    connector.wait_for("the row", |_| {
        Ok((pipeline.records("BUSY")?.len() >= *rows).then_some(()))
    })?;
    let time = start.elapsed();
    connector.kill().map(|()| time)
}

/// Writes what that many commits would, but in bulk: the offset, and the busy table's record.
fn age(pipeline: &Pipeline, commits: u64) -> Result<()> {
    let (topic, key) = (pipeline.offsets_topic(), pipeline.offset_key());
    let stored = pipeline.broker.read(topic)?;
    let newest = |is_it: &dyn Fn(&[u8]) -> bool| {
        let found = stored
            .iter()
            .rfind(|it| it.key.as_deref().is_some_and(is_it));
        found.and_then(|it| Some((it.partition, it.key.clone()?, it.value.clone()?)))
    };
    let records = [
        newest(&|it| it.ends_with(br#""BUSY"}]"#)).context("the table has no record")?,
        newest(&|it| it == key.as_bytes()).context("there is no offset")?,
    ];
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", pipeline.broker.address())
        .set("enable.idempotence", "true")
        .create()?;
    for commit in 1..=commits {
        for (partition, key, value) in &records {
            let record = BaseRecord::to(topic)
                .partition(*partition)
                .key(key)
                .payload(value);
            producer.send(record).map_err(|(error, _)| error)?;
        }
        if commit.is_multiple_of(20_000) {
            producer.flush(DEADLINE)?;
        }
    }
    producer.flush(DEADLINE)?;
    ensure!(
        pipeline.broker.count(topic)? >= 2 * commits,
        "records are missing"
    );
    Ok(())
}
