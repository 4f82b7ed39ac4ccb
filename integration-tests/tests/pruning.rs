//! Opt-in pruning through IBMSNAP_PRUNE_SET.

use anyhow::Result;
use db2stream_model::Lsn;
use integration_tests::Pipeline;

use crate::common::*;
use crate::table_states::{assert_topic_equals, gap_of, two_tables, wait_for_repair};
use crate::tables::*;

fn pruning() -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    turn_on(&mut pipeline);
    Ok(pipeline)
}

pub fn turn_on(pipeline: &mut Pipeline) {
    for (key, value) in [
        ("ind", "true"),
        ("set.name", "SET001"),
        ("apply.qual", "KAFKAQUAL"),
        ("target.server", "KAFKA"),
        ("min.interval.ms", "1"),
    ] {
        pipeline
            .connector
            .set(&format!("update.capture.table.prune.{key}"), value);
    }
}

pub fn prune_point(pipeline: &mut Pipeline) -> Result<Option<u128>> {
    let rows = pipeline
        .db2
        .query("SELECT SYNCHPOINT FROM ASNCDC.IBMSNAP_PRUNE_SET")?;
    Ok(rows[0][0].as_str().and_then(Lsn::parse).map(Lsn::value))
}

#[test]
fn pruning_follows_the_stored_offset_and_not_what_was_sent() -> Result<()> {
    for procedure in [None, Some("sim.set_prune_point")] {
        let mut pipeline = pruning()?;
        if let Some(procedure) = procedure {
            pipeline.connector.set(
                "update.capture.table.prune.procedure.override.name",
                procedure,
            );
        }
        subscribe(&mut pipeline, &format!("X'{:032}'", 0))?;
        // Only the snapshot's offset is stored while the connector runs.
        pipeline.worker.set("offset.flush.interval.ms", 3_600_000);
        let stored = pipeline.db2.synchpoint("ASNCDC")?.value();
        let mut connector = pipeline.start()?;
        for id in 2..=4 {
            open_account(&mut pipeline, id)?;
            connector.wait_for("the change", |_| {
                Ok((story(&pipeline)?.len() == id as usize).then_some(()))
            })?;
        }
        connector.wait_for("leave to prune", |_| {
            Ok(prune_point(&mut pipeline)?.filter(|point| *point > 0))
        })?;
        assert_eq!(prune_point(&mut pipeline)?, Some(stored - 1));
        connector.kill()?;

        pipeline.execute("CALL SIM.PRUNE()")?;
        pipeline.worker.set("offset.flush.interval.ms", 100);
        pipeline
            .connector
            .set("update.capture.table.prune.lsn.decrement", false);
        let end = pipeline.db2.synchpoint("ASNCDC")?.value();
        let mut connector = pipeline.start()?;
        connector.wait_for("leave to prune all", |_| {
            Ok(prune_point(&mut pipeline)?.filter(|point| *point == end))
        })?;
        pipeline.execute("CALL SIM.PRUNE()")?;
        assert!(
            pipeline
                .db2
                .query(&format!("SELECT ID FROM {ACCOUNTS_CD}"))?
                .is_empty()
        );
        open_account(&mut pipeline, 5)?;
        pipeline.drain(&mut connector)?;
        assert_eq!(
            story(&pipeline)?,
            ["r1", "c2", "c3", "c4", "c2", "c3", "c4", "c5"]
        );
        assert_eq!(connector.complaints(), [""; 0]);
    }
    Ok(())
}

#[test]
fn a_prune_set_that_does_not_exist_is_named_once_and_changes_flow() -> Result<()> {
    let mut pipeline = pruning()?;
    let mut connector = pipeline.start()?;
    wait_for_complaint(&mut connector, "not pruned")?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    assert_one_complaint(&connector, &["IBMSNAP_PRUNE_SET", "SET001"]);
    Ok(())
}

fn half_pruned(mode: &str) -> Result<Pipeline> {
    prune_half(two_tables(mode, 3)?)
}

/// Another subscriber's pruning empties one CD table, and takes an unread row of a second.
pub fn prune_half(mut pipeline: Pipeline) -> Result<Pipeline> {
    pipeline.run_to_end()?;
    open_account(&mut pipeline, 4)?;
    pipeline.execute("INSERT INTO $S.OTHER VALUES (2, 0)")?;
    pipeline.execute("INSERT INTO $S.OTHER VALUES (3, 0)")?;
    pipeline.wait_for_capture()?;
    let end = synchpoint_literal(&mut pipeline)?;
    pipeline.execute(&format!(
        "INSERT INTO ASNCDC.IBMSNAP_PRUNE_SET VALUES ('KAFKA', 'KAFKAQUAL', 'SET001', NULL, {end})"
    ))?;
    // OTHER still has the last row that was read, and its newest.
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
    pipeline.execute("DELETE FROM ASNCDC.CDC_$S_OTHER WHERE ID = 2")?;
    Ok(pipeline)
}

#[test]
fn pruning_that_one_table_shows_is_a_gap_of_all_that_it_may_have_passed() -> Result<()> {
    let mut pipeline = half_pruned("when_needed")?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, "OTHER")?;
    // A crash between the two records leaves the gap that can be found again.
    let mut stored = pipeline.broker.read(pipeline.offsets_topic())?;
    stored.retain(|it| {
        it.value_json()
            .is_ok_and(|it| it.to_string().contains("PRUNE_SET"))
    });
    assert_eq!(stored[0].key_json()?[1]["db2stream_table"], "OTHER");
    assert_topic_equals(&mut pipeline, "OTHER", &["ID", "BALANCE"])
}

#[test]
fn a_gap_that_only_another_table_shows_is_decided_first() -> Result<()> {
    let mut pipeline = half_pruned("initial")?;
    let [accounts, other] = [ACCOUNTS, "OTHER"].map(|it| format!("{}.{it}", pipeline.schema));
    for answer in ["accept", "confirm"] {
        let refused = command_on_files(&pipeline, &["gaps", answer, "--table", &accounts], 2)?;
        assert!(refused.log().contains(&other), "{}", refused.log());
    }
    command_on_files(&pipeline, &["gaps", "confirm", "--table", &other], 0)?;
    command_on_files(&pipeline, &["gaps", "accept", "--table", &accounts], 0)?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, "OTHER")?;
    assert_topic_equals(&mut pipeline, "OTHER", &["ID", "BALANCE"])
}

#[test]
fn a_table_in_quarantine_gets_the_gap_that_another_shows() -> Result<()> {
    let mut pipeline = half_pruned("when_needed")?;
    pipeline.connector.set("quarantine.enabled", true);
    pipeline.execute("CALL SIM.FAIL('%CDC_$S_OTHER%', 1000000, -551, '42501')")?;
    let mut connector = pipeline.start()?;
    connector.wait_for_log("OTHER goes into quarantine")?;
    connector.wait_for_log("ACCOUNTS has ended")?;
    connector.terminate()?;

    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, "OTHER")?;
    assert_topic_equals(&mut pipeline, "OTHER", &["ID", "BALANCE"])
}

#[test]
fn moving_a_table_past_its_gap_keeps_the_gap_that_it_showed_of_another() -> Result<()> {
    let mut pipeline = half_pruned("initial")?;
    pipeline.connector.set("quarantine.enabled", true);
    pipeline.run_to_end()?;
    let accounts = format!("{}.{ACCOUNTS}", pipeline.schema);
    let moved = offsets(&pipeline, &["set", "--table", &accounts, "--to", "tail"], 0)?;
    assert_mentions(&moved.log(), &["OTHER", "gaps confirm"]);
    assert_eq!(gap_of(&pipeline, "OTHER")?, "open pruned 0");
    command_on_files(&pipeline, &["gaps", "confirm"], 0)?;
    let mut connector = pipeline.start()?;
    wait_for_repair(&mut pipeline, &mut connector, "OTHER")?;
    assert_topic_equals(&mut pipeline, "OTHER", &["ID", "BALANCE"])
}
