//! What the transaction filters decide from a transaction's row in IBMSNAP_UOW.

use db2stream_config::{FilterSettings, LeftOutBy, SkippedOperations};
use db2stream_db2::replication::Reach;
use db2stream_model::{Error, Lsn, Operation, Result, Row, Rows, Targets, Value};

const EVERYTHING: SkippedOperations = SkippedOperations {
    create: true,
    update: true,
    delete: true,
};

/// Judges one transaction after another.
pub(super) struct TransactionFilter {
    settings: FilterSettings,
    commit: Option<Lsn>,
    /// What is left out of that transaction, and why.
    verdict: Option<(SkippedOperations, LeftOutBy)>,
    /// The last user and token that the patterns ran on, and whether they selected them.
    last_match: (String, String, Option<bool>),
    headers: Rows,
    hex: Vec<u8>,
}

impl TransactionFilter {
    /// `None` if the settings ask nothing of IBMSNAP_UOW but the time.
    pub(super) fn new(settings: &FilterSettings) -> Option<Self> {
        settings.reads_units_of_work().then(|| Self {
            settings: settings.clone(),
            commit: None,
            verdict: None,
            last_match: Default::default(),
            headers: Rows::default(),
            hex: Vec::new(),
        })
    }

    /// Forgets the last transaction, whose row may not have been read.
    pub(super) fn reset(&mut self) {
        self.commit = None;
    }

    /// Moves to this commit. `unit` is its row, as `Control::units_of_work` gives it.
    pub(super) fn consider(&mut self, commit: Lsn, unit: Option<Row<'_>>) -> Result<()> {
        if self.commit.replace(commit) == Some(commit) {
            return Ok(());
        }
        self.verdict = None;
        self.headers.clear();
        let Some(unit) = unit else {
            return self.note_unknown(commit);
        };
        let [user, token, rejection] = [0, 2, 3].map(|column| text(unit, column));
        // Apply marks a transaction with a digit from 1 on. Otherwise the code is 0 or blank.
        if self.settings.skips_rejected && !matches!(rejection, b"" | b"0") {
            self.verdict = Some((EVERYTHING, LeftOutBy::Rejection));
        } else if self.settings.has_lists() && !self.selects(user, token)? {
            self.verdict = Some((self.settings.operations, LeftOutBy::Transaction));
        }
        if self.settings.headers {
            self.hex.clear();
            if let Value::Bytes(id) = unit.get(1) {
                let digits = id.iter().flat_map(|byte| [byte >> 4, byte & 15]);
                self.hex
                    .extend(digits.map(|digit| b"0123456789abcdef"[usize::from(digit)]));
            }
            self.headers
                .push_values([Value::Text(user), Value::Text(&self.hex)]);
        }
        Ok(())
    }

    /// Takes from `reach` what the transaction's verdict leaves out, and returns the reason if it did.
    /// A key change counts as a delete and a create, which is how it is sent.
    pub(super) fn narrow(
        &self,
        operation: Operation<Row<'_>>,
        key: &[usize],
        reach: &mut Reach,
    ) -> Option<LeftOutBy> {
        let (skipped, reason) = self.verdict?;
        let (drops_old, drops_new) = match operation {
            Operation::Update {
                before: Some(before),
                after,
                ..
            } if before.differs(after, key) => (skipped.delete, skipped.create),
            Operation::Update { .. } => (skipped.update, skipped.update),
            Operation::Delete { .. } => (skipped.delete, false),
            Operation::Create { .. } | Operation::Read { .. } => (false, skipped.create),
        };
        if drops_old {
            reach.before = Targets::NONE;
        }
        if drops_new {
            reach.after = Targets::NONE;
        }
        (drops_old || drops_new).then_some(reason)
    }

    /// The cells of `Change::unit_of_work`.
    pub(super) fn headers(&self) -> Option<Row<'_>> {
        self.headers.iter().next()
    }

    fn selects(&mut self, user: &[u8], token: &[u8]) -> Result<bool> {
        let (last_user, last_token, answer) = &mut self.last_match;
        if let Some(answer) = *answer
            && (last_user.as_bytes(), last_token.as_bytes()) == (user, token)
        {
            return Ok(answer);
        }
        for (last, new) in [(&mut *last_user, user), (&mut *last_token, token)] {
            last.clear();
            last.push_str(&String::from_utf8_lossy(new));
        }
        let FilterSettings { users, tokens, .. } = &self.settings;
        Ok(*answer.insert(users.selects(last_user)? && tokens.selects(last_token)?))
    }

    fn note_unknown(&self, commit: Lsn) -> Result<()> {
        if !self.settings.judges_transactions() {
            return Ok(());
        }
        let cause = format!(
            "IBMSNAP_UOW has no row for commit {commit}, so the transaction filters cannot judge it"
        );
        if self.settings.fails_on_unknown {
            return Err(Error::permanent(
                cause,
                "Find out what removed the row. With transaction.filter.unknown.handling.mode=warn such changes are sent.",
            ));
        }
        if self.settings.left_out.unjudged() == 0 {
            tracing::warn!(
                "{cause}. Its changes are sent, as are those of any other such transaction."
            );
        }
        self.settings.left_out.count_unjudged();
        Ok(())
    }
}

/// Without the padding of fixed-width columns.
fn text(unit: Row<'_>, column: usize) -> &[u8] {
    match unit.get(column) {
        Value::Text(bytes) | Value::Bytes(bytes) => {
            let is_padding = |byte: &&u8| matches!(byte, b' ' | 0);
            &bytes[..bytes.len() - bytes.iter().rev().take_while(is_padding).count()]
        }
        _ => b"",
    }
}
