//! The properties of each librdkafka client: our defaults, with the user's on top.

use std::collections::BTreeMap;
use std::time::Duration;

use db2stream_config::{ClientProperties, CloudLogin, KafkaSettings, OAuthSettings, Secret};
use db2stream_model::{Error, Result};
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;

use crate::client::{Client, Kind};

/// librdkafka's other names for a property. With both set, chance would decide which one wins.
const ALIASES: [(&str, &str); 6] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("request.required.acks", "acks"),
    ("max.in.flight", IN_FLIGHT),
    ("message.send.max.retries", "retries"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("queue.buffering.max.ms", "linger.ms"),
];
const IN_FLIGHT: &str = "max.in.flight.requests.per.connection";
const IDEMPOTENCE: &str = "enable.idempotence";

/// The queue's size counts values only. Keys, headers and librdkafka's own bookkeeping add up to
/// 1 KiB a record, so it takes one record for each KiB. Requests in flight hold a second copy.
const QUEUE_SIZE: &str = "queue.buffering.max.kbytes";
const SMALL_QUEUE_KIB: u64 = 4 * 1024;
const LARGE_QUEUE_KIB: u64 = 16 * 1024;
/// With the backlog, unless the user sets the queue's size. It is Java's `buffer.memory`.
const BUFFER_KIB: u64 = 32 * 1024;
/// An idempotent librdkafka spins while a batch is due and the one before it is in flight, so a
/// batch should not be due before a broker has answered. With a longer linger.ms than this, the
/// small queue would be full before its batches are due.
const LINGER_MS: u64 = 20;

/// All properties of the client that writes a connector's records, in librdkafka's names.
pub fn producer_properties(settings: &KafkaSettings) -> ClientProperties {
    Properties::for_records(settings).0.into_iter().collect()
}

/// The most bytes that a connector's records take while they wait for Kafka.
#[derive(Clone, Copy, Default)]
pub(crate) struct BufferLimit {
    bytes: usize,
    grows: bool,
}

impl BufferLimit {
    /// With less than this for each further topic, requests would grow faster than the records.
    const BYTES_PER_TOPIC: usize = 24 << 10;
    const FEW_TOPICS: usize = 2000;

    pub fn of(settings: &KafkaSettings) -> Self {
        let kib = Properties::new(&settings.producer, None).number(QUEUE_SIZE);
        Self {
            bytes: (kib.unwrap_or(BUFFER_KIB) as usize).saturating_mul(1024),
            grows: kib.is_none(),
        }
    }

    /// For a producer that has written to so many topics.
    pub fn bytes(self, topics: usize) -> usize {
        match self.grows {
            true => self.bytes + topics.saturating_sub(Self::FEW_TOPICS) * Self::BYTES_PER_TOPIC,
            false => self.bytes,
        }
    }
}

/// What librdkafka's queue takes.
pub(crate) struct QueueLimits {
    pub records: u64,
    pub bytes: u64,
    /// A record up to this size is never too large for it.
    pub record_bytes: usize,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Properties(BTreeMap<String, Secret>);

impl Properties {
    pub fn new(user: &ClientProperties, oauth: Option<&OAuthSettings>) -> Self {
        let canonical = |name: &str| {
            let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
            alias.map_or(name, |(_, name)| name).to_owned()
        };
        let user = user
            .iter()
            .map(|(name, value)| (canonical(name), value.clone()));
        Self(user.collect())
            .or("reconnect.backoff.max.ms", "1000")
            .or("socket.keepalive.enable", "true")
            .with_oauth(oauth)
    }

    fn uses_tokens(&self) -> bool {
        self.get("sasl.mechanism").or(self.get("sasl.mechanisms")) == Some("OAUTHBEARER")
    }

    fn with_oauth(mut self, oauth: Option<&OAuthSettings>) -> Self {
        let has_own_tokens = self.get(CloudLogin::PROPERTY).is_some();
        let Some(oauth) = oauth.filter(|_| self.uses_tokens() && !has_own_tokens) else {
            return self;
        };
        if let Some(scope) = &oauth.scope {
            self = self.with("sasl.oauthbearer.scope", scope);
        }
        if let Some(ca) = &oauth.tls.ca {
            self = self.with("https.ca.pem", ca);
        }
        self.with("sasl.oauthbearer.method", "oidc")
            .with("sasl.oauthbearer.token.endpoint.url", &oauth.token_url)
            .with("sasl.oauthbearer.client.id", &oauth.client_id)
            .with(
                "sasl.oauthbearer.client.secret",
                oauth.client_secret.expose(),
            )
    }

    /// For a connector's records.
    pub fn for_records(settings: &KafkaSettings) -> Self {
        let user = Self::new(&settings.producer, settings.oauth.as_ref());
        let Some(exactly_once) = &settings.exactly_once else {
            return user.idempotent_if_possible();
        };
        let timeout = user.transaction_timeout().as_millis().to_string();
        user.with("transactional.id", &exactly_once.transactional_id)
            .with(IDEMPOTENCE, "true")
            .or("message.timeout.ms", &timeout)
            .for_writing()
    }

    pub fn transaction_timeout(&self) -> Duration {
        Duration::from_millis(self.number("transaction.timeout.ms").unwrap_or(60_000))
    }

    /// The most bytes that librdkafka puts into one batch of several records.
    pub fn batch_size(&self) -> usize {
        self.number("batch.size").unwrap_or(1_000_000) as usize
    }

    pub fn queue_limits(&self) -> QueueLimits {
        let bytes = self.number(QUEUE_SIZE).unwrap_or(0).saturating_mul(1024);
        let records = self.number("queue.buffering.max.messages");
        QueueLimits {
            records: records.filter(|it| *it > 0).unwrap_or(u64::MAX),
            bytes,
            record_bytes: bytes.min(self.number("message.max.bytes").unwrap_or(0)) as usize,
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.get("transactional.id").is_some()
    }

    pub fn compresses(&self) -> bool {
        self.get("compression.type")
            .or(self.get("compression.codec"))
            .is_some_and(|codec| codec != "none")
    }

    fn idempotent_if_possible(self) -> Self {
        // As in Java, settings that rule idempotence out turn it off and are no error.
        let possible = matches!(self.get("acks"), None | Some("all" | "-1"))
            && self.number(IN_FLIGHT).is_none_or(|count| count <= 5)
            && self.number("retries") != Some(0);
        self.or(IDEMPOTENCE, &possible.to_string()).for_writing()
    }

    /// For offsets and history, which Connect and Debezium write without idempotence.
    pub fn for_bookkeeping(self) -> Self {
        self.or(IDEMPOTENCE, "false")
            .or("allow.auto.create.topics", "false")
            .for_writing()
    }

    pub fn for_offsets(self) -> Self {
        self.with("linger.ms", "0")
            .with("acks", "all")
            .with("partitioner", "murmur2_random")
            .for_bookkeeping()
    }

    fn for_writing(self) -> Self {
        let largest_record = self.number("message.max.bytes").unwrap_or(1024 * 1024);
        let usual_kib = match self.number("linger.ms") {
            Some(linger) if linger > LINGER_MS => LARGE_QUEUE_KIB,
            _ => SMALL_QUEUE_KIB,
        };
        let queue_kib =
            (self.number(QUEUE_SIZE)).unwrap_or(usual_kib.max(largest_record.div_ceil(1024)));
        let queue_records = queue_kib.clamp(SMALL_QUEUE_KIB, LARGE_QUEUE_KIB);
        let ordered = if self.get(IDEMPOTENCE) == Some("true") {
            // Without this, librdkafka goes on with the records behind one that Kafka refused.
            self.or("enable.gapless.guarantee", "true")
                .or("linger.ms", &LINGER_MS.to_string())
        } else {
            self.or(IN_FLIGHT, "1")
        };
        ordered
            .or("partitioner", "murmur2_random")
            .or("message.timeout.ms", "0")
            .or("message.max.bytes", &largest_record.to_string())
            .or(QUEUE_SIZE, &queue_kib.to_string())
            .or("queue.buffering.max.messages", &queue_records.to_string())
            // Small records would otherwise fill the queue and then wait out the linger.
            .or("batch.num.messages", &(queue_records / 4).to_string())
            .with("delivery.report.only.error", "false")
    }

    /// Sets a property, whatever the user said.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.insert(name.to_owned(), value.into());
        self
    }

    /// Sets a property unless the user did.
    pub fn or(mut self, name: &str, value: &str) -> Self {
        self.0
            .entry(name.to_owned())
            .or_insert_with(|| value.into());
        self
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(Secret::expose)
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    pub fn servers(&self) -> &str {
        self.get("bootstrap.servers").unwrap_or_default()
    }

    pub fn create<T>(&self, context: T::Context) -> Result<Client<T>>
    where
        T: Kind + FromClientConfigAndContext<<T as Kind>::Context>,
    {
        let login = (self.get(CloudLogin::PROPERTY)).and_then(CloudLogin::from_property);
        if login.is_some() {
            // Started by librdkafka, OpenSSL would be torn down at exit under the token's thread.
            openssl::init();
        }
        let mut config = ClientConfig::new();
        for (name, value) in self
            .0
            .iter()
            .filter(|(name, _)| *name != CloudLogin::PROPERTY)
        {
            config.set(name, value.expose());
        }
        // Some reasons for a failed connection come only as log lines; the observer picks them out.
        config.set_log_level(RDKafkaLogLevel::Debug);
        let client: T = config.create_with_context(context).map_err(|error| {
            let cause = match error {
                // The error's own text would show the value, which may be a secret.
                KafkaError::ClientConfig(_, reason, name, _) => format!("{name}: {reason}"),
                KafkaError::ClientCreation(reason) => reason,
                other => other.to_string(),
            };
            Error::permanent(
                format!("the Kafka client refuses its settings: {cause}"),
                "Correct or remove that setting.",
            )
        })?;
        if login.is_none() && self.uses_tokens() {
            let context: &<T as Kind>::Context = client.base().context();
            context.as_ref().watch(None);
        }
        Client::new(client, login, self.servers())
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::producer::BaseProducer;

    use super::*;
    use crate::observer::Observer;

    fn for_records(user: &[(&str, &str)]) -> Properties {
        let user = user
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        Properties::new(&user.collect(), None).idempotent_if_possible()
    }

    fn create(properties: &Properties) -> Result<()> {
        (properties.create::<BaseProducer<Observer>>(Observer::default())).map(drop)
    }

    #[test]
    fn only_the_default_buffer_grows_with_thousands_of_topics() {
        let mut settings = db2stream_config::ConnectorSettings::from_pairs(&[])
            .unwrap()
            .kafka;
        let mib = |it: &KafkaSettings| [2000, 10_000].map(|n| BufferLimit::of(it).bytes(n) >> 20);
        assert_eq!(mib(&settings), [32, 219]);
        settings
            .producer
            .extend([(QUEUE_SIZE.into(), "8192".into())]);
        assert_eq!(mib(&settings), [8, 8]);
    }

    #[test]
    fn the_defaults_keep_order_and_never_give_up() {
        let properties = for_records(&[]);
        assert_eq!(properties.get("partitioner"), Some("murmur2_random"));
        assert_eq!(properties.get(IDEMPOTENCE), Some("true"));
        assert_eq!(properties.get("enable.gapless.guarantee"), Some("true"));
        assert_eq!(properties.get("message.timeout.ms"), Some("0"));
        assert_eq!(properties.get("linger.ms"), Some("20"));
        assert_eq!(properties.get("batch.num.messages"), Some("1024"));
        assert_eq!(properties.get("message.max.bytes"), Some("1048576"));
        create(&properties).unwrap();
    }

    #[test]
    fn without_idempotence_one_request_is_in_flight() {
        for setting in [
            (IDEMPOTENCE, "false"),
            ("acks", "1"),
            ("message.send.max.retries", "0"),
        ] {
            let properties = for_records(&[setting]);
            assert_eq!(properties.get(IDEMPOTENCE), Some("false"), "{setting:?}");
            assert_eq!(properties.get(IN_FLIGHT), Some("1"), "{setting:?}");
            create(&properties).unwrap();
        }
    }

    #[test]
    fn a_setting_wins_under_either_of_its_names() {
        let properties = for_records(&[("delivery.timeout.ms", "9000")]);
        assert_eq!(properties.get("message.timeout.ms"), Some("9000"));
        assert_eq!(properties.get("delivery.timeout.ms"), None);
        let properties = for_records(&[("queue.buffering.max.ms", "3")]);
        assert_eq!(properties.get("linger.ms"), Some("3"));
    }

    #[test]
    fn the_queue_holds_the_largest_record() {
        let properties = for_records(&[("message.max.bytes", "67108865")]);
        assert_eq!(properties.get("queue.buffering.max.kbytes"), Some("65537"));
    }

    #[test]
    fn the_queue_grows_with_the_linger_or_as_the_user_says() {
        for (setting, kib, records) in [
            (("linger.ms", "20"), "4096", "4096"),
            (("linger.ms", "100"), "16384", "16384"),
            ((QUEUE_SIZE, "1024"), "1024", "4096"),
            ((QUEUE_SIZE, "32768"), "32768", "16384"),
        ] {
            let properties = for_records(&[setting]);
            let queue = [QUEUE_SIZE, "queue.buffering.max.messages"];
            assert_eq!(
                queue.map(|name| properties.get(name)),
                [Some(kib), Some(records)]
            );
        }
    }

    #[test]
    fn a_refused_setting_is_named_without_its_value() {
        let error = create(&for_records(&[("sasl.pasword", "hunter2")])).unwrap_err();
        assert!(error.cause().contains("sasl.pasword"), "{error}");
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}
