//! `database.url`, taken apart into the `database.*` keys that it stands for.
//!
//! No note quotes the URL: a password that lacks its percent-encoding can end up in any part.

use percent_encoding::percent_decode_str;

use crate::keys::{self, JDBC_PREFIXES, Scope};
use crate::reader::{Entry, Reader};

pub(super) const KEY: &str = "database.url";

/// What the connection needs, from the URL or from keys of their own.
const REQUIRED: [&str; 3] = ["database.hostname", "database.dbname", "database.user"];

const JDBC: &str = "jdbc:db2://";
/// Longest first. These may have `user:password@` before the host.
const WITH_LOGIN: [&str; 4] = [
    "debezium+db2://",
    "debezium+db2:",
    "db2+ibm_db://",
    "db2://",
];

const FORMS: &str = "is not a Db2 URL; write jdbc:db2://HOST:PORT/DATABASE, \
    db2+ibm_db://USER:PASSWORD@HOST:PORT/DATABASE or debezium+db2:USER:PASSWORD@HOST:PORT/DATABASE";
const ENCODE: &str = "in a user's name, a password or a property, write @ as %40, / as %2F, \
    ? as %3F, & as %26 and % as %25";

/// One piece of a URL, under the name that it has after `database.`.
struct Part {
    name: String,
    value: String,
    /// Whether it comes after the database's name, where a separator in a password starts a part.
    is_property: bool,
}

/// Adds the URL's parts to the reader as keys, so that they get the verdicts of those keys.
/// Returns false if the URL should have told where Db2 is, and cannot be read.
pub(super) fn expand_into_keys(reader: &mut Reader) -> bool {
    let Some(text) = reader.text(KEY) else {
        return true;
    };
    let parts = parse(&text);
    if REQUIRED.iter().all(|key| reader.is_set(key)) {
        let parts = parts.unwrap_or_default();
        let note = why_unused(reader, &parts);
        if loses_tls(reader, &parts) {
            let note = format!("asks for TLS, but database.sslConnection is not set, and {note}");
            reader.refuse(KEY, note);
        } else {
            reader.no_effect(KEY, note);
        }
        return true;
    }
    let Some(parts) = reader.checked(KEY, parts) else {
        return false;
    };
    let place = reader.entry(KEY).map(|entry| entry.place.clone());
    let mut follows_secret = false;
    for (index, part) in parts.iter().enumerate() {
        let key = part.key();
        // An unknown name after a password may be the rest of that password.
        let is_known = keys::find(Scope::Connector, &key).is_some_and(|key| !key.is_catch_all());
        let label = if is_known || !follows_secret {
            part.name.clone()
        } else {
            format!("#{}", index + 1)
        };
        let is_secret = keys::is_credential(&part.name) || part.name.eq_ignore_ascii_case("pwd");
        follows_secret |= part.is_property && is_secret;
        let same_name = |earlier: &&Part| earlier.name == part.name;
        if let Some(earlier) = parts[..index].iter().find(same_name) {
            if !part.agrees_with(&earlier.value) {
                reader.refuse(KEY, format!("gives {label} twice; remove one"));
            }
        } else if let Some(conflicting_key) = part.conflicting_key(reader) {
            let conflicting_key = if is_known {
                &conflicting_key
            } else {
                "a key of its own"
            };
            reader.refuse(
                KEY,
                format!("its {label} differs from {conflicting_key}; remove one of the two"),
            );
        } else if !reader.is_set(&key) {
            let mut entry = Entry::new(&key, &part.value, place.clone().unwrap_or_default());
            (entry.written, entry.secret) = (format!("{KEY}[{label}]"), true);
            reader.remove(&key);
            reader.insert(&key, entry);
        }
    }
    true
}

/// The keys and values that a URL stands for; none if it cannot be read.
pub(crate) fn keys_in_url(url: &str) -> Vec<(String, String)> {
    let parts = parse(url.trim()).unwrap_or_default().into_iter();
    parts.map(|part| (part.key(), part.value)).collect()
}

/// Debezium ignores the URL, so a configuration that is whole without it goes on as it always has.
fn why_unused(reader: &Reader, parts: &[Part]) -> String {
    let mut note = "database.hostname, database.dbname and database.user are all set, so as in \
                    Debezium they decide; remove them to use the URL"
        .to_owned();
    let is_unmet = |part: &&Part| {
        let key = part.key();
        let value = reader.peek(&property(reader, &part.name));
        let value = value.or_else(|| keys::default_of(&key));
        !value.is_some_and(|value| part.agrees_with(value))
    };
    let unmet: Vec<String> = parts.iter().filter(is_unmet).map(Part::key).collect();
    let is_known =
        |key: &&str| keys::find(Scope::Connector, key).is_some_and(|key| !key.is_catch_all());
    let named: Vec<&str> = unmet.iter().map(String::as_str).filter(is_known).collect();
    if !named.is_empty() {
        note += &format!("; the URL disagrees with {}", named.join(", "));
    }
    note
}

/// Whether the URL asks for TLS, and no key says whether to use it.
fn loses_tls(reader: &Reader, parts: &[Part]) -> bool {
    let asks_for_tls = |part: &Part| {
        let name = part.name.to_lowercase();
        (name.contains("ssl") || name.contains("tls")) && !part.agrees_with("false")
    };
    parts.iter().any(asks_for_tls) && !reader.is_set(&property(reader, "sslConnection"))
}

impl Part {
    fn new(name: &str, encoded: &str, is_property: bool) -> Result<Self, String> {
        let (name, value) = (decode(name)?, decode(encoded)?);
        // SQLAlchemy's URLs ask for TLS in the words of the CLI driver.
        let (name, value) = match name.trim().to_lowercase().as_str() {
            "security" if value.eq_ignore_ascii_case("ssl") => ("sslConnection", "true".into()),
            "sslservercertificate" => ("sslCertLocation", value),
            _ => (name.trim(), value),
        };
        Ok(Self {
            name: name.to_owned(),
            value,
            is_property,
        })
    }

    fn key(&self) -> String {
        format!("database.{}", self.name)
    }

    fn agrees_with(&self, other: &str) -> bool {
        let own = self.value.trim();
        match self.name.as_str() {
            "hostname" | "dbname" | "user" | "sslConnection" => {
                (own.trim_matches(['[', ']'])).eq_ignore_ascii_case(other.trim_matches(['[', ']']))
            }
            _ => own == other,
        }
    }

    /// A key that gives this part another value.
    fn conflicting_key(&self, reader: &Reader) -> Option<String> {
        let keys = JDBC_PREFIXES.map(|prefix| format!("{prefix}{}", self.name));
        keys.into_iter().find(|key| {
            (reader.peek(key)).is_some_and(|value| !value.is_empty() && !self.agrees_with(value))
        })
    }
}

fn parse(url: &str) -> Result<Vec<Part>, String> {
    let after = |scheme: &str| {
        let (start, rest) = url.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some(rest)
    };
    let is_jdbc = after(JDBC).is_some();
    let rest = after(JDBC).or_else(|| WITH_LOGIN.into_iter().find_map(after));
    let (authority, path) = (rest.ok_or(FORMS)?.split_once('/'))
        .ok_or("names no database; put /DATABASE after the host and the port")?;
    if is_jdbc && authority.contains('@') {
        return Err(
            "a JDBC URL takes its login after the database, as :user=USER;password=PASSWORD;"
                .into(),
        );
    }
    if !is_jdbc && path.contains('@') {
        return Err(format!("has an @ after its first /; {ENCODE}"));
    }
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (host, port) = host_and_port(address)?;
    let (database, properties) = path.split_at(path.find([':', ';', '?']).unwrap_or(path.len()));
    if database.is_empty() || database.contains(['/', '&', '=']) {
        return Err(format!(
            "has no plain database name after its first /; {ENCODE}"
        ));
    }
    let mut parts = Vec::new();
    for (name, value) in [
        ("hostname", host),
        ("port", port),
        ("dbname", database),
        ("user", user),
        ("password", password),
    ] {
        if !value.is_empty() {
            parts.push(Part::new(name, value, false)?);
        }
    }
    // In a JDBC property an ampersand is plain text. In a query, both end a property.
    let ends: &[char] = if properties.starts_with('?') {
        &['&', ';']
    } else {
        &[';']
    };
    for property in properties.get(1..).unwrap_or_default().split(ends) {
        match property.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => {
                parts.push(Part::new(name, value, true)?)
            }
            _ if property.trim().is_empty() => {}
            _ => return Err(format!("has a property that is not NAME=VALUE; {ENCODE}")),
        }
    }
    Ok(parts)
}

fn host_and_port(address: &str) -> Result<(&str, &str), String> {
    let end_of_host = match address.strip_prefix('[') {
        Some(_) => address.find(']').map_or(0, |bracket| bracket + 1),
        None => address.find(':').unwrap_or(address.len()),
    };
    let (host, rest) = address.split_at(end_of_host);
    let port = rest.strip_prefix(':');
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port > 0);
    if host.is_empty() || !(rest.is_empty() || port.is_some_and(is_port)) {
        return Err(
            "has no HOST or HOST:PORT before its database; a port is from 1 to 65535, and an \
                    IPv6 address goes in [brackets]"
                .into(),
        );
    }
    Ok((host, port.unwrap_or_default()))
}

fn decode(text: &str) -> Result<String, String> {
    let is_escape = |rest: &str| {
        let digits = rest.as_bytes().get(..2);
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    let decoded = percent_decode_str(text).decode_utf8().ok();
    decoded
        .filter(|_| text.split('%').skip(1).all(is_escape))
        .map(String::from)
        .ok_or_else(|| format!("has a % that is not the percent-encoding of UTF-8; {ENCODE}"))
}

/// The key that sets a JDBC property: `driver.NAME` wins over `database.NAME`.
pub(super) fn property(reader: &Reader, name: &str) -> String {
    let [database, driver] = JDBC_PREFIXES.map(|prefix| format!("{prefix}{name}"));
    if reader.is_set(&driver) {
        driver
    } else {
        database
    }
}
