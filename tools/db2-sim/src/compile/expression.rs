//! Expressions that give a value.

use super::runtime::Operation;
use super::{Compiler, Typed, common_type};
use crate::error::{Result, error, fail};
use crate::sql::ast::{Arithmetic, Expr, Query, Register};
use crate::types::cast::{self, Mode};
use crate::types::datetime::Unit;
use crate::types::{Family, Type, Value};

impl Compiler<'_> {
    pub(super) fn value(&mut self, expr: &Expr) -> Result<Typed> {
        let ungrouped = self.scope().ungrouped.len();
        let value = self.value_of(expr)?;
        let scope = self.scope();
        if scope.groups.contains(&value.sql) {
            scope.ungrouped.truncate(ungrouped);
        }
        Ok(value)
    }

    pub(super) fn values(&mut self, exprs: &[Expr]) -> Result<Vec<Typed>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    fn value_of(&mut self, expr: &Expr) -> Result<Typed> {
        match expr {
            Expr::Constant(value, ty) => Ok(Typed::constant(value.clone(), *ty)),
            Expr::Marker(at) => Ok(Typed {
                marker: Some(*at),
                ..Typed::new(format!("?{}", at + 2), Type::Untyped, true)
            }),
            Expr::Register(register) => self.register(*register),
            Expr::Column(qualifiers, name) => self.column(qualifiers, name),
            Expr::Negate(operand) => self.arithmetic(
                &Expr::Constant(Value::Int(0), Type::SmallInt),
                Arithmetic::Subtract,
                operand,
            ),
            Expr::Arithmetic(left, operator, right) => self.arithmetic(left, *operator, right),
            Expr::Cast(operand, ty) => {
                let operand = self.value(operand)?;
                self.cast(operand, self.catalog.resolve(ty)?.0)
            }
            Expr::Case(branches, otherwise) => self.case(branches, otherwise.as_deref()),
            Expr::Call {
                schema,
                name,
                distinct,
                arguments,
            } => self.call(schema.as_deref(), name, *distinct, arguments),
            Expr::CountAll => self.aggregate(
                "COUNT",
                false,
                &Expr::Constant(Value::Int(1), Type::Integer),
            ),
            Expr::Window {
                name,
                arguments,
                partition,
                order,
            } => self.window(name, arguments, partition, order),
            Expr::Subquery(query) => self.scalar_query(query),
            Expr::Default => fail(-584, "42608", &[]),
            Expr::Duration(..) => fail(-182, "42816", &[]),
            _ => fail(-104, "42601", &["<predicate>", "", "<expression>"]),
        }
    }

    pub(super) fn cast(&mut self, operand: Typed, to: Type) -> Result<Typed> {
        if !cast::allowed(operand.ty, to, Mode::Explicit) {
            return fail(
                -461,
                "42846",
                &[
                    &format!("SYSIBM.{}", operand.ty.name()),
                    &format!("SYSIBM.{}", to.name()),
                ],
            );
        }
        self.convert(operand, to, Mode::Explicit)
    }

    fn register(&mut self, register: Register) -> Result<Typed> {
        let ty = match register {
            Register::Date => Type::Date,
            Register::Time => Type::Time,
            Register::Timestamp(digits) => Type::Timestamp(digits),
            Register::Server => {
                return Ok(Typed::constant(
                    self.settings.database.as_str().into(),
                    Type::varchar(18),
                ));
            }
            Register::User => return Ok(Typed::constant(self.user.into(), Type::varchar(128))),
            Register::Timezone => {
                let minutes = self.settings.timezone.seconds() / 60;
                let duration = minutes / 60 * 10_000 + minutes % 60 * 100;
                return Ok(Typed::constant(
                    duration.to_string().into(),
                    Type::Decimal(6, 0),
                ));
            }
        };
        self.cast(Typed::new("?1".to_owned(), Type::Timestamp(6), false), ty)
    }

    fn scalar_query(&mut self, query: &Query) -> Result<Typed> {
        let relation = self.query(query, &[])?;
        let [field] = &relation.fields[..] else {
            return fail(-412, "42823", &[]);
        };
        let only = Operation::OnlyRow.call(["count(*)", "max(c0)"]);
        Ok(Typed::new(
            format!(
                "(SELECT {only} FROM (SELECT c0 FROM ({}) LIMIT 2))",
                relation.sql
            ),
            field.ty,
            true,
        ))
    }

    fn case(&mut self, branches: &[(Expr, Expr)], otherwise: Option<&Expr>) -> Result<Typed> {
        let mut conditions = Vec::new();
        let mut results = Vec::new();
        for (condition, result) in branches {
            conditions.push(self.predicate(condition)?);
            results.push(self.value(result)?);
        }
        results.push(self.value(otherwise.unwrap_or(&Expr::Constant(Value::Null, Type::Untyped)))?);
        let ty = common_type(
            results.iter().map(|result| result.ty),
            error(-581, "42804", &[]),
        )?;
        if ty == Type::Untyped {
            return fail(-580, "42625", &[]);
        }
        let nullable = results.iter().any(|result| result.nullable);
        let mut sql = "CASE".to_owned();
        for (at, result) in results.into_iter().enumerate() {
            let result = self.convert(result, ty, Mode::Assign)?.sql;
            sql += &conditions.get(at).map_or_else(
                || format!(" ELSE {result} END"),
                |when| format!(" WHEN {when} THEN {result}"),
            );
        }
        Ok(Typed::new(sql, ty, nullable))
    }

    fn arithmetic(&mut self, left: &Expr, operator: Arithmetic, right: &Expr) -> Result<Typed> {
        let left = self.value(left)?;
        let subtract = operator == Arithmetic::Subtract;
        let shifts = left.ty.is_datetime() && (subtract || operator == Arithmetic::Add);
        if let Expr::Duration(amount, unit) = right {
            let amount = self.value(amount)?;
            if !shifts || !unit.applies_to(left.ty) {
                return fail(-182, "42816", &[]);
            }
            let (ty, amount) = (left.ty, self.cast(amount, Type::BigInt)?);
            return Ok(Typed::apply(
                Operation::Shift {
                    ty,
                    unit: Some(*unit),
                    subtract,
                },
                &[left, amount],
                ty,
            ));
        }
        let right = self.value(right)?;
        let ty = left.ty;
        match (ty, right.ty) {
            (_, Type::Decimal(6, 0)) if shifts && Unit::Hour.applies_to(ty) => {
                let amount = self.cast(right, Type::BigInt)?;
                Ok(Typed::apply(
                    Operation::Shift {
                        ty,
                        unit: None,
                        subtract,
                    },
                    &[left, amount],
                    ty,
                ))
            }
            (Type::Date, Type::Date) | (Type::Timestamp(_), Type::Timestamp(_)) if subtract => {
                let result = if ty == Type::Date {
                    Type::Decimal(8, 0)
                } else {
                    Type::Decimal(20, 6)
                };
                Ok(Typed::apply(Operation::Elapsed(ty), &[left, right], result))
            }
            _ if shifts => fail(-182, "42816", &[]),
            _ => self.calculate(left, operator, right),
        }
    }

    pub(super) fn calculate(
        &mut self,
        left: Typed,
        operator: Arithmetic,
        right: Typed,
    ) -> Result<Typed> {
        let symbol = ["+", "-", "*", "/", "MOD"][operator as usize];
        let number = |own: Type, other: Type| match (own, other) {
            (Type::Untyped, other) if other.is_number() => Ok(other),
            (Type::Untyped, _) | (Type::String(Family::Char | Family::Char32, ..), _) => {
                Ok(Type::DecFloat(34))
            }
            _ if own.is_number() => Ok(own),
            _ => fail(-402, "42819", &[symbol]),
        };
        let (a, b) = (number(left.ty, right.ty)?, number(right.ty, left.ty)?);
        let ty = match common_type([a, b], error(-402, "42819", &[symbol]))? {
            Type::SmallInt => Type::Integer,
            Type::Real => Type::Double,
            Type::Decimal(..) => decimal_result(a.as_decimal(), operator, b.as_decimal())?,
            other => other,
        };
        let (a, b) = if ty == Type::Double { (ty, ty) } else { (a, b) };
        let operands = [
            self.convert(left, a, Mode::Assign)?,
            self.convert(right, b, Mode::Assign)?,
        ];
        Ok(Typed::apply(
            Operation::Calculate(operator, ty),
            &operands,
            ty,
        ))
    }
}

fn decimal_result((p, s): (u8, u8), operator: Arithmetic, (q, t): (u8, u8)) -> Result<Type> {
    Ok(match operator {
        Arithmetic::Add | Arithmetic::Subtract => {
            Type::Decimal(((p - s).max(q - t) + s.max(t) + 1).min(31), s.max(t))
        }
        Arithmetic::Multiply => Type::Decimal((p + q).min(31), (s + t).min(31)),
        Arithmetic::Divide => Type::Decimal(
            31,
            (31 - p + s)
                .checked_sub(t)
                .ok_or_else(|| error(-419, "42911", &[]))?,
        ),
        Arithmetic::Remainder => {
            Type::Decimal(((p - s).min(q - t) + s.max(t)).clamp(1, 31), s.max(t))
        }
    })
}
