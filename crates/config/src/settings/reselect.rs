//! Debezium's reselect post processor: which columns of a change are read from the table again.

use db2stream_model::{Error, TableId};

use super::{Selection, TableFilter};

/// One entry of `post.processors`.
#[derive(Clone, Debug)]
pub struct Reselect {
    /// Matches `SCHEMA.TABLE:COLUMN`.
    pub columns: Selection,
    pub null_values: bool,
    pub unavailable_values: bool,
    pub rule: ReselectRule,
}

/// How the row is looked up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReselectRule {
    /// `reselect.use.event.key`.
    pub by_record_key: bool,
    /// `reselect.error.handling.mode=fail`.
    pub must_find: bool,
}

impl ReselectRule {
    /// One look-up serves all processors, so what one of them asks for holds.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            by_record_key: self.by_record_key || other.by_record_key,
            must_find: self.must_find || other.must_find,
        }
    }
}

/// A column that at least one processor selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReselectedColumn {
    pub index: usize,
    pub if_null: Option<ReselectRule>,
    pub if_unavailable: Option<ReselectRule>,
}

impl TableFilter {
    /// Those of `columns`, each an index and a name, that are reselected.
    pub fn reselected<'n>(
        &self,
        table: &TableId,
        columns: impl IntoIterator<Item = (usize, &'n str)>,
    ) -> Result<Vec<ReselectedColumn>, Error> {
        let mut reselected = Vec::new();
        if self.reselects.is_empty() || self.is_signal_table(table) {
            return Ok(reselected);
        }
        for (index, name) in columns {
            let (mut if_null, mut if_unavailable) = (None::<ReselectRule>, None);
            for processor in &self.reselects {
                let is_selected = processor.columns.selects(&format!("{table}:{name}"))?;
                for (rule, is_on) in [
                    (&mut if_null, processor.null_values),
                    (&mut if_unavailable, processor.unavailable_values),
                ] {
                    if is_selected && is_on {
                        *rule = Some(processor.rule.and(rule.unwrap_or_default()));
                    }
                }
            }
            reselected.extend(if_null.or(if_unavailable).map(|_| ReselectedColumn {
                index,
                if_null,
                if_unavailable,
            }));
        }
        Ok(reselected)
    }
}
