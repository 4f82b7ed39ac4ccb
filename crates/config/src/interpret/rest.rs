//! The keys of the HTTP listeners.
//!
//! Connectors from files can run without the API, so an error here does not refuse the whole
//! configuration. The keys are read from a copy, and their errors go into the settings.

use super::layers::Side;
use super::{Sources, stores};
use crate::keys::Scope;
use crate::reader::{Entry, Reader, variants};
use crate::{
    Advertised, ClientCertificate, Listener, ResponseHeader, RestLimits, RestSettings, Routes,
    Secret, ServerTls, Verdict,
};

const API_TLS: &str = "listeners.https.";
const ADMIN_TLS: &str = "admin.listeners.https.";
const CLIENT_AUTH: &str = "ssl.client.auth";
const BASIC_AUTH_EXTENSION: &str =
    "org.apache.kafka.connect.rest.basic.auth.extension.BasicAuthSecurityRestExtension";

pub(crate) fn read(worker: &mut Reader) -> RestSettings {
    let mut keys = worker.keys_under("");
    keys.retain(|key| is_own(key) || key.starts_with("ssl."));
    let mut copy = Sources {
        worker: Reader::new(worker.place().clone()),
        connector: Reader::default(),
    };
    for key in &keys {
        if let Some(entry) = worker.entry(key) {
            let mut unjudged = Entry::new(&entry.written, &entry.value, entry.place.clone());
            unjudged.secret = entry.secret;
            copy.worker.insert(key, unjudged);
        }
    }
    let mut settings = settings(&mut copy);
    // The other `ssl.*` keys are Kafka's, unless a listener has fallen back on them.
    let unread = copy.worker.open_keys_under("ssl.");
    let is_foreign = |key: &str| !is_own(key) && unread.iter().any(|other| other == key);
    copy.worker.forget(is_foreign);

    for finding in copy.worker.finish(Scope::Worker) {
        let is_its = |key: &&String| worker.entry(key).is_some_and(|e| e.written == finding.key);
        let key = keys.iter().find(is_its).unwrap_or(&finding.key);
        worker.verbatim(key);
        match finding.verdict {
            Verdict::Refused => {
                worker.warn(key, format!("keeps the REST API closed: {}", finding.note));
                settings.errors.push(finding.to_string());
            }
            Verdict::NoEffect if is_own(key) => worker.no_effect(key, finding.note),
            _ if finding.note.is_empty() => {}
            _ => worker.warn(key, finding.note),
        }
    }
    settings
}

fn is_own(key: &str) -> bool {
    let prefixes = [
        "listeners",
        "admin.listeners",
        "rest.",
        "access.control.",
        "response.http.",
        CLIENT_AUTH,
    ];
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}

fn settings(sources: &mut Sources) -> RestSettings {
    let listeners = all_listeners(sources);
    let reader = &mut sources.worker;
    let methods = reader.list("access.control.allow.methods");
    let settings = RestSettings {
        errors: Vec::new(),
        listeners,
        advertised: Advertised {
            host: reader.text("rest.advertised.host.name"),
            port: reader.number("rest.advertised.port", 0..=u16::MAX),
            uses_tls: reader.choice(
                "rest.advertised.listener",
                &[("http", false), ("https", true)],
            ),
        },
        logins: logins(reader),
        tokens: secrets(reader, "rest.auth.bearer.tokens"),
        allowed_hosts: reader.list("rest.allowed.hosts"),
        allowed_origins: origins(reader),
        allowed_methods: methods.iter().map(|name| name.to_uppercase()).collect(),
        response_headers: (reader.parsed("response.http.headers.config", response_headers))
            .unwrap_or_default(),
        limits: limits(reader).unwrap_or_default(),
    };
    require_protection(reader, &settings);
    settings
}

fn limits(reader: &mut Reader) -> Option<RestLimits> {
    let body_bytes = reader.number("rest.max.request.bytes", 1_024..=64 << 20);
    let connections = reader.number("rest.max.connections", 1..=65_536);
    let read_timeout = reader.millis("rest.read.timeout.ms", 1);
    let request_timeout = reader.millis("rest.request.timeout.ms", 1);
    Some(RestLimits {
        body_bytes: body_bytes?,
        connections: connections?,
        read_timeout: read_timeout?,
        request_timeout: request_timeout?,
    })
}

fn all_listeners(sources: &mut Sources) -> Vec<Listener> {
    let api = match sources.worker.peek("admin.listeners") {
        Some(_) => Routes::AllButAdmin,
        None => Routes::All,
    };
    let kinds = [
        ("listeners", API_TLS, api),
        ("admin.listeners", ADMIN_TLS, Routes::Admin),
        ("rest.monitoring.listeners", API_TLS, Routes::Monitoring),
    ];
    let mut all = Vec::new();
    for (key, prefix, routes) in kinds {
        for url in sources.worker.list(key) {
            let Some((is_https, host, port)) = sources.worker.checked(key, address(&url)) else {
                continue;
            };
            let mut tls = is_https.then(|| tls(sources, prefix));
            if let (Some(tls), Routes::Monitoring) = (&mut tls, routes) {
                tls.client_certificate = ClientCertificate::Ignored;
            }
            all.push(Listener {
                host,
                port,
                tls,
                routes,
            });
        }
    }
    all
}

/// Whether the scheme is `https`, the host and the port.
fn address(url: &str) -> Result<(bool, String, u16), String> {
    let parts = || {
        let (scheme, rest) = url.split_once("://")?;
        let is_https = scheme.eq_ignore_ascii_case("https");
        let (host, port) = rest.trim_end_matches('/').rsplit_once(':')?;
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let is_host = |c: char| c.is_ascii_alphanumeric() || "-._%:".contains(c);
        let is_sound =
            (is_https || scheme.eq_ignore_ascii_case("http")) && host.chars().all(is_host);
        is_sound.then_some((is_https, host.to_owned(), port.parse().ok()?))
    };
    parts().ok_or_else(|| format!("`{url}` is not http://host:port or https://host:port"))
}

fn tls(sources: &mut Sources, prefix: &str) -> ServerTls {
    let client_certificate = client_certificate(&mut sources.worker, prefix);
    let has_own_keys = !sources.worker.keys_under(prefix).is_empty();
    let source = if has_own_keys { prefix } else { "" };
    let material = stores::material(&mut sources.layers(&[(Side::Worker, source)]));
    let reader = &mut sources.worker;
    let is_set = |reader: &Reader, names: [&str; 2]| {
        (names.iter()).any(|name| reader.is_set(&format!("{source}ssl.{name}")))
    };
    if !is_set(reader, ["keystore.location", "keystore.key"]) {
        let note = "is missing; set it to the store with the https listener's key and certificate";
        reader.refuse(&format!("{prefix}ssl.keystore.location"), note);
    }
    if client_certificate != ClientCertificate::Ignored
        && !is_set(reader, ["truststore.location", "truststore.certificates"])
    {
        let note =
            "is missing; set it to the store with the authority of the clients' certificates";
        reader.refuse(&format!("{source}ssl.truststore.location"), note);
    }
    let suites = format!("{source}ssl.cipher.suites");
    if reader.is_set(&suites) {
        let note = "set CipherString and Ciphersuites in the file that the variable OPENSSL_CONF \
                    names, and remove this key";
        reader.refuse(&suites, note);
    }
    let key = format!("{source}ssl.enabled.protocols");
    let protocols = reader.list(&key);
    let allows = |version: &str| protocols.is_empty() || protocols.iter().any(|p| p == version);
    if !allows("TLSv1.2") && !allows("TLSv1.3") {
        reader.refuse(&key, "must hold TLSv1.2 or TLSv1.3");
    }
    ServerTls {
        material,
        client_certificate,
        allows_1_2: allows("TLSv1.2"),
        allows_1_3: allows("TLSv1.3"),
    }
}

/// Connect overlooks the key without a prefix once any key has one, and lets everybody in.
fn client_certificate(reader: &mut Reader, prefix: &str) -> ClientCertificate {
    let own = reader.choice(&format!("{prefix}{CLIENT_AUTH}"), &variants());
    own.or_else(|| reader.choice(CLIENT_AUTH, &variants()))
        .unwrap_or(ClientCertificate::Ignored)
}

/// Refuses whatever asks for a protection that the listeners would not give.
fn require_protection(reader: &mut Reader, settings: &RestSettings) {
    for listener in &settings.listeners {
        let (key, prefix) = match listener.routes {
            Routes::Monitoring => continue,
            Routes::Admin => ("admin.listeners", ADMIN_TLS),
            Routes::All | Routes::AllButAdmin => ("listeners", API_TLS),
        };
        if listener.tls.is_none()
            && client_certificate(reader, prefix) == ClientCertificate::Required
            && !settings.asks_for_login()
        {
            let note = format!(
                "ssl.client.auth requires certificates, but {listener} would let anybody in; use \
                 https, or set rest.auth.basic.users"
            );
            reader.refuse(key, note);
        }
    }
    let key = "rest.extension.classes";
    for class in reader.list(key) {
        if class.starts_with("io.debezium.") {
            reader.warn(key, format!("the routes of `{class}` are not served"));
        } else if class != BASIC_AUTH_EXTENSION {
            let note = format!(
                "`{class}` may protect the API, and db2stream runs no Java classes; remove it, \
                 and use rest.auth.* or client certificates"
            );
            reader.refuse(key, note);
        } else if !settings.asks_for_login() {
            let note = "its JAAS file is not read; put the logins in rest.auth.basic.users";
            reader.refuse(key, note);
        }
    }
    for key in reader.open_keys_under("rest.auth") {
        let note = "is not a key, so it would protect nothing; use rest.auth.basic.users or \
                    rest.auth.bearer.tokens";
        reader.refuse(&key, note);
    }
}

fn logins(reader: &mut Reader) -> Vec<Secret> {
    let key = "rest.auth.basic.users";
    let logins = secrets(reader, key);
    let is_whole = |login: &Secret| {
        let parts = login.expose().split_once(':');
        parts.is_some_and(|(user, password)| !user.is_empty() && !password.is_empty())
    };
    if !logins.iter().all(is_whole) {
        let note = "write each login as user:password, with no comma in either";
        reader.refuse(key, note);
    }
    logins
}

fn secrets(reader: &mut Reader, key: &str) -> Vec<Secret> {
    let Some(text) = reader.verbatim(key) else {
        return Vec::new();
    };
    let items = text.split([',', '\n']).map(str::trim);
    let secrets: Vec<_> = (items.filter(|item| !item.is_empty()).map(Secret::new)).collect();
    if secrets.is_empty() {
        let note = "is empty, so it would protect nothing; give it a value, or remove it";
        reader.refuse(key, note);
    }
    secrets
}

fn origins(reader: &mut Reader) -> Vec<String> {
    let key = "access.control.allow.origin";
    let mut origins = reader.list(key);
    if origins.iter().any(|origin| origin.contains('*')) {
        let note = "a pattern is ignored, since it could let any web page drive the API; name \
                    each origin, such as https://ui.example.com";
        reader.warn(key, note);
    }
    origins.retain(|origin| !origin.contains('*'));
    origins
}

fn response_headers(text: &str) -> Result<Vec<ResponseHeader>, String> {
    let mut is_quoted = false;
    let rules = text.split(|c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    let header = |rule: &str| {
        let (action, rest) = rule.trim().trim_matches('"').trim().split_once(' ')?;
        let (name, value) = rest.split_once(':')?;
        let (name, value) = (name.trim(), value.trim());
        let replaces = action.eq_ignore_ascii_case("set");
        let is_sound = (replaces || action.eq_ignore_ascii_case("add"))
            && !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && value.chars().all(|c| c.is_ascii_graphic() || c == ' ');
        is_sound.then(|| ResponseHeader {
            name: name.to_owned(),
            value: value.to_owned(),
            replaces,
        })
    };
    let headers: Option<Vec<_>> = rules.map(header).collect();
    headers.ok_or_else(|| "write each rule as add Name: value, or as set Name: value".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Place;

    /// Also checks that the worker's own configuration is never refused.
    fn settings_of(lines: &str) -> RestSettings {
        let mut worker = Reader::default();
        for (key, value) in lines.lines().filter_map(|line| line.split_once('=')) {
            worker.insert(key, Entry::new(key, value, Place::default()));
        }
        let settings = read(&mut worker);
        for finding in worker.finish(Scope::Worker) {
            assert_ne!(finding.verdict, Verdict::Refused, "{finding}");
        }
        settings
    }

    fn urls(lines: &str) -> Vec<String> {
        let settings = settings_of(lines);
        assert_eq!(settings.errors, [""; 0]);
        settings.listeners.iter().map(Listener::to_string).collect()
    }

    #[test]
    fn the_default_is_loopback_and_connects_syntax_is_read() {
        assert_eq!(urls(""), ["http://127.0.0.1:8083"]);
        assert_eq!(urls("rest.port=9000"), ["http://127.0.0.1:8083"]);
        assert_eq!(
            urls("listeners=HTTP://:8083, http://[::1]:0/,http://my-host:1"),
            ["http://:8083", "http://[::1]:0", "http://my-host:1"]
        );
    }

    #[test]
    fn what_cannot_be_honoured_closes_the_api_and_refuses_nothing_else() {
        let basic = format!("rest.extension.classes={BASIC_AUTH_EXTENSION}");
        for (lines, expected) in [
            ("listeners=localhost:8083", "is not http://host:port"),
            ("listeners=http://:70000", "is not http://host:port"),
            ("listeners=https://:0", "ssl.keystore.location: is missing"),
            ("ssl.client.auth=required", "would let anybody in"),
            ("ssl.client.auth=true", "is not one of"),
            ("listeners.https.ssl.client.auth=required", "anybody"),
            (&basic, "put the logins in rest.auth.basic.users"),
            ("rest.extension.classes=a.Guard", "may protect the API"),
            ("rest.auth.basic.users=", "is empty"),
            ("rest.auth.basic.users=a:b,hunter2", "user:password"),
            ("rest.auth.basic.user=a:hunter2", "would protect nothing"),
            ("rest.auth.bearer.tokens= , ", "is empty"),
            ("rest.max.connections=0", "is not a whole number"),
            ("response.http.headers.config=drop X: y", "each rule"),
        ] {
            let errors = settings_of(lines).errors.join("\n");
            assert!(errors.contains(expected), "{lines}: {errors}");
            assert!(!errors.contains("hunter2"), "{errors}");
        }
        urls(&format!("{basic}\nrest.auth.basic.users=a:b"));
        urls("listeners.https.ssl.keystore.location=/none");
    }

    #[test]
    fn a_quoted_header_rule_keeps_its_commas() {
        let headers = response_headers(r#"set A: b, "add Cache-Control: no-cache, no-store""#);
        let headers = headers.unwrap();
        assert_eq!((headers[0].replaces, headers[1].replaces), (true, false));
        assert_eq!(headers[1].value, "no-cache, no-store");
    }
}
