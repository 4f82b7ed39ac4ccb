//! What a table's transforms mean for comparisons, repairs and the check for lost markers.

use db2stream_config::transforms::TransformKind;
use db2stream_config::{ConnectorSettings, FormatSettings};
use db2stream_model::{Result, Table};

use crate::connect::{Draft, Expr, Node};
use crate::records::Origin;
use crate::table::{TableShape, Variant};
use crate::transform;
use crate::value::{Constant, Derived, Scalar};
use crate::warnings::Warnings;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ChainTraits {
    /// The table is an outbox, so a row that is sent again repeats an event.
    pub is_outbox: bool,
    /// A row's values can choose its topic.
    pub has_varying_topics: bool,
    /// Why a row does not tell which record its topic should have. A clause in lower case.
    pub why_not_comparable: Option<String>,
}

impl ChainTraits {
    /// Under one target's settings. Asks no registry.
    pub fn of(settings: &FormatSettings, table: &Table, key: &[usize]) -> Self {
        let shape = Some(settings).filter(|it| !it.transforms.is_empty());
        let shape = shape.map(|it| TableShape::new(it, table, key, &mut Warnings::muted()));
        // An error is the formatter's to report.
        let Some(Ok(shape)) = shape else {
            return Self::default();
        };
        let (origin, chain) = (Origin::new(settings, ""), settings.chain());
        let sketches = [
            Variant::Read,
            Variant::Create,
            Variant::Update,
            Variant::Delete,
        ]
        .map(|variant| transform::sketch(&chain, shape.draft(&origin, variant)));
        let outbox = sketches.iter().find_map(|it| it.outbox.as_deref());
        let varying = (sketches.iter()).find_map(|it| it.varied_by(|it| it != Default::default()));
        let drafts = Vec::from_iter(sketches.iter().filter_map(|it| it.draft.as_ref()));
        let why = if let Some(name) = outbox {
            format!("transform {name} makes events of its rows, which need not stay in the table")
        } else if let Some(name) = varying {
            format!(
                "what transform {name} sends of a row depends on more than the row's present values"
            )
        } else if drafts.iter().any(|draft| has_scripted_key(draft)) {
            "a script has changed a column of its key".to_owned()
        } else if sketches.iter().any(|it| !it.routes.is_empty()) {
            "under route.by.field its topics are not known".to_owned()
        } else if !keeps_partitions(&drafts) {
            "its partitions depend on more than the key, so one key's records have no order"
                .to_owned()
        } else if let Some(column) = drafts.first().copied().and_then(column_only_in_headers) {
            let name = &table.columns[column].name;
            format!("column {name} is only in a header, and headers are not compared")
        } else if (chain.iter())
            .any(|it| matches!(&it.kind, TransformKind::Unwrap(it) if it.drop_fields.is_some()))
        {
            "under drop.fields.header.name a record need not hold the whole row".to_owned()
        } else {
            String::new()
        };
        Self {
            is_outbox: outbox.is_some(),
            has_varying_topics: sketches.iter().any(|it| !it.has_fixed_topic()),
            why_not_comparable: Some(why).filter(|why| !why.is_empty()),
        }
    }

    /// Whether this is true under the connector's own settings, or those of a target of the table.
    pub fn any(
        settings: &ConnectorSettings,
        table: &Table,
        key: &[usize],
        test: impl Fn(Self) -> bool,
    ) -> Result<bool> {
        for target in &settings.routing.targets {
            if target.tables.matches(&table.id.to_string())?
                && test(Self::of(&target.format, table, key))
            {
                return Ok(true);
            }
        }
        Ok(test(Self::of(&settings.format, table, key)))
    }
}

/// As when `ValueToKey` follows the script.
fn has_scripted_key(draft: &Draft) -> bool {
    let mut fields = draft.key.iter().flat_map(|key| key.expr.scalars());
    fields.any(Scalar::is_scripted)
}

fn column_only_in_headers(draft: &Draft) -> Option<usize> {
    let compared = Vec::from_iter(draft.key.iter().chain(&draft.value).flat_map(Node::columns));
    let mut in_headers = draft.headers.iter().flat_map(|(_, node)| node.columns());
    in_headers.find(|column| !compared.contains(column))
}

/// Whether all records of one key go to one partition.
fn keeps_partitions(drafts: &[&Draft]) -> bool {
    let mut inputs = drafts.iter().map(|draft| partition_inputs(draft));
    let first = inputs.next().unwrap_or(Some(Vec::new()));
    first.is_some() && inputs.all(|other| other == first)
}

/// The columns and constants that decide the partition. `None` if anything outside the key does.
fn partition_inputs(draft: &Draft) -> Option<Vec<Result<usize, Constant>>> {
    let in_key = draft
        .key
        .as_ref()
        .map(|key| key.columns())
        .unwrap_or_default();
    let input = |expr: &Expr| match expr {
        Expr::Constant(constant) => Some(Err(constant.clone())),
        Expr::Scalar(scalar) => scalar.column().filter(|it| in_key.contains(it)).map(Ok),
        _ => None,
    };
    if let Expr::Scalar(scalar) = &draft.partition
        && let Some(Derived::Partition(partitioner)) = scalar.derived()
    {
        return partitioner
            .fields
            .iter()
            .map(|it| input(&it.expr))
            .collect();
    }
    input(&draft.partition).map(|input| vec![input])
}
