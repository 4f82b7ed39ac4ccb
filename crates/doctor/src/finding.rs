//! One thing that is wrong, and what fixes it.

use db2stream_model::{Action, Error, TableId};
use strum::{Display, VariantArray};

use crate::remedies::DEBEZIUM_WARNING;

/// In the order of the report. Scripts rely on the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Check {
    Configuration,
    Driver,
    Login,
    Privileges,
    Capture,
    Patterns,
    Registration,
    DataCapture,
    Key,
    Columns,
    Values,
    Statements,
    Pruning,
    Offset,
    Tables,
    Kafka,
    Topics,
    Records,
    Registry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Severity {
    /// The connector runs, but misses something or is at risk.
    Warning,
    /// The connector would stop, or stand still.
    Error,
}

/// Findings that have the same text are merged, so a message leaves its table unnamed if it can.
#[derive(Clone, Debug)]
pub struct Finding {
    pub(crate) check: Check,
    pub(crate) severity: Severity,
    pub(crate) message: String,
    pub(crate) remedy: String,
    /// The tables, topics or patterns that it is about.
    pub(crate) subjects: Vec<String>,
    /// To be run in this order.
    pub(crate) sql: Vec<String>,
    pub(crate) settings: Vec<(String, String)>,
    /// For a shell, after the SQL.
    pub(crate) commands: Vec<String>,
    /// Whether quarantine would confine it to its tables.
    pub(crate) can_be_quarantined: bool,
}

impl Finding {
    /// Like an error's cause and remedy.
    pub fn error(check: Check, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            check,
            severity: Severity::Error,
            message: message.into(),
            remedy: remedy.into(),
            subjects: Vec::new(),
            sql: Vec::new(),
            settings: Vec::new(),
            commands: Vec::new(),
            can_be_quarantined: false,
        }
    }

    pub fn warning(check: Check, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::error(check, message, remedy).stopping(false)
    }

    /// An error in the connector's own words.
    pub(crate) fn of(check: Check, error: &Error) -> Self {
        Self {
            subjects: error.tables().iter().map(TableId::to_string).collect(),
            can_be_quarantined: error.action() == Action::Quarantine,
            ..Self::error(check, error.cause().trim_end_matches('.'), error.remedy())
        }
    }

    pub(crate) fn stopping(mut self, stops: bool) -> Self {
        self.severity = if stops {
            Severity::Error
        } else {
            Severity::Warning
        };
        self
    }

    pub(crate) fn about(mut self, subject: impl ToString) -> Self {
        self.subjects.push(subject.to_string());
        self
    }

    pub(crate) fn sql(mut self, statements: impl IntoIterator<Item = String>) -> Self {
        let sets_oldest =
            |sql: &String| sql.contains("SET CD_OLD_SYNCHPOINT") || sql.contains("'CAPSTART'");
        let has_warned = self.sql.iter().any(sets_oldest);
        self.sql.extend(statements);
        if self.sql.iter().any(sets_oldest) && !has_warned {
            self.remedy = format!("{} {DEBEZIUM_WARNING}", self.remedy);
        }
        self
    }

    pub(crate) fn setting(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    pub(crate) fn command(mut self, command: String) -> Self {
        self.commands.push(command);
        self
    }
}
