//! Receives librdkafka's callbacks, and keeps what explains a failure in place of logging a flood.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use db2stream_model::Error;
use parking_lot::{Mutex, MutexGuard};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as KafkaCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use crate::errors::{self, Rejection};
use crate::ledger::Acknowledgements;
use crate::login::Source;
use crate::written::Written;

#[derive(Default)]
pub(crate) struct Observer {
    acknowledgements: Option<Acknowledgements>,
    /// Only for a producer with transactions.
    written: Option<Mutex<Written>>,
    callbacks: AtomicU64,
    seen: Mutex<Seen>,
    failure: Arc<Mutex<Failure>>,
    has_delivered: AtomicBool,
    /// Set for OAUTHBEARER. It holds `None` where librdkafka gets the tokens itself.
    tokens: OnceLock<Option<Arc<Source>>>,
}

#[derive(Default)]
struct Seen {
    /// The latest reason why a connection failed.
    connection_error: Option<String>,
    /// A failed connection that a retry will not fix.
    refusal: Option<Error>,
    /// A refused login that a new token may fix.
    denial: Option<Error>,
    /// Never cleared, since librdkafka does not tell when the token endpoint answers again.
    token_failure: Option<String>,
}

/// What ends a channel, whichever of its producers has met it.
#[derive(Default)]
struct Failure {
    rejection: Option<Rejection>,
    fatal: bool,
}

impl Observer {
    pub fn counting(acknowledgements: Acknowledgements, is_transactional: bool) -> Self {
        Self {
            acknowledgements: Some(acknowledgements),
            written: is_transactional.then(Mutex::default),
            ..Self::default()
        }
    }

    /// For a further producer, whose acknowledgements and failures count as this one's.
    pub fn sharing(&self) -> Self {
        Self {
            acknowledgements: self.acknowledgements.clone(),
            failure: Arc::clone(&self.failure),
            ..Self::default()
        }
    }

    pub fn watch(&self, tokens: Option<Arc<Source>>) {
        self.tokens.get_or_init(|| tokens);
    }

    #[inline]
    pub fn written(&self) -> Option<MutexGuard<'_, Written>> {
        let written = self.written.as_ref()?;
        Some(written.lock())
    }

    /// Calls `poll`, which serves one event, until there is none left.
    pub fn drain(&self, poll: impl Fn()) {
        loop {
            let before = self.callbacks.load(Relaxed);
            poll();
            if self.callbacks.load(Relaxed) == before {
                return;
            }
        }
    }

    /// Why Kafka cannot be reached, as far as is known. It is permanent if Kafka refused the login.
    pub fn unreachable(&self, servers: &str) -> Error {
        self.login_error().unwrap_or_else(|| {
            errors::unreachable(servers, self.seen().connection_error.as_deref())
        })
    }

    /// What stands in the way of a login, for now or for good.
    pub fn login_error(&self) -> Option<Error> {
        self.missing_token().or_else(|| {
            let seen = self.seen();
            seen.refusal.clone().or_else(|| seen.denial.clone())
        })
    }

    pub fn refusal(&self) -> Option<Error> {
        self.seen().refusal.clone()
    }

    pub fn has_connection_error(&self) -> bool {
        self.missing_token().is_some() || self.seen().connection_error.is_some()
    }

    fn missing_token(&self) -> Option<Error> {
        self.tokens.get()?.as_ref()?.failure()
    }

    /// Kafka answered, so earlier failures to connect explain nothing any more.
    pub fn clear_connection_error(&self) {
        let mut seen = self.seen();
        seen.connection_error = None;
        seen.refusal = None;
        seen.denial = None;
    }

    /// Whether Kafka has acknowledged a record of this client since the last call.
    pub fn take_delivered(&self) -> bool {
        self.has_delivered.swap(false, Relaxed)
    }

    /// The record that Kafka did not take, if there is one.
    pub fn rejection(&self) -> Option<Rejection> {
        self.failure.lock().rejection.clone()
    }

    /// Whether librdkafka has raised a fatal error.
    pub fn is_fatal(&self) -> bool {
        self.failure.lock().fatal
    }

    #[inline]
    fn count_callback(&self) {
        // Only the polling thread writes, so this needs no locked instruction.
        self.callbacks
            .store(self.callbacks.load(Relaxed).wrapping_add(1), Relaxed);
    }

    fn note_connection_error(&self, reason: &str) {
        let reason = strip_thread_and_timing(reason);
        let mut seen = self.seen();
        if errors::is_token_failure(reason) {
            seen.token_failure = Some(reason.to_owned());
        }
        let is_denial = errors::is_denial(reason);
        match self.tokens.get() {
            Some(Some(source)) if is_denial => seen.denial = Some(source.note_denial(reason)),
            Some(_) if is_denial || errors::is_untimely_login(reason) => {
                seen.denial = Some(errors::token_denial(reason, seen.token_failure.as_deref()));
            }
            _ => seen.refusal = errors::refusal(reason).or_else(|| seen.refusal.take()),
        }
        seen.connection_error = Some(reason.to_owned());
    }

    #[cold]
    fn reject(&self, code: KafkaCode, record: &BorrowedMessage<'_>) {
        let replaces =
            |known: &Rejection| errors::is_consequence(known.code) && !errors::is_consequence(code);
        let mut failure = self.failure.lock();
        if failure.rejection.as_ref().is_none_or(replaces) {
            failure.rejection = Some(Rejection {
                code,
                topic: record.topic().to_owned(),
                has_key: record.key().is_some(),
                bytes: record.key_len() + record.payload_len(),
            });
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }
}

/// Drops the name of librdkafka's thread and its timings.
fn strip_thread_and_timing(reason: &str) -> &str {
    let reason = match reason.split_once("]: ") {
        Some((thread, rest)) if thread.starts_with("[thrd:") => rest,
        _ => reason,
    };
    reason
        .rsplit_once(" (after ")
        .map_or(reason, |(reason, _)| reason)
        .trim_end()
}

impl ClientContext for Observer {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.count_callback();
        tracing::debug!(target: "librdkafka", "{facility} {message}");
        if facility == "FAIL" {
            self.note_connection_error(message);
        }
    }

    fn stats_raw(&self, _: &[u8]) {
        self.count_callback();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.count_callback();
        tracing::debug!(target: "librdkafka", "{error}: {reason}");
        match error.rdkafka_error_code() {
            Some(KafkaCode::Fatal) => self.failure.lock().fatal = true,
            Some(
                KafkaCode::BrokerTransportFailure
                | KafkaCode::Resolve
                | KafkaCode::SSL
                | KafkaCode::Authentication,
            ) => {
                self.note_connection_error(reason);
            }
            _ => {}
        }
    }
}

impl AsRef<Self> for Observer {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl ConsumerContext for Observer {}

impl ProducerContext for Observer {
    type DeliveryOpaque = usize;

    #[inline]
    fn delivery(&self, result: &DeliveryResult<'_>, slot: usize) {
        self.count_callback();
        match (result, &self.acknowledgements) {
            // librdkafka takes a batch's success as proof of the batches before it, and reports those
            // without an offset. But a broker lets a producer that is new to a partition begin anywhere.
            (Ok(record), _) if record.offset() < 0 => self.reject(errors::OVERTAKEN, record),
            (Ok(record), Some(acknowledgements)) => {
                acknowledgements.add(slot);
                self.has_delivered.store(true, Relaxed);
                if let Some(mut written) = self.written() {
                    written.add(record.topic(), record.partition(), record.offset());
                }
            }
            (Ok(_), None) => {}
            (Err((error, record)), _) => {
                self.reject(errors::code_of(error), record);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_that_refuses_a_token_is_tried_again_unlike_one_that_refuses_a_password() {
        for reason in [
            "SASL authentication error: {\"status\":\"invalid_token\"}",
            "mechanism handshake failed: Broker: Request not valid in current SASL state",
        ] {
            let (password, token) = (Observer::default(), Observer::default());
            token.watch(None);
            let is_permanent = [password, token].map(|observer| {
                observer.note_connection_error(reason);
                observer.login_error().unwrap().is_permanent()
            });
            assert_eq!(is_permanent, [true, false], "{reason}");
        }
    }
}
