//! A snapshot that is killed goes on where it was, unless what it had sent can no longer be trusted.

use std::collections::BTreeSet;

use anyhow::Result;
use integration_tests::{Pipeline, Uncommitted};
use serde_json::{Value as Json, json};

use crate::chunked_snapshot::*;
use crate::common::*;
use crate::tables::*;

/// Lets `chunks` chunks of the accounts be read, and kills the connector once `is_far` says so.
fn kill_after(
    pipeline: &mut Pipeline,
    chunks: u32,
    is_far: impl Fn(&Pipeline) -> Result<bool>,
) -> Result<()> {
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', {chunks}, 20)"))?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 1000, 600000)"))?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for("the point to kill at", |_| {
        Ok(is_far(pipeline)?.then_some(()))
    })?;
    connector.kill()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")
}

/// With one thread and chunks of ten: the accounts 1 to 50 are sent, and that is stored.
fn kill_at_50(pipeline: &mut Pipeline) -> Result<()> {
    kill_after(pipeline, 6, |pipeline| {
        Ok(accounts_record(pipeline)?.1["snapshot_rows"] == 50)
    })
}

/// The key and the newest value of the accounts' record in the offsets topic.
fn accounts_record(pipeline: &Pipeline) -> Result<(String, Json)> {
    for record in pipeline.broker.read(pipeline.offsets_topic())?.iter().rev() {
        let key = record.key_json()?;
        if key[1]["db2stream_table"] == ACCOUNTS {
            return Ok((key.to_string(), record.value_json()?));
        }
    }
    Ok(Default::default())
}

fn lose_a_change(pipeline: &mut Pipeline, balance: u32) -> Result<()> {
    pipeline.execute(&format!(
        "UPDATE $S.ACCOUNTS SET BALANCE = {balance} WHERE ID = 1"
    ))?;
    let position = synchpoint_literal(pipeline)?;
    pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION({position})"))
}

#[test]
fn a_kill_at_80_percent_repeats_at_most_the_chunks_in_flight() -> Result<()> {
    let (rows, chunk, threads) = (5000, 100, 4);
    for (exactly_once, most_repeats) in [(false, 3 * chunk * threads), (true, 0)] {
        let mut pipeline = chunked(rows, chunk, threads)?;
        pipeline.worker.0.remove("offset.flush.interval.ms");
        if exactly_once {
            (pipeline.worker)
                .set("group.id", "ledger-workers")
                .set("exactly.once.source.support", "enabled");
        }
        let (written, topic) = (Uncommitted::on(&pipeline.broker)?, pipeline.topic(ACCOUNTS));
        kill_after(&mut pipeline, 44, |pipeline| {
            Ok(written.count(&pipeline.broker, &topic)? >= 4000
                && accounts_record(pipeline)?.1["snapshot_rows"].as_i64() > Some(0))
        })?;
        let offset = pipeline.offset()?;
        assert_eq!(
            (&offset["snapshot"], &offset["snapshot_completed"]),
            (&json!("INITIAL"), &json!(false))
        );
        let stored = accounts_record(&pipeline)?.1["snapshot_rows"]
            .as_i64()
            .unwrap_or(0);
        pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
        pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;

        pipeline.worker.set("offset.flush.interval.ms", 100);
        pipeline.run_to_end()?;
        written.wait_until_decided(&pipeline.broker, &topic)?;
        let ids = read_ids(&pipeline, ACCOUNTS)?;
        assert_eq!(BTreeSet::from_iter(&ids).len(), rows as usize);
        let repeats = ids.len() as u32 - rows;
        assert!(repeats <= most_repeats, "{repeats} rows came twice");
        // Those that were not stored, and at the end an empty one for each thread at most.
        let unstored = (i64::from(rows) - stored) / i64::from(chunk);
        let reads = executions(&mut pipeline, CHUNK)?;
        assert!(
            reads <= unstored + i64::from(threads),
            "{reads} chunks were read after {stored} stored rows"
        );
        assert_topic_equals_accounts(&mut pipeline)?;
        assert_eq!(accounts_record(&pipeline)?.1["snapshot_of"], Json::Null);
    }
    Ok(())
}

#[test]
fn a_table_starts_over_after_a_change_and_a_finished_one_does_not() -> Result<()> {
    type Upset = fn(&mut Pipeline) -> Result<()>;
    let upsets: [(Upset, &str); 2] = [
        (
            |pipeline| pipeline.execute("ALTER TABLE $S.ACCOUNTS ADD COLUMN NOTE INTEGER"),
            "its definition",
        ),
        (
            |pipeline| {
                pipeline.execute("ALTER TABLE $S.ACCOUNTS DROP PRIMARY KEY")?;
                pipeline.execute("CREATE UNIQUE INDEX $S.BACKWARDS ON $S.ACCOUNTS (ID DESC)")
            },
            "its key has changed",
        ),
    ];
    for (upset, reason) in upsets {
        let mut pipeline = chunked(100, 10, 1)?;
        pipeline.captured_table("ABOVE", "ID INTEGER")?;
        fill(&mut pipeline, "ABOVE", "I", 15)?;
        kill_at_50(&mut pipeline)?;
        upset(&mut pipeline)?;
        let connector = pipeline.run_to_end()?;
        assert_mentions(&connector.complaints().join("\n"), &["starts over", reason]);
        assert_eq!(read_ids(&pipeline, ACCOUNTS)?.len(), 150, "{reason}");
        assert_topic_equals_accounts(&mut pipeline)?;
        assert_each_read_once(&pipeline, "ABOVE", 15)?;
    }
    Ok(())
}

#[test]
fn a_snapshot_goes_on_after_a_gap_and_the_repair_sends_the_one_row() -> Result<()> {
    let mut pipeline = chunked(100, 10, 1)?;
    kill_at_50(&mut pipeline)?;
    lose_a_change(&mut pipeline, 7)?;
    pipeline.run_to_end()?;
    assert_eq!(read_ids(&pipeline, ACCOUNTS)?[99..], [100, 1]);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn progress_of_an_earlier_snapshot_at_the_same_position_skips_nothing() -> Result<()> {
    let mut pipeline = chunked(100, 10, 1)?;
    pipeline.connector.set("snapshot.mode", "always");
    kill_at_50(&mut pipeline)?;
    let (key, stale) = accounts_record(&pipeline)?;
    pipeline.run_to_end()?;
    assert_each_read_once(&pipeline, ACCOUNTS, 100)?;

    // As after a crash between the end of a snapshot and the clearing of its progress.
    pipeline
        .broker
        .write(pipeline.offsets_topic(), &key, &stale.to_string())?;
    assert_eq!(stale["snapshot_of"], pipeline.offset()?["commit_lsn"]);
    kill_after(&mut pipeline, 1, |pipeline| {
        Ok(pipeline.offset()?["snapshot_completed"] == false)
    })?;
    pipeline.run_to_end()?;
    assert_eq!(read_ids(&pipeline, ACCOUNTS)?.len(), 200);
    Ok(())
}

#[test]
fn a_snapshot_in_the_background_goes_on_in_any_mode_and_a_gap_meanwhile_is_repaired() -> Result<()>
{
    for (has_gap, mode) in [(false, "initial"), (true, "when_needed")] {
        let mut pipeline = chunked(100, 10, 1)?;
        pipeline.captured_table("OTHER", "ID INTEGER")?;
        let all = pipeline.connector.0["table.include.list"].clone();
        (pipeline.connector.set("snapshot.mode", "when_needed"))
            .set("table.include.list", ".*OTHER");
        pipeline.run_to_end()?;
        pipeline.connector.set("table.include.list", all);
        kill_at_50(&mut pipeline)?;
        if has_gap {
            lose_a_change(&mut pipeline, 8)?;
        }
        pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 2")?;
        pipeline.connector.set("snapshot.mode", mode);
        pipeline.run_to_end()?;
        let reads = read_ids(&pipeline, ACCOUNTS)?.len();
        assert_eq!(reads, 100 + usize::from(has_gap));
        assert_topic_equals_accounts(&mut pipeline)?;
    }
    Ok(())
}

#[test]
fn a_table_in_one_scan_begins_again_and_says_so() -> Result<()> {
    let mut pipeline = chunked(100, 10, 1)?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS DROP PRIMARY KEY")?;
    pipeline.connector.set("snapshot.max.rows.per.second", 5);
    let mut connector = pipeline.spawn()?;
    connector.wait_for("some rows", |_| {
        Ok(accounts_record(&pipeline)?.1["snapshot_rows"]
            .as_u64()
            .filter(|rows| *rows > 0))
    })?;
    connector.terminate()?;
    let sent = read_ids(&pipeline, ACCOUNTS)?.len();
    pipeline.connector.set("snapshot.max.rows.per.second", 0);
    assert_one_complaint(&pipeline.run_to_end()?, &["starts over", "one scan"]);
    assert_eq!(
        read_ids(&pipeline, ACCOUNTS)?[sent..],
        Vec::from_iter(1..=100)
    );
    Ok(())
}

#[test]
fn a_column_that_is_dropped_under_a_snapshot_does_not_stop_it() -> Result<()> {
    let mut pipeline = chunked(100, 10, 1)?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 1000, 1000)"))?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for(
        "a first chunk",
        |_| Ok(read_ids(&pipeline, ACCOUNTS)?.pop()),
    )?;
    pipeline.db2.transaction(&[
        "ALTER TABLE $S.ACCOUNTS DROP COLUMN BALANCE",
        "ALTER TABLE ASNCDC.CDC_$S_ACCOUNTS DROP COLUMN BALANCE",
    ])?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_mentions(&connector.log(), &["altered during", "starts over"]);
    let rows = pipeline.applied(ACCOUNTS)?;
    assert_eq!(rows.len(), 100);
    assert!(rows.values().all(|row| row.get("BALANCE").is_none()));
    Ok(())
}
