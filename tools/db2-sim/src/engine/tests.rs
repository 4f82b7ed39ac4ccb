use super::{Database, Piece};
use crate::settings::Settings;
use crate::testing::{Client, database};

const ACCOUNTS: &str = "CREATE TABLE A (ID INT NOT NULL PRIMARY KEY, CODE VARCHAR(4)); INSERT INTO A VALUES (1, 'x'), (2, NULL)";

#[test]
fn uniqueness_is_checked_at_the_end_and_a_failed_statement_leaves_nothing() {
    let database = database();
    let mut client = Client::new(&database);
    client.run(ACCOUNTS);
    client.run("CREATE UNIQUE INDEX CODES ON A (CODE)");
    client.attempt("UPDATE A SET ID = ID + 1").unwrap();
    client.refuses(&[
        (-803, "INSERT INTO A VALUES (7, 'y'), (2, 'z')"),
        (-803, "INSERT INTO A VALUES (7, 'x ')"),
        (-803, "INSERT INTO A VALUES (7, NULL)"),
        (-803, "UPDATE A SET ID = 9"),
        (-407, "UPDATE A SET ID = NULLIF(ID, 3) * 10"),
    ]);
    assert_eq!(client.run("SELECT * FROM A"), "2|x;3|-");
}

#[test]
fn defaults_identity_and_hidden_columns() {
    let database = database();
    let mut client = Client::new(&database);
    client.expect(&[
        ("CREATE TABLE D (ID INT GENERATED ALWAYS AS IDENTITY (START WITH 10, INCREMENT BY 5), A CHAR(2) NOT NULL DEFAULT,
            B DECIMAL(3,1) DEFAULT -1, C VARCHAR(9) DEFAULT USER, H INT DEFAULT 7 IMPLICITLY HIDDEN);
          INSERT INTO D (B) VALUES 2, DEFAULT; INSERT INTO D VALUES (DEFAULT, 'a', NULL, 'c'); SELECT * FROM D",
         "10|  |2.0|DB2INST1;15|  |-1.0|DB2INST1;20|a |-|c"),
        ("SELECT SUM(H) FROM D", "21"),
        ("SELECT \"DEFAULT\", IDENTITY, GENERATED, HIDDEN FROM SYSCAT.COLUMNS WHERE TABNAME = 'D'", "-|Y|A| ;' '|N| | ;-1|N| | ;USER|N| | ;7|N| |I"),
    ]);
    client.refuses(&[
        (-798, "INSERT INTO D (ID) VALUES 1"),
        (-574, "CREATE TABLE E (A CHAR(1) DEFAULT 'ab')"),
        (-542, "CREATE TABLE E (A INT PRIMARY KEY)"),
    ]);
}

#[test]
fn the_catalog_describes_types_and_keys() {
    Client::new(&database()).expect(&[
        ("CREATE DISTINCT TYPE S.MONEY AS DECIMAL(9,2) WITH COMPARISONS;
          CREATE TABLE S.T (A CHAR(2) FOR BIT DATA NOT NULL, B VARCHAR(5 CODEUNITS32) NOT NULL, C S.MONEY, D TIMESTAMP(12), CONSTRAINT K PRIMARY KEY (B, A));
          SELECT TYPESCHEMA, TYPENAME, LENGTH, SCALE, CODEPAGE, STRINGUNITSLENGTH, KEYSEQ FROM SYSCAT.COLUMNS WHERE TABSCHEMA = 'S' ORDER BY COLNO",
         "SYSIBM  |CHARACTER|2|0|0|2|2;SYSIBM  |VARCHAR|20|0|1208|5|1;S       |MONEY|0|0|0|-|-;SYSIBM  |TIMESTAMP|13|12|0|-|-"),
        ("SELECT SOURCENAME, LENGTH, SCALE FROM SYSCAT.DATATYPES WHERE TYPENAME = 'MONEY'", "DECIMAL|9|2"),
        ("SELECT TYPE, COLNAME FROM SYSCAT.TABCONST C JOIN SYSCAT.KEYCOLUSE K ON C.CONSTNAME = K.CONSTNAME ORDER BY COLSEQ", "P|B;P|A"),
        ("CREATE UNIQUE INDEX S.U ON S.T (D DESC) INCLUDE (C);
          SELECT UNIQUERULE, UNIQUE_COLCOUNT, COLNAME, COLORDER FROM SYSCAT.INDEXES I JOIN SYSCAT.INDEXCOLUSE C ON I.INDNAME = C.INDNAME
          WHERE I.INDNAME = 'U' ORDER BY COLSEQ", "U|1|D|D;U|1|C|I"),
        ("COMMENT ON COLUMN S.T.C IS 'net'; SELECT COLNAME FROM SYSCAT.COLUMNS WHERE REMARKS = 'net'", "C"),
        ("DROP TABLE S.T; SELECT COUNT(*) FROM SYSCAT.INDEXCOLUSE WHERE INDSCHEMA = 'S'", "0"),
    ]);
}

#[test]
fn alter_table_converts_the_stored_rows() {
    let database = database();
    let mut client = Client::new(&database);
    client.run(ACCOUNTS);
    client.expect(&[
        ("ALTER TABLE A ADD COLUMN N INT NOT NULL DEFAULT 5 ALTER COLUMN ID SET DATA TYPE DECIMAL(5,1); SELECT * FROM A", "1.0|x|5;2.0|-|5"),
        ("CREATE INDEX BY_N ON A (N); ALTER TABLE A DROP COLUMN CODE; SELECT * FROM A WHERE ID = 2", "2.0|5"),
        ("SELECT COLNAMES FROM SYSCAT.INDEXES WHERE TABNAME = 'A' ORDER BY IID", "+ID;+N"),
        ("SELECT COUNT(*) FROM SYSCAT.TABLES WHERE ALTER_TIME > CREATE_TIME", "1"),
    ]);
    client.refuses(&[
        (-803, "INSERT INTO A VALUES (2, 0)"),
        (
            -190,
            "ALTER TABLE A ALTER COLUMN N SET DATA TYPE DECIMAL(1,1)",
        ),
        (-193, "ALTER TABLE A ADD M INT NOT NULL"),
        (-603, "CREATE UNIQUE INDEX U ON A (N)"),
    ]);
}

#[test]
fn others_see_only_what_is_committed() {
    let database = database();
    let (mut writer, mut reader) = (Client::new(&database), Client::new(&database));
    writer.run(ACCOUNTS);
    writer.attempt("DELETE FROM A").unwrap();
    writer.attempt("CREATE TABLE B (ID INT)").unwrap();
    assert_eq!(writer.attempt("SELECT COUNT(*) FROM A").unwrap(), "0");
    assert_eq!(
        reader.run("SET CURRENT LOCK TIMEOUT NOT WAIT; SELECT COUNT(*) FROM A"),
        "2"
    );
    reader.refuses(&[
        (-204, "SELECT * FROM B"),
        (-911, "INSERT INTO A (ID) VALUES 3"),
    ]);
    writer.0.rollback();
    writer.refuses(&[(-204, "SELECT * FROM B")]);
    assert_eq!(writer.run("SELECT COUNT(*) FROM A"), "2");
}

#[test]
fn a_cursor_streams_and_blocks_no_writer() {
    let database = database();
    let (mut writer, mut reader) = (Client::new(&database), Client::new(&database));
    writer.run(ACCOUNTS);
    let endless = "WITH N(I) AS (SELECT MAX(ID) FROM A UNION ALL SELECT I FROM N) SELECT I FROM N";
    let cursor = reader.open(endless, &[]).unwrap();
    assert!(matches!(cursor.next(&reader.0.interrupt), Piece::More(block) if block.data == b"2;"));
    assert_eq!(writer.run("DELETE FROM A; SELECT COUNT(*) FROM A"), "0");
    reader.0.interrupt.set(true);
    reader.refuses(&[(-952, &format!("{endless} WHERE I < 0"))]);
}

#[test]
fn concurrent_writers_lose_no_update() {
    let database = database();
    Client::new(&database).run("CREATE TABLE C (N INT); INSERT INTO C VALUES 0");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| Client::new(&database).run(&["UPDATE C SET N = N + 1"; 25].join(";")));
        }
    });
    assert_eq!(Client::new(&database).run("SELECT N FROM C"), "100");
}

#[test]
fn a_directory_keeps_data_definitions_and_uncaptured_work() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Database::open(Some(directory.path()), Settings::default(), None);
    let first = open().unwrap();
    Client::new(&first).run(
        "CREATE TYPE RATE AS DOUBLE; CREATE TABLE T (ID INT GENERATED ALWAYS AS IDENTITY, R RATE);
         CALL ASNCDC.ADDTABLE('DB2INST1', 'T'); CALL SIM.STOP_CAPTURE(); INSERT INTO T (R) VALUES 1E0 / 3",
    );
    assert!(open().is_err_and(|cause| cause.to_string().contains("another db2-sim")));
    drop(first);
    Client::new(&open().unwrap()).expect(&[
        (
            "INSERT INTO T (R) VALUES RATE(2); SELECT COUNT(*) FROM ASNCDC.CDC_DB2INST1_T",
            "0",
        ),
        (
            "CALL SIM.START_CAPTURE(); SELECT ID, R FROM ASNCDC.CDC_DB2INST1_T",
            "1|0.3333333333333333;2|2.0",
        ),
    ]);
}

#[test]
fn a_copy_of_the_directory_restores_an_earlier_state() {
    let (live, backup) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let run = |directory: &std::path::Path, script: &str| {
        let state = "SELECT COUNT(*), (SELECT MAX_COMMITSEQ FROM ASNCDC.IBMSNAP_RESTART) FROM A";
        Client::new(&Database::open(Some(directory), Settings::default(), None).unwrap())
            .run(&format!("{script}; {state}"))
    };
    let earlier = run(live.path(), ACCOUNTS);
    for file in std::fs::read_dir(live.path()).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), backup.path().join(file.file_name())).unwrap();
    }
    assert_ne!(run(live.path(), "DELETE FROM A"), earlier);
    assert_eq!(run(backup.path(), "COMMIT"), earlier);
}

#[test]
fn a_table_that_is_created_again_has_a_later_create_time() {
    let database = database();
    let mut client = Client::new(&database);
    let create =
        "CREATE TABLE A (ID INT); SELECT CREATE_TIME FROM SYSCAT.TABLES WHERE TABNAME = 'A'";
    let first = client.run(create);
    assert!(client.run(&format!("DROP TABLE A; {create}")) > first);
}

#[test]
fn the_zos_catalog_replaces_syscat() {
    let settings = Settings {
        platform: crate::settings::Platform::Zos,
        ..Settings::default()
    };
    let database = Database::open(None, settings, None).unwrap();
    let mut client = Client::new(&database);
    client.expect(&[
        ("CREATE TYPE S.MONEY AS DECIMAL(9,2);
          CREATE TABLE S.T (ID INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, AT TIMESTAMP NOT NULL DEFAULT,
            NAME VARGRAPHIC(9) DEFAULT 'it''s', BITS CHAR(2) FOR BIT DATA NOT NULL UNIQUE, DOC CLOB(1K), NET S.MONEY DEFAULT 1.5);
          SELECT COLNO, COLTYPE, LENGTH, LENGTH2, SCALE, FOREIGNKEY, KEYSEQ, \"DEFAULT\", DEFAULTVALUE FROM SYSIBM.SYSCOLUMNS WHERE TBCREATOR = 'S'",
         "1|INTEGER |4|0|0| |1|I|;2|TIMESTMP|10|0|6| |0|Y|;3|VARG    |9|0|0| |0|7|it's;4|CHAR    |2|0|0|B|0|N|;5|CLOB    |4|1024|0|M|0|Y|;6|DISTINCT|9|0|2| |0|3|1.5"),
        ("SELECT UNIQUERULE, COLNAME FROM SYSIBM.SYSINDEXES JOIN SYSIBM.SYSKEYS ON IXNAME = NAME WHERE TBNAME = 'T' ORDER BY COLNO", "P|ID;C|BITS"),
        ("SELECT SOURCETYPE FROM SYSIBM.SYSDATATYPES", "DECIMAL"),
        ("CALL ASNCDC.ADDTABLE('S', 'T'); SELECT CREATOR, DATACAPTURE FROM SYSIBM.SYSTABLES WHERE NAME = 'T'", "S|Y"),
    ]);
    client.refuses(&[
        (-204, "SELECT * FROM SYSCAT.TABLES"),
        (-204, "CREATE TABLE B (B BOOLEAN)"),
    ]);
}

#[test]
fn a_cursor_and_its_plan_see_the_same_definition() {
    let database = database();
    let (mut writer, mut reader) = (Client::new(&database), Client::new(&database));
    writer.run(ACCOUNTS);
    let mut plan = reader.0.prepare("SELECT ID FROM A").unwrap();
    let old = reader.open_plan(&mut plan, &[]).unwrap();
    writer.run("ALTER TABLE A ALTER COLUMN ID SET DATA TYPE DECIMAL(3,1)");
    assert_eq!(reader.drain(&old).unwrap(), "1;2");
    let new = reader.open_plan(&mut plan, &[]).unwrap();
    assert_eq!(plan.fields[0].ty, crate::types::Type::Decimal(3, 1));
    assert_eq!(reader.drain(&new).unwrap(), "1.0;2.0");
}

#[test]
fn a_view_follows_its_tables() {
    let database = database();
    let mut client = Client::new(&database);
    client.expect(&[
        (
            "CREATE TABLE T (ID INT NOT NULL, N INT); INSERT INTO T VALUES (1, 5), (2, 0);
          CREATE VIEW V (K, M) AS SELECT * FROM T WHERE N > 0; CREATE VIEW W AS SELECT K FROM V;
          ALTER TABLE T ADD COLUMN X INT; SELECT * FROM V",
            "1|5",
        ),
        (
            "SELECT TYPE, COLCOUNT FROM SYSCAT.TABLES WHERE TABNAME = 'V'",
            "V|2",
        ),
        (
            "SELECT BNAME, BTYPE FROM SYSCAT.TABDEP ORDER BY 1",
            "T|T;V|V",
        ),
    ]);
    client.refuses(&[
        (-150, "DELETE FROM V"),
        (-159, "DROP TABLE V"),
        (-159, "DROP VIEW T"),
        (-153, "CREATE VIEW U AS SELECT N + 1 FROM T"),
        (-20481, "CREATE OR REPLACE VIEW V AS SELECT K FROM W"),
    ]);
    client.expect(&[("DROP TABLE T; SELECT VALID FROM SYSCAT.VIEWS", "N;N")]);
    client.refuses(&[(-727, "SELECT * FROM W")]);
    client.expect(&[
        (
            "CREATE TABLE T (ID INT, N INT); INSERT INTO T VALUES (7, 1); SELECT * FROM W",
            "7",
        ),
        ("DROP VIEW W; SELECT VIEWNAME FROM SYSCAT.VIEWS", "V"),
    ]);
}

#[test]
fn a_temporal_table_keeps_one_history_row_per_transaction() {
    let database = database();
    let mut client = Client::new(&database);
    client.run(
        "CREATE TABLE T (ID INT NOT NULL, N INT,
           B TIMESTAMP(12) NOT NULL GENERATED ALWAYS AS ROW BEGIN IMPLICITLY HIDDEN,
           E TIMESTAMP(12) NOT NULL GENERATED ALWAYS AS ROW END IMPLICITLY HIDDEN,
           X TIMESTAMP(12) GENERATED ALWAYS AS TRANSACTION START ID IMPLICITLY HIDDEN, PERIOD SYSTEM_TIME (B, E));
         CREATE TABLE H LIKE T; ALTER TABLE T ADD VERSIONING USE HISTORY TABLE H;
         CALL ASNCDC.ADDTABLE('DB2INST1', 'H'); INSERT INTO T VALUES (1, 1)",
    );
    client.attempt("UPDATE T SET N = 2").unwrap();
    client.expect(&[
        ("UPDATE T SET N = 3; SELECT * FROM H", "1|1"),
        (
            "SELECT T.E, T.X FROM T JOIN H ON H.E = T.B AND H.B < H.E",
            "9999-12-30-00.00.00.000000000000|-",
        ),
        (
            "DELETE FROM T; SELECT IBMSNAP_OPERATION, N FROM ASNCDC.CDC_DB2INST1_H",
            "I|1;I|3",
        ),
        (
            "ALTER TABLE T ADD COLUMN M INT; SELECT * FROM H",
            "1|1|-;1|3|-",
        ),
        (
            "SELECT BEGINCOLNAME, HISTORYTABNAME FROM SYSCAT.PERIODS",
            "B|H",
        ),
    ]);
    client.refuses(&[
        (-798, "UPDATE T SET B = CURRENT TIMESTAMP"),
        (-478, "DROP TABLE H"),
        (-20525, "ALTER TABLE H ADD COLUMN Z INT"),
    ]);
}

#[test]
fn a_user_may_do_only_what_is_granted() {
    let database = database();
    let (mut owner, mut user) = (Client::new(&database), Client::new(&database));
    owner.run("CALL SIM.ADD_USER('ann', 'pw'); CREATE TABLE T (A INT, B INT); CALL ASNCDC.ADDTABLE('DB2INST1', 'T');
               CREATE VIEW V AS SELECT A FROM T");
    assert!(!user.0.log_in("ann", "example") && user.0.log_in("ann", "pw"));
    user.refuses(&[
        (-551, "SELECT * FROM T"),
        (-551, "INSERT INTO T VALUES (1, 1)"),
        (-551, "CALL ASNCDC.REMOVETABLE('DB2INST1', 'T')"),
        (-552, "GRANT SELECT ON T TO ANN"),
    ]);
    owner.run("CREATE ROLE R; GRANT ROLE R TO USER ANN; GRANT INSERT, UPDATE (B) ON TABLE T TO ROLE R; GRANT SELECT ON V TO PUBLIC");
    user.expect(&[
        ("INSERT INTO T VALUES (1, 1); CALL SIM.SET_UNIT_OF_WORK('PURGE', 'job', '1'); UPDATE T SET B = 2; SELECT A, USER FROM V", "1|ANN"),
        ("SELECT INSERTAUTH, SELECTAUTH FROM SYSCAT.TABAUTH WHERE GRANTEE = 'R'", "Y|N"),
    ]);
    owner.expect(&[(
        "SELECT IBMSNAP_AUTHID, IBMSNAP_AUTHTKN, IBMSNAP_REJ_CODE FROM ASNCDC.IBMSNAP_UOW",
        "ANN||0;PURGE|job|1",
    )]);
    user.refuses(&[(-551, "UPDATE T SET A = 2")]);
    let mut prepared = user.0.prepare("SELECT A FROM V").unwrap();
    owner.run("REVOKE SELECT ON V FROM PUBLIC");
    assert_eq!(
        user.open_plan(&mut prepared, &[])
            .err()
            .map(|cause| cause.code),
        Some(-551)
    );
    owner.refuses(&[
        (-556, "REVOKE SELECT ON V FROM PUBLIC"),
        (-204, "GRANT SELECT ON U TO ANN"),
        (-557, "GRANT CONNECT ON T TO ANN"),
    ]);
}

#[test]
fn a_savepoint_stands_before_the_first_change() {
    let database = database();
    let mut client = Client::new(&database);
    client.run("CREATE TABLE T (ID INT)");
    let set = "SAVEPOINT A ON ROLLBACK RETAIN CURSORS";
    for sql in [set, "INSERT INTO T VALUES 1", "ROLLBACK TO SAVEPOINT A"] {
        client.attempt(sql).unwrap();
    }
    assert_eq!(client.attempt("SELECT COUNT(*) FROM T").unwrap(), "0");
    client.attempt("RELEASE SAVEPOINT A").unwrap();
    client.refuses(&[(-880, "ROLLBACK TO SAVEPOINT A"), (-104, "SAVEPOINT A")]);

    client.run(set);
    client.refuses(&[(-880, "RELEASE SAVEPOINT A")]);
    client.attempt("INSERT INTO T VALUES 1").unwrap();
    assert!(client.attempt(set).is_err());
}
