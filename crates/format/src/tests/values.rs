//! Every value comes from Db2: nothing stands in for one that is NULL, unknown or does not fit.

use serde_json::json;

use super::avro::decoded;
use super::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const SCHEMAS: Pairs<'_> = &[("value.converter.schemas.enable", "true")];
const WARN: Pairs<'_> = &[("event.converting.failure.handling.mode", "warn")];
const REWRITE: Pairs<'_> = &[
    ("transforms", "flat"),
    ("transforms.flat.type", "ExtractNewRecordState"),
    ("transforms.flat.delete.tombstone.handling.mode", "rewrite"),
];
const ONE: Value<'_> = Value::Integer(1);
const TWO: Value<'_> = Value::Integer(2);

/// `ID`, `BALANCE` and `FEE`, which has a default. None is nullable.
fn accounts() -> Table {
    items([
        Column::new("BALANCE", DataType::Integer, false),
        with_default(Column::new("FEE", DataType::Integer, false), "9"),
    ])
}

/// The payload of a value, under any converter but `StringConverter`.
fn payload(shop: &Shop, sent: &Sent) -> Json {
    match sent.value.as_deref() {
        Some([0, ..]) => decoded(shop, &sent.value),
        _ => (sent.json().get("payload").cloned()).unwrap_or_else(|| sent.json()),
    }
}

fn shops(more: Pairs<'_>, table: &Table) -> [Shop; 3] {
    [&[][..], SCHEMAS, &AVRO].map(|converter| Shop::new(&[converter, more].concat(), table))
}

#[test]
fn null_stays_null_in_every_converter_and_the_marker_keeps_its_default() {
    for mut shop in shops(&[], &stock()) {
        let sent = shop.create(&item(1, "pen"));
        let event = payload(&shop, &sent);
        assert_eq!(
            event["after"],
            json!({"ID": 1, "NAME": "pen", "STOCK": null})
        );
        assert_eq!(event["source"]["snapshot"], "false");
    }
}

#[test]
fn a_written_option_gives_debeziums_record() {
    let json = "value.converter.replace.null.with.default";
    let avro = "value.converter.ignore.default.for.nullables";
    let (replaced, kept) = (json!([5, "false"]), json!([null, null]));
    for (converter, option, expected) in [
        (&[][..], (json, "true"), &replaced),
        (&[], (json, "false"), &kept),
        (&AVRO, (avro, "false"), &replaced),
        (&AVRO, (avro, "true"), &kept),
    ] {
        let mut shop = Shop::new(&[converter, &[option]].concat(), &stock());
        let sent = shop.create(&item(1, "pen"));
        let event = payload(&shop, &sent);
        let found = json!([event["after"]["STOCK"], event["source"]["snapshot"]]);
        assert_eq!(found, *expected, "{option:?}");
    }
}

#[test]
fn a_null_in_a_key_is_another_key_than_the_default_also_in_headers() {
    let table = Table {
        key: vec![2],
        ..stock()
    };
    let keys = |pairs| {
        let sent = Shop::new(pairs, &table).update(&item(1, "a"), &[ONE, text("a"), TWO]);
        format!("{} {}", sent[0].key(), sent[2].own_headers()[0])
    };
    assert_eq!(
        keys(&[]),
        r#"{"STOCK":null} __debezium.oldkey={"STOCK":null}"#
    );
    let asked = [("key.converter.replace.null.with.default", "true")];
    assert_eq!(keys(&asked), r#"{"STOCK":5} __debezium.oldkey={"STOCK":5}"#);
}

#[test]
fn an_absent_column_is_left_out_and_the_next_record_has_it_again() {
    for more in [&[][..], REWRITE] {
        for mut shop in shops(more, &accounts()) {
            let mut row = |cells: Cells<'_>| {
                let sent = shop.create(cells);
                let event = payload(&shop, &sent);
                let row = event.get("after").unwrap_or(&event);
                [row.get("BALANCE").cloned(), row.get("FEE").cloned()]
            };
            let (one, two) = (Some(json!(1)), Some(json!(2)));
            assert_eq!(row(&[ONE, ONE, Value::Absent]), [one.clone(), None]);
            assert_eq!(row(&[ONE, Value::Absent, TWO]), [None, two.clone()]);
            assert_eq!(row(&[ONE, ONE, TWO]), [one, two]);
        }
    }
    let sent = Shop::new(SCHEMAS, &accounts()).create(&[ONE, ONE, Value::Absent]);
    assert!(!sent.value().contains("FEE"), "{}", sent.value());
}

#[test]
fn a_subjects_latest_schema_does_not_fill_an_absent_column() {
    let latest = [
        ("value.converter.auto.register.schemas", "false"),
        ("value.converter.use.latest.version", "true"),
    ];
    let mut first = Shop::new(&AVRO, &accounts());
    first.create(&[ONE; 3]);
    let mut shop = Shop::new(&[&AVRO[..], &latest].concat(), &accounts());
    shop.registry.0.lock().unwrap().schemas = first.registry.schemas();
    let refusal = shop.refusal(&[ONE, ONE, Value::Absent]);
    assert!(
        refusal.contains("column FEE has no known value"),
        "{refusal}"
    );
}

#[test]
fn unknown_old_values_are_left_out_of_before_which_in_avro_is_null() {
    let partial = json!({"ID": 1, "FEE": 2});
    let expected = [
        [partial.clone(), json!({"ID": 1})],
        [partial, json!({"ID": 1})],
        [Json::Null, Json::Null],
    ];
    for (mut shop, [old_row, old_key]) in shops(&[], &accounts()).into_iter().zip(expected) {
        let sent = shop.update(&[ONE, Value::Absent, TWO], &[ONE; 3]);
        let event = payload(&shop, &sent[0]);
        assert_eq!(event["before"], old_row);
        assert_eq!(event["after"], json!({"ID": 1, "BALANCE": 1, "FEE": 1}));

        let sent = shop.delete(&[ONE]);
        let event = payload(&shop, &sent[0]);
        assert_eq!((&event["op"], &event["before"]), (&json!("d"), &old_key));
        assert_eq!((sent.len(), &sent[1].value), (2, &None));
        // At most the key's and the value's.
        assert!(shop.registry.schemas().len() <= 2);
    }
}

#[test]
fn a_flattened_delete_of_a_bare_key_has_only_that_and_in_avro_is_a_tombstone() {
    let [mut plain, _, mut avro] = shops(REWRITE, &accounts());
    assert_eq!(
        plain.delete(&[ONE])[0].value(),
        r#"{"ID":1,"__deleted":"true"}"#
    );
    let sent = avro.delete(&[ONE]);
    assert_eq!((sent.len(), &sent[0].value), (1, &None));
    assert_eq!(decoded(&avro, &sent[0].key), json!({"ID": 1}));

    // Only the delete of a key change lacks anything.
    let added = [REWRITE, &[("transforms.flat.add.fields", "before.BALANCE")]].concat();
    let mut avro = Shop::new(&[&AVRO[..], &added].concat(), &accounts());
    for (after, records) in [([ONE; 3], 1), ([TWO; 3], 2)] {
        let sent = avro.update(&[ONE], &after);
        assert_eq!(sent.len(), records);
        assert_eq!(payload(&avro, &sent[records - 1])["__deleted"], "false");
    }
}

#[test]
fn an_unknown_value_never_makes_an_update_look_unchanged() {
    let mut shop = Shop::new(&[("skip.messages.without.change", "true")], &accounts());
    let (zero, default, absent) = (Value::Integer(0), Value::Integer(9), Value::Absent);
    for (before, after, records) in [
        ([ONE, zero, default], [ONE, zero, default], 0),
        ([ONE, absent, default], [ONE, zero, default], 1),
        ([ONE, zero, absent], [ONE, zero, default], 1),
        ([ONE, zero, absent], [ONE, zero, absent], 1),
        ([absent, zero, default], [ONE, zero, default], 1),
    ] {
        assert_eq!(shop.update(&before, &after).len(), records, "{before:?}");
    }
}

#[test]
fn an_unknown_value_is_never_a_key() {
    let table = Table {
        key: vec![0, 1],
        ..accounts()
    };
    let mut shop = Shop::new(WARN, &table);
    let error = shop.write(Operation::Update {
        before: Some(&[ONE, Value::Absent, ONE]),
        after: &[TWO; 3],
        old_key_taken: false,
    });
    let error = error.unwrap_err().to_string();
    assert!(
        error.contains("column BALANCE has no known value"),
        "{error}"
    );

    let rekey = [
        ("transforms", "flat,key"),
        ("transforms.key.type", "ValueToKey"),
        ("transforms.key.fields", "FEE"),
    ];
    let mut shop = Shop::new(&[&REWRITE[1..], &rekey].concat(), &accounts());
    let refusal = shop.refusal(&[ONE, ONE, Value::Absent]);
    assert!(
        refusal.contains("column FEE has no known value"),
        "{refusal}"
    );
}

#[test]
fn a_null_from_before_a_column_was_tightened_or_added_is_no_number() {
    for mut shop in shops(&[], &accounts()) {
        let sent = shop.create(&[ONE, Value::Null, Value::Null]);
        assert_eq!(
            payload(&shop, &sent)["after"],
            json!({"ID": 1, "BALANCE": null})
        );
        let sent = shop.update(&[ONE, Value::Null, Value::Null], &[ONE; 3]);
        let before = &payload(&shop, &sent[0])["before"];
        assert_eq!(*before, json!({"ID": 1, "BALANCE": null, "FEE": null}));
    }
}

#[test]
fn a_value_that_does_not_fit_follows_the_converting_mode() {
    let decimal = |precision, scale| DataType::Decimal { precision, scale };
    let number = |unscaled, scale| Value::Decimal { unscaled, scale };
    let stamp = |precision| DataType::Timestamp { precision };
    let (decfloat, big) = (DataType::DecFloat { digits: 34 }, Value::Integer(1 << 31));
    let last_day = Value::Timestamp(date(9999, 12, 31), time(0, 0, 0, 0));
    let double: Pairs<'_> = &[("decimal.handling.mode", "double")];
    let cast = |spec| {
        [
            ("transforms.t.type", "Cast$Value"),
            ("transforms.t.spec", spec),
        ]
    };
    let (to_int, to_float) = (cast("C:int32"), cast("C:float32"));
    let to_nanos: Pairs<'_> = &[
        ("time.precision.mode", "connect"),
        ("transforms.t.type", "TimestampConverter$Value"),
        ("transforms.t.field", "C"),
        ("transforms.t.target.type", "unix"),
        ("transforms.t.unix.precision", "nanoseconds"),
    ];
    for (data_type, value, options) in [
        (stamp(9), last_day, &[][..]),
        (DataType::SmallInt, Value::Integer(-32_769), &[]),
        (DataType::Integer, big, &[]),
        (DataType::Real, Value::Double(1e300), &[]),
        (decimal(5, 2), number(100_000, 2), &[]),
        (decimal(5, 2), number(1001, 3), &[]),
        (decfloat, Value::DecFloat(b"NaN"), &[]),
        (decfloat, Value::DecFloat(b"1E+400"), double),
        (decfloat, Value::DecFloat(b"-1E-400"), double),
        (DataType::BigInt, big, &to_int),
        (decimal(31, 0), number(1 << 70, 0), &to_int),
        (DataType::Double, Value::Double(1e300), &to_float),
        (stamp(3), last_day, to_nanos),
    ] {
        let has_transform = options.iter().any(|it| it.0 == "transforms.t.type");
        let chain = [("transforms", if has_transform { "flat,t" } else { "flat" })];
        let pairs = [SCHEMAS, &REWRITE[1..], &chain, options].concat();
        for nullable in [true, false] {
            let table = items([Column::new("C", data_type, nullable)]);
            let refusal = Shop::new(&pairs, &table).refusal(&[ONE, value]);
            assert!(refusal.contains("column C holds"), "{refusal}");

            let mut shop = Shop::new(&[&pairs, WARN].concat(), &table);
            let record = shop.create(&[ONE, value]).json();
            assert_eq!(record["payload"].get("C"), Some(&Json::Null), "{value:?}");
            assert_eq!(record["schema"]["fields"][1]["optional"], true);
            let counters = shop.formatter.counters();
            assert_eq!(counters.failed_values + counters.overflowed_timestamps, 1);
        }
    }
}

#[test]
fn a_number_is_written_whole_without_a_schema_and_a_key_never_becomes_null() {
    let table = items([Column::new("C", DataType::SmallInt, true)]);
    let row = [ONE, Value::Integer(70_000)];
    assert_eq!(
        Shop::new(&[], &table).create(&row).after(),
        r#"{"ID":1,"C":70000}"#
    );
    let keyed = Table {
        key: vec![1],
        ..table
    };
    let refusal = Shop::new(&[SCHEMAS, WARN].concat(), &keyed).refusal(&row);
    assert!(refusal.contains("outside the range"), "{refusal}");
}
