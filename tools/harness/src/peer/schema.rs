//! Random tables. Each has a column `N` that numbers its rows and leads its key.

use std::mem::take;

use fastrand::Rng;

use super::settings::Choices;
use super::values::{Kind, pick};

pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// Where `N` stands among the other columns.
    number_at: usize,
    key: Key,
}

pub struct Column {
    /// As a delimited identifier.
    pub name: String,
    pub kind: Kind,
    pub nullable: bool,
    pub default: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    None,
    Number,
    /// `N`, then the column `K`.
    Pair,
}

impl Table {
    pub fn random(random: &mut Rng, number: usize, choices: &Choices) -> Self {
        // A unique index is no choice, since Debezium forgets it when streaming begins.
        let keys = [Key::Number, Key::Number, Key::Pair, Key::Pair, Key::None];
        let key = pick(random, &keys[..keys.len() - usize::from(choices.has_keys)]);
        let mut columns: Vec<_> = (0..random.usize(1..12))
            .map(|at| Column::random(random, at, choices))
            .collect();
        if key == Key::Pair {
            // Debezium reselects by a key's converted value, which Db2 cannot compare with other types.
            let suits = |kind: Kind| match choices.reselects {
                true => matches!(kind, Kind::Integer(_) | Kind::Text(..)),
                false => kind.suits_a_key(choices.has_text_keys),
            };
            while !suits(columns[0].kind) {
                columns[0] = Column::random(random, 0, choices);
            }
            let column = &mut columns[0];
            (column.name, column.nullable) = ("K".into(), false);
        }
        // Apicurio's converter would list one name as a reference to each column's schema.
        let mut settings = choices.properties.0.keys();
        if choices.apicurio.is_some() && settings.any(|key| key.contains(".propagate.")) {
            let mut is_first = true;
            columns.retain(|it| !matches!(it.kind, Kind::DecFloat(_)) || take(&mut is_first));
        }
        columns.extend(choices.columns.iter().map(|&(name, kind)| Column {
            name: name.into(),
            kind,
            nullable: choices.columns_are_nullable,
            default: None,
        }));
        let stem = pick(random, &["ORDERS", "A_B", "T$", "X9"]);
        Self {
            name: format!("{stem}{number}"),
            number_at: random.usize(..=columns.len()),
            columns,
            key,
        }
    }

    pub fn definition(&self) -> Vec<String> {
        let mut parts: Vec<_> = self.columns.iter().map(Column::definition).collect();
        parts.insert(self.number_at, "N INTEGER NOT NULL".into());
        match self.key {
            Key::Number => parts.push("PRIMARY KEY (N)".into()),
            Key::Pair => parts.push("PRIMARY KEY (N, K)".into()),
            Key::None => {}
        }
        let name = &self.name;
        let mut statements = vec![format!("CREATE TABLE $S.{name} ({})", parts.join(", "))];
        statements.push(format!("CALL ASNCDC.ADDTABLE('$S', '{name}')"));
        // Without it, db2stream does not trust a NULL in a LONG column, and Debezium does.
        statements.push(format!(
            "ALTER TABLE $S.{name} DATA CAPTURE CHANGES INCLUDE LONGVAR COLUMNS"
        ));
        statements
    }
}

impl Column {
    fn random(random: &mut Rng, at: usize, choices: &Choices) -> Self {
        let mut kind = Kind::random(random);
        let is_masked = choices.masks && (2..=4).contains(&at);
        while is_masked && !matches!(kind, Kind::Text(..) | Kind::LongText) {
            kind = Kind::random(random);
        }
        let stems = ["C", "C", "AMOUNT_", "lower", "Größe ", "1st-", "A$#"];
        let stem = pick(random, &stems[..if choices.takes_any_name { 7 } else { 4 }]);
        let nullable = random.u8(..3) > 0;
        // Debezium does not see a NULL behind a default, and so does not reselect it.
        let has_default = random.u8(..4) == 0 && !(nullable && choices.reselects);
        Self {
            name: format!("\"{stem}{at}\""),
            kind,
            nullable,
            default: has_default.then(|| kind.default(random, choices.limits)),
        }
    }

    fn definition(&self) -> String {
        let nulls = if self.nullable { "" } else { " NOT NULL" };
        let default = self
            .default
            .as_ref()
            .map(|value| format!(" DEFAULT {value}"));
        format!(
            "{} {}{nulls}{}",
            self.name,
            self.kind.sql(),
            default.unwrap_or_default()
        )
    }
}
