//! The workload: transfers between accounts, key changes and DDL, each noted in the history.

mod rows;
mod schema;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use fastrand::Rng;
use integration_tests::Client;

use super::history::{History, Row, VERSION};

pub const SCHEMA: &str = "BANK";
pub const ACCOUNTS: &str = "ACCOUNTS";
/// One entry a transaction. Nothing overwrites it, so no loss can hide behind a later change.
pub const JOURNAL: &str = "JOURNAL";
/// Created and registered in mid-run, and seldom written.
pub const LOANS: &str = "LOANS";
/// Only in seeds with key DDL. Its key is a CHAR column with a unique index, and no primary key.
pub const CARDS: &str = "CARDS";

/// Few, so that keys are used again and again.
const KEYS: i64 = 120;
/// Rows of each table that never change, so that only a snapshot can bring them.
const DORMANT: RangeInclusive<i64> = 1000..=1059;
const FIRST_MEMO_WIDTH: usize = 8;
const FIRST_KEY_WIDTH: usize = 5;
const WIDENED_KEY_WIDTH: usize = 8;

/// How the tables are registered.
#[derive(Clone, Copy, Debug)]
pub struct Registration {
    /// U rows with before images, in place of a D row and an I row.
    pub update_rows: bool,
    /// Whether Capture prunes behind the subscription set.
    pub prunable: bool,
    /// Whether the accounts have a LOB, which as in Db2 has no before image.
    pub has_lob: bool,
}

struct Table {
    rows: BTreeMap<i64, Row>,
    /// The width of a CHAR key. The others are integers.
    key_width: Option<usize>,
    /// The least key to append. A key that TRUNCATE removed is not used again, which would hide it.
    first_free_key: i64,
    memo_width: usize,
    added_columns: Vec<String>,
    /// The transaction of the table's last change, if that was a delete.
    last_delete: Option<u32>,
}

impl Table {
    fn key_type(&self) -> String {
        (self.key_width).map_or("INTEGER".into(), |width| format!("CHAR({width})"))
    }

    fn key_literal(&self, key: i64) -> String {
        (self.key_width).map_or(key.to_string(), |_| format!("'{key}'"))
    }
}

pub struct Bank {
    pub history: History,
    /// The number of the last transaction.
    pub transaction: u32,
    statement: u32,
    statements: Vec<String>,
    tables: BTreeMap<&'static str, Table>,
    registration: Registration,
    random: Rng,
}

impl Bank {
    pub fn open(db2: &mut Client, registration: Registration, random: Rng) -> Result<Self> {
        let mut bank = Self {
            history: History::default(),
            transaction: 0,
            statement: 0,
            statements: Vec::new(),
            tables: BTreeMap::new(),
            registration,
            random,
        };
        bank.create(ACCOUNTS);
        bank.create(JOURNAL);
        let keys: Vec<_> = (0..KEYS).filter(|_| bank.random.u8(..4) > 0).collect();
        bank.replace(ACCOUNTS, None, &keys);
        for table in [ACCOUNTS, JOURNAL] {
            bank.replace(table, None, &DORMANT.collect::<Vec<_>>());
        }
        bank.commit(db2)?;
        Ok(bank)
    }

    pub fn tables(&self) -> impl Iterator<Item = &'static str> {
        self.tables.keys().copied()
    }

    /// Commits one transaction of the seed's choice.
    pub fn do_business(&mut self, db2: &mut Client) -> Result<()> {
        self.transaction += 1;
        let steps = self.random.usize(1..4);
        let journal_at = self.random.usize(..steps);
        for step in 0..steps {
            self.change_accounts();
            if step == journal_at {
                self.append(JOURNAL);
            }
        }
        if self.tables.contains_key(LOANS) && self.random.u8(..8) == 0 {
            self.append(LOANS);
        }
        if self.tables.contains_key(CARDS) && self.transaction >= self.history.first_required {
            self.change_cards();
        }
        self.commit(db2)
    }

    /// Commits one transaction that changes every account.
    pub fn pay_interest(&mut self, db2: &mut Client) -> Result<()> {
        self.transaction += 1;
        self.pay(-KEYS..=2 * KEYS, 1);
        self.append(JOURNAL);
        self.commit(db2)
    }

    /// Commits one transaction that adds a row to every table.
    pub fn touch_every_table(&mut self, db2: &mut Client) -> Result<()> {
        self.touch(db2, |_| true)
    }

    /// Commits one transaction that adds a row to each of the chosen tables.
    pub fn touch(&mut self, db2: &mut Client, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        self.transaction += 1;
        for table in Vec::from_iter(self.tables().filter(|table| is_chosen(table))) {
            self.append(table);
        }
        self.commit(db2)
    }

    /// Commits one transaction that adds a row with two amounts in turn, of which the row filter keeps one at least.
    pub fn append_visibly(&mut self, db2: &mut Client, table: &'static str) -> Result<()> {
        self.transaction += 1;
        let key = self.next_key(table);
        self.append(table);
        if table == ACCOUNTS {
            self.pay(key..=key, 1);
        }
        self.commit(db2)
    }

    /// The history is evidence only if it ends where the database does.
    pub fn audit(&self, db2: &mut Client) -> Result<()> {
        for (name, table) in &self.tables {
            let stored =
                format!("select integer(ID), {VERSION}, AMOUNT, MEMO from $S.{name} order by 1");
            let noted = table.rows.values().map(|row| {
                let cells = ["ID", VERSION, "AMOUNT", "MEMO"].map(|column| row[column].clone());
                cells.to_vec()
            });
            ensure!(
                db2.query(&stored)?.into_iter().eq(noted),
                "the workload's log of {name} does not match the table"
            );
        }
        Ok(())
    }

    fn change_accounts(&mut self) {
        let key = self.random.i64(0..KEYS);
        let range = key..=key + self.random.i64(1..8);
        match self.random.u8(..20) {
            0..=7 => {
                let (payee, amount) = (self.random.i64(0..KEYS), self.random.i64(1..500));
                self.pay(key..=key, -amount);
                self.pay(payee..=payee, amount);
            }
            8 | 9 => self.replace(ACCOUNTS, None, &[self.free_key(key, 1)]),
            10 | 11 => self.replace(ACCOUNTS, Some(key), &[]),
            12 => self.replace(ACCOUNTS, Some(key), &[key]),
            13 => self.replace(ACCOUNTS, Some(key), &[self.free_key(key + 1, 1)]),
            14 => drop(self.renumber(key)),
            // The second statement's old image equals the first one's new image.
            15 => match (self.renumber(key), self.random.bool()) {
                (moved, true) => drop(self.renumber(moved)),
                (moved, false) => self.replace(ACCOUNTS, Some(moved), &[]),
            },
            16 => self.rekey(key..=self.free_key(*range.end(), 1) - 1, 1, 1),
            17 => self.rekey(self.free_key(key, -1) + 1..=*range.end(), 1, -1),
            18 => self.rekey(range.clone(), -1, range.start() + range.end()),
            _ => self.pay(key..=key + KEYS / 2, 1),
        }
    }

    fn change_cards(&mut self) {
        let key = self.random.i64(0..=self.next_key(CARDS));
        match self.random.u8(..8) {
            0 | 1 => self.append(CARDS),
            2 => self.replace(CARDS, Some(key), &[key]),
            3 => self.replace(CARDS, Some(key), &[]),
            _ => {}
        }
    }

    /// The first key from `from` on, in this direction, that no account has.
    fn free_key(&self, mut from: i64, direction: i64) -> i64 {
        while self.tables[ACCOUNTS].rows.contains_key(&from) {
            from += direction;
        }
        from
    }

    fn renumber(&mut self, key: i64) -> i64 {
        let from = self.random.i64(0..KEYS);
        let free = self.free_key(from, 1);
        self.rekey(key..=key, 0, free);
        free
    }

    fn table(&mut self, name: &'static str) -> &mut Table {
        self.tables.entry(name).or_insert_with(|| Table {
            rows: BTreeMap::new(),
            key_width: None,
            first_free_key: 0,
            last_delete: None,
            memo_width: FIRST_MEMO_WIDTH,
            added_columns: Vec::new(),
        })
    }

    fn commit(&mut self, db2: &mut Client) -> Result<()> {
        db2.transaction(&std::mem::take(&mut self.statements))
    }
}

pub fn change_table(table: &str) -> String {
    format!("ASNCDC.CDC_{SCHEMA}_{table}")
}

pub fn removal_of(table: &str) -> String {
    format!("CALL ASNCDC.REMOVETABLE('{SCHEMA}', '{table}')")
}
