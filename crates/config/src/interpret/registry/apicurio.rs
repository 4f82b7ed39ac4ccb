//! The options of Apicurio's Avro converter, whose defaults differ between 2.x and 3.x.

use super::{apicurio_login, urls};
use crate::ApicurioVersion::{self, V2, V3};
use crate::interpret::Sources;
use crate::interpret::layers::Side;
use crate::interpret::names::class;
use crate::reader::Reader;
use crate::{
    ApicurioAssumption, ApicurioSettings, AvroSettings, Purpose, RegistryAuth, RegistrySettings,
    SchemaIdPlace, SubjectSettings, SubjectStrategy, TlsMaterial,
};

#[rustfmt::skip]
const STRATEGIES: [(&str, SubjectStrategy); 5] = [
    ("io.apicurio.registry.serde.strategy.TopicIdStrategy", SubjectStrategy::TopicName),
    ("io.apicurio.registry.serde.strategy.SimpleTopicIdStrategy", SubjectStrategy::TopicAlone),
    ("io.apicurio.registry.serde.avro.strategy.RecordIdStrategy", SubjectStrategy::RecordInGroup),
    ("io.apicurio.registry.serde.avro.strategy.TopicRecordIdStrategy", SubjectStrategy::TopicRecordInGroup),
    ("io.apicurio.registry.serde.avro.strategy.QualifiedRecordIdStrategy", SubjectStrategy::RecordName),
];
/// Each with its id's length, and the converter that has it.
#[rustfmt::skip]
const ID_HANDLERS: [(&str, (usize, ApicurioVersion)); 5] = [
    ("io.apicurio.registry.serde.DefaultIdHandler", (8, V2)),
    ("io.apicurio.registry.serde.Legacy4ByteIdHandler", (4, V2)),
    ("io.apicurio.registry.serde.Default4ByteIdHandler", (4, V3)),
    ("io.apicurio.registry.serde.Legacy8ByteIdHandler", (8, V3)),
    ("io.apicurio.registry.serde.OptimisticFallbackIdHandler", (4, V3)),
];
/// Each with whether it adds versions, and the converter if only one has it.
const IF_EXISTS: [(&str, (bool, Option<ApicurioVersion>)); 6] = [
    ("FAIL", (false, None)),
    ("RETURN", (false, Some(V2))),
    ("UPDATE", (true, Some(V2))),
    ("RETURN_OR_UPDATE", (true, Some(V2))),
    ("CREATE_VERSION", (true, Some(V3))),
    ("FIND_OR_CREATE_VERSION", (true, Some(V3))),
];
const ID_KINDS: [(&str, bool); 2] = [("globalId", false), ("contentId", true)];
const API_PATH: &str = "/apis/registry/v";

/// `part` is `key` or `value`.
pub(in crate::interpret) fn read(
    sources: &mut Sources,
    side: Side,
    part: &str,
    purpose: Purpose,
) -> AvroSettings {
    let prefix = format!("{part}.converter.");
    let key = |name: &str| format!("{prefix}apicurio.registry.{name}");
    let reader = sources.side(side);
    let (mut urls, user_in_url) = urls(reader, &key("url"), purpose);
    if urls.len() > 1 {
        reader.refuse(&key("url"), "Apicurio's converter takes one URL");
    }
    let handler = reader.parsed(&key("id-handler"), |text| class(text, &ID_HANDLERS, ""));
    let if_exists = reader.choice(&key("auto-register.if-exists"), &IF_EXISTS);
    let has_newer_keys = ["auth.", "tls."].map(|it| !reader.keys_under(&key(it)).is_empty());
    let by_options = (handler.map(|it| it.1))
        .or(if_exists.and_then(|it| it.1))
        .or(has_newer_keys.contains(&true).then_some(V3));
    let named = reader.parsed(&format!("{prefix}plugin.version"), plugin_version);
    let known = named.or(by_options);
    let api = urls.first_mut().and_then(|url| {
        let api = complete(url, known);
        reader.checked(&key("url"), api)
    });
    let api = api.unwrap_or(V2);
    let converter = known.unwrap_or(api);
    let is_v2 = converter == V2;
    let ids = IdOptions::read(reader, &key(""), part, handler.map(|it| it.0));
    let is_assumed = (known, api) == (None, V2) && ids.framing(V2) != ids.framing(V3);
    let assumption = is_assumed.then(|| {
        let written = reader.entry(&key("url")).map(|it| it.written.as_str());
        let start = written.and_then(|it| it.strip_suffix("apicurio.registry.url"));
        ApicurioAssumption {
            other_id_place: ids.framing(V3).1,
            key: format!("{}plugin.version", start.unwrap_or(&prefix)),
        }
    });
    if let Some(ApicurioAssumption { key: version, .. }) = &assumption {
        let note = format!(
            "the defaults are those of Apicurio's converter 2.x, and a takeover checks that \
             against the topics; for 3.x, set {version}=3"
        );
        reader.warn(&key("url"), note);
    }
    let (uses_content_id, id_place) = ids.framing(converter);
    if !is_v2 {
        reader.no_effect(
            &key("as-confluent"),
            "Apicurio's converter 3.x does not read it either",
        );
    }
    if matches!(id_place, SchemaIdPlace::Headers { .. }) {
        for name in ["as-confluent", "id-handler"] {
            let reason = format!(
                "the id is in a header unless {}=false",
                key("headers.enabled")
            );
            reader.no_effect(&key(name), reason);
        }
        let id = ID_KINDS[usize::from(uses_content_id)].0;
        reader.text(&key(&format!("headers.{part}.{id}.name")));
    }
    let apicurio = ApicurioSettings {
        api,
        converter,
        assumption,
        uses_content_id,
        id_place,
        has_references: !reader.boolean(&key("dereference-schema")).unwrap_or(is_v2),
        adds_versions: if_exists.is_none_or(|it| it.0),
        group: reader.text(&key("artifact.group-id")),
        artifact: reader.text(&key("artifact.artifact-id")),
        version: reader.text(&key("artifact.version")),
    };
    let strategy = key("artifact-resolver-strategy");
    let strategy = reader.parsed(&strategy, |text| class(text, &STRATEGIES, ""));
    let mut flag = |name| reader.boolean(&key(name)) == Some(true);
    let (auto_register, find_latest) = (flag("auto-register"), flag("find-latest"));
    if auto_register && find_latest {
        let reason = "as with Apicurio's converter, auto-register comes first";
        reader.no_effect(&key("find-latest"), reason);
    }
    note_stray_options(reader, &prefix);
    let connect_meta_data = reader.boolean(&format!("{prefix}connect.meta.data")) != Some(false);
    let ignores_default = reader.boolean(&format!("{prefix}ignore.default.for.nullables"));

    let use_latest = find_latest || apicurio.version.is_some();
    let mut registry = RegistrySettings {
        urls,
        auth: RegistryAuth::None,
        headers: Vec::new(),
        tls: TlsMaterial::default(),
        verify_hostname: true,
        normalize: false,
        apicurio: Some(apicurio),
    };
    apicurio_login::read(sources, side, &prefix, user_in_url, &mut registry);
    AvroSettings {
        subjects: SubjectSettings {
            registry,
            strategy: strategy.unwrap_or_default(),
            auto_register,
            use_latest,
        },
        scrub_invalid_names: false,
        connect_meta_data,
        ignore_default_for_nullables: ignores_default,
    }
}

/// What the user has said of the schema's id in a record.
struct IdOptions<'a> {
    part: &'a str,
    uses_content_id: Option<bool>,
    is_in_header: Option<bool>,
    /// By [`ID_KINDS`].
    header_names: [Option<String>; 2],
    as_confluent: bool,
    length: Option<usize>,
}

impl<'a> IdOptions<'a> {
    fn read(reader: &mut Reader, prefix: &str, part: &'a str, length: Option<usize>) -> Self {
        let header_name = |(id, _)| {
            let name = reader.peek(&format!("{prefix}headers.{part}.{id}.name"));
            name.filter(|it| !it.is_empty()).map(str::to_owned)
        };
        Self {
            part,
            header_names: ID_KINDS.map(header_name),
            uses_content_id: reader.choice(&format!("{prefix}use-id"), &ID_KINDS),
            is_in_header: reader.boolean(&format!("{prefix}headers.enabled")),
            as_confluent: reader.boolean(&format!("{prefix}as-confluent")) == Some(true),
            length,
        }
    }

    /// Whether this converter would write the content's id, and where.
    fn framing(&self, converter: ApicurioVersion) -> (bool, SchemaIdPlace) {
        let (part, is_v2) = (self.part, converter == V2);
        let uses_content_id = self.uses_content_id.unwrap_or(!is_v2);
        let place = if self.is_in_header.unwrap_or(is_v2) {
            let kind = usize::from(uses_content_id);
            let usual = || format!("apicurio.{part}.{}", ID_KINDS[kind].0);
            SchemaIdPlace::Headers {
                id: self.header_names[kind].clone().unwrap_or_else(usual),
                encoding: format!("apicurio.{part}.encoding"),
            }
        } else {
            SchemaIdPlace::Payload(match (is_v2, self.as_confluent, self.length) {
                (true, true, _) | (false, _, None) => 4,
                (_, _, Some(length)) => length,
                (true, false, None) => 8,
            })
        };
        (uses_content_id, place)
    }
}

/// One version, or the lower end of a range.
fn plugin_version(text: &str) -> Result<ApicurioVersion, String> {
    match text
        .trim_start_matches(['[', '('])
        .split(['.', ',', ']'])
        .next()
    {
        Some("2") => Ok(V2),
        Some("3") => Ok(V3),
        _ => Err(format!(
            "`{text}` is not a version 2.x or 3.x of Apicurio's converter"
        )),
    }
}

/// Adds the API's path to a URL that has none, as the converters do, and says which API it is.
fn complete(
    url: &mut String,
    converter: Option<ApicurioVersion>,
) -> Result<ApicurioVersion, String> {
    match (url.rsplit_once(API_PATH).map(|it| it.1), converter) {
        (Some("2"), _) => Ok(V2),
        (Some("3"), _) => Ok(V3),
        (None, Some(version)) if !url.ends_with("/api") && !url.contains("/ccompat") => {
            url.push_str(API_PATH);
            url.push(if version == V2 { '2' } else { '3' });
            Ok(version)
        }
        _ => Err(format!(
            "must end in {API_PATH}2 or {API_PATH}3, which also tells the converter's defaults"
        )),
    }
}

fn note_stray_options(reader: &mut Reader, prefix: &str) {
    let reason = "it is an option of Confluent's converters";
    for option in [
        "schema.registry.",
        "basic.auth.",
        "bearer.auth.",
        "scrub.invalid.names",
    ] {
        reader.no_effect_under(&format!("{prefix}{option}"), reason);
    }
    reader.no_effect(
        &format!("{prefix}schemas.enable"),
        "Avro always has a schema",
    );
}
