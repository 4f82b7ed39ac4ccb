//! Has verify find and repair planted differences in a large table under load.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use integration_tests::{Client, Pipeline, Process};
use serde_json::{Value as Json, json};

/// The rows that change all the time. The planted differences lie above them.
const HOT_KEYS: u64 = 5;
const MISSING: u64 = 11;
const STALE: u64 = 12;
const EXTRA: u64 = 13;
const FIRST_ORDINARY: u64 = 20;
const LONGEST_STEP: Duration = Duration::from_secs(1800);

#[derive(clap::Args)]
pub struct Options {
    /// The size of the table
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(100..))]
    rows: u64,

    /// The most transactions a second that are written meanwhile
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    (pipeline.connector)
        .set(
            "table.include.list",
            format!(r"{}\.ACCOUNTS", pipeline.schema),
        )
        .set("signal.enabled.channels", "kafka")
        .set("signal.poll.interval.ms", 100)
        .set("topic.creation.default.partitions", 3)
        .set("topic.creation.default.replication.factor", 1);
    pipeline.worker.set("producer.compression.type", "lz4");
    fill(&mut pipeline, options.rows)?;
    let mut connector = pipeline.spawn()?;
    await_step("the snapshot", || {
        ensure!(connector.ended()?.is_none(), "{}", connector.describe());
        Ok(connector.log().contains("streaming from"))
    })?;
    pipeline.drain(&mut connector)?;
    plant(&mut pipeline, &mut connector)?;

    pipeline.execute("CALL SIM.CAPTURE_LAG(300)")?;
    let (stop, database, schema) = (
        AtomicBool::new(false),
        pipeline.database.settings.clone(),
        &pipeline.schema,
    );
    thread::scope(|scope| {
        let load = scope.spawn(|| write_load(Client::open(&database, schema)?, options, &stop));
        let audited = audit(&pipeline);
        stop.store(true, Relaxed);
        let transactions = load.join().map_err(|_| anyhow!("the writer panicked"))??;
        println!("{transactions} transactions were written meanwhile.");
        audited
    })?;
    connector.terminate()?;
    let mut topics = pipeline.broker.topics()?;
    topics.retain(|topic| topic.starts_with(&pipeline.name));
    pipeline.broker.delete_topics(&topics)
}

fn fill(pipeline: &mut Pipeline, rows: u64) -> Result<()> {
    let columns = "ID BIGINT NOT NULL PRIMARY KEY, OWNER VARCHAR(40) NOT NULL, IBAN CHAR(22), \
                   BALANCE DECIMAL(15, 2) NOT NULL, OPENED DATE, CHANGED TIMESTAMP";
    for sql in [
        format!("CREATE TABLE $S.ACCOUNTS ({columns})"),
        format!("CREATE TABLE $S.TEMPLATE ({columns})"),
        "INSERT INTO $S.TEMPLATE VALUES \
         (1, 'First Example Ltd', 'XX00123456789012345678', 1234.56, '2020-01-02', '2024-05-06-07.08.09.123456'), \
         (2, 'Second Example AG', NULL, -0.05, '1999-12-31', NULL)"
            .into(),
        format!("CALL SIM.LOAD('$S', 'ACCOUNTS', '$S', 'TEMPLATE', {rows}, 10000)"),
    ] {
        pipeline.execute(&sql)?;
    }
    pipeline.register("$S", "ACCOUNTS")
}

/// Three changes that the connector cannot know of.
fn plant(pipeline: &mut Pipeline, connector: &mut Process) -> Result<()> {
    pipeline.execute(&format!("DELETE FROM $S.ACCOUNTS WHERE ID = {MISSING}"))?;
    pipeline.drain(connector)?;
    connector.terminate()?;
    for sql in [
        "UPDATE ASNCDC.IBMSNAP_REGISTER SET STATE = 'I' WHERE SOURCE_TABLE = 'ACCOUNTS'".into(),
        format!("INSERT INTO $S.ACCOUNTS (ID, OWNER, BALANCE) VALUES ({MISSING}, 'Unseen', 1)"),
        format!("UPDATE $S.ACCOUNTS SET BALANCE = BALANCE + 0.01 WHERE ID = {STALE}"),
        format!("DELETE FROM $S.ACCOUNTS WHERE ID = {EXTRA}"),
        "UPDATE ASNCDC.IBMSNAP_REGISTER SET STATE = 'A' WHERE SOURCE_TABLE = 'ACCOUNTS'".into(),
    ] {
        pipeline.execute(&sql)?;
    }
    *connector = pipeline.start()?;
    Ok(())
}

/// Each transaction changes a hot row, and updates, deletes, inserts or renumbers another.
fn write_load(mut db2: Client, options: &Options, stop: &AtomicBool) -> Result<u32> {
    let (mut random, start, mut done) = (fastrand::Rng::with_seed(7), Instant::now(), 0);
    while !stop.load(Relaxed) {
        let (hot, old) = (
            random.u64(1..=HOT_KEYS),
            random.u64(FIRST_ORDINARY..=options.rows),
        );
        let new = options.rows + 1 + u64::from(done);
        let pay = |id| format!("UPDATE $S.ACCOUNTS SET BALANCE = BALANCE + 1 WHERE ID = {id}");
        let other = match random.u8(..4) {
            0 => format!("DELETE FROM $S.ACCOUNTS WHERE ID = {old}"),
            1 => format!("INSERT INTO $S.ACCOUNTS (ID, OWNER, BALANCE) VALUES ({new}, 'New', 0)"),
            2 => format!("UPDATE $S.ACCOUNTS SET ID = {new} WHERE ID = {old}"),
            _ => pay(old),
        };
        db2.transaction(&[pay(hot), other])?;
        done += 1;
        thread::sleep(
            (Duration::from_secs(done.into()) / options.rate).saturating_sub(start.elapsed()),
        );
    }
    Ok(done)
}

fn audit(pipeline: &Pipeline) -> Result<()> {
    let planted = [("missing", MISSING), ("stale", STALE), ("extra", EXTRA)];
    let planted =
        Json::from_iter(planted.map(|(kind, id)| (kind, json!([json!({"ID": id}).to_string()]))));
    println!("| Command | Rows | Keys in flight | Found | Seconds | CPU seconds | Peak memory |");
    println!("|---|---|---|---|---|---|---|");
    let found = verify(pipeline, &[], 1)?;
    ensure!(
        listed(&found["found"]) == planted,
        "not the planted keys: {found:#}"
    );
    let repaired = verify(pipeline, &["--repair"], 0)?;
    let is_repaired = listed(&repaired["found"]) == planted && repaired["verdict"] == "repaired";
    ensure!(
        is_repaired,
        "not the planted keys, or not repaired: {repaired:#}"
    );
    let clean = verify(pipeline, &[], 0)?;
    ensure!(
        clean["verdict"] == "clean",
        "not clean after the repair: {clean:#}"
    );
    Ok(())
}

/// Runs verify, prints its row of the table, and returns the topic's report.
fn verify(pipeline: &Pipeline, flags: &[&str], exit_code: i32) -> Result<Json> {
    let start = Instant::now();
    let mut process = Process::spawn(pipeline.command("verify")?.arg("--json").args(flags))?;
    let mut usage = process.usage()?;
    await_step("verify", || {
        usage = process.usage().unwrap_or(usage);
        Ok(process.ended()?.is_some())
    })?;
    let seconds = start.elapsed().as_secs_f64();
    let output = process.output();
    (process.expect_exit(exit_code)).map_err(|error| error.context(output.clone()))?;
    let topic = output.parse::<Json>()?["connectors"][0]["topics"][0].take();
    ensure!(topic["not_judged"] == json!([]), "not judged: {output}");
    ensure!(
        topic["in_flight"].as_u64() > Some(0),
        "there was no load: {output}"
    );
    println!(
        "| `{}` | {} | {} | {} | {seconds:.1} | {:.1} | {} MB |",
        [&["verify"], flags].concat().join(" "),
        topic["rows"],
        topic["in_flight"],
        listed(&topic["found"]).as_object().map_or(0, |kinds| {
            kinds
                .values()
                .filter_map(Json::as_array)
                .map(Vec::len)
                .sum()
        }),
        usage.cpu_seconds,
        usage.peak_rss_bytes / 1_000_000
    );
    Ok(topic)
}

/// The keys of each kind that has any.
fn listed(findings: &Json) -> Json {
    let kinds = findings.as_object().into_iter().flatten();
    let found = kinds.filter(|(_, kind)| kind["count"] != 0);
    found
        .map(|(name, kind)| (name, kind["keys"].clone()))
        .collect()
}

/// A large table takes longer than a test may wait.
fn await_step(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(
            start.elapsed() < LONGEST_STEP,
            "timed out waiting for {what}"
        );
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
