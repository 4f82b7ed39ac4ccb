//! Where a hidden column could still go: keys, topics, stored bounds and an outbox's payload.

use serde_json::json;

use super::scripts::{GROOVY_FILTER, PEN, ROUTER, TOKENS, on_records};
use super::transforms::{borrowed, chain};
use super::*;
use crate::{ChainTraits, Router, public_columns};

const UNWRAP: &str = "ExtractNewRecordState";
const ALLOWED: &str = "/message.key.collisions.allowed=true";
const OUTBOX: &str = "io.debezium.transforms.outbox.EventRouter; table.field.event.id=ID";

/// What stops the connector before its first row, or nothing.
fn refusal(steps: &[&str], table: &Table) -> String {
    let settings = settings(&borrowed(&chain(steps))).unwrap();
    let mut router = Router::new(&settings, |_| Ok(Registries::default())).unwrap();
    let defined = router.define_table(0, table, &table.key);
    let checked = defined.and_then(|()| router.unmatched_column_patterns());
    checked.err().map(|it| it.to_string()).unwrap_or_default()
}

/// An empty text expects no refusal.
fn expect(table: &Table, cases: &[(&[&str], &str)]) {
    for (steps, expected) in cases {
        let refusal = refusal(steps, table);
        let is_right = refusal.contains(expected) && refusal.is_empty() == expected.is_empty();
        assert!(is_right, "{steps:?}: {refusal}");
    }
}

fn mask(fields: &str) -> String {
    format!("MaskField$Value; fields={fields}")
}

fn tokens(fields: &str) -> String {
    format!("{TOKENS}; fields={fields}")
}

fn when(step: &str, predicate: &str) -> String {
    format!("{step}; predicate=p; /predicates=p; /predicates.p.type={predicate}")
}

fn on_topic(step: &str, pattern: &str) -> String {
    when(step, "TopicNameMatches") + "; /predicates.p.pattern=" + pattern
}

fn outbox() -> Table {
    let column = |name| Column::new(name, DataType::VarChar(99), false);
    items(["aggregatetype", "aggregateid", "payload"].map(column))
}

fn event(payload: &str) -> [Value<'_>; 4] {
    [Value::Integer(1), text("order"), text("7"), text(payload)]
}

#[test]
fn a_transform_that_misses_its_column_or_leaves_it_in_the_key_is_refused() {
    let filter = format!("{GROOVY_FILTER}; condition=true");
    let missed = "column NAME would go out in clear in the value";
    let masked_key = format!("MaskField$Key; fields=ID; {ALLOWED}");
    let no_headers = "DropHeaders; headers=__debezium.oldkey,__debezium.newkey";
    let spares_tombstones = when(&tokens("ID:string"), "RecordIsTombstone") + "; negate=true";
    let old_in_header = format!("{UNWRAP}; add.headers=before.NAME");
    let into_value = "HeaderToValue; headers=__before_NAME; fields=OLD; operation=move";
    expect(
        &stock(),
        &[
            (&[&mask("NAME")], missed),
            (&[&mask("after.NAME")], missed),
            (&["ReplaceField$Value; exclude=NAME"], missed),
            (&[UNWRAP, "ReplaceField$Value; exclude=name"], missed),
            (&[&filter, UNWRAP, &mask("name")], missed),
            (
                &[&on_records("return r"), "Flatten$Value", &mask("NAME")],
                missed,
            ),
            (&[&filter, UNWRAP, &mask("ID")], "in the key"),
            (
                &[UNWRAP, "ValueToKey; fields=NAME", &mask("NAME")],
                "in the key",
            ),
            (&[&spares_tombstones], "in the key"),
            (
                &[UNWRAP, &mask("ID"), &masked_key],
                "headers of a key change",
            ),
            (
                &[UNWRAP, "ReplaceField$Value; exclude=ID", &masked_key],
                "headers of a key change",
            ),
            (&[UNWRAP, &mask("ID"), &masked_key, no_headers], ""),
            (
                &[
                    UNWRAP,
                    &mask("ID"),
                    &masked_key,
                    "DropHeaders; headers=__debezium.oldkey",
                ],
                "headers of a key change",
            ),
            (
                &[&format!("{spares_tombstones}; /skipped.operations=d")],
                "",
            ),
            (&[UNWRAP, "ReplaceField$Value; exclude=ID"], ""),
            // A delete has no value that could take the header.
            (
                &[&old_in_header, into_value, &mask("NAME,OLD")],
                "in a header",
            ),
        ],
    );
}

#[test]
fn no_router_names_a_topic_after_a_column_that_is_masked_later() {
    let by_name = format!("{UNWRAP}; route.by.field=NAME");
    let by_script = |text| format!("{ROUTER}; topic.expression={text}");
    let leak = "column NAME would go out in clear in the topic's name";
    expect(
        &stock(),
        &[
            (&[&by_name, &mask("NAME")], leak),
            (&[&by_name, &tokens("NAME")], leak),
            (&[&by_script("value.after.NAME"), &tokens("NAME")], leak),
            (&[&by_script("'NAMES' + key.ID"), &tokens("NAME")], ""),
            (&[&tokens("NAME"), &by_name], ""),
            (&[&by_name, &mask("STOCK")], ""),
            (&[&by_name, "ReplaceField$Value; exclude=NAME"], ""),
        ],
    );
    let placed = format!("{OUTBOX}; table.fields.additional.placement=aggregatetype:envelope:kind");
    let expanding = format!("{placed}; table.expand.json.payload=true");
    expect(
        &outbox(),
        &[
            (&[&placed, &mask("kind")], "topic's name"),
            (&[&expanding, &mask("kind")], "topic's name"),
            (&[OUTBOX, &tokens("card")], "the outbox's payload in clear"),
        ],
    );
}

#[test]
fn a_mask_for_some_topics_is_checked_for_the_rows_that_go_there() {
    let by_name = format!("{UNWRAP}; route.by.field=NAME");
    let by_script = format!("{ROUTER}; topic.expression=key.ID == 2 ? 'eu' : 'us'");
    let in_eu = |step: &str| on_topic(step, "eu");
    let cases: [(&[&str], &str); 5] = [
        (&[&by_name, &in_eu(&mask("NAME"))], "in the topic's name"),
        (&[&by_name, &in_eu(&mask("ID"))], "in the key"),
        (
            &[&by_name, &tokens("NAME; topic.regex=eu")],
            "in the topic's name",
        ),
        (&[&by_script, &in_eu(&mask("NAME"))], "in the value"),
        (
            &[
                &by_script,
                UNWRAP,
                &in_eu("ReplaceField$Value; renames=NAME:N"),
                &mask("NAME"),
            ],
            "in the value, as N",
        ),
    ];
    for (steps, place) in cases {
        assert_eq!(refusal(steps, &stock()), "", "{steps:?}");
        let mut shop = Shop::new(&borrowed(&chain(steps)), &stock());
        assert_eq!(shop.create(&item(1, "us")).topic, "us");
        // The second time, its plan is known.
        for _ in 0..2 {
            let refusal = shop.refusal(&item(2, "eu"));
            assert!(refusal.contains(place), "{steps:?}: {refusal}");
        }
    }
    let steps = [&*by_script, &in_eu(UNWRAP), &in_eu(&mask("NAME"))];
    let mut shop = Shop::new(&borrowed(&chain(&steps)), &stock());
    assert_eq!(shop.create(&item(1, "pen")).json()["after"]["NAME"], "pen");
    assert_eq!(shop.create(&item(2, "pen")).json()["NAME"], "");
}

#[test]
fn a_chain_that_leaks_nothing_runs() {
    let rewrite =
        format!("{UNWRAP}; delete.tombstone.handling.mode=rewrite-with-tombstone; add.headers=op");
    let by_script = format!("{ROUTER}; topic.expression=value.op == 'd' ? 'gone' : null");
    let for_another = |step: &str| on_topic(step, ".*CUSTOMERS");
    let chains: [&[&str]; 11] = [
        &[&rewrite, &mask("NAME,STOCK")],
        &[&rewrite, "ReplaceField$Value; exclude=ID,NAME,__deleted"],
        &[&rewrite, "ReplaceField$Value; include=STOCK"],
        &[&rewrite, &mask("SSN")],
        &["ReplaceField$Value; exclude=before,source,transaction"],
        &["Flatten$Value", &mask("before.NAME,after.NAME")],
        &[
            "Flatten$Value",
            "ReplaceField$Value; exclude=before.ID,before.NAME",
        ],
        &[UNWRAP, "ReplaceField$Value; renames=NAME:N", &mask("N")],
        &[
            UNWRAP,
            &mask("NAME"),
            "HeaderFrom$Value; fields=NAME; headers=h; operation=copy",
        ],
        &[
            &by_script,
            &for_another(UNWRAP),
            &for_another(&mask("ID,NAME")),
        ],
        &[
            &by_script,
            &for_another("HeaderFrom$Key; fields=ID; headers=h; operation=move"),
        ],
    ];
    for steps in chains {
        assert_eq!(refusal(steps, &stock()), "", "{steps:?}");
        let mut shop = Shop::new(&borrowed(&chain(steps)), &stock());
        assert_eq!(shop.update(&item(1, "pen"), &item(1, "ink")).len(), 1);
        assert!(
            shop.update(&item(1, "ink"), &item(2, "ink")).len() > 1,
            "{steps:?}"
        );
    }
}

#[test]
fn a_hidden_column_bounds_no_chunk_whatever_it_has_come_to_be_called() {
    let renames = ["Key", "Value"].map(|side| format!("ReplaceField${side}; renames=ID:NR"));
    let masked_key = format!("MaskField$Key; fields=ID; {ALLOWED}");
    let excluded = format!("{UNWRAP}; /column.exclude.list=SALES.ITEMS.(ID|NAME)");
    let cases: [(&[&str], &[usize]); 9] = [
        (&[UNWRAP], &[0, 1, 2]),
        (&[&masked_key], &[1, 2]),
        (
            &[UNWRAP, &renames[0], &renames[1], &tokens("NR:string")],
            &[1, 2],
        ),
        (&[UNWRAP, &mask("NAME")], &[0, 2]),
        (&[UNWRAP, "ReplaceField$Value; include=STOCK"], &[0, 2]),
        (&[&tokens("NAME; topic.regex=other")], &[0, 1, 2]),
        (&[&on_records("r.rows[0].NAME = '';return r")], &[0, 2]),
        (&[&excluded], &[0, 2]),
        (&[&excluded, "ValueToKey; fields=STOCK"], &[2]),
    ];
    for (steps, expected) in cases {
        let settings = settings(&borrowed(&chain(steps))).unwrap();
        let public = public_columns(&settings, &stock(), &[0]).unwrap();
        assert_eq!(public, expected, "{steps:?}");
    }
}

#[test]
fn a_member_of_a_payload_is_hidden_or_its_event_is_refused() {
    let expanding = format!("{OUTBOX}; table.expand.json.payload=true");
    let shop = |steps: &[&str]| {
        Shop::new(
            &borrowed(&chain(&[&[&*expanding], steps].concat())),
            &outbox(),
        )
    };
    let (script, payload) = (tokens("card"), r#"{"card":"pen","nr":4}"#);
    let sent = shop(&[&script]).create(&event(payload));
    assert_eq!(sent.json(), json!({"card": PEN, "nr": 4}));
    let sent = shop(&["ValueToKey; fields=nr", &mask("card")]).create(&event(payload));
    assert_eq!(sent.json(), json!({"card": "", "nr": 4}));
    assert_eq!(
        shop(&[&script]).create(&event("plain")).value(),
        r#""plain""#
    );

    let copy = "HeaderFrom$Value; fields=card; headers=h; operation=copy";
    let cases: [(&[&str], &str, &str); 7] = [
        (&[&script], r#"{"Card":"pen"}"#, "in the value"),
        (
            &[&script],
            r#"{"card":"pen","mixed":[1,2.5]}"#,
            "in the value",
        ),
        (
            &[&tokens("buyer.card")],
            r#"{"buyer":{"card":"pen"}}"#,
            "in the value",
        ),
        (
            &[&mask("card")],
            r#"{"buyer":{"card":"pen"}}"#,
            "in the value",
        ),
        (
            &["ReplaceField$Value; renames=card:c", &script],
            payload,
            "in the value",
        ),
        (&[copy, &mask("card")], payload, "in a header"),
        (
            &["ValueToKey; fields=card", &mask("card")],
            payload,
            "in the key",
        ),
    ];
    for (steps, payload, place) in cases {
        let refusal = shop(steps).refusal(&event(payload));
        let is_right = refusal.contains(&format!("member would go out in clear {place}"));
        assert!(
            is_right && !refusal.contains("pen\""),
            "{steps:?}: {refusal}"
        );
    }

    let blank = on_records("for (const row of r.rows) row.card = '';return r");
    for member in ["constructor", "__proto__"] {
        let payload = format!(r#"{{"card":"pen","{member}":{{"a":1}}}}"#);
        let sent = shop(&[&blank]).create(&event(&payload));
        assert_eq!(sent.json(), json!({"card": "", member: {"a": 1}}));
    }
}

#[test]
fn a_hidden_name_is_followed_to_every_depth_of_a_payload() {
    let expanding = format!("{OUTBOX}; table.expand.json.payload=true");
    let shop = |steps: &[&str]| {
        let pairs = chain(&[&[&*expanding], steps].concat());
        Shop::new(&borrowed(&pairs), &outbox())
    };
    let assert_refused = |step: &str, deeper: &str| {
        for top in ["", r#""card":"pen","#] {
            let after = format!("{{{top}{deeper}}}");
            let after = &event(&after);
            let error = shop(&[step])
                .write(Operation::Create { after })
                .unwrap_err();
            assert_eq!(error.code(), Code::Unwritable, "{step}, {top}{deeper}");
            assert!(error.cause().contains("in clear in the value"), "{error}");
            assert!(error.remedy().contains("a script's fields"), "{error}");
        }
    };
    let (script, exclude) = (tokens("card"), "ReplaceField$Value; exclude=card");
    let dropping = on_records("return r") + "; drop.fields=card";
    for step in [&*mask("card"), exclude, &dropping] {
        assert_refused(step, r#""buyer":{"card":"pen"}"#);
        assert_refused(step, r#""buyers":[{"card":"pen"}]"#);
        assert_refused(step, r#""buyer":{"card":{"nr":"pen"}}"#);
    }
    for step in [&*mask("card"), exclude, &dropping, &script] {
        assert_refused(step, r#""buyer":{"Card":"pen"}"#);
        assert_refused(step, r#""raw":"{\"card\":\"pen\"}""#);
    }

    let sent = |steps: &[&str]| {
        let payload = r#"{"card":"pen","buyer":{"card":"pen"}}"#;
        shop(steps).create(&event(payload)).json()
    };
    assert_eq!(
        sent(&[&script]),
        json!({"card": PEN, "buyer": {"card": PEN}})
    );
    assert_eq!(
        sent(&["Flatten$Value", &mask("card,buyer.card")]),
        json!({"card": "", "buyer.card": ""})
    );
    assert_eq!(
        sent(&["ReplaceField$Value; renames=card:own", &mask("own")]),
        json!({"own": "", "buyer": {"card": "pen"}})
    );
}

#[test]
fn a_faulty_event_is_not_blamed_on_a_later_transform() {
    let expanding = format!("{OUTBOX}; table.expand.json.payload=true");
    let error = |step: &str, after: &[Value<'_>]| {
        let mut shop = Shop::new(&borrowed(&chain(&[&expanding, step])), &outbox());
        shop.write(Operation::Create { after }).unwrap_err()
    };
    for step in [&*mask("card"), "Flatten$Value", "ValueToKey; fields=sum"] {
        let error = error(step, &event(r#"{"sum":90071992547409.93}"#));
        assert_eq!(error.code(), Code::Unwritable, "{error}");
        assert!(error.cause().contains("could not be expanded"), "{error}");
    }
    let mut misrouted = event("{}");
    misrouted[1] = text("no topic");
    let error = error(&on_records("return r"), &misrouted);
    assert!(error.cause().contains("is routed to"), "{error}");
}

#[test]
fn a_scripts_keys_are_checked_and_their_tombstones_find_them() {
    let shop = |steps: &[&str]| Shop::new(&borrowed(&chain(steps)), &stock());
    let (key, by_name) = (tokens("ID:string"), "ValueToKey; fields=NAME");
    let sent = shop(&[&key, &tokens("NAME")]).create(&item(1, "pen"));
    assert_eq!(sent.json()["after"]["NAME"], PEN);
    expect(
        &stock(),
        &[
            (&[UNWRAP, &tokens("NAME"), by_name], "one key unnoticed"),
            (&[UNWRAP, by_name, &tokens("NAME")], ""),
            (&[UNWRAP, &key, "ValueToKey; fields=ID"], ""),
        ],
    );
    let rekeyed = chain(&[UNWRAP, &tokens("NAME"), &format!("{by_name}; {ALLOWED}")]);
    let format = settings(&borrowed(&rekeyed)).unwrap().format;
    let why = ChainTraits::of(&format, &stock(), &[0]).why_not_comparable;
    assert!(why.unwrap().contains("a column of its key"));
    let by_id = "PartitionRouting; partition.topic.num=1000; partition.payload.fields=change.ID";
    let mut routed = shop(&[&key, by_id]);
    let partition = routed.create(&item(1, "pen")).partition;
    let sent = routed.delete(&item(1, "pen"));
    assert!(partition.is_some());
    assert_eq!([sent[0].partition, sent[1].partition], [partition; 2]);
}
