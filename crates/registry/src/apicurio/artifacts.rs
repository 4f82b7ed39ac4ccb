//! The routes of Apicurio Registry's own REST API, in its versions 2 and 3.

use std::collections::VecDeque;

use db2stream_config::ApicurioVersion::{self, V2, V3};
use db2stream_model::{Error, Result};
use serde_json::{Value, json};
use ureq::http::Method;

use crate::http::{Answer, Call, Servers, encoded};
use crate::references::{Definitions, with_definitions};
use crate::refusal::{self, APICURIO};

pub(super) const DEFAULT_GROUP: &str = "default";
const JSON: &str = "application/json";
const PAGE: usize = 500;
/// Bounds the requests for one schema, and the depth of its parts.
const MAX_REFERENCES: usize = 200;

pub(super) struct Artifacts {
    pub servers: Servers,
    pub api: ApicurioVersion,
}

pub(super) struct Artifact {
    pub group: String,
    pub id: String,
}

pub(super) struct Version {
    pub name: String,
    pub global_id: u64,
    pub content_id: u64,
}

/// A version to add.
pub(super) struct NewVersion<'a> {
    pub name: Option<&'a str>,
    pub text: &'a str,
    pub references: Vec<Value>,
    /// Whether the artifact may exist already.
    pub may_follow: bool,
}

/// A stored schema.
pub(super) struct Content {
    pub text: String,
    /// With its references defined in it.
    pub whole: String,
}

impl Artifact {
    pub fn label(&self) -> String {
        match self.group.as_str() {
            DEFAULT_GROUP => self.id.clone(),
            group => format!("{group}/{}", self.id),
        }
    }

    fn path(&self) -> String {
        format!(
            "/groups/{}/artifacts/{}",
            encoded(&self.group),
            encoded(&self.id)
        )
    }
}

impl Version {
    fn read(json: &Value) -> Option<Self> {
        Some(Self {
            name: json["version"].as_str()?.to_owned(),
            global_id: json["globalId"].as_u64()?,
            content_id: json["contentId"].as_u64()?,
        })
    }

    /// From the answer to a new version.
    pub fn created(answer: &Answer) -> Option<Self> {
        let version = Self::read(&answer.json).or_else(|| Self::read(&answer.json["version"]));
        version.filter(|_| answer.is_success())
    }
}

impl Artifacts {
    /// `None` if the registry has no such thing.
    fn get(&mut self, label: &str, path: &str) -> Result<Option<Answer>> {
        match self.servers.call(&Call::get(path))? {
            answer if answer.is_success() => Ok(Some(answer)),
            answer if is_not_found(&answer) => Ok(None),
            answer => Err(refused(label, &answer)),
        }
    }

    /// Those that are not disabled, the newest first.
    pub fn versions(&mut self, artifact: &Artifact) -> Result<Vec<Version>> {
        let (label, mut versions) = (artifact.label(), Vec::new());
        for offset in (0..).step_by(PAGE) {
            let path = format!("{}/versions?offset={offset}&limit={PAGE}", artifact.path());
            let Some(answer) = self.get(&label, &path)? else {
                break;
            };
            let unreadable = || refused(&label, &answer);
            let page = answer.json["versions"].as_array().ok_or_else(unreadable)?;
            for version in page
                .iter()
                .filter(|it| it["state"] != "DISABLED" && it["state"] != "DRAFT")
            {
                versions.push(Version::read(version).ok_or_else(unreadable)?);
            }
            let count = answer.json["count"].as_u64().unwrap_or_default();
            if page.is_empty() || (offset + PAGE) as u64 >= count {
                break;
            }
        }
        versions.sort_by_key(|version| std::cmp::Reverse(version.global_id));
        Ok(versions)
    }

    /// The latest, if none is named.
    pub fn version(&mut self, artifact: &Artifact, name: Option<&str>) -> Result<Option<Version>> {
        let resource = match (self.api, name.filter(|name| *name != "latest").map(encoded)) {
            (V2, None) => "meta".to_owned(),
            (V2, Some(name)) => format!("versions/{name}/meta"),
            (V3, None) => "versions/branch=latest".to_owned(),
            (V3, Some(name)) => format!("versions/{name}"),
        };
        let label = artifact.label();
        let answer = self.get(&label, &format!("{}/{resource}", artifact.path()))?;
        let read =
            |answer: Answer| Version::read(&answer.json).ok_or_else(|| refused(&label, &answer));
        answer.map(read).transpose()
    }

    /// `kind` is `globalIds` or `contentIds`.
    pub fn content(&mut self, kind: &str, id: u64) -> Result<Option<Content>> {
        let mut pending = VecDeque::new();
        let Some(root) = self.part(kind, id, &mut pending)? else {
            return Ok(None);
        };
        let mut definitions = Definitions::new();
        // Java's converter can list one name for several columns. Avro defines it at the first.
        while let Some(reference) = pending.pop_front() {
            let text = |member: &str| reference[member].as_str();
            let name = text("name").unwrap_or_default();
            if definitions.contains_key(name) {
                continue;
            }
            let artifact = Artifact {
                group: text("groupId").unwrap_or(DEFAULT_GROUP).to_owned(),
                id: text("artifactId").unwrap_or_default().to_owned(),
            };
            let part = match self.version(&artifact, text("version"))? {
                Some(version) if definitions.len() < MAX_REFERENCES => {
                    self.part("contentIds", version.content_id, &mut pending)?
                }
                _ => None,
            };
            // A schema that lacks a part is of no use.
            let Some(part) = part else {
                return Ok(None);
            };
            definitions.insert(name.to_owned(), part.json);
        }
        Ok(Some(Content {
            whole: with_definitions(&root.text, definitions),
            text: root.text,
        }))
    }

    fn part(
        &mut self,
        kind: &str,
        id: u64,
        references: &mut VecDeque<Value>,
    ) -> Result<Option<Answer>> {
        let (label, path) = (format!("of schema {id}"), format!("/ids/{kind}/{id}"));
        let Some(content) = self.get(&label, &path)? else {
            return Ok(None);
        };
        let answer = self
            .servers
            .call(&Call::get(&format!("{path}/references")))?;
        match answer.json {
            Value::Array(more) => references.extend(more),
            // Before 2.2 a registry has no references, and no such route.
            _ if answer.status == 404 || answer.is_success() => {}
            _ => return Err(refused(&label, &answer)),
        }
        Ok(Some(content))
    }

    pub fn create(&mut self, artifact: &Artifact, new: &NewVersion<'_>) -> Result<Answer> {
        if self.api == V3 {
            return self.create_in_v3(artifact, new, "");
        }
        let if_exists = if new.may_follow {
            "RETURN_OR_UPDATE"
        } else {
            "FAIL"
        };
        let path = format!(
            "/groups/{}/artifacts?ifExists={if_exists}",
            encoded(&artifact.group)
        );
        let extended = json!({"content": new.text, "references": new.references}).to_string();
        let (content_type, body) = match new.references.is_empty() {
            true => (JSON, new.text),
            false => ("application/create.extended+json", extended.as_str()),
        };
        let mut call = Call::with_body(Method::POST, &path, content_type, body);
        call.headers.push(("X-Registry-ArtifactId", &artifact.id));
        call.headers.push(("X-Registry-ArtifactType", "AVRO"));
        call.headers
            .extend(new.name.map(|name| ("X-Registry-Version", name)));
        self.servers.call(&call)
    }

    /// Has the artifact's rules judge a version, and stores nothing.
    pub fn test(&mut self, artifact: &Artifact, new: &NewVersion<'_>) -> Result<Answer> {
        if self.api == V3 {
            return self.create_in_v3(artifact, new, "&dryRun=true");
        }
        let path = format!("{}/test", artifact.path());
        self.servers
            .call(&Call::with_body(Method::PUT, &path, JSON, new.text))
    }

    fn create_in_v3(
        &mut self,
        artifact: &Artifact,
        new: &NewVersion<'_>,
        query: &str,
    ) -> Result<Answer> {
        let if_exists = if new.may_follow {
            "FIND_OR_CREATE_VERSION"
        } else {
            "FAIL"
        };
        let path = format!(
            "/groups/{}/artifacts?ifExists={if_exists}{query}",
            encoded(&artifact.group)
        );
        let content =
            json!({"content": new.text, "contentType": JSON, "references": new.references});
        let mut version = json!({ "content": content });
        if let Some(name) = new.name {
            version["version"] = name.into();
        }
        let body =
            json!({"artifactId": artifact.id, "artifactType": "AVRO", "firstVersion": version});
        self.servers.call(&Call::with_body(
            Method::POST,
            &path,
            JSON,
            &body.to_string(),
        ))
    }
}

/// A path that the server does not know gets a plain `NotFoundException`.
fn is_not_found(answer: &Answer) -> bool {
    let name = answer.json["name"].as_str().unwrap_or_default();
    let thing = name.strip_suffix("NotFoundException");
    answer.status == 404 && thing.is_some_and(|thing| !thing.is_empty())
}

pub(super) fn refused(label: &str, answer: &Answer) -> Error {
    refusal::of(label, answer, is_not_found(answer), APICURIO)
}
