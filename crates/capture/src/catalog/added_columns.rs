//! Columns that came to a CD table late. ALTER TABLE gives its older rows NULL or a default, which
//! the source rows need never have had.

use std::sync::Arc;

use db2stream_db2::SourceTable;
use db2stream_db2::replication::{ChangeTable, Registration};
use db2stream_model::{Operation, Row, Rows, Value, decimal_text};
use db2stream_state::{AddedColumn, ColumnDigest, TableRecord};

/// The end of the times of a column that the CD table still lacks.
const NOT_YET: i64 = i64::MAX;

#[derive(Default)]
pub(crate) struct AddedColumns {
    pub stored: Arc<[AddedColumn]>,
    /// Those that the CD table has: each one's place, and its value in the older rows.
    filled: Vec<(usize, AddedColumn, Option<String>)>,
}

impl AddedColumns {
    /// The catalog has only the time of the last ALTER, so a column's times are kept from its first sight.
    pub(super) fn find(
        source: &SourceTable,
        captured: Option<(&Registration, &ChangeTable)>,
        record: Option<&TableRecord>,
    ) -> Self {
        let known = record
            .map(|it| it.added_columns.clone())
            .unwrap_or_default();
        let Some((registration, change_table)) = captured.filter(|(it, _)| !it.is_view()) else {
            let filled = Vec::new();
            return Self {
                stored: known,
                filled,
            };
        };
        let [source_ns, cd_ns] = registration.altered.map(|it| it.unwrap_or(i64::MIN));
        let columns = record.map(|it| &it.columns).filter(|it| !it.is_empty());
        let (mut stored, mut filled) = (Vec::new(), Vec::new());
        for &at in &source.read_columns {
            let column = &source.table.columns[at];
            let name = ColumnDigest::of(column);
            let mut fillers = change_table.implicit_values.iter();
            let filler = fillers.find(|it| it.0 == at).map(|it| it.1.clone());
            let is_missing = change_table.missing_columns.contains(&at);
            let until_ns = if is_missing {
                NOT_YET
            } else {
                source_ns.max(cd_ns)
            };
            // Before the source had such a column, NULL is its value.
            let is_plain = column.value_of_older_rows().is_none() && filler.is_none();
            let from_ns = if is_plain { source_ns } else { i64::MIN };
            let lacking_ns = match (known.iter().find(|it| it.name == name), columns) {
                (Some(it), _) if !is_missing && it.lacking_ns.end != NOT_YET => {
                    it.lacking_ns.clone()
                }
                (Some(it), _) => it.lacking_ns.start.min(from_ns)..until_ns,
                (None, Some(columns)) if !columns.contains(&name) => from_ns..until_ns,
                _ if is_missing => i64::MIN..NOT_YET,
                // Without a record, only its implicit value shows that a column was added.
                (None, None) if column.implicit_value.is_some() => i64::MIN..cd_ns,
                _ => continue,
            };
            let added = AddedColumn { name, lacking_ns };
            filled.extend((!is_missing).then(|| (at, added.clone(), filler)));
            stored.push(added);
        }
        let stored = stored.into();
        Self { stored, filled }
    }

    /// Whether a change that was committed at this time of the server may lack any of them.
    #[inline]
    pub(crate) fn concern(&self, local_ns: i64) -> bool {
        (self.filled.iter()).any(|(_, it, _)| it.lacking_ns.contains(&local_ns))
    }

    /// The change without the values that the ALTER may have put there. Any other is Capture's.
    #[cold]
    pub(crate) fn leave_out<'r>(
        &self,
        (operation, local_ns): (Operation<Row<'_>>, i64),
        rows: &'r mut Rows,
    ) -> Operation<Row<'r>> {
        let is_filler = |column: usize, value: Value<'_>| {
            self.filled.iter().any(|(at, added, filler)| {
                (*at == column && added.lacking_ns.contains(&local_ns))
                    && (value == Value::Null || filler.as_ref().is_some_and(|it| may_be(value, it)))
            })
        };
        rows.clear();
        let copied = operation.map(|row| {
            let cells = row.values().enumerate();
            rows.push_values(cells.map(|(at, value)| match is_filler(at, value) {
                true => Value::Absent,
                false => value,
            }))
        });
        copied.map(|index| rows.row(index))
    }
}

/// False only if the value is sure to differ from this constant of the catalog.
fn may_be(value: Value<'_>, constant: &str) -> bool {
    let quoted = (constant.split_once('\'')).and_then(|(_, rest)| Some(rest.rsplit_once('\'')?.0));
    let is_number = |text: &str| match [text, constant].map(str::parse::<f64>) {
        [Ok(value), Ok(constant)] => value == constant,
        _ => true,
    };
    // The catalog has dates and times in ISO form.
    let starts_with = |parts: &[u16]| {
        quoted.is_none_or(|text| {
            let given = text
                .split(|c: char| !c.is_ascii_digit())
                .map(str::parse::<u16>);
            given
                .zip(parts)
                .all(|(given, part)| given.is_ok_and(|it| it == *part))
        })
    };
    match value {
        Value::Integer(number) => is_number(&number.to_string()),
        Value::Decimal { unscaled, scale } => is_number(&decimal_text(unscaled, scale)),
        Value::Double(number) => is_number(&number.to_string()),
        Value::DecFloat(text) => is_number(&String::from_utf8_lossy(text)),
        Value::Text(text) if constant.starts_with('\'') => quoted.is_none_or(|it| {
            it.replace("''", "'").trim_ascii_end().as_bytes() == text.trim_ascii_end()
        }),
        Value::Date(it) => starts_with(&[it.year, it.month.into(), it.day.into()]),
        Value::Time(it) => starts_with(&[it.hour.into(), it.minute.into(), it.second.into()]),
        Value::Timestamp(date, time) => {
            let [month, day, hour, minute, second] =
                [date.month, date.day, time.hour, time.minute, time.second].map(u16::from);
            starts_with(&[date.year, month, day, hour, minute, second])
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use db2stream_model::Date;

    use super::*;

    #[test]
    fn only_a_value_that_differs_from_the_constant_is_known_to_be_captured() {
        let decimal = |unscaled| Value::Decimal { unscaled, scale: 2 };
        let date = |day| {
            Value::Date(Date {
                year: 2024,
                month: 2,
                day,
            })
        };
        for (same, other, constant) in [
            (Value::Integer(0), Value::Integer(1234), "0"),
            (decimal(150), decimal(151), "1.5"),
            (Value::Text(b"it's  "), Value::Text(b"its"), "'it''s'"),
            (date(9), date(10), "'2024-02-09'"),
        ] {
            assert!(
                may_be(same, constant) && !may_be(other, constant),
                "{constant}"
            );
        }
        assert!(may_be(date(9), "CURRENT DATE") && may_be(Value::Text(b"ANN"), "USER"));
    }
}
