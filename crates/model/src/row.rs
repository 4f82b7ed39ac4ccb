use std::fmt;

use crate::{Date, Time, Value};

// A cell is one of these tags and then its payload, with numbers in little-endian order.
const NULL: u8 = 0;
const ABSENT: u8 = 1;
const UNAVAILABLE: u8 = 2;
const BOOLEAN: u8 = 3;
const INTEGER: u8 = 4;
const REAL: u8 = 5;
const DOUBLE: u8 = 6;
const DECIMAL: u8 = 7;
const DECFLOAT: u8 = 8;
const TEXT: u8 = 9;
const BYTES: u8 = 10;
const DATE: u8 = 11;
const TIME: u8 = 12;
const TIMESTAMP: u8 = 13;

/// Rows packed end to end. They take the room of their values, not of their declared maximums.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    data: Vec<u8>,
    /// Where each cell ends, counted from the start of its row.
    cell_ends: Vec<usize>,
    row_ends: Vec<RowEnd>,
    finished: RowEnd,
}

#[derive(Clone, Copy, Debug, Default)]
struct RowEnd {
    data: usize,
    cells: usize,
}

impl Rows {
    /// Appends a cell to the row being written.
    #[inline(always)]
    pub fn push_cell(&mut self, value: Value<'_>) {
        match value {
            Value::Null => self.data.push(NULL),
            Value::Absent => self.data.push(ABSENT),
            Value::Unavailable => self.data.push(UNAVAILABLE),
            Value::Boolean(flag) => self.tagged(BOOLEAN, &[u8::from(flag)]),
            Value::Integer(number) => self.tagged(INTEGER, &number.to_le_bytes()),
            Value::Real(number) => self.tagged(REAL, &number.to_le_bytes()),
            Value::Double(number) => self.tagged(DOUBLE, &number.to_le_bytes()),
            Value::Decimal { unscaled, scale } => {
                self.tagged(DECIMAL, &unscaled.to_le_bytes());
                self.data.push(scale);
            }
            Value::DecFloat(text) => self.tagged(DECFLOAT, text),
            Value::Text(text) => self.tagged(TEXT, text),
            Value::Bytes(bytes) => self.tagged(BYTES, bytes),
            Value::Date(date) => self.tagged(DATE, &pack_date(date)),
            Value::Time(time) => self.tagged(TIME, &pack_time(time)),
            Value::Timestamp(date, time) => {
                self.tagged(TIMESTAMP, &pack_date(date));
                self.data.extend_from_slice(&pack_time(time));
            }
        }
        self.cell_ends.push(self.data.len() - self.finished.data);
    }

    #[inline(always)]
    fn tagged(&mut self, tag: u8, payload: &[u8]) {
        self.data.push(tag);
        self.data.extend_from_slice(payload);
    }

    /// Appends a cell as [`Row::raw`] gave it.
    #[inline]
    pub fn push_raw(&mut self, cell: &[u8]) {
        self.data.extend_from_slice(cell);
        self.cell_ends.push(self.data.len() - self.finished.data);
    }

    /// Ends the row being written and returns its index.
    #[inline]
    pub fn finish_row(&mut self) -> usize {
        self.finished = RowEnd {
            data: self.data.len(),
            cells: self.cell_ends.len(),
        };
        self.row_ends.push(self.finished);
        self.row_ends.len() - 1
    }

    /// Appends a whole row and returns its index.
    pub fn push_values<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) -> usize {
        values.into_iter().for_each(|value| self.push_cell(value));
        self.finish_row()
    }

    /// Appends a copy of a row and returns its index.
    #[inline]
    pub fn push_row(&mut self, row: Row<'_>) -> usize {
        self.data.extend_from_slice(&row.data[row.start..row.end()]);
        self.cell_ends
            .extend(row.cell_ends.iter().map(|end| end - row.start));
        self.finish_row()
    }

    /// The row at `index`; past the end, a row without cells.
    #[inline]
    pub fn row(&self, index: usize) -> Row<'_> {
        let Some(end) = self.row_ends.get(index) else {
            return Row::default();
        };
        let start = index
            .checked_sub(1)
            .map_or(RowEnd::default(), |before| self.row_ends[before]);
        Row {
            data: &self.data[start.data..end.data],
            cell_ends: &self.cell_ends[start.cells..end.cells],
            start: 0,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.len()).map(|index| self.row(index))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.row_ends.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.row_ends.is_empty()
    }

    /// The memory that the rows occupy.
    #[inline]
    pub fn byte_size(&self) -> usize {
        self.data.len()
            + size_of_val(self.cell_ends.as_slice())
            + size_of_val(self.row_ends.as_slice())
    }

    /// Keeps the first `count` rows.
    pub fn truncate(&mut self, count: usize) {
        self.row_ends.truncate(count);
        self.finished = self.row_ends.last().copied().unwrap_or_default();
        self.data.truncate(self.finished.data);
        self.cell_ends.truncate(self.finished.cells);
    }

    /// Removes the first `count` rows, or all if there are fewer.
    pub fn remove_first(&mut self, count: usize) {
        let cut = self.row_ends.drain(..count.min(self.len())).next_back();
        let cut = cut.unwrap_or_default();
        self.data.drain(..cut.data);
        self.cell_ends.drain(..cut.cells);
        for end in self.row_ends.iter_mut().chain([&mut self.finished]) {
            (end.data, end.cells) = (end.data - cut.data, end.cells - cut.cells);
        }
    }

    /// Frees spare memory, if that is more than a quarter of what the rows occupy.
    pub fn trim(&mut self) {
        fn trim<T>(items: &mut Vec<T>) {
            if items.capacity() > items.len() + items.len() / 4 {
                items.shrink_to(items.len() + items.len() / 8);
            }
        }
        trim(&mut self.data);
        trim(&mut self.cell_ends);
        trim(&mut self.row_ends);
    }

    /// Forgets the rows and keeps their memory.
    pub fn clear(&mut self) {
        self.data.clear();
        self.cell_ends.clear();
        self.row_ends.clear();
        self.finished = RowEnd::default();
    }
}

/// A view of one packed row.
#[derive(Clone, Copy, Default)]
pub struct Row<'a> {
    data: &'a [u8],
    cell_ends: &'a [usize],
    start: usize,
}

impl<'a> Row<'a> {
    /// The number of cells.
    #[inline]
    pub fn width(self) -> usize {
        self.cell_ends.len()
    }

    /// The value of a column; past the last one, [`Value::Absent`].
    #[inline(always)]
    pub fn get(self, column: usize) -> Value<'a> {
        unpack(self.raw(column)).unwrap_or(Value::Absent)
    }

    /// Opaque bytes that are equal exactly when two cells hold the same value, spelled the same.
    #[inline(always)]
    pub fn raw(self, column: usize) -> &'a [u8] {
        match self.cell_ends.get(column) {
            Some(&end) => &self.data[self.cell_start(column)..end],
            None => &[ABSENT],
        }
    }

    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        (0..self.width()).map(move |column| self.get(column))
    }

    /// Whether both rows hold the same values in these columns.
    #[inline]
    pub fn agrees(self, other: Row<'_>, columns: &[usize]) -> bool {
        columns
            .iter()
            .all(|&column| self.raw(column) == other.raw(column))
    }

    /// Whether none of these cells is absent.
    #[inline]
    pub fn has_values(self, columns: &[usize]) -> bool {
        columns.iter().all(|&column| self.raw(column) != [ABSENT])
    }

    /// Whether one of these columns is known to have another value in `other`.
    #[inline]
    pub fn differs(self, other: Row<'_>, columns: &[usize]) -> bool {
        columns.iter().any(|&column| {
            let (own, others) = (self.raw(column), other.raw(column));
            own != others && own != [ABSENT] && others != [ABSENT]
        })
    }

    /// A view of `count` cells from `first` on, as far as the row has them.
    #[inline]
    pub fn cells(self, first: usize, count: usize) -> Self {
        let first = first.min(self.width());
        let last = first.saturating_add(count).min(self.width());
        Self {
            data: self.data,
            cell_ends: &self.cell_ends[first..last],
            start: self.cell_start(first),
        }
    }

    #[inline(always)]
    fn cell_start(self, column: usize) -> usize {
        column
            .checked_sub(1)
            .map_or(self.start, |before| self.cell_ends[before])
    }

    #[inline]
    fn end(self) -> usize {
        self.cell_start(self.width())
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.values()).finish()
    }
}

#[inline(always)]
fn unpack(cell: &[u8]) -> Option<Value<'_>> {
    let (&tag, payload) = cell.split_first()?;
    Some(match tag {
        NULL => Value::Null,
        UNAVAILABLE => Value::Unavailable,
        BOOLEAN => Value::Boolean(*payload.first()? != 0),
        INTEGER => Value::Integer(i64::from_le_bytes(*payload.first_chunk()?)),
        REAL => Value::Real(f32::from_le_bytes(*payload.first_chunk()?)),
        DOUBLE => Value::Double(f64::from_le_bytes(*payload.first_chunk()?)),
        DECIMAL => Value::Decimal {
            unscaled: i128::from_le_bytes(*payload.first_chunk()?),
            scale: *payload.last()?,
        },
        DECFLOAT => Value::DecFloat(payload),
        TEXT => Value::Text(payload),
        BYTES => Value::Bytes(payload),
        DATE => Value::Date(unpack_date(*payload.first_chunk()?)),
        TIME => Value::Time(unpack_time(*payload.first_chunk()?)),
        TIMESTAMP => Value::Timestamp(
            unpack_date(*payload.first_chunk()?),
            unpack_time(*payload.last_chunk()?),
        ),
        _ => return None,
    })
}

#[inline(always)]
fn pack_date(date: Date) -> [u8; 4] {
    let [low, high] = date.year.to_le_bytes();
    [low, high, date.month, date.day]
}

#[inline(always)]
fn unpack_date([low, high, month, day]: [u8; 4]) -> Date {
    Date {
        year: u16::from_le_bytes([low, high]),
        month,
        day,
    }
}

/// Twelve decimal digits fit in the 40 bits that hour, minute and second leave.
#[inline(always)]
fn pack_time(time: Time) -> [u8; 8] {
    let [a, b, c, d, e, ..] = time.picosecond.to_le_bytes();
    [a, b, c, d, e, time.second, time.minute, time.hour]
}

#[inline(always)]
fn unpack_time([a, b, c, d, e, second, minute, hour]: [u8; 8]) -> Time {
    Time {
        hour,
        minute,
        second,
        picosecond: u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAST_DAY: Date = Date {
        year: 9999,
        month: 12,
        day: 31,
    };
    const LAST_INSTANT: Time = Time {
        hour: 23,
        minute: 59,
        second: 58,
        picosecond: 999_999_999_999,
    };
    const EVERY_KIND: [Value<'static>; 15] = [
        Value::Null,
        Value::Absent,
        Value::Unavailable,
        Value::Boolean(true),
        Value::Integer(i64::MIN),
        Value::Real(0.1),
        Value::Double(-1e300),
        Value::Decimal {
            unscaled: 1 - 10_i128.pow(31),
            scale: 31,
        },
        Value::DecFloat(b"1.50E+6000"),
        Value::Text(b""),
        Value::Text("żółć".as_bytes()),
        Value::Bytes(&[0, 255]),
        Value::Date(LAST_DAY),
        Value::Time(LAST_INSTANT),
        Value::Timestamp(LAST_DAY, LAST_INSTANT),
    ];

    #[test]
    fn every_kind_of_value_comes_back() {
        let mut rows = Rows::default();
        rows.push_values([Value::Integer(1)]);
        let index = rows.push_values(EVERY_KIND);
        assert_eq!(rows.row(index).values().collect::<Vec<_>>(), EVERY_KIND);
        assert_eq!(rows.row(index).get(EVERY_KIND.len()), Value::Absent);
    }

    #[test]
    fn any_run_of_cells_can_be_copied() {
        let mut rows = Rows::default();
        rows.push_values(EVERY_KIND);
        let mut copies = Rows::default();
        for first in 0..=EVERY_KIND.len() {
            for last in first..=EVERY_KIND.len() {
                let index = copies.push_row(rows.row(0).cells(first, last - first));
                assert_eq!(
                    copies.row(index).values().collect::<Vec<_>>(),
                    EVERY_KIND[first..last]
                );
            }
        }
    }

    #[test]
    fn null_and_empty_text_differ() {
        let mut rows = Rows::default();
        rows.push_values([Value::Null, Value::Integer(7)]);
        rows.push_values([Value::Text(b""), Value::Integer(7)]);
        assert!(rows.row(0).agrees(rows.row(1), &[1]));
        assert!(!rows.row(0).agrees(rows.row(1), &[0, 1]));
    }
}
