//! Real gaps: changes vanish from Capture's tables or never reach them. The connector must say so,
//! and repair the topics.

use std::collections::BTreeSet;

use anyhow::Result;
use integration_tests::wait_for;

use super::bank::{ACCOUNTS, JOURNAL, SCHEMA, change_table};
use super::check::{GAP_WARNING, REPAIR_WARNING};
use super::history::Damage;
use super::plan::{Loss, pick};
use super::run::Run;

/// What the connector can know of some damage.
#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    /// The topic may differ from the table. The connector cannot fail to notice that.
    Doubt,
    /// Nothing is lost, and the connector may or may not be able to tell.
    PossibleDoubt,
    /// Unread changes are gone, unless the connector was quick enough to read them.
    Loss,
}

impl Severity {
    pub fn stops(self, snapshot_mode: &str) -> bool {
        match self {
            Self::Doubt | Self::PossibleDoubt => snapshot_mode == "no_data",
            Self::Loss => snapshot_mode != "when_needed",
        }
    }
}

impl Run {
    /// With the connector down the loss is certain. With it running, the two race.
    pub fn open_gap(&mut self, loss: Loss) -> Result<()> {
        // A table that is not captured takes no part in an incremental snapshot.
        if matches!(loss, Loss::Inactive | Loss::ColdStart) {
            self.wait_for_incremental_snapshot()?;
        }
        let first = self.prepare_for_damage()?;
        let (is_down, table) = (
            self.random.u8(..3) > 0,
            pick(&mut self.random, &[ACCOUNTS, JOURNAL]),
        );
        self.work()?;
        if is_down {
            self.kill()?;
        }
        self.severity = match loss {
            // It stops nothing until it is active again.
            Loss::Inactive => None,
            Loss::Recreated => Some(Severity::Doubt),
            _ => Some(Severity::Loss),
        };
        let tables = self.damage(loss, table)?;
        let mut last = self.bank.transaction;
        // A later change would hide that rows were deleted by hand, if no older row was left.
        if loss != Loss::Emptied && self.random.bool() {
            self.work()?;
        }
        if is_down {
            self.start()?;
        }
        self.drain()?;
        if loss == Loss::Inactive {
            self.expect_others_to_flow_without(table)?;
            self.severity = Some(Severity::Doubt);
            self.set_state(table, 'A')?;
            last = self.bank.transaction;
        }
        self.recover(Damage::new(tables, first..=last))
    }

    /// The connector looks for a TRUNCATE at each start, and otherwise only once a minute.
    pub fn truncate(&mut self) -> Result<()> {
        self.prepare_for_damage()?;
        let is_down = self.random.bool();
        if is_down {
            self.kill()?;
        }
        self.severity = Some(Severity::Doubt);
        self.note(format_args!("{JOURNAL} is truncated"));
        self.bank.truncate(&mut self.pipeline.db2, JOURNAL)?;
        let transaction = self.bank.transaction;
        self.work()?;
        if !is_down {
            self.kill()?;
        }
        self.start()?;
        self.recover(Damage::new([JOURNAL], transaction..=transaction))
    }

    /// Returns the first transaction that is not in Kafka yet.
    pub fn prepare_for_damage(&mut self) -> Result<u32> {
        self.settle()?;
        self.wait_for_quiet_tables()?;
        // A table that waited for DDL is replayed behind the offset. Each step has its own deadline.
        let mut parked = self.parked_positions()?;
        while !parked.is_empty() {
            parked = wait_for("the replays to advance", || {
                self.restart_if_stopped()?;
                Ok(Some(self.parked_positions()?).filter(|now| *now != parked))
            })?;
        }
        self.note_false_alarms();
        Ok(self.bank.transaction + 1)
    }

    fn parked_positions(&self) -> Result<Vec<String>> {
        let records = self.pipeline.table_records()?;
        let positions = records.values().map(|it| it["parked_position"].as_str());
        Ok(positions.flatten().map(str::to_owned).collect())
    }

    /// Writes to the other tables only, and waits until this one is stored as not captured.
    pub fn expect_others_to_flow_without(&mut self, table: &str) -> Result<()> {
        (self.bank).touch(&mut self.pipeline.db2, |other| other != table)?;
        self.drain()?;
        wait_for(&format!("{table} to be stored as not_captured"), || {
            self.restart_if_stopped()?;
            let record = self.pipeline.table_record(table)?;
            Ok((record["state"] == "not_captured").then_some(()))
        })
    }

    /// Returns the tables that the connector has reason to suspect.
    fn damage(&mut self, loss: Loss, table: &'static str) -> Result<BTreeSet<&'static str>> {
        match loss {
            Loss::ColdStart => self.execute("CALL SIM.STOP_CAPTURE()")?,
            Loss::Inactive => self.set_state(table, 'I')?,
            _ => {}
        }
        self.bank.touch_every_table(&mut self.pipeline.db2)?;
        self.work()?;
        if loss != Loss::ColdStart {
            self.wait_for_capture()?;
        }
        let bound = self.bound()?;
        let bound = self.digits(bound)?;
        match loss {
            Loss::Retention => self.execute(&format!("CALL SIM.PRUNE_RETENTION(X'{bound}')"))?,
            Loss::OtherSubscriber => self.prune_for_other_subscriber(&bound)?,
            Loss::ColdStart => self.execute("CALL SIM.COLD_START()")?,
            Loss::Emptied => self.execute(&format!("delete from {}", change_table(table)))?,
            Loss::Recreated => {
                self.note(format_args!("{table} is registered again"));
                self.bank.register_again(&mut self.pipeline.db2, table)?;
            }
            Loss::Inactive => {}
        }
        Ok(match loss {
            Loss::Retention | Loss::OtherSubscriber | Loss::ColdStart => {
                self.bank.tables().collect()
            }
            Loss::Emptied | Loss::Recreated | Loss::Inactive => [table].into(),
        })
    }

    /// The client runs `reinit` after it.
    pub fn set_state(&mut self, table: &str, state: char) -> Result<()> {
        self.execute(&format!(
            "update ASNCDC.IBMSNAP_REGISTER set STATE = '{state}' where SOURCE_TABLE = '{table}'"
        ))
    }

    /// Waits for the repair, with kills during it, and goes back to the seed's own snapshot mode.
    pub fn recover(&mut self, mut damage: Damage) -> Result<()> {
        let kills = self.random.u8(..3);
        if kills > 0 {
            // The repair of so small a table would be over before the first kill.
            self.execute(&format!(
                r#"CALL SIM.SLOW('SELECT%FROM "{SCHEMA}".%', 20, 150)"#
            ))?;
        }
        self.bank.touch_every_table(&mut self.pipeline.db2)?;
        if self.severity == Some(Severity::Doubt) {
            self.wait_for_repair_to_begin(&mut damage)?;
            self.bank.touch_every_table(&mut self.pipeline.db2)?;
        }
        self.drain()?;
        for _ in 0..kills {
            self.work()?;
            self.sleep_up_to(200);
            self.kill()?;
            self.kills_during_repairs += usize::from(self.pipeline.has_pending_repair()?);
            self.start()?;
            self.wait_until_busy()?;
        }
        self.work()?;
        self.settle()?;
        self.wait_until_all_tables_stream()?;
        // What the repair has found may be logged just after its end is stored.
        self.settle()?;
        self.severity = None;
        damage.reports.extend(self.take_reports());
        self.bank.history.damages.push(damage);

        let mode = self.plan.snapshot_mode;
        if self.snapshot_mode() != mode {
            self.connector()?.terminate()?;
            self.pipeline.connector.set("snapshot.mode", mode);
            self.start()?;
        }
        Ok(())
    }

    /// In a mode that reads no rows, the connector must stop first.
    fn wait_for_repair_to_begin(&mut self, damage: &mut Damage) -> Result<()> {
        let Damage {
            tables, reports, ..
        } = damage;
        wait_for(&format!("a repair of {tables:?}"), || {
            self.restart_if_stopped()?;
            reports.extend(self.take_reports());
            let is_reported = |table: &&str| {
                let warnings = [REPAIR_WARNING, GAP_WARNING];
                let warnings = warnings.map(|start| format!("{start}{SCHEMA}.{table}"));
                (warnings.iter()).any(|text| reports.iter().any(|line| line.contains(text)))
            };
            let must_stop = Severity::Doubt.stops(self.snapshot_mode());
            Ok((!must_stop && tables.iter().all(is_reported)).then_some(()))
        })
    }
}
