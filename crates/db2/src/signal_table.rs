//! Writing to the signal table, whose three columns count by their place and not by their names.

use db2stream_model::{Result, Table, Value};

use crate::{Connection, qualified, quoted};

impl Connection {
    /// Commits a row with an id, a type and data.
    pub fn insert_signal(&mut self, table: &Table, signal: [&str; 3]) -> Result<()> {
        let names = table.columns.iter().take(signal.len());
        let names: Vec<String> = names.map(|column| quoted(&column.name)).collect();
        let sql = format!(
            "INSERT INTO {} ({}) VALUES (?, ?, ?)",
            qualified(&table.id),
            names.join(", ")
        );
        let values = signal.map(|text| Value::Text(text.as_bytes()));
        self.execute(&sql, &values).map(drop)
    }

    /// Returns whether there was a row with this id.
    pub fn delete_signal(&mut self, table: &Table, id: &str) -> Result<bool> {
        let column = table.columns.first().map_or("ID", |column| &column.name);
        let sql = format!(
            "DELETE FROM {} WHERE {} = ?",
            qualified(&table.id),
            quoted(column)
        );
        Ok(self.execute(&sql, &[Value::Text(id.as_bytes())])? > 0)
    }
}
