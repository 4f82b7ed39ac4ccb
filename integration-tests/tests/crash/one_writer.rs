//! Two processes for one connector, without transactions.

use anyhow::Result;
use integration_tests::{Pipeline, Process};
use rustix::process::Signal;

use crate::common::*;

fn set_balance(pipeline: &mut Pipeline, balance: u32) -> Result<()> {
    pipeline.execute(&format!("UPDATE $S.ACCOUNTS SET BALANCE = {balance}"))
}

fn balances(pipeline: &Pipeline) -> Result<Vec<u64>> {
    let events = pipeline.events(ACCOUNTS)?;
    Ok(events
        .iter()
        .filter_map(|it| it["after"]["BALANCE"].as_u64())
        .collect())
}

fn expect_fenced(process: &mut Process) -> Result<()> {
    process.expect_exit(1)?;
    let last = process.complaints().pop().unwrap_or_default();
    assert_mentions(&last, &["fenced", "another process"]);
    Ok(())
}

#[test]
fn the_newer_process_takes_over_and_one_that_was_paused_sends_nothing() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut first = pipeline.start()?;
    pipeline.drain(&mut first)?;
    let mut second = pipeline.start()?;
    expect_fenced(&mut first)?;

    second.signal(Signal::STOP)?;
    set_balance(&mut pipeline, 1)?;
    set_balance(&mut pipeline, 2)?;
    let mut third = pipeline.start()?;
    pipeline.drain(&mut third)?;
    second.signal(Signal::CONT)?;
    expect_fenced(&mut second)?;
    third.terminate()?;
    pipeline.run_to_end()?;
    assert_eq!(balances(&pipeline)?.last(), Some(&2));
    Ok(())
}

/// The first process has a record queued that Kafka gets only after the second has sent a newer one.
#[test]
fn a_record_that_lands_late_is_followed_by_the_newer_ones_again() -> Result<()> {
    for is_successor_running in [true, false] {
        let mut pipeline = with_accounts(Pipeline::new()?)?;
        pipeline.captured_table("MARK", "ID INTEGER NOT NULL PRIMARY KEY")?;
        let mut first = pipeline.run_to_end().and_then(|_| {
            // The record waits in the queue, and the process goes on to a topic that the test can see.
            pipeline.connector.set("producer.override.linger.ms", 3000);
            pipeline.start()
        })?;
        (pipeline.db2).transaction(&[
            "UPDATE $S.ACCOUNTS SET BALANCE = 1",
            "INSERT INTO $S.MARK VALUES (1)",
        ])?;
        let mark = pipeline.topic("MARK");
        first.wait_for("the record to be queued", |_| {
            Ok(pipeline.broker.topics()?.contains(&mark).then_some(()))
        })?;
        first.signal(Signal::STOP)?;
        let paused = std::time::Instant::now();

        pipeline.connector.set("producer.override.linger.ms", 5);
        set_balance(&mut pipeline, 2)?;
        let mut second = pipeline.start()?;
        pipeline.drain(&mut second)?;
        second.wait_for("the record to be due", |_| {
            Ok((paused.elapsed().as_secs() >= 3).then_some(()))
        })?;
        if !is_successor_running {
            second.terminate()?;
        }
        let sent = balances(&pipeline)?.len();
        first.signal(Signal::CONT)?;
        expect_fenced(&mut first)?;
        if !is_successor_running {
            second = pipeline.start()?;
        }
        second.wait_for("the newest balance again", |_| {
            Ok(balances(&pipeline)?[sent..]
                .ends_with(&[1, 2])
                .then_some(()))
        })?;
        pipeline.drain(&mut second)?;
        second.terminate()?;

        // The request is granted once.
        let all = balances(&pipeline)?;
        pipeline.run_to_end()?;
        assert_eq!(balances(&pipeline)?, all);
    }
    Ok(())
}

#[test]
fn a_process_that_was_cut_off_leaves_the_topic_right() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut link = pipeline.proxy_for_broker()?;
    link.up()?;
    let mut first = pipeline.start()?;
    pipeline.drain(&mut first)?;
    link.down();
    set_balance(&mut pipeline, 1)?;
    wait_for_complaint(&mut first, "Kafka")?;
    first.signal(Signal::STOP)?;

    let address = pipeline.broker.address().to_owned();
    pipeline.worker.set("bootstrap.servers", address);
    set_balance(&mut pipeline, 2)?;
    let mut second = pipeline.start()?;
    pipeline.drain(&mut second)?;
    link.up()?;
    first.signal(Signal::CONT)?;
    expect_fenced(&mut first)?;
    second.terminate()?;
    pipeline.run_to_end()?;
    assert_eq!(balances(&pipeline)?.last(), Some(&2));
    Ok(())
}

#[test]
fn a_process_that_cannot_read_db2_takes_nothing_over() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::new()?)?;
    let mut first = pipeline.start()?;
    pipeline.connector.set("database.dbname", "OTHER");
    pipeline.spawn()?.expect_exit(1)?;
    set_balance(&mut pipeline, 1)?;
    first.wait_for("the change", |_| {
        Ok((balances(&pipeline)?.last() == Some(&1)).then_some(()))
    })?;
    first.terminate()?;
    assert_eq!(first.complaints(), [""; 0]);
    Ok(())
}
