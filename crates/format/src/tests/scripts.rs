//! Scripts in a chain. `transform/script/tests.rs` has the two languages.

use serde_json::json;

use super::transforms::{borrowed, chain};
use super::*;
use crate::Router;

pub(super) const GROOVY_FILTER: &str = "io.debezium.transforms.Filter; language=jsr223.groovy";
pub(super) const ROUTER: &str =
    "io.debezium.transforms.ContentBasedRouter; language=jsr223.graal.js";
pub(super) const TOKENS: &str = "db2stream.Script; secrets.k=0123456789abcdef; \
    script=const transformField = (v) => hmac('k', v).slice(0, 16)";
/// Of `pen` and of `1`, from `openssl dgst -sha256 -hmac 0123456789abcdef`.
pub(super) const PEN: &str = "5ed1f36b280d8472";
const ONE: &str = "6f51b61a3db920f1";

fn shop_of(table: &Table, steps: &[&str]) -> Shop {
    Shop::new(&borrowed(&chain(steps)), table)
}

fn shop(steps: &[&str]) -> Shop {
    shop_of(&stock(), steps)
}

pub(super) fn on_records(body: &str) -> String {
    format!("db2stream.Script; script=function transform(r) {{ {body} }}")
}

fn count(shop: &mut Shop, after: Cells<'_>) -> usize {
    shop.write(Operation::Create { after }).unwrap().len()
}

/// What stops the connector before its first row, or at it.
fn refusal(steps: &[&str]) -> String {
    let pairs = chain(steps);
    let settings = settings(&borrowed(&pairs)).unwrap();
    let mut router = Router::new(&settings, |_| Ok(Registries::default())).unwrap();
    let defined = router.define_table(0, &stock(), &stock().key);
    match defined.and_then(|_| router.unmatched_column_patterns()) {
        Err(error) => error.to_string(),
        Ok(_) => shop(steps).refusal(&item(1, "pen")),
    }
}

#[test]
fn a_filter_keeps_what_is_true_and_treats_tombstones_as_it_is_told() {
    for (options, of_first, of_second) in [
        ("", 2, 1),
        ("; null.handling.mode=drop", 1, 0),
        ("; null.handling.mode=evaluate", 2, 0),
        (
            "; null.handling.mode=drop; topic.regex=shop.SALES.ITEM",
            2,
            2,
        ),
    ] {
        let mut shop = shop(&[&format!("{GROOVY_FILTER}; condition=key.ID == 1{options}")]);
        let counts = [1, 2].map(|id| shop.delete(&item(id, "pen")).len());
        assert_eq!(counts, [of_first, of_second], "{options}");
        let dropped = shop.formatter.counters().dropped_records as usize;
        assert_eq!(dropped, 4 - of_first - of_second);
    }
}

#[test]
fn a_condition_sees_null_unless_the_default_is_asked_for() {
    for (option, kept) in [
        ("", 1),
        ("; replace.null.with.default=true", 0),
        ("; /value.converter.replace.null.with.default=true", 0),
    ] {
        let step = format!("{GROOVY_FILTER}; condition=value.after.STOCK == null{option}");
        assert_eq!(
            count(&mut shop(&[&step]), &item(1, "pen")),
            kept,
            "{option}"
        );
    }
}

#[test]
fn a_router_names_the_topic_or_keeps_it_and_the_chain_goes_on() {
    let route = format!("{ROUTER}; topic.expression=value.after.ID > 1 ? value.after.NAME : null");
    let mut shop = shop(&[&route, "RegexRouter; regex=ink; replacement=inks"]);
    assert_eq!(shop.create(&item(1, "pen")).topic, "shop.SALES.ITEMS");
    assert_eq!(shop.create(&item(2, "pen")).topic, "pen");
    assert_eq!(shop.create(&item(2, "ink")).topic, "inks");
    let refusal = shop.refusal(&item(2, "no topic"));
    assert!(refusal.contains("does not allow") && !refusal.contains("no topic"));
}

#[test]
fn a_script_that_fails_stops_or_is_reported_and_drops_nothing_silently() {
    for (step, cause) in [
        (
            format!("{GROOVY_FILTER}; condition=value.before.ID == 1"),
            ".ID to null",
        ),
        (
            format!("{GROOVY_FILTER}; condition=value.after.id == 1"),
            "no such field",
        ),
        (
            format!("{GROOVY_FILTER}; condition=value.after.STOCK"),
            "gives null",
        ),
        (
            format!("{ROUTER}; topic.expression=key.ID"),
            "gives a number",
        ),
        (on_records(""), "gives undefined, and no record"),
        (on_records("throw new Error(r.value.after.NAME)"), "hidden"),
        (on_records("r.rows[0].NEW = 1;return r"), "field NEW"),
        (on_records("delete r.rows[0].NAME;return r"), "drop.fields"),
        (
            on_records("r.rows[0].STOCK = 40000;return r"),
            "field STOCK, of type int16",
        ),
        (
            on_records("r.rows[0].STOCK = 1.5;return r"),
            "field STOCK, of type int16",
        ),
        (on_records("r.headers.n = 1;return r"), "new header"),
    ] {
        let refusal = shop(&[&step]).refusal(&item(1, "quill"));
        assert!(
            refusal.contains(cause) && refusal.contains("transform t0"),
            "{refusal}"
        );
        let mut reporting = shop(&[&step]);
        reporting.formatter.set_dead_letter_topic(Some("dead"));
        let sent = reporting.create(&item(1, "quill"));
        assert_eq!(sent.topic, "dead");
        assert!(!refusal.contains("quill") && !sent.value().contains("quill"));
    }
}

#[test]
fn an_error_does_not_show_a_key_that_is_hidden() {
    let failing = format!("{GROOVY_FILTER}; condition=value.before.ID == 1");
    assert!(
        shop(&[&failing])
            .refusal(&item(4711, "pen"))
            .contains("ID=4711")
    );
    for hiding in [
        format!("{TOKENS}; fields=ID:string"),
        "MaskField$Key; fields=ID; /message.key.collisions.allowed=true".into(),
    ] {
        let refusal = shop(&[&failing, &hiding]).refusal(&item(4711, "pen"));
        assert!(refusal.contains("ID=[hidden]"), "{refusal}");
    }
}

#[test]
fn a_field_is_tokenised_in_both_rows_the_key_the_tombstone_and_the_headers() {
    let mut shop = shop(&[&format!("{TOKENS}; fields=ID:string,NAME")]);
    let row = json!({"ID": ONE, "NAME": PEN, "STOCK": null});
    let key = format!(r#"{{"ID":"{ONE}"}}"#);
    let update = shop.update(&item(1, "pen"), &item(1, "pen")).remove(0);
    assert_eq!(
        (&update.json()["before"], &update.json()["after"]),
        (&row, &row)
    );
    let sent = shop.update(&item(1, "pen"), &item(2, "pen"));
    assert_eq!([update.key(), sent[0].key(), sent[1].key()], [&key; 3]);
    let headers = sent[2].own_headers().concat();
    assert!(
        headers.contains("oldkey") && headers.contains(ONE),
        "{headers}"
    );
    let nameless = shop.create(&[Value::Integer(1), Value::Null, Value::Null]);
    assert_eq!(nameless.json()["after"]["NAME"], Json::Null);
}

#[test]
fn a_tombstone_gets_no_clear_value_through_the_headers_of_its_delete() {
    let unwrap = "ExtractNewRecordState; add.headers=before.NAME; \
        delete.tombstone.handling.mode=rewrite-with-tombstone";
    let sent = shop(&[&format!("{TOKENS}; fields=NAME"), unwrap]).delete(&item(1, "pen"));
    assert!(sent[0].own_headers().concat().contains(PEN));
    assert!(!sent[1].own_headers().concat().contains("pen"));
}

#[test]
fn a_field_is_tokenised_in_the_arrays_of_an_expanded_outbox_payload() {
    let text_column = |name| Column::new(name, DataType::VarChar(99), false);
    let table = items(["aggregatetype", "aggregateid", "payload"].map(text_column));
    let outbox = "io.debezium.transforms.outbox.EventRouter; table.field.event.id=ID; \
        table.expand.json.payload=true";
    let payload = text(r#"{"lines":[{"name":"pen"},{"name":"1"}],"tags":["pen"]}"#);
    let row = [Value::Integer(1), text("order"), text("7"), payload];
    let sent = shop_of(&table, &[outbox, &format!("{TOKENS}; fields=name,tags")]).create(&row);
    assert_eq!(
        sent.json(),
        json!({"lines": [{"name": PEN}, {"name": ONE}], "tags": [PEN]})
    );
    let refusal = shop_of(&table, &[outbox, &format!("{TOKENS}; fields=lines")]).refusal(&row);
    assert!(refusal.contains("which is a struct"), "{refusal}");
}

#[test]
fn the_placeholder_of_an_unavailable_value_is_not_tokenised() {
    let table = items([Column::new("NAME", DataType::Clob(99), true)]);
    let blank = on_records("r.rows[0].NAME = '';return r");
    for step in [format!("{TOKENS}; fields=NAME"), blank] {
        let sent = shop_of(&table, &[&step]).create(&[Value::Integer(1), Value::Unavailable]);
        assert_eq!(sent.json()["after"]["NAME"], "__debezium_unavailable_value");
    }
}

#[test]
fn an_unknown_value_fails_the_script_that_reads_it_and_stays_out_of_the_record() {
    let row = [Value::Integer(1), Value::Absent, Value::Null];
    for step in [
        format!("{GROOVY_FILTER}; condition=value.after.NAME == null"),
        format!("{ROUTER}; topic.expression=value.after.NAME"),
    ] {
        assert!(shop(&[&step]).refusal(&row).contains("not known"));
    }
    for step in [on_records("return r"), format!("{TOKENS}; fields=NAME")] {
        assert_eq!(
            shop(&[&step]).create(&row).after(),
            r#"{"ID":1,"STOCK":null}"#
        );
    }
}

#[test]
fn a_script_that_would_hide_nothing_is_refused() {
    let tokens = |fields| format!("{TOKENS}; fields={fields}");
    let copied = "ExtractNewRecordState; add.fields=after.NAME";
    let drops = |field| on_records("return r") + "; drop.fields=" + field;
    let dropping = drops("name");
    for (steps, expected) in [
        (&[&*tokens("name")][..], "in the value, as NAME"),
        (&[&tokens("after.NAME")], "in the value, as NAME"),
        (&[&tokens("NAEM")], "leaves NAME in clear"),
        (&[&tokens("SALES.ITEMS.NAME")], "NAME would go out in clear"),
        (&[&tokens("value.after.NAME")], "NAME would go out in clear"),
        (
            &[&tokens("NAME; topic.regex=SALES.ITEMS")],
            "matches no table",
        ),
        (&[&dropping], "in the value, as NAME"),
        (&[copied, &drops("NAME")], "NAME would go out in clear"),
        (
            &["Flatten$Value", &drops("after.NAME")],
            "in the row's old image",
        ),
        (
            &[&on_records("r.rows = [];return r")],
            "rows cannot be replaced",
        ),
        (&[&on_records("r.rows[0] = {};return r")], "TypeError"),
        (&[copied, &tokens("NAME")], "as __after_NAME"),
        (
            &["ExtractField$Key; field=ID", &tokens("ID:string")],
            "in clear in the key",
        ),
        (
            &[&on_records("r.rows[0].ID = 2;return r")],
            "the key would have it in clear",
        ),
    ] {
        let refusal = refusal(steps);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_target_may_not_show_what_the_connectors_script_hides() {
    let mut pairs = chain(&[&format!("{TOKENS}; fields=NAME")]);
    let own = chain(&[&format!("{TOKENS}; fields=STOCK:string")]).into_iter();
    pairs.extend(own.map(|(key, value)| (format!("targets.a.{key}"), value)));
    let mut pairs = borrowed(&pairs);
    pairs.extend([("targets", "a"), ("targets.a.topic.prefix", "other")]);
    pairs.push(("targets.a.table.include.list", ".*"));
    let mut router =
        Router::new(&settings(&pairs).unwrap(), |_| Ok(Registries::default())).unwrap();
    let refusal = router.define_table(0, &stock(), &stock().key).unwrap_err();
    assert!(
        refusal
            .cause()
            .contains("would show column SALES.ITEMS.NAME"),
        "{refusal}"
    );
}

#[test]
fn a_script_that_gives_two_rows_one_key_is_stopped() {
    let step = "db2stream.Script; fields=ID; script=const transformField = (v) => v % 10";
    let mut strict = shop(&[step]);
    for id in [1, 2, 1] {
        strict.create(&item(id, "pen"));
    }
    assert!(
        strict
            .refusal(&item(11, "pen"))
            .contains("message.key.collisions.allowed")
    );
    let mut allowing = shop(&[&format!("{step}; /message.key.collisions.allowed=true")]);
    assert_eq!(
        [1, 11].map(|id| allowing.create(&item(id, "pen")).key().to_owned()),
        [r#"{"ID":1}"#; 2]
    );
}

#[test]
fn a_script_of_records_changes_rows_headers_and_topics_under_one_avro_schema() {
    let step = on_records(
        "if (r.key.ID == 9) return null;for (const row of r.rows) if (row.NAME != 'x') \
         row.SIZE = row.NAME.length;r.headers.site = options.site;r.topic += '.v2';return r",
    ) + "; set.fields=SIZE:decimal(1); drop.fields=NAME; options.site=east";
    let pairs = chain(&[&step]);
    let mut shop = Shop::new(&[&AVRO[..], &borrowed(&pairs)].concat(), &stock());
    assert_eq!(count(&mut shop, &item(9, "pen")), 0);
    let mut sent = vec![shop.create(&item(1, "pen")), shop.create(&item(2, "x"))];
    sent.extend(shop.delete(&item(1, "pen")));
    assert!(
        sent.iter()
            .all(|it| it.topic == "shop.SALES.ITEMS.v2" && it.own_headers() == ["site=east"])
    );
    let decoded = format!("{:?}", shop.registry.decode(&sent[0].value));
    assert!(
        decoded.contains(r#"("SIZE", Union(1, Decimal("#) && decoded.contains("30"),
        "{decoded}"
    );
    assert!(!decoded.contains("NAME"), "{decoded}");
    let mut schemas = shop.registry.schemas();
    schemas.sort();
    schemas.dedup();
    assert_eq!(schemas.len(), 2, "{schemas:#?}");
}

#[test]
fn a_record_passes_through_a_script_byte_for_byte() {
    let decimal = DataType::Decimal {
        precision: 31,
        scale: 2,
    };
    let (types, cells): (Vec<_>, Vec<_>) = [
        (DataType::BigInt, Value::Integer(i64::MIN + 1)),
        (
            decimal,
            Value::Decimal {
                unscaled: 10_i128.pow(31) - 1,
                scale: 2,
            },
        ),
        (
            DataType::DecFloat { digits: 34 },
            Value::DecFloat(b"1.234567890123456789012345678901230E-6000"),
        ),
        (DataType::Real, Value::Real(0.1)),
        (DataType::Double, Value::Double(-0.0)),
        (DataType::Blob(99), Value::Bytes(&[0, 200])),
        (DataType::Date, Value::Date(date(1, 1, 1))),
        (DataType::Time, Value::Time(time(23, 59, 59, 0))),
        (
            DataType::Timestamp { precision: 6 },
            Value::Timestamp(date(9999, 12, 31), time(1, 2, 3, 999_999_000_000)),
        ),
    ]
    .into_iter()
    .unzip();
    let columns = types.into_iter().enumerate();
    let table = items(columns.map(|(at, it)| Column::new(format!("C{at}"), it, true)));
    let cells = [&[Value::Integer(1)], &cells[..]].concat();
    for mode in ["adaptive", "connect"] {
        let unwrap = format!(
            "ExtractNewRecordState; /time.precision.mode={mode}; /value.converter.schemas.enable=true"
        );
        let plain = shop_of(&table, &[&unwrap]).create(&cells);
        let scripted = shop_of(&table, &[&unwrap, &on_records("return r")]).create(&cells);
        assert_eq!(scripted.value(), plain.value());
        assert_eq!(
            (scripted.key, scripted.headers.len()),
            (plain.key, plain.headers.len())
        );
    }
}

#[test]
fn a_time_that_its_field_cannot_hold_is_refused() {
    let table = items([Column::new("AT", DataType::Time, true)]);
    let step =
        on_records("r.rows[0].AT = new Date(2 ** 31);return r") + "; /time.precision.mode=connect";
    let refusal = shop_of(&table, &[&step]).refusal(&[Value::Integer(1), Value::Null]);
    assert!(refusal.contains("field AT"), "{refusal}");
}

#[test]
fn a_script_after_the_outbox_router_leaves_neither_its_key_nor_a_text_payload_in_clear() {
    let text_column = |name| Column::new(name, DataType::VarChar(99), false);
    let table = items(["aggregatetype", "aggregateid", "payload"].map(text_column));
    let outbox = "io.debezium.transforms.outbox.EventRouter; table.field.event.id=ID";
    let expanding = format!("{outbox}; table.expand.json.payload=true");
    for router in [outbox, &expanding] {
        let pairs = chain(&[router, &format!("{TOKENS}; fields=aggregateid")]);
        let settings = settings(&borrowed(&pairs)).unwrap();
        let mut router = Router::new(&settings, |_| Ok(Registries::default())).unwrap();
        let refusal = router.define_table(0, &table, &table.key).unwrap_err();
        assert!(refusal.cause().contains("in clear in the key"), "{refusal}");
    }
    let mut shop = shop_of(
        &table,
        &[&expanding, &(on_records("return r") + "; drop.fields=card")],
    );
    let row = |payload| [Value::Integer(1), text("order"), text("7"), text(payload)];
    assert_eq!(
        shop.create(&row(r#"{"card":"41","a":1}"#)).json(),
        json!({"a": 1})
    );
    assert!(
        shop.refusal(&row(r#" {"card":"41"}"#))
            .contains("member would go out in clear")
    );
}
