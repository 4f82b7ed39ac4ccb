//! `db2stream selftest`: that it is safe, and that it tells the simulator's behaviours apart.

mod behaviours;
mod statements;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::Result;
use integration_tests::{Broker, Database, Pipeline, Process};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value as Json, json};

use crate::common::{assert_mentions, open_account, story, with_accounts};

const ASKS_FOR_REINIT: &str = "asnccmd capture_server=TESTDB capture_schema=ASNCDC reinit";
const REINIT: &str = "VALUES ASNCDC.ASNCDCSERVICES('reinit', 'asncdc')";

fn simulated(arguments: &[&str]) -> Result<Pipeline> {
    Pipeline::between(Database::simulator(arguments)?, Broker::shared()?)
}

fn command(pipeline: &Pipeline, arguments: &[&str]) -> Result<Command> {
    let mut command = pipeline.command("selftest")?;
    command.args(["--schema", "scratch"]).args(arguments);
    Ok(command)
}

fn start(pipeline: &Pipeline, arguments: &[&str]) -> Result<Process> {
    Process::spawn(command(pipeline, &["--yes", "--json"])?.args(arguments))
}

fn report(mut process: Process, code: i32) -> Result<Json> {
    let ended = process.expect_exit(code);
    ended.map_err(|error| error.context(process.output()))?;
    Ok(process.output().parse()?)
}

/// All that a self-test could leave behind, or take from others.
fn contents(pipeline: &mut Pipeline) -> Result<Vec<Vec<Json>>> {
    let queries = [
        "SELECT TABSCHEMA, TABNAME FROM SYSCAT.TABLES ORDER BY 1, 2",
        "SELECT SOURCE_TABLE, STATE, STOP_ON_ERROR, CD_OLD_SYNCHPOINT FROM ASNCDC.IBMSNAP_REGISTER ORDER BY 1",
        "SELECT SOURCE_TABLE, MAP_ID FROM ASNCDC.IBMSNAP_PRUNCNTL ORDER BY 1",
        "SELECT SET_NAME, SYNCHPOINT FROM ASNCDC.IBMSNAP_PRUNE_SET ORDER BY 1",
        "SELECT SIGNAL_SUBTYPE, SIGNAL_INPUT_IN FROM ASNCDC.IBMSNAP_SIGNAL ORDER BY 1, 2",
        "SELECT DESCRIPTION FROM ASNCDC.IBMSNAP_CAPTRACE WHERE DESCRIPTION NOT LIKE 'ASN0023I%'",
    ];
    let all: Result<Vec<_>> = queries.iter().map(|sql| pipeline.db2.query(sql)).collect();
    Ok(all?.concat())
}

/// Has ASNCDCSERVICES fail once, as if it did not exist, and waits until the self-test asks for a DBA.
fn start_without_reinit(pipeline: &mut Pipeline, arguments: &[&str]) -> Result<Process> {
    pipeline.execute("CALL SIM.FAIL('%ASNCDCSERVICES%', 1, -440, '42884')")?;
    let mut selftest = start(pipeline, arguments)?;
    selftest.wait_for_log(ASKS_FOR_REINIT)?;
    Ok(selftest)
}

#[test]
fn it_disturbs_no_connector_and_asks_a_shared_capture_nothing_risky() -> Result<()> {
    let mut pipeline = with_accounts(simulated(&["--behaviour", "capture-error=stops-capture"])?)?;
    pipeline.execute(
        "INSERT INTO ASNCDC.IBMSNAP_SIGNAL (SIGNAL_TYPE, SIGNAL_SUBTYPE, SIGNAL_INPUT_IN, SIGNAL_STATE) \
         VALUES ('CMD', 'CAPSTART', '2', 'C')",
    )?;
    let own_list = pipeline.connector.0.remove("table.include.list");
    let mut connector = pipeline.start()?;
    let before = contents(&mut pipeline)?;

    let mut refused = start(&pipeline, &[])?;
    refused.expect_exit(1)?;
    assert_mentions(&refused.log(), &["lists include SCRATCH.", "--schema"]);

    (pipeline.connector).set("table.include.list", own_list.unwrap_or_default());
    let selftest = start_without_reinit(&mut pipeline, &[])?;
    open_account(&mut pipeline, 2)?;
    pipeline.drain(&mut connector)?;
    pipeline.db2.query(REINIT)?;
    let report = report(selftest, 0)?;
    for question in ["boolean-columns", "long-columns", "altered-cd-table"] {
        let asked = &report["questions"][question];
        assert_eq!(asked["answer"], Json::Null);
        assert_mentions(
            &asked["detail"].to_string(),
            &["other tables are registered"],
        );
    }
    assert_mentions(
        &report["questions"]["capture-error"].to_string(),
        &["STOP_ON_ERROR 'Y'"],
    );
    assert_eq!(contents(&mut pipeline)?, before);

    open_account(&mut pipeline, 3)?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;
    assert_eq!(story(&pipeline)?, ["r1", "c2", "c3"]);
    assert_eq!(
        Vec::from_iter(pipeline.table_records()?.into_keys()),
        ["ACCOUNTS"]
    );
    assert_eq!(connector.complaints(), [""; 0]);
    Ok(())
}

#[test]
fn it_writes_nothing_without_consent_or_where_that_is_not_safe() -> Result<()> {
    let mut pipeline = with_accounts(simulated(&[])?)?;
    let refused = |pipeline: &mut Pipeline, arguments: &[&str], code, words: &[&str]| {
        let before = contents(pipeline)?;
        let mut selftest = Process::spawn(&mut command(pipeline, arguments)?)?;
        selftest.expect_exit(code)?;
        assert_mentions(&selftest.log(), words);
        assert_eq!(contents(pipeline)?, before);
        anyhow::Ok(())
    };
    let plan = [
        "SCRATCH.DB2STREAM_SELFTEST_CD_ROWS",
        "ASNCDC.IBMSNAP_REGISTER",
        "no terminal",
        "--yes",
    ];
    refused(&mut pipeline, &[], 2, &plan)?;

    pipeline.execute("CALL SIM.ADD_USER('READER', 'example')")?;
    pipeline.execute("GRANT CONNECT ON DATABASE TO USER READER")?;
    pipeline.execute("GRANT SELECT, INSERT ON ASNCDC.IBMSNAP_REGISTER TO USER READER")?;
    pipeline.execute("GRANT SELECT ON ASNCDC.IBMSNAP_CAPTRACE TO USER READER")?;
    let as_reader = ["--yes", "--set", "database.user=READER"];
    refused(
        &mut pipeline,
        &as_reader,
        1,
        &["needs DELETE on ASNCDC.IBMSNAP_REGISTER"],
    )?;

    pipeline.execute("ALTER TABLE $S.ACCOUNTS DATA CAPTURE NONE")?;
    refused(
        &mut pipeline,
        &["--yes"],
        1,
        &["ACCOUNTS", "a reinit could end Capture"],
    )?;

    pipeline.execute("CREATE TABLE SCRATCH.DB2STREAM_SELFTEST_ROWS (ID INTEGER)")?;
    pipeline.register("SCRATCH", "DB2STREAM_SELFTEST_ROWS")?;
    refused(&mut pipeline, &["--yes"], 1, &["has not made it"])?;
    refused(&mut pipeline, &["--yes", "--clean"], 0, &[])
}

#[test]
fn it_cleans_up_after_a_signal_an_error_and_a_killed_run() -> Result<()> {
    let mut pipeline = simulated(&["--strict"])?;
    let before = contents(&mut pipeline)?;
    for signal in [Signal::INT, Signal::TERM] {
        let mut selftest = start_without_reinit(&mut pipeline, &[])?;
        selftest.signal(signal)?;
        assert_mentions(
            &report(selftest, 1)?["ended_early"].to_string(),
            &["stopped on request"],
        );
        assert_eq!(contents(&mut pipeline)?, before);
    }

    start_without_reinit(&mut pipeline, &[])?.kill()?;
    assert_ne!(contents(&mut pipeline)?, before);
    pipeline.execute("CALL SIM.FAIL('UPDATE%SET N = 7%', 1, -551, '42501')")?;
    let failed = report(start(&pipeline, &[])?, 1)?;
    assert_eq!(
        failed["ended_early"],
        "Changing rows: SQL0551N SQLSTATE=42501"
    );
    assert_eq!(contents(&mut pipeline)?, before);
    Ok(())
}

#[test]
fn it_cleans_up_after_a_hangup_and_names_clean_at_a_second_interrupt() -> Result<()> {
    let mut pipeline = simulated(&["--strict"])?;
    let before = contents(&mut pipeline)?;
    pipeline.execute("CALL SIM.FAIL('%ASNCDCSERVICES%', 1, -440, '42884')")?;
    let own = command(&pipeline, &["--yes", "--timeout", "30"])?;
    // Tests that run under nohup would pass on that SIGHUP is ignored.
    let mut command = std::process::Command::new("env");
    command.arg("--default-signal=HUP").arg(own.get_program());
    command.args(own.get_args());
    for (name, value) in own.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut child = (command.stdout(Stdio::piped()).stderr(Stdio::piped())).spawn()?;
    // Both outputs are closed from here on.
    drop(child.stdout.take());
    let log = child.stderr.take().map(BufReader::new).into_iter();
    assert!(
        (log.flat_map(BufRead::lines)).any(|it| it.is_ok_and(|it| it.contains(ASKS_FOR_REINIT)))
    );
    for _ in 0..2 {
        kill_process(Pid::from_child(&child), Signal::HUP)?;
    }
    assert_eq!(child.wait()?.code(), Some(1));
    assert_eq!(contents(&mut pipeline)?, before);

    let mut selftest = start_without_reinit(&mut pipeline, &[])?;
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    selftest.signal(Signal::INT)?;
    selftest.wait_for_log("Stopping.")?;
    integration_tests::wait_for("a later signal to end it", || {
        Ok(selftest.signal(Signal::INT).err())
    })?;
    selftest.expect_exit(130)?;
    assert_mentions(
        &selftest.log(),
        &["Ending at once. Run this command again with --clean"],
    );
    Ok(())
}

#[test]
fn while_capture_is_stopped_it_drops_no_registered_table_and_says_what_is_left() -> Result<()> {
    let mut pipeline = simulated(&[])?;
    let tables = "SELECT TABNAME FROM SYSCAT.TABLES WHERE TABSCHEMA = 'SCRATCH' ORDER BY 1";
    start_without_reinit(&mut pipeline, &[])?.kill()?;
    let made = pipeline.db2.query(tables)?.concat();
    pipeline.execute("CALL SIM.STOP_CAPTURE()")?;
    let left = report(start(&pipeline, &["--clean", "--timeout", "1"])?, 1)?["left"].take();
    assert_eq!(left, json!(made));
    assert_eq!(pipeline.db2.query(tables)?.concat(), made);

    pipeline.execute("CALL SIM.START_CAPTURE()")?;
    let mut cleaning = Process::spawn(&mut command(&pipeline, &["--clean", "--yes"])?)?;
    cleaning.expect_exit(0)?;
    assert_mentions(&cleaning.output(), &["Nothing is left in Db2."]);
    assert!(pipeline.db2.query(tables)?.is_empty());
    Ok(())
}

#[test]
fn a_failed_table_leaves_the_others_checked_and_the_report_names_nothing_of_the_users() -> Result<()>
{
    let mut pipeline = simulated(&[])?;
    pipeline.execute("CALL SIM.FAIL('CREATE TABLE%SELFTEST_BINARY%', 1, -204, '42704')")?;
    pipeline.execute(
        "CALL SIM.FAIL('SELECT%FROM \"SCRATCH\".\"DB2STREAM_SELFTEST_XML\"%', 99, -551, '42501')",
    )?;
    let mut selftest = Process::spawn(&mut command(&pipeline, &["--yes"])?)?;
    selftest.expect_exit(1)?;
    let text = Vec::from_iter(selftest.output().split(' ').filter(|it| !it.is_empty())).join(" ");
    assert_mentions(
        &text,
        &[
            "failed XML by snapshot SQL0551N SQLSTATE=42501\n",
            "passed DATE by snapshot\n",
            "skipped VARBINARY(8) Db2 refuses its table or its value: SQL0204N SQLSTATE=42704\n",
            "Nothing is left",
        ],
    );
    let port = pipeline.database.settings.port.to_string();
    for word in [
        "127.0.0.1",
        &port,
        "TESTDB",
        "DB2INST1",
        "EXAMPLE",
        "SCRATCH",
    ] {
        assert!(!text.to_uppercase().contains(word), "{word} is in {text}");
    }
    Ok(())
}
