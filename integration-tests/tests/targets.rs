//! Further targets, dead letters, and the sending side's errors that quarantine a table.

use anyhow::Result;
use integration_tests::{Message, Pipeline, Process, Registry, Uncommitted};
use serde_json::{Value as Json, json};

use crate::common::*;

const AVRO: &str = "io.confluent.connect.avro.AvroConverter";

/// Customers, of whom 1 is in the EU and 2 in the US, beside the accounts.
fn customers() -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.captured_table(
        "CUSTOMERS",
        "ID INTEGER NOT NULL PRIMARY KEY, REGION CHAR(2), IBAN VARCHAR(30), PIN INTEGER",
    )?;
    pipeline
        .execute("INSERT INTO $S.CUSTOMERS VALUES (1, 'EU', 'DE01', 11), (2, 'US', 'DE02', 22)")?;
    pipeline.wait_for_capture()?;
    Ok(pipeline)
}

/// Adds a target for the customers. `$S` in a value stands for the schema.
fn add_target(pipeline: &mut Pipeline, name: &str, keys: &[(&str, &str)]) {
    let names = pipeline.connector.get("targets").unwrap_or_default();
    let names = format!("{names},{name}");
    pipeline.connector.set("targets", names);
    for (key, value) in [("table.include.list", "$S.CUSTOMERS")].iter().chain(keys) {
        let value = value
            .replace("$S", &pipeline.schema)
            .replace("$N", &pipeline.name);
        pipeline
            .connector
            .set(&format!("targets.{name}.{key}"), value);
    }
}

fn topic_of(pipeline: &Pipeline, target: &str) -> String {
    format!("{}.{target}.{}.CUSTOMERS", pipeline.name, pipeline.schema)
}

fn values(pipeline: &Pipeline, topic: &str) -> Result<Vec<Json>> {
    pipeline
        .broker
        .read(topic)?
        .iter()
        .map(Message::value_json)
        .collect()
}

fn steps(pipeline: &Pipeline, topic: &str) -> Result<String> {
    let step = |record: &Message| Ok(step(&record.key_json()?, &record.value_json()?));
    let steps: Result<Vec<_>> = pipeline.broker.read(topic)?.iter().map(step).collect();
    Ok(steps?.join(" "))
}

fn tail(pipeline: &Pipeline) -> Result<Vec<Json>> {
    let mut tail = Process::spawn(pipeline.command("tail")?.arg("--until-idle"))?;
    tail.expect_exit(0)?;
    let lines: Result<_, _> = tail.output().lines().map(serde_json::from_str).collect();
    Ok(lines?)
}

#[test]
fn each_target_has_its_rows_columns_and_form_behind_one_offset() -> Result<()> {
    let mut pipeline = customers()?;
    let (schema, flat) = (pipeline.schema.clone(), format!("{}-flat", pipeline.name));
    pipeline
        .connector
        .set("column.exclude.list", format!("{schema}.CUSTOMERS.PIN"))
        .set(
            "column.mask.with.3.chars",
            format!("{schema}.CUSTOMERS.IBAN"),
        )
        .set("provide.transaction.metadata", true)
        .set("topic.creation.default.replication.factor", 1)
        .set("topic.creation.default.partitions", 1)
        .set("topic.creation.groups", "flat")
        .set("topic.creation.flat.include", &flat)
        .set("topic.creation.flat.retention.ms", 86_400_000);
    add_target(&mut pipeline, "eu", &[("row.filter", "REGION = 'EU'")]);
    add_target(
        &mut pipeline,
        "flat",
        &[
            ("topic.name", &flat),
            ("column.include.list", "$S.CUSTOMERS.(ID|IBAN|PIN)"),
            ("skipped.operations", "d"),
            ("transforms", "unwrap"),
            (
                "transforms.unwrap.type",
                "io.debezium.transforms.ExtractNewRecordState",
            ),
        ],
    );
    let mut connector = pipeline.start()?;
    pipeline.db2.transaction(&[
        "UPDATE $S.CUSTOMERS SET REGION = 'US' WHERE ID = 1",
        "UPDATE $S.CUSTOMERS SET REGION = 'EU' WHERE ID = 2",
    ])?;
    pipeline.drain(&mut connector)?;
    connector.kill()?;
    pipeline.execute("DELETE FROM $S.CUSTOMERS WHERE ID = 2")?;
    let connector = pipeline.run_to_end()?;
    assert_eq!(connector.complaints(), [""; 0]);

    let eu = topic_of(&pipeline, "eu");
    assert_eq!(
        steps(&pipeline, &pipeline.topic("CUSTOMERS"))?,
        "r1 r2 u1 u2 d2 t2"
    );
    assert_eq!(steps(&pipeline, &eu)?, "r1 d1 t1 c2 d2 t2");
    let entered = &values(&pipeline, &eu)?[3];
    assert_eq!(
        entered["after"],
        json!({"ID": 2, "REGION": "EU", "IBAN": "***"})
    );
    assert_eq!(entered["source"]["name"], pipeline.name);
    assert_eq!(entered["transaction"], Json::Null);
    assert_eq!(
        values(&pipeline, &flat)?,
        [1, 2, 1, 2].map(|id| json!({"ID": id, "IBAN": "***"}))
    );
    assert_eq!(
        pipeline.broker.topic_config(&flat)?["retention.ms"],
        "86400000"
    );

    let transactions = values(&pipeline, &format!("{}.transaction", pipeline.name))?;
    let counts: Json = transactions
        .iter()
        .map(|record| record["event_count"].clone())
        .collect();
    assert_eq!(counts, json!([null, 2, null, 1]));
    assert_eq!(
        pipeline.broker.count(&pipeline.name)?,
        2,
        "one schema change for each table"
    );
    let mut topics = pipeline.broker.topics()?;
    topics.retain(|topic| topic.contains(&format!("{}.eu", pipeline.name)));
    assert_eq!(topics, [eu].into());
    Ok(())
}

#[test]
fn an_avro_target_has_subjects_of_its_own_and_tail_prints_it_in_hex() -> Result<()> {
    let (mut pipeline, registry) = (customers()?, Registry::start()?);
    pipeline.connector.set("heartbeat.interval.ms", 3_600_000);
    add_target(
        &mut pipeline,
        "lake",
        &[
            ("value.converter", AVRO),
            ("value.converter.schema.registry.url", &registry.url()),
            ("column.exclude.list", "$S.CUSTOMERS.IBAN"),
        ],
    );
    let (lake, lines) = (topic_of(&pipeline, "lake"), tail(&pipeline)?);
    let on =
        |topic: &str| -> Vec<_> { lines.iter().filter(|line| line["topic"] == topic).collect() };
    let text = |line: &Json, part: &str| line[part].as_str().unwrap_or_default().to_owned();
    assert_eq!(on(&lake).len(), 2);
    assert_eq!(text(on(&lake)[0], "key"), r#"{"ID":1}"#);
    assert!(text(on(&lake)[0], "value").starts_with("00000000"));
    assert_mentions(
        &text(on(&pipeline.topic("CUSTOMERS"))[0], "value"),
        &["DE01"],
    );
    assert_eq!(
        on(&format!("__debezium-heartbeat.{}", pipeline.name)).len(),
        1
    );

    let [subject] = &registry.subjects()[..] else {
        anyhow::bail!("the subjects are {:?}", registry.subjects());
    };
    assert_eq!(subject.subject, format!("{lake}-value"));
    assert!(subject.schema.contains("REGION") && !subject.schema.contains("IBAN"));
    Ok(())
}

#[test]
fn an_inherited_router_cannot_join_a_target_with_the_tables_own_topic() -> Result<()> {
    let mut pipeline = customers()?;
    let routed = format!("{}-CUSTOMERS", pipeline.name);
    pipeline
        .connector
        .set("transforms", "short")
        .set(
            "transforms.short.type",
            "org.apache.kafka.connect.transforms.RegexRouter",
        )
        .set("transforms.short.regex", r".*\.(\w+)")
        .set(
            "transforms.short.replacement",
            format!("{}-$1", pipeline.name),
        );
    add_target(&mut pipeline, "eu", &[]);
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &["target eu", "would both use", &routed]);
    assert_eq!(pipeline.broker.count(&routed)?, 0);
    Ok(())
}

#[test]
fn headers_name_the_user_and_the_unit_of_work_on_every_target() -> Result<()> {
    let mut pipeline = customers()?;
    pipeline.connector.set("transaction.headers.enabled", true);
    add_target(&mut pipeline, "copy", &[]);
    let mut connector = pipeline.start()?;
    pipeline.execute("DELETE FROM $S.CUSTOMERS WHERE ID = 1")?;
    pipeline.drain(&mut connector)?;
    let newest = "SELECT IBMSNAP_AUTHID, IBMSNAP_UOWID FROM ASNCDC.IBMSNAP_UOW \
                  ORDER BY IBMSNAP_COMMITSEQ DESC FETCH FIRST 1 ROW ONLY";
    let row = pipeline.db2.query(newest)?.remove(0);
    let [user, unit] = [0, 1].map(|cell| row[cell].as_str().map(|text| text.trim().to_lowercase()));
    assert!(user.is_some() && unit.is_some());
    for topic in [pipeline.topic("CUSTOMERS"), topic_of(&pipeline, "copy")] {
        let headers = |record: &Message| {
            ["__db2.authid", "__db2.uowid"].map(|name| record.header(name).map(str::to_lowercase))
        };
        let found: Vec<_> = pipeline.broker.read(&topic)?.iter().map(headers).collect();
        let (of_snapshot, of_delete) = ([None, None], [user.clone(), unit.clone()]);
        assert_eq!(
            found,
            [
                of_snapshot.clone(),
                of_snapshot,
                of_delete.clone(),
                of_delete
            ]
        );
    }
    Ok(())
}

/// A table that can hold a value which `precise` cannot write, and a row too large for its topic.
fn with_rates(mut pipeline: Pipeline) -> Result<Pipeline> {
    let columns = "ID INTEGER NOT NULL, CARD VARCHAR(20) NOT NULL, RATE DECFLOAT, \
                   NOTE VARCHAR(9000), PRIMARY KEY (ID, CARD)";
    pipeline.captured_table("RATES", columns)?;
    let limit = [("max.message.bytes", "4000")];
    pipeline
        .broker
        .create_topic(&pipeline.topic("RATES"), 1, &limit)?;
    Ok(pipeline)
}

fn insert_rate(id: u32, rate: &str, note_length: usize) -> String {
    let note = "secret".repeat(note_length / 6);
    format!("INSERT INTO $S.RATES VALUES ({id}, 'secret{id}', DECFLOAT('{rate}'), '{note}')")
}

#[test]
fn dead_letters_name_the_row_and_share_its_transaction() -> Result<()> {
    let mut pipeline = with_rates(Pipeline::new()?)?;
    let (schema, letters) = (pipeline.schema.clone(), format!("{}-dead", pipeline.name));
    pipeline
        .worker
        .set("exactly.once.source.support", "enabled");
    pipeline
        .connector
        .set("dead.letter.topic", &letters)
        .set("column.exclude.list", format!("{schema}.RATES.CARD"));
    add_target(
        &mut pipeline,
        "text",
        &[
            ("table.include.list", "$S.RATES"),
            ("topic.name", "$N-text"),
            ("decimal.handling.mode", "string"),
        ],
    );
    let mut connector = pipeline.start()?;
    pipeline.db2.transaction(&[
        insert_rate(1, "NaN", 6),
        insert_rate(2, "1.5", 6000),
        insert_rate(3, "2.5", 6),
    ])?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    pipeline.run_to_end()?;
    Uncommitted::on(&pipeline.broker)?.wait_until_decided(&pipeline.broker, &letters)?;

    assert_eq!(steps(&pipeline, &pipeline.topic("RATES"))?, "c3");
    let text = format!("{}-text", pipeline.name);
    assert_eq!(steps(&pipeline, &text)?, "c1 c2 c3");
    let (letters, events) = (values(&pipeline, &letters)?, values(&pipeline, &text)?);
    assert_eq!(letters.len(), 2);
    for (index, cause) in ["column RATE", "max.message.bytes"].into_iter().enumerate() {
        let (letter, source) = (&letters[index], &events[index]["source"]);
        assert_eq!(
            letter["key"],
            json!({"ID": (index + 1).to_string(), "CARD": "[hidden]"})
        );
        for member in ["schema", "table", "commit_lsn", "change_lsn", "ts_ms"] {
            assert_eq!(letter[member], source[member], "{member}");
        }
        assert_mentions(&letter["cause"].to_string(), &[cause]);
        assert!(!letter.to_string().contains("secret"), "{letter}");
    }
    let log = connector.log();
    assert_eq!(log.matches("A row is left out").count(), 2);
    assert!(
        log.contains("dead letters: 2") && !log.contains("secret"),
        "{log}"
    );
    Ok(())
}

/// Returns the complaint with which `table` is quarantined, once the accounts have gone on without it.
fn expect_parked(pipeline: &mut Pipeline, table: &str, statement: &str) -> Result<String> {
    pipeline.connector.set("quarantine.enabled", true);
    let mut connector = pipeline.start()?;
    // The accounts' record is the one in hand when a late refusal comes.
    pipeline
        .db2
        .transaction(&[statement, "INSERT INTO $S.ACCOUNTS VALUES (2, 0)"])?;
    let report = format!("{}.{table} goes into quarantine", pipeline.schema);
    let complaint = wait_for_complaint(&mut connector, &report)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(pipeline.applied(ACCOUNTS)?.len(), 2);
    assert_eq!(connector.log().matches("goes into quarantine").count(), 1);
    Ok(complaint)
}

#[test]
fn a_value_or_a_record_that_cannot_be_sent_parks_its_table() -> Result<()> {
    for (insert, cause) in [
        (insert_rate(1, "NaN", 6), "column RATE"),
        (insert_rate(1, "1", 6000), "max.message.bytes"),
    ] {
        let mut pipeline = with_rates(with_accounts(Pipeline::new()?)?)?;
        assert_mentions(&expect_parked(&mut pipeline, "RATES", &insert)?, &[cause]);
    }
    Ok(())
}

#[test]
fn the_brokers_late_refusal_parks_the_table_of_its_topic() -> Result<()> {
    for exactly_once in ["disabled", "enabled"] {
        let mut pipeline = with_accounts(Pipeline::new()?)?;
        pipeline
            .worker
            .set("exactly.once.source.support", exactly_once);
        pipeline.captured_table("NOTES", "TEXT VARCHAR(9)")?;
        let compacted = [("cleanup.policy", "compact")];
        pipeline
            .broker
            .create_topic(&pipeline.topic("NOTES"), 1, &compacted)?;
        let complaint = expect_parked(&mut pipeline, "NOTES", "INSERT INTO $S.NOTES VALUES ('a')")?;
        assert_mentions(&complaint, &["without a key"]);
    }
    Ok(())
}

#[test]
fn a_refused_schema_parks_its_table_and_a_refused_login_none() -> Result<()> {
    let (mut pipeline, registry) = (
        with_rates(with_accounts(Pipeline::new()?)?)?,
        Registry::start()?,
    );
    add_target(
        &mut pipeline,
        "lake",
        &[
            ("table.include.list", "$S.RATES"),
            ("value.converter", AVRO),
            ("value.converter.schema.registry.url", &registry.url()),
            ("value.converter.auto.register.schemas", "false"),
        ],
    );
    let complaint = expect_parked(&mut pipeline, "RATES", &insert_rate(1, "1", 6))?;
    assert_mentions(&complaint, &["target lake", "subject"]);
    assert_eq!(
        pipeline.records("RATES")?,
        [],
        "no target runs ahead of another"
    );

    registry.require_login("somebody:else");
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_mentions(&connector.log(), &["refuses the login"]);
    Ok(())
}
