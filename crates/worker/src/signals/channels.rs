//! Signals from outside Db2: the topic and the file.

use std::time::{Duration, Instant};

use db2stream_kafka::{SignalRecord, SignalTopic};
use db2stream_model::{Lsn, Result};
use db2stream_state::SignalTopicPosition;

use super::Signals;
use super::payload::{Action, Signal};
use crate::checkpointer::Checkpointer;

impl Signals {
    /// Acts on what has arrived. A channel gives a signal up only once the offset holds its work.
    pub(crate) fn listen(&mut self, out: &mut Checkpointer) -> Result<()> {
        let commit = out.position().commit();
        let records = self.take_records()?;
        for record in &records {
            self.take_record(record, commit);
        }
        let is_due = (self.last_look).is_none_or(|at| at.elapsed() >= self.settings.poll_interval);
        let mut lines = Vec::new();
        if is_due {
            self.last_look = Some(Instant::now());
            lines.extend(self.file.iter_mut().flat_map(|file| file.take()));
        }
        for line in &lines {
            self.accept_document(line, commit, "A line of the signal file");
        }
        if !records.is_empty() || !lines.is_empty() {
            self.record(out)?;
            out.flush()?;
        }
        if let (Some(topic), Some(position)) = (&self.topic, &self.queue.progress.topic)
            && !records.is_empty()
        {
            topic.commit(position.next.clone());
        }
        if let Some(file) = self.file.as_mut().filter(|_| is_due) {
            file.clear();
        }
        Ok(())
    }

    pub(super) fn until_next_look(&self) -> Duration {
        match self.last_look {
            _ if self.topic.is_none() && self.file.is_none() => Duration::MAX,
            Some(at) => self.settings.poll_interval.saturating_sub(at.elapsed()),
            None => Duration::ZERO,
        }
    }

    fn take_records(&mut self) -> Result<Vec<SignalRecord>> {
        if let (None, Some(settings)) = (&self.topic, &self.settings.topic) {
            let stored = &mut self.queue.progress.topic;
            stored.take_if(|stored| stored.topic != settings.name);
            let next = stored.as_ref().map(|stored| stored.next.clone());
            self.topic = Some(SignalTopic::open(settings, next.unwrap_or_default())?);
        }
        Ok(self.topic.iter().flat_map(SignalTopic::take).collect())
    }

    fn take_record(&mut self, record: &SignalRecord, commit: Lsn) {
        let Some(settings) = &self.settings.topic else {
            return;
        };
        let position = (self.queue.progress.topic).get_or_insert_with(|| SignalTopicPosition {
            topic: settings.name.clone(),
            next: Default::default(),
        });
        position.next.insert(record.partition, record.offset + 1);
        let place = format!("Record {} of the signal topic", record.offset);
        let prefix = &self.connector.format.topics.prefix;
        if record.key != prefix.as_bytes() {
            tracing::info!(
                "{place} is not for this connector: its key is {:?}, and not the topic.prefix {prefix}.",
                String::from_utf8_lossy(&record.key)
            );
        } else if !record.value.is_empty() {
            self.accept_document(&record.value, commit, &place);
        }
    }

    fn accept_document(&mut self, document: &[u8], commit: Lsn, place: &str) {
        let signal = Signal::from_document(document);
        let request = (signal.as_ref().ok()).and_then(|signal| match signal.action {
            Action::Execute(_) => Some(("snapshot", signal.id.clone())),
            Action::Repair(_) => Some(("repair", signal.id.clone())),
            _ => None,
        });
        if self.accept(signal, commit, place)
            && let Some((work, id)) = request
        {
            tracing::info!("The {work} for signal {id:?} waits for Capture to reach the present.");
            self.barriers.add(id);
        }
    }
}
