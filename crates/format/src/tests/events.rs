use db2stream_model::{SchemaChange, SchemaChangeKind, SnapshotMarker};
use serde_json::json;

use super::*;

fn ops(sent: &[Sent]) -> String {
    let op = |sent: &Sent| match sent.value {
        Some(_) => sent.json()["op"].as_str().unwrap().to_owned(),
        None => "-".to_owned(),
    };
    sent.iter().map(op).collect()
}

#[test]
fn the_formatter_can_move_to_a_thread() {
    let mut shop = Shop::new(&[], &stock());
    let sent = std::thread::spawn(move || shop.create(&item(1, "pen")));
    assert_eq!(sent.join().unwrap().topic, "shop.SALES.ITEMS");
}

#[test]
fn a_create_has_debeziums_envelope_and_the_commit_time() {
    let sent = Shop::new(&[], &stock()).create(&item(7, "pen"));
    let now = sent.json()["ts_ns"].as_i64().unwrap();
    let expected = json!({
        "before": null,
        "after": {"ID": 7, "NAME": "pen", "STOCK": null},
        "source": {
            "version": env!("CARGO_PKG_VERSION"), "connector": "db2", "name": "shop",
            "ts_ms": 1_700_000_000_123_i64, "snapshot": "false", "db": "SHOPDB", "sequence": null,
            "ts_us": 1_700_000_000_123_456_i64, "ts_ns": COMMIT_TIME_NS,
            "schema": "SALES", "table": "ITEMS",
            "change_lsn": "00000000:00000000:00000000000000ab",
            "commit_lsn": "00000000:00000000:0000000000000100",
        },
        "transaction": null, "op": "c", "ts_ms": now / 1_000_000, "ts_us": now / 1_000, "ts_ns": now,
    });
    assert_eq!(sent.value(), expected.to_string());
    assert!(now > COMMIT_TIME_NS);
    assert_eq!((sent.key(), sent.partition), (r#"{"ID":7}"#, None));
    let names: Vec<_> = sent
        .headers
        .iter()
        .map(|(name, _)| name.strip_prefix("__debezium.context.").unwrap())
        .collect();
    assert_eq!(
        names,
        ["connectorLogicalName", "taskId", "connectorName", "runId"]
    );
}

#[test]
fn a_snapshot_row_has_its_marker_and_is_never_skipped() {
    let mut shop = Shop::new(&[("skipped.operations", "c,u,d")], &stock());
    let (after, marker) = (&item(1, "pen")[..], SnapshotMarker::Last);
    let sent = shop.write(Operation::Read { after, marker }).unwrap();
    let source = &sent[0].json()["source"];
    assert_eq!(ops(&sent), "r");
    assert_eq!(
        (&source["snapshot"], &source["change_lsn"]),
        (&json!("last"), &Json::Null)
    );
}

#[test]
fn schemas_go_before_the_payload() {
    let sent =
        Shop::new(&[("key.converter.schemas.enable", "true")], &stock()).create(&item(7, ""));
    let fields = json!([{"type": "int32", "optional": false, "field": "ID"}]);
    let schema = json!({"type": "struct", "fields": fields, "optional": false, "name": "shop.SALES.ITEMS.Key"});
    assert_eq!(
        sent.key(),
        json!({"schema": schema, "payload": {"ID": 7}}).to_string()
    );
}

#[test]
fn a_key_change_is_delete_tombstone_create() {
    let mut shop = Shop::new(&[], &stock());
    let sent = shop.update(&item(1, "pen"), &item(2, "pen"));
    assert_eq!(ops(&sent), "d-c");
    let keys: Vec<_> = sent.iter().map(Sent::key).collect();
    assert_eq!(keys, [r#"{"ID":1}"#, r#"{"ID":1}"#, r#"{"ID":2}"#]);
    assert_eq!(sent[1].own_headers(), [r#"__debezium.newkey={"ID":2}"#]);
    assert_eq!(sent[2].own_headers(), [r#"__debezium.oldkey={"ID":1}"#]);

    let (before, after) = (&item(1, "pen")[..], &item(2, "pen")[..]);
    let taken = Operation::Update {
        before: Some(before),
        after,
        old_key_taken: true,
    };
    assert_eq!(ops(&shop.write(taken).unwrap()), "c");
}

#[test]
fn an_update_without_a_before_image_has_a_null_before() {
    let after = &item(1, "pen")[..];
    let update = Operation::Update {
        before: None,
        after,
        old_key_taken: false,
    };
    let sent = Shop::new(&[], &stock()).write(update).unwrap();
    assert_eq!(
        (ops(&sent).as_str(), &sent[0].json()["before"]),
        ("u", &Json::Null)
    );
}

#[test]
fn cells_that_make_the_same_key_are_no_key_change() {
    let mut table = items([Column::new(
        "RATE",
        DataType::DecFloat { digits: 16 },
        false,
    )]);
    table.key = vec![1];
    let row = |rate| [Value::Integer(1), Value::DecFloat(rate)];
    assert_eq!(
        ops(&Shop::new(&[], &table).update(&row(b"1.5"), &row(b"1.50"))),
        "u"
    );
    let mut as_text = Shop::new(&[("decimal.handling.mode", "string")], &table);
    assert_eq!(ops(&as_text.update(&row(b"1.5"), &row(b"1.50"))), "d-c");
}

#[test]
fn a_table_without_a_key_has_null_keys() {
    let mut shop = Shop::new(
        &[],
        &Table {
            key: Vec::new(),
            ..stock()
        },
    );
    assert_eq!(ops(&shop.update(&item(1, "a"), &item(2, "b"))), "u");
    let sent = shop.delete(&item(2, "b"));
    assert_eq!(
        (ops(&sent).as_str(), sent[0].key(), sent[1].key()),
        ("d-", "<none>", "<none>")
    );
}

#[test]
fn settings_leave_out_their_part_of_a_key_change() {
    for (setting, expected, skipped) in [
        (("skipped.operations", "c"), "d-", 1),
        (("skipped.operations", "d"), "c", 1),
        (("skipped.operations", "u"), "d-c", 0),
        (("tombstones.on.delete", "false"), "dc", 0),
    ] {
        let mut shop = Shop::new(&[setting], &stock());
        assert_eq!(ops(&shop.update(&item(1, "a"), &item(2, "a"))), expected);
        assert_eq!(shop.formatter.counters().skipped_operations, skipped);
    }
}

#[test]
fn only_updates_that_surely_change_nothing_are_skipped() {
    let pairs = [
        ("skip.messages.without.change", "true"),
        ("column.exclude.list", ".*\\.(ID|NAME)"),
    ];
    let mut shop = Shop::new(&pairs, &stock());
    assert_eq!(ops(&shop.update(&item(1, "a"), &item(1, "b"))), "");
    assert_eq!(ops(&shop.update(&item(1, "a"), &item(2, "a"))), "d-c");
    assert_eq!(
        shop.formatter.counters().to_string(),
        "updates without a change: 1"
    );

    let mut shop = Shop::new(
        &pairs,
        &items([Column::new("DOC", DataType::Clob(99), true)]),
    );
    let row = [Value::Integer(1), Value::Unavailable];
    assert_eq!(ops(&shop.update(&row, &row)), "u");
}

#[test]
fn a_bad_value_stops_the_whole_change_unless_the_user_says_otherwise() {
    let broken = [Value::Integer(2), Value::Text(b"caf\xE9"), Value::Null];
    let (before, after) = (&item(1, "cafe")[..], &broken[..]);
    let change = Operation::Update {
        before: Some(before),
        after,
        old_key_taken: false,
    };
    let metadata = ("provide.transaction.metadata", "true");

    let mut shop = Shop::new(&[metadata], &stock());
    let error = shop.write(change).unwrap_err();
    assert!(error.is_permanent());
    assert_eq!(
        error.cause(),
        "table SALES.ITEMS, key (ID=2), in change 00000000:00000000:00000000000000ab of commit \
         00000000:00000000:0000000000000100: column NAME holds text that is not valid UTF-8"
    );
    assert_eq!(shop.formatter.transaction(), None);

    for mode in ["warn", "skip"] {
        let mut shop = Shop::new(
            &[("event.processing.failure.handling.mode", mode), metadata],
            &stock(),
        );
        assert!(shop.write(change).unwrap().is_empty());
        assert_eq!(shop.formatter.counters().failed_changes, 1);

        let mut shop = Shop::new(
            &[("event.converting.failure.handling.mode", mode)],
            &stock(),
        );
        assert_eq!(
            shop.create(&broken).after(),
            r#"{"ID":2,"NAME":null,"STOCK":null}"#
        );
        assert_eq!(shop.formatter.counters().failed_values, 1);
    }
}

#[test]
fn a_table_can_be_defined_anew() {
    let mut shop = Shop::new(&[], &items([]));
    assert_eq!(shop.create(&item(1, "pen")).after(), r#"{"ID":1}"#);
    shop.formatter.define_table(0, &stock(), &[1, 0]).unwrap();
    assert_eq!(
        shop.create(&item(1, "pen")).key(),
        r#"{"NAME":"pen","ID":1}"#
    );
    assert!(shop.formatter.define_table(0, &stock(), &[3]).is_err());
    shop.slot = 4;
    assert!(shop.refusal(&[]).contains("before it was defined"));
}

#[test]
fn a_heartbeat_names_the_server() {
    let mut sink = Collected::default();
    Shop::new(&[], &stock())
        .formatter
        .heartbeat(&mut sink)
        .unwrap();
    let beat = &sink.0[0];
    assert_eq!(
        (beat.topic.as_str(), beat.partition),
        ("__debezium-heartbeat.shop", Some(0))
    );
    assert_eq!(
        (beat.key(), beat.headers.len()),
        (r#"{"serverName":"shop"}"#, 0)
    );
    assert!(beat.json()["ts_ms"].as_i64().unwrap() > COMMIT_TIME_NS / 1_000_000);
}

#[test]
fn schema_changes_and_history_describe_the_table() {
    let created = SchemaChange {
        kind: SchemaChangeKind::Create,
        commit: Lsn::new(9),
        snapshot: Some(SnapshotMarker::True),
        time_ns: COMMIT_TIME_NS,
    };
    let dropped = SchemaChange {
        kind: SchemaChangeKind::Drop,
        snapshot: None,
        ..created
    };
    let mut sink = Collected::default();
    let mut quiet = Shop::new(&[("include.schema.changes", "false")], &stock()).formatter;
    quiet.schema_change(0, &created, &mut sink).unwrap();
    assert!(sink.0.is_empty());

    let mut formatter = Shop::new(&[], &stock()).formatter;
    formatter.schema_change(0, &created, &mut sink).unwrap();
    formatter.schema_change(0, &dropped, &mut sink).unwrap();
    let (create, drop) = (&sink.0[0], sink.0[1].json());
    assert_eq!((create.topic.as_str(), create.partition), ("shop", Some(0)));
    assert_eq!(create.key(), r#"{"databaseName":"SHOPDB"}"#);
    let column = json!({
        "name": "STOCK", "jdbcType": 5, "nativeType": null, "typeName": "SMALLINT",
        "typeExpression": "SMALLINT", "charsetName": null, "length": 5, "scale": 0, "position": 3,
        "optional": true, "autoIncremented": false, "generated": false, "comment": null,
        "defaultValueExpression": "5", "enumValues": null,
    });
    assert!(create.value().contains(&column.to_string()));
    assert_eq!(
        drop["tableChanges"],
        json!([{"type": "DROP", "id": r#""SALES"."ITEMS""#, "table": null}])
    );
    assert_eq!(
        (&drop["databaseName"], &drop["ddl"]),
        (&json!(""), &json!("N/A"))
    );

    let history = |change| serde_json::from_str::<Json>(&quiet.history_record(0, change).unwrap());
    let first = history(&created).unwrap();
    assert_eq!(first["position"]["snapshot"], "INITIAL");
    assert_eq!(
        first["tableChanges"][0]["table"]["primaryKeyColumnNames"],
        json!(["ID"])
    );
    assert_eq!(
        first["tableChanges"][0]["table"]["columns"][1].get("scale"),
        None
    );
    assert_eq!(history(&dropped).unwrap()["position"]["change_lsn"], "NULL");
}

#[test]
fn a_record_that_is_too_large_stops_or_is_left_out_alone() {
    let huge = "x".repeat(MAX_VALUE);
    let refusal = Shop::new(&[], &stock()).refusal(&item(3, &huge));
    assert!(refusal.starts_with("table SALES.ITEMS, key (ID=3), in change"));
    assert!(refusal.contains("the record is too large. Raise the limit."));

    let mut shop = Shop::new(
        &[("event.processing.failure.handling.mode", "warn")],
        &stock(),
    );
    assert_eq!(ops(&shop.delete(&item(3, &huge))), "-");
    assert_eq!(shop.formatter.counters().oversized_records, 1);
}
