//! The tables that a user has chosen, and the `table.include.list` that matches exactly those.

use std::collections::{BTreeSet, HashSet};

use db2stream_config::TableFilter;

use super::catalog::Catalog;
use crate::columns::printable;
use crate::outcome::{Failure, Outcome};

#[derive(Default)]
pub struct Selection {
    /// Indexes into the catalog's offered tables.
    pub tables: BTreeSet<usize>,
    /// Those that were chosen whole, so that later tables are included.
    schemas: BTreeSet<String>,
}

impl Selection {
    /// Each item is a table's name or number, a range of numbers, or `SCHEMA.*`.
    pub fn of<'a>(items: impl Iterator<Item = &'a str>, catalog: &Catalog) -> Result<Self, String> {
        let mut selection = Self::default();
        for item in items {
            // As in SQL, a name in lower case also stands for the one in upper case.
            if !selection.add(item, catalog) && !selection.add(&item.to_uppercase(), catalog) {
                return Err(format!(
                    "There is no table {}. Write it as `db2stream init --list` shows it, without quotes.",
                    printable(item)
                ));
            }
        }
        Ok(selection)
    }

    fn add(&mut self, item: &str, catalog: &Catalog) -> bool {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        if let (Ok(first @ 1..), Ok(last)) = (first.parse::<usize>(), last.parse::<usize>()) {
            let is_listed = first <= last && last <= catalog.offered.len();
            if is_listed {
                self.tables.extend(first - 1..last);
            }
            return is_listed;
        }
        let mut is_found = false;
        for (index, id) in catalog.offered.iter().enumerate() {
            let rest = item.strip_prefix(&id.schema);
            let name = rest.and_then(|rest| rest.strip_prefix('.'));
            if name == Some("*") {
                self.schemas.insert(id.schema.clone());
            } else if name != Some(&id.name) {
                continue;
            }
            self.tables.insert(index);
            is_found = true;
        }
        is_found
    }

    pub fn include_list(&self, catalog: &Catalog) -> String {
        let offered = catalog.offered.iter().enumerate();
        let (chosen, rest): (Vec<_>, Vec<_>) =
            offered.partition(|(at, _)| self.tables.contains(at));
        let unwanted = rest.into_iter().map(|(_, id)| id).chain(&catalog.others);
        let unwanted =
            HashSet::<String>::from_iter(unwanted.map(|id| id.to_string().to_uppercase()));
        // A schema that also holds CD tables, or has a twin in another letter case, is spelt out.
        let is_whole = |schema: &&String| {
            let prefix = format!("{}.", schema.to_uppercase());
            !unwanted.iter().any(|name| name.starts_with(&prefix))
        };
        let whole = BTreeSet::from_iter(self.schemas.iter().filter(is_whole));
        let mut patterns = Vec::from_iter(whole.iter().map(|it| format!(r"{}\..*", literal(it))));
        for (_, id) in chosen.iter().filter(|(_, id)| !whole.contains(&id.schema)) {
            let name = id.to_string();
            // Patterns match in either letter case unless they say otherwise.
            let has_twin = unwanted.contains(&name.to_uppercase());
            patterns.push(format!(
                "{}{}",
                if has_twin { "(?-i)" } else { "" },
                literal(&name)
            ));
        }
        patterns.join(",")
    }

    /// Asks the connector's own filter, so that no table is captured or missed by mistake.
    pub fn check(&self, catalog: &Catalog, filter: &TableFilter) -> Outcome {
        for (index, id) in catalog.offered.iter().chain(&catalog.others).enumerate() {
            if filter.includes(id)? != self.tables.contains(&index) {
                return Err(Failure::Usage(format!(
                    "No pattern tells {} from another table, so nothing was written. Choose both or neither, by name.",
                    printable(&id.to_string())
                )));
            }
        }
        Ok(())
    }
}

/// A pattern for just this text, with no character that a list, a file or a reference gives a meaning.
fn literal(text: &str) -> String {
    let escaped = |c: char| match c {
        '.' | '$' => format!(r"\{c}"),
        _ if c.is_alphanumeric() || "_#@".contains(c) => c.to_string(),
        _ if c.is_ascii() => format!(r"\x{:02X}", u32::from(c)),
        _ => format!(r"\x{{{:X}}}", u32::from(c)),
    };
    text.chars().map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use db2stream_config::ConnectorSettings;
    use db2stream_model::TableId;

    use super::*;

    const NAMES: [&str; 12] = [
        "ORDERS",
        "orders",
        "A.B",
        "AxB",
        "A,B",
        "${env:HOME}",
        r"\Q\E\",
        " #; '\"",
        "(A|B)+",
        "LINE\nEND",
        "ÜBER€",
        "END$",
    ];

    fn catalog() -> Catalog {
        let mut catalog = Catalog::default();
        catalog
            .offered
            .extend(NAMES.map(|name| TableId::new("APP", name)));
        catalog
            .offered
            .extend(["HR", "MIXED"].map(|schema| TableId::new(schema, "T")));
        catalog.others.push(TableId::new("MIXED", "CD_T"));
        catalog
    }

    /// The list for these items, if it matches exactly their tables.
    fn checked_list(items: &[&str]) -> Option<String> {
        let catalog = catalog();
        let selection = Selection::of(items.iter().copied(), &catalog).ok()?;
        let list = selection.include_list(&catalog);
        let settings = ConnectorSettings::from_pairs(&[("table.include.list", &list)]).ok()?;
        selection.check(&catalog, &settings.tables).ok()?;
        Some(list)
    }

    #[test]
    fn any_name_selects_its_table_and_no_other() {
        for name in NAMES {
            assert!(checked_list(&[&format!("APP.{name}")]).is_some(), "{name}");
        }
        assert_eq!(
            checked_list(&["APP.orders"]).as_deref(),
            Some(r"(?-i)APP\.orders")
        );
    }

    #[test]
    fn numbers_ranges_and_schemas_select_what_is_listed() {
        let list = checked_list(&["1-2", "4", "hr.*", "MIXED.*"]);
        assert_eq!(
            list.as_deref(),
            Some(r"HR\..*,APP\.ORDERS,APP\.orders,APP\.AxB,MIXED\.T")
        );
        for mistake in [
            "0",
            "15",
            "3-2",
            "1-99999999999",
            "",
            "ORDERS",
            "MIXED.CD_T",
            "NONE.*",
        ] {
            assert!(
                Selection::of([mistake].into_iter(), &catalog()).is_err(),
                "{mistake}"
            );
        }
    }
}
