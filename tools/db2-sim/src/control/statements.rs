//! SIM.STATEMENTS and SIM.TOTALS: what clients have run. They live in memory, so counting takes no lock on data.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::catalog::Table;
use crate::compile::Plan;
use crate::engine::lock;
use crate::sql::ast::Name;

pub const DEFINITIONS: &str = "CREATE TABLE SIM.STATEMENTS (TEXT VARCHAR(4000) NOT NULL, EXECUTIONS BIGINT NOT NULL, LAST_SEQUENCE BIGINT NOT NULL);
    CREATE TABLE SIM.TOTALS (STATEMENTS BIGINT NOT NULL, ROUND_TRIPS BIGINT NOT NULL)";
const MAX_TEXT: usize = 4000;
/// On reaching this many texts, the half that ran longest ago is forgotten.
pub const MAX_ENTRIES: usize = 10_000;

#[derive(Default)]
pub struct Statements(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    sequence: usize,
    /// Statements and round trips.
    totals: (u64, u64),
    /// Executions, and the sequence number of the last.
    by_text: HashMap<String, (u64, usize)>,
}

impl Statements {
    pub fn count(&self, text: &str) {
        let Counts {
            sequence,
            totals,
            by_text,
        } = &mut *lock(&self.0);
        totals.0 += 1;
        *sequence += 1;
        if by_text.len() >= MAX_ENTRIES {
            let mut ages: Vec<_> = by_text.values().map(|&(_, last)| last).collect();
            let median = *ages.select_nth_unstable(MAX_ENTRIES / 2).1;
            by_text.retain(|_, &mut (_, last)| last >= median);
        }
        let entry = by_text
            .entry(text[..text.floor_char_boundary(MAX_TEXT)].to_owned())
            .or_default();
        *entry = (entry.0 + 1, *sequence);
    }

    pub fn count_round_trip(&self) {
        lock(&self.0).totals.1 += 1;
    }

    pub fn reset(&self) {
        let mut counts = lock(&self.0);
        counts.by_text.clear();
        counts.totals = (0, 0);
    }

    pub fn json(&self, only_totals: bool) -> String {
        let counts = lock(&self.0);
        let json = match only_totals {
            true => serde_json::to_string(&[counts.totals]),
            false => serde_json::to_string(&counts.by_text),
        };
        json.unwrap_or_default()
    }
}

/// The SQLite source of the table's rows, if it is one of the two.
pub fn source(table: &Table) -> Option<String> {
    match (table.name.schema.as_str(), &table.columns[..]) {
        ("SIM", [text, executions, last]) => Some(format!(
            "(SELECT key AS c{}, value->>0 AS c{}, value->>1 AS c{} FROM json_each(db2_statements(false)))",
            text.id, executions.id, last.id
        )),
        ("SIM", [statements, round_trips]) => Some(format!(
            "(SELECT value->>0 AS c{}, value->>1 AS c{} FROM json_each(db2_statements(true)))",
            statements.id, round_trips.id
        )),
        _ => None,
    }
}

pub fn is_read_by(plan: &Plan) -> bool {
    ["STATEMENTS", "TOTALS"].iter().any(|name| {
        let table = plan.catalog.tables.get(&Name::new("SIM", name));
        table.is_some_and(|table| plan.reads.contains(&table.id))
    })
}
