//! Writing to the signal table, whose three columns count by their place and not by their names.

use db2stream_model::{Result, Table, Value};

use crate::{Connection, qualified, quoted};

impl Connection {
    /// Commits a row with a new id, a type and data.
    pub fn insert_signal(&mut self, table: &Table, signal: [&str; 3]) -> Result<()> {
        let names = table.columns.iter().take(signal.len());
        let names: Vec<String> = names.map(|column| quoted(&column.name)).collect();
        let sql = format!(
            "INSERT INTO {} ({}) VALUES (?, ?, ?)",
            qualified(&table.id),
            names.join(", ")
        );
        let values = signal.map(|text| Value::Text(text.as_bytes()));
        match self.execute(&sql, &values) {
            // A driver that loses the reply repeats the statement, which then meets its own row.
            Err(error) if error.is_permanent() => match self.has_signal(table, signal[0]) {
                Ok(true) => Ok(()),
                Err(passing) if !passing.is_permanent() => Err(passing),
                _ => Err(error),
            },
            outcome => outcome.map(drop),
        }
    }

    fn has_signal(&mut self, table: &Table, id: &str) -> Result<bool> {
        let sql = format!("SELECT 1 {} FOR READ ONLY", row_by_id(table));
        Ok(!self.query(&sql, &[Value::Text(id.as_bytes())])?.is_empty())
    }

    /// Returns whether there was a row with this id.
    pub fn delete_signal(&mut self, table: &Table, id: &str) -> Result<bool> {
        let sql = format!("DELETE {}", row_by_id(table));
        Ok(self.execute(&sql, &[Value::Text(id.as_bytes())])? > 0)
    }
}

fn row_by_id(table: &Table) -> String {
    let column = table.columns.first().map_or("ID", |column| &column.name);
    format!("FROM {} WHERE {} = ?", qualified(&table.id), quoted(column))
}
