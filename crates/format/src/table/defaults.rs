//! Column defaults as Debezium reads them from the catalog's text. What it cannot read is no default.

use db2stream_config::DecimalMode;
use db2stream_model::{Column, DataType, Date, Time, Value};

use crate::value::{Constant, Conversion, Datum, Decimal};

const EPOCH: Date = Date {
    year: 1970,
    month: 1,
    day: 1,
};
const MIDNIGHT: Time = Time {
    hour: 0,
    minute: 0,
    second: 0,
    picosecond: 0,
};

fn convert(conversion: Conversion, value: Value<'_>) -> Option<Constant> {
    let mut buffer = Vec::new();
    let datum = conversion.apply(value, &mut buffer);
    datum.ok().map(Datum::to_constant)
}

/// The zero or the empty value of a type.
fn zero(data_type: DataType, conversion: Conversion) -> Constant {
    let value = match (data_type, conversion) {
        (DataType::Decimal { scale, .. }, _) => Value::Decimal { unscaled: 0, scale },
        (DataType::Date, _) => Value::Date(EPOCH),
        (DataType::Time, _) => Value::Time(MIDNIGHT),
        (DataType::Timestamp { .. }, _) => Value::Timestamp(EPOCH, MIDNIGHT),
        (DataType::ZonedTimestamp { .. }, _) => Value::Text(b"1970-01-01 00:00:00+00:00"),
        (_, Conversion::DecFloat(_)) => Value::DecFloat(b"0"),
        (_, Conversion::Boolean) => Value::Boolean(false),
        (_, Conversion::Real) => Value::Real(0.0),
        (_, Conversion::Double) => Value::Double(0.0),
        (_, Conversion::Text) => Value::Text(b""),
        (_, Conversion::Bytes) => Value::Bytes(b""),
        _ => Value::Integer(0),
    };
    convert(conversion, value).unwrap_or(Constant::Null)
}

/// The value of a column in the rows that are older than it.
pub(super) fn of_older_rows(column: &Column, conversion: Conversion) -> Constant {
    let value = column
        .value_of_older_rows()
        .and_then(|text| match column.data_type {
            DataType::DecFloat { .. } => convert(conversion, Value::DecFloat(text.as_bytes())),
            _ => constant(column, text, conversion),
        });
    value.unwrap_or_else(|| match column.nullable {
        true => Constant::Null,
        false => zero(column.data_type, conversion),
    })
}

pub(super) fn declared(column: &Column, conversion: Conversion) -> Option<Constant> {
    constant(column, column.default.as_deref()?.trim(), conversion)
}

fn constant(column: &Column, text: &str, conversion: Conversion) -> Option<Constant> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    if is("NULL") {
        return None;
    }
    match column.data_type {
        DataType::SmallInt => Some(Constant::Int(text.parse::<i16>().ok()?.into())),
        DataType::Integer => Some(Constant::Int(text.parse::<i32>().ok()?.into())),
        DataType::BigInt => text.parse().ok().map(Constant::Int),
        DataType::Real => text.parse().ok().map(Constant::Float),
        DataType::Double => text.parse().ok().map(Constant::Double),
        DataType::Boolean => Some(Constant::Boolean(is("1") || is("true"))),
        DataType::Decimal { scale, .. } => decimal(text, conversion, scale.into()),
        DataType::DecFloat { .. } => decimal(text, conversion, 0),
        DataType::VarChar(_) | DataType::VarGraphic(_) => {
            Some(Constant::Text(unquote(text).into()))
        }
        DataType::Char(length) | DataType::Graphic(length) => {
            let text = unquote(text);
            let length = column.code_points.unwrap_or(length);
            let padding = (length as usize).saturating_sub(text.encode_utf16().count());
            Some(Constant::Text(text.to_owned() + &" ".repeat(padding)))
        }
        DataType::Date | DataType::Time | DataType::Timestamp { .. } => {
            if is("CURRENT DATE") || is("CURRENT TIME") || is("CURRENT TIMESTAMP") {
                return (!column.nullable).then(|| zero(column.data_type, conversion));
            }
            // The literal may stand inside a cast.
            let literal = text.split('\'').nth(1)?.trim();
            convert(conversion, temporal(column.data_type, literal)?)
        }
        _ => None,
    }
}

/// Doubled quotes stay doubled.
fn unquote(text: &str) -> &str {
    let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    between("('", "')").or(between("'", "'")).unwrap_or(text)
}

fn decimal(text: &str, conversion: Conversion, scale: i32) -> Option<Constant> {
    let number = Decimal::parse(text.as_bytes())?;
    match conversion {
        Conversion::Decimal(DecimalMode::Precise) => {
            number.rounded_to(scale).map(Constant::Decimal)
        }
        // Connect cannot give a struct a default.
        Conversion::DecFloat(DecimalMode::Precise) => None,
        // As text, a default keeps the scale that it was written with.
        Conversion::Decimal(mode) | Conversion::DecFloat(mode) => {
            convert(Conversion::DecFloat(mode), Value::DecFloat(text.as_bytes()))
        }
        _ => None,
    }
}

/// Reads the ISO, USA, EUR and JIS forms, as Db2's DATE, TIME and TIMESTAMP functions do.
fn temporal(data_type: DataType, literal: &str) -> Option<Value<'static>> {
    let mut parts: Vec<&str> = literal.split(|c: char| !c.is_ascii_digit()).collect();
    parts.retain(|part| !part.is_empty());
    if let [packed] = parts[..]
        && packed.len() >= 14
    {
        let cuts = [0, 4, 6, 8, 10, 12, 14, packed.len()];
        parts = cuts.windows(2).map(|cut| &packed[cut[0]..cut[1]]).collect();
    }
    if data_type == DataType::Time && parts.len() <= 3 {
        return time(&parts, literal).map(Value::Time);
    }
    let (day, time_parts) = parts.split_first_chunk()?;
    let (date, time) = (date(*day, literal)?, time(time_parts, literal)?);
    Some(match data_type {
        DataType::Date => Value::Date(date),
        DataType::Time => Value::Time(Time {
            picosecond: 0,
            ..time
        }),
        _ => Value::Timestamp(date, time),
    })
}

fn date(parts: [&str; 3], literal: &str) -> Option<Date> {
    let [year, month, day] = match parts {
        [year, ..] if year.len() == 4 => parts,
        [month, day, year] if literal.contains('/') => [year, month, day],
        [day, month, year] => [year, month, day],
    };
    Some(Date {
        year: year.parse().ok().filter(|year| (1..=9999).contains(year))?,
        month: month
            .parse()
            .ok()
            .filter(|month| (1..=12).contains(month))?,
        day: day.parse().ok().filter(|day| (1..=31).contains(day))?,
    })
}

fn time(parts: &[&str], literal: &str) -> Option<Time> {
    let part = |index: usize, most: u8| {
        let number = parts.get(index).map_or(Some(0), |part| part.parse().ok());
        number.filter(|number| *number <= most)
    };
    let (hour, minute) = (part(0, 24)?, part(1, 59)?);
    let literal = literal.to_ascii_uppercase();
    let hour = match hour {
        12 if literal.ends_with("AM") && minute == 0 => 24,
        12 if literal.ends_with("AM") => 0,
        1..12 if literal.ends_with("PM") => hour + 12,
        _ => hour,
    };
    // The TIMESTAMP function keeps six fractional digits.
    let micros = format!("{:0<6.6}", parts.get(3).unwrap_or(&""));
    Some(Time {
        hour,
        minute,
        second: part(2, 59)?,
        picosecond: micros.parse::<u64>().ok()? * 1_000_000,
    })
}
