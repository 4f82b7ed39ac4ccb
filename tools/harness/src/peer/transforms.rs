//! Random chains of transforms. They need no column but `N`, which every table has.

use fastrand::Rng;
use integration_tests::Properties;

use super::settings::set_some;
use super::values::pick;

pub const KAFKA: &str = "org.apache.kafka.connect.transforms";
const DEBEZIUM: &str = "io.debezium.transforms";

/// The topics of the random tables, whatever the naming strategy, with the prefix as group 1.
pub const ROW_TOPICS: &str = "(t[0-9a-f]{10}).+[0-9]";

/// A class, without its package if it is Kafka's, and its options.
type Step = (&'static str, &'static [(&'static str, &'static str)]);

const UNWRAP: &[(&str, &[&str])] = &[
    (
        "delete.tombstone.handling.mode",
        &[
            "drop",
            "delete-to-tombstone",
            "rewrite",
            "rewrite-with-tombstone",
        ],
    ),
    (
        "add.fields",
        &["op,table", "source.commit_lsn:lsn,source.ts_ms"],
    ),
    ("add.headers", &["op", "db,change_lsn"]),
    ("replace.null.with.default", &["false"]),
];

/// What may follow `ExtractNewRecordState`.
const ON_ROWS: &[&[Step]] = &[
    &[("Cast$Value", &[("spec", "N:string")])],
    &[("Cast$Value", &[("spec", "N:float64")])],
    &[("ReplaceField$Value", &[("renames", "N:NUMBER")])],
    &[(
        "ReplaceField$Value",
        &[("exclude", "N"), ("replace.null.with.default", "false")],
    )],
    &[(
        "InsertField$Value",
        &[
            ("topic.field", "topic"),
            ("static.field", "site!"),
            ("static.value", "x"),
        ],
    )],
    &[
        ("Cast$Value", &[("spec", "N:int64")]),
        (
            "TimestampConverter$Value",
            &[
                ("field", "N"),
                ("target.type", "string"),
                ("format", "yyyy-MM-dd HH:mm:ss.SSS"),
            ],
        ),
    ],
];

/// These fail in Java on a null value, so they get only the records that have the header `row`.
const ON_PRESENT_ROWS: &[Step] = &[
    (
        "HeaderFrom$Value",
        &[
            ("fields", "N,N"),
            ("headers", "n,number"),
            ("operation", "copy"),
        ],
    ),
    (
        "HeaderFrom$Value",
        &[("fields", "N"), ("headers", "n"), ("operation", "move")],
    ),
    (
        CHANGE_VALUE_CASE,
        &[("from", "UPPER_UNDERSCORE"), ("to", "LOWER_UNDERSCORE")],
    ),
    ("HoistField$Value", &[("field", "row")]),
];

/// What suits envelopes as well as rows.
const ON_VALUES: &[&[Step]] = &[
    // The connector's version is no longer where the comparison knows to skip it.
    &[
        ("Flatten$Value", &[("delimiter", "_")]),
        ("ReplaceField$Value", &[("exclude", "source_version")]),
    ],
    &[(
        "SetSchemaMetadata$Value",
        &[("schema.name", "shop.Row"), ("schema.version", "7")],
    )],
    &[("SetSchemaMetadata$Value", &[("schema.version", "3")])],
    &[(
        "DropHeaders",
        &[(
            "headers",
            "__debezium.context.taskId,__debezium.newkey,__op",
        )],
    )],
];

const ON_KEYS: &[Step] = &[
    ("ExtractField$Key", &[("field", "N")]),
    ("InsertField$Key", &[("topic.field", "topic")]),
    ("Cast$Key", &[("spec", "N:int16")]),
    ("Flatten$Key", &[("delimiter", "_")]),
    ("SetSchemaMetadata$Key", &[("schema.name", "shop.Id")]),
    (
        CHANGE_KEY_CASE,
        &[("from", "UPPER_UNDERSCORE"), ("to", "LOWER_CAMEL")],
    ),
    (
        CHANGE_KEY_CASE,
        &[("from", "UPPER_CAMEL"), ("to", "LOWER_UNDERSCORE")],
    ),
];

const CHANGE_KEY_CASE: &str =
    "com.github.jcustenborder.kafka.connect.transform.common.ChangeCase$Key";
pub const CHANGE_VALUE_CASE: &str =
    "com.github.jcustenborder.kafka.connect.transform.common.ChangeCase$Value";
const CHANGE_TOPIC_CASE: &str =
    "com.github.jcustenborder.kafka.connect.transform.common.ChangeTopicCase";

const LITERALS: &[&str] = &[
    "east",
    "007",
    "-40000",
    "1.10",
    "true",
    "2024-02-29",
    "2024-02-29T10:15:30.250Z",
    "[1, 2.5]",
];

/// Zones whose history is the same in Java's database and in the system's.
const ZONES: &[&str] = &[
    "Europe/Berlin",
    "America/New_York",
    "UTC",
    "+05:30",
    "-03:00:30",
];

/// Appends a transform, and returns the prefix of its options.
pub fn append(properties: &mut Properties, class: &str) -> String {
    let earlier = properties.get("transforms").unwrap_or_default();
    let mut aliases: Vec<_> = earlier.split_terminator(',').map(str::to_owned).collect();
    let prefix = format!("transforms.step{}.", aliases.len());
    aliases.push(format!("step{}", aliases.len()));
    properties
        .set("transforms", aliases.join(","))
        .set(&format!("{prefix}type"), class);
    prefix
}

/// `predicate` is `rows`, `null` or `marked`.
pub fn append_if(
    properties: &mut Properties,
    predicate: &str,
    class: &str,
    options: &[(&str, &str)],
) {
    let prefix = match class.contains('.') {
        true => append(properties, class),
        false => append(properties, &format!("{KAFKA}.{class}")),
    };
    // Java passes over this option where it has none, and then always does as it says.
    if (class.contains('$') && !class.starts_with("Hoist")) || class.ends_with("HeaderToValue") {
        properties.set(&format!("{prefix}replace.null.with.default"), true);
    }
    for (key, value) in options.iter().chain(&[("predicate", predicate)]) {
        properties.set(&format!("{prefix}{key}"), value);
    }
    properties
        .set("predicates", "rows,null,marked")
        .set(
            "predicates.rows.type",
            format!("{KAFKA}.predicates.TopicNameMatches"),
        )
        .set("predicates.rows.pattern", ROW_TOPICS)
        .set(
            "predicates.null.type",
            format!("{KAFKA}.predicates.RecordIsTombstone"),
        )
        .set(
            "predicates.marked.type",
            format!("{KAFKA}.predicates.HasHeaderKey"),
        )
        .set("predicates.marked.name", "row");
}

fn append_for_rows(properties: &mut Properties, (class, options): Step) {
    append_if(properties, "rows", class, options);
}

fn insert_header(properties: &mut Properties, name: &str, literal: &str) {
    let options = [("header", name), ("value.literal", literal)];
    append_if(properties, "rows", "InsertHeader", &options);
}

pub fn choose(random: &mut Rng, properties: &mut Properties) {
    choose_for_envelopes(random, properties);
    if random.u8(..5) < 2 {
        choose_unwrapping(random, properties);
    }
    if random.u8(..6) == 0 {
        insert_header(properties, "site", pick(random, LITERALS));
        if random.bool() {
            let options = [
                ("headers", "site,__op"),
                (
                    "fields",
                    pick(random, &["site,kind", "meta.site,meta.kind"]),
                ),
                ("operation", pick(random, &["copy", "move"])),
            ];
            append_if(
                properties,
                "rows",
                &format!("{DEBEZIUM}.HeaderToValue"),
                &options,
            );
        }
    }
    if random.u8(..4) == 0 {
        for &step in pick(random, ON_VALUES) {
            append_for_rows(properties, step);
        }
    }
    match random.u8(..8) {
        0..3 => append_for_rows(properties, pick(random, ON_KEYS)),
        3 => {
            let class = pick(random, &["ByLogicalTableRouter", "ToLogicalTopicRouter"]);
            let prefix = append(properties, &format!("{DEBEZIUM}.{class}"));
            properties
                .set(&format!("{prefix}topic.regex"), ROW_TOPICS)
                .set(&format!("{prefix}topic.replacement"), "$1.all");
            let options: [(_, &[_]); 2] = [
                ("key.enforce.uniqueness", &["false"]),
                ("key.field.name", &["origin"]),
            ];
            set_some(random, properties, &prefix, &options);
        }
        4 => {
            let to = pick(random, &["LOWER_UNDERSCORE", "LOWER_HYPHEN", "LOWER_CAMEL"]);
            let options = [("from", "UPPER_UNDERSCORE"), ("to", to)];
            append_if(properties, "rows", CHANGE_TOPIC_CASE, &options);
        }
        _ => {}
    }
}

fn choose_for_envelopes(random: &mut Rng, properties: &mut Properties) {
    if random.u8(..5) == 0 {
        let prefix = append(properties, &format!("{DEBEZIUM}.TimezoneConverter"));
        properties.set(&format!("{prefix}converted.timezone"), pick(random, ZONES));
        let rules = [
            "source:ORDERS0,A_B0,X91",
            "source:ORDERS0:after.C1,A_B0:C2,X90:before.C3",
        ];
        if random.bool() {
            let list = pick(random, &["include.list", "exclude.list"]);
            properties.set(&format!("{prefix}{list}"), pick(random, &rules));
        }
    }
    if random.u8(..8) == 0 {
        let prefix = append(properties, &format!("{DEBEZIUM}.SchemaChangeEventFilter"));
        let types = pick(random, &["CREATE", "ALTER, DROP", "DATABASE,CREATE"]);
        properties.set(&format!("{prefix}schema.change.event.exclude.list"), types);
    }
    // Debezium applies one rule to a column, and this transform needs the type of each.
    let has_rule = |key: &String| key.starts_with("column.mask") || key.starts_with("column.trunc");
    if !properties.0.keys().any(has_rule) && random.u8(..3) == 0 {
        append(properties, &format!("{DEBEZIUM}.ExtractSchemaToNewRecord"));
        properties.set("column.propagate.source.type", ".*");
    }
}

fn choose_unwrapping(random: &mut Rng, properties: &mut Properties) {
    let drops = random.u8(..8) == 0;
    if drops {
        // The first header of a name counts, which can be that of ExtractChangedRecordState.
        insert_header(properties, "unchanged", r#"["N", "C1", "C2"]"#);
    }
    let prefix = append(properties, &format!("{DEBEZIUM}.ExtractNewRecordState"));
    let replaces_null = format!("{prefix}replace.null.with.default");
    properties.set(&replaces_null, true);
    set_some(random, properties, &prefix, UNWRAP);
    if drops {
        // Debezium replaces NULL wherever it drops a field, and cannot read a missing schema.
        let mode = format!("{prefix}delete.tombstone.handling.mode");
        let has_schema = properties.get(&mode) != Some("delete-to-tombstone");
        let is_compatible = has_schema && random.bool();
        properties
            .set(&replaces_null, true)
            .set(&format!("{prefix}drop.fields.header.name"), "unchanged")
            .set(
                &format!("{prefix}drop.fields.keep.schema.compatible"),
                is_compatible,
            );
        return;
    }
    match random.u8(..4) {
        0 | 1 => {
            for &step in pick(random, ON_ROWS) {
                append_for_rows(properties, step);
            }
        }
        2 => {
            insert_header(properties, "row", "");
            append_if(properties, "null", "DropHeaders", &[("headers", "row")]);
            let (class, options) = pick(random, ON_PRESENT_ROWS);
            append_if(properties, "marked", class, options);
        }
        _ => {}
    }
}
