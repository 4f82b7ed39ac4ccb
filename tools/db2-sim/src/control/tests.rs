use super::statements::{MAX_ENTRIES, Statements};
use crate::engine::Database;
use crate::settings::Settings;
use crate::testing::{Client, database};

#[test]
fn a_scenario_publishes_its_own_positions() {
    let row = |intent: &str, op: &str, values: &[&str]| serde_json::json!({"table": "S.T", "intent_lsn": intent, "op": op, "values": values});
    let scenario = serde_json::json!({
        "database": "SHOP", "initial_lsn": "0100", "advance_cd_new_synchpoint": false,
        "tables": [{"schema": "S", "name": "T", "cd_table": "CHANGES", "rows": [["1", "a"], ["2", null]],
                    "ddl": ["CREATE TABLE S.T (ID INT NOT NULL PRIMARY KEY, V VARCHAR(30))"]}],
        "transactions": [
            {"commit_lsn": "0200", "rows": [row("05", "U", &["1", "b"])]},
            {"commit_lsn": "0300", "rows": [row("07", "D", &["1", "b", "0"]), row("09", "I", &["3", "c", "8"])]},
        ],
        "steps": [
            {"do": "start"}, {"do": "publish", "through": 1}, {"do": "prune", "through_lsn": "0200"},
            {"do": "add_column", "table": "S.T", "ddl": "ALTER TABLE S.T ADD COLUMN N INT"},
            {"do": "publish_in_window", "transaction": 2},
        ],
    });
    let database = Database::open(
        None,
        Settings::default(),
        serde_json::from_value(scenario).unwrap(),
    )
    .unwrap();
    let short = |column: &str| format!("SUBSTR({column}, 15)");
    let changes = format!(
        "SELECT {}, {}, IBMSNAP_OPERATION, ID FROM ASNCDC.CHANGES",
        short("IBMSNAP_COMMITSEQ"),
        short("IBMSNAP_INTENTSEQ")
    );
    let register = format!(
        "SELECT {}, {}, CD_NEW_SYNCHPOINT FROM ASNCDC.IBMSNAP_REGISTER",
        short("SYNCHPOINT"),
        short("CD_OLD_SYNCHPOINT")
    );
    let mut client = Client::new(&database);
    client.expect(&[
        (&format!("CALL SIM.STEP(0); {register}"), "0100|-|-;-|-|-"),
        (&format!("CALL SIM.STEP(1); {changes}"), "0200|0005|U|1"),
        ("SELECT * FROM S.T", "2|-;1|b"),
        (
            &format!("CALL SIM.STEP(2); CALL SIM.STEP(3); CALL SIM.STEP(4); {register}"),
            "0200|-|-;-|0200|-",
        ),
        (
            &format!("INSERT INTO S.T VALUES (9, 'snapshot-window-close', 0); {changes}"),
            "0300|0007|D|1;0300|0009|I|3;0310|0019|I|9",
        ),
        ("SELECT N FROM ASNCDC.CHANGES WHERE ID = 3", "8"),
    ]);
    client.refuses(&[(-438, "CALL SIM.STEP(5)")]);
}

#[test]
fn load_cycles_the_template_in_transactions() {
    let database = database();
    let mut client = Client::new(&database);
    client.expect(&[
        ("CREATE TABLE S.T (V CHAR(1), ID BIGINT NOT NULL PRIMARY KEY); INSERT INTO S.T VALUES ('z', 10); CALL ASNCDC.ADDTABLE('S', 'T');
          CREATE TABLE S.SAMPLE LIKE S.T; INSERT INTO S.SAMPLE VALUES ('a', 0), ('b', 0);
          CALL SIM.LOAD('S', 'T', 'S', 'SAMPLE', 5, 2); SELECT * FROM S.T", "z|10;a|11;b|12;a|13;b|14;a|15"),
        ("SELECT COUNT(*) FROM ASNCDC.CDC_S_T GROUP BY IBMSNAP_COMMITSEQ ORDER BY IBMSNAP_COMMITSEQ", "2;2;1"),
        ("SELECT COUNT(*) FROM ASNCDC.IBMSNAP_UOW", "3"),
    ]);
    client.refuses(&[
        (-438, "CALL SIM.LOAD('S', 'SAMPLE', 'S', 'T', 1, 1)"),
        (-438, "CALL SIM.LOAD('S', 'T', 'S', 'T', 1, 0)"),
    ]);
}

#[test]
fn a_workload_mixes_changes_over_tables_and_is_not_counted() {
    let database = database();
    let mut client = Client::new(&database);
    for table in ["T1", "T2", "T3", "U"] {
        client.run(&format!(
            "CREATE TABLE S.{table} (ID INT NOT NULL PRIMARY KEY, A INT, B INT); CALL ASNCDC.ADDTABLE('S', '{table}')"
        ));
    }
    let rows =
        "(SELECT 1 N, C.* FROM ASNCDC.CDC_S_T1 C UNION ALL SELECT 2 N, C.* FROM ASNCDC.CDC_S_T2 C
                 UNION ALL SELECT 3 N, C.* FROM ASNCDC.CDC_S_T3 C) X";
    client.expect(&[
        ("INSERT INTO S.U VALUES (1, 1, 1), (2, 2, 2); CALL SIM.RESET_STATEMENTS(); VALUES 1;
          CALL SIM.WORKLOAD('S', 'T', 'S', 'U', 600, 6, 2, 40, 10); SELECT STATEMENTS FROM SIM.TOTALS", "1"),
        (&format!("SELECT TABLES, COUNT(*) FROM (SELECT COUNT(DISTINCT N) TABLES FROM {rows} GROUP BY IBMSNAP_COMMITSEQ) Y GROUP BY TABLES"), "2|100"),
        ("SELECT DISTINCT A, B FROM S.T1 ORDER BY A, B", "1|1;1|2;2|1;2|2"),
        // Some keys are deleted, and no insert follows a delete of another key.
        ("SELECT COUNT(*) FROM (SELECT MAX(ID) - COUNT(*) GONE FROM S.T1) X WHERE GONE > 0", "1"),
        ("SELECT DISTINCT NEXT_ID - ID FROM (SELECT ID, IBMSNAP_OPERATION OP,
            LEAD(IBMSNAP_OPERATION) OVER (PARTITION BY IBMSNAP_COMMITSEQ ORDER BY IBMSNAP_INTENTSEQ) NEXT_OP,
            LEAD(ID) OVER (PARTITION BY IBMSNAP_COMMITSEQ ORDER BY IBMSNAP_INTENTSEQ) NEXT_ID
          FROM ASNCDC.CDC_S_T1) X WHERE OP = 'D' AND NEXT_OP = 'I'", "0"),
    ]);
    client.refuses(&[
        (-438, "CALL SIM.WORKLOAD('S', 'T', 'S', 'U', 9, 9, 4, 0, 0)"),
        (-438, "CALL SIM.WORKLOAD('S', 'T', 'S', 'U', 9, 0, 1, 0, 0)"),
        (-438, "CALL SIM.WORKLOAD('S', 'V', 'S', 'U', 9, 9, 1, 0, 0)"),
    ]);
}

#[test]
fn faults_hit_only_matching_statements_and_wear_off() {
    let database = database();
    let mut client = Client::new(&database);
    client.expect(&[(
        "CALL SIM.DEADLOCK('%1, 2%', 2); CALL SIM.CUT_AFTER_ROWS('%1, 2%', 1); VALUES 3",
        "3",
    )]);
    client.refuses(&[(-911, "VALUES 1, 2"), (-911, "VALUES 1, 2")]);
    client.expect(&[
        ("VALUES 1, 2", "1;cut"),
        (
            "CALL SIM.FAIL('%', 9, -904, '57011'); CALL SIM.CLEAR_FAULTS();VALUES 1, 2",
            "1;2",
        ),
        (
            "SELECT TEXT, EXECUTIONS FROM SIM.STATEMENTS WHERE TEXT LIKE '%1, 2%'",
            "VALUES 1, 2|4",
        ),
        (
            "CALL SIM.RESET_STATEMENTS(); SELECT COUNT(*) FROM SIM.STATEMENTS",
            "0",
        ),
    ]);
}

#[test]
fn statement_counts_are_bounded_and_keep_the_recent() {
    let statements = Statements::default();
    for number in 0..2 * MAX_ENTRIES {
        statements.count(&number.to_string());
        statements.count("hot");
    }
    let counts: serde_json::Map<_, _> = serde_json::from_str(&statements.json(false)).unwrap();
    assert!(counts.len() <= MAX_ENTRIES);
    assert_eq!(counts["hot"][0], 2 * MAX_ENTRIES);
}

#[test]
fn a_transaction_larger_than_a_batch_is_one_commit() {
    for lag in [0, 3_600_000] {
        Client::new(&database()).expect(&[
            (&format!("CREATE TABLE T (ID INT NOT NULL PRIMARY KEY); INSERT INTO T VALUES 0; CALL ASNCDC.ADDTABLE('DB2INST1', 'T');
                CALL SIM.CAPTURE_LAG({lag}); CALL SIM.LOAD('DB2INST1', 'T', 'DB2INST1', 'T', 10002, 10001);
                SELECT COUNT(*) FROM ASNCDC.CDC_DB2INST1_T"), if lag == 0 { "10002" } else { "0" }),
            ("CALL SIM.CAPTURE_LAG(0);
              SELECT COUNT(DISTINCT IBMSNAP_INTENTSEQ), COUNT(*) FROM ASNCDC.IBMSNAP_UOW U
              JOIN ASNCDC.CDC_DB2INST1_T C ON C.IBMSNAP_COMMITSEQ = U.IBMSNAP_COMMITSEQ
              GROUP BY U.IBMSNAP_COMMITSEQ ORDER BY U.IBMSNAP_COMMITSEQ", "10001|10001;1|1"),
        ]);
    }
}

#[test]
fn the_catalog_procedures_give_jdbc_types() {
    let database = database();
    let mut client = Client::new(&database);
    client.run("CREATE TABLE S.T_1 (B CHAR(2) FOR BIT DATA NOT NULL, A TIMESTAMP(3) NOT NULL, PRIMARY KEY (B, A)); CREATE TABLE S.TX1 (C INT)");
    let mut cells = |call: &str, wanted: std::ops::Range<usize>| {
        let plan = client.0.prepare(call).unwrap();
        let query = client.0.result_set(&plan, &[Vec::new()]).unwrap().unwrap();
        let rows = client.run(&query.text);
        let pick = |row: &str| row.split('|').collect::<Vec<_>>()[wanted.clone()].join("|");
        rows.split(';').map(pick).collect::<Vec<_>>().join(";")
    };
    assert_eq!(
        cells(
            r"CALL SYSIBM.SQLCOLUMNS(NULL, 'S', 'T\_1', NULL, 'DATATYPE=''JDBC''')",
            3..7
        ),
        "B|-2|CHAR () FOR BIT DATA|2;A|93|TIMESTAMP|23"
    );
    assert_eq!(
        cells(
            "CALL SYSIBM.SQLTABLES(NULL, 'S', 'T_1', '''TABLE''', '')",
            2..3
        ),
        "TX1;T_1"
    );
    assert_eq!(
        cells("CALL SYSIBM.SQLPRIMARYKEYS(NULL, 'S', 'T_1', '')", 3..5),
        "A|2;B|1"
    );
    assert_eq!(
        cells(
            "CALL SYSIBM.SQLSTATISTICS(NULL, 'S', 'T_1', 0, 0, '')",
            8..9
        ),
        "-;B;A"
    );
}
