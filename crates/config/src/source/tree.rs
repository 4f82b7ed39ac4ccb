//! Finds connectors in JSON or YAML: a REST body, flat keys, or Strimzi's resources.

use super::document::{Document, Unreadable, check_size};
use crate::keys::{self, Scope};
use crate::reader::{Entry, Reader};
use crate::{Finding, Place, Verdict};

pub(super) const MAX_DEPTH: usize = 64;
pub(super) const TOO_DEEP: &str = "the file is nested deeper than 64 levels";

pub(super) struct Node {
    pub line: usize,
    pub value: Value,
}

pub(super) enum Value {
    Null,
    /// Also a number or a boolean, as it was written.
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    fn members(&self) -> &[(String, Node)] {
        match &self.value {
            Value::Map(members) => members,
            _ => &[],
        }
    }

    fn get(&self, name: &str) -> Option<&Node> {
        let found = self.members().iter().rfind(|(known, _)| known == name);
        found.map(|(_, node)| node)
    }

    fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    fn error(&self, cause: &str) -> Unreadable {
        Unreadable {
            line: Some(self.line),
            cause: cause.to_owned(),
        }
    }
}

pub(super) fn connectors(roots: Vec<Node>, source: &str) -> Result<Vec<Document>, Unreadable> {
    let (mut documents, mut skipped) = (Vec::new(), Vec::new());
    for root in &roots {
        let resources = match root.get("items").map(|items| &items.value) {
            Some(Value::List(items)) => items.as_slice(),
            _ => std::slice::from_ref(root),
        };
        for resource in resources {
            let mut builder = Builder {
                source,
                reader: Reader::new(Place::new(source, None)),
            };
            match resource.get("kind").and_then(Node::text) {
                Some("KafkaConnector") => builder.strimzi(resource)?,
                Some("KafkaConnect") => {
                    return Err(resource.error(
                        "a KafkaConnect resource is not read; write its bootstrapServers, its \
                         security and its spec.config as a worker's properties file",
                    ));
                }
                // Topics, users and secrets often share the file, and hold no connector's keys.
                Some(_) => {
                    skipped.push(resource);
                    continue;
                }
                None if resource.get("config").is_some() => builder.rest_body(resource)?,
                None => builder.flat(resource)?,
            }
            documents.push(Document {
                scope: Scope::Connector,
                reader: builder.reader,
            });
        }
    }
    let first = documents.first_mut();
    let first = first
        .ok_or_else(|| Unreadable::new("the file holds no resource of kind KafkaConnector"))?;
    for resource in skipped {
        let place = Place::new(source, Some(resource.line));
        let note = "this resource's kind is not KafkaConnector";
        first
            .reader
            .report(Finding::new(place, "", Verdict::NoEffect, note));
    }
    Ok(documents)
}

struct Builder<'a> {
    source: &'a str,
    reader: Reader,
}

impl Builder<'_> {
    fn flat(&mut self, config: &Node) -> Result<(), Unreadable> {
        let Value::Map(members) = &config.value else {
            return Err(config.error("expected one connector's keys and values, as an object"));
        };
        check_size(members.iter().map(|(key, _)| key.as_str()))?;
        for (key, node) in members {
            self.set(key, key, node);
        }
        Ok(())
    }

    fn rest_body(&mut self, body: &Node) -> Result<(), Unreadable> {
        for (_, config) in body.members().iter().filter(|(name, _)| name == "config") {
            self.flat(config)?;
        }
        for (member, node) in body.members() {
            match member.as_str() {
                "config" => {}
                "name" => self.set_name("name", node),
                "initial_state" => self.set("initial_state", member, node),
                "tasks" | "type" => {
                    self.judge(
                        member,
                        node,
                        Verdict::NoEffect,
                        "it is part of Connect's answer",
                    );
                }
                _ if member.contains('.') || keys::find(Scope::Connector, member).is_some() => {
                    self.judge(member, node, Verdict::Refused, "belongs inside `config`");
                }
                _ => self.judge(member, node, Verdict::NoEffect, "it is outside `config`"),
            }
        }
        Ok(())
    }

    fn strimzi(&mut self, resource: &Node) -> Result<(), Unreadable> {
        let spec = resource
            .get("spec")
            .filter(|spec| spec.get("config").is_some());
        let spec = spec.ok_or_else(|| resource.error("the KafkaConnector has no spec.config"))?;
        for (member, node) in spec.members() {
            let written = format!("spec.{member}");
            match (member.as_str(), node.text()) {
                ("config", _) => self.flat(node)?,
                ("class", _) => self.set("connector.class", &written, node),
                ("tasksMax", _) => self.set("tasks.max", &written, node),
                ("state", _) => self.set("initial_state", &written, node),
                ("autoRestart", None) => self.auto_restart(node),
                ("pause", Some("false")) | ("listOffsets" | "alterOffsets" | "version", _) => {
                    self.judge(
                        &written,
                        node,
                        Verdict::NoEffect,
                        "it is for Strimzi's operator",
                    );
                }
                ("pause", _) => {
                    let note = "db2stream cannot hold a connector paused; leave its file off the \
                                command line";
                    self.judge(&written, node, Verdict::Refused, note);
                }
                _ => self.judge(
                    &written,
                    node,
                    Verdict::Refused,
                    "belongs inside spec.config",
                ),
            }
        }
        if let Some(name) = resource
            .get("metadata")
            .and_then(|metadata| metadata.get("name"))
        {
            self.set_name("metadata.name", name);
        }
        Ok(())
    }

    fn auto_restart(&mut self, policy: &Node) {
        const ENABLED: &str = "auto.restart.enabled";
        // As in Strimzi, the section alone turns restarts on.
        if matches!(policy.value, Value::Map(_)) && policy.get("enabled").is_none() {
            let place = Place::new(self.source, Some(policy.line));
            (self.reader).insert(ENABLED, Entry::new("spec.autoRestart", "true", place));
        }
        for (member, node) in policy.members() {
            let written = format!("spec.autoRestart.{member}");
            match member.as_str() {
                "enabled" => self.set(ENABLED, &written, node),
                "maxRestarts" => self.set("auto.restart.max.restarts", &written, node),
                _ => {
                    let note = "db2stream has a back-off of its own";
                    self.judge(&written, node, Verdict::NoEffect, note);
                }
            }
        }
    }

    fn set_name(&mut self, written: &str, node: &Node) {
        match self.reader.peek("name") {
            None => self.set("name", written, node),
            inner if inner == node.text().map(str::trim) => {}
            _ => {
                let note = "differs from the name among the keys; keep the one that Connect used";
                self.judge(written, node, Verdict::Refused, note);
            }
        }
    }

    fn set(&mut self, key: &str, written: &str, node: &Node) {
        let value = match &node.value {
            Value::Null => return self.judge(written, node, Verdict::NoEffect, "it has no value"),
            Value::Text(text) => Some(text.clone()),
            Value::List(items) => {
                let items: Option<Vec<_>> = items.iter().map(Node::text).collect();
                items.map(|items| items.join(","))
            }
            Value::Map(_) => None,
        };
        let Some(value) = value else {
            let note = "holds nested values; write each as a key of its own, with dots in its name";
            return self.judge(written, node, Verdict::Refused, note);
        };
        let place = Place::new(self.source, Some(node.line));
        self.reader.insert(key, Entry::new(written, &value, place));
    }

    fn judge(&mut self, written: &str, node: &Node, verdict: Verdict, note: &str) {
        let place = Place::new(self.source, Some(node.line));
        self.reader
            .report(Finding::new(place, written, verdict, note));
    }
}
