//! Orders of ten columns and about 150 bytes.

use anyhow::Result;
use integration_tests::Pipeline;

use super::TABLE;

const COLUMNS: &str = "ID BIGINT NOT NULL PRIMARY KEY, CUSTOMER_ID INTEGER NOT NULL, \
    QUANTITY SMALLINT, AMOUNT DECIMAL(12,2), STATUS CHAR(8), NAME VARCHAR(40), EMAIL VARCHAR(60), \
    NOTE VARCHAR(100), ORDER_DATE DATE, UPDATED_AT TIMESTAMP";

/// Creates the captured table, empty, and the rows that the load repeats under new keys.
pub fn create_tables(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.captured_table(TABLE, COLUMNS)?;
    pipeline.execute(&format!("CREATE TABLE TEMPLATE.{TABLE} ({COLUMNS})"))?;
    let mut random = fastrand::Rng::with_seed(1);
    let inserts: Vec<_> = (0..1000)
        .map(|id| {
            format!(
                "INSERT INTO TEMPLATE.{TABLE} VALUES ({})",
                row(id, &mut random)
            )
        })
        .collect();
    pipeline.db2.transaction(&inserts)
}

pub fn load(pipeline: &mut Pipeline, rows: u64, rows_per_transaction: u64) -> Result<()> {
    pipeline.execute(&format!(
        "CALL SIM.LOAD('$S', '{TABLE}', 'TEMPLATE', '{TABLE}', {rows}, {rows_per_transaction})"
    ))
}

fn row(id: u32, random: &mut fastrand::Rng) -> String {
    let customer = random.u32(100_000..1_000_000);
    let quantity = random.u32(1..500);
    let amount = format!("{}.{:02}", random.u32(..20_000), random.u32(..100));
    let status = ["OPEN", "PACKED", "INVOICED", "RETURNED"][random.usize(..4)];
    let (gate, floor) = (random.u32(1000..10_000), random.u32(10..40));
    let date = format!("2025-{:02}-{:02}", random.u32(1..13), random.u32(1..29));
    let (hour, minute, second) = (random.u32(..24), random.u32(..60), random.u32(..60));
    let micros = random.u32(..1_000_000);
    format!(
        "{id}, {customer}, {quantity}, {amount}, '{status}', 'Trade account {customer}', \
         'purchase{customer}@example.org', \
         'Leave at gate {gate}, floor {floor}, and ask for a signed slip', \
         '{date}', '{date}-{hour:02}.{minute:02}.{second:02}.{micros:06}'"
    )
}
