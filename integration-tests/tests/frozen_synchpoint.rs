//! CD_NEW_SYNCHPOINT is only a hint: if it stands still, no change is lost.

use anyhow::Result;
use integration_tests::{Pipeline, Process};

use crate::common::*;
use crate::pruning::{prune_point, turn_on};
use crate::table_states::*;
use crate::tables::*;

/// Returns a connector that has seen the hint move, just before it froze.
fn freeze(pipeline: &mut Pipeline) -> Result<Process> {
    let mut connector = pipeline.start()?;
    open_account(pipeline, 4)?;
    expect_other_to_flow(pipeline, &mut connector)?;
    pipeline.execute("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT(0)")?;
    Ok(connector)
}

/// Waits until the connector allows it, and has Capture prune all.
fn prune_all(pipeline: &mut Pipeline, connector: &mut Process) -> Result<()> {
    let end = pipeline.db2.synchpoint("ASNCDC")?.value();
    connector.wait_for("the prune point", |_| {
        Ok(prune_point(pipeline)?.filter(|point| *point >= end))
    })?;
    pipeline.execute("CALL SIM.PRUNE()")?;
    let left = pipeline
        .db2
        .query(&format!("SELECT ID FROM {ACCOUNTS_CD}"))?;
    assert_eq!(left.len(), 0);
    Ok(())
}

#[test]
fn a_frozen_synchpoint_loses_nothing_while_running_or_stopped() -> Result<()> {
    for prunes in [false, true] {
        let mut pipeline = two_tables("initial", 3)?;
        if prunes {
            turn_on(&mut pipeline);
            (pipeline.connector).set("update.capture.table.prune.lsn.decrement", false);
            subscribe(&mut pipeline, &format!("X'{:032}'", 0))?;
        }
        let settle = |pipeline: &mut Pipeline, connector: &mut Process| {
            expect_other_to_flow(pipeline, connector)?;
            if prunes {
                prune_all(pipeline, connector)?;
            }
            pipeline.drain(connector)?;
            connector.terminate()?;
            assert_eq!(connector.complaints(), [""; 0], "prunes: {prunes}");
            assert_topic_equals_accounts(pipeline)
        };
        let mut connector = freeze(&mut pipeline)?;
        pipeline.db2.transaction(&WRITES)?;
        settle(&mut pipeline, &mut connector)?;

        open_account(&mut pipeline, 5)?;
        let mut connector = pipeline.start()?;
        settle(&mut pipeline, &mut connector)?;

        open_account(&mut pipeline, 6)?;
        pipeline.execute("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT(1)")?;
        open_account(&mut pipeline, 7)?;
        let mut connector = pipeline.start()?;
        settle(&mut pipeline, &mut connector)?;
        assert_eq!(
            story(&pipeline)?[3..],
            ["c4", "c8", "u2", "d1", "t1", "c5", "c6", "c7"]
        );
    }
    Ok(())
}
