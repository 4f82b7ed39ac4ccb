//! What Debezium runs with and db2stream refuses: masks that hide nothing, and keys or topics that merge.

use anyhow::Result;
use integration_tests::Pipeline;

use super::diagnose;
use crate::common::assert_mentions;

#[test]
fn doctor_names_what_run_refuses_and_the_remedies_work() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table("CARDS", "ID INT NOT NULL PRIMARY KEY, PAN BIGINT")?;
    pipeline.captured_table("ORDERS", "ID DECIMAL(20) NOT NULL PRIMARY KEY")?;
    for table in ["FEE$", "FEE_"] {
        pipeline.captured_table(table, "ID INT NOT NULL PRIMARY KEY")?;
    }
    pipeline
        .execute("INSERT INTO $S.ORDERS VALUES (12345678901234567890), (12345678901234567891)")?;
    (pipeline.connector)
        .set("column.mask.with.4.chars", ".*PAN")
        .set("decimal.handling.mode", "double");
    let found = diagnose(&pipeline, &[], 1)?;
    found.expect("error", "records", &["CARDS", "PAN", "column.exclude.list"]);
    found.expect("error", "records", &["FEE$", "FEE_", "share topic"]);
    found.expect(
        "warning",
        "records",
        &["ORDERS.ID", "decimal.handling.mode"],
    );

    let naming = "io.debezium.schema.SchemaUnicodeTopicNamingStrategy";
    (pipeline.connector)
        .set("column.exclude.list", ".*PAN")
        .set("topic.naming.strategy", naming);
    let mut connector = pipeline.spawn()?;
    connector.expect_exit(1)?;
    assert_mentions(
        &connector.log(),
        &["ID=12345678901234567890", "decimal.handling.mode"],
    );
    pipeline.connector.set("decimal.handling.mode", "string");
    pipeline.run_to_end()?;
    assert_eq!(pipeline.applied("ORDERS")?.len(), 2);
    Ok(())
}
