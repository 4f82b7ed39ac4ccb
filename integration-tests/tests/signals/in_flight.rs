//! Incremental snapshots that read ahead of Capture, with watermarks and with `read.only`.

use super::incremental::{CHUNK, reads};
use super::*;
use crate::quiet_tables::leave_accounts_behind;
use crate::table_states::{ACCOUNT_COLUMNS, assert_topic_equals};
use crate::tables::{assert_topic_equals_accounts, executions};

fn without_signal_table(pipeline: &mut Pipeline) {
    pipeline.connector.0.remove("signal.data.collection");
    pipeline.connector.set("read.only", true);
}

fn wait_for_reads(pipeline: &mut Pipeline, connector: &mut Process, count: i64) -> Result<()> {
    connector.wait_for("the chunks to be read", |_| {
        Ok((executions(pipeline, CHUNK)? >= count).then_some(()))
    })
}

/// Nine statements read a chunk each, and two the other fifteen.
fn change_rows_in_flight(is_read_only: bool, crashes: bool) -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 11_900)?;
    (pipeline.connector).set("incremental.snapshot.chunk.size", 500);
    if is_read_only {
        without_signal_table(&mut pipeline);
    }
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    // Without a SYNCHTIME the reading begins at once, and no window is closed.
    pipeline.execute("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHTIME = NULL")?;
    file_signal(&pipeline, &mut connector, "execute-snapshot", accounts())?;
    wait_for_reads(&mut pipeline, &mut connector, 11)?;
    for change in [
        "UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID IN (2, 5000)",
        "UPDATE $S.ACCOUNTS SET BALANCE = 2 WHERE ID IN (5000, 11899)",
        "DELETE FROM $S.ACCOUNTS WHERE ID IN (700, 9000)",
    ] {
        pipeline.execute(change)?;
    }
    if crashes {
        connector.kill()?;
        connector = pipeline.start()?;
        wait_for_reads(&mut pipeline, &mut connector, 22)?;
    }
    assert_eq!(story(&pipeline)?, [""; 0]);
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.drain(&mut connector)?;

    let story = story(&pipeline)?;
    let changes = "u2 u5000 u5000 u11899 d700 t700 d9000 t9000";
    assert_eq!(story[..8].join(" "), changes);
    let unchanged = (1..=11_900).filter(|id| ![2, 700, 5000, 9000, 11_899].contains(id));
    assert!(story[8..] == reads(unchanged));
    assert_topic_equals_accounts(&mut pipeline)?;
    let statements = executions(&mut pipeline, CHUNK)?;
    assert_eq!(statements, if crashes { 22 } else { 11 });
    assert_eq!(signal_rows(&mut pipeline)? == 0, is_read_only);
    let course = course(&pipeline, "Incremental")?;
    assert_eq!(course.iter().filter(|it| *it == "IN_PROGRESS").count(), 24);
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn changes_supersede_their_rows_in_any_of_the_chunks_that_wait() -> Result<()> {
    change_rows_in_flight(false, false)
}

#[test]
fn with_read_only_they_do_too_also_across_a_crash() -> Result<()> {
    change_rows_in_flight(true, true)
}

#[test]
fn a_row_whose_delete_is_left_out_for_a_shared_key_does_not_come_back() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 3)?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = ID")?;
    let key = format!("{}.ACCOUNTS:BALANCE", pipeline.schema);
    pipeline.connector.set("message.key.columns", key);
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    pipeline.execute("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHTIME = NULL")?;
    file_signal(&pipeline, &mut connector, "execute-snapshot", accounts())?;
    wait_for_reads(&mut pipeline, &mut connector, 1)?;
    pipeline.db2.connection.set_autocommit(false)?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (9, 1)")?;
    pipeline.execute("DELETE FROM $S.ACCOUNTS WHERE ID = 1")?;
    pipeline.db2.connection.commit()?;
    pipeline.db2.connection.set_autocommit(true)?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.drain(&mut connector)?;
    let ids = pipeline.events(ACCOUNTS)?.into_iter();
    let ids = Vec::from_iter(ids.map(|it| it["after"]["ID"].clone()));
    assert_eq!(ids, [9, 2, 3]);
    Ok(())
}

#[test]
fn read_only_ends_on_an_idle_database_and_writes_nothing() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 5)?;
    without_signal_table(&mut pipeline);
    pipeline.execute("CALL SIM.CAPTURE_COMMIT_INTERVAL(300)")?;
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    let mut connector = pipeline.start()?;
    file_signal(&pipeline, &mut connector, "execute-snapshot", accounts())?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, reads(1..=5));
    for write in ["INSERT%", "UPDATE%", "DELETE%"] {
        assert_eq!(executions(&mut pipeline, write)?, 0);
    }
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn a_pause_between_sent_and_waiting_chunks_loses_and_repeats_no_row() -> Result<()> {
    let mut pipeline = with_signals(Pipeline::simulated()?, 400)?;
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.CAPTURE_LAG(500)")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 200, 200)"))?;
    insert_signal(&mut pipeline, "load", "execute-snapshot", accounts())?;
    connector.wait_for("some chunks", |_| Ok(story(&pipeline)?.get(3).map(drop)))?;
    file_signal(&pipeline, &mut connector, "pause-snapshot", Json::Null)?;
    let sent = story(&pipeline)?.len() as i64;
    assert!(sent < 2 * executions(&mut pipeline, CHUNK)?);

    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    file_signal(&pipeline, &mut connector, "resume-snapshot", Json::Null)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, reads(1..=400));
    Ok(())
}

#[test]
fn rows_wait_in_a_temporary_file_and_fewer_in_memory_if_there_can_be_none() -> Result<()> {
    for has_folder in [true, false] {
        let mut pipeline = with_signals(Pipeline::simulated()?, 2)?;
        pipeline.captured_table(
            "WIDE",
            "ID INTEGER NOT NULL PRIMARY KEY, BODY VARCHAR(32000)",
        )?;
        pipeline.execute(
            "INSERT INTO $S.WIDE WITH N(I) AS (VALUES 1 UNION ALL SELECT I + 1 FROM N WHERE I < 399) \
             SELECT I, REPEAT('x', 30000 + I) FROM N",
        )?;
        pipeline.wait_for_capture()?;
        (pipeline.connector).set("incremental.snapshot.chunk.size", 20);
        let folder = pipeline.path("scratch");
        if has_folder {
            fs::create_dir(&folder)?;
        }
        let mut connector = Process::spawn(pipeline.command("run")?.env("TMPDIR", &folder))?;
        connector.wait_for_log("Now streaming")?;
        pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
        pipeline.execute("UPDATE ASNCDC.IBMSNAP_REGISTER SET SYNCHTIME = NULL")?;
        let wide = json!({"data-collections": ["$S.WIDE"]});
        file_signal(&pipeline, &mut connector, "execute-snapshot", wide)?;
        // Fourteen chunks are 8 MiB.
        let (chunk, most) = (
            "SELECT \"ID\", \"BODY\" FROM%",
            if has_folder { 20 } else { 14 },
        );
        connector.wait_for("the chunks to be read", |_| {
            Ok((executions(&mut pipeline, chunk)? >= most).then_some(()))
        })?;
        pipeline.execute("UPDATE $S.WIDE SET BODY = 'new' WHERE ID IN (5, 150, 390)")?;
        pipeline.execute("DELETE FROM $S.WIDE WHERE ID = 200")?;
        assert_eq!(executions(&mut pipeline, chunk)?, most);
        pipeline.execute("CALL SIM.START_CAPTURE()")?;
        pipeline.drain(&mut connector)?;

        assert_topic_equals(&mut pipeline, "WIDE", &["ID", "BODY"])?;
        match has_folder {
            true => assert_eq!(connector.complaints(), [""; 0]),
            false => assert_one_complaint(&connector, &["temporary file", "TMPDIR"]),
        }
    }
    Ok(())
}

/// Returns when polls leave the accounts out.
fn start_among_quiet_tables(count: u32, is_read_only: bool) -> Result<(Pipeline, Process)> {
    let mut pipeline = with_signals(Pipeline::simulated()?, count)?;
    for table in (0..34).map(|it| format!("T{it}")).chain(["OTHER".into()]) {
        pipeline.captured_table(&table, ACCOUNT_COLUMNS)?;
    }
    pipeline.execute("INSERT INTO $S.OTHER VALUES (1, 0)")?;
    if is_read_only {
        without_signal_table(&mut pipeline);
    }
    let mut connector = pipeline.start()?;
    leave_accounts_behind(&mut pipeline, &mut connector)?;
    Ok((pipeline, connector))
}

#[test]
fn a_quiet_tables_changes_that_no_hint_announced_go_before_its_rows() -> Result<()> {
    for is_read_only in [false, true] {
        let (mut pipeline, mut connector) = start_among_quiet_tables(3, is_read_only)?;
        pipeline.execute("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT(0)")?;
        pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 2")?;
        pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 2 WHERE ID = 2")?;
        pipeline.execute("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT(1)")?;
        match is_read_only {
            true => file_signal(&pipeline, &mut connector, "execute-snapshot", accounts())?,
            false => insert_signal(&mut pipeline, "load", "execute-snapshot", accounts())?,
        }
        pipeline.drain(&mut connector)?;
        assert_eq!(story(&pipeline)?, ["u2", "u2", "r1", "r2", "r3"]);
    }
    Ok(())
}

#[test]
fn quiet_tables_stay_left_out_while_rows_wait() -> Result<()> {
    let (mut pipeline, mut connector) = start_among_quiet_tables(400, false)?;
    pipeline.execute("CALL SIM.CAPTURE_LAG(1000)")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{CHUNK}', 200, 200)"))?;
    insert_signal(&mut pipeline, "load", "execute-snapshot", accounts())?;
    connector.wait_for("rows and an offset without the quiet tables", |_| {
        let offset = pipeline.offset()?;
        let has_both =
            ["db2stream_quiet_lsn", "db2stream_signals"].map(|it| offset[it].is_string());
        Ok((has_both == [true; 2] && (1..400).contains(&story(&pipeline)?.len())).then_some(()))
    })?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?, reads(1..=400));
    Ok(())
}

#[test]
fn a_column_that_a_quiet_table_got_just_before_the_signal_is_in_its_rows() -> Result<()> {
    let (mut pipeline, mut connector) = start_among_quiet_tables(2, false)?;
    pipeline.db2.transaction(&[
        "ALTER TABLE $S.ACCOUNTS ADD COLUMN NOTE VARCHAR(9) DEFAULT 'new'",
        "ALTER TABLE ASNCDC.CDC_$S_ACCOUNTS ADD COLUMN NOTE VARCHAR(9)",
    ])?;
    insert_signal(&mut pipeline, "load", "execute-snapshot", accounts())?;
    pipeline.drain(&mut connector)?;
    let events = pipeline.events(ACCOUNTS)?;
    let notes = Vec::from_iter(events.iter().map(|event| &event["after"]["NOTE"]));
    assert_eq!(notes, ["new", "new"]);
    Ok(())
}
