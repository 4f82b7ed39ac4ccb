//! The brokers, the topics that the connector keeps its state in, and those that it writes to.

use std::collections::HashSet;
use std::time::Duration;

use db2stream_config::{
    ClientProperties, ConnectorSettings, HistorySettings, OAuthSettings, login_properties,
};
use db2stream_db2::setup::shell_word;
use db2stream_kafka::{Inspector, TopicFacts};
use db2stream_model::{Error, Result, Shutdown};
use db2stream_state::Checkpoint;
use db2stream_state::format::offset;
use db2stream_worker::check_takeover;

use super::records::Topics;
use super::transactions::{self, number};
use crate::finding::{Check, Finding};
use crate::report::{Report, counted};

/// Kafka as each of the connector's logins sees it; `None` for one that is the same as `own`.
pub(super) struct Clusters {
    /// For the offsets, and for creating topics. `None` if no broker is configured.
    own: Option<Result<Inspector>>,
    records: Option<Result<Inspector>>,
    history: Option<Result<Inspector>>,
    shutdown: Shutdown,
}

impl Clusters {
    pub fn connect(settings: &ConnectorSettings, timeout: Duration, shutdown: &Shutdown) -> Self {
        let kafka = &settings.kafka;
        let connect = |client: &ClientProperties, oauth: Option<&OAuthSettings>| {
            Inspector::connect(client, oauth, timeout, shutdown)
        };
        let has_brokers = |(name, value): &(String, db2stream_config::Secret)| {
            name == "bootstrap.servers" && !value.expose().is_empty()
        };
        let own = kafka
            .client
            .iter()
            .any(has_brokers)
            .then(|| connect(&kafka.client, kafka.oauth.as_ref()));
        // With the first login down, waiting for the others would tell nothing new.
        let other = |client: &ClientProperties, oauth| {
            (matches!(own, Some(Ok(_)))
                && login_properties(client) != login_properties(&kafka.client))
            .then(|| connect(&login_properties(client), oauth))
        };
        let history = match &settings.history {
            Some(HistorySettings::Kafka { client, oauth, .. }) => other(client, oauth.as_deref()),
            _ => None,
        };
        Self {
            records: other(&kafka.producer, kafka.oauth.as_ref()),
            history,
            own,
            shutdown: shutdown.clone(),
        }
    }

    /// Returns the stored checkpoint, if it is known whether there is one.
    pub fn check(
        &self,
        settings: &ConnectorSettings,
        report: &mut Report,
    ) -> Option<Option<Checkpoint>> {
        for (client, whose) in [
            (&self.own, ""),
            (&self.records, "the producer"),
            (&self.history, "the schema history"),
        ] {
            match client {
                Some(Err(error)) if whose.is_empty() => {
                    report.add(Finding::of(Check::Kafka, error))
                }
                Some(Err(error)) => {
                    report.add(Finding::of(Check::Kafka, &error.clone().context(whose)))
                }
                _ => {}
            }
        }
        let own = self.own.as_ref()?.as_ref().ok()?;
        report.run(Check::Kafka, |report| {
            if settings.kafka.exactly_once.is_some() {
                transactions::check(own, report)?;
            }
            let single =
                (own.broker_count() == 1).then_some(", so the offsets have a single replica");
            Ok(format!(
                "{} at {}{}",
                counted(own.broker_count(), "broker"),
                own.servers(),
                single.unwrap_or_default()
            ))
        });
        let stored_text = |settings: &ConnectorSettings| {
            Ok(own
                .checkpoint(settings)?
                .map(|it| offset::encode(&it.offset)))
        };
        own.checkpoint(settings)
            .and_then(|stored| {
                check_takeover(settings, stored.as_ref(), &self.shutdown, stored_text)
                    .map(|()| stored)
            })
            .map_err(|error| report.add(Finding::of(Check::Offset, &error)))
            .ok()
    }

    /// `is_whole` says whether the tables' topics are among `topics`.
    pub fn check_topics(
        &self,
        settings: &ConnectorSettings,
        topics: &Topics,
        is_whole: bool,
        report: &mut Report,
    ) {
        let Some(Ok(own)) = &self.own else {
            return;
        };
        let [records, history] = [&self.records, &self.history]
            .map(|other| other.as_ref().map_or(Some(own), |it| it.as_ref().ok()));
        let outcome = (check_offsets_topic(settings, own, report))
            .and_then(|()| {
                history.map_or(Ok(()), |history| check_history(settings, history, report))
            })
            .and_then(|()| {
                records
                    .map(|records| check_data_topics(settings, (own, records), topics, report))
                    .transpose()
            });
        match outcome {
            Ok(Some(seen)) if is_whole => report.complete(Check::Topics, seen),
            Ok(_) => {}
            Err(error) => report.add(Finding::of(Check::Topics, &error)),
        }
    }
}

/// Reports a refusal, and hands on an error that would meet the next question too.
fn note(outcome: Result<()>, topic: &str, report: &mut Report) -> Result<()> {
    match outcome {
        Err(error) if error.is_permanent() => {
            report.add(Finding::of(Check::Topics, &error).about(topic));
            Ok(())
        }
        outcome => outcome,
    }
}

/// Too few brokers are an error of the environment, and a finding like any other.
fn creation(outcome: Result<()>, topic: &str) -> Option<Finding> {
    outcome
        .err()
        .map(|error: Error| Finding::of(Check::Topics, &error).about(topic))
}

/// With one broker there is no remedy, and the line of the brokers says that.
fn check_replicas(kafka: &Inspector, topic: &str, replicas: usize, report: &mut Report) {
    if replicas == 1 && kafka.broker_count() > 1 {
        let finding = Finding::warning(
            Check::Topics,
            "the topic has a single replica, so the loss of one disk loses what it holds",
            "Add replicas with kafka-reassign-partitions.sh, or create the topic with more.",
        );
        report.add(finding.about(topic));
    }
}

/// The replicas that a missing topic would get; 0 if the brokers do not tell.
fn future_replicas(kafka: &Inspector, factor: Option<i32>) -> Result<usize> {
    let count = match factor {
        None if kafka.broker_count() >= 3 => Some(3),
        None | Some(-1) => number(&kafka.broker_settings()?, "default.replication.factor"),
        Some(factor) => Some(factor.into()),
    };
    Ok(count.unwrap_or_default() as usize)
}

fn alter(kafka: &Inspector, topic: &str, configs: &str) -> String {
    format!(
        "kafka-configs.sh --bootstrap-server {} --alter --entity-type topics --entity-name {} --add-config {configs}",
        shell_word(kafka.servers()),
        shell_word(topic)
    )
}

fn check_offsets_topic(
    settings: &ConnectorSettings,
    kafka: &Inspector,
    report: &mut Report,
) -> Result<()> {
    let offsets = &settings.kafka.offsets;
    let topic = offsets.topic.as_str();
    if let Some(facts) = kafka.topics([topic])?.get(topic) {
        check_health(kafka, topic, facts, report);
        check_replicas(kafka, topic, facts.replicas, report);
        return note(kafka.check_offsets_topic(settings), topic, report);
    }
    let source = "offset.storage.replication.factor and offset.storage.partitions";
    let factor = offsets.replication_factor;
    check_replicas(kafka, topic, future_replicas(kafka, factor)?, report);
    let outcome = kafka.check_own_creation(topic, offsets.partitions, factor, source);
    if let Some(mut finding) = creation(outcome, topic) {
        if factor > Some(kafka.broker_count() as i32) {
            finding = finding.setting(
                "offset.storage.replication.factor",
                kafka.broker_count().to_string(),
            );
        }
        report.add(finding);
    }
    Ok(())
}

fn check_history(
    settings: &ConnectorSettings,
    kafka: &Inspector,
    report: &mut Report,
) -> Result<()> {
    let Some(HistorySettings::Kafka { topic, .. }) = &settings.history else {
        return Ok(());
    };
    let found = kafka.topics([topic.as_str()])?;
    let Some(facts) = found.get(topic) else {
        let source = "the brokers' default.replication.factor and topic policy";
        let outcome = kafka.check_own_creation(topic, 1, None, source);
        creation(outcome, topic)
            .into_iter()
            .for_each(|finding| report.add(finding));
        return Ok(());
    };
    check_health(kafka, topic, facts, report);
    check_replicas(kafka, topic, facts.replicas, report);
    let is_limited =
        |name| number(&facts.settings, name).is_some_and(|limit| limit != -1 && limit != i64::MAX);
    let (message, stops) = if is_compacted(facts) {
        (
            "the schema history's topic is compacted, so it refuses the history's records, which have no key",
            true,
        )
    } else if is_limited("retention.ms") || is_limited("retention.bytes") {
        (
            "the schema history's topic drops old records, so Debezium could not take over again",
            false,
        )
    } else {
        return Ok(());
    };
    let finding = Finding::error(Check::Topics, message, "Run the command.")
        .stopping(stops)
        .about(topic);
    report.add(finding.command(alter(
        kafka,
        topic,
        "cleanup.policy=delete,retention.ms=-1,retention.bytes=-1",
    )));
    Ok(())
}

fn is_compacted(facts: &TopicFacts) -> bool {
    facts
        .settings
        .get("cleanup.policy")
        .is_some_and(|policy| policy.contains("compact"))
}

fn check_health(kafka: &Inspector, topic: &str, facts: &TopicFacts, report: &mut Report) {
    let error = |message, remedy| Finding::error(Check::Topics, message, remedy).about(topic);
    if facts.has_leaderless_partition {
        report.add(error(
            "a partition has no leader",
            "Start the brokers that hold its replicas.",
        ));
    } else if number(&facts.settings, "min.insync.replicas")
        .is_some_and(|least| least.min(facts.replicas as i64) > facts.in_sync as i64)
    {
        let message = "fewer replicas are in sync than min.insync.replicas asks for, so Kafka takes no record";
        let finding = error(
            message,
            "Start the brokers that are down, or give up that safety with the command.",
        );
        report.add(finding.command(alter(
            kafka,
            topic,
            &format!("min.insync.replicas={}", facts.in_sync),
        )));
    } else if number(&facts.settings, "min.insync.replicas")
        .is_some_and(|least| least > facts.replicas as i64)
    {
        let message = "min.insync.replicas is above the replication factor, so brokers before Kafka 4 take no record";
        let finding = error(message, "Add replicas, or run the command.").stopping(false);
        report.add(finding.command(alter(
            kafka,
            topic,
            &format!("min.insync.replicas={}", facts.replicas),
        )));
    }
}

fn check_data_topics(
    settings: &ConnectorSettings,
    (admin, kafka): (&Inspector, &Inspector),
    topics: &Topics,
    report: &mut Report,
) -> Result<String> {
    let existing = kafka.topics(topics.0.keys().map(String::as_str))?;
    let creates_on_use = kafka.broker_settings()?.remove("auto.create.topics.enable");
    let mut tried_groups = HashSet::new();
    for (topic, &has_key) in &topics.0 {
        let keyless = |remedy: &str| {
            let message = "the topic is compacted, so it refuses records without a key";
            Finding::error(
                Check::Topics,
                message,
                format!("Give the records a key with message.key.columns, or {remedy}."),
            )
            .about(topic)
        };
        if let Some(facts) = existing.get(topic) {
            check_health(kafka, topic, facts, report);
            if is_compacted(facts) && !has_key {
                report.add(keyless("run the command").command(alter(
                    kafka,
                    topic,
                    "cleanup.policy=delete",
                )));
            }
            continue;
        }
        note(kafka.check_access(topic), topic, report)?;
        let Some(groups) = &settings.kafka.topic_creation else {
            let message = match creates_on_use.as_deref() {
                Some("true") => continue,
                Some(_) => "the topic does not exist, and the brokers create none on first use",
                None => {
                    "the topic does not exist, and the brokers do not tell whether they create it on first use"
                }
            };
            let finding = Finding::error(
                Check::Topics,
                message,
                "Create it, or have the connector do so with the settings.",
            );
            let finding = finding.stopping(creates_on_use.is_some()).about(topic);
            report.add(
                (finding.setting("topic.creation.default.partitions", "-1"))
                    .setting("topic.creation.default.replication.factor", "-1"),
            );
            continue;
        };
        let group = groups.for_topic(topic)?;
        let source = format!("topic.creation.{}.*", group.name);
        if !has_key
            && group
                .configs
                .iter()
                .any(|(name, value)| name == "cleanup.policy" && value.contains("compact"))
        {
            report.add(keyless(&format!(
                "choose another cleanup.policy for it in {source}"
            )));
        }
        if tried_groups.insert(&group.name) {
            creation(admin.check_creation(topic, group, &source), topic)
                .into_iter()
                .for_each(|finding| report.add(finding));
        }
    }
    let untold = existing
        .values()
        .filter(|facts| facts.settings.is_empty())
        .count();
    let untold = (untold > 0).then(|| format!("; Kafka does not tell the settings of {untold}"));
    Ok(format!(
        "{} of {} exist{}",
        existing.len(),
        counted(topics.0.len(), "topic"),
        untold.unwrap_or_default()
    ))
}
