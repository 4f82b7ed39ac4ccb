//! The outbox `EventRouter`. It is compiled once for each topic, unless an option must see the payload.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use db2stream_config::transforms::{
    EventRouter, OnUpdate, OutboxColumn, Placement, Transform, TransformKind, UnixPrecision,
};
use db2stream_model::{Code, Error, Result};

use super::step::{Effect, Pass, Varies, field_of, rebuilt};
use super::unwrap::is_envelope;
use super::{expansion, router};
use crate::connect::{Draft, Expr, Kind, Logical, Node, Schema};
use crate::encode::Failure;
use crate::value::{Constant, Derived, Instant, Op, Scalar, Source, ValueError};

/// As a route, it stands for null. No topic can have it.
const NULL_ROUTE: &str = "\0";
const MAX_NAMES: usize = 10_000;

/// Debezium names an envelope after the route of the first event that had its payload's schema, or
/// its version. So one schema serves all topics.
#[derive(Default)]
pub(crate) struct EnvelopeNames(HashMap<u64, String>);

pub(super) fn apply(
    options: &EventRouter,
    draft: &mut Draft,
    pass: &mut Pass<'_>,
) -> Result<Effect> {
    let Some(envelope) = draft.value.as_ref().filter(|value| !value.is_null()) else {
        return Ok(Effect::Dropped);
    };
    if !is_envelope(envelope) {
        return Ok(Effect::None);
    }
    match field_of(envelope, "op")?.value("op")? {
        Constant::Text(op) if op == "d" => return Ok(Effect::Dropped),
        Constant::Text(op) if op == "u" && !is_new_event(options, envelope) => {
            return on_update(options, draft);
        }
        _ => {}
    }
    let (row, now) = (field_of(envelope, "after")?, field_of(envelope, "ts_ms")?);
    let row = Row { options, row };
    row.check_columns()?;
    let must_see_payload = options.expansion.is_some() || options.tombstone_on_empty_payload;
    let needs_values =
        (must_see_payload || options.schema_version.is_some()) && !draft.has_values();

    let route = row.get(&options.route)?;
    if !matches!(route.schema.kind, Kind::String) {
        return Err(row.wrong_type(&options.route, "text"));
    }
    let route = match route.expr {
        Expr::Scalar(_) if needs_values => String::new(),
        Expr::Scalar(scalar) => match pass.routes.next() {
            Some(route) => route.clone(),
            None => {
                let or_null = Op::OrElse(Constant::Text(NULL_ROUTE.into()));
                return Ok(Effect::RoutedBy(scalar.then(or_null)));
            }
        },
        Expr::Constant(Constant::Text(route)) => route,
        _ => NULL_ROUTE.to_owned(),
    };
    if route == NULL_ROUTE {
        let cause = format!("{} is NULL, so the event has no topic", options.route.name);
        return Err(Error::new(
            Code::Unwritable,
            cause,
            "Make the column NOT NULL.",
        ));
    }

    let mut payload = row.payload()?;
    let is_tombstone = options.tombstone_on_empty_payload && is_empty(&payload.expr);
    if let (Some(expansion), Expr::Constant(Constant::Text(text))) =
        (options.expansion, &payload.expr)
        && !is_tombstone
    {
        let name = &options.payload.name;
        match expansion::expand(expansion, name, text, payload.schema.column) {
            Ok(expanded) => payload = expanded,
            Err(why) => tracing::warn!(
                "The payload of {} is sent as text, because {why}.",
                described(draft)
            ),
        }
    }
    draft.timestamp = row.timestamp(now.expr)?;
    draft.partition = Expr::NULL;
    draft.key = Some(
        row.known(&options.key)?
            .or_default(options.replaces_null[0]),
    );
    draft.headers.push(("id".into(), row.get(&options.id)?));
    let mut fields = vec![("payload".to_owned(), payload)];
    for addition in &options.additions {
        let Some(field) = row.row.field(&addition.column.name) else {
            continue;
        };
        let field = field.or_default(options.replaces_null[1]);
        match addition.placement {
            Placement::Header => draft.headers.push((addition.alias.clone(), field)),
            Placement::Envelope => fields.push((addition.alias.clone(), field)),
            Placement::Partition => draft.partition = row.integer(&addition.column)?,
        }
    }
    let has_envelope = (options.additions.iter()).any(|it| it.placement == Placement::Envelope);
    let names = pass.envelope_names.as_deref_mut().filter(|_| !needs_values);
    let value = match has_envelope {
        true => Some(row.envelope(fields, &route, names)?),
        false => fields.pop().map(|(_, payload)| payload),
    };
    draft.value = value.filter(|_| !is_tombstone);
    draft.topic = route;
    router::route(&options.topic, draft)?;
    Ok(match needs_values {
        true => Effect::NeedsValues(Varies {
            topic: true,
            value: must_see_payload,
            shape: options.expansion.is_some(),
            ..Varies::default()
        }),
        false => Effect::Rewritten,
    })
}

pub(super) fn has_text_value(event: &Draft) -> bool {
    (event.value.as_ref()).is_some_and(|it| matches!(it.expr, Expr::Constant(Constant::Text(_))))
}

/// A transform that needs a payload's members fails for one event, and not for its settings, if
/// that payload could not be expanded.
pub(super) fn blame_text_payload(error: Error, step: &Transform) -> Error {
    match step.kind {
        TransformKind::Edit { .. }
        | TransformKind::ValueToKey { .. }
        | TransformKind::Headers(_) => Error::new(
            Code::Unwritable,
            format!(
                "the payload could not be expanded, and fails in {}",
                error.cause()
            ),
            "Have the application write one JSON object that can be expanded; the warning before \
             this error says what is wrong with it.",
        ),
        _ => error,
    }
}

/// A delete and the insert after it look like an update if the record key is the same, as in a table
/// without one. The event's id tells them apart.
fn is_new_event(options: &EventRouter, envelope: &Node) -> bool {
    let id = |row| {
        let id = envelope
            .field(row)
            .filter(|it| !it.is_null())?
            .field(&options.id.name)?;
        id.value("id").ok().cloned()
    };
    matches!((id("before"), id("after")), (Some(old), Some(new)) if !old.datum().same_as(new.datum()))
}

/// Without values, it cannot be told from a new event.
fn on_update(options: &EventRouter, draft: &mut Draft) -> Result<Effect> {
    if !draft.has_values() {
        (draft.key, draft.value) = (None, None);
        draft.headers.clear();
        return Ok(Effect::NeedsValues(Varies::ALL));
    }
    const WHY: &str = "is an update, and an outbox takes only inserts and deletes";
    match options.on_update {
        OnUpdate::Warn => tracing::warn!("No event is sent for {}: it {WHY}.", described(draft)),
        OnUpdate::Error => tracing::error!("No event is sent for {}: it {WHY}.", described(draft)),
        OnUpdate::Fatal => {
            let prefix = &options.prefix;
            return Err(Error::permanent(
                format!("the change {WHY}"),
                format!("To pass over updates, set {prefix}table.op.invalid.behavior to warn."),
            ));
        }
    }
    Ok(Effect::Dropped)
}

/// Names a change for the log, without its values.
fn described(draft: &Draft) -> String {
    let source = draft.value.as_ref().and_then(|it| it.field("source"));
    let text = |name| match source.as_ref()?.field(name)?.expr {
        Expr::Constant(Constant::Text(text)) => Some(text),
        _ => None,
    };
    let [schema, table] = ["schema", "table"].map(|it| text(it).unwrap_or_default());
    match text("change_lsn") {
        Some(position) => format!("change {position} of {schema}.{table}"),
        None => format!("a row of {schema}.{table}"),
    }
}

fn is_empty(payload: &Expr) -> bool {
    match payload {
        Expr::Constant(Constant::Text(text)) => text.bytes().all(|byte| byte <= b' '),
        expr => expr.is_null(),
    }
}

/// A row of the outbox table.
struct Row<'a> {
    options: &'a EventRouter,
    row: Node,
}

impl Row<'_> {
    /// Names all that are missing at once, since Db2's upper case spoils all of Debezium's defaults.
    fn check_columns(&self) -> Result<()> {
        let (options, prefix) = (self.options, &self.options.prefix);
        let names = || (self.row.schema.fields().iter()).map(|(name, _)| name.as_str());
        let additions = (options.additions.iter()).filter(|_| !options.ignores_missing_additions);
        let wanted = [&options.id, &options.route, &options.key, &options.payload]
            .into_iter()
            .chain(&options.timestamp)
            .chain(&options.schema_version)
            .chain(additions.map(|it| &it.column));
        let missing = Vec::from_iter(wanted.filter(|it| names().all(|name| name != it.name)));
        if missing.is_empty() {
            return Ok(());
        }
        let plain = |name: &str| name.replace('_', "").to_uppercase();
        let fixes = missing.iter().map(|OutboxColumn { option, name }| {
            let meant = names().find(|it| plain(it) == plain(name));
            match (meant, option.ends_with("placement")) {
                (Some(meant), true) => format!("write {meant} for {name} in {prefix}{option}"),
                (Some(meant), false) => format!("set {prefix}{option}={meant}"),
                (None, _) => format!("name one of its columns in {prefix}{option}"),
            }
        });
        Err(Error::permanent(
            format!(
                "the row has no field {}, only {}",
                Vec::from_iter(missing.iter().map(|it| it.name.as_str())).join(", "),
                Vec::from_iter(names()).join(", ")
            ),
            format!(
                "Letter case counts. If this is the outbox table, {}. If not, keep the transform \
                 from it with a predicate such as TopicNameMatches.",
                Vec::from_iter(fixes).join(", ")
            ),
        ))
    }

    /// A field that an event cannot do without.
    fn known(&self, column: &OutboxColumn) -> Result<Node> {
        let field = field_of(&self.row, &column.name)?;
        match field.schema.unknown {
            Some(_) => Err(Failure::new(ValueError::Unknown, &column.name, None).error()),
            None => Ok(field),
        }
    }

    fn get(&self, column: &OutboxColumn) -> Result<Node> {
        Ok(self
            .known(column)?
            .or_default(self.options.replaces_null[1]))
    }

    fn wrong_type(&self, column: &OutboxColumn, wanted: &str) -> Error {
        Error::permanent(
            format!("field {} is not {wanted}", column.name),
            format!("Name another in {}{}.", self.options.prefix, column.option),
        )
    }

    fn integer(&self, column: &OutboxColumn) -> Result<Expr> {
        let Node { schema, expr } = self.get(column)?;
        match (schema.kind, schema.name) {
            (Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64, None) => Ok(expr),
            _ => Err(self.wrong_type(column, "an integer")),
        }
    }

    /// The placeholder of a large object whose row is gone must not pass for an event.
    fn payload(&self) -> Result<Node> {
        let Node { schema, mut expr } = self.get(&self.options.payload)?;
        let may_be_gone = match &expr {
            Expr::Scalar(scalar) => scalar
                .cell_and_ops()
                .is_some_and(|it| it.0.may_be_unavailable),
            _ => true,
        };
        let placeholder = self.options.placeholder.clone();
        let placeholder = match schema.kind {
            Kind::String => Some(Constant::Text(placeholder)),
            Kind::Bytes => Some(Constant::Bytes(placeholder.into_bytes())),
            _ => None,
        };
        if let Some(placeholder) = placeholder.filter(|_| may_be_gone) {
            let failed = |error| Failure::new(error, &self.options.payload.name, None).error();
            expr = expr.then(Op::Refuse(placeholder)).map_err(failed)?;
        }
        Ok(Node { schema, expr })
    }

    fn timestamp(&self, now: Expr) -> Result<Expr> {
        let Some(column) = &self.options.timestamp else {
            return Ok(now);
        };
        let Node { schema, expr } = self.get(column)?;
        let precision = match schema.name.as_deref() {
            _ if schema.logical() == Some(Logical::Timestamp) => UnixPrecision::Milliseconds,
            Some("io.debezium.time.Timestamp") => UnixPrecision::Milliseconds,
            Some("io.debezium.time.MicroTimestamp") => UnixPrecision::Microseconds,
            Some("io.debezium.time.NanoTimestamp") => UnixPrecision::Nanoseconds,
            _ => {
                let wanted = "a TIMESTAMP that time.precision.mode writes as a number";
                return Err(self.wrong_type(column, wanted));
            }
        };
        let millis = expr.then(Op::Timestamp {
            from: Instant::Unix(precision),
            to: Instant::Timestamp,
        });
        let millis = millis.map_err(|error| Failure::new(error, &column.name, None).error())?;
        Ok(match (millis, now) {
            (Expr::Scalar(own), Expr::Scalar(now)) if schema.optional => {
                let either = Derived::FirstOf([own, now]);
                Expr::Scalar(Scalar::new(Source::Derived(Box::new(either))))
            }
            (millis, now) if millis.is_null() => now,
            (millis, _) => millis,
        })
    }

    fn envelope(
        &self,
        fields: Vec<(String, Node)>,
        route: &str,
        names: Option<&mut EnvelopeNames>,
    ) -> Result<Node> {
        let mut hasher = DefaultHasher::new();
        self.options.prefix.hash(&mut hasher);
        let mut version = None;
        if let Some(column) = &self.options.schema_version {
            if let Expr::Constant(Constant::Int(number)) = self.integer(column)? {
                version = Some(number);
            }
            version.hash(&mut hasher);
        } else if let Some((_, payload)) = fields.first() {
            hash_schema(&payload.schema, &mut hasher);
        }
        let own_name = || match self.row.schema.name.as_deref() {
            None => route.to_owned(),
            Some(name) => match name.rsplit_once('.') {
                Some((start, end)) => format!("{start}.{route}.{end}"),
                None => format!("{route}.{name}"),
            },
        };
        let name = match names {
            Some(EnvelopeNames(names)) => {
                if names.len() >= MAX_NAMES {
                    names.clear();
                }
                names
                    .entry(hasher.finish())
                    .or_insert_with(own_name)
                    .clone()
            }
            None => own_name(),
        };
        Ok(rebuilt(&Node::record::<String>([]), fields)?.named(name, version))
    }
}

fn hash_schema(schema: &Schema, hasher: &mut DefaultHasher) {
    (schema.kind.name(), schema.optional, &schema.name).hash(hasher);
    (&schema.parameters, schema.fields().len()).hash(hasher);
    if let Kind::Array(item) = &schema.kind {
        hash_schema(item, hasher);
    }
    for (name, field) in schema.fields() {
        name.hash(hasher);
        hash_schema(field, hasher);
    }
}
