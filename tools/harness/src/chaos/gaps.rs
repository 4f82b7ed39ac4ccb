//! Real gaps: changes vanish from Capture's tables, and the connector must say so.

use std::collections::BTreeSet;

use anyhow::Result;

use super::bank::{ACCOUNTS, JOURNAL, change_table};
use super::history::Damage;
use super::plan::{Loss, pick};
use super::run::Run;

impl Run {
    /// With the connector down the loss is certain. With it running, the two race.
    pub fn open_gap(&mut self, loss: Loss) -> Result<()> {
        self.settle()?;
        self.note_false_alarms();
        let first = self.bank.transaction + 1;
        let (is_down, table) = (
            self.random.u8(..3) > 0,
            pick(&mut self.random, &[ACCOUNTS, JOURNAL]),
        );
        self.work()?;
        if is_down {
            self.kill()?;
        }
        self.is_damaged = true;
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
            self.settle()?;
            self.set_state(table, 'A')?;
            last = self.bank.transaction;
        }

        self.recover()?;
        let reports = self.take_reports();
        self.bank.history.damages.push(Damage {
            tables,
            transactions: first..=last,
            reports,
        });
        Ok(())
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

    fn set_state(&mut self, table: &str, state: char) -> Result<()> {
        self.execute(&format!(
            "update ASNCDC.IBMSNAP_REGISTER set STATE = '{state}' where SOURCE_TABLE = '{table}'"
        ))
    }

    /// Waits for the new snapshot, and goes back to the seed's own snapshot mode.
    fn recover(&mut self) -> Result<()> {
        // The snapshot may be waiting or under way now. The gap must outlive a crash.
        self.settle()?;
        if self.random.bool() {
            self.kill()?;
            self.start()?;
            self.settle()?;
        }
        self.wait_for_repairs()?;
        self.is_damaged = false;
        let mode = self.plan.snapshot_mode;
        if self.pipeline.connector.get("snapshot.mode") != Some(mode) {
            self.connector()?.terminate()?;
            self.pipeline.connector.set("snapshot.mode", mode);
            self.start()?;
        }
        Ok(())
    }

    fn wait_for_repairs(&mut self) -> Result<()> {
        let (pipeline, last) = (&self.pipeline, self.instances.len() - 1);
        self.instances[last]
            .process
            .wait_for("the new snapshot", |_| {
                Ok((!pipeline.owes_a_repair()?).then_some(()))
            })
    }
}
