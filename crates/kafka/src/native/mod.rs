//! The calls of librdkafka that rdkafka does not wrap.

mod admin;
mod topic;

use std::ffi::CString;
use std::ptr::null_mut;
use std::time::SystemTime;

use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as KafkaCode;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

pub(crate) use admin::{Bound, describe_topics, members, offsets, topic_setting};
pub(crate) use topic::TopicHandle;

/// Sends what is queued without waiting out `linger.ms`. It takes a millisecond, and serves no event.
pub(crate) fn flush<C: ClientContext>(client: &Client<C>) {
    // SAFETY: the client outlives the call.
    unsafe { c::rd_kafka_flush(client.native_ptr(), 1) };
}

/// Gives an OAUTHBEARER client the token for its next logins. librdkafka ignores an expired one.
pub(crate) fn set_token<C: ClientContext>(client: &Client<C>, token: &str, expires: SystemTime) {
    let token = CString::new(token).unwrap_or_default();
    let since_1970 = expires.duration_since(SystemTime::UNIX_EPOCH);
    let (millis, mut reason) = (since_1970.unwrap_or_default().as_millis() as i64, [0; 128]);
    // SAFETY: any thread may call this. librdkafka copies both strings, there are no extensions,
    // and the buffer has that length.
    unsafe {
        c::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            millis,
            c"db2stream".as_ptr(),
            null_mut(),
            0,
            reason.as_mut_ptr(),
            reason.len(),
        )
    };
}

/// Has partitions of one topic fetched into the queue that a consumer without a group polls. rdkafka
/// assigns partitions only with a group, and a broker logs each refused look-up of its coordinator.
pub(crate) struct Fetching<'a, C: ClientContext> {
    client: &'a Client<C>,
    name: CString,
    topic: *mut c::rd_kafka_topic_t,
    partitions: Vec<i32>,
}

impl<'a, C: ClientContext> Fetching<'a, C> {
    pub fn new(client: &'a Client<C>, topic: &str) -> Result<Self, KafkaCode> {
        let name = CString::new(topic).or(Err(KafkaCode::InvalidTopic))?;
        // SAFETY: librdkafka copies the name, and null stands for the client's settings.
        let topic =
            unsafe { c::rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), null_mut()) };
        if topic.is_null() {
            return Err(KafkaCode::InvalidTopic);
        }
        Ok(Self {
            client,
            name,
            topic,
            partitions: Vec::new(),
        })
    }

    pub fn start(&mut self, partition: i32, offset: i64) -> Result<(), KafkaCode> {
        // SAFETY: the topic is alive, and the partition takes a reference of its own to the queue.
        let outcome = unsafe {
            let queue = c::rd_kafka_queue_get_main(self.client.native_ptr());
            let outcome = c::rd_kafka_consume_start_queue(self.topic, partition, offset, queue);
            c::rd_kafka_queue_destroy(queue);
            outcome
        };
        if outcome != 0 {
            return Err(KafkaCode::InvalidArgument);
        }
        self.partitions.push(partition);
        Ok(())
    }

    /// Records that were fetched from these partitions, and not polled, are dropped.
    pub fn stop_unless(&mut self, is_wanted: impl Fn(i32) -> bool) {
        for partition in self.partitions.extract_if(.., |it| !is_wanted(*it)) {
            // SAFETY: the topic is alive, and the partition was started and is stopped once.
            unsafe { c::rd_kafka_consume_stop(self.topic, partition) };
        }
    }

    /// The offset behind the last record or marker that was polled.
    pub fn position(&self, partition: i32) -> Option<i64> {
        let mut list = TopicPartitionList::new();
        list.add_partition(self.name.to_str().ok()?, partition);
        // SAFETY: the list outlives the call, which only sets its offsets.
        check(unsafe { c::rd_kafka_position(self.client.native_ptr(), list.ptr()) }).ok()?;
        list.elements().first()?.offset().to_raw()
    }

    /// The high watermark in the last answer to a fetch.
    pub fn high_watermark(&self, partition: i32) -> Option<i64> {
        let (client, name, mut low, mut high) =
            (self.client.native_ptr(), self.name.as_ptr(), 0, 0);
        // SAFETY: all pointers are to values that outlive the call.
        let outcome = unsafe {
            c::rd_kafka_get_watermark_offsets(client, name, partition, &mut low, &mut high)
        };
        check(outcome).ok().map(|()| high)
    }
}

impl<C: ClientContext> Drop for Fetching<'_, C> {
    fn drop(&mut self) {
        self.stop_unless(|_| false);
        // SAFETY: the topic is owned, and destroyed once.
        unsafe { c::rd_kafka_topic_destroy(self.topic) };
    }
}

fn check(outcome: RDKafkaRespErr) -> Result<(), KafkaCode> {
    match KafkaCode::from(outcome) {
        KafkaCode::NoError => Ok(()),
        code => Err(code),
    }
}
