//! This worker's part in the cluster: running the connectors of its slots, and reporting on them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use db2stream_config::ClusterSettings;
use db2stream_kafka::{Entry, Group, Movement, Writer};
use db2stream_model::{Error, Result, Shutdown};

use super::declaration;
use super::errors::{ErrorLog, WAIT_AFTER_ERROR};
use super::topics::{JoinedTopics, Topics};
use crate::records::{Definitions, Report, State, Stored};
use crate::runner::Runners;
use crate::shared::Shared;
use crate::threads::spawn;
use crate::view::RequestError;

const ROUND: Duration = Duration::from_millis(100);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Member<'a> {
    shared: &'a Arc<Shared>,
    settings: &'a ClusterSettings,
    topics: Arc<Topics>,
    joined: JoinedTopics,
    group: Group,
    client_id: String,
    /// That of the files which this worker declares.
    digest: Option<String>,
    runners: Runners,
    writer: Writer,
    error_log: ErrorLog,
    slots: BTreeSet<i32>,
    is_member: bool,
    /// Slots have come, and what their last owner wrote may not have been read yet.
    is_behind: bool,
    /// The group may have dropped this worker without its knowledge. Until the coordinator says
    /// otherwise, it starts no connector and writes no status.
    is_in_doubt: bool,
    last_pause_check: Instant,
    /// When it was last free to start connectors.
    last_able: Instant,
    /// The connectors that this worker has reported on since it got them, or last had doubts.
    claimed: BTreeSet<String>,
    /// When revoked slots are released, even if their connectors have not stopped.
    release_by: Option<Instant>,
    last_declaration: Option<Instant>,
    is_waiting_to_declare: bool,
    /// Kafka is not asked again before this.
    next_try: Instant,
    is_clean_exit: bool,
}

impl<'a> Member<'a> {
    pub fn join(
        shared: &'a Arc<Shared>,
        settings: &'a ClusterSettings,
        topics: Arc<Topics>,
        joined: JoinedTopics,
    ) -> Result<Self> {
        let digest = (settings.declares_files).then(|| shared.settings.files_digest());
        let client_id = declaration::client_id(digest.as_deref());
        Ok(Self {
            group: Group::join(&topics.kafka, settings, &client_id)?,
            runners: Runners::new(shared),
            shared,
            settings,
            topics,
            joined,
            client_id,
            digest,
            writer: Writer::default(),
            error_log: ErrorLog::default(),
            slots: BTreeSet::new(),
            is_member: false,
            is_behind: false,
            is_in_doubt: false,
            last_pause_check: Instant::now(),
            last_able: Instant::now(),
            claimed: BTreeSet::new(),
            release_by: None,
            last_declaration: None,
            is_waiting_to_declare: false,
            next_try: Instant::now(),
            is_clean_exit: true,
        })
    }

    pub fn serve(mut self) -> Result<bool> {
        while !self.shared.shutdown.is_requested() {
            if let Err(error) = self.round() {
                // Once connectors may be running, no error of the cluster's topics ends them.
                if error.is_permanent() && self.joined.get().is_none() {
                    return Err(error);
                }
                self.error_log.add(&error);
            }
        }
        Ok(self.leave())
    }

    fn round(&mut self) -> Result<()> {
        self.shared.state().last_round = Instant::now();
        let polled = self.take_movements();
        let read = self.topics.read_on(self.shared);
        let exits = self.runners.collect();
        self.is_clean_exit &= !exits.failed_at_shutdown;
        self.is_in_doubt |= exits.fenced;

        let asked = self
            .ask(Self::confirm_membership)
            .and_then(|()| self.declare());
        let may_act = self.may_act();
        self.runners.follow(&self.own(), may_act);
        let reported = if may_act {
            self.ask(Self::report)
        } else {
            Ok(())
        };
        self.release_when_due();

        if may_act && reported.is_ok() && self.joined.set(Arc::clone(&self.topics)).is_ok() {
            tracing::info!(
                "Joined the cluster {} as {}.",
                self.settings.name,
                self.shared.worker_id
            );
        }
        if may_act {
            self.last_able = Instant::now();
        }
        self.shared.state().unready = self.why_unready();
        (polled.and(read).and(asked).and(reported)).and_then(|()| self.topics.refuse_foreign())
    }

    fn why_unready(&self) -> Option<String> {
        let group = &self.settings.name;
        if !self.is_member || self.joined.get().is_none() {
            return Some(format!("the worker is not a member of group {group}"));
        }
        // It may hold slots meanwhile, whose connectors then run nowhere.
        (self.last_able.elapsed() >= self.settings.session_timeout).then(|| {
            format!("the worker cannot confirm its place in group {group}, or read its topics")
        })
    }

    /// Leaves Kafka alone for a while after an error.
    fn ask(&mut self, call: fn(&mut Self) -> Result<()>) -> Result<()> {
        if Instant::now() < self.next_try {
            return Ok(());
        }
        call(self).inspect_err(|_| self.next_try = Instant::now() + WAIT_AFTER_ERROR)
    }

    fn take_movements(&mut self) -> Result<()> {
        for movement in self.group.poll(ROUND)? {
            tracing::debug!("Slots: {movement:?}");
            if matches!(movement, Movement::Lost(_)) {
                tracing::warn!(
                    "This worker has dropped out of group {}. Its connectors stop until it has joined again.",
                    self.settings.name
                );
                self.is_member = false;
                self.claimed.clear();
            }
            match movement {
                Movement::Assigned(slots) => {
                    self.is_behind |= !slots.is_empty();
                    self.is_member = true;
                    self.slots.extend(slots);
                }
                Movement::Revoked(slots) | Movement::Lost(slots) => {
                    self.slots.retain(|slot| !slots.contains(slot));
                    self.release_by = Some(Instant::now() + self.settings.stop_timeout);
                }
            }
        }
        Ok(())
    }

    fn confirm_membership(&mut self) -> Result<()> {
        self.check_for_pause();
        if !self.is_member {
            return Ok(());
        }
        if self.is_in_doubt {
            let members = self.topics.kafka.members(&self.settings.name)?;
            if !members.contains(&self.client_id) {
                // The group's client finds that out with its next heartbeat.
                return Ok(());
            }
            self.is_in_doubt = false;
            self.is_behind = true;
            self.claimed
                .retain(|name| is_own(self.shared, name, &self.client_id));
        }
        if self.is_behind {
            self.topics.catch_up(self.shared)?;
            self.is_behind = false;
        }
        Ok(())
    }

    /// A process that was held up for much of a session may have lost its place meanwhile.
    fn check_for_pause(&mut self) {
        let since = std::mem::replace(&mut self.last_pause_check, Instant::now());
        let safe = (self.settings.session_timeout - self.settings.heartbeat_interval) / 2;
        self.is_in_doubt |= since.elapsed() >= safe.max(3 * ROUND);
    }

    fn may_act(&mut self) -> bool {
        self.check_for_pause();
        self.is_member
            && !self.is_in_doubt
            && !self.is_behind
            && !self.shared.shutdown.is_requested()
    }

    fn own(&self) -> Definitions {
        let worker = self.shared.state();
        let own = (worker.definitions.iter()).filter(|(_, one)| self.slots.contains(&one.slot));
        own.map(|(name, one)| (name.clone(), one.clone())).collect()
    }

    fn declare(&mut self) -> Result<()> {
        let (shared, settings) = (self.shared, &self.shared.settings);
        let may_act = self.may_act();
        let Some(digest) = self.digest.as_ref().filter(|_| may_act) else {
            return Ok(());
        };
        if self
            .last_declaration
            .is_some_and(|last| last.elapsed() < WAIT_AFTER_ERROR)
            || declaration::is_in_force(&shared.state().definitions, settings, digest)
        {
            return Ok(());
        }
        let declared = self.topics.change(shared, |definitions| {
            // Asked after the definitions were read, so that whoever wrote them is in the answer.
            let members = self.topics.kafka.members(&self.settings.name)?;
            let may_declare = members.contains(&self.client_id)
                && !declaration::are_others_held(definitions, &members, digest);
            if may_declare {
                declaration::declare(definitions, settings, digest);
            }
            Ok(may_declare)
        });
        self.last_declaration = Some(Instant::now());
        let is_declared = declared.map_err(|error| match error {
            RequestError::Unavailable(error) => error.context("declaring the connector files"),
            other => Error::permanent(other.to_string(), "Correct the connector files."),
        })?;
        if is_declared {
            tracing::info!("This worker's connector files are now in force.");
        } else if !self.is_waiting_to_declare {
            tracing::info!(
                "Other workers have other connector files. This worker's come into force when the last of those has left."
            );
        }
        self.is_waiting_to_declare = !is_declared;
        Ok(())
    }

    /// Writes each status that differs from the topic's, whoever wrote that.
    fn report(&mut self) -> Result<()> {
        let mut entries = Vec::new();
        for (name, mut report) in self.runners.reports() {
            let worker = self.shared.state();
            let stored = worker.reports.get(name);
            let is_own = stored.is_some_and(|stored| stored.member == self.client_id);
            if stored.is_some() && !is_own && self.claimed.contains(name) {
                self.is_in_doubt = true;
                return Ok(());
            }
            report.member.clone_from(&self.client_id);
            report.epoch = stored
                .map_or(0, |stored| stored.epoch)
                .saturating_add((!is_own).into());
            if stored != Some(&report) || self.topics.is_overwritten(name) {
                entries.push(Report::entry(name, Some(&report)));
            }
        }
        // The owner of the first slot clears up after deleted connectors.
        if self.slots.contains(&0) && !self.orphans().is_empty() {
            let suspects = self.orphans();
            self.topics.catch_up(self.shared)?;
            let orphans = self
                .orphans()
                .into_iter()
                .filter(|name| suspects.contains(name));
            entries.extend(orphans.map(|name| Report::entry(&name, None)));
        }
        self.write(&entries)?;
        let worker = self.shared.state();
        self.claimed
            .retain(|name| worker.definitions.contains_key(name));
        for (name, report) in &worker.reports {
            if report.member == self.client_id && report.state != State::Unassigned {
                self.claimed.insert(name.clone());
            }
        }
        Ok(())
    }

    fn orphans(&self) -> Vec<String> {
        let worker = self.shared.state();
        let names = worker.reports.keys();
        (names
            .filter(|name| !worker.definitions.contains_key(*name))
            .cloned())
        .collect()
    }

    fn write(&mut self, entries: &[Entry]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let topic = self.settings.status_topic();
        self.writer.write(&self.topics.kafka, &topic, entries)?;
        self.is_behind = true;
        self.topics.catch_up(self.shared)?;
        self.is_behind = false;
        Ok(())
    }

    fn release_when_due(&mut self) {
        let Some(deadline) = self.release_by else {
            return;
        };
        let is_revoked = |slot| !self.slots.contains(&slot);
        let stopping: Vec<_> =
            (self.runners.busy().filter(|(_, one)| is_revoked(one.slot))).collect();
        if !stopping.is_empty() && Instant::now() < deadline {
            return;
        }
        for (name, _) in stopping {
            tracing::warn!("Connector {name} has not stopped in time. Its next owner fences it.");
        }
        if let Err(error) = self.report_unassigned() {
            self.error_log.add(&error);
        }
        self.release_by = None;
        self.group.release();
    }

    /// Marks the connectors that this worker gives up.
    fn report_unassigned(&mut self) -> Result<()> {
        let own = self.own();
        let given_up: Vec<_> = self
            .claimed
            .extract_if(.., |name| !own.contains_key(name))
            .collect();
        self.check_for_pause();
        let worker = self.shared.state();
        let entries: Vec<_> = (given_up.iter().filter(|_| !self.is_in_doubt))
            .filter_map(|name| {
                let stored = worker.reports.get(name)?;
                let mut report = stored.clone();
                (report.state, report.trace, report.retried_error) =
                    (State::Unassigned, None, None);
                (stored.member == self.client_id).then(|| Report::entry(name, Some(&report)))
            })
            .collect();
        drop(worker);
        self.write(&entries)
    }

    /// Stops the connectors and leaves the group, so that the others need not wait for a timeout.
    fn leave(mut self) -> bool {
        self.slots.clear();
        self.release_by = Some(Instant::now() + self.settings.stop_timeout);
        while self.release_by.is_some() {
            self.is_clean_exit &= !self.runners.collect().failed_at_shutdown;
            self.runners.follow(&Definitions::new(), false);
            self.release_when_due();
            self.shared.wait_for_work(ROUND / 5);
            self.check_for_pause();
        }
        let is_clean_exit = self.is_clean_exit && self.runners.busy().next().is_none();
        let (group, left) = (self.group, Shutdown::default());
        let done = left.clone();
        let leaving = spawn("leaving", move || {
            drop(group);
            done.request();
        });
        if leaving.is_ok() && left.sleep(LEAVE_TIMEOUT).is_ok() {
            tracing::warn!(
                "Kafka does not answer. This worker's connectors move when its session ends."
            );
        }
        is_clean_exit
    }
}

fn is_own(shared: &Shared, name: &str, client_id: &str) -> bool {
    (shared.state().reports.get(name)).is_some_and(|report| report.member == client_id)
}
