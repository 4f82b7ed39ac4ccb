//! Random transforms that depend on values, and an outbox table for the router among them.

use fastrand::Rng;
use integration_tests::Properties;

use super::settings::set_some;
use super::transforms::append;
use super::values::pick;

const ROUTER: &str = "io.debezium.transforms.outbox.EventRouter";
const PREDICATES: &str = "org.apache.kafka.connect.transforms.predicates";

/// Their names keep clear of the random rules for masks and column lists.
const COLUMNS: &str = "N INTEGER NOT NULL PRIMARY KEY, KIND0 VARCHAR(40) NOT NULL, OWNER0 VARCHAR(9) NOT NULL, \
    BODY0 VARCHAR(200), AT0 TIMESTAMP NOT NULL, VERSION0 INTEGER NOT NULL, PART0 INTEGER";

/// The router's options that name a column, with that of [`COLUMNS`] and the default.
const NAMES: [(&str, &str, &str); 4] = [
    ("table.field.event.id", "N", "id"),
    ("table.field.event.key", "OWNER0", "aggregateid"),
    ("table.field.event.payload", "BODY0", "payload"),
    ("route.by.field", "KIND0", "aggregatetype"),
];

const ROUTER_OPTIONS: &[(&str, &[&str])] = &[
    (
        "table.fields.additional.placement",
        &[
            "AT0:header:at,PART0:header",
            "VERSION0:envelope:version0,OWNER0:envelope",
            "PART0:partition,KIND0:envelope:kind,NONE:header",
        ],
    ),
    ("route.tombstone.on.empty.payload", &["true"]),
    ("table.op.invalid.behavior", &["error"]),
    ("table.field.event.type", &["KIND0"]),
];

const EXPANSION_OPTIONS: &[(&str, &[&str])] = &[
    ("table.json.payload.null.behavior", &["optional_bytes"]),
    (
        "table.json.payload.empty.array.behavior",
        &["optional_string"],
    ),
];

/// The first two have one schema, for the converters that register it.
const PAYLOADS: &[&str] = &[
    r#"'{"id": 1, "name": "é\n😀", "total": 10.50, "lines": [{"sku": "a"}, {"sku": "b"}]}'"#,
    r#"'{"id": -2, "name": "", "total": 1e21, "lines": [{"sku": "c"}]}'"#,
    r#"'{"big": 3000000000, "none": null, "empty": [], "inner": {"ok": true, "no": {}}}'"#,
    r#"'{"grid": [[1, 2], [3]], "holes": ["a", null], "some": [{"a": 1}, {}]}'"#,
    r#"'{"mixed": [1, 2.5]}'"#,
    "'[1]'",
    "'plain'",
    "' '",
    "NULL",
];

/// Those that need the envelope, and so come first.
pub fn choose_first(random: &mut Rng, properties: &mut Properties) {
    if random.u8(..6) == 0 {
        let prefix = append(
            properties,
            "io.debezium.transforms.ExtractChangedRecordState",
        );
        properties.set(&format!("{prefix}header.changed.name"), "changed");
        set_some(
            random,
            properties,
            &prefix,
            &[("header.unchanged.name", &["unchanged"])],
        );
    }
    if random.u8(..6) == 0 {
        let prefix = append(
            properties,
            "io.debezium.transforms.partitions.PartitionRouting",
        );
        let fields = [
            "change.N",
            "source.table,change.N,change.C0,change.K",
            "after.AMOUNT_0,op",
        ];
        let partitions = properties
            .get("topic.creation.default.partitions")
            .unwrap_or("1")
            .to_owned();
        // Debezium sends a tombstone to another partition than its delete.
        properties
            .set("tombstones.on.delete", false)
            .set(
                &format!("{prefix}partition.payload.fields"),
                pick(random, &fields),
            )
            .set(&format!("{prefix}partition.topic.num"), partitions);
        set_some(
            random,
            properties,
            &prefix,
            &[("partition.hash.function", &["murmur"])],
        );
    }
    if random.u8(..4) == 0 {
        choose_outbox(random, properties);
    }
}

fn choose_outbox(random: &mut Rng, properties: &mut Properties) {
    let on_outbox = |properties: &mut Properties, class: &str| {
        let prefix = append(properties, class);
        properties.set(&format!("{prefix}predicate"), "outbox");
        prefix
    };
    let expands = random.bool();
    // The size of an offset within a transaction is only estimated, and Debezium takes no other key than a struct.
    if !expands && properties.get("provide.transaction.metadata").is_none() && random.bool() {
        let prefix = on_outbox(properties, "io.debezium.transforms.EnforceRecordSize");
        properties
            .set(&format!("{prefix}max.bytes"), random.u32(2400..3100))
            .set(&format!("{prefix}min.field.size"), 100);
        set_some(
            random,
            properties,
            &prefix,
            &[("compression.ratio", &["0.9"])],
        );
    }
    let prefix = on_outbox(properties, ROUTER);
    for (option, column, _) in NAMES {
        properties.set(&format!("{prefix}{option}"), column);
    }
    for (option, value) in [
        ("table.field.additional.missing", "ignore"),
        ("route.topic.replacement", "${routedByValue}.events"),
    ] {
        properties.set(&format!("{prefix}{option}"), value);
    }
    set_some(random, properties, &prefix, ROUTER_OPTIONS);
    if expands {
        properties.set(&format!("{prefix}table.expand.json.payload"), true);
        set_some(random, properties, &prefix, EXPANSION_OPTIONS);
    } else {
        // Debezium fails on two payload schemas of one version.
        set_some(
            random,
            properties,
            &prefix,
            &[("table.field.event.schema.version", &["VERSION0"])],
        );
    }
    let is_number = !matches!(
        properties.get("time.precision.mode"),
        Some("connect" | "isostring")
    );
    if is_number && random.bool() {
        properties.set(&format!("{prefix}table.field.event.timestamp"), "AT0");
        properties.set("topic.creation.default.retention.ms", -1);
        let prefix = append(
            properties,
            "org.apache.kafka.connect.transforms.TimestampRouter",
        );
        properties.set(&format!("{prefix}predicate"), "event");
        // No topic ends in a digit, as those of the random tables do.
        properties.set(&format!("{prefix}topic.format"), "${topic}-${timestamp}x");
        set_some(
            random,
            properties,
            &prefix,
            &[("timestamp.format", &["yyyy-MM-dd'T'HH"])],
        );
    }
}

/// For a table whose columns are quoted and in lower case, as the router's defaults assume.
pub fn outbox_with_default_names(random: &mut Rng, properties: &mut Properties) {
    choose_outbox(random, properties);
    add_predicates(properties);
    properties.0.remove("column.include.list");
    (properties.0).retain(|key, _| !NAMES.iter().any(|it| key.ends_with(it.0)));
    for value in properties.0.values_mut() {
        // No other option names the id.
        for (_, column, default) in &NAMES[1..] {
            *value = value.replace(column, default);
        }
    }
}

/// Declares the predicates of [`choose_first`], once the others are.
pub fn add_predicates(properties: &mut Properties) {
    if has_outbox(properties) {
        let earlier = properties.get("predicates").map(|it| format!("{it},"));
        properties
            .set("predicates", earlier.unwrap_or_default() + "outbox,event")
            .set(
                "predicates.outbox.type",
                format!("{PREDICATES}.TopicNameMatches"),
            )
            .set("predicates.outbox.pattern", ".*OUTBOX")
            .set(
                "predicates.event.type",
                format!("{PREDICATES}.TopicNameMatches"),
            )
            .set("predicates.event.pattern", ".*events");
    }
}

pub fn has_outbox(properties: &Properties) -> bool {
    properties.0.values().any(|value| value == ROUTER)
}

/// The statements for the outbox table, which are none if the settings have no router.
pub struct Outbox {
    /// The start of the topics' names, if there is a table.
    topics: Option<String>,
    payloads: &'static [&'static str],
    is_cut: bool,
    has_default_names: bool,
    rows: u32,
}

impl Outbox {
    pub fn new(properties: &Properties, topic_prefix: &str) -> Self {
        let is_json = properties.get("value.converter.schemas.enable").is_some();
        Self {
            topics: has_outbox(properties).then(|| topic_prefix.to_owned()),
            payloads: &PAYLOADS[..if is_json { PAYLOADS.len() } else { 2 }],
            is_cut: properties.0.keys().any(|key| key.ends_with(".max.bytes")),
            has_default_names: !properties.0.keys().any(|key| key.ends_with(NAMES[0].0)),
            rows: 0,
        }
    }

    pub fn definition(&mut self, random: &mut Rng) -> Vec<String> {
        let mut columns = COLUMNS.to_owned();
        for (_, column, default) in NAMES.iter().filter(|_| self.has_default_names) {
            columns = columns.replacen(column, &format!("\"{default}\""), 1);
        }
        let statements = [
            format!("CREATE TABLE $S.OUTBOX ({columns})"),
            "CALL ASNCDC.ADDTABLE('$S', 'OUTBOX')".into(),
        ];
        let insert = self.insert(random);
        Vec::from_iter(
            insert
                .map(|it| statements.into_iter().chain([it]))
                .into_iter()
                .flatten(),
        )
    }

    /// For the end of a transaction.
    pub fn statements(&mut self, random: &mut Rng) -> Vec<String> {
        let Some(insert) = self.insert(random) else {
            return Vec::new();
        };
        let id = if self.has_default_names {
            "\"id\""
        } else {
            "N"
        };
        let row = format!("WHERE {id} = {}", self.rows);
        match random.u8(..4) {
            0 => vec![insert, format!("UPDATE $S.OUTBOX SET VERSION0 = 9 {row}")],
            1 => vec![insert],
            _ => vec![insert, format!("DELETE FROM $S.OUTBOX {row}")],
        }
    }

    fn insert(&mut self, random: &mut Rng) -> Option<String> {
        let topics = self.topics.as_ref()?;
        self.rows += 1;
        let payload = match self.is_cut {
            true => format!("'{}'", "aé".repeat(random.usize(40..66))),
            false => pick(random, self.payloads).to_owned(),
        };
        Some(format!(
            "INSERT INTO $S.OUTBOX VALUES ({}, '{topics}.{}', 'o{}', {payload}, '2020-02-2{}-23.59.59.999999', {}, {})",
            self.rows,
            pick(random, &["Order", "Parcel"]),
            random.u8(..4),
            random.u8(1..3),
            random.u8(1..3),
            pick(random, &["0", "NULL"]),
        ))
    }
}
