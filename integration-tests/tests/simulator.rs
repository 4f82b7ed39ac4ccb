//! The simulator as another client of IBM's driver sees it.

use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::{Database, Process, from_script};

#[test]
fn pythons_ibm_db_works_against_the_simulator() -> Result<()> {
    let script = "/../tools/db2-sim/tests/ibm_db_client.py";
    let database = Database::simulator::<&str>([])?;
    let mut python = Process::spawn(
        Command::new(from_script("TEST_PYTHON")?)
            .arg(env!("CARGO_MANIFEST_DIR").to_owned() + script)
            .arg(database.settings.port.to_string()),
    )?;
    python.expect_exit(0).with_context(|| python.output())
}

#[test]
fn the_driver_reports_what_a_user_may_not_do() -> Result<()> {
    let database = integration_tests::Database::simulator::<&str>([])?;
    let mut owner = database.connect("S")?;
    owner.execute("CALL SIM.ADD_USER('READER', 'pw')")?;
    owner.execute("CREATE TABLE S.T (ID INT)")?;
    let mut settings = database.settings.clone();
    (settings.user, settings.password) = ("reader".into(), "pw".into());
    let read = || integration_tests::Client::open(&settings, "S")?.query("SELECT ID FROM S.T");
    let refusal = || {
        read()
            .err()
            .map(|error| format!("{error:#}"))
            .unwrap_or_default()
    };
    assert!(refusal().contains("SQL0551N"), "{}", refusal());
    owner.execute("GRANT SELECT ON TABLE S.T TO USER READER")?;
    assert!(read()?.is_empty());
    owner.execute("REVOKE CONNECT ON DATABASE FROM PUBLIC")?;
    assert!(refusal().contains("SQL1060N"), "{}", refusal());
    Ok(())
}
