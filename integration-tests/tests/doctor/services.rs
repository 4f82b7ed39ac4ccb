//! The checks of Kafka and the registry, services that are down, and that nothing is written.

use anyhow::Result;
use integration_tests::{Pipeline, Process, Registry};

use super::{apply, assert_only_reads, diagnose};
use crate::common::*;

/// Each of the pipeline's topics with its number of records.
fn contents(pipeline: &Pipeline) -> Result<Vec<(u64, String)>> {
    let topics = pipeline.broker.topics()?.into_iter();
    let own = topics.filter(|topic| topic.starts_with(&pipeline.name));
    own.map(|topic| Ok((pipeline.broker.count(&topic)?, topic)))
        .collect()
}

#[test]
fn nothing_is_written_before_a_first_start_or_beside_a_running_connector() -> Result<()> {
    let (mut pipeline, registry) = (with_accounts(Pipeline::simulated()?)?, Registry::start()?);
    pipeline.use_avro(&registry.url());
    pipeline.captured_table(
        "SIGNALS",
        "ID VARCHAR(42) NOT NULL PRIMARY KEY, TYPE VARCHAR(32), DATA VARCHAR(2048)",
    )?;
    let (name, schema) = (pipeline.name.clone(), pipeline.schema.clone());
    (pipeline
        .worker
        .set("exactly.once.source.support", "enabled"))
    .set("group.id", &name);
    pipeline
        .connector
        .set(
            "schema.history.internal.kafka.topic",
            format!("{name}-history"),
        )
        .set("topic.creation.default.partitions", 1)
        .set("topic.creation.default.replication.factor", 1)
        .set("signal.data.collection", format!("{schema}.SIGNALS"))
        .set(
            "incremental.snapshot.watermarking.strategy",
            "insert_delete",
        );
    let pruning = diagnose(&pipeline, &[], 0)?.expect("warning", "pruning", &[]);
    apply(&mut pipeline, &pruning)?;

    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let heartbeat = format!("heartbeat.action.query=DELETE FROM {schema}.ACCOUNTS");
    let found = diagnose(
        &pipeline,
        &["--set", "heartbeat.interval.ms=1000", "--set", &heartbeat],
        0,
    )?;
    assert_only_reads(&mut pipeline)?;
    for check in ["statements", "topics", "registry", "offset"] {
        assert_eq!(found.status(check), "ok", "{check}");
    }
    assert_eq!(
        (contents(&pipeline)?, registry.subjects()),
        (vec![], vec![])
    );

    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    let before = (pipeline.records(ACCOUNTS)?.len(), registry.subjects());
    assert_eq!(diagnose(&pipeline, &[], 0)?.status("offset"), "ok");
    assert_eq!(before, (1, registry.subjects()));
    // A producer that had been fenced could not commit this.
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(connector.complaints(), [""; 0]);

    let before = contents(&pipeline)?;
    diagnose(&pipeline, &[], 0)?;
    assert_eq!(contents(&pipeline)?, before);
    Ok(())
}

#[test]
fn topics_that_would_refuse_records_or_lose_an_offset_are_found() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.worker.set("offset.storage.replication.factor", 3);
    let too_few = diagnose(&pipeline, &[], 1)?.expect("error", "topics", &["too few brokers"]);
    apply(&mut pipeline, &too_few)?;
    assert_eq!(diagnose(&pipeline, &[], 0)?.status("topics"), "ok");

    pipeline.captured_table("HEAP", "NOTE VARCHAR(10)")?;
    let history = format!("{}-history", pipeline.name);
    pipeline
        .connector
        .set("schema.history.internal.kafka.topic", &history);
    for (topic, config) in [
        (pipeline.offsets_topic(), ("cleanup.policy", "delete")),
        (&pipeline.topic("HEAP"), ("cleanup.policy", "compact")),
        (&pipeline.topic(ACCOUNTS), ("min.insync.replicas", "2")),
        (&history, ("retention.ms", "60000")),
    ] {
        pipeline.broker.create_topic(topic, 1, &[config])?;
    }
    (pipeline
        .connector
        .set("topic.creation.default.partitions", 1))
    .set("topic.creation.default.replication.factor", 1);
    pipeline
        .connector
        .set("topic.creation.default.cleanup.policy", "sometimes");
    let found = diagnose(&pipeline, &[], 1)?;
    found.expect(
        "error",
        "topics",
        &["only compact keeps an offset", "kafka-configs.sh"],
    );
    found.expect(
        "error",
        "topics",
        &["without a key", "HEAP", "cleanup.policy=delete"],
    );
    found.expect(
        "error",
        "topics",
        &["cannot create topic", "topic.creation.default.*"],
    );
    found.expect("warning", "topics", &["ACCOUNTS", "min.insync.replicas=1"]);
    found.expect("warning", "topics", &[&history, "retention.ms=-1"]);
    assert_eq!(found.status("offset"), "ok");
    Ok(())
}

#[test]
fn the_registry_is_asked_what_the_connector_would_ask_it() -> Result<()> {
    let (mut pipeline, registry) = (with_accounts(Pipeline::simulated()?)?, Registry::start()?);
    pipeline.use_avro(&registry.url());
    let by_hand = ["--set", "value.converter.auto.register.schemas=false"];
    diagnose(&pipeline, &by_hand, 1)?.expect(
        "error",
        "registry",
        &["lacks the schema", "ACCOUNTS-value"],
    );
    pipeline.run_to_end()?;
    assert_eq!(diagnose(&pipeline, &by_hand, 0)?.status("registry"), "ok");

    for table in ["$S.ACCOUNTS", "ASNCDC.CDC_$S_ACCOUNTS"] {
        pipeline.execute(&format!("ALTER TABLE {table} ADD COLUMN OWNER INTEGER"))?;
    }
    assert_eq!(diagnose(&pipeline, &[], 0)?.status("registry"), "ok");
    registry.find_incompatible(&format!("{}-value", pipeline.topic(ACCOUNTS)), "OWNER");
    diagnose(&pipeline, &[], 1)?.expect("error", "registry", &["incompatible", "OWNER"]);

    registry.require_login("user:secret");
    let found = diagnose(&pipeline, &[], 1)?;
    found.expect("error", "registry", &["refuses the login"]);
    assert_eq!(found.status("topics"), "ok");
    Ok(())
}

#[test]
fn a_service_that_is_down_holds_up_only_the_checks_that_need_it() -> Result<()> {
    let (mut pipeline, registry) = (with_accounts(Pipeline::simulated()?)?, Registry::start()?);
    pipeline.use_avro(&registry.url());
    registry.set_available(false);
    let _kafka = pipeline.proxy_for_broker()?;
    let found = diagnose(&pipeline, &["--timeout", "3"], 1)?;
    found.expect("error", "kafka", &["cannot reach Kafka"]);
    found.expect("error", "registry", &["503"]);
    assert_eq!(registry.refused_requests(), 1);
    assert_eq!(
        ["registration", "records", "offset", "topics"].map(|check| found.status(check)),
        ["ok", "ok", "skipped", "skipped"]
    );

    // This one takes the connection, and then says nothing.
    let mut db2 = pipeline.proxy_for_database()?;
    db2.up()?;
    db2.hang_after(0);
    diagnose(&pipeline, &["--timeout", "1"], 1)?.expect("error", "login", &["cannot connect"]);

    pipeline.worker.0.remove("bootstrap.servers");
    let mut doctor = Process::spawn(
        pipeline
            .command("doctor")?
            .env("IBM_DB_HOME", pipeline.path("nowhere")),
    )?;
    doctor.expect_exit(1)?;
    assert_mentions(
        &doctor.output(),
        &[
            "error (configuration): ",
            "error (driver): ",
            "driver install",
            "skipped  login",
        ],
    );
    Ok(())
}
