//! What a seed stands for: the settings, and the faults in their order.

use std::fmt;

use fastrand::Rng;
use integration_tests::Pipeline;

use super::bank::Registration;
use super::behaviours::Behaviours;

/// Consecutive seeds take these in turn. `None` is at-least-once.
const BOUNDARIES: [Option<&str>; 5] = [
    None,
    Some("poll"),
    Some("connector"),
    Some("interval"),
    None,
];
const FURTHER_FAULTS: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Terminate,
    Pause,
    PauseAndTakeOver,
    BrokerRestart,
    CutConnections,
    Deadlocks,
    CaptureStall,
    Reinit,
    WarmStart,
    RepeatedCapstart,
    OpenDdl,
    SchemaChange,
    /// Debezium's procedure that removes the registration, alters the table and adds it again.
    OfflineSchemaUpdate {
        has_writes: bool,
    },
    /// Debezium's procedure that alters both tables while the registration is inactive.
    OnlineSchemaUpdate {
        has_writes: bool,
    },
    NewUniqueIndex,
    WidenedKey,
    Truncate,
    FrozenSynchpoint,
    HarmlessPruning,
    IncrementalSnapshot,
    Gap(Loss),
    Quarantine,
    /// No seed has it: it stands for a connector that stores its offset too early.
    EarlyOffset,
}

/// A way to lose rows of CD tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Retention,
    ColdStart,
    Recreated,
    Inactive,
    Emptied,
    OtherSubscriber,
}

/// Stands for a connector that gets one control wrong. No seed has one unless it is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlantedBug {
    NoRowFilter,
    NarrowTarget,
    SkippedReplay,
}

/// Who moves the row in IBMSNAP_PRUNE_SET.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subscriber {
    Nobody,
    Connector { decrement: bool },
    Other,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub boundary: Option<&'static str>,
    pub snapshot_mode: &'static str,
    pub snapshot_threads: u32,
    pub chunk_size: u32,
    /// A limit makes a snapshot last until the first faults. 0 is none.
    pub snapshot_rows_per_second: u32,
    pub watermarks: &'static str,
    pub max_batch_size: u32,
    pub flush_interval_ms: u32,
    pub partitions: i32,
    pub brokers: usize,
    pub replicas: usize,
    pub update_rows: bool,
    pub lsn_bytes: &'static str,
    pub behaviours: Behaviours,
    /// Rows with one travel singly, which is slow.
    pub has_lob: bool,
    pub subscriber: Subscriber,
    pub has_row_filter: bool,
    pub has_targets: bool,
    /// So many that polls leave quiet tables out.
    pub has_idle_tables: bool,
    pub planted_bug: Option<PlantedBug>,
    pub faults: Vec<Fault>,
}

impl Plan {
    pub fn of(seed: u64, brokers: usize, random: &mut Rng) -> Self {
        let own = Subscriber::Connector {
            decrement: random.bool(),
        };
        let mut plan = Self {
            boundary: BOUNDARIES[(seed % BOUNDARIES.len() as u64) as usize],
            snapshot_mode: pick(
                random,
                &[
                    "initial",
                    "initial",
                    "when_needed",
                    "when_needed",
                    "no_data",
                ],
            ),
            snapshot_threads: pick(random, &[1, 4]),
            // With the first, a repair goes in several key ranges.
            // On three brokers it would outlast the deadline.
            chunk_size: pick(random, &[if brokers > 1 { 9 } else { 1 }, 9, 25, 1000]),
            snapshot_rows_per_second: pick(random, &[0, 100, 200]),
            watermarks: pick(random, &["insert_insert", "insert_delete", "none"]),
            max_batch_size: pick(random, &[3, 16, 100, 2048]),
            flush_interval_ms: pick(random, &[10, 100, 300]),
            partitions: pick(random, &[1, 3]),
            brokers,
            replicas: 1,
            update_rows: random.bool(),
            lsn_bytes: pick(random, &["16", "16", "10"]),
            behaviours: Behaviours::draw(random),
            has_lob: random.u8(..3) == 0,
            subscriber: pick(random, &[Subscriber::Nobody, own, Subscriber::Other]),
            // With periods that share no factor, 210 seeds in a row have every combination.
            has_row_filter: seed.is_multiple_of(2),
            has_targets: !seed.is_multiple_of(3),
            has_idle_tables: seed % 13 >= 9,
            planted_bug: None,
            faults: Vec::new(),
        };
        let pause = plan
            .boundary
            .map_or(Fault::Pause, |_| Fault::PauseAndTakeOver);
        let mut faults = vec![
            Fault::Kill,
            Fault::Kill,
            pause,
            Fault::BrokerRestart,
            Fault::CutConnections,
            Fault::Deadlocks,
            Fault::CaptureStall,
            Fault::SchemaChange,
            Fault::SchemaChange,
            Fault::HarmlessPruning,
        ];
        let further = [
            Fault::Kill,
            Fault::Terminate,
            Fault::Pause,
            Fault::SchemaChange,
            Fault::HarmlessPruning,
        ];
        faults.extend((0..FURTHER_FAULTS).map(|_| pick(random, &further)));
        if random.u8(..3) > 0 {
            faults.push(Fault::Gap(pick(random, &plan.detectable_losses())));
        }
        let has_writes = random.bool();
        faults.push(match random.bool() {
            true => Fault::OfflineSchemaUpdate { has_writes },
            false => Fault::OnlineSchemaUpdate { has_writes },
        });
        for fault in [Fault::NewUniqueIndex, Fault::WidenedKey, Fault::OpenDdl] {
            faults.extend(random.bool().then_some(fault));
        }
        let newest = plan.behaviours.value("cd-new-synchpoint");
        let is_changed = |name| plan.behaviours.value(name).is_some();
        // Each routine comes in some seeds, and in more of those whose Db2 is harsh about it.
        for (fault, is_harsh) in [
            (Fault::Reinit, newest == Some("reinit")),
            (Fault::WarmStart, is_changed("warm-start-synchpoint")),
            (Fault::RepeatedCapstart, is_changed("repeated-capstart")),
        ] {
            faults.extend((random.u8(..4) < if is_harsh { 3 } else { 1 }).then_some(fault));
        }
        if matches!(newest, None | Some("reinit")) && random.bool() {
            faults.push(Fault::FrozenSynchpoint);
        }
        // The other modes withhold the deletes.
        if plan.snapshot_mode == "when_needed" && random.u8(..4) > 0 {
            faults.push(Fault::Truncate);
        }
        random.shuffle(&mut faults);
        // Under no_data nothing else brings the first rows.
        if random.bool() || plan.snapshot_mode == "no_data" {
            faults.insert(random.usize(..faults.len()), Fault::IncrementalSnapshot);
        }
        if seed % 7 < 3 {
            faults.insert(random.usize(..faults.len()), Fault::Quarantine);
        }
        plan.faults = faults;
        plan
    }

    /// Leaves nothing but these faults, and the control that is to be got wrong.
    pub fn reduce_to(&mut self, faults: &[Fault], planted_bug: Option<PlantedBug>) {
        (self.snapshot_mode, self.faults) = ("initial", faults.to_vec());
        self.has_row_filter = planted_bug == Some(PlantedBug::NoRowFilter);
        self.has_targets = planted_bug == Some(PlantedBug::NarrowTarget);
        self.planted_bug = planted_bug;
        self.behaviours = Behaviours::default();
    }

    fn detectable_losses(&self) -> Vec<Loss> {
        let mut losses = vec![
            Loss::Retention,
            Loss::ColdStart,
            Loss::Recreated,
            Loss::Inactive,
        ];
        // Once pruning has taken the last row that was read, CD_NEW_SYNCHPOINT is the only evidence.
        if self.behaviours.value("cd-new-synchpoint").is_none() {
            losses.push(Loss::Emptied);
        }
        if self.subscriber == Subscriber::Other {
            losses.extend([Loss::OtherSubscriber; 3]);
        }
        losses
    }

    /// Each chunk waits for one of Capture's commits, so small ones would outlast the deadline.
    fn incremental_chunk_size(&self) -> u32 {
        let is_slow = self.behaviours.commit_interval_ms > 0;
        self.chunk_size.max(if is_slow { 150 } else { 9 })
    }

    /// Whether a transaction can end while one of its partitions has no leader.
    pub fn can_lose_markers(&self) -> bool {
        self.boundary.is_some() && self.brokers > 1 && self.replicas == 1
    }

    pub fn has_key_ddl(&self) -> bool {
        let is_key_ddl = |fault: &Fault| matches!(fault, Fault::NewUniqueIndex | Fault::WidenedKey);
        self.faults.iter().any(is_key_ddl)
    }

    pub fn registration(&self) -> Registration {
        Registration {
            update_rows: self.update_rows,
            prunable: self.subscriber != Subscriber::Nobody,
            has_lob: self.has_lob,
        }
    }

    pub fn configure(&self, pipeline: &mut Pipeline) {
        let Pipeline {
            worker, connector, ..
        } = pipeline;
        worker
            .set("offset.flush.interval.ms", self.flush_interval_ms)
            .set("offset.storage.replication.factor", self.replicas);
        match self.watermarks {
            "none" => connector.set("read.only", true),
            strategy => connector.set("incremental.snapshot.watermarking.strategy", strategy),
        };
        connector
            .set("snapshot.mode", self.snapshot_mode)
            .set("snapshot.max.threads", self.snapshot_threads)
            .set("snapshot.chunk.size", self.chunk_size)
            .set(
                "snapshot.max.rows.per.second",
                self.snapshot_rows_per_second,
            )
            .set(
                "incremental.snapshot.chunk.size",
                self.incremental_chunk_size(),
            )
            .set("max.batch.size", self.max_batch_size)
            .set("retriable.restart.connector.wait.ms", 100)
            .set("topic.creation.default.partitions", self.partitions)
            .set("topic.creation.default.replication.factor", self.replicas);
        if self.behaviours.is_zos() {
            connector.set("db2.platform", "ZOS");
        }
        if let Some(boundary) = self.boundary {
            worker
                .set("group.id", "chaos")
                .set("exactly.once.source.support", "enabled");
            connector.set("transaction.boundary", boundary);
        }
        if let Subscriber::Connector { decrement } = self.subscriber {
            connector
                .set("update.capture.table.prune.ind", true)
                .set("update.capture.table.prune.target.server", "KAFKA")
                .set("update.capture.table.prune.apply.qual", "KAFKAQUAL")
                .set("update.capture.table.prune.set.name", "SET001")
                .set("update.capture.table.prune.min.interval.ms", 10)
                .set("update.capture.table.prune.lsn.decrement", decrement);
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.boundary {
            Some(boundary) => write!(f, "exactly once ({boundary})")?,
            None => f.write_str("at least once")?,
        }
        let rows = if self.update_rows { "U" } else { "D/I" };
        write!(
            f,
            ", {}, batches of {}, {rows} rows",
            self.snapshot_mode, self.max_batch_size
        )?;
        for (is_on, name) in [
            (self.has_row_filter, "row filter"),
            (self.has_targets, "targets"),
            (self.has_idle_tables, "idle tables"),
            (self.brokers > 1, "three brokers"),
            (self.behaviours.is_zos(), "z/OS"),
            (self.has_lob, "LOB"),
            (self.behaviours.commit_interval_ms > 0, "commit interval"),
        ] {
            if is_on {
                write!(f, ", {name}")?;
            }
        }
        self.faults.iter().try_for_each(|fault| match fault {
            Fault::Gap(loss) => write!(f, ", gap: {loss:?}"),
            Fault::IncrementalSnapshot => f.write_str(", incremental"),
            Fault::Quarantine => f.write_str(", quarantine"),
            Fault::OfflineSchemaUpdate { .. } => f.write_str(", offline update"),
            Fault::OnlineSchemaUpdate { .. } => f.write_str(", online update"),
            Fault::WidenedKey => f.write_str(", widened key"),
            Fault::Truncate => f.write_str(", truncate"),
            _ => Ok(()),
        })
    }
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
