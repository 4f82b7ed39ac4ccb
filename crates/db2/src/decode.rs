//! How each column type is fetched, and what its bytes mean.

use db2stream_model::{DataType, Date, Time, Value};
use odbc_sys::SqlDataType as Odbc;

use crate::cli::ColumnDescription;
use crate::cli::codes::{CType, db2_type};

/// The forms are those that the driver fills cheaply and that no locale affects. Text and times
/// are not taken as the server's raw bytes, which need not be UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    PackedDecimal {
        scale: u8,
    },
    DecFloat,
    Boolean,
    Text,
    Bytes,
    Date,
    Time,
    Timestamp {
        precision: u8,
    },
    ZonedTimestamp,
    /// Read piece by piece, so that it takes the room of its value and not of its declaration.
    LargeText,
    /// A CLOB. On the way to UTF-16 the driver would replace bytes that are not valid UTF-8.
    LargeUtf8,
    LargeBytes,
    /// Bound already, but of a type that does not suit its place. Only NULL can be taken.
    WrongType,
}

impl Form {
    /// `None` for a type that cannot be read.
    pub(crate) fn of(column: &ColumnDescription) -> Option<Self> {
        Some(match column.sql_type {
            Odbc::SMALLINT => Self::SmallInt,
            Odbc::INTEGER => Self::Integer,
            Odbc::EXT_BIG_INT => Self::BigInt,
            Odbc::REAL => Self::Real,
            Odbc::FLOAT | Odbc::DOUBLE => Self::Double,
            Odbc::DECIMAL | Odbc::NUMERIC => Self::PackedDecimal {
                scale: u8::try_from(column.scale).ok()?,
            },
            db2_type::DECFLOAT => Self::DecFloat,
            db2_type::BOOLEAN | Odbc::EXT_BIT => Self::Boolean,
            Odbc::CHAR
            | Odbc::VARCHAR
            | Odbc::EXT_LONG_VARCHAR
            | db2_type::GRAPHIC
            | db2_type::VARGRAPHIC
            | db2_type::LONG_VARGRAPHIC
            | Odbc::EXT_W_CHAR
            | Odbc::EXT_W_VARCHAR
            | Odbc::EXT_W_LONG_VARCHAR => Self::Text,
            Odbc::EXT_BINARY
            | Odbc::EXT_VAR_BINARY
            | Odbc::EXT_LONG_VAR_BINARY
            | db2_type::ROWID => Self::Bytes,
            Odbc::DATE => Self::Date,
            Odbc::TIME => Self::Time,
            Odbc::TIMESTAMP => Self::Timestamp {
                precision: u8::try_from(column.scale).ok()?,
            },
            db2_type::TIMESTAMP_WITH_TIME_ZONE => Self::ZonedTimestamp,
            db2_type::CLOB => Self::LargeUtf8,
            db2_type::DBCLOB | db2_type::XML => Self::LargeText,
            db2_type::BLOB => Self::LargeBytes,
            _ => return None,
        })
    }

    /// Whether such values can stand in a column of this type. Lengths do not count.
    pub(crate) fn suits(self, column: DataType) -> bool {
        use DataType as T;
        let is_integer = matches!(self, Self::SmallInt | Self::Integer | Self::BigInt);
        let is_exact = is_integer || matches!(self, Self::PackedDecimal { .. });
        match column {
            T::SmallInt | T::Integer | T::BigInt => is_integer,
            T::Decimal { .. } => is_exact,
            T::DecFloat { .. } => is_exact || self == Self::DecFloat,
            T::Real | T::Double => is_exact || matches!(self, Self::Real | Self::Double),
            T::Boolean => self == Self::Boolean,
            T::Date => self == Self::Date,
            T::Time => self == Self::Time,
            T::Timestamp { .. } => matches!(self, Self::Timestamp { .. }),
            T::ZonedTimestamp { .. } => matches!(self, Self::ZonedTimestamp | Self::Text),
            T::Char(_)
            | T::VarChar(_)
            | T::LongVarChar
            | T::Graphic(_)
            | T::VarGraphic(_)
            | T::LongVarGraphic
            | T::Clob(_)
            | T::DbClob(_)
            | T::Xml => matches!(self, Self::Text | Self::LargeText | Self::LargeUtf8),
            T::CharForBitData(_)
            | T::VarCharForBitData(_)
            | T::LongVarCharForBitData
            | T::Binary(_)
            | T::VarBinary(_)
            | T::Blob(_) => matches!(self, Self::Bytes | Self::LargeBytes),
        }
    }

    /// Whether values of this form and declared size have the padding and the digits of that type.
    pub(crate) fn is_exactly(self, size: usize, column: DataType) -> bool {
        use DataType as T;
        match column {
            T::Decimal { scale, .. } => self == Self::PackedDecimal { scale },
            T::Timestamp { precision } => self == Self::Timestamp { precision },
            T::Real => self == Self::Real,
            T::Double => self == Self::Double,
            T::DecFloat { .. } => self == Self::DecFloat,
            T::Char(length)
            | T::Graphic(length)
            | T::CharForBitData(length)
            | T::Binary(length) => self.suits(column) && size == length as usize,
            _ => self.suits(column),
        }
    }

    /// The C type and the longest value in bytes, for a column of this declared size.
    pub(crate) fn binding(self, size: usize) -> Option<(CType, usize)> {
        const LONGEST_DECFLOAT: usize = 63;
        const LONGEST_ZONED_TIMESTAMP: usize = 63;
        const LONGEST_CHARACTER: usize = 4;
        Some(match self {
            Self::SmallInt => (CType::Int16, 0),
            Self::Integer => (CType::Int32, 0),
            Self::BigInt => (CType::Int64, 0),
            Self::Real => (CType::Float32, 0),
            Self::Double => (CType::Float64, 0),
            Self::PackedDecimal { .. } => (CType::Bytes, size / 2 + 1),
            Self::DecFloat => (CType::Utf8, LONGEST_DECFLOAT),
            Self::Boolean => (CType::Bit, 0),
            Self::Text => (CType::Utf8, size * LONGEST_CHARACTER),
            Self::Bytes => (CType::Bytes, size),
            Self::Date => (CType::Date, 0),
            Self::Time => (CType::Time, 0),
            Self::Timestamp { .. } => (CType::Timestamp, 0),
            Self::ZonedTimestamp => (CType::Utf8, LONGEST_ZONED_TIMESTAMP),
            Self::LargeText | Self::LargeUtf8 | Self::LargeBytes | Self::WrongType => return None,
        })
    }

    /// The C type in which a large object is read piece by piece.
    pub(crate) fn piece_type(self) -> Option<CType> {
        match self {
            Self::LargeText => Some(CType::Utf16),
            Self::LargeUtf8 => Some(CType::Utf8),
            Self::LargeBytes => Some(CType::Bytes),
            _ => None,
        }
    }

    /// `None` when the bytes are not a value of this form.
    #[inline(always)]
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<Value<'_>> {
        Some(match self {
            Self::WrongType => return None,
            Self::SmallInt => Value::Integer(i16::from_ne_bytes(*bytes.first_chunk()?).into()),
            Self::Integer => Value::Integer(i32::from_ne_bytes(*bytes.first_chunk()?).into()),
            Self::BigInt => Value::Integer(i64::from_ne_bytes(*bytes.first_chunk()?)),
            Self::Real => Value::Real(f32::from_ne_bytes(*bytes.first_chunk()?)),
            Self::Double => Value::Double(f64::from_ne_bytes(*bytes.first_chunk()?)),
            Self::PackedDecimal { scale } => Value::Decimal {
                unscaled: unpack_decimal(bytes)?,
                scale,
            },
            Self::DecFloat => Value::DecFloat(bytes.trim_ascii()),
            Self::Boolean => Value::Boolean(*bytes.first()? != 0),
            Self::Text | Self::LargeText | Self::LargeUtf8 => Value::Text(bytes),
            Self::ZonedTimestamp => Value::Text(bytes.trim_ascii()),
            Self::Bytes | Self::LargeBytes => Value::Bytes(bytes),
            Self::Date => Value::Date(date(bytes)?),
            Self::Time => Value::Time(time(bytes, 0)?),
            Self::Timestamp { precision } => {
                // The driver leaves a field unwritten when the column has no digits for it.
                let field = |at: usize, first_digit: u8, limit: u32| match precision >= first_digit
                {
                    true => Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
                        .filter(|number| *number < limit),
                    false => Some(0),
                };
                let (nanoseconds, picoseconds) =
                    (field(12, 1, 1_000_000_000)?, field(16, 10, 1000)?);
                let picosecond = u64::from(nanoseconds) * 1000 + u64::from(picoseconds);
                Value::Timestamp(date(bytes)?, time(bytes.get(6..)?, picosecond)?)
            }
        })
    }
}

/// Two digits a byte, and the sign in the last half byte.
#[inline(always)]
fn unpack_decimal(bytes: &[u8]) -> Option<i128> {
    let (&last, pairs) = bytes.split_last().filter(|_| bytes.len() <= 16)?;
    let digit = |nibble: u8| (nibble < 10).then_some(nibble);
    let mut number = 0_i128;
    for &pair in pairs {
        number = number * 100 + i128::from(digit(pair >> 4)? * 10 + digit(pair & 0xF)?);
    }
    number = number * 10 + i128::from(digit(last >> 4)?);
    match last & 0xF {
        0xB | 0xD => Some(-number),
        0xA.. => Some(number),
        _ => None,
    }
}

#[inline(always)]
fn three_fields(bytes: &[u8]) -> Option<(u16, u8, u8)> {
    let &[a, b, c, d, e, f] = bytes.first_chunk()?;
    let small = |pair| u8::try_from(u16::from_ne_bytes(pair)).ok();
    Some((u16::from_ne_bytes([a, b]), small([c, d])?, small([e, f])?))
}

#[inline(always)]
fn date(bytes: &[u8]) -> Option<Date> {
    let (year, month, day) = three_fields(bytes)?;
    Some(Date { year, month, day })
}

#[inline(always)]
fn time(bytes: &[u8], picosecond: u64) -> Option<Time> {
    let (hour, minute, second) = three_fields(bytes)?;
    Some(Time {
        hour: u8::try_from(hour).ok()?,
        minute,
        second,
        picosecond,
    })
}

/// Appends UTF-16 in the machine's byte order as UTF-8. `None` for half a surrogate pair.
pub(crate) fn utf16_to_utf8(utf16: &[u8], utf8: &mut Vec<u8>) -> Option<()> {
    let units = utf16
        .as_chunks()
        .0
        .iter()
        .map(|&unit| u16::from_ne_bytes(unit));
    for character in char::decode_utf16(units) {
        utf8.extend_from_slice(character.ok()?.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_decimals_keep_all_31_digits_and_their_sign() {
        let mut largest = [0x99; 16];
        largest[15] = 0x9D;
        assert_eq!(unpack_decimal(&largest), Some(1 - 10_i128.pow(31)));
        assert_eq!(unpack_decimal(&[0x01, 0x23, 0x4C]), Some(1234));
        assert_eq!(unpack_decimal(&[0x7F]), Some(7));
    }

    #[test]
    fn stale_bytes_behind_a_short_timestamp_are_not_its_fraction() {
        let fields = [2024_u16, 2, 29, 15, 13, 16].map(u16::to_ne_bytes);
        let picosecond = |precision, fraction: &[u8]| match (Form::Timestamp { precision })
            .decode(&[fields.as_flattened(), fraction, b"SNOW"].concat())
        {
            Some(Value::Timestamp(_, time)) => Some(time.picosecond),
            _ => None,
        };
        assert_eq!(picosecond(0, b"FALL"), Some(0));
        assert_eq!(picosecond(9, &7_u32.to_ne_bytes()), Some(7000));
        assert_eq!(picosecond(12, &7_u32.to_ne_bytes()), None);
    }

    #[test]
    fn bytes_that_are_no_packed_decimal_are_refused() {
        for bytes in [&[][..], &[0x12], &[0xA1, 0x2C], &[0x11; 17]] {
            assert_eq!(unpack_decimal(bytes), None);
        }
    }
}
