//! Among many tables, polls leave the quiet ones out, and still nothing of theirs is lost.

use anyhow::{Context, Result};
use integration_tests::http::Api;
use integration_tests::{Pipeline, Process, Uncommitted};
use serde_json::{Value as Json, json};

use crate::common::*;
use crate::pruning::{prune_point, turn_on};
use crate::rest::{creation, empty_worker};
use crate::table_states::*;
use crate::tables::*;

const QUIET: &str = "db2stream_quiet_lsn";

fn among_idle_tables(mode: &str) -> Result<Pipeline> {
    let mut pipeline = two_tables(mode, 3)?;
    for number in 0..34 {
        pipeline.captured_table(&format!("T{number}"), ACCOUNT_COLUMNS)?;
    }
    Ok(pipeline)
}

/// Writes to OTHER until a poll has left the accounts out.
pub fn leave_accounts_behind(pipeline: &mut Pipeline, connector: &mut Process) -> Result<()> {
    connector.wait_for("a poll without the accounts", |_| {
        pipeline.execute("UPDATE $S.OTHER SET BALANCE = BALANCE + 1 WHERE ID = 1")?;
        let is_quiet = pipeline.table_record(ACCOUNTS)?["is_quiet"] == true;
        Ok((is_quiet && pipeline.offset()?[QUIET].is_string()).then_some(()))
    })
}

fn wait_for_story(pipeline: &Pipeline, connector: &mut Process, last: &str) -> Result<()> {
    connector.wait_for(last, |_| {
        Ok(story(pipeline)?.iter().any(|it| it == last).then_some(()))
    })
}

fn expect_insert_into_late(pipeline: &Pipeline, connector: &mut Process) -> Result<()> {
    let story = connector.wait_for("the new table's change", |_| {
        Ok(Some(story_of(pipeline, "LATE")?).filter(|it| !it.is_empty()))
    })?;
    assert_eq!(story, ["c1"]);
    Ok(())
}

/// A transaction's markers reach its topics a moment after its commit.
fn wait_for_markers(pipeline: &Pipeline) -> Result<()> {
    let uncommitted = Uncommitted::on(&pipeline.broker)?;
    uncommitted.wait_until_decided(&pipeline.broker, &pipeline.topic(ACCOUNTS))?;
    uncommitted.wait_until_decided(&pipeline.broker, pipeline.offsets_topic())
}

fn open_account_without_hint(pipeline: &mut Pipeline, id: u32) -> Result<()> {
    pipeline.execute("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT(0)")?;
    open_account(pipeline, id)?;
    pipeline.execute("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT(1)")
}

#[test]
fn a_quiet_tables_change_comes_in_its_place_and_the_offset_catches_up() -> Result<()> {
    let mut pipeline = among_idle_tables("initial")?;
    let mut connector = pipeline.start()?;
    leave_accounts_behind(&mut pipeline, &mut connector)?;
    open_account(&mut pipeline, 4)?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    pipeline.drain(&mut connector)?;
    assert_eq!(story(&pipeline)?[3..], ["c4"]);
    connector.wait_for("a look into all tables", |_| {
        Ok(pipeline.offset()?[QUIET].is_null().then_some(()))
    })?;
    connector.terminate()?;
    assert!(!connector.log().contains("did not show in time"));
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn a_frozen_hint_makes_a_change_late_and_pruning_stays_behind_it() -> Result<()> {
    for is_killed in [false, true] {
        let mut pipeline = among_idle_tables("initial")?;
        turn_on(&mut pipeline);
        subscribe(&mut pipeline, &format!("X'{:032}'", 0))?;
        (pipeline.worker)
            .set("group.id", &pipeline.name)
            .set("exactly.once.source.support", "enabled");
        let mut connector = pipeline.start()?;
        leave_accounts_behind(&mut pipeline, &mut connector)?;
        // Only the accounts' hint is wrong, so nothing else casts doubt on the column.
        pipeline.execute("CALL SIM.SLOW('%MAX(IBMSNAP_COMMITSEQ)%CDC_$S_ACCOUNTS%', 1, 3000)")?;
        open_account_without_hint(&mut pipeline, 4)?;
        let unsent = pipeline.db2.synchpoint("ASNCDC")?.value();
        expect_other_to_flow(&mut pipeline, &mut connector)?;
        pipeline.drain(&mut connector)?;
        if prune_point(&mut pipeline)? >= Some(unsent) {
            wait_for_markers(&pipeline)?;
            assert_eq!(story(&pipeline)?.len(), 4);
        }
        if is_killed {
            connector.kill()?;
        }
        pipeline.execute("CALL SIM.PRUNE()")?;
        if is_killed {
            open_account(&mut pipeline, 5)?;
            connector = pipeline.start()?;
        } else {
            wait_for_story(&pipeline, &mut connector, "c4")?;
            open_account(&mut pipeline, 5)?;
        }
        wait_for_story(&pipeline, &mut connector, "c5")?;
        assert_eq!(story(&pipeline)?[3..], ["c4", "c5"]);
        assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "none");
    }
    Ok(())
}

#[test]
fn rows_that_vanish_from_a_quiet_cd_table_are_a_gap() -> Result<()> {
    let mut pipeline = among_idle_tables("initial")?;
    let mut connector = pipeline.start()?;
    leave_accounts_behind(&mut pipeline, &mut connector)?;
    connector.kill()?;
    open_account(&mut pipeline, 4)?;
    pipeline.execute(&format!("DELETE FROM {ACCOUNTS_CD}"))?;
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_mentions(&connector.log(), &["ACCOUNTS: rows were deleted"]);
    Ok(())
}

#[test]
fn a_table_that_is_registered_between_two_rounds_loses_no_change() -> Result<()> {
    let mut pipeline = among_idle_tables("no_data")?;
    let mut connector = pipeline.start()?;
    leave_accounts_behind(&mut pipeline, &mut connector)?;
    pipeline.captured_table("LATE", ACCOUNT_COLUMNS)?;
    pipeline.execute("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT(0)")?;
    pipeline.execute("INSERT INTO $S.LATE VALUES (1, 0)")?;
    expect_insert_into_late(&pipeline, &mut connector)
}

#[test]
fn a_new_table_with_open_ddl_keeps_its_changes_while_the_others_go_on() -> Result<()> {
    for has_quiet_tables in [false, true] {
        let mut pipeline = match has_quiet_tables {
            true => among_idle_tables("no_data")?,
            false => two_tables("no_data", 3)?,
        };
        let mut connector = pipeline.start()?;
        if has_quiet_tables {
            leave_accounts_behind(&mut pipeline, &mut connector)?;
        }
        pipeline.drain(&mut connector)?;
        connector.terminate()?;
        pipeline.captured_table("LATE", ACCOUNT_COLUMNS)?;
        pipeline.execute("INSERT INTO $S.LATE VALUES (1, 0)")?;
        let mut dba = pipeline.database.connect(&pipeline.schema)?;
        dba.connection.set_autocommit(false)?;
        dba.execute("ALTER TABLE $S.LATE ADD COLUMN RATING INTEGER")?;
        let mut connector = pipeline.start()?;
        expect_other_to_flow(&mut pipeline, &mut connector)?;
        // The offset's quiet position now waits for LATE, and no other table may wait with it.
        connector.wait_for("the accounts to go on from the offset", |_| {
            Ok((pipeline.table_record(ACCOUNTS)?["is_quiet"].is_null()).then_some(()))
        })?;
        connector.terminate()?;
        dba.connection.rollback()?;
        let mut connector = pipeline.start()?;
        expect_insert_into_late(&pipeline, &mut connector)?;
    }
    Ok(())
}

#[test]
fn a_stop_looks_into_the_quiet_tables_so_that_the_offset_covers_them() -> Result<()> {
    for exactly_once in ["disabled", "enabled"] {
        let mut pipeline = among_idle_tables("initial")?;
        (pipeline.worker)
            .set("group.id", &pipeline.name)
            .set("exactly.once.source.support", exactly_once);
        pipeline.worker.set("offset.flush.timeout.ms", 60_000);
        let mut connector = pipeline.start()?;
        let mut id = 3;
        // A round may find the change first, and then the next one is tried.
        integration_tests::wait_for("a change that no look has found", || {
            id += 1;
            leave_accounts_behind(&mut pipeline, &mut connector)?;
            open_account_without_hint(&mut pipeline, id)?;
            expect_other_to_flow(&mut pipeline, &mut connector)?;
            Ok((story(&pipeline)?.len() < id as usize).then_some(()))
        })?;
        connector.terminate()?;
        wait_for_markers(&pipeline)?;
        let expected = Vec::from_iter((4..=id).map(|id| format!("c{id}")));
        assert_eq!(story(&pipeline)?[3..], expected);
        assert_eq!(pipeline.offset()?[QUIET], Json::Null);
        assert!(!connector.log().contains("leaves quiet tables behind"));
    }
    Ok(())
}

#[test]
fn a_stop_without_db2_keeps_the_quiet_position_and_a_later_offset_skips_it_too() -> Result<()> {
    let mut pipeline = among_idle_tables("initial")?;
    let name = pipeline.name.clone();
    let connector = loop {
        let mut connector = pipeline.start()?;
        leave_accounts_behind(&mut pipeline, &mut connector)?;
        pipeline.execute("CALL SIM.FAIL('%IBMSNAP_REGISTER%', 1000000, -911, '40001')")?;
        connector.wait_for_log("Retrying")?;
        connector.terminate()?;
        pipeline.execute("CALL SIM.CLEAR_FAULTS()")?;
        // A round may have come just before the fault.
        if pipeline.offset()?[QUIET].is_string() {
            break connector;
        }
    };
    let mut offset = pipeline.offset()?;
    let quiet = offset[QUIET].as_str().unwrap_or_default();
    assert_mentions(&connector.log(), &[&format!("offsets set --to {quiet}")]);

    open_account(&mut pipeline, 4)?;
    offset["commit_lsn"] = pipeline.db2.synchpoint("ASNCDC")?.to_string().into();
    let (mut worker, api) = empty_worker(&pipeline)?;
    let mut stopped = creation(&pipeline);
    stopped["initial_state"] = "STOPPED".into();
    api.post("/connectors", &stopped)?.expect(201)?;
    api.wait_for_state(&name, "STOPPED", None)?;
    let edited = json!({"offsets": [{"partition": {"server": name}, "offset": offset}]});
    (api.patch(&format!("/connectors/{name}/offsets"), &edited)?).expect(200)?;
    let stored = pipeline.offset()?;
    assert_eq!(stored["commit_lsn"], offset["commit_lsn"]);
    assert_eq!(stored[QUIET], Json::Null);
    worker.terminate()
}

#[test]
fn a_table_that_only_other_subscribers_prune_is_never_quiet() -> Result<()> {
    let mut pipeline = among_idle_tables("initial")?;
    subscribe(&mut pipeline, &format!("X'{:032}'", 0))?;
    let mut connector = pipeline.start()?;
    connector.wait_for("a poll without the idle tables", |_| {
        pipeline.execute("UPDATE $S.OTHER SET BALANCE = BALANCE + 1 WHERE ID = 1")?;
        Ok(pipeline.offset()?[QUIET].is_string().then_some(()))
    })?;
    assert_eq!(pipeline.table_record(ACCOUNTS)?["is_quiet"], Json::Null);

    open_account_without_hint(&mut pipeline, 4)?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    let end = synchpoint_literal(&mut pipeline)?;
    pipeline.execute(&format!(
        "UPDATE ASNCDC.IBMSNAP_PRUNE_SET SET SYNCHPOINT = {end}"
    ))?;
    pipeline.execute("CALL SIM.PRUNE()")?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    assert_eq!(story(&pipeline)?[3..], ["c4"]);
    assert_eq!(gap_of(&pipeline, ACCOUNTS)?, "none");
    Ok(())
}

#[test]
fn a_quiet_table_that_is_inactive_for_one_poll_is_repaired() -> Result<()> {
    let mut pipeline = among_idle_tables("initial")?;
    let mut connector = pipeline.start()?;
    leave_accounts_behind(&mut pipeline, &mut connector)?;
    set_registration(&mut pipeline, 'I')?;
    pipeline.db2.transaction(&WRITES)?;
    expect_other_to_flow(&mut pipeline, &mut connector)?;
    set_registration(&mut pipeline, 'A')?;
    wait_for_repair(&mut pipeline, &mut connector, ACCOUNTS)?;
    assert_topic_equals(&mut pipeline, ACCOUNTS, &["ID", "BALANCE"])
}

#[test]
fn staleness_counts_from_the_last_look_into_the_quiet_tables() -> Result<()> {
    let mut pipeline = among_idle_tables("initial")?;
    let mut connector = pipeline.start()?;
    let api = Api::of(&mut connector)?;
    leave_accounts_behind(&mut pipeline, &mut connector)?;
    let gauge = format!(
        "db2stream_staleness_seconds{{connector=\"{}\"}} ",
        pipeline.name
    );
    let mut seconds = || {
        pipeline.execute("UPDATE $S.OTHER SET BALANCE = BALANCE + 1 WHERE ID = 1")?;
        let metrics = api.get("/metrics")?.text;
        let value = metrics.lines().find_map(|line| line.strip_prefix(&gauge));
        anyhow::Ok(value.context("no gauge")?.parse::<f64>()?)
    };
    let grown = connector.wait_for("the gauge to grow between two looks", |_| {
        Ok(Some(seconds()?).filter(|it| *it > 3.0))
    })?;
    connector.wait_for("a look to bring it down", |_| {
        Ok((seconds()? < grown).then_some(()))
    })
}

/// A poll's statements are those between two readings of the bound. Some polls are rounds, or share
/// their turn with the checks of once a minute, so the cheapest of several counts.
#[test]
fn a_poll_that_finds_one_table_changed_takes_at_most_eight_statements() -> Result<()> {
    const BOUND: &str = "SELECT SYNCHPOINT, CURRENT TIMEZONE%";
    for (mut pipeline, has_quiet_tables) in [
        (two_tables("initial", 3)?, false),
        (among_idle_tables("initial")?, true),
    ] {
        let mut connector = pipeline.start()?;
        if has_quiet_tables {
            leave_accounts_behind(&mut pipeline, &mut connector)?;
        }
        connector.wait_for("a poll of eight statements", |_| {
            pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
            let before = pipeline.records("OTHER")?.len();
            pipeline.execute("insert into $S.OTHER select MAX(ID) + 1, 0 from $S.OTHER")?;
            integration_tests::wait_for("the change", || {
                Ok((pipeline.records("OTHER")?.len() > before).then_some(()))
            })?;
            let bounds = executions(&mut pipeline, BOUND)?;
            let all = executions(&mut pipeline, "SELECT%ASNCDC%")?;
            let is_paged = executions(&mut pipeline, "%INTENTSEQ%CDC_$S_OTHER%")? == 1;
            let looks = executions(&mut pipeline, "%CDC_$S_T17%")?;
            Ok((is_paged && all - bounds < 8 && looks == 0).then_some(()))
        })?;
    }
    Ok(())
}

#[test]
fn among_over_512_tables_every_second_round_looks_into_the_quiet_ones() -> Result<()> {
    let mut pipeline = among_idle_tables("no_data")?;
    for number in 34..512 {
        pipeline.captured_table(&format!("T{number}"), "ID INTEGER NOT NULL PRIMARY KEY")?;
    }
    let mut connector = pipeline.start()?;
    leave_accounts_behind(&mut pipeline, &mut connector)?;
    let mut positions = Vec::new();
    connector.wait_for("a round without a look", |_| {
        pipeline.execute("UPDATE $S.OTHER SET BALANCE = BALANCE + 1 WHERE ID = 1")?;
        let rounds = executions(&mut pipeline, "%IBMSNAP_PRUNCNTL%")?;
        let offset = pipeline.offset()?;
        positions.push((
            offset[QUIET].clone(),
            rounds,
            pipeline.db2.synchpoint("ASNCDC")?,
        ));
        let quiet = &offset[QUIET];
        let first = positions.iter().find(|it| it.0 == *quiet).map(|it| it.1);
        let after_round = positions.iter().find(|it| Some(it.1) > first);
        let sent = offset["commit_lsn"]
            .as_str()
            .and_then(db2stream_model::Lsn::parse);
        let has_passed = after_round.is_some_and(|it| Some(it.2) < sent);
        Ok((quiet.is_string() && has_passed).then_some(()))
    })?;
    open_account_without_hint(&mut pipeline, 4)?;
    connector.wait_for("the change without a hint", |_| {
        pipeline.execute("UPDATE $S.OTHER SET BALANCE = BALANCE + 1 WHERE ID = 1")?;
        Ok((story(&pipeline)? == ["c4"]).then_some(()))
    })
}
