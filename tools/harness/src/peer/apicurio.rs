//! Apicurio's Avro converter in the place of Confluent's: random options, and the way back from
//! its records to Confluent's framing, which the comparison reads.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use integration_tests::{ApicurioStandIn, ArtifactVersion, Message, Properties, Subject};

use super::by_value::has_outbox;
use super::settings::{Choices, set_some};
use super::values::pick;

/// Both have one class name, so a worker can hold only one of them.
pub const GENERATIONS: [u8; 2] = [2, 3];

const STRATEGIES: &[&str] = &[
    "io.apicurio.registry.serde.strategy.TopicIdStrategy",
    "io.apicurio.registry.serde.strategy.SimpleTopicIdStrategy",
    "io.apicurio.registry.serde.avro.strategy.RecordIdStrategy",
    "io.apicurio.registry.serde.avro.strategy.TopicRecordIdStrategy",
    "io.apicurio.registry.serde.avro.strategy.QualifiedRecordIdStrategy",
];

/// The converter's major version in this seed.
pub fn generation_of(seed: u64) -> u8 {
    GENERATIONS[usize::from(seed % 2 == 1)]
}

/// Has Apicurio's converter write one in two of the draws that have Avro.
pub fn choose(random: &mut Rng, seed: u64, choices: &mut Choices) -> Result<()> {
    if choices.is_avro && choices.properties.get("value.converter").is_none() && random.bool() {
        let apicurio = Apicurio::random(random, generation_of(seed), &mut choices.properties)?;
        choices.apicurio = Some(apicurio);
    }
    Ok(())
}

pub struct Apicurio {
    registry: ApicurioStandIn,
    /// Of keys, and of values.
    ids: [Id; 2],
}

/// What the options must give.
struct Id {
    is_global: bool,
    /// In the payload; 0 if it is in a header.
    length: usize,
    header: String,
}

impl Apicurio {
    /// Starts a registry, and names it and the converter in `properties`.
    fn random(random: &mut Rng, generation: u8, properties: &mut Properties) -> Result<Self> {
        let registry = ApicurioStandIn::start()?;
        let api = if generation == 3 && random.u8(..3) > 0 {
            3
        } else {
            2
        };
        let ids = ["key", "value"].map(|part| {
            let converter = format!("{part}.converter");
            (properties)
                .set(
                    &converter,
                    "io.apicurio.registry.utils.converter.AvroConverter",
                )
                .set(
                    &format!("{converter}.apicurio.registry.url"),
                    registry.url(api),
                );
            Id::random(random, generation, part, properties)
        });
        if api == 2 {
            // Connect would look for a plugin of this version, so an option must tell instead.
            for part in ["key", "value"] {
                let key = format!("{part}.converter.apicurio.registry.auto-register.if-exists");
                let defaults = ["RETURN_OR_UPDATE", "FIND_OR_CREATE_VERSION"];
                properties.set(&key, defaults[usize::from(generation == 3)]);
            }
        }
        // Each side has artifacts of its own, and a key's bytes choose its partition.
        if ids[0].length > 0 && ids[0].is_global {
            properties.set("topic.creation.default.partitions", 1);
        }
        Ok(Self { registry, ids })
    }

    /// Every schema under both its ids, as a record around its text and that of its references.
    pub fn subjects(&self) -> Vec<Subject> {
        let versions = self.registry.versions();
        let subjects = versions.iter().flat_map(|version| {
            let schema = format!(
                r#"{{"type":"record","name":"-","fields":[{{"name":"-","type":{}}}],"references":{}}}"#,
                version.text,
                references(version, &versions)
            );
            [version.global_id, version.content_id].map(|id| Subject {
                subject: version.artifact.clone(),
                version: 0,
                id: id as u32,
                schema: schema.clone(),
            })
        });
        subjects.collect()
    }

    /// The record with its ids in the payloads. A header keeps its place, without its value.
    pub fn in_confluents_framing(&self, mut record: Message) -> Result<Message> {
        let versions = self.registry.versions();
        for (id, payload) in self.ids.iter().zip([&mut record.key, &mut record.value]) {
            let Some(payload) = payload else {
                continue;
            };
            let bytes = if id.length == 0 {
                let header = record.headers.iter_mut().find(|it| it.0 == id.header);
                let bytes = header.and_then(|it| it.1.take()).filter(|it| it.len() == 8);
                bytes.with_context(|| format!("a record has no id in {}", id.header))?
            } else {
                ensure!(
                    payload.len() > id.length && payload[0] == 0,
                    "a payload has no id"
                );
                payload.drain(..=id.length).collect()
            };
            let number = bytes
                .iter()
                .fold(0, |sum, &byte| sum << 8 | usize::from(byte));
            let own = |it: &ArtifactVersion| {
                if id.is_global {
                    it.global_id
                } else {
                    it.content_id
                }
            };
            ensure!(
                versions.iter().any(|it| own(it) == number),
                "{number} is the wrong kind of id"
            );
            *payload = [&[0][..], &u32::try_from(number)?.to_be_bytes(), payload].concat();
        }
        Ok(record)
    }

    /// The Java converter registers a schema only under the first topic that needs it, so
    /// db2stream may have more artifacts.
    pub fn compare_artifacts(&self, theirs: &str, ours: &str) -> Result<()> {
        let versions = self.registry.versions();
        let names = BTreeSet::from_iter(
            versions
                .iter()
                .map(|it| format!("{}/{}", it.group, it.artifact)),
        );
        for name in &names {
            // A namespace can hold the word too, so only its last use is the topic's suffix.
            let Some((before, after)) = name.rsplit_once(&format!(".{theirs}")) else {
                continue;
            };
            let is_suffix = after.is_empty() || after.starts_with('-');
            let is_compared = is_suffix && !name.contains("FENCE");
            let twin = format!("{before}.{ours}{after}");
            ensure!(
                !is_compared || names.contains(&twin),
                "db2stream has no artifact {twin}"
            );
        }
        Ok(())
    }
}

impl Id {
    fn random(random: &mut Rng, generation: u8, part: &str, properties: &mut Properties) -> Self {
        let prefix = format!("{part}.converter.apicurio.registry.");
        let (is_older, both) = (generation == 2, &["true", "false"][..]);
        let handlers: &[&str] = match is_older {
            true => &[
                "io.apicurio.registry.serde.DefaultIdHandler",
                "io.apicurio.registry.serde.Legacy4ByteIdHandler",
            ],
            false => &[
                "io.apicurio.registry.serde.Legacy8ByteIdHandler",
                "io.apicurio.registry.serde.Default4ByteIdHandler",
            ],
        };
        let renamed = format!("headers.{part}.globalId.name");
        // An outbox's keys and an extracted field have no record's name.
        let extracts = properties.0.values().any(|it| it.contains("ExtractField"));
        let strategies = if has_outbox(properties) || extracts {
            &STRATEGIES[..2]
        } else {
            STRATEGIES
        };
        let options = [
            ("use-id", &["globalId", "contentId"][..]),
            ("id-handler", handlers),
            ("as-confluent", both),
            ("dereference-schema", both),
            ("find-latest", both),
            ("artifact.group-id", &["bank"]),
            ("artifact-resolver-strategy", strategies),
            (&renamed, &[part]),
        ];
        set_some(random, properties, &prefix, &options);
        properties.set(&format!("{prefix}auto-register"), true);
        if random.bool() {
            properties.set(&format!("{prefix}headers.enabled"), pick(random, both));
        }

        let option = |name: &str| properties.get(&format!("{prefix}{name}"));
        let is_global = option("use-id").map_or(is_older, |it| it == "globalId");
        let is_long = option("id-handler").map_or(is_older, |it| it == handlers[0]);
        let length = match option("headers.enabled").map_or(is_older, |it| it == "true") {
            true => 0,
            false if is_long && !(is_older && option("as-confluent") == Some("true")) => 8,
            false => 4,
        };
        let header = match (is_global, option(&renamed)) {
            (true, Some(name)) => name.to_owned(),
            (true, None) => format!("apicurio.{part}.globalId"),
            (false, _) => format!("apicurio.{part}.contentId"),
        };
        Self {
            is_global,
            length,
            header,
        }
    }
}

/// As JSON in a fixed order: each reference's artifact, text and own references.
fn references(version: &ArtifactVersion, all: &[ArtifactVersion]) -> String {
    let parts = version.references.iter().map(|reference| {
        let group = reference["groupId"].as_str().unwrap_or("default");
        let part = all.iter().find(|it| {
            it.group == group
                && reference["artifactId"] == it.artifact
                && reference["version"] == it.version
        });
        let texts = part.map_or("null".into(), |it| {
            format!("{},{}", it.text, references(it, all))
        });
        format!(
            r#"[{},"{group}",{},{texts}]"#,
            reference["name"], reference["artifactId"]
        )
    });
    format!("[{}]", Vec::from_iter(BTreeSet::from_iter(parts)).join(","))
}
