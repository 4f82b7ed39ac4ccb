//! SIGKILL at random moments, beside writers that never pause.

mod one_writer;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use db2stream_model::Error;
use fastrand::Rng;
use integration_tests::{Client, Pipeline, Process, Proxy};
use serde_json::json;

const WRITERS: u32 = 2;
/// Each writer has a range of keys this wide, so that it never meets another's.
const RANGE: u32 = 1_000_000;
const ACCOUNTS_PER_WRITER: u32 = 6000;
/// The writers keep to the accounts that a snapshot sends first and last.
const BUSY_ACCOUNTS: u32 = 300;
const MOST_TRANSACTIONS: u32 = 20_000;

#[test]
fn topics_equal_the_tables_after_kills_during_snapshot_and_streaming() -> Result<()> {
    let seed = std::env::var("CRASH_SEED").map_or(Ok(1), |text| text.parse())?;
    println!("CRASH_SEED={seed}");
    let mut random = Rng::with_seed(seed);
    let mut pipeline = Pipeline::new()?;
    create_bank(&mut pipeline)?;
    (pipeline.connector)
        .set("snapshot.chunk.size", 100)
        .set("snapshot.max.threads", 2);
    let mut link = pipeline.proxy_for_database()?;
    link.up()?;

    let done = AtomicBool::new(false);
    let mut connector = thread::scope(|scope| {
        let mut writers = Vec::new();
        for number in 0..WRITERS {
            let settings = pipeline.database.settings.clone();
            let (schema, random, done) = (pipeline.schema.clone(), random.fork(), &done);
            writers.push(scope.spawn(move || {
                write(
                    Client::open(&settings, &schema)?,
                    number * RANGE,
                    random,
                    done,
                )
            }));
        }
        let connector = kill_repeatedly(&pipeline, &link, &mut random);
        done.store(true, Ordering::Relaxed);
        for writer in writers {
            writer.join().map_err(|_| anyhow!("a writer panicked"))??;
        }
        connector
    })?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;

    assert_topic_equals_table(&mut pipeline, "ACCOUNTS", &["ID", "BALANCE", "HOLDER"])?;
    assert_topic_equals_table(&mut pipeline, "JOURNAL", &["ID", "ACCOUNT"])
}

fn create_bank(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.execute(
        "CREATE TABLE $S.ACCOUNTS \
         (ID INTEGER NOT NULL PRIMARY KEY, BALANCE BIGINT NOT NULL, HOLDER VARCHAR(80))",
    )?;
    for first in (0..WRITERS).map(|number| number * RANGE) {
        let rows: Vec<_> = (first..first + ACCOUNTS_PER_WRITER)
            .map(|id| format!("({id}, 0, 'holder {id:0>70}')"))
            .collect();
        for some in rows.chunks(200) {
            pipeline.execute(&format!(
                "INSERT INTO $S.ACCOUNTS VALUES {}",
                some.join(", ")
            ))?;
        }
    }
    pipeline.register("$S", "ACCOUNTS")?;
    // Nothing overwrites a journal entry, so a lost transaction cannot hide behind a later one.
    pipeline.captured_table(
        "JOURNAL",
        "ID INTEGER NOT NULL PRIMARY KEY, ACCOUNT INTEGER",
    )
}

/// Returns the run that is left alive.
fn kill_repeatedly(pipeline: &Pipeline, link: &Proxy, random: &mut Rng) -> Result<Process> {
    let kill_after = |records: u64, random: &mut Rng| {
        let topic = pipeline.topic("ACCOUNTS");
        let goal = pipeline.broker.count(&topic)? + records;
        let mut connector = pipeline.spawn()?;
        connector.wait_for(&format!("{goal} records"), |_| {
            Ok((pipeline.broker.count(&topic)? >= goal).then_some(()))
        })?;
        thread::sleep(Duration::from_millis(random.u64(..150)));
        connector.kill()
    };

    for _ in 0..3 {
        // Together less than the accounts' megabyte, so the snapshot cannot finish before the kills.
        link.hang_after(random.usize(250_000..300_000));
        kill_after(random.u64(1..500), random)?;
        let offset = pipeline.offset()?;
        anyhow::ensure!(
            offset["snapshot_completed"] == false,
            "not mid-snapshot: {offset}"
        );
    }
    link.hang_after(usize::MAX);
    // Around the end of the snapshot, then in the backlog and in live changes.
    let sent = pipeline.broker.count(&pipeline.topic("ACCOUNTS"))?;
    kill_after(
        u64::from(WRITERS * ACCOUNTS_PER_WRITER) - sent - 500,
        random,
    )?;
    for _ in 0..6 {
        kill_after(random.u64(1..300), random)?;
    }
    pipeline.start()
}

fn write(mut db2: Client, first: u32, mut random: Rng, done: &AtomicBool) -> Result<()> {
    for turn in (0..MOST_TRANSACTIONS).take_while(|_| !done.load(Ordering::Relaxed)) {
        let edge = [0, ACCOUNTS_PER_WRITER - BUSY_ACCOUNTS][random.usize(..2)];
        let id = first + edge + random.u32(..BUSY_ACCOUNTS);
        let (last, fresh) = (id + random.u32(..4), first + RANGE / 2 + turn);
        let delete = |id| format!("DELETE FROM $S.ACCOUNTS WHERE ID = {id}");
        let insert = |id| format!("INSERT INTO $S.ACCOUNTS VALUES ({id}, {turn}, 'new {fresh}')");
        let update = |set| format!("UPDATE $S.ACCOUNTS SET {set} WHERE ID BETWEEN {id} AND {last}");
        let mut statements = match random.u8(..8) {
            0 => vec![insert(fresh)],
            1 => vec![delete(id)],
            2 | 3 => vec![delete(id), insert(id)],
            4 => vec![format!(
                "UPDATE $S.ACCOUNTS SET ID = {fresh} WHERE ID = {id}"
            )],
            5 => vec![delete(last + 1), update("ID = ID + 1")],
            _ => vec![update("BALANCE = BALANCE + 7")],
        };
        let entry = format!("INSERT INTO $S.JOURNAL VALUES ({fresh}, {id})");
        statements.insert(random.usize(..=statements.len()), entry);
        match db2.transaction(&statements) {
            // A deadlock's victim has been rolled back, which is a fair thing to happen.
            Err(error) if error.downcast_ref().is_some_and(Error::is_transient) => {}
            outcome => outcome?,
        }
        thread::sleep(Duration::from_millis(random.u64(..20)));
    }
    Ok(())
}

fn assert_topic_equals_table(pipeline: &mut Pipeline, table: &str, columns: &[&str]) -> Result<()> {
    let sql = format!("SELECT {} FROM $S.{table}", columns.join(", "));
    let mut rows = BTreeMap::new();
    for row in pipeline.db2.query(&sql)? {
        let key = json!({"ID": row[0]}).to_string();
        rows.insert(key, columns.iter().copied().zip(row).collect());
    }
    let applied = pipeline.applied(table)?;
    let differences: BTreeMap<_, _> = (rows.keys().chain(applied.keys()))
        .map(|key| (key, (rows.get(key), applied.get(key))))
        .filter(|(_, (row, applied))| row != applied)
        .take(20)
        .collect();
    assert!(
        differences.is_empty(),
        "{table}, as (table, topic): {differences:?}"
    );
    assert!(
        rows.len() > 50,
        "the writers did too little to prove anything"
    );
    Ok(())
}
