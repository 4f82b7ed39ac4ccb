//! Random settings, the same for both connectors.

use anyhow::Result;
use fastrand::Rng;
use integration_tests::Properties;

use super::apicurio::{self, Apicurio};
use super::compare::Format;
use super::scenarios::{self, Scenario};
use super::values::{Kind, Limits, pick};
use super::{by_value, converters, transforms};

pub struct Choices {
    pub properties: Properties,
    pub is_avro: bool,
    pub has_text_keys: bool,
    /// Whether a value may be a column's bytes.
    pub has_raw_values: bool,
    /// Whether every table must have a primary key.
    pub has_keys: bool,
    /// Columns that every table has. A name that ends in 0 meets no mask or exclusion.
    pub columns: Vec<(&'static str, Kind)>,
    pub columns_are_nullable: bool,
    pub reselects: bool,
    pub scenario: Option<&'static Scenario>,
    /// Whether column names need not be fit for Avro.
    pub takes_any_name: bool,
    /// Whether CD_NEW_SYNCHPOINT moves, which has Debezium read a table's definition at each poll.
    pub rereads_tables: bool,
    /// Whether columns 2 to 4 may be masked or hashed, which is refused unless they are text.
    pub masks: bool,
    pub limits: Limits,
    /// If Avro is written by Apicurio's converter.
    pub apicurio: Option<Apicurio>,
}

/// Each is set in about one seed of three. Column rules never name a key column, nor one column twice.
const OPTIONAL: &[(&str, &[&str])] = &[
    ("decimal.handling.mode", &["double", "string"]),
    (
        "time.precision.mode",
        &[
            "adaptive_time_microseconds",
            "connect",
            "microseconds",
            "nanoseconds",
            "isostring",
        ],
    ),
    ("binary.handling.mode", &["base64", "hex"]),
    ("snapshot.mode", &["no_data", "when_needed"]),
    (
        "snapshot.isolation.mode",
        &["read_committed", "read_uncommitted", "exclusive"],
    ),
    ("include.schema.changes", &["false"]),
    ("provide.transaction.metadata", &["true"]),
    ("tombstones.on.delete", &["false"]),
    ("skipped.operations", &["c", "u", "d", "c,d", "none"]),
    ("skip.messages.without.change", &["true"]),
    ("extended.headers.enabled", &["false"]),
    ("topic.delimiter", &["-", "_"]),
    (
        "topic.naming.strategy",
        &[
            "io.debezium.schema.SchemaUnicodeTopicNamingStrategy",
            "io.debezium.schema.DefaultTopicNamingStrategy",
        ],
    ),
    ("schema.name.adjustment.mode", &["avro", "avro_unicode"]),
    ("field.name.adjustment.mode", &["avro", "avro_unicode"]),
    ("message.key.columns", &[".*0:N"]),
    ("column.exclude.list", &[r".*\..*\..*[^0-9]1"]),
    ("column.mask.with.5.chars", &[r".*\..*\..*2"]),
    (
        "column.mask.hash.SHA-256.with.salt.pepper",
        &[r".*\..*\..*3"],
    ),
    (
        "column.mask.hash.v2.MD5.with.salt.pepper",
        &[r".*\..*\..*4"],
    ),
    ("column.truncate.to.3.chars", &[r".*\..*\..*[56]"]),
    ("column.propagate.source.type", &[r".*\..*\..*[078N]"]),
];

pub fn set_some(
    random: &mut Rng,
    properties: &mut Properties,
    prefix: &str,
    options: &[(&str, &[&str])],
) {
    for (key, values) in options {
        if random.u8(..3) == 0 {
            properties.set(&format!("{prefix}{key}"), pick(random, values));
        }
    }
}

impl Choices {
    pub fn draw(random: &mut Rng, seed: u64, is_first_draw: bool) -> Result<Self> {
        let mut choices = Self::random(random);
        if let Some(scenario) = scenarios::of(seed, is_first_draw) {
            while !(scenario.suits)(&choices) {
                choices = Self::random(random);
            }
            (scenario.apply)(random, &mut choices);
            choices.scenario = Some(scenario);
        }
        apicurio::choose(random, seed, &mut choices)?;
        converters::choose(random, &mut choices);
        Ok(choices)
    }

    /// Of keys, and of values.
    pub fn formats(&self) -> [Format; 2] {
        let is_json_event = self.properties.get("value.converter.serializer.type") == Some("json");
        let format = |is_raw, is_avro| match (is_raw, is_avro) {
            (true, _) => Format::Raw,
            (false, true) => Format::Registered,
            (false, false) => Format::Json,
        };
        [
            format(self.has_text_keys, self.is_avro),
            format(self.has_raw_values, self.is_avro && !is_json_event),
        ]
    }

    /// The scenario, the converters and the transforms, to show what a seed has covered.
    pub fn summary(&self) -> String {
        let format = match (self.is_avro, &self.apicurio) {
            (true, Some(_)) => "Apicurio's Avro",
            (true, None) => "Avro",
            (false, _) => "JSON",
        };
        let class = |key: String| self.properties.get(&key)?.rsplit('.').next();
        let converters = (["value", "header"].iter())
            .skip(self.apicurio.is_some().into())
            .filter_map(|part| {
                Some(format!(
                    "{part}s by {}",
                    class(format!("{part}.converter"))?
                ))
            });
        let aliases = self.properties.get("transforms").unwrap_or_default();
        let transforms =
            (aliases.split(',')).filter_map(|alias| class(format!("transforms.{alias}.type")));
        let parts = (self.scenario.iter().map(|it| it.name.to_owned()))
            .chain([format.to_owned()])
            .chain(converters)
            .chain(transforms.map(str::to_owned));
        Vec::from_iter(parts).join(", ")
    }

    fn random(random: &mut Rng) -> Self {
        let mut properties = Properties::default();
        // This, and the converters' and transforms' options for NULL, spell Debezium's defaults out.
        properties.set("event.converting.failure.handling.mode", "warn");
        properties.set("message.key.collisions.allowed", true);
        set_some(random, &mut properties, "", OPTIONAL);
        properties
            .set(
                "topic.creation.default.partitions",
                pick(random, &[1, 2, 3, 5]),
            )
            .set("topic.creation.default.replication.factor", 1);
        if properties.get("column.exclude.list").is_none() && random.u8(..5) == 0 {
            properties.set("column.include.list", r".*\..*\.(N|K|.*[02-6])");
        }
        let masks = properties
            .0
            .keys()
            .any(|key| key.starts_with("column.mask"));
        if !masks && random.bool() {
            properties.set(
                "datatype.propagate.source.type",
                r".*\.(DEC.*|TIME.*|.*CHAR.*)",
            );
        }
        by_value::choose_first(random, &mut properties);
        super::scripts::choose(random, &mut properties);
        transforms::choose(random, &mut properties);
        by_value::add_predicates(&mut properties);
        let is_avro = random.u8(..3) == 0;
        if is_avro {
            properties.set(
                "schema.name.adjustment.mode",
                pick(random, &["avro", "avro_unicode"]),
            );
            let options: [(_, &[_]); 1] = [("connect.meta.data", &["false"])];
            set_some(random, &mut properties, "value.converter.", &options);
            for side in ["key.converter.", "value.converter."] {
                properties.set(&format!("{side}ignore.default.for.nullables"), false);
            }
        } else {
            for side in ["key.converter.", "value.converter."] {
                properties
                    .set(&format!("{side}schemas.enable"), random.bool())
                    .set(&format!("{side}replace.null.with.default"), true);
                let options: [(_, &[_]); 2] = [
                    ("decimal.format", &["NUMERIC"]),
                    ("replace.null.with.default", &["false"]),
                ];
                set_some(random, &mut properties, side, &options);
            }
        }
        let has_text_keys = !is_avro && random.u8(..5) == 0;
        if has_text_keys {
            properties
                .0
                .retain(|key, _| !key.starts_with("key.converter"));
            properties.set(
                "key.converter",
                "org.apache.kafka.connect.storage.StringConverter",
            );
        }
        Self {
            is_avro,
            has_text_keys,
            has_raw_values: false,
            has_keys: false,
            columns: Vec::new(),
            columns_are_nullable: true,
            reselects: false,
            scenario: None,
            masks,
            takes_any_name: !is_avro || properties.get("field.name.adjustment.mode").is_some(),
            rereads_tables: random.bool(),
            limits: Limits {
                basic_plane_only: properties.get("column.truncate.to.3.chars").is_some(),
                nanoseconds: properties.get("time.precision.mode") == Some("nanoseconds"),
                required: true,
            },
            properties,
            apicurio: None,
        }
    }
}
