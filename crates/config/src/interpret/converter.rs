//! The key and value converters, and Avro's schema registry.

use percent_encoding::percent_decode_str;

use super::layers::{Layers, Side};
use super::names::class;
use super::{Sources, stores};
use crate::reader::Reader;
use crate::source::OVERRIDES;
use crate::{
    AvroSettings, Converter, DecimalFormat, JsonSettings, Purpose, RegistryAuth, RegistrySettings,
    SubjectStrategy, TlsMaterial,
};

#[derive(Clone, Copy)]
enum Kind {
    Json,
    Avro,
    String,
}

const CONVERTERS: [(&str, Kind); 3] = [
    ("org.apache.kafka.connect.json.JsonConverter", Kind::Json),
    ("io.confluent.connect.avro.AvroConverter", Kind::Avro),
    (
        "org.apache.kafka.connect.storage.StringConverter",
        Kind::String,
    ),
];
const STRATEGIES: [(&str, SubjectStrategy); 3] = [
    (
        "io.confluent.kafka.serializers.subject.TopicNameStrategy",
        SubjectStrategy::TopicName,
    ),
    (
        "io.confluent.kafka.serializers.subject.RecordNameStrategy",
        SubjectStrategy::RecordName,
    ),
    (
        "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy",
        SubjectStrategy::TopicRecordName,
    ),
];

/// `part` is `key` or `value`.
pub(super) fn read(sources: &mut Sources, part: &str, purpose: Purpose) -> Converter {
    let key = format!("{part}.converter");
    let prefix = format!("{key}.");
    let side = choose_side(sources, &key, &prefix);
    let reader = sources.side(side);
    let kind = reader.parsed(&key, |text| {
        let hint = "; Apicurio's registry takes Confluent's converter under /apis/ccompat/v7";
        class(
            text,
            &CONVERTERS,
            if text.contains("apicurio") { hint } else { "" },
        )
    });
    let converter = match kind {
        Some(Kind::Json) => Converter::Json(json(reader, &prefix)),
        Some(Kind::Avro) => Converter::Avro(Box::new(avro(sources, side, part, purpose))),
        Some(Kind::String) => Converter::String,
        None => {
            reader.no_effect_under(&prefix, "its converter is refused");
            Converter::String
        }
    };
    if !matches!(converter, Converter::Avro(_)) {
        let reason = "it is an option of the Avro converter";
        for family in ["schema.registry.", "basic.auth.", "bearer.auth."] {
            sources
                .side(side)
                .no_effect_under(&format!("{prefix}{family}"), reason);
        }
    }
    converter
}

/// Connect takes a converter and all its options from one place.
fn choose_side(sources: &mut Sources, key: &str, prefix: &str) -> Side {
    let Sources { worker, connector } = sources;
    if connector.is_set(key) {
        connector.verbatim(key);
        worker.no_effect_under(key, "the connector names a converter of its own");
        return Side::Connector;
    }
    if worker.keys_under(key).is_empty() {
        if connector.keys_under(prefix).is_empty() {
            connector.assume(format!(
                "{key} is not set, so it is JsonConverter with schemas"
            ));
        } else {
            connector.assume(format!(
                "{key} is not set, so it is JsonConverter with the connector's options, which \
                 Connect would ignore"
            ));
        }
        return Side::Connector;
    }
    for option in connector.keys_under(prefix) {
        let is_override = connector
            .entry(&option)
            .is_some_and(|e| e.place.source == OVERRIDES);
        if let Some(entry) = is_override.then(|| connector.remove(&option)).flatten() {
            worker.insert(&option, entry);
        }
    }
    let reason =
        format!("as in Connect, the worker's options apply unless the connector sets {key}");
    connector.no_effect_under(prefix, &reason);
    Side::Worker
}

fn json(reader: &mut Reader, prefix: &str) -> JsonSettings {
    let formats = [
        ("BASE64", DecimalFormat::Base64),
        ("NUMERIC", DecimalFormat::Numeric),
    ];
    let decimal_format = reader.choice(&format!("{prefix}decimal.format"), &formats);
    let mut flag = |name| reader.boolean(&format!("{prefix}{name}"));
    JsonSettings {
        schemas: flag("schemas.enable").unwrap_or_default(),
        decimal_format: decimal_format.unwrap_or_default(),
        replace_null_with_default: flag("replace.null.with.default"),
    }
}

fn avro(sources: &mut Sources, side: Side, part: &str, purpose: Purpose) -> AvroSettings {
    let prefix = format!("{part}.converter.");
    let long_prefix = format!("{prefix}schema.registry.");
    let prefixes = [(side, long_prefix.as_str()), (side, prefix.as_str())];
    let url_key = format!("{long_prefix}url");
    let (urls, user_in_url) = urls(sources.side(side), &url_key, purpose);
    let registry = registry(&mut sources.layers(&prefixes), urls, user_in_url);

    let reader = sources.side(side);
    let strategy = reader.parsed(&format!("{prefix}{part}.subject.name.strategy"), |text| {
        class(text, &STRATEGIES, "")
    });
    let other = if part == "key" { "value" } else { "key" };
    let reason = format!("this converter reads {prefix}{part}.subject.name.strategy");
    reader.no_effect(&format!("{prefix}{other}.subject.name.strategy"), reason);
    reader.no_effect(
        &format!("{prefix}schemas.enable"),
        "Avro always has a schema",
    );
    let mut flag = |name| {
        reader
            .boolean(&format!("{prefix}{name}"))
            .unwrap_or_default()
    };
    let settings = AvroSettings {
        registry,
        subject_strategy: strategy.unwrap_or_default(),
        auto_register: flag("auto.register.schemas"),
        use_latest: flag("use.latest.version"),
        normalize: flag("normalize.schemas"),
        scrub_invalid_names: flag("scrub.invalid.names"),
        connect_meta_data: flag("connect.meta.data"),
        ignore_default_for_nullables: reader
            .boolean(&format!("{prefix}ignore.default.for.nullables")),
    };
    if settings.auto_register && settings.use_latest {
        let reason = "as with Confluent's converter, it needs auto.register.schemas=false";
        reader.no_effect(&format!("{prefix}use.latest.version"), reason);
    }
    settings
}

/// The URLs without credentials, and the first `user:password` that one of them held.
fn urls(reader: &mut Reader, key: &str, purpose: Purpose) -> (Vec<String>, Option<String>) {
    let (mut urls, mut user_info) = (Vec::new(), None);
    let given = reader.list(key);
    if given.is_empty() {
        reader.refuse(key, "is missing; set it to the schema registry's URL");
    }
    for url in given {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let (user, address) = rest
            .rsplit_once('@')
            .map_or((None, rest), |(u, a)| (Some(u), a));
        let address = address.trim_end_matches('/');
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        user_info = user_info.or(user.map(decode));
        if scheme == "mock" && purpose != Purpose::Run {
            reader.warn(
                key,
                "mock:// stands for no real registry, and `run` refuses it",
            );
        } else if !["http", "https"].contains(&scheme.as_str())
            || address.is_empty()
            || address.contains(char::is_whitespace)
        {
            reader.refuse(
                key,
                "each URL must be of the form https://host:port or http://host:port",
            );
        }
        urls.push(format!("{scheme}://{address}"));
    }
    (urls, user_info)
}

fn registry(
    layers: &mut Layers<'_>,
    urls: Vec<String>,
    user_in_url: Option<String>,
) -> RegistrySettings {
    let uses_tls = urls.iter().any(|url| url.starts_with("https:"));
    for store in ["ssl.truststore.location", "ssl.keystore.location"] {
        if !uses_tls && layers.is_set(store) && !urls.is_empty() {
            layers.refuse(
                store,
                "would go unused; give the registry an https URL, or remove it",
            );
        }
    }
    RegistrySettings {
        auth: auth(layers, user_in_url),
        tls: if uses_tls {
            stores::material(layers)
        } else {
            TlsMaterial::default()
        },
        verify_hostname: !uses_tls || stores::verifies_hostname(layers),
        urls,
    }
}

fn auth(layers: &mut Layers<'_>, user_in_url: Option<String>) -> RegistryAuth {
    let (info_key, token_key) = ("basic.auth.user.info", "bearer.auth.token");
    let sources = [("URL", false), ("USER_INFO", true)];
    let from_key = layers.choice("basic.auth.credentials.source", &sources);
    let wants_token = layers.choice("bearer.auth.credentials.source", &[("STATIC_TOKEN", ())]);
    let token = layers.text(token_key);
    let user_info = match from_key {
        Some(true) => layers.text(info_key),
        Some(false) => user_in_url,
        None => user_in_url.or_else(|| layers.text(info_key)),
    };
    if from_key == Some(true) && user_info.is_none() {
        layers.refuse(info_key, "is missing; set it to user:password");
    }
    if wants_token.is_some() && token.is_none() {
        layers.refuse(token_key, "is missing; set it to the token");
    }
    match (token, user_info) {
        (Some(token), user_info) => {
            if user_info.is_some() {
                layers.refuse(token_key, "cannot be set together with a user and password");
            } else if token.contains(char::is_control) {
                layers.refuse(token_key, "holds a line end or another control character");
            }
            RegistryAuth::Bearer(token.into())
        }
        (None, Some(user_info)) => {
            let (user, password) = user_info.split_once(':').unwrap_or((&user_info, ""));
            if !user_info.contains(':') {
                layers.refuse(info_key, "the registry's credentials must be user:password");
            }
            RegistryAuth::Basic {
                user: user.to_owned(),
                password: password.into(),
            }
        }
        (None, None) => RegistryAuth::None,
    }
}
