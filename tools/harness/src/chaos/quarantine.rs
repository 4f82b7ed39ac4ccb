//! A table is quarantined while the others flow, and is replayed afterwards.

use anyhow::{Result, ensure};
use integration_tests::{Process, program, wait_for};

use super::bank::{ACCOUNTS, JOURNAL, SCHEMA};
use super::plan::{PlantedBug, Subscriber, pick};
use super::run::Run;

impl Run {
    /// Quarantine is on for this fault only, since it would also change what a gap does.
    pub fn quarantine_a_table(&mut self) -> Result<()> {
        // A quarantined table takes no part in an incremental snapshot.
        self.wait_for_incremental_snapshot()?;
        self.settle()?;
        self.connector()?.terminate()?;
        self.pipeline.connector.set("quarantine.enabled", true);
        self.start()?;
        self.work_until_records_flow()?;

        let table = pick(&mut self.random, &[ACCOUNTS, JOURNAL]);
        self.execute(&format!(
            "CALL SIM.FAIL('SELECT%CDC_{SCHEMA}_{table}%', 1000000, -551, '42501')"
        ))?;
        self.go_on_without(table)?;
        if self.random.bool() {
            self.kill()?;
            self.start()?;
            self.go_on_without(table)?;
        }
        if let Subscriber::Connector { .. } = self.plan.subscriber {
            self.execute("CALL SIM.PRUNE()")?;
        }

        self.kill()?;
        self.execute("CALL SIM.CLEAR_FAULTS()")?;
        if self.plan.planted_bug == Some(PlantedBug::SkippedReplay) {
            self.skip_replay(table)?;
        }
        self.pipeline.connector.set("quarantine.enabled", false);
        self.start()?;
        self.work()?;
        if self.random.bool() {
            self.wait_until_busy()?;
            self.sleep_up_to(100);
            self.kill()?;
            self.start()?;
        }
        self.settle()?;
        // The replay follows the other tables' offset.
        wait_for("the replay", || Ok((!self.is_parked(table)?).then_some(())))
    }

    fn go_on_without(&mut self, table: &str) -> Result<()> {
        self.work()?;
        self.bank.touch_every_table(&mut self.pipeline.db2)?;
        self.drain()?;
        ensure!(
            self.is_parked(table)?,
            "the offset has gone on, and {table} is not quarantined"
        );
        Ok(())
    }

    fn is_parked(&self, table: &str) -> Result<bool> {
        Ok(self.pipeline.table_record(table)?["parked_position"].is_string())
    }

    /// Leaves what a connector would leave that forgot where the table was quarantined.
    fn skip_replay(&mut self, table: &str) -> Result<()> {
        let usual = self.pipeline.command("run")?;
        let mut command = program("db2stream")?;
        command.args([
            "offsets",
            "set",
            "--table",
            &format!("{SCHEMA}.{table}"),
            "--to",
            "tail",
        ]);
        Process::spawn(command.args(usual.get_args().skip(1)))?.expect_exit(0)
    }
}
