//! Window functions, with the default frame only.

use super::{Compiler, Typed, joined};
use crate::error::{Result, fail};
use crate::sql::ast::{Expr, SortKey};
use crate::types::{Type, Value};

impl Compiler<'_> {
    pub(super) fn window(
        &mut self,
        name: &str,
        arguments: &[Expr],
        partition: &[Expr],
        order: &[SortKey],
    ) -> Result<Typed> {
        if !self.scope().aggregates_allowed {
            return fail(-120, "42903", &[]);
        }
        let operands = self.values(arguments)?;
        let partition = self.values(partition)?;
        let mut window = joined(partition.iter().map(Typed::collated), ",");
        if !window.is_empty() {
            window.insert_str(0, "PARTITION BY ");
        }
        window += &self.order_by(order, &[], &[])?;
        let needs_order = matches!(name, "RANK" | "DENSE_RANK" | "LAG" | "LEAD");
        let (inputs, ty, nullable) = match (name, &operands[..]) {
            _ if needs_order && order.is_empty() => return fail(-20117, "428EZ", &["1"]),
            ("ROW_NUMBER" | "RANK" | "DENSE_RANK", []) => (String::new(), Type::BigInt, false),
            ("COUNT", [operand]) => (operand.sql.clone(), Type::Integer, false),
            ("MIN" | "MAX" | "FIRST_VALUE" | "LAST_VALUE", [operand]) => {
                (operand.collated(), operand.ty, true)
            }
            ("LAG" | "LEAD", [operand, rest @ ..]) if rest.len() <= 2 => {
                let offset = match rest.first().map(|offset| &offset.constant) {
                    None => 1,
                    Some(&Some(Value::Int(offset @ 0..))) => offset,
                    Some(_) => return fail(-171, "42815", &["2", name]),
                };
                let ahead = if name == "LAG" { -offset } else { offset };
                let mut inputs = vec![operand.sql.clone(), ahead.to_string()];
                if let Some(default) = rest.get(1) {
                    inputs.push(self.assign(default.clone(), operand.ty, name)?.sql);
                }
                (inputs.join(","), operand.ty, true)
            }
            _ => return fail(-440, "42884", &[name, "FUNCTION"]),
        };
        // SQLite gives LAG and LEAD different frames, and so would sort the whole result twice for
        // a query with both. With one function, rows stream in the order of the index.
        let function = if name == "LAG" { "LEAD" } else { name };
        Ok(Typed::new(
            format!("{function}({inputs}) OVER({window})"),
            ty,
            nullable,
        ))
    }
}
