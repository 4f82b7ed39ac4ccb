//! `InsertHeader`'s `value.literal`, typed as by Connect's `Values.parseString`. Where that would
//! drop part of the text, as in `12:30`, it stays text.

use db2stream_config::transforms::DatePattern;
use serde_json::Value as Json;

use crate::connect::{Expr, Kind, Logical, Node, Schema};
use crate::java;
use crate::value::{Constant, Decimal};

/// Each can hold the values of those before it, as far as Connect is concerned.
const NUMBERS: [Kind; 6] = [
    Kind::Int8,
    Kind::Int16,
    Kind::Int32,
    Kind::Int64,
    Kind::Float32,
    Kind::Float64,
];

pub(super) fn parse(text: &str) -> Node {
    let typed = match text.bytes().next() {
        Some(b'0'..=b'9' | b'+' | b'-') => temporal(text).or_else(|| number(text)),
        Some(b'"') => None,
        _ => serde_json::from_str(text).ok().map(|json: Json| {
            // The header then has the same text, though no type.
            from_json(&json).unwrap_or_else(|| Node::text(json.to_string()))
        }),
    };
    typed.unwrap_or_else(|| Node::text(text))
}

fn temporal(text: &str) -> Option<Node> {
    let (logical, pattern) = match text.len() {
        10 => (Logical::Date, "yyyy-MM-dd"),
        13 => (Logical::Time, "HH:mm:ss.SSS'Z'"),
        24 => (Logical::Timestamp, "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'"),
        _ => return None,
    };
    let (pattern, mut written) = (DatePattern::parse(pattern).ok()?, Vec::new());
    let millis = java::parse_date(&pattern, text)?;
    java::write_date(&pattern.0, millis, &mut written);
    let units = Constant::Int(millis / logical.millis_per_unit()?);
    // Earlier days are read in the Julian calendar, and would be written in the Gregorian.
    let is_gregorian = logical == Logical::Time || text >= "1582-10-15";
    (is_gregorian && written == text.as_bytes()).then(|| Node {
        schema: logical.schema(),
        expr: Expr::Constant(units),
    })
}

/// The narrowest integer, else a float, even if that rounds it.
fn number(text: &str) -> Option<Node> {
    let decimal = Decimal::parse(text.as_bytes())?;
    let is_whole = decimal.without_trailing_zeros().scale <= 0;
    if let Some(whole) = decimal.whole().filter(|_| is_whole) {
        let fits = |bits: u32| matches!(whole >> (bits - 1), 0 | -1);
        let kind = &NUMBERS[[8, 16, 32].into_iter().position(fits).unwrap_or(3)];
        return Some(Node::constant(kind.clone(), Constant::Int(whole)));
    }
    let (float, double): (f32, f64) = (decimal.nearest(), decimal.nearest());
    Some(match decimal.scale {
        scale if scale == 0 || double.is_infinite() => Node {
            schema: Logical::Decimal { scale }.schema(),
            expr: Expr::Constant(Constant::Decimal(decimal)),
        },
        _ if float.is_finite() => Node::constant(Kind::Float32, Constant::Float(float)),
        _ => Node::constant(Kind::Float64, Constant::Double(double)),
    })
}

/// A map becomes a struct. `None` for a list whose items have no common type.
fn from_json(json: &Json) -> Option<Node> {
    Some(match json {
        Json::Null => Node::null(Kind::String),
        Json::Bool(flag) => Node::constant(Kind::Boolean, Constant::Boolean(*flag)),
        Json::Number(digits) => number(&digits.to_string())?,
        Json::String(text) => temporal(text).unwrap_or_else(|| Node::text(text)),
        Json::Array(items) => {
            let items = widened(items.iter())?;
            let item = (items.first()).map_or(Schema::of(Kind::String), |it| it.schema.clone());
            if items.iter().any(|other| other.schema != item) {
                return None;
            }
            Node::array(item, items.into_iter().map(|it| it.expr).collect())
        }
        Json::Object(members) => Node::record(members.keys().zip(widened(members.values())?)),
    })
}

/// If all are numbers, they get the type of the widest.
fn widened<'a>(values: impl Iterator<Item = &'a Json>) -> Option<Vec<Node>> {
    let mut nodes: Vec<_> = values.map(from_json).collect::<Option<_>>()?;
    let rank = |node: &Node| {
        NUMBERS
            .iter()
            .position(|it| node.schema == Schema::of(it.clone()))
    };
    let ranks: Option<Vec<_>> = nodes.iter().map(rank).collect();
    if let Some(widest) = ranks.and_then(|ranks| ranks.into_iter().max()) {
        for node in &mut nodes {
            node.schema.kind = NUMBERS[widest].clone();
            if let Expr::Constant(number) = &mut node.expr {
                *number = match (&node.schema.kind, &*number) {
                    (Kind::Float32, Constant::Int(it)) => Constant::Float(*it as f32),
                    (Kind::Float64, Constant::Int(it)) => Constant::Double(*it as f64),
                    (Kind::Float64, Constant::Float(it)) => Constant::Double((*it).into()),
                    _ => continue,
                };
            }
        }
    }
    Some(nodes)
}
