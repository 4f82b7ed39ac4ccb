//! The row filters of one table, as SQL.
//!
//! Db2 answers for all targets in one number, the verdict: the sum of the bits of those whose
//! predicate is false or NULL for the row. Bit 0 is the table's own predicate, which all must meet.

use db2stream_config::{RowPredicate, TableFilter};
use db2stream_model::{Code, Error, Result, Table, Targets, Value};

/// Without any predicate it adds nothing to a statement.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowFilter {
    pub(crate) terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Term {
    /// With 0, every row that is read must meet it.
    pub target: usize,
    pub predicate: RowPredicate,
    /// The columns that it names.
    pub columns: Vec<usize>,
}

impl Term {
    /// The targets that depend on it.
    pub(crate) fn concerns(&self) -> Targets {
        match self.target {
            0 => Targets::ALL,
            target => Targets::only(target),
        }
    }
}

impl RowFilter {
    pub(crate) fn of(table: &Table, filter: &TableFilter) -> Result<Self> {
        if filter.is_signal_table(&table.id) {
            return Ok(Self::default());
        }
        let own = filter.rows.of_table(&table.id).map(|own| (0, own.clone()));
        let mut terms = Vec::new();
        for (target, predicate) in own.into_iter().chain(filter.rows.of_targets(&table.id)?) {
            let columns: Vec<usize> = (0..table.columns.len())
                .filter(|&column| predicate.names(&table.columns[column].name))
                .collect();
            let mut named = columns.iter().map(|&column| &table.columns[column]);
            if let Some(large) = named.find(|column| column.data_type.is_large_object()) {
                return Err(Error::new(
                    Code::RowFilter,
                    format!(
                        "the row filter {} of {} reads the large object {}, whose old values Capture does not keep",
                        predicate.key(),
                        table.id,
                        large.name
                    ),
                    "Filter by other columns.",
                ));
            }
            terms.push(Term {
                target,
                predicate,
                columns,
            });
        }
        Ok(Self { terms })
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Each predicate with the number of its target.
    pub fn predicates(&self) -> impl Iterator<Item = (usize, &RowPredicate)> {
        self.terms.iter().map(|term| (term.target, &term.predicate))
    }

    /// Differs whenever a predicate or its target does.
    pub fn text(&self) -> String {
        let line =
            |(target, predicate): (_, &RowPredicate)| format!("\n{target} {}", predicate.sql());
        self.predicates().map(line).collect()
    }

    pub(crate) fn for_target(&self, target: usize) -> Self {
        let terms = self
            .terms
            .iter()
            .filter(|term| term.concerns().contains(target));
        let binding = |term: &Term| Term {
            target: 0,
            ..term.clone()
        };
        Self {
            terms: terms.map(binding).collect(),
        }
    }

    /// What a row must meet to be read at all.
    pub(crate) fn condition(&self) -> Option<String> {
        let terms = self.terms.iter().filter(|term| term.target == 0);
        let all: Vec<_> = terms
            .map(|term| format!("({})", term.predicate.sql()))
            .collect();
        (!all.is_empty()).then(|| all.join(" AND "))
    }

    /// Whether rows that meet [`Self::condition`] can differ in their targets.
    #[inline]
    pub(crate) fn has_targets(&self) -> bool {
        self.terms.last().is_some_and(|term| term.target > 0)
    }

    /// The verdict on a row that meets [`Self::condition`], as a further item of a select list.
    pub(crate) fn further_item(&self) -> String {
        if !self.has_targets() {
            return String::new();
        }
        format!(
            ", {}",
            verdict(self.terms.iter().filter(|term| term.target > 0))
        )
    }

    /// Names the keys of the predicates in a permanent error of a statement that holds them.
    pub fn explain(&self, error: Error) -> Error {
        if self.is_empty() || !error.is_permanent() {
            return error;
        }
        let keys: Vec<_> = self.terms.iter().map(|term| term.predicate.key()).collect();
        let error = match error.code() {
            Code::Failed => error.with_code(Code::RowFilter),
            _ => error,
        };
        error.context(format!("under the row filter {}", keys.join(" and ")))
    }
}

/// The terms come in the order of their targets, so the sum fits an INTEGER until a BIGINT joins it.
pub(crate) fn verdict<'t>(terms: impl IntoIterator<Item = &'t Term>) -> String {
    let case = |term: &Term| {
        let (sql, bit) = (term.predicate.sql(), Targets::only(term.target).0);
        format!("CASE WHEN ({sql}) THEN 0 ELSE {bit} END")
    };
    terms.into_iter().map(case).collect::<Vec<_>>().join(" + ")
}

/// The targets that a verdict lets a row through to. A row without a verdict is for all.
#[inline]
pub(crate) fn admitted(verdict: Value<'_>) -> Targets {
    match verdict {
        Value::Integer(refused) if refused & 1 == 1 => Targets::NONE,
        Value::Integer(refused) => !Targets(refused as u32),
        _ => Targets::ALL,
    }
}
