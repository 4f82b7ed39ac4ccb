//! The general path, and the transforms that depend on values. Numbers are from Debezium 3.7.1.

use super::transforms::{borrowed, chain};
use super::*;
use crate::{ChainTraits, Router};

const UNWRAP: &str = "ExtractNewRecordState";
const CHANGED: &str = "ExtractChangedRecordState; header.changed.name=c; header.unchanged.name=u";
/// Sends each record down the general path, and changes none.
const NO_LIMIT: &str = "EnforceRecordSize; max.bytes=99999999; min.field.size=0";
const BY_ID: &str = "PartitionRouting; partition.topic.num=7; partition.payload.fields=change.ID";

fn shop(steps: &[&str], table: &Table) -> Shop {
    Shop::new(&borrowed(&chain(steps)), table)
}

fn traits(steps: &[&str], table: &Table) -> ChainTraits {
    let settings = settings(&borrowed(&chain(steps))).unwrap().format;
    ChainTraits::of(&settings, table, &table.key)
}

#[test]
fn both_paths_write_the_same_bytes() {
    let table = items([
        Column::new("NAME", DataType::VarChar(20), true),
        with_default(Column::new("STOCK", DataType::SmallInt, true), "5"),
        Column::new(
            "PRICE",
            DataType::Decimal {
                precision: 9,
                scale: 2,
            },
            true,
        ),
        Column::new("RATE", DataType::DecFloat { digits: 16 }, true),
    ]);
    let price = Value::Decimal {
        unscaled: -1250,
        scale: 2,
    };
    let full = [
        Value::Integer(1),
        text("12"),
        Value::Integer(2),
        price,
        Value::DecFloat(b"1.50"),
    ];
    let empty = [
        Value::Integer(2),
        Value::Null,
        Value::Null,
        Value::Null,
        Value::Null,
    ];
    let lacking = [
        Value::Integer(2),
        text("3"),
        Value::Absent,
        price,
        Value::Null,
    ];
    let unwrap = "ExtractNewRecordState; delete.tombstone.handling.mode=rewrite-with-tombstone; \
        add.headers=op,before.STOCK; add.fields=commit_lsn";
    let chains: [&[&str]; 3] = [
        &[unwrap],
        &[
            unwrap,
            "Cast$Value; spec=NAME:int32",
            "MaskField$Value; fields=PRICE",
        ],
        &[
            BY_ID,
            UNWRAP,
            "ExtractField$Value; field=STOCK",
            "ExtractField$Key; field=ID",
        ],
    ];
    let text_converter = [(
        "value.converter",
        "org.apache.kafka.connect.storage.StringConverter",
    )];
    let converters: [&[_]; 4] = [
        &[("value.converter.schemas.enable", "true")],
        &[("value.converter.replace.null.with.default", "true")],
        &text_converter,
        &AVRO,
    ];
    for (steps, converter) in chains
        .iter()
        .flat_map(|it| converters.map(|other| (it, other)))
    {
        let [compiled, general] = [&[][..], &[NO_LIMIT]].map(|first| {
            let pairs = chain(&[first, steps].concat());
            let context = [("extended.headers.enabled", "false")];
            let mut shop = Shop::new(
                &[&borrowed(&pairs)[..], converter, &context].concat(),
                &table,
            );
            let mut sent = vec![shop.create(&full), shop.create(&empty), shop.create(&full)];
            sent.extend(shop.update(&full, &empty));
            sent.extend(shop.update(&empty, &empty));
            sent.extend(shop.delete(&full));
            let incomplete = shop.write(Operation::Create { after: &lacking });
            format!("{sent:#?} {:#?}", incomplete.map_err(|error| error.code()))
        });
        assert_eq!(compiled, general, "{steps:?} {converter:?}");
    }
}

#[test]
fn a_value_that_fails_on_the_general_path_names_its_row() {
    let mut shop = shop(&[NO_LIMIT, UNWRAP, "Cast$Value; spec=NAME:int32"], &stock());
    let error = shop
        .write(Operation::Create {
            after: &item(7, "pen"),
        })
        .unwrap_err();
    assert_eq!(error.code(), Code::Unwritable);
    assert!(
        error.cause().contains("key (ID=7)") && error.cause().contains("NAME holds text"),
        "{error}"
    );
    let invalid = [Value::Integer(8), Value::Text(b"\xFF"), Value::Null];
    assert!(
        shop.refusal(&invalid)
            .contains("column NAME holds text that is not valid UTF-8")
    );
}

#[test]
fn an_unknown_value_chooses_no_topic_on_either_path() {
    let routed = "ExtractNewRecordState; route.by.field=NAME";
    for steps in [&[routed][..], &[NO_LIMIT, routed]] {
        let table = items(["NAME", "NOTE"].map(|it| Column::new(it, DataType::VarChar(9), true)));
        let after = &[Value::Integer(1), Value::Absent, Value::Null];
        let written = shop(steps, &table).write(Operation::Create { after });
        assert_eq!(written.unwrap_err().code(), Code::Unwritable, "{steps:?}");
    }
}

#[test]
fn each_new_topic_is_introduced_before_its_first_record() {
    #[derive(Default)]
    struct Topics(Vec<String>, usize);
    impl RecordSink for Topics {
        fn send(&mut self, record: Record<'_>) -> Result<()> {
            self.1 += usize::from(self.0.iter().any(|it| it == record.topic));
            Ok(())
        }
        fn introduce(&mut self, topic: &str, _: &TableId, _: usize) {
            self.0.push(topic.to_owned());
        }
    }
    let pairs = chain(&[NO_LIMIT, "ExtractNewRecordState; route.by.field=NAME"]);
    let settings = settings(&borrowed(&pairs)).unwrap();
    let mut router = Router::new(&settings, |_| Ok(Registries::default())).unwrap();
    router.define_table(0, &stock(), &[0]).unwrap();
    let mut sink = Topics::default();
    for number in 0..3000 {
        let mut rows = Rows::default();
        rows.push_values(item(1, &format!("t{}", number / 2)));
        let change = Change {
            targets: Targets::ALL,
            unit_of_work: None,
            table: 0,
            commit: Lsn::new(1),
            intent: Some(Lsn::new(1)),
            time_ns: 0,
            operation: Operation::Create { after: rows.row(0) },
        };
        router.write(&change, &mut sink).unwrap();
    }
    // One is named again after the formatter has forgotten its topics.
    assert_eq!((sink.0.len(), sink.1), (1501, 3000));
}

#[test]
fn headers_list_the_fields_that_an_update_has_changed() {
    let mut shop = shop(&[CHANGED], &stock());
    let sent = shop.update(&item(1, "pen"), &item(1, "ink"));
    assert_eq!(
        sent[0].own_headers(),
        [r#"c=["NAME"]"#, r#"u=["ID","STOCK"]"#]
    );
    let sent = shop.update(&item(1, "pen"), &item(1, "pen"));
    assert_eq!(
        sent[0].own_headers(),
        ["c=[]", r#"u=["ID","NAME","STOCK"]"#]
    );
    let unknown = [Value::Integer(1), text("pen"), Value::Absent];
    let sent = shop.update(&unknown, &item(1, "pen"));
    assert_eq!(
        sent[0].own_headers(),
        [r#"c=["STOCK"]"#, r#"u=["ID","NAME"]"#]
    );
    for sent in [
        vec![shop.create(&item(1, "pen"))],
        shop.delete(&item(1, "pen")),
    ]
    .concat()
    {
        assert_eq!(sent.own_headers(), ["c=[]", "u=[]"]);
    }
}

#[test]
fn partitions_are_those_of_javas_hashes() {
    let decimal = |unscaled| {
        (
            DataType::Decimal {
                precision: 31,
                scale: 2,
            },
            Value::Decimal { unscaled, scale: 2 },
        )
    };
    let string = |it| (DataType::VarChar(99), text(it));
    let cases = [
        ((DataType::SmallInt, Value::Integer(-7)), [988_042, 973_459]),
        (
            (DataType::BigInt, Value::Integer(-5_000_000_000)),
            [18_633, 953_597],
        ),
        (
            (DataType::Boolean, Value::Boolean(true)),
            [989_280, 156_534],
        ),
        ((DataType::Real, Value::Real(1.5)), [532_359, 984_857]),
        ((DataType::Double, Value::Double(-0.1)), [617_492, 165_915]),
        (string("Zoë 😀 and sixteen more: é"), [971_980, 976_457]),
        (string("0123456789abcdeé"), [431_074, 753_120]),
        (string(""), [988_049, 630_062]),
        (
            (DataType::VarBinary(9), Value::Bytes(&[1, 254, 3])),
            [20_659, 960_776],
        ),
        (decimal(-1250), [949_301, 455_953]),
        (
            decimal(1_234_567_890_123_456_789_012_345_678),
            [424_526, 37_072],
        ),
        (
            (DataType::Date, Value::Date(date(2022, 1, 8))),
            [478_590, 393_833],
        ),
    ];
    for ((data_type, value), expected) in cases {
        for first in [&[][..], &[NO_LIMIT]] {
            let partitions = ["java", "murmur"].map(|hash| {
                let step = format!(
                    "io.debezium.transforms.partitions.PartitionRouting; partition.topic.num=1000003; \
                     partition.payload.fields=change.V,source.table; partition.hash.function={hash}; \
                     /time.precision.mode=connect"
                );
                let table = items([Column::new("V", data_type, true), Column::new("T", DataType::Char(1), true)]);
                let mut shop = shop(&[first, &[&*step]].concat(), &table);
                shop.create(&[Value::Integer(1), value, Value::Null]).partition
            });
            assert_eq!(partitions, expected.map(Some), "{value:?}");
        }
    }
}

/// Debezium leaves the tombstone to the key's hash.
#[test]
fn a_tombstone_goes_to_the_partition_of_its_delete() {
    let sent = shop(&[BY_ID], &stock()).delete(&item(12, "pen"));
    assert_eq!(
        Vec::from_iter(sent.iter().map(|it| it.partition)),
        [Some(5), Some(5)]
    );
}

#[test]
fn a_partition_field_that_is_null_or_missing_is_passed_over() {
    let mut shop = shop(
        &[&BY_ID.replace("change.ID", "change.NAME,change.id")],
        &stock(),
    );
    assert_eq!(shop.create(&item(1, "a")).partition, Some(97 % 7));
    assert_eq!(
        shop.create(&[Value::Integer(1), Value::Null, Value::Null])
            .partition,
        None
    );
    assert!(shop.warned(&["change.id"]) && !shop.warned(&["change.NAME"]));
}

#[test]
fn large_values_are_cut_where_debezium_cuts_them() {
    let table = items([
        Column::new("NOTE", DataType::Clob(9999), true),
        Column::new("SCAN", DataType::Blob(9999), true),
    ]);
    let step = "EnforceRecordSize; max.bytes=4000; min.field.size=100; compression.ratio=0.7; \
        /extended.headers.enabled=false";
    let mut shop = shop(&[step], &table);
    let (old, new, faces) = ("a".repeat(3000), "é".repeat(2000), "😀".repeat(2000));
    let after = [Value::Integer(1), text(&new), Value::Bytes(&[0; 900])];
    let event = shop.update(&item(1, &old), &after)[0].json();
    let length = |row: &str, field: &str| event[row][field].as_str().unwrap().chars().count();
    assert_eq!(
        (length("before", "NOTE"), length("after", "NOTE")),
        (1550, 1033)
    );
    assert_eq!(length("after", "SCAN"), 464_usize.div_ceil(3) * 4);
    assert_eq!(
        shop.create(&item(1, &new[..2000])).json()["after"]["NOTE"],
        new[..2000]
    );
    let event = shop.create(&item(1, &faces)).json();
    let cut = event["after"]["NOTE"].as_str().unwrap();
    assert!(!cut.is_empty() && cut.len() < faces.len() && faces.starts_with(cut));
}

#[test]
fn a_topic_is_compared_only_if_a_row_tells_its_record() {
    let documents = items([Column::new("NAME", DataType::Clob(99_999), true)]);
    let limit = "EnforceRecordSize; max.bytes=100";
    let by = |fields| BY_ID.replace("change.ID", fields);
    for step in [CHANGED, limit, BY_ID, &by("source.table,change.ID")] {
        assert_eq!(traits(&[step], &stock()), ChainTraits::default(), "{step}");
    }
    let why = |step: &str| traits(&[step], &documents).why_not_comparable.unwrap();
    assert!(why(limit).contains("transform t0"));
    for fields in ["change.NAME", "after.ID", "op", "source.ts_ms"] {
        assert!(why(&by(fields)).contains("partitions"), "{fields}");
    }
}
