//! Errors, and the one table that says what the connector does about each.

use std::fmt;

use crate::TableId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. Decisions read this, and never an error's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// The work was given up because a shutdown was requested.
    Interrupted,
    /// Db2, Kafka or a schema registry cannot be reached, or did not answer.
    Unavailable,
    /// Db2 is there, and has rejected just this statement for now: a lock, a timeout, a LOAD.
    Db2Busy,
    /// The Db2 user lacks a privilege.
    NotGranted,
    /// Db2 has no such table or column.
    NotFound,
    /// A server does not take the credentials, or a certificate is not trusted.
    LoginRefused,
    /// Another producer has taken the transactional id over.
    Fenced,
    /// A topic has an open transaction, which only a new producer can end.
    OpenTransaction,
    /// A sink has refused just this record for its size, and takes others.
    RecordTooLarge,
    /// A row has a value that the format cannot hold.
    Unwritable,
    /// A row filter cannot be applied.
    RowFilter,
    /// A table or view needs a key and has none.
    NoKey,
    /// Changes may have been lost before they were read.
    Gap,
    /// A transient error has outlasted `errors.max.retries`.
    RetriesExhausted,
    /// A scan without chunks keeps being cut off, and each try sends its rows again.
    ScanCutOff,
    /// Any other fact about the data or the setup that a retry would meet again.
    Failed,
}

/// What an error affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// One row of a known table.
    Row,
    /// Known tables, without which the others could go on.
    Table,
    Connector,
}

/// What the connector does about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Try again with back-off, on fresh connections.
    Retry,
    /// Hold the error's tables at their positions, or stop if quarantine is not enabled.
    Quarantine,
    Stop,
}

/// When a connector that an error has stopped starts again by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// The cause can be removed outside the connector, as by a GRANT.
    WithBackoff,
    /// Each further try with the same secrets would bring the account nearer to being locked.
    WithNewSecrets,
    /// Only with `auto.restart.enabled=true`: it takes a decision, or the user has set a limit.
    IfEnabled,
    Never,
}

/// An error that is of no table stops the connector where this says quarantine.
fn policy(code: Code) -> (Action, Restart) {
    use Code::*;
    match code {
        Unavailable | Db2Busy | OpenTransaction => (Action::Retry, Restart::WithBackoff),
        NotGranted | NotFound | RowFilter | NoKey | Failed => {
            (Action::Quarantine, Restart::WithBackoff)
        }
        // A scan without chunks would send its rows again, up to the same one, at each restart.
        Gap | ScanCutOff | RecordTooLarge | Unwritable => (Action::Quarantine, Restart::IfEnabled),
        RetriesExhausted => (Action::Stop, Restart::IfEnabled),
        LoginRefused => (Action::Stop, Restart::WithNewSecrets),
        // Two instances would fence each other in turn.
        Fenced | Interrupted => (Action::Stop, Restart::Never),
    }
}

/// What went wrong and what an operator can do about it. Neither text ever holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Parts>);

// Boxed so that a `Result` on the hot path stays one word wide.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Parts {
    code: Code,
    cause: String,
    remedy: String,
    tables: Vec<TableId>,
    is_widened: bool,
}

impl Error {
    /// `cause` starts in lower case and has no full stop; `remedy` is a whole sentence.
    pub fn new(code: Code, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            code,
            cause: cause.into(),
            remedy: remedy.into(),
            tables: Vec::new(),
            is_widened: false,
        }))
    }

    /// An error with [`Code::Unavailable`].
    pub fn transient(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, cause, remedy)
    }

    /// An error with [`Code::Failed`].
    pub fn permanent(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Code::Failed, cause, remedy)
    }

    /// The result of a wait or a call that a shutdown cut short.
    pub fn interrupted() -> Self {
        Self::new(Code::Interrupted, "stopped on request", "")
    }

    /// Puts what was being done, such as the table being read, in front of the cause.
    #[must_use]
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.cause = format!("{doing}: {}", self.0.cause);
        self
    }

    #[must_use]
    pub fn with_code(mut self, code: Code) -> Self {
        self.0.code = code;
        self
    }

    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = remedy.into();
        self
    }

    /// Attributes the error to a table, as [`Self::of_tables`] does.
    #[must_use]
    pub fn of_table(self, table: &TableId) -> Self {
        self.of_tables([table.clone()])
    }

    /// Attributes the error to tables, if it is of a kind that a table can cause: an outage is not.
    /// The first attribution stands, since it was made nearest to the cause.
    #[must_use]
    pub fn of_tables(mut self, tables: impl IntoIterator<Item = TableId>) -> Self {
        let is_open = self.0.tables.is_empty() && !self.0.is_widened;
        if is_open && policy(self.0.code).0 == Action::Quarantine {
            self.0.tables.extend(tables);
        }
        self
    }

    /// Marks an error that every table would meet. No caller can attribute it to one afterwards.
    #[must_use]
    pub fn widen_to_connector(mut self) -> Self {
        self.0.tables.clear();
        self.0.is_widened = true;
        self
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    /// [`Scope::Connector`] until the error is attributed to a table.
    pub fn scope(&self) -> Scope {
        match self.0.code {
            _ if self.0.tables.is_empty() => Scope::Connector,
            Code::RecordTooLarge => Scope::Row,
            _ => Scope::Table,
        }
    }

    pub fn action(&self) -> Action {
        match policy(self.code()).0 {
            Action::Quarantine if self.scope() == Scope::Connector => Action::Stop,
            action => action,
        }
    }

    pub fn restart(&self) -> Restart {
        policy(self.code()).1
    }

    pub fn is_transient(&self) -> bool {
        self.action() == Action::Retry
    }

    /// Whether a retry would meet the error again. An interruption is neither this nor transient.
    pub fn is_permanent(&self) -> bool {
        !self.is_transient() && !self.is_interrupted()
    }

    pub fn is_interrupted(&self) -> bool {
        self.0.code == Code::Interrupted
    }

    /// Such an error says nothing of the work in hand, so it is no reason to give that work up.
    pub fn is_login_refused(&self) -> bool {
        self.0.code == Code::LoginRefused
    }

    /// Whether a statement failed because its table does not exist or may not be read.
    pub fn is_off_limits(&self) -> bool {
        matches!(self.0.code, Code::NotGranted | Code::NotFound)
    }

    pub fn table(&self) -> Option<&TableId> {
        self.0.tables.first()
    }

    pub fn tables(&self) -> &[TableId] {
        &self.0.tables
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn remedy(&self) -> &str {
        &self.0.remedy
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.cause().trim_end_matches('.'))?;
        if !self.remedy().is_empty() {
            write!(f, " {}", self.remedy())?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_that_a_table_can_cause_quarantines_it() {
        let table = TableId::new("S", "T");
        for (code, scope, action) in [
            (Code::Failed, Scope::Table, Action::Quarantine),
            (Code::RecordTooLarge, Scope::Row, Action::Quarantine),
            (Code::Db2Busy, Scope::Connector, Action::Retry),
            (Code::Fenced, Scope::Connector, Action::Stop),
            (Code::Interrupted, Scope::Connector, Action::Stop),
        ] {
            let error = Error::new(code, "", "").of_table(&table);
            assert_eq!((error.scope(), error.action()), (scope, action), "{code:?}");
        }
    }

    #[test]
    fn a_row_that_cannot_be_sent_brings_no_restart_unasked() {
        for code in [Code::Unwritable, Code::RecordTooLarge] {
            assert_eq!(policy(code).1, Restart::IfEnabled);
        }
    }

    #[test]
    fn the_first_attribution_stands_and_a_widened_error_takes_none() {
        let (first, second) = (TableId::new("S", "A"), TableId::new("S", "B"));
        let error = Error::permanent("", "").of_table(&first).of_table(&second);
        assert_eq!(error.tables(), [first]);
        let error = error.widen_to_connector().of_table(&second);
        assert_eq!((error.table(), error.action()), (None, Action::Stop));
    }
}
