//! Admin requests, which any kind of client can make.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use db2stream_state::format::manifest::Partition;
use rdkafka::bindings::{self as c, rd_kafka_admin_op_t as Operation};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as KafkaCode;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::check;

/// librdkafka's work for a request grows with the square of this.
const PARTITIONS_PER_REQUEST: usize = 256;

/// The most that librdkafka takes.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

pub(crate) type ByTopic<T> = HashMap<String, Result<T, KafkaCode>>;

#[derive(Clone, Copy)]
pub(crate) enum Bound {
    First,
    /// The last stable offset.
    Stable,
    End,
}

/// That offset of each partition whose leader has told it. Unlike a consumer's call, this one works
/// on a producer, and for many partitions at once.
pub(crate) fn offsets<C: ClientContext>(
    client: &Client<C>,
    partitions: &[&Partition],
    bound: Bound,
    timeout: Duration,
) -> Vec<(Partition, i64)> {
    use c::rd_kafka_IsolationLevel_t::*;
    let (offset, level) = match bound {
        Bound::First => (Offset::Beginning, RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
        Bound::Stable => (Offset::End, RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED),
        Bound::End => (Offset::End, RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED),
    };
    let send = |partitions: &[&Partition]| {
        let mut list = TopicPartitionList::with_capacity(partitions.len());
        for (topic, partition) in partitions {
            list.add_partition(topic, *partition)
                .set_offset(offset)
                .ok()?;
        }
        let request = Request::new(client, Operation::RD_KAFKA_ADMIN_OP_LISTOFFSETS, timeout);
        // SAFETY: librdkafka copies the list and the options, and fails only for an unknown level.
        unsafe {
            c::rd_kafka_AdminOptions_set_isolation_level(request.options, level);
            c::rd_kafka_ListOffsets(
                client.native_ptr(),
                list.ptr(),
                request.options,
                request.queue,
            );
        }
        Some(request)
    };
    let requests = Vec::from_iter(partitions.chunks(PARTITIONS_PER_REQUEST).filter_map(send));
    let mut offsets = Vec::with_capacity(partitions.len());
    for mut request in requests {
        let Ok(answer) = request.answer(|| true) else {
            continue;
        };
        // SAFETY: what is read belongs to the answer, which lives as long as `request`.
        unsafe {
            let (result, mut count) = (c::rd_kafka_event_ListOffsets_result(answer), 0);
            let infos = c::rd_kafka_ListOffsets_result_infos(result, &mut count);
            let answers = (0..count)
                .map(|index| &*c::rd_kafka_ListOffsetsResultInfo_topic_partition(*infos.add(index)))
                .filter(|it| check(it.err).is_ok() && it.offset >= 0);
            offsets.extend(
                answers.filter_map(|it| Some(((text(it.topic)?, it.partition), it.offset))),
            );
        }
    }
    offsets
}

/// Each topic's number of partitions. The request itself has no topic created.
pub(crate) fn describe_topics<C: ClientContext>(
    client: &Client<C>,
    topics: &[&str],
    timeout: Duration,
) -> Result<ByTopic<i32>, KafkaCode> {
    let names = c_names(topics)?;
    let mut names = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
    let mut request = Request::new(client, Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, timeout);
    // SAFETY: librdkafka copies the names, the collection and the options. What is read belongs to
    // the answer, which lives as long as `request`.
    unsafe {
        let asked = c::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
        c::rd_kafka_DescribeTopics(client.native_ptr(), asked, request.options, request.queue);
        c::rd_kafka_TopicCollection_destroy(asked);
        let result = c::rd_kafka_event_DescribeTopics_result(request.answer(|| true)?);
        let mut count = 0;
        let topics = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let topics = (0..count).map(|index| *topics.add(index));
        let described = topics.filter(|it| !it.is_null()).filter_map(|topic| {
            let (error, mut partitions) = (c::rd_kafka_TopicDescription_error(topic), 0);
            c::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
            let state = check(c::rd_kafka_error_code(error)).map(|()| partitions as i32);
            Some((text(c::rd_kafka_TopicDescription_name(topic))?, state))
        });
        Ok(described.collect())
    }
}

/// One setting of each topic.
pub(crate) fn topic_setting<C: ClientContext>(
    client: &Client<C>,
    topics: &[&str],
    setting: &str,
    timeout: Duration,
    may_wait: impl Fn() -> bool,
) -> Result<ByTopic<Option<String>>, KafkaCode> {
    let (names, key) = (c_names(topics)?, CString::new(setting).unwrap_or_default());
    let mut request = Request::new(
        client,
        Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS,
        timeout,
    );
    // SAFETY: a resource is null only for an empty name. librdkafka copies the strings, the resources
    // and the options. What is read belongs to the answer, which lives as long as `request`.
    unsafe {
        let mut asked = Vec::from_iter(names.iter().map(|name| {
            let kind = c::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
            let resource = c::rd_kafka_ConfigResource_new(kind, name.as_ptr());
            // Only the settings that a resource names are asked for.
            c::rd_kafka_ConfigResource_set_config(resource, key.as_ptr(), c"".as_ptr());
            resource
        }));
        let (asked, count) = (asked.as_mut_ptr(), asked.len());
        c::rd_kafka_DescribeConfigs(
            client.native_ptr(),
            asked,
            count,
            request.options,
            request.queue,
        );
        c::rd_kafka_ConfigResource_destroy_array(asked, count);
        let result = c::rd_kafka_event_DescribeConfigs_result(request.answer(may_wait)?);
        let mut count = 0;
        let resources = c::rd_kafka_DescribeConfigs_result_resources(result, &mut count);
        let resources = (0..count).map(|index| *resources.add(index));
        let described = resources.filter(|it| !it.is_null()).filter_map(|resource| {
            let mut count = 0;
            let entries = c::rd_kafka_ConfigResource_configs(resource, &mut count);
            let value = (0..count)
                .map(|index| *entries.add(index))
                .find(|&it| text(c::rd_kafka_ConfigEntry_name(it)).as_deref() == Some(setting))
                .and_then(|entry| text(c::rd_kafka_ConfigEntry_value(entry)));
            let value = check(c::rd_kafka_ConfigResource_error(resource)).map(|()| value);
            Some((text(c::rd_kafka_ConfigResource_name(resource))?, value))
        });
        Ok(described.collect())
    }
}

fn c_names(topics: &[&str]) -> Result<Vec<CString>, KafkaCode> {
    let name = |topic: &&str| CString::new(*topic).ok().filter(|it| !it.is_empty());
    let names: Option<_> = topics.iter().map(name).collect();
    names.ok_or(KafkaCode::InvalidTopic)
}

/// # Safety
/// The pointer is null, or to a string that ends in NUL.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    (!pointer.is_null()).then(|| {
        // SAFETY: as the caller promises.
        unsafe { CStr::from_ptr(pointer) }
            .to_string_lossy()
            .into_owned()
    })
}

/// The client ids of a group's members. Only the group's coordinator is asked.
///
/// After an error the client must be closed. librdkafka 2.16 frees a request twice if that times out
/// while it waits for the coordinator, so it gets a timeout that it does not live to see.
pub(crate) fn members<C: ClientContext>(
    client: &Client<C>,
    group: &str,
    timeout: Duration,
) -> Result<Vec<String>, KafkaCode> {
    let name = CString::new(group).or(Err(KafkaCode::InvalidGroupId))?;
    let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
    let mut request = Request::new(client, operation, LONGEST_TIMEOUT);
    request.deadline = Instant::now() + timeout;
    let (mut names, mut members) = ([name.as_ptr()], Vec::new());
    // SAFETY: librdkafka copies the name and the options. What is read belongs to the answer, which
    // lives as long as `request`.
    unsafe {
        let (options, queue) = (request.options, request.queue);
        c::rd_kafka_DescribeConsumerGroups(
            client.native_ptr(),
            names.as_mut_ptr(),
            1,
            options,
            queue,
        );
        let result = c::rd_kafka_event_DescribeConsumerGroups_result(request.answer(|| true)?);
        let mut count = 0;
        let groups = c::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
        for group in (0..count).map(|index| *groups.add(index)) {
            let error = c::rd_kafka_ConsumerGroupDescription_error(group);
            if !error.is_null() {
                check(c::rd_kafka_error_code(error))?;
            }
            for index in 0..c::rd_kafka_ConsumerGroupDescription_member_count(group) {
                let member = c::rd_kafka_ConsumerGroupDescription_member(group, index);
                let id = c::rd_kafka_MemberDescription_client_id(member);
                members.extend(text(id));
            }
        }
    }
    Ok(members)
}

/// An admin request's options, queue and answer. It must be dropped before its client.
struct Request {
    options: *mut c::rd_kafka_AdminOptions_t,
    queue: *mut c::rd_kafka_queue_t,
    answer: *mut c::rd_kafka_event_t,
    deadline: Instant,
}

impl Request {
    fn new<C: ClientContext>(client: &Client<C>, operation: Operation, timeout: Duration) -> Self {
        let (timeout_ms, mut reason) =
            (timeout.min(LONGEST_TIMEOUT).as_millis() as c_int, [0; 128]);
        // SAFETY: the options are null only for an unknown operation, and the buffer has that length.
        unsafe {
            let options = c::rd_kafka_AdminOptions_new(client.native_ptr(), operation);
            let (text, length) = (reason.as_mut_ptr(), reason.len());
            c::rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, text, length);
            Self {
                options,
                queue: c::rd_kafka_queue_new(client.native_ptr()),
                answer: null_mut(),
                deadline: Instant::now() + timeout + Duration::from_secs(1),
            }
        }
    }

    /// To be called once. librdkafka answers by itself when the request's time is up.
    fn answer(
        &mut self,
        may_wait: impl Fn() -> bool,
    ) -> Result<*mut c::rd_kafka_event_t, KafkaCode> {
        loop {
            // SAFETY: the queue is this request's, and so is the event from here on.
            self.answer = unsafe { c::rd_kafka_queue_poll(self.queue, 20) };
            if !self.answer.is_null() {
                // SAFETY: the event is alive.
                return check(unsafe { c::rd_kafka_event_error(self.answer) })
                    .map(|()| self.answer);
            }
            if Instant::now() >= self.deadline || !may_wait() {
                return Err(KafkaCode::OperationTimedOut);
            }
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: each is owned and freed once, and the event may be null. A request that is still
        // under way holds a reference of its own to the queue.
        unsafe {
            c::rd_kafka_event_destroy(self.answer);
            c::rd_kafka_queue_destroy(self.queue);
            c::rd_kafka_AdminOptions_destroy(self.options);
        }
    }
}
