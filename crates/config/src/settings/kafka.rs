use std::path::PathBuf;
use std::time::Duration;

use db2stream_model::Error;

use super::{JavaRegex, Secret, TlsMaterial};

/// Properties in librdkafka's names, each name once, and perhaps a [`super::CloudLogin`].
pub type ClientProperties = Vec<(String, Secret)>;

/// The properties that say where and as whom a client connects, by name.
pub fn login_properties(client: &ClientProperties) -> ClientProperties {
    const STARTS: &str = "bootstrap. security. sasl. ssl. enable.ssl. enable.sasl.";
    let mut login = client.clone();
    login.retain(|(name, _)| STARTS.split(' ').any(|start| name.starts_with(start)));
    login.sort_by(|(one, _), (other, _)| one.cmp(other));
    login
}

/// For `tail`, which needs no broker, the properties are empty.
#[derive(Clone, Debug)]
pub struct KafkaSettings {
    /// Connection and security, for admin clients and consumers.
    pub client: ClientProperties,
    /// All that the user set for the producer, connection and security included. The drop-in
    /// defaults go beneath these.
    pub producer: ClientProperties,
    /// Where a client whose `sasl.mechanism` is OAUTHBEARER gets its token.
    pub oauth: Option<OAuthSettings>,
    pub offsets: OffsetSettings,
    /// `None` leaves the creation of data topics to the broker.
    pub topic_creation: Option<TopicCreation>,
    /// `None` delivers at least once.
    pub exactly_once: Option<ExactlyOnceSettings>,
}

/// Records and their offset go out in one Kafka transaction.
#[derive(Clone, Debug)]
pub struct ExactlyOnceSettings {
    /// That of Connect's task, `<group.id>-<connector>-0`, so that the task is fenced too.
    pub transactional_id: String,
    pub boundary: TransactionBoundary,
}

/// When a Kafka transaction is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionBoundary {
    /// After each batch.
    Poll,
    Interval(Duration),
    /// Where a Db2 transaction ends.
    Connector,
}

/// OAuth's client credentials grant.
#[derive(Clone, Debug)]
pub struct OAuthSettings {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    /// For the connection to `token_url`.
    pub tls: TlsMaterial,
}

#[derive(Clone, Debug)]
pub struct OffsetSettings {
    /// The connector's `offsets.storage.topic`, else the worker's `offset.storage.topic`.
    pub topic: String,
    /// The worker's topic, when the connector has its own. Connect reads an offset from here
    /// when `topic` holds none.
    pub fallback_topic: Option<String>,
    /// For a topic that has to be created; -1 takes the broker's default.
    pub partitions: i32,
    /// `None` is three where there are three brokers, and -1 the broker's default.
    pub replication_factor: Option<i32>,
    pub flush_interval: Duration,
    pub flush_timeout: Duration,
    /// `takeover.clean.stop`: an offset that Debezium wrote follows a whole change, so its
    /// transaction is not sent again.
    pub clean_takeover: bool,
    /// `offset.storage.file.filename`, where Debezium may have left an offset.
    pub takeover_file: Option<PathBuf>,
    /// `takeover.name`, another connector's name under which Debezium may have left one.
    pub takeover_name: Option<String>,
}

/// The `topic.creation.*` groups.
#[derive(Clone, Debug)]
pub struct TopicCreation {
    /// In the order of `topic.creation.groups`, with the default's counts filled in.
    pub groups: Vec<TopicGroup>,
    pub default: TopicGroup,
}

impl TopicCreation {
    /// The first group that takes the topic, else the default.
    pub fn for_topic(&self, topic: &str) -> Result<&TopicGroup, Error> {
        let any = |patterns: &[JavaRegex]| {
            patterns
                .iter()
                .try_fold(false, |found, pattern| Ok(found || pattern.matches(topic)?))
        };
        for group in &self.groups {
            let (included, excluded): (Result<_, Error>, _) =
                (any(&group.include), any(&group.exclude));
            if included? && !excluded? {
                return Ok(group);
            }
        }
        Ok(&self.default)
    }
}

#[derive(Clone, Debug)]
pub struct TopicGroup {
    pub name: String,
    pub include: Vec<JavaRegex>,
    pub exclude: Vec<JavaRegex>,
    /// -1 takes the broker's default.
    pub partitions: i32,
    /// -1 takes the broker's default.
    pub replication_factor: i32,
    /// Topic properties such as `cleanup.policy`.
    pub configs: Vec<(String, String)>,
}

/// Where the schema history is written, so that Debezium could take over again.
#[derive(Clone, Debug)]
pub enum HistorySettings {
    Kafka {
        topic: String,
        /// Connection and security, for admin clients and consumers.
        client: ClientProperties,
        /// All that the user set for the history's producer.
        producer: ClientProperties,
        oauth: Option<Box<OAuthSettings>>,
    },
    File(PathBuf),
}
