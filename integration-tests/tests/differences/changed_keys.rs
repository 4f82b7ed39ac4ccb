//! The comparison after a table's key has changed.

use super::*;

fn with_changed_key<'a>(tables: &'a [&'a str]) -> Request<'a> {
    Request {
        key_changed: true,
        ..of(tables)
    }
}

/// A tombstone for each record that the table's topic holds now, in the order of the differences.
fn tombstones(pipeline: &Pipeline, table: &str) -> Result<Vec<String>> {
    let (topic, mut lines) = (pipeline.topic(table), Vec::new());
    for record in pipeline.records(table)? {
        let key = record.key.context("no key")?;
        lines.push(format!(
            "0 tombstone {topic} {} {}",
            record.partition,
            key.escape_ascii()
        ));
    }
    lines.sort();
    Ok(lines)
}

/// Makes the key a BIGINT, which changes its schema and not its content.
fn old_keys_get_tombstones_and_their_rows_are_sent(mut pipeline: Pipeline) -> Result<()> {
    pipeline
        .broker
        .create_topic(&pipeline.topic(ACCOUNTS), 3, &[])?;
    pipeline.execute("INSERT INTO $S.ACCOUNTS VALUES (2, 200), (3, 300)")?;
    pipeline.run_to_end()?;
    assert_eq!(
        find(&mut pipeline, with_changed_key(&[ACCOUNTS]))?,
        nothing()
    );
    unseen(
        &mut pipeline,
        ACCOUNTS,
        &["DELETE FROM $S.ACCOUNTS WHERE ID = 3"],
    )?;
    let same_bytes = find(&mut pipeline, with_changed_key(&[ACCOUNTS]))?;
    assert_eq!(same_bytes, (counted(0, 1, 0), vec!["0 delete i3".into()]));

    pipeline.execute("ALTER TABLE $S.ACCOUNTS ALTER COLUMN ID SET DATA TYPE BIGINT")?;
    assert_eq!(find(&mut pipeline, of(&[ACCOUNTS]))?, same_bytes);
    let mut expected = tombstones(&pipeline, ACCOUNTS)?;
    expected.extend(["0 row i1".into(), "0 row i2".into()]);
    assert_eq!(
        find(&mut pipeline, with_changed_key(&[ACCOUNTS]))?,
        (counted(2, 3, 0), expected)
    );
    Ok(())
}

#[test]
fn a_changed_key_is_compared_by_its_bytes_with_json_schemas() -> Result<()> {
    let mut pipeline = with_accounts(Pipeline::simulated()?)?;
    (pipeline.connector)
        .set("key.converter.schemas.enable", true)
        .set("value.converter.schemas.enable", true);
    old_keys_get_tombstones_and_their_rows_are_sent(pipeline)
}

#[test]
fn a_changed_key_is_compared_by_its_avro_schema_and_body() -> Result<()> {
    let (mut pipeline, registry) = (with_accounts(Pipeline::simulated()?)?, Registry::start()?);
    pipeline.use_avro(&registry.url());
    old_keys_get_tombstones_and_their_rows_are_sent(pipeline)
}

#[test]
fn keys_from_before_a_char_column_was_widened_get_tombstones() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table("T", "C CHAR(3) NOT NULL PRIMARY KEY")?;
    pipeline.execute("INSERT INTO $S.T VALUES ('a'), ('bcd')")?;
    pipeline.run_to_end()?;
    pipeline.execute("ALTER TABLE $S.T ALTER COLUMN C SET DATA TYPE CHAR(6)")?;
    let mut expected = tombstones(&pipeline, "T")?;
    expected.extend(["0 row ta     ".into(), "0 row tbcd   ".into()]);
    assert_eq!(
        find(&mut pipeline, with_changed_key(&["T"]))?,
        (counted(2, 2, 0), expected)
    );
    Ok(())
}

#[test]
fn a_table_is_compared_once_it_has_a_key_and_unless_a_row_with_a_null_in_it_differs() -> Result<()>
{
    let mut pipeline = Pipeline::simulated()?;
    pipeline.captured_table("T", "ID INTEGER, N INTEGER")?;
    pipeline.execute("INSERT INTO $S.T VALUES (1, 1)")?;
    pipeline.run_to_end()?;
    let impossible = |reason: &str| (Outcome::Impossible(reason.into()), Vec::new());
    assert_eq!(
        find(&mut pipeline, of(&["T"]))?,
        impossible("its records have no key")
    );

    pipeline.connector.set("message.key.columns", r".*\.T:ID");
    let keyed = find(&mut pipeline, with_changed_key(&["T"]))?;
    assert_eq!(keyed, (counted(1, 0, 0), vec!["0 row i1".into()]));
    pipeline.execute("INSERT INTO $S.T VALUES (NULL, 2)")?;
    let expected = impossible("a row differs that cannot be looked up by its key");
    assert_eq!(find(&mut pipeline, of(&["T"]))?, expected);
    Ok(())
}
