//! Single message transforms and their predicates, as checked settings.

mod by_value;
mod case;
mod date_pattern;
mod debezium;
mod fields;
mod headers;
mod old_deletes;
mod options;
mod outbox;
mod scripts;
mod timezone;

pub use by_value::{ChangedFields, PartitionHash, PartitionRouting, RecordSize, TimestampRouter};
pub use case::CaseChange;
pub use date_pattern::{DatePattern, DatePiece};
pub use debezium::{DeleteHandling, DropFields, EnvelopeField, LogicalRouter, Unwrap};
pub use fields::{CastType, FieldEdit, InsertedValue, Insertion, TimestampTarget, UnixPrecision};
pub use headers::{HeaderEdit, Transfer};
pub use options::Rewrite;
pub use outbox::{Addition, EventRouter, JsonExpansion, OnUpdate, OutboxColumn, Placement};
pub use scripts::{FieldType, NullHandling, OwnScript, Scripted};
pub(crate) use scripts::{is_script_secret, names_script_file};
pub use timezone::ZoneConversion;

use self::options::Options;
use crate::JavaRegex;
use crate::reader::Reader;

const KAFKA: &str = "org.apache.kafka.connect.transforms.";
const PREDICATES: &str = "org.apache.kafka.connect.transforms.predicates.";
const DEBEZIUM: &str = "io.debezium.transforms.";
const JCUSTENBORDER: &str = "com.github.jcustenborder.kafka.connect.transform.common.";

/// One step of the `transforms` chain.
#[derive(Clone, Debug)]
pub struct Transform {
    /// The alias under which `transforms` lists it.
    pub name: String,
    pub condition: Option<Condition>,
    pub kind: TransformKind,
}

impl Transform {
    /// Whether it lets NULL through where, with the same options, Connect's puts in a default.
    pub(crate) fn keeps_null_unasked(&self) -> bool {
        match &self.kind {
            TransformKind::Unwrap(unwrap) => {
                use DeleteHandling::{Rewrite, RewriteWithTombstone};
                (matches!(unwrap.deletes, Rewrite | RewriteWithTombstone)
                    || unwrap.drop_fields.is_some())
                    && unwrap.replace_null_with_default.is_none()
            }
            TransformKind::ValueToKey {
                replace_null_with_default,
                ..
            }
            | TransformKind::Edit {
                replace_null_with_default,
                ..
            } => replace_null_with_default.is_none(),
            TransformKind::Scripted(it) => it.replace_null_with_default.is_none(),
            TransformKind::Headers(HeaderEdit::FromFields(it) | HeaderEdit::ToValue(it)) => {
                it.replace_null_with_default.is_none()
            }
            _ => false,
        }
    }

    /// The side of which it masks or removes fields, if it does.
    pub fn hides_fields(&self) -> Option<Side> {
        // What a script hides cannot be seen from outside.
        if matches!(self.kind, TransformKind::OwnScript(_)) {
            return Some(Side::Value);
        }
        let TransformKind::Edit { side, edit, .. } = &self.kind else {
            return None;
        };
        match edit {
            FieldEdit::Mask { .. } => Some(*side),
            FieldEdit::Replace {
                include, exclude, ..
            } if include.len() + exclude.len() > 0 => Some(*side),
            _ => None,
        }
    }
}

/// Restricts a transform to the records for which the predicate gives `!negate`.
#[derive(Clone, Debug)]
pub struct Condition {
    pub predicate: Predicate,
    pub negate: bool,
}

#[derive(Clone, Debug)]
pub enum Predicate {
    TopicNameMatches(JavaRegex),
    RecordIsTombstone,
    HasHeaderKey(String),
}

#[derive(Clone, Debug)]
pub enum TransformKind {
    /// `ExtractNewRecordState`.
    Unwrap(Unwrap),
    /// `ByLogicalTableRouter` and `ToLogicalTopicRouter`.
    LogicalRouter(LogicalRouter),
    RegexRouter(Rewrite),
    EventRouter(Box<EventRouter>),
    /// `ExtractChangedRecordState`.
    ChangedFields(ChangedFields),
    PartitionRouting(PartitionRouting),
    /// `EnforceRecordSize`.
    RecordSize(RecordSize),
    TimestampRouter(TimestampRouter),
    /// Debezium's `Filter` and `ContentBasedRouter`.
    Scripted(Scripted),
    OwnScript(OwnScript),
    /// `ChangeTopicCase`.
    TopicCase(CaseChange),
    /// `TimezoneConverter`.
    Timezone(ZoneConversion),
    /// `ExtractSchemaToNewRecord`.
    SourceSchema,
    /// `SchemaChangeEventFilter`, with the types of change that it drops.
    SchemaChangeFilter(Vec<&'static str>),
    Headers(HeaderEdit),
    /// `HoistField`.
    Hoist {
        side: Side,
        field: String,
        /// Whether a missing key or value gets the field too. For keys, that makes them all equal.
        wraps_null: bool,
    },
    Filter,
    ValueToKey {
        fields: Vec<String>,
        replace_null_with_default: Option<bool>,
    },
    /// One of Kafka's transforms that come as `$Key` and `$Value`.
    Edit {
        side: Side,
        edit: FieldEdit,
        replace_null_with_default: Option<bool>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Key,
    Value,
}

/// Reads `transforms`, `predicates` and the keys beneath them.
pub(crate) fn read(reader: &mut Reader) -> Vec<Transform> {
    let predicates = read_listed(reader, "predicates", read_predicate);
    let transforms = read_listed(reader, "transforms", |options| {
        let condition = read_condition(options, &predicates);
        Some((condition, read_kind(options)?))
    });
    let complete = transforms.into_iter().filter_map(|(name, parts)| {
        parts.map(|(condition, kind)| Transform {
            name,
            condition,
            kind,
        })
    });
    let chain = Vec::from_iter(complete);
    warn_of_missing_envelopes(reader, &chain);
    chain
}

/// These transforms pass over whatever is no envelope.
fn warn_of_missing_envelopes(reader: &mut Reader, chain: &[Transform]) {
    use TransformKind::{SourceSchema, Timezone, Unwrap};
    let unwraps = |it: &Transform| matches!(it.kind, Unwrap(_)) && it.condition.is_none();
    for late in chain.iter().skip_while(|it| !unwraps(it)) {
        if matches!(late.kind, Timezone(_) | SourceSchema) {
            let note =
                "changes only envelopes, and gets none; list it before ExtractNewRecordState";
            reader.warn(&format!("transforms.{}.type", late.name), note);
        }
    }
}

fn read_listed<T>(
    reader: &mut Reader,
    list: &str,
    mut read_one: impl FnMut(&mut Options<'_>) -> Option<T>,
) -> Vec<(String, Option<T>)> {
    let mut listed: Vec<(String, Option<T>)> = Vec::new();
    for name in reader.list(list) {
        if listed.iter().any(|(earlier, _)| *earlier == name) {
            reader.refuse(
                list,
                format!("names `{name}` twice; give each its own name"),
            );
            continue;
        }
        let prefix = format!("{list}.{name}.");
        let mut options = Options { reader, prefix };
        options.no_effect("plugin.version", "db2stream loads no plugins");
        listed.push((name, read_one(&mut options)));
    }
    for key in reader.open_keys_under(&format!("{list}.")) {
        let belongs = |name: &str| key.starts_with(&format!("{list}.{name}."));
        if !listed.iter().any(|(name, _)| belongs(name)) {
            reader.no_effect(&key, format!("its alias is not listed in {list}"));
        }
    }
    listed
}

fn read_predicate(options: &mut Options<'_>) -> Option<Predicate> {
    let Some(class) = options.required("type", "the predicate's class") else {
        return options.give_up();
    };
    match class.strip_prefix(PREDICATES).unwrap_or(&class) {
        "TopicNameMatches" => options.regex("pattern").map(Predicate::TopicNameMatches),
        "RecordIsTombstone" => Some(Predicate::RecordIsTombstone),
        "HasHeaderKey" => options
            .required("name", "the header's name")
            .map(Predicate::HasHeaderKey),
        _ => {
            let note = format!(
                "`{class}` is a Java class that db2stream cannot run; use Kafka's \
                 TopicNameMatches, RecordIsTombstone or HasHeaderKey"
            );
            options.refuse("type", note);
            options.give_up()
        }
    }
}

fn read_condition(
    options: &mut Options<'_>,
    predicates: &[(String, Option<Predicate>)],
) -> Option<Condition> {
    let negate = options.flag("negate", false);
    let Some(name) = options.text("predicate") else {
        if negate {
            options.refuse(
                "negate",
                "has no predicate to negate; set one, or remove it",
            );
        }
        return None;
    };
    let Some((_, predicate)) = predicates.iter().find(|(known, _)| *known == name) else {
        let note = format!("`{name}` is not listed in predicates; add it there");
        options.refuse("predicate", note);
        return None;
    };
    Some(Condition {
        predicate: predicate.clone()?,
        negate,
    })
}

fn replaces_null(options: &mut Options<'_>) -> Option<bool> {
    let key = options.key("replace.null.with.default");
    options.reader.boolean(&key)
}

fn read_kind(options: &mut Options<'_>) -> Option<TransformKind> {
    let Some(class) = options.required("type", "the transform's class") else {
        return options.give_up();
    };
    let bare = class.strip_prefix(DEBEZIUM).or(class.strip_prefix(KAFKA));
    if let Some(read) = by_value::reader_of(bare.unwrap_or(&class)) {
        return read(options);
    }
    if let Some(read) = scripts::reader_of(&class) {
        return read(options);
    }
    match class.strip_prefix(DEBEZIUM).unwrap_or(&class) {
        "ExtractNewRecordState" => {
            return Some(TransformKind::Unwrap(debezium::read_unwrap(options)));
        }
        "ByLogicalTableRouter" => {
            return debezium::read_router(options, "__dbz__physicalTableIdentifier")
                .map(TransformKind::LogicalRouter);
        }
        "ToLogicalTopicRouter" => {
            return debezium::read_router(options, "__dbz__sourceIdentifier")
                .map(TransformKind::LogicalRouter);
        }
        "HeaderToValue" => {
            let transfer = headers::read_transfer(options, Side::Value)?;
            return Some(TransformKind::Headers(HeaderEdit::ToValue(transfer)));
        }
        "TimezoneConverter" => return timezone::read(options).map(TransformKind::Timezone),
        "ExtractSchemaToNewRecord" => {
            let reason = "the names of the schemas that it adds need no adjustment";
            options.no_effect("schema.name.adjustment.mode", reason);
            return Some(TransformKind::SourceSchema);
        }
        "SchemaChangeEventFilter" => {
            return debezium::read_excluded_changes(options).map(TransformKind::SchemaChangeFilter);
        }
        _ => {}
    }
    let of_jcustenborder = class.strip_prefix(JCUSTENBORDER);
    let short = (of_jcustenborder.filter(|short| short.starts_with("Change")))
        .or_else(|| class.strip_prefix(KAFKA))
        .unwrap_or(&class);
    let (short, side) = match short.split_once('$') {
        Some((short, "Key")) => (short, Some(Side::Key)),
        Some((short, "Value")) => (short, Some(Side::Value)),
        _ => (short, None),
    };
    match (short, fields::reader_of(short), side) {
        ("RegexRouter", _, None) => options
            .rewrite("regex", "replacement")
            .map(TransformKind::RegexRouter),
        ("Filter", _, None) => Some(TransformKind::Filter),
        ("ValueToKey", _, None) => Some(TransformKind::ValueToKey {
            fields: options.required_list("fields", "the fields that make the key"),
            replace_null_with_default: replaces_null(options),
        }),
        ("ChangeTopicCase", _, None) => case::read(options).map(TransformKind::TopicCase),
        ("InsertHeader", _, None) => headers::read_insert(options).map(TransformKind::Headers),
        ("DropHeaders", _, None) => Some(TransformKind::Headers(headers::read_drop(options))),
        ("HeaderFrom", _, Some(side)) => headers::read_transfer(options, side)
            .map(|transfer| TransformKind::Headers(HeaderEdit::FromFields(transfer))),
        ("HoistField", _, Some(side)) => Some(TransformKind::Hoist {
            side,
            field: options.required("field", "the name of the new struct's field")?,
            wraps_null: side == Side::Value,
        }),
        (_, Some(read_edit), Some(side)) => Some(TransformKind::Edit {
            side,
            replace_null_with_default: replaces_null(options),
            edit: read_edit(options)?,
        }),
        (_, Some(_), None) | ("HeaderFrom" | "HoistField", _, None) => {
            let note = format!("`{class}` needs `$Key` or `$Value` at its end");
            options.refuse("type", note);
            options.give_up()
        }
        _ => {
            let note = format!(
                "`{class}` is a Java class that db2stream cannot run; use one from \
                 docs/reference/transforms.md, or write it in JavaScript with the type db2stream.Script"
            );
            options.refuse("type", note);
            options.give_up()
        }
    }
}
