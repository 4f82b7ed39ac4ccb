//! `db2stream doctor`. Most tests break something, apply the printed remedy, and ask again.

mod database;
mod keys_and_masks;
mod services;
mod values;

use anyhow::{Context, Result};
use integration_tests::{Pipeline, Process};
use serde_json::{Value as Json, json};

use crate::common::{assert_mentions, command_on_files, with_accounts};

/// The JSON for one connector.
pub struct Diagnosis(Json);

/// Runs doctor, and expects this exit code.
pub fn diagnose(pipeline: &Pipeline, arguments: &[&str], code: i32) -> Result<Diagnosis> {
    // A busy test machine can miss the default.
    let timeout = if arguments.contains(&"--timeout") {
        &[][..]
    } else {
        &["--timeout", "60"]
    };
    let mut doctor = Process::spawn(
        pipeline
            .command("doctor")?
            .arg("--json")
            .args(timeout)
            .args(arguments),
    )?;
    doctor.expect_exit(code).with_context(|| doctor.output())?;
    let mut report: Json = doctor.output().parse()?;
    assert_eq!(report["passed"], code == 0);
    Ok(Diagnosis(report["connectors"][0].take()))
}

impl Diagnosis {
    pub fn findings(&self) -> Vec<Json> {
        self.0["findings"].as_array().cloned().unwrap_or_default()
    }

    fn seen(&self, check: &str) -> &str {
        self.0["checks"][check]["seen"].as_str().unwrap_or_default()
    }

    fn status(&self, check: &str) -> &Json {
        &self.0["checks"][check]["status"]
    }

    /// Expects a finding that has all of these words somewhere in it.
    #[track_caller]
    fn expect(&self, severity: &str, check: &str, words: &[&str]) -> Json {
        let fits = |finding: &Json| {
            let text = finding.to_string();
            finding["severity"] == severity
                && finding["check"] == check
                && words.iter().all(|word| text.contains(word))
        };
        let found = self.findings().into_iter().find(fits);
        assert!(
            found.is_some(),
            "no {severity} of {check} with {words:?} in {:#}",
            self.0
        );
        found.unwrap_or_default()
    }
}

/// Runs a finding's SQL as the DBA, and gives the connector its settings.
fn apply(pipeline: &mut Pipeline, finding: &Json) -> Result<()> {
    for statement in finding["sql"].as_array().into_iter().flatten() {
        let sql = statement.as_str().context("a statement is text")?;
        pipeline
            .db2
            .connection
            .execute(sql, &[])
            .context(sql.to_owned())?;
    }
    if (finding["commands"].to_string().to_lowercase()).contains("reinit") {
        pipeline.db2.reinit()?;
    }
    for (key, value) in finding["settings"].as_object().into_iter().flatten() {
        let file = if key.starts_with("offset.") {
            &mut pipeline.worker
        } else {
            &mut pipeline.connector
        };
        file.set(key, value.as_str().context("a setting is text")?);
    }
    Ok(())
}

/// Since the last `SIM.RESET_STATEMENTS`, Db2 has only run queries and set registers of the session.
pub fn assert_only_reads(pipeline: &mut Pipeline) -> Result<()> {
    let rows = pipeline.db2.query(
        "SELECT CAST(SUBSTR(TEXT, 1, 6) AS VARCHAR(6)) FROM SIM.STATEMENTS WHERE EXECUTIONS > 0",
    )?;
    assert!(!rows.is_empty());
    for verb in rows.concat() {
        assert!(
            verb == "SELECT" || verb == "SET CL" || verb == "SET CU",
            "{verb}"
        );
    }
    Ok(())
}

#[test]
fn the_text_names_each_check_and_gives_sql_that_can_be_pasted() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.execute("CREATE TABLE $S.T (ID INTEGER NOT NULL PRIMARY KEY, AT DATE)")?;
    let doctor = command_on_files(&pipeline, &["doctor", "--timeout", "60", "--sql"], 0)?;
    let alter = format!(
        "    ALTER TABLE \"{}\".\"T\" DATA CAPTURE CHANGES;\n",
        pipeline.schema
    );
    let lines = [
        "  ok       login",
        "  warning  registration   0 of 1 active",
        &alter,
        "    $ asnccmd ",
        "0 errors, 1 warning\n",
    ];
    assert_mentions(&doctor.output(), &lines);
    assert_eq!(doctor.complaints(), [""; 0]);

    (pipeline.connector)
        .set("database.cdcschema", "ASN")
        .set("column.truncate.to.3.chars", ".*AT");
    let doctor = command_on_files(&pipeline, &["doctor", "--timeout", "60"], 0)?;
    let lines = [
        " SQL statements, which --sql prints\n",
        "warning (configuration): ",
        "database.cdcschema",
        "warning (records): column ",
        "0 errors, 3 warnings\n",
    ];
    assert_mentions(&doctor.output(), &lines);
    assert!(!doctor.output().contains(&alter));
    assert_eq!(doctor.complaints(), [""; 0]);

    pipeline.connector.set("snapshot.mode", "sometimes");
    Process::spawn(&mut pipeline.command("doctor")?)?.expect_exit(2)
}

#[test]
fn each_connector_gets_the_warnings_of_its_own_file_and_of_the_workers() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    pipeline.worker.set("log4j.rootLogger", "INFO");
    let (mut keys, file) = (pipeline.connector.clone(), pipeline.path("second.json"));
    keys.set("topic.prefix", format!("{}-second", pipeline.name))
        .set("database.cdcschema", "ASN");
    std::fs::write(
        &file,
        json!({"name": "second", "config": keys.0}).to_string(),
    )?;
    let warned = |arguments: &[&str]| {
        let mut command = pipeline.command("doctor")?;
        command.arg(&file).args(["--json", "--timeout", "60"]);
        let mut doctor = Process::spawn(command.args(arguments))?;
        doctor.expect_exit(0).with_context(|| doctor.output())?;
        let report: Json = doctor.output().parse()?;
        let keys = |connector: &Json| {
            let findings = connector["findings"].to_string();
            ["log4j.rootLogger", "database.cdcschema"].map(|key| findings.contains(key))
        };
        let connectors = report["connectors"].as_array().context("no list")?;
        anyhow::Ok(Vec::from_iter(connectors.iter().map(keys)))
    };
    assert_eq!(warned(&[])?, [[true, false], [true, true]]);
    assert_eq!(warned(&["--connector", &pipeline.name])?, [[true, false]]);
    assert_eq!(warned(&["--connector", "second"])?, [[true, true]]);
    Ok(())
}
