//! A connection to Db2.

mod commits;

use std::io::Write;
use std::time::Duration;

use db2stream_config::{DatabaseSettings, Platform};
use db2stream_model::{Error, Result, Rows, Shutdown, ShutdownHook, Value};
use odbc_sys::InfoType;
use tempfile::NamedTempFile;

use self::commits::Commits;
use crate::cli::{Canceller, Driver, Session, Statement};
use crate::diagnosis::diagnose;
use crate::parameter::{integer_output, is_short_bytes, parameter, with_inlined_bytes};
use crate::{Cursor, accounts, connection_string};

/// A connection in autocommit mode. After a transient error it must be replaced, not reused:
/// the driver may have reconnected on its own and lost the session's state.
pub struct Connection {
    session: Session,
    platform: Platform,
    pub(crate) shutdown: Shutdown,
    pub(crate) timeout_seconds: u32,
    /// What holds where a statement has no lock timeout of its own.
    pub(crate) usual_lock_timeout: Option<Duration>,
    /// CURRENT LOCK TIMEOUT as the next statement needs it, and as it was last set.
    pub(crate) wanted_lock_timeout: String,
    lock_timeout: String,
    commits: Commits,
    /// Whether the server has refused bytes as a parameter, and taken them as a constant.
    inlines_bytes: bool,
    fetch_size: usize,
    _cancel_on_shutdown: ShutdownHook,
    /// The driver reads this again whenever it opens a socket, as it does to cancel.
    _certificates: Option<NamedTempFile>,
}

impl Connection {
    /// A request to `shutdown` cancels the running statement and refuses further ones.
    pub fn open(settings: &DatabaseSettings, shutdown: &Shutdown) -> Result<Self> {
        let driver = Driver::get()?;
        let certificates = settings
            .trusted_certificates
            .as_deref()
            .map(certificate_file)
            .transpose()?;
        let text =
            connection_string::build(settings, certificates.as_ref().map(NamedTempFile::path))?;
        let explain = |error| {
            let DatabaseSettings {
                name,
                host,
                port,
                user,
                ..
            } = settings;
            diagnose(&error, shutdown).context(format!(
                "cannot connect to Db2 database {name} at {host}:{port} as {user}"
            ))
        };
        let session = accounts::log_in(settings, shutdown, || {
            Session::connect(driver, text.expose()).map_err(explain)
        })?;
        if let Some(timeout) = settings.query_timeout {
            session.watchdog.warn_after(timeout);
        }
        let canceller = session.canceller();
        let timeout_seconds = settings
            .query_timeout
            .map_or(0, |timeout| timeout.as_millis().div_ceil(1000));
        Ok(Self {
            session,
            platform: settings.platform,
            shutdown: shutdown.clone(),
            timeout_seconds: timeout_seconds.min(i32::MAX as u128) as u32,
            usual_lock_timeout: None,
            wanted_lock_timeout: "NULL".into(),
            lock_timeout: "NULL".into(),
            commits: Commits::Each,
            inlines_bytes: false,
            fetch_size: usize::MAX,
            _cancel_on_shutdown: shutdown.on_request(move || cancel_in_background(canceller)),
            _certificates: certificates,
        })
    }

    /// Runs a statement, and returns the number of rows that it changed.
    pub fn execute(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<u64> {
        self.with_own_commits(|connection| {
            let (statement, shutdown) = connection.run(sql, parameters, false)?;
            (statement.row_count()).map_err(|error| diagnose(&error, shutdown))
        })
    }

    /// Fails as the statement would for its syntax, its names or a privilege, but does not run it.
    pub fn prepare(&mut self, sql: &str) -> Result<()> {
        self.shutdown.check()?;
        self.before_statement()?;
        Statement::new(&mut self.session, sql, self.timeout_seconds)
            .and_then(|mut statement| statement.prepare(sql))
            .map_err(|error| diagnose(&error, &self.shutdown))
    }

    /// Calls a procedure whose last parameter, after these, gives back a count.
    pub(crate) fn call_for_count(&mut self, sql: &str, inputs: &[Value<'_>]) -> Result<u64> {
        self.with_own_commits(|connection| {
            let count = connection.run(sql, inputs, true)?.0.integer_output();
            Ok(count.and_then(|count| count.try_into().ok()).unwrap_or(0))
        })
    }

    pub(crate) fn platform(&self) -> Platform {
        self.platform
    }

    /// The server's version as the driver spells it, such as `11.05.0900`.
    pub fn server_version(&self) -> Result<String> {
        self.info(InfoType::DbmsVer)
    }

    /// Such as `DB2/LINUXX8664`.
    pub fn server_product(&self) -> Result<String> {
        self.info(InfoType::DbmsName)
    }

    pub fn driver_version(&self) -> Result<String> {
        self.info(InfoType::DriverVer)
    }

    fn info(&self, kind: InfoType) -> Result<String> {
        (self.session.info(kind)).map_err(|error| diagnose(&error, &self.shutdown))
    }

    /// Whether the server has refused bytes as a parameter, and taken them as a constant.
    pub fn inlines_bytes(&self) -> bool {
        self.inlines_bytes
    }

    /// Runs a query whose result is small enough to hold.
    pub fn query(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<Rows> {
        let mut cursor = self.open_cursor(sql, parameters)?;
        let mut rows = Rows::default();
        while cursor.read_row(&mut rows)? {}
        Ok(rows)
    }

    pub fn open_cursor(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<Cursor<'_>> {
        let fetch_size = self.fetch_size;
        let (statement, shutdown) = self.run(sql, parameters, false)?;
        let columns = statement
            .describe()
            .map_err(|error| diagnose(&error, shutdown))?;
        Cursor::new(statement, columns, fetch_size, shutdown)
    }

    /// The most rows that later cursors ask the driver for at once.
    pub fn limit_fetches(&mut self, rows: usize) {
        self.fetch_size = rows.max(1);
    }

    /// Sets the lock timeout only now, so that one which is set and set back costs no round trip.
    fn before_statement(&mut self) -> Result<()> {
        self.commit_if_due()?;
        if self.lock_timeout != self.wanted_lock_timeout {
            self.shutdown.check()?;
            let sql = format!("SET CURRENT LOCK TIMEOUT {}", self.wanted_lock_timeout);
            // After an error it is not known which one holds.
            self.lock_timeout.clear();
            Statement::new(&mut self.session, &sql, self.timeout_seconds)
                .and_then(|mut statement| statement.execute(&sql, [], false))
                .map_err(|error| diagnose(&error, &self.shutdown))?;
            self.lock_timeout.clone_from(&self.wanted_lock_timeout);
        }
        Ok(())
    }

    /// On z/OS, VARBINARY and FOR BIT DATA are not compatible, and the driver has one type of
    /// parameter for both. A hexadecimal constant suits FOR BIT DATA. The form that last worked goes first.
    fn run(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        has_output: bool,
    ) -> Result<(Statement<'_>, &Shutdown)> {
        const INCOMPATIBLE_TYPES: [i32; 3] = [-301, -401, -408];
        self.before_statement()?;
        let shutdown = &self.shutdown;
        let mut statement = Statement::new(&mut self.session, sql, self.timeout_seconds)
            .map_err(|error| diagnose(&error, shutdown))?;
        // Checked once the statement exists, so that a later request finds it and cancels it.
        shutdown.check()?;
        let mut execute = |inlines: bool| {
            let text = inlines.then(|| with_inlined_bytes(sql, values));
            let bound = values.iter().filter(|it| !(inlines && is_short_bytes(it)));
            let parameters = (bound.copied().map(parameter)).chain(has_output.then(integer_output));
            statement.execute(text.as_deref().unwrap_or(sql), parameters, !inlines)
        };
        let has_bytes = values.iter().any(is_short_bytes);
        match execute(has_bytes && self.inlines_bytes) {
            Err(error) if has_bytes && INCOMPATIBLE_TYPES.contains(&error.code) => {
                execute(!self.inlines_bytes).map_err(|other| diagnose(&other, shutdown))?;
                self.inlines_bytes = !self.inlines_bytes;
            }
            outcome => outcome.map_err(|error| diagnose(&error, shutdown))?,
        }
        Ok((statement, shutdown))
    }
}

/// A cancel opens a socket, so it can block. One that arrives just before the statement starts has
/// no effect, so it is repeated until the statement is gone.
fn cancel_in_background(canceller: Canceller) {
    let spawned = std::thread::Builder::new()
        .name("db2-cancel".into())
        .spawn(move || {
            while canceller.cancel() {
                std::thread::sleep(Duration::from_millis(250));
            }
        });
    if let Err(error) = spawned {
        tracing::warn!("the running Db2 statement cannot be cancelled: {error}");
    }
}

fn certificate_file(pem: &str) -> Result<NamedTempFile> {
    let write = || {
        let mut file = tempfile::Builder::new()
            .prefix("db2stream-")
            .suffix(".pem")
            .tempfile()?;
        file.write_all(pem.as_bytes())?;
        Ok::<_, std::io::Error>(file)
    };
    write().map_err(|error| {
        Error::permanent(
            format!("cannot write Db2's trusted certificates to a temporary file: {error}"),
            "Point TMPDIR at a writable folder.",
        )
    })
}
