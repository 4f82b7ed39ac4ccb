//! Two keys never become one, nor two tables one topic, unless the settings ask for it.

use super::transforms::{borrowed, chain};
use super::*;
use crate::Router;

const ALLOWED: (&str, &str) = ("message.key.collisions.allowed", "true");
const DOUBLE: (&str, &str) = ("decimal.handling.mode", "double");

fn keyed_by(data_type: DataType) -> Table {
    let columns = vec![Column::new("K", data_type, false)];
    Table::new(TableId::new("SALES", "ITEMS"), columns, vec![0])
}

fn decimal(unscaled: i128, scale: u8) -> Value<'static> {
    Value::Decimal { unscaled, scale }
}

fn instant(picosecond: u64) -> Value<'static> {
    Value::Timestamp(date(2024, 1, 1), time(0, 0, 0, picosecond))
}

#[test]
fn only_a_key_that_really_rounds_is_refused() {
    let mode = |key: &str, value: &str| vec![(key.to_owned(), value.to_owned())];
    let (double, connect) = (
        mode(DOUBLE.0, DOUBLE.1),
        mode("time.precision.mode", "connect"),
    );
    let cast = |target| chain(&[&format!("Cast$Key; spec=K:{target}")]);
    let to_date = chain(&["TimestampConverter$Key; field=K; target.type=Date"]);
    let number = |precision, scale| DataType::Decimal { precision, scale };
    let timestamp = |precision| DataType::Timestamp { precision };
    let (int, big) = (Value::Integer, 12_345_678_901_234_567_000);
    let strings = mode(
        "key.converter",
        "org.apache.kafka.connect.storage.StringConverter",
    );
    let connect_strings = [connect.clone(), strings].concat();
    let cases = [
        (
            &connect_strings,
            timestamp(3),
            instant(0),
            instant(1_000_000_000),
        ),
        (&double, number(20, 0), decimal(big, 0), decimal(big + 1, 0)),
        (
            &double,
            DataType::DecFloat { digits: 34 },
            Value::DecFloat(b"0.10"),
            Value::DecFloat(b"0.100000000000000000001"),
        ),
        (&connect, timestamp(6), instant(0), instant(1_000_000)),
        (&vec![], timestamp(12), instant(1_000), instant(1_001)),
        (&cast("int64"), number(9, 1), decimal(10, 1), decimal(15, 1)),
        (
            &cast("float32"),
            DataType::Integer,
            int(1 << 24),
            int((1 << 24) + 1),
        ),
        (&cast("boolean"), DataType::Integer, int(1), int(2)),
        (&cast("int32"), DataType::VarChar(5), text("7"), text("007")),
        (&to_date, timestamp(3), instant(0), instant(1_000_000_000)),
    ];
    for (pairs, data_type, exact, rounded) in cases {
        let (mut pairs, table) = (borrowed(pairs), keyed_by(data_type));
        let mut shop = Shop::new(&pairs, &table);
        let key = shop.create(&[exact]).key;
        let refusal = shop.refusal(&[rounded]);
        assert!(
            refusal.contains("column K") && refusal.contains(ALLOWED.0),
            "{refusal}"
        );
        assert!(
            shop.write(Operation::Delete { before: &[rounded] })
                .is_err()
        );

        pairs.push(ALLOWED);
        assert_eq!(
            Shop::new(&pairs, &table).create(&[rounded]).key,
            key,
            "{pairs:?}"
        );
    }
}

#[test]
fn a_key_may_round_where_its_other_columns_tell_the_rows_apart() {
    let mut table = items([Column::new(
        "AT",
        DataType::Timestamp { precision: 12 },
        false,
    )]);
    table.key = vec![0, 1];
    let sent = Shop::new(&[], &table).create(&[Value::Integer(1), instant(1)]);
    assert_eq!(sent.key(), r#"{"ID":1,"AT":1704067200000000000}"#);
}

fn define(pairs: &[(&str, &str)], tables: &[Table]) -> Result<()> {
    let mut router = Router::new(&settings(pairs).unwrap(), |_| Ok(Registries::default()))?;
    let mut slots = tables.iter().enumerate();
    slots.try_for_each(|(slot, table)| router.define_table(slot, table, &table.key))
}

#[test]
fn a_masked_key_is_refused_before_any_row() {
    let by_name = |rule| format!("ValueToKey; fields=NAME; /{rule}=.*NAME");
    let (unwrap, hash) = ("ExtractNewRecordState", "column.mask.hash.MD5.with.salt.s");
    for (steps, length, is_refused) in [
        (&["MaskField$Key; fields=ID"][..], 9, true),
        (&[unwrap, &by_name("column.mask.with.3.chars")], 9, true),
        (&[unwrap, &by_name(hash)], 9, true),
        (&[unwrap, &by_name(hash)], 32, false),
        (&[unwrap, "ValueToKey; fields=NAME"], 9, false),
    ] {
        let tables = [items([Column::new(
            "NAME",
            DataType::VarChar(length),
            false,
        )])];
        let pairs = chain(steps);
        let mut pairs = borrowed(&pairs);
        let refusal = define(&pairs, &tables).err();
        let is_about_keys = refusal.map(|error| error.cause().contains("would get one key"));
        assert_eq!(is_about_keys, is_refused.then_some(true), "{steps:?}");
        pairs.push(ALLOWED);
        define(&pairs, &tables).unwrap();
    }
}

#[test]
fn two_tables_share_a_topic_only_if_asked() {
    let naming = |name| {
        let class = format!("io.debezium.schema.{name}TopicNamingStrategy");
        vec![("topic.naming.strategy".to_owned(), class)]
    };
    let route = |to| {
        chain(&[&format!(
            r"RegexRouter; regex=shop\.(\w+)\.(.*); replacement={to}"
        )])
    };
    let allowed = vec![(ALLOWED.0.to_owned(), ALLOWED.1.to_owned())];
    let long = ["1", "2"].map(|end| format!("{}.{}{end}", "S".repeat(128), "T".repeat(127)));
    let (shared, dots) = (Some("share topic"), Some("a dot for an underscore"));
    for (pairs, names, expected) in [
        (vec![], ["S.A$", "S.A#"], shared),
        (vec![], [&long[0], &long[1]], shared),
        (naming("Default"), ["S.A", "T.A"], shared),
        (route("$2"), ["S.A$", "S.A#"], shared),
        (vec![], ["S.A_B", "S_A.B"], dots),
        (allowed.clone(), ["S.A_B", "S_A.B"], dots),
        (vec![], ["S.A", "S.a"], None),
        (vec![], ["S.A", "S.A"], None),
        (naming("SchemaUnicode"), ["S.A$", "S.A#"], None),
        (route("$2"), ["S.A", "T.A"], None),
        (route("all"), ["S.A$", "S.A#"], None),
        (allowed, ["S.A$", "S.A#"], None),
    ] {
        let tables = names.map(|name| {
            let (schema, name) = name.split_once('.').unwrap();
            let id = TableId::new(schema, name);
            Table { id, ..stock() }
        });
        match (define(&borrowed(&pairs), &tables), expected) {
            (Ok(()), None) => {}
            (Err(error), Some(words)) => {
                assert!(error.cause().contains(words), "{error}");
                assert_eq!(error.tables(), tables.map(|table| table.id));
            }
            (outcome, _) => panic!("{names:?} under {pairs:?}: {outcome:?}"),
        }
    }
}

#[test]
fn a_date_before_1970_that_is_cast_to_a_string_keeps_its_day() {
    let pairs = chain(&["Cast$Key; spec=K:string; /time.precision.mode=connect"]);
    let mut shop = Shop::new(&borrowed(&pairs), &keyed_by(DataType::Date));
    let sent = shop.create(&[Value::Date(date(1960, 5, 6))]);
    assert_eq!(sent.key(), r#"{"K":"1960-05-06"}"#);
}
