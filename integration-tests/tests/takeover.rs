//! Starting from an offset that Debezium stored.

use anyhow::{Context, Result};
use integration_tests::{Pipeline, Process};
use serde_json::{Value as Json, json};

use crate::common::*;

const FIRST: [&str; 1] = ["c1"];
const SECOND: [&str; 7] = ["c2", "u1", "d2", "t2", "c3", "d1", "t1"];
const THIRD: [&str; 1] = ["c4"];

/// Three transactions that Debezium was working on. Its records are not on the topic.
struct Legacy {
    pipeline: Pipeline,
    /// The commit and the intent of each CD row, as Debezium writes positions.
    rows: Vec<[String; 2]>,
}

/// CD rows by what they are.
#[derive(Clone, Copy)]
enum Row {
    First = 0,
    Insert = 1,
    UpdatedImage = 3,
    NewKey = 5,
    Delete = 6,
    Third = 7,
}

impl Legacy {
    fn new() -> Result<Self> {
        let mut pipeline = with_accounts(Pipeline::new()?)?;
        pipeline.db2.transaction(&[
            "INSERT INTO $S.ACCOUNTS VALUES (2, 200)",
            "UPDATE $S.ACCOUNTS SET BALANCE = 150 WHERE ID = 1",
            "UPDATE $S.ACCOUNTS SET ID = 3 WHERE ID = 2",
            "DELETE FROM $S.ACCOUNTS WHERE ID = 1",
        ])?;
        open_account(&mut pipeline, 4)?;
        pipeline.wait_for_capture()?;
        let spell = |position: &Json| {
            let digits = position.as_str().context("a position is NULL")?;
            anyhow::Ok(format!(
                "{}:{}:{}",
                &digits[..8],
                &digits[8..16],
                &digits[16..]
            ))
        };
        let sql =
            "SELECT IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ FROM ASNCDC.CDC_$S_ACCOUNTS ORDER BY 1, 2";
        let rows = pipeline.db2.query(sql)?;
        let rows: Result<_> = rows
            .iter()
            .map(|row| Ok([spell(&row[0])?, spell(&row[1])?]))
            .collect();
        Ok(Self {
            pipeline,
            rows: rows?,
        })
    }

    fn commit(&self, row: Row) -> &str {
        &self.rows[row as usize][0]
    }

    /// The offset of the records for this CD row.
    fn offset(&self, row: Row) -> Json {
        let serial_number = if matches!(row, Row::UpdatedImage | Row::NewKey) {
            2
        } else {
            1
        };
        let [commit, change] = &self.rows[row as usize];
        json!({"event_serial_no": serial_number, "commit_lsn": commit, "change_lsn": change})
    }

    fn snapshot_offset(&self, row: Row, kind: &str, completed: bool) -> Json {
        json!({"commit_lsn": self.commit(row), "snapshot": kind, "snapshot_completed": completed})
    }

    fn store(&self, offset: &Json) -> Result<()> {
        let (broker, topic) = (&self.pipeline.broker, self.pipeline.offsets_topic());
        broker.create_topic(topic, 1, &[("cleanup.policy", "compact")])?;
        broker.write(topic, &self.pipeline.offset_key(), &offset.to_string())
    }

    /// Takes over and expects these records. A second start must add none.
    fn expect(&mut self, offset: &Json, records: &[&[&str]]) -> Result<Process> {
        self.store(offset)?;
        let connector = self.pipeline.run_to_end()?;
        self.pipeline.run_to_end()?;
        assert_eq!(story(&self.pipeline)?, records.concat(), "from {offset}");
        Ok(connector)
    }

    /// The records of the transaction topic, as `BEGIN` or as `END` with its number of events.
    fn boundaries(&self) -> Result<Vec<String>> {
        let records = self
            .pipeline
            .broker
            .read(&format!("{}.transaction", self.pipeline.name))?;
        let values = records.iter().map(|record| record.value_json());
        let word = |value: Json| match value["event_count"].as_u64() {
            Some(events) => format!("END {events}"),
            None => "BEGIN".into(),
        };
        values.map(|value| value.map(word)).collect()
    }
}

#[test]
fn the_transaction_of_the_offset_is_sent_again() -> Result<()> {
    // After a delete or a key change, Debezium may still owe the tombstone and the new key.
    for row in [Row::Insert, Row::UpdatedImage, Row::NewKey, Row::Delete] {
        let mut legacy = Legacy::new()?;
        legacy.expect(&legacy.offset(row), &[&SECOND, &THIRD])?;
    }
    Ok(())
}

#[test]
fn after_a_clean_stop_nothing_is_sent_again() -> Result<()> {
    for (row, sent) in [
        (Row::Insert, 1),
        (Row::UpdatedImage, 2),
        (Row::NewKey, 5),
        (Row::Delete, 7),
    ] {
        let mut legacy = Legacy::new()?;
        legacy.pipeline.connector.set("takeover.clean.stop", true);
        legacy.expect(&legacy.offset(row), &[&SECOND[sent..], &THIRD])?;
    }
    Ok(())
}

#[test]
fn an_unfinished_snapshot_starts_over_and_keeps_its_position() -> Result<()> {
    // Debezium 1 and 2 wrote `true` for the kind.
    for kind in [json!("INITIAL"), json!(true)] {
        let mut legacy = Legacy::new()?;
        let mut offset = legacy.snapshot_offset(Row::First, "", false);
        offset["snapshot"] = kind;
        // Only the replay deletes the account 1, which Debezium's snapshot may have sent.
        legacy.expect(&offset, &[&["r3", "r4"], &SECOND, &THIRD])?;
    }
    Ok(())
}

#[test]
fn a_finished_snapshot_holds_the_commit_at_its_position() -> Result<()> {
    let mut legacy = Legacy::new()?;
    let offset = legacy.snapshot_offset(Row::Delete, "INITIAL", true);
    legacy.expect(&offset, &[&THIRD]).map(drop)
}

#[test]
fn a_heartbeat_does_not_vouch_for_its_commit() -> Result<()> {
    for is_clean in [false, true] {
        let mut legacy = Legacy::new()?;
        legacy
            .pipeline
            .connector
            .set("takeover.clean.stop", is_clean);
        let offset = json!({"event_serial_no": 1, "commit_lsn": legacy.commit(Row::First), "change_lsn": "NULL"});
        legacy.expect(&offset, &[&FIRST, &SECOND, &THIRD])?;
    }
    Ok(())
}

#[test]
fn the_offset_of_a_begin_or_an_end_already_names_the_next_row() -> Result<()> {
    for (transaction, events) in [(Row::Insert, None), (Row::First, Some(1))] {
        let mut legacy = Legacy::new()?;
        legacy
            .pipeline
            .connector
            .set("provide.transaction.metadata", true);
        let mut offset = legacy.offset(Row::Insert);
        offset["transaction_id"] = json!(legacy.commit(transaction));
        if let Some(events) = events {
            let table = format!(
                "transaction_data_collection_order_{}.{ACCOUNTS}",
                legacy.pipeline.schema
            );
            offset[table] = json!(events);
        }
        legacy.expect(&offset, &[&SECOND, &THIRD])?;
        assert_eq!(legacy.boundaries()?, ["BEGIN", "END 5", "BEGIN", "END 1"]);
    }
    Ok(())
}

#[test]
fn after_a_clean_stop_a_transaction_goes_on_counting() -> Result<()> {
    let mut legacy = Legacy::new()?;
    let Pipeline {
        connector, schema, ..
    } = &mut legacy.pipeline;
    connector
        .set("provide.transaction.metadata", true)
        .set("takeover.clean.stop", true);
    let table = format!("transaction_data_collection_order_{schema}.{ACCOUNTS}");
    let mut offset = legacy.offset(Row::UpdatedImage);
    offset["transaction_id"] = json!(legacy.commit(Row::Insert));
    offset[table] = json!(2);
    legacy.expect(&offset, &[&SECOND[2..], &THIRD])?;
    assert_eq!(legacy.boundaries()?, ["END 5", "BEGIN", "END 1"]);
    Ok(())
}

#[test]
fn an_interrupted_incremental_snapshot_is_made_up_for_in_any_mode() -> Result<()> {
    let mut legacy = Legacy::new()?;
    legacy.pipeline.connector.set("snapshot.mode", "no_data");
    let offset = legacy.snapshot_offset(Row::Third, "INCREMENTAL", true);
    let connector = legacy.expect(&offset, &[&["r3", "r4"], &THIRD])?;
    assert_one_complaint(&connector, &["signalled snapshot", "read anew"]);
    Ok(())
}

#[test]
fn under_exactly_once_it_takes_over_too() -> Result<()> {
    let mut legacy = Legacy::new()?;
    let worker = &mut legacy.pipeline.worker;
    worker
        .set("group.id", "workers")
        .set("exactly.once.source.support", "enabled");
    legacy
        .expect(&legacy.offset(Row::NewKey), &[&SECOND, &THIRD])
        .map(drop)
}
