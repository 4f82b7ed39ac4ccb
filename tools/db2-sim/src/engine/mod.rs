//! Runs plans on SQLite.
//!
//! One connection writes, and transactions queue for it. Each cursor reads from a connection of its
//! own in WAL mode, so it sees only committed data and never blocks the writer.

mod alter;
mod cursor;
mod define;
mod gate;
mod grant;
mod load_utility;
mod locks;
mod open_ddl;
mod package_cache;
mod rows;
mod session;
mod snapshot;
mod store;
mod temporal;

#[cfg(test)]
mod lock_tests;
#[cfg(test)]
mod tests;
mod transaction;
mod view;
mod views;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use cursor::{Block, Cursor, Output, Piece};
pub use gate::Interrupt;
use serde::{Deserialize, Serialize};
pub use session::{Arguments, Session};
use store::{Store, Writer};
pub use transaction::Transaction;

use crate::behaviours::Behaviours;
use crate::capture::{self, CaptureState};
use crate::catalog::Catalog;
use crate::control::faults::Faults;
use crate::control::scenario::{Progress, Scenario};
use crate::control::statements::{self, Statements};
use crate::settings::Settings;

/// Enough for the deepest expression that the parser admits, in an unoptimised build.
pub const STACK_BYTES: usize = 16 << 20;

pub struct Database {
    pub settings: Settings,
    pub scenario: Option<Scenario>,
    pub faults: Faults,
    pub statements: Arc<Statements>,
    /// Whether Capture has work that will fall due. Only a hint for its timer.
    pub has_backlog: AtomicBool,
    behaviours: Mutex<Behaviours>,
    locks: locks::Locks,
    catalog: Mutex<Arc<Catalog>>,
    package_cache: package_cache::PackageCache,
    gate: gate::Gate,
    writer: Mutex<Writer>,
    readers: Mutex<Vec<rusqlite::Connection>>,
    _directory_lock: Option<std::fs::File>,
}

/// The small facts that commit and roll back with the data.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub last_object_id: u32,
    /// The last generated value, by column id.
    pub identities: BTreeMap<u32, i64>,
    pub capture: CaptureState,
    pub scenario: Progress,
}

impl Database {
    /// Opens the database in `directory`, or a temporary one. A new database gets the scenario's tables.
    pub fn open(
        directory: Option<&Path>,
        settings: Settings,
        scenario: Option<Scenario>,
    ) -> Result<Arc<Database>, Box<dyn Error>> {
        let statements = Arc::new(Statements::default());
        let Store {
            writer,
            catalog,
            readers,
            directory_lock,
        } = Store::open(directory, settings.cursors, &statements)?;
        let is_new = catalog.tables.is_empty();
        let stored_bytes = writer.state.capture.lsn_bytes;
        if !is_new && stored_bytes != settings.lsn_bytes {
            return Err(format!(
                "the stored database has other log positions: use --lsn-bytes {stored_bytes}"
            )
            .into());
        }
        if !is_new && !views::are_installed(settings.platform, &catalog) {
            return Err("the stored database was created with the other --catalog".into());
        }
        let database = Arc::new(Database {
            behaviours: Mutex::new(settings.behaviours),
            locks: locks::Locks::default(),
            settings,
            scenario,
            faults: Faults::default(),
            statements,
            has_backlog: AtomicBool::new(true),
            catalog: Mutex::new(Arc::new(catalog)),
            package_cache: package_cache::PackageCache::default(),
            gate: gate::Gate::default(),
            writer: Mutex::new(writer),
            readers: Mutex::new(readers),
            _directory_lock: directory_lock,
        });
        let mut transaction = Transaction::begin(
            &database,
            database.settings.lock_timeout,
            Interrupt::default(),
        )?;
        if is_new {
            transaction.install_catalog(statements::DEFINITIONS)?;
            capture::install(&mut transaction)?;
            if let Some(scenario) = &database.scenario {
                scenario.install(&mut transaction)?;
            }
        }
        capture::open(&mut transaction)?;
        transaction.commit()?;
        Ok(database)
    }

    pub fn behaviours(&self) -> Behaviours {
        *lock(&self.behaviours)
    }

    pub fn set_behaviour(&self, name: &str, value: &str) -> Result<(), String> {
        lock(&self.behaviours).set(name, value)
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        lock(&self.catalog).clone()
    }
}

/// Locks a mutex whose contents stay sound if a holder dies.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
