use std::sync::Arc;

use rusqlite::Connection;

use super::{Database, lock};
use crate::catalog::Catalog;
use crate::error::{Result, SqlError, error};

/// The committed data of one moment and the catalog that describes it, on a connection from the pool.
pub struct Snapshot {
    pub catalog: Arc<Catalog>,
    database: Arc<Database>,
    /// Present until it goes back to the pool.
    connection: Option<Connection>,
}

fn exhausted() -> SqlError {
    error(-904, "57011", &["too many open cursors", "", ""])
}

impl Snapshot {
    pub fn take(database: &Arc<Database>) -> Result<Snapshot> {
        // A commit holds this lock, so no DDL falls between the catalog and the data.
        let catalog = lock(&database.catalog);
        let connection = lock(&database.readers).pop();
        let snapshot = Snapshot {
            catalog: catalog.clone(),
            database: database.clone(),
            connection,
        };
        let connection = snapshot.connection.as_ref().ok_or_else(exhausted)?;
        connection.prepare_cached("BEGIN")?.execute([])?;
        (connection.prepare_cached("PRAGMA schema_version")?).query_row([], |_| Ok(()))?;
        Ok(snapshot)
    }

    pub fn read<T>(self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        read(self.connection.as_ref().ok_or_else(exhausted)?)
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let roll_back = |reader: &Connection| reader.prepare_cached("ROLLBACK")?.execute([]);
        let ended = (self.connection.take())
            .filter(|reader| reader.is_autocommit() || roll_back(reader).is_ok());
        lock(&self.database.readers).extend(ended);
    }
}
