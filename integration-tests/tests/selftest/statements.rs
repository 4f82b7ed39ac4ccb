//! The self-test runs every form of statement that a busy connector does.

use std::collections::BTreeSet;

use anyhow::Result;
use integration_tests::Pipeline;

use super::{report, simulated, start};

/// The statements since the last call, without their names, numbers and the lengths of their lists.
fn take_shapes(pipeline: &mut Pipeline) -> Result<BTreeSet<String>> {
    let rows = pipeline
        .db2
        .query("SELECT TEXT FROM SIM.STATEMENTS")?
        .concat();
    pipeline.execute("CALL SIM.RESET_STATEMENTS()")?;
    // Unlike the connector's, the test's own statements do not delimit their names.
    let is_own =
        |text: &&str| text.contains(&format!(" {}.", pipeline.schema)) || text.contains("ASNCDC.");
    Ok(rows
        .iter()
        .filter_map(|it| it.as_str())
        .filter(|it| !is_own(it))
        .map(shape)
        .collect())
}

fn shape(sql: &str) -> String {
    let is_control = |name: &str| name.starts_with("IBMSNAP_");
    let parts = sql.split('"').enumerate();
    let unnamed: String = parts
        .map(|(at, it)| {
            if at % 2 == 0 || is_control(it) {
                it
            } else {
                "NAME"
            }
        })
        .collect();
    let spaced = unnamed
        .replace('(', " ( ")
        .replace(')', " ) ")
        .replace(',', " , ");
    let numberless = |word| {
        if str::parse::<u64>(word).is_ok() {
            "0"
        } else {
            word
        }
    };
    let mut words = Vec::from_iter(spaced.split_whitespace().map(numberless));
    // A list of equal items becomes one item.
    while let Some((at, length)) = (1..words.len())
        .filter(|&at| words[at] == ",")
        .find_map(|at| {
            Some((
                at,
                (1..=at).find(|&n| words[at + 1..].starts_with(&words[at - n..at]))?,
            ))
        })
    {
        words.drain(at..=at + length);
    }
    words.join(" ")
}

#[test]
fn each_statement_of_a_connector_is_among_the_self_tests() -> Result<()> {
    let mut pipeline = simulated(&[])?;
    report(start(&pipeline, &[])?, 0)?;
    let tested = take_shapes(&mut pipeline)?;
    // A union's shape follows its tables' types, so no two are compared.
    assert!(
        tested
            .iter()
            .any(|it| it.contains("ROWS ONLY ) AS T") && it.contains("UNION ALL"))
    );

    pipeline.captured_table(
        "ITEMS",
        "ID INTEGER NOT NULL PRIMARY KEY, N INTEGER, DOC CLOB(1M)",
    )?;
    pipeline.captured_table("NOTES", "N INTEGER")?;
    pipeline.captured_table(
        "SIGNALS",
        "ID VARCHAR(42) NOT NULL PRIMARY KEY, TYPE VARCHAR(32), DATA VARCHAR(2048)",
    )?;
    pipeline.execute("INSERT INTO $S.ITEMS (ID) WITH N(I) AS (VALUES 1 UNION ALL SELECT I + 1 FROM N WHERE I < 60) SELECT I FROM N")?;
    pipeline.execute(
        "INSERT INTO ASNCDC.IBMSNAP_PRUNE_SET VALUES ('KAFKA', 'KAFKAQUAL', 'SET001', NULL, X'00')",
    )?;
    let signals = format!("{}.SIGNALS", pipeline.schema);
    (pipeline.connector)
        .set("snapshot.chunk.size", 4)
        .set("max.batch.size", 5)
        .set("signal.data.collection", signals)
        .set("incremental.snapshot.chunk.size", 25)
        .set(
            "incremental.snapshot.watermarking.strategy",
            "insert_delete",
        )
        .set("update.capture.table.prune.ind", true)
        .set("update.capture.table.prune.set.name", "SET001")
        .set("update.capture.table.prune.apply.qual", "KAFKAQUAL")
        .set("update.capture.table.prune.target.server", "KAFKA")
        .set("update.capture.table.prune.min.interval.ms", 1);
    take_shapes(&mut pipeline)?;
    let mut connector = pipeline.start()?;
    for sql in [
        "UPDATE $S.ITEMS SET ID = ID + 1",
        "DELETE FROM $S.ITEMS WHERE ID < 9",
        "INSERT INTO $S.NOTES VALUES (1)",
        r#"INSERT INTO $S.SIGNALS VALUES ('1', 'execute-snapshot', '{"data-collections": ["$S.ITEMS"]}')"#,
    ] {
        pipeline.execute(sql)?;
    }
    pipeline.drain(&mut connector)?;
    pipeline.db2.transaction(&[
        "ALTER TABLE $S.ITEMS DATA CAPTURE NONE",
        "UPDATE $S.ITEMS SET N = 1",
        "ALTER TABLE $S.ITEMS DATA CAPTURE CHANGES",
    ])?;
    connector.wait_for_log("53 keys differed")?;
    pipeline.execute("INSERT INTO $S.NOTES VALUES (2)")?;
    pipeline.drain(&mut connector)?;
    connector.terminate()?;

    let used = take_shapes(&mut pipeline)?;
    assert!(used.len() > 25, "{used:#?}");
    let untested = Vec::from_iter(used.difference(&tested));
    assert!(
        untested.is_empty(),
        "add these to crates/selftest/src/statements.rs: {untested:#?}"
    );
    Ok(())
}
