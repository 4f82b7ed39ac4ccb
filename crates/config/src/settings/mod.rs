//! The typed settings that the other crates consume. Every value in them has been checked.

mod capture;
mod change_filters;
mod cloud_login;
mod cluster;
mod controls;
mod converter;
mod database;
mod format;
mod kafka;
mod logins;
mod pattern_list;
mod regex;
mod registry;
mod reselect;
mod rest;
mod secret;
mod signals;
mod spelling;
mod table_filter;
mod targets;
mod tls;

use std::time::Duration;

pub use capture::*;
pub use change_filters::*;
pub use cloud_login::*;
pub use cluster::*;
pub use controls::*;
pub use converter::*;
pub use database::{DatabaseSettings, Platform};
pub use format::*;
pub use kafka::*;
pub use pattern_list::PatternList;
pub use regex::{JavaRegex, Replacement};
pub use registry::*;
pub use reselect::{Reselect, ReselectRule, ReselectedColumn};
pub use rest::*;
pub use secret::Secret;
pub use signals::{NotificationSettings, SignalSettings, SignalTopicSettings, Watermarking};
pub use spelling::{NamedColumn, is_misspelling, is_same_name};
pub use table_filter::{SELFTEST_PREFIX, Selection, TableFilter};
pub use targets::*;
pub use tls::{TlsIdentity, TlsMaterial};

/// All that one connector needs, with the worker's values merged in.
#[derive(Clone, Debug)]
pub struct ConnectorSettings {
    /// The connector's name, which is part of the key of its stored offset.
    pub name: String,
    pub database: DatabaseSettings,
    pub tables: TableFilter,
    pub capture: CaptureSettings,
    pub snapshot: SnapshotSettings,
    pub format: FormatSettings,
    pub filters: FilterSettings,
    pub routing: RoutingSettings,
    pub controls: ControlSettings,
    pub retry: RetrySettings,
    pub heartbeat: HeartbeatSettings,
    pub signals: SignalSettings,
    pub notifications: NotificationSettings,
    pub kafka: KafkaSettings,
    /// `None` when no history is configured, or nothing is stored (`tail`).
    pub history: Option<HistorySettings>,
}

impl ConnectorSettings {
    /// Whether some inserts or updates get no record in some topic.
    pub fn omits_changes(&self) -> bool {
        self.skips_inserts_or_updates() || self.formats().any(|it| it.skip_messages_without_change)
    }

    pub fn skips_inserts_or_updates(&self) -> bool {
        (self.formats()).any(|it| it.skipped_operations.create || it.skipped_operations.update)
    }

    /// The connector's own, and those of its further targets.
    pub fn formats(&self) -> impl Iterator<Item = &FormatSettings> {
        let further = self.routing.targets.iter().map(|target| &target.format);
        [&self.format].into_iter().chain(further)
    }
}

/// How transient errors are retried.
#[derive(Clone, Debug)]
pub struct RetrySettings {
    /// `errors.max.retries`; `None` retries without end.
    pub max_retries: Option<u32>,
    /// `retriable.restart.connector.wait.ms`.
    pub wait: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct HeartbeatSettings {
    /// `heartbeat.interval.ms`; `None` sends no heartbeats.
    pub interval: Option<Duration>,
    /// `heartbeat.action.query`, to run as written with each heartbeat.
    pub action_query: Option<String>,
}
