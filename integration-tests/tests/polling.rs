//! How many statements the polls cost.

use anyhow::Result;
use integration_tests::Pipeline;

use crate::common::*;
use crate::tables::*;

const BOUND: &str = "SELECT SYNCHPOINT, CURRENT TIMEZONE%";

fn with_many_tables() -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    for number in 1..20 {
        pipeline.captured_table(&format!("T{number}"), "ID INTEGER NOT NULL PRIMARY KEY")?;
    }
    Ok(pipeline)
}

#[test]
fn an_idle_poll_reads_the_bound_and_at_most_one_control_table() -> Result<()> {
    let mut pipeline = with_many_tables()?;
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    // The poll that reads the last of the control tables waits here, so the counts stand still.
    pipeline.execute("CALL SIM.SLOW('%IBMSNAP_PRUNCNTL%', 1, 600000)")?;
    connector.wait_for("a round of the control tables", |_| {
        Ok((executions(&mut pipeline, "%IBMSNAP_PRUNCNTL%")? > 0).then_some(()))
    })?;
    let latest = pipeline.db2.query(
        "SELECT CASE WHEN TEXT LIKE '%PRUNCNTL%' THEN 'prune sets' WHEN TEXT LIKE '%CURRENT TIMEZONE%' THEN 'bound' \
         WHEN TEXT LIKE '%IBMSNAP_RESTART%' THEN 'restart' WHEN TEXT LIKE '%CD_OWNER%' THEN 'register' ELSE 'other' END \
         FROM SIM.STATEMENTS WHERE TEXT LIKE '%ASNCDC%' AND TEXT NOT LIKE '%STATEMENTS%' \
         AND TEXT NOT LIKE '%CAPTRACE%' ORDER BY LAST_SEQUENCE",
    )?;
    assert_eq!(
        latest.concat(),
        ["register", "restart", "bound", "prune sets"]
    );
    assert!(executions(&mut pipeline, BOUND)? >= 3);
    Ok(())
}

#[test]
fn many_cd_tables_are_checked_by_one_statement_and_a_gap_still_names_its_table() -> Result<()> {
    let mut pipeline = with_many_tables()?;
    expect_snapshot_and_change(&mut pipeline)?;
    open_account(&mut pipeline, 3)?;
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    let log = connector.log();
    assert!(log.contains("ACCOUNTS: rows were deleted"), "{log}");
    assert_eq!(executions(&mut pipeline, "%COMMITSEQ DESC%")?, 0);
    // Once, and again with newer evidence.
    assert_eq!(executions(&mut pipeline, "%MAX(IBMSNAP_COMMITSEQ)%")?, 2);
    Ok(())
}

#[test]
fn a_cd_table_that_may_not_be_read_is_named_among_many() -> Result<()> {
    let mut pipeline = with_many_tables()?;
    pipeline.run_to_end()?;
    pipeline.execute("CALL SIM.FAIL('SELECT %CDC_$S_T17\"%', 1000, -551, '42501')")?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    let named = format!(
        "cannot read the CD table ASNCDC.CDC_{}_T17",
        pipeline.schema
    );
    assert!(connector.log().contains(&named), "{}", connector.log());
    Ok(())
}

#[test]
fn a_page_that_ends_in_a_short_transaction_is_followed_by_one_statement() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("max.batch.size", 16);
    pipeline.run_to_end()?;
    for first in (2..200).step_by(3) {
        open_accounts(&mut pipeline, first, first + 2, "I")?;
    }
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.run_to_end()?;
    let creates = (2..200).map(|id| format!("c{id}"));
    assert_eq!(story(&pipeline)?[1..], Vec::from_iter(creates));
    assert!(executions(&mut pipeline, "%IBMSNAP_COMMITSEQ >= ?%INTENTSEQ%")? > 1);
    assert_eq!(executions(&mut pipeline, "%IBMSNAP_INTENTSEQ >= ?%")?, 0);
    Ok(())
}

/// Db2 compiles each text that it has not seen.
#[test]
fn the_looks_into_cd_tables_keep_their_text_whichever_tables_have_changed() -> Result<()> {
    let mut pipeline = with_many_tables()?;
    let mut connector = pipeline.start()?;
    // The first poll checks for gaps with statements of its own, and this change follows that.
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    for first in 1..6 {
        pipeline.db2.connection.set_autocommit(false)?;
        for table in [first, first + 5, first + 10] {
            pipeline.execute(&format!("INSERT INTO $S.T{table} VALUES (1)"))?;
        }
        pipeline.db2.connection.commit()?;
        pipeline.db2.connection.set_autocommit(true)?;
        pipeline.drain(&mut connector)?;
    }
    let texts = pipeline.db2.query(
        "SELECT COUNT(*) FROM SIM.STATEMENTS WHERE TEXT LIKE 'SELECT (SELECT MAX(IBMSNAP_COMMITSEQ)%'",
    )?;
    assert_eq!(texts.concat(), [1]);
    Ok(())
}
