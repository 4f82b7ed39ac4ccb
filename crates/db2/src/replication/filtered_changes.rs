//! Row filters over a CD table. Db2 judges the new and the old image of each row as it is read.
//!
//! Rows that fail are read all the same: their neighbours pair with them, their keys may be taken,
//! and they show how far the table has been read.

use db2stream_model::{Code, Error, Result, Targets};

use super::Registration;
use crate::source_table::row_filter::{Term, verdict};
use crate::{SourceTable, qualified, quoted};

/// The targets whose row filters the images of one change meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    pub before: Targets,
    pub after: Targets,
    /// Those that may be in `before` only because the old values are not known.
    pub unsure: Targets,
}

impl Reach {
    pub const ALL: Self = Self {
        before: Targets::ALL,
        after: Targets::ALL,
        unsure: Targets::NONE,
    };
}

/// A statement whose result is the selected columns, and then one verdict or two.
pub(super) struct FilteredSelect {
    pub sql: String,
    pub judges_old_image: bool,
    /// The targets for which the old image of a U row cannot be judged.
    pub unsure: Targets,
    /// The keys of the predicates that are the reason.
    pub blind_keys: Vec<String>,
}

impl FilteredSelect {
    /// `image` names the CD column that has a source column's old value.
    pub(super) fn new<'c>(
        registration: &Registration,
        source: &SourceTable,
        selected: &[&str],
        image: impl Fn(usize) -> Option<&'c str>,
    ) -> Result<Self> {
        let (table, terms) = (&source.table, &source.row_filter.terms);
        let name_of = |column: usize| table.columns[column].name.as_str();
        // A key column without an image is taken as unchanged, as it is in the record.
        let unchanged = |column| source.record_key.contains(&column).then(|| name_of(column));
        let old = |column| image(column).or(unchanged(column));
        let (sighted, blind): (Vec<&Term>, Vec<&Term>) =
            (terms.iter()).partition(|term| term.columns.iter().all(|&at| old(at).is_some()));
        if let Some(term) = blind.first()
            && !registration.splits_updates
            && source.record_key.is_empty()
        {
            return Err(Error::new(
                Code::RowFilter,
                format!(
                    "{} has no key, and its CD table no old values for the row filter {}, so a row that leaves the filter cannot be deleted",
                    table.id,
                    term.predicate.key()
                ),
                "Set CHG_UPD_TO_DEL_INS to 'Y' in IBMSNAP_REGISTER and reinit Capture, or give the table a key with message.key.columns.",
            ));
        }

        let alias = quoted(&table.id.name);
        let from = format!("{} AS {alias}", qualified(&registration.change_table));
        let mut outer: Vec<String> = selected.iter().copied().map(quoted).collect();
        let sql = if sighted.is_empty() {
            format!(
                "SELECT {}, {} FROM {from}",
                outer.join(", "),
                verdict(terms)
            )
        } else {
            // The inner query judges the new values, and puts the old ones under their names.
            let mut judged: Vec<usize> = sighted
                .iter()
                .flat_map(|term| term.columns.clone())
                .collect();
            judged.sort_unstable();
            judged.dedup();
            let mut inner = outer.clone();
            for (at, name) in selected.iter().enumerate() {
                if judged.iter().any(|&column| name_of(column) == *name) {
                    outer[at] = format!("DB2STREAM_NEW_{at}");
                    inner[at] = format!("{} AS {}", inner[at], outer[at]);
                }
            }
            inner.push(format!("{} AS DB2STREAM_VERDICT", verdict(terms)));
            inner.extend(judged.iter().filter_map(|&column| {
                Some(format!(
                    "{} AS {}",
                    quoted(old(column)?),
                    quoted(name_of(column))
                ))
            }));
            format!(
                "SELECT {}, DB2STREAM_VERDICT, {} FROM (SELECT {} FROM {from}) AS {alias}",
                outer.join(", "),
                verdict(sighted.iter().copied()),
                inner.join(", ")
            )
        };
        Ok(Self {
            sql,
            judges_old_image: !sighted.is_empty(),
            unsure: (blind.iter()).fold(Targets::NONE, |all, term| all | term.concerns()),
            blind_keys: blind
                .iter()
                .map(|term| term.predicate.key().into())
                .collect(),
        })
    }
}
