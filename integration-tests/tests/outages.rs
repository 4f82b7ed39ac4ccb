//! A service is down or refuses: the connector says what to do, and loses nothing.

use anyhow::Result;
use integration_tests::Pipeline;

use crate::common::*;

#[test]
fn db2_down_at_the_start_is_named_and_waited_for() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut link = pipeline.proxy_for_database()?;
    let mut connector = pipeline.spawn()?;
    let complaint = wait_for_complaint(&mut connector, "")?;
    assert_mentions(&complaint, &["Db2", &link.address(), "database.hostname"]);

    link.up()?;
    connector.wait_for_log("streaming from")?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(story(&pipeline)?, ["r1"]);
    Ok(())
}

#[test]
fn changes_made_while_db2_is_cut_off_arrive_once() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut link = pipeline.proxy_for_database()?;
    link.up()?;
    let mut connector = pipeline.start()?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;

    link.down();
    open_account(&mut pipeline, 3)?;
    wait_for_complaint(&mut connector, "Check that Db2 is running")?;
    link.up()?;
    open_account(&mut pipeline, 4)?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(story(&pipeline)?, ["r1", "c2", "c3", "c4"]);
    Ok(())
}

#[test]
fn sigterm_ends_the_wait_for_db2() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    let _link = pipeline.proxy_for_database()?;
    let mut connector = pipeline.spawn()?;
    wait_for_complaint(&mut connector, "Db2")?;
    connector.terminate()
}

/// Only on the simulator, because failed logins can lock a real account.
#[test]
fn a_wrong_password_stops_the_connector_and_stays_out_of_the_log() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("database.password", "not-the-one");
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_one_complaint(&connector, &["SQL30082N", "database.password"]);
    assert!(!connector.log().contains("not-the-one"));

    pipeline.point_at_database();
    let connector = expect_snapshot_and_change(&mut pipeline)?;
    assert!(!connector.log().contains("example"));
    Ok(())
}

#[test]
fn kafka_down_at_the_start_is_named_and_waited_for() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut link = pipeline.proxy_for_broker()?;
    let mut connector = pipeline.spawn()?;
    let complaint = wait_for_complaint(&mut connector, "")?;
    assert_mentions(&complaint, &["Kafka", &link.address(), "bootstrap.servers"]);

    link.up()?;
    connector.wait_for_log("streaming from")?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(story(&pipeline)?, ["r1"]);
    Ok(())
}

#[test]
fn changes_made_while_kafka_is_cut_off_arrive_once_and_in_order() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut link = pipeline.proxy_for_broker()?;
    link.up()?;
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;

    link.down();
    open_account(&mut pipeline, 2)?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    wait_for_complaint(&mut connector, "Kafka")?;
    assert_eq!(story(&pipeline)?, ["r1"]);
    link.up()?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(story(&pipeline)?, ["r1", "c2", "d1", "t1"]);
    Ok(())
}

#[test]
fn what_kafka_never_acknowledged_is_sent_by_the_next_run() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut link = pipeline.proxy_for_broker()?;
    link.up()?;
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;

    link.down();
    open_account(&mut pipeline, 2)?;
    wait_for_complaint(&mut connector, "Kafka")?;
    connector.kill()?;
    link.up()?;
    pipeline.run_to_end()?;
    assert_eq!(story(&pipeline)?, ["r1", "c2"]);
    Ok(())
}

#[test]
fn a_table_that_is_not_registered_is_named_once() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    pipeline.execute("CREATE TABLE $S.FORGOTTEN (ID INTEGER NOT NULL PRIMARY KEY)")?;
    let connector = expect_snapshot_and_change(&mut pipeline)?;
    let table = format!("{}.FORGOTTEN", pipeline.schema);
    assert_one_complaint(&connector, &[&table, "ADDTABLE"]);
    Ok(())
}
