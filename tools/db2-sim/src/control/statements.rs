//! SIM.STATEMENTS: how often each statement has run. It lives in memory, so counting takes no lock on data.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::catalog::Table;
use crate::compile::Plan;
use crate::engine::lock;
use crate::sql::ast::Name;

pub const DEFINITION: &str = "CREATE TABLE SIM.STATEMENTS (TEXT VARCHAR(4000) NOT NULL, EXECUTIONS BIGINT NOT NULL, LAST_SEQUENCE BIGINT NOT NULL)";
const MAX_TEXT: usize = 4000;
/// On reaching this many texts, the half that ran longest ago is forgotten.
pub const MAX_ENTRIES: usize = 10_000;

#[derive(Default)]
pub struct Statements(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    sequence: usize,
    /// Executions, and the sequence number of the last.
    by_text: HashMap<String, (u64, usize)>,
}

impl Statements {
    pub fn count(&self, text: &str) {
        let Counts { sequence, by_text } = &mut *lock(&self.0);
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

    pub fn reset(&self) {
        lock(&self.0).by_text.clear();
    }

    pub fn json(&self) -> String {
        serde_json::to_string(&lock(&self.0).by_text).unwrap_or_default()
    }
}

/// The SQLite source of the table's rows, if it is SIM.STATEMENTS.
pub fn source(table: &Table) -> Option<String> {
    let ([text, executions, last], "SIM") = (&table.columns[..], table.name.schema.as_str()) else {
        return None;
    };
    Some(format!(
        "(SELECT key AS c{}, value->>0 AS c{}, value->>1 AS c{} FROM json_each(db2_statements()))",
        text.id, executions.id, last.id
    ))
}

pub fn is_read_by(plan: &Plan) -> bool {
    plan.catalog
        .tables
        .get(&Name::new("SIM", "STATEMENTS"))
        .is_some_and(|table| plan.reads.contains(&table.id))
}
