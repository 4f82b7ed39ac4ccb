//! Connect's two converters to plain text: SimpleHeaderConverter and StringConverter.

use db2stream_model::{Error, Result};

use super::json::{self, Dialect};
use super::program::{OnNull, Program, Slot, Step};
use super::writer::Writer;
use crate::connect::{Expr, Kind, Logical, Node, Schema};
use crate::value::Constant;

#[derive(Clone, Copy)]
struct HeaderStruct {
    replaces_null: Option<bool>,
}

impl Dialect for HeaderStruct {
    fn name(self, name: &str, out: &mut Vec<u8>) -> Result<()> {
        Slot::new(name, Writer::HeaderMember, OnNull::Fail)
            .fill_constant(&Constant::Text(name.to_owned()), out)
    }

    fn slot(self, field: &str, schema: &Schema) -> Result<Slot> {
        let writer = header_writer(schema, Writer::HeaderMember);
        Slot::new(field, writer, OnNull::Write(b"null".to_vec()))
            .or_default(schema.null_replacement(self.replaces_null))
    }
}

fn header_writer(schema: &Schema, otherwise: Writer) -> Writer {
    match (schema.logical(), schema.millis_per_unit()) {
        (_, Some(millis)) => Writer::ConnectDate(millis),
        (Some(Logical::VariableScaleDecimal), _) => Writer::JsonVariableDecimal,
        _ => otherwise,
    }
}

/// `None` when the header is null in every record.
pub(crate) fn header(
    name: &str,
    node: &Node,
    replaces_null: Option<bool>,
) -> Result<Option<Program>> {
    let mut program = Program::default();
    match &node.expr {
        Expr::Constant(Constant::Null) => return Ok(None),
        Expr::Constant(_) | Expr::Scalar(_) => {
            let writer = header_writer(&node.schema, Writer::Plain);
            program.value(&node.expr, Slot::new(name, writer, OnNull::NoPayload))?;
        }
        expr => json::lower(
            &mut program,
            HeaderStruct { replaces_null },
            name,
            &node.schema,
            expr,
        )?,
    }
    Ok(Some(program))
}

/// The value's `toString`, such as `Struct{ID=7,REGION=EU}`.
pub(super) fn java_string(node: &Node) -> Result<Program> {
    let mut program = Program::default();
    match &node.expr {
        Expr::Constant(_) | Expr::Scalar(_) => {
            let slot = Slot::new("payload", string_writer(&node.schema), OnNull::NoPayload);
            program.value(&node.expr, slot)?;
        }
        expr => lower_string(&mut program, &node.schema, expr)?,
    }
    Ok(program)
}

fn string_writer(schema: &Schema) -> Writer {
    match (schema.logical(), schema.millis_per_unit()) {
        (_, Some(millis)) => Writer::UtilDate(millis),
        (Some(Logical::VariableScaleDecimal), _) => Writer::PlainVariableDecimal,
        _ => Writer::Plain,
    }
}

fn lower_string(program: &mut Program, schema: &Schema, expr: &Expr) -> Result<()> {
    match (&schema.kind, expr) {
        (Kind::Struct(fields), Expr::Struct(exprs)) => {
            program.literal(b"Struct{");
            for ((name, schema), expr) in fields.iter().zip(exprs) {
                lower_member(program, name, schema, expr)?;
            }
            program.step(Step::DropComma);
            program.literal(b"}");
        }
        (Kind::Array(schema), Expr::Array(exprs)) => {
            program.literal(b"[");
            for (index, expr) in exprs.iter().enumerate() {
                program.literal(if index > 0 { b", " } else { b"" });
                lower_string(program, schema, expr)?;
            }
            program.literal(b"]");
        }
        (_, Expr::TextMap(entries)) => {
            let entries = entries
                .iter()
                .map(|(name, value)| format!("{name}={value}"));
            program.literal(format!("{{{}}}", entries.collect::<Vec<_>>().join(", ")).as_bytes());
        }
        (_, Expr::EachTable(_)) => {
            return Err(Error::permanent(
                "StringConverter cannot write the END record of a transaction",
                "Use JsonConverter or AvroConverter for values.",
            ));
        }
        _ => program.value(expr, Slot::new("item", Writer::Plain, OnNull::Fail))?,
    }
    Ok(())
}

/// A member that is null is left out.
fn lower_member(program: &mut Program, name: &str, schema: &Schema, expr: &Expr) -> Result<()> {
    let lead = format!("{name}=").into_bytes();
    if let Expr::Constant(_) | Expr::Scalar(_) = expr {
        let slot = Slot::new(name, string_writer(schema), OnNull::Write(Vec::new()));
        return program.value(expr, slot.led_by(lead).with_comma());
    }
    program.literal(&lead);
    lower_string(program, schema, expr)?;
    program.literal(b",");
    Ok(())
}
