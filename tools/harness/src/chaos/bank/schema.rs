//! The workload's DDL: tables, columns and registrations.

use anyhow::Result;
use integration_tests::Client;

use super::{ACCOUNTS, Bank, CARDS, JOURNAL, LOANS, change_table, removal_of};
use super::{FIRST_KEY_WIDTH, FIRST_MEMO_WIDTH, WIDENED_KEY_WIDTH};
use crate::chaos::history::{CONTRACT, VERSION};

impl Bank {
    /// The table stays empty until changes are required in Kafka, so that it needs no snapshot.
    pub fn create_cards(&mut self, db2: &mut Client) -> Result<()> {
        self.table(CARDS).key_width = Some(FIRST_KEY_WIDTH);
        self.create(CARDS);
        self.commit(db2)
    }

    /// Changes a table and its CD table together, and says how.
    pub fn change_schema(&mut self, db2: &mut Client) -> Result<String> {
        let name = [ACCOUNTS, ACCOUNTS, JOURNAL][self.random.usize(..3)];
        let choice = self.random.u8(..4);
        let has_loans = self.tables.contains_key(LOANS);
        let mut stops_capture = false;
        let table = self.table(name);
        if choice == 0 && !has_loans {
            self.create(LOANS);
        } else if choice == 1 {
            table.memo_width *= 3;
            let widen = format!("SET DATA TYPE VARCHAR({})", table.memo_width);
            self.alter(name, "ALTER", "MEMO", &widen);
        } else if let Some(column) = table.added_columns.pop_if(|_| choice == 2) {
            for row in table.rows.values_mut() {
                row.remove(&column);
            }
            // A running Capture would fail on the column before a reinit could reach it.
            stops_capture = true;
            self.alter(name, "DROP", &column, "");
            self.history.dropped_columns.insert(column);
            self.history.tables_with_dropped_columns.insert(name);
        } else {
            let column = self.new_column(name);
            self.alter(name, "ADD", &column, "INTEGER");
        }
        let description = self.statements[0].clone();
        if stops_capture {
            db2.execute("CALL SIM.STOP_CAPTURE()")?;
        }
        self.commit(db2)?;
        if stops_capture {
            db2.execute("CALL SIM.START_CAPTURE()")?;
        }
        Ok(description)
    }

    /// Adds a column to a table and its CD table.
    pub fn add_column(&mut self, db2: &mut Client, table: &'static str) -> Result<()> {
        db2.transaction(&self.statements_to_add_column(table))
    }

    /// They must be committed before the table is written again.
    pub fn statements_to_add_column(&mut self, table: &'static str) -> Vec<String> {
        let column = self.new_column(table);
        self.alter(table, "ADD", &column, "INTEGER");
        std::mem::take(&mut self.statements)
    }

    /// Adds a column to a table that has no CD table now.
    pub fn add_source_column(&mut self, db2: &mut Client, table: &'static str) -> Result<()> {
        let column = self.new_column(table);
        self.history.altered_tables.insert(table);
        db2.execute(&format!(
            "ALTER TABLE $S.{table} ADD COLUMN {column} INTEGER"
        ))
    }

    /// Pads every key of the cards with more blanks, in the CD table too.
    pub fn widen_key(&mut self, db2: &mut Client) -> Result<()> {
        self.table(CARDS).key_width = Some(WIDENED_KEY_WIDTH);
        self.history.widened_keys.insert(CARDS, WIDENED_KEY_WIDTH);
        let widen = format!("SET DATA TYPE {}", self.tables[CARDS].key_type());
        self.alter(CARDS, "ALTER", "ID", &widen);
        self.commit(db2)
    }

    /// The history has it as a transaction that deletes every row.
    pub fn truncate(&mut self, db2: &mut Client, table: &'static str) -> Result<()> {
        self.transaction += 1;
        self.table(table).first_free_key = self.next_key(table);
        for key in Vec::from_iter(self.tables[table].rows.keys().copied()) {
            self.note(table, key, None, false);
        }
        db2.execute(&format!("TRUNCATE TABLE $S.{table} IMMEDIATE"))
    }

    /// Registers a table whose registration was removed.
    pub fn add_registration(&mut self, db2: &mut Client, table: &'static str) -> Result<()> {
        self.register(table);
        self.commit(db2)
    }

    /// Drops the table's registration with its CD table, and makes both anew in one transaction.
    pub fn register_again(&mut self, db2: &mut Client, table: &'static str) -> Result<()> {
        self.statements.push(removal_of(table));
        self.add_registration(db2, table)
    }

    /// Notes a column that is about to be added, and returns its name.
    fn new_column(&mut self, table: &'static str) -> String {
        let column = format!("FEE{}", self.history.added_columns.len());
        self.table(table).added_columns.push(column.clone());
        self.history.added_columns.insert(column.clone());
        column
    }

    pub(super) fn create(&mut self, table: &'static str) {
        let key_type = self.table(table).key_type();
        let lob = match table == ACCOUNTS && self.registration.has_lob {
            true => format!(", {CONTRACT} CLOB(1K)"),
            false => String::new(),
        };
        self.statements.push(format!(
            "CREATE TABLE $S.{table} (ID {key_type} NOT NULL, {VERSION} INTEGER NOT NULL, \
             AMOUNT BIGINT NOT NULL, MEMO VARCHAR({FIRST_MEMO_WIDTH}){lob})"
        ));
        self.statements.push(match table {
            CARDS => format!("CREATE UNIQUE INDEX $S.{CARDS}_KEY ON $S.{CARDS} (ID)"),
            _ => format!("ALTER TABLE $S.{table} ADD PRIMARY KEY (ID)"),
        });
        self.history.tables.entry(table).or_default();
        self.register(table);
    }

    fn register(&mut self, name: &'static str) {
        let table = self.table(name);
        let memo = format!("MEMO VARCHAR({})", table.memo_width);
        let added = table
            .added_columns
            .iter()
            .map(|name| format!("{name} INTEGER"));
        let always = [
            format!("ID {}", table.key_type()),
            format!("{VERSION} INTEGER"),
            "AMOUNT BIGINT".into(),
            memo,
        ];
        let columns: Vec<String> = always.into_iter().chain(added).collect();
        let update = |control, assignments| {
            format!("UPDATE ASNCDC.{control} SET {assignments} WHERE SOURCE_TABLE = '{name}'")
        };

        let sql = &mut self.statements;
        sql.push(format!("CALL ASNCDC.ADDTABLE('$S', '{name}')"));
        if self.registration.update_rows {
            let add = |column| format!("ALTER TABLE {} ADD COLUMN X{column}", change_table(name));
            sql.extend(columns.iter().map(add));
            sql.push(update(
                "IBMSNAP_REGISTER",
                "BEFORE_IMG_PREFIX = 'X', CHG_UPD_TO_DEL_INS = 'N'",
            ));
        }
        if self.registration.prunable {
            sql.push(update(
                "IBMSNAP_REGISTER",
                "CD_OLD_SYNCHPOINT = (SELECT SYNCHPOINT FROM ASNCDC.IBMSNAP_REGISTER WHERE GLOBAL_RECORD = 'Y')",
            ));
            sql.push(update(
                "IBMSNAP_PRUNCNTL",
                "PHYS_CHANGE_TABLE = 'CDC_$S_' || SOURCE_TABLE",
            ));
        }
    }

    fn alter(&mut self, table: &'static str, verb: &str, column: &str, rest: &str) {
        self.history.altered_tables.insert(table);
        let mut places = vec![(format!("$S.{table}"), ""), (change_table(table), "")];
        if self.registration.update_rows {
            places.push((change_table(table), "X"));
        }
        for (table, prefix) in places {
            let alter = format!("ALTER TABLE {table} {verb} COLUMN {prefix}{column} {rest}");
            self.statements.push(alter);
        }
    }
}
