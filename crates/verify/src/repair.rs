//! Asks the connector to send the keys that differ, waits for it, and checks them again.

use db2stream_db2::qualified;
use db2stream_model::Result;
use serde_json::{Value as Json, json};

use crate::channel::{Channel, Signal};
use crate::comparison::{Comparison, for_each_suspect};
use crate::evidence::Origin;
use crate::report::Kind;
use crate::sorter::Sorter;

/// Waiting keys are part of the connector's offset, so only this much is asked for at once.
const WAVE_BYTES: usize = 96 << 10;

/// Signals that are not sent yet. The last one still takes keys.
#[derive(Default)]
struct Wave {
    signals: Vec<Signal>,
    /// The topic and the table of the last signal, and the length of its data.
    open: Option<((usize, u32), usize)>,
    bytes: usize,
}

impl Comparison<'_> {
    pub(crate) fn repair(&mut self, channel: &Channel<'_>) -> Result<()> {
        let outcome = self.with_suspects(|this, suspects| this.send_all(suspects, channel));
        let topics = self.plan.topics.iter_mut();
        let asked: Vec<_> = topics.filter(|it| it.report.repairs_sent > 0).collect();
        match outcome {
            Err(error) if error.is_interrupted() => return Err(error),
            // What was found is still worth reporting.
            Err(error) => {
                tracing::error!("The repair failed: {error}");
                for topic in asked {
                    (topic.report.doubts).push(format!("The repair failed: {error}"));
                }
                return Ok(());
            }
            Ok(()) if asked.is_empty() => return Ok(()),
            Ok(()) => self.check_suspects()?,
        }
        for (topic, left) in self.plan.topics.iter_mut().zip(&self.findings) {
            if topic.is_compared() && topic.report.repairs_sent > 0 {
                topic.report.after_repair = Some(left.clone());
            }
        }
        Ok(())
    }

    fn send_all(&mut self, suspects: &mut Sorter, channel: &Channel<'_>) -> Result<()> {
        let (mut wave, mut beyond_repair) = (Wave::default(), vec![0; self.plan.topics.len()]);
        for_each_suspect(suspects, |topic, kind, origin| {
            let keeps_deleted_rows = self.plan.topics[topic].keeps_deleted_rows.is_some();
            match kind {
                Kind::Missing | Kind::Stale => {}
                // Without a row, such a key is an extra one.
                Kind::Extra | Kind::Unreadable if !keeps_deleted_rows => {}
                _ => return Ok(()),
            }
            if origin.is_some_and(|origin| self.add(&mut wave, topic, origin, channel.room())) {
                self.plan.topics[topic].report.repairs_sent += 1;
            } else {
                beyond_repair[topic] += 1;
            }
            match wave.bytes >= WAVE_BYTES {
                true => self.send(std::mem::take(&mut wave), channel),
                false => Ok(()),
            }
        })?;
        for (topic, count) in self.plan.topics.iter_mut().zip(beyond_repair) {
            topic.report.notes.extend((count > 0).then(|| {
                format!(
                    "{count} keys cannot be repaired: they do not tell for certain which row of which table \
                     they stand for, or are too long for a signal."
                )
            }));
        }
        self.send(wave, channel)
    }

    /// Returns false if the key fits into no signal.
    fn add(&self, wave: &mut Wave, topic: usize, origin: Origin, room: usize) -> bool {
        let (place, key) = ((topic, origin.feed), Json::from(origin.key));
        let size = key.to_string().len() + 1;
        if wave
            .open
            .is_none_or(|(open, length)| open != place || length + size > room)
        {
            let topic = &self.plan.topics[topic];
            let table = &self.plan.tables[topic.feeds[origin.feed as usize].slot].table;
            let mut data = json!({"data-collection": qualified(&table.id), "keys": []});
            if let Some(further) = topic.target.checked_sub(1) {
                data["target"] = json!(self.settings.routing.targets[further].name);
            }
            let (id, length) = (uuid::Uuid::now_v7().to_string(), data.to_string().len());
            if length + size > room {
                return false;
            }
            wave.bytes += id.len() + length;
            wave.open = Some((place, length));
            wave.signals.push(Signal { id, data });
        }
        let keys = (wave.signals.last_mut()).and_then(|last| last.data["keys"].as_array_mut());
        if let (Some(keys), Some((_, length))) = (keys, &mut wave.open) {
            keys.push(key);
            *length += size;
            wave.bytes += size;
        }
        true
    }

    fn send(&self, wave: Wave, channel: &Channel<'_>) -> Result<()> {
        let Some(last) = wave.signals.last() else {
            return Ok(());
        };
        channel.send(self.settings, &wave.signals, self.shutdown)?;
        tracing::info!("Asked the connector for repair {}.", last.id);
        self.progress.await_repair(&last.id, &channel.remedy())
    }
}
