//! Queues records through a kept topic handle. By name, librdkafka would search all of its topics
//! for each record, under a global lock.

use std::ffi::{CString, c_void};
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use db2stream_model::{Header, Record};
use rdkafka::bindings::{self as c, rd_kafka_vtype_t::*};
use rdkafka::error::RDKafkaErrorCode as KafkaCode;
use rdkafka::producer::{BaseProducer, Producer as _};

use super::check;
use crate::observer::Observer;

/// While it lives, librdkafka asks for the topic, which makes a broker that creates topics on demand create it.
pub(crate) struct TopicHandle {
    topic: NonNull<c::rd_kafka_topic_t>,
    producer: Arc<BaseProducer<Observer>>,
}

// SAFETY: any thread may use a topic of librdkafka.
unsafe impl Send for TopicHandle {}

impl TopicHandle {
    pub fn new(producer: Arc<BaseProducer<Observer>>, name: &str) -> Result<Self, KafkaCode> {
        let name = CString::new(name).or(Err(KafkaCode::InvalidTopic))?;
        let client = producer.client().native_ptr();
        // SAFETY: librdkafka copies the name, and null stands for the client's settings.
        let topic = unsafe { c::rd_kafka_topic_new(client, name.as_ptr(), null_mut()) };
        let topic = NonNull::new(topic).ok_or(KafkaCode::InvalidTopic)?;
        Ok(Self { topic, producer })
    }

    /// Sends the record with `headers` in place of its own. The [`Observer`] gets `slot` back.
    #[inline]
    pub fn send<'a>(
        &self,
        record: &Record<'_>,
        headers: impl ExactSizeIterator<Item = Header<'a>>,
        slot: usize,
    ) -> Result<(), KafkaCode> {
        let (key, key_length) = raw(record.key);
        let (value, value_length) = raw(record.value);
        // SAFETY: each tag is followed by the types that rdkafka.h gives it. librdkafka copies all
        // bytes, and takes the list over only on success. rdkafka reads the opaque as a `usize`.
        unsafe {
            let list = match headers.len() {
                0 => null_mut(),
                count => c::rd_kafka_headers_new(count),
            };
            for Header { name, value } in headers.filter(|_| !list.is_null()) {
                let (value, length) = raw(value);
                let (name, name_length) = (name.as_ptr().cast(), name.len() as isize);
                c::rd_kafka_header_add(list, name, name_length, value, length as isize);
            }
            let outcome = check(c::rd_kafka_producev(
                self.producer.client().native_ptr(),
                RD_KAFKA_VTYPE_RKT,
                self.topic.as_ptr(),
                RD_KAFKA_VTYPE_PARTITION,
                record.partition.unwrap_or(-1),
                RD_KAFKA_VTYPE_MSGFLAGS,
                c::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_VALUE,
                value,
                value_length,
                RD_KAFKA_VTYPE_KEY,
                key,
                key_length,
                RD_KAFKA_VTYPE_OPAQUE,
                slot as *mut c_void,
                RD_KAFKA_VTYPE_TIMESTAMP,
                record.timestamp.unwrap_or(0),
                RD_KAFKA_VTYPE_HEADERS,
                list,
                RD_KAFKA_VTYPE_END,
            ));
            if outcome.is_err() && !list.is_null() {
                c::rd_kafka_headers_destroy(list);
            }
            outcome
        }
    }
}

impl Drop for TopicHandle {
    fn drop(&mut self) {
        // SAFETY: the topic is owned and destroyed once, and `producer` keeps its client alive.
        unsafe { c::rd_kafka_topic_destroy(self.topic.as_ptr()) };
    }
}

#[inline]
fn raw(bytes: Option<&[u8]>) -> (*const c_void, usize) {
    bytes.map_or((null(), 0), |it| (it.as_ptr().cast(), it.len()))
}
