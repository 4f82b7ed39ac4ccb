//! Kafka's transaction calls, made interruptible, and the errors that they end in.

use std::time::{Duration, Instant};

use db2stream_model::{Code, Error, Result, Shutdown};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as KafkaCode};
use rdkafka::producer::Producer as _;

use crate::channel::Channel;
use crate::cluster::REQUEST_TIMEOUT;
use crate::errors;

/// A call that times out goes on in the background, and the next one picks up its result.
const CALL_TIMEOUT: Duration = Duration::from_millis(200);

/// The first use of transactions makes a cluster create and load its transaction log.
const FENCING_TIMEOUT: Duration = REQUEST_TIMEOUT.saturating_mul(3);

/// Takes the transactional id over. Whoever had it can write no more, and their open transaction
/// has ended when this returns.
pub(crate) fn fence<T>(channel: &mut Channel<T>, id: &str, shutdown: &Shutdown) -> Result<()> {
    let deadline = Instant::now() + FENCING_TIMEOUT;
    loop {
        let outcome = channel.client.init_transactions(CALL_TIMEOUT);
        channel.take_events();
        match outcome {
            Ok(()) => return Ok(()),
            Err(error) if !is_unfinished(&error) => return Err(to_error(id, &error)),
            Err(error) => {
                let reason = channel.stall_reason();
                if reason.is_permanent() {
                    return Err(reason);
                }
                if Instant::now() >= deadline {
                    return Err(Error::transient(
                        format!(
                            "cannot start transactions as {id} ({error}): {}",
                            reason.cause()
                        ),
                        "Check that as many brokers are up as their transaction.state.log.replication.factor asks for.",
                    ));
                }
            }
        }
        shutdown.check()?;
    }
}

pub(crate) fn begin<T>(channel: &Channel<T>, id: &str) -> Result<()> {
    channel
        .client
        .begin_transaction()
        .map_err(|error| to_error(id, &error))
}

/// Waits for every record and commits, for as long as `may_wait` allows.
pub(crate) fn commit<T>(
    channel: &mut Channel<T>,
    id: &str,
    mut may_wait: impl FnMut() -> Result<()>,
) -> Result<()> {
    // rdkafka's own wait for the records takes 100 ms at least.
    channel.hurry()?;
    channel.settle(&mut may_wait)?;
    loop {
        match channel.client.commit_transaction(CALL_TIMEOUT) {
            Ok(()) => {
                channel.note_answer();
                return Ok(());
            }
            Err(error) if !is_unfinished(&error) => return Err(to_error(id, &error)),
            Err(_) => {}
        }
        channel.take_events();
        channel.note_stall(None)?;
        may_wait()?;
    }
}

/// Spares readers the wait for the transaction's timeout. If this fails, Kafka aborts it then, or
/// when the next producer starts.
pub(crate) fn abort<T>(channel: &mut Channel<T>, deadline: Instant) {
    channel.purge();
    while Instant::now() < deadline {
        channel.take_events();
        if channel.client.in_flight_count() > 0 {
            channel.client.poll(Duration::from_millis(1));
        } else if !channel
            .client
            .abort_transaction(CALL_TIMEOUT)
            .is_err_and(|error| is_unfinished(&error))
        {
            return;
        }
    }
}

/// Why the transaction has failed, if it has. Its records only report that they were dropped.
pub(crate) fn failure<T>(channel: &Channel<T>, id: &str) -> Option<Error> {
    // Inside a healthy transaction this call is merely out of place, and changes nothing.
    match channel.client.begin_transaction() {
        Err(error)
            if !matches!(
                code(&error),
                KafkaCode::State | KafkaCode::Conflict | KafkaCode::PreviousInProgress
            ) =>
        {
            Some(to_error(id, &error))
        }
        _ => None,
    }
}

pub(crate) fn fenced(id: &str) -> Error {
    Error::new(
        Code::Fenced,
        format!("this instance is fenced: another has taken over the transactional id {id}"),
        "Nothing is lost or repeated. Run each connector name only once for a group.id.",
    )
}

fn is_unfinished(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => {
            error.is_retriable() && !error.txn_requires_abort() && !error.is_fatal()
        }
        other => matches!(other, KafkaError::Flush(KafkaCode::OperationTimedOut)),
    }
}

fn code(error: &KafkaError) -> KafkaCode {
    match error {
        KafkaError::Transaction(error) => error.code(),
        other => errors::code_of(other),
    }
}

fn to_error(id: &str, error: &KafkaError) -> Error {
    match code(error) {
        KafkaCode::Fenced | KafkaCode::ProducerFenced | KafkaCode::InvalidProducerEpoch => {
            fenced(id)
        }
        KafkaCode::TransactionalIdAuthorizationFailed => Error::permanent(
            format!("Kafka does not authorise this user for the transactional id {id}"),
            format!(
                "Grant it: kafka-acls.sh --bootstrap-server BROKER --add --allow-principal \
                 User:NAME --operation Write --transactional-id {id}"
            ),
        ),
        KafkaCode::TopicAuthorizationFailed => Error::permanent(
            format!("Kafka does not authorise this user for a topic of the transaction ({error})"),
            "Grant the producer's user Write on the connector's topics and on the offsets topic.",
        ),
        KafkaCode::ClusterAuthorizationFailed => errors::not_idempotent(),
        KafkaCode::InvalidTransactionTimeout => Error::permanent(
            "the producer's transaction.timeout.ms exceeds the brokers' transaction.max.timeout.ms",
            "Lower the one or raise the other.",
        ),
        KafkaCode::UnsupportedFeature | KafkaCode::UnsupportedVersion => Error::permanent(
            format!("this Kafka has no transactions ({error})"),
            "Set exactly.once.source.support=disabled.",
        ),
        _ => aborted(error),
    }
}

pub(crate) fn aborted(reason: impl std::fmt::Display) -> Error {
    Error::transient(
        format!("the Kafka transaction did not complete: {reason}"),
        "Nothing is lost or repeated: the connector continues from the last committed offset.",
    )
}
