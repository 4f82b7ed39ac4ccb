//! The SQLite files and the connections to them.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, Statement};

use super::{Interrupt, State};
use crate::catalog::{Catalog, Table};
use crate::compile::{Plan, runtime};
use crate::control::statements::Statements;
use crate::error::Result;
use crate::types::Value;

pub struct Store {
    pub writer: Writer,
    pub catalog: Catalog,
    pub readers: Vec<Connection>,
    pub directory_lock: Option<File>,
}

pub struct Writer {
    pub connection: Connection,
    /// As last committed.
    pub state: State,
    /// The statements that the simulator itself runs.
    pub plans: HashMap<String, Arc<Plan>>,
}

impl Store {
    pub fn open(
        directory: Option<&Path>,
        cursors: usize,
        statements: &Arc<Statements>,
    ) -> std::result::Result<Store, Box<dyn Error>> {
        let Some(directory) = directory else {
            // Removed on return: the files live on while they are open, and even SIGKILL leaves nothing.
            let temporary = tempfile::Builder::new().prefix("db2-sim").tempdir()?;
            return Ok(Store::connect(temporary.path(), cursors, statements)?);
        };
        let directory_lock = std::fs::create_dir_all(directory)
            .and_then(|()| File::create(directory.join("lock")))
            .map_err(|cause| format!("cannot write to {}: {cause}", directory.display()))?;
        directory_lock
            .try_lock()
            .map_err(|_| format!("another db2-sim is using {}", directory.display()))?;
        Ok(Store {
            directory_lock: Some(directory_lock),
            ..Store::connect(directory, cursors, statements)?
        })
    }

    fn connect(directory: &Path, cursors: usize, statements: &Arc<Statements>) -> Result<Store> {
        let connection = connect(directory, statements)?;
        connection.execute_batch(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
             PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 67108864;
             CREATE TABLE IF NOT EXISTS state(id INTEGER PRIMARY KEY, json);
             CREATE TABLE IF NOT EXISTS authority(id INTEGER PRIMARY KEY, json);
             CREATE TABLE IF NOT EXISTS tables(id INTEGER PRIMARY KEY, json);
             CREATE TABLE IF NOT EXISTS types(name PRIMARY KEY, json);
             CREATE TABLE IF NOT EXISTS backlog(id INTEGER PRIMARY KEY, committed_ms, json);",
        )?;
        // A workload has six statements for each of hundreds of tables.
        connection.set_prepared_statement_cache_capacity(4096);
        let mut catalog = Catalog::default();
        for table in stored::<Table>(&connection, "tables")? {
            catalog
                .tables
                .insert(Arc::new(table.name.clone()), Arc::new(table));
        }
        catalog
            .types
            .extend(stored::<(_, _)>(&connection, "types")?);
        catalog.authority = Arc::new(stored(&connection, "authority")?.pop().unwrap_or_default());
        let state = stored(&connection, "state")?.pop().unwrap_or_default();
        let reader = |_| {
            let reader = connect(directory, statements)?;
            // Opens the WAL files without the cost of reading the schema.
            reader.query_row("PRAGMA schema_version", [], |_| Ok(()))?;
            Ok(reader)
        };
        // All are opened first, so that temporary files can be unlinked.
        let readers = (0..cursors).map(reader).collect::<Result<_>>()?;
        Ok(Store {
            writer: Writer {
                connection,
                state,
                plans: HashMap::new(),
            },
            catalog,
            readers,
            directory_lock: None,
        })
    }
}

fn connect(directory: &Path, statements: &Arc<Statements>) -> Result<Connection> {
    let mut connection = Connection::open(directory.join("db2-sim.sqlite"))?;
    runtime::install(&connection)?;
    let statements = statements.clone();
    connection.create_scalar_function(
        "db2_statements",
        1,
        FunctionFlags::SQLITE_UTF8,
        move |call| Ok(statements.json(call.get(0)?)),
    )?;
    connection.progress_handler(10_000, Some(Interrupt::raised_on_this_thread))?;
    connection.set_prepared_statement_cache_capacity(1024);
    Ok(connection)
}

fn stored<T: serde::de::DeserializeOwned>(connection: &Connection, table: &str) -> Result<Vec<T>> {
    let mut statement = connection.prepare(&format!("SELECT json FROM {table}"))?;
    let texts = statement.query_map([], |row| row.get::<_, String>(0))?;
    texts
        .map(|text| Ok(serde_json::from_str(&text?)?))
        .collect()
}

/// Binds the statement's time and the markers of a plan.
pub fn bind(statement: &mut Statement<'_>, now: &str, parameters: &[Value]) -> Result<()> {
    let count = statement.parameter_count();
    if count > 0 {
        statement.raw_bind_parameter(1, now)?;
    }
    for (index, value) in (2..=count).zip(parameters) {
        statement.raw_bind_parameter(index, value)?;
    }
    Ok(())
}
