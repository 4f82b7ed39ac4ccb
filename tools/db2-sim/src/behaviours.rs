//! The questions about a real Db2 that no source settles. Each is a switch, whose first value is the default.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum CdNewSynchpoint {
    #[default]
    Follows,
    Null,
    /// The table's first captured commit sets it for good.
    Frozen,
    /// It follows, and `reinit` also sets it for a CD table that is empty.
    Reinit,
}

#[derive(Clone, Copy, Default)]
pub struct Behaviours {
    pub nulls_unchanged_lobs: bool,
    pub cd_new_synchpoint: CdNewSynchpoint,
    pub capstart_always_sets_old_synchpoint: bool,
    pub prunes_in_any_order: bool,
    pub synchpoint_dips: bool,
    pub waits_for_reinit: bool,
    pub omits_uow_rows: bool,
    pub errors_stop_capture: bool,
    pub long_columns_need_clause: bool,
    pub refuses_binary_for_bit_data: bool,
    pub skips_boolean_tables: bool,
}

impl Behaviours {
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let choose = |values: &[&str]| {
            let found = values.iter().position(|&known| known == value);
            found.ok_or_else(|| format!("{name} is one of: {}", values.join(", ")))
        };
        let (switch, values) = match name {
            "cd-new-synchpoint" => {
                use CdNewSynchpoint::{Follows, Frozen, Null, Reinit};
                let at = choose(&["follows", "null", "frozen", "reinit"])?;
                self.cd_new_synchpoint = [Follows, Null, Frozen, Reinit][at];
                return Ok(());
            }
            "unchanged-lob" => (&mut self.nulls_unchanged_lobs, ["value", "null"]),
            "repeated-capstart" => (
                &mut self.capstart_always_sets_old_synchpoint,
                ["ignored", "sets-old-synchpoint"],
            ),
            "prune-order" => (&mut self.prunes_in_any_order, ["oldest-first", "any"]),
            "warm-start-synchpoint" => (&mut self.synchpoint_dips, ["kept", "dips"]),
            "registration" => (&mut self.waits_for_reinit, ["at-once", "at-reinit"]),
            "uow-rows" => (&mut self.omits_uow_rows, ["all", "some"]),
            "capture-error" => (
                &mut self.errors_stop_capture,
                ["stops-table", "stops-capture"],
            ),
            "long-columns" => (
                &mut self.long_columns_need_clause,
                ["captured", "need-clause"],
            ),
            "position-parameters" => (
                &mut self.refuses_binary_for_bit_data,
                ["any", "bit-data-only"],
            ),
            "boolean-columns" => (&mut self.skips_boolean_tables, ["captured", "not-captured"]),
            _ => {
                return Err(format!(
                    "{name} is no behaviour; see docs/internals/simulator.md"
                ));
            }
        };
        *switch = choose(&values)? == 1;
        Ok(())
    }
}
