//! A DBA's open DDL, and Capture's locks on z/OS.

use integration_tests::Client;

use super::*;
use crate::chunked_snapshot::CHUNK;

/// A session that has added a column to the accounts and to their CD table, and has not committed.
fn open_ddl(pipeline: &Pipeline) -> Result<Client> {
    let mut dba = pipeline.database.connect(&pipeline.schema)?;
    dba.connection.set_autocommit(false)?;
    for table in ["$S.ACCOUNTS", ACCOUNTS_CD] {
        dba.execute(&format!("ALTER TABLE {table} ADD COLUMN RATING INTEGER"))?;
    }
    Ok(dba)
}

fn schema_changes(pipeline: &Pipeline) -> Result<usize> {
    Ok(pipeline.broker.read(&pipeline.name)?.len())
}

#[test]
fn open_ddl_holds_only_its_table_and_leaves_no_trace_when_it_is_rolled_back() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    let announced = schema_changes(&pipeline)?;
    let mut dba = open_ddl(&pipeline)?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    connector.wait_for_log("has uncommitted DDL")?;
    dba.connection.rollback()?;
    open_account(&mut pipeline, 4)?;
    wait_for_step(&pipeline, &mut connector, "c4")?;
    expect_no_gap(&mut pipeline, connector)?;
    assert_eq!(schema_changes(&pipeline)?, announced);
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3", "c4"]);
    Ok(())
}

#[test]
fn a_restart_under_open_ddl_streams_the_others_and_then_the_tables_backlog() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    pipeline.run_to_end()?;
    let announced = schema_changes(&pipeline)?;
    open_account(&mut pipeline, 4)?;
    let mut dba = open_ddl(&pipeline)?;
    let mut connector = pipeline.start()?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3"]);
    dba.connection.commit()?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    expect_no_gap(&mut pipeline, connector)?;
    assert_eq!(schema_changes(&pipeline)?, announced + 1);
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3", "c4"]);
    Ok(())
}

#[test]
fn a_new_table_whose_ddl_opens_right_after_its_columns_were_read_waits() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    pipeline.connector.set("snapshot.mode", "no_data");
    let mut connector = pipeline.start()?;
    pipeline.drain(&mut connector)?;
    let (columns, register) = ("%FROM SYSCAT.COLUMNS C LEFT JOIN%", "%R.CD_OWNER%");
    connector.signal(rustix::process::Signal::STOP)?;
    pipeline.captured_table("LATE", "ID INTEGER NOT NULL PRIMARY KEY")?;
    capture(&mut pipeline, "reinit")?;
    pipeline.wait_for_capture()?;
    pipeline.execute(&format!("CALL SIM.SLOW('{columns}', 1, 2000)"))?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    connector.signal(rustix::process::Signal::CONT)?;
    connector.wait_for("the columns", |_| {
        Ok((executions(&mut pipeline, columns)? > 0).then_some(()))
    })?;
    let readings = executions(&mut pipeline, register)?;
    pipeline.execute(&format!("CALL SIM.SLOW('{register}', 1, 2000)"))?;
    connector.wait_for("the register", |_| {
        Ok((executions(&mut pipeline, register)? > readings).then_some(()))
    })?;
    pipeline.execute("INSERT INTO $S.LATE VALUES (1)")?;
    // The simulator shows no uncommitted alter time, so a committed one has it loaded again.
    pipeline.execute("ALTER TABLE $S.LATE DATA CAPTURE CHANGES")?;
    let mut dba = pipeline.database.connect(&pipeline.schema)?;
    dba.connection.set_autocommit(false)?;
    dba.execute("ALTER TABLE $S.LATE ADD COLUMN RATING INTEGER")?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    assert_eq!(pipeline.records("LATE")?.len(), 0);
    dba.connection.rollback()?;
    connector.wait_for("the new table", |_| {
        Ok((!pipeline.records("LATE")?.is_empty()).then_some(()))
    })?;
    pipeline.drain(&mut connector)?;
    crate::table_states::assert_topic_equals(&mut pipeline, "LATE", &["ID"])?;
    assert_eq!(pipeline.records("LATE")?.len(), 1);
    Ok(())
}

#[test]
fn a_table_under_open_ddl_gets_the_gap_that_another_shows() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    pipeline.connector.set("snapshot.mode", "when_needed");
    let mut pipeline = crate::pruning::prune_half(pipeline)?;
    let mut dba = pipeline.database.connect(&pipeline.schema)?;
    dba.connection.set_autocommit(false)?;
    dba.execute("ALTER TABLE $S.OTHER ADD COLUMN RATING INTEGER")?;
    let mut connector = pipeline.start()?;
    connector.wait_for_log("has uncommitted DDL")?;
    connector.wait_for_log(&format!("Gap in {}.{ACCOUNTS}", pipeline.schema))?;
    dba.connection.rollback()?;
    wait_for_repair(&mut pipeline, &mut connector, "OTHER")?;
    crate::table_states::assert_topic_equals(&mut pipeline, "OTHER", &["ID", "BALANCE"])
}

#[test]
fn a_first_snapshot_passes_open_ddl_and_reads_those_tables_later_also_after_a_restart() -> Result<()>
{
    let mut pipeline = with_two_tables(strict(&[])?)?;
    pipeline.execute("CREATE TABLE $S.PLAIN (ID INTEGER NOT NULL PRIMARY KEY)")?;
    pipeline.execute("INSERT INTO $S.PLAIN VALUES (1)")?;
    let mut dba = open_ddl(&pipeline)?;
    dba.execute("ALTER TABLE $S.PLAIN ADD COLUMN Z INTEGER")?;
    let mut connector = pipeline.start()?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    assert_eq!(pipeline.events("OTHER")?[0]["op"], "r");
    connector.terminate()?;
    dba.connection.rollback()?;
    let mut connector = pipeline.start()?;
    wait_for_step(&pipeline, &mut connector, "r3")?;
    connector.wait_for("the unregistered table", |_| {
        Ok((pipeline.records("PLAIN")?.len() == 1).then_some(()))
    })?;
    open_account(&mut pipeline, 4)?;
    wait_for_step(&pipeline, &mut connector, "c4")?;
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "none");
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3", "c4"]);
    Ok(())
}

/// Twelve accounts, of which a snapshot takes seconds.
fn with_slow_snapshots() -> Result<Pipeline> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    open_accounts(&mut pipeline, 4, 12, "I * 100")?;
    pipeline.wait_for_capture()?;
    (pipeline.connector)
        .set("snapshot.max.threads", 1)
        .set("snapshot.chunk.size", 1)
        .set("snapshot.max.rows.per.second", 3)
        .set("snapshot.lock.timeout.ms", 1000);
    Ok(pipeline)
}

/// Returns how often the second account was read.
fn interrupt_snapshot_with_ddl(mut pipeline: Pipeline, mut connector: Process) -> Result<usize> {
    // Not by the topic: the whole table can be read while Kafka creates that.
    connector.wait_for("the fourth chunk", |_| {
        Ok((executions(&mut pipeline, CHUNK)? >= 4).then_some(()))
    })?;
    let mut dba = open_ddl(&pipeline)?;
    wait_for_step(&pipeline, &mut connector, "r2")?;
    connector.wait_for_log("ACCOUNTS is put off until its DDL has ended")?;
    connector.wait_for_log("Now streaming")?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    assert!(!story(&pipeline)?.contains(&"r12".to_owned()));
    dba.connection.rollback()?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    for step in ["r12", "t1"] {
        wait_for_step(&pipeline, &mut connector, step)?;
    }
    let steps = story(&pipeline)?;
    assert!(
        (2..12).all(|id| steps.contains(&format!("r{id}"))),
        "{steps:?}"
    );
    expect_no_gap(&mut pipeline, connector)?;
    Ok(steps.iter().filter(|step| *step == "r2").count())
}

#[test]
fn ddl_that_begins_under_the_first_snapshot_holds_only_its_table() -> Result<()> {
    let pipeline = with_slow_snapshots()?;
    let connector = pipeline.spawn()?;
    assert_eq!(interrupt_snapshot_with_ddl(pipeline, connector)?, 1);
    Ok(())
}

#[test]
fn ddl_that_begins_under_a_background_snapshot_holds_only_its_table() -> Result<()> {
    let mut pipeline = with_slow_snapshots()?;
    let all = pipeline.connector.0["table.include.list"].clone();
    (pipeline.connector.set("snapshot.mode", "when_needed")).set("table.include.list", ".*OTHER");
    pipeline.run_to_end()?;
    pipeline.connector.set("table.include.list", all);
    let connector = pipeline.start()?;
    assert_eq!(interrupt_snapshot_with_ddl(pipeline, connector)?, 1);
    Ok(())
}

#[test]
fn ddl_that_begins_under_an_incremental_snapshot_holds_only_its_table() -> Result<()> {
    let mut pipeline = with_signal(with_slow_snapshots()?, "incremental")?;
    (pipeline.connector.set("read.only", true)).set("incremental.snapshot.chunk.size", 1);
    let chunk = "SELECT \"ID\", \"BALANCE\" FROM%ORDER BY%";
    pipeline.execute(&format!("CALL SIM.SLOW('{chunk}', 6, 1000)"))?;
    let mut connector = pipeline.start()?;
    connector.wait_for("a chunk that waits", |_| {
        Ok((executions(&mut pipeline, chunk)? >= 2).then_some(()))
    })?;
    let mut dba = open_ddl(&pipeline)?;
    connector.wait_for_log("has uncommitted DDL")?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    assert!(story(&pipeline)?.len() < 12);
    dba.connection.rollback()?;
    wait_for_step(&pipeline, &mut connector, "r12")?;
    let rows = Vec::from_iter((1..=12).map(|id| format!("r{id}")));
    assert_eq!(story(&pipeline)?, rows);
    Ok(())
}

/// A connector that reads no rows, with a signal in its file for a snapshot of the accounts.
fn with_signal(mut pipeline: Pipeline, kind: &str) -> Result<Pipeline> {
    let file = pipeline.path("signals");
    (pipeline.connector)
        .set("snapshot.mode", "no_data")
        .set("signal.enabled.channels", "file")
        .set("signal.poll.interval.ms", 20)
        .set("signal.file", file.display());
    let data = serde_json::json!({"type": kind, "data-collections": [".*ACCOUNTS"]});
    let signal = serde_json::json!({"id": "all", "type": "execute-snapshot", "data": data});
    std::fs::write(file, format!("{signal}\n"))?;
    Ok(pipeline)
}

#[test]
fn ddl_that_begins_under_a_blocking_snapshot_lets_changes_flow_until_it_ends() -> Result<()> {
    let pipeline = with_signal(with_slow_snapshots()?, "blocking")?;
    let connector = pipeline.start()?;
    assert_eq!(interrupt_snapshot_with_ddl(pipeline, connector)?, 2);
    Ok(())
}

#[test]
fn a_signal_waits_for_a_table_that_had_open_ddl_at_the_start() -> Result<()> {
    let mut pipeline = with_signal(with_two_tables(strict(&[])?)?, "blocking")?;
    pipeline.wait_for_capture()?;
    let mut dba = open_ddl(&pipeline)?;
    let mut connector = pipeline.start()?;
    connector.wait_for("the signal to be taken", |_| {
        Ok(std::fs::read(pipeline.path("signals"))?
            .is_empty()
            .then_some(()))
    })?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    dba.connection.rollback()?;
    wait_for_step(&pipeline, &mut connector, "r3")?;
    assert_eq!(story(&pipeline)?, ["r1", "r2", "r3"]);
    Ok(())
}

/// A connector without table records, whose first position is before account 4, under open DDL.
fn first_start_without_rows(is_takeover: bool) -> Result<(Pipeline, Client, Process)> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    pipeline.wait_for_capture()?;
    if is_takeover {
        let compact = [("cleanup.policy", "compact")];
        (pipeline.broker).create_topic(pipeline.offsets_topic(), 1, &compact)?;
        let commit = pipeline.db2.synchpoint("ASNCDC")?.to_string();
        pipeline.set_offset(&serde_json::json!({"commit_lsn": commit, "change_lsn": "NULL"}))?;
    } else {
        pipeline.connector.set("snapshot.mode", "no_data");
        pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    }
    open_account(&mut pipeline, 4)?;
    let dba = open_ddl(&pipeline)?;
    let mut connector = pipeline.start()?;
    if !is_takeover {
        pipeline.execute("CALL SIM.START_CAPTURE()")?;
    }
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    Ok((pipeline, dba, connector))
}

#[test]
fn no_data_and_a_takeover_pass_open_ddl_and_then_send_the_changes_since_the_first_position()
-> Result<()> {
    for is_takeover in [false, true] {
        let (mut pipeline, mut dba, mut connector) = first_start_without_rows(is_takeover)?;
        dba.connection.commit()?;
        wait_for_step(&pipeline, &mut connector, "c4")?;
        pipeline.drain(&mut connector)?;
        assert_eq!(story(&pipeline)?[0], "c4");
    }
    Ok(())
}

#[test]
fn pruning_while_a_table_waits_at_the_first_position_is_a_gap() -> Result<()> {
    let (mut pipeline, mut dba, mut connector) = first_start_without_rows(false)?;
    connector.terminate()?;
    dba.connection.rollback()?;
    let all = pipeline
        .db2
        .synchpoint("ASNCDC")?
        .to_string()
        .replace(':', "");
    pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION(X'{all}')"))?;
    let line = pipeline.spawn()?.wait_for_log("Changes may be lost")?;
    assert_mentions(&line, &["ACCOUNTS, which waits at"]);
    Ok(())
}

#[test]
fn a_run_that_does_not_stream_waits_for_open_ddl_and_names_the_table() -> Result<()> {
    let mut pipeline = with_two_tables(strict(&[])?)?;
    pipeline.connector.set("snapshot.mode", "initial_only");
    let mut dba = open_ddl(&pipeline)?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for_log("ACCOUNTS or its CD table has uncommitted DDL")?;
    dba.connection.rollback()?;
    connector.wait_for_log("The snapshot is complete")?;
    Ok(())
}

#[test]
fn on_z_os_the_register_is_read_without_locks_and_positions_need_no_varbinary() -> Result<()> {
    let behaviour = "position-parameters=bit-data-only";
    let flags = ["--strict", "--catalog", "zos", "--behaviour", behaviour];
    let mut pipeline = with_two_tables(simulated_with(&flags)?)?;
    (pipeline.connector)
        .set("db2.platform", "ZOS")
        .set("max.batch.size", 2);
    // The driver sends bit data to this simulator, and may send VARBINARY to another server.
    pipeline.execute("CALL SIM.FAIL('%IBMSNAP_COMMITSEQ %?%', 100000, -301, '07006')")?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.CAPTURE_COMMIT_INTERVAL(1000)")?;
    pipeline.db2.transaction(&WRITES)?;
    wait_for_step(&pipeline, &mut connector, "t1")?;
    assert_eq!(executions(&mut pipeline, "%IBMSNAP_REGISTER%WITH CS")?, 0);
    assert!(executions(&mut pipeline, "%IBMSNAP_COMMITSEQ > X''%")? > 0);

    // A SYNCHPOINT that Capture has not committed is no bound.
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    let committed = pipeline.db2.synchpoint("ASNCDC")?.to_string();
    pipeline.execute(&format!(
        "UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHPOINT = X'{:0<32}' WHERE GLOBAL_RECORD = 'Y'",
        "7F"
    ))?;
    let polls = |pipeline: &mut Pipeline| executions(pipeline, "SELECT MAX_COMMITSEQ%");
    let later = polls(&mut pipeline)? + 3;
    connector.wait_for("more polls", |_| {
        Ok((polls(&mut pipeline)? >= later).then_some(()))
    })?;
    connector.terminate()?;
    assert_eq!(connector.complaints(), [""; 0]);
    assert_eq!(pipeline.offset()?["commit_lsn"], committed);
    assert_eq!(story(&pipeline)?[3..], ["c8", "u2", "d1", "t1"]);
    Ok(())
}
