//! Gives the reading threads their jobs, and acts on what they report. It runs on the caller's
//! thread, and is the only one to change any state.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use db2stream_model::{Backoff, ChangeBatch, Code, Error, Result, ScanStatus, Shutdown};
use parking_lot::Mutex;

use crate::chunk_sender::ChunkSender;
use crate::limits::{Limits, Pace, backoff_while_busy};
use crate::markers::Next;
use crate::ranges::Step;
use crate::reader::{Job, Outcome, Reader, SpareBatches};
use crate::scan::{Chunk, MOST_SCANS, Scan};
use crate::snapshot::{Host, Snapshot};

/// How often progress is logged and stored while no reader reports.
const TICK: Duration = Duration::from_millis(250);

struct Dispatcher<'a, H> {
    snapshot: &'a Snapshot,
    limits: Limits,
    shutdown: &'a Shutdown,
    jobs: Sender<Job>,
    sender: ChunkSender<'a, H>,
    pace: Pace,
    /// The tables being read, at most one for each thread.
    open: Vec<Scan<'a>>,
    next_table: usize,
    busy: usize,
    round: u64,
    /// The table and the range that were last waited for.
    retried: Option<(usize, u64)>,
    /// For each range of a table that may fail, while Db2 rejects it.
    busy_ranges: HashMap<(usize, u64), Backoff>,
}

pub(crate) fn read(snapshot: &Snapshot, shutdown: &Shutdown, host: &mut impl Host) -> Result<()> {
    let limits = Limits::of(&snapshot.settings.snapshot);
    let stop = Shutdown::default();
    let _stop_on_shutdown = shutdown.on_request({
        let stop = stop.clone();
        move || stop.request()
    });
    let (jobs, waiting_jobs) = channel();
    let (waiting_jobs, spares) = (Mutex::new(waiting_jobs), SpareBatches::default());
    thread::scope(|scope| {
        // Without a buffer, a thread never holds more than one chunk.
        let (reports, incoming) = sync_channel(0);
        let reader = Reader {
            snapshot,
            limits,
            jobs: &waiting_jobs,
            reports,
            spares: &spares,
            stop: &stop,
        };
        let dispatcher = Dispatcher {
            snapshot,
            limits,
            shutdown,
            jobs,
            sender: ChunkSender::new(snapshot, limits, &spares, host),
            pace: Pace::new(snapshot.settings.snapshot.rows_per_second, Instant::now()),
            open: Vec::new(),
            next_table: 0,
            busy: 0,
            round: 0,
            retried: None,
            busy_ranges: HashMap::new(),
        };
        let spawn = |_| {
            let (reader, span) = (reader.clone(), tracing::Span::current());
            let builder = thread::Builder::new().name("db2-snapshot".into());
            builder.spawn_scoped(scope, move || span.in_scope(|| reader.run()))
        };
        let threads: Vec<_> = (0..limits.threads)
            .map(spawn)
            .collect::<Result<_, _>>()
            .map_err(|error| {
                Error::transient(
                    format!("cannot start a thread for the snapshot: {error}"),
                    "Lower snapshot.max.threads, or raise the limit on processes or memory.",
                )
            })?;
        let outcome = dispatcher.run(incoming, &threads);
        if outcome.is_err() {
            stop.request();
        }
        // Unlike the scope, a join also waits for the driver to clean up after the thread.
        threads.into_iter().for_each(|thread| drop(thread.join()));
        outcome
    })
}

impl<'a, H: Host> Dispatcher<'a, H> {
    fn run(
        mut self,
        reports: Receiver<(Job, Outcome)>,
        threads: &[ScopedJoinHandle<'_, ()>],
    ) -> Result<()> {
        loop {
            self.assign();
            if self.busy == 0 {
                return self.sender.close_all(Next::Nothing);
            }
            match reports.recv_timeout(TICK) {
                Ok((job, outcome)) => self.take(&job, outcome)?,
                Err(_) if threads.iter().any(ScopedJoinHandle::is_finished) => {
                    return Err(Error::permanent(
                        "a snapshot thread panicked",
                        "Report this with the log above it.",
                    ));
                }
                Err(_) => {}
            }
            self.shutdown.check()?;
            self.sender.store_if_due()?;
            self.open
                .iter_mut()
                .for_each(|scan| scan.display.log_if_due());
        }
    }

    /// Earlier tables go first, so that few are unfinished at any time.
    fn assign(&mut self) {
        while self.busy < self.limits.threads {
            let mut scans = self.open.iter_mut();
            if let Some(job) = scans.find_map(|scan| scan.next_job(self.round)) {
                // The receiver outlives this.
                drop(self.jobs.send(job));
                self.busy += 1;
            } else if let Some(table) = self.snapshot.tables.get(self.next_table) {
                if !table.is_done() {
                    self.open
                        .push(Scan::new(self.next_table, table, self.limits));
                }
                self.next_table += 1;
            } else {
                return;
            }
        }
    }

    fn take(&mut self, job: &Job, outcome: Outcome) -> Result<()> {
        let Some(at) = self.open.iter().position(|scan| scan.index == job.table) else {
            return Ok(());
        };
        let (scan, segment) = (&mut self.open[at], &job.segment);
        self.busy -= usize::from(!matches!(outcome, Outcome::Part(_)));
        let has_succeeded = !matches!(outcome, Outcome::Failed(_) | Outcome::Part(_));
        if has_succeeded
            && self
                .retried
                .take_if(|known| *known == (job.table, segment.id))
                .is_some()
        {
            self.sender.host.recovered();
        }
        match outcome {
            Outcome::Prepared { order, size } => scan.prepared(order, size),
            Outcome::Cut { boundaries, end } => scan.cut(segment, boundaries, end),
            Outcome::TooBig { rows, bytes } => {
                scan.note_row_size(rows, bytes);
                match segment.step {
                    Step::Read { spacing } => scan.pending.refine(segment.id, spacing),
                    _ => scan.pending.set(segment.id, Step::Prepare),
                }
            }
            Outcome::Part(batch) => {
                scan.scanned += batch.len() as u64;
                self.pass_on(at, batch, None)?;
            }
            Outcome::Read(batch) => {
                scan.note_row_size(batch.len(), batch.byte_size());
                scan.pending.set(segment.id, Step::Deliver);
                // The thread gets its next job after this, so no chunk is filled while one waits.
                self.pass_on(at, batch, Some(segment.id))?;
            }
            Outcome::Failed(error) => self.failed(at, job, error)?,
        }
        if self.open[at].status == ScanStatus::SqlException {
            self.open[at].pending.abandon();
        }
        if self.open[at].pending.is_read() {
            let scan = self.open.remove(at);
            let rows_follow = self.open.iter().any(|scan| scan.held.is_some());
            self.sender.close(scan, rows_follow)?;
        }
        Ok(())
    }

    fn pass_on(&mut self, at: usize, batch: ChangeBatch, finishes: Option<u64>) -> Result<()> {
        self.shutdown
            .sleep(self.pace.delay(batch.len(), Instant::now()))?;
        self.sender
            .accept(&mut self.open[at], Chunk { batch, finishes })
    }

    /// Only the job that failed is done again.
    fn failed(&mut self, at: usize, job: &Job, error: Error) -> Result<()> {
        let scan = &mut self.open[at];
        let error = scan.table.in_context(error);
        scan.pending.set(job.segment.id, job.segment.step);
        if error.code() == Code::Db2Busy {
            self.sender.host.note_busy(scan.table.slot)?;
        }
        let is_busy = scan.table.may_fail && error.code() == Code::Db2Busy;
        if is_busy && scan.status == ScanStatus::Succeeded {
            let range = self.busy_ranges.entry((job.table, job.segment.id));
            let backoff = range.or_insert_with(backoff_while_busy);
            if let Some(pause) = backoff.next_wait() {
                if backoff.failures() == 1 {
                    tracing::warn!("{error} Trying again.");
                }
                return self.shutdown.sleep(pause);
            }
        }
        if is_busy || scan.table.may_fail && error.is_permanent() && !error.is_login_refused() {
            if std::mem::replace(&mut scan.status, ScanStatus::SqlException)
                == ScanStatus::Succeeded
            {
                tracing::warn!(
                    "{error} The table is left out of this snapshot, from this point on."
                );
            }
            return Ok(());
        }
        if job.segment.step == Step::Scan && error.is_transient() && scan.note_failed_scan() {
            let cause = format!(
                "{}. Its scan has failed {MOST_SCANS} times without getting further, and sends its rows again each time",
                error.cause().trim_end_matches('.')
            );
            let remedy = "Ask the DBA what ends the statement, such as a governor. With a unique NOT NULL key and \
                          no select override, a table is read in short chunks.";
            return Err(
                Error::new(Code::ScanCutOff, cause, remedy).of_table(&scan.table.source.table.id)
            );
        }
        // An outage fails the jobs of all threads, and counts once.
        if job.round == self.round || !error.is_transient() {
            self.sender.host.wait_after(error)?;
            self.round += 1;
            self.retried = Some((job.table, job.segment.id));
        }
        Ok(())
    }
}
