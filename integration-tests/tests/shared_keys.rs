//! Rows that have one key in Kafka, and replace each other within a transaction.

use anyhow::Result;
use integration_tests::{Message, Pipeline};
use serde_json::Value as Json;

const TRANSFORMS: &str = "org.apache.kafka.connect.transforms";
const COLUMNS: &str = "ID INT NOT NULL PRIMARY KEY, CODE VARCHAR(5) NOT NULL, V INT";

fn set(pipeline: &mut Pipeline, settings: &[(&str, &str)]) {
    for (key, value) in settings {
        let value = value.replace("$S", &pipeline.schema);
        pipeline.connector.set(key, value.replace("$T", TRANSFORMS));
    }
}

/// Each record's operation and V, as `c2` or `d1`, and `t` for a tombstone.
fn story(pipeline: &Pipeline, topic: &str) -> Result<String> {
    let step = |record: &Message| {
        let event = record.value_json()?;
        let op = event["op"].as_str().or(event["__op"].as_str());
        let values = [&event["after"]["V"], &event["before"]["V"], &event["V"]];
        let value = values.into_iter().find(|it| !it.is_null());
        Ok(op.unwrap_or("t").to_owned() + &value.map(Json::to_string).unwrap_or_default())
    };
    let steps: Result<Vec<_>> = pipeline.broker.read(topic)?.iter().map(step).collect();
    Ok(steps?.join(" "))
}

/// Runs the statements as one transaction. `+` starts an insert's values, and `-` the V to delete.
fn commit(pipeline: &mut Pipeline, table: &str, statements: &[&str]) -> Result<()> {
    let sql = |statement: &&str| match statement.split_at(1) {
        ("+", values) => format!("INSERT INTO $S.{table} VALUES ({values})"),
        ("-", value) => format!("DELETE FROM $S.{table} WHERE V = {value}"),
        _ => format!("UPDATE $S.{table} SET {statement}"),
    };
    (pipeline.db2).transaction(&Vec::from_iter(statements.iter().map(sql)))
}

#[test]
fn a_key_of_message_key_columns_stays_while_a_row_that_took_it_does() -> Result<()> {
    let cases: [(&str, &[&str], &str); 6] = [
        ("REPLACED", &["+2, 'a', 2", "-1"], "r1 c2"),
        ("OTHER_KEY", &["+2, 'b', 2", "-1"], "r1 c2 d1 t"),
        ("BOTH_GO", &["+2, 'a', 2", "-1", "-2"], "r1 c2 d2 t"),
        (
            "MOVED_ON",
            &["+2, 'a', 2", "CODE = 'b' WHERE V = 1"],
            "r1 c2 c1",
        ),
        // The topic shows the row that goes, so the one that stays is sent again.
        (
            "RETIRED",
            &["+2, 'a', 2", "V = 3 WHERE V = 1", "-3"],
            "r1 c2 u3 u2",
        ),
        (
            "KEYLESS",
            &["+2, 'a', 2", "+3, 'a', 3", "-1", "-3"],
            "r1 c2 c3 u2",
        ),
    ];
    let mut pipeline = Pipeline::new()?;
    set(&mut pipeline, &[("message.key.columns", r"$S\..*:CODE")]);
    for (table, ..) in cases {
        let own_key = if table == "KEYLESS" {
            ""
        } else {
            "PRIMARY KEY"
        };
        pipeline.captured_table(table, &COLUMNS.replace("PRIMARY KEY", own_key))?;
        commit(&mut pipeline, table, &["+1, 'a', 1"])?;
    }
    pipeline.wait_for_capture()?;
    // Each change is a batch of its own.
    pipeline.connector.set("max.batch.size", 1);
    let mut connector = pipeline.start()?;
    for (table, statements, _) in cases {
        commit(&mut pipeline, table, statements)?;
    }
    pipeline.drain(&mut connector)?;
    for (table, _, expected) in cases {
        assert_eq!(
            story(&pipeline, &pipeline.topic(table))?,
            expected,
            "{table}"
        );
    }
    Ok(())
}

#[test]
fn each_target_goes_by_the_bytes_of_its_own_keys() -> Result<()> {
    let mut pipeline = Pipeline::new()?;
    pipeline.captured_table(
        "T",
        "AT TIMESTAMP(6) NOT NULL, N DECIMAL(20) NOT NULL, CODE VARCHAR(5) NOT NULL, V INT, PRIMARY KEY (AT, N)",
    )?;
    let targets = ["millis", "double", "masked", "rekeyed", "filtered"];
    pipeline.connector.set("targets", targets.join(","));
    for target in targets {
        set(
            &mut pipeline,
            &[(&format!("targets.{target}.table.include.list"), "$S.T")],
        );
    }
    set(
        &mut pipeline,
        &[
            ("message.key.collisions.allowed", "true"),
            ("targets.millis.time.precision.mode", "connect"),
            ("targets.double.decimal.handling.mode", "double"),
            ("targets.masked.transforms", "mask"),
            ("targets.masked.transforms.mask.type", "$T.MaskField$Key"),
            ("targets.masked.transforms.mask.fields", "AT,N"),
            ("targets.rekeyed.transforms", "flat,key"),
            (
                "targets.rekeyed.transforms.flat.type",
                "io.debezium.transforms.ExtractNewRecordState",
            ),
            (
                "targets.rekeyed.transforms.flat.delete.tombstone.handling.mode",
                "rewrite",
            ),
            ("targets.rekeyed.transforms.flat.add.fields", "op"),
            ("targets.rekeyed.transforms.key.type", "$T.ValueToKey"),
            ("targets.rekeyed.transforms.key.fields", "CODE"),
            ("targets.filtered.time.precision.mode", "connect"),
            ("targets.filtered.row.filter", "V <> 2"),
        ],
    );
    let row = |micros, last_digit, code, value| {
        format!(
            "+'2024-01-01-00.00.00.00000{micros}', 1000000000000000000{last_digit}, '{code}', {value}"
        )
    };
    commit(&mut pipeline, "T", &[&row(1, 1, 'a', 1)])?;
    pipeline.wait_for_capture()?;
    let mut connector = pipeline.start()?;
    commit(&mut pipeline, "T", &[&row(2, 1, 'b', 2), "-1"])?;
    commit(&mut pipeline, "T", &[&row(2, 2, 'b', 3), "-2"])?;
    pipeline.drain(&mut connector)?;

    assert_eq!(
        story(&pipeline, &pipeline.topic("T"))?,
        "r1 c2 d1 t c3 d2 t"
    );
    let topic = |target| format!("{}.{target}.{}.T", pipeline.name, pipeline.schema);
    let stories: Result<Vec<_>> = targets
        .iter()
        .map(|it| story(&pipeline, &topic(it)))
        .collect();
    let expected = [
        "r1 c2 c3 d2 t",
        "r1 c2 d1 t c3",
        "r1 c2 c3",
        "r1 c2 d1 c3",
        "r1 d1 t c3",
    ];
    assert_eq!(stories?, expected);
    Ok(())
}
