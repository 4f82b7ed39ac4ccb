//! The simulator as another client of IBM's driver sees it.

use std::process::Command;

use anyhow::{Context, Result};
use integration_tests::{Database, Process, from_script};

#[test]
fn pythons_ibm_db_works_against_the_simulator() -> Result<()> {
    let script = "/../crates/db2-sim/tests/ibm_db_client.py";
    let database = Database::simulator::<&str>([])?;
    let mut python = Process::spawn(
        Command::new(from_script("TEST_PYTHON")?)
            .arg(env!("CARGO_MANIFEST_DIR").to_owned() + script)
            .arg(database.settings.port.to_string()),
    )?;
    python.expect_exit(0).with_context(|| python.output())
}
