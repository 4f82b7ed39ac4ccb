//! Finds the patterns that protect nothing, and refuses those that plainly miss what they are for.
//!
//! A pattern that matches nothing may be for a table to come, so that alone is only a warning.

use std::collections::HashMap;

use db2stream_config::{
    ColumnAction, FormatSettings, JavaRegex, NamedColumn, PatternList, Selection, is_misspelling,
    is_same_name,
};
use db2stream_model::{Error, Result, Table, TableId};

const KEY_COLUMNS: &str = "message.key.columns";

/// The tables that patterns are held against.
pub(crate) struct PatternCheck<'a> {
    pub settings: &'a FormatSettings,
    pub tables: Vec<&'a Table>,
    /// Columns that were dropped during this run. Their patterns have nothing left to hide.
    pub dropped: &'a [(TableId, String)],
}

impl PatternCheck<'_> {
    /// Each with its key. For a target, only its own: the connector's may be about other tables.
    #[cold]
    pub fn unmatched(&self, target: Option<&str>) -> Result<Vec<(String, String)>> {
        let settings = self.settings;
        if let (None, Selection::Exclude(patterns)) = (target, &settings.filter.tables) {
            self.refuse_misnamed_tables(patterns)?;
        }
        let prefix = target.map_or_else(String::new, |name| format!("targets.{name}."));
        let mut lists = vec![(KEY_COLUMNS.to_owned(), &settings.filter.key_rules)];
        if let Selection::Exclude(patterns) = &settings.filter.columns {
            lists.push(("column.exclude.list".to_owned(), patterns));
        }
        match &settings.target_columns {
            Selection::Exclude(patterns) => {
                lists.push((format!("{prefix}column.exclude.list"), patterns))
            }
            Selection::Include(patterns) => {
                lists.push((format!("{prefix}column.include.list"), patterns))
            }
            Selection::All => {}
        }
        for rule in &settings.column_rules {
            if !matches!(rule.action, ColumnAction::PropagateSourceType) {
                lists.push((rule.key.clone(), &rule.patterns));
            }
        }
        lists.retain(|(key, patterns)| key.starts_with(&prefix) && !patterns.0.is_empty());
        if lists.is_empty() {
            return Ok(Vec::new());
        }
        let mut by_name = HashMap::<String, Vec<String>>::new();
        let left_out =
            (self.tables.iter()).flat_map(|table| table.left_out.iter().map(|it| (&table.id, it)));
        let dropped = self.dropped.iter().map(|(id, column)| (id, column));
        for (id, column) in self.columns().chain(dropped).chain(left_out) {
            let names = by_name.entry(column.to_uppercase()).or_default();
            names.push(format!("{id}.{column}"));
        }
        let names = Vec::from_iter(by_name.values().flatten().cloned());
        let ids = self.tables.iter().map(|table| &table.id);
        let ids = HashMap::from_iter(ids.map(|id| (id.to_string().to_uppercase(), id)));
        let mut unmatched = Vec::new();
        for (key, patterns) in lists {
            let idle = patterns.unmatched(&names)?;
            for pattern in (patterns.0.iter()).filter(|_| !key.ends_with("include.list")) {
                if idle.contains(&pattern.as_str()) && key != KEY_COLUMNS {
                    self.refuse_misqualified(&key, pattern)?;
                }
                self.refuse_misspelt(&key, pattern, &ids, &by_name)?;
            }
            unmatched.extend(idle.into_iter().map(|it| (key.clone(), it.to_owned())));
        }
        Ok(unmatched)
    }

    fn columns(&self) -> impl Iterator<Item = (&TableId, &String)> {
        let tables = self.tables.iter();
        tables.flat_map(|table| table.columns.iter().map(|it| (&table.id, &it.name)))
    }

    /// The table's name with too few or too many qualifiers, or with the database for its schema.
    fn misqualified(&self, id: &TableId) -> [String; 3] {
        let (database, name) = (&self.settings.database_name, &id.name);
        [
            name.clone(),
            format!("{database}.{name}"),
            format!("{database}.{id}"),
        ]
    }

    fn refuse_misnamed_tables(&self, patterns: &PatternList) -> Result<()> {
        for written in patterns.0.iter().flat_map(JavaRegex::plain_names) {
            let is_meant = |id: &&TableId| {
                // A schema may have the database's name, and a table that is rightly excluded.
                let [bare, _, with_database] = self.misqualified(id);
                let mut names = [bare, with_database, id.to_string()].into_iter();
                names.any(|name| is_same_name(&name, &written))
                    && !self.settings.filter.is_signal_table(id)
            };
            if let Some(id) = self.tables.iter().map(|table| &table.id).find(is_meant) {
                return Err(Error::permanent(
                    format!("`{written}` in table.exclude.list does not exclude {id}"),
                    "Correct or remove it. It must match the whole of SCHEMA.TABLE, with \\$ for $.",
                ));
            }
        }
        Ok(())
    }

    fn refuse_misqualified(&self, key: &str, pattern: &JavaRegex) -> Result<()> {
        for (id, column) in self.columns() {
            let names = self.misqualified(id).map(|it| format!("{it}.{column}"));
            for name in names.iter().chain([column]) {
                if pattern.matches(name)? && self.is_in_clear(id, column)? {
                    return Err(missed(key, pattern, id, column));
                }
            }
        }
        Ok(())
    }

    /// `ids` has the tables and `by_name` the columns' whole names, each by its own name in upper case.
    fn refuse_misspelt(
        &self,
        key: &str,
        pattern: &JavaRegex,
        ids: &HashMap<String, &TableId>,
        by_name: &HashMap<String, Vec<String>>,
    ) -> Result<()> {
        let captured = |named: &NamedColumn| ids.get(&named.table.as_ref()?.to_uppercase());
        let all = pattern.named_columns();
        for named in &all {
            let namesakes = by_name.get(&named.column.to_uppercase());
            let mut is_found = false;
            for name in namesakes.into_iter().flatten() {
                is_found = is_found || pattern.matches(name)?;
            }
            if is_found && (named.table.is_none() || captured(named).is_some()) {
                continue;
            }
            for (id, column) in self.columns() {
                let is_meant = match &named.table {
                    None => {
                        namesakes.is_none()
                            && is_misspelling(&named.column, column)
                            && pattern.matches(&format!("{id}.{}", named.column))?
                    }
                    Some(table) => {
                        is_same_name(&named.column, column)
                            && captured(named).map_or_else(
                                || is_misspelling(table, &id.to_string()),
                                |it| *it == id,
                            )
                    }
                };
                let is_missed = is_meant && !pattern.matches(&format!("{id}.{column}"))?;
                if is_missed && self.needs_pattern(key, id, column)? {
                    return Err(missed(key, pattern, id, column));
                }
            }
            // In `S.(A|B).(X|Y)`, Y may be a column of B alone, and B may be yet to come.
            let mut alike = all.iter().filter(|it| it.column == named.column);
            if let Some(id) = captured(named)
                && alike.all(|it| captured(it).is_some())
            {
                let (pattern, column) = (pattern.as_str(), &named.column);
                return Err(Error::permanent(
                    format!("the pattern `{pattern}` of {key} matches no column {column} in {id}"),
                    format!(
                        "Correct or remove it. If that column is yet to come, write it as ({column})?"
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Whether no other pattern does for the column what this key is for.
    fn needs_pattern(&self, key: &str, table: &TableId, column: &str) -> Result<bool> {
        if key != KEY_COLUMNS {
            return self.is_in_clear(table, column);
        }
        Ok(!(self.settings.filter.key_rules).matches(&format!("{table}.{column}"))?)
    }

    fn is_in_clear(&self, table: &TableId, column: &str) -> Result<bool> {
        let hides = |it: &&_| matches!(it, ColumnAction::Mask(_) | ColumnAction::Hash { .. });
        let actions = self.settings.column_actions(table, column, "")?;
        Ok(self.settings.includes_column(table, column)? && !actions.iter().any(hides))
    }
}

fn missed(key: &str, pattern: &JavaRegex, id: &TableId, column: &str) -> Error {
    let (pattern, is_key) = (pattern.as_str(), key == KEY_COLUMNS);
    let how = if is_key { "out of the key" } else { "in clear" };
    Error::permanent(
        format!("the pattern `{pattern}` of {key} leaves column {id}.{column} {how}"),
        "Correct or remove it. It must match the whole of SCHEMA.TABLE.COLUMN, with \\$ for $. If \
         it is for another column, which is yet to come, write that column's name as (NAME)?",
    )
}
