//! `db2stream init`, with flags and at a terminal.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use integration_tests::{Pipeline, Process, program, wait_for};
use serde_json::{Value as Json, json};

use crate::common::*;

const FILES: [&str; 2] = ["worker.properties", "connector.json"];

/// `db2stream SUBCOMMAND` in the pipeline's folder, with the simulator's password.
fn command(pipeline: &Pipeline, subcommand: &str) -> Result<Command> {
    let mut command = program("db2stream")?;
    command.arg(subcommand).current_dir(pipeline.path(""));
    command.env("DB2_PASSWORD", "example");
    Ok(command)
}

fn init(pipeline: &Pipeline, arguments: &[&str], code: i32) -> Result<Process> {
    let port = pipeline.database.settings.port.to_string();
    let mut command = command(pipeline, "init")?;
    command
        .args(["--host", "127.0.0.1", "--port", &port])
        .args(["--database", "TESTDB", "--user", "db2inst1"])
        .args(["--bootstrap-servers", pipeline.broker.address()]);
    let mut process = Process::spawn(command.args(arguments))?;
    process.expect_exit(code)?;
    Ok(process)
}

fn written(pipeline: &Pipeline) -> Result<Json> {
    let connector: Json = fs::read_to_string(pipeline.path(FILES[1]))?.parse()?;
    Ok(connector["config"].clone())
}

#[test]
fn the_files_are_valid_and_stream_just_the_chosen_table_whatever_its_name() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    let odd = "A.${x:y}, (B)";
    for name in [odd, "AX${x:y}, (B)"] {
        pipeline.execute(&format!(
            "CREATE TABLE $S.\"{name}\" (ID INT NOT NULL PRIMARY KEY)"
        ))?;
        pipeline.execute(&format!("INSERT INTO $S.\"{name}\" VALUES (1)"))?;
    }
    let mut pipeline = with_accounts(pipeline)?;
    let [odd, accounts] = [odd, ACCOUNTS].map(|name| format!("{}.{name}", pipeline.schema));
    let listing = init(&pipeline, &["--list"], 0)?.output();
    let capture_of = |table: &str| {
        let mut lines = listing.lines();
        lines.find_map(|line| Some(line.split_once(table)?.1.trim()))
    };
    assert_eq!(capture_of(&odd), Some("not registered"), "{listing}");
    assert_eq!(capture_of(&accounts), Some("active"), "{listing}");
    assert_eq!(listing.lines().count(), 4, "{listing}");

    fs::write(pipeline.path("secret"), "example\n")?;
    let arguments = [
        "--name",
        &pipeline.name,
        "--table",
        &odd,
        "--table",
        &accounts,
    ];
    let done = init(
        &pipeline,
        &[&arguments[..], &["--password-file", "secret"]].concat(),
        0,
    )?;
    assert_mentions(
        &done.output(),
        &["for 2 tables", "setup-sql", "db2stream run"],
    );
    assert!(!written(&pipeline)?.to_string().contains("example"));
    Process::spawn(command(&pipeline, "validate")?.args(FILES))?.expect_exit(0)?;

    let mut run = command(&pipeline, "run")?;
    run.args(FILES).env_remove("DB2_PASSWORD");
    let mut connector = Process::spawn(run.args(["--set", "listeners=http://127.0.0.1:0"]))?;
    connector.wait_for_log("streaming from")?;
    open_account(&mut pipeline, 2)?;
    connector.wait_for("the change", |_| {
        Ok((pipeline.records(ACCOUNTS)?.len() == 2).then_some(()))
    })?;
    connector.terminate()?;
    let topics = pipeline.broker.topics()?.into_iter();
    let topics = Vec::from_iter(topics.filter(|it| it.starts_with(&pipeline.topic(""))));
    assert_eq!(
        topics,
        [pipeline.topic("A.__x_y____B_"), pipeline.topic(ACCOUNTS)]
    );
    Ok(())
}

#[test]
fn a_mistake_writes_nothing_and_a_file_is_replaced_only_by_force() -> Result<()> {
    let pipeline = with_accounts(Pipeline::simulated()?)?;
    for (arguments, words) in [
        (&[][..], "give --table"),
        (&["--table", "NO.SUCH"], "There is no table NO.SUCH"),
        (&["--table", "1", "--name", "a b"], "topic.prefix"),
        (&["--table", "1", "--name", "${env:HOME}"], "cannot hold"),
        (&["--table", "1", "--capture-schema", "ASN"], "[ASNCDC]"),
        (
            &["--table", "1", "--password-file", "hunter2"],
            "a file that exists",
        ),
        (
            &["--table", "1", "--password=hunter2"],
            "unexpected argument",
        ),
    ] {
        let log = init(&pipeline, arguments, 2)?.log();
        assert_mentions(&log, &[words]);
        assert!(!log.contains("hunter2"), "{log}");
        assert_eq!(fs::read_dir(pipeline.path(""))?.count(), 0);
    }
    fs::write(pipeline.path(FILES[1]), "mine")?;
    assert_mentions(&init(&pipeline, &["--table", "1"], 2)?.log(), &["--force"]);
    assert_eq!(fs::read_to_string(pipeline.path(FILES[1]))?, "mine");
    assert!(!pipeline.path(FILES[0]).exists());
    init(&pipeline, &["--table", "1", "--force"], 0)?;
    assert_eq!(written(&pipeline)?["topic.prefix"], "testdb");
    Ok(())
}

#[test]
fn at_a_terminal_it_asks_and_the_password_is_neither_shown_nor_written() -> Result<()> {
    let pipeline = with_accounts(Pipeline::simulated()?)?;
    let screen = || Ok::<_, anyhow::Error>(fs::read_to_string(pipeline.path("screen"))?);
    // When the test ends, so does the input, and with it the command.
    let mut terminal = Command::new("script")
        .args(["-qec", r#"tty; "$PROGRAM" init"#, "/dev/null"])
        .env("PROGRAM", program("db2stream")?.get_program())
        .env("SHELL", "/bin/sh")
        .env_remove("DB2_PASSWORD")
        .current_dir(pipeline.path(""))
        .stdin(Stdio::piped())
        .stdout(fs::File::create(pipeline.path("screen"))?)
        .spawn()?;
    let mut keyboard = terminal.stdin.take().context("no input")?;
    let port = pipeline.database.settings.port.to_string();
    let hides_input = || -> Result<bool> {
        let device = screen()?
            .lines()
            .next()
            .context("no terminal")?
            .trim()
            .to_owned();
        let modes = Command::new("stty").args(["-a", "-F", &device]).output()?;
        Ok(String::from_utf8(modes.stdout)?.contains("-echo "))
    };
    for (question, answer) in [
        ("Db2 host", "127.0.0.1"),
        ("Db2 port", &port),
        ("certificate", ""),
        ("Database", "TESTDB"),
        ("User", "db2inst1"),
        ("Password", "example"),
        ("Tables (", "7"),
        ("There is no table 7", "1"),
        ("brokers", ""),
        ("topic prefix", "shop"),
    ] {
        wait_for(question, || {
            let is_asked = screen()?.contains(question);
            Ok((is_asked && (question != "Password" || hides_input()?)).then_some(()))
        })
        .with_context(|| screen().unwrap_or_default())?;
        writeln!(keyboard, "{answer}")?;
    }
    assert!(wait_for("its end", || Ok(terminal.try_wait()?))?.success());
    assert_mentions(&screen()?, &[".ACCOUNTS", "read -rs DB2_PASSWORD"]);
    assert!(!screen()?.contains("example"));
    let expected = json!({
        "connector.class": "io.debezium.connector.db2.Db2Connector",
        "topic.prefix": "shop",
        "database.hostname": "127.0.0.1",
        "database.port": port,
        "database.dbname": "TESTDB",
        "database.user": "db2inst1",
        "database.password": "${env:DB2_PASSWORD}",
        "cdc.control.schema": "ASNCDC",
        "table.include.list": format!(r"{}\.ACCOUNTS", pipeline.schema),
    });
    assert_eq!(written(&pipeline)?, expected);
    Ok(())
}
