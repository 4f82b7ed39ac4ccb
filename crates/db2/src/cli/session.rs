//! A connection handle, and cancelling its statement from another thread.

use std::ptr::null_mut;
use std::sync::Arc;

use odbc_sys::{
    CompletionType, ConnectionAttribute, DriverConnectOption, HandleType, InfoType, SqlReturn,
};
use parking_lot::Mutex;

use super::driver::{Handle, integer};
use super::prepared::Prepared;
use super::{CallResult, Diagnostic, Driver, codes};
use crate::watchdog::Watchdog;

const UTF_8: usize = 1208;

/// An open connection.
pub(crate) struct Session {
    pub(super) driver: &'static Driver,
    pub(super) handle: Handle,
    pub(super) canceller: Canceller,
    pub(crate) watchdog: Watchdog,
    /// Memory for block fetches, kept from one statement to the next.
    pub(super) spare_memory: Vec<u64>,
    pub(super) prepared: Prepared,
    is_autocommit: bool,
}

impl Session {
    pub(crate) fn connect(driver: &'static Driver, connection_string: &str) -> CallResult<Self> {
        let length = i16::try_from(connection_string.len())
            .map_err(|_| Diagnostic::internal("the connection settings are too long".into()))?;
        let session = Self {
            driver,
            handle: driver.allocate(HandleType::Dbc, driver.environment)?,
            canceller: Canceller {
                driver,
                running: Arc::default(),
            },
            watchdog: Watchdog::default(),
            spare_memory: Vec::new(),
            prepared: Prepared::default(),
            is_autocommit: true,
        };
        // Otherwise the driver takes a code page from the locale, and replaces what does not fit.
        session.set(codes::ATTR_CLIENT_CODEPAGE, UTF_8)?;
        // SAFETY: the string is `length` bytes long, and no output is asked for.
        let code = unsafe {
            (driver.call.connect)(
                session.handle,
                null_mut(),
                connection_string.as_ptr(),
                length,
                null_mut(),
                0,
                null_mut(),
                DriverConnectOption::NoPrompt,
            )
        };
        session.check("SQLDriverConnect", code)?;
        Ok(session)
    }

    pub(crate) fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// A short text that the driver knows, or has from the login.
    pub(crate) fn info(&self, kind: InfoType) -> CallResult<String> {
        const ROOM: i16 = 64;
        let (mut text, mut length) = ([0_u8; ROOM as usize], 0);
        let buffer = text.as_mut_ptr().cast();
        // SAFETY: the handle is live, and the buffer has `ROOM` bytes.
        let code = unsafe {
            (self.driver.call.get_info)(self.handle, kind, buffer, ROOM, &raw mut length)
        };
        self.check("SQLGetInfo", code)?;
        Ok(String::from_utf8_lossy(&text[..length.clamp(0, ROOM) as usize]).into_owned())
    }

    /// Turning it on commits, if a statement has run. Nothing else here reaches the server.
    pub(crate) fn set_autocommit(&mut self, on: bool) -> CallResult<()> {
        if on != self.is_autocommit {
            let _waiting = self.watchdog.waiting();
            self.set(ConnectionAttribute::AUTOCOMMIT.0, usize::from(on))?;
            self.is_autocommit = on;
        }
        Ok(())
    }

    pub(crate) fn end_transaction(&mut self, commit: bool) -> CallResult<()> {
        let completion = match commit {
            true => CompletionType::Commit,
            false => CompletionType::Rollback,
        };
        let _waiting = self.watchdog.waiting();
        // SAFETY: the handle is live, and no pointer is passed.
        let code =
            unsafe { (self.driver.call.end_transaction)(HandleType::Dbc, self.handle, completion) };
        self.check("SQLEndTran", code)
    }

    fn set(&self, attribute: i32, value: usize) -> CallResult<()> {
        // SAFETY: the handle is live, and both attributes used take an integer, not a pointer.
        let code =
            unsafe { (self.driver.call.set_connection)(self.handle, attribute, integer(value), 0) };
        self.check("SQLSetConnectAttr", code)
    }

    fn check(&self, function: &str, code: SqlReturn) -> CallResult<()> {
        self.driver
            .check(function, code, HandleType::Dbc, self.handle)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // These fail only when the connection is gone already. The driver refuses to disconnect
        // inside a transaction.
        drop(self.end_transaction(false));
        // SAFETY: a statement borrows its session, so none is in use, and the handle is not used again.
        // The disconnect frees the prepared ones.
        unsafe {
            let _ = (self.driver.call.disconnect)(self.handle);
            let _ = (self.driver.call.free)(HandleType::Dbc, self.handle);
        }
    }
}

/// Interrupts whatever statement a session is running.
#[derive(Clone)]
pub(crate) struct Canceller {
    driver: &'static Driver,
    pub(super) running: Arc<Mutex<Option<Handle>>>,
}

impl Canceller {
    /// Returns whether there was a statement.
    pub(crate) fn cancel(&self) -> bool {
        let running = self.running.lock();
        if let Some(statement) = *running {
            // SAFETY: this is the one call that is allowed from another thread. The statement takes
            // the lock before it frees its handle, so the handle is live.
            let _ = unsafe { (self.driver.call.cancel)(statement) };
        }
        running.is_some()
    }
}
