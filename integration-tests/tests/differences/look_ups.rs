//! Which key a table has, and reading its rows by that key.

use db2stream_model::{Key, Rows};

use super::*;

/// For each key that one statement answers, the row's last column as a key spells it.
fn look_up(pipeline: &Pipeline, table: &str, keys: &[&str]) -> Result<Vec<Option<String>>> {
    let (source, mut rows) = (load(pipeline, table, None)?, Rows::default());
    for key in keys {
        let row = Key::parse(key).and_then(|it| it.to_row(&source.table, &source.record_key));
        rows.push_row(row.context("no key")?.row(0));
    }
    let keys = Vec::from_iter(rows.iter());
    let found = source.look_up_many(&mut connect(pipeline)?, &keys, &source.read_columns)?;
    let last =
        |rows: Rows| Some(Key::of(rows.row(0), &[source.table.columns.len() - 1])?.to_string());
    Ok(found.into_iter().map(|rows| rows.and_then(last)).collect())
}

#[test]
fn many_keys_are_looked_up_by_their_exact_bytes_under_the_filter_and_in_bounded_memory()
-> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    let columns = "A INTEGER NOT NULL, B VARCHAR(3) NOT NULL, N INTEGER, PRIMARY KEY (A, B)";
    pipeline.captured_table("PAIRS", columns)?;
    pipeline.execute(
        "INSERT INTO $S.PAIRS VALUES (1, 'a', 10), (1, 'b ', 11), (2, 'a', 12), (3, 'a', -1)",
    )?;
    let table = format!("{}.PAIRS", pipeline.schema);
    (pipeline.connector)
        .set("row.filter.tables", &table)
        .set(&format!("row.filter.tables.{table}"), "N > 0");
    let keys = ["i2,ta", "i3,ta", "i1,tb", "i1,tb ", "i2,ta", "i9,tz"];
    let expected = [Some("i12"), None, None, Some("i11"), Some("i12"), None];
    assert_eq!(
        look_up(&pipeline, "PAIRS", &keys)?,
        expected.map(|it| it.map(String::from))
    );
    assert_eq!(
        look_up(&pipeline, "PAIRS", &["i1,ta"; 500])?,
        vec![Some("i10".into()); 64]
    );

    pipeline.execute(
        "CREATE TABLE $S.LARGE (ID INTEGER NOT NULL PRIMARY KEY, B BLOB(4M), N INTEGER)",
    )?;
    for id in (1..=4).map(Value::Integer) {
        let values = [id, Value::Bytes(&vec![7; 3 << 20]), id];
        (pipeline.db2).execute_with("INSERT INTO $S.LARGE VALUES (?, ?, ?)", &values)?;
    }
    let found = look_up(&pipeline, "LARGE", &["i4", "i9", "i1", "i3", "i2"])?;
    assert_eq!(found, [Some("i4".into()), None, Some("i1".into())]);
    Ok(())
}

#[test]
fn a_stored_key_stays_the_key_for_as_long_as_it_is_unique() -> Result<()> {
    let mut pipeline = Pipeline::simulated()?;
    pipeline.execute("CREATE TABLE $S.T (A INTEGER NOT NULL PRIMARY KEY, B INTEGER NOT NULL)")?;
    pipeline.execute("CREATE UNIQUE INDEX $S.OLD ON $S.T (B)")?;
    let key = |pipeline: &Pipeline, stored: &str| -> Result<_> {
        let source = load(pipeline, "T", Some(&[stored.into()]))?;
        Ok([source.table.key, source.record_key])
    };
    assert_eq!(key(&pipeline, "B")?, [[1], [1]]);
    assert_eq!(key(&pipeline, "DROPPED")?, [[0], [0]]);
    pipeline.execute("DROP INDEX $S.OLD")?;
    assert_eq!(key(&pipeline, "B")?, [[0], [0]]);
    Ok(())
}
