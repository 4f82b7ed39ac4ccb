//! The captured tables as signals name them.

use db2stream_config::{ConnectorSettings, JavaRegex, TableFilter};
use db2stream_model::TableId;

use super::payload::Parsed;

pub(super) struct Names {
    filter: TableFilter,
    database: String,
    /// By slot.
    tables: Vec<TableId>,
    /// Tables in quarantine have no slot. Patterns match them, so that they are reported in their turn.
    pub quarantined: Vec<TableId>,
    pub signal_slots: Vec<usize>,
}

impl Names {
    pub(super) fn new(settings: &ConnectorSettings) -> Self {
        Self {
            filter: settings.tables.clone(),
            database: settings.database.name.clone(),
            tables: Vec::new(),
            quarantined: Vec::new(),
            signal_slots: Vec::new(),
        }
    }

    /// Slots come in order, and keep their table.
    pub(super) fn learn(&mut self, slot: usize, id: &TableId) {
        if slot == self.tables.len() {
            self.tables.push(id.clone());
            if self.filter.is_signal_table(id) {
                self.signal_slots.push(slot);
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.tables.len()
    }

    /// The slot of a name that [`Self::expand`] gave, or that Debezium stored.
    pub(super) fn slot(&self, name: &str) -> Option<usize> {
        let mut slots = 0..self.tables.len();
        (self.tables.iter().position(|id| spelled(id) == name))
            .or_else(|| slots.find(|&slot| self.tables[slot].to_string() == name))
    }

    /// Takes the same names as [`Self::slot`].
    pub(super) fn is_quarantined(&self, name: &str) -> bool {
        let is_named = |id: &TableId| spelled(id) == name || id.to_string() == name;
        self.slot(name).is_none() && self.quarantined.iter().any(is_named)
    }

    /// The tables that a name or a pattern stands for, sorted. Letter case counts unless nothing
    /// matches that way, and a signal table is matched only by its name.
    pub(super) fn expand(&self, pattern: &str) -> Parsed<Vec<String>> {
        let named = self.select(|id| Ok(self.spellings(id).contains(&pattern.to_owned())))?;
        if !named.is_empty() {
            return Ok(named);
        }
        let matching = |regex: JavaRegex| {
            self.select(|id| {
                let matches = |name: String| regex.matches(&name).map_err(|f| f.cause().to_owned());
                let is_match = matches(id.to_string())? || matches(quoted(id))?;
                Ok(is_match && !self.filter.is_signal_table(id))
            })
        };
        match matching(JavaRegex::new(pattern)?)? {
            none if none.is_empty() => matching(JavaRegex::case_insensitive(pattern)?),
            tables => Ok(tables),
        }
    }

    fn select(&self, is_wanted: impl Fn(&TableId) -> Parsed<bool>) -> Parsed<Vec<String>> {
        let mut names = Vec::new();
        for id in self.tables.iter().chain(&self.quarantined) {
            if is_wanted(id)? {
                names.push(spelled(id));
            }
        }
        names.sort();
        Ok(names)
    }

    fn spellings(&self, id: &TableId) -> [String; 4] {
        [
            id.to_string(),
            quoted(id),
            format!("{}.\"{}\"", id.schema, id.name),
            format!("{}.{id}", self.database),
        ]
    }
}

/// Unambiguous, and `SCHEMA.TABLE` where that is.
fn spelled(id: &TableId) -> String {
    if id.schema.contains('.') {
        quoted(id)
    } else {
        id.to_string()
    }
}

fn quoted(id: &TableId) -> String {
    db2stream_db2::qualified(id)
}
