//! From a record's key back to the values of its columns. A guess counts only if the formatter
//! makes the same key of it, and no other value of the column could give that key.

use db2stream_db2::SourceTable;
use db2stream_model::{DataType, Date, Key, Result, Rows, Time, Value};
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::codec::{Codec, Decoded};
use super::datum::{Datum, Path};
use super::samples;

/// A double holds this many decimal digits for certain.
const DOUBLE_DIGITS: u8 = 15;
/// The fractional digits of the units that times are counted in.
const UNITS: [u8; 3] = [3, 6, 9];

/// Where each column of the record key shows in a key.
pub(crate) struct KeyParser(Vec<Path>);

pub(crate) struct ParsedKey {
    pub key: Key,
    /// Of the key's bytes as they are written now. `None` if no row can have these values.
    pub digest: Option<u64>,
}

impl KeyParser {
    /// `None` if some column does not show as exactly one part.
    pub(crate) fn of(codec: &mut Codec, slot: usize, source: &SourceTable) -> Result<Option<Self>> {
        let mut key = |changed| {
            let record = codec.record_of(
                slot,
                samples::row(&source.table, |at| changed == Some(at)).row(0),
            );
            record.map(|record| record.map_or(Datum::Null, |record| record.key))
        };
        let (plain, mut paths) = (key(None)?, Vec::new());
        for &column in &source.record_key {
            let mut leaves = plain.leaves();
            let changed = key(Some(column))?;
            leaves.retain(|(path, leaf)| changed.at(path) != Some(leaf));
            match leaves.pop() {
                Some((path, _)) if leaves.is_empty() => paths.push(path),
                _ => return Ok(None),
            }
        }
        Ok((!paths.is_empty()).then_some(Self(paths)))
    }

    /// The record of a sample row. `None` for a type whose values cannot be told from the key, such as DECFLOAT.
    pub(crate) fn parsable_sample(
        &self,
        codec: &mut Codec,
        slot: usize,
        source: &SourceTable,
    ) -> Option<Decoded<'static>> {
        let sample = samples::row(&source.table, |_| false);
        let record = codec.record_of(slot, sample.row(0)).ok()??;
        self.parse(codec, slot, source, &record.key).map(|_| record)
    }

    pub(crate) fn parse(
        &self,
        codec: &mut Codec,
        slot: usize,
        source: &SourceTable,
        key: &Datum<'_>,
    ) -> Option<ParsedKey> {
        let mut cells = samples::row(&source.table, |_| false);
        let mut record_of = |rows: &Rows| codec.record_of(slot, rows.row(0)).ok().flatten();
        for (&column, path) in source.record_key.iter().zip(&self.0) {
            let part = key.at(path)?;
            let bytes = (base64_simd::STANDARD.decode_to_vec(part.text()?)).ok();
            let data_type = source.table.columns[column].data_type;
            let with = |guess: Value<'_>| {
                let (mut rows, row) = (Rows::default(), cells.row(0));
                let cell = |at| if at == column { guess } else { row.get(at) };
                rows.push_values((0..row.width()).map(cell));
                rows
            };
            let fits =
                |rows: &Rows| record_of(rows).is_some_and(|made| made.key.at(path) == Some(part));
            let guesses = guesses(part, bytes.as_deref(), data_type).into_iter();
            cells = guesses.flatten().map(with).find(fits)?;
        }
        let (made, row) = (
            record_of(&cells).filter(|made| made.key == *key)?,
            cells.row(0),
        );
        let is_short = |&at: &usize| is_too_short(row.get(at), source.table.columns[at].data_type);
        Some(ParsedKey {
            key: Key::of(row, &source.record_key)?,
            digest: (!source.record_key.iter().any(is_short)).then_some(made.key_digest),
        })
    }
}

/// Whether the value lacks the padding of a column of fixed length. Under CODEUNITS32, the
/// catalog's length is the most that the characters could take.
fn is_too_short(value: Value<'_>, data_type: DataType) -> bool {
    use DataType as T;
    let (Value::Text(bytes) | Value::Bytes(bytes)) = value else {
        return false;
    };
    let text = str::from_utf8(bytes).unwrap_or_default();
    let (units, widest, length) = match data_type {
        T::Char(length) => (bytes.len(), 4 * text.chars().count(), length),
        T::Graphic(length) => (
            text.encode_utf16().count(),
            2 * text.chars().count(),
            length,
        ),
        T::CharForBitData(length) | T::Binary(length) => (bytes.len(), 0, length),
        _ => return false,
    };
    units < length as usize && widest != length as usize
}

/// `bytes` is the part as Base64, if it can be read so.
fn guesses<'a>(
    part: &'a Datum<'_>,
    bytes: Option<&'a [u8]>,
    data_type: DataType,
) -> Vec<Option<Value<'a>>> {
    use DataType as T;
    let text = part.text().unwrap_or_default();
    let count: Option<i64> = text.parse().ok();
    let iso = text.trim_end_matches('Z').as_bytes();
    let counted = |digits: u8| since_epoch(count?.into(), 10_i128.pow(9 - u32::from(digits)));
    match data_type {
        T::SmallInt | T::Integer | T::BigInt => vec![count.map(Value::Integer)],
        T::Boolean => vec![text.parse().ok().map(Value::Boolean)],
        T::Real => vec![text.parse().ok().map(Value::Real)],
        T::Double => vec![text.parse().ok().map(Value::Double)],
        T::Decimal { precision, scale } => {
            let nearest = (text.parse::<f64>().ok())
                .filter(|_| precision <= DOUBLE_DIGITS)
                .map(|number| format!("{number:.0$}", usize::from(scale)));
            // A bare number may be a double.
            let exact = matches!(part, Datum::Text(_)).then_some(text);
            let plain = |text: &str| text.replacen('.', "", 1).parse().ok();
            let unscaled = [
                bytes.and_then(twos_complement),
                exact.and_then(plain),
                nearest.as_deref().and_then(plain),
            ];
            Vec::from(unscaled.map(|it| it.map(|unscaled| Value::Decimal { unscaled, scale })))
        }
        T::Date => {
            let days = count.and_then(|days| since_epoch(days.into(), 86_400_000_000_000));
            let dates = [days.map(|(date, _)| date), Date::from_sql(iso)];
            Vec::from(dates.map(|date| date.map(Value::Date)))
        }
        T::Time => {
            let times = UNITS.map(|digits| Some(counted(digits)?.1)).into_iter();
            let times = times.chain([Time::from_sql(iso)]);
            times.map(|time| time.map(Value::Time)).collect()
        }
        T::Timestamp { precision } => {
            let fine = UNITS.into_iter().filter(|&digits| digits >= precision);
            let spelled = || Date::from_sql(iso.get(..10)?).zip(Time::from_sql(iso.get(11..)?));
            let stamps = fine.map(counted).chain((precision <= 9).then(spelled));
            (stamps.map(|stamp| stamp.map(|(date, time)| Value::Timestamp(date, time)))).collect()
        }
        T::Char(_) | T::VarChar(_) | T::Graphic(_) | T::VarGraphic(_) => {
            vec![Some(Value::Text(text.as_bytes()))]
        }
        T::CharForBitData(_) | T::VarCharForBitData(_) | T::Binary(_) | T::VarBinary(_) => {
            vec![bytes.map(Value::Bytes)]
        }
        _ => Vec::new(),
    }
}

fn twos_complement(bytes: &[u8]) -> Option<i128> {
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xFF }; 16];
    wide[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(wide))
}

fn since_epoch(count: i128, unit_ns: i128) -> Option<(Date, Time)> {
    let (nanoseconds, second) = (count * unit_ns, 1_000_000_000);
    let seconds = nanoseconds.div_euclid(second).try_into().ok()?;
    let epoch = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let moment = epoch.checked_add(SignedDuration::from_secs(seconds)).ok()?;
    let date = Date {
        year: moment.year().try_into().ok().filter(|&year| year > 0)?,
        month: moment.month().unsigned_abs(),
        day: moment.day().unsigned_abs(),
    };
    let time = Time {
        hour: moment.hour().unsigned_abs(),
        minute: moment.minute().unsigned_abs(),
        second: moment.second().unsigned_abs(),
        picosecond: nanoseconds.rem_euclid(second) as u64 * 1000,
    };
    Some((date, time))
}
