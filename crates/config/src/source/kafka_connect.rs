//! Strimzi's `KafkaConnect` resource, as the worker's keys that its operator would write.

use super::document::Unreadable;
use super::tree::{Builder, Node, Value};
use super::{Environment, mounted};
use crate::reader::{Entry, unprotected};
use crate::{Verdict, keys};

const MEMBERS: [(&str, &str); 5] = [
    ("bootstrapServers", "bootstrap.servers"),
    ("groupId", "group.id"),
    ("offsetStorageTopic", "offset.storage.topic"),
    ("configStorageTopic", "config.storage.topic"),
    ("statusStorageTopic", "status.storage.topic"),
];
const DEFAULTS: [(&str, &str); 2] = [
    ("group.id", "connect-cluster"),
    ("offset.storage.topic", "connect-cluster-offsets"),
];
const OAUTH_OPTIONS: [(&str, &str); 4] = [
    ("tokenEndpointUri", "oauth.token.endpoint.uri"),
    ("clientId", "oauth.client.id"),
    ("scope", "oauth.scope"),
    ("audience", "oauth.audience"),
];
const OAUTH_TUNING: &str = "connectTimeoutSeconds readTimeoutSeconds httpRetries httpRetryPauseMs \
    enableMetrics includeAcceptHeader accessTokenIsJwt maxTokenExpirySeconds";
const AUTHENTICATION: &str = "spec.authentication";
const JAAS: &str = "sasl.jaas.config";

pub(super) fn read(
    builder: &mut Builder<'_>,
    resource: &Node,
    environment: &Environment,
) -> Result<(), Unreadable> {
    let spec = resource.get("spec");
    let spec = spec
        .filter(|spec| spec.get("bootstrapServers").is_some())
        .ok_or_else(|| resource.error("the KafkaConnect has no spec.bootstrapServers"))?;
    // First, since the members below outweigh it.
    for (_, config) in spec.members().iter().filter(|(name, _)| name == "config") {
        if !config.members().is_empty() {
            builder.flat(config)?;
        }
    }
    for (member, node) in spec.members() {
        read_member(builder, member, node);
    }
    let namespace = resource.get("metadata").and_then(|it| it.get("namespace"));
    let mut security = Security {
        builder: &mut *builder,
        environment,
        namespace: namespace.and_then(Node::text),
    };
    security.read(spec)?;
    for (key, value) in DEFAULTS {
        if !builder.reader.is_set(key) {
            let mut entry = Entry::new(key, value, builder.reader.place().clone());
            entry.note(
                Verdict::Honoured,
                format!("it is Strimzi's default, {value}"),
            );
            builder.reader.insert(key, entry);
        }
    }
    Ok(())
}

fn read_member(builder: &mut Builder<'_>, member: &str, node: &Node) {
    const SECTIONS: [&str; 3] = ["config", "tls", "authentication"];
    let written = format!("spec.{member}");
    if let Some((_, key)) = MEMBERS.iter().find(|(name, _)| *name == member) {
        return builder.set(key, &written, node);
    }
    let names = MEMBERS.iter().map(|(name, _)| *name).chain(SECTIONS);
    let meant = keys::nearest(member, names).filter(|nearest| nearest.is_typo);
    let (verdict, note) = match meant {
        _ if SECTIONS.contains(&member) => return,
        Some(meant) => (
            Verdict::Refused,
            format!("is not a key; did you mean spec.{}?", meant.name),
        ),
        None if keys::is_protection(member) => unprotected("see docs/reference/strimzi.md"),
        None if ["template", "externalConfiguration"].contains(&member) => (
            Verdict::NoEffect,
            "give its variables and volumes to db2stream's own pod".into(),
        ),
        None => (Verdict::NoEffect, "it is for Strimzi's operator".into()),
    };
    builder.judge(&written, node, verdict, &note);
}

struct Security<'a, 'b> {
    builder: &'a mut Builder<'b>,
    environment: &'a Environment,
    namespace: Option<&'a str>,
}

impl Security<'_, '_> {
    fn read(&mut self, spec: &Node) -> Result<(), Unreadable> {
        let section = |name| match spec.get(name) {
            Some(node) if !matches!(node.value, Value::Map(_)) => Err(node.error(&format!(
                "spec.{name} has no members; indent them beneath it, or remove it (tls: {{}} \
                 trusts the system's authorities)"
            ))),
            found => Ok(found),
        };
        let (tls, login) = (section("tls")?, section("authentication")?);
        if let Some(tls) = tls {
            self.only(tls, "spec.tls", &["trustedCertificates"]);
            if let Some(list) = tls.get("trustedCertificates") {
                let references = certificates(list)?.into_iter();
                let references = references.map(|(source, key)| self.reference(source, key));
                let pem = references.collect::<Result<Vec<_>, _>>()?.join("\n");
                let written = "spec.tls.trustedCertificates";
                (self.builder).put("ssl.truststore.certificates", written, list, &pem);
            }
        }
        let uses_sasl = login.map(|login| self.login(login)).transpose()?;
        let (written, node, protocol) = match (tls, login.filter(|_| uses_sasl == Some(true))) {
            (Some(tls), Some(_)) => ("spec.tls", tls, "SASL_SSL"),
            (Some(tls), None) => ("spec.tls", tls, "SSL"),
            (None, Some(login)) => (AUTHENTICATION, login, "SASL_PLAINTEXT"),
            (None, None) => return Ok(()),
        };
        (self.builder).put("security.protocol", written, node, protocol);
        Ok(())
    }

    /// Returns whether it is one of SASL.
    fn login(&mut self, login: &Node) -> Result<bool, Unreadable> {
        let kind = required(login, "type")?;
        let (mechanism, jaas) = match kind {
            "tls" => return self.client_certificate(login).map(|()| false),
            "custom" => {
                self.only(login, AUTHENTICATION, &["type", "sasl", "config"]);
                if let Some(config) = login.get("config").filter(|it| !it.members().is_empty()) {
                    self.builder.flat(config)?;
                }
                let sasl = login.get("sasl").and_then(Node::text);
                return Ok(sasl.is_some_and(|it| it.eq_ignore_ascii_case("true")));
            }
            "plain" => ("PLAIN", self.password(login, "PlainLoginModule")?),
            "scram-sha-256" => ("SCRAM-SHA-256", self.password(login, "ScramLoginModule")?),
            "scram-sha-512" => ("SCRAM-SHA-512", self.password(login, "ScramLoginModule")?),
            "oauth" => ("OAUTHBEARER", self.oauth(login)?),
            _ => {
                return Err(login.error(
                    "the type of spec.authentication is not one of tls, plain, scram-sha-256, \
                     scram-sha-512, oauth, custom",
                ));
            }
        };
        let written = format!("{AUTHENTICATION}.type");
        let node = login.get("type").unwrap_or(login);
        self.builder
            .put("sasl.mechanism", &written, node, mechanism);
        self.builder.put(JAAS, AUTHENTICATION, login, &jaas);
        Ok(true)
    }

    fn client_certificate(&mut self, login: &Node) -> Result<(), Unreadable> {
        self.only(login, AUTHENTICATION, &["type", "certificateAndKey"]);
        let source = member(login, "certificateAndKey")?;
        for (part, key) in [
            ("certificate", "ssl.keystore.certificate.chain"),
            ("key", "ssl.keystore.key"),
        ] {
            let reference = self.reference(source, required(source, part)?)?;
            let written = format!("{AUTHENTICATION}.certificateAndKey.{part}");
            (self.builder).put(key, &written, member(source, part)?, &reference);
        }
        Ok(())
    }

    fn password(&mut self, login: &Node, module: &str) -> Result<String, Unreadable> {
        self.only(
            login,
            AUTHENTICATION,
            &["type", "username", "passwordSecret"],
        );
        let source = member(login, "passwordSecret")?;
        let password = self.reference(source, required(source, "password")?)?;
        let user = required(login, "username")?.to_owned();
        Ok(jaas(module, [("username", user), ("password", password)]))
    }

    fn oauth(&mut self, login: &Node) -> Result<String, Unreadable> {
        let mut options = Vec::new();
        let extensions = login.get("saslExtensions").map_or(&[][..], Node::members);
        let names = Vec::from_iter(
            extensions
                .iter()
                .map(|(name, _)| format!("extension_{name}")),
        );
        for (name, (_, value)) in names.iter().zip(extensions) {
            options.push((name.as_str(), value.text().unwrap_or_default().to_owned()));
        }
        for (name, node) in login.members() {
            let written = format!("{AUTHENTICATION}.{name}");
            let option = OAUTH_OPTIONS
                .iter()
                .find(|(member, _)| *member == name.as_str());
            match (name.as_str(), node.text(), option) {
                (_, Some(text), Some((_, option))) => options.push((*option, text.to_owned())),
                ("type" | "saslExtensions", ..)
                | ("grantType", Some("client_credentials"), _)
                | ("disableTlsHostnameVerification", Some("false"), _) => {}
                ("clientSecret", ..) => {
                    let secret = self.reference(node, required(node, "key")?)?;
                    options.push(("oauth.client.secret", secret));
                }
                ("tlsTrustedCertificates", ..) => {
                    options.push(("oauth.ssl.truststore.location", self.one_file(node)?));
                }
                _ if OAUTH_TUNING.split_whitespace().any(|it| it == name) => {
                    let note = "it tunes the Java client only";
                    self.builder.judge(&written, node, Verdict::NoEffect, note);
                }
                _ => {
                    let note = "is not supported; use clientId and clientSecret, or the type \
                                custom with the settings of docs/reference/kafka.md";
                    self.builder.judge(&written, node, Verdict::Refused, note);
                }
            }
        }
        Ok(jaas("OAuthBearerLoginModule", options))
    }

    /// A login takes the certificates to trust only as one path.
    fn one_file(&self, list: &Node) -> Result<String, Unreadable> {
        let mut files = Vec::new();
        for (source, key) in certificates(list)? {
            let found = mounted::files(self.environment, &self.secret(source)?, key);
            files.extend(found.map_err(|cause| source.error(&cause))?);
        }
        match files.as_slice() {
            [file] => Ok(file.display().to_string()),
            _ => {
                Err(list.error("tlsTrustedCertificates must name one file; join the certificates"))
            }
        }
    }

    fn secret(&self, source: &Node) -> Result<String, Unreadable> {
        let name = required(source, "secretName")?;
        Ok((self.namespace).map_or_else(|| name.to_owned(), |space| format!("{space}/{name}")))
    }

    /// A reference, so that a rotated Secret is read again.
    fn reference(&self, source: &Node, key: &str) -> Result<String, Unreadable> {
        Ok(format!(
            "${{strimzisecrets:{}:{key}}}",
            self.secret(source)?
        ))
    }

    fn only(&mut self, section: &Node, written: &str, known: &[&str]) {
        for (name, node) in section.members() {
            if !known.contains(&name.as_str()) {
                let (verdict, note) = unprotected(&format!("use {}", known.join(", ")));
                (self.builder).judge(&format!("{written}.{name}"), node, verdict, &note);
            }
        }
    }
}

/// Each item of the list, with its key or its pattern of keys.
fn certificates(list: &Node) -> Result<Vec<(&Node, &str)>, Unreadable> {
    if !matches!(list.value, Value::List(_)) {
        return Err(list.error("expected a list of secretName with certificate or pattern"));
    }
    let mut all = Vec::new();
    for source in list.items() {
        let key = required(source, "pattern").or_else(|_| required(source, "certificate"))?;
        all.push((source, key));
    }
    Ok(all)
}

fn member<'a>(node: &'a Node, name: &str) -> Result<&'a Node, Unreadable> {
    (node.get(name)).ok_or_else(|| node.error(&format!("{name} is missing here")))
}

fn required<'a>(node: &'a Node, name: &str) -> Result<&'a str, Unreadable> {
    let member = member(node, name)?;
    (member.text()).ok_or_else(|| member.error(&format!("{name} must be one value")))
}

fn jaas<'a>(module: &str, options: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let option = |(name, value): (&str, String)| {
        let value = value.replace('\\', r"\\").replace('"', "\\\"");
        format!(" {name}=\"{value}\"")
    };
    let options: String = options.into_iter().map(option).collect();
    format!("{module} required{options};")
}
