//! The offsets topic, and resuming from it.

use anyhow::Result;
use integration_tests::Pipeline;
use rustix::process::Signal;

use crate::common::*;

#[test]
fn sigterm_stores_the_offset_and_the_next_run_repeats_nothing() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    // So long that only the flush at the end can store the offset.
    pipeline.worker.set("offset.flush.interval.ms", 3_600_000);
    let mut connector = pipeline.start()?;
    open_account(&mut pipeline, 2)?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    connector.wait_for("the tombstone", |_| {
        Ok((story(&pipeline)?.len() == 4).then_some(()))
    })?;
    connector.terminate()?;

    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 5")?;
    pipeline.worker.set("offset.flush.interval.ms", 100);
    pipeline.run_to_end()?;
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?, ["r1", "c2", "d1", "t1", "u2"]);
    Ok(())
}

#[test]
fn two_signals_at_once_are_one_orderly_stop() -> Result<()> {
    let pipeline = with_accounts(Pipeline::new()?)?;
    let mut connector = pipeline.start()?;
    // Two of one kind would be merged while the process is stopped.
    for signal in [Signal::STOP, Signal::TERM, Signal::INT, Signal::CONT] {
        connector.signal(signal)?;
    }
    connector.expect_exit(0)
}

#[test]
fn the_offsets_topic_is_created_compacted_and_written_as_connect_does() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.worker.set("offset.storage.partitions", 3);
    expect_snapshot_and_change(&mut pipeline)?;

    let (broker, topic) = (&pipeline.broker, pipeline.offsets_topic());
    assert_eq!(broker.topic_config(topic)?["cleanup.policy"], "compact");
    assert_eq!(broker.partitions(topic)?, 3);
    let key = format!(r#"["{0}",{{"server":"{0}"}}]"#, pipeline.name);
    let source = &pipeline.events(ACCOUNTS)?[1]["source"];
    let mut offsets = broker.read(topic)?;
    offsets.retain(|offset| offset.key.as_deref() == Some(key.as_bytes()));
    let newest = offsets.last().expect("an offset").value_json()?;
    assert!(newest["commit_lsn"].as_str() >= source["commit_lsn"].as_str());
    assert!(newest["change_lsn"].is_string() && newest["event_serial_no"].is_number());
    Ok(())
}

#[test]
fn an_offsets_topic_that_is_not_compacted_is_refused() -> Result<()> {
    for policy in ["delete", "compact,delete"] {
        let pipeline = with_accounts(Pipeline::new()?)?;
        let topic = pipeline.offsets_topic();
        pipeline
            .broker
            .create_topic(topic, 1, &[("cleanup.policy", policy)])?;
        let mut connector = pipeline.spawn()?;
        connector.expect_exit(1)?;
        assert_one_complaint(&connector, &[topic, "cleanup.policy", "compact"]);
        assert_eq!(pipeline.broker.count(&pipeline.topic(ACCOUNTS))?, 0);
    }
    Ok(())
}

#[test]
fn the_offset_follows_capture_while_only_other_tables_change() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.captured_table("OTHER", "ID INTEGER")?;
    let accounts = format!("{}.{ACCOUNTS}", pipeline.schema);
    pipeline.connector.set("table.include.list", accounts);
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    let before = pipeline.offset()?;

    pipeline.execute("INSERT INTO $S.OTHER VALUES (1)")?;
    pipeline.drain(&mut connector)?;
    assert!(pipeline.offset()?["commit_lsn"].as_str() > before["commit_lsn"].as_str());
    assert_eq!(pipeline.broker.count(&pipeline.topic("OTHER"))?, 0);
    Ok(())
}

#[test]
fn offsets_can_be_shown_set_and_reset() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("QUIET", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.execute("INSERT INTO $S.QUIET VALUES (1)")?;
    expect_snapshot_and_change(&mut pipeline)?;
    let move_to =
        |pipeline: &Pipeline, position: &str| offsets(pipeline, &["set", "--to", position], 0);
    let shown = |pipeline: &Pipeline| -> Result<serde_json::Value> {
        let show = offsets(pipeline, &["show"], 0)?;
        Ok(serde_json::from_str(&show.output())?)
    };
    let earlier = shown(&pipeline)?;
    assert_eq!(earlier, pipeline.offset()?);

    open_account(&mut pipeline, 3)?;
    move_to(&pipeline, "tail")?;
    open_account(&mut pipeline, 4)?;
    pipeline.run_to_end()?;
    move_to(
        &pipeline,
        earlier["commit_lsn"].as_str().unwrap_or_default(),
    )?;
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?[2..], ["c4", "c3", "c4"]);
    move_to(&pipeline, "head")?;
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?[5..], ["c1", "c2", "c3", "c4"]);

    offsets(&pipeline, &["reset"], 0)?;
    assert!(shown(&pipeline)?.is_null());
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?[9..], ["r1", "r2", "r3", "r4"]);
    Ok(())
}
