use serde_json::json;

use super::*;

const UNWRAP: &str = "ExtractNewRecordState";

/// Each step is a class and its options as `name=value`, with semicolons between them. An option
/// that starts with `/` is a key of the connector.
pub(super) fn chain(steps: &[&str]) -> Vec<(String, String)> {
    let names: Vec<_> = (0..steps.len()).map(|index| format!("t{index}")).collect();
    let mut pairs = vec![("transforms".to_owned(), names.join(","))];
    for (name, step) in names.iter().zip(steps) {
        for option in format!("type={step}").split("; ") {
            let (key, value) = option.split_once('=').unwrap();
            let key = key
                .strip_prefix('/')
                .map_or(format!("transforms.{name}.{key}"), str::to_owned);
            pairs.push((key, value.to_owned()));
        }
    }
    pairs
}

pub(super) fn borrowed(pairs: &[(String, String)]) -> Vec<(&str, &str)> {
    pairs
        .iter()
        .map(|(key, value)| (key.as_str(), value.as_str()))
        .collect()
}

pub(super) fn shop(steps: &[&str]) -> Shop {
    Shop::new(&borrowed(&chain(steps)), &stock())
}

fn value_after(step: &str) -> String {
    shop(&[UNWRAP, step])
        .create(&item(1, "pen"))
        .value()
        .to_owned()
}

#[test]
fn unwrapping_handles_deletes_in_each_mode() {
    let rewritten = r#"{"ID":1,"NAME":"pen","STOCK":null,"__deleted":"true"}"#;
    for (mode, expected) in [
        ("drop", &[][..]),
        ("tombstone", &["null"]),
        ("delete-to-tombstone", &["<none>"]),
        ("rewrite", &[rewritten]),
        ("rewrite-with-tombstone", &[rewritten, "<none>"]),
    ] {
        let mut shop = shop(&[&format!("{UNWRAP}; delete.tombstone.handling.mode={mode}")]);
        let sent = shop.delete(&item(1, "pen"));
        assert_eq!(sent.iter().map(Sent::value).collect::<Vec<_>>(), expected);
        assert_eq!(
            shop.formatter.counters().dropped_records as usize,
            2 - expected.len()
        );
    }
}

#[test]
fn unwrapping_adds_fields_and_headers() {
    let mut shop = shop(&[
        "ExtractNewRecordState; add.fields=op,source.table,db:base,id,before.NAME,nothing; \
        add.fields.prefix=_; add.headers=op,source.ts_ms,snapshot; \
        delete.tombstone.handling.mode=rewrite-with-tombstone",
    ]);
    let sent = shop.create(&item(1, "pen"));
    let expected = json!({
        "ID": 1, "NAME": "pen", "STOCK": null, "__deleted": "false",
        "_op": "c", "_source_table": "ITEMS", "_base": "SHOPDB", "_id": null, "_before_NAME": null,
    });
    assert_eq!(sent.value(), expected.to_string());
    let (time, marker) = ("__source_ts_ms=1700000000123", "__snapshot=<none>");
    assert_eq!(sent.own_headers(), ["__op=c", time, marker]);
    let tombstone = &shop.delete(&item(1, "pen"))[1];
    assert_eq!(tombstone.own_headers(), ["__op=d", time, marker, "__op=d"]);
}

#[test]
fn a_field_can_choose_the_topic_for_later_transforms() {
    let mut shop = shop(&[
        "ExtractNewRecordState; route.by.field=NAME",
        "RegexRouter; regex=(.*); replacement=to.$1",
    ]);
    for round in (0..1100).chain(0..2) {
        let name = format!("n{round}");
        assert_eq!(shop.create(&item(1, &name)).topic, format!("to.{name}"));
    }
    assert_eq!(shop.create(&item(1, " ")).topic, "to.shop.SALES.ITEMS");
    assert!(
        shop.refusal(&item(1, "a b"))
            .contains("the topic name that this change is routed to")
    );
}

#[test]
fn the_logical_router_renames_schemas_and_keeps_keys_apart() {
    let router = "ByLogicalTableRouter; topic.regex=shop\\.SALES\\..*; topic.replacement=all";
    let sent =
        shop(&[&format!("{router}; /value.converter.schemas.enable=true")]).delete(&item(1, "a"));
    assert_eq!(sent[0].json()["schema"]["name"], "all.Envelope");
    assert_eq!(sent[0].json()["schema"]["fields"][0]["name"], "all.Value");
    assert_eq!(sent[1].topic, "all");
    assert_eq!(
        sent[1].key(),
        r#"{"ID":1,"__dbz__physicalTableIdentifier":"shop.SALES.ITEMS"}"#
    );

    let key = |options| {
        shop(&[&format!("{router}; {options}")])
            .create(&item(1, "a"))
            .key()
            .to_owned()
    };
    assert_eq!(key("key.enforce.uniqueness=false"), r#"{"ID":1}"#);
    assert_eq!(
        key("key.field.name=t; key.field.regex=.*\\.(.*); key.field.replacement=$1"),
        r#"{"ID":1,"t":"ITEMS"}"#
    );
}

#[test]
fn fields_are_replaced_inserted_extracted_masked_and_cast() {
    for (step, expected) in [
        (
            "ReplaceField$Value; exclude=STOCK; renames=ID:id",
            r#"{"id":1,"NAME":"pen"}"#,
        ),
        ("ReplaceField$Value; whitelist=NAME", r#"{"NAME":"pen"}"#),
        (
            "InsertField$Value; static.field=s!; static.value=x; topic.field=t; timestamp.field=at",
            r#"{"ID":1,"NAME":"pen","STOCK":null,"t":"shop.SALES.ITEMS","at":null,"s":"x"}"#,
        ),
        ("ExtractField$Value; field=NAME", r#""pen""#),
        (
            "MaskField$Value; fields=NAME,STOCK",
            r#"{"ID":1,"NAME":"","STOCK":null}"#,
        ),
        (
            "MaskField$Value; fields=STOCK,NAME; replacement=9; replace.null.with.default=true",
            r#"{"ID":1,"NAME":"9","STOCK":9}"#,
        ),
        (
            "Cast$Value; spec=ID:string,STOCK:float64; replace.null.with.default=true",
            r#"{"ID":"1","NAME":"pen","STOCK":5.0}"#,
        ),
    ] {
        assert_eq!(value_after(step), expected, "{step}");
    }
    let nested = "ExtractField$Value; field=source.table; field.syntax.version=V2";
    assert_eq!(shop(&[nested]).create(&item(1, "a")).value(), r#""ITEMS""#);
    let whole = ["ExtractField$Key; field=ID", "Cast$Key; spec=string"];
    assert_eq!(shop(&whole).create(&item(1, "a")).key(), r#""1""#);
}

#[test]
fn a_transform_replaces_null_by_the_default_if_it_or_its_converter_is_told_to() {
    let (own, converters) = (
        "replace.null.with.default",
        "/value.converter.replace.null.with.default",
    );
    for (options, expected) in [
        (String::new(), "null"),
        (format!("; {own}=true"), "0"),
        (format!("; {converters}=true"), "0"),
        (format!("; {converters}=true; {own}=false"), "5"),
    ] {
        let value = value_after(&format!("MaskField$Value; fields=STOCK{options}"));
        assert_eq!(
            value,
            format!(r#"{{"ID":1,"NAME":"pen","STOCK":{expected}}}"#)
        );
    }
}

#[test]
fn timestamps_are_converted() {
    let table = items([Column::new(
        "AT",
        DataType::Timestamp { precision: 6 },
        true,
    )]);
    let row = [
        Value::Integer(1),
        Value::Timestamp(date(1970, 1, 3), time(0, 0, 2, 500_999_000_000)),
    ];
    let convert = "TimestampConverter$Value; field=AT; unix.precision=microseconds; target.type=";
    for (target, expected) in [
        (
            "string; format=dd MMM yy, ss.SSS",
            json!("03 Jan 70, 02.500"),
        ),
        ("unix", json!(172_802_500_000_i64)),
        ("Date", json!(2)),
        ("Time", json!(2500)),
        ("Timestamp", json!(172_802_500)),
    ] {
        let pairs = chain(&[UNWRAP, &format!("{convert}{target}")]);
        assert_eq!(
            Shop::new(&borrowed(&pairs), &table).create(&row).json()["AT"],
            expected
        );
    }
    let mut shop = shop(&[
        UNWRAP,
        "TimestampConverter$Value; field=NAME; target.type=Date; format=d.M.yyyy",
    ]);
    assert_eq!(shop.create(&item(1, "1.2.1970")).json()["NAME"], 31);
    assert!(
        shop.refusal(&item(1, "soon"))
            .contains("column NAME holds text that does not fit")
    );
}

#[test]
fn value_to_key_has_no_key_for_a_tombstone() {
    let mut shop = shop(&[UNWRAP, "ValueToKey; fields=NAME,ID"]);
    assert_eq!(
        shop.create(&item(1, "pen")).key(),
        r#"{"NAME":"pen","ID":1}"#
    );
    let error = shop
        .write(Operation::Delete {
            before: &item(1, "pen"),
        })
        .unwrap_err();
    assert!(error.remedy().contains("message.key.columns"));
}

#[test]
fn predicates_choose_the_records() {
    for (predicate, negate, kept) in [
        ("RecordIsTombstone", false, 2),
        ("RecordIsTombstone", true, 1),
        (
            "HasHeaderKey; /predicates.p.name=__debezium.newkey",
            false,
            1,
        ),
        ("TopicNameMatches; /predicates.p.pattern=.*ITEMS", false, 0),
        ("TopicNameMatches; /predicates.p.pattern=ITEMS", false, 3),
    ] {
        let class = "org.apache.kafka.connect.transforms.predicates";
        let filter = format!(
            "Filter; predicate=p; negate={negate}; /predicates=p; /predicates.p.type={class}.{predicate}"
        );
        assert_eq!(
            shop(&[&filter]).update(&item(1, "a"), &item(2, "a")).len(),
            kept,
            "{predicate}"
        );
    }
}

#[test]
fn transforms_meet_heartbeats_too() {
    let mut sink = Collected::default();
    let mut routed = shop(&[UNWRAP, "RegexRouter; regex=__(.*); replacement=$1"]);
    routed.formatter.heartbeat(&mut sink).unwrap();
    assert_eq!(sink.0[0].topic, "debezium-heartbeat.shop");
    let error = shop(&["ExtractField$Key; field=ID"])
        .formatter
        .heartbeat(&mut sink)
        .unwrap_err();
    assert!(
        error
            .cause()
            .ends_with("transform t0: there is no field ID, only serverName")
    );
}

#[test]
fn a_transform_hides_the_column_that_it_names() {
    let sent = shop(&[UNWRAP, "ReplaceField$Value; exclude=name,NAME"]).create(&item(1, "pen"));
    assert!(!sent.value().contains("pen"));
    for step in [
        "MaskField$Value; fields=NAME",
        "ReplaceField$Value; exclude=NAME",
    ] {
        assert!(!value_after(step).contains("pen"), "{step}");
    }
    let mut other_records = shop(&[UNWRAP, "ReplaceField$Value; exclude=TS_MS"]);
    other_records
        .formatter
        .heartbeat(&mut Collected::default())
        .unwrap();
}

#[test]
fn invalid_options_are_refused_by_key() {
    for (step, key, note) in [
        (
            "com.example.Shred; depth=3",
            "type",
            "`com.example.Shred` is a Java class",
        ),
        ("HoistField; field=f", "type", "`$Key` or `$Value`"),
        ("InsertHeader; header=h", "value.literal", "is missing"),
        (
            "HeaderToValue; fields=a,b; headers=h; operation=copy",
            "headers",
            "as many",
        ),
        (
            "HeaderFrom$Key; fields=a; headers=h",
            "operation",
            "one of move, copy",
        ),
        ("SetSchemaMetadata$Key", "schema.name", "is missing"),
        (
            "ChangeTopicCase; from=UPPER_UNDERSCORE; to=snake",
            "to",
            "LOWER_HYPHEN",
        ),
        (
            "TimezoneConverter; converted.timezone=Mars/Olympus",
            "converted.timezone",
            "not a time zone",
        ),
        (
            "TimezoneConverter; converted.timezone=+19:00",
            "converted.timezone",
            "not a time zone",
        ),
        (
            "TimezoneConverter; converted.timezone=UTC; include.list=a:b:c",
            "include.list",
            "not a rule",
        ),
        (
            "SchemaChangeEventFilter; schema.change.event.exclude.list=RENAME",
            "schema.change.event.exclude.list",
            "not one of CREATE",
        ),
        ("Cast; spec=int8", "type", "`$Key` or `$Value`"),
        ("Cast$Key; spec=ID:int128", "spec", "not one of int8"),
        (
            "RegexRouter; regex=a; replacement=$2",
            "replacement",
            "group 2",
        ),
        ("RegexRouter; replacement=b", "regex", "is missing"),
        (
            "Filter; predicate=p",
            "predicate",
            "not listed in predicates",
        ),
        ("Filter; negate=true", "negate", "no predicate"),
        (
            "InsertField$Value; offset.field=o",
            "offset.field",
            "no Kafka offset",
        ),
        ("ReplaceField$Value; renames=A", "renames", "OLD:NEW"),
        (
            "TimestampConverter$Key; target.type=string",
            "format",
            "is missing",
        ),
        (
            "TimestampConverter$Key; target.type=string; format=yyyyT",
            "format",
            "`T` is not a field",
        ),
        ("ReplaceField$Value; exlude=PIN", "exlude", "t0.exclude?"),
    ] {
        let problems = settings(&borrowed(&chain(&[step]))).err().unwrap();
        assert!(
            problems.contains(&format!("transforms.t0.{key}: ")),
            "{problems}"
        );
        assert!(problems.contains(note), "{problems}");
    }
}
