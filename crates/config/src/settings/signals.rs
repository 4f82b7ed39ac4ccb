use std::path::PathBuf;
use std::time::Duration;

use super::{ClientProperties, OAuthSettings};

/// Where signals come from. The default, which `tail` has, acts on none and writes no watermark.
#[derive(Clone, Debug, Default)]
pub struct SignalSettings {
    /// Whether the rows of the signal table are acted on.
    pub from_table: bool,
    pub topic: Option<SignalTopicSettings>,
    pub file: Option<PathBuf>,
    /// The longest time between two polls of the topic and the file.
    pub poll_interval: Duration,
    /// `incremental.snapshot.chunk.size`.
    pub chunk_size: usize,
    pub watermarking: Watermarking,
    /// `read.only`: no watermark is written.
    pub is_read_only: bool,
}

#[derive(Clone, Debug)]
pub struct SignalTopicSettings {
    pub name: String,
    pub group: String,
    /// Where to begin without any stored position, in librdkafka's words.
    pub offset_reset: &'static str,
    pub client: ClientProperties,
    pub oauth: Option<OAuthSettings>,
}

/// How an incremental snapshot marks the end of a chunk in the signal table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Watermarking {
    #[default]
    InsertInsert,
    InsertDelete,
}

#[derive(Clone, Debug, Default)]
pub struct NotificationSettings {
    /// The topic of the `sink` channel, if that is on.
    pub topic: Option<String>,
    pub log: bool,
}
