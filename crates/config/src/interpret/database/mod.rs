//! The connection to Db2, with JDBC's properties as the CLI driver's keywords.

mod url;

use super::stores::{self, STORE_TYPES};
use crate::keys::{self, JDBC_PREFIXES, Key, Kind, Scope, Support};
use crate::reader::{Reader, choose};
use crate::{DatabaseSettings, Finding, Platform, Secret, Verdict};
pub(crate) use url::keys_in_url;
use url::property;

const PLATFORMS: [(&str, Platform); 2] = [("LUW", Platform::Luw), ("ZOS", Platform::Zos)];
const AUTHENTICATIONS: [(&str, &str); 8] = [
    ("3", "SERVER"),
    ("7", "SERVER_ENCRYPT"),
    ("9", "SERVER_ENCRYPT"),
    ("11", "KERBEROS"),
    ("13", "DATA_ENCRYPT"),
    ("15", "GSSPLUGIN"),
    ("18", "CERTIFICATE"),
    ("19", "TOKEN"),
];

pub(super) fn read(reader: &mut Reader) -> DatabaseSettings {
    let has_address = url::expand_into_keys(reader);
    let mut part = |key, what: &str, check: fn(&str) -> Result<String, String>| {
        // What an invalid URL may have held is not reported as missing.
        let text = if has_address {
            reader.required(key, what)
        } else {
            reader.text(key)
        };
        let checked = text.and_then(|text| reader.checked(key, check(&text)));
        checked.unwrap_or_default()
    };
    let host = part(
        "database.hostname",
        "the Db2 server's name or address",
        hostname,
    );
    let name = part("database.dbname", "the database's name", database_name);
    let user = part("database.user", "the Db2 user", connection_value);
    let (keywords, trusted_certificates) = jdbc_properties(reader);
    let timeout = reader.millis("database.query.timeout.ms", 0);
    DatabaseSettings {
        platform: reader
            .choice("db2.platform", &PLATFORMS)
            .unwrap_or_default(),
        host,
        port: reader
            .number("database.port", 1..=u16::MAX)
            .unwrap_or_default(),
        name,
        user,
        password: password(reader),
        query_timeout: timeout.filter(|timeout| !timeout.is_zero()),
        keywords,
        trusted_certificates,
    }
}

/// The driver has no way to quote, so a `;` would start a keyword of the value's choosing.
fn connection_value(text: &str) -> Result<String, String> {
    if text.contains([';', '\0']) {
        return Err("holds a semicolon or a NUL, which IBM's CLI driver cannot take".into());
    }
    Ok(text.to_owned())
}

fn hostname(text: &str) -> Result<String, String> {
    let host = text.trim_start_matches('[').trim_end_matches(']');
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if host.parse::<std::net::Ipv6Addr>().is_ok() || text.chars().all(is_allowed) {
        return Ok(host.to_owned());
    }
    // Not quoted, since a pasted URL may hold a password.
    connection_value(text)?;
    Err("is not a host's name or address alone; the port goes in `database.port`".into())
}

fn database_name(text: &str) -> Result<String, String> {
    if text.contains([':', '=', ';']) {
        let note = "holds a semicolon or JDBC properties; give the name alone, and each property \
                    as a key of its own, such as database.sslConnection=true";
        return Err(note.into());
    }
    connection_value(text)
}

fn password(reader: &mut Reader) -> Secret {
    let key = "database.password";
    let password = reader.verbatim(key).unwrap_or_default();
    let mechanism = property(reader, "securityMechanism");
    if password.is_empty() && !reader.is_set(&mechanism) {
        let note = "is not set, and Db2 will most likely want one";
        reader.report(Finding::new(
            reader.place().clone(),
            key,
            Verdict::Honoured,
            note,
        ));
    } else if password.trim() != password {
        reader.warn(
            key,
            "it starts or ends with a space, which counts as part of it",
        );
    }
    reader
        .checked(key, connection_value(&password))
        .unwrap_or_default()
        .into()
}

fn jdbc_properties(reader: &mut Reader) -> (Vec<(String, Secret)>, Option<String>) {
    let mut keywords = Vec::<(String, Secret)>::new();
    let mut add = |keyword: &str, value: Option<&str>| {
        if let Some(value) = value {
            keywords.retain(|(earlier, _)| earlier != keyword);
            keywords.push((keyword.to_owned(), value.into()));
        }
    };
    let uses_tls = uses_tls(reader);
    let mut trusted = None;
    if uses_tls {
        add("Security", Some("SSL"));
        let versions = [("TLSv1.2", "TLSV12"), ("TLSv1.3", "TLSV13")];
        add(
            "TLSVersion",
            reader.choice(&property(reader, "sslVersion"), &versions),
        );
        trusted = trusted_certificates(reader);
    }
    let mechanism = property(reader, "securityMechanism");
    add(
        "Authentication",
        reader.choice(&mechanism, &AUTHENTICATIONS),
    );
    for key in keys::in_scope(Scope::Jdbc).filter(|key| uses_tls || !is_tls(key)) {
        if let Support::Passed(keyword) = key.support {
            let value = reader.parsed(&property(reader, key.name), |text| match key.kind {
                Kind::Number => match text.parse::<u16>() {
                    Ok(seconds @ ..=32_767) => Ok(seconds.to_string()),
                    _ => Err(format!("`{text}` is not a number of seconds up to 32767")),
                },
                Kind::Choice(options) => choose(
                    text,
                    &options
                        .iter()
                        .map(|&o| (o, o.to_owned()))
                        .collect::<Vec<_>>(),
                ),
                _ => connection_value(text),
            });
            add(keyword, value.as_deref());
        }
    }
    (keywords, trusted)
}

fn is_tls(key: &Key) -> bool {
    key.name.to_lowercase().starts_with("ssl") && key.name != "sslConnection"
}

fn uses_tls(reader: &mut Reader) -> bool {
    let switch = property(reader, "sslConnection");
    if reader.is_set(&switch) {
        let [database, driver] = JDBC_PREFIXES.map(|prefix| format!("{prefix}sslConnection"));
        if reader
            .boolean(&database)
            .is_some_and(|on| Some(on) != reader.boolean(&switch))
        {
            reader.refuse(&database, format!("contradicts {driver}; remove one"));
        }
        return reader.boolean(&switch) != Some(false);
    }
    for key in keys::in_scope(Scope::Jdbc).filter(|key| is_tls(key)) {
        let key = property(reader, key.name);
        if reader.is_set(&key) {
            reader.refuse(
                &key,
                format!("would go unused; set {switch} to true, or to false"),
            );
        }
    }
    false
}

fn trusted_certificates(reader: &mut Reader) -> Option<String> {
    reader.choice(&property(reader, "sslTrustStoreType"), &STORE_TYPES);
    let password = reader.text(&property(reader, "sslTrustStorePassword"));
    let store = reader.parsed(&property(reader, "sslTrustStoreLocation"), |path| {
        stores::trusted_in_file(path, password.as_deref())
    });
    let file = reader.parsed(&property(reader, "sslCertLocation"), |location| {
        if location.starts_with("-----BEGIN") {
            stores::trusted(location.as_bytes(), None)
        } else {
            stores::trusted_in_file(location, None)
        }
    });
    let sources = [
        "sslTrustStoreLocation",
        "sslCertLocation",
        "SSLClientKeystoredb",
    ];
    if !sources
        .iter()
        .any(|name| reader.is_set(&property(reader, name)))
    {
        let note = "Java's default trust store is not read; unless the driver trusts the server \
                    already, name its certificate in database.sslCertLocation";
        reader.warn(&property(reader, "sslConnection"), note);
    }
    [store, file].into_iter().flatten().reduce(|a, b| a + &b)
}
