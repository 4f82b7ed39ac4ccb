//! One Java client's properties in librdkafka's names.

use super::connection::{Connection, PROTOCOL, within};
use super::sasl;
use crate::interpret::layers::Layers;
use crate::interpret::stores;
use crate::keys::{self, Kind, Scope, Support};

/// Checks a list of `host:port`. Java ignores a protocol in front, where librdkafka heeds it.
pub(super) fn brokers(text: &str) -> Result<String, String> {
    let is_host = |c: char| c.is_ascii_alphanumeric() || "._-:[]%".contains(c);
    let mut brokers = Vec::new();
    for given in text
        .split(',')
        .map(str::trim)
        .filter(|given| !given.is_empty())
    {
        let broker = given.split_once("://").map_or(given, |(_, broker)| broker);
        let (host, port) = broker.rsplit_once(':').unwrap_or_default();
        if host.is_empty() || !host.chars().all(is_host) || port.parse::<u16>().is_err() {
            let shown = given.rsplit('@').next().unwrap_or_default();
            return Err(format!("`{shown}` is not of the form host:port"));
        }
        brokers.push(broker);
    }
    if brokers.is_empty() {
        return Err("names no broker; write host:port".into());
    }
    Ok(brokers.join(","))
}

pub(super) fn connection(layers: &mut Layers<'_>, brokers: &str) -> Connection {
    let mut connection = Connection::default();
    if !brokers.is_empty() {
        connection.set("bootstrap.servers", brokers);
    }
    let protocols = [
        ("PLAINTEXT", "plaintext"),
        ("SSL", "ssl"),
        ("SASL_PLAINTEXT", "sasl_plaintext"),
        ("SASL_SSL", "sasl_ssl"),
    ];
    if let Some(protocol) = layers.choice(PROTOCOL, &protocols) {
        connection.set(PROTOCOL, protocol);
    } else if !layers.is_set(PROTOCOL) {
        refuse_unused_security(layers);
    }
    if connection.protocol().ends_with("ssl") {
        tls(layers, &mut connection);
    }
    if connection.protocol().starts_with("sasl") {
        sasl::read(layers, &mut connection);
    }
    pass_on(layers, Scope::Client, &mut connection);
    // Java lets a first wait exceed the longest, which librdkafka refuses.
    for (first, longest) in [
        ("reconnect.backoff.ms", "reconnect.backoff.max.ms"),
        ("retry.backoff.ms", "retry.backoff.max.ms"),
    ] {
        let least = connection.number(first).unwrap_or(100);
        if connection.number(longest).unwrap_or(1_000) < least {
            connection.set(longest, least.to_string());
        }
    }
    connection
}

fn refuse_unused_security(layers: &mut Layers<'_>) {
    let protections = [
        "ssl.truststore.location",
        "ssl.truststore.certificates",
        "ssl.keystore.location",
        "ssl.keystore.key",
        "sasl.jaas.config",
    ];
    for name in protections {
        if layers.is_set(name) {
            let note = "would go unused; set security.protocol beside it, to PLAINTEXT if that \
                        is meant";
            layers.refuse(name, note);
        }
    }
}

fn tls(layers: &mut Layers<'_>, connection: &mut Connection) {
    let material = stores::material(layers);
    if let Some(ca) = material.ca {
        connection.set("ssl.ca.pem", ca);
    }
    if let Some(identity) = material.identity {
        connection.set("ssl.certificate.pem", identity.certificate);
        connection.set("ssl.key.pem", identity.key);
    }
    let check = if stores::verifies_hostname(layers) {
        "https"
    } else {
        "none"
    };
    connection.set("ssl.endpoint.identification.algorithm", check);
}

pub(super) fn tune_producer(layers: &mut Layers<'_>, producer: &mut Connection) {
    pass_on(layers, Scope::Producer, producer);
    let most_level = match producer.get("compression.type") {
        Some("gzip") => Some(("compression.gzip.level", 9)),
        Some("lz4") => Some(("compression.lz4.level", 12)),
        Some("zstd") => Some(("compression.zstd.level", 12)),
        _ => None,
    };
    if let Some(level) = most_level.and_then(|(name, most)| within(layers, name, -1, most)) {
        producer.set("compression.level", level.to_string());
    }
    // A record that is larger than the buffer would wait for room without end.
    let largest_record = producer.number("message.max.bytes").unwrap_or(1 << 20);
    if let Some(bytes) = within(layers, "buffer.memory", largest_record, 1 << 40) {
        let kibibytes = bytes.unsigned_abs().div_ceil(1024);
        producer.set("queue.buffering.max.kbytes", kibibytes.to_string());
    }
    let (reader, key) = layers.at("enable.idempotence");
    if let Some(idempotent) = reader.boolean(&key) {
        producer.set("enable.idempotence", idempotent.to_string());
        if !idempotent {
            producer.set("max.in.flight.requests.per.connection", "1");
        }
    }
}

/// Makes a tuned producer fit for transactions.
pub(super) fn allow_transactions(layers: &mut Layers<'_>, producer: &mut Connection) {
    if producer.get("enable.idempotence") == Some("false") {
        let (reader, key) = layers.at("enable.idempotence");
        reader.no_effect(&key, "transactions need idempotence, so it stays on");
        producer.properties.remove("enable.idempotence");
        producer
            .properties
            .remove("max.in.flight.requests.per.connection");
    }
    let timeout = within(layers, "transaction.timeout.ms", 2_000, i32::MAX.into());
    if let Some(timeout) = timeout {
        producer.set("transaction.timeout.ms", timeout.to_string());
    }
    // librdkafka refuses a request that could outlast its transaction.
    let timeout = timeout.unwrap_or(60_000);
    if producer.number("socket.timeout.ms") > Some(timeout) {
        producer.set("socket.timeout.ms", timeout.to_string());
    }
}

/// The properties that the table maps one to one.
fn pass_on(layers: &mut Layers<'_>, scope: Scope, connection: &mut Connection) {
    for key in keys::in_scope(scope) {
        let mut one_of = |options: &[&'static str]| {
            let options: Vec<_> = options.iter().map(|&option| (option, option)).collect();
            layers.choice(key.name, &options).map(str::to_owned)
        };
        let (target, value) = match (key.support, key.kind) {
            (Support::Passed(target), Kind::Choice(options)) => (target, one_of(options)),
            (Support::Passed(target), Kind::Boolean) => (target, one_of(&["true", "false"])),
            (Support::Passed(target), _) => (target, layers.text(key.name)),
            (Support::PassedWithin(target, least, most), _) => {
                let number = within(layers, key.name, least, most);
                (target, number.map(|number| number.to_string()))
            }
            _ => continue,
        };
        if let Some(value) = value {
            connection.set(target, value);
        }
    }
}
