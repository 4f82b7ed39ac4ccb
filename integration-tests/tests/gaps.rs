//! Every way in which changes can vanish before they are read, and what is not a gap.

mod between_pages;
mod strict_db2;

use anyhow::Result;
use integration_tests::{Pipeline, Process};

use crate::common::*;
use crate::tables::*;

type Loss = fn(&mut Pipeline) -> Result<()>;

/// Each loses the change that opens account 3, and is reported with these words.
const LOSSES: [(&str, Loss); 4] = [
    ("CD_OLD_SYNCHPOINT", |pipeline| {
        open_account(pipeline, 3)?;
        let position = synchpoint_literal(pipeline)?;
        pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION({position})"))
    }),
    ("IBMSNAP_PRUNE_SET", |pipeline| {
        open_account(pipeline, 3)?;
        let position = synchpoint_literal(pipeline)?;
        subscribe(pipeline, &position)?;
        pipeline.execute("CALL SIM.PRUNE()")
    }),
    ("cold-started", |pipeline| {
        open_account(pipeline, 3)?;
        pipeline.execute("CALL SIM.COLD_START()")
    }),
    ("rows were deleted", |pipeline| {
        open_account(pipeline, 3)?;
        pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))
    }),
];

/// With each, Capture misses that change or its CD table goes.
const INTERRUPTIONS: [(&str, Loss); 4] = [
    ("created again", |pipeline| {
        pipeline.execute("CALL ASNCDC.REMOVETABLE('$S', 'ACCOUNTS')")?;
        open_account(pipeline, 3)?;
        pipeline.register("$S", ACCOUNTS)
    }),
    ("was dropped", |pipeline| {
        open_account(pipeline, 3)?;
        pipeline.execute(&format!("DROP TABLE {ACCOUNTS_CD}"))
    }),
    ("DATA CAPTURE CHANGES", |pipeline| {
        pipeline.execute("ALTER TABLE $S.ACCOUNTS DATA CAPTURE NONE")?;
        open_account(pipeline, 3)
    }),
    ("state 'I'", |pipeline| {
        change_registration(pipeline, ACCOUNTS, "STATE = 'I'")?;
        open_account(pipeline, 3)
    }),
];

/// A pipeline that has sent `r1` and `c2`, with a second table that stays quiet.
fn caught_up(mode: &str) -> Result<Pipeline> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("snapshot.mode", mode);
    pipeline.captured_table("QUIET", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.execute("INSERT INTO $S.QUIET VALUES (1)")?;
    expect_snapshot_and_change(&mut pipeline)?;
    Ok(pipeline)
}

fn set_offset(pipeline: &Pipeline, arguments: &[&str]) -> Result<Process> {
    offsets(pipeline, &[&["set"], arguments].concat(), 0)
}

#[track_caller]
fn expect_stop(connector: &mut Process, words: &[&str]) -> Result<()> {
    connector.expect_exit(1)?;
    assert_mentions(
        connector.complaints().last().map_or("", String::as_str),
        &[words, &["gap", "when_needed", "offsets set"]].concat(),
    );
    Ok(())
}

fn wait_until_not_captured(pipeline: &Pipeline, connector: &mut Process) -> Result<()> {
    connector.wait_for("the stored state", |_| {
        Ok((pipeline.table_record(ACCOUNTS)?["state"] == "not_captured").then_some(()))
    })
}

#[test]
fn each_loss_stops_the_connector_every_time_until_it_is_accepted() -> Result<()> {
    for (words, lose) in LOSSES {
        let mut pipeline = caught_up("initial")?;
        let position = pipeline.offset()?["commit_lsn"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        lose(&mut pipeline)?;
        let bound = pipeline.db2.synchpoint("ASNCDC")?.to_string();
        expect_stop(
            &mut pipeline.spawn()?,
            &[words, ACCOUNTS, &position, &bound],
        )?;
        let command = offsets(&pipeline, &["set", "--to", &position], 1)?;
        assert_mentions(&command.log(), &[words]);
        expect_stop(&mut pipeline.spawn()?, &[ACCOUNTS])?;
        assert_eq!(pipeline.offset()?["commit_lsn"], position);

        set_offset(&pipeline, &["--accept-gaps"])?;
        pipeline.execute("INSERT INTO $S.QUIET VALUES (2)")?;
        pipeline.run_to_end()?;
        assert_eq!(story(&pipeline)?, ["r1", "c2"], "{words}");
        assert_eq!(pipeline.records("QUIET")?.len(), 2, "{words}");
    }
    Ok(())
}

/// Undoes an interruption, and expects the one missing row and no other.
fn expect_repair(mut pipeline: Pipeline, words: &str) -> Result<()> {
    let mut connector = pipeline.start()?;
    pipeline.execute("INSERT INTO $S.QUIET VALUES (2)")?;
    connector.wait_for("the other table's change", |_| {
        Ok((pipeline.events("QUIET")?.len() == 2).then_some(()))
    })?;
    if words == "was dropped" {
        replace_change_table(&mut pipeline, ACCOUNTS, "ID INTEGER, BALANCE BIGINT")?;
    }
    pipeline.execute("ALTER TABLE $S.ACCOUNTS DATA CAPTURE CHANGES")?;
    change_registration(&mut pipeline, ACCOUNTS, "STATE = 'A'")?;
    wait_for_complaint(&mut connector, "1 rows are missing")?;
    pipeline.drain(&mut connector)?;
    open_account(&mut pipeline, 4)?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_mentions(&connector.complaints().join("\n"), &[words, ACCOUNTS]);

    assert_eq!(pipeline.run_to_end()?.complaints(), [""; 0], "{words}");
    assert_eq!(story(&pipeline)?, ["r1", "c2", "r3", "c4"], "{words}");
    assert_eq!(pipeline.events("QUIET")?.len(), 2, "{words}");
    Ok(())
}

#[test]
fn when_needed_repairs_each_loss() -> Result<()> {
    for (words, lose) in LOSSES {
        let mut pipeline = caught_up("when_needed")?;
        lose(&mut pipeline)?;
        expect_repair(pipeline, words)?;
    }
    Ok(())
}

#[test]
fn each_interruption_is_repaired_under_default_settings_once_it_is_over() -> Result<()> {
    for (words, interrupt) in INTERRUPTIONS {
        let mut pipeline = caught_up("initial")?;
        interrupt(&mut pipeline)?;
        expect_repair(pipeline, words)?;
    }
    Ok(())
}

#[test]
fn a_repair_waits_for_the_older_changes_that_capture_has_not_reached() -> Result<()> {
    let mut pipeline = caught_up("when_needed")?;
    let mut connector = pipeline.start()?;
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 1 WHERE ID = 1")?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS DATA CAPTURE NONE")?;
    pipeline.execute("UPDATE $S.ACCOUNTS SET BALANCE = 2 WHERE ID = 1")?;
    wait_until_not_captured(&pipeline, &mut connector)?;
    pipeline.execute("ALTER TABLE $S.ACCOUNTS DATA CAPTURE CHANGES")?;
    connector.wait_for_log("waits for Capture")?;
    let polls = |pipeline: &mut Pipeline| executions(pipeline, "SELECT SYNCHPOINT, CURRENT%");
    let later = polls(&mut pipeline)? + 3;
    connector.wait_for("more polls", |_| {
        Ok((polls(&mut pipeline)? >= later).then_some(()))
    })?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    pipeline.drain(&mut connector)?;

    assert_eq!(story(&pipeline)?, ["r1", "c2", "u1", "r1"]);
    // Capture's start counts as a reinit, for which the repair may wait once more.
    assert!(connector.log().matches("waits for Capture").count() <= 2);
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn snapshot_on_data_error_and_always_heal_a_gap() -> Result<()> {
    for mode in ["configuration_based", "always"] {
        let mut pipeline = caught_up("initial")?;
        LOSSES[0].1(&mut pipeline)?;
        pipeline.connector.set("snapshot.mode", mode);
        if mode == "configuration_based" {
            let key = |flag| format!("snapshot.mode.configuration.based.{flag}");
            pipeline.connector.set(&key("start.stream"), true);
            expect_stop(&mut pipeline.spawn()?, &[ACCOUNTS])?;
            pipeline.connector.set(&key("snapshot.on.data.error"), true);
        }
        pipeline.run_to_end()?;
        let sent: &[&str] = match mode {
            "always" => &["r1", "r2", "r3"],
            _ => &["r3"],
        };
        assert_eq!(story(&pipeline)?[2..], *sent, "{mode}");
    }
    Ok(())
}

#[test]
fn an_interruption_that_ends_while_the_connector_is_down_stops_a_mode_that_reads_no_rows()
-> Result<()> {
    let mut pipeline = caught_up("initial")?;
    pipeline.connector.set("snapshot.mode", "no_data");
    let mut connector = pipeline.start()?;
    change_registration(
        &mut pipeline,
        ACCOUNTS,
        "STATE = 'S', STATE_INFO = 'ASN0189E'",
    )?;
    open_account(&mut pipeline, 3)?;
    wait_until_not_captured(&pipeline, &mut connector)?;
    connector.terminate()?;
    change_registration(&mut pipeline, ACCOUNTS, "STATE = 'A'")?;
    expect_stop(&mut pipeline.spawn()?, &["state 'S' with ASN0189E"])
}

#[test]
fn a_change_table_that_is_emptied_during_the_snapshot_is_a_gap() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.connector.set("streaming.delay.ms", 3_600_000);
    let mut connector = pipeline.spawn()?;
    connector.wait_for("the snapshot's end", |_| {
        Ok((pipeline.offset()?["snapshot_completed"] == true).then_some(()))
    })?;
    connector.terminate()?;
    open_account(&mut pipeline, 2)?;
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
    open_account(&mut pipeline, 3)?;
    expect_stop(&mut pipeline.spawn()?, &["rows were deleted"])
}

#[test]
fn a_table_that_is_dropped_with_unread_changes_is_a_gap() -> Result<()> {
    let mut pipeline = caught_up("initial")?;
    open_account(&mut pipeline, 3)?;
    pipeline.execute("DROP TABLE $S.ACCOUNTS")?;
    expect_stop(&mut pipeline.spawn()?, &[ACCOUNTS, "it was dropped"])?;
    set_offset(&pipeline, &["--accept-gaps"])?;
    assert_one_complaint(&pipeline.run_to_end()?, &["Remove its registration"]);
    Ok(())
}

#[test]
fn a_transient_error_right_after_a_gap_does_not_take_its_place() -> Result<()> {
    let mut pipeline = caught_up("initial")?;
    pipeline.connector.set("errors.max.retries", 0);
    open_account(&mut pipeline, 3)?;
    pipeline.execute("DROP TABLE $S.ACCOUNTS")?;
    // The oldest rule applies first, so the deadlock is for the first reading after the verdict.
    let (register, before_verdict) = ("%R.CD_OWNER%", 3);
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{register}', {before_verdict}, 0)"))?;
    pipeline.execute(&format!("CALL SIM.DEADLOCK('{register}', 1)"))?;
    expect_stop(&mut pipeline.spawn()?, &[ACCOUNTS, "it was dropped"])?;
    assert!(executions(&mut pipeline, register)? >= before_verdict);
    Ok(())
}

#[test]
fn a_synchpoint_that_stands_still_for_a_while_loses_nothing() -> Result<()> {
    let mut pipeline = caught_up("initial")?;
    let mut connector = pipeline.start()?;
    for (id, moves) in [(3, 1), (4, 1), (5, 0), (6, 1)] {
        pipeline.execute(&format!("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT({moves})"))?;
        open_account(&mut pipeline, id)?;
        pipeline.drain(&mut connector)?;
    }
    assert_eq!(story(&pipeline)?[2..], ["c3", "c4", "c5", "c6"]);
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn a_registration_that_was_never_active_is_named() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    change_registration(&mut pipeline, ACCOUNTS, "STATE = 'I'")?;
    assert_one_complaint(
        &pipeline.run_to_end()?,
        &[ACCOUNTS, "not active", "CAPSTART"],
    );
    Ok(())
}

#[test]
fn a_database_behind_the_offset_stops_or_is_repaired() -> Result<()> {
    let mut pipeline = caught_up("initial")?;
    (3..=9).try_for_each(|id| open_account(&mut pipeline, id))?;
    pipeline.run_to_end()?;
    let mut restored = Pipeline::simulated()?;
    restored.db2 = restored.database.connect(&pipeline.schema)?;
    let restored = with_accounts(restored)?;
    (pipeline.db2, pipeline.database) = (restored.db2, restored.database);
    pipeline.point_at_database();
    expect_stop(&mut pipeline.spawn()?, &["restored", "database.dbname"])?;

    pipeline.connector.set("snapshot.mode", "when_needed");
    let mut connector = pipeline.start()?;
    connector.wait_for_log("The repair of")?;
    open_account(&mut pipeline, 20)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?.pop().as_deref(), Some("c20"));
    assert_topic_equals_accounts(&mut pipeline)
}

#[test]
fn harmless_pruning_between_the_register_and_the_look_at_the_cd_table_is_no_gap() -> Result<()> {
    let mut pipeline = caught_up("initial")?;
    let sent = synchpoint_literal(&mut pipeline)?;
    open_account(&mut pipeline, 3)?;
    let look = "%MAX(IBMSNAP_COMMITSEQ)%";
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{look}', 1, 3000)"))?;
    let mut connector = pipeline.start()?;
    connector.wait_for("the look", |_| {
        Ok((executions(&mut pipeline, look)? >= 1).then_some(()))
    })?;
    pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION({sent})"))?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(connector.complaints(), [""; 0]);
    assert_eq!(story(&pipeline)?.last().map(String::as_str), Some("c3"));
    Ok(())
}

#[test]
fn a_gap_in_a_new_table_that_still_waits_for_its_snapshot_is_repaired() -> Result<()> {
    let mut pipeline = caught_up("when_needed")?;
    pipeline.captured_table("LATE", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.execute("INSERT INTO $S.LATE VALUES (1)")?;
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for("the insert", |_| Ok(pipeline.events("LATE")?.pop()))?;
    connector.terminate()?;

    pipeline.execute("DELETE FROM $S.LATE")?;
    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    let end = synchpoint_literal(&mut pipeline)?;
    pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION({end})"))?;
    let complaints = pipeline.run_to_end()?.complaints();
    assert_mentions(&complaints.join("\n"), &["Gap in", "LATE"]);
    assert_eq!(pipeline.applied("LATE")?.len(), 0);
    Ok(())
}

#[test]
fn an_unfinished_snapshot_whose_position_was_pruned_is_repaired_and_says_so() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("HEALTHY", "ID INTEGER NOT NULL PRIMARY KEY")?;
    pipeline.execute("INSERT INTO $S.HEALTHY VALUES (1)")?;
    pipeline.execute("CALL SIM.SLOW('SELECT %\"ACCOUNTS\" FOR READ ONLY%', 1, 600000)")?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for("the snapshot's position", |_| {
        Ok((pipeline.offset()?["snapshot_completed"] == false).then_some(()))
    })?;
    connector.terminate()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    LOSSES[0].1(&mut pipeline)?;
    pipeline.execute("DELETE FROM $S.HEALTHY")?;
    assert_one_complaint(&pipeline.run_to_end()?, &["Gap in", ACCOUNTS]);
    assert_eq!(story(&pipeline)?, ["r1", "r3"]);
    assert_eq!(pipeline.events("HEALTHY")?[0]["op"], "d");
    Ok(())
}

#[test]
fn a_snapshot_does_nothing_for_the_gap_of_a_table_that_it_leaves_out() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.captured_table("OTHER", "ID INTEGER")?;
    pipeline
        .connector
        .set("snapshot.include.collection.list", ".*OTHER");
    pipeline.execute("CALL SIM.SLOW('SELECT %\"OTHER\" FOR READ ONLY%', 1000, 600000)")?;
    let mut connector = pipeline.spawn()?;
    connector.wait_for("the snapshot's position", |_| {
        Ok((pipeline.offset()?["snapshot_completed"] == false).then_some(()))
    })?;
    connector.terminate()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    LOSSES[0].1(&mut pipeline)?;
    expect_stop(&mut pipeline.spawn()?, &[ACCOUNTS])
}

#[test]
fn accepting_gaps_leaves_a_pending_repair() -> Result<()> {
    let mut pipeline = caught_up("when_needed")?;
    LOSSES[0].1(&mut pipeline)?;
    let scan = "SELECT %\"BALANCE\"%\"ACCOUNTS\" %";
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    pipeline.execute(&format!("CALL SIM.SLOW('{scan}', 1000, 600000)"))?;
    let mut connector = pipeline.start()?;
    connector.wait_for("the repair", |_| {
        Ok((executions(&mut pipeline, scan)? > 0).then_some(()))
    })?;
    connector.terminate()?;
    pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
    set_offset(&pipeline, &["--accept-gaps"])?;
    pipeline.start()?.wait_for("the repair", |_| {
        Ok((story(&pipeline)? == ["r1", "c2", "r3"]).then_some(()))
    })
}

#[test]
fn harmless_pruning_raises_no_alarm() -> Result<()> {
    let harmless: [Loss; 4] = [
        |pipeline| {
            let position = synchpoint_literal(pipeline)?;
            pipeline.execute(&format!("CALL SIM.PRUNE_RETENTION({position})"))?;
            open_account(pipeline, 3)
        },
        // Another subscriber is ahead, but Capture has not pruned yet.
        |pipeline| {
            open_account(pipeline, 3)?;
            let position = synchpoint_literal(pipeline)?;
            subscribe(pipeline, &position)
        },
        // A clean-up job empties the CD table of a table that has no new changes.
        |pipeline| {
            pipeline.execute("DELETE FROM ASNCDC.CDC_$S_QUIET")?;
            open_account(pipeline, 3)
        },
        // CAPSTART sets the column that makes Debezium drop every change.
        |pipeline| {
            let position = synchpoint_literal(pipeline)?;
            change_registration(
                pipeline,
                ACCOUNTS,
                &format!("CD_OLD_SYNCHPOINT = {position}"),
            )?;
            open_account(pipeline, 3)
        },
    ];
    for (number, prune) in harmless.into_iter().enumerate() {
        let mut pipeline = caught_up("initial")?;
        prune(&mut pipeline)?;
        assert_eq!(
            pipeline.run_to_end()?.complaints(),
            [""; 0],
            "case {number}"
        );
        assert_eq!(story(&pipeline)?, ["r1", "c2", "c3"], "case {number}");
    }
    Ok(())
}
