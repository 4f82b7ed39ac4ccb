//! The options of the transforms that run a script. Each script is compiled here, once.

use std::path::Path;
use std::time::Duration;

use db2stream_script::{Entry, Expression, Groovy, Limits, Matcher, Script, Source};
use strum::{IntoStaticStr, VariantArray};

use super::TransformKind;
use super::options::Options;
use crate::JavaRegex;
use crate::reader::{choose, variants};
use crate::source::text::read_text;

const FILE: &str = "script.file";
const SECRETS: &str = "secrets.";
const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// A card number or an IBAN is found by trying them all, so only the key protects it.
const MIN_SECRET_BYTES: usize = 16;

/// Debezium's `Filter` and `ContentBasedRouter`.
#[derive(Clone, Debug)]
pub struct Scripted {
    /// Whether the result is a topic, and not whether to keep the record.
    pub routes: bool,
    pub expression: Expression,
    pub topics: Option<JavaRegex>,
    pub nulls: NullHandling,
    pub replace_null_with_default: Option<bool>,
}

/// `null.handling.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum NullHandling {
    Keep,
    Drop,
    Evaluate,
}

/// `db2stream.Script`.
#[derive(Clone, Debug)]
pub struct OwnScript {
    pub script: Script,
    pub topics: Option<JavaRegex>,
    /// `fields` for a script of fields, and `set.fields` for one of records. `None` keeps the type.
    pub fields: Vec<(String, Option<FieldType>)>,
    pub dropped: Vec<String>,
    /// The connector's `unavailable.value.placeholder`.
    pub placeholder: String,
    /// The connector's `message.key.collisions.allowed`.
    pub allows_key_collisions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum FieldType {
    String,
    Bytes,
    Boolean,
    Int16,
    Int32,
    Int64,
    Float64,
    Decimal { scale: u8 },
}

impl OwnScript {
    /// The fields that the user counts on it to hide.
    pub fn hidden(&self) -> Vec<String> {
        match self.script.entry() {
            Entry::Field => self.fields.iter().map(|(name, _)| name.clone()).collect(),
            _ => self.dropped.clone(),
        }
    }
}

type Read = fn(&mut Options<'_>) -> Option<TransformKind>;

pub(super) fn reader_of(class: &str) -> Option<Read> {
    match class {
        "io.debezium.transforms.Filter" => Some(|options| read_scripted(options, false)),
        "io.debezium.transforms.ContentBasedRouter" | "ContentBasedRouter" => {
            Some(|options| read_scripted(options, true))
        }
        "db2stream.Script" => Some(read_own),
        _ => None,
    }
}

/// Whether the key is a transform's `script.file`, of the connector or of a target.
pub(crate) fn names_script_file(key: &str) -> bool {
    key.contains("transforms.") && key.ends_with(FILE)
}

/// Whether the key is one of a transform's `secrets`.
pub(crate) fn is_script_secret(key: &str) -> bool {
    let option = (key.split_once("transforms.")).and_then(|(_, rest)| rest.split_once('.'));
    option.is_some_and(|(_, option)| option.contains(SECRETS))
}

fn read_limits(options: &mut Options<'_>) -> Limits {
    let (time, memory) = (
        options.key("script.timeout.ms"),
        options.key("script.memory.bytes"),
    );
    Limits {
        time: Duration::from_millis(options.reader.number(&time, 10..=60_000).unwrap_or(1000)),
        memory: (options.reader.number(&memory, 4 << 20..=1 << 30)).unwrap_or(64 << 20),
    }
}

fn read_topics(options: &mut Options<'_>) -> Option<JavaRegex> {
    let key = options.key("topic.regex");
    options.reader.regex(&key)
}

fn within_size(text: String) -> Result<String, String> {
    match text.len() > MAX_SCRIPT_BYTES {
        true => Err("the script is larger than 1 MiB; check that it is the right one".into()),
        false => Ok(text),
    }
}

fn matcher(pattern: &str) -> Result<Matcher, String> {
    let regex = JavaRegex::new(pattern)?;
    Ok(Box::new(move |text| regex.matches(text).ok()))
}

fn read_scripted(options: &mut Options<'_>, routes: bool) -> Option<TransformKind> {
    let (option, what) = match routes {
        true => ("topic.expression", "an expression that gives the topic"),
        false => (
            "condition",
            "an expression that is true for the records to keep",
        ),
    };
    let (topics, limits) = (read_topics(options), read_limits(options));
    let nulls = options.choice("null.handling.mode", &variants());
    let replace_null_with_default = super::replaces_null(options);
    let text = options.required(option, what);
    options.required("language", "jsr223.groovy or jsr223.graal.js")?;
    let languages = [("jsr223.groovy", true), ("jsr223.graal.js", false)];
    let is_groovy = options.choice("language", &languages)?;
    let expression = within_size(text?).and_then(|text| match is_groovy {
        true => Groovy::new(&text, limits, &matcher).map(Expression::Groovy),
        false => Script::new(Source {
            text,
            entry: Entry::Expression,
            options: Vec::new(),
            secrets: Vec::new(),
            limits,
        })
        .map(Expression::JavaScript),
    });
    Some(TransformKind::Scripted(Scripted {
        routes,
        expression: options.checked(option, expression)?,
        topics,
        nulls: nulls.unwrap_or(NullHandling::Keep),
        replace_null_with_default,
    }))
}

fn read_own(options: &mut Options<'_>) -> Option<TransformKind> {
    let (topics, limits) = (read_topics(options), read_limits(options));
    let (entry, fields) = match options.text("fields") {
        Some(_) => (Entry::Field, read_fields(options, "fields")),
        None => (Entry::Record, read_fields(options, "set.fields")),
    };
    let dropped = options.list("drop.fields");
    for option in ["set.fields", "drop.fields"] {
        if entry == Entry::Field && options.text(option).is_some() {
            options.refuse(
                option,
                "does not go with fields; use a second transform for it",
            );
        }
    }
    let (given, secrets) = (
        read_named(options, "options."),
        read_named(options, SECRETS),
    );
    for (name, _) in secrets.iter().filter(|it| it.1.len() < MIN_SECRET_BYTES) {
        let note = format!(
            "has under {MIN_SECRET_BYTES} bytes, so that tokens could be traced back; make one with \
             openssl rand -hex 32"
        );
        options.refuse(&format!("{SECRETS}{name}"), note);
    }
    let (option, text) = match (options.text("script"), options.text(FILE)) {
        (Some(text), None) => ("script", Ok(text)),
        (None, Some(path)) => (FILE, read_text(Path::new(&path))),
        (None, None) => ("script", Err(format!("is missing; set it, or {FILE}"))),
        (Some(_), Some(_)) => (FILE, Err("does not go with script; remove one".into())),
    };
    let script = text.and_then(within_size).and_then(|text| {
        Script::new(Source {
            text,
            entry,
            options: given,
            secrets,
            limits,
        })
    });
    Some(TransformKind::OwnScript(OwnScript {
        script: options.checked(option, script)?,
        topics,
        fields,
        dropped,
        placeholder: String::new(),
        allows_key_collisions: false,
    }))
}

/// The options under `prefix`, by the rest of their names.
fn read_named(options: &mut Options<'_>, prefix: &str) -> Vec<(String, String)> {
    let start = options.key(prefix);
    let keys = options.reader.keys_under(&start).into_iter();
    keys.filter_map(|key| {
        let value = options.reader.verbatim(&key)?.trim().to_owned();
        Some((key.strip_prefix(&start)?.to_owned(), value))
    })
    .collect()
}

fn read_fields(options: &mut Options<'_>, option: &str) -> Vec<(String, Option<FieldType>)> {
    let mut fields: Vec<(String, Option<FieldType>)> = Vec::new();
    let items = options.list(option);
    if items.is_empty() && options.text(option).is_some() {
        options.refuse(option, "names no field; name one, or remove it");
    }
    for item in items {
        let (name, kind) = item.split_once(':').unwrap_or((&item, ""));
        let (name, kind) = (name.trim(), kind.trim());
        let kind = if name.is_empty() || fields.iter().any(|(known, _)| known == name) {
            Err(format!("`{item}` has no name, or that of an earlier item"))
        } else if kind.is_empty() && option == "fields" {
            Ok(None)
        } else if kind.is_empty() {
            Err(format!("`{item}` has no type; write it like LAST4:string"))
        } else {
            field_type(kind).map(Some)
        };
        fields.extend(
            options
                .checked(option, kind)
                .map(|kind| (name.to_owned(), kind)),
        );
    }
    fields
}

fn field_type(text: &str) -> Result<FieldType, String> {
    use FieldType::{Boolean, Bytes, Float64, Int16, Int32, Int64};
    let scale = (text.to_ascii_lowercase().strip_prefix("decimal("))
        .and_then(|rest| rest.strip_suffix(')')?.parse().ok());
    if let Some(scale @ 0..=38) = scale {
        return Ok(FieldType::Decimal { scale });
    }
    let plain = [
        FieldType::String,
        Bytes,
        Boolean,
        Int16,
        Int32,
        Int64,
        Float64,
    ];
    choose(text, &plain.map(|kind| (<&str>::from(kind), kind)))
        .map_err(|note| format!("{note} or decimal(SCALE)"))
}
