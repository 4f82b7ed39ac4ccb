//! What Debezium's notifications say of a snapshot's progress.

use std::fmt::Display;
use std::sync::Arc;

/// One notification, without its time and the connector's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotNotice {
    /// The id of the signal that asked for an incremental snapshot. `None` for any other snapshot.
    pub signal: Option<String>,
    /// Debezium's `type`.
    pub kind: &'static str,
    /// Debezium's `additional_data`. Each notice of a snapshot shares the list of all its tables.
    pub details: Vec<(&'static str, Arc<str>)>,
}

/// How the reading of a table ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum ScanStatus {
    Succeeded,
    Empty,
    NoPrimaryKey,
    SqlException,
    UnknownSchema,
}

impl SnapshotNotice {
    pub fn started() -> Self {
        Self::of("STARTED")
    }

    /// The connector starts without a snapshot.
    pub fn skipped() -> Self {
        Self::of("SKIPPED")
    }

    pub fn paused() -> Self {
        Self::of("PAUSED")
    }

    pub fn resumed() -> Self {
        Self::of("RESUMED")
    }

    pub fn completed() -> Self {
        Self::of("COMPLETED")
    }

    pub fn aborted() -> Self {
        Self::of("ABORTED")
    }

    pub fn in_progress(table: impl Display) -> Self {
        Self::of("IN_PROGRESS").with("current_collection_in_progress", table)
    }

    pub fn table_completed(table: impl Display, rows: u64, status: ScanStatus) -> Self {
        Self::of("TABLE_SCAN_COMPLETED")
            .with("scanned_collection", table)
            .with("total_rows_scanned", rows)
            .with("status", status)
    }

    /// Adds how far an incremental snapshot has come in its table.
    #[must_use]
    pub fn at_key(self, last: impl Display, highest: impl Display) -> Self {
        self.with("maximum_key", highest)
            .with("last_processed_key", last)
    }

    /// Adds the snapshot's tables, as [`list`](Self::list) has joined them.
    #[must_use]
    pub fn among(mut self, tables: Arc<str>) -> Self {
        self.details.push(("data_collections", tables));
        self
    }

    pub fn list(tables: impl IntoIterator<Item: Display>) -> Arc<str> {
        let names: Vec<String> = tables.into_iter().map(|name| name.to_string()).collect();
        names.join(",").into()
    }

    /// Makes it the notice of the incremental snapshot that this signal asked for.
    #[must_use]
    pub fn incremental(self, signal: &str) -> Self {
        Self {
            signal: Some(signal.to_owned()),
            ..self
        }
    }

    /// Debezium's `aggregate_type`, which is the same for initial and blocking snapshots.
    pub fn aggregate(&self) -> &'static str {
        match self.signal {
            Some(_) => "Incremental Snapshot",
            None => "Initial Snapshot",
        }
    }

    fn of(kind: &'static str) -> Self {
        Self {
            signal: None,
            kind,
            details: Vec::new(),
        }
    }

    fn with(mut self, name: &'static str, value: impl Display) -> Self {
        self.details.push((name, value.to_string().into()));
        self
    }
}
