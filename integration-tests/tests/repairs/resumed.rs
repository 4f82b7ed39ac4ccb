//! A large table is repaired in key ranges, and a restart goes on behind the last of them.

use anyhow::Result;
use integration_tests::Pipeline;

use super::write_unrecorded;
use crate::common::*;
use crate::table_states::*;
use crate::tables::*;

const CHUNK: &str = r#"SELECT "ID", "BALANCE" FROM %"ACCOUNTS"%ORDER BY%FETCH FIRST%"#;
/// Some in each third of 280 accounts.
const WRITES_ALL_OVER: [&str; 3] = [
    "DELETE FROM $S.ACCOUNTS WHERE ID IN (1, 101, 102, 150, 280)",
    "UPDATE $S.ACCOUNTS SET BALANCE = 0 WHERE ID IN (2, 151, 279)",
    "INSERT INTO $S.ACCOUNTS VALUES (0, 0), (300, 0)",
];

/// Kills the connector each time that it has read a little more than one range, of 50 chunks.
/// Returns the number of kills.
fn repair_between_kills(pipeline: &mut Pipeline, chunk_size: u32) -> Result<usize> {
    for kills in 0..5 {
        if repair_one_range(pipeline, chunk_size)? {
            return Ok(kills);
        }
    }
    anyhow::bail!("the repair does not advance")
}

/// Returns whether the repair has ended.
fn repair_one_range(pipeline: &mut Pipeline, chunk_size: u32) -> Result<bool> {
    pipeline.connector.set("snapshot.chunk.size", chunk_size);
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 52, 1)"))?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 1000, 600000)"))?;
    let mut connector = pipeline.start()?;
    let has_ended = connector.wait_for("the end of a range", |connector| {
        let has_ended = connector.log().contains("ACCOUNTS has ended");
        Ok((has_ended || executions(pipeline, CHUNK)? > 52).then_some(has_ended))
    })?;
    match has_ended {
        true => pipeline.drain(&mut connector)?,
        false => connector.kill()?,
    }
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    Ok(has_ended)
}

fn sorted_story(pipeline: &Pipeline, from: usize) -> Result<String> {
    let mut steps = story(pipeline)?.split_off(from);
    steps.retain(|step| !step.starts_with('t'));
    steps.sort();
    Ok(steps.join(" "))
}

#[test]
fn a_repair_that_is_killed_again_and_again_sends_each_difference_once() -> Result<()> {
    for mode in ["when_needed", "initial"] {
        let mut pipeline = two_tables(mode, 280)?;
        pipeline.run_to_end()?;
        write_unrecorded(&mut pipeline, &WRITES_ALL_OVER)?;

        assert_eq!(repair_between_kills(&mut pipeline, 2)?, 2);
        assert_eq!(
            sorted_story(&pipeline, 280)?,
            "d1 d101 d102 d150 d280 r0 r151 r2 r279 r300"
        );
        assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "repaired not_captured 0");
        assert_topic_equals_accounts(&mut pipeline)?;
    }
    Ok(())
}

#[test]
fn the_limit_of_a_thousand_deletes_is_for_all_ranges_together() -> Result<()> {
    let mut pipeline = two_tables("initial", 2002)?;
    pipeline.run_to_end()?;
    write_unrecorded(
        &mut pipeline,
        &["DELETE FROM $S.ACCOUNTS WHERE MOD(ID, 2) = 0"],
    )?;

    assert_eq!(repair_between_kills(&mut pipeline, 12)?, 1);
    assert_eq!(story(&pipeline)?.len(), 2002);
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "open not_captured 1001");
    Ok(())
}

#[test]
fn deletes_are_found_in_a_descending_key_and_in_one_whose_order_is_not_known() -> Result<()> {
    for (key, direction) in [("INTEGER", "DESC"), ("DOUBLE", "ASC")] {
        let mut pipeline = Pipeline::simulated()?;
        pipeline.execute(&format!(
            "CREATE TABLE $S.ACCOUNTS (ID {key} NOT NULL, BALANCE BIGINT NOT NULL)"
        ))?;
        pipeline.execute(&format!(
            "CREATE UNIQUE INDEX $S.BY_ID ON $S.ACCOUNTS (ID {direction})"
        ))?;
        pipeline.register("$S", ACCOUNTS)?;
        open_accounts(&mut pipeline, 1, 280, "1")?;
        pipeline.run_to_end()?;
        write_unrecorded(&mut pipeline, &WRITES_ALL_OVER)?;

        assert_eq!(repair_between_kills(&mut pipeline, 2)?, 2);
        assert_eq!(pipeline.records(ACCOUNTS)?.len(), 280 + 15, "{key}");
        assert_eq!(pipeline.applied(ACCOUNTS)?.len(), 277, "{key}");
    }
    Ok(())
}

#[test]
fn a_moved_offset_or_another_topic_takes_a_repair_back_to_the_first_key() -> Result<()> {
    for is_moved in [true, false] {
        let mut pipeline = two_tables("initial", 120)?;
        pipeline.run_to_end()?;
        write_unrecorded(&mut pipeline, &[])?;
        assert!(!repair_one_range(&mut pipeline, 1)?);
        pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 0 WHERE ID = 6")?;
        let mut topic = pipeline.topic(ACCOUNTS);
        if is_moved {
            offsets(&pipeline, &["set", "--to", "tail"], 0)?;
        } else {
            pipeline.connector.set("topic.delimiter", "-");
            topic = topic.replace('.', "-");
        }
        super::run_repair(&mut pipeline)?;
        assert_eq!(pipeline.broker.count(&topic)?, 120 + u64::from(is_moved));
    }
    Ok(())
}
