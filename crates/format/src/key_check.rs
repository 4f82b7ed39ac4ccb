//! Keeps rows whose keys differ in Db2 from sharing a key in Kafka.
//!
//! Which columns make the key is the user's choice. That their values are rounded or masked is not,
//! unless `message.key.collisions.allowed` says so.

use db2stream_config::transforms::UnixPrecision;
use db2stream_config::{Converter, TimeMode};
use db2stream_model::{Error, Result, Row};

use crate::connect::{Expr, Node};
use crate::encode::Failure;
use crate::records::Origin;
use crate::table::{TableShape, Variant};
use crate::transform::{self, Outcome};
use crate::value::{
    Cell, Conversion, Instant, Merging, Op, TimeUnit, ValueError, merging, reads_back,
};

pub const KEY_ROUNDING_REMEDY: &str = "Choose a decimal.handling.mode, time.precision.mode or \
    transform that keeps every digit, or other columns with message.key.columns. If no two rows are \
    ever that close, set message.key.collisions.allowed to true.";

/// The fields of a table's key, after all transforms, that round some values.
#[derive(Default)]
pub(crate) struct KeyCheck(Vec<(Cell, Vec<Op>)>);

impl KeyCheck {
    /// Refuses a key that merges values whatever they are.
    pub fn new(shape: &TableShape, origin: &Origin) -> Result<Self> {
        let key = final_key(shape, origin);
        let Some(key) = key.filter(|_| !origin.settings.filter.allows_key_collisions) else {
            return Ok(Self::default());
        };
        let table = &shape.table;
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
        if table.is_unique(&exact) {
            return Ok(Self::default());
        }
        let mut masked = with(Merging::Always).map(|(_, cell, _)| &table.columns[cell.column].name);
        if let Some(name) = masked.next().cloned().or_else(|| masked_field(&key)) {
            return Err(Error::permanent(
                format!(
                    "{name} is masked in the key, or hashed to under 16 digits, so different rows \
                     would get one key"
                ),
                "Make a key of other columns with message.key.columns. If rows may replace each \
                 other, set message.key.collisions.allowed to true.",
            ));
        }
        let rounding =
            with(Merging::SomeValues).map(|(_, cell, ops)| (Cell::clone(cell), ops.clone()));
        Ok(Self(rounding.collect()))
    }

    /// The columns of which some values are refused.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(cell, _)| cell.column)
    }

    /// An old key counts too, since its delete would remove another row.
    #[inline]
    pub fn check(&self, before: Row<'_>, after: Row<'_>) -> Result<(), Box<Failure>> {
        for (cell, ops) in &self.0 {
            let is_exact = |row: Row<'_>| reads_back(cell, ops, row.get(cell.column));
            if !(is_exact(before) && is_exact(after)) {
                return Err(Failure::new(
                    ValueError::KeyRounded,
                    "key",
                    Some(cell.column),
                ));
            }
        }
        Ok(())
    }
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

/// `None` also if the record is dropped, or refused, which the compiling of its plan reports.
fn final_key(shape: &TableShape, origin: &Origin) -> Option<Node> {
    let (chain, mut routes) = (origin.settings.chain(), Vec::new());
    loop {
        let create = shape.draft(origin, Variant::Create);
        match transform::apply(&chain, create, None, &routes).ok()? {
            Outcome::Kept(draft) => return draft.key,
            Outcome::RoutedBy(_) => routes.push(String::new()),
            Outcome::Dropped => return None,
        }
    }
}

/// A column under `column.mask.with` is a constant, which `ValueToKey` can put into the key.
fn masked_field(key: &Node) -> Option<String> {
    let fields = key.fields();
    let mut fields = fields.unwrap_or_else(|| vec![("a column".into(), key.clone())]);
    fields.retain(|(_, field)| {
        matches!(field.expr, Expr::Constant(_))
            && (field.schema.parameters.iter()).any(|(name, _)| *name == "masked")
    });
    fields.pop().map(|(name, _)| name)
}
