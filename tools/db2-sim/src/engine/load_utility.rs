//! Db2's LOAD, which writes no log records for its rows, and its entry in the history file.

use super::views::schema;
use super::{Session, Transaction};
use crate::error::Result;
use crate::row;
use crate::sql::ast::Name;
use crate::sql::{parse_load, quoted};

impl Session<'_> {
    /// Commits the caller's unit of work first, and its own at the end.
    pub fn run_load(&mut self, command: &str) -> Result<()> {
        let load = parse_load(command)?;
        let table = format!(
            "{}.{}",
            quoted(&load.table.schema),
            quoted(&load.table.name)
        );
        let insert = format!("INSERT INTO {table} {}", load.query);
        // Preparing checks the privileges.
        self.prepare(&insert)?;
        if load.replaces {
            self.prepare(&format!("DELETE FROM {table}"))?;
        }
        self.commit()?;
        self.autonomously(|transaction| {
            let started = transaction.history_time();
            let unlogged = transaction.log.mark();
            if load.replaces {
                transaction.run(&format!("TRUNCATE TABLE {table} IMMEDIATE"), &[])?;
            }
            transaction.run(&insert, &[])?;
            transaction.log.rewind(unlogged);
            transaction.record_load(&load.table, load.replaces, started)
        })
    }
}

impl Transaction<'_> {
    /// The server's local time as `yyyymmddhhmmss`.
    fn history_time(&self) -> String {
        let now = self.database.settings.now();
        now.chars().filter(char::is_ascii_digit).take(14).collect()
    }

    /// The z/OS catalog has no such view.
    fn record_load(&mut self, table: &Name, replaces: bool, started: String) -> Result<()> {
        let Ok(history) = self.catalog.table(&Name::new("SYSIBMADM", "DB_HISTORY")) else {
            return Ok(());
        };
        let count = self.select("SELECT COUNT(*) FROM SYSIBMADM.DB_HISTORY", &[])?[0][0].int();
        let times = row![0, count + 1, started, 1, self.history_time()];
        let name = row![schema(&table.schema), table.name.as_str()];
        let codes = row!["L", if replaces { "R" } else { "I" }, "T", "A"];
        self.append(&history, [times, name, codes].concat())
    }
}
