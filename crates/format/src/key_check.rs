//! Keeps rows whose keys differ in Db2 from sharing a key in Kafka.
//!
//! Which columns make the key is the user's choice. That their values are rounded, masked or run
//! together is not, unless `message.key.collisions.allowed` says so.

use db2stream_config::transforms::{HeaderEdit, Side, Transform, TransformKind, UnixPrecision};
use db2stream_config::{Converter, TimeMode};
use db2stream_model::{DataType, Error, Result, Row, Table, Value};

use crate::connect::{Draft, Expr, Node};
use crate::encode::Failure;
use crate::records::Origin;
use crate::table::{TableShape, Variant};
use crate::transform;
use crate::value::{
    Cell, Conversion, Instant, Merging, Op, Scalar, TimeUnit, ValueError, merging, reads_back,
};

pub const KEY_ROUNDING_REMEDY: &str = "Choose a decimal.handling.mode, time.precision.mode or \
    transform that keeps every digit, or other columns with message.key.columns. If no two rows are \
    ever that close, set message.key.collisions.allowed to true.";

/// The fields of a table's key, after all transforms, in which two values can be one. Of such
/// values one is let through, so that no key need be remembered or looked up.
#[derive(Default)]
pub(crate) struct KeyCheck(Vec<(usize, Risk)>);

enum Risk {
    Rounded(Box<Cell>, Vec<Op>),
    Hour24,
    /// With the `,NAME=` of each later field.
    Separator(Vec<String>),
}

impl KeyCheck {
    /// Refuses a key that merges values whatever they are.
    pub fn new(shape: &TableShape, origin: &Origin) -> Result<Self> {
        let (settings, table) = (&origin.settings, &shape.table);
        let create = shape.draft(origin, Variant::Create);
        let chain = settings.chain();
        let sketch = transform::sketch(&chain, create);
        let key = sketch.draft.and_then(|it| it.key);
        let Some(key) = key.filter(|_| !settings.filter.allows_key_collisions) else {
            return Ok(Self::default());
        };
        for (step, stage) in chain.iter().zip(&sketch.stages) {
            if stage.is_selected {
                refuse_lost_fields(step, &stage.input, table)?;
            }
            if stage.may_apply {
                refuse_unchecked_tokens(step, &stage.input)?;
            }
        }
        let fields = key.expr.scalars().into_iter();
        let fields = fields.filter_map(|it| it.cell_and_ops());
        let fields = Vec::from_iter(fields.map(|(cell, ops)| {
            let column = &table.columns[cell.column];
            let mut ops = ops.to_vec();
            ops.extend(rounding_by_converter(origin, cell, &ops));
            (merging(cell, &ops, column.data_type), cell, ops)
        }));
        let with = |wanted| fields.iter().filter(move |field| field.0 == wanted);
        let exact = Vec::from_iter(with(Merging::Never).map(|(_, cell, _)| cell.column));
        let is_timestamp =
            |column: &usize| matches!(table.columns[*column].data_type, DataType::Timestamp { .. });
        let timeless = Vec::from_iter(exact.iter().copied().filter(|it| !is_timestamp(it)));
        let mut risks = Vec::new();
        if !table.is_unique(&exact) {
            let mut masked =
                with(Merging::Always).map(|(_, cell, _)| &table.columns[cell.column].name);
            if let Some(name) = masked.next().cloned().or_else(|| masked_field(&key)) {
                return Err(Error::permanent(
                    format!(
                        "{name} is masked in the key, or hashed to under 16 digits, so different \
                         rows would get one key"
                    ),
                    "Make a key of other columns with message.key.columns. If rows may replace \
                     each other, set message.key.collisions.allowed to true.",
                ));
            }
            risks.extend(with(Merging::SomeValues).map(|(_, cell, ops)| {
                let rounded = Risk::Rounded(Box::new(Cell::clone(cell)), ops.clone());
                (cell.column, rounded)
            }));
        }
        if !table.is_unique(&timeless) {
            let told = with(Merging::Never).chain(with(Merging::SomeValues));
            let timestamps = told.map(|(_, cell, _)| cell.column).filter(is_timestamp);
            risks.extend(timestamps.map(|column| (column, Risk::Hour24)));
        }
        if matches!(settings.key_converter, Converter::String) {
            let texts = ambiguous_texts(&key, table, &exact).into_iter();
            risks.extend(texts.map(|(column, it)| (column, Risk::Separator(it))));
        }
        Ok(Self(risks))
    }

    /// The columns that a mode or a transform rounds.
    pub fn rounded_columns(&self) -> impl Iterator<Item = usize> {
        let rounded = (self.0.iter()).filter(|(_, risk)| matches!(risk, Risk::Rounded(..)));
        rounded.map(|(column, _)| *column)
    }

    /// Whether some values of the column are refused.
    pub fn concerns(&self, column: usize) -> bool {
        self.0.iter().any(|(risky, _)| *risky == column)
    }

    pub fn refusal(&self, row: Row<'_>, column: usize) -> Option<ValueError> {
        let mut own = self.0.iter().filter(|(risky, _)| *risky == column);
        own.find_map(|(_, risk)| risk.refusal(row.get(column)))
    }

    /// An old key counts too, since its delete would remove another row.
    #[inline]
    pub fn check(&self, before: Row<'_>, after: Row<'_>) -> Result<(), Box<Failure>> {
        for (column, risk) in &self.0 {
            let refusal = |row: Row<'_>| risk.refusal(row.get(*column));
            if let Some(error) = refusal(before).or_else(|| refusal(after)) {
                return Err(Failure::new(error, "key", Some(*column)));
            }
        }
        Ok(())
    }
}

impl Risk {
    #[inline]
    fn refusal(&self, value: Value<'_>) -> Option<ValueError> {
        match self {
            Self::Hour24 => is_next_midnight(value).then_some(ValueError::KeyAtHour24),
            Self::Rounded(cell, ops) => {
                (!reads_back(cell, ops, value)).then_some(ValueError::KeyRounded)
            }
            Self::Separator(separators) => {
                holds_any(value, separators).then_some(ValueError::KeyHoldsSeparator)
            }
        }
    }
}

/// Refuses a step that removes fields from the key on the way to something else than choosing the key.
fn refuse_lost_fields(step: &Transform, input: &Draft, table: &Table) -> Result<()> {
    let may_go = |(name, field): &(String, Node)| match &step.kind {
        TransformKind::Headers(HeaderEdit::FromFields(it)) if it.moves && it.side == Side::Key => {
            it.pairs.iter().any(|(moved, _)| moved == name)
        }
        TransformKind::Unwrap(it) => (it.drop_fields.as_ref())
            .is_some_and(|it| it.from_key && (field.schema.optional || !it.keeps_required)),
        _ => false,
    };
    let fields = input.key.as_ref().and_then(Node::fields);
    let (gone, kept): (Vec<_>, Vec<_>) = fields.into_iter().flatten().partition(may_go);
    let kept = Vec::from_iter(kept.iter().flat_map(|(_, field)| field.columns()));
    match gone.iter().find(|(_, field)| !field.columns().is_empty()) {
        Some((name, _)) if !table.is_unique(&kept) => Err(Error::permanent(
            format!(
                "transform {} can take {name} out of the key, so different rows would get one key",
                step.name
            ),
            "Set its operation to copy, or its drop.fields.from.key to false. If rows may replace \
             each other, set message.key.collisions.allowed to true.",
        )),
        _ => Ok(()),
    }
}

/// A script's results are checked for collisions only where it finds them in the key.
fn refuse_unchecked_tokens(step: &Transform, input: &Draft) -> Result<()> {
    let (TransformKind::ValueToKey { fields, .. }, Some(value)) = (&step.kind, &input.value) else {
        return Ok(());
    };
    let in_key = input.key.as_ref().map(Node::columns).unwrap_or_default();
    let is_unchecked =
        |it: &Scalar| it.is_scripted() && it.column().is_some_and(|it| !in_key.contains(&it));
    let is_token = |name: &&String| {
        (value.field(name)).is_some_and(|it| it.expr.scalars().into_iter().any(is_unchecked))
    };
    fields.iter().find(is_token).map_or(Ok(()), |name| {
        Err(Error::permanent(
            format!(
                "transform {} makes a key of {name} after a script has changed it, so different \
                 rows could get one key unnoticed",
                step.name
            ),
            "List it before the script, which then changes and checks the key too.",
        ))
    })
}

/// `StringConverter` writes a Connect timestamp in whole seconds.
fn rounding_by_converter(origin: &Origin, cell: &Cell, ops: &[Op]) -> Option<Op> {
    let is_timestamp = match ops.last() {
        Some(Op::Timestamp { to, .. }) => matches!(to, Instant::Timestamp),
        Some(Op::OrElse(_)) | None => {
            origin.settings.time_mode == TimeMode::Connect
                && cell.conversion == Conversion::SinceEpoch(TimeUnit::Millis)
        }
        Some(_) => false,
    };
    let is_text = matches!(origin.settings.key_converter, Converter::String);
    (is_text && is_timestamp).then_some(Op::Timestamp {
        from: Instant::Timestamp,
        to: Instant::Unix(UnixPrecision::Seconds),
    })
}

fn flatten(node: &Node, out: &mut Vec<(String, Node)>) {
    for (name, field) in node.fields().into_iter().flatten() {
        out.push((name, field.clone()));
        flatten(&field, out);
    }
}

/// `StringConverter` writes `Struct{A=x,B=y}` and escapes nothing, so text that holds `,B=` can be
/// another row's A and B. That takes a later field which is text too, or can be left out.
fn ambiguous_texts(key: &Node, table: &Table, exact: &[usize]) -> Vec<(usize, Vec<String>)> {
    let cell = |field: &Node| match &field.expr {
        Expr::Scalar(scalar) => scalar.cell_and_ops().map(|(cell, ops)| {
            let is_hidden =
                (ops.iter()).any(|op| matches!(op, Op::Hash(_) | Op::Replace(_) | Op::Script));
            let is_text = cell.conversion == Conversion::Text && !is_hidden;
            (cell.column, is_text, cell.nullable)
        }),
        _ => None,
    };
    let (mut fields, mut leading, mut texts) = (Vec::new(), Vec::new(), Vec::new());
    flatten(key, &mut fields);
    for (at, (_, field)) in fields.iter().enumerate() {
        let Some((column, is_text, _)) = cell(field) else {
            continue;
        };
        let later = &fields[at + 1..];
        let mut cells = later.iter().filter_map(|(_, field)| cell(field));
        if is_text && cells.any(|(_, is_text, nullable)| is_text || nullable) {
            let separators = later.iter().map(|(name, _)| format!(",{name}="));
            texts.push((column, separators.collect()));
        } else if texts.is_empty() && exact.contains(&column) {
            leading.push(column);
        }
    }
    // What stands before the first such text is read back in any case.
    texts.retain(|_| !table.is_unique(&leading));
    texts
}

/// Db2 tells it from the next day's midnight, and no record can. The last day has no next.
#[inline]
fn is_next_midnight(value: Value<'_>) -> bool {
    matches!(value, Value::Timestamp(date, time)
        if time.hour == 24 && (date.year, date.month, date.day) != (9999, 12, 31))
}

fn holds_any(value: Value<'_>, separators: &[String]) -> bool {
    let Value::Text(text) = value else {
        return false;
    };
    let mut commas = (0..text.len()).filter(|&at| text[at] == b',');
    commas.any(|at| (separators.iter()).any(|it| text[at..].starts_with(it.as_bytes())))
}

/// A column under `column.mask.with` is a constant, which `ValueToKey` can put into the key.
fn masked_field(key: &Node) -> Option<String> {
    let mut fields = vec![("a column".to_owned(), key.clone())];
    flatten(key, &mut fields);
    fields.retain(|(_, field)| {
        matches!(field.expr, Expr::Constant(_))
            && (field.schema.parameters.iter()).any(|(name, _)| *name == "masked")
    });
    fields.pop().map(|(name, _)| name)
}
