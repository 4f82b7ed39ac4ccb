//! Random transactions on the random tables. No row number is used twice.

use fastrand::Rng;

use super::schema::{Column, Table};
use super::values::Limits;

pub struct Workload<'a> {
    tables: &'a [Table],
    limits: Limits,
    /// The numbers of each table's rows.
    rows: Vec<Vec<u32>>,
    last_number: u32,
}

impl<'a> Workload<'a> {
    pub fn new(tables: &'a [Table], limits: Limits) -> Self {
        Self {
            tables,
            limits,
            rows: vec![Vec::new(); tables.len()],
            last_number: 0,
        }
    }

    fn value(&self, random: &mut Rng, column: &Column) -> String {
        match random.u8(..8) {
            0 | 1 if column.nullable => "NULL".into(),
            2 if column.default.is_some() => "DEFAULT".into(),
            _ => {
                let required = !column.nullable;
                column.kind.constant(
                    random,
                    Limits {
                        required,
                        ..self.limits
                    },
                )
            }
        }
    }

    fn new_row(&mut self, at: usize) -> u32 {
        self.last_number += 1;
        self.rows[at].push(self.last_number);
        self.last_number
    }

    pub fn insert(&mut self, random: &mut Rng, at: usize) -> String {
        let Table { name, columns, .. } = &self.tables[at];
        let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let values: Vec<_> = columns
            .iter()
            .map(|column| self.value(random, column))
            .collect();
        format!(
            "INSERT INTO $S.{name} (N, {}) VALUES ({}, {})",
            names.join(", "),
            self.new_row(at),
            values.join(", ")
        )
    }

    pub fn transaction(&mut self, random: &mut Rng) -> Vec<String> {
        let mut statements = Vec::new();
        // Where each table's latest statement stands, if it is a DELETE.
        let mut deleted_at = vec![None; self.tables.len()];
        for _ in 0..random.usize(1..8) {
            let at = random.usize(..self.tables.len());
            let deleted = deleted_at[at].take();
            let statement = if self.rows[at].is_empty() || random.u8(..3) == 0 {
                // Debezium pairs a DELETE with the table's next INSERT even across other tables' rows.
                if deleted.is_some_and(|place| place + 1 < statements.len()) {
                    break;
                }
                self.insert(random, at)
            } else if random.u8(..4) == 0 {
                deleted_at[at] = Some(statements.len());
                format!(
                    "DELETE FROM $S.{} WHERE N = {}",
                    self.tables[at].name,
                    self.take_row(random, at)
                )
            } else {
                self.update(random, at)
            };
            statements.push(statement);
        }
        statements
    }

    fn take_row(&mut self, random: &mut Rng, at: usize) -> u32 {
        let place = random.usize(..self.rows[at].len());
        self.rows[at].remove(place)
    }

    fn update(&mut self, random: &mut Rng, at: usize) -> String {
        let Table { name, columns, .. } = &self.tables[at];
        let column = &columns[random.usize(..columns.len())];
        let row = self.rows[at][random.usize(..self.rows[at].len())];
        let (assignment, rows) = match random.u8(..8) {
            0 | 1 => {
                let old = self.take_row(random, at);
                (format!("N = {}", self.new_row(at)), format!("N = {old}"))
            }
            2 => ("N = N".to_owned(), format!("N = {row}")),
            // A second change of `K` could bring back a key that the transaction has given up.
            _ if column.name == "K" => {
                let old = self.take_row(random, at);
                (
                    format!(
                        "N = {}, K = {}",
                        self.new_row(at),
                        self.value(random, column)
                    ),
                    format!("N = {old}"),
                )
            }
            several => {
                let operator = if several == 3 { ">=" } else { "=" };
                (
                    format!("{} = {}", column.name, self.value(random, column)),
                    format!("N {operator} {row}"),
                )
            }
        };
        format!("UPDATE $S.{name} SET {assignment} WHERE {rows}")
    }
}
