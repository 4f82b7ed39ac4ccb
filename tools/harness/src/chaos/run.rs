//! One seed's database, connector and workload, and the steps that faults are made of.

use std::fmt::{Display, Write as _};
use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use integration_tests::{Broker, Database, Message, Pipeline, Process, Uncommitted, wait_for};
use serde_json::Value as Json;

use super::bank::{ACCOUNTS, Bank, SCHEMA};
use super::check::{REPAIR_WARNING, Record, Topics};
use super::gaps::Severity;
use super::plan::{Fault, Plan, Subscriber};
use super::signals::create_signal_table;
use super::views::{self, View};

const RUN_HEADER: &str = "__debezium.context.runId";
/// In the log line of a repair after an open transaction that has no marker.
const LOST_MARKER: &str = "KAFKA-20734";

/// A start of the connector.
pub struct Instance {
    pub process: Process,
    /// How many of its complaints have been looked through for gaps.
    lines_read: usize,
}

/// The statements here are in lower case, so that faults aimed at `SELECT%` hit only the connector.
pub struct Run {
    pub plan: Plan,
    pub pipeline: Pipeline,
    pub bank: Bank,
    /// The last one is the connector, unless that is down.
    pub instances: Vec<Instance>,
    /// The damage that the connector has yet to recover from, and so may stop over.
    pub severity: Option<Severity>,
    pub kills_during_repairs: usize,
    pub pruned_rows: u64,
    pub random: Rng,
    timeline: String,
    started: Instant,
}

impl Run {
    pub fn prepare(plan: Plan, broker: &str, mut random: Rng) -> Result<Self> {
        let width = format!("--lsn-bytes={}", plan.lsn_bytes);
        let database = Database::strict(plan.behaviours.flags().chain([width]))?;
        let mut pipeline = Pipeline::between(database, Broker::at(broker)?)?;
        pipeline.schema = SCHEMA.into();
        pipeline.db2 = pipeline.database.connect(SCHEMA)?;
        pipeline
            .connector
            .set("table.include.list", format!(r"{SCHEMA}\..*"));
        for number in 0..if plan.has_idle_tables { 32 } else { 0 } {
            pipeline.captured_table(&format!("IDLE{number}"), "ID INTEGER NOT NULL PRIMARY KEY")?;
        }
        plan.configure(&mut pipeline);
        views::configure(&plan, &mut pipeline);
        let interval = plan.behaviours.commit_interval_ms;
        pipeline.execute(&format!("CALL SIM.CAPTURE_COMMIT_INTERVAL({interval})"))?;
        if plan.subscriber != Subscriber::Nobody {
            pipeline.execute(
                "insert into ASNCDC.IBMSNAP_PRUNE_SET select 'KAFKA', 'KAFKAQUAL', 'SET001', SYNCHTIME, SYNCHPOINT \
                 from ASNCDC.IBMSNAP_REGISTER where GLOBAL_RECORD = 'Y'",
            )?;
        }
        if plan.faults.contains(&Fault::IncrementalSnapshot) {
            create_signal_table(&mut pipeline)?;
        }
        let mut bank = Bank::open(&mut pipeline.db2, plan.registration(), random.fork())?;
        bank.history.first_required = u32::MAX;
        bank.history.has_no_snapshot = plan.snapshot_mode == "no_data";
        let is_omitted = plan.behaviours.value("unchanged-lob").is_some();
        bank.history
            .inexact_lobs
            .extend((is_omitted || plan.update_rows).then_some("before"));
        bank.history
            .inexact_lobs
            .extend(is_omitted.then_some("after"));
        if plan.has_key_ddl() {
            bank.create_cards(&mut pipeline.db2)?;
        }
        Ok(Self {
            timeline: format!("{plan:#?}\n"),
            plan,
            pipeline,
            bank,
            instances: Vec::new(),
            severity: None,
            kills_during_repairs: 0,
            pruned_rows: 0,
            random,
            started: Instant::now(),
        })
    }

    /// Starts the connector beside the workload. The first faults often meet its snapshot.
    pub fn begin(&mut self) -> Result<()> {
        self.start()?;
        self.work()?;
        self.wait_for_offset("a first offset", |offset| !offset.is_null())?;
        self.bank.history.first_required = self.bank.transaction + 1;
        Ok(())
    }

    /// Lets the connector finish, and stops it.
    pub fn finish(&mut self) -> Result<()> {
        self.wait_for_incremental_snapshot()?;
        self.settle()?;
        self.wait_for_quiet_tables()?;
        self.wait_until_all_tables_stream()?;
        self.connector()?.terminate()?;
        for table in self.bank.tables().collect::<Vec<_>>() {
            let count = self.count_logged(&format!("snapshot of {SCHEMA}.{table} starts over"));
            self.bank.history.snapshot_restarts.insert(table, count);
        }
        self.bank.audit(&mut self.pipeline.db2)
    }

    pub fn note(&mut self, what: impl Display) {
        let (time, transaction) = (self.started.elapsed().as_secs_f64(), self.bank.transaction);
        let _ = writeln!(
            self.timeline,
            "{time:7.3} s, after transaction {transaction}: {what}"
        );
    }

    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.note(sql);
        self.pipeline.execute(sql)
    }

    /// Commits a few transactions, at a pace that lets polls fall between some of them.
    pub fn work(&mut self) -> Result<()> {
        for _ in 0..self.random.u8(3..12) {
            self.bank.do_business(&mut self.pipeline.db2)?;
            self.sleep_up_to(10);
        }
        Ok(())
    }

    /// Moves the next step to a random moment in what the connector is doing.
    pub fn sleep_up_to(&mut self, most_ms: u64) {
        thread::sleep(Duration::from_micros(self.random.u64(..most_ms * 1000)));
    }

    pub fn start(&mut self) -> Result<()> {
        let process = self.pipeline.spawn()?;
        self.instances.push(Instance {
            process,
            lines_read: 0,
        });
        self.note(format_args!("start of connector {}", self.instances.len()));
        Ok(())
    }

    pub fn connector(&mut self) -> Result<&mut Process> {
        let last = self.instances.last_mut();
        Ok(&mut last.context("no connector was started")?.process)
    }

    pub fn kill(&mut self) -> Result<()> {
        self.note("SIGKILL");
        self.connector()?.kill()
    }

    /// Waits until the connector has begun a snapshot or is streaming.
    pub fn wait_until_busy(&mut self) -> Result<()> {
        self.connector()?.wait_for("it to read Db2", |process| {
            let log = process.log();
            Ok((log.contains("Taking a snapshot") || log.contains("streaming from")).then_some(()))
        })
    }

    /// Returns when new records have just reached Kafka, so that their offset is likely not there yet.
    pub fn work_until_records_flow(&mut self) -> Result<()> {
        self.wait_until_busy()?;
        self.work()?;
        let uncommitted = Uncommitted::on(&self.pipeline.broker)?;
        let topic = self.pipeline.topic(ACCOUNTS);
        let before = uncommitted.count(&self.pipeline.broker, &topic)?;
        self.bank.pay_interest(&mut self.pipeline.db2)?;
        let (broker, last) = (&self.pipeline.broker, self.instances.len() - 1);
        self.instances[last].process.wait_for("new records", |_| {
            Ok((uncommitted.count(broker, &topic)? > before).then_some(()))
        })
    }

    /// Ends the faults of Db2, and waits until Kafka has all up to a new change of every table.
    pub fn settle(&mut self) -> Result<()> {
        for procedure in ["CLEAR_FAULTS()", "START_CAPTURE()", "CAPTURE_LAG(0)"] {
            self.pipeline.execute(&format!("CALL SIM.{procedure}"))?;
        }
        self.bank.touch_every_table(&mut self.pipeline.db2)?;
        self.drain()
    }

    /// Waits until the stored offset is at Capture's position.
    pub fn drain(&mut self) -> Result<()> {
        self.wait_for_capture()?;
        let bound = self.bound()?;
        self.wait_for_offset(&format!("an offset at commit {bound:x}"), |offset| {
            offset["snapshot_completed"] != false && wholly_stored(offset) >= Some(bound)
        })?;
        self.note(format_args!("all is stored up to commit {bound:x}"));
        Ok(())
    }

    /// Waits until no table is being snapshotted, repaired or replayed.
    pub fn wait_until_all_tables_stream(&mut self) -> Result<()> {
        let mut busy = Default::default();
        let waited = wait_for("all tables to stream", || {
            self.restart_if_stopped()?;
            busy = self.pipeline.table_records()?;
            busy.retain(|_, record| {
                record["state"] != "streaming"
                    || record["has_gap"] == true
                    || record["parked_position"].is_string()
            });
            Ok(busy.is_empty().then_some(()))
        });
        waited.with_context(|| format!("the other tables' records are {busy:?}"))
    }

    /// Until then, a frozen CD_NEW_SYNCHPOINT can keep changes from before the offset unsent.
    pub fn wait_for_quiet_tables(&mut self) -> Result<()> {
        self.wait_for_offset("a look into the quiet tables", |offset| {
            offset.is_object() && offset["db2stream_quiet_lsn"].is_null()
        })
    }

    /// The deadline is for each move of the offset, since small batches make a backlog slow.
    fn wait_for_offset(&mut self, what: &str, is_it: impl Fn(&Json) -> bool) -> Result<()> {
        let mut known = Json::Null;
        while !is_it(&known) {
            let moved = wait_for(what, || {
                self.restart_if_stopped()?;
                Ok(Some(self.pipeline.offset()?).filter(|offset| *offset != known))
            });
            known = moved.with_context(|| format!("the stored offset is {known}"))?;
        }
        Ok(())
    }

    /// Does what the message about a gap tells an operator. Any other stop fails the seed.
    pub fn restart_if_stopped(&mut self) -> Result<()> {
        let Some(code) = self.connector()?.ended()?.map(|status| status.code()) else {
            return Ok(());
        };
        let last_error = self.connector()?.complaints().pop().unwrap_or_default();
        let may_stop = (self.severity).is_some_and(|severity| severity.stops(self.snapshot_mode()));
        if !(may_stop && code == Some(1) && is_about_a_gap(&last_error)) {
            bail!("the connector ended with exit code {code:?}: {last_error}");
        }
        self.note("the connector stopped over a gap; the next has snapshot.mode=when_needed");
        self.pipeline.connector.set("snapshot.mode", "when_needed");
        self.start()
    }

    /// That of the next start, which after a stop over a gap is not the plan's.
    pub fn snapshot_mode(&self) -> &str {
        (self.pipeline.connector.get("snapshot.mode")).unwrap_or_default()
    }

    /// Capture's position.
    pub fn bound(&mut self) -> Result<u128> {
        let sql = "select SYNCHPOINT from ASNCDC.IBMSNAP_REGISTER where GLOBAL_RECORD = 'Y'";
        let rows = self.pipeline.db2.query(sql)?;
        rows.first()
            .and_then(|row| position(&row[0]))
            .context("Capture has no position")
    }

    /// A position as Db2 stores it, in hex.
    pub fn digits(&self, position: u128) -> Result<String> {
        let width = 2 * self.plan.lsn_bytes.parse::<usize>()?;
        Ok(format!("{position:0width$x}"))
    }

    /// What any instance has logged about gaps and repairs since the last call. Where markers can be
    /// lost, a repair for that reason is neither a false alarm nor an excuse for a difference.
    pub fn take_reports(&mut self) -> Vec<String> {
        let is_precaution = |line: &str| self.plan.can_lose_markers() && line.contains(LOST_MARKER);
        let mut reports = Vec::new();
        for instance in &mut self.instances {
            let complaints = instance.process.complaints();
            let lines_read = std::mem::replace(&mut instance.lines_read, complaints.len());
            reports.extend(
                complaints
                    .into_iter()
                    .skip(lines_read)
                    .filter(|line| is_about_a_gap(line) || line.contains(REPAIR_WARNING))
                    .filter(|line| !is_precaution(line)),
            );
        }
        reports
    }

    /// How many lines with this text all instances have logged.
    pub fn count_logged(&self, text: &str) -> usize {
        let logs = self.instances.iter().map(|instance| instance.process.log());
        logs.map(|log| log.matches(text).count()).sum()
    }

    /// Nothing is damaged now, so whatever has been reported is a false alarm.
    pub fn note_false_alarms(&mut self) {
        let reports = self.take_reports();
        self.bank.history.other_reports.extend(reports);
    }

    /// What a `read_committed` consumer sees. No transaction may be open.
    pub fn read_topics(&self, view: &View) -> Result<Topics> {
        let broker = &self.pipeline.broker;
        let uncommitted = Uncommitted::on(broker)?;
        let read = |table| {
            let topic = view.topic(&self.pipeline, table);
            uncommitted.wait_until_decided(broker, &topic)?;
            let records: Result<_> = broker.read(&topic)?.iter().map(record).collect();
            Ok((table, records?))
        };
        self.bank
            .tables()
            .filter(|table| view.has(table))
            .map(read)
            .collect()
    }

    /// Writes all that helps to understand a failure.
    pub fn save(&self, folder: &Path, seen: &[(View, Topics)]) -> Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("story.txt"), &self.timeline)?;
        fs::write(
            folder.join("history.json"),
            serde_json::to_vec(&self.bank.history)?,
        )?;
        for (number, instance) in (1..).zip(&self.instances) {
            fs::write(
                folder.join(format!("connector-{number}.log")),
                instance.process.log(),
            )?;
        }
        for (view, topics) in seen {
            for (table, records) in topics {
                let lines: Result<Vec<_>, _> = records.iter().map(serde_json::to_string).collect();
                let file = format!("{}{table}.jsonl", view.label());
                fs::write(folder.join(file), lines?.join("\n"))?;
            }
        }
        let mut offsets = String::new();
        for Message { key, value, .. } in
            self.pipeline.broker.read(self.pipeline.offsets_topic())?
        {
            let [key, value] =
                [key, value].map(|bytes| String::from_utf8(bytes.unwrap_or_default()));
            writeln!(offsets, "{} {}", key?, value?)?;
        }
        Ok(fs::write(folder.join("offsets.txt"), offsets)?)
    }
}

/// A CHAR key becomes the number that it spells, as the history has it.
fn record(message: &Message) -> Result<Record> {
    let (key, mut event) = (message.key_json()?, message.value_json()?);
    let (id, text) = (&key["ID"], key["ID"].as_str());
    let number = text.map_or(id.as_i64(), |text| text.trim_end().parse().ok());
    let number = number
        .filter(|_| key.as_object().is_some_and(|columns| columns.len() == 1))
        .with_context(|| format!("a record has the key {key}"))?;
    for side in ["before", "after"] {
        if event[side]["ID"] == *id {
            event[side]["ID"] = number.into();
        }
    }
    Ok(Record {
        partition: message.partition,
        key: number,
        key_width: text.map(str::len),
        run: message
            .header(RUN_HEADER)
            .or(event.is_null().then_some(""))
            .context("a record names no run")?
            .into(),
        event,
    })
}

fn is_about_a_gap(line: &str) -> bool {
    let mut words = line.split(|character: char| !character.is_alphabetic());
    words.any(|word| word.eq_ignore_ascii_case("gap"))
}

fn position(text: &Json) -> Option<u128> {
    u128::from_str_radix(&text.as_str()?.replace(':', ""), 16).ok()
}

/// The position up to which an offset declares every commit to be in Kafka.
pub fn wholly_stored(offset: &Json) -> Option<u128> {
    let is_partial = offset["db2stream_position"] != "after_commit";
    position(&offset["commit_lsn"])?.checked_sub(is_partial.into())
}

/// The same for a table that has a position of its own.
pub fn wholly_stored_of_table(record: &Json) -> Option<u128> {
    let is_partial = record["parked_position"].as_str()? != "after_commit";
    position(&record["parked_commit_lsn"])?.checked_sub(is_partial.into())
}
