//! The faults after which nothing may be missing.

use anyhow::{Context, Result, ensure};
use db2stream_model::Lsn;
use integration_tests::Broker;
use rustix::process::Signal;
use serde_json::json;

use super::bank::change_table;
use super::node::{Phase, RestartBarrier};
use super::plan::{Fault, Subscriber, pick};
use super::run::{Run, wholly_stored, wholly_stored_of_table};

/// Statements of the connector to aim at.
const TARGETS: [&str; 7] = [
    "SELECT%",
    "SELECT%CDC_BANK_ACCOUNTS%",
    "SELECT%CDC_BANK_JOURNAL%",
    "SELECT%IBMSNAP_REGISTER%",
    "SELECT%IBMSNAP_UOW%",
    "SELECT%SYSCAT%",
    r#"SELECT%FROM "BANK".%"#,
];

impl Run {
    pub fn inject(&mut self, fault: Fault, barrier: &mut RestartBarrier<'_>) -> Result<()> {
        self.note(format_args!("-- {fault:?}"));
        match fault {
            Fault::Kill => self.crash(),
            Fault::Terminate => self.restart_in_order(),
            Fault::Pause => self.pause(),
            Fault::PauseAndTakeOver => self.pause_and_take_over(),
            Fault::BrokerRestart => self.lose_broker(barrier),
            Fault::CutConnections => self.cut_connections(),
            Fault::Deadlocks => self.deadlocks(),
            Fault::CaptureStall => self.stall_capture(),
            Fault::Reinit => self.reinit(),
            Fault::WarmStart => self.warm_start(),
            Fault::RepeatedCapstart => self.repeat_capstart(),
            Fault::OpenDdl => self.leave_ddl_open(),
            Fault::SchemaChange => self.change_schema(),
            Fault::OfflineSchemaUpdate { has_writes } => self.update_schema_offline(has_writes),
            Fault::OnlineSchemaUpdate { has_writes } => self.update_schema_online(has_writes),
            Fault::NewUniqueIndex => self.add_unique_index(),
            Fault::WidenedKey => self.widen_key(),
            Fault::Truncate => self.truncate(),
            Fault::FrozenSynchpoint => self.freeze_cd_new_synchpoint(),
            Fault::HarmlessPruning => self.prune_harmlessly(),
            Fault::IncrementalSnapshot => self.signal_incremental_snapshot(),
            Fault::Gap(loss) => self.open_gap(loss),
            Fault::Quarantine => self.quarantine_a_table(),
            Fault::EarlyOffset => self.store_offset_early(),
        }?;
        self.work()
    }

    fn crash(&mut self) -> Result<()> {
        if self.random.u8(..4) > 0 {
            self.work_until_records_flow()?;
        } else {
            self.work()?;
            self.sleep_up_to(100);
        }
        self.kill()?;
        self.carry_on_unobserved()?;
        self.start()
    }

    fn restart_in_order(&mut self) -> Result<()> {
        self.work_until_records_flow()?;
        self.connector()?.terminate()?;
        self.carry_on_unobserved()?;
        self.start()
    }

    /// What happens in Db2 while the connector is down or paused.
    fn carry_on_unobserved(&mut self) -> Result<()> {
        self.work()?;
        match self.random.u8(..4) {
            0 => self.change_schema(),
            1 => self.prune_harmlessly(),
            _ => Ok(()),
        }
    }

    fn pause(&mut self) -> Result<()> {
        self.work_until_records_flow()?;
        self.connector()?.signal(Signal::STOP)?;
        self.carry_on_unobserved()?;
        self.connector()?.signal(Signal::CONT)
    }

    fn pause_and_take_over(&mut self) -> Result<()> {
        // Paused before it had claimed the transactional id, it would rightly be the one to fence.
        self.settle()?;
        self.work_until_records_flow()?;
        self.connector()?.signal(Signal::STOP)?;
        let zombie = self.instances.len() - 1;
        self.work()?;
        self.start()?;
        self.wait_until_busy()?;
        self.work()?;
        self.note("SIGCONT");
        self.instances[zombie].process.signal(Signal::CONT)?;
        self.bank.touch_every_table(&mut self.pipeline.db2)?;
        self.settle()?;

        let zombie = &mut self.instances[zombie].process;
        zombie.expect_exit(1).context("the paused instance")?;
        let last_error = zombie.complaints().pop().unwrap_or_default();
        ensure!(
            last_error.contains("fenced"),
            "the paused instance was not fenced, but said: {last_error}"
        );
        Ok(())
    }

    fn lose_broker(&mut self, barrier: &mut RestartBarrier<'_>) -> Result<()> {
        self.note("waiting for the other seeds");
        barrier.wait_for_the_others()?;
        self.note("the broker is about to be killed");
        // A fixed amount of work, so that the workload does not depend on timing.
        for _ in 0..6 {
            self.work()?;
        }
        barrier.outage.wait_for(Phase::Down)?;
        self.work()?;
        if self.random.u8(..3) == 0 {
            self.kill()?;
            self.start()?;
        }
        barrier.outage.wait_for(Phase::Up)?;
        self.note("the broker is back");
        self.pipeline.broker = Broker::at(self.pipeline.broker.address())?;
        Ok(())
    }

    fn cut_connections(&mut self) -> Result<()> {
        self.wait_until_busy()?;
        for _ in 0..2 {
            let (target, rows) = (pick(&mut self.random, &TARGETS), self.random.u8(..20));
            match self.random.u8(..3) {
                0 => self.execute(&format!("CALL SIM.CUT_AFTER_ROWS('{target}', {rows})"))?,
                1 => self.execute("CALL SIM.REFUSE_CONNECTIONS(150)")?,
                _ => {}
            }
            self.work()?;
            self.execute("CALL SIM.CUT_CONNECTIONS()")?;
        }
        Ok(())
    }

    fn deadlocks(&mut self) -> Result<()> {
        self.wait_until_busy()?;
        let (target, times) = (pick(&mut self.random, &TARGETS), self.random.u8(1..3));
        self.execute(&format!("CALL SIM.DEADLOCK('{target}', {times})"))?;
        self.work()?;
        let (target, rows) = (pick(&mut self.random, &TARGETS), self.random.u8(..20));
        self.execute(&format!(
            "CALL SIM.FAIL_AFTER_ROWS('{target}', {rows}, -911, '40001')"
        ))
    }

    /// A lag lasts until the next fault that waits for the connector to catch up.
    fn stall_capture(&mut self) -> Result<()> {
        self.execute("CALL SIM.STOP_CAPTURE()")?;
        self.work()?;
        self.work()?;
        let lag = pick(&mut self.random, &[0, 30, 200]);
        self.execute(&format!("CALL SIM.CAPTURE_LAG({lag})"))?;
        self.execute("CALL SIM.START_CAPTURE()")
    }

    /// The column moves first, so that the connector has reason to trust it.
    fn freeze_cd_new_synchpoint(&mut self) -> Result<()> {
        self.settle()?;
        self.settle()?;
        self.advance_cd_new_synchpoint(false)?;
        self.work()?;
        self.drain()?;
        if self.random.bool() {
            // A change that is merely late behind the offset is now lost.
            self.prune_harmlessly()?;
        }
        self.work()?;
        let (is_killed, thaws_unseen) = (self.random.bool(), self.random.bool());
        if is_killed {
            self.kill()?;
            self.work()?;
            self.advance_cd_new_synchpoint(thaws_unseen)?;
            self.work()?;
            self.start()?;
            self.drain()?;
        }
        self.advance_cd_new_synchpoint(true)?;
        self.settle()
    }

    fn advance_cd_new_synchpoint(&mut self, moves: bool) -> Result<()> {
        let flag = u8::from(moves);
        self.execute(&format!("CALL SIM.ADVANCE_CD_NEW_SYNCHPOINT({flag})"))
    }

    fn change_schema(&mut self) -> Result<()> {
        let description = self.bank.change_schema(&mut self.pipeline.db2)?;
        self.note(description);
        self.bank.touch_every_table(&mut self.pipeline.db2)
    }

    /// Prunes right up to the stored offset, or as far as the connector has allowed.
    pub fn prune_harmlessly(&mut self) -> Result<()> {
        let offset = self.pipeline.offset()?;
        let quiet = offset["db2stream_quiet_lsn"].as_str().and_then(Lsn::parse);
        let stored =
            (quiet.map(Lsn::value).or(wholly_stored(&offset))).context("the offset is gone")?;
        // A table whose snapshot runs in the background is behind the offset.
        let tables = self.pipeline.table_records()?;
        let behind = tables.values().filter_map(wholly_stored_of_table);
        let stored = self.digits(behind.fold(stored, u128::min))?;
        let before = self.count_cd_rows()?;
        match self.plan.subscriber {
            Subscriber::Nobody => {
                self.execute(&format!("CALL SIM.PRUNE_RETENTION(X'{stored}')"))?
            }
            Subscriber::Connector { .. } => self.execute("CALL SIM.PRUNE()")?,
            Subscriber::Other => self.prune_for_other_subscriber(&stored)?,
        }
        self.pruned_rows += before.saturating_sub(self.count_cd_rows()?);
        Ok(())
    }

    pub fn prune_for_other_subscriber(&mut self, up_to: &str) -> Result<()> {
        self.execute(&format!(
            "update ASNCDC.IBMSNAP_PRUNE_SET set SYNCHPOINT = X'{up_to}'"
        ))?;
        self.execute("CALL SIM.PRUNE()")
    }

    fn count_cd_rows(&mut self) -> Result<u64> {
        let mut total = 0;
        for table in self.bank.tables() {
            let count = format!("select count(*) from {}", change_table(table));
            let rows = self.pipeline.db2.query(&count)?;
            total += rows[0][0].as_u64().context("a count is no number")?;
        }
        Ok(total)
    }

    /// Leaves the offset that a connector would leave if it stored one before its records were safe.
    fn store_offset_early(&mut self) -> Result<()> {
        self.settle()?;
        self.kill()?;
        self.bank.touch_every_table(&mut self.pipeline.db2)?;
        let bound = self.bound()?;
        let digits = self.digits(bound)?;
        let mut offset = self.pipeline.offset()?;
        offset["commit_lsn"] = json!(format!(
            "{}:{}:{}",
            &digits[..8],
            &digits[8..16],
            &digits[16..]
        ));
        let pipeline = &self.pipeline;
        pipeline.broker.write(
            pipeline.offsets_topic(),
            &pipeline.offset_key(),
            &offset.to_string(),
        )?;
        self.start()
    }
}
