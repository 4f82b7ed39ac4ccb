//! Fills a reader, and moves entries between readers.

use super::{Entry, Reader};
use crate::{Finding, Place, Verdict, keys};

impl Reader {
    pub fn new(place: Place) -> Self {
        Self {
            place,
            ..Self::default()
        }
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Sets a key. An entry that it replaces is reported.
    pub fn insert(&mut self, key: &str, entry: Entry) {
        if let Some(earlier) = self.entries.remove(key) {
            self.discard(key, &earlier, &entry);
        }
        self.entries.insert(key.to_owned(), entry);
    }

    /// Sets a key unless it has a value already.
    pub fn insert_beneath(&mut self, key: &str, entry: Entry) {
        match self.entries.get(key).cloned() {
            Some(winner) => self.discard(key, &entry, &winner),
            None => self.insert(key, entry),
        }
    }

    fn discard(&mut self, key: &str, loser: &Entry, winner: &Entry) {
        let same_source = loser.place.source == winner.place.source;
        let by = match winner.place.line {
            Some(line) if same_source => format!("line {line}"),
            _ if winner.written != loser.written => winner.written.clone(),
            _ => winner.place.source.clone(),
        };
        let conflicts = same_source && loser.value.trim() != winner.value.trim();
        let (verdict, note) =
            if conflicts && winner.place.line.is_some() && keys::is_protection(key) {
                let note = format!("{by} gives it another value; join the two, or remove one");
                (Verdict::Refused, note)
            } else {
                (Verdict::NoEffect, format!("{by} overrides it"))
            };
        // On one line, the winner's verdict would outweigh the other's.
        if loser.place != winner.place
            || verdict == Verdict::Refused
            || loser.written != winner.written
        {
            self.report(Finding::new(
                loser.place.clone(),
                &loser.written,
                verdict,
                note,
            ));
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Entry> {
        self.entries.remove(key)
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.values_mut()
    }

    /// Refuses a key, and keeps every reader from acting on its value.
    pub fn withhold(&mut self, key: &str, cause: String) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.give_up(cause);
            entry.value.clear();
        }
    }

    /// Adds a finding that concerns no entry.
    pub fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Tells the user of something that was assumed.
    pub fn assume(&mut self, note: impl Into<String>) {
        self.report(Finding::new(
            self.place.clone(),
            "",
            Verdict::Honoured,
            note,
        ));
    }

    /// A note for `validate` alone.
    pub fn advise(&mut self, note: impl Into<String>) {
        self.report(Finding {
            is_advice: true,
            ..Finding::new(self.place.clone(), "", Verdict::Honoured, note)
        });
    }

    /// Drops keys, with whatever has been said of them.
    pub fn forget(&mut self, is_irrelevant: impl Fn(&str) -> bool) {
        self.entries.retain(|key, _| !is_irrelevant(key));
    }
}
