//! The locks of `--strict`.

use std::sync::Arc;

use super::Database;
use crate::settings::Platform;
use crate::testing::{Client, database, strict_database, strict_settings};

const TABLES: &str =
    "CREATE TABLE S.A (ID INT); CALL ASNCDC.ADDTABLE('S', 'A'); CREATE TABLE S.B (ID INT);
    CALL ASNCDC.ADDTABLE('S', 'B'); VALUES ASNCDC.ASNCDCSERVICES('reinit', 'asncdc')";
const COLUMNS: &str = "SELECT COLNAME FROM SYSCAT.COLUMNS WHERE TABSCHEMA = 'S' AND TABNAME = 'A'";

fn impatient(database: &Arc<Database>) -> Client<'_> {
    let mut client = Client::new(database);
    client.run("SET CURRENT LOCK TIMEOUT NOT WAIT");
    client
}

/// An idle client that has not committed a new column of S.A.
fn altering(database: &Arc<Database>) -> Client<'_> {
    let mut dba = Client::new(database);
    dba.run(TABLES);
    dba.attempt("ALTER TABLE S.A ADD N INT").unwrap();
    dba.0.suspend();
    dba
}

#[test]
fn open_ddl_locks_its_table_and_that_tables_catalog_rows() {
    let database = strict_database();
    let mut dba = altering(&database);
    let mut other = impatient(&database);
    other.refuses(&[
        (-911, COLUMNS),
        (-911, "SELECT COUNT(*) FROM SYSCAT.TABLES WITH CS"),
        (-911, "SELECT * FROM S.A WITH UR"),
        (-911, "INSERT INTO S.A VALUES 1"),
        (-911, "DROP TABLE S.A"),
    ]);
    other.expect(&[
        (&format!("{COLUMNS} FOR READ ONLY WITH UR"), "ID"),
        (&COLUMNS.replace("'A'", "'B'"), "ID"),
        (
            "INSERT INTO S.B VALUES 1; SELECT ID FROM ASNCDC.CDC_S_B",
            "1",
        ),
    ]);
    let by_name = COLUMNS.replace("'S'", "?").replace("'A'", "?");
    assert!(other.open(&by_name, &["S", "B"]).is_ok());
    assert!(other.open(&by_name, &["S", "A"]).is_err());

    dba.attempt("INSERT INTO S.A VALUES (1, 2)").unwrap();
    dba.0.suspend();
    assert_eq!(dba.attempt("SELECT * FROM S.A").unwrap(), "1|2");
    dba.0.suspend();
    dba.0.commit().unwrap();
    other.expect(&[
        (COLUMNS, "ID;N"),
        ("SELECT * FROM S.A", "1|2"),
        ("SELECT ID FROM ASNCDC.CDC_S_A", "1"),
    ]);
}

#[test]
fn a_waiting_query_sees_the_committed_ddl() {
    let database = strict_database();
    let mut dba = altering(&database);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| Client::new(&database).run(COLUMNS));
        while !database.statements.json(false).contains(COLUMNS) {
            std::thread::yield_now();
        }
        dba.0.commit().unwrap();
        assert_eq!(reader.join().unwrap(), "ID;N");
    });
}

#[test]
fn a_rollback_or_a_disconnect_ends_the_locks() {
    for disconnects in [false, true] {
        let database = strict_database();
        let mut dba = Some(altering(&database));
        dba.take_if(|_| disconnects);
        dba.iter_mut().for_each(|dba| dba.0.rollback());
        impatient(&database).expect(&[(COLUMNS, "ID")]);
    }
}

#[test]
fn the_writer_gives_way_when_it_meets_open_ddl() {
    let database = strict_database();
    let _dba = altering(&database);
    let mut other = Client::new(&database);
    other.attempt("INSERT INTO S.B VALUES 1").unwrap();
    let cause = other.attempt("INSERT INTO S.A VALUES 1").unwrap_err();
    assert_eq!((cause.code, cause.tokens.concat().as_str()), (-911, "2"));
}

#[test]
fn without_strict_nothing_waits_for_ddl() {
    let database = database();
    let _dba = altering(&database);
    impatient(&database).expect(&[(COLUMNS, "ID"), ("SELECT * FROM S.A", "")]);
}

#[test]
fn on_zos_a_read_of_the_register_waits_for_captures_commit() {
    const COUNT: &str = "SELECT COUNT(*) FROM ASNCDC.IBMSNAP_REGISTER";
    for (platform, expected) in [
        (Platform::Luw, Ok("3".to_owned())),
        (Platform::Zos, Err(-911)),
    ] {
        let mut settings = strict_settings();
        settings.platform = platform;
        let database = Database::open(None, settings, None).unwrap();
        let mut client = impatient(&database);
        client.run(&format!(
            "{TABLES}; CALL SIM.CAPTURE_COMMIT_INTERVAL(3600000); {COUNT}; INSERT INTO S.A VALUES 1"
        ));
        assert_eq!(client.attempt(COUNT).map_err(|cause| cause.code), expected);
        client.expect(&[
            (&format!("{COUNT} WITH UR"), "3"),
            (
                &format!("CALL SIM.CAPTURE_COMMIT_INTERVAL(0); {COUNT}"),
                "3",
            ),
        ]);
    }
}
