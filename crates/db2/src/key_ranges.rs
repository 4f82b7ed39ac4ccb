//! A range of composite keys as search conditions that each match one index range.
//!
//! One condition with ORs would give Db2 a start key on the first column at best. Where that has few
//! values, each range would then be sought from the beginning of the index.

use db2stream_model::{KeyRange, Value};

#[derive(Clone, Debug)]
pub(crate) struct KeyColumn {
    /// Delimited.
    pub name: String,
    pub descends: bool,
}

/// Leading columns that are equal to values, and limits on the next.
#[derive(Default)]
pub(crate) struct IndexRange<'a> {
    conditions: Vec<String>,
    pub parameters: Vec<Value<'a>>,
}

impl KeyColumn {
    fn after(&self) -> String {
        format!("{} {} ?", self.name, if self.descends { "<" } else { ">" })
    }

    fn before(&self, or_equal: bool) -> String {
        let operator = if self.descends { ">" } else { "<" };
        let equal = if or_equal { "=" } else { "" };
        format!("{} {operator}{equal} ?", self.name)
    }
}

impl<'a> IndexRange<'a> {
    pub(crate) fn within(key: &[KeyColumn], prefix: &[Value<'a>]) -> Self {
        let columns = key.iter().take(prefix.len());
        Self {
            conditions: columns
                .map(|column| format!("{} = ?", column.name))
                .collect(),
            parameters: prefix.to_vec(),
        }
    }

    pub(crate) fn restrict(&mut self, condition: Option<String>) {
        self.conditions.extend(condition);
    }

    fn and(&mut self, condition: String, value: Value<'a>) {
        self.conditions.push(condition);
        self.parameters.push(value);
    }

    /// The whole of "not past these values", for Db2 to check on the rows that it finds.
    fn and_up_to(&mut self, key: &[KeyColumn], last: &[Value<'a>]) {
        let mut condition = String::new();
        for (at, (column, &value)) in key.iter().zip(last).enumerate() {
            self.parameters.push(value);
            if at + 1 == key.len() {
                condition += &(column.before(true) + &")".repeat(at));
            } else {
                condition += &format!("({} OR {} = ? AND ", column.before(false), column.name);
                self.parameters.push(value);
            }
        }
        self.conditions.push(condition);
    }

    /// The WHERE clause, if there is need of one.
    pub(crate) fn clause(&self, filter: Option<&str>) -> String {
        // The line break ends a comment.
        let filter = filter.map(|filter| format!("({filter}\n)"));
        let all: Vec<String> = self.conditions.iter().cloned().chain(filter).collect();
        if all.is_empty() {
            return String::new();
        }
        format!(" WHERE {}", all.join(" AND "))
    }
}

/// In key order, and without overlap.
pub(crate) fn index_ranges<'a>(key: &[KeyColumn], range: &'a KeyRange) -> Vec<IndexRange<'a>> {
    let Some(last_column) = key.len().checked_sub(1) else {
        return vec![IndexRange::default()];
    };
    let [after, up_to] = [&range.after, &range.up_to].map(|end| {
        // A key of another width is not this key's. Without it, more is read and not less.
        let values = end.as_ref().map(|end| end.values().collect::<Vec<_>>());
        values.filter(|values| values.len() == key.len())
    });
    // The column in which the two ends differ. Db2 may take them for equal even there, as it does
    // with trailing blanks, so the ranges on either side of it also check the other end.
    let fork = match (&range.after, &range.up_to, &after, &up_to) {
        (Some(first), Some(last), Some(_), Some(_)) => first.shared_columns(last).min(last_column),
        _ => 0,
    };
    let mut ranges = Vec::new();
    let mut middle = IndexRange::default();
    if let Some(after) = &after {
        for at in (fork + 1..key.len()).rev() {
            let mut range = IndexRange::within(key, &after[..at]);
            range.and(key[at].after(), after[at]);
            if let Some(up_to) = &up_to {
                range.and_up_to(&key[fork..], &up_to[fork..]);
            }
            ranges.push(range);
        }
        middle = IndexRange::within(key, &after[..fork]);
        middle.and(key[fork].after(), after[fork]);
    }
    if let Some(up_to) = &up_to {
        middle.and(key[fork].before(fork == last_column), up_to[fork]);
    }
    ranges.push(middle);
    if let Some(up_to) = &up_to {
        for at in fork + 1..key.len() {
            let mut range = IndexRange::within(key, &up_to[..at]);
            range.and(key[at].before(at == last_column), up_to[at]);
            if let Some(after) = &after {
                range.and(key[fork].after(), after[fork]);
            }
            ranges.push(range);
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use db2stream_model::Key;

    use super::*;

    /// For the index (A, B DESC), with the values in place of their markers.
    fn clauses(after: &str, up_to: &str) -> Vec<String> {
        let key = [("A", false), ("B", true)].map(|(name, descends)| KeyColumn {
            name: name.into(),
            descends,
        });
        let range = KeyRange {
            after: Key::parse(after),
            up_to: Key::parse(up_to),
        };
        let filled = |range: IndexRange<'_>| {
            let fill = |clause: String, value: &Value<'_>| match value {
                Value::Integer(number) => clause.replacen('?', &number.to_string(), 1),
                _ => clause,
            };
            range.parameters.iter().fold(range.clause(None), fill)
        };
        index_ranges(&key, &range).into_iter().map(filled).collect()
    }

    #[test]
    fn ends_that_share_their_first_column_are_one_stretch_of_the_index() {
        assert_eq!(clauses("", ""), [""]);
        assert_eq!(
            clauses("i1,i9", "i1,i5"),
            [" WHERE A = 1 AND B < 9 AND B >= 5"]
        );
    }

    #[test]
    fn other_ranges_are_the_rest_of_a_group_whole_groups_and_the_start_of_one() {
        assert_eq!(
            clauses("i1,i9", "i3,i5"),
            [
                " WHERE A = 1 AND B < 9 AND (A < 3 OR A = 3 AND B >= 5)",
                " WHERE A > 1 AND A < 3",
                " WHERE A = 3 AND B >= 5 AND A > 1"
            ]
        );
        assert_eq!(
            clauses("i1,i9", ""),
            [" WHERE A = 1 AND B < 9", " WHERE A > 1"]
        );
        assert_eq!(
            clauses("", "i3,i5"),
            [" WHERE A < 3", " WHERE A = 3 AND B >= 5"]
        );
    }
}
