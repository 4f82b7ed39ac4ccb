//! A record's values as a script sees them, and a script's values as a schema holds them.

use std::sync::Arc;

use db2stream_config::transforms::{FieldType, OwnScript};
use db2stream_model::{Error, Result};
use db2stream_script::{Value, Width};

use super::wrong_result;
use crate::connect::{Draft, Expr, Kind, Logical, Node, Schema};
use crate::value::{Constant, Decimal};

/// What a script is shown. Schemas take long to make, and few scripts ask for them.
pub(super) struct View {
    /// `replace.null.with.default`.
    pub defaults: Option<bool>,
    pub has_schemas: bool,
    pub has_schema_fields: bool,
}

/// Of headers with one name, a script sees the last.
pub(super) fn last_headers(draft: &Draft) -> impl Iterator<Item = (&str, &Node)> {
    let is_last = |at: usize, name: &str| draft.header_names().skip(at + 1).all(|it| it != name);
    let headers = draft.headers.iter().enumerate();
    headers.filter_map(move |(at, (name, node))| is_last(at, name).then_some((name.as_str(), node)))
}

fn width(kind: &Kind) -> Option<Width> {
    match kind {
        Kind::Int8 => Some(Width::Byte),
        Kind::Int16 => Some(Width::Short),
        Kind::Int32 => Some(Width::Integer),
        Kind::Int64 => Some(Width::Long),
        _ => None,
    }
}

impl View {
    /// Only the values, as they are.
    pub const PLAIN: Self = Self {
        defaults: Some(false),
        has_schemas: false,
        has_schema_fields: false,
    };

    pub fn node(&self, node: &Node) -> Value {
        self.value(&node.schema, &node.expr)
    }

    pub fn value(&self, schema: &Schema, expr: &Expr) -> Value {
        match (&schema.kind, expr) {
            _ if schema.unknown.is_some() => Value::Unknown,
            (_, Expr::Constant(Constant::Null)) => (schema.null_replacement(self.defaults))
                .map_or(Value::Null, |default| scalar(schema, default)),
            (_, Expr::Constant(constant)) => scalar(schema, constant),
            (Kind::Struct(fields), Expr::Struct(exprs)) => {
                let fields = (fields.iter().zip(exprs))
                    .map(|((name, schema), expr)| (name.clone(), self.value(schema, expr)));
                Value::Struct(fields.collect(), Arc::new(self.schema(schema)))
            }
            (Kind::Array(item), Expr::Array(exprs)) => {
                Value::List(exprs.iter().map(|expr| self.value(item, expr)).collect())
            }
            (_, Expr::TextMap(entries)) => text_map(entries),
            _ => Value::Unknown,
        }
    }

    /// Connect's `Schema`.
    pub fn schema(&self, schema: &Schema) -> Value {
        if !self.has_schemas {
            return Value::Null;
        }
        let object = |results: Vec<(&str, Value)>| Value::Object(Value::fields(results));
        let text = |text: Option<&str>| text.map_or(Value::Null, Value::text);
        let kind = match schema.kind {
            Kind::Float32 => "float32",
            Kind::Float64 => "float64",
            _ => schema.kind.name(),
        };
        let upper = Value::text(&kind.to_uppercase());
        let kind = vec![
            ("name", upper.clone()),
            ("toString", upper),
            ("getName", Value::text(kind)),
        ];
        let fields = schema.fields().iter().filter(|_| self.has_schema_fields);
        let fields = fields.zip(0_i32..).map(|((name, schema), index)| {
            object(vec![
                ("name", Value::text(name)),
                ("index", Value::integer(index)),
                ("schema", self.schema(schema)),
            ])
        });
        let parameters = Some(&schema.parameters).filter(|it| !it.is_empty());
        object(vec![
            ("name", text(schema.name.as_deref())),
            (
                "version",
                schema.version.map_or(Value::Null, Value::integer),
            ),
            ("doc", text(schema.doc)),
            ("type", object(kind)),
            ("isOptional", Value::Boolean(schema.optional)),
            (
                "parameters",
                parameters.map_or(Value::Null, |it| text_map(it)),
            ),
            ("fields", Value::List(fields.collect())),
        ])
    }
}

fn text_map(entries: &[(impl AsRef<str>, String)]) -> Value {
    let entries = entries.iter();
    Value::Map(Value::fields(
        entries.map(|(name, text)| (name.as_ref(), Value::text(text))),
    ))
}

fn scalar(schema: &Schema, constant: &Constant) -> Value {
    match (constant, schema.logical()) {
        (Constant::Null, _) => Value::Null,
        (Constant::Boolean(flag), _) => Value::Boolean(*flag),
        (Constant::Int(number), logical) => match logical.and_then(Logical::millis_per_unit) {
            Some(unit) => Value::Date(number.saturating_mul(unit)),
            None => Value::Int((*number).into(), width(&schema.kind).unwrap_or(Width::Long)),
        },
        (Constant::Float(number), _) => Value::Float(*number),
        (Constant::Double(number), _) => Value::Double(*number),
        (Constant::Decimal(number), logical) => {
            let number = match logical {
                Some(Logical::Decimal { scale }) => number.exactly_at(scale).unwrap_or(*number),
                _ => *number,
            };
            Value::decimal(number.unscaled, number.scale)
        }
        (Constant::Text(text), _) => Value::text(text),
        (Constant::Bytes(bytes), _) => Value::Bytes(bytes.as_slice().into()),
    }
}

/// The field with the script's type, if it has one. Its default would be a value in clear.
pub(super) fn retyped(old: &Schema, kind: Option<FieldType>) -> Schema {
    let new = match kind {
        None => old.clone(),
        Some(FieldType::String) => Schema::of(Kind::String),
        Some(FieldType::Bytes) => Schema::of(Kind::Bytes),
        Some(FieldType::Boolean) => Schema::of(Kind::Boolean),
        Some(FieldType::Int16) => Schema::of(Kind::Int16),
        Some(FieldType::Int32) => Schema::of(Kind::Int32),
        Some(FieldType::Int64) => Schema::of(Kind::Int64),
        Some(FieldType::Float64) => Schema::of(Kind::Float64),
        Some(FieldType::Decimal { scale }) => Logical::Decimal {
            scale: scale.into(),
        }
        .schema(),
    };
    Schema {
        optional: old.optional,
        unknown: old.unknown,
        column: old.column,
        default: None,
        ..new
    }
}

/// The placeholder of an unavailable value stays, so that a consumer can tell it from data.
pub(super) fn is_placeholder(options: &OwnScript, expr: &Expr) -> bool {
    match expr {
        Expr::Constant(Constant::Text(text)) => *text == options.placeholder,
        Expr::Constant(Constant::Bytes(bytes)) => bytes == options.placeholder.as_bytes(),
        _ => false,
    }
}

/// Holds what the script gives for the field `name` against its schema. `old` is what it was given.
pub(super) fn fit(
    options: &OwnScript,
    (name, schema): (&str, &Schema),
    old: &Expr,
    value: &Value,
) -> Result<Expr> {
    let placeholder = &options.placeholder;
    Ok(match (&schema.kind, value) {
        _ if schema.unknown.is_some() => old.clone(),
        (kind, _) if is_placeholder(options, old) => {
            Expr::Constant(match (kind, schema.logical()) {
                (Kind::String, _) => Constant::Text(placeholder.clone()),
                (Kind::Bytes, None) => Constant::Bytes(placeholder.clone().into_bytes()),
                _ => {
                    return Err(misfit(
                        name,
                        schema,
                        "the placeholder of an unavailable value",
                    ));
                }
            })
        }
        (_, Value::Null) if schema.optional || old.is_null() => Expr::NULL,
        (Kind::Struct(fields), Value::Struct(given, _)) if schema.logical().is_none() => {
            let is_known = |it: &String| fields.iter().any(|(known, _)| known == it);
            let mut names = given.iter().map(|(name, _)| name);
            if let Some(extra) = names.find(|it| !is_known(it) && !options.dropped.contains(it)) {
                let extra = if options.script.text().contains(&format!(".{extra}")) {
                    extra
                } else {
                    "[hidden]"
                };
                return Err(wrong_result(
                    format!("the script gives {name} a field {extra}, which its schema lacks"),
                    "Check the letter case. Declare a row's new field in the transform's set.fields.",
                ));
            }
            let exprs = fields.iter().enumerate().map(|(at, (name, schema))| {
                let old = match old {
                    Expr::Struct(exprs) => exprs.get(at).unwrap_or(&Expr::NULL),
                    _ => &Expr::NULL,
                };
                match value.get(name) {
                    None if schema.optional && old.is_null() => Ok(Expr::NULL),
                    given => fit(
                        options,
                        (name, schema),
                        old,
                        given.unwrap_or(&Value::Unknown),
                    ),
                }
            });
            Expr::Struct(exprs.collect::<Result<_>>()?)
        }
        (Kind::Array(item), Value::List(items)) => {
            let exprs = items
                .iter()
                .map(|it| fit(options, (name, item), &Expr::NULL, it));
            Expr::Array(exprs.collect::<Result<_>>()?)
        }
        (Kind::TextMap, Value::Struct(given, _))
            if Value::Map(given.clone()) == View::PLAIN.value(schema, old) =>
        {
            old.clone()
        }
        _ => Expr::Constant(
            constant(schema, value).ok_or_else(|| misfit(name, schema, value.kind()))?,
        ),
    })
}

fn misfit(name: &str, schema: &Schema, given: &str) -> Error {
    let wanted = schema.logical().and(schema.name.as_deref());
    let wanted = wanted.unwrap_or(schema.kind.name());
    wrong_result(
        format!(
            "the script gives {given} that field {name}, of type {wanted}, cannot hold exactly"
        ),
        "Give the field's type, with a BigInt or a Decimal for over 15 digits, or declare another \
         type in the transform's fields or set.fields. To remove a field, name it in drop.fields.",
    )
}

/// `None` if the value is of another type, or would lose a digit.
fn constant(schema: &Schema, value: &Value) -> Option<Constant> {
    let exact = || {
        value
            .exact()
            .map(|(unscaled, scale)| Decimal { unscaled, scale })
    };
    Some(match (&schema.kind, schema.logical(), value) {
        (_, Some(Logical::Decimal { scale }), _) => Constant::Decimal(exact()?.exactly_at(scale)?),
        (_, Some(Logical::VariableScaleDecimal), _) => {
            let (unscaled, scale) = value.exact()?;
            let text = format!("{unscaled}e{}", -i64::from(scale));
            Constant::Decimal(Decimal::parse(text.as_bytes())?)
        }
        (_, Some(logical), Value::Date(millis)) => {
            let unit = logical.millis_per_unit()?;
            let fits = millis % unit == 0 && width(&schema.kind)?.holds((millis / unit).into());
            Constant::Int(fits.then_some(millis / unit)?)
        }
        (_, Some(_), _) => return None,
        (Kind::Boolean, _, Value::Boolean(flag)) => Constant::Boolean(*flag),
        (Kind::String, _, Value::Text(text)) => Constant::Text(text.to_string()),
        (Kind::Bytes, _, Value::Bytes(bytes)) => Constant::Bytes(bytes.to_vec()),
        (Kind::Float64, _, Value::Double(number)) => Constant::Double(*number),
        (Kind::Float32, _, Value::Double(number)) => {
            let narrow = *number as f32;
            Constant::Float(Some(narrow).filter(|it| it.is_finite() == number.is_finite())?)
        }
        (kind, None, _) => {
            let whole = exact()?.exactly_at(0)?.unscaled;
            Constant::Int(
                width(kind)?
                    .holds(whole)
                    .then_some(whole)?
                    .try_into()
                    .ok()?,
            )
        }
    })
}
