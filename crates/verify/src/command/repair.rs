//! Asks the connector to send the keys that differ, waits for it, and checks them again.

use db2stream_config::ConnectorSettings;
use db2stream_db2::qualified;
use db2stream_model::{Result, Shutdown, TableId};
use serde_json::{Value as Json, json};

use super::channel::{Channel, Signal};
use super::progress::Progress;
use super::report::TopicReport;
use crate::compare::{Comparison, Fact, Kind, Observation, Owner};

/// Waiting keys are part of the connector's offset, so only this much is asked for at once.
const BATCH_BYTES: usize = 96 << 10;

pub(super) struct Repair<'a> {
    pub settings: &'a ConnectorSettings,
    pub channel: &'a Channel<'a>,
    pub progress: &'a Progress<'a>,
    pub shutdown: &'a Shutdown,
}

/// Signals that are not sent yet. The last one still takes keys.
#[derive(Default)]
struct Batch<'a> {
    signals: Vec<Signal>,
    /// The table and the target of the last signal, and the length of its data.
    open: Option<((&'a TableId, usize), usize)>,
    bytes: usize,
}

impl Repair<'_> {
    /// `reports` are by topic.
    pub(super) fn run(
        &self,
        comparison: &mut Comparison<'_>,
        reports: &mut [TopicReport],
    ) -> Result<()> {
        let outcome = self.send_all(comparison, reports);
        let asked = reports.iter_mut().enumerate();
        let asked = Vec::from_iter(asked.filter(|(_, report)| report.repairs_sent > 0));
        match outcome {
            Err(error) if error.is_interrupted() => return Err(error),
            // What was found is still worth reporting.
            Err(error) => {
                tracing::error!("The repair failed: {error}");
                for (_, report) in asked {
                    report.doubts.push(format!("The repair failed: {error}"));
                }
                return Ok(());
            }
            Ok(()) if asked.is_empty() => return Ok(()),
            Ok(()) => {}
        }
        comparison
            .check_suspects(&mut |connection, plan| self.progress.catch_up(connection, plan))?;
        for (index, report) in asked {
            let topic = &comparison.plan.topics[index];
            report.after_repair = topic.is_compared().then(|| topic.findings.clone());
        }
        Ok(())
    }

    fn send_all(&self, comparison: &mut Comparison<'_>, reports: &mut [TopicReport]) -> Result<()> {
        let (mut batch, mut beyond_repair) = (Batch::default(), vec![0; reports.len()]);
        let plan = &comparison.plan;
        comparison.suspects.for_each(|entry| {
            let seen = Observation::from_bytes(entry)?;
            let (Fact::Suspect(suspect), topic) = (seen.fact, &plan.topics[seen.topic]) else {
                return Ok(());
            };
            match suspect.kind {
                Kind::Missing | Kind::Stale => {}
                // Without a row, such a key is an extra one.
                Kind::Extra | Kind::Unreadable if topic.keeps_deleted_rows.is_none() => {}
                _ => return Ok(()),
            }
            if let (Owner::Table(table), Some(key)) = (suspect.owner, suspect.key)
                && let id = &plan.tables[topic.tables[table].slot].table.id
                && self.add(&mut batch, id, topic.target, key.into())
            {
                reports[seen.topic].repairs_sent += 1;
            } else {
                beyond_repair[seen.topic] += 1;
            }
            match batch.bytes >= BATCH_BYTES {
                true => self.send(&std::mem::take(&mut batch)),
                false => Ok(()),
            }
        })?;
        for (report, count) in reports.iter_mut().zip(beyond_repair) {
            report.notes.extend((count > 0).then(|| {
                format!(
                    "{count} keys cannot be repaired: they do not tell for certain which row of which table \
                     they stand for, or are too long for a signal."
                )
            }));
        }
        self.send(&batch)
    }

    /// Returns false if the key fits into no signal.
    fn add<'t>(&self, batch: &mut Batch<'t>, table: &'t TableId, target: usize, key: Json) -> bool {
        let (size, room) = (key.to_string().len() + 1, self.channel.room());
        if (batch.open).is_none_or(|(open, length)| open != (table, target) || length + size > room)
        {
            let mut data = json!({"data-collection": qualified(table), "keys": []});
            if let Some(further) = target.checked_sub(1) {
                data["target"] = json!(self.settings.routing.targets[further].name);
            }
            let (id, length) = (uuid::Uuid::now_v7().to_string(), data.to_string().len());
            if length + size > room {
                return false;
            }
            batch.bytes += id.len() + length;
            batch.open = Some(((table, target), length));
            batch.signals.push(Signal { id, data });
        }
        let keys = (batch.signals.last_mut()).and_then(|last| last.data["keys"].as_array_mut());
        if let (Some(keys), Some((_, length))) = (keys, &mut batch.open) {
            keys.push(key);
            *length += size;
            batch.bytes += size;
        }
        true
    }

    fn send(&self, batch: &Batch<'_>) -> Result<()> {
        let Some(last) = batch.signals.last() else {
            return Ok(());
        };
        (self.channel).send(self.settings, &batch.signals, self.shutdown)?;
        tracing::info!("Asked the connector for repair {}.", last.id);
        self.progress.await_repair(&last.id, &self.channel.remedy())
    }
}
