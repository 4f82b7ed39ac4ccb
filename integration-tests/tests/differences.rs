//! The comparison that the connector's repairs are built on, called directly.

mod changed_keys;
mod look_ups;

use anyhow::{Context, Result};
use db2stream_config::{ConnectorSettings, Purpose};
use db2stream_db2::{Connection, SourceTable};
use db2stream_model::{Error, Shutdown, TableId, Value};
use db2stream_verify::{Counts, Fix, Outcome, Subject, find_differences};
use integration_tests::{Pipeline, Process, Registry};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::{Value as Json, json};

use crate::common::{ACCOUNTS, with_accounts};
use crate::verify::{UNWRAP, unseen};

const HOLD_CAPTURE: &str = "CALL SIM.CAPTURE_LAG(600000)";

fn settings(pipeline: &Pipeline) -> Result<ConnectorSettings> {
    // This writes the files.
    pipeline.command("verify")?;
    let files = ["worker.properties", "connector.json"].map(|file| pipeline.path(file));
    let mut loaded = db2stream_config::load(&files, &[], &Default::default(), Purpose::Run)?;
    loaded.connectors.pop().context("no connector")
}

fn connect(pipeline: &Pipeline) -> Result<Connection> {
    Ok(Connection::open(
        &pipeline.database.settings,
        &Shutdown::default(),
    )?)
}

fn load(pipeline: &Pipeline, table: &str, stored_key: Option<&[String]>) -> Result<SourceTable> {
    let (id, filter) = (
        TableId::new(&pipeline.schema, table),
        settings(pipeline)?.tables,
    );
    SourceTable::load(
        &mut connect(pipeline)?,
        &Default::default(),
        &id,
        &filter,
        stored_key,
    )?
    .context("no table")
}

#[derive(Default)]
struct Request<'a> {
    /// The first is the subject.
    tables: &'a [&'a str],
    unloaded: &'a [TableId],
    key_changed: bool,
    /// A running connector, and statements that are committed before each wait for it.
    live: Option<(&'a mut Process, &'a [&'a str])>,
}

/// The subject's outcome, and each difference as its target, kind and key.
fn find(pipeline: &mut Pipeline, mut request: Request<'_>) -> Result<(Outcome, Vec<String>)> {
    let tables = request.tables.iter().map(|name| load(pipeline, name, None));
    let (tables, settings) = (tables.collect::<Result<Vec<_>>>()?, settings(pipeline)?);
    let (slot, key_changed) = (0, request.key_changed);
    let mut catch_up = || {
        let Some((connector, writes)) = &mut request.live else {
            return Ok(());
        };
        let written = pipeline.db2.transaction(writes);
        (written.and_then(|()| pipeline.execute("CALL SIM.CAPTURE_LAG(0)")))
            .and_then(|()| pipeline.drain(connector))
            .and_then(|()| pipeline.execute(HOLD_CAPTURE))
            .map_err(|error| Error::permanent(format!("{error:#}"), ""))
    };
    let subjects = [Subject {
        slot,
        key_changed,
        remaining: None,
    }];
    let shutdown = Shutdown::default();
    let unloaded = request.unloaded;
    let mut found = find_differences(
        &settings,
        &tables,
        unloaded,
        (&subjects, std::time::Duration::MAX),
        &mut catch_up,
        &shutdown,
    )?;
    let read = move || {
        let mut lines = Vec::new();
        while let Some(difference) = found.next_difference()? {
            assert_eq!(difference.slot, slot);
            let fix = match difference.fix {
                Fix::Row(key) => format!("row {key}"),
                Fix::Delete(key) => format!("delete {key}"),
                Fix::Tombstone {
                    topic,
                    partition,
                    key,
                    ..
                } => {
                    format!("tombstone {topic} {partition} {}", key.escape_ascii())
                }
            };
            lines.push(format!("{} {fix}", difference.target));
        }
        Ok((found.outcome(slot), lines))
    };
    // The connector reads them on another thread than the one that found them.
    std::thread::spawn(read)
        .join()
        .ok()
        .context("the reader panicked")?
}

fn of<'a>(tables: &'a [&'a str]) -> Request<'a> {
    Request {
        tables,
        ..Request::default()
    }
}

fn counted(rows: u64, deletes: u64, unresolved: u64) -> Outcome {
    Outcome::Compared(Counts {
        rows,
        deletes,
        unresolved,
        ..Counts::default()
    })
}

fn nothing() -> (Outcome, Vec<String>) {
    (counted(0, 0, 0), Vec::new())
}

#[test]
fn nothing_differs_under_writes_a_lagging_capture_a_filter_masks_and_changed_columns() -> Result<()>
{
    let mut pipeline = Pipeline::simulated()?;
    let columns =
        "A INTEGER NOT NULL, B CHAR(3) NOT NULL, N INTEGER, SECRET VARCHAR(9), OLD INTEGER";
    pipeline.captured_table("T", &format!("{columns}, PRIMARY KEY (A, B)"))?;
    let rows = (0..20).map(|n| format!("({}, '{}', {n}, 'x', 1)", n / 4, n % 4));
    pipeline.execute(&format!(
        "INSERT INTO $S.T VALUES {}",
        Vec::from_iter(rows).join(", ")
    ))?;
    let table = format!("{}.T", pipeline.schema);
    (pipeline.connector)
        .set("snapshot.chunk.size", 3)
        .set("column.mask.with.3.chars", r".*SECRET")
        .set("row.filter.tables", &table)
        .set(&format!("row.filter.tables.{table}"), "N <> 7");
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    pipeline.execute(HOLD_CAPTURE)?;
    let writes = [
        "UPDATE $S.T SET N = N + 100 WHERE A = 0",
        "DELETE FROM $S.T WHERE A = 2",
    ];
    pipeline.db2.transaction(&writes)?;
    let live = Some((&mut connector, &writes[..]));
    assert_eq!(
        find(&mut pipeline, Request { live, ..of(&["T"]) })?,
        nothing()
    );

    connector.terminate()?;
    for change in [
        "DROP COLUMN OLD",
        "ADD COLUMN NOTE VARCHAR(5)",
        "ADD COLUMN LEVEL SMALLINT DEFAULT 3",
        "ADD COLUMN NEW_SECRET VARCHAR(5)",
        "ADD COLUMN PRICE DECIMAL(9, 2) NOT NULL DEFAULT 1.5",
        "ADD COLUMN CODE CHAR(4) NOT NULL DEFAULT 'ab'",
        "ADD COLUMN BLANK CHAR(4) NOT NULL WITH DEFAULT",
        "ADD COLUMN ZERO INTEGER NOT NULL WITH DEFAULT",
        "ADD COLUMN RATE DECFLOAT DEFAULT 3.14",
        "ADD COLUMN SINCE TIMESTAMP NOT NULL DEFAULT CURRENT TIMESTAMP",
        "ALTER COLUMN LEVEL SET DEFAULT 4",
    ] {
        pipeline.execute(&format!("ALTER TABLE $S.T {change}"))?;
        assert_eq!(find(&mut pipeline, of(&["T"]))?, nothing(), "{change}");
    }
    Ok(())
}

#[test]
fn missing_stale_and_extra_keys_are_found_for_each_target_and_checked_in_one_statement()
-> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let (table, large) = (
        format!("{}.ACCOUNTS", pipeline.schema),
        pipeline.topic("LARGE"),
    );
    (pipeline.connector)
        .set("targets", "large")
        .set("targets.large.table.include.list", table)
        .set("targets.large.topic.name", large)
        .set("targets.large.row.filter", "BALANCE >= 200")
        .set("targets.large.transforms", "unwrap")
        .set("targets.large.transforms.unwrap.type", UNWRAP);
    let before_any_topic = find(&mut pipeline, of(&[ACCOUNTS]))?;
    assert_eq!(
        before_any_topic,
        (counted(1, 0, 0), vec!["0 row i1".into()])
    );
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (2, 200), (3, 300), (5, 500)")?;
    pipeline.run_to_end()?;
    let changes = [
        "UPDATE $S.ACCOUNTS SET BALANCE = 0 WHERE ID = 2",
        "DELETE FROM $S.ACCOUNTS WHERE ID = 3",
        "INSERT INTO $S.ACCOUNTS VALUES (4, 400)",
    ];
    unseen(&mut pipeline, ACCOUNTS, &changes)?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let (outcome, found) = find(&mut pipeline, of(&[ACCOUNTS]))?;
    let own = ["0 delete i3", "0 row i2", "0 row i4"];
    assert_eq!(
        found,
        [own, ["1 delete i2", "1 delete i3", "1 row i4"]].concat()
    );
    assert_eq!(outcome, counted(3, 3, 0));
    let look_ups = "SELECT SUM(EXECUTIONS) FROM SIM.STATEMENTS WHERE TEXT LIKE '%ACCOUNTS%\"ID\" IN (?%' AND TEXT NOT LIKE '%SUM%'";
    assert_eq!(pipeline.db2.query(look_ups)?, [[json!(2)]]);

    pipeline.connector.set("skipped.operations", "d");
    let (_, found) = find(&mut pipeline, of(&[ACCOUNTS]))?;
    assert_eq!(found, ["0 row i2", "0 row i4", "1 row i4"]);
    Ok(())
}

fn route_east_and_west(pipeline: &mut Pipeline, keys: [&str; 2]) -> Result<()> {
    for (table, key) in ["EAST", "WEST"].into_iter().zip(keys) {
        pipeline.captured_table(
            table,
            &format!("{key} INTEGER NOT NULL PRIMARY KEY, N INTEGER"),
        )?;
        pipeline.execute(&format!(
            "INSERT INTO $S.{table} VALUES (1, 1), (2, 2), (3, 3)"
        ))?;
    }
    let topic = pipeline.topic("ALL");
    (pipeline.connector)
        .set("transforms", "route")
        .set(
            "transforms.route.type",
            "org.apache.kafka.connect.transforms.RegexRouter",
        )
        .set("transforms.route.regex", ".*(EAST|WEST)")
        .set("transforms.route.replacement", topic);
    Ok(())
}

#[test]
fn in_a_shared_topic_only_the_subjects_own_keys_differ() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    route_east_and_west(&mut pipeline, ["E", "W"])?;
    pipeline.run_to_end()?;
    for table in ["EAST", "WEST"] {
        let changes = [
            format!("UPDATE $S.{table} SET N = 0 WHERE N = 1"),
            format!("DELETE FROM $S.{table} WHERE N = 2"),
        ];
        unseen(&mut pipeline, table, &[&changes[0], &changes[1]])?;
    }
    let source = json!({"name": "another", "schema": pipeline.schema, "table": "EAST"});
    let value = json!({"after": {"E": 9}, "source": source, "op": "c"});
    (pipeline.broker).write(&pipeline.topic("ALL"), r#"{"E":9}"#, &value.to_string())?;

    let expected = (
        counted(1, 1, 0),
        vec!["0 delete i2".into(), "0 row i1".into()],
    );
    assert_eq!(find(&mut pipeline, of(&["EAST", "WEST"]))?, expected);
    let unloaded = &[TableId::new(&pipeline.schema, "WEST")];
    assert_eq!(
        find(
            &mut pipeline,
            Request {
                unloaded,
                ..of(&["EAST"])
            }
        )?,
        expected
    );
    Ok(())
}

#[test]
fn a_flattened_key_in_a_routed_topic_may_be_anothers_and_is_not_deleted() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    route_east_and_west(&mut pipeline, ["E", "W"])?;
    (pipeline.connector)
        .set("transforms", "unwrap,route")
        .set("transforms.unwrap.type", UNWRAP);
    pipeline.run_to_end()?;
    (pipeline.broker).write(&pipeline.topic("ALL"), r#"{"E":9}"#, r#"{"E":9,"N":9}"#)?;
    assert_eq!(
        find(&mut pipeline, of(&["EAST", "WEST"]))?,
        (counted(0, 0, 1), Vec::new())
    );
    Ok(())
}

#[test]
fn a_refusal_makes_the_comparison_impossible_and_a_lock_timeout_puts_it_off() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.execute("CALL SIM.FAIL('%BALANCE%ACCOUNTS%', 1, -551, '42501')")?;
    let (outcome, _) = find(&mut pipeline, of(&[ACCOUNTS]))?;
    let is_refused =
        matches!(&outcome, Outcome::Impossible(why) if why.starts_with("the rows cannot be read"));
    assert!(is_refused, "{outcome:?}");
    pipeline.execute("CALL SIM.FAIL('%BALANCE%ACCOUNTS%', 1, -911, '40001')")?;
    let (outcome, _) = find(&mut pipeline, of(&[ACCOUNTS]))?;
    assert!(matches!(outcome, Outcome::Busy(_)), "{outcome:?}");
    Ok(())
}

#[test]
fn a_registry_that_refuses_the_login_fails_the_comparison() -> Result<()> {
    let (mut pipeline, registry) = (with_accounts(Pipeline::simulated()?)?, Registry::start()?);
    pipeline.use_avro(&registry.url());
    pipeline.run_to_end()?;
    registry.require_login("user:password");
    let failure = find(&mut pipeline, of(&[ACCOUNTS])).err();
    let error = failure.as_ref().and_then(|it| it.downcast_ref::<Error>());
    assert!(error.is_some_and(Error::is_login_refused), "{failure:?}");
    Ok(())
}

#[test]
fn a_topic_that_has_lost_its_oldest_records_says_so() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    let topic = pipeline.topic(ACCOUNTS);
    pipeline.broker.create_topic(&topic, 1, &[])?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (2, 200)")?;
    pipeline.run_to_end()?;
    let admin: AdminClient<_> = ClientConfig::new()
        .set("bootstrap.servers", pipeline.broker.address())
        .create()?;
    let mut starts = TopicPartitionList::new();
    starts.add_partition_offset(&topic, 0, Offset::Offset(1))?;
    futures_executor::block_on(admin.delete_records(&starts, &AdminOptions::new()))?;
    let counts = Counts {
        rows: 1,
        topic_has_forgotten: true,
        forgotten_rows: 1,
        ..Counts::default()
    };
    let expected = (Outcome::Compared(counts), vec!["0 row i1".into()]);
    assert_eq!(find(&mut pipeline, of(&[ACCOUNTS]))?, expected);
    Ok(())
}

#[test]
fn a_chunk_does_not_end_on_a_key_that_db2_would_not_take_back() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table("T", "C VARCHAR(3) NOT NULL PRIMARY KEY")?;
    for key in ["a", "b\x1A", "c\x1A", "d\x1A", "e", "f\x1A", "g", "h\x1A"] {
        (pipeline.db2).execute_with(
            "INSERT INTO $S.T VALUES (?)",
            &[Value::Text(key.as_bytes())],
        )?;
    }
    pipeline.run_to_end()?;
    pipeline.connector.set("snapshot.chunk.size", 2);
    let _connector = pipeline.start()?;
    let mut verify = Process::spawn(pipeline.command("verify")?.arg("--json"))?;
    verify.expect_exit(0)?;
    let report: Json = verify.output().parse()?;
    assert_eq!(report["connectors"][0]["topics"][0]["rows"], 8);
    Ok(())
}
