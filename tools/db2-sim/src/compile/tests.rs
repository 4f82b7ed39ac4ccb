use super::Action;
use crate::engine::{Interrupt, Transaction};
use crate::testing::{Client, database};
use crate::types::Type;

const SHOP: &str = "
    CREATE TABLE ITEM (ID INT NOT NULL PRIMARY KEY, KIND CHAR(4), PRICE DECIMAL(7,2), SEEN DATE, NOTE CLOB);
    INSERT INTO ITEM (ID, KIND, PRICE) VALUES (3, 'nut', 9.5), (1, 'bolt', 10), (2, NULL, NULL), (4, 'nut', 100.25);
    CREATE TABLE SALE (ITEM INT NOT NULL, UNITS SMALLINT NOT NULL);
    INSERT INTO SALE VALUES (1, 5), (1, 6), (4, 7)";

#[test]
fn expressions_follow_db2() {
    Client::new(&database()).expect(&[
        ("VALUES (7 / 2, -7 / 2, MOD(7, 4), 1.50 * 2.0, 0.1 + 0.2, 1 / 4E0, ABS(-1.5))", "3|-3|3|3.000|0.3|0.25|1.5"),
        ("VALUES (DECFLOAT('1.50') + 1, DECFLOAT(1) / 3, INFINITY - 1)", "2.50|0.3333333333333333333333333333333333|Infinity"),
        ("VALUES ('a' || 1 || CAST('b' AS CHAR(2)) || 'c', LENGTH('é'), LENGTH(G'é'), SUBSTR('abcd', 2, 2))", "a1b c|2|1|bc"),
        ("VALUES (RTRIM(' a '), UPPER('é'), REPEAT('ab', 2), HEX('é'), X'01' || X'02', 'a' || CHR(0))", " a|É|abab|C3A9|0102|a\0"),
        ("VALUES (COALESCE(NULL, 1, 2.5), NULLIF(1, 1), CASE 2 WHEN 1 THEN 'a' END, VARCHAR(0.5))", "1.0|-|-|.5"),
        ("VALUES (DATE('2024-01-31') + 1 MONTH, DAYS(DATE('0001-01-02')), DATE('2024-03-01') - DATE('2023-01-31') )", "2024-02-29|2|10101"),
        ("VALUES TIMESTAMP('2024-01-01 00:00:00') - DECIMAL(53000, 6, 0)", "2023-12-31-18.30.00.000000"),
        ("VALUES CURRENT TIMESTAMP - CURRENT TIMESTAMP", "0.000000"),
    ]);
}

#[test]
fn comparisons_follow_db2() {
    let database = database();
    let mut client = Client::new(&database);
    for truth in [
        "'a' = 'a  '",
        "X'' > X'00'",
        "BX'00' < BX'0000'",
        "10.0 > 9",
        "1.5E0 = 1.5",
        "'10' > 9",
        "(1, 'b') > (1, 'a')",
        "'a ' NOT LIKE 'a'",
        "'A' NOT LIKE 'a'",
        "'a%bcb' LIKE '_!%%b' ESCAPE '!'",
        "2 IN (1.0, 2.0)",
        "DATE('2024-01-02') > '1/1/2024'",
        "1 IS DISTINCT FROM NULL",
    ] {
        assert_eq!(
            client.run(&format!("SELECT 1 FROM SYSIBM.SYSDUMMY1 WHERE {truth}")),
            "1",
            "{truth}"
        );
    }
}

#[test]
fn queries_follow_db2() {
    let database = database();
    let mut client = Client::new(&database);
    client.run(SHOP);
    client.expect(&[
        ("SELECT ID FROM ITEM", "3;1;2;4"),
        ("SELECT ID FROM ITEM WHERE ID BETWEEN 1 AND 3", "3;1;2"),
        ("SELECT PRICE FROM ITEM ORDER BY 1", "9.50;10.00;100.25;-"),
        ("SELECT ID AS N FROM ITEM ORDER BY PRICE DESC, N OFFSET 1 ROW FETCH FIRST 2 ROWS ONLY", "4;1"),
        ("SELECT MIN(PRICE), MAX(PRICE), SUM(PRICE), COUNT(*), COUNT(DISTINCT KIND), AVG(ID) FROM ITEM", "9.50|100.25|119.75|4|2|2"),
        ("SELECT COUNT(*), SUM(PRICE), AVG(ID) FROM ITEM WHERE ID = 0", "0|-|-"),
        ("SELECT RTRIM(KIND), COUNT(*) FROM ITEM GROUP BY RTRIM(KIND) HAVING COUNT(*) > 1", "nut|2"),
        ("SELECT I.ID, S.UNITS FROM ITEM I LEFT JOIN SALE S ON S.ITEM = I.ID ORDER BY 1, 2", "1|5;1|6;2|-;3|-;4|7"),
        ("SELECT ID FROM ITEM WHERE NOT EXISTS (SELECT 1 FROM SALE WHERE ITEM = ID)", "3;2"),
        ("SELECT (SELECT MAX(UNITS) FROM SALE WHERE ITEM = ID) FROM ITEM WHERE ID IN (SELECT ITEM FROM SALE)", "6;7"),
        ("SELECT RTRIM(K) FROM (SELECT KIND FROM ITEM WHERE ID = 3 UNION VALUES 'nut', 'axle') U(K) ORDER BY 1", "axle;nut"),
        ("SELECT ROW_NUMBER() OVER (ORDER BY B), A FROM (VALUES (1, 'z'), (2, 'y')) AS V(A, B) ORDER BY 1", "1|2;2|1"),
        ("WITH N(I) AS (VALUES 1 UNION ALL SELECT I + 1 FROM N WHERE I < 3) SELECT I FROM N", "1;2;3"),
    ]);
}

#[test]
fn the_checker_refuses_what_sqlite_would_run() {
    let database = database();
    let mut client = Client::new(&database);
    client.run(SHOP);
    client.refuses(&[
        (-104, "SELECT ID FROM ITEM WHERE ID"),
        (-117, "INSERT INTO SALE VALUES (1)"),
        (-119, "SELECT KIND, COUNT(*) FROM ITEM"),
        (-120, "SELECT ID FROM ITEM WHERE COUNT(*) > 1"),
        (-134, "SELECT ID FROM ITEM ORDER BY NOTE"),
        (-203, "SELECT ID FROM ITEM A, ITEM B"),
        (-204, "SELECT * FROM SQLITE_MASTER"),
        (-206, "SELECT ROWID FROM ITEM"),
        (-206, "SELECT \"id\" FROM ITEM"),
        (-206, "SELECT ITEM.ID FROM ITEM I"),
        (-401, "SELECT ID FROM ITEM WHERE SEEN = 1"),
        (-401, "SELECT ID FROM ITEM WHERE KIND = BX'00'"),
        (-402, "SELECT SEEN * 2 FROM ITEM"),
        (-408, "UPDATE ITEM SET ID = SEEN"),
        (-418, "SELECT ? FROM ITEM"),
        (-420, "SELECT ID FROM ITEM WHERE KIND = 1"),
        (-440, "SELECT RANDOMBLOB(1) FROM ITEM"),
        (-461, "SELECT CAST(SEEN AS DOUBLE) FROM ITEM"),
        (-607, "DELETE FROM SYSCAT.TABLES"),
        (-802, "VALUES 2147483647 + 1"),
        (-811, "VALUES (SELECT ID FROM ITEM)"),
    ]);
}

#[test]
fn markers_take_the_type_of_their_context() {
    let database = database();
    let mut client = Client::new(&database);
    client.run(SHOP);
    let plan = client
        .0
        .prepare("UPDATE ITEM SET PRICE = ? WHERE ? = SEEN AND ID IN (?, 2) AND ID < ID + ?")
        .unwrap();
    assert_eq!(
        plan.markers,
        [
            Type::Decimal(7, 2),
            Type::Date,
            Type::Integer,
            Type::Integer
        ]
    );
    let lookup = "SELECT ID FROM ITEM WHERE KIND = ? AND PRICE = ?";
    let cursor = client.open(lookup, &["nut", "9.5"]).unwrap();
    assert_eq!(client.drain(&cursor).unwrap(), "3");
    assert_eq!(
        client.open(lookup, &["washer", "1"]).err().unwrap().code,
        -302
    );
    assert_eq!(client.open(lookup, &["nut"]).err().unwrap().code, -313);
}

#[test]
fn pages_and_lookups_are_index_scans_without_a_sort() {
    let database = database();
    let mut client = Client::new(&database);
    client.run(SHOP);
    client.run("CALL ASNCDC.ADDTABLE('DB2INST1', 'ITEM')");
    let page = |filter| {
        format!(
            "SELECT * FROM ASNCDC.CDC_DB2INST1_ITEM WHERE {filter} ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ FETCH FIRST 9 ROWS ONLY"
        )
    };
    let mut queries = vec![
        page("IBMSNAP_COMMITSEQ > ? AND IBMSNAP_COMMITSEQ <= ?"),
        page("IBMSNAP_COMMITSEQ = ? AND IBMSNAP_INTENTSEQ > ?"),
        "SELECT * FROM ASNCDC.IBMSNAP_UOW WHERE IBMSNAP_COMMITSEQ > ? AND IBMSNAP_COMMITSEQ <= ? ORDER BY IBMSNAP_COMMITSEQ".to_owned(),
        "SELECT MIN(IBMSNAP_COMMITSEQ) FROM ASNCDC.CDC_DB2INST1_ITEM".to_owned(),
    ];
    for (n, ty) in [
        "BIGINT",
        "CHAR(3)",
        "DECIMAL(9,2)",
        "DECFLOAT",
        "REAL",
        "TIMESTAMP(9)",
        "DATE",
        "BINARY(2)",
        "VARGRAPHIC(3)",
    ]
    .iter()
    .enumerate()
    {
        client.run(&format!(
            "CREATE TABLE K{n} (K {ty} NOT NULL PRIMARY KEY, V INT)"
        ));
        queries.push(format!("SELECT V FROM K{n} WHERE K = ?"));
        queries.push(format!(
            "SELECT V FROM K{n} WHERE K > ? ORDER BY K FETCH FIRST 9 ROWS ONLY"
        ));
    }
    let transaction = Transaction::begin(
        &database,
        database.settings.lock_timeout,
        Interrupt::default(),
    )
    .unwrap();
    for query in queries {
        let Action::Query(sql) = &client.0.prepare(&query).unwrap().action else {
            panic!("not a query")
        };
        let steps = transaction
            .evaluate(&format!("EXPLAIN QUERY PLAN {sql}"), &[])
            .unwrap();
        let steps: Vec<_> = steps.iter().map(|step| step[3].text()).collect();
        assert!(
            matches!(steps[..], [step] if step.starts_with("SEARCH") && step.contains("INDEX")),
            "{query}: {steps:?}"
        );
    }
}

#[test]
fn neighbours_in_the_order_of_an_index_need_no_sort() {
    let database = database();
    let mut client = Client::new(&database);
    for sql in [
        "CREATE TABLE T (ID INT NOT NULL PRIMARY KEY)",
        "CALL ASNCDC.ADDTABLE('DB2INST1', 'T')",
    ] {
        client.run(sql);
    }
    let window = "OVER (PARTITION BY IBMSNAP_COMMITSEQ ORDER BY IBMSNAP_INTENTSEQ)";
    let plan = client.0.prepare(&format!(
        "SELECT LEAD(IBMSNAP_OPERATION, 1, 'X') {window}, LAG(IBMSNAP_OPERATION, 1, 'X') {window}, C.*
         FROM ASNCDC.CDC_DB2INST1_T C WHERE IBMSNAP_COMMITSEQ >= ? AND IBMSNAP_COMMITSEQ <= ?
         ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ"
    ));
    let Action::Query(sql) = &plan.unwrap().action else {
        panic!("not a query")
    };
    let timeout = database.settings.lock_timeout;
    let transaction = Transaction::begin(&database, timeout, Interrupt::default()).unwrap();
    let steps = transaction
        .evaluate(&format!("EXPLAIN QUERY PLAN {sql}"), &[])
        .unwrap();
    let steps: Vec<_> = steps.iter().map(|step| step[3].text()).collect();
    assert!(!steps.concat().contains("TEMP B-TREE"), "{steps:?}");
}

#[test]
fn lag_reaches_back_by_any_offset() {
    let database = database();
    Client::new(&database).expect(&[(
        "SELECT LAG(I, 2, 9) OVER (PARTITION BY C ORDER BY I), LAG(I, 0) OVER (PARTITION BY C ORDER BY I)
         FROM (VALUES (1, 1), (1, 2), (1, 3), (1, 4), (2, 5)) AS T (C, I) ORDER BY I",
        "9|1;9|2;1|3;2|4;9|5",
    )]);
}

#[test]
fn window_functions_see_their_partition() {
    let database = database();
    let mut client = Client::new(&database);
    client.expect(&[(
        "SELECT LAG(OP, 1, 'X') OVER (PARTITION BY C ORDER BY I), LEAD(OP) OVER (PARTITION BY C ORDER BY I),
           ROW_NUMBER() OVER (ORDER BY I DESC), RANK() OVER (ORDER BY C)
         FROM (VALUES (1, 1, 'D'), (1, 2, 'I'), (2, 3, 'I')) AS T (C, I, OP) ORDER BY I",
        "X|I|3|1;D|-|2|1;X|-|1|3",
    )]);
    client.refuses(&[(
        -120,
        "SELECT 1 FROM SYSIBM.SYSDUMMY1 WHERE ROW_NUMBER() OVER () = 1",
    )]);
}
