use std::fmt;

/// What the formatter has left out, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Events left out by `skipped.operations`.
    pub skipped_operations: u64,
    /// Updates left out by `skip.messages.without.change`.
    pub unchanged_updates: u64,
    /// Records that a transform dropped.
    pub dropped_records: u64,
    /// Changes left out by `event.processing.failure.handling.mode`.
    pub failed_changes: u64,
    /// Records too large for Kafka, left out by the same setting.
    pub oversized_records: u64,
    /// Values made null by `event.converting.failure.handling.mode`.
    pub failed_values: u64,
    /// Timestamps made null because they are outside the range of nanoseconds.
    pub overflowed_timestamps: u64,
    /// Large objects written as `unavailable.value.placeholder`.
    pub unavailable_values: u64,
    /// Records sent to the dead-letter topic in place of a change or a record.
    pub dead_letters: u64,
}

impl Counters {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            skipped_operations: self.skipped_operations + other.skipped_operations,
            unchanged_updates: self.unchanged_updates + other.unchanged_updates,
            dropped_records: self.dropped_records + other.dropped_records,
            failed_changes: self.failed_changes + other.failed_changes,
            oversized_records: self.oversized_records + other.oversized_records,
            failed_values: self.failed_values + other.failed_values,
            overflowed_timestamps: self.overflowed_timestamps + other.overflowed_timestamps,
            unavailable_values: self.unavailable_values + other.unavailable_values,
            dead_letters: self.dead_letters + other.dead_letters,
        }
    }

    /// What was left out without a dead letter, by the names that metrics give the reasons.
    pub fn by_reason(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        [
            ("skipped_operation", self.skipped_operations),
            ("unchanged_update", self.unchanged_updates),
            ("dropped_record", self.dropped_records),
            ("failed_change", self.failed_changes),
            ("oversized_record", self.oversized_records),
            ("failed_value", self.failed_values),
            ("overflowed_timestamp", self.overflowed_timestamps),
            ("unavailable_value", self.unavailable_values),
        ]
        .into_iter()
    }
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = [
            (self.skipped_operations, "events of skipped operations"),
            (self.unchanged_updates, "updates without a change"),
            (self.dropped_records, "records dropped by transforms"),
            (self.failed_changes, "changes that could not be written"),
            (self.oversized_records, "records too large for Kafka"),
            (self.failed_values, "values that could not be written"),
            (self.overflowed_timestamps, "timestamps out of range"),
            (self.unavailable_values, "unavailable large objects"),
            (self.dead_letters, "dead letters"),
        ];
        let mut separator = "";
        for (count, reason) in reasons.iter().filter(|(count, _)| *count > 0) {
            write!(f, "{separator}{reason}: {count}")?;
            separator = ", ";
        }
        if separator.is_empty() {
            f.write_str("nothing")?;
        }
        Ok(())
    }
}
