//! The statements that change rows, and what each leaves in the history.

use std::ops::RangeInclusive;

use serde_json::{Value as Json, json};

use super::{ACCOUNTS, Bank};
use crate::chaos::history::{CONTRACT, Change, Row, VERSION};

impl Bank {
    pub(super) fn pay(&mut self, keys: RangeInclusive<i64>, amount: i64) {
        self.update(keys, &format!("AMOUNT = AMOUNT + ({amount})"), |row| {
            row["AMOUNT"] = json!(integer(&row["AMOUNT"]) + amount);
        });
    }

    /// Moves accounts to `ID * factor + addend`: 1 shifts them, -1 swaps them, 0 names one key.
    pub(super) fn rekey(&mut self, keys: RangeInclusive<i64>, factor: i64, addend: i64) {
        self.update(keys, &format!("ID = ID * ({factor}) + ({addend})"), |row| {
            row["ID"] = json!(integer(&row["ID"]) * factor + addend);
        });
    }

    fn update(&mut self, keys: RangeInclusive<i64>, assignment: &str, assign: impl Fn(&mut Row)) {
        let stamp = self.next_stamp(ACCOUNTS);
        let stamped: Vec<_> = (stamp.iter())
            .map(|(column, value)| format!("{column} = {}", literal(value)))
            .collect();
        self.statements.push(format!(
            "UPDATE $S.{ACCOUNTS} SET {assignment}, {} WHERE ID BETWEEN {} AND {}",
            stamped.join(", "),
            keys.start(),
            keys.end()
        ));
        let rows = self.tables[ACCOUNTS].rows.clone().into_iter();
        let mut arrivals = Vec::new();
        for (key, mut row) in rows.filter(|(key, _)| keys.contains(key)) {
            row.extend(stamp.clone());
            assign(&mut row);
            if row["ID"] == key {
                self.note(ACCOUNTS, key, Some(row), false);
            } else {
                self.note(ACCOUNTS, key, None, false);
                arrivals.push(row);
            }
        }
        for row in arrivals {
            self.note(ACCOUNTS, integer(&row["ID"]), Some(row), true);
        }
    }

    pub(super) fn next_key(&self, table: &str) -> i64 {
        let table = &self.tables[table];
        (table.rows.last_key_value()).map_or(table.first_free_key, |(key, _)| key + 1)
    }

    pub(super) fn append(&mut self, table: &'static str) {
        self.replace(table, None, &[self.next_key(table)]);
    }

    /// A DELETE, then an INSERT. Either may be left out.
    pub(super) fn replace(&mut self, table: &'static str, deleted: Option<i64>, inserted: &[i64]) {
        let stamp = self.next_stamp(table);
        if let Some(key) = deleted {
            let id = self.tables[table].key_literal(key);
            let delete = format!("DELETE FROM $S.{table} WHERE ID = {id}");
            self.statements.push(delete);
            self.note(table, key, None, false);
        }
        let follows_delete = self.tables[table].last_delete == Some(self.transaction);
        let (mut columns, mut tuples) = (Vec::new(), Vec::new());
        for &key in inserted {
            let mut row = stamp.clone();
            row.insert("ID".into(), json!(key));
            row.insert("AMOUNT".into(), json!(self.random.i64(0..10_000)));
            if table == ACCOUNTS && self.registration.has_lob {
                row.insert(
                    CONTRACT.into(),
                    json!(format!("{key} of {}", self.statement)),
                );
            }
            columns = row.keys().cloned().collect();
            let cell = |(column, value): (&String, &Json)| match column.as_str() {
                "ID" => self.tables[table].key_literal(key),
                _ => literal(value),
            };
            let values: Vec<_> = row.iter().map(cell).collect();
            tuples.push(format!("({})", values.join(", ")));
            self.note(table, key, Some(row), follows_delete);
        }
        if !tuples.is_empty() {
            let (columns, tuples) = (columns.join(", "), tuples.join(", "));
            let insert = format!("INSERT INTO $S.{table} ({columns}) VALUES {tuples}");
            self.statements.push(insert);
        }
    }

    /// Begins a statement, and returns the values that it leaves in each row that it writes.
    fn next_stamp(&mut self, table: &str) -> Row {
        self.statement += 1;
        let (number, table) = (self.statement, &self.tables[table]);
        let memo = format!("{number:.>width$}", width = table.memo_width);
        let added = table
            .added_columns
            .iter()
            .map(|name| (name.clone(), json!(number)));
        let always = [
            (VERSION.into(), json!(number)),
            ("MEMO".into(), json!(memo)),
        ];
        always.into_iter().chain(added).collect()
    }

    pub(super) fn note(
        &mut self,
        table: &'static str,
        key: i64,
        after: Option<Row>,
        is_move: bool,
    ) {
        let rows = &mut self.table(table).rows;
        let before = match &after {
            Some(row) => rows.insert(key, row.clone()),
            None => rows.remove(&key),
        };
        if before.is_none() && after.is_none() {
            return;
        }
        // Other tables' rows may not part it from an insert, since those may be quarantined or not captured.
        self.table(table).last_delete = after.is_none().then_some(self.transaction);
        let keys = self.history.tables.entry(table).or_default();
        keys.entry(key).or_default().push(Change {
            transaction: self.transaction,
            before,
            after,
            is_move,
        });
    }
}

fn integer(value: &Json) -> i64 {
    value.as_i64().unwrap_or_default()
}

fn literal(value: &Json) -> String {
    value.to_string().replace('"', "'")
}
