//! What a setting is meant to hide stays hidden, or the setting is refused.

use super::transforms::{borrowed, chain};
use super::*;
use crate::Router;

const HIDING: [&str; 4] = [
    "column.exclude.list",
    "column.mask.with.2.chars",
    "column.mask.hash.MD5.with.salt.nacl",
    "column.truncate.to.2.chars",
];

fn people(names: &[&str]) -> Table {
    items(
        names
            .iter()
            .map(|name| Column::new(*name, DataType::VarChar(20), true)),
    )
}

fn router(pairs: &[(&str, &str)], table: &Table) -> Result<Router> {
    let mut router = Router::new(&settings(pairs).unwrap(), |_| Ok(Registries::default()))?;
    router.define_table(0, table, &table.key)?;
    router.unmatched_column_patterns().map(|_| router)
}

fn refusal(pairs: &[(&str, &str)], table: &Table) -> String {
    router(pairs, table)
        .err()
        .map_or_else(String::new, |error| error.to_string())
}

#[test]
fn a_pattern_that_plainly_misses_is_refused_and_one_for_later_is_not() {
    let table = people(&["EMAIL", "PHONE", "ACCT$NO", "GEBÜHR"]);
    for key in HIDING {
        for (pattern, expected) in [
            ("SALES.ITEMS.MOBILE", "no column MOBILE in SALES.ITEMS"),
            (
                r"sales\.items\.(email|phoen)",
                "no column phoen in SALES.ITEMS",
            ),
            (r".*\.(EMAIL|PHOEN)", "PHONE in clear"),
            ("SALES.ITEM.PHONE", "PHONE in clear"),
            ("SALSE.ITEMS.PHONE", "PHONE in clear"),
            ("TESTDB.ITEMS.PHONE", "PHONE in clear"),
            ("SALES.ITEMS.ACCT$NO", "ACCT$NO in clear"),
            ("sales.items.gebühr", "GEBÜHR in clear"),
        ] {
            let refusal = refusal(&[(key, pattern)], &table);
            assert!(
                refusal.contains(expected) && !refusal.contains("nacl"),
                "{pattern}: {refusal}"
            );
        }
        for pattern in [
            "SALES.LATER.PHONE",
            "SALES.ITEMS2.PHONE",
            "SALES.(ITEMS|LATER).(PHONE|MOBILE)",
            "SALES.ITEMS.(MOBILE)?",
            r"SALES.ITEMS.ACCT\$NO",
            r".*\.(PHONE2|MOBILE)",
            r"OTHER\..*\.PHOEN",
        ] {
            assert_eq!(refusal(&[(key, pattern)], &table), "", "{pattern}");
        }
    }
    let key = [("message.key.columns", "SALES.ITEMS:EMAIL,PHOEN")];
    assert!(refusal(&key, &table).contains("no column PHOEN"));
    let siblings = [("message.key.columns", "SALES.ITEMS:EMAIL;SALSE.ITEMS:EMAIL")];
    assert_eq!(refusal(&siblings, &table), "");
}

#[test]
fn an_excluded_column_that_cannot_be_read_is_no_miss() {
    let table = Table {
        left_out: vec!["SHAPE".into()],
        ..stock()
    };
    let router = router(&[(HIDING[0], "SALES.ITEMS.SHAPE")], &table).unwrap();
    assert!(router.unmatched_column_patterns().unwrap().is_empty());
}

#[test]
fn a_transform_that_misspells_the_column_it_hides_is_refused() {
    for (step, is_refused) in [
        ("MaskField$Value; fields=EMAIL,PHOEN", true),
        ("ReplaceField$Value; exclude=PHONES", true),
        ("ReplaceField$Value; exclude=PHONES,PHONE", false),
        ("MaskField$Value; fields=MOBILE", false),
    ] {
        let pairs = chain(&["ExtractNewRecordState", step]);
        let refusal = refusal(&borrowed(&pairs), &people(&["EMAIL", "PHONE"]));
        assert_eq!(
            refusal.contains("leaves PHONE in clear"),
            is_refused,
            "{step}"
        );
    }
}

#[test]
fn a_table_that_an_exclusion_misnames_is_refused() {
    for (pattern, is_refused) in [
        ("items", true),
        ("TESTDB.SALES.(A|ITEMS)", true),
        ("IT.*", false),
        ("OLD.ITEMS", false),
        ("TESTDB.ITEMS", false),
    ] {
        let refusal = refusal(&[("table.exclude.list", pattern)], &stock());
        assert_eq!(
            refusal.contains("does not exclude SALES.ITEMS"),
            is_refused,
            "{pattern}"
        );
    }
}

#[test]
fn a_hidden_column_may_be_dropped_but_not_renamed() {
    for (columns, is_refused) in [(&["EMAIL"][..], false), (&["EMAIL", "MOBILE"], true)] {
        let pairs = [(HIDING[1], "SALES.ITEMS.PHONE")];
        let mut router = router(&pairs, &people(&["EMAIL", "PHONE"])).unwrap();
        router.define_table(0, &people(columns), &[0]).unwrap();
        assert_eq!(router.unmatched_column_patterns().is_err(), is_refused);
    }
}

#[test]
fn a_mask_stands_for_no_unknown_value() {
    let mut shop = Shop::new(&[(HIDING[1], "SALES.ITEMS.PHONE")], &people(&["PHONE"]));
    let [known, unknown] = [text("1"), Value::Absent].map(|it| [Value::Integer(1), it]);
    assert_eq!(shop.create(&unknown).after(), r#"{"ID":1}"#);
    assert_eq!(
        shop.delete(&unknown)[0].json()["before"].to_string(),
        r#"{"ID":1}"#
    );
    let update = shop.update(&unknown, &known).remove(0);
    assert_eq!(update.json()["before"].to_string(), r#"{"ID":1}"#);
    assert_eq!(update.after(), r#"{"ID":1,"PHONE":"**"}"#);
}

#[test]
fn a_target_shows_no_column_that_the_connectors_transforms_hide() {
    const UNWRAP: &str = "ExtractNewRecordState";
    let (mask, remove) = (
        "MaskField$Value; fields=PHONE",
        "ReplaceField$Value; exclude=PHONE",
    );
    let for_other_topics = format!(
        "{mask}; predicate=p; /predicates=p; /predicates.p.type=TopicNameMatches; /predicates.p.pattern=shop.SALES.*"
    );
    let in_header = format!("{UNWRAP}; add.headers=after.PHONE");
    let other = "MaskField$Value; fields=EMAIL";
    let omitted = format!("{other}; /omitted.transforms=t1");
    let excluded = format!("{other}; /column.exclude.list=.*PHONE");
    for own in [mask, remove, "ReplaceField$Value; include=ID,EMAIL"] {
        for (steps, is_refused) in [
            ([UNWRAP, mask], false),
            ([UNWRAP, remove], false),
            ([UNWRAP, &omitted], false),
            ([UNWRAP, &excluded], false),
            ([UNWRAP, other], true),
            ([UNWRAP, &for_other_topics], true),
            ([&in_header, remove], true),
        ] {
            let mut pairs = chain(&[UNWRAP, own]);
            pairs.push(("targets".into(), "a".into()));
            pairs.push(("targets.a.table.include.list".into(), ".*".into()));
            let of_target = chain(&steps).into_iter();
            pairs.extend(of_target.map(|(key, value)| (format!("targets.a.{key}"), value)));
            let refusal = refusal(&borrowed(&pairs), &people(&["EMAIL", "PHONE"]));
            let is_named = refusal.contains("target a: it would show column SALES.ITEMS.PHONE");
            assert_eq!(
                (is_named, refusal.is_empty()),
                (is_refused, !is_refused),
                "{steps:?}: {refusal}"
            );
        }
    }
}

/// The refusal of a chain for a table with these columns, or nothing.
fn chain_refusal(steps: &[&str], table: &Table) -> String {
    refusal(&borrowed(&chain(steps)), table)
}

#[test]
fn a_hidden_column_shows_under_no_other_name_and_in_no_header() {
    const UNWRAP: &str = "ExtractNewRecordState";
    const FLATTEN: &str = "Flatten$Value";
    const CAMEL: &str = "ChangeCase$Value; from=UPPER_UNDERSCORE; to=LOWER_CAMEL";
    let table = people(&["PHONE_NO"]);
    let mask: fn(&str) -> String = |fields| format!("MaskField$Value; fields={fields}");
    let remove: fn(&str) -> String = |fields| format!("ReplaceField$Value; exclude={fields}");
    let header =
        |how: &str| format!("HeaderFrom$Value; fields=PHONE_NO; headers=h; operation={how}");
    let (copy, moved) = (header("copy"), header("move"));
    let back = "HeaderToValue; headers=h; fields=again; operation=move";
    for hide in [mask, remove] {
        let leaks: [(&[&str], &str, &str); 8] = [
            (&[FLATTEN], "PHONE_NO", "in the value"),
            (&[FLATTEN], "after.PHONE_NO", "in the row's old image"),
            (
                &["Flatten$Value; delimiter=_"],
                "after.PHONE_NO",
                "in the value",
            ),
            (&[UNWRAP, CAMEL], "PHONE_NO", "in the value"),
            (
                &[UNWRAP, "ReplaceField$Value; renames=PHONE_NO:TEL"],
                "PHONE_NO",
                "in the value",
            ),
            (
                &[UNWRAP, "HoistField$Value; field=row"],
                "PHONE_NO",
                "in the value",
            ),
            (
                &["SetSchemaMetadata$Value; schema.name=x"],
                "PHONE_NO",
                "in the value",
            ),
            (&[UNWRAP, &moved], "PHONE_NO", "in a header"),
        ];
        for (steps, name, place) in leaks {
            let refusal = chain_refusal(&[steps, &[hide(name).as_str()]].concat(), &table);
            let expected = format!("column PHONE_NO would go out in clear {place}");
            assert!(refusal.contains(&expected), "{steps:?} {name}: {refusal}");
        }
        let (new, old, plain) = (
            hide("after.PHONE_NO"),
            hide("before.PHONE_NO"),
            hide("PHONE_NO"),
        );
        let camel = hide("phoneNo");
        let elsewhere = format!(
            "{plain}; predicate=p; /predicates=p; /predicates.p.type=TopicNameMatches; /predicates.p.pattern=x"
        );
        let sound: [&[&str]; 4] = [
            &[FLATTEN, &new, &old],
            &[UNWRAP, CAMEL, &camel],
            &[UNWRAP, &plain, CAMEL],
            &[FLATTEN, &elsewhere],
        ];
        for steps in sound {
            assert_eq!(chain_refusal(steps, &table), "", "{steps:?}");
        }
    }
    let masked = mask("PHONE_NO");
    assert!(chain_refusal(&[UNWRAP, &copy, &masked], &table).contains("in a header"));
    assert!(chain_refusal(&[UNWRAP, &copy, &masked, back], &table).contains("value, as again"));
    assert_eq!(chain_refusal(&[UNWRAP, &masked, &copy], &table), "");
    assert_eq!(
        chain_refusal(&[FLATTEN, &remove("before.PHONE_NO")], &table),
        ""
    );
}

#[test]
fn a_script_of_fields_must_find_the_column_that_it_names() {
    let camel = "ChangeCase$Value; from=UPPER_UNDERSCORE; to=LOWER_CAMEL";
    for (options, is_refused) in [
        ("fields=OWN_PHONE_NO", true),
        ("fields=ownPhoneNo", false),
        ("fields=OWN_PHONE_NO; topic.regex=other", false),
    ] {
        let script = format!("db2stream.Script; script=const transformField = () => ''; {options}");
        let steps = ["ExtractNewRecordState", camel, &script];
        let refusal = chain_refusal(&steps, &people(&["OWN_PHONE_NO"]));
        let is_named = refusal.contains("OWN_PHONE_NO would go out in clear");
        assert_eq!(is_named, is_refused, "{options}: {refusal}");
    }
}

#[test]
fn no_transform_takes_the_key_away_unasked() {
    let allowed = "; /message.key.collisions.allowed=true";
    let drops = "ExtractNewRecordState; drop.fields.header.name=h; drop.fields.from.key=true";
    for step in [
        "HeaderFrom$Key; fields=ID; headers=id; operation=move",
        &format!("{drops}; drop.fields.keep.schema.compatible=false"),
    ] {
        assert!(chain_refusal(&[step], &stock()).contains("take ID out of the key"));
        assert_eq!(chain_refusal(&[&format!("{step}{allowed}")], &stock()), "");
    }
    assert_eq!(chain_refusal(&[drops], &stock()), "");
    let masked_key = [
        "ExtractNewRecordState; /column.mask.with.3.chars=SALES.ITEMS.NAME",
        "ValueToKey; fields=NAME",
        "HoistField$Key; field=id",
    ];
    assert!(chain_refusal(&masked_key, &stock()).contains("NAME is masked in the key"));
}

#[test]
fn tables_do_not_come_to_share_a_topic_by_a_change_of_case() {
    let lower = "ChangeTopicCase; from=UPPER_UNDERSCORE; to=LOWER_UNDERSCORE";
    let apart = r"RegexRouter; regex=.*\.Items; replacement=other";
    for (steps, is_refused) in [(&[lower][..], true), (&[apart, lower], false)] {
        let mut router = router(&borrowed(&chain(steps)), &stock()).unwrap();
        let mut other = stock();
        other.id = TableId::new("SALES", "Items");
        let refusal = router.define_table(1, &other, &other.key).err();
        let is_named = refusal.map(|it| it.to_string().contains("share topic shop.sales.items"));
        assert_eq!(is_named, is_refused.then_some(true));
    }
}
