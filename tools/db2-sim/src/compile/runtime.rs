//! The operations that SQLite calls back for. The first argument of `db2()` names one, in JSON.

use bigdecimal::{BigDecimal, Zero};
use jiff::SignedDuration;
use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use serde::{Deserialize, Serialize};

use crate::error::{Result, SqlError, error, fail};
use crate::sql::ast::Arithmetic;
use crate::types::cast::{self, Mode};
use crate::types::datetime::{Moment, Unit};
use crate::types::{Family, Type, Value, collation, number};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Operation {
    Cast(Type, Type, Mode),
    Calculate(Arithmetic, Type),
    Absolute(Type),
    /// Without a unit, the amount is a time duration: hhmmss.
    Shift {
        ty: Type,
        unit: Option<Unit>,
        subtract: bool,
    },
    Elapsed(Type),
    Part(Type, Unit),
    Days,
    Concatenate(Type),
    Repeat(Type),
    Substring(Type),
    Length {
        ty: Type,
        octets: bool,
    },
    Hex(Type),
    Trim {
        start: bool,
        end: bool,
    },
    Upper,
    Lower,
    Replace,
    Locate,
    Like,
    /// Takes the row count and the value of a scalar subquery.
    OnlyRow,
}

pub fn install(connection: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, compare) in collation::ALL {
        connection.create_collation(name, compare)?;
    }
    connection.create_scalar_function("db2_double", 1, flags, |context| {
        Ok(f64::from_bits(context.get::<i64>(0)?.cast_unsigned()))
    })?;
    connection.create_aggregate_function("db2_sum", 1, flags, DecimalSum)?;
    connection.create_scalar_function("db2", -1, flags, |context| {
        let operation = context.get_or_create_aux(0, |json| {
            serde_json::from_slice::<Operation>(json.as_bytes().unwrap_or_default())
        })?;
        operation
            .run(
                (1..context.len())
                    .map(|at| context.get_raw(at).into())
                    .collect(),
            )
            .map_err(SqlError::into_sqlite)
    })
}

impl Operation {
    pub fn call<'a>(self, operands: impl IntoIterator<Item = &'a str>) -> String {
        let operands: Vec<_> = operands.into_iter().collect();
        format!(
            "db2('{}',{})",
            serde_json::to_string(&self).unwrap_or_default(),
            operands.join(",")
        )
    }

    fn run(self, operands: Vec<Value>) -> Result<Value> {
        if matches!(self, Operation::OnlyRow) && operands[0].int() > 1 {
            return fail(-811, "21000", &[]);
        }
        if operands.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        let mut operands = operands.into_iter();
        let [a, b, c] = std::array::from_fn(|_| operands.next().unwrap_or(Value::Null));
        Ok(match self {
            Operation::OnlyRow => b,
            Operation::Cast(from, to, mode) => cast::cast(a, from, to, mode)?,
            Operation::Calculate(operator, ty) => calculate(&a, operator, &b, ty)?,
            Operation::Absolute(ty) => match a {
                Value::Int(..0) => calculate(&Value::Int(0), Arithmetic::Subtract, &a, ty)?,
                Value::Real(number) => Value::Real(number.abs()),
                Value::Text(text) => text.trim_start_matches('-').into(),
                other => other,
            },
            Operation::Shift { ty, unit, subtract } => {
                let amount = if subtract {
                    b.int().saturating_neg()
                } else {
                    b.int()
                };
                let seconds = || amount / 10_000 * 3600 + amount / 100 % 100 * 60 + amount % 100;
                let (amount, unit) =
                    unit.map_or_else(|| (seconds(), Unit::Second), |unit| (amount, unit));
                Moment::parse(a.text(), ty)?
                    .plus(amount, unit)?
                    .format(ty)
                    .into()
            }
            Operation::Elapsed(ty) => elapsed(
                Moment::parse(b.text(), ty)?,
                Moment::parse(a.text(), ty)?,
                ty,
            )?,
            Operation::Part(ty, unit) => Moment::parse(a.text(), ty)?.part(unit).into(),
            Operation::Days => Moment::parse(a.text(), Type::Date)?.days().into(),
            Operation::Concatenate(ty) => from_bytes(
                [cast::into_bytes(a, ty)?, cast::into_bytes(b, ty)?].concat(),
                ty,
            )?,
            Operation::Repeat(ty) => {
                let count =
                    usize::try_from(b.int()).map_err(|_| error(-171, "42815", &["2", "REPEAT"]))?;
                if length(&a, ty).saturating_mul(count) > ty.text_length() as usize {
                    return fail(-137, "54006", &["REPEAT", &ty.text_length().to_string()]);
                }
                from_bytes(cast::into_bytes(a, ty)?.repeat(count), ty)?
            }
            Operation::Substring(ty) => substring(a, b.int(), (!c.is_null()).then(|| c.int()), ty)?,
            Operation::Length {
                ty: ty @ Type::String(family, ..),
                octets: true,
            } if family.is_text() => Value::Int(if family.is_graphic() {
                2 * Family::Graphic.length(a.text())
            } else {
                cast::into_bytes(a, ty)?.len()
            } as i64),
            Operation::Length { ty, .. } => Value::Int(length(&a, ty) as i64),
            Operation::Hex(Type::String(family, ..)) if family.is_graphic() => hex::encode_upper(
                a.text()
                    .encode_utf16()
                    .flat_map(u16::to_be_bytes)
                    .collect::<Vec<_>>(),
            )
            .into(),
            Operation::Hex(ty) => hex::encode_upper(cast::into_bytes(a, ty)?).into(),
            Operation::Trim { start, end } => {
                let text = if start {
                    a.text().trim_start_matches(' ')
                } else {
                    a.text()
                };
                if end {
                    text.trim_end_matches(' ')
                } else {
                    text
                }
                .into()
            }
            Operation::Upper => a.text().to_uppercase().into(),
            Operation::Lower => a.text().to_lowercase().into(),
            Operation::Replace if b.text().is_empty() => a,
            Operation::Replace => a.text().replace(b.text(), c.text()).into(),
            Operation::Locate => Value::Int(b.text().find(a.text()).map_or(0, |at| at as i64 + 1)),
            Operation::Like => Value::Int(like(a.text(), b.text(), c.text().chars().next()).into()),
        })
    }
}

fn length(value: &Value, ty: Type) -> usize {
    match (value, ty) {
        (Value::Blob(bytes), _) => bytes.len(),
        (_, Type::String(Family::Bits, ..)) => value.text().len() / 2,
        (_, Type::String(family, ..)) => family.length(value.text()),
        (_, Type::Decimal(precision, _)) => usize::from(precision / 2 + 1),
        _ => ty.length() as usize,
    }
}

fn from_bytes(bytes: Vec<u8>, ty: Type) -> Result<Value> {
    cast::cast(Value::Blob(bytes), ty, ty, Mode::Assign)
}

/// Counts in the string's own units, and pads a result that reaches past the value's end.
fn substring(value: Value, start: i64, count: Option<i64>, ty: Type) -> Result<Value> {
    let Type::String(family, _, declared) = ty else {
        return Ok(Value::Null);
    };
    let count = count.unwrap_or((length(&value, ty) as i64 - start + 1).max(0));
    if start < 1 || count < 0 || start + count > i64::from(declared) + 1 {
        return fail(-138, "22011", &[]);
    }
    let skip = start as usize - 1;
    let rest = if family.is_text() {
        let mut at = 0;
        let before_start = |character: &char| {
            at += family.units(*character);
            at <= skip
        };
        Value::Text(value.text().chars().skip_while(before_start).collect())
    } else {
        Value::Blob(
            cast::into_bytes(value, ty)?
                .get(skip..)
                .unwrap_or_default()
                .to_vec(),
        )
    };
    cast::cast(
        rest,
        ty,
        Type::String(family, crate::types::Shape::Fixed, count as u32),
        Mode::Explicit,
    )
}

fn calculate(a: &Value, operator: Arithmetic, b: &Value, ty: Type) -> Result<Value> {
    let overflow = || error(-802, "22003", &[]);
    let divides = matches!(operator, Arithmetic::Divide | Arithmetic::Remainder);
    let result = match (a, b) {
        (_, Value::Int(0) | Value::Real(0.0)) if divides => return fail(-801, "22012", &[]),
        (Value::Int(a), Value::Int(b)) => {
            let operation = [
                i64::checked_add,
                i64::checked_sub,
                i64::checked_mul,
                i64::checked_div,
                i64::checked_rem,
            ];
            Value::Int(operation[operator as usize](*a, *b).ok_or_else(overflow)?)
        }
        (Value::Real(a), Value::Int(b)) if ty.is_float() => {
            Value::Real(operate(*a, operator, *b as f64))
        }
        (Value::Real(a), Value::Real(b)) => Value::Real(operate(*a, operator, *b)),
        _ if number::special(a.text())
            .or(number::special(b.text()))
            .is_some() =>
        {
            let double = |value: &Value| {
                cast::into_text(value.clone(), ty).map(|text| text.parse().unwrap_or(f64::NAN))
            };
            operate(double(a)?, operator, double(b)?).to_string().into()
        }
        _ => {
            let (a, b) = (number::exact(a)?, number::exact(b)?);
            if divides && b.is_zero() {
                return fail(-801, "22012", &[]);
            }
            // The library's shortcuts for zero and one lose the scale that DECFLOAT keeps.
            let (s, t) = (a.fractional_digit_count(), b.fractional_digit_count());
            let result = operate(a, operator, b);
            let scale = match operator {
                Arithmetic::Multiply => s + t,
                Arithmetic::Divide => result.fractional_digit_count(),
                _ => s.max(t),
            };
            exact_text(&result.with_scale(scale))
        }
    };
    cast::cast(result, ty, ty, Mode::Assign).map_err(|_| overflow())
}

fn exact_text(number: &BigDecimal) -> Value {
    let (digits, scale) = number.as_bigint_and_scale();
    format!("{digits}E{}", -scale).into()
}

fn operate<T>(a: T, operator: Arithmetic, b: T) -> T
where
    T: std::ops::Add<Output = T>
        + std::ops::Sub<Output = T>
        + std::ops::Mul<Output = T>
        + std::ops::Div<Output = T>
        + std::ops::Rem<Output = T>,
{
    match operator {
        Arithmetic::Add => a + b,
        Arithmetic::Subtract => a - b,
        Arithmetic::Multiply => a * b,
        Arithmetic::Divide => a / b,
        Arithmetic::Remainder => a % b,
    }
}

/// A date duration, yyyymmdd, or a timestamp duration, yyyymmddhhmmss.nnnnnn.
fn elapsed(from: Moment, to: Moment, ty: Type) -> Result<Value> {
    let civil = |moment: Moment| {
        let time = SignedDuration::new(moment.seconds, (moment.picoseconds / 1000) as i32);
        moment.date.at(0, 0, 0, 0).saturating_add(time)
    };
    let span = civil(from)
        .until((jiff::Unit::Year, civil(to)))
        .map_err(|_| error(-183, "22008", &[]))?;
    let sign = if span.is_negative() { "-" } else { "" };
    let span = span.abs();
    let mut text = format!(
        "{sign}{}{:02}{:02}",
        span.get_years(),
        span.get_months(),
        span.get_days()
    );
    if ty == Type::Date {
        return cast::from_display(&text, Type::Decimal(8, 0));
    }
    text += &format!(
        "{:02}{:02}{:02}.{:03}{:03}",
        span.get_hours(),
        span.get_minutes(),
        span.get_seconds(),
        span.get_milliseconds(),
        span.get_microseconds()
    );
    cast::from_display(&text, Type::Decimal(20, 6))
}

/// SQL's LIKE, in which case and trailing blanks count.
pub fn like(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut after_last_percent = None;
    loop {
        let matched = match pattern.next() {
            wanted @ Some(_) if wanted == escape => pattern
                .next()
                .is_some_and(|wanted| text.next() == Some(wanted)),
            Some('%') => {
                after_last_percent = Some((text.clone(), pattern.clone()));
                true
            }
            Some(wanted) => text
                .next()
                .is_some_and(|found| wanted == '_' || wanted == found),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !matched {
            let Some((resumed, rest)) = &mut after_last_percent else {
                return false;
            };
            if resumed.next().is_none() {
                return false;
            }
            (text, pattern) = (resumed.clone(), rest.clone());
        }
    }
}

struct DecimalSum;

impl Aggregate<Option<BigDecimal>, Value> for DecimalSum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Option<BigDecimal>> {
        Ok(None)
    }

    fn step(
        &self,
        context: &mut Context<'_>,
        sum: &mut Option<BigDecimal>,
    ) -> rusqlite::Result<()> {
        let value = Value::from(context.get_raw(0));
        if !value.is_null() {
            *sum.get_or_insert_default() += number::exact(&value).map_err(SqlError::into_sqlite)?;
        }
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        sum: Option<Option<BigDecimal>>,
    ) -> rusqlite::Result<Value> {
        Ok(sum.flatten().as_ref().map(exact_text).into())
    }
}
