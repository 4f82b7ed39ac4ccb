//! Two keys never become one, nor two tables one topic, unless the settings ask for it.

use std::collections::HashSet;

use super::transforms::{borrowed, chain};
use super::*;
use crate::Router;

const ALLOWED: (&str, &str) = ("message.key.collisions.allowed", "true");
const STRINGS: (&str, &str) = (
    "key.converter",
    "org.apache.kafka.connect.storage.StringConverter",
);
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
    let strings = mode(STRINGS.0, STRINGS.1);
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
    let sent = Shop::new(&[("time.precision.mode", "nanoseconds")], &table)
        .create(&[Value::Integer(1), instant(1)]);
    assert_eq!(sent.key(), r#"{"ID":1,"AT":1704067200000000000}"#);
}

#[test]
fn hour_24_is_refused_where_it_could_be_another_rows_key() {
    let end_of = |day| Value::Timestamp(day, time(24, 0, 0, 0));
    let (end, stamp) = (
        end_of(date(2023, 12, 31)),
        DataType::Timestamp { precision: 6 },
    );
    let table = keyed_by(stamp);
    for mode in ["adaptive", "connect", "isostring"] {
        let mode = ("time.precision.mode", mode);
        let mut shop = Shop::new(&[mode], &table);
        let midnight = shop.create(&[instant(0)]).key;
        assert_eq!(
            Shop::new(&[mode, ALLOWED], &table).create(&[end]).key,
            midnight
        );
        let refusal = shop.refusal(&[end]);
        assert!(refusal.contains("column K holds hour 24") && refusal.contains(ALLOWED.0));
        assert!(shop.write(Operation::Delete { before: &[end] }).is_err());
        shop.create(&[end_of(date(9999, 12, 31))]);
    }
    let mut check = crate::ValueCheck::new(&settings(&[]).unwrap().format, &table, &[0]).unwrap();
    let mut rows = Rows::default();
    rows.push_values([end]);
    assert!(check.can_fail(0) && check.misfit(rows.row(0), 0).unwrap().is_fatal);

    let mut with_id = items([Column::new("AT", stamp, false)]);
    with_id.key = vec![0, 1];
    Shop::new(&[], &with_id).create(&[Value::Integer(1), end]);
}

#[test]
fn a_time_at_hour_24_keeps_its_own_key_or_is_refused() {
    let connect = "/time.precision.mode=connect";
    for (step, is_refused) in [
        ("ReplaceField$Key; renames=K:T".to_owned(), false),
        (
            format!(
                "ReplaceField$Key; renames=K:T; {connect}; /{}={}",
                STRINGS.0, STRINGS.1
            ),
            false,
        ),
        (format!("Cast$Key; spec=K:string; {connect}"), false),
        (
            format!("TimestampConverter$Key; field=K; target.type=string; format=HH:mm; {connect}"),
            true,
        ),
    ] {
        let mut shop = Shop::new(&borrowed(&chain(&[&step])), &keyed_by(DataType::Time));
        let start = shop.create(&[Value::Time(time(0, 0, 0, 0))]).key;
        let end = shop.write(Operation::Create {
            after: &[Value::Time(time(24, 0, 0, 0))],
        });
        assert_eq!(
            end.ok().map(|sent| sent[0].key != start),
            (!is_refused).then_some(true),
            "{step}"
        );
    }
}

#[test]
fn no_two_rows_share_a_key_under_string_converter() {
    let texts = [
        "",
        "1",
        "x",
        "x,",
        "x,B=1",
        "x,C=1",
        "1,C=1",
        "x,B=1,C=1",
        "x,A=1",
        "B=1",
    ];
    let (words, number) = (DataType::VarChar(20), DataType::Integer);
    // B and C, each with whether it is nullable, and whether any key must be refused.
    for (later, has_refusals) in [
        ([(words, false), (words, false)], true),
        ([(words, true), (words, true)], true),
        ([(number, true), (number, false)], true),
        ([(number, false), (words, false)], true),
        ([(number, false), (number, false)], false),
    ] {
        let kinds = [(words, false), later[0], later[1]];
        let columns = ["A", "B", "C"].into_iter().zip(kinds);
        let columns = columns.map(|(name, (kind, nullable))| Column::new(name, kind, nullable));
        let table = Table::new(TableId::new("S", "T"), columns.collect(), vec![0, 1, 2]);
        let [first, second, third] = kinds.map(|(kind, nullable)| {
            let mut values = match kind == words {
                true => texts.map(text).to_vec(),
                false => vec![Value::Integer(1), Value::Integer(2)],
            };
            values.extend(nullable.then_some(Value::Null));
            values
        });
        let (mut shop, mut keys, mut refused) = (Shop::new(&[STRINGS], &table), HashSet::new(), 0);
        for &a in &first {
            for (&b, &c) in second
                .iter()
                .flat_map(|b| third.iter().map(move |c| (b, c)))
            {
                match shop.write(Operation::Create { after: &[a, b, c] }) {
                    Ok(sent) => assert!(keys.insert(sent[0].key().to_owned()), "{}", sent[0].key()),
                    Err(error) => {
                        assert!(error.remedy().contains("JsonConverter"), "{error}");
                        assert!(![text("x,"), text("x,A=1")].contains(&a) || b != text("x"));
                        refused += 1;
                    }
                }
            }
        }
        assert_eq!(refused > 0, has_refusals, "{later:?}");
    }
    let mut led_by_id = items(["A", "B"].map(|name| Column::new(name, words, false)));
    led_by_id.key = vec![0, 1, 2];
    Shop::new(&[STRINGS], &led_by_id).create(&[Value::Integer(1), text("x,B=1"), text("")]);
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

#[test]
fn a_date_before_1970_keeps_its_day_in_headers() {
    let copy =
        "HeaderFrom$Key; fields=K; headers=day; operation=copy; /time.precision.mode=connect";
    let mut shop = Shop::new(&borrowed(&chain(&[copy])), &keyed_by(DataType::Date));
    let [old, new] = [date(1, 1, 1), date(1960, 5, 6)].map(|it| [Value::Date(it)]);
    let create = shop.update(&old, &new).remove(2);
    assert_eq!(
        create.own_headers(),
        [r#"__debezium.oldkey={"K":0001-01-01}"#, "day=1960-05-06"]
    );
}
