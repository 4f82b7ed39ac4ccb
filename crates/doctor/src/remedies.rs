//! Which statements a table still needs, for the setup script and for remedies alike.

use db2stream_config::{Platform, Watermarking};
use db2stream_db2::inspection::{Obstacle, Subscription, is_long};
use db2stream_db2::replication::Registration;
use db2stream_db2::setup::Privilege;
use db2stream_model::{Column, DataType, Table, TableId};

use crate::survey::Survey;

/// The control tables that a connector reads. Only the first is essential.
pub(crate) const CONTROL_TABLES: [&str; 7] = [
    "REGISTER",
    "UOW",
    "RESTART",
    "PRUNCNTL",
    "PRUNE_SET",
    "CAPTRACE",
    "SIGNAL",
];

/// For whoever sets one, by a CAPSTART or for pruning.
pub(crate) const DEBEZIUM_WARNING: &str = "This sets CD_OLD_SYNCHPOINT, after which Debezium up to 3.6 skips the \
    table's changes without a word: do not run it while that reads the table.";

pub(crate) fn has_long_columns(table: &Table) -> bool {
    table.columns.iter().any(|column| is_long(column.data_type))
}

impl Survey<'_> {
    /// Why Capture cannot record the table's changes, whatever is set up.
    pub fn obstacle(&self, table: &Table) -> Option<&'static str> {
        let facts = self.catalog.get(&table.id);
        let is_boolean = |column: &Column| column.data_type == DataType::Boolean;
        if facts.is_some_and(|facts| facts.is_column_organized) {
            Some(Obstacle::ColumnOrganized.text())
        } else if !self.captures_booleans && table.columns.iter().any(is_boolean) {
            Some(Obstacle::Boolean.text())
        } else if (self.settings.database.platform).is_system_schema(&table.id.schema) {
            Some("Db2's own tables are not set up for capture")
        } else if table
            .columns
            .iter()
            .any(|column| column.name == "IBMSNAP_COMMITSEQ")
        {
            Some("a table with the column IBMSNAP_COMMITSEQ cannot have a CD table")
        } else {
            None
        }
    }

    /// DATA CAPTURE CHANGES, the CD table with its index, and the registration, as far as they are
    /// missing. Capture ends if it meets a registration without the first, so that leads.
    pub fn registering(&self, table: &Table, registration: Option<&Registration>) -> Vec<String> {
        let (id, sql, mut steps) = (&table.id, &self.sql, Vec::new());
        let facts = self.catalog.get(id);
        let has_long = has_long_columns(table) && self.settings.database.platform == Platform::Luw;
        if !facts.is_some_and(|facts| facts.is_logged && (facts.logs_long_columns || !has_long)) {
            steps.push(sql.log_changes(id, has_long));
        }
        let change_table = self.change_table_of(id, registration);
        if !self.catalog.contains_key(&change_table) {
            let encoding = facts.and_then(|facts| facts.encoding);
            steps.extend(sql.create_change_table(table, &change_table, encoding));
            // The new table has no before-image columns.
            if registration.is_some_and(|registration| !registration.splits_updates) {
                steps.push(sql.split_updates(id));
            }
        }
        if registration.is_none() {
            steps.push(sql.register(id, &change_table));
        }
        steps
    }

    /// The pruning rows that a CAPSTART needs, and the signal. Nothing for an active registration.
    pub fn activating(&self, id: &TableId, registration: Option<&Registration>) -> Vec<String> {
        let (sql, set) = (&self.sql, &self.set);
        let state = registration.map(|registration| registration.state.as_str());
        if state == Some("A") {
            return Vec::new();
        }
        let is_moved = self.settings.capture.prune.is_some();
        let mut steps = Vec::from_iter((state == Some("S")).then(|| sql.clear_error(id)));
        steps.extend([sql.create_prune_set(set), sql.subscribe(id, set, is_moved)]);
        steps.push(sql.start_capture(id, set));
        steps
    }

    /// What it takes for Capture to prune an active table behind the connector. Where the control
    /// tables may not be read, that is every statement, since each checks its own need.
    pub fn pruning(&self, id: &TableId, registration: Option<&Registration>) -> Vec<String> {
        let (sql, set, mut steps) = (&self.sql, &self.set, Vec::new());
        let own = self.subscriptions_of(id).iter().find(|it| it.set == *set);
        if own.is_none_or(|own| own.allowed.is_none()) {
            steps.push(sql.create_prune_set(set));
        }
        if own.is_none() {
            steps.push(sql.subscribe(id, set, true));
        }
        let is_misnamed = match (own, registration) {
            (Some(own), Some(registration)) => own.change_table != registration.change_table,
            (own, _) => own.is_some() || self.subscriptions.is_none(),
        };
        if is_misnamed {
            steps.push(sql.fix_subscription(id, set));
        }
        if registration.is_none_or(|registration| registration.oldest.is_none()) {
            steps.push(sql.allow_pruning(id));
        }
        if own.is_none_or(|own| !own.is_started) {
            steps.push(sql.start_subscription(id, set));
        }
        steps
    }

    pub fn subscriptions_of(&self, id: &TableId) -> &[Subscription] {
        let found = self.subscriptions.as_ref().and_then(|all| all.get(id));
        found.map_or(&[], Vec::as_slice)
    }

    /// What moving the prune point takes, if the connector does that.
    pub fn pruning_privilege(&self) -> Option<Privilege> {
        let prune = self.settings.capture.prune.as_ref()?;
        Some(match &prune.procedure {
            Some(procedure) => Privilege::Execute(procedure.clone()),
            None => Privilege::MovePrunePoint(self.sql.control_table("PRUNE_SET")),
        })
    }

    /// What the watermarks of incremental snapshots take, if this is a signal table.
    pub fn watermark_privileges(&self, id: &TableId) -> Vec<Privilege> {
        let mut privileges = Vec::new();
        if self.settings.tables.is_signal_table(id) && !self.settings.signals.is_read_only {
            privileges.push(Privilege::Insert(id.clone()));
            if self.settings.signals.watermarking == Watermarking::InsertDelete {
                privileges.push(Privilege::Delete(id.clone()));
            }
        }
        privileges
    }

    /// The settings that have the connector move its prune set.
    pub fn pruning_settings(&self) -> [(String, String); 4] {
        [
            ("ind", "true"),
            ("target.server", &self.set.target_server),
            ("apply.qual", &self.set.apply_qual),
            ("set.name", &self.set.name),
        ]
        .map(|(key, value)| {
            (
                format!("update.capture.table.prune.{key}"),
                value.to_owned(),
            )
        })
    }

    /// All that a table without a registration needs, in one list.
    pub fn setting_up(&self, table: &Table, registration: Option<&Registration>) -> Vec<String> {
        let mut steps = self.registering(table, registration);
        let change_table = self.change_table_of(&table.id, registration);
        steps.push(self.sql.grant(&Privilege::Select(change_table)));
        steps.extend(self.activating(&table.id, registration));
        steps
    }
}
